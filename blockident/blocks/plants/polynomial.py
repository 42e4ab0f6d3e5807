"""Linear plants, as polynomials in the delay operator 1/q. Lag is the first axis."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block, Discrete, Kernel
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import Array
from blockident.blocks.contract.ports import Input, Output, Signal, Signals, State, expect, lags_of
from blockident.errors import refuse
from blockident.numerics.filters import LinearFilter, compute_output, filter_step, push_input
from blockident.numerics.kernel_types import Const, Halt, Matrices, Matrix, Vector, Work
from blockident.numerics.vectors import clear, copy
from blockident.structures.matrix_polynomials import as_matrices
from blockident.structures.polynomial_model import Polynomials

ONE = np.ones(1)

HasNoise = Annotated[bool, Field(kw_only=True, description="Whether it has a noise input e.")]
NO_NOISE = "For a plant without noise, set noise=False."
InitialInput = Annotated[
    Array | None,
    Field(
        kw_only=True,
        description="The input before the first sample, to start at an operating point.",
    ),
]


def check_initial(name: str, value: Floats | None, shape: tuple[int, ...]) -> None:
    if value is not None and value.shape not in [(), shape]:
        raise refuse(name, f"must be one number, or have the shape {shape}; got {value.shape}.")


class Plant(Discrete):
    """The base of polynomial plants, which start from rest.

    With B[0] = 0 a plant has no feedthrough, and so can close a loop. It runs as three filters:
    `input_filter` is B/F, `noise_filter` is C/D, and `output_filter` divides their sum by A.
    """

    u = Input()
    y = Output()
    input_filter = State()
    noise_filter = State()
    output_filter = State()

    def polynomials(self) -> Polynomials:
        raise NotImplementedError

    @property
    def direct(self) -> bool:
        """Whether the output responds to the input within the same sample."""
        return bool(self.polynomials().B[0].any())

    @property
    def is_arx(self) -> bool:
        """Whether there are only A and B, so that `input_filter` alone will do."""
        return True

    def check_parameters(self) -> None:
        super().check_parameters()
        self.polynomials().validate()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": Signal(self.polynomials().y_shape)}

    def check(self, inputs: Signals) -> None:
        expect(inputs, "u", self.polynomials().u_shape, "to match B")
        if "e" in inputs:
            expect(inputs, "e", self.polynomials().y_shape, "like the output")

    def memory(self, signals: Signals) -> dict[str, Any]:
        model, m = self.polynomials(), signals["y"].size
        A, B, C, D, F = model.A, model.B, model.C, model.D, model.F
        A, B = as_matrices(A, m), B.reshape(len(B), m, -1)[0 if self.direct else 1 :]
        memory: dict[str, Any] = {} if "e" in self.inputs else {"e": np.zeros(m)}
        if self.is_arx:
            return memory | {"input_filter": LinearFilter.at_rest(B, A)}
        B, F = _split_by_input(B, F) if F.ndim == 2 else (B, as_matrices(F, m))
        return memory | {
            "input_filter": LinearFilter.at_rest(B, F),
            "w": np.zeros(B.shape[1]),
            "noise_filter": LinearFilter.at_rest(as_matrices(C, m), as_matrices(D, m)),
            "output_filter": LinearFilter.at_rest(np.tile(np.eye(m), B.shape[1] // m)[None], A),
        }

    def kernels(self) -> list[Kernel]:
        return self.ordered(self.emit_arx if self.is_arx else self.emit, self.store)

    def ordered(self, emit: Kernel, store: Kernel) -> list[Kernel]:
        """Order two kernels, so that u is read before y is written only with feedthrough."""
        return [store, emit] if self.direct else [emit, store]

    @kernel
    def emit_arx(input_filter: LinearFilter, e: Const[Vector], y: Vector) -> None:
        copy(e, y)
        compute_output(input_filter, y)

    @kernel
    def emit(
        input_filter: LinearFilter,
        w: Work[Vector],
        noise_filter: LinearFilter,
        output_filter: LinearFilter,
        intercept: Vector,
        e: Vector,
        y: Vector,
    ) -> None:
        clear(w)
        compute_output(input_filter, w)  # w = B/F u
        clear(y)
        filter_step(noise_filter, e, y)  # C/D e
        for i in range(len(y)):
            y[i] += intercept[i]
        filter_step(output_filter, w, y)  # and their sum over A

    @kernel
    def store(input_filter: LinearFilter, u: Vector) -> None:
        push_input(input_filter, u)


def _split_by_input(B: Floats, F: Floats) -> tuple[Floats, Floats]:
    """Return B and F of a wider filter, whose outputs are each input's share of each output."""
    lags, m, r = B.shape
    shares = np.einsum("lij,jk->ljik", B, np.eye(r)).reshape(lags, r * m, r)
    return shares, F.repeat(m, axis=1)[:, :, None] * np.eye(r * m)


class FIR(Plant):
    """A finite impulse response filter, from rest: y[k] = B[0] u[k] + B[1] u[k-1] + ..."""

    B: Array
    """The impulse response, of shape (lags,), (lags, inputs) or (lags, outputs, inputs)."""

    def polynomials(self) -> Polynomials:
        return Polynomials(ONE, self.B)


class ARX(Plant):
    """An ARX plant, from rest: A(q) y = B(q) u + e.

    y[k] = -A[1] y[k-1] - ... + B[0] u[k] + B[1] u[k-1] + ... + e[k]
    """

    A: Array
    """The denominator: [1, a1, a2, ...], or [I, A1, A2, ...] for several outputs."""
    B: Array
    """The numerator, with a leading zero for each sample of delay. Its shape is (lags, *y.shape,
    *u.shape)."""
    noise: HasNoise = True

    e = Input(when="noise", hint=NO_NOISE)

    def polynomials(self) -> Polynomials:
        return Polynomials(self.A, self.B)


