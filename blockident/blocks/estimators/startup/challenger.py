"""Choosing, running and judging the challengers."""

import math

from blockident.blocks.estimators.startup.columns import input_paths
from blockident.blocks.estimators.startup.regression_pass import (
    begin_pass,
    copy_pass,
    inflation,
    is_stale,
    noise_variance,
    solve_linear,
    take_row,
)
from blockident.blocks.estimators.startup.settling import take_stock
from blockident.blocks.estimators.startup.state import Progress, Replay
from blockident.blocks.estimators.startup.steps import (
    CYCLE,
    GAUSS_NEWTON,
    LAG,
    STEIGLITZ_MCBRIDE,
    propose,
)
from blockident.numerics.vectors import copy, squared

ROWS_PER_PARAMETER = 4  # from when an input moves until the first challenger
NEWTON_TURN = CYCLE.index(GAUSS_NEWTON)
USUAL_PACE, IDLE_PACE = 16, 3  # rows a sample. Several paths take twice the first
URGENT_PASS = 64  # samples: the longest that a pass takes while there is much to gain
SURPRISE = 1.25  # a rise in the mean square residual during one pass


def challenge(replay: Replay, progress: Progress, is_usable: bool) -> None:
    """Move the challenger on. It is judged only at a usable row, as others hold the estimate."""
    columns, best, challenger = replay.columns, replay.incumbent, replay.challenger
    is_active = not input_paths(columns)
    for n in range(len(columns.source)):
        is_active |= columns.source[n] >= 0 and best.factor.d_max[columns.pulses + n] > 0.0
    progress.active_rows[0] += is_active and is_usable
    if progress.active_rows[0] * len(best.rows) < ROWS_PER_PARAMETER * columns.estimated:
        return
    if challenger.position[0] == 0:
        _choose(replay, progress)
    for i in range(len(replay.noise)):
        if replay.noise[i] > SURPRISE * challenger.noise[i]:  # the incumbent's wins are out of date
            progress.is_over[0] |= progress.is_settled[0] and progress.has_handed_over[0]
            progress.losses[0] = progress.calm_passes[0] = progress.is_settled[0] = 0
    for _ in range(min(_pace(replay, progress), replay.store.length[0] - challenger.position[0])):
        take_row(challenger, columns, replay.store)
    if is_usable and challenger.position[0] == replay.store.length[0]:
        take_stock(replay, progress, _keep_the_better(replay, progress))
        challenger.position[0] = 0


def _choose(replay: Replay, progress: Progress) -> None:
    is_found = progress.calm_passes[0] >= len(CYCLE)
    if is_found and expected_gain(replay) > inflation(replay.incumbent):
        progress.turn[0] = max(progress.turn[0], NEWTON_TURN)  # the region is right, so skip to it
    columns, challenger, kind = replay.columns, replay.challenger, CYCLE[progress.turn[0]]
    follows_on = kind == STEIGLITZ_MCBRIDE and not progress.is_repeat[0]
    if follows_on:  # from the last challenger, whether it won or not
        solve_linear(challenger.factor, columns, columns.linear, challenger.theta)
    else:
        copy(replay.theta, challenger.theta)
    copy(replay.noise, challenger.noise)
    challenger.colour[0] = 1.0 - 2.0 / (1.0 + inflation(replay.incumbent))
    if not progress.is_repeat[0]:
        last = challenger if follows_on else replay.incumbent
        propose(
            kind,
            progress.fresh_starts[0],
            last,
            columns,
            replay.store,
            replay.step,
            challenger.theta,
        )
        progress.fresh_starts[0] += kind == LAG
    begin_pass(challenger, columns)


def _pace(replay: Replay, progress: Progress) -> int:
    """Choose the challenger's rows a sample, by how much there is to gain."""
    is_promising = expected_gain(replay) > _clear_gain(replay) or progress.losses[0] < len(CYCLE)
    usual = 2 * USUAL_PACE if input_paths(replay.columns) > 1 else USUAL_PACE
    if is_promising or progress.is_repeat[0]:
        urgent = max(usual, replay.store.length[0] // URGENT_PASS)
        return usual if progress.is_settled[0] else int(urgent)
    return IDLE_PACE if progress.is_settled[0] or progress.was_full[0] else usual


def expected_gain(replay: Replay) -> float:
    """Give the gain, in twice the log likelihood, that a Gauss-Newton step should bring."""
    f, total = replay.incumbent.factor, 0.0
    for n in range(replay.columns.linear, replay.columns.estimated):
        total += f.d[n] * squared(f.U[n, f.n]) / replay.noise[0]
    return total


def _clear_gain(replay: Replay) -> float:
    """Give the gain, in twice the log likelihood, that is more than noise would bring."""
    return (2 + replay.step.n) * inflation(replay.incumbent)


def _keep_the_better(replay: Replay, progress: Progress) -> float:
    """Make the better pass the incumbent, and return the challenger's gain if that is clear."""
    columns, best, challenger, gain = replay.columns, replay.incumbent, replay.challenger, 0.0
    for i in range(len(best.rows)):
        ratio = noise_variance(best, columns, i) / noise_variance(challenger, columns, i)
        gain += best.rows[i] * math.log(ratio)
    if gain > 0.0 or progress.is_repeat[0]:
        copy_pass(challenger, best)
        copy(best.theta[columns.linear :], replay.theta[columns.linear :])
        solve_linear(best.factor, columns, columns.linear, replay.theta)
    if progress.is_repeat[0]:
        progress.is_repeat[0] = False
        return 0.0
    has_won = gain > _clear_gain(replay)
    progress.losses[0] = 0 if has_won else progress.losses[0] + 1
    progress.calm_passes[0] += 1
    if not has_won or CYCLE[progress.turn[0]] == LAG:  # a step that has paid is taken again
        progress.turn[0] = (progress.turn[0] + 1) % len(CYCLE)
        progress.is_repeat[0] = is_stale(best, columns)
    return gain if has_won else 0.0
