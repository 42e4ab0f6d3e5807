"""The UD factor of the information matrix, on which all the least-squares estimators run.

The information matrix is U' diag(d) U, with U unit upper triangular, and the estimate solves
U theta = z. Rows enter by square-root-free Givens rotations (Gentleman, 1973, "Least squares
computations by Givens transformations without square roots"), so the answer is as accurate as a
batch QR and needs no prior.

The test of whether the data determine a parameter, and the dead zone, are our own additions. Every
threshold is a ratio within one column, so units cancel.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.numerics.kernel_types import Counts, Halt, Matrix, Threshold, Vector
from blockident.numerics.vectors import clear, copy, dot

NEGLIGIBLE = Threshold(1e-300, single=1e-36)
# Of a column's scale: what elimination leaves of a dependent column.
ROUNDING = Threshold(1e-13, single=1e-5)
DETERMINED = Threshold(1e-10, single=1e-4)  # of a column's scale: well clear of that
NOT_DEFINITE = "the covariance is not positive definite. Check P0."


class UDFactor(NamedTuple):
    n: int
    U: Matrix  # with z as its last column
    d: Vector
    d_max: Vector  # the most that d has sustained; 0 while the parameter is undetermined
    column_scale: Vector  # each regressor's recent largest value
    dead_zone: Vector  # a row that would add less than this to d is taken for noise
    initial: Vector  # theta0
    J: Vector  # the weighted sum of squared residuals
    W: Vector  # the sum of the rows' weights, and the sum of their squares
    rows_needed: Counts  # before the estimate is worth showing; rows of zeros do not count


def new_factor(n: int) -> UDFactor:
    """A factor that holds no information."""
    d, d_max, column_scale, dead_zone, initial = np.zeros((5, n))
    J, W, U = np.zeros(1), np.zeros(2), np.eye(n, n + 1)
    return UDFactor(n, U, d, d_max, column_scale, dead_zone, initial, J, W, np.array([n + 1]))


def copy_factor(source: UDFactor, target: UDFactor) -> None:
    for i in range(source.n):
        copy(source.U[i], target.U[i])
        target.d[i], target.d_max[i] = source.d[i], source.d_max[i]
        target.column_scale[i], target.dead_zone[i] = source.column_scale[i], source.dead_zone[i]
        target.initial[i] = source.initial[i]
    target.J[0], target.W[0], target.W[1] = source.J[0], source.W[0], source.W[1]
    target.rows_needed[0] = source.rows_needed[0]


def update_column_scales(f: UDFactor, x: Vector, lam: float) -> None:
    """Note the size of each regressor in the row x = [phi, y]."""
    nonzero = False
    for i in range(f.n):
        if x[i] != 0.0:
            f.column_scale[i] = max(lam * f.column_scale[i], abs(x[i]))
            nonzero = True
    if nonzero and f.rows_needed[0] > 0:
        f.rows_needed[0] -= 1


def givens_update(f: UDFactor, x: Vector, lam: float, w: float) -> float:
    """Add the row x = [phi, y] with the weight w, and return its normalised innovation.

    It overwrites x. The factor lam discounts the sums J and W; discounting d is up to the caller.
    """
    n = f.n
    f.W[0] = lam * f.W[0] + w
    f.W[1] = lam * lam * f.W[1] + w * w
    w = rotate(f, x, lam, w, 0, n)
    f.J[0] = lam * f.J[0] + w * x[n] * x[n]
    return float(x[n]) * math.sqrt(w)


def rotate(f: UDFactor, x: Vector, lam: float, w: float, first: int, end: int) -> float:
    """Eliminate these entries of the row x, and return the weight that the rest of it keeps."""
    n = f.n
    for i in range(first, end):
        xi = x[i]
        q = w * xi * xi
        d = f.d[i] + q
        if q == 0.0 or d < NEGLIGIBLE or _is_rounding(f, i, xi):
            continue
        if q < f.dead_zone[i]:
            # At a steady state, noise on y stirs the regressors. Learning from that is all bias.
            d, q, c, s = f.d[i], 0.0, 1.0, 0.0
        else:
            c, s = f.d[i] / d, w * xi / d
        w *= c
        f.d[i] = d
        for k in range(i + 1, n + 1):
            old = x[k]
            x[k] = old - xi * f.U[i, k]
            # The same value both ways; each is the accurate form on its side.
            f.U[i, k] = f.U[i, k] + s * x[k] if c > 0.5 else c * f.U[i, k] + s * old
        _update_d_max(f, i, q, lam)
    return w


def add_information(f: UDFactor, x: Vector, d: float) -> None:
    """Add a row of another factor, whose entry of d is given. It overwrites x."""
    for i in range(f.n + 1):
        x[i] *= math.sqrt(d)
    update_column_scales(f, x, 1.0)
    givens_update(f, x, 1.0, 1.0)


def _is_rounding(f: UDFactor, i: int, value: float) -> bool:
    return bool(f.d_max[i] == 0.0 and abs(value) <= ROUNDING * f.column_scale[i])


def _update_d_max(f: UDFactor, i: int, q: float, lam: float) -> None:
    if f.d_max[i] == 0.0:
        # It is judged per row, as rounding errors add up.
        if math.sqrt(f.d[i] / f.W[0]) > DETERMINED * f.column_scale[i]:
            f.d_max[i] = f.d[i]
    elif f.d[i] > f.d_max[i] and q > (1.0 - lam) * f.d[i]:
        f.d_max[i] = min(f.d[i], 2 * f.d_max[i])  # at most doubling, so a spike leaves no mark


def sustain(f: UDFactor) -> None:
    """Count all the information as sustained, for a factor that was built from another's rows."""
    for i in range(f.n):
        f.d_max[i] = f.d[i] if f.d_max[i] > 0.0 else 0.0


