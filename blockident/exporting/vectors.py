"""The test vectors of an export: their inputs, the engine's outputs, and the test program."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.boundary import Inport
from blockident.compiler.c_text import literal
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.result import Result
from blockident.engine.run import Run, RunOptions
from blockident.errors import RunError
from blockident.exporting.c_model import CModel, outputs_of
from blockident.exporting.texts import render

MADE_UP_STEPS = 1000
MAX_VALUES = 100_000  # so that the test program fits a microcontroller's flash
# Of each output's largest value, where a maths library or NumPy may round otherwise.
DOUBLE_TOLERANCE, SINGLE_TOLERANCE = 1e-9, 1e-3


class Outcome(NamedTuple):
    result: Result
    stop: RunError | None  # if a block ended the run early


def made_up_inputs(plan: Plan, steps: int) -> dict[str, Floats]:
    """Give each Inport white noise. A reset gets one pulse, and an enable or a flag one pause."""
    random, inputs = np.random.default_rng(0), {}
    gates = {gate.block for gate in plan.gates.values()}
    wires = plan.sources.items()
    resets = {source.block for to, source in wires if to.port == "reset"}
    enables = {source.block for to, source in wires if to.port == "enable" or to.block in gates}
    for name in plan.blocks_of(Inport):
        signal = plan.signals[Terminal(name, "y")]
        values = inputs[name] = np.zeros((steps, *signal.shape))
        if name in resets:
            values[steps // 2] = 1
        elif name in enables or signal.kind == "boolean":
            values[: steps // 5] = values[steps // 4 :] = 1
        else:
            values[...] = random.standard_normal(values.shape).round(3)
    return inputs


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


def run(
    kind: type[Run],
    diagram: Diagram,
    plan: Plan,
    inputs: Mapping[str, Floats],
    steps: int,
    with_stderr: bool = False,
) -> Outcome:
    """Run a diagram as far as it goes, and record its outputs and its estimates."""
    wanted = list(outputs_of(plan).values())
    for estimate, others in estimates_of(plan).items():
        wanted += [estimate, *(o for role, o in others.items() if with_stderr or role != "stderr")]
    engine = kind(diagram, None, [*map(str, wanted)], RunOptions(), plan)
    try:
        return Outcome(engine.advance(inputs, steps, None), None)
    except RunError as error:
        if not error.result.steps:
            raise
        return Outcome(error.result, error)


def samples_kept(model: CModel, result: Result) -> int:
    width = sum(port.signal.size for port in [*model.inputs, *model.outputs])
    return min(result.steps, max(MAX_VALUES // width, 1))


def test_program(model: CModel, result: Result, inputs: Mapping[str, Floats]) -> dict[str, str]:
    """Write the test program and its vectors, and return them by the names of their files."""
    steps = samples_kept(model, result)

    def rows(signals: list[Any]) -> list[str]:
        columns = [values[:steps].reshape(steps, -1) for values in signals]
        table = np.hstack(columns or [np.zeros((steps, 1))], dtype=float).tolist()
        return [f"{{{', '.join(literal(x, model.single) for x in row)}}}," for row in table]

    tolerance = SINGLE_TOLERANCE if model.single else DOUBLE_TOLERANCE
    facts = {
        "model": model,
        "steps": steps,
        "inputs": rows([inputs[port.name] for port in model.inputs]),
        "outputs": rows([result.values_at(port.source, range(steps)) for port in model.outputs]),
        "tolerance": 0.0 if model.is_exact else tolerance,
    }
    return {f"{model.name}_{file}": render(file, **facts) for file in ("test.c", "vectors.h")}
