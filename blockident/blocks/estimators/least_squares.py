"""The adaptation law of recursive least squares (RLS), with exponential forgetting.

    R[k] = lam R[k-1] + w phi phi'
    theta[k] = theta[k-1] + inverse(R[k]) w phi (target - phi' theta[k-1])

The information matrix R, whose inverse is the covariance P, is kept as a UD factor. See Ljung and
Söderström (1983), "Theory and Practice of Recursive Identification".
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Kernel
from blockident.blocks.estimators.estimation_error import (
    EstimationError,
    is_running,
    order_gains,
    place,
    propagate_error,
    store_rows,
)
from blockident.blocks.estimators.forgetting import InformationFloor, forget, new_floor
from blockident.blocks.estimators.inflation import (
    Inflation,
    apply_shares,
    no_inflation,
    remove_shares,
)
from blockident.blocks.estimators.recursion import AdaptationLaw, FirstValues, check_one_each
from blockident.blocks.estimators.regression import Regression, has_row, start_estimate
from blockident.blocks.estimators.residual_model import STDERR_STATE, model_residuals, stderr_memory
from blockident.errors import refuse
from blockident.numerics.covariance_factor import (
    covariance_between,
    factorise,
    factorise_inverse,
    read_diagonal,
)
from blockident.numerics.kernel_types import Const, Counts, Matrix, Vector, Work
from blockident.numerics.ud_factor import (
    UDFactor,
    covariance_entry,
    covariance_from_diagonal,
    givens_update,
    invert,
    is_determined,
    new_factor,
    reset_factor,
    set_prior,
    solve,
    times_covariance,
    update_column_scales,
    variance_scale,
)
from blockident.numerics.vectors import clear, copy, dot, multiply

FEW_RESIDUALS = 10  # until there are so many, a stated noise variance is taken at its word


class Information(NamedTuple):
    """What the rows so far say about one regression's parameters, for unit noise variance."""

    factor: UDFactor
    floor: InformationFloor
    forgetting: float  # the law's fixed factor, which acts once for all the rows of a sample
    noise: float  # the variance of the noise where it is given, or else 0
    covariance_form: Counts  # whether the Kalman filter holds P itself in V, and not the factor
    V: Matrix


def new_information(
    n: int, lam: float = 1, floor: float = 0, noise: float = 0, own_factors: Floats | float = 0
) -> Information:
    factor, form = new_factor(n), np.zeros(1, dtype=int)
    return Information(factor, new_floor(n, floor, own_factors), lam, noise, form, np.zeros((n, n)))


def update_least_squares(
    information: Information,
    regression: Regression,
    inputs_at_rest: Const[Counts],
    held: Vector,
) -> None:
    factor, lam = information.factor, information.forgetting
    forgets = lam < 1.0 and has_row(regression)
    is_held = forgets and discount(information, regression, lam, inputs_at_rest[0] > 0)
    for k in range(len(regression.rows)):
        j, row, w = regression.first_output + k, regression.rows[k], regression.weight[k]
        if w > 0.0:
            if not (forgets or regression.determined[0]):  # nothing else needs them
                update_column_scales(factor, row, 1.0)
            regression.normalized_innovation[k] = givens_update(factor, row, lam, w)
            held[j], lam = is_held, 1.0
        elif regression.samples[k] == 0:
            held[j] = False
    regression.determined[0] = solve(factor, regression.theta)


def discount(
    information: Information, regression: Regression, lam: float, inputs_at_rest: bool
) -> bool:
    """Note the sizes of this sample's rows, and forget once. Return whether the floor held."""
    factor, floor, innovation = information.factor, information.floor, 0.0
    root = math.sqrt(len(regression.rows))  # as each of the rows may bring as much as the largest
    clear(floor.sizes)
    for k in range(len(regression.rows)):
        if regression.weight[k] > 0.0:
            update_column_scales(factor, regression.rows[k], lam)
            innovation = max(innovation, abs(regression.innovation[k]))
            for i in range(factor.n):
                floor.sizes[i] = max(floor.sizes[i], root * abs(regression.rows[k, i]))
    return forget(factor, floor, floor.sizes, innovation, lam, inputs_at_rest)


def start_least_squares(
    information: Information, regression: Regression, theta0: Vector, P0: Vector, count: int
) -> None:
    """Take this regression's part of the initial values of all `count` parameters."""
    if not regression.fresh[0]:
        return
    start_estimate(regression, theta0)
    reset_factor(information.factor, regression.theta)
    clear(information.floor.level)
    information.covariance_form[0] = 0
    if len(P0):
        slots, unit = regression.slots, information.noise if information.noise > 0.0 else 1.0
        for i in range(regression.n):
            for j in range(regression.n):
                information.V[i, j] = _prior_entry(P0, count, slots[i], slots[j]) / unit
        set_prior(information.factor, regression.theta, information.V)


