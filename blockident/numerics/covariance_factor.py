"""A covariance that is kept as L' diag(d) L, with L unit lower triangular.

One matrix holds d on its diagonal and L below it. In this form a variance cannot turn negative,
and one that falls by a factor of 1e12 loses six digits and not twelve. The updates cost O(n^2).
See Bierman (1977), "Factorization Methods for Discrete Sequential Estimation".
"""

import math

from blockident.numerics.kernel_types import Matrix, Vector
from blockident.numerics.ud_factor import NEGLIGIBLE, UDFactor, invert
from blockident.numerics.vectors import clear, copy, dot


def factorise(P: Matrix, factor: Matrix) -> None:
    """Make the factor of the covariance P. Where P is not positive, it gets no variance."""
    for j in range(len(P)):
        copy(P[j], factor[j])
    for j in range(len(P) - 1, -1, -1):
        d = factor[j, j] if 0.0 < factor[j, j] < math.inf else 0.0
        for i in range(j - 1, -1, -1):
            ratio = factor[j, i] / d if d > 0.0 else 0.0
            for k in range(i + 1):
                factor[i, k] -= ratio * factor[j, k]
            factor[j, i] = ratio
        factor[j, j] = d


def factorise_inverse(information: UDFactor, factor: Matrix) -> None:
    """Make the factor of the inverse of an information matrix, over what that determines."""
    invert(information, factor)
    for j in range(len(factor)):
        for i in range(j):
            factor[j, i] = factor[i, j]


def copy_scaled(source: Matrix, scale: float, factor: Matrix) -> None:
    for j in range(len(factor)):
        copy(source[j], factor[j])
        factor[j, j] *= scale


def add_outer_product(factor: Matrix, weight: float, x: Vector) -> None:
    """Add weight x x' to the covariance. It overwrites x."""
    for j in range(len(factor) - 1, -1, -1):
        xj = x[j]
        d = factor[j, j] + weight * xj * xj
        if d > NEGLIGIBLE:
            c, s = factor[j, j] / d, weight * xj / d
            factor[j, j], weight = d, weight * c
            for i in range(j):
                old = factor[j, i]
                factor[j, i] = c * old + s * x[i]
                x[i] -= xj * old


def apply_gain(
    factor: Matrix, phi: Vector, gain: Vector, noise: float, cross: Vector, b: Vector
) -> float:
    """Turn cov(x) into that of x + gain e, where e = n - phi' x, and return the variance of e.

    The noise n has the variance `noise`, and the covariance `cross` with x. That vector is
    overwritten, and so is b. The best gain would be k = -cov(x, e) / var(e). So this is Bierman's
    update for that gain, plus var(e) (gain - k) (gain - k)'.
    """
    total = _remove_correlation(factor, noise, cross)
    for j in range(len(factor)):
        f = phi[j] - cross[j] + dot(factor[j, :j], phi)
        spread = factor[j, j] * f
        grown, step = total + f * spread, f / total if total > NEGLIGIBLE else 0.0
        if grown > NEGLIGIBLE:
            factor[j, j] *= total / grown
        for i in range(j):
            old = factor[j, i]
            factor[j, i] = old - step * b[i]
            b[i] += old * spread
        b[j], total = spread, grown
    if total > NEGLIGIBLE:
        for i in range(len(factor)):
            b[i] = gain[i] - b[i] / total
        add_outer_product(factor, total, b)
    return total


def _remove_correlation(factor: Matrix, noise: float, cross: Vector) -> float:
    """Regress the noise on the uncorrelated parts of x, and return the variance that is left.

    The coefficients replace `cross`.
    """
    explained = 0.0
    for j in range(len(factor) - 1, -1, -1):
        part, cross[j] = cross[j], 0.0
        if factor[j, j] > NEGLIGIBLE:
            cross[j] = part / factor[j, j]
            explained += part * cross[j]
            for i in range(j):
                cross[i] -= factor[j, i] * part
    if explained > noise:  # only by rounding
        for j in range(len(factor)):
            cross[j] *= math.sqrt(noise / explained)
    return max(noise - explained, 0.0)


def read_diagonal(factor: Matrix, variances: Vector) -> None:
    for j in range(len(factor)):
        d = variances[j] = factor[j, j]
        for i in range(j):
            variances[i] += factor[j, i] * d * factor[j, i]


def covariance_between(factor: Matrix, i: int, j: int) -> float:
    """Give the entry [i, j] of the covariance, where j <= i."""
    total = factor[i, i] * (factor[i, j] if j < i else 1.0)
    for k in range(i + 1, len(factor)):
        total += factor[k, i] * factor[k, k] * factor[k, j]
    return float(total)


def variance_along(factor: Matrix, g: Vector, spare: Vector) -> float:
    """Give the variance of g' x, in O(n) for each entry of g that is not zero."""
    clear(spare)
    total = 0.0
    for i in range(len(factor)):
        if g[i] != 0.0:
            spare[i] += g[i]
            for j in range(i + 1, len(factor)):
                spare[j] += factor[j, i] * g[i]
        total += spare[i] * factor[i, i] * spare[i]
    return total
