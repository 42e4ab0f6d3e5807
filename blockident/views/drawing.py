"""A diagram as engineers draw it: boxes from left to right, and feedback underneath."""

import math
import re
import textwrap
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Polygon, Rectangle
from matplotlib.textpath import text_to_path

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block
from blockident.blocks.physical.equations import Equations
from blockident.blocks.plants.state_space import TransferFunction
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.wires import Terminal
from blockident.errors import InputError, counted, refuse, shown
from blockident.views.layout import PITCH, Box, Connection, Point, Route, lay_out
from blockident.views.pictures import COLOURS, Picture, picture

MAX_BLOCKS = 200
MAX_WIRES = 400

# Lengths are points.
MARGIN = 12
PAD = 4
LINE = 12
ARROW = 7
NAME_LETTERS, DETAIL_LETTERS = 24, 28
INK, GREY, FILL, OPEN = "#222222", "#555555", "#f3f7fb", COLOURS[1]
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")

# The parameters that say most about a built-in block. The first group's go without their names.
BARE_PARAMETERS = ("gain", "signs", "operations", "value", "path", "channels")
NAMED_PARAMETERS = (
    *("na", "nb", "nc", "nd", "nf", "nk", "degree", "forgetting", "A", "B", "coefficients"),
    *("std", "time", "frequency", "period", "slope", "order", "samples", "taps", "lower", "upper"),
    *("interval", "threshold", "kp", "ki", "kd", "poles"),
)


class Font(NamedTuple):
    size: float
    colour: str
    weight: str = "normal"

    def width(self, *texts: str) -> float:
        """The width of the widest text, with a little to spare for a screen's rounding."""
        font = FontProperties(size=self.size, weight=self.weight)
        sizes = (text_to_path.get_text_width_height_descent(t, font, False) for t in texts)
        return 1.1 * max((size[0] for size in sizes), default=0)

    def write(self, axes: Axes, x: float, y: float, text: str, align: str) -> None:
        size, colour, weight = self
        axes.text(x, y, text, ha=align, va="center", size=size, color=colour, weight=weight)


NAME, TYPE, SMALL = Font(9, INK, "bold"), Font(8, INK), Font(7, GREY)
Caption = list[tuple[str, Font]]


def draw(diagram: Diagram, show: bool = False) -> Picture:
    """Draw a diagram's blocks and wires, even if it has faults.

    Signals run from left to right, and feedback returns underneath. The figure that is returned
    is a matplotlib Figure, whose `save` writes it as .png, .svg or .pdf.

    diagram: the diagram, with up to 200 blocks, and up to 400 wires and open inputs.
    show: whether to show the figure at once, in a window or in the notebook.

    Example:
        >>> d = bi.Diagram()
        >>> gain = d.add("gain", bi.Gain(2), u=d.add("noise", bi.WhiteNoise()))
        >>> figure = bi.draw(d)
        >>> [text.get_text() for text in figure.axes[0].texts]
        ['noise', 'WhiteNoise', 'y', 'gain', 'Gain', '2', 'u']
        >>> figure.save("diagram.svg")
    """
    blocks, wires = _drawable(diagram), diagram.wires
    widths = _widths(diagram)
    captions = {name: _caption(name, block) for name, block in blocks.items()}
    boxes = {name: _box(name, blocks[name], captions[name], wires, widths) for name in blocks}
    routes = lay_out(boxes, wires)
    (left, top), (right, bottom) = _bounds(boxes, routes)
    with picture((right - left) / 72, (bottom - top) / 72, show) as figure:
        figure.set_layout_engine("none")  # a unit must stay a point, or the text would not fit
        axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
        axes.set_axis_off()
        fed = {target for _, target in wires}
        for name, box in boxes.items():
            _draw_box(axes, box, captions[name])
            for port in box.inputs:
                _draw_arrow(axes, box.inlet(port), wired=Terminal(name, port) in fed)
        for source, route in routes.items():
            _draw_route(axes, route, boxes[source.block].outlet(source.port), widths.get(source))
    return figure


