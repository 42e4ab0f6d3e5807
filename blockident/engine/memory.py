"""Laying out every signal and state in memory, and binding each kernel to its arrays."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block, Feed, Kernel, declarations
from blockident.blocks.contract.boundary import Inport
from blockident.blocks.contract.kernels import Restorable, Snapshot, is_python
from blockident.blocks.contract.ports import Input, State
from blockident.compiler.arguments import (
    View,
    as_declared,
    is_whole,
    once_each,
    seen_as,
    view_of,
    views_of,
)
from blockident.compiler.fingerprints import is_own
from blockident.compiler.loop import ALWAYS, CLOCKS, DT, TIME
from blockident.data.time.sample_time import tick_length
from blockident.diagrams.plan import Plan
from blockident.diagrams.schedule import Task, arguments
from blockident.diagrams.wires import Terminal
from blockident.engine.allocation import Allocator
from blockident.engine.kernel_checks import check_kernel, check_unmarked
from blockident.errors import faults_within, refuse, unknown
from blockident.numerics.divergence import check_loop
from blockident.numerics.kernel_types import Indices
from blockident.numerics.vectors import pick

MAX_CLOCK_PERIOD = 2**62  # fits in 64 bits, and is longer than any run


class Call(NamedTuple):
    """A kernel and the arrays that it works on."""

    block: str
    kernel: Kernel
    views: tuple[View, ...]
    arguments: tuple[Any, ...]
    on_demand_outputs: frozenset[Terminal] = frozenset()  # if any, it runs only where one is used


class Memory:
    """The memory of a run, and the `calls` of kernels that work on it.

    All signals lie in the one array `signals`, each at its entry in `slices`. State, constants and
    scratch are in `block_memory`, by block and name. The states that serve only the outputs in
    `left_out` get no memory, and the kernels that name them are not called.
    """

    def __init__(self, plan: Plan, decimation: int, left_out: Collection[Terminal] = ()) -> None:
        self.plan = plan
        periods = {period * every for period in plan.periods.values() for every in (1, decimation)}
        self.periods = np.array(sorted(min(p, MAX_CLOCK_PERIOD) for p in periods - {1}), np.int64)
        self.initial = {name: _first_values(plan, name) for name in plan.blocks}
        sizes = {output: signal.size for output, signal in plan.signals.items()}
        for name, block in plan.blocks.items():
            if isinstance(block, Feed):
                sizes[Terminal(name, "fed")] = self.initial[name]["fed"].size
        self.slices: dict[Terminal, slice] = {}
        end = CLOCKS + len(self.periods)
        for terminal, size in sizes.items():
            self.slices[terminal], end = slice(end, end + size), end + size
        self.signals = np.zeros(end)
        self.signals[DT], self.signals[ALWAYS] = tick_length(plan.dt), 1.0
        for (name, port), span in self.slices.items():
            self.signals[span] = np.ravel(self.initial[name].get(port, 0.0))
        self.block_memory: dict[Terminal, Any] = {}
        self.allocator, self._seen_as = Allocator(), once_each(seen_as)
        self.unchecked: set[str] = set()  # what kernels without bounds checks work on
        unused = {state for state, output in plan.optional_states.items() if output in left_out}
        for task in plan.tasks:
            _check_optional(plan, task)
        tasks = (t for t in plan.tasks if unused.isdisjoint(_named_by(t)))
        self.calls = [call for task in tasks for call in self._bind(task)]
        for name, block in plan.blocks.items():
            check_unmarked(block)
            # State that no kernel needs with these parameters may be needed after a `set`.
            for state in block.declared(State).keys() & self.initial[name].keys():
                if hasattr(record := self.initial[name][state], "_fields"):
                    self._allocate(Terminal(name, state), view_of(type(record)), record)
        self._check_outputs()

    @property
    def buffers(self) -> list[Any]:
        """All the arrays that a run can change."""
        return [self.signals, *self.allocator.buffers]

    def of_block(self, name: str) -> dict[str, Any]:
        """Return one block's memory other than its signals, by name."""
        return {key.port: value for key, value in self.block_memory.items() if key.block == name}

    def _check_outputs(self) -> None:
        written = {Terminal(task.block, port) for task in self.plan.tasks for port in task.writes}
        for name, port in self.plan.signals.keys() - written:
            if port not in self.initial[name] and not isinstance(self.plan.blocks[name], Inport):
                cure = "Name it as an argument of a function that is marked @bi.kernel."
                raise refuse(f"{name}.{port}", f"no kernel writes this output. {cure}")

    def clock(self, period: int) -> int:
        """Return the index in `signals` of the flag that is true once in so many ticks."""
        if period == 1:
            return ALWAYS
        return CLOCKS + int(np.searchsorted(self.periods, min(period, MAX_CLOCK_PERIOD)))

    def size(self, terminal: Terminal) -> int:
        return int(self.slices[terminal].stop - self.slices[terminal].start)

    def indices(self, *terminals: Terminal) -> Indices:
        """Return the indices in `signals` of all the channels of these outputs."""
        spans = (np.arange(self.slices[t].start, self.slices[t].stop) for t in terminals)
        return np.concatenate([np.zeros(0), *spans]).astype(np.uint64)

    def _signal(self, output: Terminal) -> Floats:
        signal = self.plan.signals.get(output)
        return self.signals[self.slices[output]].reshape(signal.shape if signal else -1)

    def _bind(self, task: Task) -> Iterator[Call]:
        """Yield the calls for one kernel: any that gather its inputs, its own, and checks."""
        name, block = task.block, self.plan.blocks[task.block]
        given = {*block.outputs, *declarations(type(block), Input), *type(block).model_fields}
        state = self.initial[name].keys() - given
        writable = frozenset({*task.writes, *state} & {*arguments(task.kernel)})
        views = views_of(task.kernel, writable)
        if is_own(task.kernel):
            self.unchecked |= {f"{name}.{argument}" for argument in writable}
        values = []
        for argument, view in zip(arguments(task.kernel), views, strict=True):
            if block.ports_of(argument):
                gathers, value = self._input(name, argument)
                yield from gathers
            else:
                value = self._own(task, argument, view)
            values.append(value)
        check_kernel(task.kernel, views, task.writes, block.declared(State))
        on_demand = all(block.outputs[port].on_demand for port in task.writes)
        optional = frozenset(Terminal(name, port) for port in task.writes if on_demand)
        for i in range(max((len(v) for v in values if isinstance(v, list)), default=1)):
            call = self._call(name, task.kernel, views, [_item(value, i) for value in values])
            yield call._replace(on_demand_outputs=optional)
        # Every loop holds a block that gives its output before it reads its input.
        if len(task.reads) < len(block.inputs):
            views = views_of(check_loop, frozenset())
            for output in sorted(self.plan.fed_back & {Terminal(name, p) for p in task.writes}):
                yield self._call(name, check_loop, views, [self._signal(output)])

    def _call(self, block: str, kernel: Kernel, views: tuple[View, ...], values: list[Any]) -> Call:
        convert = as_declared if is_python(kernel) else self._seen_as
        return Call(block, kernel, views, tuple(map(convert, views, values)))

    def _input(self, name: str, argument: str) -> tuple[list[Call], Floats]:
        """Return an input's array, and any call that joins wires or repeats a scalar in it."""
        block = self.plan.blocks[name]
        sources = [self.plan.sources[Terminal(name, port)] for port in block.ports_of(argument)]
        parts = [self.indices(source) for source in sources]
        size = self._repeated_size(name, argument)
        if block.ports_of(argument) == [argument] and size in (None, len(parts[0])):
            return [], self._signal(sources[0])
        indices = np.concatenate([np.broadcast_to(part, size or len(part)) for part in parts])
        gathered = np.zeros(len(indices))
        views = views_of(pick, frozenset({"target"}))
        call = self._call(name, pick, views, [self.signals, indices, gathered])
        return [call], gathered.reshape(len(parts), size) if size else gathered

    def _repeated_size(self, name: str, argument: str) -> int | None:
        output = self.plan.blocks[name].channelwise().get(argument)
        return self.plan.signals[Terminal(name, output)].size if output else None

    def _own(self, task: Task, argument: str, view: View) -> Any:
        """Return an argument that is no input: an output, state or parameter, or the time."""
        block, key = self.plan.blocks[task.block], Terminal(task.block, argument)
        if key in self.slices:
            return self._signal(key)
        if key in self.block_memory:
            return self.block_memory[key]
        dt = tick_length(self.plan.dt) * self.plan.periods[task.block]
        given = {name: value for name, value in block if name != "dt" or value is not None}
        known: dict[str, Any] = {"t": None, "dt": dt} | given | self.initial[task.block]
        if argument not in known:
            names = [*block.inputs, *block.outputs, *known]
            raise unknown(task.kernel.__qualname__, "port, state or parameter", argument, names)
        if known[argument] is None and argument == "t":
            return self.signals[TIME, ...]
        value = known[argument]
        if isinstance(value, Restorable):
            return [s for name in value.names for s in self._snapshots(task, name)]
        if is_whole(view) and np.ndim(value) == 0 and value != int(value):
            problem = f"{argument} is {value}, and its annotation as int would cut that short."
            raise refuse(task.kernel.__qualname__, f"{problem} Annotate it as float.")
        if size := self._repeated_size(*key):
            value = np.broadcast_to(np.ravel(value), size)
        return self._allocate(key, view, value)

    def _allocate(self, key: Terminal, view: View, first: Any) -> Any:
        if key not in self.block_memory:
            is_state = key.port in self.plan.blocks[key.block].declared(State)
            with _allocating(key.block):
                self.block_memory[key] = self.allocator.allocate(str(key), view, first, is_state)
        return self.block_memory[key]

    def _snapshots(self, task: Task, path: str) -> Iterator[Snapshot]:
        """Yield a Snapshot of the state at a path, or one for each item if it is a list."""
        name, _, field = path.partition(".")
        key, first = Terminal(task.block, name), self.initial[task.block].get(name)
        spans = []
        if key in self.slices:
            spans = [self.signals[self.slices[key]].view(np.int64)]
        elif view := _first_view(self.plan.blocks[task.block], name):
            self._allocate(key, view, first)
            items = [f"[{i}]" for i in range(len(first))] if isinstance(first, list) else [""]
            spans = [self.allocator.state_words(f"{key}{item}", field) for item in items]
        return (Snapshot(live, live.copy()) for live in spans)


