"""Built-in kernels as routines, which are machine code of one signature: `routine(row, fault)`.

A portable routine calls one kernel. It reads every address and size from its row, so it serves any
diagram. A specialised routine makes a whole series of calls, with all their sizes and the places of
their arguments built in. Its row holds only the addresses of a few buffers.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.compiler import machine_code, tree
from blockident.compiler.arguments import (
    Argument,
    ArrayView,
    KernelCall,
    RecordView,
    View,
    address_of,
    is_constant,
    is_whole,
    record_view,
    row_words,
    viewed_leaves,
    views_of,
)
from blockident.compiler.expressions import call_of
from blockident.compiler.fingerprints import digest, fingerprint
from blockident.compiler.loop import ALWAYS, CALL
from blockident.compiler.machine_code import Effort
from blockident.compiler.translator import Translator
from blockident.compiler.tree import REAL, WHOLE, Expression, Function, Pointer, Variable, constant
from blockident.compiler.values import (
    CONSTANTS,
    ROW,
    VARIABLES,
    Array,
    Record,
    Value,
    element_type,
    from_row,
    parts,
    struct_layout,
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


def gated(tests: Sequence[Expression], statements: list[tree.Statement]) -> list[tree.Statement]:
    for test in reversed(tests):
        statements = [tree.If(tree.convert(test, tree.TRUTH), statements, [])]
    return statements


class Buffers:
    """The arrays in which the arguments of some calls lie, numbered as they are met."""

    def __init__(self, signals: Any, cursor: Any) -> None:
        self.addresses: list[int] = []
        self._numbers: dict[int, int] = {}
        self._outlines: dict[int, str] = {}  # by the id of an argument, which many calls share
        self._words: dict[int, list[int]] = {}
        self.signals, self.cursor = self.locate(signals)[0], self.locate(cursor)[0]

    def locate(self, array: Any) -> tuple[int, int]:
        """Return the number of an array's buffer, and the word at which it begins there."""
        whole = array if array.base is None else array.base
        if (number := self._numbers.setdefault(id(whole), len(self.addresses))) == len(
            self.addresses
        ):
            self.addresses.append(address_of(whole))
        return number, (address_of(array) - self.addresses[number]) // 8

    def outline(self, argument: Argument) -> str:
        """Describe all that specialising builds in of an argument: its place and its sizes."""
        if (key := id(argument)) not in self._outlines:
            every = viewed_leaves(argument.view, argument.value)
            sizes = [int(leaf) if is_whole(own) else leaf.shape for own, leaf in every]
            places = (self.locate(leaf) for own, leaf in every if leaf.size and not is_whole(own))
            self._outlines[key] = f"{next(places, None)}{sizes}"
        return self._outlines[key]

    def words(self, argument: Argument) -> list[int]:
        """Return an argument's part of a portable routine's row."""
        if (key := id(argument)) not in self._words:
            self._words[key] = row_words(argument.view, argument.value)
        return self._words[key]


def specialised(
    calls: Sequence[KernelCall], first: int, buffers: Buffers, single: bool = False
) -> Function:
    """Translate a series of calls. Before one that may halt, the cursor gets its number."""
    translator, series = Translator(single), Function("series", has_distinct_pointers=True)
    used: dict[int, Variable] = {}

    def pointer(buffer: int, word: int, to: Any) -> Expression:
        used.setdefault(buffer, Variable(ROW, f"buffer.{buffer}"))
        return tree.offset(Variable(Pointer(to), used[buffer].name), constant(word))

    def place(arrays: list[Any], to: Any) -> Expression:
        located = (buffers.locate(array) for array in arrays if array.size)
        return pointer(*next(located, (buffers.signals, 0)), to)

    for number, call in enumerate(calls, first):
        values = [fixed_value(argument, place) for argument in call.arguments]
        statements = [calling(translator, call.kernel, values, series)]
        if statements[0].call.function.faults:
            culprit = tree.load(pointer(buffers.cursor, CALL, WHOLE))
            statements.insert(0, tree.Assign(culprit, constant(number)))
        gates = (pointer(buffers.signals, gate, REAL) for gate in call.gates if gate != ALWAYS)
        series.body += gated([tree.load(gate) for gate in gates], statements)
    series.parameters = list(used.values())
    routine = Function("routine", parameters=[row := Variable(ROW, "row")])
    given: list[Expression] = [tree.Load(ROW, tree.offset(row, constant(n))) for n in used]
    routine.body.append(tree.Evaluate(call_of(series, given, routine)))
    return routine


def fixed_value(argument: Argument, place: Callable[[list[Any], Any], Expression]) -> Value:
    """Give an argument with its sizes built in. `place` points to some arrays that lie together."""
    _, view, value = argument
    if isinstance(view, RecordView):
        layout = struct_layout(record_view(view.record), value)  # by which it was laid out
        arrays: dict[str, list[Any]] = {VARIABLES: [], CONSTANTS: []}
        for own, leaf in viewed_leaves(view, value):
            arrays[CONSTANTS if is_constant(own) else VARIABLES].append(leaf)
        return Record(layout, {end: place(arrays[end], s) for end, s in layout.structs.items()})
    if is_whole(view):
        return constant(int(value))
    data = place([value], element_type(value.dtype))
    return (
        Array(data, tuple(map(constant, value.shape)))
        if isinstance(view, ArrayView)
        else tree.load(data)
    )


class BoundRoutine:
    """A built-in kernel on fixed arrays, which Python calls without arguments."""

    def __init__(self, kernel: Kernel, values: Sequence[Any]) -> None:
        views = views_of(kernel, frozenset(arguments(kernel)))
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