def set_estimate(f: UDFactor, theta: Vector) -> None:
    """Make theta the solution, keeping the information."""
    for i in range(f.n):
        f.U[i, f.n] = dot(theta[i:], f.U[i, i:])


def reset_factor(f: UDFactor, theta: Vector) -> None:
    """Drop all information, with theta as the value of what stays undetermined."""
    for i in range(f.n):
        clear(f.U[i])
        f.U[i, i], f.U[i, f.n], f.initial[i] = 1.0, theta[i], theta[i]
        f.d[i] = f.d_max[i] = f.column_scale[i] = f.dead_zone[i] = 0.0
    f.J[0] = f.W[0] = f.W[1] = 0.0
    f.rows_needed[0] = f.n + 1  # exactly n rows fit the noise exactly, and can give any estimate


def pack(f: UDFactor, store: Matrix) -> None:
    """Save what the rows have brought in the first n + 3 rows and columns of `store`."""
    n = f.n
    for i in range(n):
        copy(f.U[i], store[i, : n + 1])
        store[n, i], store[n + 1, i], store[n + 2, i] = f.d[i], f.d_max[i], f.column_scale[i]
    store[n, n], store[n, n + 1], store[n, n + 2] = f.J[0], f.W[0], f.W[1]


def unpack(store: Matrix, f: UDFactor) -> None:
    n = f.n
    for i in range(n):
        copy(store[i], f.U[i])
        f.d[i], f.d_max[i], f.column_scale[i] = store[n, i], store[n + 1, i], store[n + 2, i]
    f.J[0], f.W[0], f.W[1] = store[n, n], store[n, n + 1], store[n, n + 2]


def set_prior(f: UDFactor, theta: Vector, P: Matrix) -> None:
    """Start from the mean theta and the covariance P, which it overwrites.

    With P = V diag(1/d) V', U is the inverse of V.
    """
    for j in range(f.n - 1, -1, -1):
        if not 0.0 < P[j, j] < math.inf:
            raise Halt(NOT_DEFINITE)
        f.d[j] = f.d_max[j] = 1.0 / P[j, j]
        for i in range(j):
            v = P[i, j] * f.d[j]
            for k in range(i, j if v != 0.0 else i):
                P[i, k] -= v * P[k, j]
            P[i, j] = v
    for i in range(f.n):
        clear(f.U[i])
        f.U[i, i] = 1.0
        for j in range(i, f.n):
            for k in range(j + 1, f.n if f.U[i, j] != 0.0 else j):
                f.U[i, k] -= f.U[i, j] * P[j, k]
    f.rows_needed[0] = 0
    set_estimate(f, theta)


def add_process_noise(f: UDFactor, g: Vector, b: Vector) -> None:
    """Add g g' to the covariance, leaving the estimate where it is. b is room for n + 1 numbers."""
    n = last = f.n
    while g[last - 1] == 0.0:
        last -= 1
    clear(b)
    a = 1.0
    for i in range(last - 1, -1, -1):
        v = 0.0
        for k in range(i, last):
            v += f.U[i, k] * g[k]
        step, b[i] = v / a, f.d[i] * v
        for k in range(i + 1, n + 1):
            old = f.U[i, k]
            f.U[i, k] = old - step * b[k]
            b[k] += b[i] * old
        grown = a + b[i] * v
        f.d[i] *= a / grown
        a = grown


