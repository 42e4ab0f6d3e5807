"""A checked diagram in memory, and the means to move it on."""

from collections.abc import Collection

import numpy as np

from blockident.blocks.kernels import Halt, Indices
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.loop import CALL, ROW, TICK
from blockident.engine.memory import Memory
from blockident.engine.program import Program
from blockident.engine.recorder import Recorder
from blockident.engine.tape import Tape
from blockident.errors import RunError, refuse


class Machine:
    def __init__(self, plan: Plan, seed: int, page: int | None, compiled: bool) -> None:
        self.memory, self.compiled = Memory(plan), compiled
        self.tape = Tape(self.memory, seed, page)
        self.cursor = np.zeros(3, dtype=np.int64)
        self.failure: RunError | None = None
        self.no_recorder = Recorder(self.memory, [], 0)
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
        for name, length in self.tape.lengths.items():
            if self.tick + steps > length:
                problem = f"its data end after {length:,} samples, and {self.tick + steps:,}"
                raise refuse(name, f"{problem} were asked for. Ask for fewer steps.")

    def start_log(self) -> None:
        self.cursor[ROW] = 0

    @property
    def rows_logged(self) -> int:
        return int(self.cursor[ROW])

    def run(self, program: Program, stop: int, recorder: Recorder, decimation: int) -> None:
        """Run to tick `stop`, which lies on the tape's present page."""
        self._run(program, self.cursor, stop, self.tape.fed, recorder, decimation)

    def read_out(self) -> None:
        """Bring every on-demand output up to date, without moving on."""
        cursor = np.array([max(self.tick - 1, 0), 0, 0])
        self._run(self._readout, cursor, int(cursor[TICK]) + 1, cursor[:0], self.no_recorder, 1)

    def _run(
        self,
        program: Program,
        cursor: Indices,
        stop: int,
        fed: Indices,
        recorder: Recorder,
        decimation: int,
    ) -> None:
        try:
            program.run(
                *(program.table, program.for_log, self.memory.cells, cursor, stop),
                *(self.tape.rows, fed),
                *(recorder.log, recorder.logged, recorder.starts, recorder.strides, decimation),
            )
        except Exception as error:
            problem = str(error) if isinstance(error, Halt) else f"{type(error).__name__}: {error}"
            self.failure = RunError(problem, program.calls[cursor[CALL]].block, int(cursor[TICK]))
            raise self.failure from (None if isinstance(error, Halt) else error)
