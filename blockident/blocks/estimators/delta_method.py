"""The covariance of reported parameters that are a function of the estimated ones.

With J the Jacobian of that function, their covariance is J P J'. This is the delta method.
"""

import math

from blockident.blocks.estimators.estimation_error import EstimationError, is_running
from blockident.blocks.estimators.inflation import Inflation, apply_shares, remove_shares
from blockident.blocks.estimators.least_squares import (
    Information,
    needs_own_variances,
    noise_variance,
    prepare_variances,
    standard_error,
    stated_error,
    variance,
)
from blockident.numerics.covariance_factor import variance_along
from blockident.numerics.kernel_types import Matrix, Vector
from blockident.numerics.ud_factor import is_determined, variances_along
from blockident.numerics.vectors import transpose


def transform_covariance(information: Information, jacobian: Matrix, covariance: Matrix) -> None:
    prepare_variances(information)
    for i in range(len(jacobian)):
        for j in range(i, len(jacobian)):
            covariance[i, j] = covariance[j, i] = _entry(information, jacobian, i, j)


def transform_stderr(
    information: Information,
    estimation_error: EstimationError,
    stderr_inflation: Inflation,
    jacobian: Matrix,
    stderr: Vector,
) -> None:
    e, noise = estimation_error, noise_variance(information)
    needs_own = needs_own_variances(information, e)
    if needs_own:
        apply_shares(stderr_inflation, information.factor, not is_running(e))
        _own_variances(information, jacobian, stderr)
        remove_shares(stderr_inflation, information.factor)
    for i in range(len(jacobian)):
        actual = variance_along(e.covariance, jacobian[i], e.spare)
        if not is_determined(information.factor, i):
            stderr[i] = math.inf
        elif needs_own:
            white = variance_along(e.white_covariance, jacobian[i], e.spare)
            stderr[i] = stated_error(
                e, stderr_inflation.largest[0], noise, stderr[i], actual, white
            )
        else:
            stderr[i] = standard_error(1.0, actual)


def _own_variances(information: Information, jacobian: Matrix, variances: Vector) -> None:
    V = information.V
    if information.covariance_form[0]:
        for i in range(len(V)):
            variances[i] = _entry(information, jacobian, i, i)
        return
    transpose(jacobian, V)  # V is free in this form
    variances_along(information.factor, V, variances)


def _entry(information: Information, J: Matrix, i: int, j: int) -> float:
    """Give (J P J')[i, j]. An undetermined parameter counts only in its own variance."""
    if i == j and variance(information, i, i) == math.inf:
        return math.inf
    total = 0.0
    for a in range(len(J)):
        if J[i, a] != 0.0:
            for b in range(len(J)):
                entry = variance(information, min(a, b), max(a, b)) if J[j, b] != 0.0 else 0.0
                total += J[i, a] * entry * J[j, b] if entry < math.inf else 0.0
    return total
