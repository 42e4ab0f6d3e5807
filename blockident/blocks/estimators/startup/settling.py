"""Deciding when the start-up's estimate has settled, and when the adaptation law takes it over.

It has settled once its response is known closely, and a whole cycle of challengers has left that
response much as it was. The law takes over once linearising about the estimate loses little, or
once waiting cannot help: because the law would forget the rows, or because the store is full.
"""

import math

from blockident.blocks.estimators.startup.columns import input_paths
from blockident.blocks.estimators.startup.precision import (
    is_determined,
    is_nearly_linear,
    response_error,
    start_has_faded,
)
from blockident.blocks.estimators.startup.regression_pass import inflation, is_stale
from blockident.blocks.estimators.startup.state import Progress, Replay
from blockident.blocks.estimators.startup.steps import CYCLE

# The standard error of the response, over its size.
KNOWN = 0.05
ROUGHLY_KNOWN = 0.3  # enough to hand over from a full store
KNOWN_LATER = 0.1  # which such an estimate must then reach
MAX_SHORTFALL = 1e3  # against that, which keeps the wait finite
FADING_ROWS = 1000  # the longest that a law that tracks change waits for the initial state to fade


def take_stock(replay: Replay, progress: Progress, gain: float) -> None:
    """Judge the incumbent after a pass that brought this gain."""
    best, columns = replay.incumbent, replay.columns
    error = response_error(best, columns, replay.store, replay.theta)
    limit = ROUGHLY_KNOWN if progress.is_overdue[0] else KNOWN
    move = error * math.sqrt(gain / inflation(best))  # the most that the response has just moved
    if not (error < ROUGHLY_KNOWN and move < limit):
        progress.calm_passes[0] = progress.is_settled[0] = 0
    if is_stale(best, columns):
        return
    is_calm = error < limit and progress.calm_passes[0] >= len(CYCLE)
    progress.is_settled[0] = is_calm and error < KNOWN and is_determined(best, columns)
    progress.is_rough[0] = not (error < KNOWN and is_nearly_linear(best, columns))
    waited = progress.active_rows[0] - replay.patience
    has_converged = progress.losses[0] >= len(CYCLE) and start_has_faded(best, columns)
    is_ready = has_converged and (waited > 0 or not progress.is_rough[0])
    is_due = waited > FADING_ROWS or progress.is_overdue[0]
    # Without F the model is linear in B, so the law needs only C and D, however weak the inputs.
    is_enough = has_converged and not input_paths(columns) and progress.was_full[0] != 0
    if progress.has_handed_over[0]:  # a check, which also ends if it has found nothing better
        is_futile = progress.was_full[0] and not progress.is_beaten[0]
        is_needed = progress.only_watches[0] and progress.is_beaten[0]  # to keep `valid` false
        progress.is_over[0] |= (is_calm and (is_ready or is_due) and not is_needed) or is_futile
    elif (is_calm and (is_ready or is_due)) or (is_enough and not error < ROUGHLY_KNOWN):
        progress.is_over[0] = True
        shortfall = min(error / KNOWN_LATER, MAX_SHORTFALL)
        progress.is_short[0] = shortfall > 1.0
        for n in range(len(columns.source)):
            replay.store.travel_needed[n] = shortfall * shortfall * replay.store.travel[n]


def has_moved_enough(replay: Replay) -> bool:
    """Tell whether the inputs have, on average, brought the information that was lacking."""
    store, excess = replay.store, 0.0
    for n in range(len(store.travel)):
        if replay.columns.source[n] >= 0:
            excess += store.travel[n] / store.travel_needed[n] - 1.0 if store.travel[n] else -1.0
    return excess >= 0.0
