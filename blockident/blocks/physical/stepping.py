"""Moving the states of some equations on by one sample, and reading their outputs.

Continuous states take steps of Kutta's 3/8 rule, which is of fourth order. Its error is estimated
by the embedded formula in section II.4 of Hairer, Nørsett and Wanner (1993), "Solving Ordinary
Differential Equations I". The first row of the points sets the steps, and the others follow it.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.kernel_types import (
    DIVERGED,
    Const,
    Halt,
    Matrices,
    Matrix,
    Threshold,
    Vector,
    Work,
)
from blockident.numerics.missing import all_usable
from blockident.numerics.ud_factor import NEGLIGIBLE
from blockident.numerics.vectors import clip, copy
from blockident.structures.equations.formulas import Formulas

MAX_SUBSTEPS = 10_000
TOLERANCE = Threshold(1e-6, single=1e-5)  # of a state's size, in each step
ROUNDING = Threshold(1e-7, single=0.1)  # of the terms in a rate, over TOLERANCE
GROSS_ERROR = 1e-3
BEND_SHARE = 1e-3  # so small that a smooth rate is not held back by it
LONGEST_STEP = 0.5  # of the fastest time constant
REFINEMENT = 128.0  # times shorter at most, since no step is short enough for a jump in a rate
AT_JUMP = Threshold(1e-6, single=1e-4)  # of a sample: the step across a jump that t brings
MAX_STRAINED, STRAIN = 1_000, 0.1  # inexact steps in a sample, each over so many radians

TOO_FEW = (
    "the step is too long for the fastest dynamics. Raise substeps or leave it out, or shorten the "
    "sample time."
)
TOO_FAST = (
    "the step is too long for the fastest dynamics, even with 10,000 in a sample. Shorten the "
    "sample time, or take the fastest state to be always at rest."
)
UNSTABLE = "a state diverged. Check the equations' signs, and that any loop around them is stable."


class Solver(NamedTuple):
    """The parameters of some equations, and room for stepping several points at once."""

    parameters: Const[Vector]
    substeps: int  # or 0, to choose them
    trial: Work[Matrix]
    slopes: Work[Matrices]  # [stage, point, continuous state]
    scales: Work[Matrix]
    updated: Work[Matrix]


def new_solver(model: Formulas, parameters: Floats, substeps: int | None, points: int) -> Solver:
    system, n = model.system, len(model.system.continuous)
    return Solver(
        parameters=parameters,
        substeps=substeps or 0,
        trial=np.zeros((points, len(system.states) + len(model.unknowns))),
        slopes=np.zeros((5, points, n)),
        scales=np.zeros((1, n + 3)),
        updated=np.zeros((points, len(system.discrete))),
    )


def observe(
    model: Formulas, s: Solver, points: Matrix, u: Vector, t: float, dt: float, outputs: Matrix
) -> None:
    model.outputs(points, s.parameters, u, t, dt, outputs)
    if not all_usable(outputs[0]):
        model.check_outputs(points, s.parameters, u, t, dt, outputs)


def advance(model: Formulas, s: Solver, points: Matrix, u: Vector, t: float, dt: float) -> int:
    """Move the points on, and count the steps. Discrete states are held until the sample's end."""
    steps, first = 1, s.slopes.shape[2]
    model.updates(points, s.parameters, u, t, dt, s.updated)
    if not all_usable(s.updated[0]):
        model.check_updates(points, s.parameters, u, t, dt, s.updated)
    if model.is_continuous:
        steps = _integrate(model, s, points, u, t, dt)
    for row in range(len(points)):
        copy(s.updated[row], points[row, first : first + s.updated.shape[1]])
    for i in range(points.shape[1]):
        if abs(points[0, i]) > DIVERGED:
            raise Halt(UNSTABLE)
    return steps