class PolynomialPlant(Plant):
    """The general polynomial plant: A(q) y = B(q)/F(q) u + C(q)/D(q) e + intercept.

    It starts from zero or, given an `initial_input`, in the steady state for that input.

    With several outputs, each of A, C, D and F is either a list of matrices, which divides from the
    left, or a list of numbers, which acts on every output alike.
    """

    A: Array = (1,)
    """The denominator that the input and the noise share: [1, a1, a2, ...]."""
    B: Array
    """The numerator of the input, with a leading zero for each sample of delay. Its shape is (lags,
    *y.shape, *u.shape)."""
    C: Array = (1,)
    """The numerator of the noise: [1, c1, c2, ...]."""
    D: Array = (1,)
    """The denominator of the noise alone: [1, d1, d2, ...]."""
    F: Array = (1,)
    """The denominator of the input alone: [1, f1, f2, ...]. The shape (lags, inputs) gives each
    input its own."""
    intercept: Array = 0.0
    """The constant term on the right-hand side: one for all outputs, or one for each."""
    noise: HasNoise = True
    initial_input: InitialInput = None
    initial_output: Array | None = Field(default=None, kw_only=True)
    """The output before the first sample, in place of the steady one. An integrating plant has no
    other level to start at."""

    e = Input(when="noise", hint=NO_NOISE)

    def polynomials(self) -> Polynomials:
        return Polynomials(self.A, self.B, self.C, self.D, self.F)

    @property
    def is_arx(self) -> bool:
        return len(self.C) == len(self.D) == len(self.F) == 1 and not self.intercept.any()

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.intercept.shape not in [(), self.polynomials().y_shape]:
            raise refuse("intercept", "must be one number for all outputs, or one for each.")
        check_initial("initial_input", self.initial_input, self.polynomials().u_shape)
        check_initial("initial_output", self.initial_output, self.polynomials().y_shape)

    def memory(self, signals: Signals) -> dict[str, Any]:
        intercept = np.full(signals["y"].size, self.intercept)
        memory: dict[str, Any] = super().memory(signals) | {"intercept": intercept}
        if self.initial_input is not None or self.initial_output is not None:
            u = np.full(
                signals["u"].size, 0.0 if self.initial_input is None else self.initial_input
            )
            y = (
                None
                if self.initial_output is None
                else np.full(len(intercept), self.initial_output)
            )
            if self.is_arx:
                memory["input_filter"].settle(u, intercept, y)
            else:
                shares = memory["input_filter"].settle(u, np.zeros(len(memory["w"])))
                memory["output_filter"].settle(shares, intercept, y)
        return memory


class VaryingFilter(NamedTuple):
    """A LinearFilter whose coefficients are written afresh at every tick."""

    forward: Work[Matrix]
    feedback: Work[Matrix]
    past_u: Vector
    past_y: Vector


class VaryingARX(Block):
    """A time-varying ARX plant, A(q) y = B(q) u + e, for simulating drift and jumps.

    It reads A and B from its ports at every sample.
    """

    direct: bool = False
    """Whether B[0] may differ from zero. If it may not, the plant can close a loop."""
    noise: HasNoise = True

    A = Input()
    B = Input()
    u = Input()
    e = Input(when="noise", hint=NO_NOISE)
    y = Output()
    input_filter = State()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": Signal(inputs["A"].shape[2:3])}

    def check(self, inputs: Signals) -> None:
        A, B = inputs["A"], inputs["B"]
        y, u = A.shape[2:3], inputs["u"].shape
        expect(inputs, "A", (lags_of(A), *y, *y), "with lag in front")
        expect(inputs, "B", (lags_of(B), *y, *u), "with lag in front, then y's and u's shapes")
        if self.noise:
            expect(inputs, "e", y, "like the output")

    def memory(self, signals: Signals) -> dict[str, Any]:
        m, r = signals["y"].size, signals["u"].size
        A, B = np.zeros((lags_of(signals["A"]), m, m)), np.zeros((lags_of(signals["B"]), m, r))
        zero = LinearFilter.at_rest(B if self.direct else B[1:], A)
        no_noise = {} if self.noise else {"e": np.zeros(m)}
        return {"input_filter": VaryingFilter(*zero)} | no_noise

    def kernels(self) -> list[Kernel]:
        work: list[Kernel] = [Plant.emit_arx, Plant.store]
        return [self.load, *(reversed(work) if self.direct else work)]

    @kernel
    def load(A: Matrices, B: Matrix, direct: bool, input_filter: VaryingFilter) -> None:
        """Set feedback = -[A1, A2, ...] and forward = [B0, B1, ...], with B0 only if `direct`.

        There are m outputs and r inputs, and B[lag] is an m by r matrix with its rows end to end.
        """
        m, first = A.shape[1], 0 if direct else 1
        r = B.shape[1] // m
        for i in range(m):
            for j in range(m):
                if A[0, i, j] != (i == j):
                    raise Halt("A must begin with 1, or with the identity matrix.")
                for lag in range(1, len(A)):
                    input_filter.feedback[i, (lag - 1) * m + j] = -A[lag, i, j]
        for i in range(m):
            for j in range(r):
                if not direct and B[0, i * r + j] != 0.0:
                    raise Halt("B[0] is not zero. Set direct=True, or delay B by one sample.")
                for lag in range(first, len(B)):
                    input_filter.forward[i, (lag - first) * r + j] = B[lag, i * r + j]