def is_determined(f: UDFactor, i: int) -> bool:
    return bool(f.rows_needed[0] == 0 and f.d_max[i] > 0.0)


def solve(f: UDFactor, theta: Vector) -> bool:
    """Solve U theta = z, and return whether all is determined. What is not keeps theta0."""
    n, valid = f.n, True
    for i in range(n - 1, -1, -1):
        if is_determined(f, i):
            value = f.U[i, n]
            for k in range(n - 1, i, -1):
                value -= f.U[i, k] * theta[k]
            theta[i] = value
        else:
            theta[i], valid = f.initial[i], False
    return valid


def times_covariance(f: UDFactor, phi: Vector, x: Vector) -> None:
    """Set x = P phi, over the parameters that have any information."""
    copy(phi, x)
    for i in range(f.n):
        xi = x[i] if f.d_max[i] > 0.0 and f.d[i] > NEGLIGIBLE else 0.0
        for k in range(i + 1, f.n):
            x[k] -= f.U[i, k] * xi
        x[i] = xi / f.d[i] if xi != 0.0 else 0.0
    for i in range(f.n - 1, -1, -1):
        value = x[i]
        for k in range(f.n - 1, i, -1):
            value -= f.U[i, k] * x[k]
        x[i] = value if f.d_max[i] > 0.0 else 0.0


def invert(f: UDFactor, V: Matrix) -> None:
    """Put inverse(U) above the diagonal of V and 1 / d on it, over the determined parameters."""
    n = f.n
    for i in range(n):
        for k in range(i + 1, n):
            V[i, k] = -f.U[i, k]
    for j in range(n - 1, -1, -1):
        if is_determined(f, j):
            V[j, j] = 1.0 / f.d[j]
        else:
            for k in range(j, n):
                V[j, k] = 0.0
        # Row j is now final. Taking it from all the others in turn keeps the loops of one length.
        for i in range(j):
            u = f.U[i, j]
            for k in range(j + 1, n):
                V[i, k] -= u * V[j, k]


def covariance_entry(f: UDFactor, V: Matrix, i: int, j: int) -> float:
    """The entry P[i, j] for i <= j and unit residual variance, from the V of `invert`."""
    if i == j and not is_determined(f, i):
        return math.inf
    total = V[j, j] * (1.0 if i == j else V[i, j])
    for k in range(j + 1, f.n):
        total += V[i, k] * V[k, k] * V[j, k]
    return float(total)


def covariance_from_diagonal(f: UDFactor, V: Matrix, i: int, row: Vector) -> None:
    """Set row[j] to `covariance_entry` for each j >= i, given a V that is mirrored.

    The sums are the same, but they advance side by side, which vector instructions can do.
    """
    row[i] = V[i, i]
    for k in range(i + 1, f.n):
        row[k] = weight = V[i, k] * V[k, k]
        for j in range(i, k):
            row[j] += weight * V[k, j]
    if not is_determined(f, i):
        row[i] = math.inf


def variance_along(f: UDFactor, g: Vector, first: int, end: int) -> float:
    """Give g' P g, over the determined parameters in this range. It overwrites g."""
    total = 0.0
    for i in range(first, end):
        if f.d_max[i] > 0.0 and g[i] != 0.0:
            total += g[i] * g[i] / f.d[i]
            for k in range(i + 1, end):
                g[k] -= f.U[i, k] * g[i]
    return total


def variances_along(f: UDFactor, G: Matrix, variances: Vector) -> None:
    """Give g' P g, over the determined parameters, for each column g of G, which it overwrites."""
    clear(variances)
    for i in range(f.n):
        if is_determined(f, i):
            over_d = 1.0 / f.d[i]
            for column in range(len(variances)):
                variances[column] += G[i, column] * over_d * G[i, column]
            for k in range(i + 1, f.n):
                u = f.U[i, k]
                for column in range(len(variances)):
                    G[k, column] -= u * G[i, column]


def variance_scale(f: UDFactor) -> float:
    """The number that turns P into the variance of the estimate, if the residuals are white.

    Without forgetting it is the usual J / (N - n). Forgetting makes P too large by about
    1 + lam, and uses up fewer degrees of freedom; the ratio k corrects both.
    """
    if f.W[0] == 0.0:
        return math.inf
    k, freedom = f.W[1] / f.W[0], f.W[0]
    for i in range(f.n):
        freedom -= k * is_determined(f, i)
    return float(k * f.J[0] / freedom) if freedom > 0.0 else math.inf
