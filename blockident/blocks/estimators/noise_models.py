"""What estimators with a noise model share: orders, gaps, and keeping C and D stable."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from blockident.blocks.estimators.factor import UNUSABLE
from blockident.blocks.estimators.polynomials import Coefficient
from blockident.blocks.kernels import IndexMatrix, Vector, copy
from blockident.blocks.parameters import Order

MOST_HALVINGS = 10
MOST_NOISE_LAGS = 100
UNSTABLE = "theta0 makes C, D or F unstable. Start them with all roots inside the unit circle."

PastInputs = Annotated[Order, Field(ge=1, description="The number of past inputs, from u[k-1].")]
NoiseOrder = Annotated[int, Field(ge=0, le=MOST_NOISE_LAGS)]
OrderOfC = Annotated[NoiseOrder, Field(description="The order of C, the noise's moving average.")]
OrderOfD = Annotated[NoiseOrder, Field(description="The order of D, the noise's autoregression.")]


def plant_slots(coefficients: list[Coefficient], outputs: int) -> IndexMatrix:
    """For each output, where its a, b and intercept are among the parameters."""
    rows = [[slot for slot, c in enumerate(coefficients) if c.output == i] for i in range(outputs)]
    return np.array(rows, dtype=np.uint64)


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
