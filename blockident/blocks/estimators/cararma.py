"""The recursive prediction-error method (RPEM) for multivariable CARARMA systems."""

from dataclasses import dataclass
from typing import ClassVar

from blockident.blocks.contract.block import Kernel
from blockident.blocks.estimators.least_squares import Information, read_covariance
from blockident.blocks.estimators.noise_weighting import (
    START_INFLATION,
    START_ROWS,
    NoiseWeighted,
    OutputNoise,
    StartUp,
    WeightedPredictor,
    add_startup_row,
    divide_by_noise,
    end_startup,
    noise_of,
    track_noise,
)
from blockident.blocks.estimators.orders import Intercept, OrderOfA, OrderOfB, OrderOfC, OrderOfD
from blockident.blocks.estimators.recursion import FirstValues, Recursion
from blockident.blocks.estimators.regression import Regression, publish
from blockident.blocks.estimators.rpem_predictor import (
    PredictorState,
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
from blockident.numerics.ud_factor import UDFactor, givens_update, reset_factor, solve
from blockident.numerics.vectors import clear, copy
from blockident.structures.polynomial import PolynomialStructure


def linearise(
    regression: Regression,
    predictor: PredictorState,
    waiting: Counts,
    lags: Vector,
    prediction: Vector,
) -> None:
    """Predict each output with the last estimate, and make its row of the Gauss-Newton step."""
    copy(regression.theta, predictor.last_theta)
    if regression.samples[0] == 0:  # it may just have started
        load_parameters(predictor, regression.theta)
    gather_regressors(predictor, lags)
    for i in range(len(prediction)):
        prediction[i] = predict_output(predictor, i)
        prediction_gradient(predictor, i)
        place_gradient(predictor, i, regression.rows[i])
        linearise_row(regression.theta, prediction[i], regression.rows[i])
        regression.weight[i] = waiting[0] == 0
    regression.max_forgetting[0] = 1.0


def advance_predictor(
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    noise: OutputNoise,
    start: StartUp,
    waiting: Counts,
    rejected: Const[Vector],
    y: Vector,
) -> None:
    """Keep C and D stable, see to the start-up, and move the predictor on."""
    p, factor = predictor, information.factor
    for i in range(len(y)):
        p.y[0, i] = or_missing(y[i])
    project(p, regression, factor)
    if not start.is_over[0]:
        copy(factor.initial, start.factor.initial)
        _fit_plant(start, regression, p, noise)
    track_noise(noise, regression, p)
    if not start.is_over[0] and _has_enough_rows(start, p, noise):
        reset_factor(factor, regression.theta)
        _hand_over(start, p, noise, factor)
        end_startup(start, regression, p, factor)
    load_parameters(p, regression.theta)
    update_history(p, waiting[0] > 0, rejected)


def _fit_plant(
    start: StartUp, regression: Regression, p: PredictorState, noise: OutputNoise
) -> None:
    """Estimate A and B by least squares, as if the noise were white."""
    for i in range(len(p.slots)):
        if noise.scale[i] > 0.0:
            clear(start.row)
            for n in range(p.slots.shape[1]):
                start.row[p.slots[i, n]] = p.x[0, n]
            start.row[regression.n] = p.y[0, i]
            add_startup_row(start, regression, i)
    solve(start.factor, regression.theta)


def _has_enough_rows(start: StartUp, p: PredictorState, noise: OutputNoise) -> bool:
    m, nx = p.slots.shape
    for i in range(m):
        for slot in p.slots[i]:
            if noise.samples[i] < (START_ROWS - 1) * nx or start.factor.d_max[slot] == 0.0:
                return False
    return True


def _hand_over(start: StartUp, p: PredictorState, noise: OutputNoise, factor: UDFactor) -> None:
    """So far the outputs' rows have not mixed, so each can still be weighted by its own noise."""
    for i in range(len(p.slots)):
        for slot in p.slots[i]:
            copy(start.factor.U[slot], start.row)
            weight = start.factor.d[slot] / (START_INFLATION * noise_of(noise, i))
            givens_update(factor, start.row, 1.0, weight)


def read_covariance_for_unit_noise(
    information: Information, regression: Regression, noise: OutputNoise, covariance: Matrix
) -> None:
    read_covariance(information, regression, covariance)
    divide_by_noise(noise, covariance)


@dataclass(frozen=True, eq=False)
class CARARMAPredictor(WeightedPredictor):
    def predictor_memory(
        self, structure: PolynomialStructure, regressions: list[Regression]
    ) -> FirstValues:
        columns = self.columns(structure, plant_coefficients(structure))
        return {
            **self.weighting_memory(structure, len(structure.coefficients)),
            "predictor": new_predictor(structure, columns),
        }

    def kernels(self) -> list[Kernel]:
        return [
            *self.estimating_kernels(linearise, advance_predictor),
            publish,
            read_covariance_for_unit_noise,
            *self.law.readouts()[1:],
        ]


class RecursiveCARARMA(NoiseWeighted):
    """Estimates A(q) y = B(q) u + C(q)/D(q) e, for several outputs, by prediction error.

    A and B are matrices. C and D are scalar, and shared by the outputs. With x the lags of -y and
    u, w = A y - B u, the residuals v and their variance s, output i makes this RPEM step:

        psi = [D x, v lags, -w lags] / C
        R = R + psi psi' / s
        theta = theta + inverse(R) psi (y - prediction) / s

    Source: Ljung and Söderström (1983), "Theory and Practice of Recursive Identification".

    Parameters:
        na: the number of past outputs.
        nb: the number of past inputs, from u[k-1] on.
        nc: the order of C, the noise's moving average.
        nd: the order of D, the noise's autoregression.
        intercept: also estimate a constant term, as measured data need.
        forgetting, forgetting_floor: track change by discounting old rows.
        process_noise, measurement_noise: track change by the Kalman filter instead.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> u, e = np.random.default_rng(0).normal(size=(2, 9000))
        >>> plant = bi.PolynomialPlant(A=[1, -0.8], B=[0, 2], C=[1, 0.5], D=[1, -0.6])
        >>> y = bi.simulate(plant, inputs={"u": u, "e": e})["y"]
        >>> result = bi.simulate(bi.RecursiveCARARMA(1, 1, 1, 1), inputs={"u": u, "y": y})
        >>> result.final("parameters").round(1)
        array([-0.8,  2. ,  0.5, -0.6])
    """

    intercept: Intercept = False
    na: OrderOfA
    nb: OrderOfB
    nc: OrderOfC
    nd: OrderOfD

    letters: ClassVar[str] = "ABCD"

    def recursion(self) -> Recursion:
        law = self.adaptation_law()
        return CARARMAPredictor(self.orders(), law, measurement_noise=self.measurement_noise)
