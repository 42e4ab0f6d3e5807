"""The stopwatch and the table that the benchmarks share."""

import timeit
from collections.abc import Callable


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The best of several runs after a first, which may compile or page memory in."""
    work()
    return min(timeit.repeat(work, number=1, repeat=repeats))


def header(*titles: str) -> None:
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
