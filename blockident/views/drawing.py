"""A diagram as engineers draw it: boxes from left to right, and feedback underneath."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Polygon, Rectangle

from blockident.blocks.contract.block import Block
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.wires import Terminal
from blockident.errors import InputError, refuse, shown
from blockident.views.boxes import INK, LINE, PAD, SMALL, Caption, box_for, caption_of, width_mark
from blockident.views.layout import Box, Connection, Point, Route, lay_out
from blockident.views.pictures import COLOURS, Picture, picture
from blockident.views.placement import place
from blockident.views.routing import as_routes, route

MAX_BLOCKS = 200
MAX_WIRES = 400

# Lengths are points.
MARGIN = 12
ARROW = 7
FILL, OPEN = "#f3f7fb", COLOURS[1]


def draw(diagram: Diagram, show: bool = False) -> Picture:
    """Draw a diagram's blocks and wires, even if it has faults.

    Signals run from left to right, and feedback returns underneath, unless the diagram has a
    `layout` from the editor. The figure that is returned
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
    captions = {
        name: caption_of(name, type(block).__name__, block) for name, block in blocks.items()
    }
    boxes = {name: _box(name, blocks[name], captions[name], wires, widths) for name in blocks}
    routes = _routes(boxes, wires, diagram.layout)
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
        for source, own in routes.items():
            _draw_route(axes, own, boxes[source.block].outlet(source.port), widths.get(source))
    return figure


def _routes(
    boxes: dict[str, Box], wires: list[Connection], layout: Mapping[str, Point]
) -> dict[Terminal, Route]:
    if layout.keys().isdisjoint(boxes):
        return lay_out(boxes, wires)
    place(boxes, wires, layout)
    return as_routes(wires, route(boxes, wires))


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
    return {source: width_mark(signals.get(source)) for source, _ in diagram.wires}


def _box(
    name: str, block: Block, caption: Caption, wires: list[Connection], widths: dict[Terminal, str]
) -> Box:
    # A replaced block keeps its wires, even those to ports that it lacks.
    used = [source.port for source, _ in wires if source.block == name]
    fed = [target.port for _, target in wires if target.block == name]
    inputs = list(dict.fromkeys([*block.inputs, *fed]))
    outputs = [port for port in dict.fromkeys([*block.outputs, *used]) if port in used]
    marks = [widths.get(Terminal(name, port), "") for port in outputs]
    return box_for(caption, inputs, outputs, marks)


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
