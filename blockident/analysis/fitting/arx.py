"""ARX models, A(q) y = B(q) u + intercept + e, by linear least squares."""

from dataclasses import replace
from typing import Self

import numpy as np

from blockident.analysis.fitting.arx_search import search_arx
from blockident.analysis.fitting.family import PolynomialFamily, check_rows
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.linalg import RANK_TOLERANCE, column_norms, least_squares, unit_covariance
from blockident.analysis.records import Record
from blockident.arrays import Floats
from blockident.structures.lags import complete_rows
from blockident.structures.polynomial import PolynomialStructure


def regression_table(structure: PolynomialStructure, u: Floats, y: Floats) -> Floats:
    """Return the complete rows of an ARX structure's regressors, with y as the last column."""
    signals = {"a": -y[:, None], "b": u, "intercept": np.ones((len(y), 1))}
    columns = (
        structure.past(c.letter, signals[c.letter][:, c.source or 0], c.lag)
        for c in structure.coefficients
    )
    table = np.column_stack([*columns, y])
    return np.asarray(table[complete_rows(table)])


class ARXFamily(PolynomialFamily):
    letters, order_names = "AB", ("na", "nb", "nk")

    def choose_orders(self, record: Record) -> Self:
        self.check(record)
        family = replace(self, at_rest=bool((pilot := self.pilot(record)) and pilot.at_rest))
        if len(self.orders) == len(self.order_names):
            return family
        orders = search_arx(self.orders, self.intercept, record.u, record.y, family.at_rest)
        return replace(family, orders=orders)

    def fit(self, record: Record) -> Fit:
        structure = self.structure(record)
        table = regression_table(self.as_fitted(structure), record.u, record.y)
        check_rows(len(table), len(structure.labels))
        R = np.asarray(np.linalg.qr(table, mode="r"))
        # As in the recursion, a regressor that only repeats earlier ones is left out.
        kept = np.flatnonzero(abs(np.diag(R))[:-1] > RANK_TOLERANCE * column_norms(R[:, :-1]))
        theta, covariance = np.zeros(len(R) - 1), np.diag(np.full(len(R) - 1, np.inf))
        theta[kept] = least_squares(R[:, kept], R[:, -1])
        covariance[np.ix_(kept, kept)] = unit_covariance(R[:, kept])
        loss = np.sum((R[:, -1] - R[:, :-1] @ theta) ** 2)
        return self.new_fit(
            structure,
            record,
            parameters=theta,
            covariance=covariance,
            noise_variance=float(loss / (len(table) - len(kept))),
            samples=len(table),
        )
