"""The fit of a process model: a scan over lags and dead times, and then variable projection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from scipy.signal import lfilter

from blockident.analysis.fitting.optimiser import Bounds
from blockident.analysis.fitting.separable import Basis, Noise, Projection, Weighting
from blockident.analysis.fitting.stretches import Stretches
from blockident.analysis.linalg import inverse_gram
from blockident.analysis.residuals import effective_rows
from blockident.arrays import Floats
from blockident.data.time.sample_time import tick_length
from blockident.structures.lags import held_back
from blockident.structures.process import Process, SampledProcess

SHORTEST_LAG, LONGEST_LAG = 0.05, 5.0  # samples, and times the record's length
LEAST_DAMPING = 1e-3
MAX_ORDER = 4
RINGING = 2  # parameters
SPREAD = 1.2  # between two lags that start from a pair
SCANNED_LAGS, SCANNED_DEAD_TIMES = 10, 32
SCANNED_DAMPINGS = (1.0, 0.25)
STEP = 1e-5  # of a shape's scale


class ProcessOrders(NamedTuple):
    order: int  # the number of poles besides the integrators
    zeros: int = 0
    integrators: int = 0


@dataclass(frozen=True, eq=False)
class ProcessBasis(Basis):
    """The responses of a `Process` of gain 1 to each input and, for a zero, their rates of change.

    Each input's shape is its dead time, and then the logarithms of its time constants.

    dead_time_limits: the least and the most for each input, in samples.
    may_ring: whether the first two poles are a pair, with a time constant and a damping. Over a
        damping of 1, that is two lags.
    slowest: an input and the logarithm at which its slowest lag is held, if one is.
    """

    data: Stretches
    orders: ProcessOrders
    dead_time_limits: Floats
    may_ring: bool = True
    slowest: tuple[int, float] | None = None

    @property
    def _has_pair(self) -> bool:
        return self.may_ring and self.orders.order > 1

    def bounds(self, shape: Floats) -> Bounds:
        shapes = self.by_input(shape)
        low, high = (
            np.full(shapes.shape, math.log(lag))
            for lag in (SHORTEST_LAG, LONGEST_LAG * len(self.data.y))
        )
        low[:, 0], high[:, 0] = self.dead_time_limits.T
        if self._has_pair:
            low[:, 2] = math.log(LEAST_DAMPING)
        if self.slowest:
            j, held = self.slowest
            low[j, 1], high[j, 1:] = held - STEP, held
            low[j, 2:] = np.minimum(low[j, 2:], held - 1)
        scale = np.ones(shapes.shape)
        scale[:, 0] += np.exp(shapes[:, 1:2]).sum(axis=1) / 2
        return Bounds(low.ravel(), high.ravel(), scale.ravel())

    def surcharge(self, shape: Floats) -> int:
        """A pair that rings a little can pass for three lags, so it is charged as if for more."""
        return RINGING * sum(self._has_pair and own[2] < 0 for own in self.by_input(shape))

    def by_input(self, values: Floats) -> Floats:
        return values.reshape(len(self.data.u), -1)

    def process(self, shape: Floats) -> Process:
        """Return the plant of gain 1 for one input's shape."""
        lags = np.exp(shape[1:]).tolist()
        damping = lags.pop(1) if self._has_pair else None
        return Process(1.0, tuple(lags), damping, None, shape[0], self.orders.integrators)

    def started_from(self, other: Projection) -> Projection:
        """Start from another fit. Each further lag takes some of the dead time."""
        theirs, shapes = cast(ProcessBasis, other.basis), []
        for shape, (least, _) in zip(
            theirs.by_input(other.shape), self.dead_time_limits, strict=True
        ):
            _, (*lags,), damping, _, dead, _ = theirs.process(shape).factored()
            if damping is not None and not self.may_ring:
                lags, damping = [lags[0] * damping * SPREAD**k for k in (1, -1)] + lags[1:], None
            while len(lags) + (damping is not None) < self.orders.order:
                slowest = max(lags, default=1 + dead)
                lags.append(max(min((dead - least) / 2, slowest / 2), min(slowest / 10, 1), 0.1))
                dead = max(dead - lags[-1], least)
            if damping is not None:
                lags.insert(1, damping)
            elif self._has_pair:
                lags[:2] = (T := math.sqrt(lags[0] * lags[1])), (lags[0] + lags[1]) / (2 * T)
            else:
                lags.sort(reverse=True)
            shapes.append([dead, *np.log(lags)])
        shape = np.ravel(shapes)
        return Projection(self, shape.clip(*self.bounds(shape)[:2]), other.weighting)

    def sooner(self, shape: Floats) -> list[Floats]:
        """List a shape, and that with less dead time, which may have hidden an inverse response."""
        shapes, least = self.by_input(shape), self.dead_time_limits[:, 0]
        dead_times = (least + share * (shapes[:, 0] - least) for share in (1, 0.6, 0.2))
        return [np.column_stack([own, shapes[:, 1:]]).ravel() for own in dead_times]

    def path(self, j: int, shape: Floats) -> tuple[Floats, Floats]:
        """Return the responses to input j, and the transients of its lags."""
        data, sampled = self.data, self.process(shape).sampled()

        def response(x: Floats) -> Floats:
            w = _divided(sampled, held_back(x, sampled.delay))
            tops = sampled.numerators[: 1 + self.orders.zeros]
            z = np.array([np.convolve(w, top)[: len(x)] for top in tops])
            for _ in range(self.orders.integrators):
                z = z.cumsum(axis=1)
            return z

        responses, transients = data.from_rest(response, data.u[j]), []
        if not self.orders.integrators:
            responses[0] += data.levels[j]
        elif not data.resting:
            responses[0] += data.levels[j] * self._ramp
        if data.free and self.orders.order:
            transients = [_divided(sampled, data.pulse)]
            for _ in range(self.orders.order - 1):
                transients.append(transients[-1] - np.append(0, transients[-1][:-1]))
        return responses, data.transients(
            np.reshape(transients, (len(transients), len(data.pulse)))
        )

    @cached_property
    def _ramp(self) -> Floats:
        """What the integrators make of a constant."""
        return np.arange(len(self.data.y), dtype=float) ** self.orders.integrators / math.factorial(
            self.orders.integrators
        )

    @cached_property
    def constants(self) -> tuple[Floats, Floats]:
        """The columns for the intercept and for the integrators' own states, as in `path`.

        An integrator that begins at rest has no intercept to fit: its inputs are in balance there.
        """
        data, count, rows = self.data, self.orders.integrators, np.arange(len(self.data.y))
        if count and data.resting:
            own = [(part.start <= rows) & (rows < part.stop) for part in data.resting]
        else:
            own = [self._ramp] * data.intercept
        powers = np.arange(len(data.pulse), dtype=float) ** np.arange(count)[:, None]
        return np.reshape(own, (-1, len(rows))) * 1.0, data.transients(powers)

    def columns(self, shape: Floats) -> tuple[Floats, Floats]:
        paths = [*(self.path(j, own) for j, own in enumerate(self.by_input(shape))), self.constants]
        responses, transients = zip(*paths, strict=True)
        return np.vstack(responses), np.vstack(transients)

    def slopes(self, at: Projection) -> Floats:
        gains, order = 1 + self.orders.zeros, self.orders.order * bool(self.data.free)
        steps, slopes = STEP * self.by_input(self.bounds(at.shape).scale), []
        for j, shape in enumerate(self.by_input(at.shape)):
            own, states = slice(j * gains, (j + 1) * gains), slice(j * order, (j + 1) * order)
            for step in np.diag(steps[j]):
                responses, transients = self.path(j, shape + step)
                change = at.weights[own] @ (responses - at.responses[own])
                change += np.sum(at.starts[states] * (transients - at.transients[states]), axis=0)
                slopes.append(change / step.sum())
        return np.array(slopes)

    def processes(self, shape: Floats, weights: Floats) -> list[Process]:
        """Return the plant from each input, in the record's own units."""
        scaling, count = self.data.scaling, len(self.data.u) * (1 + self.orders.zeros)
        gains, found = self.by_input(weights[:count]), []
        for own, (gain, *lead), size in zip(
            self.by_input(shape), gains, scaling.u_scale, strict=True
        ):
            zero = lead[0] / (gain or 1e-100) if lead else None
            process = self.process(own)._replace(gain=gain * scaling.y_scale / size, zero=zero)
            found.append(process.factored().in_units_of(1 / tick_length(self.data.record.dt)))
        return found

    def theta(self, shape: Floats, weights: Floats) -> Floats:
        """Return the parameters of a ProcessStructure, apart from the noise's."""
        data, scaling, processes = self.data, self.data.scaling, self.processes(shape, weights)
        dt, balance, intercept = tick_length(data.record.dt), scaling.u_mean, 0.0
        if self.orders.integrators and data.resting:
            balance = balance + scaling.u_scale * data.u[:, data.resting[0].start]
        elif data.intercept:
            intercept = weights[-1] * scaling.y_scale + scaling.y_mean * (
                not self.orders.integrators
            )
        intercept -= np.array([process.in_units_of(dt).gain for process in processes]) @ balance
        return np.array(
            [*(x for process in processes for x in process.named().values()), intercept]
        )


