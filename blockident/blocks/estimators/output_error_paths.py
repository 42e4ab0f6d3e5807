"""The simulated outputs w = B/F u of output-error models, and the operating point of those.

With a large offset on u, every change of B or F would start a transient of that size in w. So a
model with an intercept is estimated as y - y0 = B/F (u - u0) + c, about its first samples, and the
intercept that is reported is c + y0 - B(1)/F(1) u0. This is our own, as is the treatment of gaps.

Across a gap, an input is held at its last value. The rows that follow count for little until the
error that this may have left in w has faded.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.regression import Regression, publish
from blockident.blocks.estimators.rpem_predictor import (
    LOST_RESIDUAL,
    PredictorState,
    gap_variance,
    plant_coefficients,
    propagate_gap,
)
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector, Work
from blockident.numerics.missing import or_missing, or_zero
from blockident.numerics.vectors import clear
from blockident.structures.polynomial import PolynomialStructure

MOVE_ROWS = 256  # the memory of an input's usual move
LARGEST_MISS = 1e8  # standard deviations of the noise
SPIKE_RATIO = 10.0  # times the output and the last w: such a w came from a spike in u


class InputPaths(NamedTuple):
    input: Const[Counts]  # for each entry of x, the input whose path it belongs to, or -1
    first_f: Const[Counts]  # where in x each input's f begin, and where the last ones end
    has_offsets: int  # the signals are far from zero, so a restart is from the steady state
    gap_response: Matrix
    held: Vector  # x, with the last value in place of a missing one
    gap_length: Counts  # of each input
    usual_move: Vector  # the mean size of each input's change in a sample
    miss: Work[Vector]  # how far w may be out, after a gap that has just ended
    origin: Vector  # the operating point: y0, then u0 for each input
    has_origin: Vector  # whether each of those is known; empty for a model that is not centred
    w: Work[Vector]


def new_paths(structure: PolynomialStructure, is_centred: bool) -> InputPaths:
    nf, plant = structure.orders.nf, plant_coefficients(structure)
    inputs, depth = len(nf), max(nf, default=0)
    return InputPaths(
        input=np.array([c.source if nf and c.source is not None else -1 for c in plant]),
        first_f=np.cumsum([sum(c.letter in "ab" for c in plant), *nf]),
        has_offsets=structure.intercept and not is_centred,
        gap_response=np.zeros((inputs, depth)),
        held=np.full(len(plant), np.nan),
        gap_length=np.zeros(inputs, dtype=int),
        usual_move=np.zeros(inputs),
        miss=np.zeros(inputs),
        origin=np.zeros(1 + inputs),
        has_origin=np.zeros((1 + inputs) * is_centred),
        w=np.zeros(inputs),
    )


def hold_inputs(p: PredictorState, paths: InputPaths) -> None:
    for n in range(len(paths.input)):
        j = paths.input[n]
        is_newest_lag = j >= 0 and n < paths.first_f[0] and (n == 0 or paths.input[n - 1] != j)
        if is_newest_lag and not math.isnan(paths.held[n]):
            _follow_input(p, paths, j, abs(p.x[0, n] - paths.held[n]))
        if j >= 0 and math.isnan(p.x[0, n]):
            p.filtered_x[0, n] = or_zero(paths.held[n])
        else:
            paths.held[n] = p.x[0, n]


def _follow_input(p: PredictorState, paths: InputPaths, j: int, move: float) -> None:
    """Count a gap in input j and, at its end, bound the error that holding the input has made."""
    paths.miss[j], gap = 0.0, paths.gap_length[j]
    if math.isnan(move):
        paths.gap_length[j] += 1
        return
    for n in range(paths.first_f[0] if gap else 0):
        if paths.input[n] == j:
            paths.miss[j] += abs(p.plant[0, n]) * gap * (move + gap * paths.usual_move[j])
    paths.gap_length[j] = 0
    paths.usual_move[j] += (move - paths.usual_move[j]) / MOVE_ROWS


def filter_gradient(p: PredictorState, paths: InputPaths) -> float:
    """Filter x by 1/F, and return the variance that gaps have left in the prediction."""
    for n in range(len(paths.input)):
        j = paths.input[n]
        if j >= 0:
            for lag in range(paths.first_f[j + 1] - paths.first_f[j]):
                f = p.plant[0, paths.first_f[j] + lag]
                p.filtered_x[0, n] -= f * p.filtered_x[lag + 1, n]
    gap = 0.0
    for path in range(len(paths.w)):
        gap += gap_variance(paths.gap_response[path])
    return gap


def set_past_output(
    p: PredictorState, first: int, nf: int, lag: int, minus_w: float, lags: Matrix, column: int
) -> None:
    """Change one lag of a path's -w in its column of `lags`, and in x from `first` on."""
    if lag < nf:
        lags[lag, column] = minus_w
    for row in range(max(lag - nf, 0), min(lag, len(p.x))):
        p.x[row, first + lag - 1 - row] = minus_w


