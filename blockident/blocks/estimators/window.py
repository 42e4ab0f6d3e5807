"""The adaptation law of least squares over a sliding window of the latest W rows.

Taking a row out of a factor is unstable, so no row ever is. Rows come in blocks of W. When a block
is complete, it is swept backwards and the factor of each suffix is kept. The window is then one
such suffix, merged with the factor of the rows since.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.blocks.estimators.least_squares import (
    Information,
    LeastSquares,
    start_least_squares,
    with_standard_errors,
)
from blockident.blocks.estimators.recursion import FirstValues
from blockident.blocks.estimators.regression import Regression
from blockident.errors import counted, refuse
from blockident.numerics.kernel_types import Counts, Matrices, Matrix, Vector, Work
from blockident.numerics.ud_factor import (
    UDFactor,
    givens_update,
    new_factor,
    pack,
    reset_factor,
    solve,
    unpack,
    update_column_scales,
)
from blockident.numerics.vectors import copy

MAX_CELLS = 200_000_000


class WindowState(NamedTuple):
    rows: Matrix  # the present block, as [phi, target, weight]
    suffixes: Matrices  # the packed factors of the last block's suffixes
    recent: UDFactor  # the factor of the present block
    taken: Counts  # rows, which are fewer than the samples if a start-up kept the first ones
    spare: Work[Vector]


def start_window(
    information: Information, regression: Regression, past: WindowState, theta0: Vector, P0: Vector
) -> None:
    if regression.fresh[0]:
        past.taken[0] = 0
    start_least_squares(information, regression, theta0, P0, 0)


def update_window(information: Information, regression: Regression, past: WindowState) -> None:
    if regression.is_starting[0]:
        past.taken[0] = 0
    for k in range(len(regression.rows)):
        if regression.weight[k] > 0.0:
            regression.normalized_innovation[k] = _slide(information.factor, regression, k, past)
    regression.determined[0] = solve(information.factor, regression.theta)


def _slide(f: UDFactor, regression: Regression, k: int, past: WindowState) -> float:
    """Take the newest row in and the oldest out, and return the normalised innovation."""
    past.taken[0] += 1
    length, count = len(past.rows), past.taken[0]
    place = (count - 1) % length
    if place == 0:
        reset_factor(past.recent, f.initial)
    row = past.rows[place]
    copy(regression.rows[k], row[: f.n + 1])
    row[f.n + 1] = regression.weight[k]
    normalized = _add_row(f, row, past.spare)  # to the last window, for its innovation alone
    rows_needed = f.rows_needed[0] if count < length else 0
    if place == length - 1:
        reset_factor(f, f.initial)
        for i in range(length - 1, -1, -1):
            _add_row(f, past.rows[i], past.spare)
            pack(f, past.suffixes[i])
    elif count > length:
        _add_row(past.recent, row, past.spare)
        unpack(past.suffixes[place + 1], f)
        _merge(f, past.recent, past.spare)
    f.rows_needed[0] = rows_needed
    return normalized


def _add_row(f: UDFactor, row: Vector, x: Vector) -> float:
    copy(row, x)
    update_column_scales(f, x, 1.0)
    return givens_update(f, x, 1.0, row[f.n + 1])


def _merge(f: UDFactor, other: UDFactor, x: Vector) -> None:
    """Add the rows that another factor stands for."""
    W1, W2 = f.W[0] + other.W[0], f.W[1] + other.W[1]
    for i in range(f.n):
        f.column_scale[i] = max(f.column_scale[i], other.column_scale[i])
    for i in range(f.n):
        root = math.sqrt(other.d[i])
        for k in range(f.n + 1):
            x[k] = root * other.U[i, k]
        givens_update(f, x, 1.0, 1.0)
    f.J[0], f.W[0], f.W[1] = f.J[0] + other.J[0], W1, W2


@dataclass(frozen=True, eq=False, kw_only=True)
class SlidingWindow(LeastSquares):
    window: int

    def check(self, regressions: list[Regression]) -> None:
        length = self.window * len(regressions[0].rows)
        if length < (n := max(r.n for r in regressions)):
            problem = f"is {self.window}, but there are {counted(n, 'parameter')} to find."
            raise refuse("window", f"{problem} Make it at least that long.")
        if sum(length * (r.n + 3) ** 2 for r in regressions) > MAX_CELLS:
            problem = f"{self.window:,} rows would take over {8 * MAX_CELLS / 1e9:g} GB."
            raise refuse("window", f"{problem} Shorten it, or use forgetting.")

    def state(self) -> dict[str, bool]:
        return super().state() | {"past": False}  # after a reset, it is written before it is read

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        past = [self._new_state(r.n, self.window * len(r.rows)) for r in regressions]
        memory = super().memory(regressions, max_lag)
        errors = [e._replace(white_covariance=e.covariance) for e in memory["estimation_error"]]
        return memory | {"past": past, "estimation_error": errors}

    def _new_state(self, n: int, length: int) -> WindowState:
        rows, suffixes = np.zeros((length, n + 2)), np.zeros((length, n + 3, n + 3))
        return WindowState(rows, suffixes, new_factor(n), np.zeros(1, dtype=int), np.zeros(n + 1))

    @property
    def usual_memory(self) -> float:
        return self.window / 4

    @property
    def tracking_memory(self) -> float:
        return self.window

    def start(self) -> Kernel:
        return start_window

    def update(self) -> list[Kernel]:
        return with_standard_errors(update_window)

    def effective_samples(self, samples: float) -> float:
        return min(samples, self.window)
