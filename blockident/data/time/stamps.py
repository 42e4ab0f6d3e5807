"""Dates and times of day, as logs spell them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blockident.arrays import Floats
from blockident.data.columns import CELLS_SAMPLED, Log
from blockident.data.dialect import MISSING
from blockident.data.time.steps import steps_by
from blockident.data.units import DAY
from blockident.errors import InputError, refuse, shown

MAX_SHORT_YEAR = 68  # 68 is 2068 and 69 is 1969, as in POSIX

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?[-/ ]{_MONTH}[-/ ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}})"
)
_CLOCK = r"(\d{1,5}):([0-5]?\d)(?::([0-5]?\d|60))?([.,]\d+|:\d{3})?\s*(?:([ap])\.?m\.?)?"
# Hours ahead of UTC. Names that stand for several zones, such as CST and IST, are left out.
_ZONES = {"wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3}
_ZONES |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONE = r"z|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?|utc|gmt|" + "|".join(_ZONES)
_STAMP = re.compile(rf"(?:({_DATE})(?:[t_]|,?\s+|$))?(?:{_CLOCK}\s*({_ZONE})?)?", re.I)
_PACKED = re.compile(  # 20240101T100000, 20240101 10:00:00 or 2024-01-01_10-00-00
    r"(?:l?dt#|date_and_time#)?"  # as a PLC writes them, after IEC 61131-3
    r"(?!\d+[-/.]\d+[-/.]\d+[t ]\d+:)((?:19|20)\d\d)[-/.]?([01]\d)[-/.]?([0-3]\d)[-t_ ]"
    rf"([0-2]\d)([-:._]?)([0-5]\d)(?:\5([0-5]\d)([.,]\d+)?)?\s*({_ZONE})?",
    re.I,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d")


class Stamps(NamedTuple):
    """A column of datetimes or, where it has no dates, of times since its first midnight."""

    times: pd.Series
    how: str = ""  # how they were read, if the log leaves that open
    alternative: "Stamps | None" = None  # another reading, such as with day and month exchanged
    ambiguity: InputError | None = None  # to be raised if the choice between them matters

    def resolved(self) -> "Stamps":
        """Drop the ambiguity, if just one reading runs on from a midnight into the next day."""
        if self.alternative is not None:
            near, far = sorted([self.times, self.alternative.times], key=_longest_step)
            if _longest_step(near) < DAY < _longest_step(far):
                return Stamps(near)
        return self

    def fitting(self, expected: float | None) -> "Stamps":
        """The reading with this sample time, if just one has it."""
        if self.alternative is None or expected is None:
            return self
        fits = [s for s in (self, self.alternative) if steps_by(elapsed(s.times), expected)]
        return Stamps(fits[0].times, fits[0].how) if len(fits) == 1 else self

    def at(self, clock: pd.Series) -> "Stamps | None":
        """Join these dates with times of day, or give None if they are not such a pair."""
        kinds = self.times.dtype.kind + clock.dtype.kind
        if kinds != "Mm" or not self.times.equals(self.times.dt.normalize()):
            return None
        within = clock.dt.total_seconds().to_numpy() % DAY
        other = self.alternative and Stamps(add_seconds(self.alternative.times, within))
        return self._replace(times=add_seconds(self.times, within), alternative=other).resolved()

    def seconds(self) -> Floats:
        """The seconds from the earliest stamp. An ambiguity is raised only if it changes them."""
        seconds = elapsed(self.times)
        alternative = seconds if self.alternative is None else elapsed(self.alternative.times)
        if self.ambiguity and not np.array_equal(seconds, alternative, equal_nan=True):
            raise self.ambiguity
        return seconds

    def origin(self) -> float | None:
        """The earliest stamp in seconds from 1970, or None if the stamps have no dates."""
        first = self.times.min()
        return first.timestamp() if isinstance(first, pd.Timestamp) else None


def looks_stamped(log: Log, index: int) -> bool:
    """Whether most of a column's cells are dates or times of day."""
    column = log.table.iloc[:, index]
    if column.dtype.kind != "O":
        return column.dtype.kind in "mM"
    column = column.dropna()
    cells = [str(cell).strip() for cell in column.iloc[:: len(column) // CELLS_SAMPLED + 1]]
    stamped = [cell for cell in cells if cell and _STAMP.fullmatch(_spelled_out(cell))]
    return 2 * len(stamped) > len(cells)


def read_stamps(log: Log, index: int, dayfirst: bool | None) -> Stamps:
    """Read a column of dates or times of day. A cell that is neither is refused."""
    column = log.table.iloc[:, index]
    if column.dtype.kind in "mM":
        return Stamps(column)
    if (
        isinstance(column.dtype, pd.StringDtype)
        and not column.hasnans
        and (times := _iso(column.array)) is not None
    ):
        return Stamps(times)
    cells = ["" if cell.lower() in MISSING else cell for cell in log.cells(index)]
    if _PACKED.fullmatch(next(filter(None, cells), "")):
        cells = list(map(_spelled_out, cells))
    times = _iso(cells)
    if times is not None:
        return Stamps(times)
    dates, clock, zoned = _split(log, index, cells)
    if not any(dates):
        return _of_clock(cells, clock, f"{log.names[index]} {log.unit(index)}".lower())
    codes, spellings = pd.factorize(np.array(dates, dtype=object))
    readings = []
    for first in [True, False] if dayfirst is None else [dayfirst]:
        days = pd.to_datetime([_iso_date(d, first) for d in spellings], errors="coerce", utc=zoned)
        readings.append(add_seconds(pd.Series(days[codes]), np.nan_to_num(clock)))
    best, *others = sorted(readings, key=lambda times: -times.count())
    for row in np.flatnonzero(best.isna()).tolist():
        if cells[row]:
            raise _not_a_time(log, row, index, cells)
    if not others or others[0].count() < best.count() or others[0].equals(best):
        return Stamps(best)
    row = int(np.argmax((best != others[0]) & best.notna()))
    problem = f"in {shown(cells[row])}, the day or the month may come first."
    ambiguity = refuse(log.place(row, index), f"{problem} Give dayfirst=True or dayfirst=False.")
    return Stamps(best, "", Stamps(others[0], "read with the month first"), ambiguity).resolved()


def clock_stamps(seconds: Floats, two_fields: bool) -> Stamps:
    """Times of day. With `two_fields`, they were read as hours:minutes, which may be wrong."""
    if not two_fields:
        return _unwrapped(seconds, DAY)
    hours = _unwrapped(seconds, DAY, "read as hours:minutes")
    minutes = _unwrapped(seconds / 60, 3600, "read as minutes:seconds")
    # A count that starts again after 59:59 is not one of hours.
    if np.nanmax(seconds) > DAY and _longest_step(minutes.times) < _longest_step(hours.times) / 120:
        return minutes
    return hours._replace(alternative=minutes)


def elapsed(times: pd.Series) -> Floats:
    """The seconds from the earliest time. It uses integers, as pandas overflows past 292 years."""
    known = times.notna().to_numpy()
    seconds = np.full(len(times), np.nan)
    if known.any():
        ticks = times[known].astype("int64").to_numpy()
        per_second = np.timedelta64(1, "s") / np.timedelta64(1, times.dt.unit)
        seconds[known] = (ticks - ticks.min()).view(np.uint64) / per_second
    return seconds


def _of_clock(cells: list[str], clock: Floats, title: str) -> Stamps:
    """Times of day without dates. Two fields may be hours:minutes or minutes:seconds."""
    written = list(filter(None, cells))
    if any(cell.count(":") != 1 for cell in written):
        return clock_stamps(clock, two_fields=False)
    if any(has_decimals := [bool(re.search(r"[.,]\d", cell)) for cell in cells]):
        seconds = np.where(has_decimals, clock, clock / 60)
        return _unwrapped(seconds, 3600, "read as minutes:seconds")
    if re.search(r"\b(mm?|min):s", title):
        return _unwrapped(clock / 60, 3600)
    named = re.search(r"\bhh?:m", title)
    return clock_stamps(clock, two_fields=not named and all(c[-1].isdigit() for c in written))


def _spelled_out(cell: str) -> str:
    """Rewrite a stamp like 20240101T100000 as 2024-01-01 10:00:00."""
    parts = _PACKED.fullmatch(cell)
    if not parts:
        return cell
    year, month, day, hour, _, minute, second, fraction, zone = parts.groups("")
    return f"{year}-{month}-{day} {hour}:{minute}:{second or '00'}{fraction}{zone}"


def _iso(cells: Any) -> "pd.Series | None":
    """Read ISO 8601 stamps, the commonest spelling, quickly. Give None for any other."""
    first = next(filter(None, cells), "")
    parts = _STAMP.fullmatch(first)
    if not parts or not _ISO.match(first):
        return None
    try:
        return pd.Series(pd.to_datetime(cells, format="ISO8601", utc=bool(parts[7]), cache=False))
    except ValueError:
        return None


def _split(log: Log, index: int, cells: list[str]) -> tuple[list[str], Floats, bool]:
    """Each cell's date as written, its seconds from that midnight, and whether they are UTC."""
    dates, clock = [], np.full(len(cells), np.nan)
    zoned = False
    for row, cell in enumerate(cells):
        parts = _STAMP.fullmatch(cell)
        if not parts:
            raise _not_a_time(log, row, index, cells)
        date, hour, minute, second, fraction, half, zone = parts.groups("")
        dates.append(date)
        if not hour:
            continue
        if fraction and not second:  # 59:30.5, as a spreadsheet shows a time with tenths
            hour, minute, second = "0", hour, minute
        hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
        seconds = 3600 * hours + 60 * int(minute) + float(f"0{second}.{fraction[1:]}")
        clock[row] = seconds - _offset(zone) if zone else seconds
        zoned = zoned or bool(zone)
    return dates, clock, zoned


def _unwrapped(clock: Floats, period: int, how: str = "") -> Stamps:
    """Count on where a clock starts again, as at midnight, unless it is a stopwatch past that."""
    known = ~np.isnan(clock)
    if np.max(clock[known], initial=0) > period:
        return Stamps(_duration(clock), how)
    steps = np.diff(clock[known], prepend=clock[known][:1])
    forward = np.sum(steps > 0) >= np.sum(steps < 0)
    turns = np.zeros(len(clock))
    turns[known] = steps < -period / 2 if forward else -1 * (steps > period / 2)
    return Stamps(_duration(clock + period * np.cumsum(turns)), how)


def _offset(zone: str) -> int:
    if zone.lower() in _ZONES:
        return 3600 * _ZONES[zone.lower()]
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (3600 * int(digits[:2]) + 60 * int(digits[2:])) * (-1 if "-" in zone else 1)


def _iso_date(date: str, dayfirst: bool) -> str:
    """Rewrite a date as yyyy-mm-dd, or as an empty string if there is no such day."""
    fields: Sequence[str] = re.split(r"[-/.]", date)
    if not "".join(fields).isdigit():
        day = pd.to_datetime(date, errors="coerce", format="mixed", dayfirst=True)
        return "" if pd.isna(day) else f"{day:%Y-%m-%d}"
    if len(fields[0]) < 4:
        # Points are written only where the day comes first, unless the numbers say otherwise.
        dayfirst = dayfirst or ("." in date and int(fields[1]) <= 12)
        fields = fields[::-1] if dayfirst else [fields[2], *fields[:2]]
    year, month, day_of_month = map(int, fields)
    if len(fields[0]) < 3:
        year += 1900 if year > MAX_SHORT_YEAR else 2000
    return f"{year:04}-{month:02}-{day_of_month:02}" if 0 < month <= 12 else ""


def _duration(seconds: Floats) -> pd.Series:
    return pd.Series(np.rint(seconds * 1e9).astype("timedelta64[ns]"))


def add_seconds(days: pd.Series, seconds: Floats) -> pd.Series:
    """Add seconds to days: as nanoseconds, or as microseconds for years beyond their reach."""
    near = days.dropna().dt.year.between(1700, 2200).all()
    return days + (_duration(seconds) if near else _duration(seconds).dt.as_unit("us"))


def _longest_step(times: pd.Series) -> float:
    return float(np.max(np.abs(np.diff(elapsed(times.dropna()))), initial=0))


def _not_a_time(log: Log, row: int, index: int, cells: list[str]) -> InputError:
    problem = f"{shown(cells[row])} is not a time such as 2024-12-31 10:00:00."
    return refuse(log.place(row, index), f"{problem} Mend it, or give time=False to ignore times.")
