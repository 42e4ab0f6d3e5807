"""The model of each output's noise, which the standard errors need. The method is our own.

An estimator that forgets follows the slow part of the noise, and so hides it from its own
residuals. They are therefore taken from a second, slow fit with ten times the memory. The last few
are worked out afresh with its present estimate, and Burg's lattice fits an autoregression to them.

The estimator's memory is read from its leverage phi' K, whose mean is the number of parameters
over that memory. So nothing here needs to know how it forgets.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.estimation_error import (
    DRIFTS_AT_ONCE,
    FIRST_SAMPLES,
    ORDER,
    EstimationError,
    has_rows,
    new_estimation_error,
    place,
    whitened,
)
from blockident.blocks.estimators.recursion import FirstValues
from blockident.blocks.estimators.regression import Regression, is_on
from blockident.numerics.burg import Lattice, new_lattice, update_lattice
from blockident.numerics.kernel_types import Counts, Matrix, Vector, Work
from blockident.numerics.slow_noise import slow_gain, slow_pole
from blockident.numerics.ud_factor import (
    add_process_noise,
    givens_update,
    reset_factor,
    solve,
    update_column_scales,
)
from blockident.numerics.vectors import clear, copy, dot

MEMORIES = 10.0  # of the estimator, in that of the slow fit
FLOOR = 1e-6  # of the slow fit's information, against wind-up
COLOUR_MEMORY, POWER_MEMORY = 500.0, 50.0  # rows, at least
FEW_ROWS = 100.0  # with fewer than about so many, the lattice keeps only clear correlations
HIGH_LEVERAGE = 0.2  # at this, a row's own residual and the mean count equally for its variance
LEAST_GAIN = 1e-12  # D(1) is positive, but for rounding
# The plant has jumped, and left the slow fit behind, if the estimator's mean square error is so
# many times below its own peak, and below that of the slow fit.
RECOVERED, LEFT_BEHIND = 8.0, 3.0
NOISE_FREE, ONSET = 1e-24, 1e12  # mean squares, over the target's square and over that so far
# The lattice is the dearest part. With a memory of so many rows it takes only a share of them,
# which is irrational so as to beat with no period in the noise.
LONG_MEMORY, SHARE_OF_ROWS = 2000.0, (3.0 - math.sqrt(5.0)) / 4.0
ONSET = 1e12  # times the mean square so far: the rows before this one had no noise at all

# The states that serve `stderr` alone. A reset need not restore them, as `store_rows` notices it.
STDERR_STATE = {"estimation_error": False, "residual_model": False}


class MovingAverage(NamedTuple):
    """What tells whether the whitened residuals v still have a slow part."""

    rows: Vector
    value: Vector
    variance: Vector  # that it would have if they were white
    sums: Vector  # of the weights, of its square and of that variance


class ResidualModel(NamedTuple):
    row: int  # the output's, in its regression
    lags: Matrix  # its last ORDER + 1 rows, newest first
    seen: Counts  # rows, of which those hold the last
    lattice: Lattice
    age: Vector  # the rows that the lattice has taken
    weight: Vector  # the sum of their weights
    phase: Vector  # how near the next of them is
    unexplained: Vector  # the variance of v over that of the noise
    power: Vector  # the mean squares of the slow fit's residual and of the estimator's
    peak: Vector  # the recent largest value of the latter
    average: MovingAverage
    forward: Work[Vector]


def stderr_memory(regressions: list[Regression]) -> FirstValues:
    models = [
        ResidualModel(
            row=k,
            lags=np.zeros((ORDER + 1, regression.n + 1)),
            seen=np.zeros(1, dtype=int),
            lattice=new_lattice(ORDER),
            age=np.zeros(1),
            weight=np.zeros(1),
            phase=np.zeros(1),
            unexplained=np.ones(1),
            power=np.zeros(2),
            peak=np.zeros(1),
            average=MovingAverage(np.zeros(1), np.zeros(1), np.zeros(1), np.zeros(3)),
            forward=np.zeros(ORDER + 1),
        )
        for regression in regressions
        for k in range(len(regression.rows))
    ]
    errors = [new_estimation_error(regression) for regression in regressions]
    return {"estimation_error": errors, "residual_model": models}


def model_residuals(
    residual_model: ResidualModel,
    estimation_error: EstimationError,
    regression: Regression,
    enable: Vector,
) -> None:
    model, e, k, t = residual_model, estimation_error, residual_model.row, place(estimation_error)
    if e.count[0] == 0 and has_rows(e):
        model.seen[0], model.phase[0], e.mean_variance[k] = 0, 0.0, 0.0
        e.margin[k], e.pole[k] = 1.0, 0.0
        _start_afresh(model, e)
    if k == 0 and len(e.drift) and is_on(enable) and model.age[0] > 0.0:
        _drift(model, e)
    if not e.samples.is_taken[t, k]:
        return
    residuals, leverage = e.samples.residuals[t, k], e.leverage[k]
    for lag in range(ORDER, 0, -1):
        copy(model.lags[lag - 1], model.lags[lag])
    copy(e.samples.rows[t, k], model.lags[0])
    model.seen[0] = min(model.seen[0], ORDER) + 1
    rate = leverage / regression.n
    lam = min(1.0 - rate / MEMORIES, regression.max_forgetting[0])
    is_new = _update_slow_fit(model, e, lam, residuals)
    e.samples.own_share[t, k] = 0.0
    if is_new and model.seen[0] > ORDER:
        e.samples.own_share[t, k] = HIGH_LEVERAGE / (HIGH_LEVERAGE + leverage)
        e.must_restart[0] |= _noise_sets_in(model, residuals[0])
        error = regression.weight[k] * (1.0 - leverage) * regression.innovation[k] ** 2
        rate *= len(regression.rows)
        _track_power(model, residuals[0], error, rate)
        _fit_slow_part(model.average, e, k, whitened(residuals, e.a[k]), rate)
        if _lattice_is_due(model):
            _fit_colour(model, e, residuals, rate)
        e.mean_variance[k] = model.unexplained[0] * model.power[0]
        if _has_jumped(model):
            _start_afresh(model, e)


def _start_afresh(model: ResidualModel, e: EstimationError) -> None:
    clear(e.slow_theta)
    reset_factor(e.slow_fit, e.slow_theta)
    e.slow_fit.rows_needed[0] = 0
    clear(e.a[model.row])
    clear(model.lattice.cross)
    clear(model.lattice.energy)
    model.age[0] = model.weight[0] = model.peak[0] = 0.0
    clear(model.power)
    clear(model.average.sums)
    model.average.rows[0] = model.average.value[0] = model.average.variance[0] = 0.0


def _drift(model: ResidualModel, e: EstimationError) -> None:
    """Stated drift is no noise, so the slow fit follows it, as a Kalman filter for this noise."""
    turns, g, D = min(len(e.drift), DRIFTS_AT_ONCE), e.spare[:-1], _whitening_gain(e.a[0])
    for turn in range(turns):
        direction = e.drift[(e.turn[0] + turn) % len(e.drift)]
        # A fit that followed every row would leave no residual to measure the noise by.
        noise = max(e.mean_variance[0] / (D * D), dot(direction, model.lags[0]) ** 2)
        if 0.0 < noise < math.inf:
            scale = math.sqrt(len(e.drift) / turns / noise)
            for i in range(len(g)):
                g[i] = scale * direction[i]
            add_process_noise(e.slow_fit, g, e.other_spare)


def _update_slow_fit(model: ResidualModel, e: EstimationError, lam: float, out: Vector) -> bool:
    """Take the newest row. Write the residuals from before it, scaled down by their uncertainty.

    Return False if the row was fitted exactly, and so tells nothing of the noise.
    """
    fit, n = e.slow_fit, e.slow_fit.n
    solve(fit, e.slow_theta)
    for lag in range(ORDER + 1):
        out[lag] = model.lags[lag, n] - dot(e.slow_theta, model.lags[lag])
    for i in range(n):
        fit.d[i] = max(lam * fit.d[i], min(fit.d[i], FLOOR * fit.d_max[i]))
    copy(model.lags[0], e.spare)
    update_column_scales(fit, e.spare, lam)
    normalized = givens_update(fit, e.spare, lam, 1.0)
    scale = abs(normalized / out[0]) if abs(normalized) < abs(out[0]) else 1.0
    for lag in range(ORDER + 1):
        out[lag] *= scale
    return scale > 0.0


def _track_power(model: ResidualModel, residual: float, error: float, rate: float) -> None:
    """`error` is the estimator's own squared residual, and `rate` is one over its memory."""
    step = max(1.0 / (model.weight[0] + 1.0), min(rate, 1.0 / POWER_MEMORY))
    model.power[0] += step * (residual * residual - model.power[0])
    model.power[1] += step * (error - model.power[1])
    model.peak[0] = max((1.0 - step / MEMORIES) * model.peak[0], model.power[1])


