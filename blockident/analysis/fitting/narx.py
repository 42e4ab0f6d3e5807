"""The fit of a sparse polynomial NARX model, whose terms are picked by how well they simulate.

Of the few terms that most help one step ahead, forward selection takes the one whose model
simulates best. The weights are then refined on the simulation error. See Piroddi and Spinelli
(2003), "An identification algorithm for polynomial NARX models based on simulation error
minimization".
"""

import itertools
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.lapack import dtbtrs

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.narx_structure import NARXStructure
from blockident.analysis.fitting.optimiser import Bounds, descend
from blockident.analysis.fitting.standard_errors import sandwich
from blockident.analysis.fitting.stretches import Stretches
from blockident.analysis.linalg import column_norms, covariance_axes
from blockident.arrays import Floats
from blockident.errors import refuse
from blockident.structures.given_orders import plain
from blockident.structures.lags import complete_rows, interpolate_gaps
from blockident.structures.narx_terms import OUTPUT, Factor, Term, output_lags

LAGS, PRODUCT_LAGS = 6, 4  # of each signal in the linear terms, and at most in the products
MAX_POOL = 800  # terms to choose from
SHORTLIST = 4
ROWS_PER_TERM = 10
MARGIN = 0.5  # of the output's range, by which the model may leave it
INDEPENDENT = 1e-9  # of a term's energy


def _pool(nk: tuple[int, ...], degree: int, levels: list[float]) -> list[Term]:
    """List the constant, the linear terms, and products of as many lags as have room.

    levels: the values that each signal takes. Two do not show a square, which would fit as well
        as the input itself and be wrong between them.
    """

    def factors(lags: int) -> list[Factor]:
        own = [Factor(OUTPUT, lag + 1) for lag in range(lags)]
        return own + [Factor(j, d + lag) for j, d in enumerate(nk, 1) for lag in range(lags + 1)]

    sizes = {n: math.comb(len(factors(n)) + degree, degree) for n in range(1, PRODUCT_LAGS + 1)}
    if sizes[1] > MAX_POOL:
        problem = f"{len(nk)} inputs give too many products of degree {degree}."
        raise refuse("degree", f"{problem} Lower it, or use fewer inputs.")
    short = factors(max(lags for lags, size in sizes.items() if size <= MAX_POOL))
    products = (itertools.combinations_with_replacement(short, n) for n in range(2, degree + 1))
    shown = (t for t in itertools.chain(*products) if all(t.count(f) < levels[f.signal] for f in t))
    return [(), *((factor,) for factor in factors(LAGS)), *shown]


