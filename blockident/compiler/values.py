"""The arrays and records of a kernel, as the expressions that locate them.

A record is laid out in one of two ways. A `RowLayout` reads every address and size at run time, so
that one piece of code serves all sizes. A `StructLayout` has the sizes built in.
"""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from blockident.compiler.arguments import (
    ArrayView,
    FormulasView,
    RecordView,
    View,
    is_constant,
    is_whole,
    record_view,
)
from blockident.compiler.tree import (
    REAL,
    WHOLE,
    Expression,
    Field,
    Load,
    Pointer,
    Scalar,
    Struct,
    constant,
    load,
    member,
    offset,
)
from blockident.structures.equations.formulas import Formulas

AXES = ("length", "columns", "depth")
ROW = Pointer(WHOLE)

# An Expression, an Array, a Record, a list of values for a tuple, or a Python object that is known
# when translating, such as a function or a module.
Value = Any


class Array(NamedTuple):
    """Numbers that lie together, with the last axis running fastest."""

    data: Expression
    shape: tuple[Expression, ...]


class Record(NamedTuple):
    layout: "RowLayout | StructLayout"
    pointers: dict[str, Expression]  # by the ending that each adds to the record's name

    def field(self, name: str) -> Value:
        return self.layout.field(self.pointers, name)


def mapped(value: Value, change: Callable[[str, Expression], Expression], name: str = "") -> Value:
    """Rebuild a value with `change` applied to each of its expressions, and to a name for it."""
    match value:
        case Expression():
            return change(name, value)
        case Array():
            data, lengths = change(name, value.data), zip(AXES, value.shape, strict=False)
            return Array(data, tuple([change(f"{name}.{axis}", n) for axis, n in lengths]))
        case Record():
            pointers = value.pointers.items()
            return Record(value.layout, {end: change(name + end, p) for end, p in pointers})
        case list():
            return [mapped(item, change, f"{name}.{i}") for i, item in enumerate(value)]
    return value


def parts(value: Value) -> list[Expression]:
    """List the expressions of a value, in the order in which `mapped` takes them."""
    match value:
        case Expression():
            return [value]
        case Array():
            return [value.data, *value.shape]
        case Record():
            return list(value.pointers.values())
        case list():
            return [part for item in value for part in parts(item)]
    return []


def form_of(value: Value) -> Hashable:
    """Describe a value, but for the types of its numbers. One name holds values of one form."""
    match value:
        case Expression():
            return Scalar
        case Array():
            return value.data.type, len(value.shape)
        case Record():
            return value.layout
        case list():
            return tuple(map(form_of, value))
        case Formulas():
            return value
    return id(value)


def element_type(dtype: Any) -> Scalar:
    return REAL if dtype == np.float64 else WHOLE


def words_in_row(view: View) -> int:
    if isinstance(view, RecordView):
        return row_layout(view.record).words
    if isinstance(view, FormulasView):
        return 0
    return 1 + view.rank if isinstance(view, ArrayView) else 1


def from_row(view: View, row: Expression) -> Value:
    """Read an argument from the words that `arguments.row_words` gives for it."""
    if isinstance(view, RecordView):
        return Record(row_layout(view.record), {"": row})
    if isinstance(view, FormulasView):
        return view.formulas
    if is_whole(view):
        return Load(WHOLE, row, True)
    data = Load(Pointer(element_type(view.dtype)), row, True)
    if not isinstance(view, ArrayView):
        return load(data)
    lengths = [Load(WHOLE, offset(row, constant(1 + axis)), True) for axis in range(view.rank)]
    return Array(data, tuple(lengths))


class RowLayout:
    """A record as a pointer to a row of words, which holds the address and shape of each field."""

    def __init__(self, view: RecordView) -> None:
        self.fields: dict[str, tuple[View, int]] = {}
        self.words = 0
        for name, inner in zip(view.names, view.fields, strict=True):
            self.fields[name] = inner, self.words
            self.words += words_in_row(inner)

    def field(self, pointers: dict[str, Expression], name: str) -> Value:
        view, word = self.fields[name]
        return from_row(view, offset(pointers[""], constant(word)))


@functools.cache
def row_layout(record: Any) -> RowLayout:
    return RowLayout(record_view(record))


VARIABLES, CONSTANTS = "", ".constants"


class Leaf(NamedTuple):
    """An array or a real number in a StructLayout."""

    part: str  # VARIABLES or CONSTANTS
    type: Scalar
    shape: tuple[int, ...] | None


class StructLayout:
    """A record as two structs, one of what kernels may change and one of its constants.

    The engine lays out its memory in the same order. Whole numbers are known when translating.
    """

    def __init__(self, name: str, fields: tuple[tuple[str, "Leaf | StructLayout | int"], ...]):
        self.fields = dict(fields)
        self.words = dict.fromkeys([VARIABLES, CONSTANTS], 0)
        self.structs: dict[str, Struct] = {}  # those of the two that have any fields

        def add(part: str, title: str, kind: Scalar | Struct, shape: Any) -> None:
            struct = self.structs.setdefault(part, Struct(name + part))
            struct.fields[title] = Field(title, kind, shape, self.words[part])

        for title, inner in fields:
            if isinstance(inner, Leaf):
                add(inner.part, title, inner.type, inner.shape)
                self.words[inner.part] += math.prod(inner.shape or ())
            elif isinstance(inner, StructLayout):
                for part, words in inner.words.items():
                    if part in inner.structs:
                        add(part, title, inner.structs[part], None)
                    self.words[part] += words
            else:
                self.words[CONSTANTS] += 1
        self.structs = dict(sorted(self.structs.items()))

    def field(self, pointers: dict[str, Expression], name: str) -> Value:
        inner = self.fields[name]
        if isinstance(inner, StructLayout):
            return Record(inner, {part: member(pointers[part], name) for part in inner.structs})
        if not isinstance(inner, Leaf):
            return constant(inner)
        data = member(pointers[inner.part], name)
        return load(data) if inner.shape is None else Array(data, tuple(map(constant, inner.shape)))


_shared_layout = functools.cache(StructLayout)


def struct_layout(view: RecordView, record: Any) -> StructLayout:
    """Return the layout of a record, which is one object for all records of its type and sizes."""
    fields: list[tuple[str, Leaf | StructLayout | int]] = []
    for name, inner, value in zip(view.names, view.fields, record, strict=True):
        if isinstance(inner, RecordView):
            fields.append((name, struct_layout(inner, value)))
        elif is_whole(inner):
            fields.append((name, int(value)))
        else:
            part = CONSTANTS if is_constant(inner) else VARIABLES
            shape = value.shape if isinstance(inner, ArrayView) else None
            fields.append((name, Leaf(part, element_type(inner.dtype), shape)))
    return _shared_layout(view.record.__name__, tuple(fields))
