"""The dynamic model within a user's regressors, which is found from their values."""

import re
from typing import NamedTuple

import numpy as np

from blockident.analysis.linalg import least_squares
from blockident.analysis.models.model import Model
from blockident.arrays import Floats
from blockident.structures.lags import complete_rows, delayed, interpolate_gaps
from blockident.structures.simulation import free_run

MAX_LAG = 50
PROBES = 64  # rows, on which columns are compared before they are compared in full
MAX_COMPARED = 2000  # rows
LAG_LABEL = re.compile(r".*\(k(?:-(\d+))?\)")  # as Regressors writes them


class Copy(NamedTuple):
    """A column that equals sign * signal[k - lag]. The outputs are the first signals."""

    signal: int
    lag: int
    sign: float


class LagModel(NamedTuple):
    """The regression as an ARX model or, where it has nonlinear terms, as the nearest one."""

    model: Model
    u: Floats
    simulated: Floats


def copies(X: Floats, y: Floats, columns: list[int]) -> dict[int, Copy]:
    """Trace each column that moves to a past output, or else to the first column of its signal."""
    reach = min(MAX_LAG, len(y) // 4)
    rows = reach + np.flatnonzero(complete_rows(X, y)[reach : len(y) - reach])
    rows = rows[:: len(rows) // PROBES + 1]
    signals: list[Floats] = []
    probes: list[tuple[list[int], Floats]] = []

    def add(signal: Floats, lags: list[int]) -> None:
        signals.append(signal)
        probes.append((lags, abs(signal[rows - np.array(lags, int)[:, None]])))

    def traced(x: Floats) -> Copy | None:
        for i, (lags, values) in enumerate(probes):
            for k in np.flatnonzero(~(abs(values - abs(x[rows])) > 1e-9 * values).any(axis=1)):
                past = np.roll(signals[i], lags[k])[reach : len(y) - reach]
                for sign in 1.0, -1.0:
                    misses = abs(x[reach : len(y) - reach] - sign * past)
                    if np.isfinite(misses).any() and not (misses > 1e-9 * abs(past)).any():
                        return Copy(i, lags[k], sign)
        return None

    for output in y.T:
        add(output, list(range(1, reach + 1)))
    found = {}
    for j in (j for j in columns if len(rows) and moves(X[:, j])):
        found[j] = traced(X[:, j]) or Copy(len(signals), 0, 1.0)
        if found[j].signal == len(signals):
            add(X[:, j], sorted(range(-reach, reach + 1), key=abs))
    return found


def moves(x: Floats) -> bool:
    return bool(np.fmax.reduce(x) > np.fmin.reduce(x))


def holds_outputs(X: Floats, y: Floats) -> bool:
    """Tell whether any regressor is a past output."""
    return any(copy.signal < y.shape[1] for copy in copies(X, y, [*range(X.shape[1])]).values())


def _is_function_of(x: Floats, output: Floats) -> bool:
    """Tell whether x rises or falls strictly with a past output, as a tank's outflow does."""
    both = np.column_stack([output, x])[complete_rows(output, x)][-MAX_COMPARED:]
    run, rise = np.diff(both[both[:, 0].argsort()], axis=0).T
    slopes = np.sign(rise[run > 0])
    return bool(len(slopes) > PROBES and abs(slopes.mean()) == 1)


def lag_model(weights: Floats, X: Floats, y: Floats, labels: list[str]) -> LagModel | None:
    """Read y = X weights as a dynamic model. Without lags among the regressors there is none."""
    m, lags = y.shape[1], [LAG_LABEL.match(label) for label in labels]
    nonlinear = [j for j, label in enumerate(labels) if lags[j] and {"*", "^"} & set(label)]
    found = copies(X, y, [j for j in range(len(labels)) if j not in nonlinear])
    if not any(copy.lag for copy in found.values()):
        return None
    outputs = [X[:, j] for j, copy in found.items() if copy.signal < m]
    for j in [j for j, copy in found.items() if copy.signal >= m]:
        if any(_is_function_of(X[:, j], output) for output in outputs):
            nonlinear.append(j)
            del found[j]
    slopes, linear, whole = weights.copy(), [*found], complete_rows(X)
    if nonlinear:
        centred = X[whole] - X[whole].mean(axis=0)
        curved = centred[:, nonlinear] @ weights[nonlinear]
        slopes[linear] += np.transpose([least_squares(centred[:, linear], c) for c in curved.T])

    past = {j: copy for j, copy in found.items() if copy.signal < m}
    A = np.zeros((max([0, *(copy.lag for copy in past.values())]) + 1, m, m))
    A[0] = np.eye(m)
    others = (np.outer(X[:, j], weights[j]) for j in range(len(labels)) if j not in past)
    driven = sum(others, np.zeros(y.shape))  # all but the terms of A
    for j, (signal, lag, sign) in past.items():
        A[lag, :, signal] -= sign * slopes[j]
        if nonlinear:
            driven = driven + np.outer(X[:, j], weights[j] - slopes[j])

    inputs: list[Floats] = []
    terms = []
    for signal in sorted({copy.signal for copy in found.values()} - set(range(m))):
        own = {j: copy for j, copy in found.items() if copy.signal == signal}
        newest = min(own, key=lambda j: own[j].lag)
        delay = int(label[1] or 0) if (label := lags[newest]) else 1
        for j, (_, lag, sign) in own.items():
            terms.append((delay + lag - own[newest].lag, len(inputs), sign * slopes[j]))
        inputs.append(own[newest].sign * delayed(X[::-1, newest], delay)[::-1])
    B = np.zeros((max([0, *(lag for lag, _, _ in terms)]) + 1, m, len(inputs)))
    for lag, source, slope in terms:
        B[lag, :, source] += slope

    measured = np.transpose([interpolate_gaps(column) for column in y.T])
    poles = np.broadcast_to(A, (len(y), *A.shape))
    simulated = free_run(poles, driven, measured, len(A)) if past else driven
    model = Model(A=A, B=B if inputs else None)
    u = np.reshape(inputs, (-1, len(y))).T
    return LagModel(model, u, simulated)
