"""Multi-innovation extended stochastic gradient estimation of multivariable CARARMA systems.

After Xia and Chen (2020), "Filtering-Based Parameter Identification Methods for Multivariable
Stochastic Systems", whose C is D here, and whose D is C. Multiplied through by D, the model for
output i is

    y1_i[k] = phi_i[k]' theta_i + v_i[k],   phi_i = [-y1 lags, u1 lags, v_i lags]

with y1 = D y, u1 = D u and theta_i = [row i of A, row i of B, c]. D is estimated apart, from the
disturbance w = A y - B u.

Whatever depends on `safeguard` is our own: the scaling of the regressors, the longer steps and
their limit, the averaging of the estimate, and keeping C and D stable.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.parameters import OwnSampleTime, Structural
from blockident.blocks.contract.ports import Signals
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.law_options import Factor
from blockident.blocks.estimators.orders import OrderOfA, OrderOfB, OrderOfC, OrderOfD
from blockident.blocks.estimators.recursion import FirstValues, Recursion, channels
from blockident.blocks.estimators.regression import initial_value, is_on
from blockident.blocks.estimators.rpem_predictor import plant_slots
from blockident.numerics.kernel_types import (
    DIVERGED,
    Const,
    Counts,
    Halt,
    IndexMatrix,
    Matrices,
    Matrix,
    Vector,
    Work,
)
from blockident.numerics.missing import or_missing, or_zero
from blockident.numerics.stability import keep_stable
from blockident.numerics.ud_factor import NEGLIGIBLE
from blockident.numerics.vectors import clear, copy, dot, push_one
from blockident.structures.given_orders import GivenOrders
from blockident.structures.polynomial import PolynomialStructure

PAPER_START = 1e-6
MAX_RADIUS = 0.98
LEVEL_SAMPLES = 10  # a channel's level is trusted after so many nonzero samples
EXPONENT = 0.7  # a gain that falls more slowly than 1/k converges sooner
RECENCY = 4.0  # of the average: it spans about the last quarter of the data
MAX_STEP = 1.5  # times the inverse of the curvature; descent is stable below 2
RUNAWAY = "the estimate diverged. Keep safeguard=True, or scale the signals to about 1."


class FilteredPast(NamedTuple):
    """The past of [y, u]. Column 0 is the newest sample."""

    raw: Matrix
    by_D: Matrix  # y1 and u1
    by_D_over_C: Matrix  # the same filtered by 1/C, which makes the likelihood's gradient
    energy: Vector  # the sum of squares so far
    samples: Vector


class Descent(NamedTuple):
    """One gradient descent: theta += sum of gradient (target - phi' theta) / r, over p columns."""

    theta: Matrix
    r: Vector
    phi: Matrices  # output, column, entry
    gradient: Matrices
    target: Matrix
    scale: Vector  # one over each entry's mean square, or 1
    step: Work[Vector]


class MIESGState(NamedTuple):
    plant: Descent
    noise: Descent  # each output's own estimate of d
    averaged: Matrix  # the theta_i that the outputs use
    past: FilteredPast
    channel: Const[Counts]  # of each entry of x
    lag: Const[Counts]  # and its column in the past
    v: Matrix
    v_over_C: Matrix
    w: Matrix
    w_columns: Matrix
    c: Vector  # as of the last sample: it filters the present one
    d: Vector
    newest: Counts  # the column that this sample takes
    waiting: Counts  # samples until the lags are real
    fresh: Counts  # it has yet to take its initial values
    spare: Work[Matrix]

    def is_sound(self) -> bool:
        return bool(self.newest[0] < self.w_columns.shape[1])


def new_descent(outputs: int, columns: int, n: int) -> Descent:
    phi, gradient = np.zeros((2, outputs, columns, n))
    theta, targets = np.zeros((outputs, n)), np.zeros((outputs, columns))
    return Descent(theta, np.ones(outputs), phi, gradient, targets, np.ones(n), np.zeros(n))


def descend(
    g: Descent, i: int, newest: int, lam: float, exponent: float, safeguard: bool, learning: bool
) -> None:
    """Take one step for output i, whose newest column has just been written."""
    theta, phi, gradient = g.theta[i], g.phi[i], g.gradient[i]
    if math.isnan(g.target[i, newest] + dot(phi[newest], theta)):
        clear(phi[newest])
        clear(gradient[newest])
        g.target[i, newest] = 0.0
        return
    if not learning:
        clear(gradient[newest])  # so that this sample never counts
        return
    g.r[i] = max(lam * g.r[i] + _square(gradient[newest], g.scale), 1.0)
    clear(g.step)
    for j in range(len(phi)):
        innovation = g.target[i, j] - dot(phi[j], theta)
        for n in range(len(theta)):
            g.step[n] += gradient[j, n] * innovation
    divisor = g.r[i] ** exponent if exponent < 1.0 else g.r[i]
    if safeguard:
        divisor = max(divisor, _curvature(phi, gradient, g.scale) / MAX_STEP)
    for n in range(len(theta)):
        theta[n] += g.scale[n] * g.step[n] / divisor


def _curvature(phi: Matrix, gradient: Matrix, scale: Vector) -> float:
    """Bound the curvature by the product of the two windows' Frobenius norms."""
    phi_size = gradient_size = 0.0
    for n in range(len(scale)):
        for j in range(len(phi)):
            phi_size += scale[n] * phi[j, n] * phi[j, n]
            gradient_size += scale[n] * gradient[j, n] * gradient[j, n]
    return math.sqrt(phi_size * gradient_size)


def _square(x: Vector, scale: Vector) -> float:
    total = 0.0
    for n in range(len(x)):
        total += scale[n] * x[n] * x[n]
    return total


def observe(s: MIESGState, channel: int, value: float) -> None:
    """Take a channel's present value, and filter it by D and then by 1/C."""
    past, value = s.past, or_missing(value)
    by_D = value + dot(s.d, past.raw[channel])
    over_C = or_zero(by_D - dot(s.c, past.by_D_over_C[channel]))
    push_one(past.raw[channel], value)
    push_one(past.by_D[channel], by_D)
    push_one(past.by_D_over_C[channel], over_C)
    if abs(value) > 0.0:
        past.energy[channel] += value * value
        past.samples[channel] += 1.0


def inverse_power(past: FilteredPast, channel: int) -> float:
    """Give one over a channel's mean square, or 0 while that is unknown."""
    known = past.samples[channel] >= LEVEL_SAMPLES and past.energy[channel] > NEGLIGIBLE
    return float(past.samples[channel] / past.energy[channel]) if known else 0.0


def update_plant(
    s: MIESGState, lam: float, exponent: float, safeguard: bool, learning: bool
) -> None:
    """Step each theta_i, and then give them all the mean of their estimates of c."""
    plant, nx, m = s.plant, len(s.channel), len(s.v)
    mean = s.spare[0, : len(s.c)]
    clear(mean)
    for i in range(m):
        if safeguard:
            for n in range(len(plant.scale)):
                plant.scale[n] = inverse_power(s.past, s.channel[n] if n < nx else i)
        descend(plant, i, s.newest[0], lam, exponent, safeguard, learning)
        for n in range(len(mean)):
            mean[n] += plant.theta[i, nx + n] / m
    if safeguard:
        keep_stable(s.c, mean, MAX_RADIUS, s.spare[1])
    for i in range(m):
        copy(mean, plant.theta[i, nx:])


def update_noise(s: MIESGState, i: int, lam: float, safeguard: bool, learning: bool) -> None:
    """Work out output i's noise with the new theta_i, and step its estimate of d."""
    noise, now, nx = s.noise, s.newest[0], len(s.channel)
    theta, w = s.plant.theta[i], s.past.raw[i, 0]
    for n in range(nx):
        is_output = s.channel[n] < len(s.v)  # those have taken the present sample already
        w += theta[n] * s.past.raw[s.channel[n], s.lag[n] + is_output] * (1 if is_output else -1)
    for n in range(len(s.d)):
        noise.phi[i, now, n] = noise.gradient[i, now, n] = -s.w[i, n]
        if safeguard:
            noise.scale[n] = inverse_power(s.past, i)
    s.w_columns[i, now] = or_zero(w)
    for j in range(s.w_columns.shape[1]):
        noise.target[i, j] = s.w_columns[i, j] - dot(s.plant.phi[i, j, nx:], theta[nx:])
    if math.isnan(w):
        noise.target[i, now] = w
    old = s.spare[0, : len(s.d)]
    copy(noise.theta[i], old)
    descend(noise, i, now, lam, 1.0, safeguard, learning)
    if safeguard:
        keep_stable(old, noise.theta[i], MAX_RADIUS, s.spare[1])
    v = s.plant.target[i, now] - dot(s.plant.phi[i, now], theta)
    push_one(s.w[i], w)
    push_one(s.v[i], v)
    push_one(s.v_over_C[i], v - dot(s.c, s.v_over_C[i]))


def average(theta: Vector, averaged: Vector, share: float) -> None:
    """Polyak's averaging, weighted towards the present. It removes most of the steps' jitter."""
    for n in range(len(theta)):
        averaged[n] = (1.0 - share) * averaged[n] + share * theta[n]


def start(s: MIESGState, slots: IndexMatrix, safeguard: bool, theta0: Vector) -> None:
    if s.fresh[0]:
        (m, nx), s.fresh[0], offset = slots.shape, 0, 0.0 if safeguard else PAPER_START
        for n in range(len(s.c)):
            s.c[n] = initial_value(theta0, m * nx + n) + offset
        for n in range(len(s.d)):
            s.d[n] = initial_value(theta0, m * nx + len(s.c) + n) + offset
        for i in range(m):
            for n in range(nx):
                s.plant.theta[i, n] = initial_value(theta0, slots[i, n]) + offset
            copy(s.c, s.plant.theta[i, nx:])
            copy(s.d, s.noise.theta[i])
            copy(s.plant.theta[i], s.averaged[i])


def predict(s: MIESGState, prediction: Vector) -> None:
    nx, now = len(s.channel), s.newest[0]
    for i in range(len(prediction)):
        phi, gradient = s.plant.phi[i, now], s.plant.gradient[i, now]
        for n in range(nx):
            sign = -1.0 if s.channel[n] < len(prediction) else 1.0
            phi[n] = sign * s.past.by_D[s.channel[n], s.lag[n]]
            gradient[n] = sign * s.past.by_D_over_C[s.channel[n], s.lag[n]]
        copy(s.v[i], phi[nx:])
        copy(s.v_over_C[i], gradient[nx:])
        prediction[i] = dot(phi, s.averaged[i]) - dot(s.d, s.past.raw[i])


def update(
    s: MIESGState,
    forgetting: float,
    exponent: float,
    safeguard: bool,
    slots: IndexMatrix,
    enable: Vector,
    y: Vector,
    prediction: Vector,
    parameters: Vector,
    error: Vector,
    samples: Vector,
) -> None:
    (m, nx), learning = slots.shape, s.waiting[0] == 0 and is_on(enable)
    for i in range(m):
        observe(s, i, y[i])
        error[i] = s.past.raw[i, 0] - prediction[i]
        s.plant.target[i, s.newest[0]] = s.past.by_D[i, 0]
        samples[i] += learning and not math.isnan(error[i])
    update_plant(s, forgetting, exponent, safeguard, learning)
    c, d = parameters[m * nx : m * nx + len(s.c)], parameters[m * nx + len(s.c) :]
    copy(s.plant.theta[0, nx:], c)
    clear(d)
    for i in range(m):
        update_noise(s, i, forgetting, safeguard, learning)
        share = RECENCY * max(1.0 / (samples[i] + RECENCY), 1.0 - forgetting)
        if learning and not math.isnan(error[i]):
            average(s.plant.theta[i], s.averaged[i], min(share, 1.0) if safeguard else 1.0)
        copy(c, s.averaged[i, nx:])
        for n in range(nx):
            parameters[slots[i, n]] = s.averaged[i, n]
            if not abs(s.averaged[i, n]) < DIVERGED:
                raise Halt(RUNAWAY)
        for n in range(len(d)):
            d[n] += s.noise.theta[i, n] / m


def store(s: MIESGState, parameters: Vector, u: Vector) -> None:
    for j in range(len(u)):
        observe(s, len(s.v) + j, u[j])
    copy(parameters[len(parameters) - len(s.c) - len(s.d) :], s.c)
    copy(parameters[len(parameters) - len(s.d) :], s.d)
    s.newest[0] = (s.newest[0] + 1) % s.plant.target.shape[1]
    s.waiting[0] = max(s.waiting[0] - 1, 0)


@dataclass(frozen=True, eq=False)
class MultiInnovationGradient(Recursion):
    """The paper's algorithm, which descends on several rows at once and so has its own law."""

    orders: GivenOrders
    innovation_length: int
    safeguard: bool
    forgetting: float

    def structure(self, inputs: Signals) -> PolynomialStructure:
        return self.orders.structure(*channels(inputs, "u"))

    def state(self) -> dict[str, bool]:
        return {"s": False} | dict.fromkeys(["s.plant", "s.noise", "s.fresh", "samples"], True)

    def memory(self, inputs: Signals) -> FirstValues:
        structure = self.structure(inputs)
        m, r, slots = structure.y.size, structure.u.size, plant_slots(structure)
        na, [nb, *_], nc, nd, *_ = structure.orders
        first, p = 0.0 if self.safeguard else PAPER_START, self.innovation_length
        depth = max(na + 1, nb, nc, nd)
        ys = [(i, lag) for i in range(m) for lag in range(na)]
        channel, lag = np.transpose(ys + [(m + j, lag) for j in range(r) for lag in range(nb)])
        state = MIESGState(
            plant=new_descent(m, p, slots.shape[1] + nc),
            noise=new_descent(m, p, nd),
            averaged=np.zeros((m, slots.shape[1] + nc)),
            past=FilteredPast(*np.zeros((3, m + r, depth)), *np.zeros((2, m + r))),
            channel=channel,
            lag=lag,
            v=np.full((m, nc), first),
            v_over_C=np.zeros((m, nc)),
            w=np.full((m, nd), first),
            w_columns=np.zeros((m, p)),
            c=np.zeros(nc),
            d=np.zeros(nd),
            newest=np.zeros(1, dtype=int),
            waiting=np.array([(max(na, nb) + nd) * self.safeguard]),
            fresh=np.ones(1, dtype=int),
            spare=np.zeros((2, depth)),
        )
        exponent = EXPONENT if self.safeguard and self.forgetting == 1 else 1.0
        return {"s": state, "slots": slots, "exponent": exponent}

    def kernels(self) -> list[Kernel]:
        return [start, predict, update]

    def history_kernels(self) -> list[Kernel]:
        return [store]


def _one_number(value: object) -> object:
    if isinstance(value, list | tuple) or (isinstance(value, str) and value == "auto"):
        raise ValueError('must be one number here (RecursiveCARARMA takes "auto")')
    return value


class MIESG(Estimator):
    """Estimates A(q) y = B(q) u + C(q)/D(q) e by the multi-innovation stochastic gradient.

    A and B are matrices. C and D are scalar, and shared by the outputs. For each output, with
    y1 = D y, u1 = D u, the residuals v and theta = [its rows of A and B, c]:

        phi = [-y1 lags, u1 lags, v lags]        psi = phi / C
        r = forgetting r + psi' psi
        theta = theta + sum of psi (y1 - phi' theta) / r, over the last innovation_length samples

    D follows by the same kind of step on w = A y - B u. Source: Xia and Chen (2020),
    "Filtering-Based Parameter Identification Methods for Multivariable Stochastic Systems".

    Parameters:
        na: the number of past outputs.
        nb: the number of past inputs, from u[k-1] on.
        nc: the order of C, the noise's moving average.
        nd: the order of D, the noise's autoregression.
        innovation_length: how many recent samples each step descends on.
        safeguard: use our safeguards. False gives the paper's algorithm to the letter.
        forgetting: track change by discounting old samples.
        initial_parameters: the first estimate.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> u = np.random.default_rng(0).normal(size=2000)
        >>> y = bi.simulate(bi.ARX([1, -0.8], [0, 2], noise=False), inputs={"u": u})["y"]
        >>> bi.simulate(bi.MIESG(1, 1, 0, 0), inputs={"u": u, "y": y}).final("parameters").round(2)
        array([-0.8,  2. ])
    """

    na: OrderOfA
    nb: OrderOfB
    nc: OrderOfC
    nd: OrderOfD
    innovation_length: int = Field(default=9, ge=1, le=1000)
    """How many recent samples each step descends on. With 1 it is the paper's RESG."""
    safeguard: Structural[bool] = True
    """Use our safeguards, which make it work in any units, converge faster and stay stable. False
    gives the paper's algorithm to the letter."""
    forgetting: Annotated[Factor, BeforeValidator(_one_number)] = 1.0
    """The forgetting factor. Below 1, the estimate tracks change, with a memory of about
    1 / (1 - forgetting) samples."""
    dt: OwnSampleTime = None

    letters: ClassVar[str] = "ABCD"
    has_covariance: ClassVar[bool] = False
    has_factor: ClassVar[bool] = False
    rejects_outliers: ClassVar[bool] = False

    def recursion(self) -> Recursion:
        options = self.innovation_length, self.safeguard, self.forgetting
        return MultiInnovationGradient(self.orders(), *options)
