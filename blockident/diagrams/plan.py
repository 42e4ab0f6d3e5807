"""A diagram with everything checked and settled: what the engine runs."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import networkx as nx

from blockident.blocks.block import Block, Feed
from blockident.blocks.ports import Output, Signal
from blockident.blocks.sources import FromFile
from blockident.data.files import as_path
from blockident.diagrams.schedule import Task, schedule
from blockident.diagrams.shapes import Inference
from blockident.diagrams.wires import Graph, Terminal, blocks_of, wires_of
from blockident.errors import Fault, InputError, listing, refuse, unknown


@dataclass(frozen=True, repr=False)
class Plan:
    dt: float
    blocks: dict[str, Block]
    sources: dict[Terminal, Terminal]  # of every input
    signals: dict[Terminal, Signal]  # of every output
    tasks: list[Task]
    fed_back: set[Terminal]  # the outputs that are part of a loop

    def signals_of(self, name: str) -> dict[str, Signal]:
        """The type of each of a block's ports."""
        block = self.blocks[name]
        inputs = {port: self.signals[self.sources[Terminal(name, port)]] for port in block.inputs}
        return inputs | {port: self.signals[Terminal(name, port)] for port in block.outputs}

    @functools.cached_property
    def lengths(self) -> dict[str, int]:
        """How many samples each block with stored data has."""
        lengths = {name: b.length() for name, b in self.blocks.items() if isinstance(b, Feed)}
        return {name: length for name, length in lengths.items() if length is not None}

    def check_length(self, steps: int) -> None:
        for name, length in self.lengths.items():
            if steps > length:
                problem = f"its data end after {length:,} samples, and {steps:,} were asked for."
                raise refuse(name, f"{problem} Ask for fewer steps.")

    def port(self, output: Terminal) -> Output:
        return self.blocks[output.block].outputs[output.port]

    def spread_of(self, output: Terminal) -> tuple[Terminal, list[int]] | None:
        """The output that holds this one's standard errors, and its channel for each of ours."""
        spread = Terminal(output.block, self.port(output).spread or "")
        if spread in self.signals:
            return spread, list(range(self.signals[spread].size))
        block = self.blocks[output.block]
        if self.signals[output].settles and (picks := block.picks(self.signals_of(output.block))):
            [port] = block.inputs
            if upstream := self.spread_of(self.sources[Terminal(output.block, port)]):
                return upstream[0], [upstream[1][i] for i in picks]
        return None

    def __repr__(self) -> str:
        return f"<Plan of {len(self.blocks)} blocks and {len(self.sources)} wires>"


def make_plan(graph: Graph, folder: Path, dt: float) -> Plan:
    if not graph:
        raise refuse("", "the diagram has no blocks. Add some.")

    def locate(path: Path) -> Path:
        return folder / as_path(path)

    blocks = {name: block.relocated(locate) for name, block in blocks_of(graph).items()}
    blocks |= {name: b.clocked(dt) for name, b in blocks.items() if isinstance(b, FromFile)}
    sources, faults = _drivers(graph, blocks)
    inference = Inference(graph, blocks, sources)
    faults += inference.faults
    try:
        tasks = schedule(blocks, sources)
    except InputError as error:
        faults += error.faults
    if faults:
        raise InputError(*faults)
    knots = nx.strongly_connected_components(graph)
    knot_of = {name: i for i, knot in enumerate(knots) for name in knot}
    fed_back = {s for target, s in sources.items() if knot_of[s.block] == knot_of[target.block]}
    return Plan(dt, blocks, sources, inference.signals, tasks, fed_back)


def _drivers(
    graph: Graph, blocks: dict[str, Block]
) -> tuple[dict[Terminal, Terminal], list[Fault]]:
    """The source of each input that has exactly one, and a fault for each of the others."""
    drivers, sources, faults = defaultdict(list), {}, list[Fault]()
    for source, target in wires_of(graph):
        drivers[target].append(source)
        if target.port not in (inputs := blocks[target.block].inputs):
            faults += unknown(target.block, "input", target.port, inputs).faults
    for name, block in blocks.items():
        for port, declaration in block.inputs.items():
            match drivers[target := Terminal(name, port)]:
                case []:
                    problem = f"this input is open. Wire a signal to it. {declaration.hint}"
                    faults.append(Fault(str(target), problem.strip()))
                case [source] if source.port in blocks[source.block].outputs:
                    sources[target] = source
                case [source]:
                    outputs = blocks[source.block].outputs
                    faults += unknown(source.block, "output", source.port, outputs).faults
                case several:
                    problem = f"is driven by {len(several)} wires, from {listing(several)}."
                    faults.append(Fault(str(target), f"{problem} Keep one, or add them in a Sum."))
    return sources, faults
