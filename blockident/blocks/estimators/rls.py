"""Recursive least squares and the Kalman filter, on regressors that the user supplies."""

from typing import Annotated, ClassVar

from pydantic import Field

from blockident.blocks.contract.covariances import Covariance
from blockident.blocks.contract.parameters import Array, Positive
from blockident.blocks.estimators.bounds import Lower, Upper
from blockident.blocks.estimators.law_options import (
    Adaptive,
    FoundIfLeftOut,
    WindowLength,
    WithGradients,
)
from blockident.blocks.estimators.recursion import Recursion, WiredPredictor

Mask = Annotated[
    Array | None,
    Field(
        kw_only=True,
        description="For each output, a row of 1 and 0 that says which regressors it uses. By "
        "default it uses them all.",
    ),
]
Labels = Annotated[
    tuple[str, ...] | None,
    Field(
        kw_only=True,
        description="A name for the parameter of each regressor, or of each column of a matrix of "
        "them. By default a vector's own labels serve.",
    ),
]


class RLS(WithGradients):
    """Estimates theta in y = phi' theta + e by recursive least squares.

    Theta minimises the sum of forgetting^age * residual^2. With lam = forgetting, that is

        K = P phi / (lam + phi' P phi)
        theta = theta + K (y - phi' theta)
        P = (P - K phi' P) / lam

    It is worked out on a UD factor (see least_squares.py), and so needs no initial P. Source:
    Ljung and Söderström (1983), "Theory and Practice of Recursive Identification".

    With a matrix of regressors, a row for each output, the outputs share one theta.

    Parameters:
        forgetting, forgetting_floor: track change by discounting old rows, at a rate that is
            given for all, given for each parameter, or "auto".
        process_noise, measurement_noise: track change by the Kalman filter instead.
        window: track change by least squares on the latest rows instead.
        method, gain, bias: use a gradient law instead.
        lower, upper: bounds on the parameters.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        mask: which regressors each output uses.
        labels: a name for the parameter of each regressor.
        with_enable, reset_on: add the inputs `enable` and `reset`.

    Example:
        >>> phi = np.random.default_rng(0).normal(size=(50, 2))
        >>> result = bi.simulate(bi.RLS(), inputs={"regressors": phi, "y": phi @ [2, -1]})
        >>> result.final("parameters")
        array([ 2., -1.])
    """

    window: WindowLength = None
    mask: Mask = None
    labels: Labels = None
    lower: Lower = None
    upper: Upper = None

    leading: ClassVar[tuple[str, ...]] = (
        "forgetting",
        "initial_parameters",
        "initial_covariance",
        "window",
    )

    def recursion(self) -> Recursion:
        return WiredPredictor(self.adaptation_law(), self.mask, self.labels)


class RKF(Adaptive):
    """Estimates theta in y = phi' theta + e by the Kalman filter, as theta takes a random walk.

    With Q = process_noise and R = measurement_noise (see kalman.py):

        P = P + Q
        K = P phi / (R + phi' P phi)
        theta = theta + K (y - phi' theta)
        P = P - K phi' P

    Whichever of Q and R is not given is found from the data (see kalman_bank.py). With a matrix of
    regressors, a row for each output, the outputs share one theta, and each counts by its own R.
    Source: Kalman (1960), "A new approach to linear filtering and prediction problems".

    Parameters:
        process_noise: the variance of each parameter's step.
        measurement_noise: the variance of the noise on y.
        lower, upper: bounds on the parameters.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        mask: which regressors each output uses.
        labels: a name for the parameter of each regressor.
        with_enable, reset_on: add the inputs `enable` and `reset`.

    Example:
        >>> gain = np.repeat([1.0, 3.0], 100)
        >>> result = bi.simulate(bi.RKF(0.01, 0.1), inputs={"regressors": np.ones(200), "y": gain})
        >>> result["parameters"][[99, 199], 0]
        array([1., 3.])
    """

    mask: Mask = None
    labels: Labels = None
    lower: Lower = None
    upper: Upper = None
    process_noise: Annotated[Covariance | None, FoundIfLeftOut] = None
    """The variance of each parameter's step: one for all, one each, or a matrix. By default it is
    found from the data."""
    measurement_noise: Annotated[Positive | None, FoundIfLeftOut] = None
    """The variance of the noise on y: one for all outputs, or one each. By default it is found from
    the data."""

    is_kalman: ClassVar[bool] = True
    finds_forgetting: ClassVar[bool] = False
    leading: ClassVar[tuple[str, ...]] = (
        "process_noise",
        "measurement_noise",
        "initial_parameters",
        "initial_covariance",
    )

    def recursion(self) -> Recursion:
        return WiredPredictor(self.adaptation_law(), self.mask, self.labels)
