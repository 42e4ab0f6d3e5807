"""Handing batches to threads, processes or a cluster, and getting every one back."""

import itertools
import logging
import os
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from blockident.analysis.studies.jobs import Batch, run_batch
from blockident.analysis.studies.ledger import Ledger
from blockident.errors import refuse, shown

MOST_PENDING = 1000
POLL_SECONDS = 0.1  # Windows takes Ctrl-C only between waits

Tag = TypeVar("Tag")
log = logging.getLogger("blockident")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def as_executor(given: Any) -> Executor | None:
    if given is None or isinstance(given, Executor):
        return given
    if hasattr(given, "get_executor") and not isinstance(given, type):  # a Dask client
        return as_executor(given.get_executor(pure=False))
    kinds = "must be a concurrent.futures executor or a Dask client"
    raise refuse("executor", f"{kinds}; got {shown(given)}. For a number of threads, use workers=.")


def completed(
    batches: Iterable[tuple[Tag, Batch]], executor: Executor | None, workers: int | None
) -> Generator[tuple[Tag, Ledger]]:
    """Each batch's ledger as it finishes. What the executor loses is run on threads here."""
    threads, stop = ThreadPoolExecutor(workers or cores()), threading.Event()
    waiting = iter(batches)
    pending: dict[Future[Ledger], tuple[Tag, Batch]] = {}
    elsewhere: set[Future[Ledger]] = set()
    losses = itertools.count()

    def submit(tag: Tag, batch: Batch, executor: Executor | None) -> None:
        if executor is None:
            future = threads.submit(run_batch, batch, stop)
        else:
            elsewhere.add(future := _submitted(executor, batch, stop))
        pending[future] = tag, batch

    try:
        while True:
            for tag, batch in itertools.islice(waiting, MOST_PENDING - len(pending)):
                submit(tag, batch, executor)
            if not pending:
                return
            for future in wait(pending, POLL_SECONDS, FIRST_COMPLETED).done:
                tag, batch = pending.pop(future)
                if future in elsewhere and (loss := future.cancelled() or future.exception()):
                    if not next(losses):
                        log.warning("The executor lost some runs (%r). They run here.", loss)
                    submit(tag, batch, None)
                else:
                    yield tag, future.result()
                elsewhere.discard(future)
    finally:
        stop.set()
        for future in pending:
            future.cancel()
        threads.shutdown()


def _submitted(executor: Executor, batch: Batch, stop: threading.Event) -> Future[Ledger]:
    """A pool of processes refuses all work once one of them has died."""
    shares_memory = isinstance(executor, ThreadPoolExecutor)
    try:
        return executor.submit(run_batch, batch, stop if shares_memory else None)
    except Exception as error:
        refused: Future[Ledger] = Future()
        refused.set_exception(error)
        return refused
