"""One pass over the stored rows, with C, D and F held fixed.

The model is then linear in A, B, the intercept and its initial state, so least squares gives those
exactly, and with them the least cost that this C, D and F can have. That is variable projection
(Golub and Pereyra, 1973, "The differentiation of pseudo-inverses and nonlinear least squares
problems whose variables separate"). The columns after the linear ones only serve the next step.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.startup.columns import (
    MINUS_DISTURBANCE,
    MINUS_RESIDUAL,
    MINUS_W,
    OF_C,
    OF_D,
    OF_F,
    PULSE,
    RESIDUAL,
    Columns,
    inner_depth,
    input_paths,
    order,
)
from blockident.blocks.estimators.startup.store import CAPACITY, RowStore
from blockident.numerics.kernel_types import Counts, Matrices, Matrix, Threshold, Vector, Work
from blockident.numerics.ud_factor import (
    UDFactor,
    copy_factor,
    new_factor,
    reset_factor,
    rotate,
    update_column_scales,
)
from blockident.numerics.vectors import clear, copy, dot, squared
from blockident.structures.polynomial import Orders

# Arithmetic on what is left of a transient would soon be slow.
TINY = Threshold(1e-100, single=1e-17)
# Of the output's mean square: what rounding leaves of noise-free data.
MIN_NOISE = Threshold(1e-20, single=1e-10)
NOISE_MODEL_VARIANCE = 0.1  # of a prior on each c and d, without which they could cancel at will
CLEAR = 100.0  # times the noise variance: a sum of squares that noise cannot account for
COLOUR_ROWS = 50  # for each sample of the time constant with which the residuals are smoothed


class Pass(NamedTuple):
    factor: UDFactor
    # In the factor's order. C, D and F are fixed, and the linear part is a guess that simulates w.
    theta: Vector
    noise: Vector  # the variance of each output's noise, as it was known when the pass began
    position: Counts  # the next row
    age: Counts  # the rows since a segment began
    segments: Counts  # how many have
    signals: Matrix  # for each output: the inner signals now and at each lag, then x and y
    filtered: Matrices  # for each output and lag, the columns after their denominators
    psi: Matrices  # and after D / C
    # For each output, these sums over the rows.
    rows: Vector
    cost: Vector  # of the squared residuals
    power: Vector  # of the squared outputs
    products: Vector  # of each residual times the one before
    smooth_cost: Vector  # of the squares of `smoothed`, the residuals after a low-pass filter
    smoothed: Vector
    # The same for the columns, each less what those before it explain.
    colour: Vector  # the pole of their low-pass filter, which has the spectrum of the noise
    slow: Matrix  # for each output, the columns after that filter
    energy: Matrix  # the sums of their squares, before it and after
    row: Work[Vector]

    def is_sound(self) -> bool:
        return bool(self.position[0] <= CAPACITY)


def new_pass(columns: Columns, orders: Orders) -> Pass:
    (m, width), n = columns.place.shape, int(columns.place[0, -1])
    noise, rows, cost, power, products, smooth_cost, smoothed = np.zeros((7, m))
    position, age, segments = np.zeros((3, 1), dtype=int)
    signals = np.zeros((m, int(columns.signal[-1]) + 1))
    filtered, psi = np.zeros((2, m, inner_depth(orders), width))
    sums = rows, cost, power, products, smooth_cost, smoothed
    slowness = np.zeros(1), np.zeros((m, n)), np.zeros((2, n))
    counts, histories = (position, age, segments), (signals, filtered, psi)
    return Pass(
        new_factor(n), np.zeros(n), noise, *counts, *histories, *sums, *slowness, np.zeros(n + 1)
    )


def begin_pass(p: Pass, columns: Columns) -> None:
    """Go back to before the first row, keeping theta, the noise and its colour."""
    clear(p.energy[0])
    clear(p.energy[1])
    clear(p.row)
    reset_factor(p.factor, p.row)
    for n in range(columns.linear, columns.bounds[OF_F]):
        p.factor.d[n] = p.factor.d_max[n] = p.noise[0] / NOISE_MODEL_VARIANCE
    p.position[0] = p.segments[0] = 0
    for i in range(len(p.rows)):
        p.rows[i] = p.cost[i] = p.power[i] = 0.0
        p.products[i] = p.smooth_cost[i] = p.smoothed[i] = 0.0
        clear(p.signals[i])
        clear(p.slow[i])
        for lag in range(p.psi.shape[1]):
            clear(p.filtered[i, lag])
            clear(p.psi[i, lag])


def copy_pass(source: Pass, target: Pass) -> None:
    copy_factor(source.factor, target.factor)
    copy(source.theta, target.theta)
    target.position[0], target.age[0] = source.position[0], source.age[0]
    target.segments[0], target.colour[0] = source.segments[0], source.colour[0]
    copy(source.energy[0], target.energy[0])
    copy(source.energy[1], target.energy[1])
    for i in range(len(source.rows)):
        copy(source.signals[i], target.signals[i])
        copy(source.slow[i], target.slow[i])
        for lag in range(source.psi.shape[1]):
            copy(source.filtered[i, lag], target.filtered[i, lag])
            copy(source.psi[i, lag], target.psi[i, lag])
        target.noise[i], target.rows[i] = source.noise[i], source.rows[i]
        target.cost[i], target.power[i] = source.cost[i], source.power[i]
        target.products[i] = source.products[i]
        target.smooth_cost[i], target.smoothed[i] = source.smooth_cost[i], source.smoothed[i]


def take_row(p: Pass, columns: Columns, store: RowStore) -> None:
    k = p.position[0]
    if store.begins_segment[k]:
        _forget_state(p, columns)
        p.segments[0] += 1
    for i in range(len(p.rows)):
        _gather(p, columns, store, k, i)
        _filter(p, columns, i)
        residual = 0.0
        # The first rows of a segment lack the past that D needs.
        if store.is_usable[k, i] and p.age[0] >= order(columns, OF_D):
            residual = _regress(p, columns, i)
            _add_residual(p, i, residual, store.y[k, i])
        p.signals[i, RESIDUAL], p.signals[i, MINUS_RESIDUAL] = residual, -residual
    if input_paths(columns):
        _simulate(p, columns)
    p.position[0] += 1
    p.age[0] += 1


def _forget_state(p: Pass, columns: Columns) -> None:
    """The pulses come first in the factor, so to empty their rows leaves the others exact."""
    f, p.age[0] = p.factor, 0
    for n in range(columns.pulses):
        clear(f.U[n])
        f.U[n, n] = 1.0
        f.d[n] = f.d_max[n] = f.column_scale[n] = 0.0
    for i in range(len(p.rows)):
        for lag in range(p.psi.shape[1]):
            p.signals[i, lag * (MINUS_W + input_paths(columns)) + PULSE] = 0.0
            clear(p.filtered[i, lag, : columns.first_x])
            clear(p.psi[i, lag, : columns.first_x])


def _gather(p: Pass, columns: Columns, store: RowStore, k: int, i: int) -> None:
    """Move output i's histories on by a sample, and put row k's signals in front."""
    signals, width, depth = p.signals[i], MINUS_W + input_paths(columns), p.psi.shape[1]
    for n in range(width * depth - 1, width - 1, -1):
        signals[n] = signals[n - width]
    for lag in range(depth - 1, 0, -1):
        for n in range(p.psi.shape[2]):
            p.filtered[i, lag, n], p.psi[i, lag, n] = (
                p.filtered[i, lag - 1, n],
                p.psi[i, lag - 1, n],
            )
    signals[PULSE] = p.age[0] == 0
    for n in range(store.x.shape[1]):
        signals[width * depth + n] = store.x[k, n]
    signals[-1] = store.y[k, i]


def _filter(p: Pass, columns: Columns, i: int) -> None:
    filtered, psi, bounds = p.filtered[i], p.psi[i], columns.bounds
    for n in range(filtered.shape[1]):
        value, k = p.signals[i, columns.signal[n]], columns.denominator[n]
        if k >= 0:
            for lag in range(1, order(columns, k) + 1):
                value -= p.theta[bounds[k] + lag - 1] * filtered[lag, n]
        elif math.isnan(value):  # a missing y, whose disturbance is taken to be the last one
            value = (
                linear_output(columns, p.theta, filtered[0], i) - p.signals[i, MINUS_DISTURBANCE]
            )
        filtered[0, n] = value = value if abs(value) > TINY else 0.0
        if k != OF_C and k != OF_D:
            for lag in range(1, order(columns, OF_D) + 1):
                value += p.theta[bounds[OF_D] + lag - 1] * filtered[lag, n]
            for lag in range(1, order(columns, OF_C) + 1):
                value -= p.theta[bounds[OF_C] + lag - 1] * psi[lag, n]
        psi[0, n] = value if abs(value) > TINY else 0.0


def _regress(p: Pass, columns: Columns, i: int) -> float:
    """Add output i's row to the factor, and return its residual after the linear columns."""
    f, row, weight = p.factor, p.row, p.noise[0] / p.noise[i] if p.noise[i] > 0.0 else 1.0
    clear(row)
    for n in range(p.psi.shape[2]):
        row[columns.place[i, n]] = p.psi[i, 0, n]
    update_column_scales(f, row, 1.0)
    f.W[0] += 1.0
    left = rotate(f, row, 1.0, weight, 0, columns.linear)
    residual = row[f.n] * math.sqrt(left / weight)
    _follow_slowness(p, columns, i, math.sqrt(rotate(f, row, 1.0, left, columns.linear, f.n)))
    return float(residual)


