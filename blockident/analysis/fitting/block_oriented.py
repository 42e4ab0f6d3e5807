"""Hammerstein, Wiener and Hammerstein-Wiener models, y = g(B(q)/F(q) f(u)) + e, by output error."""

from dataclasses import fields, replace
from typing import ClassVar, cast

import numpy as np

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.initial_estimates import initial_estimates
from blockident.analysis.fitting.prediction_error import (
    Candidate,
    OutputErrorFamily,
    correlation_inflation,
    solve_pem,
)
from blockident.analysis.records import Record
from blockident.errors import refuse
from blockident.structures.hammerstein_wiener import HammersteinWienerStructure
from blockident.structures.polynomial import PolynomialStructure
from blockident.structures.polynomial_model import Polynomials

DEGREE, HIGHER_DEGREE = 3, 5  # of the nonlinearities by default, and one that Wiener models try
EXACT = 1e-12  # a variance of scaled errors, below which no model is better
QUICK_STEPS = 8
CORNERS = (-1.5, 1.5)  # where the search for one starts, in standard deviations


class HammersteinWienerFamily(OutputErrorFamily):
    linear = False
    has_f: ClassVar[bool] = True
    has_g: ClassVar[bool] = True

    def check(self, record: Record) -> None:
        if not self.intercept:
            problem = f"a {self.name} model always has one, as the offset of its nonlinearity."
            raise refuse("intercept", f"{problem} Leave the option out.")
        super().check(record)
        degree = self.degree or DEGREE
        for name, column in zip(record.input_names, record.complete().u.T, strict=True):
            if self.has_f and (levels := len(np.unique(column))) <= degree:
                problem = f"takes {levels} levels, which cannot show a curve of degree {degree}."
                raise refuse(name, f"{problem} Lower the degree, or use a linear model.")

    def _curved(self, linear: PolynomialStructure) -> HammersteinWienerStructure:
        degree = self.degree or DEGREE
        return HammersteinWienerStructure(
            **{field.name: getattr(linear, field.name) for field in fields(linear)},
            input_degree=degree if self.has_f else 1,
            output_degree=degree if self.has_g else 1,
        )

    def fit_around(self, model: Polynomials, record: Record) -> Fit:
        """Fit quickly, from a linear model of the same orders and straight lines for f and g."""
        self.check(record)
        (scaled, scaling), inputs = record.scaled(True), record.u.shape[1]
        structure = self._curved(self.as_fitted(self.structure(record)))
        theta = structure.parameters_of({"B": model.B, "F": np.tile(model.F[:, None], inputs)})
        theta[-1] = model.intercept
        start = structure.rescaled(theta, scaling.inverse())
        found = solve_pem(structure, scaled, [start], rough=True, most=QUICK_STEPS)
        return self.new_fit(record=record, **found.in_real_units(scaling))

    def solve(self, scaled: Record, rough: bool = False) -> Candidate:
        """Minimise from a nearby solution, which is much quicker, or else from linear fits."""
        linear, degree = self.as_fitted(self.structure(scaled)), self.degree or DEGREE
        if nearby := self.nearby:
            structure = replace(nearby.structure, orders=linear.orders)
            return solve_pem(structure, scaled, [nearby.warm_start(structure)])
        # The best linear model is not always the best start, so the one nearest ARX is tried too.
        from_arx, *others = initial_estimates(linear, scaled.u, scaled.y)
        linear_fits = [solve_pem(linear, scaled, own, rough=True) for own in ([from_arx], others)]
        structure = self._curved(linear)
        smooth = solve_pem(structure, scaled, [own.warm_start(structure) for own in linear_fits])
        if self.has_f or degree == 1:
            return smooth
        # A Wiener model also tries a line with one corner for g, first where a parabola would turn.
        cornered = replace(structure, corner=True)
        vertex = -0.5 / (smooth.solution.theta[structure.slots("shape")[0]] or 1.0)
        guesses = [(smooth, vertex, -2), *((own, x, -1) for own in linear_fits for x in CORNERS)]
        starts = [candidate.warm_start(cornered) for candidate, *_ in guesses]
        for theta, (_, place, change) in zip(starts, guesses, strict=True):
            theta[cornered.slots("shape")] = place, change
        other = solve_pem(cornered, scaled, starts)
        return min(smooth, other, key=lambda candidate: candidate.solution.variance)


class HammersteinFamily(HammersteinWienerFamily):
    has_g = False


class WienerFamily(HammersteinWienerFamily):
    has_f = False

    def fit(self, record: Record) -> Fit:
        """Unless the degree is given, raise it where Akaike's criterion asks for that."""
        scaled, scaling = record.scaled(self.intercept)
        best = self.solve(scaled)
        if (
            self.degree is None
            and not (usual := cast(HammersteinWienerStructure, best.structure)).corner
        ):
            higher = replace(usual, output_degree=HIGHER_DEGREE)
            other = solve_pem(higher, scaled, [best.warm_start(higher)])
            charge = 2 * correlation_inflation(errors := best.solution.errors) / len(errors)
            gain = np.log((best.solution.variance + EXACT) / (other.solution.variance + EXACT))
            best = other if gain > charge * (HIGHER_DEGREE - DEGREE) else best
        return self.new_fit(record=record, **best.in_real_units(scaling))
