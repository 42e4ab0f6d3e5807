"""The Kalman filter in square-root form, whatever its model.

The estimate z holds the states and then the unknown parameters, with the covariance P = L L'. A
model takes `points`, whose first row is z and whose others are the columns of L. So it gives a
mean, and a root of the covariance of its result: F L for the next states, and H L for the outputs.
Each update is then one triangularisation, as in Kailath, Sayed and Hassibi (2000), "Linear
Estimation":

    predict    [F L, root of Q]  ->  L

    correct    [H L, root of R]  ->  [root of S,    0]
               [L,   0        ]      [K root of S,  L]
"""

import math
from typing import Any, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.estimators.regression import is_on
from blockident.numerics.kernel_types import Const, Halt, Matrix, Vector, Work
from blockident.numerics.missing import all_usable, is_usable, or_missing
from blockident.numerics.square_root import read_square, triangularise
from blockident.numerics.vectors import clear, clip, copy, dot, squared

MEMORY = 100.0  # readings, over which the innovations are compared with their expected size
SURPRISING = 2.0  # times the expected mean square
NEAR = 1e-6  # of a variance: an estimate comes no nearer to a bound than that
UNGATED = 10.0  # readings, before any is taken for an outlier
FAR_OFF = 9.0  # times the variance of an innovation
LOST = (
    "the filter diverged. Check the equations, give first values nearer the truth, or give the "
    "parameters bounds."
)


class Belief(NamedTuple):
    """The estimate, and all else that a reset restores."""

    mean: Vector
    root: Matrix
    readings: Vector  # the count for each sensor
    surprise: Vector  # the recent mean square of each one's innovations, over its expected value
    gate: Vector  # the same, but a reading that is rejected raises it by only so much
    last: Vector  # the last reading that was taken


class Sensors(NamedTuple):
    noise_root: Const[Matrix]
    is_guessed: Const[Vector]  # for each variable, whether its first deviation was only assumed
    threshold: float  # of the outliers
    outputs: Work[Matrix]  # the model's outputs at the points
    joint: Work[Matrix]  # the sensors' rows, and then those of z
    factor: Work[Matrix]
    whitened: Work[Vector]  # the innovations
    before: Work[Vector]  # the mean


class Motion(NamedTuple):
    noise_root: Const[Matrix]
    first_mean: Const[Vector]
    first_root: Const[Matrix]
    held_inputs: Vector
    gap: Vector  # the samples for which an input has been missing
    travel: Vector  # the recent mean square of each variable's change in a sample
    joint: Work[Matrix]
    widened: Work[Matrix]


class Limits(NamedTuple):
    lower: Const[Vector]
    upper: Const[Vector]


class Design(NamedTuple):
    """A filter's model in numbers. Its variables are the states and then the parameters."""

    states: tuple[str, ...]
    parameters: tuple[str, ...]
    mean: Floats
    root: Floats  # of the first covariance
    is_guessed: Floats
    process_root: Floats
    sensor_root: Floats
    limits: Limits
    inputs: int  # the channels that move the states
    points: int

    def memory(self, threshold: float) -> dict[str, Any]:
        n, m, points = len(self.mean), len(self.sensor_root), self.points
        process_root = self.process_root[:, self.process_root.any(axis=0)]
        sensing: Any = (points, m), (m + n, points - 1 + m), (m + n, m + n), m, n
        moving: Any = 1, n, (n, points - 1 + process_root.shape[1]), (n, 2 * n)
        return {
            "belief": Belief(
                self.mean, self.root, np.zeros(m), np.ones(m), np.ones(m), np.zeros(m)
            ),
            "corrected_root": self.root,
            "limits": self.limits,
            "points": np.zeros((points, n)),
            "sensors": Sensors(
                self.sensor_root, self.is_guessed, threshold, *map(np.zeros, sensing)
            ),
            "motion": Motion(
                process_root,
                self.mean,
                self.root,
                np.full(self.inputs, np.nan),
                *map(np.zeros, moving),
            ),
        }


def place_tangents(belief: Belief, points: Work[Matrix]) -> None:
    copy(belief.mean, points[0])
    for j in range(len(belief.mean)):
        for i in range(len(belief.mean)):
            points[1 + j, i] = belief.root[i, j]


