"""The logs that `identify` is given: reading them, joining them, and holding some rows out."""

import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blockident.analysis.records import MIN_SAMPLES, Record, checked_columns
from blockident.arrays import Floats
from blockident.blocks.sources import FromFile
from blockident.data.columns import Column
from blockident.data.files import as_path, logs_behind
from blockident.data.logs import Hints
from blockident.data.sampling import Sampled, read_sampled
from blockident.data.time.ranges import TimeRange
from blockident.data.time.sample_time import SampleTime, agreed, seconds_of, stated
from blockident.data.time.time_columns import ASSUMED
from blockident.errors import counted, faults_within, listing, refuse

MAX_LOGS = 1_000
SEPARATOR = 130  # missing rows between two experiments: more than the lags that a search tries
STILL = 0.1  # of an input's deviation over the whole log

ONE_RATE = (
    "Give resample (--resample) to bring them to one rate, or time=False (--time none) to ignore "
    "a log's times."
)
NO_UNIT = (
    "If those times are not seconds, put their unit in the column's name, as in 'time (ms)', or "
    "give time=False (--time none) to go by dt alone. If they are, leave dt out."
)
RESAMPLED = "Leave dt out, as resample sets the sample time."
WHOLE = "so the model is fitted to the whole log, and graded on those same rows."


class LogReader(NamedTuple):
    """Which columns and rows to take from a log, and how to read it."""

    inputs: list[Column]
    outputs: list[Column]
    hints: dict[str, Any]
    time: Column | bool | None
    resample: float | None
    expected: float | None  # the sample time that was given
    span: TimeRange
    screen: bool  # whether to leave out wild samples
    before: Any  # the inputs' values before the log, if they were given

    def read(self, log: Any, held: bool = True) -> tuple[Record, Sampled]:
        """Return the record, and all else that was read from the log."""
        count = len(self.inputs)
        sampled = read_sampled(
            log,
            [*self.inputs, *self.outputs],
            Hints(**self.hints),
            time=self.time,
            resample=self.resample,
            held=range(count) if held else (),
            expected=self.expected,
            span=self.span,
            screened_inputs=count if self.screen else None,
        )
        values, labels = checked_columns("", "the log", sampled.values), sampled.labels
        if len(set(labels)) < len(labels):
            raise refuse("", "name each input and each output once, and no column as both.")
        if self.before is not None:
            values = np.vstack([self._row_before(values), values])
        y = values[:, count:] if self.outputs[1:] else values[:, count]
        return Record(values[:, :count], y, labels[:count], labels[count:]), sampled

    def _row_before(self, values: Floats) -> Floats:
        """Make the row of rest that a log lacks if it begins with its step."""
        u = checked_columns("before", "it", np.atleast_1d(self.before)).ravel()
        if len(u) != len(self.inputs) or not np.isfinite(u).all():
            raise refuse(
                "before", f"give {counted(len(self.inputs), 'number')}, one for each input."
            )
        return np.append(u, values[0, len(u) :])

    def sources(self, path: Path) -> dict[str, FromFile]:
        """Return the blocks u and y that play the log's samples."""
        given: dict[str, Any] = self.hints | {"time": self.time}
        given = {name: value for name, value in given.items() if value is not None}
        u, y = (
            FromFile(path=path, columns=tuple(own) if own[1:] else own[0], **given)
            for own in (self.inputs, self.outputs)
        )
        if self.resample:
            return {"u": u.replace(resample=True, held=True), "y": y.replace(resample=True)}
        return {"u": u, "y": y}


