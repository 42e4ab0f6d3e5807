"""The adaptation law that is made of the kernels in the body of a user's estimator."""

import functools
import inspect
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.ports import State
from blockident.blocks.estimators.estimation_error import (
    EstimationError,
    is_running,
    order_gains,
    place,
    propagate_error,
    store_rows,
)
from blockident.blocks.estimators.least_squares import standard_error
from blockident.blocks.estimators.recursion import AdaptationLaw, FirstValues
from blockident.blocks.estimators.regression import Regression
from blockident.blocks.estimators.residual_model import STDERR_STATE, model_residuals, stderr_memory
from blockident.errors import refuse
from blockident.numerics.covariance_factor import factorise, read_diagonal
from blockident.numerics.kernel_types import DIVERGED, Counts, Halt, Matrix, Vector, Work
from blockident.numerics.vectors import copy, dot, multiply

RUNAWAY = "the estimate diverged, or is NaN. Check the recursion and any inputs of its own."


@dataclass(kw_only=True, eq=False)
class MatrixState(State):
    """A state of an `Estimator` that has a column for each parameter, and by default as many rows.

    One that is named `P` is taken for the covariance of the estimate, for unit noise variance. The
    estimator then has the outputs `covariance`, `stderr` and `normalized_error`.

    start: the first value on its diagonal. It may also name a parameter of the estimator that
        holds a number, a diagonal or a whole matrix.
    rows: another number of rows, or the name of a parameter. Every entry then begins as `start`.
    """

    start: float | str = math.nan  # a covariance has no sensible default, and 0 would never learn
    rows: int | str | None = None


def copy_row(
    regression: Regression,
    phi: Work[Vector],
    innovation: Work[Vector],
    theta: Work[Vector],
    takes_row: Work[Counts],
) -> None:
    """Give the user's kernels copies of the row and of the estimate, under plain names."""
    copy(regression.rows[0], phi)
    copy(regression.theta, theta)
    innovation[0], takes_row[0] = regression.innovation[0], regression.weight[0] > 0.0


def take_estimate(regression: Regression, theta: Work[Vector]) -> None:
    for i in range(len(theta)):
        if not abs(theta[i]) < DIVERGED:
            raise Halt(RUNAWAY)
    copy(theta, regression.theta)


def sum_squared_innovations(regression: Regression, P: Matrix, sum_of_squares: Vector) -> None:
    """The innovation has the variance of the noise times 1 + phi' P phi."""
    if regression.weight[0] > 0.0:
        phi, variance = regression.rows[0], 1.0
        for i in range(len(P)):
            variance += phi[i] * dot(P[i], phi)
        normalized = regression.innovation[0] / math.sqrt(max(variance, 1.0))
        regression.normalized_innovation[0] = normalized
        sum_of_squares[0] += normalized * normalized


def read_covariance(regression: Regression, P: Matrix, covariance: Matrix) -> None:
    for i in range(len(P)):
        for j in range(len(P)):
            covariance[regression.slots[i], regression.slots[j]] = P[i, j]


def keep_row(regression: Regression, P: Matrix, estimation_error: EstimationError) -> None:
    if store_rows(estimation_error, regression):
        factorise(P, estimation_error.start)


def find_gain(
    regression: Regression,
    P: Matrix,
    theta: Work[Vector],
    sum_of_squares: Vector,
    estimation_error: EstimationError,
) -> None:
    """The gain is P phi, times whatever weight the user's kernel is seen to have given the row."""
    e, t = estimation_error, place(estimation_error)
    phi, gain, moved = e.samples.rows[t, 0, :-1], e.samples.gains[t, 0], 0.0
    multiply(P, phi, gain)
    for i in range(len(phi)):
        moved += phi[i] * (theta[i] - regression.theta[i])
    expected = dot(phi, gain) * regression.innovation[0]
    if abs(expected) > 0.0:
        for i in range(len(phi)):
            gain[i] *= moved / expected
    order_gains(e)
    e.start_noise[0] = _noise_variance(regression, sum_of_squares)


