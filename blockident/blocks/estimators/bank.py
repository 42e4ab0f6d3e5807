"""The adaptation law that finds its own forgetting factor, with a bank of six estimators.

Every member is recursive least squares with a memory of its own, and takes every row. With v[m]
the error of member m on the whitened row, and s the variance of the noise (see bank_noise.py),

    w[m] <- w[m] (1 + v[m]^2 / (8 s))^-4.5,  scaled to a sum of 1
    theta = sum of w[m] theta[m]

That is Bayes' rule for noise with heavy tails: Student's t with 8 degrees of freedom. The member of
the largest weight leads. A longer memory whose weight has run out has missed a change, so it takes
over the leader's state. A shorter one has gone astray, and returns to the leader's estimate. The
method is our own.

The members are stored packed, and take turns in `information`. Between samples that holds the
leader, so that read-outs, bounds and predictors find there what they find under any other law.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Kernel
from blockident.blocks.estimators.bank_noise import (
    Colour,
    NoiseLevels,
    follow_noise,
    new_colour,
    new_levels,
    noise_for_parameter,
    residual,
    stands_still,
    whiten,
    whitened_noise,
)
from blockident.blocks.estimators.excitation import (
    Excitation,
    new_excitation,
    note_rows,
    start_excitation,
    usual_square,
)
from blockident.blocks.estimators.inflation import Inflation, apply_shares, remove_shares
from blockident.blocks.estimators.least_squares import (
    Information,
    LeastSquares,
    discount,
    read_covariance,
)
from blockident.blocks.estimators.recursion import FirstValues
from blockident.blocks.estimators.regression import Regression, has_row, is_on
from blockident.blocks.estimators.residual_model import STDERR_STATE
from blockident.numerics.kernel_types import Const, Counts, Matrices, Matrix, Vector, Work
from blockident.numerics.ud_factor import (
    UDFactor,
    add_process_noise,
    covariance_entry,
    givens_update,
    invert,
    is_determined,
    new_factor,
    pack,
    solve,
    unpack,
    update_column_scales,
    variance_scale,
    variances_along,
)
from blockident.numerics.vectors import clear, copy, dot, squared, transpose

RATES = np.array([0, 1 / 2048, 1 / 512, 1 / 128, 1 / 32, 1 / 8])  # one over each member's memory
FREEDOM = 8.0  # of Student's t
# A member's first weight, as a share of that of the next longer memory.
FIRST_WEIGHT, AFTER_START_UP = 0.8, 0.2
# These weights are shares of the leader's.
OUTDATED, AFTER_TAKEOVER = 1e-3, 0.02  # of a longer memory
ASTRAY, AFTER_RETURN = 1e-4, 1e-3  # of a shorter one, halved for each place in the bank
ALTERNATING = 0.1  # white noise is below this most of the time
UNTESTED, TEST_ROWS = 0.5, 8  # a share of the usual excitation, and the memory of the recent one
COLOUR_KNOWN = 256  # rows
TOO_SHORT = 0.02  # the loss at each sample of a memory that is, beyond that of the next longer one
WATCHED = 3  # the member whose floor tells of a long rest


class Bank(NamedTuple):
    factors: Const[Vector]  # each member's forgetting factor
    rates: Const[Vector]  # and how much of the drift it takes
    is_running: Counts
    leader: Counts
    members: Matrices
    thetas: Matrix
    weights: Vector
    mixture: Vector
    precision: Vector  # how much each equation's rows count
    tested: Vector  # below 0 if the recent rows hardly tell a member from the leader
    drift: Work[Matrix]  # rows g, each of which adds (rate g) (rate g)' to a member's covariance
    loss: Work[Vector]
    spare: Work[Vector]
    row: Work[Vector]

    def is_sound(self) -> bool:
        return bool(self.leader[0] < len(self.weights))


def new_bank(regression: Regression, factors: Floats, rates: Floats, directions: int = 0) -> Bank:
    n, count = regression.n, len(factors)
    return Bank(
        factors=factors,
        rates=rates,
        is_running=np.zeros(1, dtype=int),
        leader=np.zeros(1, dtype=int),
        members=np.zeros((count, n + 7, n + 3)),
        thetas=np.zeros((count, n)),
        weights=np.full(count, 1 / count),
        mixture=np.zeros(n),
        precision=np.ones(len(regression.rows)),
        tested=np.zeros(count),
        drift=np.zeros((directions, n)),
        loss=np.zeros(count),
        spare=np.zeros(n + 1),
        row=np.zeros(n + 1),
    )


def store_member(information: Information, store: Matrix) -> None:
    factor, floor, n = information.factor, information.floor, information.factor.n
    pack(factor, store)
    for i in range(n):
        store[n + 3, i], store[n + 4, i] = floor.level[i], floor.run_minimum[i]
        store[n + 5, i], store[n + 6, i] = floor.run_length[i], floor.J[i]
    store[n + 3, n], store[n + 4, n] = floor.noise[0], factor.rows_needed[0]


def load_member(store: Matrix, information: Information) -> None:
    factor, floor, n = information.factor, information.floor, information.factor.n
    unpack(store, factor)
    for i in range(n):
        floor.level[i], floor.run_minimum[i] = store[n + 3, i], store[n + 4, i]
        floor.run_length[i], floor.J[i] = store[n + 5, i], store[n + 6, i]
    floor.noise[0], factor.rows_needed[0] = store[n + 3, n], store[n + 4, n]


def open_bank(
    bank: Bank,
    levels: NoiseLevels,
    excitation: Excitation,
    information: Information,
    regression: Regression,
) -> None:
    """Take the leader as the predictor has left it. At the first row, all start from that."""
    bank.is_running[0] &= not regression.is_starting[0]
    if bank.is_running[0]:
        store_member(information, bank.members[bank.leader[0]])
    elif has_row(regression):
        start_excitation(excitation, information.factor, len(regression.rows), bank.members[0])
        solve(information.factor, bank.mixture)
        for m in range(len(bank.weights)):
            store_member(information, bank.members[m])
            copy(bank.mixture, bank.thetas[m])
            bank.weights[m] = (AFTER_START_UP if information.factor.W[0] else FIRST_WEIGHT) ** m
        for k in range(len(levels.seen)):
            levels.seen[k] = 0
        bank.is_running[0], bank.leader[0] = 1, 0
        _normalise(bank.weights)
    note_rows(excitation, regression, bank.precision)
    clear(bank.loss)
    invert(information.factor, information.V)


def judge_members(
    bank: Bank,
    levels: NoiseLevels,
    colour: Colour,
    information: Information,
    regression: Regression,
) -> None:
    """Add to each member's loss what its error on one equation's row costs it."""
    k = colour.equation
    if regression.weight[k] == 0.0:
        return
    whiten(colour, regression.rows[k], regression.weight[k])
    if information.factor.rows_needed[0] > 0 or stands_still(levels, colour, bank.mixture):
        return
    scale = FREEDOM * whitened_noise(levels, k)
    # What a start-up has learnt is not put at stake until the colour of the noise is known.
    is_known = levels.seen[k] > min(regression.samples[k] - levels.seen[k], COLOUR_KNOWN)
    if is_known and scale > 0.0:
        for m in range(len(bank.loss)):
            v = residual(colour.whitened, bank.thetas[m])
            bank.loss[m] += (FREEDOM + 1.0) / 2 * math.log(scale + v * v)
    x, phi = bank.row[:-1], colour.rows[0]
    spread = _unexplained(information.factor, information.V, phi, bank.spare, x)
    for j in range(len(bank.drift)):
        spread += squared(bank.rates[bank.leader[0]] * dot(bank.drift[j], phi))
    h = 1.0 + bank.precision[k] * spread
    for i in range(len(x)):
        x[i] /= math.sqrt(h)  # so that no spike outweighs all the other rows
    follow_noise(levels, colour, bank.mixture, bank.thetas[0], x, h)


def _unexplained(f: UDFactor, V: Matrix, phi: Vector, spare: Vector, x: Vector) -> float:
    """Set x[i] = (P phi)[i] / P[i, i], and return phi' P phi. V is that of `invert`."""
    total = 0.0
    for j in range(f.n):
        along = phi[j]
        for i in range(j):
            along += phi[i] * V[i, j]
        spare[j] = V[j, j] * along
        total += spare[j] * along
    for i in range(f.n):
        gain = spare[i]
        for j in range(i + 1, f.n):
            gain += V[i, j] * spare[j]
        x[i] = gain / covariance_entry(f, V, i, i)
    return total


