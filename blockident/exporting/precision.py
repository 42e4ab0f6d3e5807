"""Running a diagram in float as the exported C will, and comparing that with double."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.compiler import machine_code, specialising
from blockident.compiler.arguments import KernelCall
from blockident.data.time.sample_time import tick_length
from blockident.diagrams.wires import Terminal
from blockident.engine.compiled_program import CompiledProgram, Series
from blockident.engine.program import Program
from blockident.engine.result import Result
from blockident.engine.run import Run
from blockident.errors import counted, listing
from blockident.exporting.c_model import CModel
from blockident.exporting.vectors import Outcome, estimates_of

NOTICEABLE = 0.01  # of an output's largest value
SHARP_TICKS = 2**23 // 100  # after which the time in float is out by a hundredth of a tick
CURE = "Export in double, take offsets out of the signals, or sample more slowly."


class SinglePrecisionProgram(CompiledProgram):
    """A program that gives the bits of exported C in float. Users' kernels are translated too."""

    def _is_foreign(self, call: KernelCall) -> bool:
        return False

    def _find_specialised(self, series: Series) -> int:
        calls, first = self.calls[series.numbers.start : series.numbers.stop], series.numbers.start
        routine = specialising.specialised(calls, first, self._buffers, single=True)
        return machine_code.compiled_in_single_precision(routine)


class SinglePrecisionRun(Run):
    def _program(self, calls: list[KernelCall]) -> Program:
        return SinglePrecisionProgram(calls, self.memory)


class Departure(NamedTuple):
    """How far an estimator's parameters in float are from those in double.

    largest: the largest difference in any parameter, at any sample where both are valid.
    in_stderr: the same in standard errors. It is NaN if the estimator has none.
    last_in_stderr: that at the last of those samples.
    disagreements: the number of samples at which only one of the two is valid.
    fails: whether float ends over a standard error away, or is not valid at the end as double is.
    """

    largest: float
    in_stderr: float
    last_in_stderr: float
    disagreements: int
    fails: bool

    def __str__(self) -> str:
        text = f"a parameter differs by at most {self.largest:.2g}"
        if np.isnan(self.largest):
            text = "there is no sample at which both are valid"
        elif not np.isnan(self.in_stderr):
            last = f"and {self.last_in_stderr:.2g} at the end"
            text = f"at most {self.in_stderr:.2g} standard errors, {last}; {text}"
        if self.disagreements:
            text += f"; only one of the two is valid at {counted(self.disagreements, 'sample')}"
        return text


class Comparison(NamedTuple):
    estimators: dict[str, Departure]
    outputs: dict[str, float]
    notes: list[str]


def compare(model: CModel, single: Outcome, double: Outcome) -> Comparison:
    runs = single.result, double.result
    estimators = {
        e.block: _departure(*runs, e, more) for e, more in estimates_of(model.plan).items()
    }
    outputs = {port.name: _relative_gap(*runs, port.source) for port in model.outputs}
    return Comparison(estimators, outputs, list(_notes(model, estimators, outputs, single, double)))


def _notes(
    model: CModel, estimators: dict[str, Departure], outputs: dict[str, float], *runs: Outcome
) -> Iterator[str]:
    if runs[0].result.steps < runs[1].result.steps:
        yield f"In float the run stops sooner. {runs[0].stop}"
    # An estimator's own outputs are judged by its standard errors, as they may jump at its start.
    others = (p.name for p in model.outputs if p.source.block not in estimators)
    lost = [name for name, departure in estimators.items() if departure.fails]
    if lost := lost + [name for name in others if outputs[name] > NOTICEABLE]:
        yield f"Float is not enough for {listing(lost)}. {CURE}"
    if model.timed_blocks:
        blocks = listing(model.timed_blocks)
        limit = (
            f"{SHARP_TICKS * tick_length(model.plan.dt):,.0f} {'s' if model.plan.dt else 'samples'}"
        )
        yield (
            f"The time, which {blocks} must know, grows coarse in float after about {limit}. "
            "For a periodic signal that runs for longer, use a PRBS or an Inport."
        )


def _departure(
    single: Result, double: Result, estimate: Terminal, others: dict[str, Terminal]
) -> Departure:
    """Compare two runs over the samples that both reached."""
    rows = min(len(single[estimate]), len(double[estimate]))
    in_single, in_double = (_is_valid(run, others.get("valid"), rows) for run in (single, double))
    kept = np.flatnonzero(in_single & in_double)
    with np.errstate(all="ignore"):
        gaps = np.abs(single[estimate][kept] - double[estimate][kept])
        gaps[np.isnan(gaps)] = np.inf
        ratios = gaps / (double[others["stderr"]][kept] if "stderr" in others else np.nan)
    last, disagreements = _largest(ratios[-1:]), int((in_single != in_double).sum())
    fails = bool(last > 1 or (in_double[-1] and not in_single[-1]))
    return Departure(_largest(gaps), _largest(ratios), last, disagreements, fails)


def _relative_gap(single: Result, double: Result, signal: Terminal) -> float:
    """Give the largest difference in any channel, over that channel's largest value."""
    rows = min(len(single[signal]), len(double[signal]))
    found, wanted = (run[signal][:rows].reshape(rows, -1).astype(float) for run in (single, double))
    known = np.isfinite(wanted)
    with np.errstate(all="ignore"):
        gaps = np.where(known, np.nan_to_num(np.abs(found - wanted), nan=np.inf), 0).max(axis=0)
        sizes = np.where(known, np.abs(wanted), 0).max(axis=0)
        return float(np.where(gaps > 0, gaps / sizes, 0).max())


def _is_valid(result: Result, valid: Terminal | None, rows: int) -> Any:
    flags = result[valid][:rows] if valid else np.ones(rows, dtype=bool)
    return flags.all(axis=tuple(range(1, flags.ndim)))


def _largest(values: Floats) -> float:
    return float(np.fmax.reduce(values, axis=None, initial=np.nan))
