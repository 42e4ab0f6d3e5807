"""Blocks that make a signal from the time, an array or a file."""

import functools
import math
import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, StrictBool

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block, Feed, check_labels
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import Array, Samples
from blockident.blocks.contract.ports import Output, Signal, Signals
from blockident.data.files import logs_behind
from blockident.data.time.alignment import aligned
from blockident.data.time.sample_time import SampleTime, agreed, stated
from blockident.errors import InputError, refuse
from blockident.numerics.kernel_types import Vector

if TYPE_CHECKING:
    from blockident.data.sampling import Sampled

NameOrNumber = Annotated[int, Field(ge=1)] | Annotated[str, Field(strict=True)]

# What reads logs in place of `read_sampled`, for a caller that remembers them from run to run.
LOG_READER = ContextVar[Callable[..., "Sampled"] | None]("log_reader", default=None)

# As a share of a tick. 3 * 0.3 falls just short of 0.9, which must not delay a step at 0.9.
TIME_TOLERANCE = 1e-6


class Constant(Block):
    """A constant signal: y = value."""

    value: Array
    """The output: a number or an array."""

    y = Output(like="value")

    def memory(self, signals: Signals) -> dict[str, Any]:
        return {"y": self.value}


class Step(Block):
    """A step: y = before until `time`, and y = after from then on."""

    time: float = 0.0
    """The time of the step, in seconds."""
    before: Array = 0.0
    """The value up to the step."""
    after: Array = 1.0
    """The value from the step on."""

    y = Output(like=("before", "after"))

    @kernel
    def emit(t: float, dt: float, time: float, before: Vector, after: Vector, y: Vector) -> None:
        for i in range(len(y)):
            y[i] = after[i] if t >= time - TIME_TOLERANCE * dt else before[i]


class Ramp(Block):
    """A ramp: y = initial + slope * max(t - start, 0)."""

    slope: Array = 1.0
    """The rise per second."""
    start: float = 0.0
    """The time at which it begins to rise, in seconds."""
    initial: Array = 0.0
    """The value until it begins to rise."""

    y = Output(like=("slope", "initial"))

    @kernel
    def emit(t: float, slope: Vector, start: float, initial: Vector, y: Vector) -> None:
        for i in range(len(y)):
            y[i] = initial[i] + slope[i] * max(t - start, 0.0)


class Pulse(Block):
    """A train of pulses: y = high for the first part of each period, and y = low for the rest."""

    period: float = Field(gt=0)
    """The seconds from the start of one pulse to the start of the next."""
    duty: float = Field(default=0.5, gt=0, lt=1)
    """The share of each period that the pulse takes up."""
    high: Array = 1.0
    """The value during a pulse."""
    low: Array = 0.0
    """The value between the pulses, and before the first."""
    start: float = 0.0
    """The time at which the first pulse begins, in seconds."""

    y = Output(like=("high", "low"))

    def memory(self, signals: Signals) -> dict[str, Any]:
        shortest, dt = self.period * min(self.duty, 1 - self.duty), signals["y"].dt
        if shortest < dt * (1 - TIME_TOLERANCE):
            problem = f"a pulse or a pause of {shortest:g} s is shorter than a sample of {dt:g} s."
            raise refuse("period", f"{problem} Change period or duty, or lower dt.")
        return {}

    @kernel
    def emit(
        t: float, dt: float, period: float, duty: float, start: float, high: Vector, low: Vector,
        y: Vector,
    ) -> None:  # fmt: skip
        since = t - start + TIME_TOLERANCE * dt
        for i in range(len(y)):
            y[i] = high[i] if since >= 0.0 and since % period < duty * period else low[i]


class Sine(Block):
    """A sine wave: y = offset + amplitude * sin(2 pi frequency t + phase)."""

    frequency: Array
    """The frequency, in hertz."""
    amplitude: Array = 1.0
    """The amplitude, which is half the peak-to-peak value."""
    phase: Array = 0.0
    """The phase at time zero, in radians."""
    offset: Array = 0.0
    """The mean about which it swings."""

    y = Output(like=("frequency", "amplitude", "phase", "offset"))

    @kernel
    def emit(
        t: float, frequency: Vector, amplitude: Vector, phase: Vector, offset: Vector, y: Vector
    ) -> None:
        for i in range(len(y)):
            y[i] = offset[i] + amplitude[i] * math.sin(math.tau * frequency[i] * t + phase[i])


class Recording(Feed):
    """The base of sources that play stored rows. A known sample time must match the block's."""

    def rows(self) -> tuple[Floats, tuple[str, ...] | None]:
        """Return the samples, with time in front, and a label for each channel."""
        raise NotImplementedError

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        values, labels = self.rows()
        return {"y": Signal(values.shape[1:], labels=labels)}

    def fill(self, start: int, count: int, random: np.random.Generator) -> Floats:
        return self.rows()[0][start : start + count]

    def length(self) -> int:
        return len(self.rows()[0])


