"""How estimators treat samples that are missing, infinite or too large to use."""

import math

from blockident.numerics.kernel_types import Threshold, Vector

UNUSABLE = Threshold(1e150, single=1e18)  # its square would overflow


def is_usable(value: float) -> bool:
    return abs(value) < UNUSABLE


def all_usable(values: Vector) -> bool:
    usable = True
    for i in range(len(values)):
        usable &= is_usable(values[i])
    return usable


def or_missing(value: float) -> float:
    """Give NaN for anything unusable, so that one test finds every missing sample."""
    return value if is_usable(value) else math.nan


def or_zero(value: float) -> float:
    """Give 0 for NaN, which a recursive filter would otherwise keep for good."""
    return 0.0 if math.isnan(value) else value