def discount_rests(
    bank: Bank, levels: NoiseLevels, excitation: Excitation, regression: Regression
) -> None:
    """Give a shorter memory no credit for fitting the noise in the regressors.

    Noise on y gets into regressors that hold past outputs. While the plant rests, a model that has
    forgotten it then predicts better than the true one. The signs of that are errors that
    alternate, and a departure from the leader that the recent rows test less than the usual ones.
    """
    leader, loss, change, alternation = bank.leader[0], bank.loss, bank.spare[:-1], 0.0
    for k in range(len(regression.rows)):
        alternation = max(alternation, levels.alternation[k] * (regression.weight[k] > 0.0))
    for m in range(len(loss) if alternation > ALTERNATING else 0):
        for i in range(len(change)):
            change[i] = bank.thetas[m, i] - bank.thetas[leader, i]
        tested = 0.0
        for k in range(len(regression.rows)):
            if regression.weight[k] > 0.0:
                tested += bank.precision[k] * squared(dot(change, regression.rows[k]))
        excess = tested - UNTESTED * usual_square(excitation, change)
        bank.tested[m] += (excess - bank.tested[m]) / TEST_ROWS
        if bank.tested[m] < 0.0:
            loss[m] = max(loss[m], loss[leader]) if m > leader else min(loss[m], loss[leader])