def _divided(sampled: SampledProcess, x: Floats) -> Floats:
    for factor in sampled.factors:  # one at a time, as their product would blur slow poles
        x = lfilter([1.0], factor, x)
    return x


def scanned(basis: ProcessBasis, noise: Noise) -> Projection:
    """Find a start on a grid of lags and dead times, for one input at a time."""
    data, weighting = basis.data, Weighting(basis.data, noise)
    inputs, shapes = range(len(data.u)), dict[int, Floats]()
    for j in [*inputs] * min(len(inputs), 2):
        shapes.pop(j, None)
        others = [basis.path(i, shape)[0] for i, shape in shapes.items()]
        shapes[j] = _best_on_grid(basis, j, weighting, np.vstack([basis.constants[0], *others]))
    return Projection(basis, np.concatenate([shapes[j] for j in inputs]), weighting)


def _lag_grid(basis: ProcessBasis) -> Iterator[Floats]:
    order = basis.orders.order
    for T in np.geomspace(0.7, len(basis.data.y) / 2, SCANNED_LAGS if order else 1):
        for damping in SCANNED_DAMPINGS[: max(order, 1)]:
            yield np.append(0, np.log([T, damping, T / 3])[:order])


def _best_on_grid(basis: ProcessBasis, j: int, weighting: Weighting, others: Floats) -> Floats:
    """Return the best shape for input j. Dead times are tried coarsely, and then near the best."""
    data, (least, most) = basis.data, basis.dead_time_limits[j]
    known, lags, trials = weighting(np.vstack([others, np.nan_to_num(data.y)])), [], []
    for shape in _lag_grid(basis):
        responses, transients = basis.path(j, shape)
        remove, table = weighting.remover(np.vstack([transients, basis.constants[1]])), known.copy()
        remove(table)
        X, inverse = table[:, :-1], inverse_gram(table[:, :-1])
        lags.append(shape)
        trials.append(
            (responses[0], remove, X, inverse, table[:, -1] - X @ (inverse @ (table[:, -1] @ X)))
        )

    def losses(dead_times: Floats) -> Floats:
        rows, found = (np.arange(len(data.y)) - dead_times.astype(int)[:, None]).clip(0), []
        for response, remove, X, inverse, y in trials:
            Z = weighting(response[rows])
            sizes = np.einsum("kd,kd->d", Z, Z)
            remove(Z)
            Z -= X @ (inverse @ (X.T @ Z))
            explained = (y @ Z) ** 2 / (np.einsum("kd,kd->d", Z, Z) + 1e-12 * sizes + 1e-100)
            found.append(np.maximum(y @ y - explained, 1e-12))
        # A periodic input fits as well whole periods later, so a longer dead time has to earn it.
        return np.asarray(np.log(found) + 2 * np.log1p(dead_times - least) / effective)

    effective = effective_rows(trials[0][-1]) ** 0.5 * len(data.measured) ** 0.5
    grid = np.unique(least + np.geomspace(1, most - least + 1, SCANNED_DEAD_TIMES).astype(int) - 1)
    table = losses(grid)
    best = int(table.min(axis=0).argmin())
    if np.ptp(around := grid[max(best - 1, 0) : best + 2]) > 2:
        grid = np.unique(np.linspace(around[0], around[-1], SCANNED_DEAD_TIMES).astype(int)) * 1.0
        table = losses(grid)
    lag, dead = np.unravel_index(table.argmin(), table.shape)
    return np.append(min(grid[dead] + 0.3, most), lags[lag][1:])
