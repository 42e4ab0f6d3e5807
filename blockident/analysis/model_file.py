"""Model files: JSON that `load_model` reads again, and MAT for MATLAB."""

import json
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.fitting.fit import Fit, OperatingPoint
from blockident.analysis.records import Record, Seconds
from blockident.analysis.stored_structures import StoredStructure, stored
from blockident.arrays import Floats, json_numbers
from blockident.data.files import PathLike, as_path, read_text
from blockident.data.tables import write_mat
from blockident.data.writing import Destination, used_by
from blockident.errors import InputError, refuse, shown
from blockident.numerics.missing import UNUSABLE
from blockident.settings import Settings
from blockident.structures.initial_state import StatePrior

FORMAT, VERSION = "blockident model", 1
SUFFIXES = (".json", ".mat")
MAX_BYTES = 200_000_000
MAX_CHANNELS = 1_000

Names = Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_CHANNELS)]
Size = Annotated[float, Field(ge=0)]


class StoredPoint(Settings):
    u: list[float]
    y: list[float]


class StoredPrior(Settings):
    mean: list[float]
    axes: list[list[float]]
    deviation: list[Annotated[float, Field(gt=0)]]
    correlation: list[Annotated[float, Field(ge=0, lt=1)]]


class ModelDocument(Settings):
    """The contents of a model file. A standard error or a variance that is not known is null."""

    format: Literal["blockident model"]
    version: Literal[1]
    kind: str
    orders: dict[str, Any]
    inputs: Annotated[tuple[str, ...], Field(max_length=MAX_CHANNELS)]
    outputs: Names
    dt: Seconds | None
    structure: StoredStructure
    labels: list[str]
    parameters: list[Annotated[float, Field(gt=-UNUSABLE, lt=UNUSABLE)]]
    stderr: list[Size | None]
    covariance_axes: list[list[float]]
    degrees_of_freedom: Size
    noise_variance: list[Size | None]
    samples: int = Field(gt=0)
    operating_point: StoredPoint
    initial_state: StoredPrior
    remarks: tuple[str, ...]


def save_model(fit: Fit, path: PathLike) -> None:
    destination = Destination(path, SUFFIXES, dict.fromkeys(fit.record.logs, used_by("this model")))
    if destination.suffix == ".mat":
        return write_mat(destination, _for_matlab(fit))
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in _document(fit).items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    with destination.open() as file:
        file.write(text.encode())
    return None


def _document(fit: Fit) -> dict[str, Any]:
    if not np.isfinite(fit.parameters).all():
        raise refuse("save", "this estimate has diverged, so there is no model to save.")
    return {
        "format": FORMAT,
        "version": VERSION,
        "kind": fit.kind,
        "orders": fit.orders,
        "inputs": fit.record.input_names,
        "outputs": fit.record.output_names,
        "dt": fit.dt,
        "structure": stored(fit.structure).model_dump(mode="json"),
        "labels": fit.labels,
        "parameters": json_numbers(fit.parameters),
        "stderr": json_numbers(fit.stderr),
        "degrees_of_freedom": max(float(fit.uncertainty.degrees_of_freedom), 0),
        "noise_variance": json_numbers(np.atleast_1d(fit.noise_variance)),
        "samples": int(fit.samples),
        "operating_point": {k: json_numbers(v) for k, v in fit.operating_point._asdict().items()},
        "remarks": fit.remarks,
        "covariance_axes": json_numbers(fit.uncertainty.axes),
        "initial_state": {
            k: np.nan_to_num(v).tolist() for k, v in fit.state_prior._asdict().items()
        },
    }


def _cells(items: Any) -> Any:
    """Make a row that MATLAB reads as a cell array."""
    cells = np.empty((1, len(items)), dtype=object)
    for i, item in enumerate(items):
        cells[0, i] = item
    return cells


def _for_matlab(fit: Fit) -> dict[str, Any]:
    """Lay the model out as MATLAB's ss and idpoly take it."""
    model, axes = fit.model, fit.uncertainty.axes
    variables: dict[str, Any] = {
        "kind": fit.kind,
        "Ts": fit.dt or -1.0,
        "InputName": _cells(fit.record.input_names),
        "OutputName": _cells(fit.record.output_names),
        "ss": dict(zip("ABCD", model.state_space(), strict=True)),
        "u0": fit.steady_input[None],
        "y0": fit.simulate(fit.steady_input[None]).reshape(1, -1),
        "labels": _cells(fit.labels),
        "parameters": fit.parameters,
        "stderr": fit.stderr,
        "covariance": axes.T @ axes,
        "NoiseVariance": fit.noise_variance,
    }
    if fit.record.y.ndim == 1:
        B = model.B.reshape(len(model.B), -1)
        F = np.broadcast_to(model.F.reshape(len(model.F), -1), (len(model.F), B.shape[1]))
        variables |= {name: getattr(model, name)[None] for name in "ACD"}
        variables |= {"B": B.T, "F": F.T, "intercept": model.intercept}
    return variables


