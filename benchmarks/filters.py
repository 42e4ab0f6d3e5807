"""RLS beside padasip and RKF beside filterpy, recording the parameters and the error."""

import functools

import numpy as np
import padasip
from filterpy.kalman import KalmanFilter

import blockident as bi
from benchmarks.peers.textbook import Array
from benchmarks.timing import best_in_turns, header, row

FORGETTING, Q, R, P0 = 0.99, 1e-6, 0.01, 1e3
STEPS, PEER_STEPS = 500_000, 10_000


def with_padasip(X: Array, y: Array) -> Array:
    rls = padasip.filters.FilterRLS(X.shape[1], mu=FORGETTING, eps=1 / P0, w="zeros")
    rls.run(y, X)
    return rls.w


def with_filterpy(X: Array, y: Array) -> Array:
    n = X.shape[1]
    kalman = KalmanFilter(dim_x=n, dim_z=1)
    kalman.P, kalman.Q, kalman.R = P0 * np.eye(n), Q * np.eye(n), R * np.eye(1)
    parameters, errors = np.empty(X.shape), np.empty(len(y))
    for k in range(len(y)):
        kalman.predict()
        kalman.update(y[k], H=X[k : k + 1])
        parameters[k], errors[k] = kalman.x.ravel(), kalman.y.item()
    return parameters[-1]


def main() -> None:
    header("Estimator and peer", "Parameters", "blockident, µs a step", "Peer, µs a step", "Ratio")
    for title, block, peer in [
        ("RLS, padasip", bi.RLS(forgetting=FORGETTING), with_padasip),
        ("RKF, filterpy", bi.RKF(Q, R), with_filterpy),
    ]:
        for n in (4, 16, 64):
            random = np.random.default_rng(0)
            X = random.normal(size=(STEPS, n))
            y = X @ random.normal(size=n) + R**0.5 * random.normal(size=STEPS)

            def ours(block: bi.Block = block, X: Array = X, y: Array = y) -> bi.Result:
                inputs = {"regressors": X, "y": y}
                return bi.simulate(block, inputs=inputs, record=["parameters", "error"])

            head = X[:PEER_STEPS], y[:PEER_STEPS]
            np.testing.assert_allclose(peer(*head), ours()["parameters"][PEER_STEPS - 1], atol=1e-6)
            times = best_in_turns(ours, functools.partial(peer, *head), rounds=10)
            mine, theirs = np.divide(times, [STEPS, PEER_STEPS])
            row(title, str(n), f"{1e6 * mine:.2f}", f"{1e6 * theirs:.1f}", f"{theirs / mine:.0f}")
