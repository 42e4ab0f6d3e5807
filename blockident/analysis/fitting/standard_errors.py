"""Standard errors of a fit that hold under coloured, uneven and heavy-tailed noise.

With Psi the gradients of the predictions and n the noise, the estimate misses by P Psi' n, where
P = inverse(Psi' Psi). An autoregression D(q) n = v makes that a sum of uncorrelated terms:

    miss = P sum(zeta v),  with zeta = Psi / D, filtered backwards in time
    cov(miss) = P sum(v^2 zeta zeta') P

This is the sandwich of White (1980), "A Heteroskedasticity-Consistent Covariance Matrix Estimator
and a Direct Test for Heteroskedasticity", after prewhitening. slow_noise.py adds what D misses.
Rows with a gap are left out, as if the others were consecutive.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from blockident.analysis.linalg import LEAST_EIGENVALUE, covariance_axes
from blockident.arrays import Floats
from blockident.numerics.slow_noise import slow_gain, slow_pole

MAX_ORDER = 24
ROWS_PER_LAG = 8  # at least
FEW_RESIDUALS = 20  # fewer say nothing of their colour
PASSES, SHORT_RECORD = 4, 20_000  # a longer record hides too little of its noise to need passes
STEP, LEAST_STEP = 1e-4, 1e-9  # of a standard error, and of the length of y
LEAST_EFFECT = 1e-4  # of what the covariance leads one to expect
POOLED_LEVERAGE = 0.2  # at this, a row's own residual and the mean count equally for its variance


class Autoregression(NamedTuple):
    D: Floats
    variance: float  # of v


def robust_axes(
    errors: Callable[[Floats], Floats], theta: Floats, covariance: Floats, noise: float, size: float
) -> Floats:
    """Return rows g such that the estimate's covariance is the sum of g g'.

    They leave out the parameters whose variance in `covariance` is infinite.

    errors: the one-step errors for a theta, with NaN where there is none.
    covariance: that of theta under white noise of variance 1.
    noise: the variance of the errors.
    size: the length of the vector y, which sets what rounding can hide.
    """
    unit = abs(np.diag(covariance))
    known = np.flatnonzero(np.isfinite(unit) & (unit > 0))
    axes = np.zeros((len(known), len(theta)))
    axes[:, known] = covariance_axes(covariance[np.ix_(known, known)])
    with np.errstate(all="ignore"):
        white, residuals = axes * np.sqrt(np.nan_to_num(noise, posinf=0)), errors(theta)
        rows = np.isfinite(residuals)
        if not (len(known) and 0 < noise < np.inf and rows.sum() >= len(known) + FEW_RESIDUALS):
            return np.asarray(white)
        # Steps along the axes of the covariance are alike in their effect, whatever the units.
        step = max(STEP * np.sqrt(noise), LEAST_STEP * size)
        changes = [(errors(theta - step * x) - errors(theta + step * x))[rows] for x in axes]
        gradients = np.array(changes) / (2 * step)
    if not np.isfinite(gradients).all():
        return np.asarray(white)
    # Around gaps, the likelihood also counts the errors' scale. Take that part out.
    residuals = residuals[rows]
    gradients -= np.outer(gradients @ residuals / (residuals @ residuals or 1.0), residuals)
    effects, turns = np.linalg.eigh(gradients @ gradients.T)
    seen = effects > LEAST_EFFECT
    # What the data do not settle of an axis, a prior does. That part keeps its own variance.
    shares, middle = np.sqrt(effects[seen].clip(max=1)), np.diag(noise * (1 - effects.clip(0, 1)))
    unit_gradients = turns.T[seen] / np.sqrt(effects[seen, None]) @ gradients
    middle[np.ix_(seen, seen)] += shares * sandwich(unit_gradients, residuals) * shares[:, None]
    return np.asarray(covariance_axes(middle) @ turns.T @ axes)


def sandwich(gradients: Floats, residuals: Floats) -> Floats:
    """Return the covariance of gradients @ noise, for gradients that are orthonormal rows."""
    noise, (D, variance) = _noise_behind(gradients, residuals)
    order, leverage = len(D) - 1, np.sum(gradients**2, axis=0)
    # A row that the fit rests on has a small residual whatever its noise, so the mean stands in.
    share = POOLED_LEVERAGE / (POOLED_LEVERAGE + leverage)
    share[:order] = 0
    v = lfilter(D, [1], noise)
    squares = v**2
    squares *= variance / max(squares[order:].mean(), np.finfo(float).tiny)
    # The noise was under way before the first row too.
    before = min(len(noise), SHORT_RECORD)
    weights = np.append(np.full(before, variance), share * squares + (1 - share) * variance)
    zeta = lfilter([1], D, np.pad(gradients, [(0, 0), (before, 0)])[:, ::-1])  # newest first
    slow = lfilter(*_slow_part(v[order:]), zeta)
    return np.asarray((zeta * weights[::-1]) @ zeta.T + variance * slow @ slow.T)


def _slow_part(v: Floats) -> tuple[list[float], list[float]]:
    """Return the filter that makes, from white noise, the slow part that v still has."""
    pole, energy = slow_pole(len(v)), float(v @ v)
    average = lfilter([1], [1, -pole], v)
    gain = slow_gain(float(average @ average) * (1 - pole * pole) / energy) if energy else 0.0
    return [gain * (1 - pole)], [1, -pole]


def _noise_behind(gradients: Floats, residuals: Floats) -> tuple[Floats, Autoregression]:
    """Estimate the noise and its model, of which the fit has taken up the slow part.

    This is restricted maximum likelihood by the EM algorithm: generalised least squares finds the
    likeliest noise, and the model is then fitted to that together with its uncertainty.
    """
    noise, model = residuals, burg(residuals[None])
    for _ in range(PASSES if len(residuals) <= SHORT_RECORD else 0):
        order = len(model.D) - 1
        X, y = (lfilter(model.D, [1], x)[..., order:] for x in (gradients, residuals))
        # What the fit did to each direction is no more than its error bar, taken as a prior.
        limit = len(residuals) * np.mean(residuals**2) + np.finfo(float).tiny
        values, vectors = np.linalg.eigh(X @ X.T + model.variance / limit * np.eye(len(X)))
        root = vectors.T / np.sqrt(np.maximum(values, LEAST_EIGENVALUE))[:, None]
        noise = residuals - (root @ X @ y) @ root @ gradients
        model = burg(np.vstack([noise, np.sqrt(model.variance) * root @ gradients]))
    return noise, model


def burg(series: Floats) -> Autoregression:
    """Fit an autoregression by Burg's method to the sum of the rows' spectra.

    The order is the one with the least of Akaike's criterion.
    """
    rows, forward, backward = series.shape[1], series, series
    models = [Autoregression(np.ones(1), float(np.vdot(series, series)) / rows)]
    for _ in range(min(MAX_ORDER, rows // ROWS_PER_LAG)):
        f, b = forward[:, 1:], backward[:, :-1]
        energy, limit = np.sum(f * f + b * b), 1 - 1 / rows
        k = np.clip(2 * np.sum(f * b) / energy, -limit, limit) if energy > 0 else 0.0
        forward, backward, D = f - k * b, b - k * f, np.append(models[-1].D, 0)
        models.append(Autoregression(D - k * D[::-1], models[-1].variance * (1 - k * k)))
    return min(models, key=lambda model: model.variance * np.exp(2 * len(model.D) / rows))
