"""Linear plants, as polynomials in the delay operator 1/q. Lag is the first axis."""

from typing import Any

import numpy as np

from blockident.blocks.block import Block, Kernel
from blockident.blocks.filters import Filter, check_monic, new_filter, respond, take
from blockident.blocks.kernels import Vector, copy, kernel
from blockident.blocks.parameters import Array, Floats
from blockident.blocks.ports import Input, Output, Signal, Signals, expect
from blockident.errors import refuse


class Plant(Block):
    """A(q) y = B(q) u + e, from rest. With B[0] = 0 it has no feedthrough, so it closes a loop."""

    u = Input()
    y = Output()

    def polynomials(self) -> tuple[Floats, Floats]:
        """A and B."""
        raise NotImplementedError

    @property
    def direct(self) -> bool:
        return bool(self.polynomials()[1][0].any())

    def validate_together(self) -> None:
        A, B = self.polynomials()
        check_monic("A", A)
        if not A.ndim // 2 < B.ndim <= A.ndim // 2 + 2 or B.shape[1:][: A.ndim // 2] != A.shape[2:]:
            outputs = "".join(f", {size}" for size in A.shape[2:])
            shapes = f"(lags{outputs or ','}) or (lags{outputs}, inputs)"
            raise refuse("B", f"must have shape {shapes}; got {B.shape}.")

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": Signal(self.polynomials()[0].shape[2:])}

    def check(self, inputs: Signals) -> None:
        A, B = self.polynomials()
        expect(inputs, "u", B.shape[1 + A.ndim // 2 :], "to match B")
        if "e" in inputs:
            expect(inputs, "e", A.shape[2:], "like the output")

    def memory(self, signals: Signals) -> dict[str, Any]:
        (A, B), m = self.polynomials(), signals["y"].size
        silence = {} if "e" in self.inputs else {"e": np.zeros(m)}
        return {"plant": new_filter(B if self.direct else B[1:], A, m)} | silence

    def kernels(self) -> list[Kernel]:
        return [self.store, self.emit] if self.direct else [self.emit, self.store]

    @kernel
    def emit(plant: Filter, e: Vector, y: Vector) -> None:
        copy(e, y)
        respond(plant, y)

    @kernel
    def store(plant: Filter, u: Vector) -> None:
        take(plant, u)


class FIR(Plant):
    """y[k] = B[0] u[k] + B[1] u[k-1] + ..., from rest."""

    B: Array
    """The impulse response, of shape (lags,), (lags, inputs) or (lags, outputs, inputs)."""

    def polynomials(self) -> tuple[Floats, Floats]:
        return np.eye(self.B.shape[1])[None] if self.B.ndim > 2 else np.ones(1), self.B


class ARX(Plant):
    """A(q) y = B(q) u + e, from rest: y[k] = -A[1] y[k-1] - ... + B[0] u[k] + ... + e[k]."""

    A: Array
    """[1, a1, a2, ...], or [I, A1, A2, ...] for several outputs."""
    B: Array
    """A leading zero for each sample of delay. Its shape is (lags, *y.shape, *u.shape)."""
    noise: bool = True
    """Whether there is an input e."""

    e = Input(when="noise", hint="For a plant without noise, set noise=False.")

    def polynomials(self) -> tuple[Floats, Floats]:
        return self.A, self.B
