"""Long FIR and ARX models, whose coefficients a prior keeps smooth and decaying.

Coefficients i and j of one polynomial have the prior covariance scale * decay^max(i, j), which is
the tuned-correlated (TC) kernel. The scales and the decay maximise the marginal likelihood. See
Chen, Ohlsson and Ljung (2012), "On the estimation of transfer functions, regularizations and
Gaussian processes - Revisited".
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.stretches import Stretches
from blockident.arrays import Floats
from blockident.errors import refuse
from blockident.structures.given_orders import plain
from blockident.structures.lags import complete_rows
from blockident.structures.polynomial import Orders, PolynomialStructure
from blockident.structures.structure import Channels

DECAYS = (0.5, 0.75, 0.87, 0.94, 0.98)
OUTPUT_SCALES = (1.0, 30.0, 1000.0)  # of A's prior against B's
NOISE_RATIOS = np.geomspace(1e-9, 1e5, 43)  # of the noise's variance against the prior's scale
NEGLIGIBLE = 1e-5  # of the first lag's prior variance
MIN_ROWS = 20


class Posterior(NamedTuple):
    """The estimate under one prior, in the directions that make the regression diagonal."""

    cost: float  # minus twice the log of the marginal likelihood
    directions: Floats
    strengths: Floats  # the data's information in each direction
    moments: Floats
    noise_ratio: float


def _kernel_root(lags: int, decay: float) -> Floats:
    """Return L with L L' = decay^max(i, j), which is a random walk from the last lag back."""
    variances = decay ** np.arange(lags)
    return np.asarray(np.tri(lags).T * np.sqrt(variances - np.append(variances[1:], 0)))


def _prior_root(orders: Orders, decay: float, output_scale: float) -> Floats:
    of_A = np.sqrt(output_scale) * _kernel_root(orders.na, decay)
    return block_diag(of_A, *(_kernel_root(nb, decay) for nb in orders.nb))


def _posterior(products: Floats, rows: int, root: Floats) -> Posterior:
    strengths, turns = np.linalg.eigh(root.T @ products[:-1, :-1] @ root)
    strengths, directions = np.maximum(strengths, 0), root @ turns
    moments = directions.T @ products[:-1, -1]
    losses = products[-1, -1] - np.sum(moments**2 / (strengths + NOISE_RATIOS[:, None]), axis=1)
    costs = rows * np.log(losses.clip(1e-12 * products[-1, -1] + 1e-100))
    costs += np.log1p(strengths / NOISE_RATIOS[:, None]).sum(axis=1)
    return Posterior(costs.min(), directions, strengths, moments, NOISE_RATIOS[costs.argmin()])


def regularised_fit(data: Stretches, orders: Orders, shorten: bool = False) -> Fit:
    """Fit A(q) y = B(q) u + intercept + e, which is an FIR model if na is 0.

    shorten: whether to drop the lags that the prior leaves no room for.
    """
    table, record = data.lag_table(orders.na, orders.input_lags), data.record
    table = table[complete_rows(table)]
    if len(table) < MIN_ROWS:
        problem = f"only {len(table)} rows have so long a past."
        raise refuse("", f"{problem} Lower the orders, or use a longer record with fewer gaps.")
    table[:, : orders.na] *= -1
    means = table.mean(axis=0) * data.intercept
    products = (table - means).T @ (table - means)
    priors = itertools.product(DECAYS, OUTPUT_SCALES if orders.na else [1.0])
    posteriors = {
        prior: _posterior(products, len(table), _prior_root(orders, *prior)) for prior in priors
    }
    (decay, _), best = min(posteriors.items(), key=lambda pair: pair[1].cost)
    if shorten and (lags := math.ceil(math.log(NEGLIGIBLE) / math.log(decay))) < max(orders.nb):
        shorter = orders._replace(na=min(orders.na, lags), nb=(lags,) * len(orders.nb))
        return regularised_fit(data, shorter)
    totals = best.strengths + best.noise_ratio
    theta = best.directions @ (best.moments / totals)
    size = float(np.sum(best.strengths / totals)) + data.intercept
    loss = np.sum(((table - means) @ np.append(-theta, 1)) ** 2)
    axes = (best.directions / np.sqrt(totals)).T
    if data.intercept:
        theta = np.append(theta, means[-1] - means[:-1] @ theta)
        axes = block_diag(axes, len(table) ** -0.5)
        axes[:-1, -1] = -axes[:-1, :-1] @ means[:-1]
    structure = PolynomialStructure("AB", orders, record.input_channels, Channels(), data.intercept)
    real, scaling = structure.rescaled(theta, data.scaling), data.scaling
    axes = structure.rescaled_changes(axes, scaling) / scaling.y_scale
    shown = {"na": orders.na} if orders.na else {}
    return Fit(
        kind="regularised-arx" if orders.na else "fir",
        orders=shown | {"nb": plain(orders.nb), "nk": plain(orders.nk)},
        structure=structure,
        parameters=real,
        covariance=axes.T @ axes,
        noise_variance=float(loss / max(len(table) - size, 1) * scaling.y_scale**2),
        samples=len(table),
        record=record,
        size=size,
        at_rest=bool(data.resting),
    )
