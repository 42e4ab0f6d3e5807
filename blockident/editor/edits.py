"""The edits that the page can ask for. Each changes a working copy of one level of a diagram."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from blockident.blocks.arithmetic import Sum
from blockident.blocks.routing import Mux
from blockident.blocks.sinks import Scope
from blockident.diagrams import file
from blockident.diagrams.diagram import Diagram, block_types
from blockident.diagrams.file import Coordinate
from blockident.diagrams.wires import Terminal
from blockident.editor.canvas import Canvas
from blockident.editor.document import Values, check_outline, layout_in
from blockident.editor.forms import fields_of, stray_field, value_at
from blockident.editor.inspection import Level, Side
from blockident.errors import faults_within, refuse, unknown
from blockident.views.layout import PITCH, Point

PASSAGE = {
    "blocks": {"u": {"type": "Inport"}, "y": {"type": "Outport"}},
    "wires": [["u", "y"]],
}


@dataclass
class Work:
    """A copy of one level, made as it was drawn in `canvas`."""

    canvas: Canvas
    selected: list[str] | None = None  # what the page should select afterwards
    moved: list[str] = field(default_factory=list)  # which give way to the other blocks
    is_dropped: bool = False  # whether the one block that moved may land on a wire
    grown: str | None = None  # the block whose box may have grown, by the name that it had

    def __post_init__(self) -> None:
        self.sheet = sheet = self.canvas.sheet
        self.blocks, self.wires = dict(sheet.entries), list(sheet.values.get("wires", []))
        self.layout: dict[str, Any] = self.canvas.layout
        self.settings: Values = {}

    def values(self, old: Values) -> Values:
        values = old | self.settings | {"blocks": self.blocks}
        if self.wires or "wires" in old:
            values["wires"] = self.wires
        cleared = {key for key, value in self.settings.items() if value is None}
        return {key: value for key, value in values.items() if key not in cleared}

    def check_names(self, *names: str) -> None:
        for name in (name for name in names if name not in self.blocks):
            raise unknown("", "block", name, self.blocks)

    def free_name(self, wanted: str) -> str:
        stem = re.sub(r"(?<=\D)\d+$", "", wanted)
        names = itertools.chain([wanted], (f"{stem}{i}" for i in itertools.count(2)))
        return next(name for name in names if name not in self.blocks)

    def open_input(self, name: str) -> str:
        """Name a block's first open input. One that takes any number of them gains one."""
        wired = {wire.target.port for wire in self.sheet.wires if wire.target.block == name}
        for port in self.sheet.ports(name, "inputs"):
            if port not in wired:
                return port
        if isinstance(block := self.sheet.block(name), Sum):
            count, more = len(block.signs) + 1, dict[str, Any](signs=f"{block.signs}+")
        elif isinstance(block, Scope | Mux):
            count, more = block.count + 1, {"count": block.count + 1}
        else:
            raise refuse(name, "it has no open input. Let go on a port to replace its wire.")
        self.blocks[name] = self.blocks[name] | more
        return f"u{count}"

    def connect(self, source: Terminal, target: Terminal) -> None:
        """Wire an input, in place of any wire that it had."""
        old = [wire.entry for wire in self.sheet.wires if wire.target == target]
        self.wires = [wire for wire in self.wires if wire not in old] + [[str(source), str(target)]]


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, alias_generator=to_camel)

    def apply(self, work: Work) -> None:
        raise NotImplementedError


class Add(Edit):
    """Add a block with its middle at a point."""

    op: Literal["add"]
    title: str
    at: tuple[Coordinate, Coordinate]
    is_dropped: bool = False

    def apply(self, work: Work) -> None:
        if self.title not in block_types():
            raise unknown("", "block type", self.title, block_types())
        entry: Values = {"type": self.title}
        if self.title == "Subsystem":
            entry["diagram"] = PASSAGE
        plants = [name for name in work.blocks if work.sheet.title(name) == "Equations"]
        if "equations" in block_types()[self.title].model_fields:
            entry["equations"] = {"from": plants[0]} if plants else {}
        name = work.free_name(self.title.lower())
        work.blocks[name], work.layout[name] = entry, (self.at[0] - 3 * PITCH, self.at[1] - PITCH)
        work.selected, work.moved, work.is_dropped = [name], [name], self.is_dropped


class Remove(Edit):
    op: Literal["remove"]
    blocks: list[str] = []
    wires: list[Any] = []

    def apply(self, work: Work) -> None:
        ends = ((wire.entry, {wire.source.block, wire.target.block}) for wire in work.sheet.wires)
        gone = self.wires + [entry for entry, own in ends if not own.isdisjoint(self.blocks)]
        work.wires = [wire for wire in work.wires if wire not in gone]
        work.blocks = {name: own for name, own in work.blocks.items() if name not in self.blocks}
        work.selected = [] if self.blocks else None


