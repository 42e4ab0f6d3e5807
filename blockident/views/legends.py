"""Legends beside the axes, and a figure that is large enough for them."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from blockident.arrays import Floats

MAX_LABELS = 30
ROWS = 10  # from which on a legend takes another column, if it has the width
LINE = 32  # characters, in a line of a label or in all the columns together
HANDLE = 6  # characters, as wide as the sample of a line before its label
PLOT_WIDTH = 6.0  # inches, the least that legends leave of a figure
FRAME = 0.4  # inches of a row's height, for its title and ticks
FOOT = 0.5  # inches, for the time axis


def add_legend(axes: Axes, lines: Mapping[str, Artist], keys: Mapping[str, Artist] = {}) -> None:
    """Put a legend beside the axes. `keys` explain other marks, and are never left out."""
    entries = [*lines.items()][:MAX_LABELS]
    widest = max(len(label) for label, _ in entries)
    columns = min(-(-len(entries) // ROWS), max(LINE // (widest + HANDLE), 1))
    if unnamed := len(lines) - len(entries):
        entries.append((f"and {unnamed} more", Line2D([], [], alpha=0)))
    labels, handles = zip(*entries, *keys.items(), strict=True)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "labelspacing": 0.3}
    axes.legend(handles, [_wrapped(label) for label in labels], ncols=columns, **place)


def _wrapped(label: str) -> str:
    lines = textwrap.wrap(label, LINE)
    if len(lines) > 3:  # labels that are alike tend to differ at one end
        lines = [f"{lines[0]}…", *lines[-2:]]
    return "\n".join(lines)


def make_room(figure: Figure, heights: Sequence[float]) -> None:
    """Enlarge a column of axes until each row has its height in inches, and its legend fits."""
    sizes = [_legend_size(axes) / figure.dpi for axes in figure.axes]
    rows = [max(least - FRAME, size[1] + 0.1) for least, size in zip(heights, sizes, strict=True)]
    if grid := figure.axes[0].get_gridspec():
        grid.set_height_ratios(rows)
    width = max(figure.get_figwidth(), PLOT_WIDTH + max(size[0] for size in sizes))
    height = max(figure.get_figheight(), sum(rows) + FRAME * len(rows) + FOOT)
    if (width, height) != tuple(figure.get_size_inches()):
        figure.set_size_inches(width, height)


def _legend_size(axes: Axes) -> Floats:
    legend = axes.get_legend()
    return np.array(legend.get_window_extent().size if legend else (0.0, 0.0))
