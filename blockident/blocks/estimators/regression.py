"""The regression that a predictor and an adaptation law share, and the kernels around the law."""

import math
from typing import NamedTuple

import numpy as np

from blockident.numerics.kernel_types import (
    Counts,
    Halt,
    Indices,
    Matrix,
    Vector,
    Work,
)
from blockident.numerics.missing import is_usable

NOT_FINITE = "theta0 is missing or infinite at a start or reset. Wire it to finite values."


class Regression(NamedTuple):
    """Parameters that are estimated together, with a row for each output that depends on them.

    A row is [phi, target], and says that target = phi' theta + noise. Most models have a
    regression of one row for each output. Outputs that share parameters share a regression.
    """

    n: int
    first_output: int
    slots: Indices  # where its theta lies among all the parameters
    theta: Vector
    samples: Counts  # how many each row has brought
    fresh: Counts  # whether it has yet to take its initial values
    # The predictor writes these for the law.
    rows: Work[Matrix]
    weight: Work[Vector]  # a row of weight 0 is passed over
    innovation: Work[Vector]
    is_starting: Counts  # whether a start-up takes the rows, and writes theta and the information
    # The law writes these.
    normalized_innovation: Work[Vector]
    determined: Counts


def new_regression(slots: Counts, first_output: int = 0, outputs: int = 1) -> Regression:
    return Regression(
        n=len(slots),
        first_output=first_output,
        slots=slots.astype(np.int64),
        theta=np.zeros(len(slots)),
        samples=np.zeros(outputs, dtype=int),
        fresh=np.ones(1, dtype=int),
        rows=np.zeros((outputs, len(slots) + 1)),
        weight=np.ones(outputs),
        innovation=np.zeros(outputs),
        is_starting=np.zeros(1, dtype=int),
        normalized_innovation=np.zeros(outputs),
        determined=np.zeros(1, dtype=int),
    )


def initial_value(theta0: Vector, slot: int) -> float:
    value = float(theta0[slot] if len(theta0) > 1 else theta0[0])
    if not abs(value) < math.inf:
        raise Halt(NOT_FINITE)
    return value


def is_on(enable: Vector) -> bool:
    return bool(abs(enable[0]) > 0.0)


def start_estimate(regression: Regression, theta0: Vector) -> None:
    """Take the initial parameters, at the first sample and after a reset."""
    if regression.fresh[0]:
        for i in range(regression.n):
            regression.theta[i] = initial_value(theta0, regression.slots[i])
        for k in range(len(regression.samples)):
            regression.samples[k] = 0
        regression.fresh[0] = regression.determined[0] = 0


def has_row(regression: Regression) -> bool:
    """Whether this sample brings anything to learn from."""
    total = 0.0
    for k in range(len(regression.rows)):
        total += regression.weight[k]
    return total > 0.0


def predict(
    regression: Regression, columns: Indices, regressors: Vector, prediction: Vector
) -> None:
    """Make the rows of a linear regression. Equations that share theta have n regressors each."""
    for k in range(len(regression.rows)):
        predict_row(regression, k, columns, regressors[k * regression.n :], prediction)


def predict_row(
    regression: Regression, k: int, columns: Indices, regressors: Vector, prediction: Vector
) -> None:
    """Make row k, whose prediction is phi' theta."""
    row, total = regression.rows[k], 0.0
    for i in range(regression.n):
        row[i] = regressors[columns[i]]
        total += regression.theta[i] * row[i]
    prediction[regression.first_output + k] = total
    row[regression.n], regression.weight[k] = 0.0, 1.0


def compare(
    regression: Regression, enable: Vector, y: Vector, prediction: Vector, error: Vector
) -> None:
    """Add y to each row's target and form the innovation. A row with a gap gets no weight."""
    for k in range(len(regression.rows)):
        j, row, complete = regression.first_output + k, regression.rows[k], True
        row[regression.n] += y[j]
        for i in range(regression.n + 1):
            complete &= is_usable(row[i])
        error[j] = regression.innovation[k] = y[j] - prediction[j] if complete else math.nan
        regression.normalized_innovation[k] = 0.0 * error[j]  # unless the law takes the row
        if not (complete and is_on(enable)):
            regression.weight[k] = 0.0
        regression.samples[k] += regression.weight[k] > 0.0


def publish(
    regression: Regression,
    parameters: Vector,
    samples: Vector,
    normalized_error: Work[Vector],  # these two are mere scratch where the block lacks the port
    valid: Work[Vector],
) -> None:
    for i in range(regression.n):
        parameters[regression.slots[i]] = regression.theta[i]
    for k in range(len(regression.rows)):
        j = regression.first_output + k
        samples[j], valid[j] = regression.samples[k], regression.determined[0]
        normalized_error[j] = regression.normalized_innovation[k]
