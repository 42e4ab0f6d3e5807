"""The covariance of an estimator's actual error, from which its standard errors come.

An estimator moves by its gain K times the innovation, so its error x obeys

    x = x + K (n - phi' x)

where n is the noise. With m the moving average of slow_noise.py, residual_model.py models that as

    n[t] = a[0] n[t-1] + ... + a[7] n[t-8] + a[8] m[t-1] + v[t]

The joint covariance of x, m and the last 8 values of n then follows exactly, by updates of rank
one. Each v gets its own square for a variance, as in White (1980), "A Heteroskedasticity-Consistent
Covariance Matrix Estimator and a Direct Test for Heteroskedasticity". Rows that are passed over
are left out, as if the others were consecutive.

The recursion is our own. At first little is known of the noise, so the first rows are stored, and
are gone through again each time that their number has doubled.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.regression import Regression, is_on
from blockident.numerics.covariance_factor import add_outer_product, apply_gain, copy_scaled
from blockident.numerics.kernel_types import (
    Const,
    Counts,
    Matrices,
    Matrix,
    Threshold,
    Vector,
    Work,
)
from blockident.numerics.ud_factor import UDFactor, new_factor
from blockident.numerics.vectors import clear, copy, dot, squared

ORDER = 8  # of the noise's autoregression
WIDTH = ORDER + 1  # of an output's noise state: the last values, and the moving average
FIRST_SAMPLES = 30  # beyond those that the parameters take up, before the noise counts as known
STORED_SAMPLES = 400  # at least
DRIFTS_AT_ONCE = 4  # more directions of drift take turns, so that the cost stays O(n^2)
# Of a variance in one row. The gain is too inexact for more.
LARGEST_FALL = Threshold(1e16, single=1e7)
FULL_LEVERAGE = 1.0 - 1e-8


class Samples(NamedTuple):
    """The first samples that brought a row, and in the last place the latest one after those."""

    rows: Matrices  # [sample, output, phi and target], times the root of the weight
    gains: Matrices
    residuals: Matrices  # the last ORDER + 1, newest first
    is_taken: Matrix
    own_share: Matrix  # how far the row's own residual tells the variance of its noise
    drift_steps: Vector  # since the sample before


class EstimationError(NamedTuple):
    """All that the standard errors of one regression are worked out from."""

    first_samples: int
    drift: Const[Matrix]  # rows g, such that the covariance of theta's step is the sum of g g'
    sample_count: Counts  # samples with a row, since the recursion started, until the store is full
    total_rows: Counts  # as the regression last counted them
    turn: Counts  # of the directions of drift
    samples: Samples
    # These three are covariance factors.
    start: Matrix  # the law's P before the first of those samples
    covariance: Matrix  # of x
    white_covariance: Matrix  # the same under white noise of variance 1; empty but for a window
    prior_noise: Vector  # the variance that `start` is for, or 0 if that is to be estimated
    # The last values of an output's noise fill their ORDER places in turn.
    newest: Counts
    noise_covariance: Matrix
    cross_covariance: Matrix  # of x with the noise states
    # residual_model.py keeps these.
    slow_fit: UDFactor
    slow_theta: Vector
    a: Matrix
    pole: Vector  # of each output's moving average
    mean_variance: Vector  # of each output's v
    margin: Vector  # the factor on that variance, for the doubt about the model
    start_noise: Work[Vector]  # the variance by which to multiply `start`
    leverage: Work[Vector]  # phi' K, for each row
    must_restart: Work[Counts]
    v: Work[Vector]
    rotated_a: Work[Vector]
    noise_row: Work[Vector]
    spare: Work[Vector]
    other_spare: Work[Vector]


def new_estimation_error(regression: Regression) -> EstimationError:
    n, m = regression.n, len(regression.rows)
    first = stored = FIRST_SAMPLES + math.ceil(n / m)
    while stored < STORED_SAMPLES:
        stored *= 2
    shapes = (m, n + 1), (m, n), (m, ORDER + 1), (m,), (m,), ()
    return EstimationError(
        first_samples=first,
        drift=np.zeros((0, n)),
        sample_count=np.zeros(1, dtype=int),
        total_rows=np.zeros(1, dtype=int),
        turn=np.zeros(1, dtype=int),
        samples=Samples(*(np.zeros((stored + 1, *shape)) for shape in shapes)),
        start=np.zeros((n, n)),
        covariance=np.zeros((n, n)),
        white_covariance=np.zeros((0, n)),
        prior_noise=np.zeros(1),
        newest=np.zeros(m, dtype=int),
        noise_covariance=np.zeros((m * WIDTH, m * WIDTH)),
        cross_covariance=np.zeros((n, m * WIDTH)),
        slow_fit=new_factor(n),
        slow_theta=np.zeros(n),
        a=np.zeros((m, WIDTH)),
        pole=np.zeros(m),
        mean_variance=np.zeros(m),
        margin=np.ones(m),
        start_noise=np.zeros(1),
        leverage=np.zeros(m),
        must_restart=np.zeros(1, dtype=int),
        v=np.zeros(m),
        rotated_a=np.zeros(WIDTH),
        noise_row=np.zeros(m * WIDTH),
        spare=np.zeros(n + 1),
        other_spare=np.zeros(n + 1),
    )


def place(e: EstimationError) -> int:
    """Give the place of the present sample in `samples`."""
    return int(min(e.sample_count[0], len(e.samples.rows) - 1))


def has_rows(e: EstimationError) -> bool:
    is_taken = e.samples.is_taken[place(e)]
    return dot(is_taken, is_taken) > 0.0


def is_running(e: EstimationError) -> bool:
    """Whether `covariance` holds anything. Until then, only the law's own P can serve."""
    return bool(e.sample_count[0] >= e.first_samples)


