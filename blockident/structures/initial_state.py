"""The one rule by which every model starts a simulation: from the first outputs alone.

The initial state is the most probable one, given those outputs. Its prior is the mean and four
times the covariance of the state over the estimation record. The simulation's errors are taken to
be as large and as slow as they were there, so that an offset is not mistaken for a state.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.kernel_types import DIVERGED
from blockident.structures.lags import bridged, complete_rows, segments
from blockident.structures.state_equations import StateEquations

FIRST_ROWS, FIRST_SHARE = 50, 10  # the outputs that fix the start: so many, or a tenth of the rows
WIDER = 2.0  # times the state's deviation over the estimation record
MAX_CORRELATION = 0.999
MAX_VALUES = 2_000_000  # of the free responses
MAX_GROWTH = 14.0  # time constants of an unstable mode, beyond which rounding takes over
MAX_UNKNOWN_INPUTS = 1_000  # samples from before the record, which a dead time still has to pass on
GAUSS_NEWTON_STEPS = 3
STEP = 1e-6  # for the slope of g, whose argument is of about unit size
ROUNDING = 1e-9


def first_rows(rows: int) -> int:
    """Count the rows of a record whose outputs fix the start."""
    return max(min(FIRST_ROWS, rows // FIRST_SHARE), 1)


class StatePrior(NamedTuple):
    """What the estimation record says of where a simulation may start."""

    mean: Floats
    axes: Floats  # rows g, such that the state's covariance is the sum of g g'
    deviation: Floats  # of each output's simulation error
    correlation: Floats  # of successive errors


class Simulator(Protocol):
    """What runs a model from its inputs alone. Only a whole record may have gaps in them."""

    @property
    def state_count(self) -> int:
        """The number of states that a prior describes."""

    def prior(self, u: Floats, y: Floats) -> StatePrior:
        """Learn from the estimation record."""

    def run(self, u: Floats, first: Floats, prior: StatePrior) -> Floats:
        """Return the outputs, given the measured ones of the first rows."""

    def fitted_run(self, u: Floats, y: Floats) -> Floats:
        """Simulate each stretch of a record from the start that suits its outputs best."""

    def run_from_steady(self, u: Floats, level: Floats) -> Floats:
        """Start in the steady state of the first inputs or, where it integrates, at a level."""


def stretches(u: Floats) -> list[slice]:
    """Return the runs of rows between the gaps in the inputs."""
    return segments(complete_rows(u), 0)


def free_run(
    simulator: Simulator, prior: StatePrior, u: Floats, y: Floats, first: int | None = None
) -> Floats:
    """Simulate each stretch between the long gaps of u from its own first outputs.

    first: the number of those at the start of the record, in place of the usual `first_rows`.
    """
    u, simulated = bridged(u), np.full((len(u), y.shape[1]), np.nan)
    with np.errstate(all="ignore"):
        for part in stretches(u):
            count = first if first and not part.start else first_rows(len(u[part]))
            run = simulator.run(u[part], y[part][:count], prior)
            simulated[part] = np.nan_to_num(run, nan=DIVERGED).clip(-DIVERGED, DIVERGED)
    return simulated


@dataclass(frozen=True, eq=False)
class Cascade:
    """Linear dynamics, with a static nonlinearity f before them and g after them, if any."""

    equations: StateEquations
    f: Callable[[Floats], Floats] = np.asarray
    g: Callable[[Floats], Floats] = np.asarray

    @property
    def state_count(self) -> int:
        return len(self.equations.A)

    def _inputs(self, u: Floats) -> Floats:
        return self.equations.delayed_inputs(self.f(u))

    def _weights(
        self, z: Floats, responses: Floats, y: Floats, solve: Callable[[Floats, Floats], Floats]
    ) -> Floats:
        """Find the w for which g(z + responses w) is near y, by Gauss-Newton steps."""
        if self.g is np.asarray:
            return solve(responses, y - z)
        w = np.zeros(responses.shape[2])
        for _ in range(GAUSS_NEWTON_STEPS):
            x = z + responses @ w
            slopes = (self.g(x + STEP) - self.g(x))[:, :, None] / STEP * responses
            w = solve(slopes, y - self.g(x) + slopes @ w)
        return w

    def _testable_rows(self) -> int:
        A, C = self.equations.A, self.equations.C
        growth = np.log(abs(np.linalg.eigvals(A)).max(initial=1.0)) if A[:, :1].any() else 0.0
        return int(min(MAX_VALUES // max(C.size, 1), MAX_GROWTH / max(growth, 1e-12) + len(A)))

    def _best_state(self, v: Floats, y: Floats) -> Floats:
        """Return the initial state that fits all these outputs best."""
        start = np.zeros(len(self.equations.A))
        z, responses = self.equations.outputs(v, start), self.equations.free_responses(len(v))
        return self._weights(z, responses, y, _least_squares)

    def fitted_run(self, u: Floats, y: Floats) -> Floats:
        u, simulated, rows = bridged(u), np.full(y.shape, np.nan), self._testable_rows()
        with np.errstate(all="ignore"):
            for part in stretches(u):
                v = self._inputs(u[part])
                start = self._best_state(v[:rows], y[part][:rows])
                simulated[part] = self.g(self.equations.outputs(v, start))
        return simulated

    def prior(self, u: Floats, y: Floats) -> StatePrior:
        u, system, rows = bridged(u), self.equations, self._testable_rows()
        states, errors = [], []
        with np.errstate(all="ignore"):
            for part in sorted(stretches(u), key=lambda part: -np.isfinite(y[part]).sum()):
                v, measured = self._inputs(u[part][:rows]), y[part][:rows]
                x = system.states(v, self._best_state(v, measured))[:-1]
                errors.append(measured - self.g(x @ system.C.T + v @ system.D.T + system.offset))
                states.append(x)
                if (rows := rows - len(x)) <= 0:
                    break
            x, e = np.nan_to_num(np.vstack(states)), np.vstack(errors).clip(-DIVERGED, DIVERGED)
            axes = np.linalg.qr((x - x.mean(axis=0)) / np.sqrt(len(x)), mode="r")
            variance = np.nansum(e**2, axis=0) / np.isfinite(e).sum(axis=0).clip(1)
            pairs = e[1:] * e[:-1]
            correlation = np.nansum(pairs, axis=0) / np.isfinite(pairs).sum(axis=0) / variance
        deviation = np.maximum(np.sqrt(variance), ROUNDING * np.nanstd(y, axis=0) + 1e-300)
        correlation = np.nan_to_num(correlation).clip(0, MAX_CORRELATION)
        return StatePrior(x.mean(axis=0), np.asarray(axes), deviation, correlation)

    def run(self, u: Floats, first: Floats, prior: StatePrior) -> Floats:
        system, v, start = self.equations, self._inputs(u), prior.mean
        if np.isfinite(first).any():
            changes = self._earlier_changes(v, len(first))
            of_state = system.free_responses(len(first)) @ (WIDER * prior.axes.T)
            of_inputs = self._responses_to(changes, len(first))
            w = self._weights(
                system.outputs(v[: len(first)], start),
                np.concatenate([of_state, *of_inputs], axis=2),
                first,
                lambda slopes, misses: _most_probable(slopes, misses, prior),
            )
            of_start, *of_changes = np.split(
                w, np.cumsum([len(prior.axes), *(c.shape[1] for c in changes)])[:-1]
            )
            start = start + WIDER * prior.axes.T @ of_start
            for column, change, weights in zip(v.T, changes, of_changes, strict=True):
                column[: len(change)] += change @ weights
        return self.g(system.outputs(v, start))

    def run_from_steady(self, u: Floats, level: Floats) -> Floats:
        start = self.equations.steady_state(self.f(u[:1])[0], level)
        return self.g(self.equations.outputs(self._inputs(u), start))

    def _earlier_changes(self, v: Floats, rows: int) -> list[Floats]:
        """For each entry of v, list the moves before the record that its dead time may yet pass on.

        Each is a column, of the size of the input's usual move.
        """
        room, changes = MAX_UNKNOWN_INPUTS // v.shape[1], []
        for column, delay in zip(v.T, self.equations.delays, strict=True):
            size = np.sqrt(np.mean(np.diff(column, prepend=column[0]) ** 2))
            shape = min(delay, rows), min(delay, rows, room)
            changes.append(size * np.triu(np.ones(shape)))
        return changes

    def _responses_to(self, changes: list[Floats], rows: int) -> list[Floats]:
        pulses, responses = self.equations.pulse_responses(rows), []
        for entry, change in enumerate(changes):
            ages = np.arange(rows)[:, None] - np.arange(len(change))
            each = pulses[ages.clip(0), :, entry] * (ages >= 0)[:, :, None]
            responses.append(each.transpose(0, 2, 1) @ change)
        return responses


def _least_squares(slopes: Floats, misses: Floats) -> Floats:
    known = np.isfinite(misses) & np.isfinite(slopes).all(axis=2)
    X, sizes = slopes[known], np.linalg.norm(slopes[known], axis=0)
    sizes += ROUNDING * sizes.max(initial=0) + 1e-50
    return np.asarray(np.linalg.lstsq(X / sizes, misses[known], rcond=ROUNDING)[0] / sizes)


def _most_probable(slopes: Floats, misses: Floats, prior: StatePrior) -> Floats:
    """Solve for weights whose prior is white, from errors that are a first-order autoregression."""
    count = slopes.shape[2]
    rows = [np.eye(count, count + 1)]
    for i, (deviation, correlation) in enumerate(zip(*prior[2:], strict=True)):
        table = np.column_stack([slopes[:, i], misses[:, i]]) / deviation
        known = np.flatnonzero(np.isfinite(table).all(axis=1))
        table, kept = table[known], correlation ** np.diff(known)[:, None]
        rows += [table[:1], (table[1:] - kept * table[:-1]) / np.sqrt(1 - kept**2)]
    table = np.vstack(rows)
    return np.asarray(np.linalg.lstsq(table[:, :-1], table[:, -1])[0])
