"""Passing over rows whose innovation is far beyond the usual. The rule is our own.

A row is rejected if its innovation is more than `threshold` times their running RMS. Each rejected
row widens that limit a little. A spike is gone long before the limit reaches it, while the errors
after a real jump persist, and are soon let in.
"""

from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.regression import Regression
from blockident.numerics.kernel_types import Counts, Matrix, Threshold, Vector

INITIAL_ROWS = 30  # and two for each parameter, before there is a running RMS
SCALE_ROWS = 10  # the last of those give the first estimate of it
MIN_MEMORY = 50  # rows, of the running RMS
SPIKE = 1e3  # times most of a column's initial values
# Of the prediction, so that noise-free data leave room to widen.
MIN_ERROR = Threshold(1e-8, single=1e-5)


class OutlierGate(NamedTuple):
    output: int
    threshold: float
    rate: float
    variance: Vector
    seen: Counts
    initial_rows: Matrix  # the sizes of their entries


def new_gate(output: int, threshold: float, n: int, max_lag: int) -> OutlierGate:
    spoilt_rows = max(n, max_lag)  # by one spike, at most
    rate, rows = 1 / max(MIN_MEMORY, 4 * spoilt_rows), np.zeros((INITIAL_ROWS + 2 * n, n + 1))
    return OutlierGate(output, threshold, rate, np.zeros(1), np.zeros(1, dtype=int), rows)


def reject_outliers(
    gate: OutlierGate, regression: Regression, y: Vector, prediction: Vector, rejected: Vector
) -> None:
    j, k = gate.output, gate.output - regression.first_output
    rejected[j], innovation = False, regression.innovation[k]
    if regression.weight[k] == 0.0:
        return
    if gate.seen[0] < len(gate.initial_rows):
        regression.fresh[0] |= _collect_initial_row(gate, regression.rows[k], y[j], innovation)
    elif _is_outlier(gate, innovation, prediction[j]):
        rejected[j], regression.weight[k] = True, 0.0
        regression.samples[k] -= 1


def _is_outlier(gate: OutlierGate, innovation: float, prediction: float) -> bool:
    least = MIN_ERROR * max(abs(prediction), abs(prediction + innovation))
    variance = gate.variance[0] if gate.variance[0] > 0.0 else least * least
    limit = gate.threshold * gate.threshold * variance
    gate.variance[0] += gate.rate * (min(innovation * innovation, limit) - gate.variance[0])
    return bool(innovation * innovation > limit)


def _collect_initial_row(gate: OutlierGate, phi: Vector, y: float, innovation: float) -> bool:
    """Return whether the initial rows are now complete and held a spike, which means a restart."""
    sizes = gate.initial_rows[gate.seen[0]]
    for i in range(len(sizes) - 1):
        sizes[i] = abs(phi[i])
    sizes[-1] = abs(y)
    gate.seen[0] += 1
    if gate.seen[0] > len(gate.initial_rows) - SCALE_ROWS:
        gate.variance[0] += innovation * innovation / SCALE_ROWS
    if gate.seen[0] == len(gate.initial_rows):
        for i in range(len(sizes)):
            if _has_spike(gate.initial_rows, i):
                gate.seen[0] = gate.variance[0] = 0
                return True
    return False


def _has_spike(sizes: Matrix, column: int) -> bool:
    largest, dwarfed = 0.0, 0
    for k in range(len(sizes)):
        largest = max(largest, sizes[k, column])
    for k in range(len(sizes)):
        dwarfed += 0.0 < SPIKE * sizes[k, column] < largest
    return 2 * dwarfed > len(sizes)
