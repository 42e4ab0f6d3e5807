"""Exact prediction errors on records with gaps, where the initial state is not known."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from blockident.arrays import Floats
from blockident.structures.lags import delayed, held_back, lagged, segments

MAX_TRANSIENT_LENGTH = 5000  # samples


def multiplied(polynomials: Iterable[Floats]) -> Floats:
    """Return the product of scalar polynomials."""
    return functools.reduce(np.convolve, polynomials, np.ones(1))


def forced_responses(
    u: Floats, B: Floats, F: Floats, delays: Sequence[int], at_rest: bool
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Filter u by B/F from rest, in each segment between gaps. B and F have a column per input.

    Yields the segment, the output, and columns that span what an initial state could add to it.
    A record that is `at_rest` begins in the steady state of its first inputs, with no free state.
    """
    from scipy.signal import lfilter  # scipy is slow to load, and blocks import this package

    # With the delays moved from B to u, a dead time needs no state.
    shift = held_back if at_rest else delayed
    inputs = [shift(x, nk) for x, nk in zip(u.T, delays, strict=True)]
    length = max(len(B) - min(delays, default=0), 1)
    numerators = [
        np.append(b[nk:], np.zeros(length))[:length] for b, nk in zip(B.T, delays, strict=True)
    ]
    states = max(length, len(F)) - 1 + (len(F) - 1) * (len(F.T) - 1)
    pulses = np.eye(min(len(u), MAX_TRANSIENT_LENGTH), states)
    transients = lfilter([1.0], multiplied(F.T), pulses, axis=0) if states else pulses
    for part in segments(np.isfinite(sum(inputs, np.zeros(len(u)))), 2 * states):
        rests, output = at_rest and part.start == 0, np.zeros(part.stop - part.start)
        for b, f, x in zip(numerators, F.T, inputs, strict=True):
            level = x[0] if rests else 0.0
            output += lfilter(b, f, x[part] - level) + (level and level * b.sum() / f.sum())
        yield part, output, transients[: len(output), : 0 if rests else None]


def best_transient(transients: Floats, errors: Floats) -> Floats:
    """Return the weights of the transients that explain most of the errors."""
    return np.asarray(np.linalg.lstsq(transients, errors, rcond=1e-10)[0])


def innovations(
    v: Floats, responses: Iterable[tuple[slice, Floats, Floats]], C: Floats, D: Floats
) -> tuple[Floats, float]:
    """Solve v = B/F u + C/D e for e, given the `forced_responses` of B/F.

    The state of B/F is fitted in each segment, and C is divided out exactly, whatever the gaps.
    The likelihood is that of the errors times the factor that is also returned.
    """
    from scipy.linalg.lapack import dtbtrs

    errors, log_determinant = np.full(len(v), np.nan), 0.0
    for part, output, transients in responses:
        w = moving_sum(D, v[part] - output)
        ticks = np.flatnonzero(np.isfinite(w))
        e, basis = w[ticks], moving_sum(D, transients)[ticks[ticks < len(transients)]]
        if len(C) > 1 and len(ticks):
            L = _covariance_factor(C, ticks)
            e = dtbtrs(L, e, uplo="L")[0]
            log_determinant += np.log(L[0]).sum()
            basis = dtbtrs(L[:, : len(basis)], basis, uplo="L")[0] if basis.size else basis
        if basis.size:
            e[: len(basis)] -= basis @ best_transient(basis, e[: len(basis)])
        errors[part.start + ticks] = e
    return errors, float(np.exp(log_determinant / max(np.isfinite(errors).sum(), 1)))


def moving_sum(polynomial: Floats, x: Floats) -> Floats:
    """Filter x by a monic polynomial. The sum is missing wherever one of its terms is."""
    if len(polynomial) == 1:
        return x
    return np.asarray(np.einsum("l,kl...->k...", polynomial, lagged(x, range(len(polynomial)))))


def _covariance_factor(C: Floats, ticks: Any) -> Floats:
    """Return the banded Cholesky factor of the covariance of C(q) e at these ticks."""
    from scipy.linalg import cholesky_banded

    covariances = np.append(np.correlate(C, C, "full")[len(C) - 1 :], 0.0)
    bands = np.zeros((len(C), len(ticks)))
    for band in range(min(len(C), len(ticks))):
        distances = ticks[band:] - ticks[: len(ticks) - band]
        bands[band, : len(distances)] = covariances[np.minimum(distances, len(C))]
    bands[0] *= 1 + 1e-12
    return np.asarray(cholesky_banded(bands, lower=True, check_finite=False))