def store_rows(e: EstimationError, regression: Regression) -> bool:
    """Keep the rows that the law is about to take. Return whether the recursion starts at them."""
    total, taken = 0, 0
    for k in range(len(regression.rows)):
        total, taken = total + regression.samples[k], taken + (regression.weight[k] > 0.0)
    if total - taken < e.total_rows[0] or regression.is_starting[0]:  # it has begun afresh
        e.sample_count[0] = 0
    e.total_rows[0], e.must_restart[0], t = total, False, place(e)
    for k in range(len(regression.rows)):
        e.samples.is_taken[t, k], root = regression.weight[k] > 0.0, math.sqrt(regression.weight[k])
        for i in range(regression.n + 1):
            e.samples.rows[t, k, i] = root * regression.rows[k, i] if root > 0.0 else 0.0
    starts = bool(taken > 0 and e.sample_count[0] == 0)
    if starts:
        clear(e.samples.drift_steps)
        e.turn[0] = 0
        for k in range(len(e.newest)):
            e.newest[k] = 0
        for q in range(len(e.noise_covariance)):
            clear(e.noise_covariance[q])
    return starts


def order_gains(e: EstimationError) -> None:
    """Turn the gains P phi, with the P after all of a sample's rows, into those of rows in turn."""
    rows, gains = e.samples.rows[place(e)], e.samples.gains[place(e)]
    for k in range(len(rows) - 1, -1, -1):
        leverage = dot(gains[k], rows[k])
        if not 0.0 <= leverage <= 1.0:  # by rounding, or by forgetting between the rows
            for i in range(gains.shape[1]):
                gains[k, i] = gains[k, i] / leverage if 1.0 < leverage < math.inf else 0.0
            leverage = 1.0 if leverage > 1.0 else 0.0
        e.leverage[k] = leverage
        for j in range(k if leverage < FULL_LEVERAGE else 0):
            overlap = dot(gains[j], rows[k]) / (1.0 - leverage)
            for i in range(gains.shape[1]):
                gains[j, i] += overlap * gains[k, i]


def propagate_error(estimation_error: EstimationError, enable: Vector) -> None:
    """Take this sample or, when that is due, all the stored ones again."""
    e, last, is_new = estimation_error, place(estimation_error), has_rows(estimation_error)
    e.samples.drift_steps[last] += is_on(enable)
    e.sample_count[0] = min(e.sample_count[0], len(e.samples.rows)) + is_new
    if is_running(e):
        replays = is_new and _replay_is_due(e)
        if replays:
            _rewind(e)
        for t in range(0 if replays else last, last + 1):
            _add_drift(e, e.samples.drift_steps[t] if replays else 1.0 * is_on(enable))
            _advance_noise(e, t)
            _take_rows(e, t)
    if e.must_restart[0]:
        e.sample_count[0] = 0


def _replay_is_due(e: EstimationError) -> bool:
    due = e.first_samples
    while due < min(e.sample_count[0], len(e.samples.rows) - 1):
        due *= 2
    return bool(due == e.sample_count[0])