class SignalBuffer:
    """Many samples of several signals in the one array `values`, each signal's rows together.

    `table` has [offset, start, size] for each signal. Its present value is at that offset in the
    memory's signals, and its row k begins at start + k * size in `values`.
    """

    def __init__(self, memory: Memory, rows: Mapping[Terminal, int]) -> None:
        self.values = np.empty(sum(count * memory.size(t) for t, count in rows.items()))
        self.parts: dict[Terminal, Floats] = {}
        table, start = [], 0
        for terminal, count in rows.items():
            size = memory.size(terminal)
            self.parts[terminal] = self.values[start : start + count * size].reshape(count, size)
            table.append([memory.slices[terminal].start, start, size])
            start += count * size
        self.table = np.array(table, dtype=np.uint64).reshape(-1, 3)


def _named_by(task: Task) -> Iterator[Terminal]:
    return (Terminal(task.block, argument) for argument in arguments(task.kernel))


def _check_optional(plan: Plan, task: Task) -> None:
    """Refuse a kernel that a run might leave out although something else needs it."""
    for state in plan.optional_states.keys() & set(_named_by(task)):
        port, outputs = plan.optional_states[state].port, plan.blocks[task.block].outputs
        if port not in outputs:
            raise unknown(str(state), "output", port, outputs)
        for other in sorted({*task.writes} - {port}):
            problem = f"is only for {port}, but {task.kernel.__name__} writes {other} too."
            raise refuse(str(state), f"{problem} Write that in another kernel.")


def _first_view(block: Block, name: str) -> View | None:
    """Return the view of some state that the first kernel to name it has."""
    for kernel in (kernel for kernel in block.kernels() if name in arguments(kernel)):
        return views_of(kernel, frozenset({name}))[arguments(kernel).index(name)]
    return None


def _first_values(plan: Plan, name: str) -> dict[str, Any]:
    with _allocating(name):
        return plan.blocks[name].memory(plan.signals_of(name))


@contextmanager
def _allocating(block: str) -> Iterator[None]:
    """Name the block in any fault, or lack of memory, that comes of making its arrays."""
    try:
        with faults_within(block):
            yield
    except MemoryError:
        raise refuse(block, "needs more memory than is free. Make it smaller.") from None


def _item(value: Any, i: int) -> Any:
    return value[i % len(value)] if isinstance(value, list) else value
