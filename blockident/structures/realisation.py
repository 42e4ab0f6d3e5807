"""State-space matrices for polynomials, and for zeros and poles, that lose none of their digits."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from blockident.arrays import Floats
from blockident.errors import refuse
from blockident.numerics.canonical_form import realise, realised_shapes

CONJUGATE = 1e-12  # of their size: two roots so near to each other's mirror image are a pair
MAX_MULTIPLIED = 12  # poles; more could take the states beyond the limit of divergence
MAX_CANCELLED = 1e4  # how much smaller than its terms a denominator may come out
MAX_STATES = 12_000

Matrices4 = tuple[Floats, Floats, Floats, Floats]
Roots = NDArray[np.complex128]


def observer_form(denominator: Floats, numerator: Floats) -> Matrices4:
    """Realise a monic denominator and a numerator[lag, output, input], both from lag 0."""
    shapes = realised_shapes(max(len(denominator), len(numerator)), *numerator.shape[1:])
    A, B, C, D = map(np.zeros, shapes.values())
    realise(denominator.ravel(), numerator.ravel(), A, B, C, D)
    return A, B, C, D


def by_lag(numerator: Floats, denominator: Floats) -> tuple[Floats, Floats]:
    """Turn a ratio in descending powers into two equally long polynomials, the second monic."""
    num, den = (np.trim_zeros(np.ravel(p), "f") for p in (numerator, denominator))
    if not len(den):
        raise refuse("denominator", "must not be zero.")
    _check_proper(len(num) - 1, len(den) - 1)
    with np.errstate(over="ignore"):
        num, den = np.pad(num, (len(den) - len(num), 0)) / den[0], den / den[0]
    if not np.isfinite([num, den]).all():
        problem = "the coefficients overflow when they are divided by its first."
        raise refuse("denominator", f"{problem} Choose other units.")
    return num, den


def _check_proper(zeros: int, poles: int) -> None:
    if zeros > poles:
        problem = f"its degree is {poles} and the numerator's is {zeros}, so the system is improper"
        raise refuse("denominator", f"{problem} and cannot be simulated. Add fast poles to it.")


def static(D: Floats) -> Matrices4:
    return np.zeros((0, 0)), np.zeros((0, D.shape[1])), np.zeros((len(D), 0)), D


def dual(system: Matrices4) -> Matrices4:
    """Return the system whose transfer matrix is the transpose."""
    A, B, C, D = system
    return A.T, C.T, B.T, D.T


def stacked(systems: Sequence[Matrices4]) -> Matrices4:
    """Feed one input to all the systems, and put their outputs one under another."""
    from scipy.linalg import block_diag

    As, Bs, Cs, Ds = zip(*systems, strict=True)
    return block_diag(*As), np.vstack(Bs), block_diag(*Cs), np.vstack(Ds)


def summed(systems: Sequence[Matrices4]) -> Matrices4:
    """Give each system inputs of its own, and add their outputs."""
    return dual(stacked([dual(system) for system in systems]))


def series(first: Matrices4, second: Matrices4) -> Matrices4:
    (A1, B1, C1, D1), (A2, B2, C2, D2) = first, second
    A = np.block([[A1, np.zeros((len(A1), len(A2)))], [B2 @ C1, A2]])
    return A, np.vstack([B1, B2 @ D1]), np.hstack([D2 @ C1, C2]), D2 @ D1


def check_state_count(count: int) -> None:
    """Refuse matrices that would fill the memory, as a long dead time needs a state a sample."""
    if count > MAX_STATES:
        problem = f"this model needs {count:,} states, and matrices are made for {MAX_STATES:,}."
        raise refuse("", f"{problem} Use to_continuous(), or a longer sample time.")


def factored_form(A: Floats, F: Floats, B: Floats) -> Matrices4:
    """Realise A(q) y = B(q)/F(q) u, in lists of matrices, as an observer form for F and one for A.

    The product of A and F would not hold poles that each of them holds.
    """
    check_state_count(len(B) - 1)
    if len(A) == 1 or len(F) == 1:
        return observer_form(max(A, F, key=len), B)
    # By long division, B/F is a quotient of A's length and a remainder that comes after it.
    inner, remainder, output, direct = observer_form(F, B)
    quotient = [direct]
    for _ in A[1:]:
        quotient.append(output @ remainder)
        remainder = inner @ remainder
    outer, entry, C, D = observer_form(A, np.array(quotient))
    n, m = len(outer), len(D)
    kept = max(len(F) - 1, len(B) - len(A)) * m
    whole = np.eye(n + kept, k=m)
    whole[:n, :n], whole[n:, n:] = outer, inner[:kept, :kept]
    return whole, np.vstack([entry, remainder[:kept]]), np.pad(C, [(0, 0), (0, kept)]), D


def transfer_matrix_form(entries: Sequence[Sequence[tuple[Floats, Floats]]]) -> Matrices4:
    """Realise a numerator and a denominator for each output and input, in descending powers.

    Entries with one denominator share their states, along columns or else along rows, whichever
    takes fewer. For one input that gives the controller canonical form, as scipy does.
    """
    rows = [[by_lag(*entry) for entry in row] for row in entries]
    by_column = summed([dual(_row_form(column)) for column in zip(*rows, strict=True)])
    by_row = stacked([_row_form(row) for row in rows])
    return min(by_column, by_row, key=lambda system: len(system[0]))


def _row_form(row: Sequence[tuple[Floats, Floats]]) -> Matrices4:
    numerators: dict[tuple[float, ...], Floats] = {}
    for j, (num, den) in enumerate(row):
        numerators.setdefault(tuple(den), np.zeros((len(den), 1, len(row))))[:, 0, j] = num
    parts = [
        observer_form(np.array(den), num) if len(den) > 1 else static(num[0])
        for den, num in numerators.items()
    ]
    return series(stacked(parts), static(np.ones((1, len(parts)))))


def zero_pole_form(zeros: Roots, poles: Roots, gain: float, continuous: bool) -> Matrices4:
    """Realise zeros and poles as sections in series or, where that suits, in the controller form.

    Sections hold poles that crowd together, and a polynomial does better on those decades apart.
    """
    _check_proper(len(zeros), len(poles))
    tops, bottoms = _real_factors("zeros", zeros), _real_factors("poles", poles)
    if not len(poles) or (continuous and _survive_multiplying(poles)):
        num, den = (np.poly(roots).real for roots in (zeros, poles))
        return transfer_matrix_form([[(gain * num, np.asarray(den, dtype=float))]])
    return _cascade(tops, bottoms, gain)


def _survive_multiplying(poles: Roots) -> bool:
    frequencies = abs(poles[poles != 0])[:, None]
    left = (abs(1j * frequencies - poles) / (frequencies + abs(poles))).prod(axis=1)
    return len(poles) <= MAX_MULTIPLIED and bool((left * MAX_CANCELLED > 1).all())


def _cascade(tops: list[Roots], bottoms: list[Roots], gain: float) -> Matrices4:
    """Make a section for each factor of the denominator, with the zeros that lie nearest."""
    from scipy.optimize import linear_sum_assignment

    distances = np.full((len(tops), len(bottoms)), np.inf)
    for (i, top), (j, bottom) in itertools.product(enumerate(tops), enumerate(bottoms)):
        if len(top) <= len(bottom):
            distances[i, j] = np.log(abs(top[0] - bottom[0]) + np.finfo(float).tiny)
    partners = {int(j): tops[i] for i, j in zip(*linear_sum_assignment(distances), strict=True)}
    # The gain is shared out, so that no state is vast or tiny beside the signals.
    order, no_zeros = sum(map(len, bottoms)), np.zeros(0, dtype=complex)
    sections = (
        _section(partners.get(j, no_zeros), bottom, abs(gain) ** (len(bottom) / order))
        for j, bottom in enumerate(bottoms)
    )
    return functools.reduce(series, sections, static(np.sign([[gain]])))


def _real_factors(name: str, roots: Roots) -> list[Roots]:
    """Group the roots into conjugate pairs, and then the real ones two by two."""
    is_real = abs(roots.imag) <= CONJUGATE * abs(roots)
    factors, unpaired = [], list(roots[~is_real])
    while unpaired:
        root = unpaired.pop()
        misses = abs(np.conj(unpaired) - root)
        if misses.min(initial=np.inf) > CONJUGATE * abs(root):
            raise refuse(name, f"{root:g} has no conjugate, and signals are real. Add it.")
        factors.append(np.array([root, unpaired.pop(misses.argmin())]))
    real = np.array(sorted(roots[is_real].real, key=abs), dtype=complex)
    return factors + [real[i : i + 2] for i in range(0, len(real), 2)]


def _section(zeros: Roots, poles: Roots, gain: float) -> Matrices4:
    """Realise one or two poles on the diagonal, as even a quadratic would blur those near 1."""
    n = len(poles)
    A = np.diag(poles.real) + np.eye(n, k=-1) - poles[0].imag ** 2 * np.eye(n, k=1)
    C = np.eye(n, dtype=complex)[-1:]
    for zero in zeros:
        C = C @ (A - zero * np.eye(n))
    return A, gain * np.eye(n, 1), C.real, np.array([[gain if len(zeros) == n else 0.0]])
