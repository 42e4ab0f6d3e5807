"""The checkpoint file: an NPZ of a run's state by name, and a JSON note of everything else."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from blockident.blocks.boundary import Inport
from blockident.data.files import PathLike, as_path, check_destination
from blockident.data.tables import read_npz, write_npz
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.file import is_storable, to_document
from blockident.diagrams.subsystems import Subsystem
from blockident.engine.states import State
from blockident.errors import refuse

VERSION = 1
ABOUT = "_checkpoint"


def _parts(diagram: Diagram, prefix: str = "") -> Iterator[tuple[str, Any]]:
    yield f"{prefix}dt", diagram.dt
    yield f"{prefix}the wires", sorted(diagram.wires)
    for name, block in diagram.blocks.items():
        ignored = {*block.paths(), "diagram"} | (
            {"shape", "labels"} if isinstance(block, Inport) else set()
        )
        values = block.model_dump(mode="json", exclude=ignored)
        yield prefix + name, [type(block).__name__, values]
        if isinstance(block, Subsystem):
            yield from _parts(block.diagram, f"{prefix}{name}/")


def outline(diagram: Diagram) -> dict[str, str]:
    """A digest of each part of a diagram, which even one that no file can hold has."""
    return {
        name: hashlib.sha256(json.dumps(part).encode()).hexdigest()[:16]
        for name, part in _parts(diagram)
    }


def write(path: PathLike, diagram: Diagram, about: dict[str, Any], state: State) -> None:
    check_destination(path, [".npz"])
    diagram.protect_logs(path)
    storable = all(map(is_storable, diagram.blocks.values()))
    document = to_document(diagram, as_path(path).parent, inline=True) if storable else None
    about = {"version": VERSION, "diagram": document, "outline": outline(diagram), **about}
    write_npz(path, state | {ABOUT: np.array(json.dumps(about).encode())})


def read(path: PathLike) -> tuple[dict[str, Any], State]:
    state = read_npz(path)
    about = json.loads(state.pop(ABOUT).item())
    if about["version"] > VERSION:
        raise refuse(str(path), "a newer blockident wrote this. Upgrade to open it.")
    return about, state


def check_match(path: PathLike, about: dict[str, Any], diagram: Diagram) -> None:
    saved, given = about["outline"], outline(diagram)
    if differing := [name for name in saved | given if saved.get(name) != given.get(name)]:
        problem = f"it was saved from another diagram, which differs in {differing[0]}."
        raise refuse(str(path), f"{problem} Pass the diagram as it was then.")
