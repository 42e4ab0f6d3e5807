"""The prediction-error estimators on slow plants, and on a population of ordinary experiments.

It takes a few minutes, so it runs only when named: python -m benchmarks startup
"""

import itertools

import numpy as np
from scipy.signal import lfilter

import blockident as bi
from benchmarks.timing import header, row
from tests.experiments import (
    CHANGES,
    changing_plant,
    ordinary_experiment,
    plant_of,
    slow_errors,
    step_error,
    two_or_three_inputs,
    with_orders,
)

NOISES = [(0.01, 0), (0.1, 0), (0.5, 0), (0.1, 0.9), (0.3, 0.9)]
A, B = [1, -1.5, 0.7], [0, 1, 0.5]


def median_and_failures(errors: np.ndarray) -> str:
    return f"{np.median(errors):.2g} ({np.mean(errors > 10):.0%})"


def slow_plants() -> None:
    kinds = ["ARX", "OE", "BJ", "ARMAX", "IML"]
    header("Sensor noise", *kinds)
    for noise, pole in NOISES:
        every = (slow_errors(kind, noise, pole, seeds=30)[0] for kind in kinds)
        row(f"{f'AR({pole})' if pole else 'White'}, {noise:.0%}", *map(median_and_failures, every))


def population(runs: int = 600) -> None:
    header(
        "Estimator",
        "Disturbance",
        "Median error",
        "Under 10%",
        "Valid",
        "Worst when valid",
        "Wrong ones graded good",
        "Right ones that pass",
    )
    for kind, disturbance in [("OE", 0), ("BJ", 0), ("ARX", 0), ("OE", 0.1), ("BJ", 0.1)]:
        rows = []
        for seed in range(runs):
            experiment = ordinary_experiment(seed, disturbance)
            result = bi.simulate(experiment.estimator(kind), inputs=experiment.data)
            verdict = bi.validate(result)
            grades = verdict.grade == "good", verdict.passed
            rows.append((experiment.error(result), result.final("valid"), *grades))
        errors, *flags = np.transpose(rows)
        (valid, good, passed), wrong = np.array(flags, bool), errors > 10
        row(
            kind,
            f"{disturbance:.0%}",
            f"{np.median(errors):.2g}%",
            f"{np.mean(~wrong):.1%}",
            f"{valid.mean():.1%}",
            f"{errors[valid].max():.0f}%",
            f"{good[wrong].sum()} of {wrong.sum()}",
            f"{passed[errors < 5].mean():.1%}",
        )


def changes(seeds: int = 20) -> None:
    header("Estimator", "Forgetting", "After 500 samples", "After 1,000", "After 4,000")
    for kind, forgetting in itertools.product(["OE", "BJ", "ARMAX"], [0.998, "auto"]):
        rows, block = [], with_orders(kind, 2, forgetting=forgetting)
        for change, seed in itertools.product(CHANGES, range(seeds)):
            data, new = changing_plant(change, seed)
            result = bi.simulate(block, inputs=data, record=["B", "A" if kind == "ARMAX" else "F"])
            rows.append([step_error(plant_of(result, k), new) for k in (4500, 5000, 7999)])
        row(kind, str(forgetting), *map(median_and_failures, np.transpose(rows)))


def other_cases() -> None:
    header("Case", "Figure")
    for kind in "slow", "white":
        experiments = (two_or_three_inputs(kind, seed) for seed in range(100))
        block = with_orders("OE", 2)
        errors = [error(bi.simulate(block, inputs=data, record=[])) for data, error in experiments]
        row(f"OE with several {kind} inputs: over 6.7%", f"{np.mean(np.array(errors) > 6.7):.0%}")
    for F in A, np.poly(0.99 * np.exp([0.3j, -0.3j])).real.round(4).tolist(), [1, 0.5, 0.3]:
        squares = []
        for seed in range(200):
            u, e = np.random.default_rng(seed).normal(size=(2, 2000))
            data = {"u": u, "y": lfilter(B, F, u) + 0.5 * e}
            theta = bi.simulate(bi.RecursiveOE(2, 2), inputs=data, record=[]).final("parameters")
            squares.append(np.sum((theta - [*B[1:], *F[1:]]) ** 2))
        row(f"OE with a white input and F = {F}: RMS error", f"{np.mean(squares) ** 0.5:.2g}")
    for C in A, [1, 0.5, 0.2]:
        worst, block = 0.0, bi.RecursiveARMAX(2, 2, 2, forgetting=0.98)
        for seed in range(30):
            u, e = np.random.default_rng(seed).normal(size=(2, 22_000))
            u[2000:] = 0.7
            data = {"u": u, "y": lfilter(B, A, u) + lfilter(C, A, 0.1 * e)}
            theta = bi.simulate(block, inputs=data, record="parameters")["parameters"]
            worst = max(worst, abs(theta[2000:, :4] - [*A[1:], *B[1:]]).max())
        row(f"ARMAX in a long rest with C = {C}: worst error", f"{worst:.2g}")


def main() -> None:
    for table in slow_plants, population, changes, other_cases:
        table()
        print()
