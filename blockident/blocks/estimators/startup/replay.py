"""The start-up: replay the stored rows with another C, D and F, and keep the better model.

On a slow plant the first linearisations are far from the truth, and a recursion that forgets them
throws away the few steps that there are. So two passes run over the stored rows. The incumbent
takes each new row, and is the estimate. The challenger starts from the first row with another C, D
and F, and takes many rows a sample. When it has caught up, the one with the lower cost is the
incumbent. This method is our own.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.regression import Regression
from blockident.blocks.estimators.rpem_predictor import PredictorState
from blockident.blocks.estimators.startup.columns import RESIDUAL, Columns, input_paths, new_columns
from blockident.blocks.estimators.startup.precision import (
    is_determined,
    is_nearly_linear,
    response_error,
    start_has_faded,
)
from blockident.blocks.estimators.startup.regression_pass import (
    Pass,
    begin_pass,
    copy_pass,
    inflation,
    is_stale,
    new_pass,
    noise_variance,
    solve_linear,
    take_row,
)
from blockident.blocks.estimators.startup.steps import CYCLE, LAG, STEIGLITZ_MCBRIDE, propose
from blockident.blocks.estimators.startup.store import (
    RowStore,
    accept_row,
    begin_segment,
    is_far_out,
    make_room,
    new_store,
)
from blockident.numerics.kernel_types import Const, Counts, Vector, Work
from blockident.numerics.ud_factor import UDFactor, new_factor
from blockident.numerics.vectors import clear, copy
from blockident.structures.polynomial import Coefficient, Orders

FIRST_ROWS = 4  # for each parameter, from when an input moves until the first challenger
HURRIED, LEISURELY = 16, 3  # the challenger's rows a sample; twice the first for several paths
KNOWN, ROUGHLY_KNOWN = 0.05, 0.25  # the standard error of the response, over its size
PATIENCE = 5.0  # memories of an estimator that tracks change: more rows would not help it
FADING_ROWS = 1000  # and so many more, for the initial state to die away
FAR_OUT = 10.0  # times the range that an input has had
LAGS = (10.0, 30.0, 100.0, 3.0)  # the time constants from which challengers start afresh


class Progress(NamedTuple):
    has_begun: Counts
    is_settled: Counts
    is_over: Counts  # the adaptation law has taken over
    may_resume: Counts  # it took over from a rough estimate
    was_full: Counts  # the store
    active_rows: Counts  # since an input first moved
    kind: Counts  # of the challenger's step
    is_repeat: Counts  # the challenger is the incumbent again, and will replace it
    fresh_starts: Counts
    losses: Counts  # challengers in a row that were not clearly better
    calm_passes: Counts  # since one changed the response by much
    has_news: Work[Counts]  # this sample has changed the estimate


class Replay(NamedTuple):
    columns: Columns
    memory: float  # of the adaptation law, in samples
    store: RowStore
    incumbent: Pass
    challenger: Pass
    theta: Vector  # the incumbent's estimate, in the order of its factor
    step: Work[UDFactor]
    noise: Work[Vector]


def new_progress() -> Progress:
    return Progress(*np.zeros((len(Progress._fields), 1), dtype=int))


def new_replay(plant: list[Coefficient], orders: Orders, m: int, memory: float) -> Replay:
    columns = new_columns(plant, orders, m)
    x = [plant[n] for n in columns.regressors]
    store = new_store([c.source or 0 if c.letter == "a" else -1 for c in x], m)
    incumbent, challenger = new_pass(columns, orders), new_pass(columns, orders)
    step = new_factor(columns.estimated - columns.linear)
    return Replay(columns, memory, store, incumbent, challenger, incumbent.theta, step, np.zeros(m))


def restart_replay(regression: Regression, progress: Progress) -> None:
    if regression.fresh[0]:
        progress.has_begun[0] = progress.is_settled[0] = progress.is_over[0] = 0


def replay_rows(
    replay: Replay,
    progress: Progress,
    regression: Regression,
    predictor: PredictorState,
    waiting: Counts,
    rejected: Const[Vector],
) -> None:
    """Keep this sample's rows from the adaptation law, store them, and move both passes on."""
    progress.has_news[0] = False
    if progress.is_over[0] and progress.may_resume[0] and _input_is_far_out(replay, predictor):
        progress.is_over[0] = progress.is_settled[0] = progress.active_rows[0] = 0
        progress.was_full[0] = progress.losses[0] = progress.calm_passes[0] = 0
        begin_segment(replay.store)
    if progress.is_over[0] or waiting[0] > 0:
        return
    if not progress.has_begun[0]:
        _begin(replay, progress, predictor)
    best, columns, store = replay.incumbent, replay.columns, replay.store
    best.position[0] = k = store.length[0]
    if not _store_row(replay, regression, predictor, rejected):
        return
    take_row(best, columns, store)
    is_usable = False
    for i in range(len(rejected)):
        if store.is_usable[k, i]:
            regression.normalized_innovation[i], is_usable = best.signals[i, RESIDUAL], True
    if best.factor.W[0] > columns.estimated:
        solve_linear(best.factor, columns, columns.linear, replay.theta)
        _challenge(replay, progress, is_usable)
        progress.has_news[0] = is_usable
    if store.length[0] == len(store.x):
        make_room(store, replay.memory < math.inf)
        progress.was_full[0] = progress.is_repeat[0] = True
        replay.challenger.position[0] = 0


