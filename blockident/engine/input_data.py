"""Data from the caller, matched to a diagram's Inports."""

from collections.abc import Mapping
from typing import Any

from blockident.arrays import Floats, as_floats
from blockident.blocks.contract.boundary import Inport
from blockident.blocks.contract.ports import Signal
from blockident.data.time.alignment import aligned
from blockident.data.time.sample_time import SampleTime, seconds_of
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.plan import Plan
from blockident.diagrams.rates import check_input_time
from blockident.diagrams.wires import Terminal
from blockident.errors import listing, refuse, shown, unknown


def align_inputs(
    given: Any, diagram: Diagram, dt: float | None, before: Any
) -> tuple[dict[str, Any], SampleTime | None, Any]:
    """Align any pandas objects, and return the data by name, their sample time and their index.

    before: the index of the rows that were run just before, if they had one.
    """
    if not hasattr(given, "keys"):
        raise refuse("inputs", f'must map names to data, like {{"u": u}}; got {shown(given)}.')
    names = given.keys()  # a DataFrame or an NPZ file will do too
    data = {name: given[name] for name in names}
    if not any(hasattr(value, "iloc") for value in data.values()):
        return data, None, None
    from blockident.data.time.indexes import continued, index_of  # pandas is slow to load

    has_lags = any(b.estimates_dynamics() for b in diagram.blocks.values())
    data, time = aligned(data, dt, has_lags)
    if before is not None and (index := index_of(data)) is not None:
        step = dt if len(index) == 1 else seconds_of(time)
        data = continued(data, before[-1:], step, has_lags)
    return data, time, index_of(data)


def as_arrays(given: Mapping[str, Any], inports: Mapping[str, Inport]) -> dict[str, Floats]:
    """Convert the data to arrays, and refuse any name that is unknown or missing."""
    arrays = {}
    for name in given:
        if name not in inports:
            raise unknown("inputs", "input", name, inports)
        try:
            arrays[name] = as_floats(_in_order(name, given[name], inports[name].labels))
        except ValueError as error:
            raise refuse(f"inputs.{name}", f"{error}; got {shown(given[name])}.") from None
    if missing := [name for name in inports if name not in arrays]:
        problem = f"there is no data for {listing(missing)}."
        raise refuse("inputs", f"{problem} Give some for each input.")
    return arrays


def _in_order(name: str, data: Any, labels: tuple[str, ...] | None) -> Any:
    """Order a DataFrame's columns, or a Series' entries, by the channels of the same name."""
    if labels is None or len(labels) == 1 or not hasattr(data, "axes"):
        return data
    given = list(data.axes[-1])
    if not set(given) & set(labels):
        return data
    if sorted(map(str, given)) != sorted(labels):
        raise refuse(f"inputs.{name}", f"must have {listing(labels)}, but has {listing(given)}.")
    return data[list(labels)]


def refuse_row_vectors(frames: Mapping[str, Floats]) -> None:
    """Refuse signals that are each a single row, as those from MAT files often are."""
    shapes = {frame.shape for frame in frames.values()}
    if len(frames) < 2 or len(shapes) > 1:
        return
    [shape] = shapes
    if shape[0] == 1 and shape[-1] > 1:
        problem = f"each has shape {shape}, which is a single sample."
        raise refuse("inputs", f"{problem} Transpose them, so that time runs down the rows.")


def steps_of(frames: Mapping[str, Floats], steps: int | None) -> int | None:
    """Return the steps asked for, or else the number of rows that all the inputs have, if any."""
    for name, frame in frames.items():
        if frame.ndim == 0 or frame.size == 0:
            raise refuse(f"inputs.{name}", f"must hold a row per sample; got {shown(frame)}.")
    if len(lengths := {len(frame) for frame in frames.values()}) > 1:
        each = ", ".join(f"{name} has {len(frame):,}" for name, frame in frames.items())
        raise refuse("inputs", f"need the same number of rows, with time in front, but {each}.")
    if (rows := min(lengths, default=None)) and steps and steps > rows:
        raise refuse("steps", f"is {steps:,}, but the inputs have {rows:,} rows. Ask for fewer.")
    return steps or rows


def with_shapes(
    diagram: Diagram, data: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]
) -> Diagram:
    """Return a copy of a diagram whose Inports have the shapes and labels of their data."""
    shaped, inports = diagram.copy(), diagram.blocks_of(Inport)
    for name, shape in shapes.items():
        shaped.replace(name, _shaped_by(inports[name], data[name], shape))
    return shaped


def _shaped_by(inport: Inport, data: Any, shape: tuple[int, ...]) -> Inport:
    """Return the Inport with a shape and labels from its data, unless it has a shape."""
    if inport.shape is not None:
        return inport
    columns = list(getattr(data, "columns", ()))
    named = all(isinstance(c, str) for c in columns) and len(set(columns)) == len(columns) > 0
    return inport.replace(shape=shape, labels=inport.labels or (columns if named else None))


def check_frames(
    plan: Plan, shapes: Mapping[str, tuple[int, ...]], time: SampleTime | None
) -> None:
    """Refuse inputs whose sample time is not the plan's, or whose shapes are not their Inports'."""
    check_input_time(plan.sample_time, time)
    if time and plan.dt is None and plan.depends_on_dt:
        problem = f"their sample time is {time}, but this run began without one."
        raise refuse("inputs", f"{problem} Give dt={time.seconds:g} from the start.")
    for name, shape in shapes.items():
        signal = plan.signals[Terminal(name, "y")]
        if shape != signal.shape and not (signal.size == 1 and set(shape) <= {1}):
            raise refuse(f"inputs.{name}", f"each sample must be {signal}, but is {Signal(shape)}.")
