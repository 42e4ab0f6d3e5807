"""The polynomial NARX structure. It runs the compiled equation of the NARX block."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.narx import run_equation
from blockident.structures.initial_state import StatePrior, free_run
from blockident.structures.lags import delayed, held_back, interpolate_gaps
from blockident.structures.narx_terms import (
    OUTPUT,
    Factor,
    Term,
    input_lags,
    new_equation,
    output_lags,
    remember,
    written,
)
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.structure import Channels, NoiseAssumption, Structure

NO_PRIOR = StatePrior(np.zeros(0), np.zeros((0, 0)), np.ones(1), np.zeros(1))
SETTLING = 2_000  # samples


@dataclass(frozen=True, eq=False)
class NARXStructure(Structure):
    """The models in which the output is a weighted sum of given terms. Theta holds the weights.

    offsets: the values that the output, and then each input, are counted from.
    limits: the lowest and the highest output.
    """

    terms: tuple[Term, ...]
    offsets: tuple[float, ...]
    limits: tuple[float, float]
    u: Channels

    linear: ClassVar[bool] = False

    @property
    def labels(self) -> list[str]:
        return [written(term, self.u.size) for term in self.terms]

    @property
    def noise_assumption(self) -> NoiseAssumption:
        return NoiseAssumption(False)

    @cached_property
    def factors(self) -> list[Factor]:
        """The lagged signals that the terms are made of."""
        return sorted({factor for term in self.terms for factor in term})

    def regressors(self, values: dict[Factor, Any], rows: int) -> Floats:
        """Return a row for each term, from the values of the `factors` less their offsets."""
        table = np.ones((len(self.terms), rows))
        for row, term in zip(table, self.terms, strict=True):
            for factor in term:
                row *= values[factor]
        return table

    def slope(self, theta: Floats, values: dict[Factor, Any], factor: Factor) -> Any:
        """Return the derivative of the output by one factor."""
        total = 0 * values[factor]
        for weight, term in zip(theta, self.terms, strict=True):
            if factor in term:
                part, at = weight * term.count(factor), term.index(factor)
                for other in term[:at] + term[at + 1 :]:
                    part = part * values[other]
                total = total + part
        return total

    def lagged_signals(self, u: Floats, y: Floats, hold: bool = False) -> dict[Factor, Floats]:
        """Return the `factors`. Before the start they are missing or, with `hold`, at rest."""
        signals, shift = np.column_stack([y, u]) - self.offsets, held_back if hold else delayed
        return {factor: shift(signals[:, factor.signal], factor.lag) for factor in self.factors}

    def errors(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        predicted = self.offsets[0] + theta @ self.regressors(self.lagged_signals(u, y), len(y))
        return np.asarray(y - predicted.clip(*self.limits)[:, None])

    def simulator(self, theta: Floats) -> "NARXSimulator":
        return NARXSimulator(self, theta)

    def simulate(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        return self.simulator(theta).fitted_run(u, y)

    def settled_output(self, theta: Floats, u: Floats) -> float:
        """Return the output that constant inputs lead to, or its mean if it keeps moving."""
        inputs, start = np.tile(u, (SETTLING, 1)), np.array(self.offsets[:1])
        return float(self.simulator(theta).onward(inputs, start, 0)[SETTLING // 2 :].mean())

    def model(self, theta: Floats) -> Polynomials:
        u = np.array(self.offsets[1:])
        y = self.settled_output(theta, u)
        values = {f: (y - self.offsets[0]) * (f.signal == OUTPUT) for f in self.factors}
        A = np.eye(1, output_lags(self.terms) + 1)[0]
        B = np.zeros((max([0, *input_lags(self.terms)]) + 1, len(u)))
        for factor in self.factors:
            if factor.signal == OUTPUT:
                A[factor.lag] = -self.slope(theta, values, factor)
            else:
                B[factor.lag, factor.signal - 1] = self.slope(theta, values, factor)
        intercept = A.sum() * y - B.sum(axis=0) @ u
        return Polynomials(A, B.reshape(len(B), *self.u.shape), intercept=intercept)

    def plant(self, theta: Floats) -> dict[str, Any]:
        return {
            "type": "NARX",
            "terms": self.labels,
            "weights": theta,
            "input_offset": np.reshape(self.offsets[1:], self.u.shape),
            "output_offset": self.offsets[0],
            "limits": self.limits,
        }

    def steady_start(self, theta: Floats, u: Floats, y: Floats) -> dict[str, Any]:
        level = self.settled_output(theta, u)
        return {"initial_input": u.reshape(self.u.shape), "initial_output": level}


class NARXSimulator(NamedTuple):
    """A NARX model's state is its past outputs, so it starts from the measured ones."""

    structure: NARXStructure
    theta: Floats

    @property
    def state_count(self) -> int:
        return 0

    def prior(self, u: Floats, y: Floats) -> StatePrior:
        return NO_PRIOR

    def onward(self, u: Floats, y: Floats, first: int) -> Floats:
        """Return the outputs from row `first` on, after the past outputs y."""
        from blockident.compiler.routines import BoundRoutine  # slow to load

        s = self.structure
        equation = new_equation(s.terms, self.theta, np.array(s.offsets), np.array(s.limits))
        remember(equation, u[: max(first, 1)], y)
        outputs = np.empty(len(u) - first)
        inputs = np.ascontiguousarray(u[first:], dtype=float)
        BoundRoutine(run_equation, [equation, inputs, outputs])()
        return outputs

    def run(self, u: Floats, first: Floats, prior: StatePrior) -> Floats:
        """The first rows are run from the state at their start, and the others from their end."""
        y = np.nan_to_num(interpolate_gaps(first[:, 0]), nan=self.structure.offsets[0])
        if not len(y):
            return self.onward(u, np.array(self.structure.offsets[:1]), 0)[:, None]
        state = min(len(y), max((factor.lag for factor in self.structure.factors), default=0) or 1)
        early = self.onward(u[: len(y)], y[:state], state)
        return np.concatenate([y[:state], early, self.onward(u, y, len(y))])[:, None]

    def fitted_run(self, u: Floats, y: Floats) -> Floats:
        return free_run(self, NO_PRIOR, u, y)

    def run_from_steady(self, u: Floats, level: Floats) -> Floats:
        start = np.array([self.structure.settled_output(self.theta, u[0])])
        return self.onward(u, start, 0)[:, None]
