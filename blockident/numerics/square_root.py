"""A covariance that is kept as L L', with L lower triangular, so that it cannot turn negative."""

import math

from blockident.numerics.kernel_types import Matrix
from blockident.numerics.ud_factor import NEGLIGIBLE
from blockident.numerics.vectors import dot


def triangularise(W: Matrix, L: Matrix) -> None:
    """Find the L for which L L' = W W', by the modified Gram-Schmidt method. It overwrites W."""
    for i in range(len(W)):
        square = dot(W[i], W[i])
        size = 0.0 if square <= NEGLIGIBLE else math.sqrt(square)
        scale = 0.0 if square <= NEGLIGIBLE else 1.0 / size
        L[i, i] = size
        for k in range(i + 1, len(W)):
            L[k, i], L[i, k] = dot(W[k], W[i]) * scale, 0.0
            share = L[k, i] * scale
            for j in range(W.shape[1]):
                W[k, j] -= share * W[i, j]


def read_square(L: Matrix, first: int, covariance: Matrix) -> None:
    """Give the part of L L' that begins at row and column `first`."""
    for i in range(len(covariance)):
        for j in range(len(covariance)):
            covariance[i, j] = dot(L[first + i], L[first + j])
