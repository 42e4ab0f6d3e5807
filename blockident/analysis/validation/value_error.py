"""The error of a model that has no step response: a regression, a time series or equations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockident.analysis.linalg import column_norms
from blockident.analysis.validation.error_model import LAGS, Term, filled, time_constants
from blockident.analysis.validation.grades import UNKNOWN, Measure, ResponseError
from blockident.analysis.validation.step_error import bends
from blockident.arrays import Floats
from blockident.structures.lags import complete_rows

MAX_VALUES = 1_000_000  # of the latest regressors
MAX_ROWS = 100_000
MAX_BENT = 10  # regressors, beyond which only the prediction is searched for a curve
WHITENING_ORDER = 4
TOLERATED = 2.5  # times the innovations that a filter expects
ROUNDING = 1e-9  # of the output


@dataclass(frozen=True, eq=False)
class ValueTest:
    """The regressors and the outputs of a record, and a model's errors in predicting those."""

    X: Floats
    y: Floats
    errors: Floats

    def shortest(self) -> int:
        return 10 * len(self.X.T)

    def error(self, output: int, first: int = 0) -> ResponseError:
        """Regress the errors on the regressors, the past predictions and curves in both."""
        since = max(first, len(self.y) - min(MAX_ROWS, MAX_VALUES // self.X.shape[1]))
        X, y, errors = self.X[since:], self.y[since:, output], self.errors[since:, output]
        known, predicted = complete_rows(X, errors), filled(y - errors)
        if known.sum() < 2 * (X.shape[1] + WHITENING_ORDER):
            return UNKNOWN._replace(first=first)
        level = abs(predicted).max()
        size = predicted.std() if predicted.std() > ROUNDING * level else level
        columns = [x - x.mean() for x in map(filled, X.T) if np.ptp(x)]
        linear = [np.ones(len(y)), *columns, *_past(predicted, 1)]
        bent = [predicted, *columns] if len(columns) <= MAX_BENT else [predicted]
        curved = [shape for x in bent for shape in bends(x) if shape.std() > ROUNDING]
        whitening = _whitening(np.array(linear), errors, known)
        straight, whole = (
            100 * np.array(_explained(np.array(terms), errors, known, whitening)) / size
            for terms in (linear, linear + curved)
        )
        if not np.isfinite(straight).all():
            return UNKNOWN._replace(first=first)
        added, chance = whole**2 - straight**2
        curvature = float(np.sqrt(np.fmax(0, added - 4 * abs(chance))))
        misfit, deviation = straight.tolist()
        return ResponseError(misfit, deviation, curvature, measure="values", first=first)


@dataclass(frozen=True, eq=False)
class SeriesTest:
    """A time series, and the errors of a model with so many parameters for each output."""

    y: Floats
    errors: Floats
    parameters: float
    is_scaled: bool = False  # so that a Kalman filter expects the errors to have the variance 1

    def shortest(self) -> int:
        return int(50 * self.parameters)

    def error(self, output: int, first: int = 0) -> ResponseError:
        """Find what the past predicts of the errors, in percent of the predictions' 95% band."""
        since = max(first, len(self.y) - MAX_ROWS)
        y, errors = self.y[since:], self.errors[since:]
        own, known = errors[:, output], complete_rows(errors)
        known[:LAGS] = False
        if not known.any():
            return UNKNOWN._replace(first=first)
        band = 2 * np.sqrt(np.mean(own[known] ** 2))
        band, excess = (max(band, 2), max(band - 2 * TOLERATED, 0)) if self.is_scaled else (band, 0)
        if not self.is_scaled and band <= ROUNDING * np.nanmax(abs(y[:, output])):
            return ResponseError(0.0, 0.0, measure="series", first=first)
        past = [row for e in np.nan_to_num(errors.T) for row in _past(e, LAGS)]
        past += [row for x in map(filled, y.T) for row in _past(x, LAGS)[:LAGS]]
        found, chance = _explained(np.array([np.ones(len(y)), *past]), own, known, np.ones(1))
        if not np.isfinite(found + chance):
            return UNKNOWN._replace(first=first)
        misfit = 100 * np.hypot(np.sqrt(max(0.0, found**2 - chance**2)) / band, excess / 4)
        deviation = 50 * np.sqrt(self.parameters / known.sum())  # that of a right model's estimate
        return ResponseError(float(misfit), float(deviation), measure="series", first=first)


@dataclass(frozen=True, eq=False)
class SimulationTest:
    """The inputs and outputs of a record, and the errors of simulating some equations on it.

    pieces: the rows that were each simulated from a state of their own.
    """

    u: Floats
    y: Floats
    errors: Floats
    pieces: list[slice]
    parameters: int
    measure: Measure

    def shortest(self) -> int:
        return len(self.y)

    def error(self, output: int, first: int = 0) -> ResponseError:
        """Find all of the error that is not white noise, in percent of the output's deviation."""
        y, errors = self.y[:, output], self.errors[:, output]
        known, has_inputs = np.isfinite(errors), np.isfinite(self.u).all(axis=1)
        if known.sum() < np.sum(np.isfinite(y) & has_inputs):  # as the simulation failed
            return ResponseError(100.0, 0.0, measure="simulation")
        if known.sum() < 2 * WHITENING_ORDER:
            return UNKNOWN
        e, simulated = errors[known], y - errors
        parts = [own[np.isfinite(own)] for own in (simulated[rows] for rows in self.pieces)]
        moves = np.concatenate([own - own.mean() for own in parts if len(own)])
        size = max(moves.std(), np.std(y[known]) * (len(parts) == 1) / 2) or abs(y[known]).max()
        noise = min(np.mean(np.diff(e) ** 2) / 2, np.mean(e**2))
        lasting = np.mean(e**2) - noise * (1 + 2 / np.sqrt(len(e)))
        # A missing term may leave errors that are white, as the inputs are, and yet follow those.
        X = np.column_stack([self.u, simulated])
        follows = ValueTest(X[known], y[known, None], e[:, None]).error(0)
        explained = np.nan_to_num(follows.lower) * simulated[known].std() / 100
        misfit = (
            100 * max(np.sqrt(max(lasting, 0.0)), min(explained, np.sqrt(np.mean(e**2)))) / size
        )
        deviation = 100 * np.sqrt(noise * self.parameters / len(e)) / size
        horizon = round(np.median([rows.stop - rows.start for rows in self.pieces]))
        return ResponseError(float(misfit), float(deviation), horizon=horizon, measure=self.measure)


def _past(x: Floats, lags: int) -> list[Floats]:
    """Return the first lags of a signal that moves, and its low-pass filters."""
    terms = [Term(0, lag) for lag in range(1, lags + 1)]
    terms += [Term(0, 1, tau) for tau in time_constants(min(len(x) / 30, 100))]
    return [term.of(x - x.mean()) for term in terms] if np.ptp(x) else []


def _regressed(terms: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Return the weights and their covariance. Terms that repeat others share a weight."""
    norms = column_norms(terms.T)
    scaled = terms / norms[:, None]
    values, vectors = np.linalg.eigh(scaled @ scaled.T)
    kept = values > 1e-12 * values.max(initial=0)
    root = vectors[:, kept] / np.sqrt(values[kept]) / norms[:, None]
    weights, spare = root @ (root.T @ (terms @ target)), len(target) - kept.sum()
    variance = np.sum((target - weights @ terms) ** 2) / spare if spare > kept.sum() else np.inf
    return weights, variance * root @ root.T


def _whitening(terms: Floats, errors: Floats, known: Any) -> Floats:
    """Fit an autoregression to what the terms leave, as coloured noise makes a fit less sure."""
    left = np.where(known, errors - _regressed(terms[:, known], errors[known])[0] @ terms, 0.0)
    past = np.array([Term(0, lag).of(left) for lag in range(1, WHITENING_ORDER + 1)])
    return np.append(1, -_regressed(past, left)[0])


def _explained(terms: Floats, errors: Floats, known: Any, D: Floats) -> tuple[float, float]:
    """Return the RMS of the part of the errors that the terms explain, and its deviation."""
    from scipy.signal import lfilter

    rows = np.convolve(known, np.ones(len(D)))[: len(known)] == len(D)
    if rows.sum() < known.sum() / 4:  # too many gaps
        rows, D = known, np.ones(1)
    weights, covariance = _regressed(
        lfilter(D, [1.0], terms)[:, rows], lfilter(D, [1.0], np.nan_to_num(errors))[rows]
    )
    products = terms[:, rows] @ terms[:, rows].T / rows.sum()
    size, deviation = np.sqrt(np.abs([weights @ products @ weights, np.sum(covariance * products)]))
    return float(size), float(deviation)
