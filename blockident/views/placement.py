"""Putting boxes where a user left them, on the grid and clear of each other."""

import functools
import math
from collections.abc import Collection, Mapping

import numpy as np

from blockident.arrays import Floats
from blockident.views.layout import GRID, PITCH, Box, Connection, Point, lay_out

CLEARANCE = np.array([4 * GRID, PITCH])  # across and down, which leaves room for wires
REACH = 48  # steps of the grid, within which a free place is looked for


def place(
    boxes: dict[str, Box],
    wires: list[Connection],
    layout: Mapping[str, Point],
    yielding: Collection[str] = (),
) -> None:
    """Move the boxes to their places in a layout or, if it has none, lay them out.

    A box that would touch another takes the nearest free place. The `yielding` ones give way first.
    """
    for box in boxes.values():
        box.width = GRID * math.ceil(box.width / GRID)
        box.right_margin = max(box.right_margin, 2 * GRID)
    if boxes and layout.keys().isdisjoint(boxes):
        lay_out(boxes, wires)
        layout = {name: (box.x, box.y) for name, box in boxes.items()}
    taken, count = np.zeros((len(boxes), 2, 2)), 0
    for name in sorted(boxes, key=lambda name: (name not in layout, name in yielding)):
        size = np.array([boxes[name].width, boxes[name].height])
        wanted = np.array(layout[name]) if name in layout else _below(taken[:count])
        corner = _nearest_free(GRID * np.round(wanted / GRID), size, taken[:count])
        boxes[name].x, boxes[name].y = corner.tolist()
        taken[count], count = (corner - CLEARANCE, corner + size + CLEARANCE), count + 1


def _below(taken: Floats) -> Floats:
    return np.array([taken[:, 0, 0].min() + CLEARANCE[0], taken[:, 1, 1].max()])


def _nearest_free(wanted: Floats, size: Floats, taken: Floats) -> Floats:
    def touches(corners: Floats, others: Floats, margin: float = 0) -> Floats:
        low, high = corners[:, None] - margin, corners[:, None] + size + margin
        return np.asarray(((low < others[:, 1]) & (high > others[:, 0])).all(axis=2))

    if not touches(wanted[None], taken).any():
        return wanted
    near = taken[touches(wanted[None], taken, REACH * GRID)[0]]
    corners = wanted + _offsets()
    free = np.flatnonzero(~touches(corners, near).any(axis=1))
    return np.asarray(corners[free[0]]) if len(free) else _below(taken)


@functools.cache
def _offsets() -> Floats:
    steps = np.arange(REACH, -REACH - 1, -1.0)
    grid = GRID * np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2)
    return np.asarray(grid[np.argsort(np.hypot(*grid.T), kind="stable")])
