"""What moves an output besides its inputs: a level of its own in each log, or a steady drift.

A model would otherwise explain either by a slow pole, and so get its gain wrong.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np

from blockident.analysis.fitting.conditions import NO_DRIFT, pilot_bases, share_of_moves, simplest
from blockident.analysis.fitting.process import ProcessBasis, scanned
from blockident.analysis.fitting.separable import Noise, Projection
from blockident.analysis.records import Record
from blockident.analysis.residuals import effective_rows
from blockident.arrays import Floats

RESPONSES = 10  # of the slowest ones, that a log has to hold for a drift to be told from them
ONE_STEP = 0.75  # of an input's moving
CLEARER = 2.0  # times the variance of the errors, that a drift has to add


@dataclass(frozen=True, eq=False)
class WithBaselines(ProcessBasis):
    """A process model, whose last weights are those of some further signals."""

    baselines: Floats = field(kw_only=True)

    @cached_property
    def constants(self) -> tuple[Floats, Floats]:
        own, transients = super().constants
        return np.vstack([own, self.baselines]), transients


def _pilot(record: Record, baselines: Floats) -> Projection:
    bases = (
        WithBaselines(basis.data, basis.orders, basis.dead_time_limits, baselines=baselines)
        for basis in pilot_bases(record, intercept=True)
    )
    return simplest([scanned(basis, Noise()).refined() for basis in bases])


def _weights(pilot: Projection, count: int) -> Floats:
    return np.asarray(pilot.weights[-count:] * pilot.basis.data.scaling.y_scale)


def _slowest(pilot: Projection) -> float:
    basis = cast(ProcessBasis, pilot.basis)
    return max(basis.process(shape).response_time for shape in basis.by_input(pilot.shape))


def _steps(record: Record, logs: list[slice]) -> Floats:
    """Return a signal for each log but the first, which is 1 in that log's rows of the record."""
    rows = np.arange(len(record.y))
    return np.array([(log.start <= rows) & (rows < log.stop) for log in logs[1:]], dtype=float)


def levels_differ(record: Record, logs: list[slice]) -> bool:
    """Tell whether one output needs a level of its own in each log. An integrator always has."""
    pilot = _pilot(record, steps := _steps(record, logs))
    settles = _slowest(pilot) < max(log.stop - log.start for log in logs)
    return settles and simplest([_pilot(record, steps[:0]), pilot]) is pilot


def levels(record: Record, logs: list[slice]) -> Floats:
    """Return the level of one output in each log, above that in the first."""
    return np.append(0, _weights(_pilot(record, _steps(record, logs)), len(logs) - 1))


def drift(record: Record) -> float:
    """Return the slope for each sample of a straight drift in one output, or 0 if none is clear.

    After a single step, a slow part of the response would pass for one.
    """
    if share_of_moves(record.u, 1) > ONE_STEP:
        return 0.0
    ramp = np.arange(rows := len(record.y))[None] / rows
    pilot = _pilot(record, ramp)
    is_clear = (
        np.var(pilot.weights[-1] * ramp) > (CLEARER - 1) * pilot.loss
        and RESPONSES * _slowest(pilot) < rows
        and effective_rows(pilot.residuals) >= NO_DRIFT
        and _pilot(record, ramp[:0]).loss > CLEARER * pilot.loss
    )
    return float(_weights(pilot, 1)[0]) / rows if is_clear else 0.0