def correct_paths(p: PredictorState, paths: InputPaths, lags: Matrix) -> None:
    """Make the past of each w that of the new parameters, as `correct_residuals` does for e."""
    for j in range(len(paths.w)):
        first, nf = paths.first_f[j], paths.first_f[j + 1] - paths.first_f[j]
        for lag in range(1, len(p.x) + nf if nf else 0):
            change = 0.0
            for n in range(len(paths.input)):
                change += p.filtered_x[lag, n] * p.change[0, n] if paths.input[n] == j else 0.0
            row = max(lag - nf, 0)
            minus_w = p.x[row, first + lag - 1 - row] - change
            set_past_output(p, first, nf, lag, minus_w, lags, 1 + len(paths.w) + j)


def simulate_paths(
    p: PredictorState, paths: InputPaths, lags: Matrix, noise: float, waiting: bool, rejected: bool
) -> None:
    """Simulate each w with the new estimate. One that is lost starts again from the measurement."""
    w, x, unexplained = paths.w, paths.held, p.y[0, 0]
    minus_w = lags[0, 1 + len(w) :]  # after y and the inputs
    clear(w)
    for n in range(len(x)):
        if paths.input[n] >= 0:
            w[paths.input[n]] += p.plant[0, n] * (x[n] if n < paths.first_f[0] else p.x[0, n])
        else:
            unexplained -= p.plant[0, n] * x[n]
    restarted = -1
    for j in range(len(w)):
        last, first, end = -minus_w[j], paths.first_f[j], paths.first_f[j + 1]
        spiked = rejected and abs(w[j]) > SPIKE_RATIO * (abs(p.y[0, 0]) + abs(last))
        lost = waiting or spiked or math.isnan(w[j])
        if lost:
            w[j], restarted = _restart(p, paths, j, last), j
            w[j] = last if spiked else w[j]
        unexplained -= w[j]
        response = paths.gap_response[j, : end - first]
        propagate_gap(response, p.plant[0, first:end], lost)
        if paths.miss[j] > 0.0 and len(response):
            miss = min(paths.miss[j] / math.sqrt(LOST_RESIDUAL * noise), LARGEST_MISS)
            response[0] += math.copysign(miss, response[0])
    if restarted >= 0:
        w[restarted] += or_zero(unexplained)
    for j in range(len(w)):
        minus_w[j] = -w[j]


def _denominator_gain(p: PredictorState, paths: InputPaths, j: int) -> float:
    """Give F(1) for input j."""
    F = 1.0
    for n in range(paths.first_f[j], paths.first_f[j + 1]):
        F += p.plant[0, n]
    return F


def _restart(p: PredictorState, paths: InputPaths, j: int, last: float) -> float:
    """Set the gradient of path j at rest, and return the best guess at its w."""
    F, driven = _denominator_gain(p, paths, j), 0.0
    for n in range(len(paths.input)):
        if paths.input[n] == j:
            p.filtered_x[0, n] = or_zero(p.x[0, n]) / F if paths.has_offsets else 0.0
            driven += p.plant[0, n] * p.x[0, n] if n < paths.first_f[0] else 0.0
    return driven / F if paths.has_offsets and not math.isnan(driven) else last


def find_origin(paths: InputPaths, u: Vector, y: Vector) -> None:
    for j in range(len(paths.has_origin)):
        value = or_missing(u[j - 1] if j else y[0])
        if not (paths.has_origin[j] or math.isnan(value)):
            paths.origin[j], paths.has_origin[j] = value, True


def centre_inputs(p: PredictorState, paths: InputPaths) -> None:
    if len(paths.has_origin):
        for n in range(paths.first_f[0]):
            p.x[0, n] -= paths.origin[1 + paths.input[n]]
            p.filtered_x[0, n] = or_zero(p.x[0, n])


def publish_centred(
    regression: Regression,
    predictor: PredictorState,
    paths: InputPaths,
    parameters: Vector,
    samples: Vector,
    normalized_error: Vector,
    valid: Vector,
    jacobian: Matrix,
) -> None:
    """Write the outputs with the reported intercept, and its gradient into the Jacobian."""
    publish(regression, parameters, samples, normalized_error, valid)
    parameters[-1] += paths.origin[0]
    for j in range(len(paths.w)):
        B, F, u = 0.0, _denominator_gain(predictor, paths, j), paths.origin[1 + j]
        for n in range(paths.first_f[0]):
            if paths.input[n] == j:
                B += predictor.plant[0, n]
                jacobian[-1, predictor.slots[0, n]] = -u / F
        for n in range(paths.first_f[j], paths.first_f[j + 1]):
            jacobian[-1, predictor.slots[0, n]] = u * B / (F * F)
        parameters[-1] -= u * B / F
