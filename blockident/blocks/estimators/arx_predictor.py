"""The predictor of ARX models, which takes its regressors from the past of its own u and y.

Row `lag` of the state `lags` holds [-y, u, inner signals, 1] as they were so many samples ago.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.ports import Signals
from blockident.blocks.estimators.recursion import (
    AdaptationLaw,
    FirstValues,
    Recursion,
    channels,
    one_for_each_output,
)
from blockident.blocks.estimators.regression import Regression, predict_row, publish
from blockident.numerics.kernel_types import Counts, Indices, Matrix, Vector
from blockident.structures.given_orders import GivenOrders
from blockident.structures.polynomial import Coefficient, PolynomialStructure

AtRest = Annotated[
    bool | None,
    Field(
        kw_only=True,
        description="Take the signals as zero before the start, instead of passing over the first "
        "rows. By default that is done only with `initial_covariance`, as in the textbook.",
    ),
]


def predict_from_lags(
    regression: Regression,
    columns: Indices,
    lags: Vector,
    waiting: Counts,
    prediction: Vector,
) -> None:
    predict_row(regression, 0, columns, lags, prediction)
    regression.weight[0] = waiting[0] == 0


def read_direct_input(u: Vector, first_u: int, lags: Matrix) -> None:
    """Take this sample's u before the prediction, for a model without a delay."""
    for j in range(len(u)):
        lags[0, first_u + j] = u[j]


def shift_lags(u: Vector, y: Vector, width: int, lags: Matrix, waiting: Counts) -> None:
    for j in range(len(y)):
        lags[0, j] = -y[j]
    for j in range(len(u)):
        lags[0, len(y) + j] = u[j]
    for lag in range(len(lags) - 1, 0, -1):
        for j in range(width):
            lags[lag, j] = lags[lag - 1, j]
    waiting[0] = max(waiting[0] - 1, 0)


@dataclass(frozen=True, eq=False)
class ARXPredictor(Recursion):
    """The predictor of A(q) y = B(q) u + e, with phi = [-y lags, u lags, 1].

    The predictors of the other polynomial models add to it.
    """

    orders: GivenOrders
    law: AdaptationLaw
    at_rest: bool = False

    def structure(self, inputs: Signals) -> PolynomialStructure:
        return self.orders.structure(*channels(inputs, "u"))

    def regressions(self, structure: PolynomialStructure) -> list[Regression]:
        return one_for_each_output([c.output or 0 for c in structure.coefficients], self.law)

    def check_parameters(self) -> None:
        self.orders.check()

    def check(self, inputs: Signals) -> None:
        self.law.check(self.regressions(self.structure(inputs)))

    def state(self) -> dict[str, bool]:
        return self.law.state() | {"lags": False, "waiting": False}

    def memory(self, inputs: Signals) -> FirstValues:
        structure = self.structure(inputs)
        orders, regressions = structure.orders, self.regressions(structure)
        lags = np.zeros((orders.max_lag + 1, self._width(structure) + 1))
        lags[:, -1] = 1.0
        # Rows are passed over until the lags, and those of any inner signals, are real samples.
        waiting = orders.max_lag + orders.nd + max(orders.nf, default=0)
        return {
            **self.predictor_memory(structure, regressions),
            **self.law.memory(regressions, orders.max_lag),
            "lags": lags,
            "width": self._width(structure),
            "first_u": structure.y.size,
            "waiting": np.array([0 if self.at_rest else waiting]),
            "u": np.zeros(0),  # for a time series, which lacks that port
        }

    def predictor_memory(
        self, structure: PolynomialStructure, regressions: list[Regression]
    ) -> FirstValues:
        columns = self.columns(structure, structure.coefficients)
        return {"columns": [columns[r.slots] for r in regressions]}

    def input_channels(self, structure: PolynomialStructure) -> int:
        return structure.u.size

    def _width(self, structure: PolynomialStructure) -> int:
        return structure.y.size + self.input_channels(structure) + len(structure.orders.nf)

    def columns(self, structure: PolynomialStructure, of: Iterable[Coefficient]) -> Counts:
        """Find, in the flattened lags, the signal that each coefficient multiplies."""
        m, width = structure.y.size, self._width(structure)
        first = {"a": 0, "b": m, "f": m + self.input_channels(structure), "intercept": width}
        return np.array([c.lag * (width + 1) + first[c.letter] + (c.source or 0) for c in of], int)

    def first_kernels(self) -> list[Kernel]:
        direct: list[Kernel] = [read_direct_input] if self.orders.has_feedthrough else []
        return [*direct, self.law.start()]

    def kernels(self) -> list[Kernel]:
        law = self.law
        learning = [predict_from_lags, *law.compare(), *law.update()]
        return [*self.first_kernels(), *learning, publish, *law.readouts()]

    def shift_kernel(self) -> Kernel:
        return shift_lags

    def history_kernels(self) -> list[Kernel]:
        return [self.shift_kernel()]