class TermSearch:
    """Forward selection on a scaled record. A larger model goes on from the smaller one's terms."""

    def __init__(self, data: Stretches, nk: tuple[int, ...], degree: int) -> None:
        self.data, self.nk, self.degree = data, nk, degree
        low, high = np.nanmin(data.y), np.nanmax(data.y)
        limits = low - MARGIN * (high - low), high + MARGIN * (high - low)
        channels = data.record.input_channels
        levels = [math.inf, *(len(np.unique(u)) for u in data.u)]
        self.pool = NARXStructure(
            tuple(_pool(nk, degree, levels)), (0.0,) * (len(nk) + 1), limits, channels
        )
        table = data.lag_table(LAGS, [range(d, d + LAGS + 1) for d in nk])
        table = table[complete_rows(table)].T.copy()
        values = dict(zip(self.pool.factors, table, strict=False))
        self.X, self.y = self.pool.regressors(values, table.shape[1]), table[-1]
        self.energies = np.einsum("ik,ik->i", self.X, self.X)
        self.chosen: list[int] = []
        self.refined: dict[int, Floats] = {}  # the weights, by the number of terms
        # For the chosen terms made orthonormal: their products with every term, and with y.
        self.shares, self.gains = np.zeros((0, len(self.X))), np.zeros(0)
        self.moments, self.inputs = self.X @ self.y, data.u.T.copy()
        self.starts = []
        for part in data.resting + data.free:
            if len(known := part.start + np.flatnonzero(np.isfinite(data.y[part]))):
                first = min(known[0] + (1 if part in data.resting else LAGS), part.stop)
                self.starts.append((known[0], first, part.stop))

    def _structure(self, chosen: list[int]) -> NARXStructure:
        return replace(self.pool, terms=tuple(self.pool.terms[i] for i in chosen))

    def _simulated(self, structure: NARXStructure, theta: Floats) -> Floats:
        """Run each stretch from its first measured outputs."""
        simulator, y = structure.simulator(theta), np.nan_to_num(self.data.y)
        for known, first, stop in self.starts:
            y[known:first] = interpolate_gaps(self.data.y[known:first])
            y[first:stop] = simulator.onward(self.inputs[:stop], y[known:first], first)
        return np.asarray(y)

    def _errors(self, structure: NARXStructure, theta: Floats) -> Floats:
        return np.asarray((self.data.y - self._simulated(structure, theta))[self.data.measured])

    def _jacobian(self, structure: NARXStructure, theta: Floats) -> Floats:
        """Solve the sensitivity equations, which are linear with a coefficient for each row."""
        y, moving = self._simulated(structure, theta), np.zeros(len(self.data.y))
        for _, first, stop in self.starts:
            moving[first:stop] = 1.0
        moving *= (structure.limits[0] < y) & (y < structure.limits[1])
        values = structure.lagged_signals(self.inputs, y, hold=True)
        band = np.zeros((output_lags(structure.terms) + 1, len(y)))
        for factor in (factor for factor in structure.factors if factor.signal == OUTPUT):
            slope = moving * structure.slope(theta, values, factor)
            band[factor.lag, : -factor.lag] = -slope[factor.lag :]
        drive = (moving * structure.regressors(values, len(y))).T
        J = dtbtrs(band, drive, uplo="L", diag="U")[0][self.data.measured]
        return np.asarray(-np.nan_to_num(J).clip(-1e30, 1e30))

    def _one_step_weights(self, chosen: list[int], share: Floats, gain: float) -> Floats:
        R = np.vstack([self.shares[:, chosen], share])
        return np.asarray(np.linalg.solve(R, np.append(self.gains, gain)))

    def _add_term(self) -> bool:
        """Add the best of the shortlist, unless no term is left that is new."""
        left = self.energies - np.einsum("ji,ji->i", self.shares, self.shares)
        new = np.flatnonzero(left > INDEPENDENT * (self.energies + 1))
        sizes = np.sqrt(left[new])
        gains = (self.moments - self.gains @ self.shares)[new] / sizes

        def loss(i: int) -> float:
            chosen = [*self.chosen, int(new[i])]
            theta = self._one_step_weights(chosen, sizes[i] * np.eye(len(chosen))[-1], gains[i])
            return float(np.sum(self._errors(self._structure(chosen), theta) ** 2))

        if not len(new):
            return False
        best = min(np.argsort(-abs(gains))[:SHORTLIST], key=loss) if self.chosen else 0
        term = int(new[best])
        share = (self.X @ self.X[term] - self.shares[:, term] @ self.shares) / sizes[best]
        self.shares, self.gains = (
            np.vstack([self.shares, share]),
            np.append(self.gains, gains[best]),
        )
        self.chosen.append(term)
        return True

    def fit(self, count: int) -> Fit:
        """Return the model of so many terms, or of as many as the data can tell apart."""
        if len(self.y) < ROWS_PER_TERM * count:
            problem = f"only {len(self.y):,} rows are usable, which is too few for {count} terms."
            raise refuse("", f"{problem} Use fewer, or a longer record with fewer gaps.")
        while len(self.chosen) < count and self._add_term():
            pass
        chosen, scaling = self.chosen[:count], self.data.scaling
        scaled = self._structure(chosen)
        theta: Any = np.linalg.solve(self.shares[: len(chosen), chosen], self.gains[: len(chosen)])
        errors, jacobian = partial(self._errors, scaled), partial(self._jacobian, scaled)
        smaller = [np.pad(own, (0, len(theta) - n)) for n, own in self.refined.items() if n < count]
        theta = min([theta, *smaller], key=lambda start: np.sum(errors(start) ** 2))
        theta = descend(errors, jacobian, theta, Bounds(scale=1 / column_norms(jacobian(theta))))
        self.refined[len(theta)] = theta
        sizes = np.append(scaling.y_scale, scaling.u_scale)
        units = np.array([sizes[0] / math.prod(sizes[s] for s, _ in term) for term in scaled.terms])
        low, high = scaling.y_mean + sizes[0] * np.array(scaled.limits)
        offsets = float(scaling.y_mean), *scaling.u_mean.tolist()
        return Fit(
            kind="narx",
            orders={"degree": self.degree, "terms": len(chosen), "nk": plain(self.nk)},
            structure=replace(scaled, offsets=offsets, limits=(float(low), float(high))),
            parameters=theta * units,
            samples=len(self.data.measured),
            record=self.data.record,
            assess=partial(_uncertainty, jacobian, errors, theta, units),
        )


def _uncertainty(
    jacobian: partial[Floats], errors: partial[Floats], theta: Floats, units: Floats
) -> Uncertainty:
    J = jacobian(theta)
    norms = column_norms(J)
    left, sizes, right = np.linalg.svd(J / norms, full_matrices=False)
    axes = covariance_axes(sandwich(left.T, errors(theta))) @ (right / sizes.clip(1e-12)[:, None])
    return Uncertainty.of_axes(axes / norms * units, len(J) - len(theta))
