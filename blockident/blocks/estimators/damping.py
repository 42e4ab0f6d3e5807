"""Keeping enough information on each F for its linearisation to hold. The rule is our own.

The recursion linearises about the last estimate, which holds only while each step in F is small
beside F itself. A memory that is short for the plant, or a pole that the data hardly show, allows
steps that are not, and the estimate bursts. So whenever the standard error of F(1) passes a share
of its value, a row that confirms that value brings it back, as in Levenberg's method.
"""

import math

from blockident.blocks.estimators.bank import Bank, load_member, store_member
from blockident.blocks.estimators.least_squares import Information, noise_variance
from blockident.blocks.estimators.regression import Regression, has_row
from blockident.blocks.estimators.rpem_predictor import PredictorState
from blockident.blocks.estimators.startup.columns import OF_F
from blockident.blocks.estimators.startup.state import Progress
from blockident.numerics.kernel_types import Counts, Vector
from blockident.numerics.ud_factor import rotate, variance_along
from blockident.numerics.vectors import clear, dot, squared

MAX_ERROR = 0.1  # the standard error of F(1), over its value


def damp(
    information: Information,
    regression: Regression,
    predictor: PredictorState,
    progress: Progress,
    tracks_change: bool,
) -> None:
    is_at_risk = tracks_change or progress.is_rough[0]
    if is_at_risk and has_row(regression) and not information.covariance_form[0]:
        _confirm(information, regression.theta, predictor.bounds, regression.rows[0])


def damp_members(
    bank: Bank,
    information: Information,
    regression: Regression,
    predictor: PredictorState,
) -> None:
    """Under a law that tunes itself, each member of the bank needs the same."""
    if bank.is_running[0] and has_row(regression):
        store_member(information, bank.members[bank.leader[0]])
        for m in range(len(bank.members)):
            load_member(bank.members[m], information)
            _confirm(information, bank.thetas[m], predictor.bounds, bank.row)
            store_member(information, bank.members[m])
        load_member(bank.members[bank.leader[0]], information)


def _confirm(information: Information, theta: Vector, bounds: Counts, row: Vector) -> None:
    factor, noise = information.factor, noise_variance(information)
    for k in range(OF_F, len(bounds) - 1):
        limit = squared(MAX_ERROR * (1.0 + _select(bounds[k], bounds[k + 1], theta, row)))
        variance = noise * variance_along(factor, row, bounds[k], factor.n)
        if 0.0 < limit < variance < math.inf:
            _select(bounds[k], bounds[k + 1], theta, row)
            rotate(factor, row, 1.0, noise * (1.0 / limit - 1.0 / variance), 0, factor.n)


def _select(first: int, end: int, theta: Vector, row: Vector) -> float:
    """Make the row that confirms the sum of these parameters, and return that sum."""
    clear(row)
    for n in range(first, end):
        row[n] = 1.0
    row[len(theta)] = dot(theta, row)
    return float(row[len(theta)])