def _follow_slowness(p: Pass, columns: Columns, i: int, root_weight: float) -> None:
    for n in range(columns.pulses, columns.estimated):
        x = root_weight * p.row[n]
        slow = x + p.colour[0] * (p.slow[i, n] - x)
        p.slow[i, n] = slow = slow if abs(slow) > TINY else 0.0
        p.energy[0, n] += x * x
        p.energy[1, n] += slow * slow


def _add_residual(p: Pass, i: int, residual: float, y: float) -> None:
    p.rows[i] += 1.0
    p.cost[i] += residual * residual
    p.power[i] += y * y
    p.products[i] += residual * p.signals[i, RESIDUAL]
    pole = p.rows[i] / (p.rows[i] + COLOUR_ROWS)
    p.smoothed[i] = pole * p.smoothed[i] + math.sqrt(1.0 - pole * pole) * residual
    p.smooth_cost[i] += squared(p.smoothed[i])


def solve_linear(f: UDFactor, columns: Columns, count: int, theta: Vector) -> float:
    """Solve for the first `count` parameters, and return the sum of squares that they explain.

    The other linear parameters stay as they are, and so does any that is undetermined.
    """
    explained = 0.0
    for n in range(count - 1, -1, -1):
        if f.d_max[n] > 0.0:
            z = f.U[n, f.n] - dot(theta[count : columns.linear], f.U[n, count:])
            theta[n] = z - dot(theta[n + 1 : count], f.U[n, n + 1 :])
            explained += f.d[n] * z * z
        elif n < columns.pulses:
            theta[n] = 0.0
    return explained