class FromArray(Recording):
    """A source that plays the rows of an array: y[k] = values[k]."""

    values: Samples
    """The samples, with time along the first axis. NaN marks a missing sample."""
    labels: tuple[str, ...] | None = None
    """A name for each channel."""
    dt: float | None = Field(default=None, gt=0, kw_only=True)
    """The seconds between the rows. A pandas time index gives this too. A diagram without a dt
    takes this one."""

    def __init__(self, /, *by_position: Any, **parameters: Any) -> None:
        super().__init__(*by_position, **parameters)
        values = by_position[0] if by_position else parameters["values"]
        if hasattr(values, "iloc"):  # pandas, whose index may add rows and a dt to what was checked
            on_grid, time = aligned({"values": values}, self.dt, has_lags=False)
            agreed([stated(self.dt, "FromArray.dt"), time], "Leave dt out.")
            timed = {"dt": time.seconds} if time else {}
            super().__init__(**timed | self._given_values() | on_grid)
            self._note_logs(tuple(logs_behind([values])))

    def _note_logs(self, logs: tuple[Path, ...]) -> Self:
        vars(self)["source_logs"] = logs
        return self

    @functools.cached_property
    def source_logs(self) -> tuple[Path, ...]:
        """The files that the values were read from. They are not a parameter of the block."""
        return ()

    def replace(self, **changes: Any) -> Self:
        copy = super().replace(**changes)
        return copy._note_logs((*self.source_logs, *copy.source_logs))

    def files_used(self) -> list[Path]:
        return list(self.source_logs)

    def native_sample_time(self) -> SampleTime | None:
        return None if self.dt is None else SampleTime(self.dt, "its dt or index", measured=True)

    def check_parameters(self) -> None:
        if self.values.ndim == 0:
            raise refuse("values", "must hold one row per sample. For one value, use Constant.")
        check_labels(self.labels, self.values[0].size)

    def rows(self) -> tuple[Floats, tuple[str, ...] | None]:
        return self.values, self.labels


class FromFile(Recording):
    """A source that plays a measured log. A missing sample or a gap in its times gives NaN."""

    path: Path
    """The log: a text, spreadsheet, MAT or NumPy file. In a diagram file, the path is relative to
    that file."""
    columns: NameOrNumber | Annotated[tuple[NameOrNumber, ...], Field(min_length=1)] | None = None
    """The columns to play, each as a name or as a number from 1. A list gives a vector. The default
    is all but the time."""
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    """The character between cells, where " " means any blanks. It is found from the file unless
    given."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. It is found from the file unless given."""
    header: bool | None = None
    """Whether the columns have names. It is found from the file unless given."""
    time: StrictBool | NameOrNumber | None = None
    """The time column, which is found unless given. True insists that there is one, and False plays
    the rows as they are. The log's sample time must be the block's, and a diagram without a dt
    takes it."""
    resample: bool = False
    """Whether to interpolate onto the diagram's dt, which uneven times need. If that is longer than
    the log's own, what would alias is filtered out."""
    sheet: NameOrNumber | None = None
    """The sheet of a spreadsheet, as a name or as a number from 1. The default is the first with
    data."""
    dayfirst: bool | None = None
    """Whether 01/02/2024 is in February. It is found from the file unless given."""
    held: bool = False
    """Whether these are a plant's inputs. Resampling then holds each value until the next instead
    of interpolating, and a sample is the mean up to the next one, as a discrete model assumes."""
    ignore_rate: bool = Field(default=False, kw_only=True)
    """Whether to play a row at each tick, however far apart the log's times are. Gaps remain
    gaps."""

    def check_parameters(self) -> None:
        if self.held and not self.resample:
            raise refuse("held", "only says how to resample. Give resample=True, or leave it out.")
        if self.resample and self.time is False:
            raise refuse("resample", "needs the times, which time=False ignores. Leave one out.")

    def unused_parameters(self) -> dict[str, str]:
        if self.resample or self.time is False:
            return {"ignore_rate": "with resample=True or time=False the rate is the diagram's"}
        return {}

    def with_sample_time(self, dt: float | None) -> Self:
        """Return a copy that reads its log for this sample time, which is not a parameter."""
        copy = self.replace()
        vars(copy)["_dt"] = dt
        return copy

    @functools.cached_property
    def _dt(self) -> float | None:
        return None

    @functools.cached_property
    def _log(self) -> "Sampled":
        from blockident.data.logs import Hints  # pandas is slow to load
        from blockident.data.sampling import read_sampled

        if self.resample and self._dt is None:
            raise refuse("resample", "needs a sample time to resample to. Give the diagram a dt.")
        columns = (self.columns,) if isinstance(self.columns, int | str) else self.columns
        try:
            return (LOG_READER.get() or read_sampled)(
                self.path,
                columns,
                Hints(self.separator, self.decimal, self.header, self.sheet, self.dayfirst),
                time=self.time,
                resample=self._dt if self.resample else None,
                held=range(sys.maxsize if self.held else 0),
                expected=None if self.resample else self._dt,
            )
        except InputError as error:  # the place in the file is no parameter of this block
            raise refuse("", str(error)) from None

    def native_sample_time(self) -> SampleTime | None:
        if self.ignore_rate or (time := self._log.dt) is None:
            return None
        return time._replace(source=f"{self.path.name}: {time.source}")

    def rows(self) -> tuple[Floats, tuple[str, ...] | None]:
        values, labels = self._log.values, self._log.labels
        named = len({x for x in labels if not re.fullmatch(r"column \d+", x)}) == len(labels)
        scalar = len(labels) == 1 and not isinstance(self.columns, tuple)
        return values[:, 0] if scalar else values, labels if named else None