def as_png(diagram: Diagram, dpi: int = 100) -> bytes | None:
    """The drawing for a notebook or a report, or None if the diagram is empty or too large."""
    try:
        return draw(diagram)._repr_png_(dpi=dpi)
    except InputError:
        return None


def _drawable(diagram: Diagram) -> dict[str, Block]:
    if not isinstance(diagram, Diagram):
        raise refuse("", f"only a Diagram can be drawn; got {shown(diagram)}.")
    blocks = diagram.blocks
    if not blocks:
        raise refuse("", "the diagram has no blocks to draw. Add some.")
    inputs = {Terminal(name, port) for name, block in blocks.items() for port in block.inputs}
    ends = [target for _, target in diagram.wires]
    for count, most, what in [
        (len(blocks), MAX_BLOCKS, "blocks"),
        (len(ends) + len(inputs.difference(ends)), MAX_WIRES, "wires and open inputs"),
    ]:
        if count > most:
            limit = f"a drawing holds at most {most} {what}, as more are slow to lay out"
            raise refuse("", f"{limit}, and this diagram has {count:,}. Draw a part of it.")
    return blocks


def _widths(diagram: Diagram) -> dict[Terminal, str]:
    """The size to write beside each wired output that has several channels."""
    try:
        signals = diagram.check().signals
    except InputError:
        return {}
    return {
        source: "\N{MULTIPLICATION SIGN}".join(map(str, signal.shape))
        for source, _ in diagram.wires
        if (signal := signals.get(source)) and signal.size > 1
    }


def _caption(name: str, block: Block) -> Caption:
    return [
        *((line, NAME) for line in textwrap.wrap(name, NAME_LETTERS)),
        (type(block).__name__, TYPE),
        *((line, SMALL) for line in _details(block)),
        *([(f"every {block.sample_time:g} s", SMALL)] if block.sample_time else []),
    ]


def _details(block: Block) -> list[str]:
    """Return a few lines of parameters. A long one is left out, as a part would mislead."""
    given = block.given()
    if isinstance(block, TransferFunction):
        return _fraction(block)
    if isinstance(block, Equations):
        sources = [equation.source for equation in block.system.equations.values()]
        fits = len(sources) <= 2 and max(map(len, sources)) <= 2 * DETAIL_LETTERS
        return sources if fits else [counted(len(sources), "equation")]
    for name in "estimate", "quantities":
        if isinstance(names := given.get(name), dict):
            return textwrap.wrap(", ".join(names), DETAIL_LETTERS, max_lines=2, placeholder=" ...")
    if isinstance(given.get("signs"), str):  # a hyphen is too easily missed
        given["signs"] = " ".join(given["signs"]).replace("-", "\N{MINUS SIGN}")
    built_in = type(block).__module__.startswith("blockident.")
    named = NAMED_PARAMETERS if built_in else [key for key in given if key != "sample_time"]
    parts = [f"{key}={_brief(given[key])}" for key in named if given.get(key) is not None]
    if not parts and "method" not in given:  # an estimator's gain is only a step size
        parts = [_brief(given[key]) for key in BARE_PARAMETERS if given.get(key) is not None]
    lines: list[str] = []
    for part in parts:
        if lines and len(f"{lines[-1]}, {part}") <= DETAIL_LETTERS:
            lines[-1] += f", {part}"
        elif len(part) <= DETAIL_LETTERS:
            lines.append(part)
    return lines[:2]


def _fraction(block: TransferFunction) -> list[str]:
    """Write a transfer function as its numerator over its denominator."""
    letter = "s" if block.continuous else "z"
    top, bottom = (_polynomial(own, letter) for own in (block.numerator, block.denominator))
    if (width := max(len(top), len(bottom))) > 2 * DETAIL_LETTERS:
        return [f"order {block.denominator.size - 1}"]
    delay = [f"dead time {block.dead_time:g} s"] * bool(block.dead_time)
    return [top, "\N{EM DASH}" * math.ceil(0.55 * width), bottom, *delay]


