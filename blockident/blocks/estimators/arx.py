"""Recursive estimation of ARX and AR models."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from blockident.blocks.contract.parameters import OwnSampleTime
from blockident.blocks.estimators.arx_predictor import ARXPredictor, AtRest
from blockident.blocks.estimators.bounds import Lower, Upper
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.law_options import WindowLength, WithGradients
from blockident.blocks.estimators.orders import Delays, Intercept, OrderOfA, OrdersOfB
from blockident.blocks.estimators.recursion import Recursion
from blockident.structures.given_orders import GivenOrders

Coupling = Annotated[
    Literal["mimo", "miso"],
    Field(
        kw_only=True,
        description="With several outputs, whether each depends on the past of all (mimo) or only "
        "on its own (miso).",
    ),
]


class RecursiveARX(WithGradients):
    """Estimates A(q) y = B(q) u + intercept + e by recursive least squares.

    This is the recursion of `RLS` (see least_squares.py) on

        phi = [-y[k-1], ..., -y[k-na], u[k-nk], ..., u[k-nk-nb+1], 1]
        theta = [a1, ..., a_na, b1, ..., b_nb, intercept]

    Source: Ljung (1999), "System Identification: Theory for the User", chapter 11.

    Parameters:
        na: the number of past outputs.
        nb: the number of b for each input.
        nk: the delay of each input, in samples.
        intercept: also estimate a constant term, as measured data need.
        structure: with several outputs, "mimo" couples them and "miso" does not.
        forgetting, forgetting_floor: track change by discounting old rows.
        process_noise, measurement_noise: track change by the Kalman filter instead.
        window: track change by least squares on the latest rows instead.
        method, gain, bias: use a gradient law instead.
        lower, upper: bounds on the parameters.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        at_rest: take the signals as zero before the start.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> u = np.random.default_rng(0).normal(size=100)
        >>> y = bi.simulate(bi.ARX([1, -0.8], [0, 2], noise=False), inputs={"u": u})["y"]
        >>> bi.simulate(bi.RecursiveARX(na=1, nb=1), inputs={"u": u, "y": y}).final("parameters")
        array([-0.8,  2. ])
    """

    window: WindowLength = None
    intercept: Intercept = False
    at_rest: AtRest = None
    structure: Coupling = "mimo"
    lower: Lower = None
    upper: Upper = None
    na: OrderOfA
    nb: OrdersOfB
    nk: Delays = 1
    dt: OwnSampleTime = None

    letters: ClassVar[str] = "AB"

    def recursion(self) -> Recursion:
        orders = self.orders()._replace(coupled=self.structure == "mimo")
        return ARXPredictor(orders, self.adaptation_law(), self.starts_at_rest(self.at_rest))


class RecursiveAR(WithGradients):
    """Estimates the time series A(q) y = intercept + e by recursive least squares.

    This is the recursion of `RLS` (see least_squares.py) on

        phi = [-y[k-1], ..., -y[k-na], 1]
        theta = [a1, ..., a_na, intercept]

    Parameters:
        na: the number of past outputs.
        intercept: also estimate a constant term, as measured data need.
        structure: with several outputs, "mimo" couples them and "miso" does not.
        forgetting, forgetting_floor: track change by discounting old rows.
        process_noise, measurement_noise: track change by the Kalman filter instead.
        window: track change by least squares on the latest rows instead.
        method, gain, bias: use a gradient law instead.
        lower, upper: bounds on the parameters.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        at_rest: take the signals as zero before the start.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> bi.simulate(bi.RecursiveAR(na=1), inputs={"y": 0.9 ** np.arange(20)}).final("A")
        array([ 1. , -0.9])
    """

    window: WindowLength = None
    intercept: Intercept = False
    at_rest: AtRest = None
    structure: Coupling = "mimo"
    lower: Lower = None
    upper: Upper = None
    na: OrderOfA
    dt: OwnSampleTime = None

    letters: ClassVar[str] = "A"

    def recursion(self) -> Recursion:
        orders = self.orders()._replace(coupled=self.structure == "mimo")
        return ARXPredictor(orders, self.adaptation_law(), self.starts_at_rest(self.at_rest))


class ARXEstimator(Estimator):
    """The base of your own estimators of A(q) y = B(q) u + intercept + e.

    Write its kernel as for `Estimator`. It has the ports u and y, and makes the regressors itself:

        phi = [-y[k-1], ..., -y[k-na], u[k-nk], ..., u[k-nk-nb+1], 1]

    Its estimate is therefore a model for `bi.model`, and a study finds its truth in the plant.

    Parameters:
        na: the number of past outputs.
        nb: the number of b for each input.
        nk: the delay of each input, in samples.
        intercept: also estimate a constant term, as measured data need.
        initial_parameters: the first estimate.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> class Kaczmarz(bi.ARXEstimator):
        ...     @bi.kernel
        ...     def update(phi, innovation, theta):
        ...         theta += phi * innovation / (phi @ phi + 1e-9)
        >>> u = np.random.default_rng(0).normal(size=500)
        >>> y = bi.simulate(bi.ARX([1, -0.8], [0, 2], noise=False), inputs={"u": u})["y"]
        >>> bi.model(bi.simulate(Kaczmarz(1, 1), inputs={"u": u, "y": y}, compiled=False))
        A = [1, -0.8]
        B = [0, 2]
    """

    na: OrderOfA
    nb: OrdersOfB
    nk: Delays = 1
    intercept: Intercept = False
    dt: OwnSampleTime = None

    letters: ClassVar[str] = "AB"
    leading: ClassVar[tuple[str, ...]] = ("na", "nb", "nk")

    def recursion(self) -> Recursion:
        orders = GivenOrders(self.letters, self.na, self.nb, nk=self.nk, intercept=self.intercept)
        return ARXPredictor(orders, self.adaptation_law())
