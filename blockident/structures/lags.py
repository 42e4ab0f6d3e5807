"""Past values of signals that may have gaps. Time is the first axis, and NaN is a gap."""

from typing import Any

import numpy as np

from blockident.arrays import Floats

SHORT_GAP = 5  # samples


def lagged(x: Floats, lags: range) -> Floats:
    """Return x[k - lag] for each lag, along a new second axis. Before the start it is missing."""
    past = np.full((len(x), len(lags), *x.shape[1:]), np.nan)
    for column, lag in enumerate(lags):
        past[lag:, column] = x[: max(len(x) - lag, 0)]
    return past


def delayed(x: Floats, lag: int) -> Floats:
    """Return x[k - lag], which is missing before the start."""
    return lagged(x, range(lag, lag + 1))[:, 0]


def held_back(x: Floats, lag: int) -> Floats:
    """Return x[k - lag], where x had its first value before the start."""
    lag = min(lag, len(x))
    return np.concatenate([x[:1].repeat(lag, axis=0), x[: len(x) - lag]])


def complete_rows(*arrays: Floats) -> Any:
    """Return a mask of the rows in which nothing is missing."""
    gaps = [np.isnan(array).any(axis=tuple(range(1, array.ndim))) for array in arrays]
    return ~np.any(gaps, axis=0)


def segments(mask: Any, shortest: int) -> list[slice]:
    """Return the runs of true values that are longer than `shortest`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return [slice(start, stop) for start, stop in edges.tolist() if stop - start > shortest]


def interpolate_gaps(x: Floats) -> Floats:
    known = np.flatnonzero(np.isfinite(x))
    return np.asarray(np.interp(np.arange(len(x)), known, x[known])) if len(known) else x


def bridged(u: Floats) -> Floats:
    """Fill the inputs' short gaps. A simulation that began afresh at each would hide errors."""
    if not np.isnan(u).any():
        return u
    u = u.copy()
    for column in u.T:
        long_gaps = segments(np.isnan(column), SHORT_GAP)
        column[:] = interpolate_gaps(column)
        for gap in long_gaps:
            column[gap] = np.nan
    return u
