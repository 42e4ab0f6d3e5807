"""A checked diagram in memory, and the means to move it on."""

import functools
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import Drain
from blockident.blocks.contract.boundary import Inport
from blockident.compiler.arguments import KernelCall
from blockident.compiler.loop import CALL, PAGE, STOP, TICK
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.graph import End, Seed, Steps
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.allocation import StateArrays
from blockident.engine.input_buffer import MAX_CHUNK_TICKS, FeedPosition, InputBuffer
from blockident.engine.memory import Memory, SignalBuffer
from blockident.engine.names import name_signals
from blockident.engine.pacing import deferred_interrupt, next_chunk_size
from blockident.engine.program import Program
from blockident.engine.recorder import Recorder, outputs_to_record
from blockident.engine.result import Result, Sample, SampleLayout
from blockident.engine.states import state_of
from blockident.errors import InputError, Interrupted, RunError, faults_within
from blockident.numerics.kernel_types import Counts, Halt
from blockident.settings import Settings

STEPS_PER_TIMING = 256
BUSY_SHARE = 0.3

Progress = Callable[[int, int], object]


class RunOptions(Settings):
    """The checked options of `Simulation` and `simulate`."""

    steps: Steps | None = None
    seed: Seed | None = None
    decimation: Steps = 1
    chunk: int | None = Field(default=None, ge=1, le=1_000_000)
    compiled: bool = True
    all_finals: bool = False
    progress: Progress | None = None


