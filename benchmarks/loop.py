"""A closed loop of small blocks beside other simulators, its cost by size, and one live step.

An integral controller drives a chain of rate-limited lags, and the last lag is fed back. Each lag
is x[k+1] = x[k] + clip(LAG_GAIN * (u[k] - x[k])), in five blocks. The reference and the controller
are five more.
"""

from collections.abc import Callable
from functools import partial

import bdsim
import numpy as np
import pathsim
from pathsim.blocks import Adder, Amplifier, Clip, SampleHold, Scope, Source

import blockident as bi
from benchmarks.peers.textbook import DT, FORGETTING, Array, rls_update
from benchmarks.timing import best_seconds, header, row

BLOCKS = 100
CONTROL_GAIN, LAG_GAIN, LIMIT = 0.02, 0.5, 0.01
BLOCK_STEPS = 50_000_000  # blocks times steps, in each of blockident's runs
PEER_STEPS = 2_000
LIVE_STEPS = 20_000


def lags(blocks: int) -> int:
    return blocks // 5 - 1


def diagram(blocks: int) -> bi.Diagram:
    d = bi.Diagram(dt=DT)
    reference = d.add("reference", bi.Sine(frequency=0.02))
    error = d.add("error", bi.Sum("+-"), u1=reference)
    gain = d.add("gain", bi.Gain(CONTROL_GAIN), u=error)
    last = d.add("integral", bi.UnitDelay())
    d.connect(d.add("sum", bi.Sum("++"), u1=gain, u2=last), last)
    for i in range(1, lags(blocks) + 1):
        state = d.add("y" if i == lags(blocks) else f"state {i}", bi.UnitDelay())
        gap = d.add(f"gap {i}", bi.Sum("+-"), u1=last, u2=state)
        gain = d.add(f"gain {i}", bi.Gain(LAG_GAIN), u=gap)
        rate = d.add(f"rate {i}", bi.Saturation(lower=-LIMIT, upper=LIMIT), u=gain)
        d.connect(d.add(f"sum {i}", bi.Sum("++"), u1=rate, u2=state), state)
        last = state
    d.connect(last, "error.u2")
    return d


def with_pathsim(reference: Array) -> Callable[[], Array]:
    """All the delays are one vector block, as each sampled block costs a pass over the diagram."""
    wire, count = pathsim.Connection, lags(BLOCKS)
    source, states, scope = Source(lambda t: reference[round(t / DT)]), SampleHold(T=DT), Scope()
    error, gain, total = Adder("+-"), Amplifier(CONTROL_GAIN), Adder()
    blocks = [source, error, gain, total]
    wires = [wire(source, error[0]), wire(states[count], error[1], scope), wire(error, gain)]
    wires += [wire(gain, total[0]), wire(states[0], total[1]), wire(total, states[0])]
    for i in range(1, count + 1):
        gap, gain, rate, total = Adder("+-"), Amplifier(LAG_GAIN), Clip(-LIMIT, LIMIT), Adder()
        blocks += [gap, gain, rate, total]
        wires += [wire(states[i - 1], gap[0]), wire(states[i], gap[1], total[1]), wire(gap, gain)]
        wires += [wire(gain, rate), wire(rate, total[0]), wire(total, states[i])]
    simulation = pathsim.Simulation([*blocks, states, scope], wires, dt=DT, log=False)

    def run() -> Array:
        # Half a step short, so that rounding in the summed time cannot add a step.
        simulation.run((len(reference) - 1.5) * DT, reset=True, adaptive=False)
        return scope.read()[1][0]

    return run


