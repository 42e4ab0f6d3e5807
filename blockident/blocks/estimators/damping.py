"""Keeping enough information on C, D and F under forgetting. The rule is our own.

The recursion linearises about the last estimate, which holds only while each step in C, D and F is
small beside the polynomial itself. A memory that is short for the plant allows steps that are not,
and the estimate bursts. So whenever the standard error of a polynomial at z = 1 passes a share of
its value, a row that confirms the present value brings it back, as in Levenberg's method.
"""

import math

from blockident.blocks.estimators.least_squares import Information, noise_variance
from blockident.blocks.estimators.regression import Regression
from blockident.blocks.estimators.rpem_predictor import PredictorState
from blockident.numerics.kernel_types import Vector
from blockident.numerics.ud_factor import rotate, variance_along
from blockident.numerics.vectors import clear, dot

# The largest standard error of a polynomial at z = 1, over its value there.
NOISE_MODEL_ERROR, PLANT_ERROR = 0.5, 0.1


def damp(information: Information, regression: Regression, predictor: PredictorState) -> None:
    if information.forgetting == 1.0 or regression.weight[0] == 0.0:
        return
    factor, row, bounds = information.factor, regression.rows[0], predictor.bounds
    noise = noise_variance(information)
    for k in range(len(bounds) - 1):
        value = 1.0 + _select(bounds[k], bounds[k + 1], regression.theta, row)
        limit = (value * (NOISE_MODEL_ERROR if k < 2 else PLANT_ERROR)) ** 2
        variance = noise * variance_along(factor, row, bounds[k], factor.n)
        if limit < variance < math.inf:
            _select(bounds[k], bounds[k + 1], regression.theta, row)
            rotate(factor, row, 1.0, noise * (1.0 / limit - 1.0 / variance), 0, factor.n)


def _select(first: int, end: int, theta: Vector, row: Vector) -> float:
    """Make the row that confirms the sum of these parameters, and return that sum."""
    clear(row)
    for n in range(first, end):
        row[n] = 1.0
    row[len(theta)] = dot(theta, row)
    return float(row[len(theta)])
