"""Running a diagram or a single block: all at once, frame by frame, or sample by sample."""

from collections.abc import Iterable, Mapping
from typing import Any

from blockident.blocks.block import Block
from blockident.diagrams.diagram import Diagram, End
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
from blockident.engine.result import Result, Sample
from blockident.engine.run import Options, Run
from blockident.errors import refuse, shown


class Simulation:
    """A diagram, or one block, with its state: it goes on from where it stopped.

    seed: picks the noise. The default is the diagram's.
    record: the signals to keep, besides those wired to sinks. The default is every output but
        those that grow as the square of the parameter count, such as `covariance`.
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
        self._options = Options(seed=seed, decimation=decimation, chunk=chunk, compiled=compiled)
        self._diagram, self._solo = _as_diagram(system, dt)
        record = (
            [record]
            if isinstance(record, End) or not isinstance(record, Iterable | None)
            else record
        )
        self._record = None if record is None else list(record)
        self._inports = inports_of(self._diagram)
        self._run: Run | None = None
        if all(inport.shape is not None for inport in self._inports.values()):
            self._ready({}, {})

    @property
    def tick(self) -> int:
        """How many samples have been run."""
        return self._run.machine.tick if self._run else 0

    def step(self, /, **inputs: Any) -> Sample:
        """Run one sample, given a value for each input. Returns every signal's new value."""
        values = as_arrays(inputs, self._inports)
        return self._ready(inputs, {name: v.shape for name, v in values.items()}).step(values)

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
            diagram = self._diagram.copy()
            for name, shape in shapes.items():
                diagram.replace(name, fitted(self._inports[name], data[name], shape))
            self._run = Run(diagram, self._solo, self._record, self._options)
            self._inports = inports_of(diagram)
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


def _as_diagram(system: object, dt: float | None) -> tuple[Diagram, str | None]:
    if isinstance(system, Block):
        return wrap(system, 1.0 if dt is None else dt)
    if not isinstance(system, Diagram):
        raise refuse("", f"only a Diagram or a block, such as RLS(), can run; got {shown(system)}.")
    if dt is not None:
        raise refuse("dt", "is for a single block. A diagram has its own: Diagram(dt=...).")
    return system.copy(), None
