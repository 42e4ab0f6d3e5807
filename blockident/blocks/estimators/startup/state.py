"""All that the start-up keeps.

Two flags of `Progress` give its phase:

    has_handed_over   is_over
    no                no        starting: the incumbent is the estimate
    yes               yes       running: the recursion has the estimate, and nothing is replayed
    yes               no        checking: the recursion has it, and a replay runs beside it
"""

from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.recursion import AdaptationLaw
from blockident.blocks.estimators.startup.columns import Columns, new_columns
from blockident.blocks.estimators.startup.regression_pass import Pass, new_pass
from blockident.blocks.estimators.startup.steps import CYCLE
from blockident.blocks.estimators.startup.store import CAPACITY, RowStore, new_store
from blockident.numerics.kernel_types import Counts, Vector, Work
from blockident.numerics.ud_factor import UDFactor, new_factor
from blockident.structures.polynomial import Coefficient, Orders

PATIENCE = 5.0  # memories of a law that tracks change: it would forget any more rows
LEAST_CAPACITY = 1024  # rows


class Replay(NamedTuple):
    columns: Columns
    patience: float  # in rows; infinite unless the adaptation law tracks change
    capacity: float  # how much of the store is used
    store: RowStore
    incumbent: Pass
    challenger: Pass
    theta: Vector  # the incumbent's estimate, in the order of its factor
    step: Work[UDFactor]
    noise: Work[Vector]  # the incumbent's variance of each output's noise


class Progress(NamedTuple):
    """How far the start-up has come. It begins with every entry zero."""

    has_begun: Counts  # whether this replay has
    has_run: Counts  # whether any has, since the last reset
    active_rows: Counts  # since an input first moved
    was_full: Counts  # whether the store has been
    is_overdue: Counts  # whether the response was roughly known by then
    # The challengers.
    turn: Counts  # the place in the cycle of steps
    fresh_starts: Counts
    is_repeat: Counts  # whether this one is the incumbent again, which it will replace
    losses: Counts  # how many in a row were not clearly better
    calm_passes: Counts  # how many in a row left the response much as it was
    # The outcome.
    is_settled: Counts
    is_rough: Counts  # whether the estimate is too uncertain to linearise about
    is_over: Counts  # whether the replay has ended
    has_handed_over: Counts  # whether the adaptation law has the estimate
    is_short: Counts  # whether the inputs must move further before that estimate is valid
    only_watches: Counts  # whether this check is of a prior, which it must not overrule
    is_beaten: Counts  # whether the incumbent of a check predicts clearly better than the law
    has_news: Work[Counts]  # whether this sample has made the incumbent the estimate

    def is_sound(self) -> bool:
        return bool(self.turn[0] < len(CYCLE))


def new_progress() -> Progress:
    return Progress(*np.zeros((len(Progress._fields), 1), dtype=int))


def reopen(progress: Progress) -> None:
    progress.active_rows[0] = progress.was_full[0] = progress.is_overdue[0] = 0
    progress.losses[0] = progress.calm_passes[0] = 0
    progress.is_settled[0] = progress.is_over[0] = 0


def new_replay(plant: list[Coefficient], orders: Orders, m: int, law: AdaptationLaw) -> Replay:
    patience = PATIENCE * law.tracking_memory
    columns = new_columns(plant, orders, m)
    x = [plant[n] for n in columns.regressors]
    return Replay(
        columns=columns,
        patience=patience,
        capacity=np.clip(np.inf if law.tunes_itself else 2 * patience, LEAST_CAPACITY, CAPACITY),
        store=new_store([(c.source or 0) if c.letter == "a" else -1 for c in x], m),
        incumbent=new_pass(columns, orders),
        challenger=new_pass(columns, orders),
        theta=np.zeros(columns.place[0, -1]),
        step=new_factor(columns.estimated - columns.linear),
        noise=np.zeros(m),
    )
