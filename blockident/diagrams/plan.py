"""Checking a diagram, and the plan that results from it."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import networkx as nx

from blockident.blocks.contract.block import Block, Drain, Feed
from blockident.blocks.contract.ports import Output, Signal, State
from blockident.data.time.sample_time import SampleTime, seconds_of, stated, tick_length
from blockident.data.writing import is_same_file, used_by
from blockident.diagrams.flatten import FlatDiagram, Junction, flatten
from blockident.diagrams.graph import MAX_BLOCKS, AnyBlock, BlockGraph, Composite
from blockident.diagrams.rates import periods, settle_sample_time
from blockident.diagrams.schedule import Task, arguments, schedule
from blockident.diagrams.shapes import SignalInference
from blockident.diagrams.wires import Graph, Terminal, blocks_of, wires_of
from blockident.errors import Fault, InputError, listing, refuse, unknown

NAMED_BY_A_FILE = (
    "this file exists, and a path that a diagram file names replaces nothing. Move the file, or "
    "allow it with --overwrite or Diagram.load(path, overwrite=True)."
)


@dataclass(frozen=True, repr=False)
class Plan:
    """A flat diagram whose signal types, rates and order of work are settled, ready to run."""

    sample_time: SampleTime | None  # of a tick
    blocks: dict[str, Block]
    sources: dict[Terminal, Terminal]  # the output that feeds each input
    signals: dict[Terminal, Signal]  # the type of each output
    input_types: dict[Terminal, Signal]  # the type of each input, with the labels that reach it
    tasks: list[Task]
    periods: dict[str, int]  # in ticks
    gates: dict[str, Terminal]  # the enabling signal of each block that has one
    fed_back: set[Terminal]  # the outputs that are part of a loop
    subsystem_ports: dict[str, Terminal]  # the output behind each port of a subsystem
    protected: dict[Path, str]  # the files that its blocks must not replace, and why not

    @property
    def dt(self) -> float | None:
        return seconds_of(self.sample_time)

    @functools.cached_property
    def depends_on_dt(self) -> bool:
        """Whether any of its values would change with the length of a tick."""
        blocks = self.blocks.values()
        timed = any(block.sample_time or block.is_continuous() for block in blocks)
        return timed or any({"t", "dt"} & {*arguments(task.kernel)} for task in self.tasks)

    def blocks_of(self, sort: type[AnyBlock]) -> dict[str, AnyBlock]:
        return {name: block for name, block in self.blocks.items() if isinstance(block, sort)}

    def signals_of(self, name: str) -> dict[str, Signal]:
        """Return the type of each of a block's ports."""
        block = self.blocks[name]
        inputs = {port: self.input_types[Terminal(name, port)] for port in block.inputs}
        return inputs | {port: self.signals[Terminal(name, port)] for port in block.outputs}

    @functools.cached_property
    def lengths(self) -> dict[str, int]:
        """The number of ticks for which each block with stored data has samples."""
        lengths = {name: feed.length() for name, feed in self.blocks_of(Feed).items()}
        return {name: n * self.periods[name] for name, n in lengths.items() if n is not None}

    def stored_length(self) -> int:
        """Return the length of the shortest stored data, for a run that is given no steps."""
        if not self.lengths:
            raise refuse("steps", "nothing says when this run ends. Give a number of steps.")
        return min(self.lengths.values())

    def check_length(self, steps: int) -> None:
        """Refuse a run that is longer than any stored data."""
        for name, length in self.lengths.items():
            if steps > length:
                problem = f"its data end after {length:,} samples, and {steps:,} were asked for."
                raise refuse(name, f"{problem} Ask for fewer steps.")

    @functools.cached_property
    def wired(self) -> set[Terminal]:
        """The outputs that feed any input."""
        return set(self.sources.values())

    def port(self, output: Terminal) -> Output:
        return self.blocks[output.block].outputs[output.port]

    @functools.cached_property
    def optional_states(self) -> dict[Terminal, Terminal]:
        """Map each state that serves only one output to that output."""
        return {
            Terminal(name, state): Terminal(name, declaration.only_for)
            for name, block in self.blocks.items()
            for state, declaration in block.declared(State).items()
            if declaration.only_for
        }

    def upstream_of(self, name: str) -> "Plan":
        """Return the part of the plan that one block's outputs depend on."""
        needs = nx.DiGraph((target.block, source.block) for target, source in self.sources.items())
        needs.add_edges_from((block, gate.block) for block, gate in self.gates.items())
        needs.add_node(name)
        kept = {name, *nx.descendants(needs, name)}
        return replace(
            self,
            blocks={n: block for n, block in self.blocks.items() if n in kept},
            sources={t: source for t, source in self.sources.items() if t.block in kept},
            signals={o: signal for o, signal in self.signals.items() if o.block in kept},
            tasks=[task for task in self.tasks if task.block in kept],
            subsystem_ports={p: o for p, o in self.subsystem_ports.items() if o.block in kept},
        )

    def joined_in(self, output: Terminal) -> list[Terminal]:
        """List the signals that any multiplexers have joined into this one, in their order."""
        found, waiting = [], [output]
        while waiting:
            block = self.blocks[name := (output := waiting.pop()).block]
            if block.joins_inputs and not block.sample_time:
                waiting += [self.sources[Terminal(name, port)] for port in block.inputs][::-1]
            else:
                found.append(output)
        return found

    def stderr_of(self, output: Terminal) -> tuple[Terminal, list[int]] | None:
        """Find the output that holds this one's standard errors, and their channels in it."""
        stderr = Terminal(output.block, self.port(output).stderr or "")
        if stderr in self.signals:
            return stderr, list(range(self.signals[stderr].size))
        name, block = output.block, self.blocks[output.block]
        is_estimate = self.signals[output].has_transient
        if is_estimate and (selected := block.selected_channels(self.signals_of(name))):
            [port] = block.inputs
            if upstream := self.stderr_of(self.sources[Terminal(name, port)]):
                stderr, channels = upstream
                return stderr, [channels[i] for i in selected]
        return None

    def __repr__(self) -> str:
        return f"<Plan of {len(self.blocks)} blocks and {len(self.sources)} wires>"


