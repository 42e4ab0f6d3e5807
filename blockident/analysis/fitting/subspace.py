"""State-space models of any number of outputs, by the subspace method N4SID.

The states are what the past says of the future outputs, apart from the future inputs. One
regression on them then gives A, B, C and D. See Van Overschee and De Moor (1994), "N4SID: Subspace
algorithms for the identification of combined deterministic-stochastic systems". Everything is
worked out from the products of the lagged signals, so that the jackknife costs little.
"""

from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.common_poles import Timing
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.linalg import inverse_of_products
from blockident.analysis.records import Record
from blockident.arrays import Floats
from blockident.errors import refuse
from blockident.structures.given_orders import plain
from blockident.structures.lags import bridged, complete_rows, delayed
from blockident.structures.state_equations import StateEquations
from blockident.structures.state_space import StateSpaceStructure
from blockident.structures.structure import Scaling

SHORTEST, LONGEST = 3, 20  # the horizon, in samples
ROWS_PER_COLUMN = 3
MAX_COLUMNS = 1_500
BLOCKS = 10  # that the jackknife leaves out in turn


class Subspace:
    """The products of a record's past and future, from which a model of any order follows."""

    def __init__(self, record: Record, timing: Timing, intercept: bool, order: int = 0) -> None:
        """order: one that the horizon has to allow for."""
        self.record, self.timing, self.intercept = record, timing, intercept
        u = np.column_stack(list(map(delayed, bridged(record.u).T, timing.delays)))
        signals, m = np.hstack([u, record.outputs]), u.shape[1]
        self.scaling = Scaling.of(signals, signals[:, 0], intercept)
        signals, width = self.scaling.apply(signals, signals[:, 0])[0], signals.shape[1]
        whole = complete_rows(signals)
        room = min(whole.sum() // ROWS_PER_COLUMN, MAX_COLUMNS) // (2 * width)
        f = max(int(np.clip(room, SHORTEST, LONGEST)), order // (width - m) + 1)
        self.highest_order = f * (width - m)
        rows = np.flatnonzero(np.convolve(whole, np.ones(2 * f), "valid") == 2 * f)
        if len(whole) < 2 * f or len(rows) <= max(2 * f * width, BLOCKS):
            problem = f"only {len(rows):,} rows are usable, which is too few for a subspace model."
            raise refuse("", f"{problem} Use fewer signals, or a longer record with fewer gaps.")
        self._windows = sliding_window_view(signals, 2 * f, axis=0)
        self._blocks = np.array_split(rows, BLOCKS)
        self.rows, self.products = len(rows), reduce(np.add, map(self._products_of, self._blocks))
        at, one = np.arange(2 * f * width).reshape(2 * f, width), 2 * f * width
        self._past, self._next_past = at[:f].ravel(), at[1 : f + 1].ravel()
        self._future_u, self._future_y = np.append(at[f:, :m], one), at[f:, m:].ravel()
        self._u, self._y = np.append(at[f, :m], one), at[f, m:]

    def _products_of(self, rows: Any) -> Floats:
        table = self._windows[rows].transpose(0, 2, 1).reshape(len(rows), -1)
        table = np.column_stack([table, np.full(len(rows), float(self.intercept))])
        return np.asarray(table.T @ table)

    def _state_weights(self, G: Floats) -> Floats:
        """Return the weights of the past in each state, the most telling state first."""
        past, known = self._past, self._future_u
        explained = G[np.ix_(past, known)] @ inverse_of_products(G[np.ix_(known, known)])
        own = G[np.ix_(past, past)] - explained @ G[np.ix_(known, past)]
        moments = G[np.ix_(past, self._future_y)] - explained @ G[np.ix_(known, self._future_y)]
        W = inverse_of_products(own, np.diag(G)[past]) @ moments
        W = W @ np.linalg.eigh(W.T @ own @ W)[1][:, ::-1]
        sizes = np.sum(W * (G[np.ix_(past, past)] @ W), axis=0) / self.rows
        return np.asarray(W / np.sqrt(np.maximum(sizes, 1e-100)))

    @cached_property
    def weights(self) -> Floats:
        return self._state_weights(self.products)

    def _regression(self, G: Floats, W: Floats) -> StateEquations:
        """Regress the next state and the output on the state and the input."""
        n, m = W.shape[1], len(self._u) - 1
        now, following = np.zeros((len(G), n + m + 1)), np.zeros((len(G), n + len(self._y)))
        now[self._past, :n], now[self._u, n:] = W, np.eye(m + 1)
        following[self._next_past, :n], following[self._y, n:] = W, np.eye(len(self._y))
        products, moments = now.T @ G @ now, following.T @ G @ now
        table = moments @ inverse_of_products(products)
        if not self.timing.direct:
            kept = np.r_[:n, n + m]
            table[n:] = 0.0
            table[n:, kept] = moments[n:, kept] @ inverse_of_products(products[np.ix_(kept, kept)])
        means, sizes, *_ = self.scaling
        table[:, n:-1] /= sizes[:m]
        table[:, -1] -= table[:, n:-1] @ means[:m]
        table[n:] *= sizes[m:, None]
        table[n:, -1] += means[m:]
        system = table[:n, :n], table[:n, n:], table[n:, :n], table[n:, n:]
        return StateEquations.of_matrices(system, self.timing.delays)

    def equations(self, order: int) -> StateEquations:
        return self._regression(self.products, self.weights[:, :order])

    def _jackknife(self, structure: StateSpaceStructure) -> Uncertainty:
        """Leave out each block of rows in turn, with the states turned to match the model's own."""
        own, past = self.weights[:, : structure.order], np.ix_(self._past, self._past)
        thetas = []
        for G in (self.products - self._products_of(block) for block in self._blocks):
            W = self._state_weights(G)[:, : structure.order]
            W = W @ inverse_of_products(W.T @ G[past] @ W) @ (W.T @ G[past] @ own)
            thetas.append(structure.parameters_of(self._regression(G, W)))
        axes = (thetas - np.mean(thetas, axis=0)) * np.sqrt(1 - 1 / BLOCKS)
        return Uncertainty.of_axes(axes, BLOCKS - 1)

    def fit(self, order: int) -> Fit:
        record, (delays, direct) = self.record, self.timing
        if order > self.highest_order:
            raise refuse("order", f"these rows show at most {self.highest_order} states.")
        m, p = record.u.shape[1], len(record.output_names)
        channels = record.input_channels, record.output_channels
        structure = StateSpaceStructure(order, direct, delays, *channels)
        return Fit(
            kind="ss",
            orders={"order": order, "nk": plain(self.timing.nk)},
            structure=structure,
            parameters=structure.parameters_of(self.equations(order)),
            samples=self.rows,
            record=record,
            size=order * (m + p) + p * (m * direct + self.intercept),
            assess=partial(self._jackknife, structure),
        )
