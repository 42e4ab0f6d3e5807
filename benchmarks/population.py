"""How near `identify` comes to random plants, and how often its intervals hold the truth.

It takes some minutes, so it runs only when named: python -m benchmarks population
"""

from multiprocessing import Pool

import pandas as pd

from benchmarks.timing import header, row
from tests.population import outcome

SEEDS = range(5000, 5200)


def main() -> None:
    with Pool() as pool:
        table = pd.DataFrame(pool.map(outcome, SEEDS, chunksize=1))
    titles = "Mean error", "Worst", "Accurate ones that pass", "Gain covered", "Lag covered"
    header("Experiment", "Plants", *titles)
    for name, own in [*table.groupby("experiment"), ("all", table)]:
        shares = own.passed[own.error < 5], own.gain, own.lag.astype(float)
        errors = f"{own.error.mean():.1f}%", f"{own.error.max():.1f}%"
        row(name, str(len(own)), *errors, *(f"{share.mean():.0%}" for share in shares))
