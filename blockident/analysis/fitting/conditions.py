"""What a pilot fit tells of a record before any model is chosen: its start, delays and feedback."""

import math
from dataclasses import replace
from typing import NamedTuple, cast, get_args

import numpy as np

from blockident.analysis.feedback import in_feedback
from blockident.analysis.fitting.process import ProcessBasis, ProcessOrders, scanned
from blockident.analysis.fitting.separable import Noise, Projection
from blockident.analysis.fitting.stretches import AtRest, Start, Stretches
from blockident.analysis.linalg import least_squares
from blockident.analysis.records import Record
from blockident.analysis.residuals import effective_rows
from blockident.arrays import Floats
from blockident.structures.initial_state import stretches
from blockident.structures.lags import bridged, complete_rows

LONGEST_DEAD_TIME = 0.6  # of the longest stretch, which the inputs share
SPARE_DEAD_TIME = 0.05  # of it: what a model with fewer lags than the pilot may add
ROWS_PER_INPUT = 60  # that a pilot of the second order needs
EARLY_ROWS, EARLY = 110, 0.3  # as many as a search for delays leaves out, and a share of the moves
NOISE_ORDER, LONG_ARX = 4, 60  # the lags of the output and of each input
NO_DRIFT = 25  # independent rows, that errors are worth
UNEXPLAINED = 2.0  # times the variance of the other errors


class Conditions(NamedTuple):
    """What every candidate for one output is fitted under. Times are in samples."""

    start: Start
    dead_times: tuple[float, ...]  # the pilot's, where the data are sure of one
    dead_time_limits: Floats  # the least and the most for each input
    longest_tried: int  # of the dead times
    slowest: float  # the longest time that the pilot's responses take
    feedback: bool
    noise: Noise  # that every fit starts under. It is white unless there is feedback
    loss: float  # the pilot's mean square error, against the output's variance

    @property
    def at_rest(self) -> bool:
        return self.start.at_rest != "none"

    @classmethod
    def of(cls, record: Record, intercept: bool, nk: tuple[int, ...] | None = None) -> "Conditions":
        """nk: each input's delay, if it is known."""
        bases, share = pilot_bases(record, intercept, nk), _rows_per_input(record)
        limits = bases[0].dead_time_limits
        pilots = [scanned(basis, Noise()).refined() for basis in bases]
        if feedback := in_feedback(record.u, record.y):  # which biases a fit of the simulation
            pilots += [scanned(basis, _noise_of_long_arx(basis.data)).refined() for basis in bases]
            pilots = [pilot.with_noise_model(rough=True) for pilot in pilots]
        pilot = _at_rest_if_it_seems(pilots)
        basis = cast(ProcessBasis, pilot.basis)
        plants = [basis.process(shape).factored() for shape in basis.by_input(pilot.shape)]
        dead_times = np.array([plant.dead_time for plant in plants])
        if nk is None:
            dead_times *= _are_sure(pilot, basis)
            limits = np.column_stack(
                [0 * dead_times, np.ceil(dead_times + SPARE_DEAD_TIME * share + 1)]
            )
        skipped = _unexplained_rows(pilot, math.ceil(dead_times.max()))
        return cls(
            Start("none", skipped) if skipped else basis.data.start,
            tuple(dead_times.tolist()),
            limits,
            math.ceil(LONGEST_DEAD_TIME * share),
            max(plant.response_time for plant in plants),
            feedback,
            pilot.weighting.noise,
            float(np.nanmean(pilot.errors**2)),
        )


def longest_stretch(record: Record) -> int:
    return int(max(part.stop - part.start for part in stretches(bridged(record.u))))


def _rows_per_input(record: Record) -> float:
    return longest_stretch(record) / len(record.u.T)


def pilot_bases(
    record: Record, intercept: bool, nk: tuple[int, ...] | None = None
) -> list[ProcessBasis]:
    """Return a low-order process model for each way in which the record may start."""
    inputs, has_gaps = record.u.shape[1], len(stretches(bridged(record.u))) > 1
    limits = np.tile([0.0, math.ceil(LONGEST_DEAD_TIME * _rows_per_input(record))], (inputs, 1))
    if nk is not None:
        limits = np.maximum(np.subtract(nk, 1), 0)[:, None] + np.array([0, 1 - 1e-9])
    orders = ProcessOrders(2 if len(record.y) >= ROWS_PER_INPUT * inputs else 1)
    starts = (Start(at_rest) for at_rest in get_args(AtRest)[: 2 + has_gaps])
    return [ProcessBasis(Stretches(record, start, intercept), orders, limits) for start in starts]


