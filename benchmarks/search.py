"""The time and memory that `identify` takes with no options: python -m benchmarks search"""

import time

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import blockident as bi
from benchmarks.timing import header, peak_megabytes, row

SIZES = [(2_000, 1, 1), (2_000, 5, 1), (20_000, 1, 1), (1_000_000, 1, 1), (20_000, 20, 10)]


def seconds(rows: int, inputs: int, outputs: int) -> float:
    """Time the search on a plant of some lags, with stepped inputs and a noisy sensor."""
    random = np.random.default_rng(0)
    u = random.normal(size=(rows // 10, inputs)).repeat(10, axis=0)
    poles = np.exp(-1 / np.geomspace(2, 40, max(outputs, 3)))
    x = np.transpose([lfilter([0, 1 - p], [1, -p], u @ random.normal(size=inputs)) for p in poles])
    y = x @ random.normal(size=(len(poles), outputs))
    y += 0.1 * y.std(axis=0) * random.normal(size=y.shape)
    log, start = pd.DataFrame(np.hstack([u, y])).add_prefix("x"), time.perf_counter()
    str(bi.identify(log, list(log)[:inputs], list(log)[inputs:]))
    return time.perf_counter() - start


def main() -> None:
    seconds(200, 1, 1)  # which compiles
    header("Rows", "Inputs", "Outputs", "Seconds", "Peak MB")
    for size in SIZES:
        memory = peak_megabytes(f"from benchmarks.search import seconds; seconds{size}")
        row(*(f"{count:,}" for count in size), f"{seconds(*size):.1f}", f"{memory:.0f}")
