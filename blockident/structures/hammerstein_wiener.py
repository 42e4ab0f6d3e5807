"""The Hammerstein-Wiener structure, y = g(B(q)/F(q) f(u)) + e, and its special cases.

With an input degree of 1 it is the Wiener structure, and with an output degree of 1 it is the
Hammerstein structure with output error.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.basis import new_basis
from blockident.structures.initial_state import Cascade
from blockident.structures.innovations import best_transient, forced_responses, multiplied
from blockident.structures.nonlinearity import Nonlinearity, basis_parameters
from blockident.structures.polynomial import Coefficient, PolynomialStructure
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.state_equations import StateEquations
from blockident.structures.structure import Scaling

STATE_STEPS = 3  # of Gauss-Newton, for the initial state


@dataclass(frozen=True, eq=False, kw_only=True)
class HammersteinWienerStructure(PolynomialStructure):
    """The output-error models with a static nonlinearity f before B/F, and another, g, after it.

    Theta is in the order b, f, shape, intercept, and the letters are "BF".

    B, F and the intercept are the linear approximation at the means of `scaling`. The shapes are
    the weights of each input's f, and then of g, from the square up. They apply to the scaled
    signals, for which f and g have slope 1 at zero.

    corner: g is a line with one corner instead, as for a sensor that loses the sign. Its two
        shapes are the corner's place and the change of slope there.
    """

    input_degree: int = 1
    output_degree: int = 1
    corner: bool = False
    scaling: Scaling | None = None

    linear: ClassVar[bool] = False

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        *linear, intercept = super().coefficients
        of_g = 2 if self.corner else self.output_degree - 1
        count = self.u.size * (self.input_degree - 1) + of_g
        return [*linear, *(Coefficient("shape", i + 1) for i in range(count)), intercept]

    def with_scaling(self, scaling: Scaling) -> Self:
        return replace(self, scaling=scaling)

    def nonlinearities(self, theta: Floats) -> tuple[list[Nonlinearity], Nonlinearity]:
        """Return f for each input, and g, from a theta for the scaled signals."""
        inputs, terms = self.u.size, self.input_degree - 1
        of_f, of_g = np.split(theta[self.slots("shape")], [inputs * terms])
        f = [Nonlinearity(np.append(1, row)) for row in of_f.reshape(inputs, terms)]
        if not self.corner:
            return f, Nonlinearity(np.append(1, of_g), theta[-1])
        place, change = of_g
        weights = np.array([1, change] if place > 0 else [1 + change, -change])
        basis = new_basis("piecewise_linear", (place - 1, place + 1))
        return f, Nonlinearity(weights, theta[-1], basis)

    def errors_and_factor(self, theta: Floats, u: Floats, y: Floats) -> tuple[Floats, float]:
        return y - self.simulate(theta, u, y), 1.0

    def simulate(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        if scaling := self.scaling:
            theta, (u, y) = self.rescaled(theta, scaling.inverse()), scaling.apply(u, y)
        (f, g), (B, F) = self.nonlinearities(theta), self.paths(theta)
        shaped = np.transpose([own(x) for own, x in zip(f, u.T, strict=True)])
        output = np.full(y.shape, np.nan)
        responses = forced_responses(shaped, B[:, 0], F, self.orders.nk, self.at_rest)
        for part, x, transients in responses:
            head, measured = x[: len(transients)], y[part][: len(transients), 0]
            seen = np.isfinite(measured)
            for step in range(STATE_STEPS if len(g.weights) > 1 else 1):
                slope = g.slope(head)[seen, None] if step else 1.0
                errors = (measured - (g(head) if step else g.offset + head))[seen]
                if transients.size and np.isfinite(errors).all():
                    head += transients @ best_transient(slope * transients[seen], errors)
            output[part, 0] = g(x)
        return scaling.y_mean + scaling.y_scale * output if scaling else output

    def simulator(self, theta: Floats) -> Cascade:
        scaling = self.scaling or Scaling(np.zeros(self.u.size), np.ones(self.u.size))
        theta = self.rescaled(theta, scaling.inverse())
        (f, g), (B, F) = self.nonlinearities(theta), self.paths(theta)

        def shaped(u: Floats) -> Floats:
            columns = ((u - scaling.u_mean) / scaling.u_scale).T
            return np.transpose([own(x) for own, x in zip(f, columns, strict=True)])

        linear = StateEquations.of_polynomials(Polynomials(B=B[:, 0], F=F))
        return Cascade(linear, shaped, lambda x: scaling.y_mean + scaling.y_scale * g(x))

    def plant(self, theta: Floats) -> dict[str, Any]:
        scaling = self.scaling or Scaling(np.zeros(self.u.size), np.ones(self.u.size))
        to_scaled = scaling.inverse()
        theta = self.rescaled(theta, to_scaled)
        (f, g), (B, F) = self.nonlinearities(theta), self.paths(theta)
        f = list(map(Nonlinearity.of_line, f, to_scaled.u_mean, to_scaled.u_scale))
        # The block's f is zero at zero, so what these give there moves into g.
        g = g.of_line(float(self.gains(theta) @ [own.offset for own in f]))
        others = [multiplied(np.delete(F, j, axis=1).T) for j in range(len(f))]
        numerators = np.transpose(list(map(np.convolve, B[:, 0].T, others)))
        return {
            "type": "HammersteinWiener",
            "A": multiplied(F.T),
            "B": numerators.reshape(-1, *self.u.shape),
            "input_coefficients": np.array([own.weights for own in f]),
            "output_coefficients": g.weights * scaling.y_scale,
            "intercept": scaling.y_mean + scaling.y_scale * g.offset,
        } | basis_parameters(g.basis)
