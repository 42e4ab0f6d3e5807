"""The error in a dynamic model's step response, and the horizon over which to judge that."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.analysis.feedback import in_feedback
from blockident.analysis.models.model import Model
from blockident.analysis.records import most_excited_window
from blockident.analysis.validation.error_model import RATIO, ErrorModel, convolved, filled
from blockident.analysis.validation.grades import FAIR, GOOD, UNKNOWN, Measure, ResponseError
from blockident.arrays import Floats
from blockident.structures.lags import complete_rows

MAX_ROWS, MAX_VALUES = 100_000, 400_000  # of the record, and of its inputs
MIN_HORIZON, USUAL_HORIZON, MAX_HORIZON = 10, 1000, 10_000  # samples
RECORD = 3  # horizons that a record must hold
SETTLED = 0.05  # of the step response's largest value
QUIET = 0.3  # times the whole simulation's deviation
MASKED = 1.5  # times the error of the model's own simulation
MOVING = 2.0  # times the errors' deviation
MAX_GROWTH = 3.0  # time constants of an unstable mode


@dataclass(frozen=True, eq=False)
class StepTest:
    """A linear model, or a linear approximation, and a record with its simulation."""

    model: Any  # a Model, or a stable StateSpaceModel
    u: Floats
    y: Floats
    simulated: Floats
    linear: bool = True
    has_past: bool = False  # the simulation began before these rows

    @cached_property
    def poles(self) -> NDArray[np.complex128]:
        model = self.model
        if isinstance(model, Model):
            model = replace(model, B=model.B[:1])  # a long delay would only add zeros
        poles = model.poles()
        return np.asarray(poles[abs(poles) > 1e-9])

    @cached_property
    def growth(self) -> float:
        """The rate of the slowest mode, which is negative for a stable model."""
        return float(np.log(abs(self.poles).max(initial=1e-9)))

    @property
    def is_endless(self) -> bool:
        """Whether the step response runs on beyond what the record can test, as a ramp does."""
        return self.growth * min(len(self.y) / RECORD, USUAL_HORIZON) > -1

    @cached_property
    def unstable(self) -> Floats:
        """The polynomial of the unstable poles."""
        return np.atleast_1d(np.poly(self.poles[abs(self.poles) > 1]).real)

    @cached_property
    def steps(self) -> Floats:
        """The step responses, as [output, input, sample], for as long as the record can test."""
        length = min(len(self.y), MAX_HORIZON)
        if self.growth > 0:
            length = min(length, len(self.model.B) + int(MAX_GROWTH / self.growth) + 2)
        steps = self.model.step_response(max(length, 2))
        return np.moveaxis(np.reshape(steps, (len(steps), self.y.shape[1], -1)), 0, -1)

    @cached_property
    def errors(self) -> Floats:
        """The output errors, filtered by `unstable` without ever running the unstable modes."""
        from scipy.signal import lfilter

        if self.growth <= 0:
            return self.y - self.simulated
        stable = np.atleast_1d(np.poly(self.poles[abs(self.poles) <= 1]).real)
        A = np.convolve(stable, self.unstable)
        pulses = self.model.impulse_response(len(A) + len(self.model.B))
        B = lfilter(A, [1.0], pulses.reshape(len(pulses), self.y.shape[1], -1), axis=0)
        errors = np.empty(self.y.shape)
        for i, y in enumerate(self.y.T):
            b = np.where(abs(B[:, i]) > 1e-12 * abs(B[:, i]).max(axis=0), B[:, i], 0)
            paths = (_moving_sum(own, u) for own, u in zip(b.T, self.u.T, strict=True))
            misses = _moving_sum(A, y) - sum(paths)
            known = np.isfinite(misses)
            centred = np.where(known, misses - (misses[known].mean() if known.any() else 0), 0)
            errors[:, i] = np.where(known, lfilter([1.0], stable, centred), np.nan)
        return errors

    def shortest(self) -> int:
        """Count the rows that it takes to test the whole response."""
        scaled = self.steps * np.nan_to_num(np.nanstd(self.u, axis=0))[:, None]
        return 0 if self.is_endless else 2 * max(map(_settling_time, scaled))

    def error(self, output: int, first: int = 0, horizon: int | None = None) -> ResponseError:
        """Judge one output on the rows from `first` on, over the horizon that suits them."""
        window = most_excited_window(self.u[first:], min(MAX_ROWS, MAX_VALUES // self.u.shape[1]))
        u, y, errors = (x[first:][window] for x in (self.u, self.y, self.errors))
        y, errors = y[:, output], errors[:, output]
        whole = complete_rows(u, errors)
        if whole.sum() < MIN_HORIZON:
            return UNKNOWN._replace(first=first)
        # Each input makes a step of its own standard deviation, so that units cancel.
        sizes = u[whole].std(axis=0) * (np.ptp(u[whole], axis=0) > 0)
        moving = sizes > 0
        steps = self.steps[output, moving, : len(y)] * sizes[moving, None]
        u = (u[:, moving] - u[whole][:, moving].mean(axis=0)) / sizes[moving]
        if not (steps.any() and np.isfinite(steps).all()):
            return UNKNOWN._replace(first=first)
        moves = np.array([filled(x) - filled(x)[0] for x in u.T])
        from_rest = convolved(np.diff(steps, prepend=0), moves).sum(axis=0)
        own_size = errors[whole].std()
        has_start = self.linear and self.growth < 0 and not (self.has_past or first or window.start)
        settled = min(_settling_time(steps), len(y) // RECORD)
        # An initial state that is fitted could stand in for a response that is over so early.
        is_early = has_start and all(
            x[settled:].std() < QUIET * x.std() for x in (from_rest, filled(y - errors))
        )
        is_under_way = is_early and _moves_before(from_rest, y, own_size)
        if is_early and not is_under_way:
            errors = np.where(whole, y - from_rest, np.nan)
        elif not self.linear:  # the slope at the mean may be far less than the plant's usual one
            steps *= max(1.0, np.std((y - errors)[whole]) / from_rest.std())
        is_masked = bool(errors[whole].std() > MASKED * own_size)
        scale = np.std(y[whole]) or abs(steps).max()
        y, errors, steps = (y - y[whole].mean()) / scale, errors / scale, steps / scale
        longest = min(steps.shape[1], max(_settling_time(steps), USUAL_HORIZON))
        transient = (-1 / np.log(abs(self.poles))).tolist() if is_under_way else []
        fitted = ErrorModel(u.T, y, errors, _delays(steps), longest, transient)
        if horizon:
            found = _over(fitted, steps, self.unstable, min(horizon, longest))
        else:
            found = self._judged(fitted, u, y, errors, steps)
        return found._replace(first=first, is_masked=is_masked)

    def _judged(
        self, fitted: ErrorModel, u: Floats, y: Floats, errors: Floats, steps: Floats
    ) -> ResponseError:
        settling, delay, longest = _settling_time(steps), max(_delays(steps)), fitted.longest
        curvature = 0.0 if self.growth > 0 else _curvature(fitted, u, y - errors, steps)

        def judged(horizon: int, measure: Measure) -> ResponseError:
            horizon = min(horizon, longest, delay + (len(y) - delay) // RECORD)
            found = _worst(fitted, steps[:, :longest], self.unstable, horizon)
            return found._replace(curvature=curvature, measure=measure)

        def predicted(measure: Measure) -> ResponseError:
            """Judge over the time in which the signals move, which is all that they can show."""
            quickest = min(_correlation_time(x) for x in [*u.T, y])
            return judged(delay + 3 * max(quickest, 1), measure)

        if self.growth * len(y) > MAX_GROWTH:
            return predicted("unstable")
        found = judged(settling, "integrating" if self.growth * len(y) > -1 else "step")
        merely_unsure = found.grade == "fair" and self.is_endless and not found.significant
        if found.grade != "inconclusive" and not merely_unsure:
            return found
        if self.is_endless:
            nearer = predicted("integrating")
        elif in_feedback(u, y):
            nearer = predicted("closed loop")._replace(open_ended=True)
        else:
            return found
        decides = nearer.grade == "poor" or nearer.upper < min(FAIR, found.upper)
        return nearer if decides else found


def _moves_before(response: Floats, y: Floats, noise: float) -> bool:
    """Tell whether the output moves before its response begins, so that it was not at rest."""
    onset = int(np.argmax(abs(response) > 1e-9 * abs(response).max()))
    return bool(filled(y)[: onset or 1].std() > MOVING * noise)


def _delays(steps: Floats) -> list[int]:
    return [int((step != 0).argmax()) if step.any() else 1 for step in steps]


def _over(fitted: ErrorModel, steps: Floats, unstable: Floats, horizon: int) -> ResponseError:
    found = fitted.step_error(steps[:, :horizon], unstable)
    return ResponseError(*found, p_value=fitted.p_value(horizon), horizon=horizon)


def _worst(fitted: ErrorModel, steps: Floats, unstable: Floats, shortest: int) -> ResponseError:
    """Judge over one horizon, and over each longer one in which the data show a clear error.

    Without that condition, a right model would fail for a slow mode that nothing points to.
    """
    worst, horizon, longest = _over(fitted, steps, unstable, shortest), shortest, steps.shape[1]
    while horizon < longest:
        horizon = horizon * RATIO if 1.5 * horizon * RATIO < longest else longest
        longer = _over(fitted, steps, unstable, horizon)
        if longer.misfit < 2 * longer.deviation or longer.upper <= worst.upper:
            continue
        if longer.sure_misfit and fitted.needs_slow_terms(shortest / RATIO, horizon):
            worst = longer
        elif longer.misfit > GOOD:
            worst = worst._replace(open_ended=True)
    return worst


def _settling_time(steps: Floats) -> int:
    away = abs(steps - steps[:, -1:]).max(axis=0) > SETTLED * abs(steps).max()
    return max(MIN_HORIZON, int(1.2 * np.flatnonzero(away).max(initial=0)))


def _correlation_time(x: Floats) -> int:
    """Find the first lag at which a signal's autocorrelation is below 1/e."""
    x = np.nan_to_num(x)
    products = convolved(x, x[::-1])[::-1]
    return int(np.argmax(products < products[0] / np.e))


