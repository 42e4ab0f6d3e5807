"""Running a diagram or a single block: all at once, frame by frame, or sample by sample."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from blockident.blocks.block import Block
from blockident.blocks.parameters import Floats
from blockident.diagrams.diagram import Diagram, End, Seed, Settings, Steps
from blockident.engine.inputs import as_arrays, check_sample, fitted, frame_length, inports_of, wrap
from blockident.engine.machine import Machine
from blockident.engine.names import name_signals
from blockident.engine.pacing import Pace, deferred_interrupt
from blockident.engine.program import Program
from blockident.engine.recorder import Recorder, choose
from blockident.engine.result import Result, Sample
from blockident.errors import Interrupted, RunError, refuse, shown

Progress = Callable[[int, int], object]


class Options(Settings):
    steps: Steps | None = None
    seed: Seed | None = None
    decimation: Steps = 1
    chunk: Steps | None = None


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
        self._options = Options(seed=seed, decimation=decimation, chunk=chunk)
        self.diagram, self._solo = _as_diagram(system, dt)
        self.seed = self.diagram.timing.seed if self._options.seed is None else self._options.seed
        self._record = (
            None if record is None else [record] if isinstance(record, End) else [*record]
        )
        self._compiled = compiled
        self._inports = inports_of(self.diagram)
        self._machine: Machine | None = None
        if all(inport.shape is not None for inport in self._inports.values()):
            self._ready({}, {})

    @property
    def tick(self) -> int:
        """How many samples have been run."""
        return self._machine.tick if self._machine else 0

    def step(self, /, **inputs: Any) -> Sample:
        """Run one sample, given a value for each input. Returns every signal's new value."""
        values = as_arrays(inputs, self._inports)
        machine = self._ready(inputs, {name: value.shape for name, value in values.items()})
        machine.check_data(1)
        tick, tape = machine.tick, machine.tape
        tape.turn_to(tick)
        for name, value in values.items():
            tape.columns[name][tick % len(tape.rows)] = value.ravel()
        machine.run(self._step_program, tick + 1, machine.no_recorder, 1)
        return Sample(self._names, self._step_places, machine.memory.cells.copy())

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
        rows, steps = frame_length(frames), Options(steps=steps).steps
        machine = self._ready(given, {name: frame.shape[1:] for name, frame in frames.items()})
        steps = self._length(machine, steps, rows)
        first, every = machine.tick, self._options.decimation
        kept = len(range(first + -first % every, first + steps, every))
        recorder = Recorder(machine.memory, self._recorded, kept)
        try:
            interrupted = self._play(machine, frames, steps, recorder, progress)
        except RunError as error:
            error.result = self._result(machine, recorder, frames, first)
            raise
        result = self._result(machine, recorder, frames, first)
        if interrupted:
            raise Interrupted(result)
        return result

    def _ready(self, data: Mapping[str, Any], shapes: Mapping[str, tuple[int, ...]]) -> Machine:
        """The machine, built as soon as the shapes of the inputs are known."""
        if self._machine is None:
            diagram = self.diagram.copy()
            for name, shape in shapes.items():
                diagram.replace(name, fitted(self._inports[name], data[name], shape))
            plan = diagram.check()
            self._names, self._outputs = name_signals(plan, self._solo)
            asked = self._record and [self._outputs[self._names[name]] for name in self._record]
            chosen = choose(plan, asked)
            self._recorded = [output for output in plan.signals if output in chosen]
            machine = Machine(plan, self.seed, self._options.chunk, self._compiled)
            self._program = machine.program(chosen)
            self._places = {name: machine.memory.places[o] for name, o in self._outputs.items()}
            self.diagram, self._machine = diagram, machine
        for name, shape in shapes.items():
            check_sample(name, shape, self._names.signals[self._names[name]])
        return self._machine

    @functools.cached_property
    def _step_places(self) -> dict[str, slice]:
        """A single sample is small, so without `record` it holds the large outputs too."""
        shown = set(self._outputs.values() if self._record is None else self._recorded)
        return {name: self._places[name] for name, o in self._outputs.items() if o in shown}

    @functools.cached_property
    def _step_program(self) -> Program:
        return self._ready({}, {}).program({self._outputs[name] for name in self._step_places})

    def _length(self, machine: Machine, steps: int | None, rows: int | None) -> int:
        stored = min(machine.tape.lengths.values(), default=None)
        steps = steps or rows or self.diagram.steps or (stored and max(stored - machine.tick, 1))
        if not steps:
            raise refuse("steps", "nothing says when this run ends. Give a number of steps.")
        if rows and steps > rows:
            raise refuse(
                "steps", f"is {steps:,}, but the inputs have {rows:,} rows. Ask for fewer."
            )
        machine.check_data(steps)
        return steps

    def _play(
        self,
        machine: Machine,
        frames: Mapping[str, Floats],
        steps: int,
        recorder: Recorder,
        progress: Progress | None,
    ) -> bool:
        """Run chunk after chunk. Returns whether Ctrl-C was pressed."""
        first, tape, pace = machine.tick, machine.tape, Pace()
        machine.start_log()
        with deferred_interrupt() as presses:
            while (done := machine.tick - first) < steps and not presses:
                tick = first + done
                tape.turn_to(tick)
                count, row = (
                    min(steps - done, tape.filled_to - tick, pace.ticks),
                    tick % len(tape.rows),
                )
                for name, frame in frames.items():
                    tape.columns[name][row : row + count] = frame[done : done + count].reshape(
                        count, -1
                    )
                pace.start()
                machine.run(self._program, tick + count, recorder, self._options.decimation)
                pace.finish(count)
                if progress:
                    progress(done + count, steps)
        return bool(presses)

    def _result(
        self, machine: Machine, recorder: Recorder, frames: Mapping[str, Floats], first: int
    ) -> Result:
        machine.read_out()
        steps, rows, outputs = machine.tick - first, machine.rows_logged, self._outputs.items()
        recorded = {n: recorder.recording(o, rows) for n, o in outputs if o in recorder.signals}
        finals = dict(Sample(self._names, self._places, machine.memory.cells.copy()))
        if machine.failure and rows and self._options.decimation == 1:
            # The memory is part-way through the sample that failed.
            finals |= {name: values[-1] for name, values in recorded.items()}
        return Result(
            recorded=recorded,
            finals=finals,
            names=self._names,
            inputs={name: frame[:steps] for name, frame in frames.items()},
            diagram=self.diagram,
            dt=self.diagram.dt,
            seed=self.seed,
            first=first,
            steps=steps,
            decimation=self._options.decimation,
        )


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
