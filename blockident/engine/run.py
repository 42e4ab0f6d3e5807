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
from blockident.compiler.loop import ALWAYS, CALL, PAGE, ROWS, TICK
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.graph import End, Seed, Steps
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.allocation import StateArrays
from blockident.engine.input_buffer import MAX_CHUNK_TICKS, FeedPosition, InputBuffer
from blockident.engine.memory import Call, Memory
from blockident.engine.names import name_signals
from blockident.engine.pacing import deferred_interrupt, next_chunk_size
from blockident.engine.program import CompiledProgram, Program
from blockident.engine.recorder import Recorder, outputs_to_record
from blockident.engine.result import Result, Sample, SampleLayout
from blockident.engine.states import state_of
from blockident.errors import InputError, Interrupted, RunError, faults_within
from blockident.numerics.kernel_types import Counts, Halt, IndexMatrix
from blockident.settings import Settings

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
        self._wired = set(plan.sources.values())
        optional = set() if options.all_finals else set(plan.optional_states.values())
        left_out = optional - self._stepped - self._wired

        self.memory = memory = Memory(plan, self.decimation, left_out)
        self.input_buffer = InputBuffer(memory, self.seed, options.chunk)
        self.drains, self._chunk_size = plan.blocks_of(Drain), 1
        self.tick, self._cursor = 0, np.zeros(ROWS + len(memory.periods) + 1, dtype=np.int64)
        self._inports = {n: memory.slices[Terminal(n, "y")] for n in plan.blocks_of(Inport)}
        self._end_of_data = min(plan.lengths.values(), default=np.inf)
        self._no_log = Recorder(memory, [], 0, 0, 1).arguments
        self._failure: RunError | None = None
        self._flushed = False  # the drains are empty, and their files were in order when last seen

        self._new_program = CompiledProgram if options.compiled else Program
        readouts = list(filter(self._is_readout, memory.calls))
        self._readout_program = self._new_program(readouts, [(ALWAYS, ALWAYS)] * len(readouts))
        self._frame_program = self._program(self._recorded, self.decimation)
        self._step_layout = self._layout(self._stepped)
        self._final_layout = self._layout(plan.signals.keys() - left_out)

    def _is_readout(self, call: Call) -> bool:
        """Whether a call only computes on-demand outputs that no wire needs."""
        return bool(call.on_demand_outputs) and self._wired.isdisjoint(call.on_demand_outputs)

    def _program(self, wanted: Collection[Terminal], decimation: int) -> Program:
        """Build the work of a tick, with read-outs only for the outputs that are wanted."""
        memory, calls, gates, wanted = self.memory, [], [], set(wanted)
        for call in memory.calls:
            period, gate = self.plan.periods[call.block], self.plan.gates.get(call.block)
            if not self._is_readout(call):
                gates.append((memory.clock(period), memory.slices[gate].start if gate else ALWAYS))
            elif call.on_demand_outputs & wanted:
                # Even while it is disabled, as its state may have moved since the last read-out.
                gates.append((memory.clock(period * decimation), ALWAYS))
            else:
                continue
            calls.append(call)
        return self._new_program(calls, gates)

    def _layout(self, wanted: Collection[Terminal]) -> SampleLayout:
        slices = {name: self.memory.slices[o] for name, o in self._outputs.items() if o in wanted}
        return SampleLayout(self.names, slices)

    @functools.cached_property
    def _step_program(self) -> Program:
        return self._program(self._stepped, 1)

    @functools.cached_property
    def _first_values(self) -> list[tuple[Any, Any]]:
        return [(buffer, buffer.copy()) for buffer in self.memory.buffers]

    def restart(self, seed: int) -> None:
        """Go back to before the first sample, which is much quicker than building a new run.

        The first call notes the memory's first values, so it must come before the first tick.
        """
        for live, first in self._first_values:
            live[:] = first
        self.input_buffer.rewind(seed)
        self.seed, self.tick, self._cursor[:], self._failure = seed, 0, 0, None

    def seek(self, tick: int, position: FeedPosition) -> None:
        """Move on to a tick without running, after its state has been restored."""
        self.input_buffer.seek(position)
        self.tick = self._cursor[TICK] = tick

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
        self._run_ticks(program, 1, self.input_buffer.feeds_only, self._no_log)
        if self.drains:
            self._flush()
        return Sample(self._step_layout, self.memory.signals.copy())

    def advance(
        self, frames: Mapping[str, Floats], steps: int, progress: Progress | None
    ) -> Result:
        """Run so many ticks on rows of inputs, and return what was recorded."""
        self._check_can_run(steps)
        first = self.tick
        recorder = Recorder(self.memory, self._recorded, first, steps, self.decimation)
        try:
            interrupted = self._run_chunks(frames, steps, recorder, progress)
        except RunError as error:
            error.result = self._result(recorder, frames, first)
            raise
        result = self._result(recorder, frames, first)
        if interrupted:
            raise Interrupted(result)
        return result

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
        self, frames: Mapping[str, Floats], steps: int, log: Recorder, progress: Progress | None
    ) -> bool:
        """Run chunk after chunk, and return whether Ctrl-C was pressed."""
        first, program, buffer = self.tick, self._frame_program, self.input_buffer
        self._cursor[ROWS:] = 0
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
                    self._run_ticks(program, count, buffer.table, log.arguments)
                    seconds = time.perf_counter() - began
                    self._chunk_size = next_chunk_size(self._chunk_size, count, seconds)
                    program.fuse_if_hot(seconds, self.memory.signals, self._cursor)
                    if progress:
                        progress(done + count, steps)
            except RunError:
                with suppress(InputError):  # the block's failure is the one to report
                    self._flush()
                raise
            finally:
                if not self._failure:
                    self._flush()
        return bool(presses)

    def _run_ticks(self, program: Program, count: int, fed: IndexMatrix, log: Any) -> None:
        self._flushed = False
        try:
            self._loop(program, self._cursor, self.tick + count, fed, log)
        finally:
            self.tick = self._cursor.item(TICK)

    def _loop(
        self, program: Program, cursor: Counts, stop: int, fed: IndexMatrix, log: Any
    ) -> None:
        """Run a program up to the tick `stop`, and turn a kernel's exception into a RunError."""
        periods, signals, given = self.memory.periods, self.memory.signals, self.input_buffer.values
        try:
            program.run(
                program.table, program.gates, periods, signals, cursor, stop, given, fed, *log
            )
        except Exception as error:
            problem = str(error) if isinstance(error, Halt) else f"{type(error).__name__}: {error}"
            self._failure = RunError(problem, program.calls[cursor[CALL]].block, int(cursor[TICK]))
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
        cursor, nothing_fed = np.array([last, 0, last]), self.input_buffer.table[:0]
        self._loop(self._readout_program, cursor, last + 1, nothing_fed, self._no_log)

    def _result(self, recorder: Recorder, frames: Mapping[str, Floats], first: int) -> Result:
        self._read_out()
        steps, outputs = self.tick - first, self._outputs.items()
        recorded = {n: recorder.recording(o, steps) for n, o in outputs if o in recorder.signals}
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
