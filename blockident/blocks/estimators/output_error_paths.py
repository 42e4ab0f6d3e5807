"""The simulated outputs w = B/F u of output-error models, and our own three safeguards for them.

The start. The output error has local minima, above all for lightly damped plants, and the equation
error has none. So a run starts as ARX and turns into output error: the past of w is moved towards
the measurement, which makes the predictor's poles those of F times a contraction.

The operating point. With a large offset on u, every change of B or F would start a transient of
that size in w. So a model with an intercept is estimated as y - y0 = B/F (u - u0) + c, about the
means of its first samples, and the intercept that is reported is c + y0 - B(1)/F(1) u0.

Inputs at rest. The gradient is simulated with the estimate, so the estimate's own jitter looks
like excitation, and a long rest would teach it nonsense. Only the inputs can tell the two apart.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.least_squares import Information
from blockident.blocks.estimators.regression import Regression, publish
from blockident.blocks.estimators.rpem_predictor import (
    PredictorState,
    gap_variance,
    plant_coefficients,
    propagate_gap,
)
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector, Work
from blockident.numerics.missing import or_missing, or_zero
from blockident.numerics.vectors import clear, push_one
from blockident.structures.polynomial import PolynomialStructure

SPIKE_RATIO = 10.0  # times the output and the last w: such a w came from a spike in u
MEAN_SAMPLES = 200
REST_MEMORIES = 2.0  # of the forgetting: how long a movement may take to die away
SLIGHT = 0.05  # of the largest move. More counts even where the estimate has no gain yet


class InputPaths(NamedTuple):
    input: Const[Counts]  # for each entry of x, the input whose path it belongs to, or -1
    first_f: Const[Counts]  # where in x each input's f begin, and where the last ones end
    has_offsets: int  # the signals are far from zero, so a restart is from the steady state
    e: Vector  # the past of y less all w and the intercept
    gap_response: Matrix
    mean: Vector  # the operating point: y0, then u0 for each input
    mean_samples: Vector  # behind each of those; empty for a model that is not centred
    last_level: Vector  # each input, when it last moved
    largest_move: Vector
    rest_length: Counts  # samples since any input moved
    w: Work[Vector]


def new_paths(structure: PolynomialStructure, is_centred: bool) -> InputPaths:
    nf, plant = structure.orders.nf, plant_coefficients(structure)
    inputs, depth = len(nf), max(nf, default=0)
    return InputPaths(
        input=np.array([c.source if nf and c.source is not None else -1 for c in plant]),
        first_f=np.cumsum([sum(c.letter in "ab" for c in plant), *nf]),
        has_offsets=structure.intercept and not is_centred,
        e=np.zeros(depth),
        gap_response=np.zeros((inputs, depth)),
        mean=np.zeros(1 + inputs),
        mean_samples=np.zeros((1 + inputs) * is_centred),
        last_level=np.full(inputs, np.nan),
        largest_move=np.zeros(inputs),
        rest_length=np.zeros(1, dtype=int),
        w=np.zeros(inputs),
    )


def filter_gradient(p: PredictorState, paths: InputPaths, contraction: float) -> float:
    """Correct the past of w in x, and filter x by 1/F. Return the variance that gaps have left."""
    x, inputs, gap = p.x[0], len(paths.w), 0.0
    for j in range(inputs):
        power = 1.0
        for lag in range(paths.first_f[j + 1] - paths.first_f[j]):
            n, power = paths.first_f[j] + lag, power * contraction
            x[n] -= (1.0 - power) * paths.e[lag] / inputs
            p.filtered_x[0, n] = or_zero(x[n])
        gap += gap_variance(paths.gap_response[j])
    for n in range(len(x)):
        j, power = paths.input[n], 1.0
        if j >= 0:
            for lag in range(paths.first_f[j + 1] - paths.first_f[j]):
                power *= contraction
                f = power * p.plant[0, paths.first_f[j] + lag]
                p.filtered_x[0, n] -= f * p.filtered_x[lag + 1, n]
    return gap


def simulate_paths(
    p: PredictorState, paths: InputPaths, lags: Matrix, waiting: bool, rejected: bool
) -> None:
    """Simulate each w with the new estimate. One that is lost starts again from the measurement."""
    w, x, unexplained = paths.w, p.x[0], p.y[0, 0]
    minus_w = lags[0, 1 + len(w) :]  # after y and the inputs
    clear(w)
    for n in range(len(x)):
        if paths.input[n] >= 0:
            w[paths.input[n]] += p.plant[0, n] * x[n]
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
        propagate_gap(paths.gap_response[j, : end - first], p.plant[0, first:end], lost)
    if restarted >= 0:
        w[restarted], unexplained = w[restarted] + or_zero(unexplained), 0.0
    push_one(paths.e, 0.0 if rejected else or_zero(unexplained))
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


def update_means(paths: InputPaths, u: Vector, y: Vector) -> None:
    for j in range(len(paths.mean_samples)):
        value = or_missing(u[j - 1] if j else y[0])
        if paths.mean_samples[j] < MEAN_SAMPLES and not math.isnan(value):
            paths.mean_samples[j] += 1.0
            paths.mean[j] += (value - paths.mean[j]) / paths.mean_samples[j]


def centre_inputs(p: PredictorState, paths: InputPaths) -> None:
    if len(paths.mean_samples):
        for n in range(paths.first_f[0]):
            p.x[0, n] -= paths.mean[1 + paths.input[n]]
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
    parameters[-1] += paths.mean[0]
    for j in range(len(paths.w)):
        B, F, u = 0.0, _denominator_gain(predictor, paths, j), paths.mean[1 + j]
        for n in range(paths.first_f[0]):
            if paths.input[n] == j:
                B += predictor.plant[0, n]
                jacobian[-1, predictor.slots[0, n]] = -u / F
        for n in range(paths.first_f[j], paths.first_f[j + 1]):
            jacobian[-1, predictor.slots[0, n]] = u * B / (F * F)
        parameters[-1] -= u * B / F


def watch_inputs(
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    paths: InputPaths,
    u: Vector,
    usual_forgetting: float,
    inputs_at_rest: Counts,
) -> None:
    """An input has moved once that could show in the output, above the noise."""
    factor, largest = information.factor, paths.largest_move
    noise = math.sqrt(factor.J[0] / factor.W[0]) if factor.W[0] > 0.0 else 0.0
    paths.rest_length[0] += 1
    for j in range(len(u)):
        move = abs(or_missing(u[j]) - paths.last_level[j])
        if math.isnan(paths.last_level[j]):
            paths.last_level[j] = or_missing(u[j])
        elif move * _gain_bound(predictor, paths, j) > noise or move > SLIGHT * largest[j]:
            paths.last_level[j], largest[j] = u[j], max(largest[j], move)
            paths.rest_length[0] = 0
    lam = min(usual_forgetting, regression.max_forgetting[0])
    inputs_at_rest[0] = paths.rest_length[0] * (1.0 - lam) > REST_MEMORIES


def _gain_bound(p: PredictorState, paths: InputPaths, j: int) -> float:
    B = 0.0
    for n in range(paths.first_f[0]):
        B += abs(p.plant[0, n]) if paths.input[n] == j else 0.0
    return B / min(abs(_denominator_gain(p, paths, j)), 1.0)