def bar_short_memories(bank: Bank, shortest_memory: Const[Vector]) -> None:
    """Let the weight of any member fade whose memory is too short for the predictor."""
    for m in range(1, len(bank.loss)):
        if shortest_memory[0] * (1.0 - bank.factors[m]) > 1.0:
            bank.loss[m] = max(bank.loss[m], bank.loss[m - 1] + TOO_SHORT)


def update_bank(
    bank: Bank,
    information: Information,
    regression: Regression,
    enable: Vector,
    inputs_at_rest: Const[Counts],
    held: Vector,
) -> None:
    has_rows, is_held = has_row(regression), False
    if bank.is_running[0] and (has_rows or (len(bank.drift) > 0 and is_on(enable))):
        for m in range(len(bank.weights)):
            load_member(bank.members[m], information)
            lam = bank.factors[m] if has_rows else 1.0
            own = _update_member(bank, m, information, regression, lam, inputs_at_rest[0] > 0)
            is_held |= own and (m == bank.leader[0] or m == WATCHED)
            store_member(information, bank.members[m])
        _reweigh(bank)
        load_member(bank.members[bank.leader[0]], information)
    regression.determined[0] = solve(information.factor, regression.theta)
    if bank.is_running[0]:
        copy(bank.mixture, regression.theta)
    for k in range(len(regression.rows)):
        if has_rows or regression.samples[k] == 0:
            held[regression.first_output + k] = is_held
    if regression.fresh[0]:  # the outlier gate has asked for a new start
        bank.is_running[0] = 0


def _update_member(
    bank: Bank, m: int, information: Information, regression: Regression, lam: float, at_rest: bool
) -> bool:
    """Move the member that is in `information`, and return whether its floor held."""
    factor, forgets = information.factor, lam < 1.0
    clear(factor.dead_zone)
    is_held = forgets and discount(information, regression, lam, at_rest)
    for j in range(len(bank.drift)):
        for i in range(factor.n):
            bank.row[i] = bank.rates[m] * bank.drift[j, i]
        if dot(bank.row[:-1], bank.row) > 0.0:
            add_process_noise(factor, bank.row, bank.spare)
    for k in range(len(regression.rows)):
        if regression.weight[k] > 0.0:
            copy(regression.rows[k], bank.row)
            if not forgets:
                update_column_scales(factor, bank.row, 1.0)
            own = givens_update(factor, bank.row, lam, regression.weight[k] * bank.precision[k])
            share, lam = bank.weights[m] / math.sqrt(bank.precision[k]), 1.0
            regression.normalized_innovation[k] += share * own
    solve(factor, bank.thetas[m])
    return is_held


def _reweigh(bank: Bank) -> None:
    w, least, leader = bank.weights, math.inf, 0
    for m in range(len(w)):
        least = min(least, bank.loss[m])
    for m in range(len(w)):
        w[m] *= math.exp(least - bank.loss[m])
        leader = m if w[m] > w[leader] else leader
    for m in range(len(w)):
        if m < leader and w[m] < OUTDATED * w[leader]:
            _take_over(bank, m, leader)
            w[m] = AFTER_TAKEOVER * w[leader]
        elif m > leader and w[m] < ASTRAY / (1 << m) * w[leader]:
            _return_to(bank, m, leader)
            w[m] = AFTER_RETURN / (1 << m) * w[leader]
    _normalise(w)
    bank.leader[0] = leader
    for i in range(len(bank.mixture)):
        bank.mixture[i] = bank.thetas[leader, i]  # exactly, where the members agree
        for m in range(len(w)):
            bank.mixture[i] += w[m] * (bank.thetas[m, i] - bank.thetas[leader, i])


def _take_over(bank: Bank, m: int, leader: int) -> None:
    copy(bank.thetas[leader], bank.thetas[m])
    for i in range(len(bank.members[m])):
        copy(bank.members[leader, i], bank.members[m, i])


