"""Bounds on the parameters: the constrained least-squares answer, at every sample.

With `free` the estimate of the adaptation law, and U' diag(d) U its information,

    theta minimises (theta - free)' U' diag(d) U (theta - free),  for lower <= theta <= upper

The law's own state is left as it is, so a bound that the data no longer press on is left again.
The method is the active-set one of Stark and Parker (1995), "Bounded-variable least-squares: an
algorithm and applications".
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.parameters import Samples, must
from blockident.blocks.estimators.kalman import leave_covariance_form
from blockident.blocks.estimators.least_squares import Information
from blockident.blocks.estimators.recursion import check_one_each
from blockident.blocks.estimators.regression import Regression
from blockident.errors import refuse, shown
from blockident.numerics.kernel_types import Const, Counts, Vector, Work
from blockident.numerics.ud_factor import (
    UDFactor,
    givens_update,
    is_determined,
    new_factor,
    reset_factor,
    solve,
    update_column_scales,
)
from blockident.numerics.vectors import clear, clip, copy

MAX_STEPS = 10  # for each parameter. Only rounding errors could make it go round in a circle


class Box(NamedTuple):
    lower: Const[Vector]
    upper: Const[Vector]
    free: Work[Vector]  # the estimate without bounds
    is_fixed: Work[Counts]  # at one of its bounds
    reduced: Work[UDFactor]  # the problem in the others
    step: Work[Vector]
    row: Work[Vector]


def new_box(lower: Floats, upper: Floats) -> Box:
    n = len(lower)
    free, step = np.zeros((2, n))
    return Box(lower, upper, free, np.zeros(n, dtype=int), new_factor(n), step, np.zeros(n + 1))


def keep_within_bounds(information: Information, regression: Regression, box: Box) -> None:
    theta, is_outside = regression.theta, False
    if information.covariance_form[0]:  # the bounds have only just been set
        leave_covariance_form(information, theta)
    copy(theta, box.free)
    for i in range(len(theta)):
        theta[i] = clip(theta[i], box.lower[i], box.upper[i])
        box.is_fixed[i] = theta[i] != box.free[i]
        is_outside |= theta[i] != box.free[i]
    for _ in range(MAX_STEPS * len(theta) * is_outside):
        _find_step(information.factor, box, theta)
        if _take_step(box, theta) and not _release_one(information.factor, box, theta):
            break


def _residual(f: UDFactor, box: Box, theta: Vector, i: int) -> float:
    """Give row i of U (free - theta)."""
    total = 0.0
    for k in range(i, f.n):
        total += f.U[i, k] * (box.free[k] - theta[k])
    return total


def _find_step(f: UDFactor, box: Box, theta: Vector) -> None:
    """Find the best move of the parameters that are not fixed, by least squares on the factor."""
    clear(box.step)
    reset_factor(box.reduced, box.step)
    for i in range(f.n):
        if is_determined(f, i):
            root = math.sqrt(f.d[i])
            for k in range(f.n):
                box.row[k] = 0.0 if box.is_fixed[k] else root * f.U[i, k]
            box.row[f.n] = root * _residual(f, box, theta, i)
            update_column_scales(box.reduced, box.row, 1.0)
            givens_update(box.reduced, box.row, 1.0, 1.0)
    box.reduced.rows_needed[0] = 0
    solve(box.reduced, box.step)


def _take_step(box: Box, theta: Vector) -> bool:
    """Go as far as the first bound, and fix that parameter. Return whether there was none."""
    share, blocked, limit = 1.0, -1, 0.0
    for i in range(len(theta)):
        bound = box.upper[i] if box.step[i] > 0.0 else box.lower[i]
        if share * abs(box.step[i]) > abs(bound - theta[i]):
            share, blocked, limit = (bound - theta[i]) / box.step[i], i, bound
    for i in range(len(theta)):
        theta[i] = clip(theta[i] + share * box.step[i], box.lower[i], box.upper[i])
    if blocked >= 0:
        theta[blocked], box.is_fixed[blocked] = limit, 1
    return blocked < 0


def _release_one(f: UDFactor, box: Box, theta: Vector) -> bool:
    """Free the fixed parameter that would gain most by moving inwards, if there is one."""
    for i in range(f.n):
        box.row[i] = _residual(f, box, theta, i)
    chosen, most = -1, 0.0
    for k in range(f.n):
        slope = curvature = 0.0
        for i in range(k + 1 if box.is_fixed[k] else 0):
            weight = f.d[i] * f.U[i, k] * is_determined(f, i)
            slope += weight * box.row[i]
            curvature += weight * f.U[i, k]
        has_room = theta[k] < box.upper[k] if slope > 0.0 else theta[k] > box.lower[k]
        if has_room and slope * slope > most * curvature:
            chosen, most = k, slope * slope / curvature
    if chosen >= 0:
        box.is_fixed[chosen] = 0
    return chosen >= 0


Lower = Annotated[
    Annotated[Samples, must("be below infinity", lambda bound: not (bound == np.inf).any())] | None,
    Field(
        kw_only=True,
        description="The least value of the parameters: one for all, or one each. None is none.",
    ),
]
Upper = Annotated[
    Annotated[Samples, must("be above -inf", lambda bound: not (bound == -np.inf).any())] | None,
    Field(kw_only=True, description="The greatest value of the parameters, given as `lower` is."),
]


class Bounds(NamedTuple):
    """An estimator's parameters `lower` and `upper`. An entry that was None is NaN."""

    lower: Floats | None = None
    upper: Floats | None = None

    def given(self) -> list[str]:
        return [name for name, bound in self._asdict().items() if bound is not None]

    def _limits(self) -> tuple[Floats, Floats]:
        lower, upper = (np.array(bound, dtype=float) for bound in self)
        return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)

    def check_order(self) -> None:
        lower, upper = self._limits()
        if (lower.shape == upper.shape or 0 in (lower.ndim, upper.ndim)) and (lower > upper).any():
            problem = f"{shown(lower.tolist())} is above upper, which is {shown(upper.tolist())}."
            raise refuse("lower", f"{problem} Leave each parameter some room.")

    def check_count(self, count: int) -> None:
        for name, bound in self._asdict().items():
            check_one_each(name, bound, count, "parameter")

    def boxes(self, regressions: list[Regression]) -> list[Box]:
        lower, upper = (np.full(sum(r.n for r in regressions), limit) for limit in self._limits())
        return [new_box(lower[r.slots], upper[r.slots]) for r in regressions]
