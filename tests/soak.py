"""A long life for an estimator. The tests run a short one, and the benchmarks a long one."""

import numpy as np
from scipy.signal import lfilter

import blockident as bi

EXCITED, NOISE = 5000, 0.01
ESTIMATORS = {
    "ARX, forgetting": bi.RecursiveARX(2, 2, forgetting=0.99),
    "ARX, Kalman": bi.RecursiveARX(2, 2, process_noise=1e-8, measurement_noise=NOISE**2),
    "ARMAX, forgetting": bi.RecursiveARMAX(2, 2, 1, forgetting=0.99),
    "OE, forgetting": bi.RecursiveOE(2, 2, forgetting=0.99),
    "BJ, forgetting": bi.RecursiveBJ(2, 1, 1, 2, forgetting=0.99),
}


def soak(live, frames, length):
    """Each frame has a new plant, a long quiet spell, and gaps short and long.

    Yields the worst error of the plant's parameters while quiet, and their error at the end.
    """
    random = np.random.default_rng(0)
    for _ in range(frames):
        radius, angle, b1 = random.uniform([0.7, 0.3, 0.8], [0.9, 0.8, 1.2])
        A, B = [1, -2 * radius * np.cos(angle), radius**2], [0, b1, 0.5]
        u, e = random.normal(size=(2, length))
        u[EXCITED:-EXCITED] = random.choice([0, 0.7])
        y = lfilter(B, A, u) + lfilter([1], A, NOISE * e)
        for signal in u, y:
            signal[random.random(length) < 0.001] = np.nan
            signal[(start := random.integers(EXCITED, length // 2)) : start + 2000] = np.nan
        result = live.advance({"u": u, "y": y})
        truth = {"a1": A[1], "a2": A[2], "f1": A[1], "f2": A[2], "b1": b1, "b2": 0.5}
        misses = [
            abs(result["parameters"][:, i] - truth[label])
            for i, label in enumerate(result.labels("parameters"))
            if label in truth
        ]
        assert np.isfinite(result["parameters"]).all()
        yield np.max(misses, axis=0)[EXCITED:-EXCITED].max(), np.max(misses, axis=0)[-1]
