"""The scaled unscented transform, as a mean and a root of the covariance.

The points are z, and z ± s L[:, j] with s = alpha sqrt(n + kappa). For each pair, let a be the
slope of the results along that column, and b half their second difference. The transform of Wan and
van der Merwe (2000), "The Unscented Kalman Filter for Nonlinear Estimation", is then

    mean = centre + sum(b)
    covariance = sum(a a') + s^2 sum(b b') + (beta - alpha^2) sum(b) sum(b)'

Its root has the columns a and s (b - c sum(b)), so no negative weight has to be taken off.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.physical.filtering import Belief, Limits, Sensors
from blockident.numerics.kernel_types import Matrix, Threshold, Vector, Work
from blockident.numerics.missing import is_usable
from blockident.numerics.vectors import copy

REACH = 0.8  # of the way to a bound
LEAST_SPREAD = Threshold(1e-6, single=1e-2)


class SigmaPoints(NamedTuple):
    spread: float  # s
    centring: float  # c
    steps: Work[Vector]  # of each point from the centre, which a bound may shorten


def new_sigma_points(n: int, alpha: float, beta: float, kappa: float) -> SigmaPoints:
    centring = (1 - math.sqrt((kappa + n * beta / alpha**2) / (n + kappa))) / n
    return SigmaPoints(alpha * math.sqrt(n + kappa), centring, np.zeros(2 * n))


def place_sigma_points(
    belief: Belief, limits: Limits, sigma: SigmaPoints, points: Work[Matrix]
) -> None:
    z, n = belief.mean, len(belief.mean)
    copy(z, points[0])
    for j in range(n):
        up, down = _room(belief, limits, j, sigma.spread), _room(belief, limits, j, -sigma.spread)
        if up + down < LEAST_SPREAD * sigma.spread:  # it is in a corner of its bounds
            up = down = LEAST_SPREAD * sigma.spread
        sigma.steps[j], sigma.steps[n + j] = up, down
        for i in range(n):
            points[1 + j, i] = z[i] + up * belief.root[i, j]
            points[1 + n + j, i] = z[i] - down * belief.root[i, j]


def _room(belief: Belief, limits: Limits, j: int, wanted: float) -> float:
    """Give the length of a step along column j, shortened to keep clear of the bounds."""
    share = 1.0
    for i in range(j, len(belief.mean)):
        move = wanted * belief.root[i, j]
        room = REACH * abs((limits.upper[i] if move > 0.0 else limits.lower[i]) - belief.mean[i])
        if share * abs(move) > room:
            share = room / abs(move)
    return share * abs(wanted)


def combine_outputs(sigma: SigmaPoints, sensors: Sensors) -> None:
    combine_points(sigma, sensors.outputs)


def combine_points(sigma: SigmaPoints, points: Work[Matrix]) -> None:
    """Turn the results at the points into their mean, and the columns of their covariance's root.

    A pair that was shortened, or that has a point with no value, gives only its slope.
    """
    n, s = len(sigma.steps) // 2, sigma.spread
    for i in range(points.shape[1]):
        centre, shift = points[0, i], 0.0
        for j in range(n):
            high, low = points[1 + j, i] - centre, points[1 + n + j, i] - centre
            up, down = sigma.steps[j], sigma.steps[n + j]
            if not is_usable(high):
                high, up = 0.0, 0.0
            if not is_usable(low):
                low, down = 0.0, 0.0
            bend = (high + low) / (2.0 * s * s) if up == s and down == s else 0.0
            points[1 + j, i] = (high - low) / (up + down) if up + down > 0.0 else 0.0
            points[1 + n + j, i], shift = bend, shift + bend
        points[0, i] = centre + shift
        for j in range(n):
            points[1 + n + j, i] = s * (points[1 + n + j, i] - sigma.centring * shift)