class Rename(Edit):
    op: Literal["rename"]
    block: str
    name: Annotated[str, Field(max_length=1000)]

    def apply(self, work: Work) -> None:
        work.check_names(self.block)
        if (name := self.name.strip()) == self.block:
            return
        Diagram().add(name, Mux())  # which refuses a name that no block may have
        if name in work.blocks:
            raise refuse(name, "there is already a block of this name. Choose another.")
        work.blocks, work.wires, work.layout = renamed(
            work.blocks, work.wires, work.layout, {self.block: name}
        )
        work.selected, work.moved, work.grown = [name], [name], self.block


class Connect(Edit):
    """Draw a wire. A target without a port is the block's first open input, or else a new one."""

    op: Literal["connect"]
    source: Terminal
    target: Terminal

    def apply(self, work: Work) -> None:
        ends: list[tuple[Terminal, Side]] = [(self.source, "outputs"), (self.target, "inputs")]
        for (name, port), side in ends:
            work.check_names(name)
            known = work.sheet.ports(name, side)
            is_left_open = side == "inputs" and not port
            if work.sheet.block(name) is not None and port not in known and not is_left_open:
                raise unknown(name, side[:-1], port, known)
        name = self.target.block
        work.connect(self.source, Terminal(name, self.target.port or work.open_input(name)))
        work.grown = (
            name if work.blocks[name] is not work.sheet.entries[name] else self.source.block
        )
        work.moved = [work.grown]


class Move(Edit):
    op: Literal["move"]
    places: dict[str, tuple[Coordinate, Coordinate]]
    is_dropped: bool = False

    def apply(self, work: Work) -> None:
        work.check_names(*self.places)
        work.layout |= self.places
        work.moved, work.is_dropped = list(self.places), self.is_dropped and len(self.places) == 1


class Tidy(Edit):
    op: Literal["tidy"]

    def apply(self, work: Work) -> None:
        work.layout = {}


class Set(Edit):
    """Give a field its text, which clears it if empty, or give one of its sliders a number."""

    op: Literal["set"]
    block: str | None
    keys: Annotated[tuple[str, ...], Field(min_length=1, max_length=2)]
    text: str = ""
    within: tuple[str | int, ...] = ()
    number: float | None = None

    def apply(self, work: Work) -> None:
        work.check_names(*filter(None, [self.block]))
        entry = work.sheet.values if self.block is None else work.blocks[self.block]
        fields = {own.keys: own for own in fields_of(work.sheet, self.block)}
        if self.keys not in fields and (self.block is None or self.keys[0] in ("type", "diagram")):
            raise unknown("", "field", ".".join(self.keys), map(".".join, fields))
        own = fields.get(self.keys) or stray_field(self.keys[0])
        if self.number is None:
            with faults_within(own.keys[-1]):
                value = own.parsed(self.text) if self.text.strip() else None
        else:
            old = value_at(entry, own.keys)
            number = int(self.number) if self.number.is_integer() else self.number
            value = _with(own.schema.get("default") if old is None else old, self.within, number)
        if self.block is None:
            work.settings[own.keys[0]] = value
            return
        entry = _with(entry, own.keys, value)
        if own.keys == ("equations", "from") and value is not None:
            entry = _with(entry, ("equations", "text"), None)
        if own.keys == ("path",) and entry.get("type") == "Subsystem":
            entry = _with(entry, ("diagram",), None if value else PASSAGE)
        work.blocks[self.block], work.moved, work.grown = entry, [self.block], self.block


class Paste(Edit):
    """Add the blocks of a diagram's text, as `copied` gives it, with their corner at a point."""

    op: Literal["paste"]
    text: str
    at: tuple[Coordinate, Coordinate] | None = None

    def apply(self, work: Work) -> None:
        if not self.text.lstrip().startswith("{"):
            raise refuse("", "the clipboard holds no blocks. Copy some first.")
        with faults_within("the clipboard", ": "):
            check_outline(values := file.parse_json(self.text))
        names = {}
        for name in values["blocks"]:
            names[name] = work.free_name(name)
            work.blocks[names[name]] = None
        places = layout_in(values)
        blocks, wires, places = renamed(values["blocks"], values.get("wires", []), places, names)
        corner = [min((at[i] for at in places.values()), default=0) for i in range(2)]
        x, y = (self.at[0] - corner[0], self.at[1] - corner[1]) if self.at else (PITCH, 4 * PITCH)
        work.blocks, work.wires = work.blocks | blocks, work.wires + wires
        work.layout |= {
            name: (at[0] + x, at[1] + y) for name, at in places.items() if name in blocks
        }
        work.selected = work.moved = list(blocks)


AnyEdit = Annotated[
    Add | Remove | Rename | Connect | Move | Tidy | Set | Paste, Field(discriminator="op")
]


