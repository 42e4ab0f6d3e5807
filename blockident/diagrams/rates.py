"""How often each block runs, in ticks of the diagram."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from blockident.blocks.contract.block import Block, Feed
from blockident.blocks.contract.boundary import Inport
from blockident.data.time.sample_time import ROUNDING, SampleTime, shortest, stated, tick_length
from blockident.diagrams.wires import Terminal
from blockident.errors import Fault, InputError, refuse

MAX_PERIOD = 10**9


def settle_sample_time(
    stated_dt: SampleTime | None,
    input_time: SampleTime | None,
    inner_times: Iterable[SampleTime],
    blocks: Mapping[str, Block],
) -> tuple[SampleTime | None, list[Fault]]:
    """Return the diagram's sample time, and a fault for each source of data that disagrees."""
    native = {}
    for name, block in blocks.items():
        with suppress(InputError):  # a log that cannot be read is reported with the shapes
            if time := block.native_sample_time():
                native[name] = time
    named = (time._replace(source=f"{name} ({time.source})") for name, time in native.items())
    tick = stated_dt or shortest([input_time, *inner_times, *named])
    if tick and tick.measured:
        tick = _snapped(tick, [block.sample_time for block in blocks.values() if block.sample_time])
    check_input_time(tick, input_time)
    faults = []
    for name, time in native.items():
        rate = stated(blocks[name].sample_time, "its sample_time") or tick
        if isinstance(blocks[name], Feed) and rate and not time.agrees_with(rate):
            faults.append(Fault(name, _wrong_rate(blocks[name], time, rate)))
    return tick, faults


def _snapped(tick: SampleTime, sample_times: list[float]) -> SampleTime:
    """Round a measured step to one that divides the blocks' own, as a logger's clock drifts."""
    slower = min(sample_times, default=tick.seconds)
    snapped = tick._replace(seconds=slower / max(round(slower / tick.seconds), 1))
    return snapped if snapped.agrees_with(tick) else tick


def check_input_time(tick: SampleTime | None, input_time: SampleTime | None) -> None:
    """Refuse input data whose sample time is not that of the run."""
    if tick and input_time and not input_time.agrees_with(tick):
        problem = f"their sample time is {input_time}, but that of the run is {tick}."
        cure = "Resample them, or pass plain arrays to take the rows as they are."
        raise refuse("inputs", f"{problem} {cure}")


def _wrong_rate(feed: Block, time: SampleTime, rate: SampleTime) -> str:
    problem = f"its sample time is {time}, but it would be played at {rate}."
    others = ", resample=True or ignore_rate=True" if feed.path_parameters() else " or dt=None"
    own = f"{time.seconds:g}"
    return f"{problem} Set dt to {own}, or give this block sample_time={own}{others}."


def periods(
    blocks: Mapping[str, Block], sources: Mapping[Terminal, Terminal], dt: float | None
) -> tuple[dict[str, int], list[Fault]]:
    """Return each block's period in ticks, and a fault for each impossible `sample_time`.

    A block without a `sample_time` runs whenever any of its inputs may change.
    """
    found, faults = _own_periods(blocks, dt)
    _inherit(found, blocks, sources)
    # What only constants feed may still have state, so it and all after it run at every tick.
    paced = {
        name: block.replace(sample_time=tick_length(dt))
        for name, block in blocks.items()
        if not found[name] and block.inputs and len(block.bindings()) > 1
    }
    if paced:
        return periods({**blocks, **paced}, sources, dt)
    return {name: period or 1 for name, period in found.items()}, faults


def _own_periods(
    blocks: Mapping[str, Block], dt: float | None
) -> tuple[dict[str, int], list[Fault]]:
    """Return each block's period before any is inherited: 0 if it never changes by itself."""
    found = {}
    faults = []
    for name, block in blocks.items():
        if block.sample_time is None:
            found[name] = 1 if _moves_by_itself(block) else 0
            continue
        ratio = min(block.sample_time / tick_length(dt), 2 * MAX_PERIOD)
        found[name] = max(round(ratio), 1)
        if abs(ratio - found[name]) > ROUNDING * ratio or ratio > MAX_PERIOD:
            faults.append(Fault(f"{name}.sample_time", _no_multiple(block.sample_time, dt)))
    return found, faults


def _no_multiple(sample_time: float, dt: float | None) -> str:
    if dt is None:
        problem = f"{sample_time:g} is not a whole number of samples, and the diagram has no dt."
        return f"{problem} Give it one."
    problem = f"{sample_time:g} is not a whole multiple, up to 1e9, of dt = {dt:g}."
    return f"{problem} Change one of them."


def _moves_by_itself(block: Block) -> bool:
    if block.is_continuous():
        return True
    return not block.inputs and (bool(block.bindings()) or isinstance(block, Feed | Inport))


def _inherit(
    found: dict[str, int], blocks: Mapping[str, Block], sources: Mapping[Terminal, Terminal]
) -> None:
    """Pass periods down the wires, until each divides those of its block's inputs."""
    followers = defaultdict(list)
    for target, source in sources.items():
        block = blocks[target.block]
        if block.sample_time is None and target.port not in block.sensor_ports:
            followers[source.block].append(target.block)
    changed = [name for name, period in found.items() if period]
    while changed:
        name = changed.pop()
        for follower in followers[name]:
            period = math.gcd(found[follower], found[name])
            if period != found[follower]:
                found[follower] = period
                changed.append(follower)
