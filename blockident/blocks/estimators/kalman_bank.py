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

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.covariances import submatrix
from blockident.blocks.estimators.bank import (
    RATES,
    Bank,
    BankLaw,
    discount_rests,
    judge_members,
    new_bank,
    open_bank,
    update_bank,
)
from blockident.blocks.estimators.bank_noise import FIRST_ROWS, NoiseLevels, mean_noise, noise_of
from blockident.blocks.estimators.excitation import Excitation, direction
from blockident.blocks.estimators.kalman import (
    ASSUMED_MEMORY,
    all_drift,
    check_process_noise,
    drift_directions,
)
from blockident.blocks.estimators.least_squares import Information
from blockident.blocks.estimators.recursion import FirstValues
from blockident.blocks.estimators.regression import Regression
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector
from blockident.numerics.ud_factor import (
    covariance_entry,
    invert,
    is_determined,
)
from blockident.numerics.vectors import dot, squared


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


def choose_drift(bank: Bank, excitation: Excitation, turn: Counts) -> None:
    """Give the bank the next direction of Q."""
    n = excitation.factor.n
    turn[0] = (turn[0] + 1) % n
    direction(excitation, turn[0], n, bank.drift[0])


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
    scale = squared(dot(bank.weights, bank.rates)) * mean_noise(levels) * excitation.samples[0]
    invert(f, V)
    for i in range(f.n):
        own = covariance_entry(f, V, i, i) if is_determined(f, i) else 0.0
        drift_variance[regression.slots[i]] = scale * own


def read_given_drift(
    directions: Const[Matrix], regression: Regression, drift_variance: Vector
) -> None:
    for i in range(regression.n):
        total = 0.0
        for j in range(len(directions)):
            total += squared(directions[j, i])
        drift_variance[regression.slots[i]] = total


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoKalman(BankLaw):
    process_noise: Floats | None

    @property
    def tracking_memory(self) -> float:
        return ASSUMED_MEMORY

    @property
    def tracks_all(self) -> bool:
        return self.process_noise is None or all_drift(self.process_noise)

    def check(self, regressions: list[Regression]) -> None:
        if self.process_noise is not None:
            check_process_noise(self.process_noise, regressions)
        super().check(regressions)

    def state(self) -> dict[str, bool]:
        return super().state() | ({"turn": True} if self.process_noise is None else {})

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        memory, Q = super().memory(regressions, max_lag), self.process_noise
        if Q is None:
            return memory | {
                "bank": [new_bank(r, np.ones(len(RATES)), RATES, 1) for r in regressions],
                "turn": [np.zeros(1, dtype=int) for _ in regressions],
            }
        directions = [drift_directions(submatrix(Q, r.slots.astype(int))) for r in regressions]
        pairs = zip(regressions, directions, strict=True)
        banks = [new_bank(r, np.ones(1), np.ones(1), len(own)) for r, own in pairs]
        return memory | {"bank": banks, "directions": directions}

    def update(self) -> list[Kernel]:
        update: list[Kernel] = [judge_members, discount_rests, update_bank, read_noise_variance]
        if self.process_noise is not None:
            return [open_bank, weigh_by_noise, scale_given_drift, *update, read_given_drift]
        return [open_bank, weigh_by_noise, choose_drift, *update, read_found_drift]