def copied(canvas: Canvas, names: list[str]) -> str:
    """Write some blocks and the wires among them as the text of a diagram file."""
    sheet = canvas.sheet
    wires = [own.entry for own in sheet.wires if {own.source.block, own.target.block} <= {*names}]
    blocks = {name: entry for name, entry in sheet.entries.items() if name in names}
    layout = {name: at for name, at in canvas.layout.items() if name in names}
    return file.as_text(
        {"version": file.VERSION, "blocks": blocks, "wires": wires, "layout": layout}
    )


def renamed(
    blocks: Values, wires: list[Any], layout: Values, names: dict[str, str]
) -> tuple[Values, list[Any], Values]:
    def end(text: Any) -> Any:
        name, dot, port = str(text).partition(".")
        return names[name] + dot + port if name in names else text

    def entry(old: Any) -> Any:
        source = value_at(old, keys := ("equations", "from"))
        return (
            _with(old, keys, names[source]) if isinstance(source, str) and source in names else old
        )

    return (
        {names.get(name, name): entry(old) for name, old in blocks.items()},
        _with_ends(wires, end),
        {names.get(name, name): at for name, at in layout.items()},
    )


def _with_ends(wires: list[Any], end: Callable[[Any], Any]) -> list[Any]:
    """Change both ends of each wire. An entry that is no list stays as it is."""
    return [list(map(end, wire)) if isinstance(wire, list) else wire for wire in wires]


def splice(work: Work, after: Canvas, name: str) -> None:
    """Put a block that has no wires yet into the wire that it was dropped on."""
    box, (x, y) = after.boxes[name], work.layout[name]
    is_wired = any(name in (wire.source.block, wire.target.block) for wire in work.sheet.wires)
    if is_wired or not (box.inputs and box.outputs):
        return

    # Only the middle of the box counts, so that a wire which it grazes is left alone.
    left, right = x + box.width / 4, x + 3 * box.width / 4
    top, bottom = y + box.height / 8, y + 7 * box.height / 8

    def is_covered(a: Point, b: Point) -> bool:
        across = min(a[0], b[0]) < right and max(a[0], b[0]) > left
        return bool(across and min(a[1], b[1]) < bottom and max(a[1], b[1]) > top)

    ways = zip(work.sheet.wires, work.canvas.ways, strict=True)
    covered = [wire for wire, way in ways if any(map(is_covered, way, way[1:]))]
    if len({wire.source for wire in covered}) == 1:
        work.connect(covered[0].source, Terminal(name, box.inputs[0]))
        for wire in covered:
            work.connect(Terminal(name, box.outputs[0]), wire.target)


def keep_first_wire(work: Work, after: Canvas, name: str) -> None:
    """Follow a Scope's first input, which is `u` alone, and `u1` if there are several."""
    ports = after.sheet.ports(name, "inputs")
    for wire in work.sheet.wires:
        twin = {"u": "u1", "u1": "u"}.get(wire.target.port)
        if wire.target.block == name and wire.target.port not in ports and twin in ports:
            entry = [wire.entry[0], f"{name}.{twin}"]
            work.wires = [entry if own is wire.entry else own for own in work.wires]


def make_room(work: Work, after: Canvas, name: str) -> None:
    """Push the other blocks to the right and down, where one has grown into them."""
    old, new = work.canvas.boxes[name], after.boxes[work.moved[0]]
    if (old.x, old.y) == (new.x, new.y):
        return
    for other, box in work.canvas.boxes.items():
        x = box.x + max(new.width - old.width, 0) * (box.x >= old.x + old.width)
        y = box.y + max(new.height - old.height, 0) * (box.y >= old.y + old.height)
        work.layout |= {other: (x, y)}


def _with(whole: Any, keys: tuple[str | int, ...], value: Any) -> Any:
    """Return a copy with a value at the end of some keys. None takes the last key away."""
    if not keys:
        return value
    key = keys[0]
    if isinstance(whole, list) and isinstance(key, int) and 0 <= key < len(whole):
        return [*whole[:key], _with(whole[key], keys[1:], value), *whole[key + 1 :]]
    parts = whole if isinstance(whole, dict) else {}
    parts = parts | {str(key): _with(parts.get(str(key)), keys[1:], value)}
    return {own: part for own, part in parts.items() if part is not None or own != key}


def at_level(values: Values, level: Level) -> Values:
    for name in level:
        values = values["blocks"][name]["diagram"]
    return values


def with_level(values: Values, level: Level, inner: Values) -> Values:
    keys = tuple(key for name in level for key in ("blocks", name, "diagram"))
    return _with(values, keys, inner)  # type: ignore[no-any-return]


def with_port_renamed(values: Values, level: Level, old: str, new: str) -> Values:
    """Keep the wires to a subsystem on a port whose Inport or Outport gets a new name."""
    outer = at_level(values, level[:-1])

    def end(text: Any) -> Any:
        return f"{level[-1]}.{new}" if text == f"{level[-1]}.{old}" else text

    if "wires" not in outer:
        return values
    return with_level(values, level[:-1], outer | {"wires": _with_ends(outer["wires"], end)})
