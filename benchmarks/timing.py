"""The stopwatch, the memory gauge and the table that the benchmarks share."""

import os
import re
import subprocess
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).parent.parent


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The best of several runs after a first, which may compile or page memory in."""
    work()
    return min(timeit.repeat(work, number=1, repeat=repeats))


def best_in_turns(*works: Callable[[], object], rounds: int) -> list[float]:
    """The best time of each. They take turns, so that a busy spell of the machine hits all."""
    times = [[timeit.timeit(work, number=1) for work in works] for _ in range(rounds + 1)]
    return [min(own) for own in zip(*times[1:], strict=True)]


def python(*arguments: str, **environment: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | environment, text=True)


def peak_megabytes(code: str) -> float:
    """Of a new process that runs the code, on Linux."""
    status = python("-c", f"{code}; print(open('/proc/self/status').read())")
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def header(*titles: str) -> None:
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
