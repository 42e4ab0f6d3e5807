"""1e8 samples of quiet spells, gaps and jumps, through each kind of tracking estimator.

It takes some minutes, so it runs only when named: python -m benchmarks soak
"""

import numpy as np

import blockident as bi
from benchmarks.timing import header, row
from tests.soak import ESTIMATORS, soak

FRAMES, FRAME = 100, 1_000_000


def main() -> None:
    header("Estimator", "Worst error while quiet", "Worst error at a frame's end", "Last error")
    for title, block in ESTIMATORS.items():
        quiet, ends = np.transpose(
            list(soak(bi.Simulation(block, record="parameters"), FRAMES, FRAME))
        )
        row(title, f"{quiet.max():.3f}", f"{ends.max():.3f}", f"{ends[-1]:.3f}")
