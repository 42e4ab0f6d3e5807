"""The coverage of 95% intervals and the rejections of right models, over 1,000 seeds each.

It takes a minute or two, so it runs only when named: python -m benchmarks calibration
"""

from benchmarks.timing import header, row
from tests.calibration import ESTIMATORS, survey


def main() -> None:
    header(
        "Estimator",
        "Intervals cover",
        "Whiteness rejects",
        "Independence rejects",
        "Verdict passes",
    )
    for title, (block, plant) in ESTIMATORS.items():
        row(title, *(f"{share:.1%}" for share in survey(block, plant, seeds=1000)))
