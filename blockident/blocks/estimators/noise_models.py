"""What estimators with a noise model share: the orders, the lags, and keeping C and D stable."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from blockident.blocks.estimators.factor import UNUSABLE
from blockident.blocks.estimators.polynomials import Orders, PolynomialEstimator
from blockident.blocks.kernels import Indices, Vector, copy
from blockident.blocks.parameters import Order
from blockident.blocks.ports import Output, Signals

MOST_HALVINGS = 10
MOST_NOISE_LAGS = 100

PastOutputs = Annotated[Order, Field(description="The number of past outputs.")]
PastInputs = Annotated[Order, Field(ge=1, description="The number of past inputs, from u[k-1].")]
NoiseOrder = Annotated[int, Field(ge=0, le=MOST_NOISE_LAGS)]
OrderOfC = Annotated[NoiseOrder, Field(description="The order of C, the noise's moving average.")]
OrderOfD = Annotated[NoiseOrder, Field(description="The order of D, the noise's autoregression.")]


class WithNoiseModel(PolynomialEstimator):
    """Its regressors are x = [-y[k-1], ..., -y[k-na], u[k-1], ..., u[k-nb]], and then any 1."""

    C = Output(on_demand=True)

    def plant_slots(self, signals: Signals) -> Indices:
        """For each output and each entry of x, the parameter that multiplies it."""
        m, r, orders = signals["y"].size, signals["u"].size, self.orders(signals)
        first_u, width = orders.na * m, regressor_count(orders, m, r)
        slots = np.zeros((m, width), dtype=np.uint64)
        for slot, (letter, _, lag, output, source) in enumerate(self.coefficients(signals)):
            if letter == "intercept":
                slots[output, -1] = slot
            elif letter in ("a", "b"):
                first, channels = (0, m) if letter == "a" else (first_u, r)
                slots[output, first + (lag - 1) * channels + (source or 0)] = slot
        return slots


def regressor_count(orders: Orders, outputs: int, inputs: int) -> int:
    return orders.na * outputs + len(orders.input_lags[0]) * inputs + orders.intercept


def measured(value: float) -> float:
    """NaN for anything unusable, so that one test finds every missing sample."""
    return value if abs(value) < UNUSABLE else math.nan


def or_zero(value: float) -> float:
    """A recursive filter would keep a NaN for good, so after a gap it starts again from rest."""
    return 0.0 if math.isnan(value) else value


def stable(coefficients: Vector, radius: float, a: Vector) -> bool:
    """Whether [1, *coefficients] has all its roots within the radius, by Schur and Cohn's test."""
    scale = 1.0
    for i in range(len(coefficients)):
        scale /= radius
        a[i] = coefficients[i] * scale
    for n in range(len(coefficients) - 1, -1, -1):
        k = a[n]
        if not abs(k) < 1.0:
            return False
        for i in range((n + 1) // 2):
            front, back = a[i], a[n - 1 - i]
            a[i], a[n - 1 - i] = (front - k * back) / (1 - k * k), (back - k * front) / (1 - k * k)
    return True


def keep_stable(old: Vector, new: Vector, radius: float, spare: Vector) -> bool:
    """Halve the step from old to new until it is stable, or drop it. Returns whether it was cut."""
    for halvings in range(MOST_HALVINGS + 1):
        if stable(new, radius, spare):
            return halvings > 0
        for i in range(len(new)):
            new[i] = (old[i] + new[i]) / 2
    copy(old, new)
    return True
