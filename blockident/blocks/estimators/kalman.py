"""The adaptation law of the Kalman filter, for parameters that follow a random walk.

    P = P + Q        K = P phi / (R + phi' P phi)
    theta = theta + K (target - phi' theta)        P = P - K phi' P

See Kalman (1960), "A new approach to linear filtering and prediction problems".

The choice between two forms is our own. On the UD factor, drift costs O(n^2) for each parameter
that drifts. The covariance form above costs O(n^2) in all, but loses as many digits as the sum of
phi_i^2 P_ii has. So it takes over only once the estimate is determined, and hands back at the
first row for which that sum is large.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.covariances import square_root, submatrix
from blockident.blocks.estimators.least_squares import (
    Information,
    LeastSquares,
    check_unlinked,
    with_standard_errors,
)
from blockident.blocks.estimators.recursion import FirstValues, check_covariance
from blockident.blocks.estimators.regression import Regression, is_on
from blockident.numerics.kernel_types import Const, Matrix, Vector, Work
from blockident.numerics.ud_factor import (
    add_process_noise,
    covariance_entry,
    givens_update,
    invert,
    set_prior,
    solve,
    update_column_scales,
)
from blockident.numerics.vectors import clear, copy, dot

ENTER, LEAVE = 1e2, 1e3  # the cancellation at which the covariance form takes over and hands back
ASSUMED_MEMORY = 200.0  # samples. The true one depends on the data as well as on Q and R
ENTRY_INTERVAL = 32  # samples between tries, each of which costs O(n^3)


class ProcessNoise(NamedTuple):
    Q: Const[Matrix]  # over the measurement noise
    directions: Const[Matrix]  # rows g, such that Q is the sum of g g'
    may_change_form: bool
    P: Work[Matrix]
    spare: Work[Vector]


def drift_directions(Q: Floats) -> Floats:
    """Give rows g, none of them zero, such that Q is the sum of g g'."""
    directions = square_root(Q).T
    return np.asarray(directions[directions.any(axis=1)])


def new_process_noise(Q: Floats, keeps_factor: bool) -> ProcessNoise:
    moving = drift_directions(Q)
    may_change_form = len(moving) == len(Q) and not keeps_factor
    return ProcessNoise(Q, moving, may_change_form, np.zeros_like(Q), np.zeros(len(Q) + 1))


def weigh_equations(regression: Regression, precision: Const[Vector]) -> None:
    """Equations that share theta count by one over their noise variance, relative to the mean."""
    for k in range(len(precision)):
        regression.weight[k] *= precision[k]


def restore_units(regression: Regression, precision: Const[Vector]) -> None:
    for k in range(len(precision)):
        regression.normalized_innovation[k] /= math.sqrt(precision[k])


def update_kalman(
    information: Information, regression: Regression, drift: ProcessNoise, enable: Vector
) -> None:
    factor, theta = information.factor, regression.theta
    if is_on(enable):
        _time_update(information, drift)
    for k in range(len(regression.rows)):
        row, w = regression.rows[k], regression.weight[k]
        if w == 0.0:
            continue
        _choose_form(information, drift, theta, row, regression.samples[k] if k == 0 else 1)
        if information.covariance_form[0]:
            normalized = _measurement_update(factor.n, information.V, theta, row, w, drift.spare)
            factor.J[0] += normalized * normalized  # these give the variance of the noise
            factor.W[0], factor.W[1] = factor.W[0] + w, factor.W[1] + w * w
        else:
            update_column_scales(factor, row, 1.0)
            normalized = givens_update(factor, row, 1.0, w)
        regression.normalized_innovation[k] = normalized
    regression.determined[0] = information.covariance_form[0] != 0 or solve(factor, theta)


def _time_update(information: Information, drift: ProcessNoise) -> None:
    """P <- P + Q."""
    factor, P = information.factor, information.V
    if information.covariance_form[0]:
        for i in range(factor.n):
            for k in range(factor.n):
                P[i, k] += drift.Q[i, k]
    else:
        for j in range(len(drift.directions)):
            add_process_noise(factor, drift.directions[j], drift.spare)


