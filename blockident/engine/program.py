"""A list of calls, in the form that the loop takes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blockident.blocks.kernels import is_python
from blockident.engine import loop
from blockident.engine.arguments import unpacked, words
from blockident.engine.memory import Call


class Program:
    """`run(table, gates, ...)` is the loop, and `calls[i]` is what entry i stands for."""

    table: Any
    run: Callable[..., None]

    def __init__(
        self, calls: Sequence[Call], gates: Sequence[tuple[int, int]], compiled: bool
    ) -> None:
        self.calls, self.gates = calls, np.array(gates, dtype=np.uint64).reshape(-1, 2)
        self._plain = [functools.partial(_interpret, call) for call in calls]
        if not compiled:
            self.table, self.run = self._plain, np.errstate(all="ignore")(loop.run)
            return
        from blockident.engine import compiler  # slow to load

        with compiler.LOCK:
            distinct = {(call.kernel, call.views) for call in calls if not is_python(call.kernel)}
            address = {key: compiler.address_of(*key) for key in distinct}
            self._rows, entries = [], []
            for call, plain in zip(calls, self._plain, strict=True):
                if is_python(call.kernel):
                    entry, row = compiler.callback(plain)
                else:
                    entry, row = address[call.kernel, call.views], words(call.arguments)
                self._rows.append(np.array(row, dtype=np.int64))
                entries.append((entry, self._rows[-1].ctypes.data))
            self.table = np.array(entries, dtype=np.int64).reshape(-1, 2)
            self.run = compiler.compiled_loop()


def _interpret(call: Call) -> None:
    call.kernel(*map(unpacked, call.views, call.arguments))
