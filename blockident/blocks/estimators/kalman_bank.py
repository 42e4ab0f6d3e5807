"""The adaptation law of the Kalman filter that finds its own noise levels.

R is the variance of the errors, less what the uncertainty of the estimate adds to it. To find Q,
the members of a bank (see bank.py) drift instead of forgetting:

    Q[m] = rate[m]^2 R inverse(mean of phi phi')

That gives every direction a memory of about 1 / rate[m] samples, whatever the units. Q has n
directions, and each sample adds n times one of them in turn, which keeps the cost at O(n^2). Where
Q is given, the bank has one member. The method is our own.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.covariances import submatrix
from blockident.blocks.estimators.bank import (
    RATES,
    Bank,
    BankLaw,
    judge_members,
    new_bank,
    open_bank,
    update_bank,
)
from blockident.blocks.estimators.bank_noise import FIRST_ROWS, NoiseLevels, mean_noise, noise_of
from blockident.blocks.estimators.kalman import check_process_noise, drift_directions
from blockident.blocks.estimators.least_squares import Information
from blockident.blocks.estimators.recursion import FirstValues
from blockident.blocks.estimators.regression import Regression
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector, Work
from blockident.numerics.ud_factor import (
    UDFactor,
    covariance_entry,
    givens_update,
    invert,
    is_determined,
    new_factor,
    pack,
    reset_factor,
    unpack,
    update_column_scales,
    variances_along,
)
from blockident.numerics.vectors import clear, copy, dot


class Excitation(NamedTuple):
    factor: UDFactor  # of all the rows so far
    samples: Vector  # behind that
    turn: Counts  # whose remainder by n is the direction that drifts at this sample
    column: Work[Matrix]
    leverage: Work[Vector]


def new_excitation(n: int) -> Excitation:
    counts = np.zeros(1), np.zeros(1, dtype=int)
    return Excitation(new_factor(n), *counts, np.zeros((n, 1)), np.zeros(1))


def weigh_by_noise(bank: Bank, levels: NoiseLevels) -> None:
    """Equations that share theta count by one over their noise variance, relative to the mean."""
    mean = mean_noise(levels)
    for k in range(len(bank.precision)):
        noise = noise_of(levels, k)
        is_known = levels.given[k] > 0.0 or (levels.seen[k] > FIRST_ROWS and noise > 0.0)
        bank.precision[k] = mean / noise if is_known else 1.0


def scale_given_drift(bank: Bank, levels: NoiseLevels, directions: Const[Matrix]) -> None:
    """The factor is for unit noise variance, so Q enters it divided by R."""
    noise = mean_noise(levels)
    scale = 1.0 / math.sqrt(noise) if noise > 0.0 else 0.0
    for j in range(len(directions)):
        for i in range(len(bank.mixture)):
            bank.drift[j, i] = scale * directions[j, i]


def start_excitation(
    bank: Bank, excitation: Excitation, information: Information, regression: Regression
) -> None:
    """Until the bank runs, follow any rows that a predictor's start-up has put in `information`."""
    if not bank.is_running[0]:
        reset_factor(excitation.factor, regression.theta)
        excitation.samples[0] = information.factor.W[0] / len(regression.rows)
        if excitation.samples[0] > 0.0:
            pack(information.factor, bank.members[0])
            unpack(bank.members[0], excitation.factor)
            excitation.factor.rows_needed[0] = information.factor.rows_needed[0]


def choose_drift(bank: Bank, excitation: Excitation, regression: Regression) -> None:
    """Note this sample's rows, and give the bank the next direction of Q."""
    f, g = excitation.factor, bank.drift[0]
    for k in range(len(regression.rows)):
        if regression.weight[k] > 0.0:
            _note_row(excitation, regression.rows[k], bank.precision[k], bank.row)
    if dot(regression.weight, regression.weight) > 0.0:
        excitation.samples[0] += 1.0
    j = excitation.turn[0] = (excitation.turn[0] + 1) % f.n
    clear(g)
    if is_determined(f, j):
        g[j] = math.sqrt(f.n * excitation.samples[0] / f.d[j])
        for i in range(j - 1, -1, -1):
            g[i] = -dot(g[i + 1 :], f.U[i, i + 1 :]) if is_determined(f, i) else 0.0


def _note_row(excitation: Excitation, row: Vector, precision: float, spare: Vector) -> None:
    """A row may at most double the information, or one spike would stop the drift for good."""
    for i in range(excitation.factor.n):
        excitation.column[i, 0] = row[i]
    variances_along(excitation.factor, excitation.column, excitation.leverage)
    copy(row, spare)
    update_column_scales(excitation.factor, spare, 1.0)
    weight = precision / max(precision * excitation.leverage[0], 1.0)
    givens_update(excitation.factor, spare, 1.0, weight)


def read_noise_variance(
    levels: NoiseLevels, regression: Regression, noise_variance: Vector
) -> None:
    for k in range(len(regression.rows)):
        noise_variance[regression.first_output + k] = noise_of(levels, k)


def read_found_drift(
    bank: Bank,
    levels: NoiseLevels,
    excitation: Excitation,
    information: Information,
    regression: Regression,
    drift_variance: Vector,
) -> None:
    f, V = excitation.factor, information.V
    scale = dot(bank.weights, bank.rates) ** 2 * mean_noise(levels) * excitation.samples[0]
    invert(f, V)
    for i in range(f.n):
        own = covariance_entry(f, V, i, i) if is_determined(f, i) else 0.0
        drift_variance[regression.slots[i]] = scale * own


def read_given_drift(
    directions: Const[Matrix], regression: Regression, drift_variance: Vector
) -> None:
    for i in range(regression.n):
        drift_variance[regression.slots[i]] = dot(directions[:, i], directions[:, i])


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoKalman(BankLaw):
    process_noise: Floats | None

    def check(self, regressions: list[Regression]) -> None:
        if self.process_noise is not None:
            check_process_noise(self.process_noise, regressions)
        super().check(regressions)

    def state(self) -> dict[str, bool]:
        return super().state() | ({"excitation": True} if self.process_noise is None else {})

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        memory, Q = super().memory(regressions, max_lag), self.process_noise
        if Q is None:
            return memory | {
                "bank": [new_bank(r, np.ones(len(RATES)), RATES, 1) for r in regressions],
                "excitation": [new_excitation(r.n) for r in regressions],
            }
        directions = [drift_directions(submatrix(Q, r.slots.astype(int))) for r in regressions]
        pairs = zip(regressions, directions, strict=True)
        banks = [new_bank(r, np.ones(1), np.ones(1), len(own)) for r, own in pairs]
        return memory | {"bank": banks, "directions": directions}

    def update(self) -> list[Kernel]:
        update: list[Kernel] = [judge_members, update_bank, read_noise_variance]
        if self.process_noise is not None:
            return [open_bank, weigh_by_noise, scale_given_drift, *update, read_given_drift]
        drift: list[Kernel] = [start_excitation, open_bank, weigh_by_noise, choose_drift]
        return [*drift, *update, read_found_drift]
