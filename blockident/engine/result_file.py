"""Results as files. The NPZ form is complete; CSV and MAT are for other programs."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from blockident.blocks.ports import Signal
from blockident.data.files import TABLES, PathLike, as_path, check_destination
from blockident.data.tables import matlab_names, read_npz, write_csv, write_mat, write_npz
from blockident.diagrams.file import from_document, is_storable, to_document
from blockident.engine.names import TIME, Names
from blockident.engine.result import Result
from blockident.errors import refuse

VERSION = 1
ABOUT = "_blockident"  # no signal's name begins with an underscore
INPUT = "_input."
NUMBERS = ("dt", "seed", "first", "steps", "decimation")


def save(result: Result, path: PathLike) -> None:
    if result.diagram:
        result.diagram.protect_logs(path)
    match check_destination(path, TABLES):
        case ".csv":
            write_csv(path, {TIME: result.time} | result.columns())
        case ".npz":
            write_npz(path, _arrays(result, as_path(path).parent))
        case ".mat":
            write_mat(path, _variables(result))


def load(path: PathLike) -> Result:
    arrays = read_npz(path)
    try:
        about = json.loads(arrays[ABOUT].item())
        if about["version"] > VERSION:
            raise refuse(str(path), "a newer blockident wrote this. Upgrade to open it.")
        signals = {name: _signal(**fields) for name, fields in about["signals"].items()}
        return Result(
            recorded={name: arrays[name] for name in signals if name in arrays},
            finals={name: np.array(value)[()] for name, value in about["finals"].items()},
            names=Names(signals, about["aliases"], about["spreads"]),
            inputs={name: arrays[INPUT + name] for name in about["inputs"]},
            diagram=about["diagram"] and from_document(about["diagram"], as_path(path).parent),
            **{name: about[name] for name in NUMBERS},
        )
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise refuse(str(path), "this is not a result that blockident saved.") from None


def _signal(shape: list[int], labels: list[str] | None, **rest: Any) -> Signal:
    return Signal(tuple(shape), labels=tuple(labels) if labels else None, **rest)


def _arrays(result: Result, folder: Path) -> dict[str, Any]:
    diagram = result.diagram
    storable = diagram is not None and all(map(is_storable, diagram.blocks.values()))
    about = {
        "version": VERSION,
        **{name: getattr(result, name) for name in NUMBERS},
        "signals": {name: dataclasses.asdict(s) for name, s in result.names.signals.items()},
        "aliases": result.names.aliases,
        "spreads": result.names.spreads,
        "finals": {name: value.tolist() for name, value in result.finals.items()},
        "inputs": list(result.inputs),
        "diagram": to_document(diagram, folder, inline=True) if diagram and storable else None,
    }
    inputs = {INPUT + name: frame for name, frame in result.inputs.items()}
    times = {
        f"_time.{name}": result.time_of(name) for name in result if result.signal(name).period > 1
    }
    return {
        TIME: result.time,
        **times,
        **result,
        **inputs,
        ABOUT: np.array(json.dumps(about).encode()),
    }


def _variables(result: Result) -> dict[str, Any]:
    names = matlab_names([TIME, ABOUT[1:], *result])
    labels = {names[name]: np.array(result.labels(name), dtype=object) for name in result}
    about = {"version": VERSION, "dt": result.dt} | ({"labels": labels} if labels else {})
    return {TIME: result.time, ABOUT[1:]: about} | {
        names[name]: result.held_at(name, result.ticks_of(None)) for name in result
    }
