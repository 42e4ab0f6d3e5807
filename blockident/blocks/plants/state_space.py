"""Linear plants in state space or as transfer functions, discrete or continuous."""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from blockident.blocks.contract.block import Block, Discrete, Kernel
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import Array
from blockident.blocks.contract.ports import (
    Input,
    Output,
    Signal,
    Signals,
    State,
    expect,
    expect_vector,
)
from blockident.errors import refuse
from blockident.numerics.divergence import check_state
from blockident.numerics.kernel_types import Const, Counts, Halt, Matrix, Vector, Work
from blockident.numerics.vectors import accumulate, copy, dot, multiply
from blockident.structures.discretisation import zero_order_hold
from blockident.structures.realisation import Matrices4, by_lag, observer_form

MAX_DELAYED_VALUES = 10_000_000
MAX_COPIES = 10_000
DELAY_TOLERANCE = 1e-9  # of a sample


class SampledSystem(NamedTuple):
    """A state-space system in discrete time, with a dead time of `whole` samples and a fraction.

    x[k+1] = A x[k] + B u[k - whole] + older u[k - whole - 1]. The past inputs are kept in `ring`.
    """

    A: Const[Matrix]
    B: Const[Matrix]
    older: Const[Matrix]
    C: Const[Matrix]
    D: Const[Matrix]
    x: Vector
    new: Work[Vector]
    ring: Matrix
    newest: Counts

    def is_sound(self) -> bool:
        return bool(self.newest[0] < len(self.ring))


class LTI(Discrete):
    """The base of linear time-invariant plants that run in state space."""

    continuous: bool = Field(default=False, kw_only=True)
    """Whether the plant is in continuous time, with u constant over each sample."""
    dead_time: float = Field(default=0.0, ge=0, kw_only=True)
    """The delay of a continuous plant's input, in seconds."""

    u = Input()
    y = Output()
    s = State()

    def is_continuous(self) -> bool:
        return self.continuous

    def matrices(self) -> Matrices4:
        """Return A, B, C and D, or refuse parameters that do not give them."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.continuous and self.dt is not None:
            raise refuse("dt", "is for a discrete plant. Give a continuous one a sample_time.")
        if self.dead_time and not self.continuous:
            raise refuse("dead_time", "is for a continuous plant. Use a Delay for whole samples.")
        self.matrices()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        outputs = len(self.matrices()[3])
        return {"y": Signal((outputs,) if outputs > 1 else ())}

    def check(self, inputs: Signals) -> None:
        expect(inputs, "u", self.matrices()[3].shape[1:], "to match the plant")

    def memory(self, signals: Signals) -> dict[str, Any]:
        A, B, C, D = self.matrices()
        dt = signals["y"].dt
        samples = self.dead_time / dt
        if samples * signals["u"].size > MAX_DELAYED_VALUES:
            problem = f"{samples:,.0f} samples are too many."
            raise refuse("dead_time", f"{problem} Raise the sample time.")
        whole, lag = math.floor(samples + DELAY_TOLERANCE), math.ceil(samples - DELAY_TOLERANCE)
        older = 0 * B
        if self.continuous:
            late = max(samples - whole, 0) * dt * (lag > whole)  # for so long the older input acts
            A, B, older = zero_order_hold(A, B, dt, late)
        x = np.full(len(A), getattr(self, "initial", 0.0))
        ring = np.zeros((whole + 2, B.shape[1]))
        system = SampledSystem(A, B, older, C, D, x=x, new=x, ring=ring, newest=np.zeros(1, int))
        copies = signals["u"].size // B.shape[1]  # a transfer function has one for each channel
        each = {"s": [system] * copies, "copy_number": list(range(copies))}
        return (each if copies > 1 else {"s": system, "copy_number": 0}) | {"lag": max(lag, 1)}

    def kernels(self) -> list[Kernel]:
        direct = self.matrices()[3].any() and not self.dead_time
        return [self.emit_direct if direct else self.emit, self.advance]

    @kernel
    def emit(s: SampledSystem, copy_number: int, lag: int, y: Vector) -> None:
        own = y[copy_number : copy_number + len(s.C)]
        multiply(s.C, s.x, own)
        accumulate(s.D, s.ring[(s.newest[0] + 1 - lag) % len(s.ring)], own)

    @kernel
    def emit_direct(s: SampledSystem, copy_number: int, u: Vector, y: Vector) -> None:
        own = y[copy_number : copy_number + len(s.C)]
        multiply(s.C, s.x, own)
        accumulate(s.D, u[copy_number : copy_number + s.D.shape[1]], own)

    @kernel
    def advance(s: SampledSystem, copy_number: int, u: Vector) -> None:
        s.newest[0] = (s.newest[0] + 1) % len(s.ring)
        copy(u[copy_number:], s.ring[s.newest[0]])
        multiply(s.A, s.x, s.new)
        accumulate(s.B, s.ring[(s.newest[0] + 2) % len(s.ring)], s.new)
        accumulate(s.older, s.ring[(s.newest[0] + 1) % len(s.ring)], s.new)
        check_state(s.new)
        copy(s.new, s.x)


class StateSpace(LTI):
    """A linear plant in state space: x[k+1] = A x + B u, and y = C x + D u.

    If it is continuous, then dx/dt = A x + B u instead, which is sampled exactly.
    """

    A: Array
    """The state matrix, which is n by n."""
    B: Array
    """The input matrix, with a row for each state and a column for each input."""
    C: Array
    """The output matrix, with a row for each output and a column for each state."""
    D: Array = 0.0
    """The feedthrough matrix, with a row for each output and a column for each input. With 0 the
    plant can close a loop."""
    initial: Array = 0.0
    """The state at the first sample."""

    def matrices(self) -> Matrices4:
        A, C = np.atleast_2d(self.A, self.C)
        B = self.B.reshape(-1, 1) if self.B.ndim < 2 else self.B
        n, m, r = len(A), len(C), B.shape[1]
        D = np.full((m, r), self.D) if self.D.size == 1 else np.atleast_2d(self.D)
        x = np.full(n, self.initial) if self.initial.ndim == 0 else self.initial
        wanted = {"A": (n, n), "B": (n, r), "C": (m, n), "D": (m, r), "initial": (n,)}
        for (name, shape), given in zip(wanted.items(), (A, B, C, D, x), strict=True):
            if given.shape != shape:
                raise refuse(name, f"must have shape {shape} to match the rest; got {given.shape}.")
        return A, B, C, D


class TransferFunction(LTI):
    """A transfer function in z or, if continuous, in s: y = numerator / denominator u.

    On a vector, it acts channel by channel.
    """

    numerator: Array
    """The coefficients of the numerator, from the highest power down, as in SciPy."""
    denominator: Array
    """The coefficients of the denominator, from the highest power down. Its degree must be at least
    the numerator's."""

    def matrices(self) -> Matrices4:
        for name in "numerator", "denominator":
            if getattr(self, name).ndim > 1:
                cure = "For several inputs or outputs, use from_system or a StateSpace."
                raise refuse(name, f"must be one list of coefficients. {cure}")
        num, den = by_lag(self.numerator, self.denominator)
        return observer_form(den, num[:, None, None])

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": Signal(inputs["u"].shape if inputs["u"].size > 1 else ())}

    def check(self, inputs: Signals) -> None:
        expect_vector(inputs, "u")
        if (count := inputs["u"].size) > MAX_COPIES:
            problem = f"has {count:,} channels, and a transfer function takes {MAX_COPIES:,}."
            raise refuse("u", f"{problem} Divide them among several.")


