"""The rows of a log that lie within a range of time."""

import datetime
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blockident.arrays import Floats
from blockident.data.columns import Log
from blockident.data.time.row_times import RowTimes
from blockident.errors import refuse, shown

_CLOCK = re.compile(r"\d{1,5}:\d\d(:\d\d(\.\d+)?)?")
DAY = 86_400  # seconds
NAMES = "start (--from)", "stop (--to)"


class TimeRange(NamedTuple):
    """The first and the last time to keep, where None is the log's own end.

    A number is in the unit of the log's time column. Where that holds stamps, it is the seconds
    since the first, and a log without times counts its rows from 0.
    """

    start: Any = None
    stop: Any = None

    def rows(self, log: Log, timing: RowTimes | None, count: int) -> Any:
        """Return a mask of the rows within it, out of so many."""
        kept, extents = np.ones(count, dtype=bool), []
        for name, bound, within in zip(NAMES, self, (np.greater_equal, np.less_equal), strict=True):
            if bound is not None:
                times, time = _on_one_scale(name, bound, log, timing, count)
                slack = 1e-9 * np.nanmax(abs(times))
                kept &= within(times, time + (slack if within is np.less_equal else -slack))
                extents.append(_extent(times, timing, isinstance(_number(bound), float)))
        if extents and kept.sum() < 2:
            ends = " to ".join("the end" if bound is None else str(bound) for bound in self)
            raise refuse(
                "", f"no rows lie from {ends.replace('the end to', 'the start to')}. {extents[0]}"
            )
        return kept


def _number(bound: Any) -> float | None:
    try:
        return None if isinstance(bound, bool) else float(bound)
    except (TypeError, ValueError):
        return None


def _extent(times: Floats, timing: RowTimes | None, as_number: bool) -> str:
    ends: list[Any] = [np.nanmin(times), np.nanmax(times)]
    if timing and timing.start is not None and not as_number:
        ends = [timing.start + pd.Timedelta(seconds=end - ends[0]) for end in ends]
    return "The log runs from {} to {}.".format(*(f"{e:.12g}" if as_number else e for e in ends))


def _on_one_scale(
    name: str, bound: Any, log: Log, timing: RowTimes | None, count: int
) -> tuple[Floats, float]:
    """Return the time of each row and the bound, as numbers that compare."""
    number, start = _number(bound), timing.start if timing else None
    if timing and start is not None:
        seconds = timing.seconds - np.nanmin(timing.seconds)
        return seconds, _since(name, bound, start, np.nanmax(seconds)) if number is None else number
    if number is None or not np.isfinite(number):
        raise refuse(
            name, f"must be a number, as this log has no dates or clock times; got {shown(bound)}."
        )
    if timing and timing.columns:
        return log.numbers(timing.columns[-1]), number
    return timing.seconds if timing else np.arange(count, dtype=float), number


def _since(name: str, bound: Any, start: Any, duration: float) -> float:
    """Return the seconds from a log's first stamp to a date, or to a time of day.

    duration: the log's seconds. A time before its first stamp is the next day's, if that is nearer.
    """
    text = (
        bound.isoformat()
        if isinstance(bound, datetime.date | datetime.time)
        else str(bound).strip()
    )
    try:
        if clock := _CLOCK.fullmatch(text):
            since_midnight = start - start.normalize() if isinstance(start, pd.Timestamp) else start
            time = (pd.Timedelta(text + ":00" * (not clock[1])) - since_midnight).total_seconds()
            return float(time + DAY * (time < 0 and time + DAY - duration < -time))
        stamp = pd.to_datetime(text, format="ISO8601")
        stamp = stamp.tz_localize(start.tz) if stamp.tz is None or start.tz is None else stamp
        return float((stamp - start).total_seconds())
    except (ValueError, TypeError, AttributeError):
        date = "2024-12-31 10:00:00, " * isinstance(start, pd.Timestamp)
        cure = f"Write it as {date}10:00:00 or the seconds since the first row"
        raise refuse(name, f"{shown(bound)} is no time of this log. {cure}.") from None
