"""The diagram in bdsim."""

from collections.abc import Callable

import bdsim
from bdsim.block import SampledBlock

from .textbook import DT, RECORDED, STATE0, A, Array, B, C, D, Trace, next_state


class Estimator(SampledBlock):
    """RLS from (u, y). The clock logs its state at each tick, so it needs no output to watch."""

    nin = 2
    nout = 0

    def output(self, t: float, inputs: list[float], x: Array) -> list[Array]:
        return []

    def next(self, t: float, inputs: list[float], x: Array) -> Array:
        return next_state(x, *inputs)


def prepare(u: Array, e: Array) -> Callable[[], Trace]:
    simulator = bdsim.BDSim(
        banner=False, toolboxes=False, sysargs=False, graphics=False, progress=False, quiet=True
    )
    diagram = simulator.blockdiagram()
    clock = diagram.clock(DT, name="clock")
    time = diagram.TIME()
    # The clock first ticks at t = DT, so that is step 0.
    excitation = diagram.FUNCTION(lambda t: u[round(t / DT) - 1])
    noise = diagram.FUNCTION(lambda t: e[round(t / DT) - 1])
    plant = diagram.LTI_SS_S(clock, A, B, C, D)
    estimator = Estimator(clock, x0=STATE0, bd=diagram)
    diagram.connect(time, excitation, noise)
    diagram.connect(excitation, plant[0], estimator[0])
    diagram.connect(noise, plant[1])
    diagram.connect(plant, estimator[1])
    diagram.compile(verbose=False)

    def run() -> Trace:
        results = simulator.run(diagram, T=len(u) * DT, check=False)
        states = results.clock.X[:, len(A) :]  # the log starts with the plant's states
        return Trace.from_rows(states[:, :RECORDED])

    return run