def with_bdsim(reference: Array) -> Callable[[], Array]:
    """Block for block. ZOH is its cheapest block with a state, and in a loop it is a unit delay."""
    simulator = bdsim.BDSim(
        banner=False, toolboxes=False, sysargs=False, graphics=False, progress=False, quiet=True
    )
    d = simulator.blockdiagram()
    clock = d.clock(DT, name="clock")
    # The clock first ticks at t = DT, so that is step 0.
    source = d.FUNCTION(lambda t: reference[round(t / DT) - 1])
    error, gain, total, last = d.SUM("+-"), d.GAIN(CONTROL_GAIN), d.SUM("++"), d.ZOH(clock)
    wires = [(d.TIME(), source), (source, error[0]), (error, gain)]
    wires += [(gain, total[0]), (last, total[1]), (total, last)]
    for _ in range(lags(BLOCKS)):
        gap, gain, rate = d.SUM("+-"), d.GAIN(LAG_GAIN), d.CLIP(-LIMIT, LIMIT)
        total, state = d.SUM("++"), d.ZOH(clock)
        wires += [(last, gap[0]), (state, gap[1], total[1]), (gap, gain)]
        wires += [(gain, rate), (rate, total[0]), (total, state)]
        last = state
    for ends in [*wires, (last, error[1])]:
        d.connect(*ends)
    d.compile(verbose=False)
    return lambda: simulator.run(d, T=len(reference) * DT, check=False).clock.X[:, -1]


def against_peers() -> None:
    d, steps = diagram(BLOCKS), BLOCK_STEPS // BLOCKS
    truth = bi.simulate(d, PEER_STEPS + 1, record=["reference", "y"])
    ours = best_seconds(lambda: bi.simulate(d, steps, record=["y"])) / steps
    header("Simulator", "µs a step", "Times blockident's")
    row("blockident", f"{1e6 * ours:.2f}", "1")
    for peer, prepare in {"pathsim": with_pathsim, "bdsim": with_bdsim}.items():
        run = prepare(truth["reference"][:-1])
        # The peers log a delay after its update, which is its output at the next step.
        np.testing.assert_allclose(run(), truth["y"][1:], rtol=0, atol=1e-9, err_msg=peer)
        theirs = best_seconds(run, repeats=3) / PEER_STEPS
        row(peer, f"{1e6 * theirs:.0f}", f"{theirs / ours:.0f}")


def by_size() -> None:
    header("Blocks", "µs a step", "ns a block")
    for blocks in (100, 1_000, 10_000):
        live, steps = bi.Simulation(diagram(blocks), record=["y"]), BLOCK_STEPS // blocks
        cost = best_seconds(partial(live.advance, steps=steps), repeats=3) / steps
        row(f"{blocks:,}", f"{1e6 * cost:.2f}", f"{1e9 * cost / blocks:.1f}")


def live_step(size: int) -> list[float]:
    """Seconds for an RLS `step` with every output, with the parameters only, and in NumPy."""
    random = np.random.default_rng(0)
    regressors = random.standard_normal((LIVE_STEPS, size))
    outputs = regressors.sum(axis=1) + 0.1 * random.standard_normal(LIVE_STEPS)
    samples = list(zip(regressors, outputs.tolist(), strict=True))

    def ours(record: list[str] | None) -> Array:
        live = bi.Simulation(bi.RLS(FORGETTING, initial_covariance=1e4), record=record)
        for phi, y in samples:
            theta = live.step(regressors=phi, y=y)["parameters"]
        return theta

    def theirs() -> Array:
        theta, p = np.zeros(size), 1e4 * np.eye(size)
        for phi, y in samples:
            theta, _, p = rls_update(theta, p, phi, y)
        return theta

    runs = [partial(ours, None), partial(ours, ["parameters"])]
    for run in runs:
        np.testing.assert_allclose(run(), theirs(), rtol=0, atol=1e-6)
    return [best_seconds(run, repeats=3) / LIVE_STEPS for run in (*runs, theirs)]


def main() -> None:
    against_peers()
    print()
    by_size()
    print()
    header("Parameters", "`step`, µs", "Parameters only, µs", "NumPy, µs")
    for size in (4, 16, 64):
        row(str(size), *(f"{1e6 * seconds:.1f}" for seconds in live_step(size)))
