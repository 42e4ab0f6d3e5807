"""Models in state space, for any number of inputs and outputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from blockident.arrays import Floats
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.realised import RealisedStructure
from blockident.structures.state_equations import StateEquations
from blockident.structures.structure import Channels, Structure


@dataclass(frozen=True, eq=False)
class StateSpaceStructure(RealisedStructure):
    """The models x[k+1] = A x + B u + drift, y = C x + D u + offset, with each input delayed.

    Theta has the rows of [A B drift], then those of [C D offset], and then the noise polynomial.

    direct: whether there is a D.
    """

    order: int
    direct: bool
    delays: tuple[int, ...]
    u: Channels
    y: Channels
    noise_order: int = 0

    @cached_property
    def _free(self) -> Any:
        """Which entries of [A B drift; C D offset] are parameters."""
        n = self.order
        free = np.ones((n + self.y.size, n + self.u.size + 1), dtype=bool)
        free[n:, n:-1] = self.direct
        return free

    @property
    def labels(self) -> list[str]:
        states = [str(i + 1) for i in range(self.order)]
        inputs, labels = self.u.names("u"), []
        for rows, (own, fed, constant) in [
            (states, ("A", "B", "drift")),
            (self.y.names("y"), ("C", "D", "offset")),
        ]:
            for row in rows:
                labels += [f"{own}[{row},{state}]" for state in states]
                labels += [f"{fed}[{row},{name}]" for name in inputs] + [f"{constant}[{row}]"]
        free = self._free.ravel()
        return [label for label, kept in zip(labels, free, strict=True) if kept] + self.noise_labels

    def parameters_of(
        self,
        equations: StateEquations,
    ) -> Floats:
        """Return the theta of some equations, apart from the noise's."""
        e = equations
        table = np.block([[e.A, e.B, e.drift[:, None]], [e.C, e.D, e.offset[:, None]]])
        return np.asarray(table[self._free])

    def equations(self, theta: Floats) -> StateEquations:
        n, table = self.order, np.zeros(self._free.shape)
        table[self._free] = theta[: len(theta) - self.noise_order]
        system = table[:n, :n], table[:n, n:], table[n:, :n], table[n:, n:]
        return StateEquations.of_matrices(system, self.delays)

    def model(self, theta: Floats) -> Polynomials:
        """Return the polynomials of a model of one output."""
        return replace(self.equations(theta).polynomials(), D=self.noise_polynomial(theta))

    def plant(self, theta: Floats) -> dict[str, Any]:
        return super().plant(theta) if self.y.size == 1 else self.equations(theta).plant()

    def steady_start(self, theta: Floats, u: Floats, y: Floats) -> dict[str, Any]:
        if self.y.size == 1:
            return super().steady_start(theta, u, y)
        return self.equations(theta).plant(u, y)


@dataclass(frozen=True, eq=False)
class StackedStructure(RealisedStructure):
    """A linear structure of its own for each output. Theta has their parameters in turn."""

    parts: tuple[Structure, ...]
    y: Channels
    noise_order: int = 0

    @property
    def labels(self) -> list[str]:
        named = zip(self.y.names("y"), self.parts, strict=True)
        return [f"{name}: {label}" for name, part in named for label in part.labels]

    def by_output(self, theta: Floats) -> list[tuple[Structure, Floats]]:
        """Pair each output's structure with its share of theta."""
        ends = np.cumsum([len(part.labels) for part in self.parts])
        return list(zip(self.parts, np.split(theta, ends[:-1]), strict=True))

    def equations(self, theta: Floats) -> StateEquations:
        return StateEquations.stacked([part.equations(own) for part, own in self.by_output(theta)])

    def errors(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        parts = enumerate(self.by_output(theta))
        return np.hstack([part.errors(own, u, y[:, [i]]) for i, (part, own) in parts])

    def plant(self, theta: Floats) -> dict[str, Any]:
        return self.equations(theta).plant()

    def steady_start(self, theta: Floats, u: Floats, y: Floats) -> dict[str, Any]:
        return self.equations(theta).plant(u, y)
