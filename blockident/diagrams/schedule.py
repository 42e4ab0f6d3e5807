"""The order of work in a tick. It orders kernels, not blocks, so feedthrough is per port."""

import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import networkx as nx

from blockident.blocks.contract.block import Block, Kernel
from blockident.blocks.contract.kernels import Binding
from blockident.blocks.contract.ports import Output, Signal
from blockident.diagrams.wires import Terminal
from blockident.errors import Fault, InputError, listing


class Task(NamedTuple):
    """One kernel of one block, with the inputs that it reads and the outputs that it writes."""

    block: str
    rank: int  # among its block's kernels
    binding: Binding
    reads: tuple[str, ...]
    writes: tuple[str, ...]

    @property
    def kernel(self) -> Kernel:
        return self.binding.kernel


@functools.lru_cache(maxsize=4096)
def arguments(kernel: Kernel) -> tuple[str, ...]:
    """Return the names of a kernel's arguments."""
    return tuple(inspect.signature(kernel).parameters)


def schedule(
    blocks: Mapping[str, Block],
    sources: Mapping[Terminal, Terminal],
    gates: Mapping[str, Terminal],
    signals: Mapping[Terminal, Signal],
) -> list[Task]:
    """Order the kernels, each after its block's earlier ones and the writers of its inputs."""
    tasks = [task for name, block in blocks.items() for task in _tasks(name, block)]
    writers = {Terminal(t.block, port): i for i, t in enumerate(tasks) for port in t.writes}
    after: nx.DiGraph[int] = nx.DiGraph()
    after.add_nodes_from(range(len(tasks)))
    for i, task in enumerate(tasks):
        if task.rank and not task.binding.is_independent:
            is_first = tasks[i - 1].binding.is_independent
            after.add_edges_from((i - back - 1, i) for back in range(task.rank if is_first else 1))
        elif gate := gates.get(task.block):
            after.add_edge(writers[gate], i, wire=(gate, task.block))
        for port in task.reads:
            target = Terminal(task.block, port)
            source = sources.get(target)
            if source in writers:
                after.add_edge(writers[source], i, wire=(source, target))
    try:
        return [tasks[i] for i in nx.lexicographical_topological_sort(after)]
    except nx.NetworkXUnfeasible:
        raise InputError(*_algebraic_loops(after, signals)) from None


def _tasks(name: str, block: Block) -> Iterator[Task]:
    unwritten = set(block.declared(Output))
    for rank, binding in enumerate(block.bindings()):
        names = arguments(binding.kernel)
        reads = tuple(port for n in names for port in binding.inputs.get(n, block.ports_of(n)))
        writes = tuple(port for n in names for port in binding.outputs.get(n, {n} & unwritten))
        unwritten -= set(writes)
        yield Task(name, rank, binding, reads, writes)


def _algebraic_loops(
    after: "nx.DiGraph[int]", signals: Mapping[Terminal, Signal]
) -> Iterator[Fault]:
    """Yield a fault for each cycle of kernels, which names the wires in it."""
    for cycle in nx.strongly_connected_components(after):
        first = min(cycle)
        if len(cycle) > 1 or after.has_edge(first, first):
            edges = (after.edges[edge] for edge in nx.find_cycle(after.subgraph(cycle), first))
            wires = [edge["wire"] for edge in edges if "wire" in edge]
            path = " -> ".join(map(str, [*(port for wire in wires for port in wire), wires[0][0]]))
            cure = "Put a UnitDelay on one of these wires."
            if vectors := [output for output, _ in wires if signals.get(output, Signal()).size > 1]:
                cure += (
                    " Feedthrough is judged for a whole port. If the channels of "
                    f"{listing(vectors)} that the loop uses have none, split the block in two, and "
                    "feed back the part that has only those: for a StateSpace, the rows of C and D "
                    "in which D is zero."
                )
            yield Fault("Algebraic loop", f"{path}. {cure}")