def _noise_variance(regression: Regression, sum_of_squares: Vector) -> float:
    dof = regression.samples[0] - regression.n
    return float(sum_of_squares[0] / dof) if dof > 0 else math.inf


def read_stderr(
    regression: Regression,
    P: Matrix,
    sum_of_squares: Vector,
    estimation_error: EstimationError,
    stderr: Vector,
) -> None:
    e, noise = estimation_error, _noise_variance(regression, sum_of_squares)
    read_diagonal(e.covariance, e.spare)
    for i in range(len(P)):
        at_first = standard_error(noise, P[i, i]) if noise < math.inf else noise
        stderr[regression.slots[i]] = standard_error(1.0, e.spare[i]) if is_running(e) else at_first


@functools.lru_cache(maxsize=256)
def _skipping_gaps(kernel: Kernel, matrices: frozenset[str]) -> Kernel:
    """Wrap a user's kernel, so that it runs only for the rows that are to be learnt from."""
    names = ", ".join(inspect.signature(kernel).parameters)
    scope: dict[str, Any] = {"kernel_": kernel, "__name__": kernel.__module__}
    # A kernel names what it touches, so its text is written here, as dataclasses write theirs.
    text = f"def update({names}, takes_row):\n    if takes_row[0]: kernel_({names})"
    exec(text, scope)
    wrapper = scope["update"]
    wrapper.__qualname__, wrapper.stands_for, wrapper.source_text = (
        kernel.__qualname__,
        kernel,
        text,
    )
    wrapper.__dict__ |= vars(kernel)  # such as the mark of a kernel that stays Python
    usual = {"innovation": float, "takes_row": Counts} | dict.fromkeys(matrices, Matrix)
    wrapper.__annotations__ = usual | typing.get_type_hints(kernel, include_extras=True)
    return typing.cast(Kernel, wrapper)


@dataclass(frozen=True, eq=False, kw_only=True)
class UserLaw(AdaptationLaw):
    kernels: list[Kernel]
    states: Mapping[str, State]
    ports: set[str]  # y and the outputs, which hold all the channels at once

    def check(self, regressions: list[Regression]) -> None:
        if len(regressions[0].rows) > 1:
            problem = "has a row for each output, but your kernel takes one row at each sample."
            raise refuse("regressors", f"{problem} For equations that share theta, use RLS or RKF.")
        named = {name for kernel in self.kernels for name in inspect.signature(kernel).parameters}
        if len(regressions) > 1 and (shared := sorted(named & self.ports)):
            problem = f"the kernel runs once for each output, but its {shared[0]} is one for all."
            cure = (
                "Work from `innovation`, which is y - phi @ theta, or use a block for each output."
            )
            raise refuse("y", f"has {len(regressions)} channels, and {problem} {cure}")
        if "theta" not in named:
            example = "def update(phi, innovation, theta)"
            raise refuse("", f"nothing moves its estimate. Give it a @bi.kernel, as in {example}.")

    def state(self) -> dict[str, bool]:
        own = dict.fromkeys([*self.states, "sum_of_squares"], True)
        return super().state() | own | (STDERR_STATE if self.readouts() else {})

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        vectors, numbers = [np.zeros(r.n) for r in regressions], [np.zeros(1)] * len(regressions)
        return {
            **super().memory(regressions, max_lag),
            **(stderr_memory(regressions) if self.readouts() else {}),
            **dict.fromkeys(["phi", "theta"], vectors),
            **dict.fromkeys(["innovation", "takes_row", "sum_of_squares"], numbers),
        }

    def update(self) -> list[Kernel]:
        matrices = frozenset(
            n for n, state in self.states.items() if isinstance(state, MatrixState)
        )
        own = [_skipping_gaps(kernel, matrices) for kernel in self.kernels]
        if not self.readouts():
            return [copy_row, *own, take_estimate]
        errors: list[Kernel] = [find_gain, model_residuals, propagate_error]
        return [sum_squared_innovations, keep_row, copy_row, *own, *errors, take_estimate]

    def readouts(self) -> list[Kernel]:
        has_covariance = isinstance(self.states.get("P"), MatrixState)
        return [read_covariance, read_stderr] if has_covariance else []
