"""A search reads a part of a long record or, for a plant too slow for that, its block means."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.records import Record
from blockident.arrays import Floats
from blockident.data.time.sample_time import tick_length
from blockident.structures.process import ProcessStructure

MAX_ROWS, MIN_ROWS, MAX_VALUES = 10_000, 4_000, 50_000  # of the inputs
LEEWAY = 1.5  # times that limit: a record so short is read whole
PRECISION = 1e-13  # the least sum of coefficients that rounding leaves a meaning
RESPONSES = 15  # of the slowest ones, that the part has to hold

PART = "The search read the {:,} rows in which the inputs move most, from row {:,} on."
MEANS = (
    "The plant is slow for this sample time, so a process model was fitted to means of {:,} rows."
)


def row_limit(record: Record) -> int:
    return int(np.clip(MAX_VALUES // record.u.shape[1], MIN_ROWS, MAX_ROWS))


def most_lags(slowest: float) -> int:
    """Count the lags of so many samples that a polynomial can hold without blurring them."""
    return int(math.log(PRECISION) / -math.log(2 * slowest))


def block_means(record: Record) -> tuple[Record, int]:
    """Average the record down to the `row_limit`, and also return the rows in each mean.

    A held input acts until the next sample, whereas the mean of the output is centred on its own.
    """
    size = math.ceil(len(record.y) / row_limit(record)) // 2 * 2 + 1

    def means(x: Floats) -> Floats:
        blocks = x[: len(x) // size * size].reshape(-1, size, *x.shape[1:])
        counts = np.isfinite(blocks).sum(axis=1)
        return np.asarray(np.nansum(blocks, axis=1) / np.where(counts > size / 2, counts, np.nan))

    y = np.concatenate([record.y[: size // 2] * np.nan, record.y])[: len(record.y)]
    return record._replace(u=means(record.u), y=means(y), dt=tick_length(record.dt) * size), size


def at_own_rate(fit: Fit, record: Record) -> Fit:
    """Turn the process model of a record's `block_means` into one for the record itself."""
    coarse, dt = cast(ProcessStructure, fit.structure), tick_length(record.dt)
    structure = replace(coarse, dt=dt, noise_order=0)
    weights = np.ones(len(structure.labels))
    weights[-1] = (dt / coarse.dt) ** coarse.integrators  # the intercept is for one sample
    theta = fit.parameters[: len(weights)] * weights
    variance = np.nanvar(structure.errors(theta, record.u, record.outputs))
    assess = partial(_weighted_uncertainty, fit, weights)
    return replace(
        fit,
        structure=structure,
        parameters=theta,
        noise_variance=variance,
        record=record,
        assess=assess,
    )


def _weighted_uncertainty(fit: Fit, weights: Floats) -> Uncertainty:
    part = fit.uncertainty.part(slice(len(weights)))
    return part._replace(axes=part.axes * weights, stated=part.stderr * weights)
