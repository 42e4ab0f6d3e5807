"""The one loop that runs every diagram, compiled or not."""

from typing import Any

import numpy as np

from blockident.blocks.kernels import Counts, Indices, Matrix, Vector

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
    tape: Matrix,
    fed: Indices,
    log: Vector,
    logged: Indices,
    starts: Indices,
    strides: Indices,
    decimation: int,
) -> None:
    """Run up to tick `stop`, within one page of the tape. The cursor says how far it got.

    Column c of the tape feeds memory[fed[c]]. Each `decimation`th tick is logged: memory[logged[c]]
    goes to log[starts[c] + row * strides[c]]. Calls marked `for_log` run on those ticks alone.
    """
    first = cursor[TICK]
    page_start, due = first - first % len(tape), -(-first // decimation) * decimation
    for tick in range(first, stop):
        memory[TIME] = tick * memory[DT]
        for c in range(len(fed)):
            memory[fed[c]] = tape[tick - page_start, c]
        for i in range(len(for_log)):
            if tick == due or not for_log[i]:
                cursor[CALL] = i
                invoke(calls, i)
        if tick == due:
            row = np.uint64(cursor[ROW])
            for c in range(len(logged)):
                log[starts[c] + row * strides[c]] = memory[logged[c]]
            cursor[ROW] += 1
            due += decimation
        cursor[TICK] = tick + 1
