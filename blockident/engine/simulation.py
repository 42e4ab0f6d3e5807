"""Running a diagram or a single block: all at once, frame by frame, or sample by sample."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from blockident.blocks.block import Block
from blockident.blocks.boundary import Inport
from blockident.data.files import PathLike, as_path
from blockident.diagrams.diagram import Diagram, End
from blockident.diagrams.edits import with_changes
from blockident.diagrams.file import from_document
from blockident.engine import checkpoints
from blockident.engine.inputs import (
    as_arrays,
    check_sample,
    fitted,
    frame_length,
    inports_of,
    refuse_row_vectors,
    wrap,
)
from blockident.engine.machine import Progress
from blockident.engine.recorder import as_list
from blockident.engine.result import Result, Sample
from blockident.engine.run import Options, Run
from blockident.engine.states import misfits, restore, state_of
from blockident.errors import refuse, shown


class Simulation:
    """A diagram, or one block, with its state: it goes on from where it stopped.

    seed: picks the noise. The default is the diagram's.
    record: the signals to keep, besides those wired to sinks. The default is every output but
        those that grow as the square of the parameter count, such as `covariance`. `step` gives
        those too, so it is faster with a `record` where there are many parameters.
    decimation: keep every nth sample.
    dt: the sample time of a single block, 1 by default. A diagram has its own.
    compiled: with False the kernels run as plain Python, where a debugger can step into them.
    chunk: how many samples of noise and data are prepared at a time. Results do not depend on it.
    """

    def __init__(
        self,
        system: Diagram | Block,
        *,
        seed: int | None = None,
        record: Iterable[End] | End | None = None,
        decimation: int = 1,
        dt: float | None = None,
        compiled: bool = True,
        chunk: int | None = None,
    ) -> None:
        options = Options(seed=seed, decimation=decimation, chunk=chunk, compiled=compiled)
        self._begin(*_as_diagram(system, dt), as_list(record), options)

    def _begin(
        self, diagram: Diagram, solo: str | None, record: list[End] | None, options: Options
    ) -> None:
        self.diagram, self._solo, self._record, self._options = diagram, solo, record, options
        self._inports = inports_of(diagram)
        self._run: Run | None = None
        if all(inport.shape is not None for inport in self._inports.values()):
            self._ready({}, {})

    @property
    def tick(self) -> int:
        """How many samples have been run."""
        return self._run.machine.tick if self._run else 0

    def step(self, /, **inputs: Any) -> Sample:
        """Run one sample, given a value for each input. Returns every signal's new value."""
        if (run := self._run) and inputs.keys() == run.inports.keys():
            cells = run.machine.memory.cells
            for name, value in inputs.items():  # the usual cases, without the cost of checking
                place = run.inports[name]
                size = place.stop - place.start
                if isinstance(value, float) and size == 1:
                    cells[place.start] = value
                elif type(value) is np.ndarray and value.shape == (size,) and value.dtype == float:
                    cells[place] = value
                else:
                    break
            else:
                return run.step()
        values = as_arrays(inputs, self._inports)
        run = self._ready(inputs, {name: value.shape for name, value in values.items()})
        for name, value in values.items():
            run.machine.memory.cells[run.inports[name]] = value.ravel()
        return run.step()

    def set(self, name: End | None = None, /, **changes: Any) -> None:
        """Change parameters of a block between steps, keeping all state. `rig/pid` is a path."""
        path = str(self._solo if name is None else name)
        diagram = with_changes(self.diagram, path, changes)
        if old := self._run:
            new = Run(diagram, self._solo, self._record, self._options)
            state = state_of(old.machine.memory)
            if _structure(old) != _structure(new) or misfits(new.machine.memory, state):
                problem = "that would change its ports, shapes, states, rate or feedthrough."
                raise refuse(path, f"{problem} Start a new Simulation instead.")
            old.machine.check_data(0)
            restore(new.machine.memory, state)
            new.machine.seek(old.machine.tick, old.machine.tape.position())
            self._run = new
        self.diagram = diagram

    def save(self, path: PathLike) -> None:
        """Write a checkpoint, from which `load` goes on bit for bit. The name ends in .npz."""
        about: dict[str, Any] = {
            "solo": self._solo,
            "dt": self.diagram.dt,
            "tick": self.tick,
            "tape": None,
            "record": None if self._record is None else list(map(str, self._record)),
            "options": self._options.model_dump(exclude_none=True),
            "inports": {name: inport.given() for name, inport in self._inports.items()},
        }
        state = {}
        if run := self._run:
            run.machine.check_data(0)
            about["options"] |= {"seed": run.seed, "chunk": run.machine.tape.length}
            about["tape"], state = run.machine.tape.position(), state_of(run.machine.memory)
        checkpoints.write(path, self.diagram, about, state)

    @staticmethod
    def load(path: PathLike, system: Diagram | Block | None = None) -> "Simulation":
        """Go on from a checkpoint. `system` is needed if it has blocks that are not registered."""
        with checkpoints.opened(path) as (about, state):
            if system is not None:
                dt = about["dt"] if isinstance(system, Block) else None
                diagram, _ = _as_diagram(system, dt)
                checkpoints.check_match(path, about, diagram)
            elif about["diagram"]:
                diagram = from_document(about["diagram"], as_path(path).parent)
            else:
                raise refuse(str(path), "its diagram has blocks of your own. Pass the diagram too.")
            for name, given in about["inports"].items():
                diagram.replace(name, Inport(**given))
            live = Simulation.__new__(Simulation)
            live._begin(diagram, about["solo"], about["record"], Options(**about["options"]))
            if live._run and about["tape"]:
                restore(live._run.machine.memory, state)
                live._run.machine.seek(about["tick"], about["tape"])
            return live

    def advance(
        self,
        inputs: Mapping[str, Any] | None = None,
        steps: int | None = None,
        progress: Progress | None = None,
    ) -> Result:
        """Run a frame of samples, and return the result of that frame.

        inputs: a row per sample for each input.
        steps: by default as many as the inputs have, or the diagram's `steps`, or the stored data.
        progress: called now and then with the samples done and their total.
        """
        given = {} if inputs is None else inputs
        frames = as_arrays(given, self._inports)
        rows, steps = frame_length(frames), Options(steps=steps, progress=progress).steps
        if rows and steps and steps > rows:
            raise refuse(
                "steps", f"is {steps:,}, but the inputs have {rows:,} rows. Ask for fewer."
            )
        if self._run is None:
            refuse_row_vectors(frames)
        run = self._ready(given, {name: frame.shape[1:] for name, frame in frames.items()})
        return run.advance(frames, steps or rows or run.natural_length(), progress)

    def _ready(self, data: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> Run:
        """The run, which is built as soon as the shapes of the inputs are known."""
        if self._run is None:
            diagram = self.diagram.copy()
            for name, shape in shapes.items():
                diagram.replace(name, fitted(self._inports[name], data[name], shape))
            self._run = Run(diagram, self._solo, self._record, self._options)
            self.diagram, self._inports = diagram, inports_of(diagram)
        for name, shape in shapes.items():
            check_sample(name, shape, self._run.names.signals[self._run.names[name]])
        return self._run


def simulate(
    system: Diagram | Block,
    steps: int | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    seed: int | None = None,
    record: Iterable[End] | End | None = None,
    decimation: int = 1,
    dt: float | None = None,
    progress: Progress | None = None,
    compiled: bool = True,
    chunk: int | None = None,
) -> Result:
    """Run a diagram, or one block, from its initial state. `Simulation` explains the options."""
    simulation = Simulation(
        system,
        seed=seed,
        record=record,
        decimation=decimation,
        dt=dt,
        compiled=compiled,
        chunk=chunk,
    )
    return simulation.advance(inputs, steps, progress)


def _structure(run: Run) -> tuple[object, ...]:
    plan = run.machine.memory.plan
    ports = [
        (task.block, task.reads, task.writes) for task in plan.tasks if task.reads or task.writes
    ]
    return plan.signals, plan.periods, ports, run.machine.tape.length


def _as_diagram(system: object, dt: float | None) -> tuple[Diagram, str | None]:
    if isinstance(system, Block):
        return wrap(system, 1.0 if dt is None else dt)
    if not isinstance(system, Diagram):
        raise refuse("", f"only a Diagram or a block, such as RLS(), can run; got {shown(system)}.")
    if dt is not None:
        raise refuse("dt", "is for a single block. A diagram has its own: Diagram(dt=...).")
    return system.copy(), None