def _input_is_far_out(replay: Replay, p: PredictorState) -> bool:
    columns, is_far = replay.columns, False
    for n in range(len(columns.source)):
        if columns.source[n] >= 0:
            is_far |= is_far_out(replay.store, n, p.x[0, columns.regressors[n]], FAR_OUT)
    return is_far


def _begin(replay: Replay, progress: Progress, p: PredictorState) -> None:
    """Empty the store, and make the predictor's initial parameters the incumbent."""
    columns, best, theta = replay.columns, replay.incumbent, replay.theta
    replay.store.length[0] = replay.store.gap[0] = replay.challenger.position[0] = 0
    progress.was_full[0] = progress.active_rows[0] = progress.fresh_starts[0] = 0
    progress.kind[0] = progress.losses[0] = progress.calm_passes[0] = 0
    progress.has_begun[0] = progress.is_repeat[0] = True
    clear(theta)
    for i in range(len(p.plant)):
        for n in range(p.plant.shape[1]):
            theta[columns.place[i, columns.of_gradient[n]]] = p.plant[i, n]
    copy(p.c, theta[columns.bounds[0] : columns.bounds[1]])
    copy(p.d, theta[columns.bounds[1] : columns.bounds[2]])
    copy(theta, best.theta)
    clear(best.noise)
    begin_pass(best, columns)


def _store_row(replay: Replay, regression: Regression, p: PredictorState, rejected: Vector) -> bool:
    store, k, is_rejected = replay.store, replay.store.length[0], False
    for n in range(store.x.shape[1]):
        store.x[k, n] = p.x[0, replay.columns.regressors[n]]
    for i in range(len(rejected)):
        store.y[k, i] = math.nan if rejected[i] else p.y[0, i]
        store.is_usable[k, i], regression.weight[i] = regression.weight[i] > 0.0, 0.0
        replay.noise[i] = noise_variance(replay.incumbent, replay.columns, i)
        is_rejected |= rejected[i] != 0.0
    return accept_row(store, replay.noise, is_rejected)


def _challenge(replay: Replay, progress: Progress, is_usable: bool) -> None:
    columns, best, challenger = replay.columns, replay.incumbent, replay.challenger
    is_active = not input_paths(columns)
    for n in range(len(columns.source)):
        is_active |= columns.source[n] >= 0 and best.factor.d_max[columns.pulses + n] > 0.0
    progress.active_rows[0] += is_active and is_usable
    if progress.active_rows[0] * len(best.rows) < FIRST_ROWS * columns.estimated:
        return
    if challenger.position[0] == 0:
        _choose_challenger(replay, progress)
    for _ in range(min(_pace(replay, progress), replay.store.length[0] - challenger.position[0])):
        take_row(challenger, columns, replay.store)
    if is_usable and challenger.position[0] == replay.store.length[0]:  # else the estimate is held
        _take_stock(replay, progress, _keep_the_better(replay, progress))
        challenger.position[0] = 0


