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
from blockident.numerics.kernel_types import Counts, Matrix, Threshold, Vector, Work
from blockident.numerics.slow_noise import slow_gain, slow_pole
from blockident.numerics.ud_factor import (
    add_process_noise,
    givens_update,
    reset_factor,
    solve,
    update_column_scales,
)
from blockident.numerics.vectors import clear, copy, dot, squared

MEMORIES = 10.0  # of the estimator, in that of the slow fit
FLOOR = 1e-6  # of the slow fit's information, against wind-up
COLOUR_MEMORY, POWER_MEMORY = 500.0, 50.0  # rows, at least
FEW_ROWS = 100.0  # with fewer than about so many, the lattice keeps only clear correlations
HIGH_LEVERAGE = 0.2  # at this, a row's own residual and the mean count equally for its variance
LEAST_GAIN = Threshold(1e-12, single=1e-6)  # D(1) is positive, but for rounding
# The plant has jumped, and left the slow fit behind, if the estimator's mean square error is so
# many times below its own peak, and below that of the slow fit.
RECOVERED, LEFT_BEHIND = 8.0, 3.0
NOISE_FREE = Threshold(1e-24, single=1e-12)  # a mean square, over the target's square
ONSET = Threshold(1e12, single=1e6)  # a square, over the mean square so far
# The lattice is the dearest part. Once its memory is long, it takes only a share of the rows, which
# is irrational so as to beat with no period. It still takes all those near a loud v.
LONG_MEMORY, SHARE_OF_ROWS, LOUD = 2000.0, (3.0 - math.sqrt(5.0)) / 4.0, 10.0

# The states that serve `stderr` alone. A reset need not restore them, as `store_rows` notices it.
STDERR_STATE = {"estimation_error": False, "residual_model": False}


class ResidualModel(NamedTuple):
    row: int  # the output's, in its regression
    lags: Matrix  # its last ORDER + 1 rows, newest first
    seen: Counts  # how many of those are real
    age: Vector  # the rows that have told anything of the noise
    weight: Vector  # the sum of their fading weights
    power: Vector  # the mean squares of the slow fit's residual and of the estimator's
    peak: Vector  # the recent largest value of the latter
    lattice: Lattice
    unexplained: Vector  # the variance of v over that of the noise
    phase: Vector  # how near the lattice's next row is
    loud_lags: Counts  # for how many more rows a loud v is among the lags
    average: Vector  # a moving sum of v, and the variance that it would have if v were white
    average_sums: Vector  # of the square of the former, and of the latter
    forward: Work[Vector]


def new_residual_model(row: int, n: int) -> ResidualModel:
    return ResidualModel(
        row=row,
        lags=np.zeros((ORDER + 1, n + 1)),
        seen=np.zeros(1, dtype=int),
        age=np.zeros(1),
        weight=np.zeros(1),
        power=np.zeros(2),
        peak=np.zeros(1),
        lattice=new_lattice(ORDER),
        unexplained=np.ones(1),
        phase=np.zeros(1),
        loud_lags=np.zeros(1, dtype=int),
        average=np.zeros(2),
        average_sums=np.zeros(2),
        forward=np.zeros(ORDER + 1),
    )


def stderr_memory(regressions: list[Regression]) -> FirstValues:
    models = [new_residual_model(k, r.n) for r in regressions for k in range(len(r.rows))]
    errors = [new_estimation_error(regression) for regression in regressions]
    return {"estimation_error": errors, "residual_model": models}


def model_residuals(
    residual_model: ResidualModel,
    estimation_error: EstimationError,
    regression: Regression,
    enable: Vector,
) -> None:
    """Work out one output's latest residuals, and bring the model of its noise up to date."""
    model, e, k, t = residual_model, estimation_error, residual_model.row, place(estimation_error)
    if e.sample_count[0] == 0 and has_rows(e):
        model.seen[0], e.mean_variance[k], e.margin[k], e.pole[k] = 0, 0.0, 1.0, 0.0
        _start_afresh(model, e)
    if k == 0 and len(e.drift) and is_on(enable) and model.age[0] > 0.0:
        _drift(model, e)
    if not e.samples.is_taken[t, k]:
        return
    for lag in range(ORDER, 0, -1):
        copy(model.lags[lag - 1], model.lags[lag])
    copy(e.samples.rows[t, k], model.lags[0])
    model.seen[0] = min(model.seen[0], ORDER) + 1
    residuals, leverage = e.samples.residuals[t, k], e.leverage[k]
    lam = 1.0 - leverage / regression.n / MEMORIES
    e.samples.own_share[t, k] = 0.0
    if _update_slow_fit(model, e, lam, residuals) and model.seen[0] > ORDER:
        e.samples.own_share[t, k] = HIGH_LEVERAGE / (HIGH_LEVERAGE + leverage)
        e.must_restart[0] |= _noise_sets_in(model, residuals[0])
        error = regression.weight[k] * (1.0 - leverage) * squared(regression.innovation[k])
        _learn(model, e, residuals, error, leverage * len(regression.rows) / regression.n)
        if _has_jumped(model):
            _start_afresh(model, e)


