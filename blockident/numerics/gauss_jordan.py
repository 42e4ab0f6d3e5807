"""Gauss-Jordan elimination with partial pivoting, for small linear systems inside kernels."""

from blockident.numerics.kernel_types import Matrix, Threshold

# The smallest pivot, for a matrix whose entries are scaled to about 1.
SINGULAR = Threshold(1e-9, single=1e-5)


def solve_in_place(M: Matrix) -> bool:
    """Solve A x = b, given M = [A, b], and leave x in b's place. Return False if singular."""
    n = len(M)
    for j in range(n):
        pivot = j
        for i in range(j + 1, n):
            pivot = i if abs(M[i, j]) > abs(M[pivot, j]) else pivot
        if not abs(M[pivot, j]) > SINGULAR:
            return False
        size = M[pivot, j]
        for k in range(M.shape[1]):
            M[pivot, k], M[j, k] = M[j, k], M[pivot, k] / size
        for i in range(n):
            factor = M[i, j] if i != j else 0.0
            for k in range(M.shape[1]):
                M[i, k] -= factor * M[j, k]
    return True
