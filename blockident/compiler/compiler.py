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

from blockident.blocks.contract.block import Kernel
from blockident.compiler import fusion, jumps, linking, loop, tuning
from blockident.compiler.arguments import View
from blockident.compiler.fingerprints import fingerprint, is_own, is_plain, references
from blockident.errors import refuse

# No fastmath: with reassociation allowed, least-squares estimates drift off the truth.
INNER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
LOCK = global_compiler_lock  # to be held around every use of this module
JUMPS = fingerprint(tuple(map(inspect.getsource, (jumps, linking, tuning))))

_adapters: dict[str, Any] = {}  # by fingerprint; this also keeps their machine code alive
_callbacks: WeakValueDictionary[int, Callable[[], None]] = WeakValueDictionary()


@functools.cache
def _view_fingerprint(views: Hashable) -> str:
    return fingerprint(repr(views))


def adapter_of(kernel: Kernel, views: tuple[View, ...]) -> Any:
    """It is compiled only if no cache has it."""
    key = fingerprint((kernel, _view_fingerprint(cast(Hashable, views)), JUMPS))
    if key not in _adapters:
        scope = {"call_kernel": jumps.caller(_jit(kernel, fingerprint(kernel)), views)}
        adapter = _renamed(_adapter, f"{kernel.__name__}_{key}", scope)
        # A user's kernel may depend on things that no fingerprint sees, so it never goes to disk.
        own = is_own(kernel)
        try:
            with tuning.short_loops(whole_nests=jumps.unrolled_size(views) is not None):
                _adapters[key] = _compile(adapter, jumps.ADAPTER, own, _nrt=not own, **INNER)
        except NumbaError as error:
            cure = "Keep to numbers, NumPy and loops, and write only to outputs and state."
            python = "For ordinary Python, use bi.block(compiled=False) or bi.python_kernel."
            raise refuse(kernel.__qualname__, f"does not compile. {cure} {python}") from error
    return _adapters[key]


@functools.cache
def fused(parts: tuple[fusion.Part, ...]) -> int:
    """The address of one adapter for all these."""
    name = f"fused_{len(_adapters)}"
    _adapters[name] = fusion.fuse(parts, name)
    return int(_adapters[name].get_pointer_to_function(name))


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
    with tuning.short_loops():
        _adapters[name] = _compile(run, signature, True, **options)
    [compiled] = _adapters[name].overloads.values()
    return cast(Callable[..., None], compiled.entry_point)


@functools.cache
def for_python(function: Callable[..., None]) -> Callable[..., None]:
    """A built-in loop over kernels, compiled so that a fit can call it on its own arrays."""
    name, options = (
        f"{function.__name__}_{fingerprint((function, JUMPS))}",
        {"error_model": "numpy"},
    )
    twin = _renamed(function, name, _scope_of(function))
    return cast(Callable[..., None], _compile(twin, None, True, nogil=True, **options))


def callback(function: Callable[[], None]) -> tuple[Any, tuple[int]]:
    """An adapter and its sizes, which call back into Python, for as long as the function lives."""
    if "callback" not in _adapters:
        _adapters["callback"] = numba.njit(jumps.ADAPTER)(_call_back)
    _callbacks[id(function)] = function
    return _adapters["callback"], (id(function),)


def _call_back(addresses: Any, sizes: Any) -> None:
    key = sizes[0]
    with numba.objmode():
        _run_callback(key)


def _run_callback(key: int) -> None:
    _callbacks[key]()


@functools.cache
def address_of(adapter: Any) -> int:
    [compiled] = adapter.overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _adapter(addresses: Any, sizes: Any) -> None:
    call_kernel(addresses, sizes)  # type: ignore[name-defined]  # noqa: F821 (see `adapter_of`)


def _compile(function: Any, signature: Any, cache: bool, **options: Any) -> Any:
    try:
        return numba.njit(signature, cache=cache, **options)(function)
    except RuntimeError:  # numba found no folder that it may write to
        return numba.njit(signature, **options)(function)


@functools.cache
def _jit(function: Any, version: str) -> Any:
    """The function, and every plain function that it calls, as numba functions."""
    twin = _renamed(function, f"{function.__name__}_{version}", _scope_of(function))
    options: dict[str, Any] = {"boundscheck": True}
    if is_own(function):
        options = {"boundscheck": False, "_nrt": False, "pipeline_class": linking.LinkOnly}
    return numba.njit(twin, forceinline=True, **options, **INNER)


def _scope_of(function: Any) -> dict[str, Any]:
    named = references(function).items()
    scope = {name: _jit(v, fingerprint(v)) if is_plain(v) else v for name, v in named}
    return dict(function.__globals__) | scope


def _renamed(function: Any, name: str, scope: dict[str, Any]) -> Any:
    """numba keeps a cache file per name, so a name for each version keeps processes apart."""
    code = function.__code__
    closure = tuple(CellType(scope[variable]) for variable in code.co_freevars)
    scope = scope | {"__name__": function.__module__}
    twin = FunctionType(code, scope, name, function.__defaults__, closure or None)
    twin.__qualname__ = name
    return twin