def _start_afresh(model: ResidualModel, e: EstimationError) -> None:
    clear(e.slow_theta)
    reset_factor(e.slow_fit, e.slow_theta)
    e.slow_fit.rows_needed[0] = model.loud_lags[0] = 0
    model.age[0] = model.weight[0] = model.peak[0] = model.phase[0] = 0.0
    clear(e.a[model.row])
    clear(model.power)
    clear(model.lattice.cross)
    clear(model.lattice.energy)
    clear(model.average)
    clear(model.average_sums)


def _drift(model: ResidualModel, e: EstimationError) -> None:
    """Stated drift is no noise, so the slow fit follows it, as a Kalman filter for this noise."""
    turns, g, D = min(len(e.drift), DRIFTS_AT_ONCE), e.spare[:-1], _whitening_gain(e.a[0])
    for turn in range(turns):
        direction = e.drift[(e.turn[0] + turn) % len(e.drift)]
        # A fit that followed every row would leave no residual to measure the noise by.
        noise = max(e.mean_variance[0] / (D * D), squared(dot(direction, model.lags[0])))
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


def _noise_sets_in(model: ResidualModel, residual: float) -> bool:
    """Whether all was still until this row, as a coarse sensor's readings are before a step."""
    was_still = model.age[0] > 0.0 and model.power[0] <= NOISE_FREE * squared(model.lags[0, -1])
    return bool(was_still and residual * residual > ONSET * model.power[0])


def _has_jumped(model: ResidualModel) -> bool:
    slow, own = model.power[0], model.power[1]
    is_known = model.age[0] > FIRST_SAMPLES
    return bool(is_known and model.peak[0] > RECOVERED * own and slow > LEFT_BEHIND * own)


def _learn(
    model: ResidualModel, e: EstimationError, residuals: Vector, error: float, rate: float
) -> None:
    """`error` is the estimator's own squared residual, and `rate` is one over its memory."""
    # The first residuals are poor ones, so they fade even where nothing else is forgotten.
    k, fading = model.row, max(1.0 / (model.age[0] + 20.0), min(rate / MEMORIES, 1 / COLOUR_MEMORY))
    model.age[0] += 1.0
    weight = model.weight[0] = (1.0 - fading) * model.weight[0] + 1.0
    step = max(1.0 / weight, min(rate, 1.0 / POWER_MEMORY))
    model.power[0] += step * (squared(residuals[0]) - model.power[0])
    model.power[1] += step * (error - model.power[1])
    model.peak[0] = max((1.0 - step / MEMORIES) * model.peak[0], model.power[1])
    v = whitened(residuals, e.a[k])
    e.pole[k] = slow_pole(2.0 * weight)  # weights that fade are worth twice their sum
    e.a[k, ORDER] = slow_gain(_slow_power_ratio(model, v, e.pole[k], 1.0 - fading))
    rows = _rows_for_lattice(model, v * v > LOUD * e.mean_variance[k])
    if rows > 0.0:
        copy(residuals, model.forward)
        limit, doubt = 1.0 - 0.5 / weight, 1.0 / weight / (1.0 + squared(weight / FEW_ROWS))
        share = update_lattice(
            model.lattice, model.forward, 1.0 - rows * fading, rows, limit, doubt
        )
        copy(model.lattice.a, e.a[k, :ORDER])
        model.unexplained[0] = share
        e.margin[k] = _margin(weight, share / squared(_whitening_gain(e.a[k])), rate)
    e.mean_variance[k] = model.unexplained[0] * model.power[0]


def _slow_power_ratio(model: ResidualModel, v: float, pole: float, lam: float) -> float:
    """Give the power of a moving average of v, over what it would be if v were white."""
    average, sums = model.average, model.average_sums
    average[0], average[1] = pole * average[0] + v, pole * pole * average[1] + v * v
    sums[0], sums[1] = lam * sums[0] + average[0] * average[0], lam * sums[1] + average[1]
    return float(sums[0] / sums[1]) if sums[1] > 0.0 else 1.0


def _rows_for_lattice(model: ResidualModel, is_loud: bool) -> float:
    """Give the number of rows that this one stands for in the lattice, which may be none."""
    model.loud_lags[0] = ORDER + 1 if is_loud else max(model.loud_lags[0] - 1, 0)
    if model.weight[0] < LONG_MEMORY or model.loud_lags[0] > 0:
        return 1.0
    model.phase[0] += SHARE_OF_ROWS
    if model.phase[0] < 1.0:
        return 0.0
    model.phase[0] -= 1.0
    return 1.0 / SHARE_OF_ROWS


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
