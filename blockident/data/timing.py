"""Which columns of a log tell the time, and the seconds that they tell."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from blockident.data.columns import UNIT_IN_NAME, Column, Floats, Log
from blockident.data.stamps import DAY, looks_stamped, read_stamps
from blockident.errors import InputError, refuse

FEWEST_STEPS = 4  # that show a column to be time when its name does not

_SECONDS = {
    "ns|nanos|nanoseconds?": 1e-9,
    "[uµμ]s|[uµμ]sec|micros|microseconds?": 1e-6,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "s|secs?|seconds?|sek|sekunden?": 1.0,
    "mins?|minutes?|minuten": 60.0,
    "h|hrs?|hours?|std|stunden?": 3600.0,
    "d|days?|tage?": float(DAY),
}
_TIME = re.compile(
    r"(?:(?:elapsed|rel|relative|abs|absolute|unix|epoch|sim|log|run|test|up|date) ?)?"
    r"(?:times?|time ?stamp|zeit|zeitstempel|temps|tiempo|tijd|tid)(?: elapsed| utc)?"
    r"|elapsed|epoch|seconds|secs?|millis|micros|milliseconds"
)
_MAYBE_TIME = re.compile(r"t|ts|tout|tempo|date|datum|ms|minutes?|hours?|days?")


class Timing(NamedTuple):
    columns: tuple[int, ...]  # the last is the one to name in a message
    seconds: Floats


def find_time(
    log: Log, time: Column | bool | None, chosen: Collection[int], dayfirst: bool | None
) -> Timing | None:
    if time is False:
        return None
    every = range(len(log.names))
    stamped = [i for i in every if looks_stamped(log, i)]
    if time is not None and time is not True:
        index = log.find(time)
        if index not in stamped:
            return _counted(log, index)
        return _stamped(log, index, stamped, dayfirst)
    stamps = _stamped(log, stamped[0], stamped, dayfirst) if stamped else None
    if stamps and np.all(np.diff(stamps.seconds)):
        return stamps
    # Stamps that repeat are coarser than the sampling, and a count of seconds may stand beside.
    for index in every:
        if index not in stamped and _is_time(log, index, index in chosen):
            counted = _counted(log, index)
            if not stamps or _is_monotonic(counted.seconds):
                return counted._replace(columns=(*stamped, index))
    return stamps


def _stamped(log: Log, index: int, stamped: list[int], dayfirst: bool | None) -> Timing:
    """From a column of timestamps, or one of dates and one of times of day side by side."""
    stamps = read_stamps(log, index, dayfirst)
    for other in (i for i in (index + 1, index - 1) if i in stamped):
        pair = {index: stamps, other: read_stamps(log, other, dayfirst)}
        first, second = sorted(pair, key=lambda i: pair[i].times.dtype.kind)
        date, clock = pair[first], pair[second].times
        kinds = date.times.dtype.kind + clock.dtype.kind
        if kinds == "Mm" and date.times.equals(date.times.dt.normalize()):
            within = np.nan_to_num(clock.dt.total_seconds()) // DAY
            clock = clock - within.astype("timedelta64[D]")
            rival = None if date.rival is None else date.rival + clock
            both = date._replace(times=date.times + clock, rival=rival).settled()
            return Timing((first, second), both.seconds())
    return Timing((index,), stamps.seconds())


def _counted(log: Log, index: int) -> Timing:
    try:
        values = log.numbers(index)
    except InputError as error:
        place, problem = error.faults[0]
        hint = "This is the time column, which time=False ignores."
        raise refuse(place, f"{problem} {hint}") from None
    stem, unit = _name_and_unit(log, index)
    return Timing((index,), values * (_scale(unit) or _scale_by_size(values, stem)))


def _scale_by_size(values: Floats, stem: str) -> float:
    """Unix times and the day numbers of spreadsheets and MATLAB show their unit by their size."""
    values = values[np.isfinite(values)]
    if len(values) < 2:
        return 1.0
    low, high = values.min(), values.max()
    if 30_000 < low <= high < 60_000 or 720_000 < low <= high < 750_000:
        # Seconds since midnight are as large, but they step by round numbers.
        step = float(np.median(np.abs(np.diff(values))))
        is_round = math.isclose(step, float(f"{step:.1e}"), rel_tol=1e-4)
        is_whole = math.isclose(step * DAY, round(step * DAY), rel_tol=1e-3)
        if stem.startswith("dat") or (step < 0.05 and is_whole and not is_round):
            return DAY
    return next((s for s in (1e-3, 1e-6, 1e-9) if 1e9 < low * s <= high * s < 4e9), 1.0)


def _is_time(log: Log, index: int, chosen: bool) -> bool:
    name = log.names[index]
    stem, unit = _name_and_unit(log, index)
    if _TIME.fullmatch(stem):
        return True
    if log.table.dtypes.iloc[index].kind not in "iuf":
        return False
    if not isinstance(name, str):
        headless = not any(isinstance(other, str) for other in log.names)
        first = headless and index == 0 and len(log.names) > 1
        return first and not chosen and _is_steady(log.numbers(index))
    if not _MAYBE_TIME.fullmatch(stem) or (unit and _scale(unit) is None):
        return False
    if name.startswith("T") and not unit:  # as likely a temperature
        return not chosen and _is_steady(log.numbers(index))
    return _is_monotonic(log.numbers(index))


def _name_and_unit(log: Log, index: int) -> tuple[str, str]:
    """Of `Time (ms)`, `time_ms`, `timeMs`, `t/ms` or `time in ms`: time and ms."""
    name = str(log.names[index])
    unit = log.units[index].strip("[]() ") if index < len(log.units) else ""
    if bracket := UNIT_IN_NAME.search(name):
        name, unit = name[: bracket.start()], bracket[1].strip()
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())
    if words and not unit and _scale(words[-1]):
        unit = words.pop() if len(words) > 1 else words[0]
    return " ".join(word for word in words if word != "in"), unit


def _scale(unit: str) -> float | None:
    return next((s for names, s in _SECONDS.items() if re.fullmatch(names, unit, re.I)), None)


def _is_monotonic(values: Floats) -> bool:
    """But for a few faults, which are then worth a message."""
    steps = np.diff(values[np.isfinite(values)])
    rises, falls = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    return rises >= max(1, 0.75 * len(steps)) or (falls > rises and _is_steady(values))


def _is_steady(values: Floats) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    usual = np.median(steps) if len(steps) >= FEWEST_STEPS else 0.0
    if not usual:
        return False
    ratios = steps / usual
    return bool(np.mean(np.abs(ratios - 1) < 0.35) >= 0.8 and np.mean(ratios < 0) < 0.01)
