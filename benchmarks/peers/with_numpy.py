"""No simulator: the loop a user would write by hand."""

from collections.abc import Callable

import numpy as np

from .textbook import P0, THETA0, Array, Trace, rls_update


def prepare(u: Array, e: Array) -> Callable[[], Trace]:
    n = len(u)

    def run() -> Trace:
        parameters, errors, covariance = np.empty((n, 4)), np.empty(n), np.empty((n, 4, 4))
        theta, p = THETA0, P0
        y1 = y2 = u1 = u2 = 0.0
        for k, (uk, ek) in enumerate(zip(u.tolist(), e.tolist(), strict=True)):
            y = 1.5 * y1 - 0.7 * y2 + u1 + 0.5 * u2 + ek
            theta, error, p = rls_update(theta, p, np.array([-y1, -y2, u1, u2]), y)
            parameters[k], errors[k], covariance[k] = theta, error, p
            y1, y2, u1, u2 = y, y1, uk, u1
        return Trace(parameters, errors, covariance)

    return run
