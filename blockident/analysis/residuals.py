"""Tests on residuals, and the fit of a model's output. Missing samples are left out."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from blockident.analysis.linalg import column_norms, least_squares
from blockident.arrays import Floats
from blockident.numerics.kernel_types import Counts
from blockident.structures.lags import complete_rows, lagged

LAGS = 25
BAND = float(ndtri(0.995))  # standard deviations, for 99%
ROWS_PER_LAG = 5
MAX_REGRESSORS = 100
WHITENING_ORDER = 10
FEWEST_ROWS = 10.0  # that the slowest errors are worth
BATCH = 50_000  # rows


class CorrelationTest(NamedTuple):
    """A chi-square test, and the correlations behind it with their 99% band."""

    statistic: float
    degrees_of_freedom: int
    lags: Counts
    correlations: Floats  # for independence, a column for each input
    band: Floats

    @property
    def p_value(self) -> float:
        """The chance of a statistic this large from a right model."""
        if not self.degrees_of_freedom:
            return 1.0
        return float(chdtrc(self.degrees_of_freedom, self.statistic))

    @property
    def stands_out(self) -> bool:
        """Whether any correlation is outside its band."""
        return bool((abs(self.correlations) > self.band).any())


def nrmse_fit(y: Floats, estimate: Floats) -> float:
    """Return the NRMSE fit in percent, 100 (1 - |y - estimate| / |y - mean y|).

    100 is perfect, and 0 is no better than the mean.
    """
    both = np.isfinite(y) & ~np.isnan(estimate)
    spread = np.linalg.norm(y[both] - y[both].mean()) if both.any() else 0.0
    if not spread:
        return np.nan
    with np.errstate(over="ignore"):
        return float(100 * (1 - np.linalg.norm(y[both] - estimate[both]) / spread))


def _standardised(x: Floats) -> Floats:
    """Scale x to mean 0 and length 1, with 0 for what is missing."""
    present = np.isfinite(x)
    centred = np.where(present, x - (x[present].mean() if present.any() else 0), 0.0)
    return centred / (np.linalg.norm(centred) or 1.0)


def _correlations(a: Floats, b: Floats, lags: Counts) -> Floats:
    """Correlate a[k] with b[k - lag], for each lag."""
    n = len(a)
    return np.array([a[max(k, 0) : n + min(k, 0)] @ b[max(-k, 0) : n - max(k, 0)] for k in lags])


def whiteness(residuals: Floats, lags: int = LAGS) -> CorrelationTest:
    """Make the Ljung-Box test that the residuals are uncorrelated."""
    present = np.isfinite(residuals).astype(float)
    n, e = present.sum(), _standardised(residuals)
    shifts = np.arange(1, min(lags, int(n) // ROWS_PER_LAG) + 1)
    r, pairs = _correlations(e, e, shifts), _correlations(present, present, shifts)
    statistic = n * (n + 2) * np.sum(r[pairs > 0] ** 2 / pairs[pairs > 0])
    band = np.full(1, BAND / np.sqrt(n))
    return CorrelationTest(statistic, int(np.sum(pairs > 0)), shifts, r, band)


def independence(
    residuals: Floats, inputs: Floats, lags: int = LAGS, whiten: bool = False
) -> CorrelationTest:
    """Test whether past inputs predict the residuals. N R^2 of that regression is chi-square.

    Unlike a sum of squared correlations, this holds for coloured inputs. It needs white residuals,
    so others are whitened first. The present input is left out, as feedback would tie it to them.
    The correlations are partial ones: each is what a lag adds to those before it, so their squares
    sum to R^2.
    """
    n, count = int(np.isfinite(residuals).sum()), inputs.shape[1]
    room = min(MAX_REGRESSORS, n // ROWS_PER_LAG) // max(count, 1)
    depth = max(1, min(lags, n // ROWS_PER_LAG, room))
    tested = inputs[:, :MAX_REGRESSORS]
    scaled = np.array([_standardised(u) for u in tested.T]).reshape(-1, len(residuals)).T
    partial, rows = _partial_correlations(
        _whitened(residuals) if whiten else residuals, scaled, depth
    )
    r = np.pad(partial.reshape(depth, -1), [(0, 0), (0, count - tested.shape[1])])
    band = np.full(count, BAND / np.sqrt(max(rows, 1)))
    statistic = float(rows * partial @ partial)
    return CorrelationTest(statistic, int(np.sum(partial != 0)), np.arange(1, depth + 1), r, band)


def _whitened(residuals: Floats) -> Floats:
    centred = residuals - np.nanmean(residuals)
    past = lagged(centred, range(1, min(WHITENING_ORDER, len(centred) // 20) + 1))
    whole = complete_rows(past, centred)
    if whole.sum() < len(centred) / 4:  # too many gaps
        return residuals
    return np.asarray(centred - past @ least_squares(past[whole], centred[whole]))


def _partial_correlations(target: Floats, inputs: Floats, depth: int) -> tuple[Floats, float]:
    """Return one for each lag and input, and the number of rows. A repeated regressor has 0."""
    width = inputs.shape[1] * depth + 2
    sums = np.zeros((width, width))
    for start in range(depth, len(target), BATCH):
        stop = min(start + BATCH, len(target))
        past = [inputs[start - lag : stop - lag] for lag in range(1, depth + 1)]
        rows = np.column_stack([*past, target[start:stop], np.ones(stop - start)])
        rows = rows[np.isfinite(target[start:stop])]
        sums += rows.T @ rows
    n = sums[-1, -1]
    centred = sums[:-1, :-1] - np.outer(sums[-1, :-1], sums[-1, :-1]) / max(n, 1)
    partial, sizes = np.zeros(width - 2), np.diag(centred).copy()
    for i in range(width - 2 if sizes[-1] > 0 else 0):  # Cholesky's method, a regressor at a time
        if centred[i, i] > max(1e-10 * sizes[i], 1e-20):
            column = centred[i] / np.sqrt(centred[i, i])
            partial[i] = column[-1] / np.sqrt(sizes[-1])
            centred -= np.outer(column, column)
    return partial, float(n)


def effective_rows(errors: Floats) -> float:
    """Count the independent samples that some errors are worth. They may have several columns."""
    known = np.isfinite(errors)
    e = np.where(known, errors - np.nanmean(errors, axis=0), 0.0).reshape(len(errors), -1)
    spectrum = abs(np.fft.rfft(e / column_norms(e), 2 * len(e), axis=0)) ** 2
    r = np.fft.irfft(spectrum.mean(axis=1))[: len(e) // 4]
    until_negative = r[: np.argmax(np.append(r, -1) < 0)]
    return max(known.sum() / max(2 * until_negative.sum() - 1, 1), FEWEST_ROWS)
