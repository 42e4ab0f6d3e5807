"""The one loop that runs every diagram, compiled or not."""

from typing import Any

import numpy as np

from blockident.blocks.kernels import Counts, Indices, Vector

# The first cells of the signal memory, and the cells of the cursor.
TIME, DT = 0, 1
TICK, CALL, ROW = 0, 1, 2


def invoke(calls: Any, i: int) -> None:
    """The compiler replaces this by a jump through its table of addresses."""
    calls[i]()


def run(
    calls: Any,
    for_log: Counts,
    memory: Vector,
    cursor: Counts,
    stop: int,
    page: int,
    tape: tuple[Vector, Indices, Indices, Indices],
    decimation: int,
    log: tuple[Vector, Indices, Indices, Indices],
) -> None:
    """Run up to tick `stop`, within one page of the tape. The cursor says how far it got.

    The tape and the log are sheets: the one feeds memory cells, and the other takes them at each
    `decimation`th tick. Calls marked `for_log` run on those ticks alone.
    """
    (given, fed, fed_starts, fed_strides), (kept, logged, starts, strides) = tape, log
    first = cursor[TICK]
    page_start, due = first - first % page, -(-first // decimation) * decimation
    for tick in range(first, stop):
        memory[TIME], row = tick * memory[DT], np.uint64(tick - page_start)
        for c in range(len(fed)):
            memory[fed[c]] = given[fed_starts[c] + row * fed_strides[c]]
        for i in range(len(for_log)):
            if tick == due or not for_log[i]:
                cursor[CALL] = i
                invoke(calls, i)
        if tick == due:
            row = np.uint64(cursor[ROW])
            for c in range(len(logged)):
                kept[starts[c] + row * strides[c]] = memory[logged[c]]
            cursor[ROW] += 1
            due += decimation
        cursor[TICK] = tick + 1
