"""The two pieces of hand-made machine code: the jump to an adapter, and its arguments.

A kernel's adapter takes a pointer to a row of integers: for each array its address and its
shape, and for each number its address. It rebuilds the arguments and calls the kernel. Adapters
are called by numba's own convention, so an exception in a kernel reaches Python as itself.
"""

import itertools
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from blockident.engine.arguments import ArrayView, NumberView, View

ROW = types.CPointer(types.int64)
WORD = ir.IntType(64)


def _jump(typing: Any, table: Any, index: Any) -> Any:
    """Call the adapter at table[index, 0] on the row at table[index, 1]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention = context.call_conv
        entries = context.make_array(table)(context, builder, values[0]).data
        entry = builder.gep(entries, [builder.mul(values[1], WORD(2))])
        prototype = convention.get_function_type(types.none, [ROW])
        adapter = builder.inttoptr(_word(builder, entry, 0), prototype.as_pointer())
        row = builder.inttoptr(_word(builder, entry, 1), WORD.as_pointer())
        status, _ = convention.call_function(builder, adapter, types.none, [ROW], [row])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)

    return types.void(table, types.int64), generate


jump = intrinsic(_jump)


def unpacker(views: tuple[View, ...]) -> Any:
    """A compiled function from a row to the tuple of a kernel's arguments."""
    arguments = types.Tuple([_numba_type(view) for view in views])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = (_word(builder, values[0], i) for i in itertools.count())

        def build(kind: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return context.make_tuple(builder, kind, [build(field) for field in kind])
            cell = context.get_data_type(getattr(kind, "dtype", kind))
            data = builder.inttoptr(next(words), cell.as_pointer())
            if not isinstance(kind, types.Array):
                return builder.load(data)
            shape, strides = [next(words) for _ in range(kind.ndim)], [WORD(8)]
            for length in reversed(shape[1:]):
                strides.insert(0, builder.mul(strides[0], length))
            array = context.make_array(kind)(context, builder)
            context.populate_array(
                array, data=data, shape=shape, strides=strides, itemsize=WORD(8), meminfo=None
            )
            return array._getvalue()

        return build(arguments)

    return intrinsic(lambda typing, row: (arguments(ROW), generate))


def _numba_type(view: View) -> Any:
    if isinstance(view, NumberView):
        return numba.typeof(view.dtype(0))
    if isinstance(view, ArrayView):
        return types.Array(numba.typeof(view.dtype(0)), view.rank, "C", readonly=not view.writable)
    return types.BaseTuple.from_types([_numba_type(field) for field in view.fields], view.record)


def _word(builder: Any, row: Any, index: int) -> Any:
    word = builder.load(builder.gep(row, [WORD(index)]))
    # The row never changes, so LLVM may load each word where it is needed instead of up front.
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word
