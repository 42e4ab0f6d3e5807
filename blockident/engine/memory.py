"""Laying out every signal and state in memory, and binding each kernel to its arrays."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block, Feed, Kernel, declarations
from blockident.blocks.contract.boundary import Inport
from blockident.blocks.contract.kernels import Restorable, is_python
from blockident.blocks.contract.ports import Input, State
from blockident.compiler.arguments import (
    Argument,
    ArrayView,
    FormulasView,
    KernelCall,
    RecordView,
    View,
    as_declared,
    is_whole,
    record_view,
    seen_as,
    view_for,
    views_of,
)
from blockident.compiler.fingerprints import is_own
from blockident.compiler.loop import ALWAYS, CLOCKS, DT, PAGE, TIME
from blockident.data.time.sample_time import tick_length
from blockident.diagrams.plan import Plan
from blockident.diagrams.schedule import Task, arguments
from blockident.diagrams.wires import Terminal
from blockident.engine.allocation import Allocator
from blockident.engine.kernel_checks import check_kernel, check_unmarked
from blockident.errors import faults_within, refuse, unknown
from blockident.numerics.divergence import check_loop
from blockident.numerics.vectors import gather, scatter

MAX_CLOCK_PERIOD = 2**62  # fits in 64 bits, and is longer than any run
TIME_PATH = "t"

Named = tuple[str, Any]  # live memory, after a path that no other memory has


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
        self.allocator, self.cursor = Allocator(), np.zeros(PAGE + 1, dtype=np.int64)
        self._seen: dict[tuple[str, int], Argument] = {}  # as many kernels name the same records
        self._values: dict[str, dict[str, Any]] = {}
        self.unchecked: set[str] = set()  # what kernels without bounds checks work on
        unused = {state for state, output in plan.optional_states.items() if output in left_out}
        for task in plan.tasks:
            _check_optional(plan, task)
        tasks = (t for t in plan.tasks if unused.isdisjoint(_named_by(t)))
        self.calls: list[KernelCall] = []
        # The calls that only compute on-demand outputs that no wire needs, with those outputs.
        self.readouts: dict[int, frozenset[Terminal]] = {}
        for task in tasks:
            self._bind(task)
        for name, block in plan.blocks.items():
            check_unmarked(block)
            # State that no kernel needs with these parameters may be needed after a `set`.
            for state in block.declared(State).keys() & self.initial[name].keys():
                if hasattr(record := self.initial[name][state], "_fields"):
                    self._allocate(Terminal(name, state), record_view(type(record)), record)
        self._check_outputs()

    @property
    def buffers(self) -> list[Any]:
        """All the arrays that a run can change."""
        return [self.signals, *self.allocator.buffers]

    def of_block(self, name: str) -> dict[str, Any]:
        """Return one block's memory other than its signals, by name."""
        return {key.port: value for key, value in self.block_memory.items() if key.block == name}

    def tick_calls(self, wanted: Collection[Terminal], decimation: int = 1) -> list[KernelCall]:
        """List the work of a tick, with read-outs only for the outputs that are wanted."""
        calls, wanted = [], set(wanted)
        for number, call in enumerate(self.calls):
            period = self.plan.periods[call.block]
            if number not in self.readouts:
                gates = call.gates or self._gates(call.block)
            elif self.readouts[number] & wanted:
                # Even while it is disabled, as its state may have moved since the last read-out.
                gates = self.clock(period * decimation), ALWAYS
            else:
                continue
            calls.append(call._replace(gates=gates))
        return calls

    def _gates(self, block: str) -> tuple[int, ...]:
        """Return the places of the signals that are true when a block runs."""
        gate = self.plan.gates.get(block)
        return self.clock(self.plan.periods[block]), self.slices[gate].start if gate else ALWAYS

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

    def _signal(self, output: Terminal) -> Floats:
        signal = self.plan.signals.get(output)
        return self.signals[self.slices[output]].reshape(signal.shape if signal else -1)

    def _bind(self, task: Task) -> None:
        """Add the calls for one kernel: any that gather its inputs, its own, and checks."""
        name, block = task.block, self.plan.blocks[task.block]
        given = {*block.outputs, *declarations(type(block), Input), *type(block).model_fields}
        state = self.initial[name].keys() - given
        results = {
            a: self._scratch(task, a, 1, len(own)) for a, own in task.binding.outputs.items()
        }
        writable = frozenset({*task.writes, *state, *results} & {*arguments(task.kernel)})
        views = views_of(task.kernel, writable)
        if is_own(task.kernel):
            self.unchecked |= {f"{name}.{argument}" for argument in writable}
        values = [
            [results[argument]] if argument in results else self._argument(task, argument, view)
            for argument, view in zip(arguments(task.kernel), views, strict=True)
        ]
        if not is_own(task.kernel):
            self._check_types(task, views, values)
        check_kernel(task.kernel, views, task.writes, block.declared(State))
        on_demand = all(block.outputs[port].on_demand for port in task.writes)
        optional = frozenset(Terminal(name, port) for port in task.writes if on_demand)
        for i in range(max(map(len, values), default=1)):
            if optional and self.plan.wired.isdisjoint(optional):
                self.readouts[len(self.calls)] = optional
            self.calls.append(self.call(name, task.kernel, [v[i % len(v)] for v in values], views))
        for argument, ports in task.binding.outputs.items():
            for i, port in enumerate(ports):
                parts = [results[argument], _whole(i), self.named(Terminal(name, port))]
                self.calls.append(self.call(name, scatter, parts))
        # Every loop holds a block that gives its output before it reads its input.
        if len(task.reads) < len(block.inputs):
            for output in sorted({Terminal(name, p) for p in task.writes} & self.plan.fed_back):
                self.calls.append(self.call(name, check_loop, [self.named(output)]))

    def _check_types(self, task: Task, views: tuple[View, ...], values: list[list[Named]]) -> None:
        """Refuse an annotation by which compiled code would misread some memory."""
        block = self.plan.blocks[task.block]
        changing = {*block.declared(Input), *block.outputs, *block.declared(State), "t"}
        for name, view, [(_, value), *_] in zip(arguments(task.kernel), views, values, strict=True):
            if isinstance(view, RecordView) or is_python(task.kernel):
                continue
            if is_whole(view) and name in changing:
                problem = f"{name} changes, so it cannot be annotated as int or bool."
                raise refuse(task.kernel.__qualname__, f"{problem} Use float, Vector or Counts.")
            if view.dtype != value.dtype and not is_whole(view):
                kind = "real" if value.dtype == float else "whole"
                problem = f"{name} holds {kind} numbers, and is annotated otherwise here."
                raise refuse(task.kernel.__qualname__, f"{problem} Annotate it alike everywhere.")

    def call(
        self, block: str, kernel: Kernel, given: list[Named], views: tuple[View, ...] = ()
    ) -> KernelCall:
        """Make a call. Without views, the kernel may write to any array that is not Const."""
        views = views or views_of(kernel, frozenset(arguments(kernel)))
        if is_python(kernel):
            pairs = zip(views, given, strict=True)
            seen = [Argument(path, view, as_declared(view, value)) for view, (path, value) in pairs]
        else:
            seen = list(map(self._seen_as, views, given))
        return KernelCall(block, kernel, tuple(seen))

    def generating(self, name: str, kernel: Kernel, first: Any) -> KernelCall:
        """Make the call that supplies a feed's rows in place of Python, given its `generator`."""
        key = Terminal(name, "generator")
        given = [
            *_each(key, self._allocate(key, record_view(type(first)), first)),
            self.named(Terminal(name, "fed")),
        ]
        return self.call(name, kernel, given)._replace(gates=(self.clock(self.plan.periods[name]),))

    def _seen_as(self, view: View, named: Named) -> Argument:
        path, value = named
        view = view_for(view, value)
        if (key := (path, id(view))) not in self._seen:
            self._seen[key] = Argument(path, view, seen_as(view, value))
        return self._seen[key]

    def named(self, output: Terminal) -> Named:
        return str(output), self._signal(output)

    def _argument(self, task: Task, argument: str, view: View) -> list[Named]:
        """Return what a kernel's argument stands for. With several, it runs once for each."""
        if isinstance(view, FormulasView):
            return [(f"{task.block}.{argument} {task.rank}", task.binding.formulas)]
        if argument in task.binding.inputs:
            return [self._bound_input(task, argument)]
        if self.plan.blocks[task.block].ports_of(argument):
            return [self._input(task, argument)]
        return self._own(task, argument, view)

    def _input(self, task: Task, argument: str) -> Named:
        """Return an input's array, after adding any calls that join wires or repeat a scalar."""
        name, ports = task.block, self.plan.blocks[task.block].ports_of(argument)
        sources = [self.plan.sources[Terminal(name, port)] for port in ports]
        size = self._repeated_size(name, argument)
        counts = [size or self.size(source) for source in sources]
        if ports == [argument] and counts[0] == self.size(sources[0]):
            return self.named(sources[0])
        target = self._scratch(task, argument, *((len(sources), size) if size else [sum(counts)]))
        self.calls += self._gathering(name, map(self.named, sources), counts, target)
        return target

    def _bound_input(self, task: Task, argument: str) -> Named:
        """Return the inputs that a Binding lists, joined. If there are none, give one NaN."""
        name, plan = task.block, self.plan
        ends = (Terminal(name, port) for port in task.binding.inputs[argument])
        if not (sources := [plan.sources[end] for end in ends if end in plan.sources]):
            return self._missing(name)
        gates = [own_gates := self._gates(name)] * len(sources)
        if task.binding.inputs[argument] == plan.blocks[name].sensor_ports:
            sources = [part for source in sources for part in plan.joined_in(source)]
            gates = [self._reading_gates(name, source) for source in sources]
        counts = list(map(self.size, sources))
        if gates == [own_gates]:
            return self.named(sources[0])
        target = self._scratch(task, argument, sum(counts))
        if set(gates) != {own_gates}:
            self.calls += self._gathering(name, [self._missing(name)], [sum(counts)], target)
        calls = self._gathering(name, map(self.named, sources), counts, target)
        self.calls += [call._replace(gates=own) for call, own in zip(calls, gates, strict=True)]
        return target

    def _reading_gates(self, block: str, sensor: Terminal) -> tuple[int, ...]:
        """Return the places of the signals that are true when a block has a new reading."""
        own, its = self.plan.periods[block], self.plan.periods[sensor.block]
        if its > own and its % own:
            problem = f"it runs every {own} ticks, and would miss readings of {sensor}, which come"
            raise refuse(block, f"{problem} every {its}. Give it a sample_time that divides that.")
        return self.clock(max(own, its)), self._gates(sensor.block)[1]

    def _missing(self, block: str) -> Named:
        key = Terminal(block, "_missing")
        return str(key), self._allocate(
            key, ArrayView(np.float64, 1, False, None), np.full(1, np.nan)
        )

    def _scratch(self, task: Task, argument: str, *shape: int) -> Named:
        words = self.allocator.words(math.prod(shape))
        return f"{task.block}.{argument} {task.rank}", words.view(np.float64).reshape(shape)

    def _gathering(
        self, block: str, sources: Iterable[Named], counts: list[int], target: Named
    ) -> list[KernelCall]:
        parts = zip(sources, accumulate(counts, initial=0), counts, strict=False)
        return [
            self.call(block, gather, [source, _whole(first), _whole(count), target])
            for source, first, count in parts
        ]

    def _repeated_size(self, name: str, argument: str) -> int | None:
        output = self.plan.blocks[name].channelwise().get(argument)
        return self.plan.signals[Terminal(name, output)].size if output else None

    def _own(self, task: Task, argument: str, view: View) -> list[Named]:
        """Return an argument that is no input: an output, state or parameter, or the time."""
        block, key = self.plan.blocks[task.block], Terminal(task.block, argument)
        if key in self.slices:
            return [self.named(key)]
        if key in self.block_memory:
            return _each(key, self.block_memory[key])
        known = self._known(task.block)
        if argument not in known:
            names = [*block.inputs, *block.outputs, *known]
            raise unknown(task.kernel.__qualname__, "port, state or parameter", argument, names)
        if known[argument] is None and argument == "t":
            return [(TIME_PATH, self.signals[TIME, ...])]
        value = known[argument]
        if isinstance(value, Restorable):
            spans = [span for name in value.names for span in self._state_words(task, name)]
            return [(f"first {path}", w.copy()) if value.copied else (path, w) for path, w in spans]
        if is_whole(view) and np.ndim(value) == 0 and value != int(value):
            problem = f"{argument} is {value}, and its annotation as int would cut that short."
            raise refuse(task.kernel.__qualname__, f"{problem} Annotate it as float.")
        if size := self._repeated_size(*key):
            value = np.broadcast_to(np.ravel(value), size)
        return _each(key, self._allocate(key, view, value))

    def _known(self, name: str) -> dict[str, Any]:
        """Return the first value of all that a block's kernels may name, other than its ports."""
        if name not in self._values:
            dt, block = tick_length(self.plan.dt) * self.plan.periods[name], self.plan.blocks[name]
            given = {key: value for key, value in block if key != "dt" or value is not None}
            self._values[name] = {"t": None, "dt": dt} | given | self.initial[name]
        return self._values[name]

    def _allocate(self, key: Terminal, view: View, first: Any) -> Any:
        if key not in self.block_memory:
            is_state = key.port in self.plan.blocks[key.block].declared(State)
            with _allocating(key.block):
                self.block_memory[key] = self.allocator.allocate(str(key), view, first, is_state)
        return self.block_memory[key]

    def _state_words(self, task: Task, path: str) -> list[Named]:
        """Return the state at a path as raw words, for each item if it is a list."""
        name, dot, field = path.partition(".")
        key, first = Terminal(task.block, name), self.initial[task.block].get(name)
        if key in self.slices:
            return [(str(key), self.signals[self.slices[key]].view(np.int64))]
        if not (view := _first_view(self.plan.blocks[task.block], name)):
            return []
        items = (item for item, _ in _each(key, self._allocate(key, view, first)))
        return [(item + dot + field, self.allocator.state_words(item, field)) for item in items]


