"""Reading and writing the JSON diagram file."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, cast

from pydantic import Field

from blockident.blocks.contract.block import Block, Drain
from blockident.blocks.physical.equations import Equations
from blockident.blocks.sources import FromArray
from blockident.data.files import as_path, confined, read_text
from blockident.data.writing import Destination
from blockident.diagrams import graph
from blockident.diagrams.migration import block_from_version_1, from_version_1
from blockident.errors import Fault, InputError, faults_within, refuse, shown, unknown

VERSION = 2
MAX_BYTES = 500_000_000
MAX_COORDINATE = 100_000

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class Document(graph.RunDefaults):
    """A blockident diagram."""

    version: Literal[1, 2] = Field(description="The version of this file format.")
    blocks: dict[str, Any] = Field(max_length=graph.MAX_BLOCKS, description="The blocks, by name.")
    wires: list[Any] = Field(default=[], description="Each is [output, input].")
    layout: dict[str, tuple[Coordinate, Coordinate]] = Field(
        default={}, description="Where each block is drawn: its top left corner [x, y], in points."
    )
    logs: list[str] = Field(default=[], description="The files that its data came from.")
    json_schema: str = Field(default="", alias="$schema", description="For editors; never read.")


def write_diagram(diagram: graph.BlockGraph, path: Path) -> None:
    destination = Destination(path, None, diagram.protected_files())
    text = as_text(to_document(diagram, path.parent))
    with destination.open() as file:
        file.write(text.encode())


def to_document(diagram: graph.BlockGraph, folder: Path, inline: bool = False) -> dict[str, Any]:
    """Convert a diagram to JSON values for a file in `folder`. `inline` embeds subsystems."""

    def rebase(path: Path) -> Path:
        if as_path(path).is_absolute():
            return path
        return _relative(diagram.folder / path, folder)

    blocks = {name: _entry(name, block.relocated(rebase)) for name, block in diagram.blocks.items()}
    for name, block in diagram.blocks_of(graph.Composite).items():
        entry = {k: v for k, v in blocks[name].items() if k != "diagram" and v is not None}
        if inline or not block.path:
            entry.pop("path", None)
            entry["diagram"] = to_document(block.diagram, folder, inline)
        elif not as_path(block.path).is_absolute():
            entry["path"] = _relative(block.diagram.file, folder).as_posix()
        blocks[name] = entry
    timing = diagram.timing.model_dump(exclude_defaults=True)
    wires = [[str(source), str(target)] for source, target in diagram.wires]
    document = {"version": VERSION, **timing, "blocks": blocks, "wires": wires}
    if layout := {name: list(at) for name, at in diagram.layout.items() if name in blocks}:
        document["layout"] = layout
    arrays = diagram.blocks_of(FromArray).values()
    logs = dict.fromkeys([*diagram.logs, *(log for array in arrays for log in array.source_logs)])
    # A saved result must spare the logs behind it after it is loaded, too.
    names = [_relative(log, folder).as_posix() for log in logs]
    return document | ({"logs": names} if inline and names else {})


def _relative(file: Path, folder: Path) -> Path:
    file = file.parent.resolve() / file.name
    try:
        return Path(os.path.relpath(file, folder.resolve()))
    except ValueError:  # on Windows, it is on another drive
        return file


def embedded(diagram: graph.BlockGraph | None, folder: Path) -> dict[str, Any] | None:
    """Convert a diagram for another file to hold, or return None if a block cannot be stored."""
    if diagram is None or not all(map(_is_storable, diagram.blocks.values())):
        return None
    return to_document(diagram, folder, inline=True)


def _is_storable(block: Block) -> bool:
    from blockident.blocks.catalogue import BLOCK_TYPES  # which loads every block

    if isinstance(block, graph.Composite):
        return all(map(_is_storable, block.diagram.blocks.values()))
    return BLOCK_TYPES.get(type(block).__name__) is type(block)


def _entry(name: str, block: Block) -> dict[str, Any]:
    """Convert a block to JSON values, or refuse one that no file can hold."""
    from blockident.blocks.catalogue import BLOCK_TYPES, function_parameters

    title = type(block).__name__
    is_subsystem = isinstance(block, graph.Composite) and title == "Subsystem"
    if functions := function_parameters(type(block)):
        problem = f"its {functions[0]} is a function, and a diagram file holds values only."
        raise refuse(name, f"{problem} Keep this diagram in Python.")
    if BLOCK_TYPES.get(title) is not type(block) and not is_subsystem:
        cure = "Give its class to bi.register first."
        raise refuse(name, f"a diagram file cannot name {title}. {cure}")
    paths = {parameter: path.as_posix() for parameter, path in block.path_parameters().items()}
    return {"type": title} | block.given() | paths


@dataclass(frozen=True)
class DiagramReader(Generic[graph.AnyGraph]):
    """A reader of diagram files, and of the subsystems that they name.

    diagram_type: the class of the diagrams to make.
    block_types: the block classes that a file may name.
    within: the files being read, outermost first, with None for a diagram that is written inline.
    done: the diagrams that have been read already, by their files.
    root: if given, the folder that every file which a diagram names must be in.
    """

    diagram_type: type[graph.AnyGraph]
    block_types: Mapping[str, type[Block]]
    within: tuple[Path | None, ...] = ()
    done: dict[Path, graph.AnyGraph] = field(default_factory=dict)
    root: Path | None = None

    def into(self, path: Path | None) -> Self:
        """Return the reader for one level further in, or refuse a file that contains itself."""
        if path and path in self.within:
            raise refuse("", f"{path.name} contains itself as a subsystem.")
        if len(self.within) > graph.MAX_DEPTH:
            raise refuse("", f"subsystems are nested over {graph.MAX_DEPTH} deep.")
        return replace(self, within=(*self.within, path))

    def read(self, path: Path) -> graph.AnyGraph:
        """Read a diagram file. One that several subsystems name is read only once."""
        if (real := confined(path, self.root)) not in self.done:
            inner, text = self.into(real), read_text(path, MAX_BYTES, "JSON")
            with faults_within(str(path), ": "):
                self.done[real] = inner.build(parse_json(text), path.parent)
            self.done[real].file = path.absolute()
        return self.done[real]

    def build(self, values: Any, folder: Path) -> graph.AnyGraph:
        """Build a diagram from JSON values, or raise an error that lists all their faults."""
        if not isinstance(values, dict):
            rule = "a diagram is an object with version and blocks"
            raise refuse("", f"{rule}; got {shown(values)}.")
        if isinstance(version := values.get("version"), int) and version > VERSION:
            raise refuse("version", f"is {version}, newer than {VERSION}. Upgrade blockident.")
        document = Document(**values)
        diagram = self.diagram_type(document.dt, document.steps, document.seed)
        diagram.folder, diagram.layout = folder.absolute(), dict(document.layout)
        diagram.logs = tuple(diagram.folder / as_path(log) for log in document.logs)
        faults = []
        for name, entry in document.blocks.items():
            try:
                diagram.add(name, self.block(entry, document.blocks, folder, document.version))
            except InputError as error:
                faults += error.within(f"blocks.{name}")
                if isinstance(entry, dict) and entry.get("type") == "Subsystem":
                    raise InputError(*faults) from None  # or each level would multiply the work
        refused = document.blocks.keys() - diagram.graph
        for i, wire in enumerate(document.wires):
            try:
                if not (isinstance(wire, list) and list(map(type, wire)) == [str, str]):
                    raise refuse("", f'must be a pair like ["u", "est.u"]; got {shown(wire)}.')
                if refused.isdisjoint(end.partition(".")[0] for end in wire):
                    diagram.connect(*wire)
            except InputError as error:
                faults += error.within(f"wires[{i}]", ": ")
        if faults:
            raise InputError(*faults)
        drains = diagram.blocks_of(Drain).values()
        written = (path for drain in drains for path in drain.path_parameters().values())
        diagram.named_outputs = tuple(diagram.folder / as_path(path) for path in written)
        if document.version == 1:
            return from_version_1(diagram, nested=len(self.within) > 1)
        return diagram

    def block(self, entry: Any, entries: dict[str, Any], folder: Path, version: int) -> Block:
        """Build one of the entries of a file's blocks."""
        block = self._block(_with_shared_equations(entry, entries), folder, version)
        for parameter, path in block.path_parameters().items() if self.root else ():
            with faults_within(parameter):
                confined(folder / as_path(path), self.root)
        return block

    def _block(self, entry: Any, folder: Path, version: int) -> Block:
        if not isinstance(entry, dict) or not isinstance(entry.get("type"), str):
            rule = 'must be an object with a "type", such as "Gain"'
            raise refuse("", f"{rule}; got {shown(entry)}.")
        parameters = dict(entry)
        if (title := parameters.pop("type")) not in (types := self.block_types):
            raise unknown("type", "block type", title, types)
        inner = self._inner(parameters, folder, version) if title == "Subsystem" else None
        try:
            if inner is not None:
                subsystem = cast(type[graph.Composite], types[title])
                return subsystem.already_read(**{"path": None} | parameters | {"diagram": inner})
            if version == 1:
                return block_from_version_1(types[title], parameters)
            return types[title](**parameters)
        except InputError as error:
            faults = (Fault(place.partition(".")[2], problem) for place, problem in error.faults)
            raise InputError(*faults) from None

    def _inner(self, parameters: dict[str, Any], folder: Path, version: int) -> graph.AnyGraph:
        """Read or build the diagram inside a Subsystem."""
        if ("diagram" in parameters) == ("path" in parameters):
            raise refuse("", "a Subsystem has either a diagram or a path.")
        if "path" in parameters:
            try:
                return self.read(folder / as_path(parameters["path"]))
            except InputError as error:  # one fault of a file that is used many times is enough
                raise refuse("path", str(error.faults[0])) from None
        inner = parameters["diagram"]
        document = {"version": version} | inner if isinstance(inner, dict) else inner
        with faults_within("diagram"):
            return self.into(None).build(document, folder)


def _with_shared_equations(entry: Any, entries: dict[str, Any]) -> Any:
    """Let a filter take the equations of another block, so that they are written only once."""
    match entry:
        case {"equations": {"from": source, **changes}}:
            names = [n for n, own in entries.items() if isinstance(own, dict) and "text" in own]
            if source not in names:
                raise unknown("equations.from", "Equations block", source, names)
            values = {key: value for key, value in entries[source].items() if key != "type"}
            with faults_within("equations"):
                shared = Equations(**values).replace(**{str(k): v for k, v in changes.items()})
                return entry | {"equations": shared}
    return entry


def parse_json(text: str) -> Any:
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


def as_text(document: dict[str, Any]) -> str:
    """Lay the JSON out with one block or wire to a line, which reads and merges well."""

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
