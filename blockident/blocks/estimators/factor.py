"""The least-squares factor that the estimators share.

The information matrix is U' diag(d) U, with U unit upper triangular, and the estimate solves
U theta = z. Rows enter by square-root-free Givens rotations (Gentleman, "Least squares
computations by Givens transformations without square roots"), so the answer is as accurate as a
batch QR and needs no prior. Every threshold is a ratio within one column, so units cancel.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.covariances import square_root
from blockident.blocks.kernels import Counts, Matrix, Size, Vector, clear, dot
from blockident.blocks.parameters import Floats

UNUSABLE = 1e150  # its square would overflow
NEGLIGIBLE = 1e-300
ROUNDING = 1e-13  # of a column's size: what elimination leaves of a dependent column
DETERMINED = 1e-10  # of a column's size: well clear of that
LEVEL_RUN = 8  # so many values in a row set a column's level, which a spike therefore cannot


class Factor(NamedTuple):
    n: Size
    U: Matrix  # with z as its last column
    d: Vector
    peak: Vector  # the most that d has sustained; 0 while the parameter is undetermined
    size: Vector  # each column's recent largest value
    initial: Vector  # theta0
    J: Vector  # the weighted sum of squared residuals
    W: Vector  # the sum of the rows' weights, and of their squares
    wanted: Counts  # nonzero rows still needed before the estimate is worth showing


class Floor(NamedTuple):
    """What stops forgetting from starving a direction that the data no longer excite."""

    fraction: float
    level: Vector  # the most that each column has sustained
    least: Vector  # the smallest value in the present run of LEVEL_RUN
    run: Counts  # how far that run has got
    J: Vector  # the factor's J when each direction was last well excited


def new_factor(initial: Floats, covariance: Floats | None) -> Factor:
    """A factor that holds the prior with this mean and covariance, or no prior."""
    n = len(initial)
    U: Floats = np.eye(n)
    d: Floats = np.zeros(n)
    if covariance is not None:
        # P = R R' with R upper triangular, so inverse(P) = U' diag(d) U for U = diag(R) / R.
        R = square_root(covariance[::-1, ::-1])[::-1, ::-1]
        U, d = np.linalg.inv(R / np.diag(R)).astype(float), np.diag(R) ** -2
    # Exactly n rows fit the noise exactly, which can put the estimate anywhere.
    wanted = np.array([n + 1 if covariance is None else 0])
    U = np.column_stack([U, U @ initial])
    return Factor(n, U, d, d.copy(), np.zeros(n), initial, np.zeros(1), np.zeros(2), wanted)


def new_floor(n: int, fraction: float) -> Floor:
    return Floor(fraction, np.zeros(n), np.zeros(n), np.zeros(n, dtype=int), np.zeros(n))


def usable(f: Factor, x: Vector) -> bool:
    for i in range(f.n + 1):  # noqa: SIM110 (generators do not compile)
        if not abs(x[i]) < UNUSABLE:
            return False
    return True


def measure(f: Factor, x: Vector, lam: float) -> None:
    """Note the size of each regressor in the row x = [phi, y]."""
    nonzero = False
    for i in range(f.n):
        if x[i] != 0.0:
            f.size[i] = max(lam * f.size[i], abs(x[i]))
            nonzero = True
    if nonzero and f.wanted[0] > 0:
        f.wanted[0] -= 1


def forget(f: Factor, floor: Floor, x: Vector, error: float, lam: float) -> bool:
    """d <- lam d, but not below the floor. Returns whether the floor held any direction.

    The floor never moves the estimate. It only keeps the covariance from winding up.
    """
    held = False
    for i in range(f.n):
        _follow_level(floor, i, abs(x[i]))
        level, sustained = floor.level[i], f.peak[i]
        if level > 0.0:
            sustained = min(sustained, level * level / (1.0 - lam))
        lowest = floor.fraction * sustained
        if f.d[i] >= f.peak[i] / 2:
            floor.J[i] = f.J[0]
        elif lam * f.d[i] < lowest and floor.J[i] > 0.0 and f.size[i] < level / 10:
            # The signal itself has shrunk. The floor follows as far as the noise has too.
            noise, signal = (lam * f.J[0] + error * error) / floor.J[i], f.size[i] / level
            lowest *= min(1.0, max(noise, signal * signal))
            f.d[i] = max(f.d[i], lowest)
        held |= lam * f.d[i] < lowest
        f.d[i] = max(lam * f.d[i], min(lowest, f.d[i]))
    return held


def _follow_level(floor: Floor, i: int, value: float) -> None:
    if value != 0.0:
        floor.least[i] = min(floor.least[i], value) if floor.run[i] else value
        floor.run[i] += 1
        if floor.run[i] == LEVEL_RUN:
            floor.level[i] = max(floor.level[i], floor.least[i])
            floor.run[i] = 0


def absorb(f: Factor, x: Vector, lam: float, w: float) -> float:
    """Rotate in the row x = [phi, y] of weight w, using x up. Returns the normalised error."""
    n = f.n
    for i in range(n):
        xi = x[i]
        q = w * xi * xi
        d = f.d[i] + q
        if q == 0.0 or d < NEGLIGIBLE or (f.peak[i] == 0.0 and abs(xi) <= ROUNDING * f.size[i]):
            continue
        c, s = f.d[i] / d, w * xi / d
        w *= c
        f.d[i] = d
        for k in range(i + 1, n + 1):
            old = x[k]
            x[k] = old - xi * f.U[i, k]
            # The same value both ways; each is the accurate form on its side.
            f.U[i, k] = f.U[i, k] + s * x[k] if c > 0.5 else c * f.U[i, k] + s * old
        _follow_peak(f, i, q, lam)
    f.J[0] = lam * f.J[0] + w * x[n] * x[n]
    f.W[0] = lam * f.W[0] + 1.0
    f.W[1] = lam * lam * f.W[1] + 1.0
    return float(x[n]) * math.sqrt(w)


def _follow_peak(f: Factor, i: int, q: float, lam: float) -> None:
    if f.peak[i] == 0.0:
        if (
            math.sqrt(f.d[i] / (f.W[0] + 1.0)) > DETERMINED * f.size[i]
        ):  # per row, as rounding adds up
            f.peak[i] = f.d[i]
    elif f.d[i] > f.peak[i] and q > (1.0 - lam) * f.d[i]:
        f.peak[i] = min(f.d[i], 2 * f.peak[i])  # at most doubling, so a spike leaves no mark


def diffuse(f: Factor, g: Vector, b: Vector) -> None:
    """P <- P + g g', leaving the estimate where it is. b is room for n + 1 numbers."""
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