def publish_prediction(sensors: Sensors, prediction: Vector) -> None:
    copy(sensors.outputs[0], prediction)


def correct(
    belief: Belief,
    sensors: Sensors,
    limits: Limits,
    y: Vector,
    enable: Vector,
    error: Vector,
    normalized_error: Vector,
    rejected: Vector,
) -> None:
    """Take this sample's readings. A sensor that has none gets a row of zeros."""
    s, columns, count, early_miss = sensors, len(sensors.outputs) - 1, 0, 0.0
    for i in range(len(y)):
        error[i] = or_missing(y[i] - s.outputs[0, i])
        for j in range(columns):
            s.joint[i, j] = s.outputs[1 + j, i]
        copy(s.noise_root[i], s.joint[i, columns:])
        variance, noise = dot(s.joint[i], s.joint[i]), dot(s.noise_root[i], s.noise_root[i])
        normalized_error[i] = error[i] * math.sqrt(noise / variance)
        square, is_read = squared(error[i]) / variance, is_usable(error[i]) and is_on(enable)
        # Where it is the prediction that has leapt, the filter needs the reading more than ever.
        has_leapt = abs(y[i] - belief.last[i]) > abs(s.outputs[0, i] - belief.last[i])
        rejected[i] = is_read and _is_outlier(
            belief, i, square, s.threshold if has_leapt else math.inf
        )
        if is_read and not rejected[i]:
            belief.readings[i], count = belief.readings[i] + 1.0, count + 1
            belief.last[i] = y[i]
            if square > FAR_OFF and belief.readings[i] <= 3.0 * dot(s.is_guessed, s.is_guessed):
                early_miss = max(early_miss, math.sqrt(square))
            else:
                belief.surprise[i] += (square - belief.surprise[i]) / MEMORY
        else:
            clear(s.joint[i])
    if early_miss > 0.0:
        _doubt_first_states(belief, s.is_guessed, early_miss)
    elif count > 0:
        copy(belief.mean, s.before)
        _condition(belief, s, error)
        _keep_within(limits, s.before, belief)


def _is_outlier(belief: Belief, i: int, square: float, threshold: float) -> bool:
    """Each rejection widens the limit, so a spike is passed over and a real jump is soon let in."""
    limit = threshold * threshold * max(belief.gate[i], 1.0)
    is_outlier = square > limit and belief.readings[i] >= UNGATED
    belief.gate[i] += ((limit if is_outlier else square) - belief.gate[i]) / MEMORY
    return bool(is_outlier)


def _doubt_first_states(belief: Belief, is_guessed: Vector, miss: float) -> None:
    """Put a large miss in the first readings down to the states, and not to the parameters."""
    for i in range(len(is_guessed)):
        for j in range(len(is_guessed) * (is_guessed[i] > 0.0)):
            belief.root[i, j] *= miss


def _condition(belief: Belief, s: Sensors, error: Vector) -> None:
    m, n = len(error), len(belief.mean)
    for i in range(n):
        clear(s.joint[m + i])
        copy(belief.root[i], s.joint[m + i, :n])
    triangularise(s.joint, s.factor)
    for i in range(m):
        unexplained = error[i] - dot(s.whitened[:i], s.factor[i])
        s.whitened[i] = unexplained / s.factor[i, i] if s.factor[i, i] > 0.0 else 0.0
    for i in range(n):
        belief.mean[i] += dot(s.whitened, s.factor[m + i])
        copy(s.factor[m + i, m:], belief.root[i])


def _keep_within(limits: Limits, before: Vector, belief: Belief) -> None:
    """Stop a variable halfway to a bound that it would cross, and move the others to suit.

    It then never lands on the bound, where an equation may well divide by zero.
    """
    z, L = belief.mean, belief.root
    for i in range(len(z)):
        if z[i] < limits.lower[i] or z[i] > limits.upper[i]:
            target = _halfway(limits, belief, i, before[i])
            pull = (target - z[i]) / dot(L[i], L[i])
            for k in range(len(z)):
                z[k] += pull * dot(L[k], L[i])
            z[i] = target
    for i in range(len(z)):
        if z[i] < limits.lower[i] or z[i] > limits.upper[i]:
            z[i] = _halfway(limits, belief, i, before[i])


