"""Recursive estimation of ARX models."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from blockident.blocks.block import Kernel
from blockident.blocks.covariances import Covariance
from blockident.blocks.estimators.estimator import check_parameter_count, names_of
from blockident.blocks.estimators.regression import (
    FloorFraction,
    Forgetting,
    Regression,
    Term,
    Tracking,
)
from blockident.blocks.kernels import Indices, Matrix, Size, Vector, kernel
from blockident.blocks.parameters import Order, Positive
from blockident.blocks.ports import Input, Output, Signal, Signals, expect_vector
from blockident.errors import counted, refuse

OrderPerInput = Order | Annotated[tuple[Order, ...], Field(min_length=1)]


class Coefficient(NamedTuple):
    """A[lag, output, source] or B[lag, output, source]."""

    letter: str
    number: int  # from 1, as in b1, which is the first one after the delay
    lag: int
    output: int
    source: int


class RecursiveARX(Regression):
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

    u = Input()
    y = Input()
    A = Output(on_demand=True)
    B = Output(on_demand=True)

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

    def _input_lags(self, inputs: Signals) -> list[range]:
        u = inputs["u"]
        for name, orders in [("nb", self.nb), ("nk", self.nk)]:
            if isinstance(orders, tuple) and len(orders) != u.size:
                problem = f"lists {counted(len(orders), 'value')}, but {u.name} is {u}."
                raise refuse(name, f"{problem} Give one number for all inputs, or one for each.")
        nb, nk = np.broadcast_to(self.nb, u.size), np.broadcast_to(self.nk, u.size)
        return [range(delay, delay + order) for order, delay in zip(nb, nk, strict=True)]

    def _coefficients(self, inputs: Signals) -> list[Coefficient]:
        expect_vector(inputs, "u", "y")
        outputs, input_lags = range(inputs["y"].size), self._input_lags(inputs)
        coupled = self.structure == "mimo"
        each = self.na * (len(outputs) if coupled else 1) + sum(map(len, input_lags))
        check_parameter_count(len(outputs) * (each + self.intercept))
        a = [
            Coefficient("a", lag, lag, output, source)
            for output in outputs
            for source in (outputs if coupled else [output])
            for lag in range(1, self.na + 1)
        ]
        b = [
            Coefficient("b", number, lag, output, source)
            for output in outputs
            for source, lags in enumerate(input_lags)
            for number, lag in enumerate(lags, 1)
        ]
        return a + b

    def terms(self, inputs: Signals) -> list[Term]:
        """Row `lag` of the regressors holds [-y, u, 1] as they were that many samples ago."""
        coefficients = self._coefficients(inputs)
        ys, us = names_of(inputs["y"], "y"), names_of(inputs["u"], "u")
        width = len(ys) + len(us) + 1

        def label(stem: str, output: int, *source: str) -> str:
            between = [ys[output], *source] if len(ys) > 1 else source
            return f"{stem}[{','.join(between)}]" if between else stem

        terms = []
        for letter, number, lag, output, source in coefficients:
            names, first = (ys, 0) if letter == "a" else (us, len(ys))
            name = label(f"{letter}{number}", output, *names[source : source + (len(names) > 1)])
            terms.append(Term(name, output, lag * width + first + source))
        if self.intercept:
            terms += [Term(label("intercept", j), j, width - 1) for j in range(len(ys))]
        return terms

    @property
    def deepest_lag(self) -> int:
        nb, nk = np.broadcast_arrays(self.nb, self.nk)
        return int(np.max(nk + nb - 1, where=nb > 0, initial=self.na))

    def warm_up(self) -> int:
        at_rest = self.initial_covariance is not None if self.at_rest is None else self.at_rest
        return 0 if at_rest else self.deepest_lag

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        y, u = inputs["y"].shape, inputs["u"].shape
        lags = max(1, *(lags.stop for lags in self._input_lags(inputs)))
        return super().signals(inputs) | {
            "A": Signal((self.na + 1, *y, *y), settles=True),
            "B": Signal((lags, *y, *u), settles=True),
        }

    def memory(self, signals: Signals) -> dict[str, Any]:
        m, r = signals["y"].size, signals["u"].size
        regressors = np.zeros((self.deepest_lag + 1, m + r + 1))
        regressors[:, -1] = 1.0
        A = np.zeros((self.na + 1, m, m))
        A[0] = np.eye(m)
        places: dict[str, list[int]] = {"a": [], "b": []}
        for letter, _, lag, output, source in self._coefficients(signals):
            places[letter].append((lag * m + output) * (m if letter == "a" else r) + source)
        in_A, in_B = (np.array(indices, dtype=int) for indices in places.values())
        lags = {"regressors": regressors, "channels": m + r}
        return super().memory(signals) | lags | {"A": A, "in_A": in_A, "in_B": in_B}

    def kernels(self) -> list[Kernel]:
        # With a delay on every input, u is read last, so a controller may use this estimate.
        nb, nk = np.broadcast_arrays(self.nb, self.nk)
        look = [self.look] if ((nk == 0) & (nb > 0)).any() else []
        return [*look, *super().kernels(), self.read_polynomials, self.store]

    @kernel
    def look(u: Vector, channels: int, regressors: Matrix) -> None:
        for j in range(len(u)):
            regressors[0, channels - len(u) + j] = u[j]

    @kernel
    def read_polynomials(
        parameters: Vector, in_A: Indices, in_B: Indices, A: Vector, B: Vector
    ) -> None:
        for i in range(len(in_A)):
            A[in_A[i]] = parameters[i]
        for i in range(len(in_B)):
            B[in_B[i]] = parameters[len(in_A) + i]

    @kernel
    def store(u: Vector, y: Vector, channels: Size, regressors: Matrix) -> None:
        for j in range(channels):
            regressors[0, j] = -y[j] if j < len(y) else u[j - len(y)]
        for lag in range(len(regressors) - 1, 0, -1):
            for j in range(channels):
                regressors[lag, j] = regressors[lag - 1, j]