def _return_to(bank: Bank, m: int, leader: int) -> None:
    """Give a member the leader's estimate, but leave it its own information."""
    theta, U = bank.thetas[m], bank.members[m]
    copy(bank.thetas[leader], theta)
    for i in range(len(theta)):
        U[i, len(theta)] = dot(theta[i:], U[i, i:])


def _normalise(weights: Vector) -> None:
    total = 0.0
    for m in range(len(weights)):
        total += weights[m]
    for m in range(len(weights)):
        weights[m] /= total


def transform_bank_stderr(
    bank: Bank,
    levels: NoiseLevels,
    information: Information,
    member: Work[UDFactor],
    stderr_inflation: Inflation,
    jacobian: Matrix,
    stderr: Vector,
) -> None:
    """Give the standard errors of J theta: the members' own variances, and their scatter."""
    n, V, own = member.n, information.V, bank.spare[:-1]
    clear(stderr)
    member.rows_needed[0] = information.factor.rows_needed[0]
    if not bank.is_running[0]:  # a start-up has the only estimate so far
        apply_shares(stderr_inflation, information.factor, True)
        _variances(information.factor, jacobian, V, own)
        remove_shares(stderr_inflation, information.factor)
        for i in range(n):
            stderr[i] = stderr_inflation.largest[0] * variance_scale(information.factor) * own[i]
    for m in range(len(bank.weights) * bank.is_running[0]):
        unpack(bank.members[m], member)
        _variances(member, jacobian, V, own)
        for i in range(n):
            offset = 0.0
            for j in range(n):
                offset += jacobian[i, j] * (bank.thetas[m, j] - bank.mixture[j])
            noise = noise_for_parameter(levels, bank.precision, i)
            stderr[i] += bank.weights[m] * (noise * own[i] + offset * offset)
    for i in range(n):
        is_known = is_determined(information.factor, i)
        stderr[i] = math.sqrt(stderr[i]) if is_known and stderr[i] < math.inf else math.inf


def _variances(f: UDFactor, jacobian: Matrix, spare: Matrix, variances: Vector) -> None:
    transpose(jacobian, spare)
    variances_along(f, spare, variances)


def read_bank_stderr(
    bank: Bank,
    levels: NoiseLevels,
    information: Information,
    regression: Regression,
    member: Work[UDFactor],
    stderr_inflation: Inflation,
    identity: Const[Matrix],
    stderr: Vector,
) -> None:
    transform_bank_stderr(
        bank, levels, information, member, stderr_inflation, identity, bank.row[:-1]
    )
    for i in range(regression.n):
        stderr[regression.slots[i]] = bank.row[i]


def read_forgetting(bank: Bank, regression: Regression, forgetting_factor: Vector) -> None:
    """Give the fixed factor that would rest on as many samples as the members do."""
    n, rate = regression.n, 0.0
    for m in range(len(bank.weights) * bank.is_running[0]):
        rate += bank.weights[m] * len(regression.rows) / bank.members[m, n, n + 1]
    for k in range(len(regression.rows)):
        forgetting_factor[regression.first_output + k] = max(1.0 - rate, 0.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class BankLaw(LeastSquares):
    """What the two laws that tune themselves share."""

    tunes_itself: ClassVar[bool] = True

    def state(self) -> dict[str, bool]:
        state = {
            name: resets for name, resets in super().state().items() if name not in STDERR_STATE
        }
        return state | dict.fromkeys(["bank", "levels", "colour", "excitation"], True)

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        return super().memory(regressions, max_lag) | {
            "levels": [new_levels(self.given_noise(r), r.n) for r in regressions],
            "colour": [new_colour(k, r.n) for r in regressions for k in range(len(r.rows))],
            "excitation": [new_excitation(r.n) for r in regressions],
            "member": [new_factor(r.n) for r in regressions],
            "identity": [np.eye(r.n) for r in regressions],
        }

    def readouts(self) -> list[Kernel]:
        return [read_covariance, read_bank_stderr]


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoForgetting(BankLaw):
    @property
    def forgets(self) -> bool:
        return True

    @property
    def usual_memory(self) -> float:
        return float(1 / RATES[WATCHED])

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        banks = [new_bank(r, 1 - RATES, 0 * RATES) for r in regressions]
        own = {"bank": banks, "shortest_memory": np.zeros(1)}
        return super().memory(regressions, max_lag) | own

    def update(self) -> list[Kernel]:
        judge: list[Kernel] = [judge_members, discount_rests, bar_short_memories]
        return [open_bank, *judge, update_bank, read_forgetting]
