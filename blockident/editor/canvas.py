"""The picture of one level of a diagram: its boxes, ports and wires. Lengths are points."""

import functools
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from blockident.blocks.physical.derived import Derived
from blockident.blocks.physical.state_filter import OnlineEstimator
from blockident.diagrams.wires import Terminal
from blockident.editor.inspection import Inspection, Level, Side
from blockident.views.boxes import NAME, TYPE, box_for, caption_of, width_mark
from blockident.views.layout import Box, Connection, Point
from blockident.views.placement import place
from blockident.views.routing import as_routes, route

MAX_OUTPUTS, KEPT = 6, 2  # a block with more shows so many, and those that are wired
MAX_LABELS = 20
MORE = "+"  # the port that stands for the others


class Canvas:
    """A sheet's boxes, in their places. The `yielding` ones give way where two would touch."""

    def __init__(
        self,
        inspection: Inspection,
        level: Level,
        layout: Mapping[str, Point],
        yielding: Collection[str] = (),
    ) -> None:
        self.inspection, self.level, self.sheet = inspection, level, inspection.sheets[level]
        self.wires = [(wire.source, wire.target) for wire in self.sheet.wires]
        self._wired = defaultdict[tuple[str, Side], list[str]](list)
        for source, target in self.wires:
            self._wired[source.block, "outputs"].append(source.port)
            self._wired[target.block, "inputs"].append(target.port)
        sheet = self.sheet
        self.captions = {n: caption_of(n, sheet.title(n), sheet.block(n)) for n in sheet.entries}
        self.boxes = {name: self._box(name) for name in sheet.entries}
        place(self.boxes, self.wires, layout, yielding)

    @property
    def layout(self) -> dict[str, list[int]]:
        return {name: [round(box.x), round(box.y)] for name, box in self.boxes.items()}

    def _ports(self, name: str, side: Side) -> list[str]:
        """A wire keeps its port in sight, even one that the block has lost."""
        return list(dict.fromkeys([*self.sheet.ports(name, side), *self._wired[name, side]]))

    def _box(self, name: str) -> Box:
        outputs, wired = self._ports(name, "outputs"), self._wired[name, "outputs"]
        if len(outputs) > MAX_OUTPUTS:
            main = [port for port in ("states", "parameters") if port in outputs] or outputs[:KEPT]
            shown = [port for port in outputs if port in wired or port in main]
            outputs = shown + [MORE] * (shown != outputs)
        return box_for(self.captions[name], self._ports(name, "inputs"), outputs, [])

    @functools.cached_property
    def ways(self) -> list[list[Point]]:
        shapes = tuple(
            (n, b.x, b.y, b.width, b.height, (*b.inputs,), (*b.outputs,))
            for n, b in self.boxes.items()
        )
        return _routed(shapes, tuple(self.wires))

    def described(self) -> dict[str, Any]:
        dots = (dot for own in as_routes(self.wires, self.ways).values() for dot in own.dots)
        return {
            "blocks": list(map(self._block, self.boxes)),
            "wires": [
                self._wire(wire.source, wire.target, wire.entry, way)
                for wire, way in zip(self.sheet.wires, self.ways, strict=True)
            ],
            "dots": list(dots),
        }

    def _block(self, name: str) -> dict[str, Any]:
        box, block, inner = self.boxes[name], self.sheet.block(name), (*self.level, name)
        styles = {NAME: "name", TYPE: "type"}

        def ports(side: list[str], wired: list[str]) -> list[dict[str, Any]]:
            return [{"name": p, "offset": box.offset(p, side), "isWired": p in wired} for p in side]

        return {
            "name": name,
            "x": box.x,
            "y": box.y,
            "width": box.width,
            "height": box.height,
            "lines": [
                {"text": text, "style": styles.get(font, "detail")}
                for text, font in self.captions[name]
            ],
            "inputs": ports(box.inputs, self._wired[name, "inputs"]),
            "outputs": ports(box.outputs, self._wired[name, "outputs"]),
            "signals": [
                {"port": port, "path": self._path(Terminal(name, port))}
                for port in self.sheet.ports(name, "outputs")
            ],
            "isEstimator": isinstance(block, OnlineEstimator | Derived),
            "canEnter": inner in self.inspection.sheets,
            "file": self._file(name),
        }

    def _file(self, name: str) -> str | None:
        """Return the diagram file of a subsystem that has one, from the editor's folder."""
        file = getattr(getattr(self.sheet.block(name), "diagram", None), "file", None)
        return file and file.resolve().relative_to(self.inspection.reader.root).as_posix()

    def _path(self, output: Terminal) -> str:
        """Name a signal as a Result does."""
        is_inport = self.level and self.sheet.title(output.block) == "Inport"
        return "/".join([*self.level, output.block if is_inport else str(output)])

    def _wire(
        self, source: Terminal, target: Terminal, entry: Any, way: list[Point]
    ) -> dict[str, Any]:
        signal = self.inspection.signal(self.level, source)
        about = f"It is {signal}." if signal else ""
        if signal and signal.labels:
            about += f" Its channels are {', '.join(signal.labels[:MAX_LABELS])}."
        return {
            "source": source._asdict(),
            "target": target._asdict(),
            "entry": entry,
            "points": way,
            "width": width_mark(signal),
            "path": self._path(source),
            "about": about,
        }


@functools.lru_cache(maxsize=8)
def _routed(shapes: tuple[Any, ...], wires: tuple[Connection, ...]) -> list[list[Point]]:
    """Most edits move nothing, so they need no new routes."""
    boxes = {n: Box(w, h, list(i), list(o), x=x, y=y) for n, x, y, w, h, i, o in shapes}
    return route(boxes, list(wires))