def linear_output(columns: Columns, theta: Vector, values: Vector, i: int) -> float:
    """Multiply output i's linear columns by their parameters."""
    total = 0.0
    for n in range(columns.first_c):
        total += theta[columns.place[i, n]] * values[n]
    return total


def path_output(columns: Columns, theta: Vector, values: Vector, j: int) -> float:
    """Multiply the linear columns that pass through input j's F by their parameters."""
    total = 0.0
    for n in range(len(values)):
        total += theta[n] * values[n] if columns.denominator[n] == OF_F + j else 0.0
    return total


def _simulate(p: Pass, columns: Columns) -> None:
    """Work out each w and the disturbance, which the next rows' gradients need."""
    signals, filtered, paths = p.signals[0], p.filtered[0, 0], input_paths(columns)
    explained = solve_linear(p.factor, columns, columns.pulses, p.theta)
    if not explained > CLEAR * p.noise[0] > 0.0:
        clear(p.theta[: columns.pulses])  # or w would follow the noise
    # Similar poles leave the paths' initial states ill determined, so they share the sum.
    transient = 0.0
    for j in range(paths):
        transient += path_output(columns, p.theta, filtered[: columns.pulses], j)
    if p.age[0] <= columns.pulses + order(columns, OF_D):  # from so few rows it may be wild
        first = columns.pulses
        limit = abs(filtered[-1] - dot(p.theta[first : columns.linear], filtered[first:]))
        transient = min(max(transient, -limit), limit)
    for j in range(paths):
        own = path_output(columns, p.theta, filtered[: columns.pulses], j)
        w = path_output(columns, p.theta, filtered[: columns.linear], j) - own + transient / paths
        signals[MINUS_W + j] = -w
    signals[MINUS_DISTURBANCE] = linear_output(columns, p.theta, filtered, 0) - filtered[-1]


def is_stale(p: Pass, columns: Columns) -> bool:
    """Tell whether w was simulated with no B, or one that the rows reject. That spoils psi."""
    if not input_paths(columns):
        return False
    f, excess, has_b = p.factor, 0.0, False
    for n in range(columns.pulses, columns.linear):
        excess += f.d[n] * squared(f.U[n, f.n] - dot(p.theta[n : columns.linear], f.U[n, n:]))
        has_b |= p.theta[n] != 0.0
    return not has_b or excess > CLEAR * noise_variance(p, columns, 0) * inflation(p)


def noise_variance(p: Pass, columns: Columns, i: int) -> float:
    freedom = max(p.rows[i] - columns.estimated / len(p.rows), 1.0)
    return float(max(p.cost[i], MIN_NOISE * p.power[i], TINY * TINY) / freedom)


def slow_share(p: Pass, n: int) -> float:
    """Give the share of the inflation that falls on column n, which is less for a fast one."""
    return float(p.energy[1, n] / p.energy[0, n]) if p.energy[0, n] else 1.0


def noise_model_inflation(p: Pass, columns: Columns) -> float:
    """Fitting the initial state of many short segments biases C and D. Allow for that."""
    return float(1.0 + squared(columns.first_x * (p.segments[0] - 1)) / max(p.rows[0], 1.0))


def inflation(p: Pass) -> float:
    """Say by how much the colour of the residuals raises the variance of a slow estimate.

    The first figure is exact for AR(1) noise. The second also finds a drift beneath white noise.
    """
    largest = 1.0
    for i in range(len(p.rows)):
        if p.cost[i] > MIN_NOISE * p.power[i]:
            r = min(p.products[i] / p.cost[i], p.rows[i] / (p.rows[i] + COLOUR_ROWS / 10))
            largest = max(largest, (1.0 + r) / (1.0 - r), p.smooth_cost[i] / p.cost[i])
    return largest
