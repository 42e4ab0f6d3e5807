"""Users' kernels as routines. They may use NumPy, so numba compiles them, with bounds checks.

Importing this module loads numba, which is slow. It uses only numba's public interface.
"""

import functools
import itertools
import re
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from blockident.blocks.contract.block import Kernel
from blockident.compiler.arguments import ArrayView, RecordView, View, is_whole
from blockident.compiler.fingerprints import fingerprint, is_own, is_plain, references
from blockident.compiler.machine_code import LOCK
from blockident.errors import InputError, refuse

WORDS = types.CPointer(types.int64)
PLACE_IN_MESSAGE = re.compile(
    r'^File "(.+)", line (\d+):|During: .* at (.+) \((\d+)\)$', re.MULTILINE
)
CURE = (
    "Keep to numbers, NumPy and loops, and write only to outputs and state. "
    "For ordinary Python, use bi.block(compiled=False) or bi.python_kernel."
)

# They never go to disk, as a user's kernel may depend on things that no fingerprint sees.
_routines: dict[str, Any] = {}


def routine_of(kernel: Kernel, views: tuple[View, ...]) -> int:
    """Return the address of a routine that takes the same row as a portable one."""
    with LOCK:
        if (key := fingerprint((kernel, repr(views)))) not in _routines:
            try:
                _routines[key] = _Wrapper().around(_jit(kernel, fingerprint(kernel)), views)
            except NumbaError as error:
                raise _refusal(kernel, error) from error
        return int(_routines[key].address)


class _Wrapper:
    """The text of a function that rebuilds a kernel's arguments from a row, and calls it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.scope: dict[str, Any] = {"carray": numba.carray, "np": np}
        self.types: dict[str, Any] = {}
        self.words: Iterator[str] = (f"row[{i}]" for i in itertools.count())

    def around(self, kernel: Any, views: tuple[View, ...]) -> Any:
        given = ", ".join([self.argument(view) for view in views])
        lines = ["def routine(row, fault):", *self.lines, f"kernel({given})", "fault[0] = 0"]
        exec("\n    ".join(lines), scope := self.scope | {"kernel": kernel})
        return numba.cfunc(types.void(WORDS, WORDS), locals=self.types)(scope["routine"])

    def argument(self, view: View) -> str:
        if isinstance(view, RecordView):
            self.scope[name := f"record_{len(self.scope)}"] = view.record
            return f"{name}({', '.join([self.argument(field) for field in view.fields])})"
        if is_whole(view):
            return next(self.words)
        address, dtype = self.local(next(self.words), types.voidptr), np.dtype(view.dtype)
        if not isinstance(view, ArrayView):
            return f"carray({address}, 1, np.{dtype})[0]"
        shape = "".join(f"{word}, " for word in itertools.islice(self.words, view.rank))
        kind = types.Array(numba.from_dtype(dtype), view.rank, "C", readonly=not view.writable)
        return self.local(f"carray({address}, ({shape}), np.{dtype})", kind)

    def local(self, value: str, kind: Any) -> str:
        self.types[name := f"local_{len(self.types)}"] = kind
        self.lines.append(f"{name} = {value}")
        return name


@functools.cache
def _jit(function: Any, version: str) -> Any:
    """Give the function, and every plain function that it calls, to numba."""
    named = references(function).items()
    scope = {name: _jit(v, fingerprint(v)) if is_plain(v) else v for name, v in named}
    code, scope = function.__code__, function.__globals__ | scope
    closure = tuple(CellType(scope[variable]) for variable in code.co_freevars)
    twin = FunctionType(code, scope, function.__name__, function.__defaults__, closure or None)
    options = {"boundscheck": not is_own(function), "error_model": "numpy", "forceinline": True}
    return numba.njit(twin, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def _refusal(kernel: Kernel, error: NumbaError) -> InputError:
    """Name the first line of the user's that numba's message points to."""
    functions, place = _users_functions(kernel), kernel.__qualname__
    for found in PLACE_IN_MESSAGE.findall(str(error)):
        file, line = filter(None, found)
        for function in functions:
            code = function.__code__
            if file == code.co_filename and int(line) in (n for *_, n in code.co_lines()):
                return refuse(
                    f"{function.__qualname__}, {file}, line {line}", f"does not compile. {CURE}"
                )
    return refuse(place, f"does not compile. {CURE}")


def _users_functions(function: Any) -> list[Any]:
    called = (value for value in references(function).values() if is_plain(value))
    own = [] if is_own(function) or hasattr(function, "source_text") else [function]
    return own + [inner for value in called for inner in _users_functions(value)]
