"""Exponential forgetting that cannot wind up.

The textbook rule discounts the information in every direction, d <- lam d. Where the data bring
none, the covariance then grows until the estimate bursts. The safeguards here are our own:

    d <- max(lam d, fraction * the most that d has sustained)

This floor never moves the estimate. While it holds a direction, that direction also gets a dead
zone, which keeps out the rows that excite it no more than the noise does.

Each d[i] may have a factor of its own. It is the information on theta[i] if the later parameters
were known. So with the shortest memories first, no parameter's forgetting touches what is known of
those with longer ones.
"""

import math
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.kernel_types import Const, Counts, Vector, Work
from blockident.numerics.ud_factor import UDFactor

LEVEL_RUN = 8  # so many values in a row set a column's level, which a spike therefore cannot
SHRUNK = 10  # a column whose scale is its level over this has shrunk for good
WEAK_EXCITATION = 0.05  # of the most that d has sustained
DEAD_ZONE = 10.0  # times what a row must bring to keep a direction at its floor
NOISE_ALONE = 30.0  # times the residual variance: the widest that a dead zone may be


class InformationFloor(NamedTuple):
    fraction: float
    level: Vector  # the most that each column has sustained
    run_minimum: Vector  # its smallest value in the present run of LEVEL_RUN
    run_length: Counts
    J: Vector  # the factor's J when each direction was last well excited
    noise: Vector  # the least residual variance since all were
    own_factors: Const[Vector]  # each direction's forgetting factor, or 0 if it has none of its own
    sizes: Work[Vector]  # of each regressor, over all this sample's rows


def new_floor(n: int, fraction: float, own_factors: Floats | float = 0.0) -> InformationFloor:
    level, run_minimum, J, sizes = np.zeros((4, n))
    run_length, factors = np.zeros(n, dtype=int), np.full(n, own_factors)
    return InformationFloor(
        fraction, level, run_minimum, run_length, J, np.zeros(1), factors, sizes
    )


def forget(
    f: UDFactor,
    floor: InformationFloor,
    phi: Vector,
    innovation: float,
    forgetting: float,
    inputs_at_rest: bool,
) -> bool:
    """Discount d, but not below the floor. Return whether the floor held any direction.

    `inputs_at_rest` says that the inputs are known to be constant, so that no row can tell anything
    about a weakly excited direction.
    """
    held, explained = False, 0.0  # of y's energy, by the weak directions when they were strongest
    for i in range(f.n):
        lam = max(forgetting, floor.own_factors[i])
        _update_level(floor, i, abs(phi[i]))
        if f.d[i] >= f.d_max[i] / 2 and lam > 2 * floor.fraction:  # the usual case, and a quick one
            floor.J[i], f.dead_zone[i], f.d[i] = f.J[0], 0.0, lam * f.d[i]
            continue
        lowest = _lowest_information(f, floor, i, abs(phi[i]), innovation, lam)
        if _is_weak(f, i):
            explained += f.U[i, f.n] * f.U[i, f.n] * f.d_max[i]
        at_floor = lam * f.d[i] < lowest
        held |= at_floor
        f.dead_zone[i] = DEAD_ZONE * (1.0 - lam) * lowest if at_floor else 0.0
        f.d[i] = max(lam * f.d[i], min(lowest, f.d[i]))
    # The least noise of this spell, so that the errors from a real change do not pass for noise.
    noise = f.J[0] / f.W[0] if f.W[0] > 0.0 else 0.0
    floor.noise[0] = min(floor.noise[0], noise) if explained > 0.0 else noise
    if held and explained > 0.0:
        for i in range(f.n):
            widest = NOISE_ALONE * floor.noise[0] * f.d_max[i] / explained
            f.dead_zone[i] = min(f.dead_zone[i], widest)
    if inputs_at_rest:
        for i in range(f.n):
            f.dead_zone[i] = math.inf if _is_weak(f, i) else f.dead_zone[i]
    return held


def _is_weak(f: UDFactor, i: int) -> bool:
    return bool(f.d[i] < WEAK_EXCITATION * f.d_max[i])


def _lowest_information(
    f: UDFactor, floor: InformationFloor, i: int, size: float, innovation: float, lam: float
) -> float:
    """Give the floor under d[i], where `size` is that of this row's regressor i."""
    level, sustained = floor.level[i], f.d_max[i]
    if level > 0.0:
        sustained = min(sustained, level * level / (1.0 - lam))
    lowest = floor.fraction * sustained
    if size > level / 2:  # excited as ever, though the plant's gain may have dropped
        floor.J[i] = f.J[0]
    elif lam * f.d[i] < lowest and floor.J[i] > 0.0 and f.column_scale[i] < level / SHRUNK:
        # The signal itself has shrunk. The floor follows it as far as the noise has too.
        noise = (lam * f.J[0] + innovation * innovation) / floor.J[i]
        signal = f.column_scale[i] / level
        lowest *= min(1.0, max(noise, signal * signal))
        f.d[i] = max(f.d[i], lowest)
    return float(lowest)


def _update_level(floor: InformationFloor, i: int, size: float) -> None:
    if size != 0.0:
        floor.run_minimum[i] = min(floor.run_minimum[i], size) if floor.run_length[i] else size
        floor.run_length[i] += 1
        if floor.run_length[i] == LEVEL_RUN:
            floor.level[i] = max(floor.level[i], floor.run_minimum[i])
            floor.run_length[i] = 0
