"""The one-step predictor of y = plant x + C(q)/D(q) e, and its gradient.

With the disturbance w = y - plant x and the past residuals v,

    prediction = plant x + (C - 1) v - (D - 1) w
    psi = [D x, v lags, -w lags] / C

Every prediction-error estimator shares this, and says for itself what goes into x. See Ljung and
Söderström (1983), "Theory and Practice of Recursive Identification", from which the projection into
the stable region comes too. The treatment of gaps is our own.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.estimators.regression import Regression
from blockident.numerics.kernel_types import (
    Const,
    Counts,
    Halt,
    IndexMatrix,
    Indices,
    Matrices,
    Matrix,
    Vector,
    Work,
)
from blockident.numerics.missing import or_missing, or_zero
from blockident.numerics.stability import keep_stable, stable
from blockident.numerics.ud_factor import UDFactor, set_estimate
from blockident.numerics.vectors import clear, copy, dot, pick, push_one
from blockident.structures.polynomial import Coefficient, PolynomialStructure

MAX_RADIUS = 0.999
LOST_RESIDUAL = 50.0  # how many times the noise variance a residual lost in a gap counts for
FADED = 1e-8
SMALL_STEP = 0.1  # in the coefficients of C and D
UNSTABLE = "theta0 makes C, D or F unstable. Start them with all roots inside the unit circle."


class PredictorState(NamedTuple):
    columns: Indices  # where x lies in the flattened lags
    slots: IndexMatrix  # for each output, where the parameters of its plant lie in theta
    bounds: Const[Counts]  # where C, D and each F begin in theta, and where the last ends
    x: Matrix  # now, and 1 to nd samples ago
    filtered_x: Matrix  # likewise, the gradient of plant x by the plant. Without F it is x
    y: Matrix  # likewise
    v: Matrix  # each output's past residuals
    gap_response: Matrix  # how much of the residuals lost in a gap is still in those
    psi: Matrices  # each output's gradient by [plant, c, d], now and 1 to nc samples ago
    plant: Matrix  # these three are the last estimate, with a row of the plant for each output
    c: Vector
    d: Vector
    last_theta: Work[Vector]
    change: Work[Matrix]  # of each output's [plant, c, d], in this sample
    spare: Work[Vector]


def new_predictor(structure: PolynomialStructure, columns: Counts) -> PredictorState:
    m, nx, (_, _, nc, nd, nf, _) = structure.y.size, len(columns), structure.orders
    n = len(structure.coefficients)
    first_c = sum(c.letter in ("a", "b") for c in structure.coefficients)
    return PredictorState(
        columns=columns.astype(np.int64),
        slots=plant_slots(structure),
        bounds=np.cumsum([first_c, nc, nd, *nf]),
        x=np.zeros((nd + 1, nx)),
        filtered_x=np.zeros((nd + max(nf, default=0) + 1, nx)),
        y=np.zeros((nd + 1, m)),
        v=np.zeros((m, nc)),
        gap_response=np.zeros((m, nc)),
        psi=np.zeros((m, nc + 1, nx + nc + nd)),
        plant=np.zeros((m, nx)),
        c=np.zeros(nc),
        d=np.zeros(nd),
        last_theta=np.zeros(n),
        change=np.zeros((m, nx + nc + nd)),
        spare=np.zeros(n),
    )


def plant_slots(structure: PolynomialStructure) -> IndexMatrix:
    """Find, for each output, where the parameters of its plant lie in theta."""
    plant = [(i, c) for i, c in enumerate(structure.coefficients) if c.letter not in ("c", "d")]
    rows = [[i for i, c in plant if (c.output or 0) == j] for j in range(structure.y.size)]
    return np.array(rows, dtype=np.int64)


def plant_coefficients(structure: PolynomialStructure) -> list[Coefficient]:
    """List the first output's plant parameters, which multiply the entries of x in turn."""
    return [structure.coefficients[slot] for slot in plant_slots(structure)[0]]


def load_noise_model(p: PredictorState, theta: Vector) -> None:
    copy(theta[p.bounds[0] :], p.c)
    copy(theta[p.bounds[1] :], p.d)


def load_parameters(p: PredictorState, theta: Vector) -> None:
    for i in range(len(p.slots)):
        pick(theta, p.slots[i], p.plant[i])
    load_noise_model(p, theta)


def gather_regressors(p: PredictorState, lags: Vector) -> None:
    for n in range(len(p.columns)):
        p.x[0, n] = or_missing(lags[p.columns[n]])
        p.filtered_x[0, n] = or_zero(p.x[0, n])


def _disturbance(p: PredictorState, i: int, lag: int) -> float:
    return float(p.y[lag, i]) - dot(p.plant[i], p.x[lag])


def predict_output(p: PredictorState, i: int) -> float:
    total = dot(p.plant[i], p.x[0]) + dot(p.c, p.v[i])
    for lag in range(1, len(p.x)):
        total -= p.d[lag - 1] * _disturbance(p, i, lag)
    return total


