"""Monte Carlo studies of the MIESG paper's first example: time, cores and memory."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import blockident as bi
from benchmarks.speed import diagram as reference_diagram
from benchmarks.timing import best_in_turns, header, peak_megabytes, python, row
from tests.papers import EXAMPLE_1

RUNS, STEPS = 1000, 3000
STUDY = "from benchmarks.studies import *; study = bi.monte_carlo(diagram(), {}, STEPS)"


def diagram() -> bi.Diagram:
    d, (A1, B1, C, D) = bi.Diagram(), EXAMPLE_1
    u = d.add("u", bi.WhiteNoise(shape=2))
    w = d.add("w", bi.ARMANoise(C=C, D=D, std=0.1, shape=2))
    y = d.add("y", bi.ARX(A=[np.eye(2), A1], B=[np.zeros((2, 2)), B1]), u=u, e=w)
    d.add("est", bi.MIESG(**EXAMPLE_1.orders), u=u, y=y)
    return d


def main() -> None:
    def study(workers: int) -> Callable[[], object]:
        return lambda: bi.monte_carlo(diagram(), RUNS, STEPS, workers=workers)

    def short_study(workers: int) -> Callable[[], object]:
        return lambda: bi.monte_carlo(reference_diagram(), 5000, 100, workers=workers)

    def long_run(seed: int) -> None:
        """Here Python does next to nothing, so it shows what the machine allows."""
        bi.simulate(diagram(), RUNS * STEPS // 2, seed=seed, record=[])

    with ThreadPoolExecutor(2) as pool:
        pairs = lambda: list(map(long_run, [0, 1])), lambda: list(pool.map(long_run, [0, 1]))
        one, two, in_turn, together = best_in_turns(study(1), study(2), *pairs, rounds=15)
    header("Job", "Cost")
    row("1,000 runs on one thread; on two", f"{one:.2f} s; {two:.2f} s")
    row("The gain from the second", f"{one / two:.2f} times")
    row("The same gain for two long runs", f"{in_turn / together:.2f} times")
    one, two = best_in_turns(short_study(1), short_study(2), rounds=15)
    row(
        "A run of 100 steps, in 5,000, on one thread; on two",
        f"{200 * one:.0f} µs; {200 * two:.0f} µs",
    )
    row("The gain from the second", f"{one / two:.2f} times")
    began = time.perf_counter()
    python("-c", STUDY.format(RUNS))
    row("1,000 runs in a new process, start-up included", f"{time.perf_counter() - began:.1f} s")
    if sys.platform == "linux":
        few, many = (peak_megabytes(STUDY.format(runs)) for runs in (RUNS, 10 * RUNS))
        [case] = bi.monte_carlo(diagram(), 1, STEPS).cases
        kept = sum(rows.nbytes for rows in case.run_table.rows.values()) * 9 * RUNS / 1e6
        row("Peak memory of 1,000 runs; of 10,000", f"{few:.0f} MB; {many:.0f} MB")
        row("What is kept of those 9,000 more", f"{kept:.0f} MB")