def _measurement_update(
    n: int, P: Matrix, theta: Vector, row: Vector, w: float, spare: Vector
) -> float:
    """Take a row in the covariance form, and return its normalised innovation."""
    P_phi = spare[:n]
    clear(P_phi)
    for i in range(n):
        entry = row[i]
        for k in range(n):
            P_phi[k] += entry * P[i, k]
    over_S = 1.0 / (1.0 / w + dot(P_phi, row))
    innovation = float(row[n]) - dot(theta[:n], row)
    for i in range(n):
        entry = P_phi[i]
        theta[i] += entry * over_S * innovation
        for k in range(n):
            P[i, k] -= entry * P_phi[k] * over_S
    return innovation * math.sqrt(over_S)


def _choose_form(
    information: Information, drift: ProcessNoise, theta: Vector, phi: Vector, samples: int
) -> None:
    """Choose the form in which this row enters."""
    factor, V = information.factor, information.V
    if information.covariance_form[0]:
        if not _cancellation(V, phi) < LEAVE:
            leave_covariance_form(information, theta)
    elif samples % ENTRY_INTERVAL == 0 and drift.may_change_form:
        invert(factor, V)
        for i in range(factor.n):
            for k in range(i, factor.n):
                drift.P[i, k] = drift.P[k, i] = covariance_entry(factor, V, i, k)
        if 0.0 < _cancellation(drift.P, phi) < ENTER:
            for i in range(factor.n):
                copy(drift.P[i], V[i])
            information.covariance_form[0] = 1


def leave_covariance_form(information: Information, theta: Vector) -> None:
    set_prior(information.factor, theta, information.V)
    information.covariance_form[0] = 0


def _cancellation(P: Matrix, phi: Vector) -> float:
    total = 0.0
    for i in range(len(P)):
        total += phi[i] * phi[i] * P[i, i]
    return total


def all_drift(Q: Floats) -> bool:
    return bool((Q.diagonal() if Q.ndim == 2 else Q).all())


def check_process_noise(Q: Floats, regressions: list[Regression]) -> None:
    check_covariance("process_noise", Q, sum(r.n for r in regressions))
    check_unlinked("process_noise", Q, regressions)


@dataclass(frozen=True, eq=False, kw_only=True)
class Kalman(LeastSquares):
    process_noise: Floats
    measurement_noise: Floats
    keeps_factor: bool = False  # as bounds need

    def check(self, regressions: list[Regression]) -> None:
        check_process_noise(self.process_noise, regressions)
        super().check(regressions)

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        memory = super().memory(regressions, max_lag)
        pairs = zip(regressions, memory["information"], strict=True)
        Qs = (submatrix(self.process_noise, r.slots.astype(int)) / own.noise for r, own in pairs)
        drifts = [new_process_noise(Q, self.keeps_factor) for Q in Qs]
        parts = zip(memory["estimation_error"], drifts, memory["information"], strict=True)
        errors = [e._replace(drift=d.directions * math.sqrt(own.noise)) for e, d, own in parts]
        precision = [R.mean() / R for R in map(self.given_noise, regressions)]
        return memory | {"drift": drifts, "estimation_error": errors, "precision": precision}

    def compare(self) -> list[Kernel]:
        kernels = super().compare()
        return [*kernels, weigh_equations] if self.measurement_noise.ndim else kernels

    @property
    def tracking_memory(self) -> float:
        return ASSUMED_MEMORY if self.process_noise.any() else math.inf

    @property
    def tracks_all(self) -> bool:
        return all_drift(self.process_noise)

    def update(self) -> list[Kernel]:
        kernels = with_standard_errors(update_kalman)
        return [*kernels, restore_units] if self.measurement_noise.ndim else kernels

    def effective_samples(self, samples: float) -> float:
        return math.inf  # the noise variance is given
