"""The time of each row of a log, from the times that it records and those that it states."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.data.columns import Column, Log
from blockident.data.time import stated_intervals
from blockident.data.time.multiple_clocks import shared_clock
from blockident.data.time.sample_time import DRIFT, SampleTime
from blockident.data.time.steps import JITTER, is_monotonic, is_steady, steps_by, usual_step
from blockident.data.time.time_columns import ASSUMED, UNKNOWN_UNIT, RecordedTimes, TimeColumns
from blockident.data.units import TIME_UNITS
from blockident.errors import refuse, shown


class RowTimes(NamedTuple):
    """The time of each row of a log, and where it comes from."""

    seconds: Floats
    source: str
    columns: tuple[int, ...] = ()  # that are no channels; the last is named in a message
    notes: tuple[str, ...] = ()
    stated: SampleTime | None = None  # where no times are recorded, or none in a known unit
    in_seconds: bool = True
    start: Any = None  # the earliest stamp, if the log has stamps


def find_time(
    log: Log,
    time: Column | bool | None,
    chosen: Collection[int],
    dayfirst: bool | None,
    expected: float | None,
) -> RowTimes | None:
    """The time of each row, or None if the log tells none. Recorded times overrule stated ones."""
    if time is False:
        return None
    search = TimeColumns(log, dayfirst, log.intervals[0].seconds if log.intervals else expected)
    named = time is not None and time is not True
    recorded = search.found(chosen) if time is None or time is True else search.named(time)
    if recorded and not named:
        recorded = shared_clock(log, chosen, recorded, search.clocks(chosen))
    stated = [*log.intervals, *stated_intervals.in_columns(log, chosen, timed=recorded is not None)]
    recorded = recorded or _first_column_as_time(log, chosen, stated)
    if recorded is None:
        return _of_stated(stated, len(log.table), expected) if stated else None
    if recorded.how == ASSUMED and stated:
        recorded = _in_stated_unit(log, recorded, stated, named)
    source = recorded.source(log)
    columns = (*(i for i in search.stamped if i not in recorded.columns), *recorded.columns)
    if recorded.how == UNKNOWN_UNIT:
        note = f"The rows are placed by {source}, so it gives no sample time."
        given = _of_stated(stated, 0, expected).stated if stated else None
        return RowTimes(recorded.seconds, source, columns, (note,), given, in_seconds=False)
    overruled = [
        f"The log states a sample time of {other}, but the times from {source} are "
        f"{usual_step(recorded.seconds):g} s apart. These times are used."
        for other in stated
        if len(log.table) > 1 and not steps_by(recorded.seconds, other.seconds)
    ]
    notes = (*recorded.notes, *overruled)
    return RowTimes(recorded.seconds, source, columns, notes, start=recorded.start)


def _first_column_as_time(
    log: Log, chosen: Collection[int], stated: Sequence[SampleTime]
) -> RecordedTimes | None:
    """Take a first column that steps by the stated interval for the time, whatever its name."""
    if not stated or 0 in chosen or len(log.names) < 2 or not log.is_numeric(0):
        return None
    values = log.numbers(0)
    for time in stated:
        if is_steady(values) and is_monotonic(values) and steps_by(values, time.seconds):
            return RecordedTimes((0,), values, f"which agrees with {time.source}")
    return None


def _of_stated(stated: Sequence[SampleTime], rows: int, expected: float | None) -> RowTimes:
    """Even times at the stated interval. Stated intervals that disagree are refused."""

    def is_near(time: SampleTime, seconds: float) -> bool:
        return math.isclose(time.seconds, seconds, rel_tol=DRIFT)

    best = next((time for time in stated if expected and is_near(time, expected)), None)
    others = [time for time in stated if not is_near(time, (best or stated[0]).seconds)]
    if others and not best:
        problem = f"the sample time is {stated[0]}, but {others[0]}."
        raise refuse("", f"{problem} Give the right one as dt.")
    best = best or stated[0]
    notes = tuple(f"The log also states a sample time of {t}. It is not used." for t in others)
    return RowTimes(best.seconds * np.arange(rows, dtype=float), best.source, (), notes, best)


def _in_stated_unit(
    log: Log, recorded: RecordedTimes, stated: Sequence[SampleTime], named: bool
) -> RecordedTimes:
    """Give times without a unit the one in which they step by a stated interval."""
    values, name = recorded.seconds, log.names[recorded.columns[-1]]
    for time in stated:
        for unit, (size, _) in TIME_UNITS.items():
            if steps_by(values * size, time.seconds, DRIFT if size != 1 else JITTER):
                how = f"taken as {unit} to agree with {time.source}"
                return recorded._replace(seconds=values * size, how=how)
    if not isinstance(name, str) and usual_step(values) == 1:
        how = f"counted in steps of {stated[0].source}"
        return recorded._replace(seconds=values * stated[0].seconds, how=how)
    if named or len(values) < 2:
        return recorded
    problem = (
        f"the sample time is {stated[0]}, but the column {shown(name)} steps by "
        f"{usual_step(values):g}."
    )
    cure = f"Give time={shown(name)} to go by the column, or time=False and dt."
    raise refuse("", f"{problem} {cure}")