def _prior_entry(P0: Vector, count: int, row: int, column: int) -> float:
    """Read an entry of a covariance that is given as a number, a diagonal or a flat matrix."""
    if len(P0) > count:
        return float(P0[row * count + column])
    return float(P0[row] if len(P0) > 1 else P0[0]) if row == column else 0.0


def reorder(information: Information, regression: Regression, old_slots: Counts) -> None:
    """Bring state that holds the parameters in the order of `old_slots` into the present one."""
    factor, floor = information.factor, information.floor
    order = [old_slots.tolist().index(slot) for slot in regression.slots]
    each = factor.initial, factor.column_scale, floor.level, floor.run_minimum, floor.run_length
    for values in regression.theta, floor.J, *each:
        values[:] = values[order]
    fresh = new_factor(factor.n)
    reset_factor(fresh, factor.initial)
    fresh.column_scale[:] = factor.column_scale
    for row in np.sqrt(factor.d)[:, None] * factor.U[:, [*order, -1]]:
        givens_update(fresh, row, 1.0, 1.0)
    factor.U[:], factor.d[:], factor.dead_zone[:] = fresh.U, fresh.d, 0.0
    factor.d_max[:] = np.where(fresh.d_max > 0, fresh.d, 0.0)


def prepare_variances(information: Information) -> None:
    if not information.covariance_form[0]:
        invert(information.factor, information.V)


def variance(information: Information, i: int, j: int) -> float:
    """Give P[i, j] for i <= j, after `prepare_variances`."""
    if information.covariance_form[0]:
        return float(information.V[i, j])
    return covariance_entry(information.factor, information.V, i, j)


def noise_variance(information: Information) -> float:
    """Give the number that turns P into the covariance of the estimate, if the noise is white."""
    factor, measured = information.factor, variance_scale(information.factor)
    is_measured = factor.W[0] >= factor.n + FEW_RESIDUALS and measured < math.inf
    return measured if is_measured or information.noise == 0.0 else information.noise


def standard_error(noise: float, variance: float) -> float:
    return math.sqrt(noise * abs(variance)) if variance < math.inf else math.inf


def read_covariance(
    information: Information,
    regression: Regression,
    covariance_row: Work[Vector],
    covariance: Matrix,
) -> None:
    factor, V, slots = information.factor, information.V, regression.slots
    if not information.covariance_form[0]:
        factorise_inverse(factor, V)
    for i in range(factor.n):
        if information.covariance_form[0]:
            copy(V[i], covariance_row[: factor.n])
        else:
            covariance_from_diagonal(factor, V, i, covariance_row)
        for j in range(i, factor.n):
            covariance[slots[i], slots[j]] = covariance[slots[j], slots[i]] = covariance_row[j]


def read_error_covariance(
    information: Information,
    regression: Regression,
    estimation_error: EstimationError,
    covariance_row: Work[Vector],
    error_covariance: Matrix,
) -> None:
    """Give the covariance that `stderr` comes from or, until there is one, the law's own."""
    if not is_running(estimation_error):
        read_covariance(information, regression, covariance_row, error_covariance)
        return
    slots = regression.slots
    for i in range(regression.n):
        for j in range(i + 1):
            entry = covariance_between(estimation_error.covariance, i, j)
            error_covariance[slots[i], slots[j]] = error_covariance[slots[j], slots[i]] = entry


def keep_rows(
    information: Information,
    regression: Regression,
    estimation_error: EstimationError,
    stderr_inflation: Inflation,
) -> None:
    """Keep the rows, which the law overwrites. At the first ones, start from what is known."""
    e, factor = estimation_error, information.factor
    if store_rows(e, regression):
        e.prior_noise[0] = information.noise if factor.W[0] == 0.0 else 0.0
        if information.covariance_form[0]:
            factorise(information.V, e.start)
        else:
            apply_shares(stderr_inflation, factor, True)
            factorise_inverse(factor, e.start)
            remove_shares(stderr_inflation, factor)


def find_gains(
    information: Information, estimation_error: EstimationError, stderr_inflation: Inflation
) -> None:
    """The gain is P phi, with the P that the law has after this sample."""
    e, t = estimation_error, place(estimation_error)
    for k in range(len(e.leverage)):
        phi, gain = e.samples.rows[t, k, :-1], e.samples.gains[t, k]
        if information.covariance_form[0]:
            multiply(information.V, phi, gain)
        else:
            times_covariance(information.factor, phi, gain)
    order_gains(e)
    e.start_noise[0] = stderr_inflation.largest[0] * noise_variance(information)


def with_standard_errors(*update: Kernel) -> list[Kernel]:
    """Put around a law's update the kernels that `read_stderr` depends on."""
    return [keep_rows, *update, find_gains, model_residuals, propagate_error]


def needs_own_variances(information: Information, e: EstimationError) -> bool:
    """Whether the standard errors draw on the law's own P, which costs O(n^3) to read."""
    is_held = dot(information.factor.dead_zone, information.factor.dead_zone) > 0.0
    return is_held or not is_running(e) or len(e.white_covariance) > 0


