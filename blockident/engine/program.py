"""The calls of one tick, and the loop that runs them as plain Python."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from blockident.compiler import loop
from blockident.compiler.arguments import KernelCall, unpacked
from blockident.engine.memory import Memory


class Program:
    """The calls of one tick. `run` makes them for each tick from the cursor's TICK to its STOP."""

    def __init__(self, calls: Sequence[KernelCall], memory: Memory) -> None:
        self.calls, self.memory = calls, memory
        self._replaced: dict[int, Any] = {}

    def run(self) -> None:
        memory = self.memory
        with np.errstate(all="ignore"):
            loop.run(self._table, memory.periods, memory.signals, memory.cursor)

    def redirect(self, placeholder: Any, array: Any) -> None:
        """Give the calls this array in place of the one that they were made with."""
        self._replaced[id(placeholder)] = array

    def account(self, seconds: float, seconds_to_come: float = 0.0) -> None:
        """Take note of running time, so that the code can be optimised once that pays."""

    def gates_of(self, call: KernelCall) -> tuple[int, ...]:
        return (*call.gates, loop.ALWAYS, loop.ALWAYS)[:2]

    @functools.cached_property
    def _table(self) -> Any:
        table = np.empty((len(self.calls), loop.COLUMNS), dtype=object)
        for number, call in enumerate(self.calls):
            table[number] = interpret, (call, self._replaced), number, *self.gates_of(call)
        return table


def interpret(call: KernelCall, replaced: dict[int, Any]) -> None:
    """Make a call as plain Python. `replaced` maps the id of a placeholder to its array."""
    call.kernel(*[unpacked(view, replaced.get(id(v), v)) for _, view, v in call.arguments])
