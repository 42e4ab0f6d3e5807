"""How a kernel sees each of its arguments, as its annotations say."""

import functools
import math
import typing
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.diagrams.schedule import arguments
from blockident.errors import faults_within, refuse
from blockident.numerics.kernel_types import ArrayType, Role, Vector
from blockident.structures.equations.formulas import Formulas

Cell = type[np.float64] | type[np.int64]


class NumberView(NamedTuple):
    dtype: Cell
    role: Role = Role.CONSTANT


class ArrayView(NamedTuple):
    dtype: Cell
    rank: int
    writable: bool
    role: Role | None  # as far as its annotation says


class RecordView(NamedTuple):
    record: Any  # a NamedTuple class
    names: tuple[str, ...]
    fields: tuple["View", ...]
    role: Role | None  # of any field that has none of its own


class FormulasView(NamedTuple):
    """Equations, which take no memory: a kernel is compiled for them."""

    formulas: Formulas | None = None
    dtype: Any = None
    role: Role = Role.CONSTANT


View = NumberView | ArrayView | RecordView | FormulasView
_view_of_formulas = functools.lru_cache(maxsize=1024)(FormulasView)


class Argument(NamedTuple):
    """What a kernel is given: live memory, the way it sees that, and a name such as `est.P[1]`."""

    path: str
    view: View
    value: Any


class KernelCall(NamedTuple):
    """A kernel of a block, and the memory that it works on."""

    block: str
    kernel: Kernel
    arguments: tuple[Argument, ...]
    gates: tuple[int, ...] = ()  # it runs while all the signals at these places are true


@functools.lru_cache(maxsize=4096)
def views_of(kernel: Kernel, writable: frozenset[str]) -> tuple[View, ...]:
    hints = typing.get_type_hints(kernel, include_extras=True)
    place = kernel.__qualname__
    with faults_within(place):
        return tuple(_view(hints.get(n, Vector), n in writable) for n in arguments(kernel))


def record_view(record: Any) -> RecordView:
    return typing.cast(RecordView, _view(record, True))


def view_for(annotated: View, value: Any) -> View:
    """Complete an annotation's view by what only the value can tell."""
    if isinstance(annotated, RecordView) and annotated.record is not type(value):
        return record_view(type(value))  # a record of the same fields, whose roles may differ
    return _view_of_formulas(value) if isinstance(annotated, FormulasView) else annotated


@functools.lru_cache(maxsize=4096)
def _view(hint: Any, writable: bool, role: Role | None = None) -> View:
    marks: tuple[Any, ...] = getattr(hint, "__metadata__", ())
    plain = hint.__origin__ if marks else hint
    role = next((mark for mark in marks if isinstance(mark, Role)), role)
    if plain in (float, int, bool):
        return NumberView(np.float64 if plain is float else np.int64)
    if plain is Formulas:
        return FormulasView()
    if marks and isinstance(marks[0], ArrayType):
        return ArrayView(*marks[0], writable and role is not Role.CONSTANT, role)
    if hasattr(plain, "_fields"):
        hints = typing.get_type_hints(plain, include_extras=True).values()
        fields = tuple(_view(field, True, role) for field in hints)
        return RecordView(plain, plain._fields, fields, role)
    choices = "float, int, Vector, Matrix, Counts or a NamedTuple of these"
    raise refuse("", f"an argument is annotated {hint}. Use {choices}.")


def seen_as(view: View, value: Any) -> Any:
    """The same memory with the rank that the kernel expects: a number is an array of one."""
    if isinstance(view, RecordView):
        return view.record(*map(seen_as, view.fields, value))
    if isinstance(view, FormulasView):
        return value
    if isinstance(view, NumberView):
        return value.reshape(())
    if value.ndim == view.rank and view.writable:
        return value
    leading = (*value.shape, 1, 1)[: view.rank - 1]
    seen = value.reshape(*leading, math.prod(value.shape[view.rank - 1 :]))
    seen.flags.writeable = view.writable
    return seen


def as_declared(view: View, value: Any) -> Any:
    """For a kernel that stays Python: an array keeps its own shape."""
    if not isinstance(view, ArrayView):
        return seen_as(view, value)
    seen = value.view()
    seen.flags.writeable = view.writable
    return seen


def leaves(value: Any) -> list[Any]:
    """List the arrays and numbers in a record."""
    if not isinstance(value, tuple) or not hasattr(value, "_fields"):
        return [value]
    return [leaf for field in value for leaf in leaves(field)]


@functools.cache
def leaf_views(record: Any) -> dict[str, NumberView | ArrayView]:
    """Give the views of a record class's `leaves`, by paths such as `.factor.d`."""
    return dict(_leaf_views(record_view(record), ""))


def _leaf_views(view: View, path: str) -> Iterator[tuple[str, NumberView | ArrayView]]:
    if isinstance(view, RecordView):
        for name, field in zip(view.names, view.fields, strict=True):
            yield from _leaf_views(field, f"{path}.{name}")
    elif not isinstance(view, FormulasView):
        yield path, view


def viewed_leaves(view: View, value: Any) -> list[tuple[Any, Any]]:
    """Pair each array and number of an argument with its view."""
    if not isinstance(view, RecordView):
        return [] if isinstance(view, FormulasView) else [(view, value)]
    return list(zip(leaf_views(view.record).values(), leaves(value), strict=True))


def is_whole(view: View) -> bool:
    return isinstance(view, NumberView) and view.dtype is np.int64


def is_constant(view: View) -> bool:
    """Whether a field of a record lies among its constants."""
    return not (isinstance(view, ArrayView) and view.writable)


def address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def row_words(view: View, value: Any) -> list[int]:
    """Describe an argument to portable code.

    An array gives its address and its shape, a real number its address, and a whole one its value.
    """
    words: list[int] = []
    for own, leaf in viewed_leaves(view, value):
        words += [int(leaf)] if is_whole(own) else [address_of(leaf), *leaf.shape]
    return words


def unpacked(view: View, value: Any) -> Any:
    """What an uncompiled kernel gets in place of an argument."""
    if isinstance(view, RecordView):
        return view.record(*map(unpacked, view.fields, value))
    return value[()] if isinstance(view, NumberView) else value
