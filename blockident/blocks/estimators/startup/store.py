"""The bounded store of rows that the start-up replays.

A row holds the regressors x, the outputs y, and whether each of those is to be learnt from. A short
gap is bridged by holding the last values. After one that cannot be bridged, a new segment begins,
whose initial state is unknown.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector, Work
from blockident.numerics.missing import or_zero
from blockident.numerics.vectors import copy, squared

CAPACITY = 4096  # rows
BLOCKS = 16  # a full store keeps or drops its rows in so many blocks
SHORT_GAP = 8  # rows
INPUT_JUMP = 0.02  # of its range: an input that moved more during a gap cannot be held
OUTPUT_JUMP = 5.0  # standard deviations of the noise: likewise for an output
SPIKE = 10.0  # times its range: in a rejected row, a regressor that is so far out is at fault


class RowStore(NamedTuple):
    lagged_output: Const[Counts]  # for each regressor, the output that it is a lag of, or -1
    x: Matrix
    y: Matrix
    is_usable: Matrix
    begins_segment: Counts
    length: Counts
    gap: Counts  # the rows since the last complete one
    last_complete: Vector
    low: Vector  # the range of each regressor
    high: Vector
    previous: Vector  # its last value
    travel: Vector  # the sum of its squared changes
    travel_needed: Vector  # for the estimate to be valid
    movement: Work[Vector]  # of y, in each block

    def is_sound(self) -> bool:
        return bool(self.length[0] < len(self.x))


def new_store(lagged_output: list[int], outputs: int) -> RowStore:
    rows, width = CAPACITY, len(lagged_output)
    x, (y, is_usable) = np.zeros((rows, width)), np.zeros((2, rows, outputs))
    begins_segment, (length, gap) = np.zeros(rows, dtype=int), np.zeros((2, 1), dtype=int)
    last, low, high, previous, travel, needed = np.zeros((6, width))
    values = last, low, high, previous, travel, needed
    columns = np.array(lagged_output, int), x, y, is_usable, begins_segment
    return RowStore(*columns, length, gap, *values, np.zeros(BLOCKS))


def accept_row(s: RowStore, noise: Vector, is_rejected: bool) -> bool:
    """Mend the gaps in the row that was written at `length`, and return whether it is kept."""
    k, is_complete = s.length[0], True
    for n in range(s.x.shape[1]):
        if is_rejected and k > 0 and is_far_out(s, n, s.x[k, n], SPIKE):
            s.x[k, n] = math.nan
        is_complete &= not math.isnan(s.x[k, n])
    s.gap[0] += not is_complete
    if not is_complete and (k == 0 or s.gap[0] > SHORT_GAP):
        return False
    s.begins_segment[k] = k == 0 or (is_complete and s.gap[0] > 0 and _has_jumped(s, k, noise))
    for n in range(s.x.shape[1]):
        if math.isnan(s.x[k, n]):
            s.x[k, n] = s.x[k - 1, n]
        note_value(s, n, s.x[k, n])
        if s.lagged_output[n] >= 0:  # it must agree with the value that its lags will hold
            _hold_output(s, k, s.lagged_output[n], -s.x[k, n])
    if is_complete:
        copy(s.x[k], s.last_complete)
        s.gap[0] = 0
    s.length[0] += 1
    return True


def forget_values(s: RowStore) -> None:
    for n in range(len(s.low)):
        s.low[n], s.high[n], s.previous[n], s.travel[n] = math.inf, -math.inf, math.nan, 0.0


def note_value(s: RowStore, n: int, value: float) -> None:
    """Follow regressor n over the whole run, as the rows in the store may hardly move."""
    if not math.isnan(value):
        s.low[n], s.high[n] = min(s.low[n], value), max(s.high[n], value)
        s.travel[n] += squared(or_zero(value - s.previous[n]))
        s.previous[n] = value


def begin_segment(s: RowStore) -> None:
    """Say that samples have gone by since the last row."""
    s.gap[0] = SHORT_GAP + 1


def is_far_out(s: RowStore, n: int, value: float, ranges: float) -> bool:
    reach = ranges * (s.high[n] - s.low[n])
    return bool(reach >= 0.0 and (value < s.low[n] - reach or value > s.high[n] + reach))


def _hold_output(s: RowStore, k: int, i: int, last: float) -> None:
    if math.isnan(s.y[k, i]):
        s.y[k, i] = last


def _has_jumped(s: RowStore, k: int, noise: Vector) -> bool:
    for n in range(s.x.shape[1]):
        i = s.lagged_output[n]
        limit = OUTPUT_JUMP * math.sqrt(noise[i]) if i >= 0 else INPUT_JUMP * (s.high[n] - s.low[n])
        if abs(s.x[k, n] - s.last_complete[n]) > limit:
            return True
    return bool(s.gap[0] > SHORT_GAP)


def make_room(s: RowStore, keeps_latest: bool) -> None:
    """Keep half the blocks: the last, and of those in which y moves, the latest or liveliest."""
    size, first = s.length[0] // BLOCKS, s.length[0] % BLOCKS
    for b in range(BLOCKS):
        movement = _movement(s, first + b * size, size)
        s.movement[b] = b if keeps_latest and movement > -math.inf else movement
    s.movement[BLOCKS - 1] = math.inf
    s.length[0], follows = 0, False
    for b in range(BLOCKS):
        livelier = 0
        for other in range(BLOCKS):
            is_tied = s.movement[other] == s.movement[b]
            livelier += other > b if is_tied else s.movement[other] > s.movement[b]
        if livelier < BLOCKS // 2:
            s.begins_segment[first + b * size] |= not follows
            for k in range(first + b * size, first + (b + 1) * size):
                _move_row(s, k, s.length[0])
                s.length[0] += 1
        follows = livelier < BLOCKS // 2


def _movement(s: RowStore, first: int, size: int) -> float:
    """Sum the logarithm of each output's sum of squares about its mean, over a block."""
    total = 0.0
    for i in range(s.y.shape[1]):
        count = mean = squares = 0.0
        for k in range(first, first + size):
            if s.is_usable[k, i]:
                count, miss = count + 1.0, s.y[k, i] - mean
                mean += miss / count
                squares += miss * (s.y[k, i] - mean)
        total += math.log(squares) if squares > 0.0 else -math.inf
    return total


def _move_row(s: RowStore, source: int, target: int) -> None:
    copy(s.x[source], s.x[target])
    copy(s.y[source], s.y[target])
    copy(s.is_usable[source], s.is_usable[target])
    s.begins_segment[target] = s.begins_segment[source]
