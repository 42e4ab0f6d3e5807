"""How a kernel sees each of its arguments, as its annotations say."""

import functools
import math
import typing
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.diagrams.schedule import arguments
from blockident.errors import faults_within, refuse
from blockident.numerics.kernel_types import ArrayType, Role, Vector

Cell = type[np.float64] | type[np.int64] | type[np.uint64]


class NumberView(NamedTuple):
    dtype: Cell
    unrolls: bool


class ArrayView(NamedTuple):
    dtype: Cell
    rank: int
    writable: bool
    role: Role | None  # as far as its annotation says


class RecordView(NamedTuple):
    record: Any  # a NamedTuple class
    names: tuple[str, ...]
    fields: tuple["View", ...]


View = NumberView | ArrayView | RecordView


@functools.lru_cache(maxsize=4096)
def views_of(kernel: Kernel, writable: frozenset[str]) -> tuple[View, ...]:
    hints = typing.get_type_hints(kernel, include_extras=True)
    place = kernel.__qualname__
    with faults_within(place):
        return tuple(_view(hints.get(n, Vector), n in writable) for n in arguments(kernel))


def view_of(hint: Any) -> View:
    return _view(hint, True)


@functools.lru_cache(maxsize=4096)
def _view(hint: Any, writable: bool, unrolled: bool = False, role: Role | None = None) -> View:
    marks: tuple[Any, ...] = getattr(hint, "__metadata__", ())
    plain = hint.__origin__ if marks else hint
    unrolled = unrolled or "unrolled" in marks
    role = next((mark for mark in marks if isinstance(mark, Role)), role)
    if plain in (float, int, bool):
        return NumberView(np.float64 if plain is float else np.int64, unrolled and "size" in marks)
    if marks and isinstance(marks[0], ArrayType):
        return ArrayView(*marks[0], writable and role is not Role.CONSTANT, role)
    if hasattr(plain, "_fields"):
        hints = typing.get_type_hints(plain, include_extras=True).values()
        fields = tuple(_view(field, True, unrolled, role) for field in hints)
        return RecordView(plain, plain._fields, fields)
    choices = "float, int, Vector, Matrix, Counts or a NamedTuple of these"
    raise refuse("", f"an argument is annotated {hint}. Use {choices}.")


def seen_as(view: View, value: Any) -> Any:
    """The same memory with the rank that the kernel expects: a number is an array of one."""
    if isinstance(view, RecordView):
        return view.record(*map(seen_as, view.fields, value))
    if isinstance(view, NumberView):
        return value.reshape(())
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
    """The arrays and numbers in a record."""
    if not hasattr(value, "_fields"):
        return [value]
    return [leaf for field in value for leaf in leaves(field)]


def leaf_views(views: tuple[View, ...]) -> Iterator[NumberView | ArrayView]:
    for view in views:
        yield from leaf_views(view.fields) if isinstance(view, RecordView) else [view]


def is_whole(view: View) -> bool:
    return isinstance(view, NumberView) and view.dtype is np.int64


def row_parts(view: View, argument: Any) -> tuple[list[int], list[int]]:
    """What a compiled kernel rebuilds an argument from: addresses, and sizes.

    An array has an address and a shape. A real number has an address, and a whole one is a size.
    """
    addresses, sizes = [], []
    for leaf, value in zip(leaf_views((view,)), leaves(argument), strict=True):
        if is_whole(leaf):
            sizes.append(int(value))
        else:
            addresses.append(value.__array_interface__["data"][0])
            sizes += value.shape
    return addresses, sizes


def once_each(function: Callable[[View, Any], Any]) -> Callable[[View, Any], Any]:
    """Remember the result for each view and argument, as many kernels name the same records."""
    known: dict[tuple[int, int], tuple[Any, ...]] = {}

    def remembering(view: View, argument: Any) -> Any:
        if (key := (id(view), id(argument))) not in known:
            known[key] = function(view, argument), view, argument  # which keeps their ids in use
        return known[key][0]

    return remembering


def unpacked(view: View, value: Any) -> Any:
    """What an uncompiled kernel gets in place of an argument."""
    if isinstance(view, RecordView):
        return view.record(*map(unpacked, view.fields, value))
    return value[()] if isinstance(view, NumberView) else value
