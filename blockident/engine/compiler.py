"""Each kernel is compiled once, whatever the diagram, behind an adapter of one signature."""

import functools
import inspect
from collections.abc import Callable, Hashable
from types import CellType, FunctionType
from typing import Any, cast
from weakref import WeakValueDictionary

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError

from blockident.blocks.block import Kernel
from blockident.engine import jumps, loop
from blockident.engine.arguments import View
from blockident.engine.fingerprints import fingerprint, is_own, is_plain, references
from blockident.errors import refuse

# No fastmath: with reassociation allowed, least-squares estimates drift off the truth.
INNER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
LOCK = global_compiler_lock  # to be held around every use of this module
JUMPS = fingerprint(inspect.getsource(jumps))

_adapters: dict[str, Any] = {}  # by fingerprint; this also keeps their machine code alive
_callbacks: WeakValueDictionary[int, Callable[[], None]] = WeakValueDictionary()


@functools.cache
def _view_fingerprint(views: Hashable) -> str:
    return fingerprint(repr(views))


def address_of(kernel: Kernel, views: tuple[View, ...]) -> int:
    """Where the adapter of this kernel is, compiling it only if no cache has it."""
    key = fingerprint((kernel, _view_fingerprint(cast(Hashable, views)), JUMPS))
    if key not in _adapters:
        scope = {"call_kernel": jumps.caller(_jit(kernel, fingerprint(kernel)), views)}
        adapter = _renamed(_adapter, f"{kernel.__name__}_{key}", scope)
        # A user's kernel may depend on things that no fingerprint sees, so it never goes to disk.
        own = is_own(kernel)
        try:
            with jumps.short_loops(views):
                signature = numba.none(jumps.ROW)
                _adapters[key] = _compile(adapter, signature, own, _nrt=not own, **INNER)
        except NumbaError as error:
            cure = "Keep to numbers, NumPy and loops, and write only to outputs and state."
            python = "For ordinary Python, use bi.block(compiled=False) or bi.python_kernel."
            raise refuse(kernel.__qualname__, f"does not compile. {cure} {python}") from error
    return _address(_adapters[key])


@functools.cache
def compiled_loop() -> Callable[..., None]:
    name = f"run_{fingerprint((loop.run, JUMPS))}"
    run = _renamed(loop.run, name, vars(loop) | {"invoke": jumps.jump})
    table = "u8[:, ::1]"
    signature = (
        f"none(i8[:, ::1], {table}, i8[::1], f8[::1], i8[::1], i8,"
        f" f8[::1], {table}, f8[::1], {table}, {table})"
    )
    options = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    # Its entry point, past numba's choice among signatures, which would double the cost of a step.
    _adapters[name] = _compile(run, signature, True, **options)
    [compiled] = _adapters[name].overloads.values()
    return cast(Callable[..., None], compiled.entry_point)


def callback(function: Callable[[], None]) -> tuple[int, list[int]]:
    """An adapter and a row that call back into Python, for as long as the function lives."""
    if "callback" not in _adapters:
        _adapters["callback"] = numba.njit(numba.none(jumps.ROW))(_call_back)
    _callbacks[id(function)] = function
    return _address(_adapters["callback"]), [id(function)]


def _call_back(row: Any) -> None:
    key = row[0]
    with numba.objmode():
        _run_callback(key)


def _run_callback(key: int) -> None:
    _callbacks[key]()


def _address(adapter: Any) -> int:
    [compiled] = adapter.overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _adapter(row: Any) -> None:
    call_kernel(row)  # type: ignore[name-defined]  # noqa: F821 (`address_of` supplies it)


def _compile(function: Any, signature: Any, cache: bool, **options: Any) -> Any:
    try:
        return numba.njit(signature, cache=cache, **options)(function)
    except RuntimeError:  # numba found no folder that it may write to
        return numba.njit(signature, **options)(function)


@functools.cache
def _jit(function: Any, version: str) -> Any:
    """The function, and every plain function that it calls, as numba functions."""
    named = references(function).items()
    scope = {name: _jit(v, fingerprint(v)) if is_plain(v) else v for name, v in named}
    twin = _renamed(function, f"{function.__name__}_{version}", function.__globals__ | scope)
    checked = not is_own(function)
    return numba.njit(twin, boundscheck=checked, _nrt=checked, forceinline=True, **INNER)


def _renamed(function: Any, name: str, scope: dict[str, Any]) -> Any:
    """numba keeps a cache file per name, so a name for each version keeps processes apart."""
    code = function.__code__
    closure = tuple(CellType(scope[variable]) for variable in code.co_freevars)
    scope = scope | {"__name__": function.__module__}
    twin = FunctionType(code, scope, name, function.__defaults__, closure or None)
    twin.__qualname__ = name
    return twin
