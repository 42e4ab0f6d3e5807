"""ARMA, ARMAX, output-error and Box-Jenkins models, by the recursive prediction-error method.

The method (RPEM) takes one Gauss-Newton step at each sample. With psi the gradient of the
prediction by theta:

    R = lam R + psi psi'
    theta = theta + inverse(R) psi (y - prediction)

That is recursive least squares on the row [psi, psi' theta + y - prediction]. So `linearise` below
makes this row, and `update_least_squares` in least_squares.py, or any other adaptation law, takes
it. Source: Ljung and Söderström (1983), "Theory and Practice of Recursive Identification".

Without a prior, the recursion begins from the estimate that the package `startup` finds.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.parameters import OwnSampleTime
from blockident.blocks.contract.ports import Signals, expect
from blockident.blocks.estimators.arx_predictor import AtRest
from blockident.blocks.estimators.bank import transform_bank_stderr
from blockident.blocks.estimators.delta_method import transform_covariance, transform_stderr
from blockident.blocks.estimators.law_options import WindowLength, WithGradients
from blockident.blocks.estimators.least_squares import Information, new_information, noise_variance
from blockident.blocks.estimators.orders import (
    Delays,
    Intercept,
    OrderOfA,
    OrderOfC,
    OrderOfD,
    OrdersOfB,
    OrdersOfF,
)
from blockident.blocks.estimators.output_error_paths import (
    InputPaths,
    centre_inputs,
    correct_paths,
    filter_gradient,
    find_origin,
    hold_inputs,
    new_paths,
    publish_centred,
    simulate_paths,
)
from blockident.blocks.estimators.prediction_error import PredictionErrorPredictor
from blockident.blocks.estimators.recursion import FirstValues, Recursion
from blockident.blocks.estimators.regression import Regression, publish
from blockident.blocks.estimators.rpem_predictor import (
    PredictorState,
    correct_residuals,
    gap_variance,
    gather_regressors,
    linearise_row,
    load_parameters,
    note_parameters,
    place_gradient,
    predict_output,
    prediction_gradient,
    project,
    update_history,
)
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector
from blockident.numerics.missing import or_missing
from blockident.numerics.vectors import copy
from blockident.structures.polynomial import PolynomialStructure

NEGLIGIBLE_GAP = 0.05  # of the noise variance


def linearise(
    regression: Regression,
    predictor: PredictorState,
    paths: InputPaths,
    waiting: Counts,
    inputs_at_rest: Const[Counts],
    lags: Vector,
    prediction: Vector,
) -> None:
    """Predict y with the last estimate, and make the row of the Gauss-Newton step."""
    p, theta, row = predictor, regression.theta, regression.rows[0]
    copy(theta, p.last_theta)
    if regression.samples[0] == 0:  # it may just have started
        load_parameters(p, theta)
    gather_regressors(p, lags)
    centre_inputs(p, paths)
    hold_inputs(p, paths)
    gap = filter_gradient(p, paths)
    prediction[0] = predict_output(p, 0) + paths.origin[0]
    prediction_gradient(p, 0)
    place_gradient(p, 0, row)
    linearise_row(theta, prediction[0], row)
    gap += gap_variance(p.gap_response[0])
    # While the inputs rest, the error from a gap would be all that there is to learn from.
    is_misleading = gap > NEGLIGIBLE_GAP and inputs_at_rest[0]
    regression.weight[0] = 0.0 if waiting[0] > 0 or is_misleading else 1.0 / (1.0 + gap)


def read_output(predictor: PredictorState, paths: InputPaths, y: Vector) -> None:
    predictor.y[0, 0] = or_missing(y[0]) - paths.origin[0]


def advance_predictor(
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    paths: InputPaths,
    waiting: Counts,
    rejected: Const[Vector],
    lags: Matrix,
) -> None:
    """Keep C, D and F stable, and move the predictor on with the new estimate."""
    project(predictor, regression, information.factor)
    note_parameters(predictor)
    load_parameters(predictor, regression.theta)
    correct_residuals(predictor)
    correct_paths(predictor, paths, lags)
    noise = noise_variance(information)
    simulate_paths(predictor, paths, lags, noise, waiting[0] > 0, rejected[0] != 0.0)
    update_history(predictor, waiting[0] > 0, rejected)


@dataclass(frozen=True, eq=False)
class RPEMPredictor(PredictionErrorPredictor):
    """The predictor of A(q) y = B(q)/F(q) u + intercept + C(q)/D(q) e, for one output."""

    @property
    def _is_centred(self) -> bool:
        """Whether it works about its first samples. A prior is on the parameters as reported."""
        return self.orders.intercept and "F" in self.orders.letters and self.law.is_diffuse

    def check(self, inputs: Signals) -> None:
        expect(inputs, "y", (), "as this model has one output (RecursiveCARARMA takes several)")
        super().check(inputs)

    def state(self) -> dict[str, bool]:
        return super().state() | {"paths": False, "jacobian": False, "information": True}

    def predictor_memory(
        self, structure: PolynomialStructure, regressions: list[Regression]
    ) -> FirstValues:
        n = len(structure.coefficients)
        return super().predictor_memory(structure, regressions) | {
            "information": [new_information(n)],  # a gradient law brings none
            "paths": new_paths(structure, self._is_centred),
            "jacobian": np.eye(n * self._is_centred),
        }

    def kernels(self) -> list[Kernel]:
        learning = self.learning_kernels([linearise, read_output], [], advance_predictor)
        if self._is_centred:
            stderr = transform_bank_stderr if self.law.tunes_itself else transform_stderr
            return [*learning, publish_centred, transform_covariance, stderr]
        return [*learning, publish, *self.law.readouts()]

    def history_kernels(self) -> list[Kernel]:
        kernels = super().history_kernels()
        return [*kernels, find_origin] if self._is_centred else kernels


class RecursiveARMAX(WithGradients):
    """Estimates A(q) y = B(q) u + intercept + C(q) e by the recursive prediction-error method.

    With phi = [-y lags, u lags, residual lags] and psi = phi / C(q), each RPEM step is

        R = forgetting R + psi psi'
        theta = theta + inverse(R) psi (y - phi' theta)

    Source: Ljung and Söderström (1983), "Theory and Practice of Recursive Identification".

    Parameters:
        na: the number of past outputs.
        nb: the number of b for each input.
        nc: the order of C, the noise's moving average.
        nk: the delay of each input, in samples.
        intercept: also estimate a constant term, as measured data need.
        forgetting, forgetting_floor: track change by discounting old rows.
        process_noise, measurement_noise: track change by the Kalman filter instead.
        method, gain, bias: use a gradient law instead.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        at_rest: take the signals as zero before the start.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> u, e = np.random.default_rng(0).normal(size=(2, 5000))
        >>> plant = bi.PolynomialPlant(A=[1, -0.8], B=[0, 2], C=[1, 0.5])
        >>> y = bi.simulate(plant, inputs={"u": u, "e": e})["y"]
        >>> result = bi.simulate(bi.RecursiveARMAX(na=1, nb=1, nc=1), inputs={"u": u, "y": y})
        >>> result.final("parameters").round(1)
        array([-0.8,  2. ,  0.5])
    """

    intercept: Intercept = False
    at_rest: AtRest = None
    na: OrderOfA
    nb: OrdersOfB
    nc: OrderOfC
    nk: Delays = 1
    dt: OwnSampleTime = None

    letters: ClassVar[str] = "ABC"

    def recursion(self) -> Recursion:
        return RPEMPredictor(
            self.orders(), self.adaptation_law(), self.starts_at_rest(self.at_rest)
        )


class RecursiveARMA(WithGradients):
    """Estimates the time series A(q) y = intercept + C(q) e by the prediction-error method.

    With phi = [-y lags, residual lags] and psi = phi / C(q), each RPEM step is

        R = forgetting R + psi psi'
        theta = theta + inverse(R) psi (y - phi' theta)

    Source: Ljung and Söderström (1983), "Theory and Practice of Recursive Identification".

    Parameters:
        na: the number of past outputs.
        nc: the order of C, the noise's moving average.
        intercept: also estimate a constant term, as measured data need.
        forgetting, forgetting_floor: track change by discounting old rows.
        process_noise, measurement_noise: track change by the Kalman filter instead.
        method, gain, bias: use a gradient law instead.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        at_rest: take the signals as zero before the start.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> e = np.random.default_rng(0).normal(size=5000)
        >>> y = bi.simulate(bi.ARX([1, -0.8], [1, 0.5], noise=False), inputs={"u": e})["y"]
        >>> bi.simulate(bi.RecursiveARMA(na=1, nc=1), inputs={"y": y}).final("parameters").round(1)
        array([-0.8,  0.5])
    """

    intercept: Intercept = False
    at_rest: AtRest = None
    na: OrderOfA
    nc: OrderOfC
    dt: OwnSampleTime = None

    letters: ClassVar[str] = "AC"

    def recursion(self) -> Recursion:
        return RPEMPredictor(
            self.orders(), self.adaptation_law(), self.starts_at_rest(self.at_rest)
        )


class RecursiveOE(WithGradients):
    """Estimates the output-error model y = B(q)/F(q) u + intercept + e, with an F for each input.

    With w = B/F u, phi = [u lags, -w lags] and psi = phi / F(q), each step of the recursive
    prediction-error method (RPEM) is

        R = forgetting R + psi psi'
        theta = theta + inverse(R) psi (y - phi' theta)

    Source: Ljung and Söderström (1983), "Theory and Practice of Recursive Identification".

    Parameters:
        nb: the number of b for each input.
        nf: the order of each input's F.
        nk: the delay of each input, in samples.
        intercept: also estimate a constant term, as measured data need.
        forgetting, forgetting_floor: track change by discounting old rows.
        process_noise, measurement_noise: track change by the Kalman filter instead.
        window: track change by least squares on the latest rows instead.
        method, gain, bias: use a gradient law instead.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        at_rest: take the signals as zero before the start.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> u, e = np.random.default_rng(0).normal(size=(2, 3000))
        >>> y = bi.simulate(bi.ARX([1, -0.8], [0, 2], noise=False), inputs={"u": u})["y"] + e
        >>> result = bi.simulate(bi.RecursiveOE(nb=1, nf=1), inputs={"u": u, "y": y})
        >>> result.final("parameters").round(1)
        array([ 2. , -0.8])
    """

    window: WindowLength = None
    intercept: Intercept = False
    at_rest: AtRest = None
    nb: OrdersOfB
    nf: OrdersOfF
    nk: Delays = 1
    dt: OwnSampleTime = None

    letters: ClassVar[str] = "BF"

    def recursion(self) -> Recursion:
        return RPEMPredictor(
            self.orders(), self.adaptation_law(), self.starts_at_rest(self.at_rest)
        )


class RecursiveBJ(WithGradients):
    """Estimates the Box-Jenkins model y = B(q)/F(q) u + intercept + C(q)/D(q) e.

    Each input has its own F. With w = B/F u and the disturbance y - w, each step of the
    recursive prediction-error method (RPEM) is

        psi = [D/F u lags, residual lags, -disturbance lags, -D/F w lags] / C
        R = forgetting R + psi psi'
        theta = theta + inverse(R) psi (y - prediction)

    Source: Ljung and Söderström (1983), "Theory and Practice of Recursive Identification".

    Parameters:
        nb: the number of b for each input.
        nc: the order of C, the noise's moving average.
        nd: the order of D, the noise's autoregression.
        nf: the order of each input's F.
        nk: the delay of each input, in samples.
        intercept: also estimate a constant term, as measured data need.
        forgetting, forgetting_floor: track change by discounting old rows.
        process_noise, measurement_noise: track change by the Kalman filter instead.
        method, gain, bias: use a gradient law instead.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        at_rest: take the signals as zero before the start.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> u, e = np.random.default_rng(0).normal(size=(2, 9000))
        >>> plant = bi.PolynomialPlant(B=[0, 2], F=[1, -0.8], C=[1, 0.5], D=[1, -0.6])
        >>> y = bi.simulate(plant, inputs={"u": u, "e": e})["y"]
        >>> result = bi.simulate(bi.RecursiveBJ(nb=1, nc=1, nd=1, nf=1), inputs={"u": u, "y": y})
        >>> result.final("parameters").round(1)
        array([ 2. ,  0.5, -0.6, -0.8])
    """

    intercept: Intercept = False
    at_rest: AtRest = None
    nb: OrdersOfB
    nc: OrderOfC
    nd: OrderOfD
    nf: OrdersOfF
    nk: Delays = 1
    dt: OwnSampleTime = None

    letters: ClassVar[str] = "BCDF"

    def recursion(self) -> Recursion:
        return RPEMPredictor(
            self.orders(), self.adaptation_law(), self.starts_at_rest(self.at_rest)
        )
