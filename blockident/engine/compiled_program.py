"""The calls of one tick as machine code, which is optimised once that pays.

A built-in kernel begins as a portable routine that is not optimised, and compiles in milliseconds.
A diagram that runs for about as long as it takes to specialise it is specialised. Kernels that have
run for long in many diagrams, each of them too briefly for that, are optimised as they are. All
three forms give the same bits, and whichever the cache holds is used from the start.
"""

import ctypes
import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from blockident.blocks.contract.kernels import is_python
from blockident.compiler import foreign_faults, loop, machine_code, routines, specialising
from blockident.compiler.arguments import KernelCall, View, address_of
from blockident.compiler.fingerprints import code_size, digest, is_own
from blockident.compiler.machine_code import Effort
from blockident.engine.memory import Memory
from blockident.engine.program import Program, interpret

# What optimising takes, for each byte of a kernel's bytecode and for each call of one.
SECONDS_PER_BYTE, SECONDS_PER_CALL = 1.5e-5, 4e-4
MAX_SERIES = 500  # calls in one specialised routine, as Ctrl-C waits while one compiles
PATIENCE = 1.5  # times its cost, before a kernel is optimised, so that specialising comes first
RELIABLE_SECONDS = 0.005  # of running, before the time that is to come is believed

_seconds_run = defaultdict[str, float](float)  # by the key of a program
_share_paid = defaultdict[str, float](float)  # of the cost of optimising, by the key of a kernel


class Series(NamedTuple):
    """Successive calls of built-in kernels, which can become one specialised routine."""

    numbers: range
    key: str


class CompiledProgram(Program):
    """A Program whose kernels and loop run as machine code."""

    def __init__(self, calls: Sequence[KernelCall], memory: Memory) -> None:
        super().__init__(calls, memory)
        self._buffers = specialising.Buffers(memory.signals, memory.cursor)
        self._callbacks: list[Any] = []
        self._redirected: dict[int, int] = {}  # the address that stands in for each placeholder's
        self._foreign = {
            n: self._foreign_routine(n) for n, c in enumerate(calls) if self._is_foreign(c)
        }
        self.has_foreign_routines = bool(self._foreign)
        self._series = self._find_series()
        self._key = "".join(series.key for series in self._series)
        self._specialised = {s: a for s in self._series if (a := self._find_specialised(s))}
        self._link()

    def _is_foreign(self, call: KernelCall) -> bool:
        return is_python(call.kernel) or not is_own(call.kernel)

    def _foreign_routine(self, number: int) -> int:
        call = self.calls[number]
        if is_python(call.kernel):
            callback = foreign_faults.calling_back(functools.partial(interpret, call, {}))
            self._callbacks.append(callback)
            return ctypes.cast(callback, ctypes.c_void_p).value or 0
        from blockident.compiler.user_kernels import routine_of  # numba is slow to load

        return routine_of(call.kernel, _views(call))

    def _find_series(self) -> list[Series]:
        def text(n: int) -> str:
            call = self.calls[n]
            outlines = "".join(map(self._buffers.outline, call.arguments))
            return f"{n}{_key(call)}{call.gates}{outlines}"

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
        found = dict(self._foreign)  # by the number of each routine's first call
        self._unoptimised: dict[str, KernelCall] = {}
        for series in self._series:
            if series not in self._specialised:
                found |= {n: self._portable(self.calls[n]) for n in series.numbers}
        words, entries = list(self._buffers.addresses), {}
        for n, routine in found.items():
            entries[n] = routine, 8 * len(words), n, *self.gates_of(self.calls[n])
            for argument in self.calls[n].arguments:
                words += self._buffers.words(argument)
        for (numbers, _), routine in self._specialised.items():
            entries[numbers[0]] = routine, 0, numbers[0], loop.ALWAYS, loop.ALWAYS
        rows, memory = np.array(words, dtype=np.int64), self.memory
        table = np.array([entries[n] for n in sorted(entries)], dtype=np.int64)
        table = table.reshape(-1, loop.COLUMNS)
        table[:, loop.ROW] += address_of(rows)
        values = table, memory.periods, memory.signals, memory.cursor
        bound, places = routines.BoundRoutine(loop.run, values), dict[int, Any]()
        # In one step, so that Ctrl-C cannot leave a loop whose rows have been freed.
        self.loop, self._rows, self._words, self._places = bound, rows, rows.copy(), places
        for placeholder, address in self._redirected.items():
            self._redirect(placeholder, address)

    def run(self) -> None:
        if self._foreign:
            foreign_faults.run_watched(self.loop)
            return
        self.loop.call()
        if self.loop.fault:
            raise self.loop.halt()

    def _portable(self, call: KernelCall) -> int:
        if routine := machine_code.find(key := _key(call), Effort.LIGHT):
            return routine
        self._unoptimised[key] = call
        return routines.portable(call.kernel, _views(call), Effort.NONE)

    def redirect(self, placeholder: Any, array: Any) -> None:
        self._redirect(address_of(placeholder), address_of(array))

    def _redirect(self, placeholder: int, address: int) -> None:
        if placeholder not in self._places:
            self._places[placeholder] = np.flatnonzero(self._words == placeholder)
        self._rows[self._places[placeholder]] = self._redirected[placeholder] = address

    @functools.cached_property
    def _costs(self) -> dict[Series, float]:
        return {s: _cost([self.calls[n] for n in s.numbers]) for s in self._series}

    def account(self, seconds: float, seconds_to_come: float = 0.0) -> None:
        if len(self._specialised) == len(self._series):
            return
        _seconds_run[self._key] += seconds
        if (spent := _seconds_run[self._key]) < RELIABLE_SECONDS:
            return
        waiting = [series for series in self._series if series not in self._specialised]
        if spent + seconds_to_come > sum(self._costs[series] for series in waiting):
            self._specialised[waiting[0]] = self.specialised_routine(waiting[0])
            self._link()
        elif self._unoptimised:
            self._pay_for_kernels(seconds)

    def specialised_routine(self, series: Series) -> int:
        calls, first = [self.calls[n] for n in series.numbers], series.numbers[0]
        translate = functools.partial(specialising.specialised, calls, first, self._buffers)
        return machine_code.compiled(series.key, Effort.FULL, translate)

    def _pay_for_kernels(self, seconds: float) -> None:
        share = seconds / _cost(list(self._unoptimised.values()))
        for key in self._unoptimised:
            _share_paid[key] += share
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
