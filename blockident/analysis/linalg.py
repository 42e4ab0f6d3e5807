"""Least squares, rank and covariance, with the same answer in any units."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.arrays import Floats

RANK_TOLERANCE = 1e-10
RIDGE = 1e-12
LEAST_EIGENVALUE = 1e-12  # of a correlation matrix


def column_norms(X: Floats) -> Floats:
    """Return the length of each column, or 1 for a column of zeros."""
    norms = np.linalg.norm(X, axis=0)
    return np.where(norms == 0, 1.0, norms)


def least_squares(X: NDArray[Any], y: Floats) -> Floats:
    norms = column_norms(X)
    return np.asarray(np.linalg.lstsq(X / norms, y, rcond=None)[0] / norms)


def is_determined(X: NDArray[Any]) -> bool:
    """Tell whether least squares on X has one solution, with a row to spare."""
    rank = np.linalg.matrix_rank(X / column_norms(X), rtol=RANK_TOLERANCE) if len(X) else 0
    return bool(len(X) > X.shape[1] == rank)


def unit_covariance(X: Floats) -> Floats:
    """Return the inverse of X'X, or infinite variances if the parameters are not determined."""
    if not is_determined(X):
        return np.diag(np.full(X.shape[1], np.inf))
    norms = column_norms(X)
    root = np.linalg.inv(np.linalg.qr(X / norms, mode="r")) / norms[:, None]
    return np.asarray(root @ root.T)


def rank_one(M: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Return the column and row whose product is nearest to M, its columns weighted by size."""
    left, values, right = np.linalg.svd(M * sizes)
    return left[:, 0], values[0] * right[0] / sizes


def inverse_of_products(products: Floats, sizes: Floats | None = None) -> Floats:
    """Invert X'X. A faint ridge on `sizes`, by default its diagonal, makes repeats harmless."""
    scale = 1 / np.sqrt((products.diagonal() if sizes is None else sizes) + 1e-100)
    unit = products * scale * scale[:, None]
    unit.flat[:: len(unit) + 1] += RIDGE
    return np.asarray(np.linalg.inv(unit) * scale * scale[:, None])


def inverse_gram(X: Floats) -> Floats:
    return inverse_of_products(X.T @ X)


def nested_losses(table: Floats) -> Floats:
    """Return the last column's residual sum of squares on none of the others, on one, and so on."""
    last = np.asarray(np.linalg.qr(table, mode="r"))[:, -1] ** 2
    return np.cumsum(last[::-1])[::-1]


def covariance_axes(covariance: Floats) -> Floats:
    """Return rows g such that the covariance is the sum of g g'."""
    sizes = np.sqrt(abs(np.diag(covariance))) + 1e-150
    values, vectors = np.linalg.eigh(covariance / sizes / sizes[:, None])
    return np.asarray((vectors * np.sqrt(np.maximum(values, LEAST_EIGENVALUE))).T * sizes)
