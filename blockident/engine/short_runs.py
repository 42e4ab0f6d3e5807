"""Many short runs of one diagram in a single call of machine code.

Between the runs of a study, Python would take longer than a run of 100 steps does, and would hold
the lock that all threads share. Here it only draws the noise.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from blockident.arrays import Floats
from blockident.compiler.loop import PAGE, STOP, TICK
from blockident.compiler.routines import BoundRoutine
from blockident.compiler.support import invoke
from blockident.engine.compiled_program import CompiledProgram
from blockident.engine.input_buffer import MAX_BUFFERED_VALUES
from blockident.engine.pacing import CHUNK_SECONDS
from blockident.engine.run import Run
from blockident.numerics.kernel_types import (
    Const,
    Counts,
    Halt,
    IndexMatrix,
    Indices,
    Matrix,
    Vector,
)
from blockident.numerics.vectors import copy, pick


def repeat(routines: IndexMatrix, count: int, done: Counts) -> None:
    while done[0] < count:
        for i in range(len(routines)):
            invoke(routines[i, 0], routines[i, 1])
        done[0] += 1


def restore(first: Indices, live: Counts) -> None:
    copy(first, live)  # type: ignore[arg-type]


def load_row(done: Indices, rows: Const[Matrix], target: Vector) -> None:
    copy(rows[done[0]], target)


def keep_row(done: Indices, source: Const[Vector], places: Indices, rows: Matrix) -> None:
    pick(source, places, rows[done[0]])


def set_ticks(first: int, stop: int, cursor: Counts) -> None:
    cursor[TICK], cursor[STOP], cursor[PAGE] = first, stop, 0


def count_at_once(run: Run, steps: int, seconds: float) -> int:
    """Say how many runs to make in one call, if one takes so long. It is 0 if they do not suit."""
    programs, buffer = (run.frame_program, run.readout_program), run.input_buffer
    is_ours = all(isinstance(p, CompiledProgram) and not p.has_foreign_routines for p in programs)
    if not (is_ours and buffer.has_only_own_feeds) or run.drains or steps > buffer.length:
        return 0
    noise = steps * sum(rows.shape[1] for rows in buffer.columns.values())
    return int(min(CHUNK_SECONDS / seconds, MAX_BUFFERED_VALUES / (noise + 1)))


def run_seeds(
    run: Run, seeds: Sequence[int], steps: int, places: Sequence[Counts], kept: Sequence[Floats]
) -> int:
    """Run each seed from the start, until one fails. Return the number that did not.

    places: those to keep, in a run's frame and among its last signals.
    kept: an array for each of the two, with a row for each seed.
    """
    ticks, readouts = run.frame_program, run.readout_program
    assert isinstance(ticks, CompiledProgram)
    assert isinstance(readouts, CompiledProgram)
    memory, done = run.memory, np.zeros(1, dtype=np.int64)
    frame = run.recorder.new_frame(0, steps)
    ticks.redirect(run.recorder.placeholder, frame.values)
    first_values = [*run.first_values, (run.recorder.positions, run.recorder.positions.copy())]
    noise = run.input_buffer.draw_runs(seeds, steps)
    sources = frame.values, memory.signals
    each = [
        *(BoundRoutine(restore, [first, live]) for live, first in first_values),
        *(BoundRoutine(load_row, [done, rows, target]) for rows, target in noise),
        BoundRoutine(set_ticks, [0, steps, memory.cursor]),
        ticks.loop,
        BoundRoutine(set_ticks, [steps - 1, steps, memory.cursor]),
        readouts.loop,
        *(BoundRoutine(keep_row, [done, *own]) for own in zip(sources, places, kept, strict=True)),
    ]
    table = np.array([routine.addresses for routine in each], dtype=np.int64)
    began, runs = time.perf_counter(), BoundRoutine(repeat, [table, len(seeds), done])
    with suppress(Halt):
        runs()
    ticks.account(time.perf_counter() - began)
    return int(done[0])
