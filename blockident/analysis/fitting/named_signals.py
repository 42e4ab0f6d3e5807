"""Matching a user's signals and columns to the names in Equations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from blockident.analysis.experiments import MAX_LOGS, joined
from blockident.analysis.records import Record, checked_columns
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.unknowns import check_names
from blockident.data.files import logs_behind
from blockident.data.time.alignment import aligned
from blockident.data.time.sample_time import agreed, seconds_of, stated
from blockident.errors import counted, faults_within, listing, refuse

FEW_READINGS = 20


def output_names(equations: Equations, given: Sequence[object], by_name: bool) -> tuple[str, ...]:
    """Name the measured outputs. One that has no name is the only result of the equations."""
    system, names = equations.system, tuple(map(str, given))
    if by_name or set(names) <= set(system.outputs):
        check_names("y", names, "output", system.outputs)
        return names
    choices = system.results or (system.outputs if system.assigned[1:] else system.assigned)
    if len(names) == len(choices := choices or system.states) == 1:
        return choices
    cure = f"Give each by name, as in y={{{choices[0]!r}: ...}}."
    raise refuse("y", f"the equations have the outputs {listing(system.outputs)}. {cure}")


def input_names(
    equations: Equations, outputs: tuple[str, ...], given: Sequence[object], by_name: bool
) -> tuple[str, ...]:
    """Name the inputs. One that has no name is the only input that the outputs need."""
    needed = {*equations.inputs_for(outputs), *equations.driving_inputs}
    wanted, names = [name for name in equations.inputs if name in needed], tuple(map(str, given))
    if by_name or set(names) <= set(equations.inputs):
        check_names("u", names, "input", equations.inputs)
    elif len(names) == len(wanted) == 1:
        return (wanted[0],)
    if not wanted and names and not by_name:
        raise refuse("u", "the equations have no input. Give None.")
    if lacking := [name for name in wanted if name not in names]:
        example = ", ".join(f"{name!r}: ..." for name in wanted[:3])
        problem = f"the equations need {listing(lacking)}."
        raise refuse(
            "u",
            f"{problem} Give each input by name, as in u={{{example}}} (-u NAME=COLUMN for each).",
        )
    return names


def names_of_columns(
    equations: Equations, u: Any, inputs: Sequence[object], y: Any, outputs: Sequence[object]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Name the columns of a log. The user's u and y say which is which, if they are mappings."""
    u_is_named, y_is_named = isinstance(u, Mapping), isinstance(y, Mapping)
    measured = output_names(equations, list(y) if y_is_named else outputs, y_is_named)
    return input_names(equations, measured, list(u) if u_is_named else inputs, u_is_named), measured


def named_record(equations: Equations, u: Any, y: Any, dt: float | None) -> Record:
    """Make a record whose channels have the equations' names, from one log or a list of them."""
    if not _is_several(y):
        return _record(equations, u, y, dt)
    inputs = [None] * len(y) if u is None else u
    if not (_is_several(inputs) or u is None) or len(inputs) != len(y) or len(y) > MAX_LOGS:
        problem = f"y is a list of {counted(len(y), 'log')}, of at most {MAX_LOGS:,}."
        raise refuse("u", f"{problem} Give a list of as many, or give several outputs by name.")
    records: list[Record] = []
    for i, pair in enumerate(zip(inputs, y, strict=True), 1):
        with faults_within(f"log {i}", ": "):
            own = _record(equations, *pair, dt := records[0].dt if records else dt)
            first = (records or [own])[0]
            records.append(in_order(own, first.input_names, first.output_names))
    return joined(records)._replace(logs=tuple(log for own in records for log in own.logs))


def in_order(record: Record, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> Record:
    """Put a record's columns into this order."""
    columns = dict(zip(record.input_names, record.u.T, strict=True))
    columns |= dict(zip(record.output_names, record.outputs.T, strict=True))
    if columns.keys() != {*inputs, *outputs}:
        raise refuse("", f"it has {listing(list(columns))}. Give it {listing(inputs + outputs)}.")
    ordered = _of_columns(columns, inputs, outputs)
    return ordered._replace(dt=record.dt, logs=record.logs, ticks=record.ticks)


def as_one_log(record: Record) -> Record:
    """Number a log's rows. A slow sensor that repeats its reading keeps only the first of each."""
    y = record.outputs.copy()
    for column in y.T:
        changes = 1 + np.flatnonzero(abs(np.diff(column)) > 0)
        if len(changes) > FEW_READINGS and (period := np.gcd.reduce(np.diff(changes))) > 1:
            is_repeat = np.append(False, np.diff(column) == 0)
            column[is_repeat & (np.arange(len(y)) % period != changes[0] % period)] = np.nan
    return record._replace(y=y.reshape(record.y.shape), ticks=np.arange(len(y), dtype=float))


def _is_several(given: Any) -> bool:
    is_list = isinstance(given, list | tuple) and len(given) > 0
    return is_list and all(isinstance(x, Mapping) or getattr(x, "ndim", 0) for x in given)


def _by_name(place: str, given: Any) -> tuple[dict[Any, Any], bool]:
    """Split a signal into its channels, and tell whether the user meant them by name."""
    if given is None:
        return {}, False
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        return dict(given.items()), isinstance(given, Mapping)
    if getattr(given, "name", None) is not None or hasattr(given, "iloc"):
        return {given.name: given}, False
    return dict(enumerate(checked_columns("fit", place, given).T)), False


def _record(equations: Equations, u: Any, y: Any, dt: float | None) -> Record:
    (us, u_is_named), (ys, y_is_named) = _by_name("u", u), _by_name("y", y)
    if not ys:
        raise refuse("y", "give one measured output or more.")
    outputs = output_names(equations, list(ys), y_is_named)
    inputs = input_names(equations, outputs, list(us), u_is_named)
    signals = dict(zip(inputs + outputs, [*us.values(), *ys.values()], strict=True))
    data, time = aligned(signals, dt)
    time = agreed([stated(dt, "the option dt"), time], "Leave dt out, or pass plain arrays.")
    columns = {name: checked_columns("fit", name, values) for name, values in data.items()}
    if {values.shape for values in columns.values()} != {(len(columns[outputs[0]]), 1)}:
        shapes = listing([f"{name} {np.shape(values)}" for name, values in data.items()])
        raise refuse("fit", f"the shapes are {shapes}. Give one column each, all of one length.")
    record = _of_columns({name: x[:, 0] for name, x in columns.items()}, inputs, outputs)
    logs = tuple(logs_behind([u, y, *signals.values()]))
    return as_one_log(record._replace(dt=seconds_of(time), logs=logs))


def _of_columns(
    columns: Mapping[str, Any], inputs: tuple[str, ...], outputs: tuple[str, ...]
) -> Record:
    y = np.column_stack([columns[name] for name in outputs])
    u = np.column_stack([y[:, :0], *(columns[name] for name in inputs)])
    return Record(u, y if outputs[1:] else y[:, 0], inputs, outputs)
