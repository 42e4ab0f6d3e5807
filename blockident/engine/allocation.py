"""Allocating the memory of blocks, other than their signals, and sorting it by role."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.compiler.arguments import (
    ArrayView,
    NumberView,
    RecordView,
    View,
    is_constant,
    leaf_views,
    leaves,
)
from blockident.engine.capacity import fits_in_memory
from blockident.numerics.kernel_types import Counts, Role

StateArrays = dict[str, NDArray[Any]]

PAGE_WORDS = 4096


class Allocator:
    """The maker of arrays and records, which lists them by paths such as `delay.ring.values`."""

    def __init__(self) -> None:
        self.buffers: list[Counts] = []
        self._free = np.zeros(0, dtype=np.int64)  # the rest of the page that is being filled
        self.state: StateArrays = {}
        self.scratch: StateArrays = {}
        # What a user's block gave no role, though its kernels may write to it, and its first value.
        self.undeclared: dict[str, tuple[NDArray[Any], NDArray[Any]]] = {}
        self.indexed: dict[str, Any] = {}  # the records of state that hold an index
        self._spans: dict[str, tuple[Counts, dict[str, slice]]] = {}  # of each State's leaves

    def words(self, size: int) -> Counts:
        """Return new memory. Small parts share a page, so specialised code needs few addresses."""
        if not fits_in_memory(8 * size):
            raise MemoryError
        if size > len(self._free):
            self.buffers.append(np.zeros(max(size, PAGE_WORDS), dtype=np.int64))
            if size >= PAGE_WORDS:
                return self.buffers[-1]
            self._free = self.buffers[-1]
        words, self._free = self._free[:size], self._free[size:]
        return words

    def allocate(self, path: str, view: View, value: Any, is_state: bool) -> Any:
        """Copy a value into new memory. `is_state` says that it is declared as State."""
        if isinstance(value, list):
            items = enumerate(value)
            return [self.allocate(f"{path}[{i}]", view, item, is_state) for i, item in items]
        own_views: Any = leaf_views(view.record) if isinstance(view, RecordView) else {"": view}
        firsts = map(np.asarray, leaves(value))
        every = [
            (path + end, own, first)
            for (end, own), first in zip(own_views.items(), firsts, strict=True)
        ]
        every.sort(key=lambda leaf: is_constant(leaf[1]))  # as the compiler's StructLayout has it
        words, end = self.words(sum(first.size for _, _, first in every)), 0
        arrays, spans = {}, {}
        for place, own, first in every:
            role = _role(own, view, is_state)
            span = slice(end, end := end + first.size)
            arrays[place] = live = words[span].view(own.dtype).reshape(first.shape)
            live[...] = first
            if role is Role.STATE:
                self.state[place], spans[place] = live, span
            elif role is Role.SCRATCH:
                self.scratch[place] = live
            elif role is None:
                self.undeclared[place] = live, live.copy()
        self._spans[path] = words, spans
        return self._assembled(path, view, arrays, is_state)

    def _assembled(self, path: str, view: View, arrays: StateArrays, is_state: bool) -> Any:
        if not isinstance(view, RecordView):
            return arrays[path]
        fields = zip(view.names, view.fields, strict=True)
        record = view.record(
            *[self._assembled(f"{path}.{n}", f, arrays, is_state) for n, f in fields]
        )
        if is_state and hasattr(record, "is_sound"):
            self.indexed[path] = record
        return record

    def state_words(self, path: str, field: str) -> Counts:
        """Return the state of a record, or of one of its fields, as one span of raw words.

        Any scratch that lies between is part of it.
        """
        words, spans = self._spans[path]
        prefix = f"{path}.{field}." if field else f"{path}."
        own = [span for place, span in spans.items() if f"{place}.".startswith(prefix)]
        return words[own[0].start : own[-1].stop]


def _role(own: NumberView | ArrayView, whole: View, is_state: bool) -> Role | None:
    """Give the role of an array or number, which is the whole of some memory or a field of it."""
    if is_state and own is whole:  # however the first kernel to name it sees it
        return Role.STATE
    if isinstance(own, NumberView) or not own.writable:
        return Role.CONSTANT
    return own.role or whole.role or (Role.STATE if is_state else None)
