"""How the grades of `validate` compare with the true error of each model's step response.

It takes some minutes, so it runs only when named: python -m benchmarks grades
"""

from benchmarks.timing import header, row
from tests.grading import METHODS, SCENARIOS, Graded, held_out, ordinary, share

SEEDS, EXPERIMENTS = 20, 500


def compare(title: str, rows: list[Graded], wrong_from: float) -> None:
    right = [r for r in rows if r.truth < 5]
    wrong = [r for r in rows if r.truth > wrong_from]
    cells = [str(len(right)), f"{share(right, 'good', 'fair'):.1%}", str(len(wrong))]
    cells += [f"{share(wrong, grade):.1%}" for grade in ("good", "fair")]
    row(title, *(cell.replace("nan%", "-") for cell in cells))


def main() -> None:
    header("On held-out rows", "Error under 5%", "Pass", "Error over 20%", "Good", "Fair")
    noisy = []
    for model in "arx", "oe":
        found = {n: [held_out(n, seed, model) for seed in range(SEEDS)] for n in SCENARIOS}
        compare(model.upper(), [r for rows in found.values() for r in rows], 20)
        noisy += [r for n in SCENARIOS if n.startswith(("sensor", "rounding")) for r in found[n]]
    print(f"\nWith only sensor noise or rounding, {share(noisy, 'good'):.1%} are good.\n")
    header("On their own rows", "Error under 5%", "Pass", "Error over 10%", "Good", "Fair")
    experiments = [ordinary(seed) for seed in range(EXPERIMENTS)]
    for title, method in METHODS.items():
        compare(title, [method(experiment) for experiment in experiments], 10)
