"""Chosen columns of a log, one row per sample time."""

import math
import numbers
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from blockident.data.columns import Column, Floats, Log
from blockident.data.files import PathLike
from blockident.data.grid import on_grid
from blockident.data.logs import Hints, naming, open_log
from blockident.data.resampling import Resampling
from blockident.data.timing import find_time
from blockident.errors import refuse, shown


class Sampled(NamedTuple):
    values: Floats  # rows by chosen columns, with NaN for missing samples
    labels: tuple[str, ...]  # the column's name, or "column 3"
    dt: float | None  # None when the log has no time


def read_sampled(
    source: PathLike | pd.DataFrame,
    columns: Sequence[Column] | None,
    hints: Hints = Hints(),  # noqa: B008 (it is immutable)
    *,
    time: Column | bool | None = None,
    resample: float | None = None,
    held: Container[int] = (),
) -> Sampled:
    """Columns by name or by number from 1, or with None all but the time, evenly spaced.

    `time` is the time column: None finds it, True insists on one, and False ignores times. A gap
    becomes rows of NaN. `resample` interpolates onto a grid of that many seconds, and `held`
    says which of the chosen columns, from 0, are then a plant's inputs.
    """
    if resample is not None and not _is_duration(resample):
        raise refuse("resample", f"must be a sample time above 0 s; got {shown(resample)}.")
    if columns is not None and not len(columns):
        raise refuse("columns", "name at least one.")
    is_frame = isinstance(source, pd.DataFrame)
    log = _of_frame(source) if isinstance(source, pd.DataFrame) else open_log(source, hints)
    with naming("" if is_frame else str(source)):
        chosen = [log.find(column) for column in columns] if columns is not None else []
        timing = find_time(log, time, chosen, hints.dayfirst)
        if timing is None and (resample is not None or time is True):
            raise refuse("", "no column is known to hold the time. Give time its name or number.")
        every = range(len(log.names))
        chosen = chosen or [i for i in every if not timing or i not in timing.columns] or [*every]
        values = np.column_stack([log.numbers(index) for index in chosen])
        dt = None
        if timing is not None:
            clock = timing.columns[-1]
            how = None if resample is None else Resampling(resample, held)
            values, dt = on_grid(timing.seconds, values, lambda k: log.place(k, clock), how)
    return Sampled(values, tuple(map(log.label, chosen)), dt)


def _is_duration(value: object) -> bool:
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return number and 0 < float(value) < math.inf  # type: ignore[arg-type]


def _of_frame(frame: pd.DataFrame) -> Log:
    """An index that may tell the time goes last, so that the columns keep their numbers."""
    if frame.empty:
        raise refuse("", "the table is empty. Give one with a row per sample.")
    names = [
        number if isinstance(name, numbers.Integral) else str(name)
        for number, name in enumerate(frame.columns, 1)
    ]
    table, index = frame.set_axis(names, axis=1).reset_index(drop=True), frame.index
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.nlevels == 1 and (index.dtype.kind in "mMO" or index.name is not None):
        table.insert(len(names), str(index.name or "index"), index, allow_duplicates=True)
    return Log(table, range(1, len(table) + 1))
