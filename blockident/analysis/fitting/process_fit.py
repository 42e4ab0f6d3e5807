"""The Fit of a process model, with an interval for its slowest lag by the profile likelihood.

The delta method fails for that lag. Lags that lie close together can be traded against each other,
and one that the fit left out hides in the others. So the interval holds every value at which some
plant of more lags predicts nearly as well as the best one.
"""

import math
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from scipy.special import ndtri

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.process import MAX_ORDER, ProcessBasis
from blockident.analysis.fitting.separable import Projection
from blockident.data.time.sample_time import tick_length
from blockident.structures.process import ProcessStructure

REACH = float(ndtri(0.975))  # standard deviations
MAX_INPUTS = 4  # beyond which the profiles take too long
FIRST_STEP, MAX_STEPS = 0.05, 6  # in the logarithm of the lag, which at most doubles in each step
CLOSE_ENOUGH = 0.15  # standard deviations


def process_fit(found: Projection) -> Fit:
    basis, D = cast(ProcessBasis, found.basis), found.weighting.noise.D
    record, processes = basis.data.record, basis.processes(found.shape, found.weights)
    ringing, dt = tuple(plant.damping is not None for plant in processes), tick_length(record.dt)
    structure = ProcessStructure(*basis.orders, ringing, record.input_channels, dt, len(D) - 1)
    return Fit(
        kind="process",
        orders=basis.orders._asdict(),
        structure=structure,
        parameters=np.append(basis.theta(found.shape, found.weights), D[1:]),
        noise_variance=found.variance,
        samples=len(found.residuals),
        record=record,
        at_rest=bool(basis.data.resting),
        size=found.size,
        assess=partial(_uncertainty, found, structure),
    )


def _uncertainty(found: Projection, structure: ProcessStructure) -> Uncertainty:
    basis = cast(ProcessBasis, found.basis)
    linear, (order, zeros, integrators) = found.uncertainty(basis.theta), basis.orders
    if zeros or integrators or any(structure.ringing) or len(structure.ringing) > MAX_INPUTS:
        return linear
    stderr, larger = linear.stderr, _with_more_lags(found)
    for j, shape in enumerate(basis.by_input(found.shape)):
        lags = np.array(basis.process(shape).factored().time_constants)
        low, high = (_end_of_interval(larger, j, direction) for direction in (-1, 1))
        slowest = structure.dt * max(lags[0] - low, high - lags[0]) / REACH
        first = j * (order + 2) + 1  # of this input's lags in theta
        stderr[first : first + order] = np.minimum(stderr[first : first + order], slowest)
        stderr[first] = slowest
    return linear._replace(stated=stderr)


def _with_more_lags(found: Projection) -> Projection:
    """Fit lags that do not ring, and at least one more of them, to the prediction errors."""
    basis = cast(ProcessBasis, found.basis)
    orders = basis.orders._replace(order=min(max(basis.orders.order + 1, 3), MAX_ORDER))
    larger = replace(basis, orders=orders, may_ring=False).started_from(found).refined()
    return larger if len(larger.weighting.noise.D) > 1 else larger.with_noise_model()


def _end_of_interval(best: Projection, j: int, direction: int) -> float:
    """Move input j's slowest lag, and refit all else, until the fit is significantly worse."""
    basis, rows = cast(ProcessBasis, best.basis), len(best.residuals) - best.size
    start = basis.by_input(best.shape)[j, 1:].max()
    inside, outside, latest, move = (0.0, 0.0), None, best, FIRST_STEP
    for _ in range(MAX_STEPS):
        held = replace(basis, slowest=(j, start + direction * move))
        latest = held.started_from(latest).refined()
        distance = math.sqrt(max(rows * math.log((latest.loss + 1e-24) / (best.loss + 1e-24)), 0))
        inside, outside = (
            ((move, distance), outside) if distance < REACH else (inside, (move, distance))
        )
        if outside:
            move = float(np.interp(REACH, *np.transpose([inside, outside])[::-1]))
        else:
            move = min(move * REACH / max(distance, REACH / 4), move + math.log(2))
        if abs(distance - REACH) < CLOSE_ENOUGH:
            break
    return math.exp(start + direction * move)
