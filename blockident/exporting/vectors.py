"""Running a diagram in the engine, for an export's test vectors and its report on float."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.boundary import Inport
from blockident.compiler import machine_code, routines
from blockident.compiler.arguments import KernelCall
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.compiled_program import CompiledProgram, Series
from blockident.engine.program import Program
from blockident.engine.result import Result
from blockident.engine.run import Run, RunOptions
from blockident.errors import RunError, counted

MADE_UP_STEPS = 1000
SWITCHING_STEPS = 100  # for which a made-up boolean input keeps its value


class SinglePrecisionProgram(CompiledProgram):
    """A program that gives the bits of exported C in float. Users' kernels are translated too."""

    def _is_foreign(self, call: KernelCall) -> bool:
        return False

    def _find_specialised(self, series: Series) -> int:
        calls, first = self.calls[series.numbers.start : series.numbers.stop], series.numbers.start
        routine = routines.specialised(calls, first, self._buffers, single=True)
        return machine_code.compiled_in_single_precision(routine)


class SinglePrecisionRun(Run):
    def _program(self, calls: list[KernelCall]) -> Program:
        return SinglePrecisionProgram(calls, self.memory)


def made_up_inputs(plan: Plan, steps: int) -> dict[str, Floats]:
    """Give each Inport white noise, or long spells of true and false if it is boolean."""
    random, inputs = np.random.default_rng(0), {}
    for name in plan.blocks_of(Inport):
        signal = plan.signals[Terminal(name, "y")]
        if signal.kind == "boolean":
            spells = random.random((steps // SWITCHING_STEPS + 1, *signal.shape)) < 0.7
            inputs[name] = np.repeat(spells, SWITCHING_STEPS, axis=0)[:steps].astype(float)
        else:
            inputs[name] = random.standard_normal((steps, *signal.shape)).round(3)
    return inputs


def run_to_the_end(
    diagram: Diagram,
    plan: Plan,
    record: list[Any],
    inputs: Mapping[str, Floats],
    steps: int,
    single: bool,
) -> tuple[Result, RunError | None]:
    """Return the result, and the error if a block stopped the run early."""
    run = (SinglePrecisionRun if single else Run)(diagram, None, record, RunOptions(), plan)
    try:
        return run.advance(inputs, steps, None), None
    except RunError as error:
        return error.result, error


def estimates_of(plan: Plan) -> dict[Terminal, dict[str, Terminal]]:
    """Find each estimator's parameters, and the outputs by which to judge them."""
    found = {}
    for output in plan.signals:
        if stderr := plan.port(output).stderr:
            others = {
                "stderr": Terminal(output.block, stderr),
                "valid": Terminal(output.block, "valid"),
            }
            found[output] = {role: other for role, other in others.items() if other in plan.signals}
    return found


class Departure(NamedTuple):
    """How far an estimator's parameters in float are from those in double.

    largest: the largest difference in any parameter, at any sample where both are valid.
    in_stderr: the same in standard errors. It is NaN if the estimator has none.
    last_in_stderr: that at the last of those samples.
    disagreements: the number of samples at which only one of the two is valid.
    """

    largest: float
    in_stderr: float
    last_in_stderr: float
    disagreements: int

    def __str__(self) -> str:
        if np.isnan(self.largest):
            text = "the estimate is never valid in both"
        elif np.isnan(self.in_stderr):
            text = f"a parameter differs by at most {self.largest:.2g}"
        else:
            last = f"and {self.last_in_stderr:.2g} at the end"
            text = f"at most {self.in_stderr:.2g} standard errors, {last}"
            text += f"; a parameter differs by at most {self.largest:.2g}"
        if self.disagreements:
            text += f"; only one of the two is valid at {counted(self.disagreements, 'sample')}"
        return text


def departure(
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
    disagreements = int((in_single != in_double).sum())
    return Departure(_largest(gaps), _largest(ratios), _largest(ratios[-1:]), disagreements)


def _is_valid(result: Result, valid: Terminal | None, rows: int) -> Any:
    flags = result[valid][:rows] if valid else np.ones(rows, dtype=bool)
    return flags.all(axis=tuple(range(1, flags.ndim)))


def _largest(values: Floats) -> float:
    return float(np.fmax.reduce(values, axis=None, initial=np.nan))
