"""All that the start-up keeps."""

from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.startup.columns import Columns, new_columns
from blockident.blocks.estimators.startup.regression_pass import Pass, new_pass
from blockident.blocks.estimators.startup.steps import CYCLE
from blockident.blocks.estimators.startup.store import CAPACITY, RowStore, new_store
from blockident.numerics.kernel_types import Counts, Vector, Work
from blockident.numerics.ud_factor import UDFactor, new_factor
from blockident.structures.polynomial import Coefficient, Orders

PATIENCE = 5.0  # memories of a law that tracks change: it would forget any more rows
LEAST_CAPACITY = 1024  # rows


class RecentErrors(NamedTuple):
    """Mean squares for each output, once the recursion has taken over."""

    recursion: Vector
    incumbent: Vector
    alarm: Vector  # the level at which the recursion is checked by another replay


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
    errors: RecentErrors


class Progress(NamedTuple):
    """How far the start-up has come. It begins with every entry zero."""

    has_begun: Counts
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
    has_handed_over: Counts  # whether the adaptation law has the estimate, as it does in a recheck
    rows_to_settle: Counts  # that the law must then take before the estimate is valid
    is_beaten: Counts  # whether the incumbent of a recheck predicts clearly better than the law
    has_news: Work[Counts]  # whether this sample has made the incumbent the estimate

    def is_sound(self) -> bool:
        return bool(self.turn[0] < len(CYCLE))


def new_progress() -> Progress:
    return Progress(*np.zeros((len(Progress._fields), 1), dtype=int))


def reopen(progress: Progress) -> None:
    progress.active_rows[0] = progress.was_full[0] = progress.is_overdue[0] = 0
    progress.losses[0] = progress.calm_passes[0] = 0
    progress.is_settled[0] = progress.is_over[0] = 0


def new_replay(plant: list[Coefficient], orders: Orders, m: int, memory: float) -> Replay:
    """Make the start-up for m outputs, and for an adaptation law of this memory in samples."""
    columns = new_columns(plant, orders, m)
    x = [plant[n] for n in columns.regressors]
    return Replay(
        columns=columns,
        patience=PATIENCE * memory,
        capacity=np.clip(2 * PATIENCE * memory, LEAST_CAPACITY, CAPACITY),
        store=new_store([(c.source or 0) if c.letter == "a" else -1 for c in x], m),
        incumbent=new_pass(columns, orders),
        challenger=new_pass(columns, orders),
        theta=np.zeros(columns.place[0, -1]),
        step=new_factor(columns.estimated - columns.linear),
        noise=np.zeros(m),
        errors=RecentErrors(*np.zeros((2, m)), np.full(m, np.inf)),
    )