def load_model(path: PathLike) -> Fit:
    """Read a model that `fit.save` or `blockident identify --save` wrote.

    It has all that the Fit had but its data, so it can simulate, give its `model` and `block`, and
    be validated on fresh data.

    path: the JSON file.

    Example:
        >>> log = bi.read_log("heater.csv")
        >>> bi.fit(log["power (%)"], log["temperature (°C)"], na=2, nb=1, nk=2).save("model.json")
        >>> bi.load_model("model.json").model.A.round(2).tolist()
        [1.0, -1.41, 0.46]
    """
    place = str(path)
    if as_path(path).suffix.lower() == ".mat":
        raise refuse(place, "a MAT file is for MATLAB. Save the model as .json to load it here.")
    try:
        values = json.loads(read_text(path, MAX_BYTES, "JSON"))
    except (ValueError, RecursionError) as error:
        raise refuse(place, f"this is not whole JSON: {error}. Use another copy of it.") from None
    if not isinstance(values, dict) or values.get("format") != FORMAT:
        raise refuse(place, "this is no model file. Write one with fit.save or --save.")
    if isinstance(version := values.get("version"), int) and version > VERSION:
        raise refuse(
            place, f"its version is {shown(version)}, and this is {VERSION}. Upgrade blockident."
        )
    try:
        with np.errstate(all="ignore"):
            return _fit_of(ModelDocument(**values))
    except InputError as error:
        raise refuse(place, f"this model file is damaged: {error.faults[0]}") from None
    except (ValueError, ArithmeticError, IndexError, TypeError):
        problem = "this model file is damaged: its parameters do not make a model."
        raise refuse(place, f"{problem} Use another copy of it.") from None


def _shaped(name: str, values: Any, *shape: int) -> Floats:
    """Make an array of floats, or refuse values that do not have this shape. -1 is any length."""
    rows = values if len(shape) > 1 else [values]
    if any(len(row) != shape[-1] for row in rows):
        raise refuse(
            name, f"must hold {shape[-1]:,} numbers" + " in each row" * (len(shape) > 1) + "."
        )
    return np.array(values, dtype=float).reshape(len(values), *shape[1:])


def _fit_of(d: ModelDocument) -> Fit:
    m, p = len(d.inputs), len(d.outputs)
    record = Record(np.zeros((0, m)), np.zeros((0, p) if p > 1 else 0), d.inputs, d.outputs, d.dt)
    structure = d.structure.built(record)
    count = len(structure.labels)
    fit = Fit(
        kind=d.kind,
        orders=d.orders,
        structure=structure,
        parameters=_shaped("parameters", d.parameters, count),
        noise_variance=_shaped("noise_variance", d.noise_variance, p).squeeze()[()],
        samples=d.samples,
        record=record,
        remarks=d.remarks,
    )
    d.structure.check(fit)
    axes, start = _shaped("covariance_axes", d.covariance_axes, -1, count), d.initial_state
    stderr = _shaped("stderr", d.stderr, count)
    states = structure.simulator(fit.parameters).state_count
    vars(fit).update(  # in place of what the record would give
        uncertainty=Uncertainty(axes, np.isnan(stderr), d.degrees_of_freedom, stderr),
        operating_point=OperatingPoint(
            _shaped("operating_point.u", d.operating_point.u, m),
            _shaped("operating_point.y", d.operating_point.y, p),
        ),
        state_prior=StatePrior(
            _shaped("initial_state.mean", start.mean, states),
            _shaped("initial_state.axes", start.axes, -1, states),
            _shaped("initial_state.deviation", start.deviation, p),
            _shaped("initial_state.correlation", start.correlation, p),
        ),
    )
    if isinstance(structure, EquationStructure):
        usual = fit.operating_point.u
        vars(fit)["structure"] = replace(structure, prior=fit.state_prior, usual_inputs=usual)
    else:
        _ = fit.model  # which refuses what is not finite
    return fit
