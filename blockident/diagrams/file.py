"""The JSON diagram file."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from blockident.blocks.block import Block
from blockident.blocks.catalogue import BLOCK_TYPES
from blockident.data.files import as_path, read_text, replacing
from blockident.diagrams.diagram import MOST_BLOCKS, Diagram, Timing
from blockident.errors import Fault, InputError, refuse, shown, unknown

VERSION = 1
MOST_BYTES = 500_000_000


class Document(Timing):
    """A blockident diagram."""

    version: Literal[1] = Field(description="The version of this file format.")
    blocks: dict[str, Any] = Field(max_length=MOST_BLOCKS, description="The blocks, by name.")
    wires: list[Any] = Field(default=[], description="Each is [output, input].")
    json_schema: str = Field(default="", alias="$schema", description="For editors; never read.")


def save(diagram: Diagram, path: Path) -> None:
    diagram.protect_logs(path)
    text = _layout(to_document(diagram, path.parent))
    with replacing(path) as file:
        file.write(text.encode())


def load(path: Path) -> Diagram:
    text = read_text(path, MOST_BYTES, "JSON")
    try:
        return from_document(_parse(text), path.parent)
    except InputError as error:
        raise InputError(*error.within(str(path), ": ")) from None


def to_document(diagram: Diagram, folder: Path) -> dict[str, Any]:
    """The diagram as JSON values, for a file in `folder`."""

    def rebase(path: Path) -> Path:
        if as_path(path).is_absolute():
            return path
        target = diagram.folder / path
        return Path(os.path.relpath(target.parent.resolve() / target.name, folder.resolve()))

    blocks = {name: _entry(name, block.relocated(rebase)) for name, block in diagram.blocks.items()}
    timing = {"dt": diagram.dt} | diagram.timing.model_dump(exclude_defaults=True)
    wires = [[str(source), str(target)] for source, target in diagram.wires]
    return {"version": VERSION, **timing, "blocks": blocks, "wires": wires}


def from_document(values: Any, folder: Path) -> Diagram:
    if not isinstance(values, dict):
        raise refuse("", f"a diagram is an object with version and blocks; got {shown(values)}.")
    if isinstance(version := values.get("version"), int) and version > VERSION:
        raise refuse("version", f"is {version}, newer than {VERSION}. Upgrade blockident.")
    document = Document(**values)
    diagram = Diagram(document.dt, document.steps, document.seed)
    diagram.folder = folder.absolute()
    faults = []
    for name, entry in document.blocks.items():
        try:
            diagram.add(name, _block(entry))
        except InputError as error:
            faults += error.within(f"blocks.{name}")
    refused = document.blocks.keys() - diagram.graph
    for i, wire in enumerate(document.wires):
        try:
            match wire:
                case [str(source), str(target)]:
                    if refused.isdisjoint(end.partition(".")[0] for end in wire):
                        diagram.connect(source, target)
                case _:
                    raise refuse("", f'must be a pair like ["u", "est.u"]; got {shown(wire)}.')
        except InputError as error:
            faults += error.within(f"wires[{i}]", ": ")
    if faults:
        raise InputError(*faults)
    return diagram


def is_storable(block: Block) -> bool:
    return BLOCK_TYPES.get(type(block).__name__) is type(block)


def _entry(name: str, block: Block) -> dict[str, Any]:
    title = type(block).__name__
    if not is_storable(block):
        raise refuse(name, f"a diagram file holds built-in blocks only, and {title} is not one.")
    paths = {parameter: path.as_posix() for parameter, path in block.paths().items()}
    return {"type": title} | block.given() | paths


def _block(entry: Any) -> Block:
    if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
        raise refuse("", f'must be an object with a "type", such as "Gain"; got {shown(entry)}.')
    parameters = dict(entry)
    if (title := parameters.pop("type")) not in BLOCK_TYPES:
        raise unknown("type", "block type", title, BLOCK_TYPES)
    try:
        return BLOCK_TYPES[title](**parameters)
    except InputError as error:
        places = ((fault.place.partition(".")[2], fault.problem) for fault in error.faults)
        raise InputError(*(Fault(*place) for place in places)) from None


def _parse(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        near = shown(text[max(error.pos - 20, 0) : error.pos + 20].strip())
        problem = f"not valid JSON near {near}: {error.msg[0].lower()}{error.msg[1:]}."
        raise refuse(f"line {error.lineno}, column {error.colno}", problem) from None
    except (RecursionError, ValueError):
        raise refuse("", "a value is nested too deeply, or is too long, to be read.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise refuse("", f"the key {shown(key)} stands twice in one object. Rename or remove one.")
    return values


def _layout(document: dict[str, Any]) -> str:
    """One block or wire to a line, which reads and merges well."""

    def compact(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    def section(value: Any) -> str:
        if isinstance(value, dict) and value:
            lines = [f"{compact(key)}: {compact(entry)}" for key, entry in value.items()]
            return "{\n    " + ",\n    ".join(lines) + "\n  }"
        if isinstance(value, list) and value:
            return "[\n    " + ",\n    ".join(map(compact, value)) + "\n  ]"
        return compact(value)

    body = ",\n".join(f"  {compact(key)}: {section(value)}" for key, value in document.items())
    return f"{{\n{body}\n}}\n"
