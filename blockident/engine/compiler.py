"""Each kernel is compiled once, whatever the diagram, behind an adapter of one signature."""

import functools
import inspect
from collections.abc import Callable, Hashable
from types import CellType, FunctionType
from typing import Any, cast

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
JUMPS = fingerprint(inspect.getsource(jumps))

_adapters: dict[str, Any] = {}  # by fingerprint; this also keeps their machine code alive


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
            with global_compiler_lock, jumps.short_loops(views):
                signature = numba.none(jumps.ROW)
                _adapters[key] = _compile(adapter, signature, own, _nrt=not own, **INNER)
        except NumbaError as error:
            cure = "Keep it to loops over its arguments, and write only to outputs and state."
            raise refuse(kernel.__qualname__, f"does not compile. {cure}\n{error}") from None
    [compiled] = _adapters[key].overloads.values()
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@functools.cache
def compiled_loop() -> Callable[..., None]:
    name = f"run_{fingerprint((loop.run, JUMPS))}"
    run = _renamed(loop.run, name, vars(loop) | {"invoke": jumps.jump})
    sheet = "Tuple((f8[::1], u8[::1], u8[::1], u8[::1]))"
    signature = f"none(i8[:, ::1], i8[::1], f8[::1], i8[::1], i8, i8, {sheet}, i8, {sheet})"
    options = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Callable[..., None] = _compile(run, signature, True, **options)
    return compiled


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
