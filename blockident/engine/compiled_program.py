"""The calls of one tick as machine code, which is optimised once that pays.

A built-in kernel begins as a portable routine that is not optimised, and compiles in milliseconds.
A diagram that runs for about as long as it takes to specialise it is specialised. Kernels that have
run for long in many diagrams, each of them too briefly for that, are optimised as they are. All
three forms give the same bits, and whichever the cache holds is used from the start.
"""

import ctypes
import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from blockident.blocks.contract.kernels import is_python
from blockident.compiler import foreign_faults, loop, machine_code, routines
from blockident.compiler.arguments import KernelCall, View, address_of
from blockident.compiler.fingerprints import code_size, digest, is_own
from blockident.compiler.machine_code import Effort
from blockident.engine.memory import Memory
from blockident.engine.program import Program

# What optimising takes, for each byte of a kernel's bytecode and for each call of one.
SECONDS_PER_BYTE, SECONDS_PER_CALL = 1.5e-5, 4e-4
MAX_SERIES = 500  # calls in one specialised routine, as Ctrl-C waits while one compiles
PATIENCE = 1.5  # times its cost, before a kernel is optimised, so that specialising comes first
RELIABLE_SECONDS = 0.005  # of running, before the time that is to come is believed

_seconds_run = Counter[str]()  # by the key of a program
_share_paid = Counter[str]()  # of the cost of optimising, by the key of a kernel


class Series(NamedTuple):
    """Successive calls of built-in kernels, which can become one specialised routine."""

    numbers: range
    key: str


class CompiledProgram(Program):
    """A Program whose kernels and loop run as machine code."""

    def __init__(self, calls: Sequence[KernelCall], memory: Memory) -> None:
        super().__init__(calls, memory)
        self._buffers = routines.Buffers(memory.signals, memory.cursor)
        described = [[self._buffers.describe(a) for a in call.arguments] for call in calls]
        rows = [[word for words, _ in own for word in words] for own in described]
        self._words = np.array([*itertools.chain(*rows, self._buffers.addresses)], dtype=np.int64)
        places = itertools.accumulate(
            (8 * len(row) for row in rows), initial=address_of(self._words)
        )
        *self._rows, self._row_of_buffers = places
        self._callbacks: list[Any] = []
        self._placeholders: dict[int, Any] = {}
        self._foreign = {
            n: self._foreign_routine(n) for n, c in enumerate(calls) if self._is_foreign(c)
        }
        self._series = self._find_series([[outline for _, outline in own] for own in described])
        self._key = "".join(series.key for series in self._series)
        self._specialised = {s: a for s in self._series if (a := self._find_specialised(s))}
        self._link()

    def _is_foreign(self, call: KernelCall) -> bool:
        return is_python(call.kernel) or not is_own(call.kernel)

    def _foreign_routine(self, number: int) -> int:
        call = self.calls[number]
        if is_python(call.kernel):
            callback = foreign_faults.calling_back(functools.partial(self.call_in_python, number))
            self._callbacks.append(callback)
            return ctypes.cast(callback, ctypes.c_void_p).value or 0
        from blockident.compiler.user_kernels import routine_of  # numba is slow to load

        return routine_of(call.kernel, _views(call))

    def _find_series(self, outlines: list[list[str]]) -> list[Series]:
        def text(n: int) -> str:
            return f"{n}{_key(self.calls[n])}{self.calls[n].gates}{outlines[n]}"

        found, first = [], 0
        for end in [*self._foreign, len(self.calls)]:
            for start in range(first, end, MAX_SERIES):
                numbers = range(start, min(start + MAX_SERIES, end))
                found.append(Series(numbers, digest("".join(map(text, numbers)))))
            first = end + 1
        return found

    def _find_specialised(self, series: Series) -> int | None:
        return machine_code.find(series.key, Effort.FULL)

    def _link(self) -> None:
        """Make the loop's tables from the best routines that there are."""
        entries = {n: (routine, self._rows[n], n) for n, routine in self._foreign.items()}
        gated = list(self.calls)
        portable: dict[str, int] = {}
        self._unoptimised: dict[str, KernelCall] = {}
        for series in self._series:
            if routine := self._specialised.get(series):
                first = series.numbers[0]
                entries[first] = routine, self._row_of_buffers, first
                gated[first] = gated[first]._replace(gates=())
                continue
            for n in series.numbers:
                if (key := _key(call := self.calls[n])) not in portable:
                    if not (routine := machine_code.find(key, Effort.LIGHT)):
                        self._unoptimised[key] = call
                    portable[key] = routine or routines.portable(
                        call.kernel, _views(call), Effort.NONE
                    )
                entries[n] = portable[key], self._rows[n], n
        order, memory = sorted(entries), self.memory
        table = np.array([entries[n] for n in order], dtype=np.int64).reshape(-1, 3)
        tables = table, self.gates([gated[n] for n in order])
        values = *tables, memory.periods, memory.signals, memory.cursor
        bound = routines.BoundRoutine(loop.run, values)
        self.run = functools.partial(foreign_faults.run_watched, bound) if self._foreign else bound

    def redirect(self, placeholder: Any, array: Any) -> None:
        if id(placeholder) not in self._placeholders:
            places = np.flatnonzero(self._words == address_of(placeholder))
            self._placeholders[id(placeholder)] = places
        self._words[self._placeholders[id(placeholder)]] = address_of(array)

    @functools.cached_property
    def _costs(self) -> dict[Series, float]:
        return {s: _cost([self.calls[n] for n in s.numbers]) for s in self._series}

    def account(self, seconds: float, seconds_to_come: float = 0.0) -> None:
        if len(self._specialised) == len(self._series):
            return
        _seconds_run[self._key] += seconds  # type: ignore[assignment]
        if (spent := _seconds_run[self._key]) < RELIABLE_SECONDS:
            return
        waiting = [series for series in self._series if series not in self._specialised]
        if spent + seconds_to_come > sum(self._costs[series] for series in waiting):
            self._specialise(waiting[0])
        elif self._unoptimised:
            self._pay_for_kernels(seconds)

    def _specialise(self, series: Series) -> None:
        calls, first = [self.calls[n] for n in series.numbers], series.numbers[0]
        translate = functools.partial(routines.specialised, calls, first, self._buffers)
        self._specialised[series] = machine_code.compiled(series.key, Effort.FULL, translate)
        self._link()

    def _pay_for_kernels(self, seconds: float) -> None:
        share = seconds / _cost(list(self._unoptimised.values()))
        _share_paid.update(dict.fromkeys(self._unoptimised, share))  # type: ignore[arg-type]
        if due := [call for key, call in self._unoptimised.items() if _share_paid[key] > PATIENCE]:
            for call in due:
                routines.portable(call.kernel, _views(call), Effort.LIGHT)
            self._link()


def _views(call: KernelCall) -> tuple[View, ...]:
    return tuple([argument.view for argument in call.arguments])


def _key(call: KernelCall) -> str:
    return routines.key_of(call.kernel, _views(call))


def _cost(calls: list[KernelCall]) -> float:
    """Estimate the seconds that it takes to optimise some calls."""
    size = sum(map(code_size, {call.kernel for call in calls}))
    return SECONDS_PER_BYTE * size + SECONDS_PER_CALL * len(calls)
