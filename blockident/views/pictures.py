"""The look that all figures share."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from blockident.data.files import PathLike
from blockident.data.writing import PICTURES, Destination
from blockident.errors import printable

# Okabe and Ito's colours, which stay apart for colour-blind readers, and two more.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255"]
DASHES = ["-", ":", "-.", (0, (7, 1))]  # for when the colours run out
MAX_PANELS = 50
FILE_BACKENDS = {"agg", "cairo", "pdf", "pgf", "ps", "svg"}  # these show nothing
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "lines.linewidth": 1.0,
    "text.parse_math": False,  # a label such as $x_ is the user's text
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.xmargin": 0,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "agg.path.chunksize": 1000,
}


def style_of(line: int) -> dict[str, Any]:
    turn, colour = divmod(line, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[turn % len(DASHES)]}


def tick_evenly(axes: Axes) -> None:
    """Give the y axis about five round ticks. Ticks that follow its height upset the layout."""
    axes.locator_params(axis="y", nbins=6, steps=[1, 2, 5, 10])


def _running_cell() -> int | None:
    """The number of the cell that IPython is running, or None outside IPython."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.execution_count if shell else None


class Picture(Figure):
    """A matplotlib Figure that a notebook shows without pyplot."""

    shown_in_cell: int | None = None

    @property
    def _ipython_display_(self) -> Callable[[], None]:
        """Display nothing as the value of the cell that has just shown the figure.

        IPython ignores every other way to display an object that has this method, so at all other
        times the figure must lack it.
        """
        if self.shown_in_cell is None or self.shown_in_cell != _running_cell():
            raise AttributeError("_ipython_display_")
        return lambda: None

    def _repr_png_(self, dpi: float | None = None) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=dpi)
        return image.getvalue()

    def save(self, path: PathLike) -> None:
        """Write the figure to a file. Unlike `savefig`, this writes it whole or not at all.

        path: a name that ends in .png, .svg or .pdf.
        """
        destination = Destination(path, PICTURES, {})
        with destination.open() as file:
            self.savefig(file, format=destination.suffix[1:], dpi=150)


def make_printable(figure: Figure) -> None:
    """Blank out control characters in labels, which have no glyph and make an SVG invalid."""
    for text in figure.findobj(Text):
        text.set_text(printable(text.get_text()))


@contextmanager
def picture(
    width: float, height: float, show: bool = False, window: bool = False
) -> Iterator[Picture]:
    """A figure in the shared style, with its size in inches.

    `show` puts it in a window or a notebook once it is drawn, and `window` opens one at once.
    """
    options: dict[str, Any] = {"figsize": (width, height), "layout": "constrained"}
    if show or window:
        from matplotlib import pyplot

        # A notebook's first figure turns on interactive mode, which `rc_context` must not undo.
        figure: Any = pyplot.figure(FigureClass=Picture, **options)
    else:
        figure = Picture(**options)
    with mpl.rc_context(STYLE):
        yield figure
        make_printable(figure)
    if show:
        pyplot.show()
        if mpl.get_backend().lower() not in FILE_BACKENDS:
            figure.shown_in_cell = _running_cell()
