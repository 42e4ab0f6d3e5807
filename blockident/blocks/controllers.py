"""Integrators and feedback controllers."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import Array, Limit
from blockident.blocks.contract.ports import Input, Output, Signals, State, expect, lags_of
from blockident.errors import refuse, shown
from blockident.numerics.divergence import check_state
from blockident.numerics.gauss_jordan import SINGULAR, solve_in_place
from blockident.numerics.kernel_types import Const, Matrix, Vector, Work
from blockident.numerics.vectors import clear, clip, copy, dot, push_one
from blockident.structures.matrix_polynomials import check_monic

FilterTime = Annotated[
    float | None,
    Field(
        ge=0,
        description="The time constant Tf of the derivative's filter, in seconds. The default is a "
        "tenth of kd / kp.",
    ),
]


class Limited(Block):
    """The base of blocks whose output may have a lower and an upper limit."""

    lower: Limit | None = Field(default=None, kw_only=True)
    """The lower limit of the output, or one for each channel. None is no limit."""
    upper: Limit | None = Field(default=None, kw_only=True)
    """The upper limit of the output, or one for each channel. None is no limit."""

    def limits(self) -> tuple[Floats, Floats]:
        lower, upper = (np.array(limit, dtype=float) for limit in (self.lower, self.upper))
        return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)

    def check_parameters(self) -> None:
        lower, upper = self.limits()
        if lower.size > 1 and upper.size > 1 and lower.shape != upper.shape:
            raise refuse("lower", f"has shape {lower.shape}, but upper has {upper.shape}.")
        if (lower >= upper).any():
            given = f"{shown(lower.tolist())} and {shown(upper.tolist())}"
            raise refuse("lower", f"must be below upper; got {given}.")

    def memory(self, signals: Signals) -> dict[str, Any]:
        lower, upper = self.limits()
        return super().memory(signals) | {"lower": lower, "upper": upper}


class Integrator(Limited):
    """A forward Euler integrator: y[k+1] = y[k] + dt u[k], kept within its limits."""

    initial: Array = 0.0
    """The output at the first sample."""

    u = Input()
    y = Output(like=(u, "initial", "lower", "upper"))
    x = State(like=y, start="initial")

    @kernel
    def emit(x: Vector, y: Vector) -> None:
        copy(x, y)

    @kernel
    def integrate(
        dt: float, lower: Const[Vector], upper: Const[Vector], u: Vector, x: Vector
    ) -> None:
        for i in range(len(x)):
            x[i] = clip(x[i] + dt * u[i], lower[i], upper[i])
        check_state(x)


class ThreeTerm(Limited):
    """The base of the PID controllers, whose gains kp, ki and kd are parameters or inputs."""

    u = Input()
    y = Output(like=(u, "kp", "ki", "kd", "lower", "upper"))
    integral = State(like=y)
    derivative = State(like=y)
    last = State(like=y)

    def memory(self, signals: Signals) -> dict[str, Any]:
        given = vars(self)["filter_time"]
        return super().memory(signals) | {"filter_time": np.nan if given is None else given}

    @kernel
    def control(
        dt: float, kp: Vector, ki: Vector, kd: Vector, filter_time: float, lower: Const[Vector],
        upper: Const[Vector], u: Vector, integral: Vector, derivative: Vector, last: Vector,
        y: Vector,
    ) -> None:  # fmt: skip
        for i in range(len(y)):
            Tf = filter_time
            if math.isnan(Tf):
                Tf = abs(kd[i] / (10.0 * kp[i])) if kp[i] != 0.0 else 0.0
            derivative[i] = (Tf * derivative[i] + kd[i] * (u[i] - last[i])) / (Tf + dt)
            last[i] = u[i]
            wanted = kp[i] * u[i] + integral[i] + derivative[i]
            y[i] = clip(wanted, lower[i], upper[i])
            step = ki[i] * dt * u[i]
            if not (wanted - y[i]) * step > 0.0:
                integral[i] += step
        check_state(integral)
        check_state(derivative)


class PID(ThreeTerm):
    """A PID controller with a filtered derivative and anti-windup, for the control error u.

        y = kp u + ki dt/(z-1) u + kd (z-1)/((Tf+dt) z - Tf) u

    While the output is at a limit, the integral does not move further into that limit.
    """

    kp: Array
    """The proportional gain."""
    ki: Array = 0.0
    """The integral gain, per second."""
    kd: Array = 0.0
    """The derivative gain, in seconds."""
    filter_time: FilterTime = None

    def unused_parameters(self) -> dict[str, str]:
        given = "kd" in self.model_fields_set  # a kd of 0 may be one value of a sweep
        return {} if given else {"filter_time": "there is no derivative gain kd to filter"}


class VaryingPID(ThreeTerm):
    """A PID controller whose gains are wired, for gain scheduling and self-tuning.

    It follows the equation of `PID`. The integral sums ki dt u, so a new ki gives no jump.
    """

    filter_time: FilterTime = None

    kp = Input()
    ki = Input()
    kd = Input(hint="For a PI controller, wire a Constant of 0.")


class PolePlacement(Limited):
    """A pole-placement controller, R(q) u = T r - S(q) y, which is redesigned at every sample.

    R and S solve A R + B S = `poles`, and no zeros are cancelled. Wire an estimator's A and B to it
    for a self-tuning regulator. While A and B have a common factor, or B has no static gain, the
    last design stays in use. Before the first design, u = 0.
    """

    poles: Array
    """The closed loop's characteristic polynomial in 1/q: [1, p1, ...]. Any further poles are
    placed at zero."""
    integral: bool = True
    """Whether R includes an integrator, so that a constant disturbance leaves no error."""

    A = Input()
    B = Input()
    r = Input()
    y = Input()
    u = Output()
    R = State()
    S = State()
    T = State()
    past_u = State()
    past_y = State()

    def check_parameters(self) -> None:
        super().check_parameters()
        check_monic("poles", self.poles, ())
        for name in (name for name in ("lower", "upper") if np.size(getattr(self, name)) > 1):
            raise refuse(name, "must be one number, as this controller has one loop.")

    def check(self, inputs: Signals) -> None:
        for port in ("r", "y"):
            expect(inputs, port, (), "as this controller has one loop")
        expect(inputs, "A", (lags_of(inputs["A"]),), "of one input and output")
        expect(inputs, "B", (max(lags_of(inputs["B"]), 2),), "of one input and output")

    def memory(self, signals: Signals) -> dict[str, Any]:
        na, nb = max(signals["A"].size - 1 + self.integral, 1), signals["B"].size - 1
        nr = max(nb - 1, len(self.poles) - 1 - na)
        n = nr + na  # the unknowns: r1 ... r_nr and s0 ... s_(na-1)
        sizes = {"a": na + 1, "R": nr + 1, "S": na, "T": 1, "past_u": nr + 1, "past_y": na}
        memory = {name: np.zeros(size) for name, size in sizes.items()}
        memory |= {"P": np.pad(self.poles, (0, n + 1 - len(self.poles))), "M": np.zeros((n, n + 1))}
        return super().memory(signals) | memory

    @kernel
    def design(
        A: Vector,
        B: Vector,
        P: Const[Vector],
        integral: bool,
        a: Work[Vector],
        M: Work[Matrix],
        R: Vector,
        S: Vector,
        T: Vector,
    ) -> None:
        """Solve the Diophantine equation A R + B S = P, and set T for a static gain of 1."""
        clear(a)
        for i in range(len(A)):
            a[i] += A[i]
            if integral:
                a[i + 1] -= A[i]
        n, nr = len(M), len(R) - 1
        size = math.sqrt(dot(B, B))
        gain = 0.0
        for i in range(1, len(B)):
            gain += B[i]
        if not (abs(gain) > SINGULAR * size and B[0] == 0.0):
            return
        for k in range(1, n + 1):
            M[k - 1, n] = P[k] - (a[k] if k < len(a) else 0.0)
            for j in range(1, nr + 1):
                M[k - 1, j - 1] = a[k - j] if 0 <= k - j < len(a) else 0.0
            for j in range(len(S)):
                M[k - 1, nr + j] = B[k - j] / size if 0 <= k - j < len(B) else 0.0
        if solve_in_place(M):
            for j in range(nr + 1):  # R less its leading 1, with any integrator multiplied in
                before = (M[j - 1, n] if j else 1.0) if integral else 0.0
                R[j] = (M[j, n] if j < nr else 0.0) - before
            for j in range(len(S)):
                S[j] = M[nr + j, n] / size
            wanted = 0.0
            for k in range(n + 1):
                wanted += P[k]
            T[0] = wanted / gain

    @kernel
    def control(
        R: Vector, S: Vector, T: Vector, lower: float, upper: float, r: Vector, y: Vector,
        past_u: Vector, past_y: Vector, u: Vector,
    ) -> None:  # fmt: skip
        push_one(past_y, y[0])
        u[0] = clip(T[0] * r[0] - dot(S, past_y) - dot(R, past_u), lower, upper)
        check_state(u)
        push_one(past_u, u[0])  # as limited, so nothing winds up
