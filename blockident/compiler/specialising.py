"""Specialised routines, which make a whole series of calls.

All the sizes, and the places of the arguments, are built in. The row of such a routine holds only
the addresses of a few buffers.
"""

from collections.abc import Callable, Sequence
from typing import Any

from blockident.compiler import tree
from blockident.compiler.arguments import (
    Argument,
    ArrayView,
    FormulasView,
    KernelCall,
    RecordView,
    address_of,
    is_constant,
    is_whole,
    record_view,
    row_words,
    viewed_leaves,
)
from blockident.compiler.expressions import call_of
from blockident.compiler.loop import ALWAYS, CALL
from blockident.compiler.routines import calling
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
    struct_layout,
)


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
        if id(whole) not in self._numbers:
            self._numbers[id(whole)] = len(self.addresses)
            self.addresses.append(address_of(whole))
        number = self._numbers[id(whole)]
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
        for gate in (gate for gate in call.gates if gate != ALWAYS):
            is_open = tree.convert(tree.load(pointer(buffers.signals, gate, REAL)), tree.TRUTH)
            statements = [tree.If(is_open, statements, [])]
        series.body += statements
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
    if isinstance(view, FormulasView):
        return value
    if is_whole(view):
        return constant(int(value))
    data = place([value], element_type(value.dtype))
    if isinstance(view, ArrayView):
        return Array(data, tuple(map(constant, value.shape)))
    return tree.load(data)
