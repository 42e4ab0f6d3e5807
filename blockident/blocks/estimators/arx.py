"""Recursive estimation of ARX models."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from blockident.blocks.block import Kernel
from blockident.blocks.covariances import Covariance
from blockident.blocks.estimators.polynomials import Orders, PolynomialEstimator
from blockident.blocks.estimators.regression import (
    FloorFraction,
    Forgetting,
    Regression,
    Term,
    Tracking,
)
from blockident.blocks.kernels import Matrix, Size, Unrolled, Vector, kernel
from blockident.blocks.parameters import Order, Positive
from blockident.blocks.ports import Signals
from blockident.errors import counted, refuse

OrderPerInput = Order | Annotated[tuple[Order, ...], Field(min_length=1)]


class RecursiveARX(Regression, PolynomialEstimator):
    """Estimates A(q) y = B(q) u + intercept + e by recursive least squares.

    y[k] + a1 y[k-1] + ... + a_na y[k-na] = b1 u[k-nk] + ... + b_nb u[k-nk-nb+1] + intercept + e[k]
    """

    na: Order
    """The number of past outputs."""
    nb: OrderPerInput
    """The number of coefficients of each input: one number for all, or a list."""
    nk: OrderPerInput = 1
    """The delay of each input, in samples: one number for all, or a list."""
    forgetting: Forgetting = 1.0
    intercept: bool = False
    """Also estimate a constant term. Data that do not vary around zero need it."""
    structure: Literal["mimo", "miso"] = "mimo"
    """With several outputs, each sees the past of all (mimo) or only its own (miso)."""
    process_noise: Covariance | None = None
    """With `measurement_noise`, track by the Kalman filter, as RKF does, instead of forgetting."""
    measurement_noise: Positive | None = None
    """The variance of e, for Kalman tracking."""
    at_rest: bool | None = None
    """Take the signals as zero before the start, instead of passing over the first rows.
    By default only with `initial_covariance`, as the textbook recursion does."""
    forgetting_floor: FloorFraction = 1e-3

    def validate_together(self) -> None:
        if len({len(orders) for orders in (self.nb, self.nk) if isinstance(orders, tuple)}) > 1:
            raise refuse("nk", f"{self.nk} and nb = {self.nb} must list the same inputs.")
        if (self.process_noise is None) != (self.measurement_noise is None):
            raise refuse("", "Kalman tracking needs both process_noise and measurement_noise.")
        if self.process_noise is not None and self.forgetting < 1:
            raise refuse("forgetting", "track by forgetting or by process_noise, not by both.")

    def tracking(self) -> Tracking:
        return Tracking(
            self.forgetting, self.forgetting_floor, self.process_noise, self.measurement_noise
        )

    def orders(self, inputs: Signals) -> Orders:
        u = inputs["u"]
        for name, orders in [("nb", self.nb), ("nk", self.nk)]:
            if isinstance(orders, tuple) and len(orders) != u.size:
                problem = f"lists {counted(len(orders), 'value')}, but {u.name} is {u}."
                raise refuse(name, f"{problem} Give one number for all inputs, or one for each.")
        nb, nk = np.broadcast_to(self.nb, u.size), np.broadcast_to(self.nk, u.size)
        lags = [range(delay, delay + order) for order, delay in zip(nb, nk, strict=True)]
        return Orders(self.na, lags, coupled=self.structure == "mimo", intercept=self.intercept)

    def terms(self, inputs: Signals) -> list[Term]:
        """Row `lag` of the regressors holds [-y, u, 1] as they were that many samples ago."""
        m, r = inputs["y"].size, inputs["u"].size
        firsts = {"a": 0, "b": m, "intercept": m + r}
        return [
            Term(c.output or 0, c.lag * (m + r + 1) + firsts[c.letter] + (c.source or 0))
            for c in self.coefficients(inputs)
        ]

    @property
    def deepest_lag(self) -> int:
        nb, nk = np.broadcast_arrays(self.nb, self.nk)
        return int(np.max(nk + nb - 1, where=nb > 0, initial=self.na))

    def warm_up(self) -> int:
        at_rest = self.initial_covariance is not None if self.at_rest is None else self.at_rest
        return 0 if at_rest else self.deepest_lag

    def memory(self, signals: Signals) -> dict[str, Any]:
        m, r = signals["y"].size, signals["u"].size
        regressors = np.zeros((self.deepest_lag + 1, m + r + 1))
        regressors[:, -1] = 1.0
        return super().memory(signals) | {"regressors": regressors, "channels": m + r}

    def kernels(self) -> list[Kernel]:
        # With a delay on every input, u is read last, so a controller may use this estimate.
        nb, nk = np.broadcast_arrays(self.nb, self.nk)
        look = [self.look] if ((nk == 0) & (nb > 0)).any() else []
        return [*look, *super().kernels(), *self.readers().values(), self.store]

    @kernel
    def look(u: Vector, channels: int, regressors: Matrix) -> None:
        for j in range(len(u)):
            regressors[0, channels - len(u) + j] = u[j]

    @kernel
    def store(u: Vector, y: Vector, channels: Unrolled[Size], regressors: Matrix) -> None:
        for j in range(channels):
            regressors[0, j] = -y[j] if j < len(y) else u[j - len(y)]
        for lag in range(len(regressors) - 1, 0, -1):
            for j in range(channels):
                regressors[lag, j] = regressors[lag - 1, j]
