"""Chosen columns of a log, one row per sample time."""

import math
import numbers
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blockident.arrays import Floats
from blockident.data.columns import Column, Log
from blockident.data.files import PathLike
from blockident.data.logs import Hints, open_log
from blockident.data.time.alignment import aligned
from blockident.data.time.grid import on_grid
from blockident.data.time.ranges import TimeRange
from blockident.data.time.resampling import Resampling
from blockident.data.time.row_times import RowTimes, find_time
from blockident.data.time.sample_time import SampleTime
from blockident.data.wild_samples import wild_samples
from blockident.errors import counted, faults_within, listing, refuse, shown

MAX_NAMED = 8  # wild samples


class Sampled(NamedTuple):
    """Columns of a log on an even grid, with their sample time."""

    values: Floats  # rows by chosen columns, with NaN for missing samples
    labels: tuple[str, ...]  # the column's name, or "column 3"
    dt: SampleTime | None  # None when the log does not tell
    notes: tuple[str, ...] = ()  # sentences for the user, on how the log was read
    is_whole: bool = True  # no row was cut off, and no wild sample left out


def read_sampled(
    source: PathLike | pd.DataFrame,
    columns: Sequence[Column] | None,
    hints: Hints = Hints(),  # noqa: B008 (it is immutable)
    *,
    time: Column | bool | None = None,
    resample: float | None = None,
    held: Container[int] = (),
    expected: float | None = None,
    span: TimeRange = TimeRange(),  # noqa: B008
    screened_inputs: int | None = None,
) -> Sampled:
    """Read some columns of a log, and put their rows on an even grid. A gap becomes rows of NaN.

    source: a file or a DataFrame.
    columns: names, or numbers from 1. None takes all but the time.
    hints: what the user knows of the file's format.
    time: the time column. None looks for one, True insists on one, and False ignores times.
    resample: the step in seconds of a grid to interpolate onto.
    held: which of the chosen columns, from 0, are a plant's inputs, which resampling holds.
    expected: the caller's sample time. It only picks between readings that the log allows.
    span: the range of time to keep.
    screened_inputs: to leave out wild samples, how many first columns are a plant's inputs.
    """
    for name, seconds in ("resample", resample), ("dt", expected):
        if seconds is not None and not _is_duration(seconds):
            raise refuse(name, f"must be a sample time above 0 s; got {shown(seconds)}.")
    for name, given in ("resample", resample), ("dayfirst", hints.dayfirst):
        if time is False and given is not None:
            raise refuse(name, "needs the times, which time=False ignores. Leave one out.")
    if columns is not None and not len(columns):
        raise refuse("columns", "name at least one.")
    log = open_log(source, hints)
    with faults_within("" if isinstance(source, pd.DataFrame) else str(source), ": "):
        chosen = [log.find(column) for column in columns] if columns is not None else []
        notes = [*_on_numbered_names(log, () if columns is None else columns, chosen)]
        timing = find_time(log, time, chosen, hints.dayfirst, expected)
        if timing is None and (resample is not None or time is True):
            raise refuse("", "no column is known to hold the time. Give time its name or number.")
        every = range(len(log.names))
        chosen = chosen or [i for i in every if not timing or i not in timing.columns] or [*every]
        values = np.column_stack([log.numbers(index) for index in chosen])
        values[np.isinf(values)] = np.nan
        notes += filter(None, (log.note(index, infinite=True) for index in dict.fromkeys(chosen)))
        notes += timing.notes if timing else log.untimed_notes
        rows = np.arange(len(values), dtype=float)  # in the log, where NaN is one that it lacks
        if log.row_labels is not None and time is not False and not (timing and timing.columns):
            frame = pd.DataFrame(np.column_stack([values, rows]), log.row_labels)
            table = np.array(aligned({"rows": frame})[0]["rows"])
            values, rows = table[:, :-1], table[:, -1]
            if added := len(values) - len(log.table):
                notes.append(f"The index skips {counted(added, 'row')}, taken as missing samples.")
            if timing and timing.stated:
                timing = timing._replace(
                    seconds=timing.stated.seconds * np.arange(len(values), dtype=float)
                )
        if not (is_whole := (kept := span.rows(log, timing, len(values))).all()):
            values, rows = values[kept], rows[kept]
            timing = timing and timing._replace(seconds=timing.seconds[kept])
            notes.append(
                f"The range holds {counted(len(rows), 'row')}. Times count from its start."
            )
        if screened_inputs and (wild := wild_samples(*np.hsplit(values, [screened_inputs]))).any():
            notes.append(_on_wild_samples(log, chosen, rows, values, wild))
            values[wild], is_whole = np.nan, False
        how = None if resample is None else Resampling(resample, held)
        if timing and how and ", " in timing.source:
            notes.append(f"The times that are resampled come from {timing.source}.")
        values, dt = _spaced(log, rows, values, timing, how) if timing else (values, None)
    return Sampled(values, tuple(map(log.label, chosen)), dt, tuple(notes), bool(is_whole))


def _on_wild_samples(log: Log, chosen: list[int], rows: Floats, values: Floats, wild: Any) -> str:
    named = [
        f"{values[row, j]:g} on {log.place(int(rows[row]), chosen[j])}"
        for row, j in np.argwhere(wild)[:MAX_NAMED]
    ]
    count = int(wild.sum())
    more = f"; and {count - len(named):,} more" * (count > len(named))
    subject = f"{counted(count, 'wild sample')} {'is' if count == 1 else 'are'}"
    return f"{subject} left out: {'; '.join(named)}{more}. To use such, give --keep-outliers."


def _spaced(
    log: Log, rows: Floats, values: Floats, timing: RowTimes, how: Resampling | None
) -> tuple[Floats, SampleTime | None]:
    """The rows on an even grid, and the sample time if it is known."""

    def place(row: int) -> str:
        return log.place(int(rows[row]), timing.columns[-1] if timing.columns else 0)

    if not timing.in_seconds:
        if how:
            cure = "Give the column a unit in its name, as in 'time (ms)'."
            raise refuse("", f"resample cannot go by {timing.source}. {cure}")
        return on_grid(timing.seconds, values, place, None)[0], timing.stated
    if timing.stated and not how:
        return values, timing.stated
    values, dt = on_grid(timing.seconds, values, place, how)
    if how:
        return values, SampleTime(how.dt, "resample")
    return values, None if dt is None else SampleTime(dt, timing.source, measured=True)


def _on_numbered_names(log: Log, columns: Sequence[Column], chosen: list[int]) -> Iterator[str]:
    """Yield a note on each name of digits, as in time,1,2, that may be meant as a number."""
    for column, index in zip(columns, chosen, strict=True):
        if str(column).isdecimal() and index + 1 != int(column) <= len(log.names):
            remark = f"{shown(column)} is taken as the name of column {index + 1}"
            if len({c for c, i in zip(columns, chosen, strict=True) if i == index}) > 1:
                names = listing(log.names)
                raise refuse("", f"{remark}, which is then chosen twice. Choose from {names}.")
            yield f"{remark}, and not as a number."


def _is_duration(value: object) -> bool:
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return number and 0 < float(value) < math.inf  # type: ignore[arg-type]
