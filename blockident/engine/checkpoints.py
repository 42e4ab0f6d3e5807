"""The checkpoint file: an NPZ of a run's state by name, and a JSON note of everything else."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from blockident.blocks.boundary import Inport
from blockident.data.archives import opened_archive, write_archive
from blockident.data.files import PathLike, as_path, check_destination
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.file import embedded
from blockident.diagrams.subsystems import Subsystem
from blockident.engine.states import State
from blockident.errors import refuse

VERSION = 1
ABOUT = "_checkpoint"


def _parts(diagram: Diagram, prefix: str = "") -> Iterator[tuple[str, Any]]:
    yield f"{prefix}dt", diagram.dt
    yield f"{prefix}the wires", sorted(diagram.wires)
    for name, block in diagram.blocks.items():
        ignored = {*block.paths(), "diagram"}
        if isinstance(block, Inport):
            ignored |= {"shape", "labels"}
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
    document = embedded(diagram, as_path(path).parent)
    about = {"version": VERSION, "diagram": document, "outline": outline(diagram), **about}
    write_archive(path, ABOUT, about, state)


def opened(path: PathLike) -> AbstractContextManager[tuple[Any, State]]:
    return opened_archive(path, ABOUT, VERSION, "checkpoint")


def first_difference(saved: Mapping[str, object], given: Mapping[str, object]) -> str | None:
    return next((name for name in {**saved, **given} if saved.get(name) != given.get(name)), None)


def check_match(path: PathLike, about: dict[str, Any], diagram: Diagram) -> None:
    if differing := first_difference(about["outline"], outline(diagram)):
        problem = f"it was saved from another diagram, which differs in {differing}."
        raise refuse(str(path), f"{problem} Pass the diagram as it was then.")
