"""An autoregressive model of a noise, D(q) n = v, kept up to date by Burg's lattice.

Its reflection coefficients are below 1 in size, so the model is always stable. See Burg (1975),
"Maximum Entropy Spectral Analysis".
"""

from typing import NamedTuple

import numpy as np

from blockident.numerics.kernel_types import Vector, Work
from blockident.numerics.vectors import copy


class Lattice(NamedTuple):
    a: Vector  # n[t] = a[0] n[t-1] + a[1] n[t-2] + ... + v[t]
    cross: Vector  # for each stage, the sum of 2 f b
    energy: Vector  # and the sum of f^2 + b^2
    backward: Work[Vector]


def new_lattice(order: int) -> Lattice:
    a, cross, energy = np.zeros((3, order))
    return Lattice(a, cross, energy, np.zeros(order + 1))


def update_lattice(
    lattice: Lattice, forward: Vector, lam: float, weight: float, limit: float, doubt: float
) -> float:
    """Take the latest values of the noise, newest first, which it overwrites.

    The sums forget by `lam`. Each reflection coefficient is kept within `limit`, and is shrunk to
    zero where its square is no more than about `doubt`. It returns the model's variance of v over
    that of the noise.
    """
    a, backward, unexplained = lattice.a, lattice.backward, 1.0
    copy(forward, backward)
    for m in range(len(a)):
        f, b = forward[0], backward[1]
        lattice.cross[m] = lam * lattice.cross[m] + weight * 2.0 * f * b
        lattice.energy[m] = lam * lattice.energy[m] + weight * (f * f + b * b)
        k = lattice.cross[m] / lattice.energy[m] if lattice.energy[m] > 0.0 else 0.0
        if doubt > 0.0:
            k = k - doubt * (1.0 - k * k) / k if k * k > doubt * (1.0 - k * k) else 0.0
        k = min(max(k, -limit), limit)
        for i in range(len(a) - m):
            f, b = forward[i], backward[i + 1]
            forward[i], backward[i] = f - k * b, b - k * f
        for i in range((m + 1) // 2):
            front, back = a[i], a[m - 1 - i]
            a[i], a[m - 1 - i] = front - k * back, back - k * front
        a[m] = k
        unexplained *= 1.0 - k * k
    return unexplained