def _rewind(e: EstimationError) -> None:
    """The noise keeps its covariance, as it was under way before the first row too."""
    noise = e.prior_noise[0] if e.prior_noise[0] > 0.0 else e.start_noise[0]
    copy_scaled(e.start, noise if noise < math.inf else 0.0, e.covariance)
    copy_scaled(e.start, 1.0, e.white_covariance)
    for i in range(len(e.cross_covariance)):
        clear(e.cross_covariance[i])


def _add_drift(e: EstimationError, steps: float) -> None:
    turns = min(len(e.drift), DRIFTS_AT_ONCE) if steps > 0.0 else 0
    for _ in range(turns):
        e.turn[0] = (e.turn[0] + 1) % len(e.drift)
        copy(e.drift[e.turn[0]], e.spare[:-1])
        add_outer_product(e.covariance, steps * len(e.drift) / turns, e.spare)


def _newest(e: EstimationError, k: int) -> int:
    return int(k * WIDTH + e.newest[k] % ORDER)


def _advance_noise(e: EstimationError, t: int) -> None:
    """Move on the noise of each output that has a row. The outputs' v may be correlated."""
    is_taken, share, covariance = e.samples.is_taken[t], e.samples.own_share[t], e.noise_covariance
    for k in range(len(e.v)):
        if is_taken[k]:
            _predict_noise(e, k)
            e.v[k] = math.sqrt(e.margin[k] * share[k]) * whitened(e.samples.residuals[t, k], e.a[k])
            new, average, mean = _newest(e, k), k * WIDTH + ORDER, e.margin[k] * e.mean_variance[k]
            covariance[new, new] += (1.0 - share[k]) * mean
            covariance[average, average] += squared(1.0 - e.pole[k]) * mean
    for k in range(len(e.v)):
        for j in range(len(e.v)):
            if is_taken[k] and is_taken[j]:
                covariance[_newest(e, k), _newest(e, j)] += e.v[k] * e.v[j]


def whitened(residuals: Vector, a: Vector) -> float:
    v = residuals[0]
    for lag in range(ORDER):
        v -= a[lag] * residuals[lag + 1]
    return float(v)


def _predict_noise(e: EstimationError, k: int) -> None:
    """Replace the oldest value of output k's noise by the part of the next that its past gives."""
    a, row, first, covariance = e.rotated_a, e.noise_row, k * WIDTH, e.noise_covariance
    for q in range(ORDER):
        a[q] = e.a[k, (e.newest[k] - q) % ORDER]
    a[ORDER], e.newest[k] = e.a[k, ORDER], (e.newest[k] + 1) % ORDER
    new, average, pole = _newest(e, k), first + ORDER, e.pole[k]
    for i in range(len(e.cross_covariance)):
        e.cross_covariance[i, new] = dot(a, e.cross_covariance[i, first:])
        e.cross_covariance[i, average] *= pole
    clear(row)
    for q in range(WIDTH):
        for r in range(len(row)):
            row[r] += a[q] * covariance[first + q, r]
    row[new] = max(dot(a, row[first:]), 0.0)
    for r in range(len(row)):
        covariance[new, r] = covariance[r, new] = row[r]
    for r in range(len(row)):
        covariance[average, r] *= pole
        covariance[r, average] *= pole


def _take_rows(e: EstimationError, t: int) -> None:
    """Apply x = x + K (n - phi' x) to the covariances."""
    cross, with_innovation = e.cross_covariance, e.noise_row
    for k in range(len(e.v)):
        if not e.samples.is_taken[t, k]:
            continue
        phi, gain, new = e.samples.rows[t, k], e.samples.gains[t, k], _newest(e, k)
        noise = e.noise_covariance[new, new]
        copy(e.noise_covariance[new], with_innovation)
        for i in range(len(gain)):
            e.spare[i] = cross[i, new]
            for q in range(len(with_innovation)):
                with_innovation[q] -= phi[i] * cross[i, q]
        for i in range(len(gain)):
            for q in range(len(with_innovation)):
                cross[i, q] += gain[i] * with_innovation[q]
        variance = apply_gain(e.covariance, phi, gain, noise, e.spare, e.other_spare)
        e.must_restart[0] |= not variance / LARGEST_FALL <= noise < math.inf
        if len(e.white_covariance):
            clear(e.spare)
            apply_gain(e.white_covariance, phi, gain, 1.0, e.spare, e.other_spare)
