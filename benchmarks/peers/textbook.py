"""What the peers share: the experiment, the result and the textbook RLS recursion.

Plant:      y[k] = 1.5 y[k-1] - 0.7 y[k-2] + u[k-1] + 0.5 u[k-2] + e[k], from rest
Regressor:  phi[k] = [-y[k-1], -y[k-2], u[k-1], u[k-2]]
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

DT = 0.1
FORGETTING = 1.0
THETA0 = np.zeros(4)
P0 = 1e4 * np.eye(4)

# The plant as one state-space block from (u, e) to y, in observer form.
A = np.array([[1.5, 1.0], [-0.7, 0.0]])
B = np.array([[1.0, 1.5], [0.5, -0.7]])
C = np.array([[1.0, 0.0]])
D = np.array([[0.0, 1.0]])

# The estimator for tools whose states and signals are flat: [theta, error, P, phi].
STATE0 = np.concatenate([THETA0, [0.0], P0.ravel(), np.zeros(4)])
RECORDED = 21  # all but phi


class Trace(NamedTuple):
    """What a run records at each of its N steps."""

    parameters: Array  # (N, 4), after the update
    error: Array  # (N,), before the update
    covariance: Array  # (N, 4, 4), after the update

    @classmethod
    def from_rows(cls, rows: Array) -> "Trace":
        """Split rows that each hold the recorded part of a flat estimator state."""
        return cls(rows[:, :4], rows[:, 4], rows[:, 5:].reshape(-1, 4, 4))


def rls_update(theta: Array, p: Array, phi: Array, y: float) -> tuple[Array, float, Array]:
    """Return the new parameters, the a-priori error and the new covariance."""
    error = y - phi @ theta
    p_phi = p @ phi
    gain = p_phi / (FORGETTING + phi @ p_phi)
    return theta + gain * error, error, (p - gain[:, None] * (phi @ p)) / FORGETTING


def next_state(state: Array, u: float, y: float) -> Array:
    """Advance the flat estimator state by one sample."""
    phi = state[RECORDED:]
    theta, error, p = rls_update(state[:4], state[5:RECORDED].reshape(4, 4), phi, y)
    return np.concatenate([theta, [error], p.ravel(), [-y, phi[0], u, phi[2]]])
