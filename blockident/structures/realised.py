"""The base of structures that simulate in state space, and whose noise is an autoregression."""

import numpy as np

from blockident.arrays import Floats
from blockident.structures.initial_state import Cascade
from blockident.structures.innovations import moving_sum
from blockident.structures.structure import InitialState, NoiseAssumption, Structure


class RealisedStructure(Structure):
    """The models y = plant(u) + e / D(q). Theta ends with the `noise_order` coefficients of D."""

    noise_order: int

    @property
    def noise_labels(self) -> list[str]:
        return [f"d{lag + 1}" for lag in range(self.noise_order)]

    def noise_polynomial(self, theta: Floats) -> Floats:
        return np.append(1.0, theta[len(theta) - self.noise_order :])

    def simulator(self, theta: Floats) -> Cascade:
        return Cascade(self.equations(theta))

    def simulate(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        return self.simulator(theta).fitted_run(u, y)

    def errors(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        return moving_sum(self.noise_polynomial(theta), y - self.simulate(theta, u, y))

    @property
    def initial_state(self) -> InitialState:
        return "fitted"

    @property
    def noise_assumption(self) -> NoiseAssumption:
        return NoiseAssumption(False)
