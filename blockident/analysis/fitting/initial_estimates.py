"""Starting points for the prediction-error method, from linear regressions alone.

A high-order ARX model holds the plant and the noise of any linear system. Its plant is reduced by
the iteration of Steiglitz and McBride (1965), "A technique for the identification of linear
systems". Its residuals stand for the innovations, as in Hannan and Rissanen (1982), "Recursive
estimation of mixed autoregressive-moving average order".
"""

import numpy as np
from scipy.signal import lfilter

from blockident.analysis.fitting.arx import regression_table
from blockident.analysis.linalg import least_squares
from blockident.analysis.records import after_rest, most_excited_window
from blockident.arrays import Floats
from blockident.structures.lags import interpolate_gaps
from blockident.structures.matrix_polynomials import stabilised
from blockident.structures.polynomial import Orders, PolynomialStructure
from blockident.structures.structure import Channels

MAX_ROWS = 10_000
HIGH_ORDER = 20
ROWS_PER_PARAMETER = 5  # of the high-order model
ITERATIONS = 5  # of Steiglitz-McBride


def initial_estimates(structure: PolynomialStructure, u: Floats, y: Floats) -> list[Floats]:
    """Return values of theta to start from, for scaled signals. The first is a plain ARX fit."""
    part = slice(MAX_ROWS) if structure.at_rest else most_excited_window(u, MAX_ROWS)
    u, y = np.apply_along_axis(interpolate_gaps, 0, u[part]), interpolate_gaps(y[part])
    if structure.at_rest:
        u, y = after_rest(u - u[0], y - y[0], structure.orders.max_lag + HIGH_ORDER)
    na, nb, nc, nd, nf, nk = orders = structure.orders
    A, B = _arx(Orders(max([na, *nf]), nb, nk=nk), u, y)
    starts = [{"A": A, "B": B, "F": np.tile(A[:, None], len(nb))}]

    n = int(np.clip(len(y) // ROWS_PER_PARAMETER // (1 + len(nb)), 1, HIGH_ORDER))
    long_A, long_B = _arx(Orders(n, tuple(max(n, own) for own in nb), nk=nk), u, y)
    # Through these filters the plant is the same, and the noise is white.
    u_white, y_white = lfilter(long_A, [1.0], u, axis=0), _shares(long_B, np.ones((1, len(nb))), u)
    e = lfilter(long_A, [1.0], y) - y_white.sum(axis=1)
    e[: len(long_B)] = 0.0
    reduced = _reduced(orders, u_white, y_white)
    # Once more on the signals as they are, each input against what the others leave of y.
    shares = _shares(reduced["B"], reduced["F"], u)
    left = shares + (y - shares.sum(axis=1))[:, None] / (1 if nf else len(nb))
    for plant in reduced, _reduced(orders, u, left):
        if nc or nd:
            v = lfilter(plant["A"], [1.0], y) - _shares(plant["B"], plant["F"], u).sum(axis=1)
            plant["D"], plant["C"] = _arx(Orders(nd, (nc,), nk=(1,)), e[n:, None], v[n:])
        starts.append(plant)
    return [structure.parameters_of(polynomials) for polynomials in starts]


def _shares(B: Floats, F: Floats, u: Floats) -> Floats:
    """Filter each input by its own B/F."""
    return np.transpose(list(map(lfilter, B.T, F.T, u.T)))


def _reduced(orders: Orders, u: Floats, shares: Floats) -> dict[str, Floats]:
    """Fit A, B and F of these orders to each input's share of the output."""
    na, nb, _, _, nf, nk = orders
    B, F = np.zeros((orders.max_lag + 1, len(nb))), np.eye(orders.max_lag + 1)[:, [0] * len(nb)]
    if not nf:
        A, B = _steiglitz_mcbride(Orders(na, nb, nk=nk), u, shares.sum(axis=1))
        return {"A": A, "B": B, "F": F}
    for j in np.flatnonzero(nb):
        f, b = _steiglitz_mcbride(Orders(nf[j], (nb[j],), nk=(nk[j],)), u[:, [j]], shares[:, j])
        F[: len(f), j], B[: len(b), j] = f, b[:, 0]
    return {"A": np.ones(1), "B": B, "F": F}


def _arx(orders: Orders, u: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return A and B by least squares. An intercept takes up any offset."""
    structure = PolynomialStructure("AB", orders, Channels(u.shape[1:]), Channels(), True)
    table = regression_table(structure, u, y)
    model = structure.model(least_squares(table[:, :-1], table[:, -1]))
    return model.A, model.B


def _steiglitz_mcbride(orders: Orders, u: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return A and B of y = B/A u, by ARX fits to the data filtered by the last 1/A."""
    A = np.ones(1)
    for _ in range(ITERATIONS):
        A, B = _arx(orders, lfilter([1.0], A, u, axis=0), lfilter([1.0], A, y))
        A = stabilised(A)
    return A, B
