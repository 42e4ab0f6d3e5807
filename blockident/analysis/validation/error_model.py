"""A model of a model's error, from which the error in its step response is read.

The output error e = y - simulation is regressed on its own past and on that of u and y:

    A(q) e = B(q) u + G(q) y + constant + white noise

Each polynomial has three lags, and A and B also have low-pass filters with time constants of 3, 9,
27, ... samples, so that few terms reach far back. As an ARX model of high order, it holds in closed
loop and under coloured noise. The idea is from Ljung (1999), "Model validation and model error
modeling".
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from blockident.arrays import Floats

LAGS = 3
RATIO = 3  # between successive time constants
ROWS_PER_TERM = 2
FEW_MOVES = 10  # of an input, as in a step test
DITHER = 1e-4  # of the output's deviation: it keeps the regression well posed without noise
# The deviation of a weight that the data say nothing about. That of an input's lag is a jump.
PRIOR, JUMP_PRIOR = 3.0, 0.3
RIDGE = 1e-13
TRANSIENT_EVIDENCE = 5.0  # chi-square for each term
SLOW_EVIDENCE = 20.0  # chi-square, beyond 2 for each term. Drift makes chance values large
SIGNIFICANT = 3.0  # standard deviations
ERROR, OUTPUT, START = -3, -2, -1  # the sources of terms, besides the inputs 0, 1, ...


class Term(NamedTuple):
    """One regressor: a signal that is delayed and, if it has a time constant, filtered."""

    source: int
    lag: int
    time_constant: float = 0.0

    def of(self, x: Floats) -> Floats:
        """Apply it from rest, along the last axis."""
        from scipy.signal import lfilter  # scipy is slow to load

        moved = np.zeros(x.shape)
        moved[..., self.lag :] = x[..., : max(x.shape[-1] - self.lag, 0)]
        if not self.time_constant:
            return moved
        pole = np.exp(-1 / self.time_constant)
        return np.asarray(lfilter([1 - pole], [1, -pole], moved))


class Solution(NamedTuple):
    """The regression on some of the terms."""

    kept: Any
    weights: Floats
    covariance: Floats
    variance: float


def filled(x: Floats) -> Floats:
    """Fill each gap with the value before it, which gives nothing away about the next one."""
    known = np.isfinite(x)
    if known.all() or not known.any():
        return np.nan_to_num(x)
    return np.asarray(x[np.maximum.accumulate(np.where(known, np.arange(len(x)), known.argmax()))])


def convolved(a: Floats, b: Floats) -> Floats:
    """Convolve along the last axis, and keep as many samples as b has."""
    from scipy.fft import irfft, next_fast_len, rfft

    size = next_fast_len(a.shape[-1] + b.shape[-1], real=True)
    return np.asarray(irfft(rfft(a, size) * rfft(b, size), size)[..., : b.shape[-1]])


def time_constants(longest: float) -> list[float]:
    return [float(RATIO**k) for k in range(1, 12) if RATIO**k <= longest]


def _level_before(u: Floats, time_constant: float) -> float:
    """Guess an input's level before the record. A test of a few steps begins at rest."""
    is_busy = np.count_nonzero(np.diff(u)) > FEW_MOVES
    return float(u[: max(int(time_constant), 1)].mean() if is_busy else u[0])


