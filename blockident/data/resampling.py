"""Interpolating a log onto an even grid, with an anti-alias filter if that grid is coarser."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockident.data.columns import Floats

LONG_GAP = 2.5  # usual steps, which are not bridged
COARSER = 1.5  # usual steps: a grid that only evens out the log's own rate needs no filter


class Resampling(NamedTuple):
    dt: float
    held: Container[int] = ()  # the columns that drive a plant, from 0


class Filter(NamedTuple):
    offsets: Floats  # in steps of the grid
    weights: Floats


def resampled(times: Floats, values: Floats, grid: Floats, how: Resampling) -> Floats:
    """The filter depends on the times alone, so it cancels between an input and an output."""
    steps = np.diff(np.unique(times))
    ratio = min(how.dt / float(np.median(steps)), len(times)) if len(steps) else 0.0
    points = math.ceil(ratio - 1e-6) if ratio > COARSER else 1
    columns = [
        _column(times, column, grid, how.dt, _filter(points, held=j in how.held))
        for j, column in enumerate(values.T)
    ]
    return np.column_stack(columns)


def _filter(points: int, held: bool) -> Filter:
    """A triangle that reaches one step each way, read at so many points a step.

    It has no lag and no ringing, and removes whatever would fold down to zero frequency. A held
    input is also averaged over the coming step, as that mean is what moves the plant.
    """
    weights = np.ones(1)
    for _ in range(3 if held else 2):  # moving averages
        sums = np.cumsum(np.pad(weights, (points, points - 1)))
        weights = (sums[points:] - sums[:-points]) / points
    return Filter((np.arange(len(weights)) - (points - 1)) / points, weights)


def _column(times: Floats, column: Floats, grid: Floats, dt: float, taps: Filter) -> Floats:
    known = np.isfinite(column)
    times, group = np.unique(times[known], return_inverse=True)
    result = np.full(len(grid), np.nan)
    if len(times) > 1:
        means = np.bincount(group, column[known]) / np.bincount(group)
        covered = _covered(times, grid, dt)
        result[covered] = _filtered(times, means, grid[covered], dt, taps)
    return result


def _covered(times: Floats, grid: Floats, dt: float) -> NDArray[np.bool_]:
    """Each column has its own usual step, since sensors that share a log may take turns."""
    steps = np.diff(times)
    # Uneven logs have long steps as a matter of course, so "usual" is taken generously.
    median, generous = np.quantile(steps, [0.5, 0.9], method="lower")
    longest = max(LONG_GAP * min(generous, 4 * median), dt)
    step: NDArray[np.intp] = np.clip(np.searchsorted(times, grid) - 1, 0, len(steps) - 1)
    since, until = grid - times[step], times[step + 1] - grid
    at_sample = np.minimum(np.abs(since), np.abs(until)) <= 1e-3 * dt
    bridged = (since >= 0) & (until >= 0) & (steps[step] <= longest)
    return np.asarray(at_sample | bridged)


def _filtered(times: Floats, values: Floats, grid: Floats, dt: float, taps: Filter) -> Floats:
    """The filter narrows at the ends of the log, and leaves a constant exactly as it is."""
    reach = np.clip(np.minimum(grid - times[0], times[-1] - grid), 0, dt)
    centre = np.interp(grid, times, values)
    change = np.zeros(len(grid))
    for offset, weight in zip(*taps, strict=True):
        change += weight * (np.interp(grid + offset * reach, times, values) - centre)
    return np.asarray(centre + change)
