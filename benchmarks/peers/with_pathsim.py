"""The diagram in PathSim."""

from collections.abc import Callable

from pathsim import Connection, Simulation
from pathsim.blocks import DiscreteStateSpace, Scope, Source, Wrapper

from .textbook import DT, RECORDED, STATE0, A, Array, B, C, D, Trace, next_state


class Estimator(Wrapper):
    """RLS with its own regressor, as each further sampled block costs a pass over the diagram."""

    def __init__(self) -> None:
        super().__init__(T=DT)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.x = STATE0

    def func(self, u: float, y: float) -> Array:
        self.x = next_state(self.x, u, y)
        return self.x[:RECORDED]


def prepare(u: Array, e: Array) -> Callable[[], Trace]:
    excitation = Source(lambda t: u[round(t / DT)])
    noise = Source(lambda t: e[round(t / DT)])
    plant = DiscreteStateSpace(A, B, C, D, T=DT)
    estimator, scope = Estimator(), Scope()
    simulation = Simulation(
        # In signal order: simultaneous events fire in the order of this list.
        [excitation, noise, plant, estimator, scope],
        [
            Connection(excitation, plant[0], estimator[0]),
            Connection(noise, plant[1]),
            Connection(plant, estimator[1]),
            Connection(estimator[:RECORDED], scope[:RECORDED]),
        ],
        dt=DT,
        log=False,
    )

    def run() -> Trace:
        # Half a step short, so that rounding in the summed time cannot add a step.
        simulation.run((len(u) - 1.5) * DT, reset=True, adaptive=False)
        return Trace.from_rows(scope.read()[1].T)

    return run
