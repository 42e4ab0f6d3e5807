"""A checked diagram in memory, and the means to move it on."""

from collections.abc import Callable, Collection, Mapping
from typing import NoReturn

import numpy as np

from blockident.blocks.kernels import Counts, Halt
from blockident.blocks.parameters import Floats
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.loop import CALL, ROW, TICK
from blockident.engine.memory import Memory
from blockident.engine.pacing import Pace, deferred_interrupt
from blockident.engine.program import Program
from blockident.engine.recorder import Recorder
from blockident.engine.sheets import Sheet
from blockident.engine.tape import Tape
from blockident.errors import RunError, refuse

Progress = Callable[[int, int], object]


class Machine:
    def __init__(self, plan: Plan, seed: int, page: int | None, compiled: bool) -> None:
        self.memory, self.compiled = Memory(plan), compiled
        self.tape = Tape(self.memory, seed, page)
        self.cursor = np.zeros(3, dtype=np.int64)
        self.failure: RunError | None = None
        self._no_recorder = Recorder(self.memory, [], 0, 1)
        readouts = [call for call in self.memory.calls if call.shows]
        self._readout = Program(readouts, [False] * len(readouts), compiled)

    @property
    def tick(self) -> int:
        return int(self.cursor[TICK])

    def program(self, shown: Collection[Terminal]) -> Program:
        """The work of a tick, less the read-outs that are neither wired nor `shown`."""
        wired = set(self.memory.plan.sources.values())
        used = wired.union(shown)
        calls = [call for call in self.memory.calls if not call.shows or call.shows & used]
        for_log = [bool(call.shows) and not call.shows & wired for call in calls]
        return Program(calls, for_log, self.compiled)

    def check_data(self, steps: int) -> None:
        """Refuse to run past the end of stored data, or on from a failure."""
        if self.failure:
            raise self.failure
        self.memory.plan.check_length(self.tick + steps)

    def __reduce__(self) -> NoReturn:
        raise refuse("", "a Simulation holds machine addresses, so it cannot be copied or pickled.")

    def step(self, program: Program, values: Mapping[str, Floats]) -> None:
        tick = self.tick
        self.tape.prepare(tick)
        self.tape.write(tick, 1, values)
        self._run(program, self.cursor, tick + 1, self.tape.sheet, self._no_recorder)

    def play(
        self,
        program: Program,
        frames: Mapping[str, Floats],
        steps: int,
        recorder: Recorder,
        progress: Progress | None,
    ) -> bool:
        """Run chunk after chunk. Returns whether Ctrl-C was pressed."""
        first, pace = self.tick, Pace()
        self.cursor[ROW] = 0
        with deferred_interrupt() as presses:
            while (done := self.tick - first) < steps and not presses:
                tick = first + done
                count = min(steps - done, self.tape.prepare(tick), pace.ticks)
                self.tape.write(tick, count, {n: f[done : done + count] for n, f in frames.items()})
                pace.start()
                self._run(program, self.cursor, tick + count, self.tape.sheet, recorder)
                pace.finish(count)
                if progress:
                    progress(done + count, steps)
        return bool(presses)

    def read_out(self) -> None:
        """Bring every on-demand output up to date, without moving on."""
        last, nothing = max(self.tick - 1, 0), self._no_recorder.sheet
        self._run(self._readout, np.array([last, 0, 0]), last + 1, nothing, self._no_recorder)

    def _run(
        self, program: Program, cursor: Counts, stop: int, fed: Sheet, recorder: Recorder
    ) -> None:
        work = program.table, program.for_log, self.memory.cells
        try:
            program.run(
                *work,
                cursor,
                stop,
                self.tape.length,
                fed.arguments,
                recorder.decimation,
                recorder.sheet.arguments,
            )
        except Exception as error:
            problem = str(error) if isinstance(error, Halt) else f"{type(error).__name__}: {error}"
            self.failure = RunError(problem, program.calls[cursor[CALL]].block, int(cursor[TICK]))
            raise self.failure from (None if isinstance(error, Halt) else error)
