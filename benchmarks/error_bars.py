"""How often the estimate is within 1.96 standard errors of the truth, and what that costs.

It takes a few minutes, so it runs only when named: python -m benchmarks error_bars
"""

import os
import time
from pathlib import Path

import numpy as np

import blockident as bi
from benchmarks.timing import header, row
from tests import error_bars as bars
from tests.error_bars import NOISES, coverage, output_error, regression


def online(block, experiment, seeds, start=-1) -> str:
    return f"{coverage(bars.online_scores(block, experiment, seeds, start)):.1f}"


def offline(experiment, seeds, model, **options) -> str:
    return f"{coverage(bars.offline_scores(experiment, seeds, model, nk=1, **options)):.1f}"


def by_noise() -> None:
    header("Noise", "RLS", "0.995", "0.98", "Window", "RKF", "OE", "0.99", "`fit`")
    for noise in NOISES:
        row(
            noise,
            *(online(bi.RLS(lam), regression(noise), 500) for lam in (1, 0.995, 0.98)),
            online(bi.RLS(window=100), regression(noise), 50, 1000),
            online(bi.RKF(1e-6, 0.01), regression(noise, walk=1e-3), 100, 1000),
            *(
                online(bi.RecursiveOE(2, 2, forgetting=f), output_error(noise), 300)
                for f in (1, 0.99)
            ),
            offline(output_error(noise), 100, "oe", nb=2, nf=2, intercept=False),
        )


def by_experiment() -> None:
    header("Experiment", "Coverage")
    wrong = (bi.RKF(1e-6, 0.01 * factor) for factor in (0.01, 0.1, 10, 100))
    changes = {"walk": 1e-3}, {"walk": 3e-3}, {"walk": 1e-2}, {"sine": 0.1}
    cells = {
        "RKF, told 0.01, 0.1, 10 and 100 times the true `measurement_noise`": (
            online(block, regression("White", walk=1e-3), 100, 1000) for block in wrong
        ),
        "RLS at 0.99, as θ walks by 0.001, 0.003 and 0.01 a sample, or swings by 0.1": (
            online(bi.RLS(0.99), regression("White", 4000, **c), 50, 2000) for c in changes
        ),
        "RLS on one step at sample 10, 100 and 1,000, AR(0.8) noise": (
            online(bi.RLS(), bars.step_test("AR(0.8)", at), 300) for at in (10, 100, 1000)
        ),
        "RLS after 20, 50, 150 and 500 samples, white noise": (
            online(bi.RLS(), regression("White", steps), 300) for steps in (20, 50, 150, 500)
        ),
        "The same, AR(0.8) noise": (
            online(bi.RLS(), regression("AR(0.8)", steps), 300) for steps in (20, 50, 150, 500)
        ),
        "`fit` of OE with an offset on 200 samples, white and AR(0.8) noise": (
            offline(output_error(noise, 200, offset=40), 100, "oe", nb=2, nf=2)
            for noise in ("White", "AR(0.8)")
        ),
    }
    for title, figures in cells.items():
        row(title, ", ".join(figures))


def costs() -> None:
    header("Parameters", "RLS at 0.99, µs a sample", "With `stderr`")
    for n in 4, 16, 64:
        X = np.random.default_rng(0).normal(size=(2_000_000 // n**2 + 10_000, n + 1))
        inputs, seconds = {"regressors": X[:, 1:], "y": X[:, 0]}, np.zeros((5, 2))
        for turn, wanted in np.ndindex(seconds.shape):
            began = time.process_time()
            bi.simulate(bi.RLS(0.99), inputs=inputs, record=["parameters", "stderr"][: wanted + 1])
            seconds[turn, wanted] = time.process_time() - began
        row(str(n), *(f"{1e6 * best / len(X):.2g}" for best in seconds.min(axis=0)))


def main() -> None:
    for table in by_noise, by_experiment, costs:
        table()
        print()
    if folder := os.environ.get("BLOCKIDENT_DATA"):
        data = bars.emps(Path(folder))
        stderr = bi.simulate(bi.RLS(), inputs=data).final("stderr")
        print("EMPS, over Newey and West's:", (stderr / bars.newey_west(**data, lags=500)).round(2))
