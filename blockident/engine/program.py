"""A list of calls, in the form that the loop takes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blockident.engine import loop
from blockident.engine.arguments import unpacked, words
from blockident.engine.memory import Call


class Program:
    """`run(table, for_log, ...)` is the loop, and `calls[i]` is what entry i stands for."""

    table: Any
    run: Callable[..., None]

    def __init__(self, calls: Sequence[Call], for_log: Sequence[bool], compiled: bool) -> None:
        self.calls, self.for_log = calls, np.array(for_log, dtype=np.int64)
        if compiled:
            from blockident.engine.compiler import address_of, compiled_loop  # slow to load

            distinct = {(call.kernel, call.views) for call in calls}
            address = {key: address_of(*key) for key in distinct}
            self._rows = [np.fromiter(words(call.arguments), np.int64) for call in calls]
            entries = [
                (address[call.kernel, call.views], row.ctypes.data)
                for call, row in zip(calls, self._rows, strict=True)
            ]
            self.table, self.run = np.array(entries, dtype=np.int64).reshape(-1, 2), compiled_loop()
        else:
            self.table = [functools.partial(_interpret, call) for call in calls]
            self.run = np.errstate(all="ignore")(loop.run)


def _interpret(call: Call) -> None:
    call.kernel(*map(unpacked, call.arguments))