def share_of_moves(u: Floats, count: int) -> float:
    """Return the share of an input's moving that its largest moves make up, at the most."""
    moves = np.sort(np.nan_to_num(np.diff(u, axis=0) ** 2), axis=0)
    return float((moves[-count:].sum(axis=0) / (moves.sum(axis=0) + 1e-300)).max())


def moves_early(u: Floats) -> bool:
    """Tell whether an input does much of its moving in the first rows, as in a step test."""
    changes = np.nan_to_num(np.diff(u, axis=0) ** 2)
    early = changes[: min(EARLY_ROWS, len(u) // 8)].sum(axis=0)
    return bool((early > EARLY * changes.sum(axis=0)).any())


def simplest(fits: list[Projection]) -> Projection:
    """Return the fit of least BIC, where correlated errors count as fewer rows."""
    n = effective_rows(min(fits, key=lambda fit: fit.loss).residuals)
    return min(fits, key=lambda fit: np.log(fit.loss + 1e-16) + fit.size * np.log(n) / n)


def _at_rest_if_it_seems(pilots: list[Projection]) -> Projection:
    """Return the simplest pilot, unless its free state gains little in the first rows.

    Such a state is then at work on something else, such as drift, and could take the response too.
    """
    best = simplest(pilots)
    if not best.basis.data.free or len(best.basis.data.resting + best.basis.data.free) > 1:
        return best
    resting, first = simplest([p for p in pilots if p.basis.data.resting]), len(best.residuals) // 8
    errors = [np.sum(pilot.residuals[:first] ** 2) for pilot in (resting, best)]
    return best if errors[0] > UNEXPLAINED * errors[1] else resting


def _noise_of_long_arx(data: Stretches) -> Noise:
    """Return the A of a long ARX model, which whitens the noise whatever the plant."""
    lags = int(np.clip(len(data.measured) // 8 // len(data.u), 1, LONG_ARX))
    table = data.lag_table(NOISE_ORDER, [range(1, lags + 1)] * len(data.u))
    if len(table := table[complete_rows(table)]) < 2 * table.shape[1]:
        return Noise()
    X, y = np.hsplit(table - table.mean(axis=0), [-1])
    theta = least_squares(X, y[:, 0])
    return Noise(np.append(1, -theta[:NOISE_ORDER]), float(np.std(y[:, 0] - X @ theta)))


def _are_sure(pilot: Projection, basis: ProcessBasis) -> list[bool]:
    """Tell for each input whether its dead time lowers the prediction errors by more than chance.

    Slow disturbances let a simulation fit some dead time or other, above all of a weak input.
    """
    rows, sure, shapes = len(pilot.residuals), [], basis.by_input(pilot.shape)
    own = pilot.with_noise_model(rough=True).loss
    for j, (dead_time, *_) in enumerate(shapes):
        limits, start = basis.dead_time_limits.copy(), shapes.copy()
        limits[j, 1], start[j, 0] = 1.0, 0.5
        if dead_time > 1:
            prompt = Projection(
                replace(basis, dead_time_limits=limits), start.ravel(), pilot.weighting
            )
            loss = prompt.refined(rough=True).with_noise_model(rough=True).loss
        chance = 2 * np.log(rows * (1 + dead_time))  # as so many dead times were tried
        sure.append(dead_time <= 1 or rows * np.log((loss + 1e-16) / (own + 1e-16)) > chance)
    return sure


def _unexplained_rows(pilot: Projection, dead_time: int) -> int:
    """Return the dead time if inputs from before a stretch spoil its first rows, or else 0."""
    data, squares = pilot.basis.data, pilot.residuals**2
    early = np.zeros(len(data.y), dtype=bool)
    for part in data.resting + data.free:
        early[part][: dead_time + 1] = True
    early = early[data.measured]
    if not 0 < early.sum() < len(early) / 2:
        return 0
    return (dead_time + 1) * bool(squares[early].mean() > UNEXPLAINED * squares[~early].mean())
