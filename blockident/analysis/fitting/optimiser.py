"""Nonlinear least squares, by a trust-region method."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from blockident.analysis.linalg import unit_covariance
from blockident.arrays import Floats

MAX_EVALUATIONS = 60
TOLERANCE, ROUGH_TOLERANCE = 1e-7, 1e-4
LONG_RECORD = 20_000  # rows, from which on one start is enough
MAX_STEPS, ROUGH_STEPS = 30, 6  # of a descent with a known Jacobian
NEGLIGIBLE = 0.1  # of the residual variance: a step that gains less ends such a descent
HUGE = 1e10  # in units of the output's standard deviation


class Solution(NamedTuple):
    theta: Floats
    errors: Floats
    covariance: Floats  # for unit residual variance

    @property
    def variance(self) -> float:
        return float(self.errors @ self.errors / max(len(self.errors) - len(self.theta), 1))


def minimise(
    errors: Callable[[Floats], Floats],
    starts: list[Floats],
    rough: bool = False,
    most: int = MAX_EVALUATIONS,
) -> Solution:
    """Find the best local minimum of the sum of squares, in parameters of about unit size.

    A `rough` one is good enough to compare orders by, and follows only the most promising start.
    A descent takes at `most` so many steps.
    """

    def bounded(theta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.nan_to_num(errors(theta), nan=HUGE).clip(-HUGE, HUGE)

    def search(start: Floats, ftol: float) -> Any:
        return least_squares(bounded, start, x_scale="jac", ftol=ftol, max_nfev=most)

    start = min(starts, key=lambda start: float(np.sum(bounded(start) ** 2)))
    if not rough and len(starts) > 1 and len(bounded(start)) < LONG_RECORD:
        start = min((search(own, ROUGH_TOLERANCE) for own in starts), key=lambda run: run.cost).x
    best = search(start, ROUGH_TOLERANCE if rough else TOLERANCE)
    return Solution(best.x, best.fun, unit_covariance(np.asarray(best.jac)))


class Bounds(NamedTuple):
    """The limits of each parameter, and the size of a step that matters."""

    lower: Any = -np.inf
    upper: Any = np.inf
    scale: Any = 1.0


def descend(
    errors: Callable[[Floats], Floats],
    jacobian: Callable[[Floats], Floats],
    start: Floats,
    bounds: Bounds,
    rough: bool = False,
    readings: int = 0,
) -> Floats:
    """Find the nearest minimum of the sum of squares. A `rough` descent only compares starts.

    readings: how many the errors stand for, if those have been reduced to fewer.
    """
    lower, upper, scale = bounds
    start, origin = start.clip(lower, upper), np.full(len(start), len(start) ** -0.5)

    # scipy's first step is as long as its start, which is therefore moved to a length of 1.
    def theta(x: Floats) -> Floats:
        return np.asarray(start + scale * (x - origin))

    def moved_errors(x: Floats) -> Floats:
        return errors(theta(x))

    def moved_jacobian(x: Floats) -> Any:
        return np.nan_to_num(jacobian(theta(x)) * scale)

    with np.errstate(all="ignore"):
        if not np.isfinite(first := errors(start)).all():
            return start
        found = least_squares(
            moved_errors,
            origin,
            moved_jacobian,
            bounds=(origin + (lower - start) / scale, origin + (upper - start) / scale),
            ftol=NEGLIGIBLE / (10 * readings or len(first)),
            gtol=1e-14,
            max_nfev=ROUGH_STEPS if rough else MAX_STEPS,
        )
    return np.asarray(theta(found.x).clip(lower, upper))
