"""ARMAX, output-error (OE) and Box-Jenkins (BJ) models, by the prediction-error method (PEM).

The optimiser and the search for orders work on signals that are scaled to about unit size.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from blockident.analysis.fitting.arx_search import bic, in_range, search_arx, searchable
from blockident.analysis.fitting.conditions import Conditions
from blockident.analysis.fitting.family import PolynomialFamily, check_rows
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.initial_estimates import initial_estimates
from blockident.analysis.fitting.optimiser import Solution, minimise
from blockident.analysis.records import Record, most_excited_window
from blockident.analysis.residuals import whiteness
from blockident.arrays import Floats
from blockident.errors import InputError
from blockident.structures.given_orders import plain
from blockident.structures.polynomial import Coefficient, PolynomialStructure
from blockident.structures.structure import Scaling

STEP = 1e-7  # of a scaled parameter, for finite differences
SEARCH_ROWS = 3_000  # the search for orders reads no more of a record
MAX_INFLATION = 5.0


class Candidate(NamedTuple):
    """A structure, and its solution on the scaled signals."""

    structure: PolynomialStructure
    solution: Solution
    factor: float = 1.0  # between the one-step errors and those of the solution

    def bic(self, inflation: float = 1.0) -> float:
        """Return the BIC per row, where `inflation` correlated rows count as one row."""
        theta, errors, _ = self.solution
        variance = max(self.solution.variance / self.factor**2, 1e-300)
        return float(bic(variance, len(errors), len(theta) * inflation) / len(errors))

    def warm_start(self, structure: PolynomialStructure) -> Floats:
        """Return a theta for other orders, with the coefficients that both have, lag for lag."""

        def place(c: Coefficient) -> Coefficient:
            return c._replace(number=None) if c.letter == "b" else c

        theta = self.structure.stabilised(self.solution.theta)
        known = dict(zip(map(place, self.structure.coefficients), theta, strict=True))
        return np.array([known.get(place(c), 0.0) for c in structure.coefficients])

    def in_real_units(self, scaling: Scaling) -> dict[str, Any]:
        """Return the fields of a Fit, for the signals as they were before `scaling`."""
        structure, (theta, errors, covariance) = self.structure, self.solution

        def real(theta: Floats) -> Floats:
            return structure.rescaled(structure.stabilised(theta), scaling)

        if np.isfinite(covariance).all():
            changes = [real(theta + step) - real(theta) for step in STEP * np.eye(len(theta))]
            J = np.transpose(changes) / STEP * self.factor / scaling.y_scale
            covariance = J @ covariance @ J.T
        return {
            "structure": replace(structure.with_scaling(scaling), at_rest=False),
            "parameters": real(theta),
            "covariance": covariance,
            "noise_variance": self.solution.variance * float(scaling.y_scale / self.factor) ** 2,
            "samples": len(errors),
        }


def solve_pem(
    structure: PolynomialStructure, record: Record, starts: list[Floats], **effort: Any
) -> Candidate:
    """Maximise the likelihood of a scaled record, with C, D and each F kept stable."""
    u, y = record.u, record.y[:, None]
    rows = np.isfinite(structure.errors(0 * starts[0], u, y)[:, 0])
    check_rows(rows.sum(), len(starts[0]))

    def evaluate(theta: Floats) -> tuple[Floats, float]:
        errors, factor = structure.errors_and_factor(structure.stabilised(theta), u, y)
        return errors[rows, 0] * factor, factor

    solution = minimise(lambda theta: evaluate(theta)[0], starts, **effort)
    return Candidate(structure, solution, evaluate(solution.theta)[1])


@dataclass(frozen=True, eq=False)
class PredictionErrorFamily(PolynomialFamily):
    nearby: Candidate | None = None  # a solution for other orders, or for some of the rows

    def solve(self, scaled: Record, rough: bool = False) -> Candidate:
        """Minimise from the initial estimates, and from `nearby`."""
        structure = self.as_fitted(self.structure(scaled))
        starts = initial_estimates(structure, scaled.u, scaled.y)
        starts += [self.nearby.warm_start(structure)] if self.nearby else []
        return solve_pem(structure, scaled, starts, rough=rough)

    def fit(self, record: Record) -> Fit:
        scaled, scaling = record.scaled(self.intercept)
        return self.new_fit(record=record, **self.solve(scaled).in_real_units(scaling))

    def choose_orders(self, record: Record) -> Self:
        """Start from the delay of the best ARX model, and go on by a greedy search."""
        self.check(record)
        pilot = self.pilot(record)
        return replace(self, at_rest=bool(pilot and pilot.at_rest))._with_free_orders(record, pilot)

    def _with_free_orders(self, record: Record, pilot: Conditions | None) -> Self:
        if not (free := [name for name in self.order_names if name not in self.orders]):
            return self
        shared = {name: n for name, n in self.orders.items() if name in ("nb", "nk")}
        if pilot:  # on one step, the noise of a sensor misleads ARX
            delay = plain(int(dead_time) + 1 for dead_time in pilot.dead_times)
        else:
            delay = search_arx(shared, self.intercept, record.u, record.y)["nk"]
        window = slice(SEARCH_ROWS) if self.at_rest else most_excited_window(record.u, SEARCH_ROWS)
        part = record.scaled(self.intercept)[0].rows(window)
        part = part._replace(u=searchable(part.u))
        firsts = []
        for n, nk in [(2, delay), (3, np.maximum(np.subtract(delay, 1), 0).tolist())]:
            # Noise on the measured output, the commonest kind, gives ARMAX a C as long as its A.
            nc = n if "A" in self.letters else 1
            guess = {"na": n, "nf": n, "nb": n, "nc": nc, "nd": 1, "nk": nk}
            first = replace(self, orders=self.orders | {name: guess[name] for name in free})
            firsts.append((first, first.solve(part)))
        first, best = min(firsts, key=lambda pair: pair[1].bic())
        return first._greedy_search(best, free, part, tried=[first.orders])

    def _greedy_search(
        self, own: Candidate, free: list[str], part: Record, tried: list[Any]
    ) -> Self:
        """Move to the neighbouring orders with the lowest BIC, until none has a lower one."""
        candidates = [(here := replace(self, nearby=own), own)]
        for neighbour in here._neighbours(free):
            if neighbour.orders not in tried:
                tried.append(neighbour.orders)
                with suppress(InputError):  # too few rows for so many parameters
                    candidates.append((neighbour, neighbour.solve(part, rough=True)))
        inflation = correlation_inflation(own.solution.errors)
        winner, best = min(candidates, key=lambda pair: pair[1].bic(inflation))
        return here if winner is here else winner._greedy_search(best, free, part, tried)

    def _neighbours(self, free: list[str]) -> Iterator[Self]:
        poles = "na" if "na" in self.orders else "nf"
        moves = [{name: 1} for name in free] + [{"nk": 1, "nb": -1}, {poles: 1, "nb": 1}]
        for move, sign in itertools.product(moves, (1, -1)):
            orders = {name: np.add(self.orders[name], sign * by) for name, by in move.items()}
            if all(name in free and in_range(name, n) for name, n in orders.items()):
                yield replace(self, orders=self.orders | {k: n.tolist() for k, n in orders.items()})


def correlation_inflation(errors: Floats) -> float:
    """Estimate how many coloured errors carry the information of one white error."""
    r = whiteness(errors, lags=1).correlations.sum() ** 2
    return float(min((1 + r) / max(1 - r, 1e-9), MAX_INFLATION))


class ARMAXFamily(PredictionErrorFamily):
    letters, order_names = "ABC", ("na", "nb", "nc", "nk")


class OutputErrorFamily(PredictionErrorFamily):
    letters, order_names = "BF", ("nb", "nf", "nk")


class BoxJenkinsFamily(PredictionErrorFamily):
    letters, order_names = "BCDF", ("nb", "nc", "nd", "nf", "nk")
