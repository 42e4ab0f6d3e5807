"""Isolated wild samples, such as a logger's -9999, which no plant and no input can have made."""

from typing import Any

import numpy as np

from blockident.arrays import Floats

WINDOW = 5  # samples, of which a spike takes one or two
OUTPUT_JUMP = 5.0  # times the output's usual move
INPUT_JUMP = 3.0  # times the range of the input's other samples
RESPONSE_ROWS, RESPONSE = 100, 4.0  # after a true pulse, the output's variance is so much larger
PROMPT = 2  # samples, within which a fast plant answers
MIN_ROWS = 20


def wild_samples(u: Floats, y: Floats) -> Any:
    """Return a mask of the wild samples, with the inputs' columns and then the outputs'."""
    of_y = np.column_stack([_spikes(column) for column in y.T])
    calm = np.where(of_y, np.nan, y)
    of_u = np.column_stack([_wild_input(column, calm) for column in u.T])
    if of_y.any():
        jumps = np.flatnonzero(_jumps(np.where(of_u, np.nan, u)))
        for column in of_y.T:
            column[_answers(np.flatnonzero(column), jumps)] = False
    return np.hstack([of_u, of_y])


def _running_median(x: Floats, window: int = WINDOW) -> Floats:
    from scipy.ndimage import median_filter  # slow to load

    return np.asarray(median_filter(x, window, mode="mirror"))


def _usual_move(moves: Floats) -> float:
    """Return a large move among the ordinary ones, and at least one step of a rounded signal."""
    return max(float(np.quantile(moves, 0.9)), moves[moves > 0].min(initial=np.inf))


def _spikes(signal: Floats) -> Any:
    """Mark where an output jumps far more than it ever moves, and comes straight back."""
    known, spikes = np.isfinite(signal), np.zeros(len(signal), dtype=bool)
    if len(x := signal[known]) >= MIN_ROWS:
        jumps, moves = abs(x - _running_median(x)), abs(np.diff(x, prepend=x[1]))
        if (suspects := jumps > OUTPUT_JUMP * _usual_move(moves)).any():
            around = np.pad(np.where(suspects, _running_median(x), x), 2, mode="reflect")
            nearby = np.maximum(
                abs(around[4:] - around[:-4]), _running_median(moves, 2 * WINDOW + 1)
            )
            spikes[known] = suspects & (jumps > OUTPUT_JUMP * nearby)
    return spikes


def _wild_input(signal: Floats, y: Floats) -> Any:
    """Mark where an input is far outside its range, unless the outputs answer as to a pulse."""
    known, wild = np.isfinite(signal), np.zeros(len(signal), dtype=bool)
    if len(x := signal[known]) < MIN_ROWS:
        return wild
    middle = _running_median(x)
    reach = INPUT_JUMP * np.ptp(middle)
    wild[known] = (reach > 0) & ((x < middle.min() - reach) | (x > middle.max() + reach))
    if wild.any():
        after = np.convolve(wild, np.ones(min(RESPONSE_ROWS, len(x) // 4)))[: len(wild)] > 0
        squares = np.nan_to_num(y - np.nanmedian(y, axis=0)) ** 2
        if (
            after.all()
            or (squares[after].mean(axis=0) > RESPONSE * squares[~after].mean(axis=0)).any()
        ):
            wild[:] = False
    return wild


def _jumps(u: Floats) -> Any:
    """Mark the rows in which an input moves far more than usual, if it seldom does."""
    moves = np.nan_to_num(abs(np.diff(u, axis=0, prepend=u[:1])))
    jumps = moves > OUTPUT_JUMP * np.quantile(moves, 0.9, axis=0)
    return (jumps & (jumps.mean(axis=0) < 1 / (10 * WINDOW))).any(axis=1)


def _answers(spikes: Any, jumps: Any) -> Any:
    """Return the spikes that follow an input's jump at once, or most of them by one same delay."""
    if not len(jumps) or not len(spikes := spikes[spikes >= jumps[0]]):
        return spikes[:0]
    delays = spikes - jumps[jumps.searchsorted(spikes, "right") - 1]
    counts = np.bincount(delays.clip(max=RESPONSE_ROWS), minlength=RESPONSE_ROWS + 1)[
        :RESPONSE_ROWS
    ]
    shared = np.flatnonzero(counts > max(len(spikes) / 4, 1))
    return spikes[(delays <= PROMPT) | np.isin(delays, shared)]
