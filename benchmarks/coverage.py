"""How often the Kalman filters' 95% intervals hold the truth, over 500 seeds.

It takes a few minutes, so it runs only when named: python -m benchmarks coverage
"""

import blockident as bi
from benchmarks.timing import header, row
from tests.physics import RIGS, coverage

SETTINGS = {
    "20% off, and the filter is told so": {},
    "20% off, default deviations": {"knows_doubts": False},
    "50% off, default deviations": {"knows_doubts": False, "doubt": 0.5},
}


def main() -> None:
    titles = [(name, kind) for name in RIGS for kind in (bi.EKF, bi.UKF)]
    header("First values", *(f"{name.title()}, {kind.__name__}" for name, kind in titles))
    for setting, options in SETTINGS.items():
        shares = (100 * coverage(RIGS[name], kind, 500, **options) for name, kind in titles)
        row(setting, *(f"{own.min():.1f} to {own.max():.1f}" for own in shares))
