"""Bringing back the exception of a routine that is not our own machine code.

No exception can pass through the loop. A Python kernel's is caught and kept here. For a kernel that
numba has compiled, numba hands it to `sys.unraisablehook`, so a hook of ours keeps it.
"""

import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Any

from blockident.compiler.routines import CUT_SHORT, BoundRoutine, Routine


class _Caught(threading.local):
    error: BaseException | None = None
    loop: BoundRoutine | None = None  # that this thread is running


_caught = _Caught()


class _Hook:
    """It passes on to the hook before it whatever does not come from a kernel."""

    def __init__(self, before: Callable[[Any], object]) -> None:
        self._before = before

    def __call__(self, report: Any) -> None:
        is_running = _caught.loop is not None and _caught.loop.fault.value == CUT_SHORT
        if is_running and isinstance(report.object, str):
            _caught.error = report.exc_value
        else:
            self._before(report)


def calling_back(function: Callable[[], None]) -> Any:
    """Make a routine that calls a Python function. It lasts as long as the returned object."""

    def routine(row: int, fault: int) -> None:
        try:
            function()
            ctypes.c_int64.from_address(fault).value = 0
        except BaseException as error:
            _caught.error = error

    return Routine(routine)


def run_watched(loop: BoundRoutine) -> None:
    """Run a loop that has foreign routines, and raise what any of them raised."""
    if not isinstance(sys.unraisablehook, _Hook):
        sys.unraisablehook = _Hook(sys.unraisablehook)
    outer, _caught.loop = _caught.loop, loop
    try:
        loop.call()
    finally:
        _caught.loop = outer
    if loop.fault.value == CUT_SHORT:
        error, _caught.error = _caught.error, None
        # Ctrl-C can strike a Python routine before it has begun, and is then only printed.
        raise error or KeyboardInterrupt
    if loop.fault:
        raise loop.halt()
