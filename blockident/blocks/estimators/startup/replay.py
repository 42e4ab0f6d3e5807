"""The start-up's work at each sample: store the row, and move both passes on."""

import math

from blockident.blocks.estimators.inflation import Inflation
from blockident.blocks.estimators.regression import Regression, has_row
from blockident.blocks.estimators.rpem_predictor import PredictorState, is_just_after_gap
from blockident.blocks.estimators.startup.challenger import challenge, expected_gain
from blockident.blocks.estimators.startup.columns import RESIDUAL
from blockident.blocks.estimators.startup.hand_over import write_history
from blockident.blocks.estimators.startup.regression_pass import (
    begin_pass,
    inflation,
    noise_variance,
    solve_linear,
    take_row,
)
from blockident.blocks.estimators.startup.settling import has_moved_enough
from blockident.blocks.estimators.startup.state import Progress, Replay, reopen
from blockident.blocks.estimators.startup.store import (
    accept_row,
    begin_segment,
    forget_values,
    is_far_out,
    make_room,
    note_value,
)
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector
from blockident.numerics.vectors import clear, copy, dot

FAR_OUT = 5.0  # times the range that an input had during the start-up


def restart_replay(regression: Regression, progress: Progress, has_prior: bool) -> None:
    """Begin at the first sample and after a reset. With a prior, the replay is only a check."""
    if regression.fresh[0]:
        reopen(progress)
        progress.has_begun[0] = progress.has_run[0] = progress.turn[0] = 0
        progress.fresh_starts[0] = progress.is_rough[0] = progress.is_short[0] = 0
        progress.has_handed_over[0] = progress.only_watches[0] = has_prior


def replay_rows(
    replay: Replay,
    progress: Progress,
    regression: Regression,
    predictor: PredictorState,
    waiting: Counts,
    lags: Matrix,
    rejected: Const[Vector],
    rechecks: bool,
    stderr_inflation: Inflation,
) -> None:
    """Until the hand-over, take this sample's rows in place of the adaptation law."""
    progress.has_news[0] = False
    if progress.is_over[0] and (progress.is_rough[0] or rechecks) and not dot(rejected, rejected):
        _follow_inputs(replay, progress, predictor, rechecks)
    if not (progress.is_over[0] or waiting[0] > 0):
        _replay(replay, progress, regression, predictor, rejected)
    regression.is_starting[0] = progress.has_news[0] or not progress.has_handed_over[0]
    progress.has_handed_over[0] |= progress.is_over[0]
    if regression.is_starting[0]:
        clear(regression.weight)
    if progress.has_news[0]:
        write_history(replay, predictor, lags)
        # Between challengers, C, D and F lag behind the rows, which adds to their error.
        lag = 0.0 if progress.is_over[0] else expected_gain(replay) / max(replay.step.n, 1)
        stderr_inflation.largest[0] = inflation(replay.incumbent) + lag


def _replay(
    replay: Replay, progress: Progress, regression: Regression, p: PredictorState, rejected: Vector
) -> None:
    best, columns, store = replay.incumbent, replay.columns, replay.store
    if not progress.has_begun[0]:
        _begin(replay, progress, p)
    best.position[0] = k = store.length[0]
    if not _store_row(replay, regression, p, rejected):
        return
    take_row(best, columns, store)
    is_usable = dot(store.is_usable[k], store.is_usable[k]) > 0.0
    if best.factor.W[0] > columns.estimated:
        solve_linear(best.factor, columns, columns.linear, replay.theta)
        challenge(replay, progress, is_usable)
        is_better = progress.is_settled[0] and progress.is_beaten[0]
        is_wanted = is_better and not progress.only_watches[0]
        progress.has_news[0] = is_usable and (is_wanted or not progress.has_handed_over[0])
        progress.is_short[0] &= not is_wanted
    for i in range(len(rejected)):
        if store.is_usable[k, i] and (progress.has_news[0] or not progress.has_handed_over[0]):
            regression.normalized_innovation[i] = best.signals[i, RESIDUAL]
    if store.length[0] >= replay.capacity:
        make_room(store, replay.patience < math.inf)
        progress.was_full[0], progress.is_overdue[0] = True, progress.calm_passes[0] > 0
        # No challenger can be compared with an incumbent that has seen other rows.
        progress.is_repeat[0], replay.challenger.position[0] = True, 0


def _follow_inputs(replay: Replay, progress: Progress, p: PredictorState, rechecks: bool) -> None:
    """Open a rough start-up again for an input that goes far beyond all that it has seen."""
    columns, store, is_far = replay.columns, replay.store, False
    for n in range(len(columns.source)):
        if columns.source[n] >= 0:
            is_far |= is_far_out(store, n, p.x[0, columns.regressors[n]], FAR_OUT)
            note_value(store, n, p.x[0, columns.regressors[n]])
    if progress.is_short[0] and has_moved_enough(replay):
        progress.is_short[0] = False
    if is_far and not (rechecks or progress.only_watches[0]):
        reopen(progress)
        progress.has_handed_over[0] = progress.is_short[0] = 0
        begin_segment(store)


def _begin(replay: Replay, progress: Progress, p: PredictorState) -> None:
    """Empty the store, and make the predictor's initial parameters the incumbent."""
    columns, best, theta = replay.columns, replay.incumbent, replay.theta
    replay.store.length[0] = replay.store.gap[0] = replay.challenger.position[0] = 0
    if not progress.has_run[0]:
        forget_values(replay.store)
    progress.has_begun[0] = progress.has_run[0] = progress.is_repeat[0] = True
    clear(theta)
    for i in range(len(p.plant)):
        for n in range(p.plant.shape[1]):
            theta[columns.place[i, columns.of_gradient[n]]] = p.plant[i, n]
    copy(p.c, theta[columns.bounds[0] : columns.bounds[1]])
    copy(p.d, theta[columns.bounds[1] : columns.bounds[2]])
    copy(theta, best.theta)
    clear(best.noise)
    clear(best.colour)
    begin_pass(best, columns)


def _store_row(replay: Replay, regression: Regression, p: PredictorState, rejected: Vector) -> bool:
    """Copy this sample's rows to the store, and return whether it kept them."""
    store, k, is_rejected = replay.store, replay.store.length[0], False
    if k == 0 and not has_row(regression):
        return False
    for n in range(store.x.shape[1]):
        store.x[k, n] = p.x[0, replay.columns.regressors[n]]
    for i in range(len(rejected)):
        store.y[k, i] = math.nan if rejected[i] else p.y[0, i]
        store.is_usable[k, i] = regression.weight[i] > 0.0 and not is_just_after_gap(p, i)
        replay.noise[i] = noise_variance(replay.incumbent, replay.columns, i)
        is_rejected |= rejected[i] != 0.0
    return accept_row(store, replay.noise, is_rejected)
