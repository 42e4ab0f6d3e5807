"""Exporting a diagram: checking that it can be, making the files, and writing them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from blockident.blocks.contract.block import Block, Drain, Feed
from blockident.blocks.contract.boundary import Inport, Outport
from blockident.blocks.contract.kernels import is_python
from blockident.compiler.c_text import identifier, literal
from blockident.data.files import PathLike, as_path
from blockident.data.writing import Destination
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.flatten import flatten
from blockident.diagrams.graph import Steps
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import blocks_of
from blockident.engine import input_data
from blockident.engine.result import Result
from blockident.errors import Fault, InputError, RunError, listing, refuse, shown
from blockident.exporting import fmu, vectors
from blockident.exporting.c_model import CModel, Port
from blockident.exporting.texts import MARK, render
from blockident.exporting.vectors import Departure
from blockident.settings import Settings

MAX_VECTOR_VALUES = 100_000  # so that the test program fits a microcontroller's flash
MAX_NAME = 30
# Of each output's largest value, where a maths library or NumPy may round otherwise.
TOLERANCES = {False: 1e-9, True: 1e-3}


class Options(Settings):
    name: str | None = None
    float32: bool = False
    steps: Steps | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Export:
    """What `export` has written. Printing it gives a short report.

    name: the name that the C functions and types begin with.
    files: the files that were written.
    state_bytes: about how much memory the state takes.
    departures: for float, how far each estimator departs from double, by its name. Each has the
        attributes `largest`, `in_stderr`, `last_in_stderr` and `disagreements`.
    notes: anything else that is worth knowing.

    Example:
        >>> d = bi.Diagram()
        >>> y = d.add("y", bi.Outport(), u=d.add("gain", bi.Gain(2), u=d.add("u", bi.Inport())))
        >>> [file.name for file in bi.export(d, "double_it").files]
        ['double_it.h', 'double_it.c', 'double_it_test.c', 'double_it_vectors.h']
    """

    name: str
    files: list[Path]
    state_bytes: int
    departures: dict[str, Departure]
    notes: list[str]

    def __repr__(self) -> str:
        lines = [
            f"Wrote {listing(self.files)}.",
            f"The state takes about {self.state_bytes:,} bytes.",
        ]
        if self.departures:
            lines += [
                "Float against double:",
                *(f"  {n}: {d}." for n, d in self.departures.items()),
            ]
        return "\n".join(lines + self.notes)


def export(
    diagram: Diagram,
    out: PathLike,
    *,
    name: str | None = None,
    float32: bool = False,
    inputs: Mapping[str, Any] | None = None,
    steps: int | None = None,
) -> Export:
    """Write a diagram as C99 with a test program, or as an FMU, and return a report.

    diagram: the diagram. Its Inports and Outports become the inputs and outputs.
    out: a folder for the C files, or a file whose name ends in .fmu.
    name: the name that the functions and types begin with. By default it is that of the diagram's
        file, or else that of `out`.
    float32: whether to compute in float, and report how far the estimates depart from double.
    inputs: a row per sample for each Inport, as for `simulate`. They give the Inports their shapes,
        and serve for the test vectors and that report. The default is white noise.
    steps: how many samples of them to run.

    Example:
        >>> d = bi.Diagram(dt=0.01)
        >>> u, y = d.add("u", bi.Inport()), d.add("y", bi.Inport())
        >>> est = d.add("est", bi.RecursiveARX(2, 2, forgetting=0.99), u=u, y=y)
        >>> theta = d.add("theta", bi.Outport(), u=est.parameters)
        >>> bi.export(d, "motor", float32=True).departures["est"].in_stderr < 0.01
        True
    """
    options, out = Options(name=name, float32=float32, steps=steps), as_path(out)
    if not isinstance(diagram, Diagram):
        cure = "Put a block in one, between Inports and Outports."
        raise refuse("", f"only a Diagram can be exported; got {shown(diagram)}. {cure}")
    name, single = _name(options.name, diagram.file or out.absolute()), options.float32
    if faults := list(_unexportable(diagram)):
        raise InputError(*faults)
    diagram, plan, frames, count = _settled(diagram, inputs, options.steps)
    model = CModel(plan, name, single)
    result, stop, departures = _run(diagram, model, frames, count)
    notes = [f"On these inputs the run stops early. {stop}"] if stop else []
    if lost := [block for block, found in departures.items() if found.last_in_stderr > 1]:
        cure = "Export in double, take offsets out of the signals, or sample more slowly."
        notes.append(f"In float, {listing(lost)} ends over a standard error away. {cure}")
    if departures and inputs is None and model.inputs:
        notes.append("That is for white noise. Give inputs= (--log) to judge it on your own data.")
    texts = {f"{name}.{end}": render(f"model.{end}", model=model) for end in "hc"}
    if out.suffix.lower() == ".fmu":
        files = {out: fmu.fmu_of(model, texts)}
        notes += ["It has sources alone, as no C compiler was found."] * (not fmu.compiler())
    else:
        texts |= _test_program(model, result, frames)
        files = {out / file: text.encode() for file, text in texts.items()}
        _prepare_folder(out, list(files))
    with ExitStack() as drafts:  # so that no file is replaced until all are written
        destinations = [Destination(file, None, diagram.protected_files()) for file in files]
        for destination, content in zip(destinations, files.values(), strict=True):
            (draft := drafts.enter_context(destination.open())).write(content)
            draft.flush()
    facts = {"state_bytes": model.state_bytes, "departures": departures, "notes": notes}
    return Export(name=name, files=list(files), **facts)  # type: ignore[arg-type]


def _name(given: str | None, file: Path) -> str:
    name = identifier((file.stem if given is None else given)[:MAX_NAME])
    if given is not None and given != name:
        rule = f"must be a name in C, of at most {MAX_NAME} letters, digits and underscores"
        raise refuse("name", f"{rule}; got {shown(given)}. Try {name}.")
    return name


def _unexportable(diagram: Diagram) -> Iterator[Fault]:
    for name, block in blocks_of(flatten(diagram).graph).items():
        if problem := _obstacle(block):
            yield Fault(name, f"{type(block).__name__} cannot be exported, as {problem}")
    if not diagram.blocks_of(Outport):
        yield Fault(
            "", "the diagram has no Outport. Wire one to each signal that the code is to give."
        )


def _obstacle(block: Block) -> str | None:
    if isinstance(block, Feed) and not block.generator():
        return (
            "its samples come from Python. Put an Inport in its place, or a PRBS for a test signal."
        )
    if isinstance(block, Drain):
        return "its samples go to Python. Put an Outport in its place."
    if any(map(is_python, block.kernels())):
        return "it runs ordinary Python. Make it a compiled block, or feed its output to an Inport."
    return None


def _settled(
    diagram: Diagram, inputs: Mapping[str, Any] | None, steps: int | None
) -> tuple[Diagram, Plan, dict[str, Any], int]:
    """Return the diagram with its Inports shaped, its plan, the rows of inputs and their number."""
    if inputs is None:
        plan, count = diagram.check(), steps or vectors.MADE_UP_STEPS
        return diagram, plan, vectors.made_up_inputs(plan, count), count
    diagram, inports = diagram.copy(), diagram.blocks_of(Inport)
    given, time, _ = input_data.align_inputs(inputs, diagram, diagram.dt, None)
    frames = input_data.as_arrays(given, inports)
    count = input_data.steps_of(frames, steps) or vectors.MADE_UP_STEPS
    input_data.refuse_row_vectors(frames)
    for name, frame in frames.items():
        diagram.replace(name, input_data.shaped_by(inports[name], given[name], frame.shape[1:]))
    plan = diagram.check(time)
    input_data.check_frames(plan, {name: frame.shape[1:] for name, frame in frames.items()}, time)
    return diagram, plan, frames, count


def _run(
    diagram: Diagram, model: CModel, frames: dict[str, Any], steps: int
) -> tuple[Result, RunError | None, dict[str, Departure]]:
    """Run the diagram in the model's precision, and compare float with double."""
    plan, record = model.plan, [str(port.source) for port in model.outputs]
    estimates = vectors.estimates_of(plan) if model.single else {}
    record += [str(o) for e, others in estimates.items() for o in (e, others.get("valid", e))]
    result, stop = vectors.run_to_the_end(diagram, plan, record, frames, steps, model.single)
    if stop and not result.steps:
        raise stop
    if not estimates:
        return result, stop, {}
    record += [str(others["stderr"]) for others in estimates.values() if "stderr" in others]
    double, _ = vectors.run_to_the_end(diagram, plan, record, frames, steps, False)
    return (
        result,
        stop,
        {e.block: vectors.departure(result, double, e, o) for e, o in estimates.items()},
    )


