"""The recursive prediction-error method (RPEM) for multivariable CARARMA systems."""

from dataclasses import dataclass
from typing import ClassVar

from blockident.blocks.contract.block import Kernel
from blockident.blocks.estimators.least_squares import Information, read_covariance
from blockident.blocks.estimators.noise_weighting import (
    NoiseWeighted,
    OutputNoise,
    WeightedPredictor,
    divide_by_noise,
    track_noise,
)
from blockident.blocks.estimators.orders import Intercept, OrderOfA, OrderOfB, OrderOfC, OrderOfD
from blockident.blocks.estimators.recursion import Recursion
from blockident.blocks.estimators.regression import Regression, publish
from blockident.blocks.estimators.rpem_predictor import (
    PredictorState,
    correct_residuals,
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
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector, Work
from blockident.numerics.vectors import copy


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


def advance_predictor(
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    noise: OutputNoise,
    waiting: Counts,
    rejected: Const[Vector],
) -> None:
    """Keep C and D stable, and move the predictor on with the new estimate."""
    project(predictor, regression, information.factor)
    track_noise(noise, regression, predictor)
    note_parameters(predictor)
    load_parameters(predictor, regression.theta)
    correct_residuals(predictor)
    update_history(predictor, waiting[0] > 0, rejected)


def read_covariance_for_unit_noise(
    information: Information,
    regression: Regression,
    noise: OutputNoise,
    covariance_row: Work[Vector],
    covariance: Matrix,
) -> None:
    read_covariance(information, regression, covariance_row, covariance)
    divide_by_noise(noise, covariance)


@dataclass(frozen=True, eq=False)
class CARARMAPredictor(WeightedPredictor):
    def kernels(self) -> list[Kernel]:
        return [
            *self.weighted_kernels(linearise, advance_predictor),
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
