"""The noise of each equation, as a bank of estimators needs to know it.

A short memory follows coloured noise, and so seems to predict well. The members of a bank are
therefore judged on rows that are whitened by an autoregressive model of the noise, D(q) n = v.

They learn from the rows as they are, so colour changes the variance of their estimates. With x[i]
the part of regressor i that the others do not explain, it multiplies that of theta[i] by

    var(v) sum (x[i] / D)^2 / sum x[i]^2
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.burg import Lattice, new_lattice, update_lattice
from blockident.numerics.kernel_types import Const, Counts, Matrix, Threshold, Vector, Work
from blockident.numerics.vectors import clear, copy, dot, push_one, squared

ORDER = 8
FIRST_ROWS = 10  # before a level can tell an outlier, or the lattice a colour
ALTERNATION_ROWS, RECENT_ROWS, LEVEL_ROWS, COLOUR_ROWS = 32, 100, 500, 2000  # the memories
OUTLIER = 25.0  # times a level: a larger square counts as this
LARGE = 6.0  # the same, for the second of two large errors in a row
AGREEMENT = 4.0  # the most by which a level may differ from its recent value, as a ratio
STANDSTILL = 4.0  # times the recent level: the largest square that rounding could explain
ROUNDING = Threshold(1e-13, single=1e-6)  # of the target
MAX_REFLECTION, DOUBT = 0.98, 4.0  # a reflection coefficient counts from two standard errors on


class NoiseLevels(NamedTuple):
    """These are for one regression, with an entry or a row for each of its equations."""

    given: Const[Vector]  # the variance, or 0
    seen: Counts
    raw: Matrix  # the variance of the noise: over a long time, and recently
    white: Matrix  # the same for v
    alternation: Vector  # near 0 for white noise, and up to 1 if its sign changes every sample
    moving: Vector  # the share of the recent rows whose target differed from the last
    energy: Matrix  # the sum of x^2
    coloured_energy: Matrix  # the sum of (x / D)^2


class Colour(NamedTuple):
    equation: int
    lattice: Lattice
    rows: Matrix  # the latest, newest first
    coloured: Matrix  # the past of x / D, with a row for each regressor
    whitened: Work[Vector]  # the newest row, filtered by D
    residuals: Work[Vector]


def new_levels(given: Floats, n: int) -> NoiseLevels:
    m = len(given)
    (raw, white), energies = np.zeros((2, m, 2)), np.zeros((2, m, n))
    return NoiseLevels(given, np.zeros(m, dtype=int), raw, white, *np.zeros((2, m)), *energies)


def new_colour(equation: int, n: int) -> Colour:
    past = np.zeros((ORDER + 1, n + 1)), np.zeros((n, ORDER))
    return Colour(equation, new_lattice(ORDER), *past, np.zeros(n + 1), np.zeros(ORDER + 1))


def residual(row: Vector, theta: Vector) -> float:
    return float(row[len(theta)]) - dot(theta, row)


def whiten(colour: Colour, row: Vector, weight: float) -> None:
    """Take the newest row, and filter it by D."""
    rows, a, root = colour.rows, colour.lattice.a, math.sqrt(weight)
    for lag in range(ORDER, 0, -1):
        copy(rows[lag - 1], rows[lag])
    for i in range(len(row)):
        rows[0, i] = value = root * row[i]
        for lag in range(ORDER):
            value -= a[lag] * rows[lag + 1, i]
        colour.whitened[i] = value


def stands_still(levels: NoiseLevels, colour: Colour, theta: Vector) -> bool:
    """Whether the same row keeps coming, with an error that rounding explains. It is no evidence.

    That needs a level from a reading that used to move. One that only ever steps has no noise.
    """
    rows, k = colour.rows, colour.equation
    for lag in range(1, ORDER + 1):
        for i in range(rows.shape[1]):
            if rows[lag, i] != rows[0, i]:
                return False
    has_moved = levels.seen[k] > FIRST_ROWS and levels.moving[k] > 1.0 / ORDER
    return bool(has_moved and squared(residual(rows[0], theta)) <= STANDSTILL * levels.raw[k, 1])


def follow_noise(
    levels: NoiseLevels, colour: Colour, theta: Vector, steady: Vector, x: Vector, h: float
) -> None:
    """Learn from the residuals of theta, whose own uncertainty multiplies their variance by h.

    A short memory hides slow noise from itself, so the colour comes from the `steady` estimate.
    """
    k, residuals, lattice = colour.equation, colour.residuals, colour.lattice
    for lag in range(ORDER + 1):
        residuals[lag] = residual(colour.rows[lag], theta)
    now, before = residuals[0], residuals[1]
    if now * before != 0.0:
        sign_change = -2.0 / (now / before + before / now)
        levels.alternation[k] += (sign_change - levels.alternation[k]) / ALTERNATION_ROWS
    has_moved = colour.rows[0, -1] != colour.rows[1, -1]
    levels.moving[k] += (has_moved - levels.moving[k]) / RECENT_ROWS
    levels.seen[k] += 1
    seen, least = levels.seen[k], squared(ROUNDING * colour.rows[0, -1])
    v = residual(colour.whitened, theta)
    persists = before * before > LARGE * levels.raw[k, 0]  # as the errors after a jump do
    _follow_level(levels.raw[k], max(now * now / h, least), seen, LARGE if persists else OUTLIER)
    # The members take outliers for data, so their standard errors must count them too.
    _follow_level(levels.white[k], max(v * v / h, least), seen, math.inf)
    _follow_energy(levels, colour, x, 1.0 - max(4.0 / (seen + 4.0), 1.0 / COLOUR_ROWS))
    if seen <= FIRST_ROWS:  # or this may be a restart
        clear(lattice.a)
        clear(lattice.cross)
        clear(lattice.energy)
    elif levels.raw[k, 1] > 0.0:
        for lag in range(ORDER + 1):
            residuals[lag] = residual(colour.rows[lag], steady)
        # Neither an outlier nor the errors after a jump may pass for colour.
        size = OUTLIER * levels.raw[k, 1] * h + dot(residuals, residuals) / 3.0
        doubt, lam = DOUBT / min(seen - FIRST_ROWS, COLOUR_ROWS), 1.0 - 1.0 / COLOUR_ROWS
        update_lattice(lattice, residuals, lam, 1.0 / size, MAX_REFLECTION, doubt)


def _follow_level(level: Vector, square: float, seen: int, outlier: float) -> None:
    """`outlier` stands in for OUTLIER in the long mean, which the recent one keeps in check."""
    for i in range(2):
        rate = max(2.0 / (seen + 1.0), 1.0 / (RECENT_ROWS if i else LEVEL_ROWS))
        limit = (OUTLIER if i else outlier) * level[i]
        is_known = seen > FIRST_ROWS and level[i] > 0.0
        level[i] += rate * ((min(square, limit) if is_known else square) - level[i])
    level[0] = min(max(level[0], level[1] / AGREEMENT), level[1] * AGREEMENT)


def _follow_energy(levels: NoiseLevels, colour: Colour, x: Vector, lam: float) -> None:
    k = colour.equation
    for i in range(len(x)):
        coloured = x[i] + dot(colour.lattice.a, colour.coloured[i])
        push_one(colour.coloured[i], coloured)
        levels.energy[k, i] = lam * levels.energy[k, i] + x[i] * x[i]
        levels.coloured_energy[k, i] = lam * levels.coloured_energy[k, i] + coloured * coloured


def noise_of(levels: NoiseLevels, k: int) -> float:
    """Give the variance of the noise on equation k, as given or else as found."""
    return float(levels.given[k] if levels.given[k] > 0.0 else levels.raw[k, 0])


def mean_noise(levels: NoiseLevels) -> float:
    total = 0.0
    for k in range(len(levels.seen)):
        total += noise_of(levels, k)
    return total / len(levels.seen)


def whitened_noise(levels: NoiseLevels, k: int) -> float:
    """Give the recent variance of v. A variance that is given sets its scale."""
    if levels.given[k] > 0.0 and levels.raw[k, 1] > 0.0:
        return float(levels.given[k] * levels.white[k, 1] / levels.raw[k, 1])
    return float(levels.white[k, 1])


def noise_for_parameter(levels: NoiseLevels, precision: Vector, i: int) -> float:
    """Give the number that turns P[i, i] into a variance, where rows count by their `precision`."""
    noise = energy = plain = 0.0
    for k in range(len(precision)):
        noise += squared(precision[k]) * levels.white[k, 0] * levels.coloured_energy[k, i]
        energy += precision[k] * levels.energy[k, i]
        plain = max(plain, precision[k] * levels.raw[k, 0])
    return noise / energy if energy > 0.0 else plain if plain > 0.0 else math.inf