def _test_program(model: CModel, result: Result, frames: dict[str, Any]) -> dict[str, str]:
    width = sum(port.signal.size for port in [*model.inputs, *model.outputs])
    steps = min(result.steps, max(MAX_VECTOR_VALUES // width, 1))

    def rows(ports: list[Port], values_of: Any) -> list[str]:
        columns = [np.reshape(values_of(port)[:steps], (steps, -1)) for port in ports]
        table = np.hstack(columns or [np.zeros((steps, 1))], dtype=float).tolist()
        return [f"{{{', '.join(literal(x, model.single) for x in row)}}}," for row in table]

    facts = {
        "model": model,
        "steps": steps,
        "inputs": rows(model.inputs, lambda port: frames[port.name]),
        "outputs": rows(model.outputs, lambda port: result.values_at(port.source, range(steps))),
        "tolerance": 0.0 if model.is_exact else TOLERANCES[model.single],
    }
    return {f"{model.name}_{file}": render(file, **facts) for file in ("test.c", "vectors.h")}


def _prepare_folder(folder: Path, files: list[Path]) -> None:
    """Make the folder, and refuse to replace any file in it that is not an earlier export."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in filter(Path.is_file, files):
            with file.open("rb") as opened:
                if MARK.encode() not in opened.readline(200):
                    raise refuse(
                        str(file), "is not an earlier export. Move it, or use another folder."
                    )
    except OSError as error:
        problem = f"cannot be used as a folder: {error.strerror or error}."
        raise refuse(str(folder), f"{problem} Choose another place.") from None
