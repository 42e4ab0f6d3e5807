"""ARMA, ARMAX, output-error and Box-Jenkins models, by the recursive prediction-error method.

The method (RPEM) takes one Gauss-Newton step at each sample. With psi the gradient of the
prediction by theta:

    R = lam R + psi psi'
    theta = theta + inverse(R) psi (y - prediction)

That is recursive least squares on the row [psi, psi' theta + y - prediction]. So `linearise` below
makes this row, and `update_least_squares` in least_squares.py, or any other adaptation law, takes
it. Source: Ljung and Söderström (1983), "Theory and Practice of Recursive Identification".

The start-up schedule is our own, and so are the safeguards for models with F, which are in
output_error_paths.py.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.parameters import OwnSampleTime
from blockident.blocks.contract.ports import Signals, expect
from blockident.blocks.estimators.arx_predictor import ARXPredictor, AtRest
from blockident.blocks.estimators.bank import transform_bank_stderr
from blockident.blocks.estimators.delta_method import transform_covariance, transform_stderr
from blockident.blocks.estimators.law_options import WindowLength, WithGradients
from blockident.blocks.estimators.least_squares import Information, new_information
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
    filter_gradient,
    new_paths,
    publish_centred,
    simulate_paths,
    update_means,
    watch_inputs,
)
from blockident.blocks.estimators.recursion import FirstValues, Recursion
from blockident.blocks.estimators.regression import Regression, publish
from blockident.blocks.estimators.rpem_predictor import (
    PredictorState,
    gap_variance,
    gather_regressors,
    linearise_row,
    load_parameters,
    new_predictor,
    place_gradient,
    plant_coefficients,
    predict_output,
    prediction_gradient,
    project,
    update_history,
)
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector
from blockident.numerics.missing import or_missing
from blockident.numerics.ud_factor import UDFactor
from blockident.numerics.vectors import clear, copy, dot
from blockident.structures.polynomial import PolynomialStructure

NOISE_MODEL_DELAY = 20  # samples for which C and D wait, until the residuals mean something
EARLY_FORGETTING = 0.05  # the first linearisations are poor, and must fade
# How that dies away. Slower is safer, and discards more: about 160, 460 and 1,600 samples.
DECAY_WITHOUT_F, DECAY_WITH_F, DECAY_WITH_D_OR_SEVERAL_F = 0.99, 0.995, 0.998
CONTRACTION_DECAY = 0.99  # how quickly a model with F turns from ARX into output error
SETTLED = 6000  # samples, by when both have died away
NEGLIGIBLE_GAP = 0.05  # of the noise variance


class StartupSchedule(NamedTuple):
    decay: float  # of the early forgetting
    age: Counts  # samples since the plant was first determined


def linearise(
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    paths: InputPaths,
    schedule: StartupSchedule,
    waiting: Counts,
    lags: Vector,
    prediction: Vector,
) -> None:
    """Predict y with the last estimate, and make the row of the Gauss-Newton step."""
    p, theta, row, age = predictor, regression.theta, regression.rows[0], float(schedule.age[0])
    copy(theta, p.last_theta)
    if regression.samples[0] == 0:  # it may just have started
        load_parameters(p, theta)
    gather_regressors(p, lags)
    centre_inputs(p, paths)
    gap = filter_gradient(p, paths, _fading_in(1.0, CONTRACTION_DECAY, age))
    prediction[0] = predict_output(p, 0) + paths.mean[0]
    prediction_gradient(p, 0)
    place_gradient(p, 0, row)
    if age < NOISE_MODEL_DELAY:
        clear(row[p.bounds[0] : p.bounds[2]])
    linearise_row(theta, prediction[0], row)
    gap += gap_variance(p.gap_response[0])
    regression.weight[0] = 0.0 if waiting[0] > 0 else _weight_after_gap(gap, information.factor)
    regression.max_forgetting[0] = _fading_in(EARLY_FORGETTING, schedule.decay, age)


def advance_predictor(
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    paths: InputPaths,
    schedule: StartupSchedule,
    waiting: Counts,
    rejected: Const[Vector],
    y: Vector,
    lags: Matrix,
) -> None:
    """Keep C, D and F stable, and move the predictor on with the new estimate."""
    project(predictor, regression, information.factor)
    if schedule.age[0] < SETTLED and _plant_is_determined(
        regression, information.factor, predictor
    ):
        schedule.age[0] = min(schedule.age[0] + 1, regression.samples[0])
    load_parameters(predictor, regression.theta)
    predictor.y[0, 0] = or_missing(y[0]) - paths.mean[0]
    simulate_paths(predictor, paths, lags, waiting[0] > 0, rejected[0] != 0.0)
    update_history(predictor, waiting[0] > 0, rejected)


def _fading_in(shortfall: float, decay: float, age: float) -> float:
    return 1.0 - shortfall * decay**age if age < SETTLED else 1.0


def _weight_after_gap(gap: float, factor: UDFactor) -> float:
    """While the input is quiet, the error from a gap would be all that there is to learn from."""
    is_quiet = gap > NEGLIGIBLE_GAP and dot(factor.dead_zone, factor.dead_zone) > 0.0
    return 0.0 if is_quiet else 1.0 / (1.0 + gap)


def _plant_is_determined(regression: Regression, factor: UDFactor, p: PredictorState) -> bool:
    for n in range(p.slots.shape[1]):
        if factor.d_max[p.slots[0, n]] == 0.0:
            return False
    return bool(regression.samples[0] > 0)


@dataclass(frozen=True, eq=False)
class RPEMPredictor(ARXPredictor):
    """The predictor of A(q) y = B(q)/F(q) u + intercept + C(q)/D(q) e, for one output."""

    forgets_at_start: ClassVar[bool] = True

    @property
    def _is_centred(self) -> bool:
        """Whether it works about its first samples. A prior is on the parameters as reported."""
        return self.orders.intercept and "F" in self.orders.letters and self.law.is_diffuse

    def check(self, inputs: Signals) -> None:
        expect(inputs, "y", (), "as this model has one output (RecursiveCARARMA takes several)")
        super().check(inputs)

    def state(self) -> dict[str, bool]:
        kept = ["predictor", "paths", "jacobian", "inputs_at_rest"]
        return (
            super().state() | dict.fromkeys(kept, False) | {"schedule": True, "information": True}
        )

    def predictor_memory(
        self, structure: PolynomialStructure, regressions: list[Regression]
    ) -> FirstValues:
        (_, _, _, nd, nf, _), n = structure.orders, len(structure.coefficients)
        plant = plant_coefficients(structure)
        decay = DECAY_WITH_F if nf else DECAY_WITHOUT_F
        decay = DECAY_WITH_D_OR_SEVERAL_F if nd or nf[1:] else decay
        return {
            "information": [new_information(n)],  # a gradient law brings none
            "predictor": new_predictor(structure, self.columns(structure, plant)),
            "paths": new_paths(structure, self._is_centred),
            "jacobian": np.eye(n * self._is_centred),
            "schedule": StartupSchedule(decay, np.array([0 if self.law.is_diffuse else SETTLED])),
        }

    def kernels(self) -> list[Kernel]:
        law = self.law
        learning: list[Kernel] = [linearise, *law.compare(), *law.update(), advance_predictor]
        if self._is_centred:
            stderr = transform_bank_stderr if law.tunes_itself else transform_stderr
            outputs = publish_centred, transform_covariance, stderr
            return [*self.first_kernels(), *learning, *outputs]
        return [*self.first_kernels(), *learning, publish, *law.readouts()]

    def history_kernels(self) -> list[Kernel]:
        kernels = super().history_kernels()
        if self._is_centred:
            kernels.append(update_means)
        if "F" in self.orders.letters and self.law.forgets:
            kernels.append(watch_inputs)
        return kernels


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
