"""Gains, sums, products and the solution of linear equations."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field

from blockident.blocks.contract.block import Block, Kernel
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import MAX_PORTS, Array
from blockident.blocks.contract.ports import Input, Output, Signal, Signals, expect
from blockident.errors import refuse, shown
from blockident.numerics.gauss_jordan import solve_in_place
from blockident.numerics.kernel_types import Const, Matrix, Vector, Work
from blockident.numerics.vectors import multiply


class Gain(Block):
    """A constant gain: y = gain * u.

    A matrix multiplies the vector u, and a vector scales it channel by channel.
    """

    gain: Array
    """The factor: a number, a vector or a matrix."""

    u = Input()
    y = Output(like=(u, "gain"))

    def check_parameters(self) -> None:
        if self.gain.ndim > 2:
            rule = "must be a number, vector or matrix"
            raise refuse("gain", f"{rule}; got shape {self.gain.shape}.")

    def channelwise(self) -> dict[str, str]:
        return {} if self.gain.ndim == 2 else super().channelwise()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        if self.gain.ndim == 2:
            return {"y": Signal(self.gain.shape[:1])}
        return super().signals(inputs)

    def check(self, inputs: Signals) -> None:
        if self.gain.ndim == 2:
            expect(inputs, "u", self.gain.shape[1:], "to match the columns of the gain")

    def kernels(self) -> list[Kernel]:
        return [self.transform if self.gain.ndim == 2 else self.scale]

    @kernel
    def scale(gain: Vector, u: Vector, y: Vector) -> None:
        for i in range(len(y)):
            y[i] = gain[i] * u[i]

    @kernel
    def transform(gain: Matrix, u: Vector, y: Vector) -> None:
        multiply(gain, u, y)


class Sum(Block):
    """A signed sum, channel by channel: y = ±u1 ± u2 ± ..."""

    signs: str = Field(default="++", min_length=1, max_length=MAX_PORTS)
    """The sign of each input, as a string of + and -."""

    u = Input(count="count")
    y = Output(like=u)

    def check_parameters(self) -> None:
        _check_symbols("signs", self.signs, "+-")

    @property
    def count(self) -> int:
        return len(self.signs)

    def memory(self, signals: Signals) -> dict[str, Any]:
        return {"weights": np.array([1.0 if sign == "+" else -1.0 for sign in self.signs])}

    @kernel
    def add(weights: Const[Vector], u: Matrix, y: Vector) -> None:
        for i in range(len(y)):
            total = 0.0
            for j in range(len(u)):
                total += weights[j] * u[j, i]
            y[i] = total


class Product(Block):
    """A product or quotient, channel by channel: y = u1 * u2 * ..."""

    operations: str = Field(default="**", min_length=1, max_length=MAX_PORTS)
    """Whether each input multiplies or divides, as a string of * and /."""

    u = Input(count="count")
    y = Output(like=u)

    def check_parameters(self) -> None:
        _check_symbols("operations", self.operations, "*/")

    @property
    def count(self) -> int:
        return len(self.operations)

    def memory(self, signals: Signals) -> dict[str, Any]:
        return {"divides": np.array([float(symbol == "/") for symbol in self.operations])}

    @kernel
    def combine(divides: Const[Vector], u: Matrix, y: Vector) -> None:
        for i in range(len(y)):
            product = 1.0
            for j in range(len(u)):
                product = product / u[j, i] if divides[j] else product * u[j, i]
            y[i] = product


class MatrixProduct(Block):
    """The product y = u1 @ u2 of two matrices or vectors. Of two vectors, it is the dot product."""

    u1 = Input()
    u2 = Input()
    y = Output()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": Signal(inputs["u1"].shape[:-1] + inputs["u2"].shape[1:])}

    def check(self, inputs: Signals) -> None:
        _expect_matrices(inputs)
        inner = inputs["u1"].shape[-1:] or (1,)
        expect(inputs, "u2", inner + inputs["u2"].shape[1:], "to match the last axis of u1")

    @kernel
    def combine(u1: Vector, u2: Matrix, y: Vector) -> None:
        inner, columns = u2.shape
        for i in range(len(u1) // inner):
            for j in range(columns):
                total = 0.0
                for k in range(inner):
                    total += u1[i * inner + k] * u2[k, j]
                y[i * columns + j] = total


class MatrixSolve(Block):
    """The solution y of A y = b, for a square matrix A and a vector or matrix b.

    While A is singular, or nearly so, y is NaN. A FillGaps after it keeps the last solution.
    """

    A = Input()
    b = Input()
    y = Output()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": Signal(inputs["b"].shape)}

    def check(self, inputs: Signals) -> None:
        _expect_matrices(inputs)
        expect(inputs, "A", (inputs["b"].shape[:1] or (1,)) * 2, "to match the rows of b")

    def memory(self, signals: Signals) -> dict[str, Any]:
        n = math.isqrt(signals["A"].size)
        return {"M": np.zeros((n, n + signals["b"].size // n)), "units": np.zeros(n)}

    @kernel
    def solve(A: Matrix, b: Matrix, M: Work[Matrix], units: Work[Vector], y: Matrix) -> None:
        """Rows and columns are scaled to a largest entry of 1, so that units do not matter."""
        n = len(A)
        for i in range(n):
            size = 0.0
            for j in range(n):
                size = max(size, abs(A[i, j]))
            for j in range(M.shape[1]):
                M[i, j] = (A[i, j] if j < n else b[i, j - n]) / size
        for j in range(n):
            units[j] = 0.0
            for i in range(n):
                units[j] = max(units[j], abs(M[i, j]))
            for i in range(n):
                M[i, j] /= units[j]
        is_solved = solve_in_place(M)
        for i in range(n):
            for j in range(y.shape[1]):
                y[i, j] = M[i, n + j] / units[i] if is_solved else math.nan


def _expect_matrices(inputs: Signals) -> None:
    for port, given in inputs.items():
        if len(given.shape) > 2:
            raise refuse(port, f"must be a vector or a matrix, but {given.name} is {given}.")


def _check_symbols(place: str, given: str, allowed: Literal["+-", "*/"]) -> None:
    if set(given) - set(allowed):
        rule = f"must hold one {' or '.join(allowed)} for each input, such as {allowed!r}"
        raise refuse(place, f"{rule}; got {shown(given)}.")