class ErrorModel:
    """The regression for one output. The signals must be scaled to about unit size.

    u: the inputs, with a row for each.
    delays: the model's own delay from each input, at which B gets further lags.
    longest: the longest horizon that will be asked for.
    transient: the time constants of one that the record surely begins with, if there is one.
    """

    def __init__(
        self,
        u: Floats,
        y: Floats,
        error: Floats,
        delays: Sequence[int],
        longest: int,
        transient: Sequence[float],
    ) -> None:
        self.longest, self.has_transient = longest, bool(transient)
        self.terms = [
            Term(source, lag)
            for source, delay in [*enumerate(delays), (ERROR, 1), (OUTPUT, 1)]
            for lag in sorted({*range(1, LAGS + 1), *range(delay, delay + LAGS)})
        ]
        self.rows = np.isfinite(error)
        if not (self.rows.all() and np.isfinite(u).all()):
            gaps = np.isnan([*u, error, y, np.zeros(len(y))])
            whole = self.rows & (sum(term.of(gaps[term.source]) for term in self.terms) == 0)
            if whole.sum() > self.rows.sum() / 4:
                self.rows = whole
            else:  # as with a slow sensor, only the last error that was measured is of use
                self.terms = [t for t in self.terms if t.source >= 0 or t == Term(ERROR, 1)]
        slow = time_constants(min(longest, len(y) / 3))
        self.terms += [Term(j, 1, tau) for j in range(len(u)) for tau in slow]
        self.terms += [Term(START, 1, tau) for tau in transient or slow]
        # Slower filters of the error itself would find that any drift returns to its mean.
        self.terms += [Term(ERROR, 1, tau) for tau in slow if tau <= max(9, len(y) / 30)]
        self.sources, _, self.time_constants = np.array(self.terms).T
        self._solutions: dict[int, Solution] = {}

        dither = DITHER * np.random.default_rng(0).standard_normal(len(y))
        error, y = filled(error) + dither, filled(y) + dither
        # The filters start as if all had been steady. The terms of START are for when it had not.
        signals = [*map(filled, u), error - error[:10].mean(), y - y[0], np.eye(1, len(y))[0]]
        self.table = np.empty((len(self.terms) + 1, self.rows.sum()))
        for row, term in zip(self.table, self.terms, strict=False):
            x = signals[term.source]
            if term.source >= 0:
                x = x - _level_before(x, term.time_constant)
            row[:] = term.of(x * term.time_constant if term.source == START else x)[self.rows]
        self.table[-1] = error[self.rows]
        self.table -= self.table.sum(axis=1, keepdims=True) / max(self.rows.sum(), 1)
        self.products = self.table @ self.table.T
        self.kernels = np.array([term.of(np.eye(1, longest)[0]) for term in self.terms])

    def _solve(self, kept: Any) -> Solution:
        products, moments = self.products[np.ix_(kept, kept)], self.products[kept, -1]
        total, rows = self.products[-1, -1], self.table.shape[1]
        if rows < ROWS_PER_TERM * len(kept):
            return Solution(kept, 0 * moments, np.diag(np.full(len(kept), np.inf)), np.inf)
        is_jump = (self.sources[kept] >= 0) & (self.time_constants[kept] == 0)
        variance, spreads = DITHER**2, np.where(is_jump, JUMP_PRIOR, PRIOR)
        for _ in range(2):  # the prior's weight depends on the noise
            prior = variance / spreads**2 + RIDGE * np.diag(products)
            inverse = np.linalg.inv(products + np.diag(prior))
            weights = inverse @ moments
            weights += inverse @ (moments - products @ weights - prior * weights)  # for rounding
            left = total - weights @ (2 * moments - products @ weights)
            variance = max(left / (rows - len(kept) - 1), DITHER**2 / 2)
        return Solution(kept, weights, variance * inverse, variance)

    def solution(self, horizon: int) -> Solution:
        """Regress on the terms that act within the horizon, and on a transient if there is one."""
        within = self.time_constants <= horizon
        if (count := int(within.sum())) not in self._solutions:
            steady = self._solve(np.flatnonzero(within & (self.sources != START)))
            moving = self._solve(np.flatnonzero(within))
            needed = TRANSIENT_EVIDENCE * (count - len(steady.kept)) / max(self.table.shape[1], 1)
            is_moving = steady.variance > moving.variance * (1 + needed)
            self._solutions[count] = moving if is_moving or self.has_transient else steady
        return self._solutions[count]

    def p_value(self, horizon: int) -> float:
        """Return the chance that B and G would explain so much of a right model's error."""
        kept, _, _, variance = self.solution(horizon)
        noise = self._solve(kept[np.isin(self.sources[kept], [ERROR, START])])
        extra, spare = len(kept) - len(noise.kept), self.table.shape[1] - len(kept) - 1
        chi_square = noise.variance / variance * (spare + extra) - spare
        return float(chdtrc(extra, max(chi_square, 0))) if np.isfinite(variance) else 1.0

    def needs_slow_terms(self, beyond: float, horizon: int) -> bool:
        """Tell whether the inputs surely act through the time constants over `beyond`, if any."""
        kept, weights, covariance, variance = self.solution(horizon)
        slow = (self.sources[kept] >= 0) & (self.time_constants[kept] > beyond)
        if not (slow.any() and np.isfinite(variance)):
            return not slow.any()
        evidence = weights[slow] @ np.linalg.solve(covariance[np.ix_(slow, slow)], weights[slow])
        return bool(evidence > SLOW_EVIDENCE + 2 * slow.sum())

    def step_error(self, steps: Floats, unstable: Floats) -> tuple[float, float]:
        """Return the size of the error in the step responses and its deviation, in percent.

        steps: the model's response to each input, with a row for each, over the horizon.
        unstable: the polynomial that the output error was filtered by, to keep it bounded.
        """
        from scipy.signal import lfilter

        horizon = steps.shape[1]
        kept, weights, covariance, _ = self.solution(horizon)
        kernels, sources = self.kernels[kept, :horizon], self.sources[kept].astype(int)
        pulse = np.eye(1, horizon)[0]

        def polynomial(source: int) -> Floats:
            return np.asarray(weights[sources == source] @ kernels[sources == source])

        G = polynomial(OUTPUT)
        denominator = np.convolve(unstable, pulse - polynomial(ERROR))[:horizon] - G
        inverse = lfilter([1.0], denominator, pulse)
        squares, variance = 0.0, 0.0
        for j, step in enumerate(steps):
            miss = convolved(inverse, polynomial(j).cumsum() + convolved(G, step))
            signals = np.zeros((len(steps) - ERROR, horizon))
            signals[j], signals[OUTPUT] = 1.0, step + miss
            signals[ERROR] = np.convolve(unstable, miss)[:horizon]
            gradients = convolved(kernels, convolved(inverse, signals)[sources])
            squares += float(miss @ miss)
            variance += np.sum(gradients * (covariance @ gradients))
        size, deviation = 100 * np.sqrt(np.abs([squares, variance]) / np.sum(steps**2))
        return (float(size), float(deviation)) if np.isfinite(size + deviation) else (0.0, np.inf)

    def clearest_share(self, shapes: Floats) -> float:
        """Find the signal that shows most clearly in the error, and return its sure size there."""
        kept, weights, covariance, variance = self.solution(self.longest)
        if not np.isfinite(variance):
            return 0.0
        whitened = shapes.copy()
        for index, weight in zip(kept, weights, strict=True):
            if self.terms[index].source in (ERROR, OUTPUT):
                whitened -= weight * self.terms[index].of(shapes)
        whitened = whitened[:, self.rows] - whitened[:, self.rows].mean(axis=1, keepdims=True)
        moments = whitened @ self.table.T
        shared, energies = moments[:, kept], np.sum(whitened**2, axis=1)
        own = energies - np.sum(shared @ covariance * shared, axis=1) / variance
        own = np.maximum(own, 1e-6 * energies) + variance / PRIOR**2
        evidence = (moments[:, -1] - shared @ weights) ** 2 / (own * variance)  # chi-square
        best = evidence.argmax()
        square = max(0.0, evidence[best] - SIGNIFICANT**2) * variance / own[best]
        return float(np.sqrt(square) * shapes[best, self.rows].std())
