"""The next C, D and F to try, from the factor of the best pass so far.

No one step is enough. Gauss-Newton is exact near the optimum and poor far from it. The iteration of
Steiglitz and McBride (1965), "A technique for the identification of linear systems", finds the
right region, but is biased under coloured noise. Refined instrumental variables lie between them
(Young and Jakeman, 1979, "Refined instrumental variable methods of recursive time-series
analysis").
"""

import math

from blockident.blocks.estimators.rpem_predictor import MAX_RADIUS
from blockident.blocks.estimators.startup.columns import OF_C, OF_D, OF_F, Columns, input_paths
from blockident.blocks.estimators.startup.regression_pass import Pass
from blockident.blocks.estimators.startup.store import RowStore
from blockident.numerics.kernel_types import Vector
from blockident.numerics.stability import stable
from blockident.numerics.ud_factor import (
    UDFactor,
    add_information,
    reset_factor,
    solve,
)
from blockident.numerics.vectors import clear, copy, dot

LAG, STEIGLITZ_MCBRIDE, INSTRUMENTS, GAUSS_NEWTON, SHORT_STEP = range(5)
# A fresh start needs two iterations before it can match an incumbent in a local minimum.
CYCLE = (LAG, STEIGLITZ_MCBRIDE, STEIGLITZ_MCBRIDE, INSTRUMENTS, GAUSS_NEWTON, SHORT_STEP)
LAGS = (10.0, 30.0, 0.1, 100.0, 3.0)  # in samples: the time constants of the fresh starts in turn
SHORT = 0.25  # of a Gauss-Newton step


def propose(
    kind: int,
    fresh_starts: int,
    best: Pass,
    columns: Columns,
    store: RowStore,
    step: UDFactor,
    theta: Vector,
) -> None:
    """Change theta, which holds the estimate of the best pass, into the next one to try."""
    if kind == LAG:
        _start_afresh(fresh_starts, columns, theta)
    elif kind in (STEIGLITZ_MCBRIDE, INSTRUMENTS) and not input_paths(columns):
        _c_from_a(columns, store, theta)
    else:
        _step(kind, best, columns, step, theta)
    for k in range(len(columns.bounds) - 1):
        _contract(theta[columns.bounds[k] : columns.bounds[k + 1]], best.row)


def _start_afresh(count: int, columns: Columns, theta: Vector) -> None:
    """Give equal lags to C if there is no F, and else in turn to every F and to each alone."""
    lag, paths, bounds = LAGS[count % len(LAGS)], input_paths(columns), columns.bounds
    clear(theta[: columns.linear if paths else columns.estimated])
    if not paths:
        _equal_lags(lag, theta[bounds[OF_C] : bounds[OF_D]])
    for j in range(paths):
        if count % (paths + 1) in (0, j + 1):
            _equal_lags(lag, theta[bounds[OF_F + j] : bounds[OF_F + j + 1]])


def _equal_lags(lag: float, polynomial: Vector) -> None:
    """Put every root at the time constant `lag`."""
    pole, n, term = math.exp(-1.0 / lag), len(polynomial), 1.0
    for k in range(n):
        term *= -pole * (n - k) / (k + 1)
        polynomial[k] = term


def _c_from_a(columns: Columns, store: RowStore, theta: Vector) -> None:
    """Make C the first output's own A, as it is for noise on a sensor."""
    c, lag = theta[columns.bounds[OF_C] : columns.bounds[OF_D]], 0
    clear(c)
    while lag < min(len(c), len(store.lagged_output)) and store.lagged_output[lag] == 0:
        c[lag] = theta[columns.pulses + lag]
        lag += 1


def _step(kind: int, best: Pass, columns: Columns, step: UDFactor, theta: Vector) -> None:
    """Regress the residual on the gradient, both less what the linear columns explain of them.

    Without the factor's last rows, the gradient is the instrument for the equation error's.
    """
    f, row = best.factor, best.row
    clear(row)
    reset_factor(step, row)
    for k in range(columns.linear, f.n if kind == STEIGLITZ_MCBRIDE else columns.estimated):
        if f.d_max[k] > 0.0:
            _gradient_row(kind, f, columns, k, row)
            add_information(step, row, f.d[k])
    step.rows_needed[0] = 0
    change = step.initial
    solve(step, change)
    for n in range(step.n):
        change[n] *= SHORT if kind == SHORT_STEP else 1.0
        theta[columns.linear + n] += change[n]
    for k in range(columns.linear - 1, columns.pulses - 1, -1):  # B follows
        if f.d_max[k] > 0.0:
            _gradient_row(kind, f, columns, k, row)
            later = dot(theta[k + 1 : columns.linear], f.U[k, k + 1 :])
            theta[k] = f.U[k, f.n] - later - dot(change, row)


def _gradient_row(kind: int, f: UDFactor, columns: Columns, k: int, row: Vector) -> None:
    """Write the factor's row k as [the gradient that this kind of step uses, the residual]."""
    noise_model, count = columns.bounds[OF_F] - columns.linear, columns.estimated - columns.linear
    copy(f.U[k, columns.linear :], row[:count])
    if kind in (STEIGLITZ_MCBRIDE, INSTRUMENTS):
        for n in range(noise_model, count):
            row[n] += f.U[k, columns.estimated + n - noise_model]
    if kind == STEIGLITZ_MCBRIDE:
        clear(row[:noise_model])
    row[count] = f.U[k, f.n]


def _contract(polynomial: Vector, spare: Vector) -> None:
    """Draw the roots towards zero, by ever more, until they are all within the largest radius."""
    share = 1e-4
    while not stable(polynomial, MAX_RADIUS, spare):
        scale = 1.0
        for k in range(len(polynomial)):
            scale *= 1.0 - share
            polynomial[k] = scale * polynomial[k] if share < 1.0 else 0.0
        share *= 1.5
