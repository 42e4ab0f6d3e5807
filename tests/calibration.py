"""How often intervals cover and tests reject, over many seeds. The benchmarks use it too."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import blockident as bi

A, B, SIGMA, DRIFT = [1, -1.5, 0.7], [0, 1, 0.5], 0.5, 1e-5
ESTIMATORS = {
    "RLS": (bi.RLS(), "fir"),
    "RLS, 0.98": (bi.RLS(0.98), "fir"),
    "RKF": (bi.RKF(DRIFT, SIGMA**2), "drift"),
    "ARX": (bi.RecursiveARX(2, 2), "arx"),
    "ARX, coloured input": (bi.RecursiveARX(2, 2), "coloured"),
    "ARX, 0.98": (bi.RecursiveARX(2, 2, forgetting=0.98), "arx"),
    "ARX, window of 100": (bi.RecursiveARX(2, 2, window=100), "arx"),
    "ARMAX": (bi.RecursiveARMAX(2, 2, 1), "armax"),
    "OE": (bi.RecursiveOE(2, 2), "oe"),
    "BJ": (bi.RecursiveBJ(2, 1, 1, 2), "bj"),
    "CARARMA": (bi.RecursiveCARARMA(2, 2, 1, 0), "armax"),
}


class Survey(NamedTuple):
    coverage: float
    whiteness: float  # the share rejected at the 5% level
    independence: float
    passed: float


def record(plant, seed, steps=1000):
    """The data, and the true parameters at their end."""
    random = np.random.default_rng(seed)
    u, e = random.normal(size=(2, steps))
    u = lfilter([1], [1, -0.9], u) if plant == "coloured" else u
    if plant in ("fir", "drift"):
        X = np.lib.stride_tricks.sliding_window_view(np.pad(u, (2, 0)), 3)
        thetas = 1 + np.cumsum(
            (plant == "drift") * DRIFT**0.5 * random.normal(size=X.shape), axis=0
        )
        return {"regressors": X, "y": (X * thetas).sum(axis=1) + SIGMA * e}, thetas[-1]
    C, D, truth = {
        "armax": ([1, 0.5], A, [-1.5, 0.7, 1, 0.5, 0.5]),
        "oe": ([1], [1], [1, 0.5, -1.5, 0.7]),
        "bj": ([1, 0.5], [1, -0.8], [1, 0.5, 0.5, -0.8, -1.5, 0.7]),
    }.get(plant, ([1], A, [-1.5, 0.7, 1, 0.5]))
    return {"u": u, "y": lfilter(B, A, u) + lfilter(C, D, SIGMA * e)}, np.array(truth)


def survey(block, plant, seeds, steps=1000, graded=None):
    """Grading is the slowest part, so `graded` may limit it to the first so many seeds."""
    rows, passed = [], []
    for seed in range(seeds):
        data, truth = record(plant, seed, steps)
        result = bi.simulate(block, inputs=data, record=["error", "normalized_error", "stderr"])
        verdict = bi.validate(result)
        low, high = verdict.estimates.intervals().T
        covered = np.mean((low < truth) & (truth < high)) if len(low) == len(truth) else np.nan
        tests = verdict.whiteness, verdict.independence
        rows.append([covered, *(test.p_value < 0.05 for test in tests)])
        passed += [verdict.passed] if seed < (graded or seeds) else []
    return Survey(*np.mean(rows, axis=0), np.mean(passed))