class Experiments(NamedTuple):
    """The records of some logs, which share their channels and their sample time."""

    records: list[Record]
    validation: Record | None  # of a further log, to validate on
    sample_time: SampleTime | None
    notes: tuple[str, ...]
    is_verbatim: bool  # it is one log, with every sample as a FromFile would play it

    @classmethod
    def read(cls, logs: Sequence[Any], validation: Any, reader: LogReader) -> "Experiments":
        if not 0 < len(logs) <= MAX_LOGS:
            raise refuse("log", f"give from 1 to {MAX_LOGS:,} logs; got {len(logs):,}.")
        first, sampled = reader.read(logs[0])
        assumed = sampled.dt and sampled.dt.source.endswith(ASSUMED) and sampled.dt.measured
        cure = RESAMPLED if reader.resample else NO_UNIT if assumed else ONE_RATE
        time = agreed([stated(reader.expected, "the option dt"), sampled.dt], cure)
        titles = [log_name(log) or f"log {i}" for i, log in enumerate(logs, 1)]
        records, notes = [first], [f"In {titles[0]}: " * bool(logs[1:]) + n for n in sampled.notes]
        further = [(log, title, reader) for log, title in zip(logs[1:], titles[1:], strict=True)]
        if validation is not None:
            as_it_is = reader._replace(span=TimeRange(), before=None)
            further.append((validation, "the validation log", as_it_is))
        for log, title, own in further:
            expected = reader.expected if reader.resample else seconds_of(time)
            with faults_within("" if isinstance(log, str | os.PathLike) else title, ": "):
                record, other = own._replace(expected=expected).read(log)
            its_time = other.dt and other.dt._replace(source=f"{title}: {other.dt.source}")
            time = agreed([time, its_time], ONE_RATE)
            records.append(first._replace(u=record.u, y=record.y))
            notes += [f"In {title}: {note}" for note in other.notes]
        files = files_of([*logs, validation])
        records = [record._replace(dt=seconds_of(time), logs=files) for record in records]
        is_verbatim = len(logs) == 1 and sampled.is_whole and reader.before is None
        fresh = None if validation is None else records.pop()
        return cls(records, fresh, time, tuple(notes), is_verbatim)

    def split(self, share: float) -> tuple[Record, Record | None, str | None]:
        """Return the first share of each log, the rest, and the reason if nothing is held out."""
        whole = joined(self.records)
        if share == 1:
            return whole, None, None
        cuts = [round(share * len(record.y)) for record in self.records]
        pairs = list(zip(self.records, cuts, strict=True))
        heads = [record.rows(slice(cut)) for record, cut in pairs]
        tails = [record.rows(slice(cut, None)) for record, cut in pairs]
        early, late = joined(heads), joined(tails)
        if self.validation is not None or min(len(early.y), len(late.y)) < MIN_SAMPLES:
            return early, late, None
        if not whole.input_names:
            return whole, None, f"There is no input to move, {WHOLE}"
        least = STILL * _movement(self.records)
        if (unseen := _movement(heads) < least).any():
            names = listing(list(compress(whole.input_names, unseen)))
            return whole, None, f"The rows to estimate from would hold no move of {names}, {WHOLE}"
        if (_movement(tails) < least).all():
            subject = "No input moves" if whole.input_names[1:] else "The input does not move"
            return whole, None, f"{subject} in the rows that would be held out, {WHOLE}"
        return early, late, None


def _movement(records: list[Record]) -> Floats:
    """Return each input's largest deviation within one of the records."""
    deviations = [np.ma.masked_invalid(record.u).std(axis=0).filled(0) for record in records]
    return np.asarray(np.max(deviations, axis=0))


def joined(records: list[Record]) -> Record:
    """Put records end to end, with a gap after which every model takes a fresh state."""
    if len(records) == 1:
        return records[0]

    def with_gaps(signals: list[Floats]) -> Floats:
        gap = np.full((SEPARATOR, *signals[0].shape[1:]), np.nan)
        return np.concatenate([part for signal in signals for part in (gap, signal)][1:])

    u, y = with_gaps([own.u for own in records]), with_gaps([own.y for own in records])
    ticks = [own.ticks for own in records if own.ticks is not None]
    return records[0]._replace(u=u, y=y, ticks=with_gaps(ticks) if ticks else None)


def files_of(logs: list[Any]) -> tuple[Path, ...]:
    named = (as_path(log).absolute() for log in logs if isinstance(log, str | os.PathLike))
    return *named, *logs_behind(logs)


def log_name(log: Any) -> str:
    """Return the name of a log's file, or nothing for a table that came from none."""
    return "".join(path.name for path in files_of([log]))
