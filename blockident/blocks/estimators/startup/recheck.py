"""Running the start-up again, beside a recursion that tracks change, when its errors grow.

A jump of the plant leaves the recursion linearised about the wrong estimate, and it may never find
the right one. So the rows from then on are replayed too. The recursion stays in charge, and takes
the incumbent's estimate only if that has settled and predicts clearly better.
"""

import math

from blockident.blocks.estimators.regression import Regression
from blockident.blocks.estimators.startup.columns import RESIDUAL
from blockident.blocks.estimators.startup.regression_pass import inflation, noise_variance
from blockident.blocks.estimators.startup.state import Progress, Replay, reopen

MEMORY = 64.0  # in rows, of the recent mean squares
FIRST_ROWS = 4 * MEMORY  # until which those are too small, if a prior stood in for the start-up
ALARM = 2.0  # times the noise variance: a recent mean square that starts the replay
QUIET = 3.0  # the alarm comes down to this many times the least recent mean square
CLEAR_LEAD = 10.0  # in twice the log likelihood


def watch_recursion(
    replay: Replay, progress: Progress, regression: Regression, tracks_change: bool
) -> None:
    """Follow the errors of both estimates, and let `valid` vouch only for a settled one."""
    if progress.rows_to_settle[0] > 0 and regression.weight[0] > 0.0:
        progress.rows_to_settle[0] -= 1
    progress.is_beaten[0] = False
    if progress.has_handed_over[0] and tracks_change:
        _follow_errors(replay, progress, regression)
    if progress.has_handed_over[0]:
        regression.determined[0] &= not (progress.rows_to_settle[0] or progress.is_beaten[0])
    else:
        regression.determined[0] &= progress.is_settled[0]


def _follow_errors(replay: Replay, progress: Progress, regression: Regression) -> None:
    errors, best, lead, is_alarming = replay.errors, replay.incumbent, 0.0, False
    is_compared = not progress.is_over[0] and best.factor.W[0] > replay.columns.estimated
    for i in range(len(errors.alarm)):
        if progress.has_news[0]:
            errors.recursion[i] = errors.incumbent[i] = noise_variance(best, replay.columns, i)
            errors.alarm[i] = ALARM * errors.recursion[i]
        elif regression.weight[i] > 0.0:
            own = regression.normalized_innovation[i]
            other = best.signals[i, RESIDUAL] if is_compared else own
            errors.recursion[i] += (own * own - errors.recursion[i]) / MEMORY
            errors.incumbent[i] += (other * other - errors.incumbent[i]) / MEMORY
        if progress.is_over[0]:
            errors.incumbent[i] = errors.recursion[i]
            if regression.samples[i] > FIRST_ROWS:
                errors.alarm[i] = min(errors.alarm[i], QUIET * errors.recursion[i])
            is_alarming |= errors.recursion[i] > errors.alarm[i]
        elif errors.incumbent[i] > 0.0 and errors.recursion[i] > 0.0:
            lead += MEMORY * math.log(errors.recursion[i] / errors.incumbent[i])
            noise = min(errors.recursion[i], noise_variance(best, replay.columns, i))
            errors.alarm[i] = ALARM * noise
    progress.is_beaten[0] = lead > CLEAR_LEAD and lead > CLEAR_LEAD * inflation(best)
    if is_alarming:
        reopen(progress)
        progress.has_begun[0] = 0
