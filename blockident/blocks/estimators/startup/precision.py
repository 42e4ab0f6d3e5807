"""How well the start-up's estimate is known, by the delta method on its factor.

A polynomial is judged by its values at real z from 2 down to nearly 1. For B / F, those are the
Laplace transform of the response, at time scales from one sample to ten times the data's length.
"""

import math

from blockident.blocks.estimators.startup.columns import OF_F, Columns, input_paths
from blockident.blocks.estimators.startup.regression_pass import Pass, inflation, noise_variance
from blockident.blocks.estimators.startup.store import RowStore
from blockident.numerics.kernel_types import Vector
from blockident.numerics.ud_factor import variance_along
from blockident.numerics.vectors import clear, squared

LEFT_OVER = 0.01  # of the peak of a response to the initial state
HORIZON = 10.0  # times the rows
# The standard error of a polynomial at z = 1, over its value there, that counts as small.
PLANT_ERROR, NOISE_MODEL_ERROR = 0.03, 0.4


def response_error(p: Pass, columns: Columns, store: RowStore, theta: Vector) -> float:
    """Give the standard error of the response to the inputs, over its size, at the worst output."""
    worst, inputs = 0.0, 0
    for c in range(len(columns.source)):
        inputs = max(inputs, columns.source[c] + 1)
    for i in range(len(p.rows) if inputs else 0):
        size, variance, samples = 0.0, 0.0, HORIZON * p.rows[i]
        while samples >= 1.0:
            squares = variances = 0.0
            for j in range(inputs):
                squares += squared(_gain(columns, store, theta, i, j, 1.0 + 1.0 / samples, p.row))
                variances += _variance(p, columns, p.row)
            size, variance = max(size, squares), max(variance, variances)
            samples /= HORIZON
        worst = max(worst, math.sqrt(variance / size) if size > 0.0 else math.inf)
    return worst


def _gain(
    columns: Columns, store: RowStore, theta: Vector, i: int, j: int, z: float, gradient: Vector
) -> float:
    """Give output i's response to the range of input j, and write its gradient."""
    clear(gradient)
    first = columns.pulses + i * len(columns.source)
    low = high = first  # where the denominator lies: F, or else the output's own part of A
    if input_paths(columns):
        low, high = columns.bounds[OF_F + j], columns.bounds[OF_F + j + 1]
    for n in range(len(columns.source)):
        if store.lagged_output[n] == i:
            low, high = low if high > low else first + n, first + n + 1
    denominator, gain, term = _value(theta, low, high, z, gradient), 0.0, 0.0
    for n in range(len(columns.source)):
        if columns.source[n] == j:
            # An input that has been constant has made one step, from zero.
            size = store.high[n] - store.low[n] if store.high[n] > store.low[n] else store.high[n]
            gradient[first + n] = term = term / z if term else size / denominator
            gain += term * theta[first + n]
    for n in range(low, high):
        gradient[n] *= -gain / denominator
    return float(gain)


def is_nearly_linear(p: Pass, columns: Columns) -> bool:
    """Tell whether C, D and each F are known so well that to linearise about them loses little."""
    for k in range(len(columns.bounds) - 1):
        clear(p.row)
        value = _value(p.theta, columns.bounds[k], columns.bounds[k + 1], 1.0, p.row)
        limit = value * (PLANT_ERROR if k >= OF_F else NOISE_MODEL_ERROR)
        if not _variance(p, columns, p.row) < limit * limit:
            return False
    return is_determined(p, columns)


def is_determined(p: Pass, columns: Columns) -> bool:
    undetermined = 0
    for n in range(columns.pulses, columns.estimated):
        undetermined += p.factor.d_max[n] == 0.0
    return undetermined == 0


def start_has_faded(p: Pass, columns: Columns) -> bool:
    """Tell whether the initial state has died away, as the recursion cannot estimate it."""
    has_faded = True
    for n in range(columns.first_x):
        for lag in range(p.psi.shape[1]):
            has_faded &= abs(p.psi[0, lag, n]) <= LEFT_OVER * p.factor.column_scale[n]
    return has_faded


def _value(theta: Vector, first: int, end: int, z: float, gradient: Vector) -> float:
    value, power = 1.0, 1.0
    for n in range(first, end):
        power /= z
        value, gradient[n] = value + theta[n] * power, power
    return value


def _variance(p: Pass, columns: Columns, gradient: Vector) -> float:
    unit = variance_along(p.factor, gradient, columns.pulses, columns.estimated)
    return unit * noise_variance(p, columns, 0) * inflation(p)