def make_plan(
    diagram: BlockGraph, input_time: SampleTime | None, known: dict[Terminal, Signal] | None = None
) -> Plan:
    """Check a diagram and settle how it runs, or raise an error that lists all its faults.

    known: a dictionary that gets the types of the signals, as far as any faults allow.
    """
    size = sum(b.size if isinstance(b, Composite) else 1 for b in diagram.blocks.values())
    if size > MAX_BLOCKS:
        limit = f"a diagram holds at most {MAX_BLOCKS:,} blocks"
        raise refuse("", f"with its subsystems, {limit}. This one has {size:,}.")
    flat = flatten(diagram)
    graph, stated_dt = flat.graph, stated(diagram.timing.dt, "the diagram's dt")
    if not graph:
        raise refuse("", "the diagram has no blocks. Add some.")
    every = blocks_of(graph)
    expected = seconds_of(stated_dt or input_time)
    for name, block in every.items():
        if isinstance(block, Feed):
            every[name] = block.with_sample_time(block.sample_time or expected)
    sample_time, time_faults = settle_sample_time(stated_dt, input_time, flat.inner_times, every)
    dt = seconds_of(sample_time)
    wired, faults = _drivers(graph, every)
    origins = _origins(every, wired)
    uncertain = _uncertain_sources(every, origins)
    every |= {name: every[name].sharing_covariance() for name, _ in uncertain.values()}
    inference = SignalInference(graph, every, wired)
    if known is not None:
        known |= inference.signals
    blocks = {name: block for name, block in every.items() if not isinstance(block, Junction)}
    sources = {target: source for target, source in origins.items() if target.block in blocks}
    sources |= _uncertainty_wires(blocks, uncertain)
    ticks, rate_faults = periods(blocks, sources, dt)
    faults += [*inference.faults, *time_faults, *rate_faults, *_clashing_files(flat, blocks)]
    try:
        tasks = schedule(blocks, sources, flat.gates, inference.signals)
    except InputError as error:
        faults += error.faults
    if faults:
        raise InputError(*faults)
    signals = {}
    for output, signal in inference.signals.items():
        if period := ticks.get(output.block):  # a junction has none
            signals[output] = replace(signal, period=period, dt=period * tick_length(dt))
    return Plan(
        sample_time=sample_time,
        blocks=blocks,
        sources=sources,
        signals=signals,
        input_types={target: inference.signals[source] for target, source in wired.items()},
        tasks=tasks,
        periods=ticks,
        gates=flat.gates,
        fed_back=_fed_back(graph, sources),
        subsystem_ports=_subsystem_ports(every, origins),
        protected=dict.fromkeys(flat.named_outputs, NAMED_BY_A_FILE) | flat.files_read,
    )


def _uncertain_sources(
    blocks: dict[str, Block], origins: dict[Terminal, Terminal]
) -> dict[str, Terminal]:
    """Find the source of each block's `uncertain_input`."""
    inputs = (Terminal(name, block.uncertain_input or "") for name, block in blocks.items())
    return {port.block: origins[port] for port in inputs if port in origins}


