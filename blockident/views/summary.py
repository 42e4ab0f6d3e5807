"""The end of a run in words and numbers."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from blockident.analysis.models.online import check_run
from blockident.analysis.validation.bias import bias_warning
from blockident.analysis.validation.online import on_bounds
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.physical.derived import Derived
from blockident.blocks.physical.state_filter import StateFilter
from blockident.blocks.sinks import Display
from blockident.engine.result import Result
from blockident.errors import UnknownName, counted, printable
from blockident.views.pages import render
from blockident.views.skipped import skipped_samples

NOT_VALID = (
    "Either the data do not determine every parameter (too few rows, or too little excitation), "
    "or the estimate has not settled yet."
)
SURPRISED = (
    "The latest readings of {} are further off than the filter expects, so its error bars are too "
    "narrow. Raise the noise or the process noise, or mend the model."
)
UNREAD = "There was no reading of {}."
HELD = "Forgetting is being held back, as the latest data do not excite every parameter."


class Section(NamedTuple):
    title: str
    rows: list[list[str]]
    notes: list[str]
    has_header: bool = True

    def as_text(self) -> str:
        return "\n".join([self.title, *table(self.rows), *(f"  {note}" for note in self.notes)])


class Summary(str):
    """Text that a prompt shows as it prints, and that a notebook shows as tables."""

    headline: str
    sections: list[Section]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return render("summary.html", False, headline=self.headline, sections=self.sections)


def summary(result: Result) -> str:
    """Return each estimator's final parameters and standard errors, and each Display's value.

    The text is a str, which a notebook shows as tables.

    result: the run to describe.

    Example:
        >>> u = np.random.default_rng(0).normal(size=100)
        >>> y = bi.simulate(bi.ARX([1, -0.8], [0, 2], noise=False), inputs={"u": u})["y"]
        >>> print(bi.summary(bi.simulate(bi.RecursiveARX(1, 1), inputs={"u": u, "y": y})))
        100 samples, with no sample time
        ...
          parameter   estimate  standard error
          a1         -0.800000  ...
          b1           2.00000  ...
    """
    check_run(result)
    headline = counted(result.steps, "sample") + _spacing(result)
    sections = [_estimates(result, *named) for named in result.blocks(Estimator).items()]
    sections += [_filtered(result, *named) for named in result.blocks(StateFilter).items()]
    sections += [_derived(result, name) for name in result.blocks(Derived)]
    sections += [_display(result, name) for name in result.blocks(Display)]
    text = Summary(printable("\n\n".join([headline, *map(Section.as_text, sections)])))
    text.headline, text.sections = headline, sections
    return text


def _spacing(result: Result) -> str:
    if result.dt is None:
        return ", with no sample time"
    taken = result.dt_source and result.diagram and result.diagram.dt is None
    return f", {result.dt:g} s apart" + (f", from {result.dt_source}" if taken else "")


def table(rows: Sequence[Sequence[str]], words: int = 1) -> list[str]:
    """Lay out indented lines, with the first columns, of `words`, to the left."""
    rows = [["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = [str.ljust] * words + [str.rjust] * len(widths)
    lines = ("  ".join(map(operator.call, aligned, row, widths)) for row in rows)
    return [f"  {line}".rstrip() for line in lines]


def _cells(result: Result, name: str) -> list[float]:
    return list(np.ravel(result.final(name)).tolist())


def _display(result: Result, name: str) -> Section:
    values = (f"{v:.6g}" if isinstance(v, float) else str(v) for v in _cells(result, name))
    rows = [list(row) for row in zip(result.labels(name), values, strict=True)]
    return Section(name, rows, [], has_header=False)


def _estimates(result: Result, name: str, estimator: Estimator) -> Section:
    labels, bounded = result.labels(f"{name}.parameters"), on_bounds(result, name, estimator)
    notes = [*_notes(result, name, estimator), *bounded.notes()]
    columns = [
        ["parameter", *labels],
        ["estimate", *(f"{value:#.6g}" for value in _cells(result, f"{name}.parameters"))],
    ]
    if _has(result, stderr := f"{name}.stderr"):
        try:
            errors = list(map(_error_in_words, _cells(result, stderr)))
            for label in bounded.fixed:
                errors[labels.index(label)] = "fixed"
            columns.append(["standard error", *errors])
        except UnknownName:
            notes.append(f"To see standard errors, run with record=[{result.names[stderr]!r}].")
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Section(f"{name} ({type(estimator).__name__})", rows, notes)


def _rows(result: Result, values: str, stderr: str) -> list[list[str]]:
    cells = zip(result.labels(values), _cells(result, values), _cells(result, stderr), strict=True)
    return [[label, f"{value:#.6g}", _error_in_words(error)] for label, value, error in cells]


def _error_in_words(error: float) -> str:
    return f"{error:.3g}" if math.isfinite(error) else "unknown"


def _filtered(result: Result, name: str, block: StateFilter) -> Section:
    rows = [["", "estimate", "standard error"]]
    for values, stderr in ("parameters", "stderr"), ("states", "state_stderr"):
        if values in block.outputs:
            rows += _rows(result, f"{name}.{values}", f"{name}.{stderr}")
    sensors = block.sensor_names(result.signal(f"{name}.{block.sensor_ports[0]}"))
    states = zip(
        sensors, _cells(result, f"{name}.samples"), _cells(result, f"{name}.valid"), strict=True
    )
    notes = [
        (SURPRISED if count else UNREAD).format(own) for own, count, valid in states if not valid
    ]
    return Section(f"{name} ({type(block).__name__})", rows, notes)


def _derived(result: Result, name: str) -> Section:
    rows = _rows(result, f"{name}.y", f"{name}.stderr")
    return Section(f"{name} (Derived)", [["quantity", "estimate", "standard error"], *rows], [])


def _notes(result: Result, name: str, estimator: Estimator) -> Iterator[str]:
    if skipped := skipped_samples(result, name, estimator):
        yield skipped
    if _has(result, valid := f"{name}.valid") and not all(_cells(result, valid)):
        yield NOT_VALID
    if _has(result, held := f"{name}.held") and any(_cells(result, held)):
        yield HELD
    if warning := bias_warning(result, name):
        yield warning


def _has(result: Result, output: str) -> bool:
    # The block cannot tell: a stored result lacks any output that the estimator has gained since.
    return output in result.names.aliases
