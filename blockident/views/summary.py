"""The end of a run in words and numbers."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.sinks import Display
from blockident.engine.result import Result, check_result
from blockident.errors import counted, printable

UNDETERMINED = "The data do not determine every parameter: too few rows, or too little excitation."
HELD = "Forgetting is being held back, as the latest data do not excite every parameter."


def summary(result: Result) -> str:
    """Return each estimator's final parameters and standard errors, and each Display's value.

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
    check_result(result)
    parts = [counted(result.steps, "sample") + _spacing(result)]
    for name, estimator in result.blocks(Estimator).items():
        title = f"{name} ({type(estimator).__name__})"
        parts.append("\n".join([title, *_estimates(result, name, estimator)]))
    for name in result.blocks(Display):
        values = (f"{v:.6g}" if isinstance(v, float) else str(v) for v in _cells(result, name))
        parts.append("\n".join([name, *table(list(zip(result.labels(name), values, strict=True)))]))
    return printable("\n\n".join(parts))


def _spacing(result: Result) -> str:
    if result.dt is None:
        return ", with no sample time"
    taken = result.dt_source and result.diagram and result.diagram.dt is None
    return f", {result.dt:g} s apart" + (f", from {result.dt_source}" if taken else "")


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out indented lines, with the first column to the left and the others to the right."""
    rows = [["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows)
    return [f"  {line}".rstrip() for line in lines]


def _cells(result: Result, name: str) -> list[float]:
    return list(np.ravel(result.final(name)).tolist())


def _estimates(result: Result, name: str, estimator: Estimator) -> Iterator[str]:
    # A stored result lacks any output that the estimator has gained since.
    ports = (port for port in estimator.outputs if f"{name}.{port}" in result.names.aliases)
    finals = {
        port: _cells(result, f"{name}.{port}")
        for port in ports
        if result.has_final(f"{name}.{port}")
    }
    columns = [
        ["parameter", *result.labels(f"{name}.parameters")],
        ["estimate", *(f"{value:#.6g}" for value in finals["parameters"])],
    ]
    if "stderr" in finals:
        errors = (f"{e:.3g}" if math.isfinite(e) else "unknown" for e in finals["stderr"])
        columns.append(["standard error", *errors])
    yield from table(list(zip(*columns, strict=True)))
    used = int(min(finals["samples"]))
    total = len(range(0, result.first + result.steps, result.signal(f"{name}.samples").period))
    if used < total:
        yield f"  From {used:,} of {total:,} samples. The others had a gap, or no past yet."
    if not all(finals.get("valid", [])):
        yield f"  {UNDETERMINED}"
    if any(finals.get("held", [])):
        yield f"  {HELD}"