def _uncertainty_wires(
    blocks: dict[str, Block], uncertain: dict[str, Terminal]
) -> dict[Terminal, Terminal]:
    """Wire the standard errors and the covariance of each such source, where it has them."""
    wires = {}
    for name, (source, port) in uncertain.items():
        outputs = blocks[source].outputs
        matrices = [own for own in outputs[port].covariance if own in outputs]
        if matrices and (stderr := outputs[port].stderr):
            wires[Terminal(name, "_stderr")] = Terminal(source, stderr)
            wires[Terminal(name, "_covariance")] = Terminal(source, matrices[0])
    return wires


def _clashing_files(flat: FlatDiagram, blocks: dict[str, Block]) -> Iterator[Fault]:
    """Yield a fault for each block that would write to a file that another reads or writes."""
    writers: dict[str, str] = {}
    for name, block in blocks.items():
        for parameter, path in block.path_parameters().items() if isinstance(block, Drain) else ():
            reasons = [why for file, why in flat.files_read.items() if is_same_file(file, path)]
            if (first := writers.setdefault(os.path.realpath(path), name)) != name:
                reasons.append(used_by(first))
            if reasons:
                yield Fault(f"{name}.{parameter}", f"{path}: {reasons[0]}")


def _fed_back(graph: Graph, sources: dict[Terminal, Terminal]) -> set[Terminal]:
    """Find the outputs that are part of a feedback loop."""
    cycles = nx.strongly_connected_components(graph)
    cycle_of = {name: i for i, cycle in enumerate(cycles) for name in cycle}
    return {s for target, s in sources.items() if cycle_of[s.block] == cycle_of[target.block]}


def _subsystem_ports(
    blocks: dict[str, Block], origins: dict[Terminal, Terminal]
) -> dict[str, Terminal]:
    """Find the output behind `rig/y` and `rig.y`, and behind `rig` if it has one output."""
    subsystem_ports = {}
    outputs = defaultdict(list)
    for name, block in blocks.items():
        if isinstance(block, Junction):
            subsystem_ports[name] = subsystem_ports[block.port] = origins[Terminal(name, "u")]
            owner, _, port = block.port.rpartition(".")
            if not block.inport and port != "enable":
                outputs[owner].append(subsystem_ports[name])
    return subsystem_ports | {owner: ends[0] for owner, ends in outputs.items() if len(ends) == 1}


def _origins(blocks: dict[str, Block], wired: dict[Terminal, Terminal]) -> dict[Terminal, Terminal]:
    """Find the source of each input, looking past any junctions."""
    origins: dict[Terminal, Terminal] = {}
    for target in wired:
        passed: dict[Terminal, None] = {}
        end: Terminal | None = target
        while end in wired and end not in origins and end is not None:
            if end in passed:
                raise refuse(end.block, "is wired to itself through subsystems' ports alone.")
            passed[end] = None
            source = wired[end]
            crosses = isinstance(blocks[source.block], Junction)
            end = Terminal(source.block, "u") if crosses else None
        if end is None or end in origins:
            origins |= dict.fromkeys(passed, origins[end] if end else source)
    return origins


def _drivers(
    graph: Graph, blocks: dict[str, Block]
) -> tuple[dict[Terminal, Terminal], list[Fault]]:
    """Find the source of each input that has exactly one, and a fault for each of the others."""
    drivers = defaultdict(list)
    sources = {}
    faults: list[Fault] = []
    for source, target in wires_of(graph):
        drivers[target].append(source)
        inputs = blocks[target.block].inputs
        if target.port not in inputs:
            faults += unknown(target.block, "input", target.port, inputs).faults
    for name, block in blocks.items():
        for port, declaration in block.inputs.items():
            target = Terminal(name, port)
            outside = isinstance(block, Junction) and (block.inport or name.endswith("/enable"))
            place = getattr(block, "port", "") if outside else str(target)
            match drivers[target]:
                case []:
                    problem = f"this input is open. Wire a signal to it. {declaration.hint}"
                    faults.append(Fault(place, problem.strip()))
                case [source] if source.port in blocks[source.block].outputs:
                    sources[target] = source
                case [source]:
                    outputs = blocks[source.block].outputs
                    faults += unknown(source.block, "output", source.port, outputs).faults
                case several:
                    problem = f"is driven by {len(several)} wires, from {listing(several)}."
                    faults.append(Fault(place, f"{problem} Keep one, or add them in a Sum."))
    return sources, faults
