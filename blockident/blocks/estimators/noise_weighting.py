"""What RecursiveCARARMA and IML share: rows that are weighted by the noise.

Maximum likelihood weighs each output by one over its noise variance, so each row is divided by the
standard deviation of its output's residuals before the adaptation law takes it.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, NamedTuple, cast

import numpy as np
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.parameters import OwnSampleTime
from blockident.blocks.contract.ports import Signals
from blockident.blocks.estimators.law_options import (
    DEFAULT_FLOOR,
    Adaptive,
    Forgetting,
    ForgettingFloor,
    MeasurementVariance,
    ProcessVariance,
)
from blockident.blocks.estimators.least_squares import LeastSquares
from blockident.blocks.estimators.prediction_error import PredictionErrorPredictor
from blockident.blocks.estimators.recursion import AdaptationLaw, FirstValues, check_one_each
from blockident.blocks.estimators.regression import Regression, new_regression
from blockident.blocks.estimators.rpem_predictor import PredictorState, gap_variance
from blockident.blocks.estimators.startup.regression_pass import noise_variance
from blockident.blocks.estimators.startup.state import Progress, Replay
from blockident.errors import refuse
from blockident.numerics.kernel_types import Const, Matrix, Threshold, Vector, Work
from blockident.numerics.missing import or_missing
from blockident.numerics.vectors import squared
from blockident.structures.polynomial import PolynomialStructure

NOISE_ROWS = 4  # residuals to see before their level can weigh a row against a prior
# Of the output's mean square: what rounding leaves of noise-free data.
MIN_NOISE = Threshold(1e-28, single=1e-12)
LEAST_VARIANCE = Threshold(1e-200, single=1e-24)  # so that a weight stays finite
MAX_SQUARE = 4.0  # of the noise variance: with forgetting, a larger residual counts as this


class OutputNoise(NamedTuple):
    given: Const[Vector]  # each output's noise variance, or 0 if it is to be estimated
    is_clipped: bool  # whether a residual counts for at most MAX_SQUARE
    variance: Vector  # of each output's residuals
    power: Vector  # each output's mean square
    samples: Vector  # behind those
    scale: Work[Vector]  # what this sample's row was divided by, or 0 if it is passed over


def noise_of(noise: OutputNoise, i: int) -> float:
    estimated = max(noise.variance[i], MIN_NOISE * noise.power[i], LEAST_VARIANCE)
    return float(noise.given[i] if noise.given[i] > 0.0 else estimated)


def restart_noise(regression: Regression, noise: OutputNoise) -> None:
    if regression.fresh[0]:
        for i in range(len(noise.samples)):
            noise.variance[i] = noise.power[i] = noise.samples[i] = 0.0


def read_outputs(predictor: PredictorState, y: Vector) -> None:
    for i in range(len(y)):
        predictor.y[0, i] = or_missing(y[i])


def take_start_up_noise(replay: Replay, progress: Progress, noise: OutputNoise) -> None:
    if progress.has_news[0]:
        for i in range(len(noise.samples)):
            noise.samples[i] = max(replay.incumbent.rows[i], 1.0)
            noise.variance[i] = noise_variance(replay.incumbent, replay.columns, i)
            noise.power[i] = replay.incumbent.power[i] / noise.samples[i]


def weigh_rows(regression: Regression, predictor: PredictorState, noise: OutputNoise) -> None:
    """Divide each row by its noise. The law gets no row until that is known."""
    for i in range(len(regression.rows)):
        noise.scale[i] = regression.weight[i]
        is_known = noise.given[i] > 0.0 or noise.samples[i] >= NOISE_ROWS
        if regression.weight[i] > 0.0 and is_known:
            variance = noise_of(noise, i) * (1.0 + gap_variance(predictor.gap_response[i]))
            noise.scale[i] = math.sqrt(variance)
            over_scale = 1.0 / noise.scale[i]
            for n in range(regression.n + 1):
                regression.rows[i, n] *= over_scale
            regression.innovation[i] *= over_scale
        elif regression.weight[i] > 0.0:
            regression.weight[i] = 0.0
            regression.normalized_innovation[i] = regression.innovation[i]


def track_noise(noise: OutputNoise, regression: Regression, predictor: PredictorState) -> None:
    """Put the residuals back into the units of y, and follow their variance."""
    for i in range(len(noise.scale)):
        if noise.scale[i] > 0.0:
            regression.normalized_innovation[i] *= noise.scale[i]
            square, y = squared(regression.normalized_innovation[i]), predictor.y[0, i]
            if noise.is_clipped and regression.weight[i] > 0.0:
                # The errors after a jump would pass for noise, and slow the tracking down.
                square = min(square, MAX_SQUARE * noise_of(noise, i))
            if square != 0.0 or noise.samples[i] > 0.0:  # the first rows are fitted exactly
                noise.samples[i] += 1.0
                noise.variance[i] += (square - noise.variance[i]) / noise.samples[i]
                noise.power[i] += (y * y - noise.power[i]) / noise.samples[i]


def divide_by_noise(noise: OutputNoise, covariance: Matrix) -> None:
    """Turn a covariance in real units into one for unit noise variance, as the port shows it."""
    mean = 0.0
    for i in range(len(noise.scale)):
        mean += noise_of(noise, i) / len(noise.scale)
    for i in range(len(covariance)):
        for j in range(len(covariance)):
            covariance[i, j] /= mean


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedPredictor(PredictionErrorPredictor):
    """A predictor whose outputs share one regression, each weighted by its own noise."""

    measurement_noise: Floats | None

    has_unit_noise: ClassVar[bool] = True

    def regressions(self, structure: PolynomialStructure) -> list[Regression]:
        return [new_regression(np.arange(len(structure.coefficients)), outputs=structure.y.size)]

    def check(self, inputs: Signals) -> None:
        check_one_each("measurement_noise", self.measurement_noise, inputs["y"].size, "output")
        super().check(inputs)

    def state(self) -> dict[str, bool]:
        return super().state() | {"noise": False}

    def predictor_memory(
        self, structure: PolynomialStructure, regressions: list[Regression]
    ) -> FirstValues:
        m = structure.y.size
        given = np.full(m, 0.0 if self.measurement_noise is None else self.measurement_noise)
        noise = OutputNoise(given, self.law.forgets, *np.zeros((4, m)))
        return super().predictor_memory(structure, regressions) | {"noise": noise}

    def start_up_kernels(self) -> list[Kernel]:
        return [*super().start_up_kernels(), take_start_up_noise]

    def weighted_kernels(self, linearise: Kernel, advance: Kernel) -> list[Kernel]:
        """List the kernels that move the estimate, given those before and after the law."""
        return [
            restart_noise,
            *self.learning_kernels([linearise, read_outputs], [weigh_rows], advance),
        ]


class NoiseWeighted(Adaptive):
    """An estimator whose rows have unit variance, so that its prior is in real units."""

    forgetting: Annotated[Forgetting, Field(kw_only=True)] = 1.0
    process_noise: ProcessVariance = None
    measurement_noise: MeasurementVariance = None
    forgetting_floor: ForgettingFloor = DEFAULT_FLOOR
    dt: OwnSampleTime = None

    has_covariance: ClassVar[bool] = True
    has_factor: ClassVar[bool] = True
    finds_noise: ClassVar[bool] = False

    def adaptation_law(self) -> AdaptationLaw:
        """With forgetting, the variance of the rows is left for the law to correct."""
        law = cast(LeastSquares, super().adaptation_law())
        return replace(law, measurement_noise=None if law.forgets else np.ones(()))

    def check_parameters(self) -> None:
        super().check_parameters()
        if (self.process_noise is None) != (self.measurement_noise is None):
            problem = "Kalman tracking needs both process_noise and measurement_noise here."
            raise refuse("", f'{problem} To give neither, use forgetting="auto".')
