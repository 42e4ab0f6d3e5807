"""Exporting a diagram: checking that it can be, making the files, and writing them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blockident.blocks.contract.block import Block, Drain, Feed
from blockident.blocks.contract.boundary import Inport, Outport
from blockident.blocks.contract.kernels import is_python
from blockident.compiler.c_text import identifier
from blockident.data.files import PathLike, as_path
from blockident.data.writing import Destination
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.graph import Steps
from blockident.diagrams.plan import Plan
from blockident.engine import input_data
from blockident.engine.run import Run
from blockident.errors import Fault, InputError, listing, refuse, shown
from blockident.exporting import fmu, precision, vectors
from blockident.exporting.c_model import CModel
from blockident.exporting.precision import Departure
from blockident.exporting.texts import MARK, render
from blockident.settings import Settings

MAX_NAME = 30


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
    output_departures: for float, how far each Outport departs from double, over its largest value.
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
    output_departures: dict[str, float]
    notes: list[str]

    def __repr__(self) -> str:
        lines = [
            f"Wrote {listing(self.files)}.",
            f"The state takes about {self.state_bytes:,} bytes.",
        ]
        if found := self.output_departures:
            worst = max(found, key=found.__getitem__)
            lines += [
                "Float against double:",
                *(f"  {n}: {d}." for n, d in self.departures.items()),
            ]
            lines += [
                f"  The outputs differ by at most {found[worst]:.2g} of their size, at {worst}."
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
        cure = "Put a block in one, between Inports and Outports, or read a file with Diagram.load."
        raise refuse("", f"only a Diagram can be exported; got {shown(diagram)}. {cure}")
    if out.suffix.lower() in (".c", ".h"):
        raise refuse(str(out), "the C comes as several files. Name a folder for them.")
    name, single = _name(options.name, diagram.file or out.absolute()), options.float32
    diagram, plan, frames, count = _settled(diagram, inputs, options.steps)
    if faults := list(_unexportable(plan)):
        raise InputError(*faults)
    model = CModel(plan, name, single)
    result = double = vectors.run(Run, diagram, plan, frames, count, with_stderr=single)
    notes, comparison = list(_notes(model, double)), precision.Comparison({}, {}, [])
    if single:
        result = vectors.run(precision.SinglePrecisionRun, diagram, plan, frames, count)
        comparison = precision.compare(model, result, double)
        notes += comparison.notes
        if inputs is None and model.inputs:
            notes.append(
                "That is for white noise. Give inputs= (--log) to judge it on your own data."
            )
    texts = {f"{name}.{end}": render(f"model.{end}", model=model) for end in "hc"}
    if out.suffix.lower() == ".fmu":
        files = {out: fmu.fmu_of(model, texts)}
        if not fmu.can_compile():
            notes.append(f"It has sources alone, as the compiler {fmu.compiler()[0]} is not found.")
        _prepare_folder(out.parent, [])
    else:
        if (kept := vectors.samples_kept(model, result.result)) < result.result.steps:
            notes.append(f"The test vectors hold only the first {kept:,} samples.")
        texts |= vectors.test_program(model, result.result, frames)
        files = {out / file: text.encode() for file, text in texts.items()}
        _prepare_folder(out, list(files))
    with ExitStack() as drafts:  # so that no file is replaced until all are written
        destinations = [Destination(file, None, diagram.protected_files()) for file in files]
        for destination, content in zip(destinations, files.values(), strict=True):
            (draft := drafts.enter_context(destination.open())).write(content)
            draft.flush()
    return Export(
        name=name,
        files=list(files),
        state_bytes=model.state_bytes,
        departures=comparison.estimators,
        output_departures=comparison.outputs,
        notes=notes,
    )


def _notes(model: CModel, outcome: vectors.Outcome) -> Iterator[str]:
    """Yield what a user should know of an export in either precision."""
    if renamed := [
        f"{p.name} is {p.field}" for p in model.inputs + model.outputs if p.name != p.field
    ]:
        yield f"In C, {listing(renamed)}."
    if blocks := model.blocks_that_stop_at_gaps():
        yield f"If NaN reaches {listing(blocks)}, that is a fault. A FillGaps in front prevents it."
    if outcome.stop:
        yield f"On these inputs the run stops early. {outcome.stop}"
    for estimate, others in vectors.estimates_of(model.plan).items():
        if "valid" in others and not outcome.result[others["valid"]].any():
            yield f"On these inputs {estimate.block} is never valid, so they test little of it."


def _name(given: str | None, file: Path) -> str:
    name = identifier((file.stem if given is None else given)[:MAX_NAME])
    if given is not None and given != name:
        rule = f"must be a name in C of at most {MAX_NAME} characters, and not a keyword"
        raise refuse("name", f"{rule}; got {shown(given)}. Try {name}.")
    return name


def _unexportable(plan: Plan) -> Iterator[Fault]:
    for name, block in plan.blocks.items():
        if problem := _obstacle(block):
            yield Fault(name, f"{type(block).__name__} cannot be exported, as {problem}")
    if not plan.blocks_of(Outport):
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
    given, time, _ = input_data.align_inputs(inputs, diagram, diagram.dt, None)
    frames = input_data.as_arrays(given, diagram.blocks_of(Inport))
    count = input_data.steps_of(frames, steps) or vectors.MADE_UP_STEPS
    input_data.refuse_row_vectors(frames)
    shapes = {name: frame.shape[1:] for name, frame in frames.items()}
    diagram = input_data.with_shapes(diagram, given, shapes)
    input_data.check_frames(plan := diagram.check(time), shapes, time)
    return diagram, plan, frames, count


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