def _integrate(model: Formulas, s: Solver, points: Matrix, u: Vector, t: float, dt: float) -> int:
    k, n = s.slopes, s.slopes.shape[2]
    for row in range(len(points)):
        copy(points[row], s.trial[row])
    model.rates(points, s.parameters, u, t, dt, k[0])
    left, wanted, steps, strained = dt, dt, 0, 0
    while left > 0.0:
        began = t + (dt - left)
        model.scales(points, s.parameters, u, began, dt, s.scales)
        fastest, frequency, jump_rate = s.scales[0, n], s.scales[0, n + 1], s.scales[0, n + 2]
        longest, shortest = _step_limits(s.substeps, fastest, dt)
        wanted = clip(wanted, shortest, longest)
        h = left / max(np.ceil(left / wanted - 1e-3), 1.0)
        meets_jump = not s.substeps and jump_rate * h > 1.0
        if meets_jump:  # so stop just before it, and then cross it in one very short step
            h = min(max(1.0 / jump_rate - 0.5 * AT_JUMP * dt, AT_JUMP * dt), left)
        now = _try_step(model, s, points, u, began, dt, h)
        error = _worst_error(s, points[0], h)
        is_taken = (
            error <= TOLERANCE or wanted <= shortest or h <= AT_JUMP * dt or not all_usable(k[0, 0])
        )
        if is_taken:
            if error == math.inf:
                model.check_rates(s.trial, s.parameters, u, now, dt, k[4])
                if model.has_inputs and not all_usable(u):
                    points[0, 0] = math.nan
                    return steps
                _stop(s.substeps, h * fastest > 1.0 and all_usable(k[0, 0]))
            if s.substeps and h * fastest > 1.0 and error > GROSS_ERROR:
                model.scales(s.trial, s.parameters, u, now, dt, s.scales)
                if h * s.scales[0, n] > 1.0:  # and not only at a corner, as where a tank runs empty
                    _stop(s.substeps, True)
            if error > TOLERANCE and not s.substeps:
                strained += h * frequency > STRAIN
                if model.with_tangents:
                    _restrain_tangents(s, points, h)
                    model.rates(s.trial, s.parameters, u, now, dt, k[4])
            for row in range(len(points)):
                copy(s.trial[row], points[row, :n])
                copy(k[4, row], k[0, row])
            left -= h
        if left > 0.0 and not (meets_jump and is_taken):
            wanted = h * clip(0.8 * math.sqrt(math.sqrt(TOLERANCE / error)), 0.2, 4.0)
        steps += 1
        if strained > MAX_STRAINED or steps > 4 * MAX_SUBSTEPS:
            _stop(s.substeps, True)
    return steps


def _try_step(
    model: Formulas, s: Solver, points: Matrix, u: Vector, t: float, dt: float, h: float
) -> float:
    """Leave the step's end in `trial`, or else the first point without rates. Give its time."""
    k, now = s.slopes, t
    for stage in range(1, 5):
        if not all_usable(k[stage - 1, 0]):
            k[4, 0, 0] = math.nan
            break
        now = t + h * min(stage / 3, 1.0)
        _move_trial(points, k, stage, h, s.trial)
        model.rates(s.trial, s.parameters, u, now, dt, k[stage])
    return now


def _stop(substeps: int, is_too_long: bool) -> None:
    if not is_too_long:
        raise Halt(UNSTABLE)
    if substeps:
        raise Halt(TOO_FEW)
    raise Halt(TOO_FAST)


def _step_limits(substeps: int, fastest_rate: float, dt: float) -> tuple[float, float]:
    if substeps:
        return dt / substeps, dt / substeps
    longest = LONGEST_STEP / fastest_rate if fastest_rate * dt > LONGEST_STEP else dt
    return max(longest, dt / MAX_SUBSTEPS), max(longest / REFINEMENT, dt / MAX_SUBSTEPS)


def _move_trial(points: Matrix, k: Matrices, stage: int, h: float, trial: Matrix) -> None:
    """Make the point for a stage. That of the fourth is the end of the step."""
    for r in range(len(points)):
        for i in range(k.shape[2]):
            if stage == 1:
                slope = k[0, r, i] * (1 / 3)
            elif stage == 2:
                slope = k[1, r, i] - k[0, r, i] * (1 / 3)
            elif stage == 3:
                slope = k[0, r, i] - k[1, r, i] + k[2, r, i]
            else:
                slope = (k[0, r, i] + 3.0 * (k[1, r, i] + k[2, r, i]) + k[3, r, i]) * 0.125
            trial[r, i] = points[r, i] + h * slope


def _worst_error(s: Solver, start: Vector, h: float) -> float:
    if not all_usable(s.slopes[4, 0]):
        return math.inf
    worst: float = NEGLIGIBLE
    for i in range(s.slopes.shape[2]):
        worst = max(worst, _relative_error(s, start, h, i))
    return worst


def _relative_error(s: Solver, start: Vector, h: float, i: int) -> float:
    k = s.slopes
    miss = 3.0 * (k[1, 0, i] - k[2, 0, i] - k[3, 0, i]) + 4.0 * k[4, 0, i] - k[0, 0, i]
    bend = k[0, 0, i] - 2.0 * k[1, 0, i] + k[2, 0, i]  # a chattering rate may cancel in `miss`
    size = abs(start[i]) + abs(s.trial[0, i]) + h * ROUNDING * s.scales[0, i]
    return float(h * (abs(miss) / 24 + BEND_SHARE * abs(bend)) / (size + NEGLIGIBLE))


def _restrain_tangents(s: Solver, points: Matrix, h: float) -> None:
    """Where no step resolves a state, as at the bottom of a tank, its slopes mean nothing."""
    for i in range(s.slopes.shape[2]):
        if _relative_error(s, points[0], h, i) > TOLERANCE:
            for row in range(1, len(points)):
                s.trial[row, i] = clip(s.trial[row, i], -abs(points[row, i]), abs(points[row, i]))
