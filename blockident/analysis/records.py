"""Records of inputs and outputs: checking them, and picking the rows to work on."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field

from blockident.analysis.linalg import is_determined
from blockident.arrays import Floats, as_floats
from blockident.data.files import logs_behind
from blockident.data.time.alignment import aligned
from blockident.data.time.sample_time import agreed, seconds_of, stated
from blockident.errors import listing, refuse, shown
from blockident.numerics.missing import UNUSABLE
from blockident.structures.lags import complete_rows
from blockident.structures.structure import Channels, Scaling

MIN_SAMPLES = 20
STEP_FIRST = (
    " If the log begins with its step, give identify the value that the input had before it, as "
    "before=VALUE (--before VALUE)."
)


def _no_boolean(value: object) -> object:
    if isinstance(value, bool | np.bool_):  # which would pass for 1 s
        raise ValueError("must be the seconds between samples, such as 0.1, or be left out")
    return value


Seconds = Annotated[float, Field(gt=0), BeforeValidator(_no_boolean)]


class Record(NamedTuple):
    """The inputs, with a column for each, and the outputs. NaN is a missing sample.

    One output is a plain vector, and several have a column each.
    """

    u: Floats
    y: Floats
    input_names: tuple[str, ...]
    output_names: tuple[str, ...] = ("y",)
    dt: float | None = None
    logs: tuple[Path, ...] = ()  # the files that it came from, which nothing may replace
    ticks: Floats | None = None  # if needed, each row's number in its log, and NaN between logs

    @property
    def outputs(self) -> Floats:
        """The outputs with a column for each, even if there is only one."""
        return self.y.reshape(len(self.y), len(self.output_names))

    @property
    def input_channels(self) -> Channels:
        return Channels(self.u.shape[1:] if self.input_names[1:] else (), self.input_names)

    @property
    def output_channels(self) -> Channels:
        return Channels(self.y.shape[1:], self.output_names)

    def of_output(self, i: int) -> Self:
        return self._replace(y=self.outputs[:, i], output_names=(self.output_names[i],))

    def rows(self, index: Any) -> Self:
        ticks = None if self.ticks is None else self.ticks[index]
        return self._replace(u=self.u[index], y=self.y[index], ticks=ticks)

    def complete(self) -> Self:
        return self.rows(complete_rows(self.u, self.y))

    def scaled(self, centred: bool) -> tuple[Self, Scaling]:
        """Return the record with deviation 1 and, if `centred`, mean 0, and the scaling used."""
        scaling = Scaling.of(self.u, self.y, centred)
        u, y = scaling.apply(self.u, self.y)
        return self._replace(u=u, y=y), scaling

    def check_usable(self, dense_output: bool) -> None:
        """Refuse a record that is too sparse, too short or too still to show any dynamics."""
        names, signals = self.input_names + self.output_names, [*self.u.T, *self.outputs.T]
        columns = list(zip(names, signals, strict=True))
        for name, column in columns if dense_output else columns[: len(self.input_names)]:
            _check_dense(name, np.isfinite(column))
        if len(u := self.complete().u) < MIN_SAMPLES:
            problem = f"too few rows: {len(u)} whole ones to estimate from."
            raise refuse("", f"{problem} It takes at least {MIN_SAMPLES}.")
        for name, column in columns:
            if np.nanmin(column) == np.nanmax(column):
                problem = f"is constant at {np.nanmin(column):g} in the rows used for estimation."
                cure = STEP_FIRST if name in self.input_names else ""
                raise refuse(name, f"{problem} A signal must vary to show any dynamics.{cure}")
        if not is_determined(np.column_stack([u, np.ones(len(u))])):
            problem = f"{listing(self.input_names)} move together, so their effects cannot be told"
            raise refuse("u", f"{problem} apart. Leave one out.")


def _check_dense(name: str, known: Any) -> None:
    """Refuse a column without values in successive rows, as from a slow sensor. Lags need those."""
    if 0 < known.mean() <= 0.5 and np.sum(known[1:] & known[:-1]) < MIN_SAMPLES:
        problem = f"has a value in only {known.sum():,} of {len(known):,} rows."
        cure = "Give identify resample (--resample) with the seconds between the output's values"
        raise refuse(name, f"{problem} {cure}. It holds each input until its next value.")


def checked_columns(place: str, name: str, given: Any, empty: bool = False) -> Floats:
    """Return a signal with a column per channel. What estimators skip becomes NaN.

    empty: whether it may have no channels.
    """
    try:
        values = as_floats(given)
    except ValueError as error:
        raise refuse(place, f"{name} {error}; got {shown(given)}.") from None
    if values.ndim not in (1, 2) or not (len(values) if empty else values.size):
        raise refuse(place, f"{name} must hold a row per sample; got shape {values.shape}.")
    return np.where(abs(values) < UNUSABLE, values, np.nan).reshape(len(values), values[0].size)


def checked_record(
    place: str,
    u: Any,
    y: Any,
    dt: float | None = None,
    several_outputs: bool = False,
    no_inputs: bool = False,
) -> Record:
    """Make a record of the user's u and y. Its sample time is `dt`, or that of a pandas index."""
    logs = tuple(logs_behind([u, y]))
    data, time = aligned({"u": u, "y": y}, dt)
    time = agreed([stated(dt, "the option dt"), time], "Leave dt out, or pass plain arrays.")
    u, y = data["u"], data["y"]
    inputs, outputs = checked_columns(place, "u", u, no_inputs), checked_columns(place, "y", y)
    count = outputs.shape[1]
    if len(inputs) != len(outputs) or (count > 1 and not several_outputs):
        shapes = f"u has shape {np.shape(u)} and y has {np.shape(y)}."
        cure = "Give as many rows of each" + ", and one output" * (not several_outputs)
        raise refuse(place, f"{shapes} {cure}.")
    names = tuple(f"u{j + 1}" for j in range(inputs.shape[1]))
    record = Record(inputs, outputs[:, 0], names, dt=seconds_of(time), logs=logs)
    if count == 1:
        return record
    return record._replace(y=outputs, output_names=tuple(f"y{i + 1}" for i in range(count)))


def with_names(record: Record, u: Any, y: Any) -> Record:
    """Name a record's channels as the Series or DataFrames that it came from name them."""

    def names(signal: Any, default: tuple[str, ...]) -> tuple[str, ...]:
        own = tuple(getattr(signal, "columns", [getattr(signal, "name", None)]))
        return own if all(isinstance(name, str) for name in own) else default

    inputs, outputs = names(u, record.input_names), names(y, record.output_names)
    if len({*inputs, *outputs}) < len(inputs + outputs):
        return record
    return record._replace(input_names=inputs, output_names=outputs)


def after_rest(u: Floats, y: Floats, rows: int) -> tuple[Floats, Floats]:
    """Put rows in front in which each signal has its first value."""
    return np.pad(u, [(rows, 0), (0, 0)], mode="edge"), np.pad(y, (rows, 0), mode="edge")


def most_excited_window(u: Floats, rows: int) -> slice:
    """Return the window of so many rows in which the inputs move most."""
    changes = np.nan_to_num(np.diff(u, axis=0, prepend=u[:1]) ** 2)
    total = np.cumsum((changes / np.maximum(changes.sum(axis=0), 1e-300)).sum(axis=1))
    within = total[rows:] - total[:-rows]
    best = np.flatnonzero(within >= 0.99 * within.max()) if len(within) else [0]
    start = best[len(best) * 4 // 5]
    return slice(start, start + rows)
