"""Tests of whether a record was taken in closed loop, and whether it then shows the plant."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from blockident.analysis.linalg import inverse_of_products, least_squares
from blockident.analysis.records import Record, most_excited_window
from blockident.analysis.residuals import whiteness
from blockident.arrays import Floats
from blockident.structures.lags import complete_rows, interpolate_gaps, lagged

LAGS = 10
MAX_ROWS, MAX_CAUSAL_ROWS, MAX_COLUMNS = 20_000, 5_000, 100
ROWS_PER_COLUMN = 4
EVIDENCE = 20.0  # the log of a likelihood ratio. Chance passes it less than once in a million
TIGHT = 0.5  # of that log, for each row: the errors are then 40% smaller
DITHER = 1e-4  # of a signal's deviation: it gives an exact law a finite likelihood
FREEDOM, HEAVY_TAILS, REWEIGHTINGS = (
    3,
    4.0,
    12,
)  # of Student's t, and the kurtosis that calls for it
LEVEL, FAINT_LEVEL = 1e-4, 1e-3  # a p-value below these is evidence
ROUNDING = 1e-10  # of a signal's variance
MOSTLY, WHOLLY = 0.5, 1e-6  # the share of an input's innovation that the output leaves unexplained
OFTEN = 0.3  # of the samples


class Regression(NamedTuple):
    theta: Floats
    likelihood: float  # its logarithm
    over_gaussian: float = 0.0  # what heavy tails add to that


class GrangerTest(NamedTuple):
    """How much further regressors improve a prediction."""

    unexplained: float  # the share of the residual variance that remains
    p_value: float


def in_feedback(u: Floats, y: Floats) -> bool:
    """Tell whether an input answers the output, and against the plant, as under a controller.

    The test is the likelihood ratio of two accounts of each input. In one it takes no notice of the
    latest outputs, and may act on the output at once. In the other it obeys a law in the output and
    its own past, and acts a sample later. For Gaussian signals that is Granger's test. Steps of a
    set point make the errors heavy-tailed, and then it also tells the direction within a sample, as
    in Hyvärinen and Smith (2013), "Pairwise likelihood ratios for estimation of non-Gaussian
    structural equation models".
    """
    signals = np.column_stack([u, y])[most_excited_window(u, MAX_CAUSAL_ROWS)]
    lags = _lags(signals[:, :-1], signals[:, -1])
    rows = complete_rows(lagged(signals, range(lags + 1)))
    if rows.sum() <= ROWS_PER_COLUMN * (lags + 1) * len(signals.T):
        return False
    sizes = signals[rows].std(axis=0) * (np.ptp(signals[rows], axis=0) > 0)
    signals = (signals - signals[rows].mean(axis=0)) / np.where(sizes, sizes, 1.0)
    signals += DITHER * np.random.default_rng(0).standard_normal(signals.shape)
    u, y = signals[:, :-1], signals[:, -1]
    past_u, past_y, ones = _past(u, lags)[rows], _past(y, lags)[rows], np.ones(rows.sum())
    of_output = _regression(y[rows], u[rows], past_u, past_y, ones).likelihood
    for j, x in enumerate(u[rows].T):
        known = past_u, np.delete(u[rows], j, axis=1), ones
        unruled = _regression(x, past_y[:, 2:], *known).likelihood
        law = _regression(x, y[rows], past_y, _past(u[:, j], lags)[rows], ones)
        evidence = (
            law.likelihood + _regression(y[rows], past_y, *known).likelihood - unruled - of_output
        )
        # Two or three small steps give little of that. But a plant's law would not break at them.
        breaks = min(law.likelihood - unruled, law.over_gaussian) > TIGHT * len(x)
        at_once, later = law.theta[0], law.theta[1] + law.theta[1 + lags] * law.theta[0]
        answer = at_once if abs(at_once) > abs(later) / 2 else later
        # The output also foretells an input that is measured with noise, but with the plant.
        if (evidence > EVIDENCE or breaks) and answer * _direction(u, j, y) < 0:
            return True
    return False


def _regression(target: Floats, *regressors: Floats) -> Regression:
    """Regress with Gaussian errors or, if that fits better, with Student's t."""
    X, n = np.column_stack(regressors), len(target)
    theta = inverse_of_products(X.T @ X) @ (target @ X)
    squares = (target - X @ theta) ** 2
    scale, chance = squares.mean(), len(theta) / 2  # what as many useless regressors would gain
    gaussian = Regression(theta, -n / 2 * np.log(2 * np.pi * np.e * scale) - chance)
    if np.mean(squares**2) < HEAVY_TAILS * scale**2:
        return gaussian
    for _ in range(REWEIGHTINGS):
        weights = 1 / (FREEDOM + squares / scale)
        weighted = X * weights[:, None]
        theta = inverse_of_products(weighted.T @ X) @ (target @ weighted)
        squares = (target - X @ theta) ** 2
        scale = weights @ squares / weights.sum()
    peak = 2 / (np.pi * np.sqrt(FREEDOM * scale))
    student = n * np.log(peak) - 2 * np.log1p(squares / scale / FREEDOM).sum() - chance
    gain = student - gaussian.likelihood
    return Regression(theta, student, gain) if gain > 0 else gaussian