def _polynomial(coefficients: Floats, letter: str) -> str:
    text = ""
    for power, c in reversed(list(enumerate(coefficients.ravel()[::-1].tolist()))):
        variable = letter * (power > 0) + str(power).translate(SUPERSCRIPTS) * (power > 1)
        size = "" if abs(c) == 1 and power else f"{abs(c):.4g}"
        text += f" {'+' if c > 0 else '-'} {size}{variable}" if c else ""
    first = text[3:] if text.startswith(" +") else text.replace(" - ", "-", 1)
    return re.sub("(?<!e)-", "\N{MINUS SIGN}", first) or "0"


def _brief(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value[:DETAIL_LETTERS]))}]"
    return f"{value:g}" if isinstance(value, float) else " ".join(str(value).split())


def _box(
    name: str, block: Block, caption: Caption, wires: list[Connection], widths: dict[Terminal, str]
) -> Box:
    # A replaced block keeps its wires, even those to ports that it lacks.
    used = [source.port for source, _ in wires if source.block == name]
    fed = [target.port for _, target in wires if target.block == name]
    inputs = list(dict.fromkeys([*block.inputs, *fed]))
    outputs = [port for port in dict.fromkeys([*block.outputs, *used]) if port in used]
    middle = max(font.width(line) for line, font in caption)
    width = SMALL.width(*inputs) + middle + SMALL.width(*outputs) + 6 * PAD
    rows = max(len(inputs), len(outputs), math.ceil((LINE * len(caption) + 2 * PAD) / PITCH))
    marks = [widths.get(Terminal(name, port), "") for port in outputs]
    return Box(width, rows * PITCH, inputs, outputs, right_margin=SMALL.width(*marks) + PAD)


def _bounds(boxes: dict[str, Box], routes: dict[Terminal, Route]) -> tuple[Point, Point]:
    points = [point for route in routes.values() for line in route.lines for point in line]
    for box in boxes.values():
        points += [(box.x, box.y), (box.x + box.width, box.y + box.height)]
    xs, ys = zip(*points, strict=True)
    return (min(xs) - MARGIN, min(ys) - MARGIN), (max(xs) + MARGIN, max(ys) + MARGIN)


def _draw_box(axes: Axes, box: Box, caption: Caption) -> None:
    axes.add_artist(Rectangle((box.x, box.y), box.width, box.height, fc=FILL, ec=INK, zorder=2.5))
    x = box.x + (box.width + SMALL.width(*box.inputs) - SMALL.width(*box.outputs)) / 2
    top = box.y + (box.height - LINE * (len(caption) - 1)) / 2
    for i, (line, font) in enumerate(caption):
        font.write(axes, x, top + i * LINE, line, "center")
    for port in box.inputs:
        SMALL.write(axes, box.x + PAD, box.inlet(port)[1], port, "left")
    for port in box.outputs:
        SMALL.write(axes, box.x + box.width - PAD, box.outlet(port)[1], port, "right")


def _draw_arrow(axes: Axes, tip: Point, wired: bool) -> None:
    """Draw the arrowhead at an input. That of an open input is hollow and coloured."""
    x, y = tip
    corners = [(x - 1, y), (x - ARROW, y - 3), (x - ARROW, y + 3)]
    fill, edge = (INK, INK) if wired else ("white", OPEN)
    axes.add_artist(Polygon(corners, fc=fill, ec=edge, zorder=2.5))


def _draw_route(axes: Axes, route: Route, start: Point, width: str | None) -> None:
    thickness = 2.0 if width else 0.9
    lines = LineCollection(route.lines, colors=INK, linewidths=thickness, capstyle="projecting")
    axes.add_collection(lines, autolim=False)
    if route.dots:
        axes.plot(*zip(*route.dots, strict=True), "o", color=INK, markersize=2.5 + 1.3 * thickness)
    if width:
        SMALL.write(axes, start[0] + PAD, start[1] - 6, width, "left")
