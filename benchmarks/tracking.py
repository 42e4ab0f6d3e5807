"""The laws that tune themselves, beside the best fixed forgetting factor.

It takes half a minute, so it runs only when named: python -m benchmarks tracking
"""

import itertools

import blockident as bi
from benchmarks.timing import header, row
from tests.tracking import (
    CHANGES,
    INPUTS,
    NOISES,
    constant_plant_error,
    fixed_errors,
    record,
    score,
)

SEEDS = 50


def main() -> None:
    header("Change", "1", "0.99", '"auto"', "RKF()", "Its R, over the true one")
    for title, change in CHANGES.items():
        records = [record(change, seed) for seed in range(SEEDS)]
        fixed = fixed_errors(records)
        best, usual = min(fixed.values()), fixed_errors(records, [0.99])[0.99]
        auto, kalman = (score(block, records) for block in (bi.RLS("auto"), bi.RKF()))
        found = (f"{s.error / best:.2f} ({s.coverage:.0%})" for s in (auto, kalman))
        row(title, f"{fixed[1] / best:.3g}", f"{usual / best:.3g}", *found, f"{kalman.noise:.2f}")
    print()
    header("Input", "Noise", "1", "0.99", '"auto"')
    for case in itertools.product(INPUTS, NOISES):
        errors = (constant_plant_error({"forgetting": lam}, *case, 10) for lam in (1, 0.99, "auto"))
        row(*case, *(f"{error:.2g}" for error in errors))