def _moving_sum(polynomial: Floats, x: Floats) -> Floats:
    """Filter x by a polynomial. The sum is missing wherever one of its terms is."""
    padded = np.append(np.full(len(polynomial), np.nan), x)
    terms = (c * padded[len(polynomial) - k :][: len(x)] for k, c in enumerate(polynomial) if c)
    return np.asarray(sum(terms, np.zeros(len(x))))


def bends(x: Floats) -> Floats:
    """Return the square and the cube of a signal, each less the line that is nearest to it."""
    x = (x - x.mean()) / (x.std() or 1.0)
    powers = np.array([x * x - 1, x * x * x - np.mean(x * x * x)])
    return np.asarray((powers - np.outer(powers @ x / len(x), x)) * x.any())


def _curvature(fitted: ErrorModel, u: Floats, simulated: Floats, steps: Floats) -> float:
    """Look in the error for a curve in each input and in the output, in percent of the output."""
    simulated = filled(simulated)
    if not (size := simulated.std()):
        return 0.0
    pulses = np.diff(steps, prepend=0)
    curved = [convolved(pulse, bends(filled(x))) for pulse, x in zip(pulses, u.T, strict=True)]
    shapes = np.vstack([*curved, size * bends(simulated)])
    line = (simulated - simulated.mean()) / size
    shapes -= shapes.mean(axis=1, keepdims=True) + np.outer(shapes @ line / len(line), line)
    return float(100 * fitted.clearest_share(shapes) / size)
