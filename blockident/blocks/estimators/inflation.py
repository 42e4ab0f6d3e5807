"""How much coloured noise raises the variances of an estimate that a start-up has written.

The noise raises the variance of a slow quantity most. So each direction of the UD factor takes only
a share of that inflation, by how slow its regressor is.
"""

from typing import NamedTuple

import numpy as np

from blockident.numerics.kernel_types import Vector, Work
from blockident.numerics.ud_factor import UDFactor
from blockident.numerics.vectors import copy


class Inflation(NamedTuple):
    largest: Vector
    shares: Vector
    true_d: Work[Vector]


def no_inflation(n: int) -> Inflation:
    return Inflation(np.ones(1), np.ones(n), np.zeros(n))


def apply_shares(inflation: Inflation, f: UDFactor, is_due: bool) -> None:
    """Scale the factor, so that `largest` times its covariance is the inflated one."""
    for i in range(f.n):
        inflation.true_d[i] = f.d[i]
        f.d[i] /= inflation.shares[i] if is_due else 1.0


def remove_shares(inflation: Inflation, f: UDFactor) -> None:
    copy(inflation.true_d[: f.n], f.d)
