"""The two pieces of hand-made machine code: the jump to an adapter, and its arguments.

A kernel's adapter takes a pointer to a row of integers: for each array its address and its
shape, and for each number its address. It rebuilds the arguments and calls the kernel. Adapters
are called by numba's own convention, so an exception in a kernel reaches Python as itself.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from blockident.engine.arguments import ArrayView, NumberView, RecordView, View

ROW = types.CPointer(types.int64)
WORD = ir.IntType(64)
UNROLLED_SIZES = range(1, 7)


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


def caller(kernel: Any, views: tuple[View, ...]) -> Any:
    """A compiled function that calls the kernel on the arguments that a row describes."""
    argument_types = tuple(map(_numba_type, views))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function = numba.typeof(kernel)
        call = context.get_function(function, signature_of(context.typing_context))
        arguments, sizes = _unpack(context, builder, values[0], views, None)
        if not sizes:
            call(builder, arguments)
            return
        general, done = builder.append_basic_block(), builder.append_basic_block()
        switch = builder.switch(sizes[0], general)
        for size in [*UNROLLED_SIZES, None]:
            block = builder.append_basic_block() if size else general
            if size:
                switch.add_case(size, block)
            with builder.goto_block(block):
                call(builder, _unpack(context, builder, values[0], views, size)[0])
                builder.branch(done)
        builder.position_at_end(done)

    def signature_of(typing: Any) -> Any:
        return typing.resolve_function_type(numba.typeof(kernel), argument_types, {})

    def call_on_row(typing: Any, row: Any) -> Any:
        with _unoptimised():
            signature_of(typing)  # compiles the kernel and all that it calls
        return types.void(ROW), generate

    return intrinsic(call_on_row)


@contextmanager
def _unoptimised() -> Iterator[None]:
    """Leave optimising to the adapter. A loop once tuned for any length is never unrolled."""
    level, numba.config.OPT = numba.config.OPT, type(numba.config.OPT)(0)
    try:
        yield
    finally:
        numba.config.OPT = level


@contextmanager
def short_loops(views: tuple[View, ...]) -> Iterator[None]:
    """Tune LLVM for loops of a few turns: unroll whole nests of known length, and no others."""
    threshold = 5000 if any(map(_unrolls, views)) else 300
    try:
        for option in [f"-unroll-threshold={threshold}", "-unroll-runtime=false"]:
            binding.set_option("blockident", option)
        yield
    finally:
        for default in ["-unroll-threshold=300", "-unroll-runtime=true"]:
            binding.set_option("blockident", default)


def _unrolls(view: View) -> bool:
    if isinstance(view, RecordView):
        return any(map(_unrolls, view.fields))
    return isinstance(view, NumberView) and view.unrolls


def _unpack(
    context: Any, builder: Any, row: Any, views: tuple[View, ...], size: int | None
) -> tuple[list[Any], list[Any]]:
    """The arguments and the Sizes among them. With `size`, the first of those is that constant."""
    words = (_word(builder, row, i) for i in itertools.count())
    sizes: list[Any] = []

    def build(view: View) -> Any:
        kind = _numba_type(view)
        if isinstance(view, RecordView):
            return context.make_tuple(builder, kind, [build(field) for field in view.fields])
        cell = context.get_data_type(numba.typeof(view.dtype(0)))
        data = builder.inttoptr(next(words), cell.as_pointer())
        if isinstance(view, NumberView):
            number = WORD(size) if view.unrolls and size and not sizes else builder.load(data)
            sizes.extend([number] if view.unrolls else [])
            return number
        shape, strides = [next(words) for _ in range(view.rank)], [WORD(8)]
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(kind)(context, builder)
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=WORD(8), meminfo=None
        )
        return array._getvalue()

    return [build(view) for view in views], sizes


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
