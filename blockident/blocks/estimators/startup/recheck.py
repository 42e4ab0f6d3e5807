"""Checking the recursion by another replay: after a prior, and when a tracker's errors grow.

A jump of the plant leaves the recursion linearised about the wrong estimate, and it may never find
the right one. So the rows from then on are replayed too. The recursion stays in charge, and takes
the incumbent's estimate only if that has settled and predicts clearly better.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.regression import Regression
from blockident.blocks.estimators.startup.columns import RESIDUAL
from blockident.blocks.estimators.startup.regression_pass import inflation, noise_variance
from blockident.blocks.estimators.startup.state import Progress, Replay, reopen
from blockident.numerics.kernel_types import Vector

MEMORY = 64.0  # in rows, of the recent mean squares
ALARM = 2.0  # times the noise variance: a recent mean square that starts a check
QUIET = 3.0  # the alarm comes down to this many times the least recent mean square
CLEAR_LEAD = 10.0  # in twice the log likelihood


class RecentErrors(NamedTuple):
    """Mean squares for each output, once the recursion has taken over."""

    recursion: Vector
    incumbent: Vector
    alarm: Vector
    settled: Vector  # as it was when the recursion last took an estimate


def new_recent_errors(outputs: int) -> RecentErrors:
    return RecentErrors(*np.zeros((4, outputs)))


def watch_recursion(
    replay: Replay, progress: Progress, recent: RecentErrors, regression: Regression, rechecks: bool
) -> None:
    """Follow the errors of both estimates, and let `valid` vouch only for a settled one."""
    progress.is_beaten[0] = False
    if not progress.has_handed_over[0]:
        regression.determined[0] &= progress.is_settled[0]
        return
    if progress.has_news[0]:
        for i in range(len(recent.alarm)):
            noise = noise_variance(replay.incumbent, replay.columns, i)
            recent.recursion[i] = recent.incumbent[i] = recent.settled[i] = noise
            recent.alarm[i] = ALARM * noise
    elif not progress.is_over[0]:
        progress.is_beaten[0] = _is_beaten(replay, progress, recent, regression)
    elif rechecks and _is_alarming(recent, regression):
        reopen(progress)
        progress.has_begun[0] = progress.only_watches[0] = 0
    # At rest, a constant beats any model of a rounded reading. That alone casts no doubt on it.
    is_doubtful = progress.calm_passes[0] > 0  # then the incumbent has a response of its own
    for i in range(len(recent.alarm)):
        is_doubtful |= recent.recursion[i] > ALARM * recent.settled[i]
    is_doubtful &= progress.is_beaten[0] != 0
    regression.determined[0] &= not (progress.is_short[0] or is_doubtful)


def _is_alarming(recent: RecentErrors, regression: Regression) -> bool:
    is_alarming = False
    for i in range(len(recent.alarm)):
        if regression.weight[i] > 0.0:
            _follow(recent.recursion, i, regression.normalized_innovation[i])
        recent.incumbent[i] = recent.recursion[i]
        recent.alarm[i] = min(recent.alarm[i], QUIET * recent.recursion[i])
        is_alarming |= recent.recursion[i] > recent.alarm[i]
    return is_alarming


def _is_beaten(
    replay: Replay, progress: Progress, recent: RecentErrors, regression: Regression
) -> bool:
    best, lead = replay.incumbent, 0.0
    if not (progress.has_begun[0] and best.factor.W[0] > replay.columns.estimated):
        return False
    for i in range(len(recent.alarm)):
        if regression.weight[i] > 0.0 and best.signals[i, RESIDUAL] != 0.0:  # both took the row
            _follow(recent.recursion, i, regression.normalized_innovation[i])
            _follow(recent.incumbent, i, best.signals[i, RESIDUAL])
        if recent.incumbent[i] > 0.0 and recent.recursion[i] > 0.0:
            lead += MEMORY * math.log(recent.recursion[i] / recent.incumbent[i])
            noise = noise_variance(best, replay.columns, i)
            recent.alarm[i] = ALARM * min(recent.recursion[i], noise)
    rows = best.factor.W[0] - replay.columns.estimated
    return lead * min(rows / MEMORY, 1.0) > CLEAR_LEAD * inflation(best)


def _follow(mean_squares: Vector, i: int, error: float) -> None:
    mean_squares[i] += (error * error - mean_squares[i]) / MEMORY