def stated_error(
    e: EstimationError, inflation: float, noise: float, P: float, actual: float, white: float
) -> float:
    """Give a standard error, where `needs_own_variances`.

    P is the law's own variance for unit noise. `actual` and `white` are those of the recursion.
    """
    if not is_running(e):
        return standard_error(inflation * noise, P)
    if len(e.white_covariance):
        # The recursion cannot take rows out of a window, but it tells how far from white they are.
        return standard_error(actual / white if white > 0.0 else noise, P)
    # A direction that is held may drift unseen, which only the law's own figure leaves room for.
    return max(standard_error(1.0, actual), standard_error(noise, P))


def read_stderr(
    information: Information,
    regression: Regression,
    estimation_error: EstimationError,
    stderr_inflation: Inflation,
    stderr: Vector,
) -> None:
    e, factor = estimation_error, information.factor
    actual, white = e.spare, e.other_spare
    read_diagonal(e.covariance, actual)
    if needs_own_variances(information, e):
        apply_shares(stderr_inflation, factor, not is_running(e))
        prepare_variances(information)
        remove_shares(stderr_inflation, factor)
        read_diagonal(e.white_covariance, white)
        noise = noise_variance(information)
        for i in range(factor.n):
            P = variance(information, i, i)
            error = stated_error(e, stderr_inflation.largest[0], noise, P, actual[i], white[i])
            stderr[regression.slots[i]] = error
    else:
        for i in range(factor.n):
            error = standard_error(1.0, actual[i]) if is_determined(factor, i) else math.inf
            stderr[regression.slots[i]] = error


@dataclass(frozen=True, eq=False, kw_only=True)
class LeastSquares(AdaptationLaw):
    own_factors: Floats | None = None  # a forgetting factor for each parameter
    forgetting_floor: float = 0.0
    initial_covariance: Floats | str | None = None  # the text says that it is wired
    measurement_noise: Floats | None = None

    has_factor: ClassVar[bool] = True

    @property
    def is_diffuse(self) -> bool:
        return self.initial_covariance is None

    def ordered(self, slots: Counts) -> Counts:
        """The shortest memories come first (see forgetting.py)."""
        if self.own_factors is None or len(self.own_factors) <= slots.max():
            return slots  # too few factors are for `check` to refuse
        return slots[np.argsort(self.own_factors[slots], kind="stable")]

    def check(self, regressions: list[Regression]) -> None:
        count, outputs = sum(r.n for r in regressions), sum(len(r.rows) for r in regressions)
        check_one_each("forgetting", self.own_factors, count, "parameter")
        check_one_each("measurement_noise", self.measurement_noise, outputs, "output")
        check_unlinked("initial_covariance", self.initial_covariance, regressions)

    def state(self) -> dict[str, bool]:
        return super().state() | {"information": True, "stderr_inflation": True} | STDERR_STATE

    def given_noise(self, regression: Regression) -> Floats:
        """The variance of the noise on each of a regression's rows, or 0 if it is not given."""
        given = np.asarray(0.0 if self.measurement_noise is None else self.measurement_noise)
        rows = len(regression.rows)
        return given[regression.first_output :][:rows] if given.ndim else np.full(rows, given)

    def _new_information(self, r: Regression) -> Information:
        floor, noise = self.forgetting_floor, self.given_noise(r).mean()
        if self.own_factors is None:
            return new_information(r.n, self.forgetting, floor, noise)
        own = self.own_factors[r.slots]
        return new_information(r.n, own.min(), floor, noise, own)

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        return super().memory(regressions, max_lag) | {
            **stderr_memory(regressions),
            "stderr_inflation": no_inflation(max(r.n for r in regressions)),
            "information": [self._new_information(r) for r in regressions],
            "covariance_row": np.zeros(max(r.n for r in regressions)),
            "count": sum(r.n for r in regressions),
            "P0": np.zeros(0) if self.initial_covariance is None else self.initial_covariance,
            "inputs_at_rest": np.zeros(1),
            "held": 0.0,
        }

    def start(self) -> Kernel:
        return start_least_squares

    def update(self) -> list[Kernel]:
        return with_standard_errors(update_least_squares)

    def readouts(self) -> list[Kernel]:
        return [read_covariance, read_stderr]

    def effective_samples(self, samples: float) -> float:
        if (lam := self.forgetting) == 1 or not samples:
            return samples
        return float((1 + lam) / (1 - lam) * (1 - lam**samples) / (1 + lam**samples))


def check_unlinked(name: str, matrix: Any, regressions: list[Regression]) -> None:
    if np.ndim(matrix) == 2:
        within = sum(np.count_nonzero(matrix[np.ix_(r.slots, r.slots)]) for r in regressions)
        if within < np.count_nonzero(matrix):
            problem = "links the parameters of different outputs, which are estimated apart."
            raise refuse(name, f"{problem} Make those entries zero.")
