"""Digests of code, together with everything that it calls or reads.

Compiled code is stored under its fingerprint, so a change to any helper is noticed.
"""

import functools
import hashlib
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from blockident.errors import refuse

KNOWN = {"numpy", "scipy", "pandas", *sys.stdlib_module_names}  # numba knows these, or never will
OWN_PACKAGE = __name__.partition(".")[0]


def is_own(function: Any) -> bool:
    """A closure of ours holds a function of the user's."""
    return str(function.__module__).partition(".")[0] == OWN_PACKAGE and not function.__closure__


def is_plain(value: Any) -> bool:
    """Whether it is a Python function that numba does not know already."""
    return isinstance(value, FunctionType) and str(value.__module__).partition(".")[0] not in KNOWN


def references(function: Any) -> dict[str, Any]:
    """The values outside a function that its code names."""
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    scope = function.__globals__
    named = {name: scope[name] for name in function.__code__.co_names if name in scope}
    return named | dict(zip(function.__code__.co_freevars, cells, strict=True))


def fingerprint(value: Any) -> str:
    if is_plain(value):
        return _of_own_function(value) if is_own(value) else _of_function(value)
    if isinstance(value, CodeType):
        value = (value.co_code, value.co_names, value.co_consts, value.co_argcount)
    elif isinstance(value, np.ndarray):
        value = (value.shape, str(value.dtype), value.tobytes())
    elif isinstance(value, frozenset):  # whose order changes from one process to the next
        value = tuple(sorted(map(repr, value)))
    elif isinstance(value, ModuleType):
        value = value.__name__
    text = " ".join(map(fingerprint, value)) if isinstance(value, tuple) else repr(value)
    return digest(text)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@functools.cache
def code_size(function: Any) -> int:
    """Count the bytecode of a function and of all that it calls, as if each were written out."""
    called = filter(is_plain, references(function).values())
    return len(function.__code__.co_code) + sum(map(code_size, called))


def _of_function(function: Any) -> str:
    if any(value is function for value in references(function).values()):
        raise refuse(function.__qualname__, "calls itself, which a kernel cannot. Use a loop.")
    own = function.__module__, function.__code__, function.__defaults__
    return fingerprint((*own, *references(function).values()))


_of_own_function = functools.cache(_of_function)
