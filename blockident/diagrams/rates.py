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
    found, faults = dict.fromkeys(blocks, 0), []  # 0: it never changes, as far as is known
    for name, block in blocks.items():
        if block.sample_time is not None:
            ratio = min(block.sample_time / dt, 2 * LONGEST_PERIOD)
            found[name] = max(round(ratio), 1)
            if abs(ratio - found[name]) > SLACK * ratio or ratio > LONGEST_PERIOD:
                problem = (
                    f"{block.sample_time:g} is not a whole multiple, up to 1e9, of dt = {dt:g}."
                )
                faults.append(Fault(f"{name}.sample_time", f"{problem} Change one of them."))
        elif block.moves_between_samples() or (
            not block.inputs and (block.kernels() or isinstance(block, Feed | Inport))
        ):
            found[name] = 1
    followers = defaultdict(list)
    for target, source in sources.items():
        if blocks[target.block].sample_time is None:
            followers[source.block].append(target.block)
    changed = [name for name, period in found.items() if period]
    while changed:
        for follower in followers[name := changed.pop()]:
            if (period := math.gcd(found[follower], found[name])) != found[follower]:
                found[follower] = period
                changed.append(follower)
    # What only constants feed may still have state, so it and all after it run at every tick.
    if idle := {
        name: b
        for name, b in blocks.items()
        if not found[name] and b.inputs and len(b.kernels()) > 1
    }:
        paced = {name: block.replace(sample_time=dt) for name, block in idle.items()}
        return periods({**blocks, **paced}, sources, dt)
    return {name: period or 1 for name, period in found.items()}, faults