class VaryingStateSpace(Block):
    """A plant in state space whose matrices are wired: x[k+1] = A x + B u, and y = C x + D u.

    It reads them at every sample, and takes the outputs of a ToStateSpace as they are.
    """

    direct: bool = False
    """Whether D may differ from zero. If it may not, the plant can close a loop."""
    initial: Array = 0.0
    """The state at the first sample."""

    A = Input()
    B = Input()
    C = Input()
    D = Input()
    u = Input()
    y = Output()
    x = State()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        outputs = inputs["C"].size // math.isqrt(inputs["A"].size)
        return {"y": Signal((outputs,) if outputs > 1 else ())}

    def check(self, inputs: Signals) -> None:
        expect_vector(inputs, "u")
        n, r = math.isqrt(inputs["A"].size), inputs["u"].size
        m = max(inputs["C"].size // n, 1)
        for port, shape in {"A": (n, n), "B": (n, r), "C": (m, n), "D": (m, r)}.items():
            is_plain = 1 in shape and inputs[port].shape == (max(shape),)
            if not (is_plain or (port == "D" and inputs[port].size == 1 and not self.direct)):
                expect(inputs, port, shape, "to match A and u")
        if self.initial.size not in (1, n):
            raise refuse("initial", f"must be one number, or one for each of the {n} states.")

    def memory(self, signals: Signals) -> dict[str, Any]:
        x = np.full(math.isqrt(signals["A"].size), self.initial.ravel())
        return {"x": x, "new": x}

    def kernels(self) -> list[Kernel]:
        if self.direct:
            return [self.emit_direct, self.advance]
        return [self.emit, self.check_no_direct, self.advance]

    @kernel
    def emit(C: Vector, x: Vector, y: Vector) -> None:
        for i in range(len(y)):
            y[i] = dot(x, C[i * len(x) :])

    @kernel
    def emit_direct(C: Vector, D: Vector, u: Vector, x: Vector, y: Vector) -> None:
        for i in range(len(y)):
            y[i] = dot(x, C[i * len(x) :]) + dot(u, D[i * len(u) :])

    @kernel
    def advance(A: Matrix, B: Vector, u: Vector, x: Vector, new: Work[Vector]) -> None:
        for i in range(len(x)):
            new[i] = dot(x, A[i]) + dot(u, B[i * len(u) :])
        check_state(new)
        copy(new, x)

    @kernel
    def check_no_direct(D: Vector) -> None:
        if dot(D, D) > 0.0:
            raise Halt("D is not zero. Set direct=True, or delay the input by one sample.")