def _halfway(limits: Limits, belief: Belief, i: int, before: float) -> float:
    room = clip(belief.mean[i], limits.lower[i], limits.upper[i]) - before
    is_near = squared(room) < NEAR * dot(belief.root[i], belief.root[i])
    return before if is_near else before + 0.5 * room


def publish(belief: Belief, corrected_root: Matrix, samples: Vector, valid: Vector) -> None:
    copy(belief.readings, samples)
    for i in range(len(valid)):
        valid[i] = belief.readings[i] > 0.0 and belief.surprise[i] < SURPRISING
    for i in range(len(corrected_root)):
        copy(belief.root[i], corrected_root[i])


def publish_states(belief: Belief, states: Vector) -> None:
    copy(belief.mean, states)


def publish_parameters(belief: Belief, parameters: Vector) -> None:
    copy(belief.mean[len(belief.mean) - len(parameters) :], parameters)


def read_state_stderr(corrected_root: Matrix, state_stderr: Vector) -> None:
    _read_deviations(corrected_root, state_stderr)


def read_stderr(corrected_root: Matrix, stderr: Vector) -> None:
    _read_deviations(corrected_root[len(corrected_root) - len(stderr) :], stderr)


def _read_deviations(rows: Matrix, deviations: Vector) -> None:
    for i in range(len(deviations)):
        deviations[i] = math.sqrt(dot(rows[i], rows[i]))


def read_state_covariance(corrected_root: Matrix, state_covariance: Matrix) -> None:
    read_square(corrected_root, 0, state_covariance)


def read_covariance(corrected_root: Matrix, covariance: Matrix) -> None:
    read_square(corrected_root, len(corrected_root) - len(covariance), covariance)


PUBLISHERS = {
    "states": (publish_states, read_state_stderr, read_state_covariance),
    "parameters": (publish_parameters, read_stderr, read_covariance),
}


def hold_inputs(motion: Motion, u: Vector) -> None:
    """An input that is missing keeps its last value."""
    is_whole = True
    for i in range(len(motion.held_inputs)):
        is_whole &= is_usable(u[i])
        motion.held_inputs[i] = u[i] if is_usable(u[i]) else motion.held_inputs[i]
    motion.gap[0] = 0.0 if is_whole else motion.gap[0] + 1.0


def predict(belief: Belief, motion: Motion, limits: Limits, points: Work[Matrix]) -> None:
    """Take the moved points for the estimate at the next sample."""
    columns, W = len(points) - 1, motion.joint
    if not all_usable(motion.held_inputs):  # nothing is known of a move, so begin again
        copy(motion.first_mean, belief.mean)
        clear(belief.readings)
        for row in range(len(belief.root)):
            copy(motion.first_root[row], belief.root[row])
        return
    for i in range(len(belief.mean)):
        for j in range(columns):
            W[i, j] = points[1 + j, i]
        copy(motion.noise_root[i], W[i, columns:])
        change = squared(points[0, i] - belief.mean[i])
        motion.travel[i] += (change - motion.travel[i]) / MEMORY
        belief.mean[i] = clip(points[0, i], limits.lower[i], limits.upper[i])
    triangularise(W, belief.root)
    if motion.gap[0] > 0.0:
        _allow_for_gap(belief, motion)
    for i in range(len(belief.mean)):
        if not (is_usable(belief.mean[i]) and all_usable(belief.root[i])):
            raise Halt(LOST)


def _allow_for_gap(belief: Belief, motion: Motion) -> None:
    """While an input is unknown, each state may stray at twice its usual speed.

    Without that, the parameters would take the blame for where the states are found afterwards.
    """
    W, n = motion.widened, len(belief.mean)
    for i in range(n):
        clear(W[i])
        copy(belief.root[i], W[i, :n])
        W[i, n + i] = 2.0 * math.sqrt(motion.travel[i] * (2.0 * motion.gap[0] - 1.0))
    triangularise(W, belief.root)
