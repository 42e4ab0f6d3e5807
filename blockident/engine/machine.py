"""A checked diagram in memory, and the means to move it on."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NoReturn

import numpy as np

from blockident.blocks.block import Drain
from blockident.blocks.kernels import Counts, Halt, IndexMatrix
from blockident.blocks.parameters import Floats
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.loop import ALWAYS, CALL, PAGE, ROWS, TICK
from blockident.engine.memory import Call, Memory
from blockident.engine.pacing import Pace, deferred_interrupt
from blockident.engine.program import Program
from blockident.engine.recorder import Recorder
from blockident.engine.tape import PAGE_TICKS, Tape
from blockident.errors import RunError, refuse

Progress = Callable[[int, int], object]


class Machine:
    def __init__(
        self, plan: Plan, seed: int, decimation: int, page: int | None, compiled: bool
    ) -> None:
        self.memory, self.compiled, self.decimation = Memory(plan, decimation), compiled, decimation
        self.tape = Tape(self.memory, seed, page)
        self.tick, self.cursor = 0, np.zeros(ROWS + len(self.memory.periods) + 1, dtype=np.int64)
        self.failure: RunError | None = None
        self.drains, self._pace = plan.blocks_of(Drain), Pace()
        self._last = min(plan.lengths.values(), default=np.inf)
        self._no_log = Recorder(self.memory, [], 0, 0, 1).arguments
        readouts = [call for call in self.memory.calls if call.shows]
        self._readout = Program(readouts, [(ALWAYS, ALWAYS)] * len(readouts), compiled)

    def program(self, shown: Collection[Terminal], decimation: int) -> Program:
        """The work of a tick. Read-outs that are not wired run only where they are `shown`."""
        plan, wired = self.memory.plan, set(self.memory.plan.sources.values())
        used = wired.union(shown)

        def gates(call: Call) -> tuple[int, int]:
            every = decimation if call.shows and not call.shows & wired else 1
            enable = (
                self.memory.places[plan.gates[call.block]].start
                if call.block in plan.gates
                else ALWAYS
            )
            return self.memory.clock(plan.periods[call.block] * every), enable

        calls = [call for call in self.memory.calls if not call.shows or call.shows & used]
        return Program(calls, [gates(call) for call in calls], self.compiled)

    def check_data(self, steps: int) -> None:
        """Refuse to run past the end of stored data, or on from a failure."""
        if self.failure:
            raise self.failure
        self.memory.plan.check_length(self.tick + steps)

    def __reduce__(self) -> NoReturn:
        raise refuse("", "a Simulation holds machine addresses. To copy it, save and load it.")

    def restart(self, seed: int) -> None:
        """The first call must come before the first tick."""
        for live, first in self._first_values:
            live[:] = first
        self.tape.rewind(seed)
        self.tick, self.cursor[:], self.failure = 0, 0, None

    @functools.cached_property
    def _first_values(self) -> list[tuple[Any, Any]]:
        return [(buffer, buffer.copy()) for buffer in self.memory.buffers]

    def seek(self, tick: int, position: Mapping[str, Any]) -> None:
        self.tape.seek(position)
        self.tick, self.cursor[TICK], self.cursor[PAGE] = tick, tick, self.tape.start

    def _room(self) -> int:
        """The ticks left on the tape's page, once there are any."""
        if self.tick == self.tape.end:
            self.tape.turn()
            self.cursor[PAGE] = self.tape.start
        return self.tape.end - self.tick

    def step(self, program: Program) -> None:
        """One tick, on the values that the Inports' cells hold."""
        if self.failure or self.tick >= self._last:
            self.check_data(1)
        self._room()
        self._run(program, self.cursor, self.tick + 1, self.tape.feeds_only, self._no_log)
        self.tick += 1
        if self.drains:
            self._flush(finished=True)

    def play(
        self,
        program: Program,
        frames: Mapping[str, Floats],
        steps: int,
        recorder: Recorder,
        progress: Progress | None,
    ) -> bool:
        """Run chunk after chunk. Returns whether Ctrl-C was pressed."""
        first, pace = self.tick, self._pace
        self.cursor[ROWS:] = 0
        with deferred_interrupt() as presses:
            while (done := self.tick - first) < steps and not presses:
                count = min(steps - done, self._room(), pace.ticks, PAGE_TICKS)
                self.tape.write(
                    self.tick, count, {n: f[done : done + count] for n, f in frames.items()}
                )
                pace.start()
                try:
                    self._run(
                        program,
                        self.cursor,
                        self.tick + count,
                        self.tape.sheet.table,
                        recorder.arguments,
                    )
                finally:
                    self.tick = int(self.cursor[TICK])
                    self._flush(
                        finished=bool(self.tick - first == steps or presses or self.failure)
                    )
                pace.finish(count)
                if progress:
                    progress(done + count, steps)
            self._flush(finished=True)
        return bool(presses)

    def _flush(self, finished: bool) -> None:
        for name, drain in self.drains.items():
            drain.flush(
                self.memory.private[Terminal(name, "held")],
                self.memory.plan.signals_of(name),
                finished,
            )

    def read_out(self) -> None:
        """Bring every on-demand output up to date, without moving on."""
        last = max(self.tick - 1, 0)
        self._run(
            self._readout,
            np.array([last, 0, last]),
            last + 1,
            self.tape.feeds_only[:0],
            self._no_log,
        )

    def _run(
        self, program: Program, cursor: Counts, stop: int, fed: IndexMatrix, log: tuple[Any, ...]
    ) -> None:
        memory, given = self.memory, self.tape.sheet.values
        try:
            program.run(
                program.table,
                program.gates,
                memory.periods,
                memory.cells,
                cursor,
                stop,
                given,
                fed,
                *log,
            )
        except Exception as error:
            problem = str(error) if isinstance(error, Halt) else f"{type(error).__name__}: {error}"
            self.failure = RunError(problem, program.calls[cursor[CALL]].block, int(cursor[TICK]))
            raise self.failure from (None if isinstance(error, Halt) else error)
