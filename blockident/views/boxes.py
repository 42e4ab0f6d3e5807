"""The box that stands for a block: its caption and its size. Lengths are points."""

import functools
import math
import re
import textwrap
import warnings
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block
from blockident.blocks.contract.ports import Signal
from blockident.blocks.physical.equations import Equations
from blockident.blocks.plants.state_space import TransferFunction
from blockident.errors import counted
from blockident.views.layout import PITCH, Box

PAD = 4
LINE = 12
NAME_LETTERS, DETAIL_LETTERS = 24, 28
INK, GREY = "#222222", "#555555"
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")

# The parameters that say most about a built-in block. The first group's go without their names.
BARE_PARAMETERS = ("gain", "signs", "operations", "value", "path", "channels")
NAMED_PARAMETERS = (
    *("na", "nb", "nc", "nd", "nf", "nk", "degree", "forgetting", "A", "B", "coefficients"),
    *("std", "time", "frequency", "period", "slope", "order", "samples", "taps", "lower", "upper"),
    *("after", "interval", "threshold", "kp", "ki", "kd", "poles"),
)


class Font(NamedTuple):
    size: float
    colour: str
    weight: str = "normal"

    def width(self, *texts: str) -> float:
        """The width of the widest text, with a little to spare for a screen's rounding."""
        return 1.1 * max((sum(_advance(self, letter) for letter in t) for t in texts), default=0)

    def write(self, axes: Axes, x: float, y: float, text: str, align: str) -> None:
        size, colour, weight = self
        axes.text(x, y, text, ha=align, va="center", size=size, color=colour, weight=weight)


NAME, TYPE, SMALL = Font(9, INK, "bold"), Font(8, INK), Font(7, GREY)
Caption = list[tuple[str, Font]]


@functools.lru_cache(maxsize=4096)
def _advance(font: Font, letter: str) -> float:
    """Measure a letter between two bars, so that the space beside it counts."""
    own = FontProperties(size=font.size, weight=font.weight)
    letter = letter if letter.isprintable() else "?"
    with warnings.catch_warnings(action="ignore"):  # of a letter that the font lacks
        sizes = [
            text_to_path.get_text_width_height_descent(t, own, False) for t in (f"|{letter}|", "||")
        ]
    return float(sizes[0][0] - sizes[1][0])


def caption_of(name: str, title: str, block: Block | None) -> Caption:
    """Write a block's name, its type and, unless it is unfinished, its main parameters."""
    details = _details(block) if block is not None else []
    details += [f"every {block.sample_time:g} s"] if block is not None and block.sample_time else []
    names = textwrap.wrap(name, NAME_LETTERS)
    return [*((line, NAME) for line in names), (title, TYPE), *((line, SMALL) for line in details)]


def box_for(caption: Caption, inputs: list[str], outputs: list[str], marks: list[str]) -> Box:
    """Make the box for a caption between its ports, with room for the marks on its wires."""
    middle = max(font.width(line) for line, font in caption)
    width = SMALL.width(*inputs) + middle + SMALL.width(*outputs) + 6 * PAD
    rows = max(len(inputs), len(outputs), math.ceil((LINE * len(caption) + 2 * PAD) / PITCH))
    return Box(width, rows * PITCH, inputs, outputs, right_margin=SMALL.width(*marks) + PAD)


def width_mark(signal: Signal | None) -> str:
    """Write the size of a signal that has several channels, to stand beside its wire."""
    return (
        "\N{MULTIPLICATION SIGN}".join(map(str, signal.shape)) if signal and signal.size > 1 else ""
    )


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
    if isinstance(given.get("columns"), str):  # which tells two players of one log apart
        parts.append(given["columns"])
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