def recentre(f: Factor, theta: Vector) -> None:
    """Make theta the solution, keeping the information."""
    for i in range(f.n):
        f.U[i, f.n] = dot(theta[i:], f.U[i, i:])


def empty(f: Factor, theta: Vector) -> None:
    """Drop all information, with theta as the value of what stays undetermined."""
    for i in range(f.n):
        clear(f.U[i])
        f.U[i, i], f.U[i, f.n], f.initial[i] = 1.0, theta[i], theta[i]
        f.d[i] = f.peak[i] = f.size[i] = 0.0
    f.J[0] = f.W[0] = f.W[1] = f.wanted[0] = 0


def known(f: Factor, i: int) -> bool:
    return bool(f.wanted[0] == 0 and f.peak[i] > 0.0)


def solve(f: Factor, theta: Vector) -> bool:
    """U theta = z. An undetermined parameter keeps theta0. Returns whether there is none."""
    n, valid = f.n, True
    for i in range(n - 1, -1, -1):
        if known(f, i):
            value = f.U[i, n]
            for k in range(n - 1, i, -1):
                value -= f.U[i, k] * theta[k]
            theta[i] = value
        else:
            theta[i], valid = f.initial[i], False
    return valid


def invert(f: Factor, V: Matrix) -> None:
    """Put inverse(U) above the diagonal of V and 1 / d on it, over the determined parameters."""
    n = f.n
    for i in range(n - 1, -1, -1):
        if known(f, i):
            V[i, i] = 1.0 / f.d[i]
            for k in range(i + 1, n):
                V[i, k] = -f.U[i, k]
            for j in range(i + 1, n):
                u = f.U[i, j]
                for k in range(j + 1, n):
                    V[i, k] -= u * V[j, k]
        else:
            for k in range(i, n):
                V[i, k] = 0.0


def covariance_entry(f: Factor, V: Matrix, i: int, j: int) -> float:
    """P[i, j] for i <= j and unit residual variance, from the V of `invert`."""
    if i == j and not known(f, i):
        return math.inf
    total = V[j, j] * (1.0 if i == j else V[i, j])
    for k in range(j + 1, f.n):
        total += V[i, k] * V[k, k] * V[j, k]
    return float(total)


def square_root_of_covariance(f: Factor, R: Matrix) -> None:
    """R R' = P, over the determined parameters."""
    invert(f, R)
    for k in range(f.n):
        R[k, k] = math.sqrt(R[k, k])
        for i in range(k):
            R[i, k], R[k, i] = R[i, k] * R[k, k], 0.0


def variance_scale(f: Factor) -> float:
    """What turns P into the variance of the estimate, given white residuals.

    Without forgetting it is the usual J / (N - n). Forgetting makes P too large by about
    1 + lam, and uses up fewer degrees of freedom; the ratio k corrects both.
    """
    if f.W[0] == 0.0:
        return math.inf
    k, freedom = f.W[1] / f.W[0], f.W[0]
    for i in range(f.n):
        freedom -= k * known(f, i)
    return float(k * f.J[0] / freedom) if freedom > 0.0 else math.inf
