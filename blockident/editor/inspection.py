"""What is known of a diagram that may be unfinished: its blocks, ports, signals and faults."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from blockident.blocks.contract.block import Block, declarations
from blockident.blocks.contract.ports import Input, Output, Signal
from blockident.diagrams.diagram import Diagram, Subsystem, block_types
from blockident.diagrams.file import DiagramReader
from blockident.diagrams.graph import RunDefaults
from blockident.diagrams.plan import make_plan
from blockident.diagrams.wires import Terminal
from blockident.editor.document import Values, check_outline
from blockident.errors import Fault, InputError, shown

Level = tuple[str, ...]  # the names of the subsystems that lead to a diagram
Side = Literal["inputs", "outputs"]


class Problem(NamedTuple):
    """A fault, at the block and the port or parameter that it is about, if any."""

    level: Level
    block: str | None
    member: str | None
    text: str
    wire: Any = None  # the entry of a wire that cannot be drawn


class Wire(NamedTuple):
    source: Terminal
    target: Terminal
    entry: list[str]


@dataclass
class Sheet:
    """One level of a diagram. `diagram` has those of its blocks that can be built."""

    values: Values
    diagram: Diagram
    wires: list[Wire] = field(default_factory=list)

    @property
    def entries(self) -> dict[str, Any]:
        return self.values["blocks"]  # type: ignore[no-any-return]

    def title(self, name: str) -> str:
        entry = self.entries[name]
        return str(entry.get("type", "?"))[:40] if isinstance(entry, dict) else "?"

    def block(self, name: str) -> Block | None:
        return self.diagram[name] if name in self.diagram.graph else None

    def ports(self, name: str, side: Side) -> list[str]:
        """List a block's ports or, if it is unfinished, those that its type always has."""
        if (block := self.block(name)) is not None:
            return list(getattr(block, side))
        if not (kind := block_types().get(self.title(name))):
            return []
        declared = declarations(kind, Input if side == "inputs" else Output).items()
        return [
            port for port, own in declared if own.exists_in(kind) and not getattr(own, "count", 0)
        ]

    def terminal(self, end: str, side: Side) -> Terminal | None:
        name, dot, port = end.partition(".")
        if name not in self.entries:
            return None
        if dot:
            return Terminal(name, port)
        ports = self.ports(name, side)
        if not ports and self.block(name) is None:
            return Terminal(name, "u" if side == "inputs" else "y")
        return Terminal(name, ports[0]) if len(ports) == 1 else None


class Inspection:
    """The sheets of a diagram by level, its problems, and the types of its signals by path."""

    def __init__(self, values: Values, folder: Path, root: Path) -> None:
        self.folder, self.reader = folder, DiagramReader(Diagram, block_types(), root=root)
        self.sheets: dict[Level, Sheet] = {}
        self.problems: list[Problem] = []
        self.signals: dict[Terminal, Signal] = {}
        self.diagram = self._read((), values, self.reader.into(None)).diagram
        try:
            if self.diagram.graph:
                make_plan(self.diagram, None, self.signals)
        except InputError as error:
            self.problems += filter(
                self._is_new, [p for f in error.faults for p in self._located(f)]
            )

    def signal(self, level: Level, output: Terminal) -> Signal | None:
        path = "/".join([*level, output.block])
        return self.signals.get(Terminal(path, output.port)) or self.signals.get(
            Terminal(f"{path}/{output.port}", "y")
        )

    def _read(self, level: Level, values: Values, reader: DiagramReader[Diagram]) -> Sheet:
        try:
            diagram = Diagram(**{k: v for k, v in values.items() if k in RunDefaults.model_fields})
        except InputError as error:
            self.problems += [Problem(level, None, *fault) for fault in error.faults]
            diagram = Diagram()
        diagram.folder, sheet = self.folder, Sheet(values, diagram)
        self.sheets[level] = sheet
        for name in sheet.entries:
            try:
                diagram.add(name, self._block(level, name, values, reader))
            except InputError as error:
                places = (
                    (place.removeprefix(f"{sheet.title(name)}.").removeprefix("Equations."), text)
                    for place, text in error.faults
                )
                self.problems += [
                    Problem(level, name, place or None, text) for place, text in places
                ]
        for entry in values.get("wires", []):
            self._wire(level, sheet, entry)
        return sheet

    def _block(
        self, level: Level, name: str, values: Values, reader: DiagramReader[Diagram]
    ) -> Block:
        match entry := values["blocks"][name]:
            case {"type": "Subsystem", "diagram": dict(inner), **options} if "path" not in options:
                check_outline(inner := {"version": values["version"]} | inner)
                sheet = self._read((*level, name), inner, reader.into(None))
                return Subsystem.already_read(
                    sheet.diagram, None, **{str(k): v for k, v in options.items()}
                )
        return reader.block(entry, values["blocks"], self.folder, values["version"])

    def _wire(self, level: Level, sheet: Sheet, entry: Any) -> None:
        is_pair = isinstance(entry, list) and list(map(type, entry)) == [str, str]
        source = sheet.terminal(entry[0], "outputs") if is_pair else None
        target = sheet.terminal(entry[1], "inputs") if is_pair else None
        if not (source and target):
            text = f"The wire {shown(entry)} does not join one port to another."
            self.problems.append(Problem(level, None, None, text, [entry]))
            return
        sheet.wires.append(Wire(source, target, entry))
        if None not in (sheet.block(source.block), sheet.block(target.block)):
            try:
                sheet.diagram.connect(source, target)
            except InputError as error:
                end = source if source.port not in sheet.ports(source.block, "outputs") else target
                self.problems.append(Problem(level, *end, error.faults[0].problem, [entry]))

    def _located(self, fault: Fault) -> Iterator[Problem]:
        """Find the block of a fault, or each block of an algebraic loop."""
        places, text = [fault.place], fault.problem
        if fault.place == "Algebraic loop":
            places, text = fault.problem.partition(". ")[0].split(" -> ")[1::2], str(fault)
        for place in places:
            path, _, member = place.partition(".")
            *level, name = path.split("/")
            while level and tuple(level) not in self.sheets:  # it lies in another file
                name, member, text = level.pop(), "", str(fault)
            if name in self.sheets[tuple(level)].entries:
                yield Problem(tuple(level), name, member or None, text)
            else:
                yield Problem(tuple(level), None, None, str(fault))

    def _is_new(self, problem: Problem) -> bool:
        """An input that an unfinished block or a faulty wire leaves open is no further fault."""
        wired = [tuple(wire.target) for wire in self.sheets[problem.level].wires]
        return not ("input is open" in problem.text and (problem.block, problem.member) in wired)
