"""Filtering records that have gaps, from initial conditions that are not known."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.signal import lfilter

from blockident.blocks.parameters import Floats

LONGEST_TRANSIENT = 5000  # samples


def stretches(whole: Any, shortest: int) -> list[slice]:
    """The runs of true values that are longer than `shortest`."""
    edges = np.flatnonzero(np.diff(whole, prepend=False, append=False)).reshape(-1, 2)
    return [slice(start, stop) for start, stop in edges.tolist() if stop - start > shortest]


def product(polynomials: Iterable[Floats]) -> Floats:
    total = np.ones(1)
    for polynomial in polynomials:
        total = np.convolve(total, polynomial)
    return total


def stabilised(polynomial: Floats) -> Floats:
    """With each root outside the unit circle reflected into it."""
    roots = np.roots(polynomial) if np.isfinite(polynomial).all() else np.zeros(len(polynomial) - 1)
    if np.isfinite(polynomial).all() and (abs(roots) <= 1).all():
        return polynomial
    return np.asarray(np.poly(roots / np.maximum(abs(roots), 1) ** 2).real)


def free_responses(denominator: Floats, count: int, length: int) -> Floats:
    """What `count` initial values can add to the output of a filter with this denominator."""
    pulses = np.eye(min(length, LONGEST_TRANSIENT), count)
    return np.asarray(lfilter([1.0], denominator, pulses, axis=0)) if count else pulses


def remove_transient(errors: Floats, responses: Floats) -> None:
    """Take out, in place, the mix of the responses that best explains the errors."""
    head = errors[: len(responses)]
    present, responses = np.isfinite(head), responses[: len(head)]
    if responses.shape[1]:
        head -= responses @ np.linalg.lstsq(responses[present], head[present], rcond=1e-10)[0]


def linear_errors(
    u: Floats, y: Floats, A: Floats, B: Floats, C: Floats, D: Floats, F: Floats, constant: float
) -> Floats:
    """e of A y = B/F u + constant + C/D e, for one output. B and F have a column per input.

    Each stretch between gaps has its own initial values. Stretches too short for that give NaN.
    """
    poles, order = product(F.T), len(F) - 1
    count = len(D) - 1 + max(len(A) - 1, len(C) - 1, len(B) - 1, order) + order * (F.shape[1] - 1)
    needs_y = len(A) + len(C) + len(D) > 3
    whole = np.isfinite(u).all(axis=1) & (np.isfinite(y) | (not needs_y))
    responses, errors = (
        free_responses(np.convolve(C, poles), count, len(y)),
        np.full(len(y), np.nan),
    )
    for part in stretches(whole, 2 * count):
        driven = sum(lfilter(b, f, x[part]) for b, f, x in zip(B.T, F.T, u.T, strict=True))
        if needs_y:
            errors[part] = lfilter(D, C, lfilter(A, [1.0], y[part]) - driven - constant)
        else:
            errors[part] = y[part] - driven - constant
        remove_transient(errors[part], responses)
    return errors