class SignalBuffer:
    """Many samples of several signals in the one array `values`, each signal's rows together.

    `starts` gives the place in `values` at which each signal's first row begins.
    """

    def __init__(self, memory: Memory, rows: Mapping[Terminal, int]) -> None:
        sizes = [count * memory.size(terminal) for terminal, count in rows.items()]
        *self.starts, end = accumulate(sizes, initial=0)
        self.values = np.empty(end)
        self.parts: dict[Terminal, Floats] = {
            terminal: self.values[start : start + size].reshape(count, memory.size(terminal))
            for (terminal, count), start, size in zip(rows.items(), self.starts, sizes, strict=True)
        }


def _whole(number: int) -> Named:
    return str(number), np.array(number)


def _named_by(task: Task) -> Iterator[Terminal]:
    return (Terminal(task.block, argument) for argument in arguments(task.kernel))


def _check_optional(plan: Plan, task: Task) -> None:
    """Refuse a kernel that a run might leave out although something else needs it."""
    for state in plan.optional_states.keys() & set(_named_by(task)):
        port, outputs = plan.optional_states[state].port, plan.blocks[task.block].outputs
        if port not in outputs:
            raise unknown(str(state), "output", port, outputs)
        is_needed = plan.optional_states[state] in plan.wired
        for other in [] if is_needed else sorted({*task.writes} - {port}):
            problem = f"is only for {port}, but {task.kernel.__name__} writes {other} too."
            raise refuse(str(state), f"{problem} Write that in another kernel.")


def _first_view(block: Block, name: str) -> View | None:
    """Return the view of some state that the first kernel to name it has."""
    for kernel in (own.kernel for own in block.bindings() if name in arguments(own.kernel)):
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


def _each(key: Terminal, value: Any) -> list[Named]:
    if isinstance(value, list):
        return [(f"{key}[{i}]", item) for i, item in enumerate(value)]
    return [(str(key), value)]
