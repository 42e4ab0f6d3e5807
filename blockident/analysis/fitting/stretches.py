"""A scaled record of one output, cut at the gaps of its inputs, with a start for each stretch."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from blockident.analysis.records import Record
from blockident.arrays import Floats
from blockident.structures.initial_state import stretches
from blockident.structures.lags import bridged, complete_rows, held_back, lagged

AtRest = Literal["none", "first", "all"]


class Start(NamedTuple):
    """How the stretches of a record begin.

    at_rest: which begin in the steady state of their first inputs. The others get a free state.
    skipped: the rows at the head of those others that still respond to inputs from before it.
    """

    at_rest: AtRest = "none"
    skipped: int = 0


class Stretches:
    """The signals that a fit works on, which have a deviation of 1 and no gaps in the inputs.

    u: the inputs, with a row for each. A gap holds the value that follows it.
    y: the output, which is NaN where it does not count.
    resting, free: the stretches that begin at rest, and those that have a free initial state.
    """

    def __init__(self, record: Record, start: Start, intercept: bool) -> None:
        self.record, self.start, self.intercept = record, start, intercept
        scaled, self.scaling = record.scaled(intercept)
        u = bridged(scaled.u)
        parts, rows = stretches(u), np.arange(len(u))
        count = {"none": 0, "first": 1, "all": len(parts)}[start.at_rest]
        self.resting = parts[:count]
        self.free = [slice(min(p.start + start.skipped, p.stop), p.stop) for p in parts[count:]]
        self.y, self.ages = np.full(len(u), np.nan), np.full(len(u), -1)
        for part in self.resting + self.free:
            self.y[part] = scaled.y[part]
        for part in self.free:
            self.ages[part] = rows[part] - part.start
        known = np.flatnonzero(complete_rows(u))
        self.u = np.ascontiguousarray(u[known[known.searchsorted(rows).clip(max=len(known) - 1)]].T)
        self.measured = np.flatnonzero(np.isfinite(self.y))
        self._restarts = sorted({0, len(u), *(part.start for part in self.resting)})

    def from_rest(self, response: Callable[[Floats], Floats], x: Floats) -> Floats:
        """Apply a filter to the change of x since the last rest, along its last axis."""
        runs = zip(self._restarts, self._restarts[1:], strict=False)
        return np.concatenate([response(x[..., a:b] - x[..., a, None]) for a, b in runs], axis=-1)

    @cached_property
    def levels(self) -> Floats:
        """The value of each input when the plant was last at rest, for each row."""
        return np.asarray(self.u - self.from_rest(np.asarray, self.u))

    @cached_property
    def pulse(self) -> Floats:
        """A unit pulse, as long as the longest free stretch. Its floor avoids subnormal numbers."""
        return np.eye(1, int(self.ages.max()) + 1).ravel() + 1e-100

    def transients(self, responses: Floats) -> Floats:
        """Start each response to `pulse` anew in every free stretch, with zeros elsewhere."""
        if not self.free:
            return np.zeros((0, len(self.y)))
        return np.hstack([responses, np.zeros((len(responses), 1))])[:, self.ages]

    def delayed_inputs(self, delays: tuple[int, ...]) -> Floats:
        """Delay each input. Before a rest it had the value that it has there."""
        shifted = [
            self.from_rest(partial(held_back, lag=delay), row)
            for row, delay in zip(self.u, delays, strict=True)
        ]
        return np.array(shifted) + self.levels

    def lag_table(self, na: int, lags: list[range]) -> Floats:
        """Return the columns y[k-1] to y[k-na], each input's lags, and y, with NaN if unknown.

        Before a rest, every signal had its first value. So had the inputs before any other stretch,
        for the rows after its first tenth, or long lags would leave too few rows.
        """
        u = np.where(complete_rows(bridged(self.record.u)), self.u, np.nan)

        def past(x: Floats, lags: range, held: list[tuple[slice, int]]) -> Floats:
            table = lagged(x, lags)
            for part, first in held:
                head = x[part][: lags.stop]
                ages = np.arange(first, len(head))[:, None] - np.array(lags, dtype=int)
                table[part][first : len(head)] = head[ages.clip(0)]
            return table

        resting = [(part, 0) for part in self.resting]
        others = [(part, (part.stop - part.start) // 10) for part in self.free]
        inputs = (past(x, own, resting + others) for x, own in zip(u, lags, strict=True))
        return np.column_stack([past(self.y, range(1, na + 1), resting), *inputs, self.y])

    def whitener(self, D: Floats, edge: float) -> sparse.csr_array:
        """Return the matrix that filters a signal by D, and keeps the rows that were measured.

        A row whose past was not measured is weighted by `edge` instead, which keeps the offset.
        """
        rows, order = self.measured, len(D) - 1
        has_past = np.append(
            np.zeros(order, bool), rows[order:] - rows[: len(rows) - order] == order
        )
        weights = np.where(has_past[: len(rows), None], D, edge * np.eye(1, len(D)))
        columns = (rows[:, None] - np.arange(len(D))).clip(0)
        pointers = np.arange(len(rows) + 1) * len(D)
        layout = weights.ravel(), columns.ravel(), pointers
        return sparse.csr_array(layout, shape=(len(rows), len(self.y)))