class Run:
    """A diagram under way: its memory, its programs and the tick that it has reached.

    diagram: the diagram, whose Inports all have their shapes.
    single_block: the name of the block, if the diagram only wraps one that runs on its own.
    record: the signals to keep, or None for the default ones.
    options: the seed, decimation and other options.
    plan: the diagram's plan, if it has been checked already.
    """

    def __init__(
        self,
        diagram: Diagram,
        single_block: str | None,
        record: list[End] | None,
        options: RunOptions,
        plan: Plan | None = None,
    ) -> None:
        plan = plan or diagram.check()
        self.plan, self.diagram, self.decimation = plan, diagram, options.decimation
        self.seed = diagram.timing.seed if options.seed is None else options.seed
        self.names, self._outputs = name_signals(plan, single_block)
        asked = None if record is None else [self._outputs[self.names[name]] for name in record]
        self._recorded = outputs_to_record(plan, asked)
        # A single sample is small, so without `record` it holds the large outputs too.
        self._stepped = set(plan.signals if record is None else self._recorded)
        optional = set() if options.all_finals else set(plan.optional_states.values())
        left_out = optional - self._stepped - plan.wired

        self.memory = memory = Memory(plan, self.decimation, left_out)
        self.input_buffer = InputBuffer(memory, self.seed, options.chunk)
        self.drains, self._chunk_size = plan.blocks_of(Drain), 1
        self.tick, self._cursor = 0, memory.cursor.data
        self._inports = {n: memory.slices[Terminal(n, "y")] for n in plan.blocks_of(Inport)}
        self._end_of_data = min(plan.lengths.values(), default=np.inf)
        self.recorder = Recorder(memory, self._recorded, self.decimation)
        self._failure: RunError | None = None
        self._flushed = False  # the drains are empty, and their files were in order when last seen

        self._compiled, self._steps_began = options.compiled, -np.inf
        work = memory.tick_calls(self._recorded, self.decimation)
        self.frame_program = self._program([*self.input_buffer.calls, *work, *self.recorder.calls])
        self.readout_program = self._program([memory.calls[number] for number in memory.readouts])
        self._step_layout = self._layout(self._stepped)
        self._final_layout = self._layout(plan.signals.keys() - left_out)

    def _program(self, calls: list[KernelCall]) -> Program:
        if not self._compiled:
            return Program(calls, self.memory)
        from blockident.engine.compiled_program import CompiledProgram  # LLVM is slow to load

        return CompiledProgram(calls, self.memory)

    def _layout(self, wanted: Collection[Terminal]) -> SampleLayout:
        slices = {name: self.memory.slices[o] for name, o in self._outputs.items() if o in wanted}
        return SampleLayout(self.names, slices)

    @functools.cached_property
    def _step_program(self) -> Program:
        return self._program(self.input_buffer.feed_calls + self.memory.tick_calls(self._stepped))

    @functools.cached_property
    def first_values(self) -> list[tuple[Any, Any]]:
        """Each buffer of the memory, and a copy of it."""
        return [(buffer, buffer.copy()) for buffer in self.memory.buffers]

    def restart(self, seed: int, steps: int) -> None:
        """Go back for a run of so many steps, which is much quicker than building a new one.

        The first call notes the memory's first values, so it must come before the first tick.
        """
        for live, first in self.first_values:
            live[:] = first
        self.input_buffer.rewind(seed, steps)
        self.seed, self.tick, self._failure = seed, 0, None

    def seek(self, tick: int, position: FeedPosition) -> None:
        """Move on to a tick without running, after its state has been restored."""
        self.input_buffer.seek(position)
        self.tick = tick

    def state(self) -> StateArrays:
        """Return live views of the whole state, once nothing waits to be written."""
        self._check_can_run(0)
        if not self._flushed:
            self._flush()
        return state_of(self.memory)

    def natural_length(self) -> int:
        """Return the diagram's `steps`, or else what is left of its shortest stored data."""
        return self.diagram.steps or max(self.plan.stored_length() - self.tick, 1)

    def put_inputs(self, inputs: Mapping[str, Any]) -> bool:
        """Give each Inport one sample, as a float or a flat array of floats.

        This is the quick way for a live loop. For anything else it returns False, and the caller
        must check and convert the values first.
        """
        if inputs.keys() != self._inports.keys():
            return False
        signals = self.memory.signals
        for name, value in inputs.items():
            span = self._inports[name]
            size = span.stop - span.start
            if isinstance(value, float) and size == 1:
                signals[span.start] = value
            elif type(value) is np.ndarray and value.shape == (size,) and value.dtype == float:
                signals[span] = value
            else:
                return False
        return True

    def step(self) -> Sample:
        """Run one tick on the values that `put_inputs` gave."""
        program = self._step_program
        if self._failure or self.tick >= self._end_of_data:
            self._check_can_run(1)
        if self.drains and not self._flushed:
            self._flush()
        self._ticks_buffered()
        if self.tick % STEPS_PER_TIMING:
            self._run_ticks(program, 1)
        else:
            self._timed_step(program)
        if self.drains:
            self._flush()
        return Sample(self._step_layout, self.memory.signals.copy())

    def _timed_step(self, program: Program) -> None:
        """Run a tick, and count its time for all the steps since the last that was timed.

        A loop that waits between its steps would gain nothing from optimising, and must not be held
        up by it. So the time counts only where it is a fair share of all that has passed.
        """
        began = time.perf_counter()
        self._run_ticks(program, 1)
        seconds = STEPS_PER_TIMING * (time.perf_counter() - began)
        if seconds > BUSY_SHARE * (passed := began - self._steps_began):
            program.account(min(seconds, passed))
        self._steps_began = time.perf_counter()

    def advance(
        self, frames: Mapping[str, Floats], steps: int, progress: Progress | None
    ) -> Result:
        """Run so many ticks on rows of inputs, and return the Result."""
        first = self.tick
        return self.result(self.record(frames, steps, progress), frames, first)

    def record(
        self, frames: Mapping[str, Floats], steps: int, progress: Progress | None
    ) -> SignalBuffer:
        """Run as `advance` does, but return only the raw recording."""
        self._check_can_run(steps)
        kept = self.recorder.new_frame(first := self.tick, steps)
        self.frame_program.redirect(self.recorder.placeholder, kept.values)
        try:
            interrupted = self._run_chunks(frames, steps, progress)
        except RunError as error:
            self._read_out()
            error.result = self.result(kept, frames, first)
            raise
        self._read_out()
        if interrupted:
            raise Interrupted(self.result(kept, frames, first))
        return kept

    def places_in_frame(self, name: str, ticks: Counts, steps: int) -> Counts:
        """Find a signal's latest values at some ticks, in the recording of a whole run."""
        return self.recorder.places(self._outputs[name], ticks, steps)

    def places_in_signals(self, name: str) -> Counts:
        span = self.memory.slices[self._outputs[name]]
        return np.arange(span.start, span.stop)

    def _check_can_run(self, steps: int) -> None:
        """Refuse to run on after a failure, or past the end of stored data."""
        if self._failure:
            raise self._failure
        self.plan.check_length(self.tick + steps)

    def _ticks_buffered(self) -> int:
        """Refill the input buffer if it is used up, and return the ticks that are left in it."""
        if self.tick == self.input_buffer.end:
            self.input_buffer.refill()
        self._cursor[PAGE] = self.input_buffer.start
        return self.input_buffer.end - self.tick

    def _run_chunks(
        self, frames: Mapping[str, Floats], steps: int, progress: Progress | None
    ) -> bool:
        """Run chunk after chunk, and return whether Ctrl-C was pressed."""
        first, program, buffer = self.tick, self.frame_program, self.input_buffer
        if not self._flushed:
            self._flush()
        with deferred_interrupt() as presses:
            try:
                while (done := self.tick - first) < steps and not presses:
                    if done:
                        self._flush(finished=False)
                    buffered = self._ticks_buffered()
                    count = min(steps - done, buffered, self._chunk_size, MAX_CHUNK_TICKS)
                    buffer.write(self.tick, frames, slice(done, done + count))
                    began = time.perf_counter()
                    self._run_ticks(program, count)
                    seconds = time.perf_counter() - began
                    self._chunk_size = next_chunk_size(self._chunk_size, count, seconds)
                    if count > 1:  # as a single tick's time is mostly that of Python
                        program.account(seconds, seconds * (steps - done - count) / count)
                    try:
                        if progress:
                            progress(done + count, steps)
                    except KeyboardInterrupt:  # which is how it asks the run to stop
                        return True
            except RunError:
                with suppress(InputError):  # the block's failure is the one to report
                    self._flush()
                raise
            finally:
                if not self._failure:
                    self._flush()
        return bool(presses)

    def _run_ticks(self, program: Program, count: int) -> None:
        self._flushed = False
        try:
            self._loop(program, self.tick, self.tick + count)
        finally:
            self.tick = self._cursor[TICK]

    def _loop(self, program: Program, first: int, stop: int) -> None:
        """Run a program for some ticks, and turn a kernel's exception into a RunError."""
        cursor = self._cursor
        cursor[TICK], cursor[STOP] = first, stop
        try:
            program.run()
        except Exception as error:
            problem = str(error) if isinstance(error, Halt) else f"{type(error).__name__}: {error}"
            self._failure = RunError(problem, program.calls[cursor[CALL]].block, cursor[TICK])
            raise self._failure from (None if isinstance(error, Halt) else error)
        except KeyboardInterrupt:
            if cursor[TICK] < stop:
                problem = "Ctrl-C stopped it in the middle of a sample, so it cannot go on."
                self._failure = RunError(problem, program.calls[cursor[CALL]].block, self.tick)
            raise

    def _flush(self, finished: bool = True) -> None:
        """Empty the drains. Until that has worked no sample is run, so they cannot overflow."""
        for name, drain in self.drains.items():
            buffer = self.memory.block_memory[Terminal(name, "buffer")]
            with faults_within(name):
                drain.flush(buffer, self.plan.signals_of(name), finished, self.plan.protected)
        self._flushed = True

    def _read_out(self) -> None:
        """Bring the on-demand outputs that no wire needs up to date, without moving on."""
        last = max(self.tick - 1, 0)
        self._loop(self.readout_program, last, last + 1)

    def result(self, kept: SignalBuffer, frames: Mapping[str, Floats], first: int) -> Result:
        """Make the Result of the frame that began at the tick `first` and has just ended."""
        steps, outputs = self.tick - first, self._outputs.items()
        recorded = {
            n: self.recorder.recording(kept, o, first, steps) for n, o in outputs if o in kept.parts
        }
        finals = dict(Sample(self._final_layout, self.memory.signals.copy()))
        if self._failure and self.decimation == 1:
            # The memory is part-way through the sample that failed.
            finals |= {name: values[-1] for name, values in recorded.items() if len(values)}
        whole = recorded if self.decimation == 1 else {}
        return Result(
            recorded=recorded,
            finals=finals,
            names=self.names,
            # Recorded copies where they are whole, as the caller may use its arrays again.
            inputs={name: whole.get(name, frame[:steps]) for name, frame in frames.items()},
            diagram=self.diagram,
            dt=self.plan.dt,
            dt_source=self.plan.sample_time.source if self.plan.sample_time else "",
            seed=self.seed,
            first=first,
            steps=steps,
            decimation=self.decimation,
        )
