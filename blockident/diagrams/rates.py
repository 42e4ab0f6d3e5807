"""How often each block runs, in ticks of the diagram."""

import math
from collections import defaultdict
from collections.abc import Mapping

from blockident.blocks.block import Block, Feed
from blockident.blocks.boundary import Inport
from blockident.diagrams.wires import Terminal
from blockident.errors import Fault

LONGEST_PERIOD = 10**9
SLACK = 1e-9  # 0.015 / 0.005 is not quite 3


def periods(
    blocks: Mapping[str, Block], sources: Mapping[Terminal, Terminal], dt: float
) -> tuple[dict[str, int], list[Fault]]:
    """A block without a `sample_time` runs whenever any of its inputs may change."""
    found, faults = _own_periods(blocks, dt)
    _inherit(found, blocks, sources)
    # What only constants feed may still have state, so it and all after it run at every tick.
    paced = {
        name: block.replace(sample_time=dt)
        for name, block in blocks.items()
        if not found[name] and block.inputs and len(block.kernels()) > 1
    }
    if paced:
        return periods({**blocks, **paced}, sources, dt)
    return {name: period or 1 for name, period in found.items()}, faults


def _own_periods(blocks: Mapping[str, Block], dt: float) -> tuple[dict[str, int], list[Fault]]:
    """0 for a block that never changes by itself."""
    found = {}
    faults = []
    for name, block in blocks.items():
        if block.sample_time is None:
            found[name] = 1 if _moves_by_itself(block) else 0
            continue
        ratio = min(block.sample_time / dt, 2 * LONGEST_PERIOD)
        found[name] = max(round(ratio), 1)
        if abs(ratio - found[name]) > SLACK * ratio or ratio > LONGEST_PERIOD:
            problem = f"{block.sample_time:g} is not a whole multiple, up to 1e9, of dt = {dt:g}."
            faults.append(Fault(f"{name}.sample_time", f"{problem} Change one of them."))
    return found, faults


def _moves_by_itself(block: Block) -> bool:
    if block.moves_between_samples():
        return True
    return not block.inputs and (bool(block.kernels()) or isinstance(block, Feed | Inport))


def _inherit(
    found: dict[str, int], blocks: Mapping[str, Block], sources: Mapping[Terminal, Terminal]
) -> None:
    """Pass periods down the wires, until each divides those of its block's inputs."""
    followers = defaultdict(list)
    for target, source in sources.items():
        if blocks[target.block].sample_time is None:
            followers[source.block].append(target.block)
    changed = [name for name, period in found.items() if period]
    while changed:
        name = changed.pop()
        for follower in followers[name]:
            period = math.gcd(found[follower], found[name])
            if period != found[follower]:
                found[follower] = period
                changed.append(follower)