def _has_jumped(model: ResidualModel) -> bool:
    slow, own = model.power[0], model.power[1]
    is_known = model.age[0] > FIRST_SAMPLES
    return bool(is_known and model.peak[0] > RECOVERED * own and slow > LEFT_BEHIND * own)


def _noise_sets_in(model: ResidualModel, residual: float) -> bool:
    """Whether all was still until this row, as a coarse sensor's readings are before a step."""
    was_still = model.age[0] > 0.0 and model.power[0] <= NOISE_FREE * model.lags[0, -1] ** 2
    return bool(was_still and residual * residual > ONSET * model.power[0])


def _forgetting(age: float, rate: float) -> float:
    """The first residuals are poor ones, so they fade even where nothing else is forgotten."""
    return 1.0 - max(1.0 / (age + 20.0), min(rate / MEMORIES, 1.0 / COLOUR_MEMORY))


def _fit_slow_part(
    average: MovingAverage, e: EstimationError, k: int, v: float, rate: float
) -> None:
    lam, sums = _forgetting(average.rows[0], rate), average.sums
    average.rows[0] += 1.0
    sums[0] = lam * sums[0] + 1.0
    pole = e.pole[k] = slow_pole(2.0 * sums[0])  # weights that fade are worth twice their sum
    average.value[0] = pole * average.value[0] + v
    average.variance[0] = pole * pole * average.variance[0] + v * v
    sums[1] = lam * sums[1] + average.value[0] ** 2
    sums[2] = lam * sums[2] + average.variance[0]
    e.a[k, ORDER] = slow_gain(sums[1] / sums[2]) if sums[2] > 0.0 else 0.0