def _pace(replay: Replay, progress: Progress) -> int:
    """Hurry, unless every kind of step has failed and Gauss-Newton expects little from another."""
    f, columns, expected = replay.incumbent.factor, replay.columns, 0.0
    for n in range(columns.linear, columns.estimated):
        expected += f.d[n] * f.U[n, f.n] ** 2 / replay.noise[0]
    if (
        progress.losses[0] >= len(CYCLE)
        and expected < _clear_gain(replay)
        and not progress.is_repeat[0]
        and (progress.is_settled[0] or progress.was_full[0])
    ):
        return LEISURELY
    return 2 * HURRIED if input_paths(columns) > 1 else HURRIED


def _clear_gain(replay: Replay) -> float:
    """Give the rise in twice the log likelihood that is more than the noise would bring."""
    return (2 + replay.step.n) * inflation(replay.incumbent)


def _choose_challenger(replay: Replay, progress: Progress) -> None:
    columns, challenger, kind = replay.columns, replay.challenger, CYCLE[progress.kind[0]]
    follows_on = kind == STEIGLITZ_MCBRIDE and not progress.is_repeat[0]
    if follows_on:  # from the last challenger, whether it won or not
        solve_linear(challenger.factor, columns, columns.linear, challenger.theta)
    else:
        copy(replay.theta, challenger.theta)
    copy(replay.noise, challenger.noise)
    if not progress.is_repeat[0]:
        lag = LAGS[progress.fresh_starts[0] % len(LAGS)]
        last = challenger if follows_on else replay.incumbent
        propose(kind, lag, last, columns, replay.store, replay.step, challenger.theta)
        progress.fresh_starts[0] += kind == LAG
    begin_pass(challenger, columns)


def _keep_the_better(replay: Replay, progress: Progress) -> float:
    """Choose the next kind of step too, and return the challenger's gain, as `_clear_gain` is."""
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
    is_clear = gain > _clear_gain(replay)
    progress.losses[0] = 0 if is_clear else progress.losses[0] + 1
    progress.calm_passes[0] += 1
    if not is_clear or CYCLE[progress.kind[0]] == LAG:  # a step that has paid is taken again
        progress.kind[0] = (progress.kind[0] + 1) % len(CYCLE)
        progress.is_repeat[0] = is_stale(best, columns)
    return gain if is_clear else 0.0


def _take_stock(replay: Replay, progress: Progress, gain: float) -> None:
    """Decide whether the estimate has settled, and whether the adaptation law can take it over."""
    best, columns = replay.incumbent, replay.columns
    error = response_error(best, columns, replay.store, replay.theta)
    limit = ROUGHLY_KNOWN if progress.was_full[0] else KNOWN
    # The root of the gain is about how many standard errors the estimate has just moved.
    if gain > 0.0 and not error * math.sqrt(gain / inflation(best)) < limit:
        progress.calm_passes[0] = 0
    if is_stale(best, columns):
        progress.is_settled[0] &= progress.calm_passes[0] > 0
        return
    is_calm = error < limit and progress.calm_passes[0] >= len(CYCLE)
    progress.is_settled[0] = is_calm and is_determined(best, columns)
    progress.may_resume[0] = not is_nearly_linear(best, columns)
    waited = progress.active_rows[0] - PATIENCE * replay.memory
    is_ready = start_has_faded(best, columns) and (waited > 0 or not progress.may_resume[0])
    is_ready &= progress.losses[0] >= len(CYCLE)
    if is_calm and (is_ready or waited > FADING_ROWS or progress.was_full[0]):
        progress.is_over[0] = progress.is_settled[0] = True