def prediction_gradient(p: PredictorState, i: int) -> None:
    """Work out psi, the gradient of output i's prediction."""
    nx, nc, psi = p.x.shape[1], len(p.c), p.psi[i, 0]
    copy(p.filtered_x[0], psi[:nx])
    copy(p.v[i], psi[nx : nx + nc])
    for lag in range(1, len(p.x)):
        psi[nx + nc + lag - 1] = -_disturbance(p, i, lag)
        for n in range(nx):
            psi[n] += p.d[lag - 1] * p.filtered_x[lag, n]
    for lag in range(1, nc + 1):
        for n in range(len(psi)):
            psi[n] -= p.c[lag - 1] * p.psi[i, lag, n]


def place_gradient(p: PredictorState, i: int, row: Vector) -> None:
    """Write output i's psi into a row, in the order of theta."""
    psi, nx = p.psi[i, 0], p.slots.shape[1]
    clear(row)
    for n in range(nx):
        row[p.slots[i, n]] = psi[n]
    copy(psi[nx:], row[p.bounds[0] : p.bounds[2]])


def linearise_row(theta: Vector, prediction: float, row: Vector) -> None:
    """Complete a row that holds psi. Once y is added, its target is psi' theta + innovation."""
    row[len(theta)] = dot(theta, row) - prediction


def project(p: PredictorState, regression: Regression, factor: UDFactor) -> None:
    """Shorten the step from the last theta until C, D and each F are stable."""
    was_cut = False
    for k in range(len(p.bounds) - 1):
        first, end = p.bounds[k], p.bounds[k + 1]
        old, new = p.last_theta[first:end], regression.theta[first:end]
        if regression.samples[0] <= 1 and not stable(old, 1.0, p.spare):
            raise Halt(UNSTABLE)
        was_cut |= keep_stable(old, new, MAX_RADIUS, p.spare)
    if was_cut:
        set_estimate(factor, regression.theta)


def note_parameters(p: PredictorState) -> None:
    """Remember the parameters that the predictor's past belongs to, before new ones are loaded."""
    nx, nc = p.plant.shape[1], len(p.c)
    for i in range(len(p.plant)):
        copy(p.plant[i], p.change[i, :nx])
        copy(p.c, p.change[i, nx : nx + nc])
        copy(p.d, p.change[i, nx + nc :])


def correct_residuals(p: PredictorState) -> None:
    """Make the past residuals those of the new parameters, to first order.

    Left alone, they would follow the estimate only as fast as 1 / C forgets, and with slow roots
    that lag makes the recursion overshoot.
    """
    nx, nc = p.plant.shape[1], len(p.c)
    for i in range(len(p.plant)):
        change = p.change[i]
        for n in range(len(change)):
            now = p.plant[i, n] if n < nx else p.c[n - nx] if n < nx + nc else p.d[n - nx - nc]
            change[n] = now - change[n]
        # The plant enters linearly. C and D do not, so a large step in those is left out.
        is_small = dot(change[nx:], change[nx:]) < SMALL_STEP * SMALL_STEP
        for lag in range(nc):
            p.v[i, lag] -= dot(change if is_small else change[:nx], p.psi[i, lag + 1])


def gap_variance(gap_response: Vector) -> float:
    """Just after a gap the residual is partly wrong. Give that variance, in units of the noise."""
    return LOST_RESIDUAL * dot(gap_response, gap_response)


def is_just_after_gap(p: PredictorState, i: int) -> bool:
    """Tell whether one of the residuals that C multiplies was lost."""
    lost = 0
    for lag in range(len(p.c)):
        lost += p.gap_response[i, lag] == 1.0
    return lost > 0


def propagate_gap(gap_response: Vector, coefficients: Vector, lost: bool) -> None:
    newest = 1.0 if lost else -dot(coefficients, gap_response)
    push_one(gap_response, newest if abs(newest) > FADED else 0.0)


def update_history(p: PredictorState, waiting: bool, rejected: Vector) -> None:
    """Move on a sample. The residuals kept are those of the new estimate, which converge sooner."""
    for i in range(len(p.plant)):
        v = math.nan if waiting or rejected[i] else p.y[0, i] - predict_output(p, i)
        push_one(p.v[i], or_zero(v))
        propagate_gap(p.gap_response[i], p.c, math.isnan(v))
        if math.isnan(v):
            clear(p.psi[i, 0])
        _shift(p.psi[i])
    _shift(p.x)
    _shift(p.filtered_x)
    _shift(p.y)


def _shift(rows: Matrix) -> None:
    for lag in range(len(rows) - 1, 0, -1):
        copy(rows[lag - 1], rows[lag])


def drop_rejected(rejected: Vector, predictor: PredictorState, lags: Matrix) -> None:
    """Make a rejected y a missing sample in the lags, where it would distort later gradients."""
    for i in range(len(rejected)):
        if rejected[i] and len(lags) > 1:
            lags[1, i] = math.nan
        if rejected[i] and len(predictor.y) > 1:
            predictor.y[1, i] = math.nan