def _lattice_is_due(model: ResidualModel) -> bool:
    model.phase[0] += 1.0 if model.average.sums[0] < LONG_MEMORY else SHARE_OF_ROWS
    is_due = model.phase[0] >= 1.0
    model.phase[0] -= 1.0 * is_due
    return bool(is_due)


def _fit_colour(model: ResidualModel, e: EstimationError, residuals: Vector, rate: float) -> None:
    lam = _forgetting(model.age[0], rate)
    model.age[0] += 1.0
    weight = model.weight[0] = lam * model.weight[0] + 1.0
    copy(residuals, model.forward)
    doubt = 1.0 / weight / (1.0 + (weight / FEW_ROWS) ** 2)
    unexplained = update_lattice(model.lattice, model.forward, lam, 1.0, 1.0 - 0.5 / weight, doubt)
    copy(model.lattice.a, e.a[model.row, :ORDER])
    model.unexplained[0] = unexplained
    e.margin[model.row] = _margin(weight, unexplained / _whitening_gain(model.lattice.a) ** 2, rate)


def _margin(weight: float, correlation_time: float, rate: float) -> float:
    """Give the factor on the variance that keeps 95% within two standard errors.

    A model from few independent residuals understates the slow part of the noise. The scatter of
    the model, and that of the few squares which a short memory holds, also cost coverage, as in
    Student's t. The numbers come from simulations.
    """
    dependence = min(max(correlation_time, 1.0) / weight, 2.0 / 3.0)
    scatter = 4.0 * ORDER / (weight + 3.0 * FEW_ROWS) + min(2.0 * rate, 0.1)
    return 1.0 + dependence * (1.0 + 4.0 * dependence) + scatter


def _whitening_gain(a: Vector) -> float:
    """Give D(1). A long average of the noise is that of v, over this."""
    gain = 1.0
    for lag in range(ORDER):
        gain -= a[lag]
    return max(gain, LEAST_GAIN)