def _direction(u: Floats, j: int, y: Floats) -> float:
    """Return B(1) of input j in an ARX model, whose low-pass filters reach behind a dead time."""
    from scipy.signal import lfilter  # slow to load

    lags, x = _lags(u, y), interpolate_gaps(u[:, j])
    poles = np.exp(-(3.0 ** -np.arange(1, np.log(len(y) / 10) / np.log(3))))
    slow = [lfilter([0, 1 - pole], [1, -pole], x - x[0]) for pole in poles]
    own = np.column_stack([_past(x, 2), *slow])
    X = np.column_stack(
        [own, _past(np.delete(u, j, axis=1), lags), _past(y, lags), np.ones(len(y))]
    )
    rows = complete_rows(X, y)
    return float(least_squares(X[rows], y[rows])[: own.shape[1]].sum())


def regulated_inputs(u: Floats, y: Floats) -> list[int]:
    """List the inputs that follow from the output, and whose past says nothing new about it.

    That is a regulator with no set point or dither. Its law fits the record better than the plant.
    """
    part = most_excited_window(u, MAX_ROWS)
    u, y = u[part], y[part]
    return [
        j
        for j in range(u.shape[1])
        if _obeys_control_law(u, j, y) and not _predicts_output(u, j, y)
    ]


def regulated_names(record: Record) -> list[str]:
    """Name the inputs of a record that only follow one of its outputs."""
    inputs = {j for output in record.outputs.T for j in regulated_inputs(record.u, output)}
    return [record.input_names[j] for j in sorted(inputs)]


def _obeys_control_law(u: Floats, j: int, y: Floats) -> bool:
    """Tell whether the output explains input j, as it would under a controller.

    A plant with a direct term ties u to y too, so inputs that look like test signals do not count.
    """
    moving = abs(np.diff(y)) > 0
    held = moving & (np.diff(u[:, j]) == 0)
    if held.sum() > OFTEN * moving.sum():  # steps, or a binary signal
        return False
    lags = _lags(u, y)
    found = _granger(u[:, j], _past(u, lags), lagged(y, range(lags + 1)))
    if found.unexplained > MOSTLY or found.p_value > LEVEL:
        return False
    if whiteness(u[:, j], 2).p_value > FAINT_LEVEL and whiteness(u[:, j]).p_value > FAINT_LEVEL:
        # A regulator's output is white only if the plant's is, as under deadbeat control.
        return found.unexplained < WHOLLY and whiteness(y).p_value > LEVEL
    return True


def _predicts_output(u: Floats, j: int, y: Floats) -> bool:
    """Tell whether the past of input j predicts y, beyond what a regulator could know from y."""
    lags = _lags(u, y)
    others = np.column_stack([np.delete(u, j, axis=1), y])
    integral = _past(np.nancumsum(y - np.nanmean(y)), 1)
    known = np.column_stack([_past(others, lags), integral, np.arange(len(y))])
    return _granger(y, known, _past(u[:, j], lags)).p_value < LEVEL


def _lags(u: Floats, y: Floats) -> int:
    """Return as many lags as the record has rows for."""
    columns = min(complete_rows(u, y).sum() // (2 * ROWS_PER_COLUMN), MAX_COLUMNS)
    return int(np.clip(columns // (u.shape[1] + 1), 1, LAGS))


def _past(x: Floats, lags: int) -> Floats:
    return lagged(x, range(1, lags + 1)).reshape(len(x), -1)


def _granger(target: Floats, known: Floats, further: Floats) -> GrangerTest:
    """Test for Granger causality. Too few rows, or nothing left to explain, give no evidence."""
    rows = complete_rows(target, known, further)
    target = target[rows]
    few = np.column_stack([known[rows], np.ones(len(target))])
    many = np.hstack([few, further[rows]])
    if len(target) <= ROWS_PER_COLUMN * many.shape[1]:
        return GrangerTest(1.0, 1.0)
    before = np.var(target - few @ least_squares(few, target))
    after = np.var(target - many @ least_squares(many, target))
    if before <= ROUNDING * target.var():
        return GrangerTest(1.0, 1.0)
    left = float(np.clip(after / before, ROUNDING, 1))
    statistic = -(len(target) - many.shape[1]) * np.log(left)
    return GrangerTest(left, float(chdtrc(further.shape[1], statistic)))
