"""The Hammerstein structure with moving-average noise, A(q) y = B(q) f(u) + C(q) e."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.basis import Basis
from blockident.structures.initial_state import Cascade
from blockident.structures.nonlinearity import Nonlinearity, basis_functions, basis_parameters
from blockident.structures.polynomial import Coefficient, PolynomialStructure
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.state_equations import StateEquations
from blockident.structures.structure import Scaling, check_parameter_count


@dataclass(frozen=True, eq=False, kw_only=True)
class HammersteinStructure(PolynomialStructure):
    """The models in which each input passes through a static nonlinearity on its way to B.

    That of input j is gamma[j, 0] f1(u) + gamma[j, 1] f2(u) + ...
    Theta is in the order a, b, c, gamma, intercept. `model` is the linear approximation at the
    means of `scaling`, or else at zero.
    """

    basis: Basis
    degree: int
    scaling: Scaling | None = None

    linear: ClassVar[bool] = False

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        linear, inputs = super().coefficients, range(self.u.size)
        # A start by least squares has a weight for each product of a b and a gamma.
        check_parameter_count(len(linear) + sum(self.orders.nb) * self.degree)
        gamma = [Coefficient("gamma", k + 1, source=j) for j in inputs for k in range(self.degree)]
        split = len(linear) - self.intercept
        return linear[:split] + gamma + linear[split:]

    def gamma(self, theta: Floats) -> Floats:
        """Return the weights, with a row for each input. Theta may have a row for each sample."""
        return theta[..., self.slots("gamma")].reshape(*theta.shape[:-1], -1, self.degree)

    def inner_inputs(self, theta: Floats, u: Floats) -> Floats:
        return np.asarray((basis_functions(self.basis, self.degree, u) * self.gamma(theta)).sum(2))

    def model(self, theta: Floats) -> Polynomials:
        means, sizes, *_ = self.scaling or (np.zeros(self.u.size), np.ones(self.u.size))
        f = [Nonlinearity(row, basis=self.basis) for row in self.gamma(theta)]
        slopes = np.array(list(map(Nonlinearity.slope, f, means, sizes)))
        offsets = self.inner_inputs(theta, means[None])[0] - slopes * means
        model = super().model(theta)
        intercept = model.intercept + self.gains(theta) @ offsets
        return replace(model, B=model.B * slopes, intercept=intercept)

    def simulator(self, theta: Floats) -> Cascade:
        linear = StateEquations.of_polynomials(super().model(theta))
        return Cascade(linear, f=partial(self.inner_inputs, theta))

    def plant(self, theta: Floats) -> dict[str, Any]:
        shape = {"gamma": self.gamma(theta), "intercept": float(self.intercepts(theta)[0])}
        return (
            {"type": "Hammerstein"} | self.polynomials(theta) | shape | basis_parameters(self.basis)
        )
