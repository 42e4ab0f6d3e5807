"""Long signals cut down to what a picture can show, and the range worth showing."""

import numpy as np
from numpy.typing import NDArray

from blockident.arrays import Floats

BUCKETS = 1500  # about one for each pixel across
START_UP = 50  # samples, at the least
MARGIN = 0.06  # of the range that is shown, above and below it
VAGUE = 3  # times the standard error that is usual in the second half of a run
DISTINCT = 10  # standard errors
FLAT = 1e-9  # of the values. A narrower range shows nothing but rounding


def envelope(time: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The least of `low` and the most of `high` in each stretch of time, so no peak is lost."""
    if len(time) <= 4 * BUCKETS:
        return time, low, high
    starts = np.linspace(0, len(time) - 1, BUCKETS).astype(int)
    return time[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)


def thinned(time: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The points of a line that looks like the whole signal, but is quick to draw."""
    times, low, high = envelope(time, values, values)
    if len(times) == len(time):
        return time, values
    return times.repeat(2), np.column_stack([low, high]).ravel()


def start_up(values: Floats) -> int:
    """Count the first rows of an estimator's output, up to the end of its start-up transient."""
    finite = np.isfinite(values)
    moved = (finite & (values != values[:1])).any(axis=1)
    first = int(moved.argmax())
    return first + min(max(START_UP, 5 * values.shape[1]), (len(values) - first) // 4)


def settled_rows(values: Floats, valid: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
    """Mark the rows of an estimator's output that belong to no start-up, the first or a later."""
    rows = np.arange(len(values))
    settled = rows >= (start_up(values) if len(values) else 0)
    if valid is None:
        return settled
    last_invalid = np.maximum.accumulate(np.where(valid, -START_UP - 1, rows))
    trusted = settled & (rows - last_invalid > min(START_UP, valid.sum() // 4))
    return trusted if trusted.any() else settled


def vague_rows(estimate: Floats, stderr: Floats) -> NDArray[np.bool_]:
    """Mark the early estimates that differ from the last one only because they knew far less."""
    half = len(estimate) // 2
    vague = np.zeros(len(estimate), dtype=bool)
    if (later := stderr[half:][np.isfinite(stderr[half:])]).size:
        errors = stderr[:half]
        distinct = abs(estimate[:half] - estimate[-1]) > DISTINCT * errors
        vague[:half] = ~(errors <= VAGUE * np.median(later)) & ~distinct
    return vague


def extent(*parts: Floats) -> tuple[float, float] | None:
    finite = np.concatenate([[], *(part[np.isfinite(part)] for part in parts)])
    return (float(finite.min()), float(finite.max())) if finite.size else None


def limits(settled: list[Floats], early: list[Floats]) -> tuple[float, float] | None:
    """The range of an axis: all the settled values, and as much start-up as fits near them."""
    if (inner := extent(*settled)) is None or inner == (0, 0):
        return None
    if inner[1] - inner[0] <= FLAT * abs(inner[0]):
        inner = inner[0] - MARGIN * abs(inner[0]), inner[1] + MARGIN * abs(inner[0])
    (low, high), room = inner, (inner[1] - inner[0]) / 4
    lowest, highest = extent(*early, np.array(inner)) or inner
    low, high = max(lowest, low - room), min(highest, high + room)
    return low - MARGIN * (high - low), high + MARGIN * (high - low)
