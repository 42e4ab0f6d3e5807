"""A nonlinear plant whose output is a polynomial in past inputs and outputs."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from blockident.blocks.contract.block import Discrete, Kernel
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import Array, Structural
from blockident.blocks.contract.ports import Input, Output, Signals, State, expect
from blockident.blocks.plants.polynomial import InitialInput, check_initial
from blockident.errors import counted, refuse
from blockident.numerics.divergence import check_state
from blockident.numerics.kernel_types import Vector
from blockident.numerics.narx import NARXEquation, next_output, take_input
from blockident.structures.narx_terms import Term, input_lags, new_equation, parsed, remember

MAX_TERMS = 2_000


class NARX(Discrete):
    """A polynomial NARX plant of one output: y[k] = weights[0] terms[0] + weights[1] terms[1] + ...

    The terms are products of past outputs and of inputs, which are all counted from their offsets.
    The plant starts at those offsets. Without a term in u[k], it can close a loop.
    """

    terms: Structural[Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_TERMS)]]
    """The terms, such as "1", "y[k-1]", "u[k-2]^2" and "y[k-1]*u[k-1]". Several inputs are u1, u2
    and so on."""
    weights: Array
    """The weight of each term."""
    input_offset: Structural[Array] = Field(default=0.0, kw_only=True)
    """The value that the input is counted from. For several inputs, give one for each."""
    output_offset: Structural[float] = Field(default=0.0, kw_only=True)
    """The value that the output is counted from."""
    limits: tuple[float, float] | None = Field(default=None, kw_only=True)
    """The lowest and the highest output. They keep a fitted polynomial from running away where it
    had no data."""
    initial_input: InitialInput = None
    initial_output: float | None = Field(default=None, kw_only=True)
    """The output before the first sample. By default it is the offset."""

    u = Input()
    y = Output()
    equation = State()

    def _terms(self) -> list[Term]:
        return [parsed(text) for text in self.terms]

    @property
    def direct(self) -> bool:
        """Whether the output responds to the input within the same sample."""
        return 0 in input_lags(self._terms())

    def _input_count(self) -> int:
        return max((signal for term in self._terms() for signal, _ in term), default=1)

    def _input_shape(self) -> tuple[int, ...]:
        count = self._input_count()
        return self.input_offset.shape or ((count,) if count > 1 else ())

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.weights.size != len(self.terms) or self.weights.ndim > 1:
            raise refuse("weights", f"give a list of {counted(len(self.terms), 'number')}.")
        count = self._input_count()
        if self.input_offset.ndim > 1 or 0 < sum(self.input_offset.shape) < count:
            raise refuse("input_offset", f"give one number, or one for each of {count} inputs.")
        if self.limits and self.limits[0] >= self.limits[1]:
            raise refuse("limits", f"the first must be below the second; got {self.limits}.")
        check_initial("initial_input", self.initial_input, self._input_shape())

    def check(self, inputs: Signals) -> None:
        expect(inputs, "u", self._input_shape(), "to match the terms and input_offset")

    def memory(self, signals: Signals) -> dict[str, Any]:
        size = signals["u"].size
        offsets = np.append(self.output_offset, np.full(size, self.input_offset))
        limits = np.array(self.limits or (-np.inf, np.inf))
        newest = 0 if self.direct else 1
        equation = new_equation(self._terms(), self.weights.ravel(), offsets, limits, newest)
        u = offsets[1:] if self.initial_input is None else np.full(size, self.initial_input)
        y = offsets[0] if self.initial_output is None else self.initial_output
        remember(equation, u[None], np.array([y]))
        return {"equation": equation}

    def kernels(self) -> list[Kernel]:
        return [self.store, self.emit] if self.direct else [self.emit, self.store]

    @kernel
    def emit(equation: NARXEquation, y: Vector) -> None:
        y[0] = next_output(equation)
        check_state(y)

    @kernel
    def store(equation: NARXEquation, u: Vector) -> None:
        take_input(equation, u)
