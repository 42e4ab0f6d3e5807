"""Built-in kernels as routines, which are machine code of one signature: `routine(row, fault)`.

A portable routine calls one kernel. It reads every address and size from its row, so it serves any
diagram.
"""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.compiler import machine_code, tree
from blockident.compiler.arguments import (
    View,
    address_of,
    row_words,
    view_for,
    views_of,
)
from blockident.compiler.expressions import call_of
from blockident.compiler.fingerprints import digest, fingerprint
from blockident.compiler.machine_code import Effort
from blockident.compiler.translator import Translator
from blockident.compiler.tree import Function, Variable, constant
from blockident.compiler.values import (
    ROW,
    Value,
    from_row,
    parts,
    words_in_row,
)
from blockident.diagrams.schedule import arguments
from blockident.numerics.kernel_types import Halt

Routine = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
CUT_SHORT = 1  # the fault of a routine that did not get to its end. Any other is a text's address

_translator = Translator()
_keys: dict[tuple[Any, ...], tuple[str, tuple[View, ...]]] = {}


def key_of(kernel: Kernel, views: tuple[View, ...]) -> str:
    """Digest a built-in kernel, all that it calls, and how it sees its arguments."""
    if (identity := (kernel, *map(id, views))) not in _keys:  # views are slow to hash
        _keys[identity] = digest(fingerprint(kernel) + repr(views)), views
    return _keys[identity][0]


def portable(kernel: Kernel, views: tuple[View, ...], effort: Effort) -> int:
    """Return the address of a kernel's portable routine."""

    def translate() -> Function:
        routine, word = Function("routine", parameters=[row := Variable(ROW, "row")]), 0
        values = []
        for view in views:
            values.append(from_row(view, tree.offset(row, constant(word))))
            word += words_in_row(view)
        routine.body += [calling(_translator, kernel, values, routine)]
        return routine

    return machine_code.compiled(key_of(kernel, views), effort, translate)


def calling(translator: Translator, kernel: Any, values: list[Value], caller: Function) -> Any:
    return tree.Evaluate(call_of(translator.translate(kernel, values), parts(values), caller))


class BoundRoutine:
    """A built-in kernel on fixed arrays, which Python calls without arguments."""

    def __init__(self, kernel: Kernel, values: Sequence[Any]) -> None:
        views = tuple(map(view_for, views_of(kernel, frozenset(arguments(kernel))), values))
        self._values = values  # which keeps their memory in use
        words = [word for pair in zip(views, values, strict=True) for word in row_words(*pair)]
        self._row, self.fault = np.array(words, dtype=np.int64), ctypes.c_int64()
        self.addresses = portable(kernel, views, Effort.LIGHT), address_of(self._row)
        given = map(ctypes.c_void_p, (self.addresses[1], ctypes.addressof(self.fault)))
        self.call = functools.partial(Routine(self.addresses[0]), *given)

    def __call__(self) -> None:
        self.call()
        if self.fault:
            raise self.halt()

    def halt(self) -> Halt:
        return Halt(ctypes.string_at(self.fault.value).decode())
