"""Progress on standard error: a bar on a terminal, and a line for each tenth in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

QUIET_SECONDS = 1.0  # a shorter run shows nothing


@contextmanager
def progress_report(title: str = "Running") -> Iterator[Callable[[int, int], None]]:
    """Give a function that shows progress, when called with the work done and its total."""
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True)
    task, began, tenths = bar.add_task(title), 0.0, -1

    def show(done: int, total: int) -> None:
        nonlocal began, tenths
        began = began or time.monotonic()
        if time.monotonic() - began < QUIET_SECONDS:
            return
        if console.is_terminal:
            bar.update(task, completed=done, total=total)
            bar.start()
        elif tenths < (tenths := 10 * done // total):
            console.print(f"{title}: {done / total:.0%}")

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
