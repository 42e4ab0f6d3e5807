"""The calls of one tick, in the form that the loop takes."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blockident.blocks.contract.kernels import is_python
from blockident.compiler import loop
from blockident.compiler.arguments import once_each, row_parts, unpacked
from blockident.engine.memory import Call
from blockident.numerics.kernel_types import Counts, Vector

# Fusing is paid for only once a structure has run for longer than it takes. That goes by
# the arrays that its kernels touch.
FUSING_SECONDS_PER_ARRAY = 0.0025
MAX_FUSED_ARRAYS = 1000  # Ctrl-C waits for it

GatePair = tuple[int, int]

_seconds_run = defaultdict[int, float](float)  # by the hash of a structure


class Program:
    """The calls of one tick, run as plain Python.

    `run` is the loop. Entry i of its `table` stands for `calls[i]`, and runs while both the flags
    that `gates[i]` points to are true: its clock, and its subsystem's enable.
    """

    def __init__(self, calls: Sequence[Call], gates: Sequence[GatePair]) -> None:
        self.calls, self.gates = calls, np.array(gates, dtype=np.uint64).reshape(-1, 2)
        self.table: Any = [functools.partial(_interpret, call) for call in calls]
        self.run: Callable[..., None] = np.errstate(all="ignore")(loop.run)

    def fuse_if_hot(self, seconds: float, signals: Vector, cursor: Counts) -> None:
        """Count running time, and fuse the calls into one once that is worth its cost."""


class CompiledProgram(Program):
    """A Program whose kernels and loop run as machine code."""

    def __init__(self, calls: Sequence[Call], gates: Sequence[GatePair]) -> None:
        from blockident.compiler import compiler, fusion  # slow to load

        super().__init__(calls, gates)
        self._plain = self.table  # callbacks last only as long as these do
        self._addresses, parts = [], []
        with compiler.LOCK:
            self.run = compiler.compiled_loop()
            adapter_of: Callable[..., Any] = functools.cache(compiler.adapter_of)
            parts_of = once_each(row_parts)
            for call, plain, own_gates in zip(calls, self._plain, gates, strict=True):
                own = list(map(parts_of, call.views, call.arguments))
                addresses = [address for part, _ in own for address in part]
                sizes = tuple(size for _, part in own for size in part)
                if is_python(call.kernel):
                    adapter, sizes = compiler.callback(plain)
                else:
                    adapter = adapter_of(call.kernel, call.views)
                self._addresses.append(addresses)
                parts.append(fusion.Part(adapter, len(addresses), sizes, own_gates))
            entries = [compiler.address_of(part.adapter) for part in parts]
        self._set_table(entries, self._addresses, [part.sizes for part in parts])
        self._parts, self._structure = tuple(parts), hash(tuple(parts))
        in_python = any(is_python(call.kernel) for call in calls)
        self._arrays = sum(part.addresses for part in parts)
        self._may_fuse = 0 < self._arrays <= MAX_FUSED_ARRAYS and not in_python

    def _set_table(self, adapters: list[int], *kinds_of_row: Sequence[Sequence[int]]) -> None:
        self._rows = [[np.array(row, dtype=np.int64) for row in kind] for kind in kinds_of_row]
        pointers = ([row.ctypes.data for row in kind] for kind in self._rows)
        self.table = np.array([adapters, *pointers], dtype=np.int64).T.copy()

    def fuse_if_hot(self, seconds: float, signals: Vector, cursor: Counts) -> None:
        if not self._may_fuse:
            return
        _seconds_run[self._structure] += seconds
        if _seconds_run[self._structure] < FUSING_SECONDS_PER_ARRAY * self._arrays:
            return
        from blockident.compiler import compiler

        with compiler.LOCK:
            adapter = compiler.fused(self._parts)
        addresses = [signals.ctypes.data, cursor[loop.CALL :].ctypes.data]
        addresses += [address for own in self._addresses for address in own]
        self._set_table([adapter], [addresses], [[]])
        self.gates, self._may_fuse = np.full((1, 2), loop.ALWAYS, dtype=np.uint64), False


def _interpret(call: Call) -> None:
    call.kernel(*map(unpacked, call.views, call.arguments))
