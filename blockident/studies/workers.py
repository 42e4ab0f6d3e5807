"""Handing batches to threads, processes or a cluster, and getting every one back."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Generator, Iterable
from concurrent import futures
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import cloudpickle

from blockident.errors import refuse, shown
from blockident.studies.jobs import Batch, Job, run_batch
from blockident.studies.run_table import RunTable

MAX_PENDING = 1000
POLL_SECONDS = 0.1  # Windows takes Ctrl-C only between waits
WORKER_CHECK_SECONDS = 3.0
LOSSES = futures.BrokenExecutor, CancelledError, ConnectionError
DASK_LOSSES = {"KilledWorker", "CommClosedError", "ClosedClientError"}  # by name: it is optional
DASK_CLOSED = {"closing", "closed"}

Tag = TypeVar("Tag")
log = logging.getLogger("blockident")


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def as_executor(given: Any, workers: int | None) -> Executor | None:
    """Check the argument `executor`, and turn a Dask client into an executor."""
    if given is None:
        return None
    if hasattr(given, "get_executor") and not isinstance(given, type):  # a Dask client
        if given.status in DASK_CLOSED:
            raise refuse("executor", "this Dask client is closed. Connect a new one.")
        given = given.get_executor(pure=False)
    if not isinstance(given, Executor):
        kinds = "must be a concurrent.futures executor or a Dask client"
        cure = "For a number of threads, use workers=."
        raise refuse("executor", f"{kinds}; got {shown(given)}. {cure}")
    if workers is not None:
        raise refuse("workers", "is for a study with no executor. Size the executor instead.")
    return given


def run_batches(
    batches: Iterable[tuple[Tag, Batch]], executor: Executor | None, workers: int | None
) -> Generator[tuple[Tag, RunTable]]:
    """Yield each batch's table as it finishes. Batches that the executor loses are run here."""
    threads, stop = ThreadPoolExecutor(workers or _cores()), threading.Event()
    remote = None if executor is None else UserExecutor(executor, stop)
    waiting, spare = iter(batches), threading.local()
    pending: dict[Future[RunTable], tuple[Tag, Batch, UserExecutor | None]] = {}

    def submit(tag: Tag, batch: Batch, remote: UserExecutor | None) -> None:
        future = remote.submit(batch) if remote else threads.submit(run_batch, batch, stop, spare)
        pending[future] = tag, batch, remote

    try:
        while True:
            for tag, batch in itertools.islice(waiting, MAX_PENDING - len(pending)):
                submit(tag, batch, remote)
            if not pending:
                return
            futures.wait(pending, POLL_SECONDS, futures.FIRST_COMPLETED)
            if remote:
                remote.warn_if_no_workers()
            # `wait` overlooks futures that were cancelled when their executor shut down.
            for future, (tag, batch, place) in list(pending.items()):
                if future.done() or (place and place.closed):
                    del pending[future]
                    if (table := place.collect(future) if place else future.result()) is None:
                        submit(tag, batch, None)
                    else:
                        yield tag, table
    finally:
        stop.set()
        for future in pending:
            future.cancel()
        threads.shutdown()


class BatchError(Exception):
    """A wrapper for what a batch raised, so that it is not taken for the executor's failure."""


class UserExecutor:
    """The user's executor. It tells lost work from a fault in the study and a faulty set-up."""

    def __init__(self, executor: Executor, stop: threading.Event) -> None:
        self._executor, self._stop = executor, stop
        self._client: Any = getattr(executor, "_client", None)  # that of Dask's executor
        self._pickles: dict[int, bytes] = {}
        self._last_heard = time.monotonic()
        self._no_workers = self._has_lost = False

    @property
    def closed(self) -> bool:
        """Whether the Dask client has closed, after which its futures may never finish."""
        return getattr(self._client, "status", None) in DASK_CLOSED

    def submit(self, batch: Batch) -> Future[RunTable]:
        try:
            if isinstance(self._executor, ThreadPoolExecutor):
                return self._executor.submit(_run, batch, self._stop)
            return self._executor.submit(_run_pickled, self._pickled(batch.job), batch.seeds)
        except Exception as error:  # a pool of processes refuses all work once one has died
            refused: Future[RunTable] = Future()
            refused.set_exception(error)
            return refused

    def _pickled(self, job: Job) -> bytes:
        """Pickle a job once. Plain pickle could not send the user's lambdas and classes."""
        if id(job) not in self._pickles:
            self._pickles[id(job)] = cloudpickle.dumps(job)
        return self._pickles[id(job)]

    def collect(self, future: Future[RunTable]) -> RunTable | None:
        """Return the batch's table, or None if its worker was lost. Any other failure is raised."""
        self._last_heard = time.monotonic()
        error = future.exception() if future.done() and not future.cancelled() else CancelledError()
        if error is None:
            return future.result()
        if isinstance(error, BatchError):
            fault: BaseException = error.args[0]
            # A pool of processes sends the worker's traceback as the cause of the BatchError.
            raise fault from (fault.__cause__ if fault.__traceback__ else error.__cause__)
        reason = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(":. ")
        if not _is_loss(error):
            cure = (
                "It must be running, all that the diagram and the measure use must pickle, and "
                "its workers need the same versions of Python, blockident and your modules."
            )
            raise refuse("executor", f"could not run the study ({reason}). {cure}") from error
        if not self._has_lost:
            log.warning("The executor lost some runs (%s). They run here.", reason)
        self._has_lost = True
        return None

    def warn_if_no_workers(self) -> None:
        """Warn if a quiet Dask cluster has no workers. More may join, so the study waits."""
        due = time.monotonic() > self._last_heard + WORKER_CHECK_SECONDS
        if not due or getattr(self._client, "status", None) != "running":
            return
        try:
            no_workers = not self._client.nthreads()
        except (OSError, RuntimeError, CancelledError):  # it is closing, which its futures show
            no_workers = self._no_workers
        if no_workers and not self._no_workers:
            log.warning(
                "The Dask cluster has no workers. The study waits for one to join; "
                "Ctrl-C stops it and keeps the finished runs."
            )
        self._no_workers, self._last_heard = no_workers, time.monotonic()


def _is_loss(error: BaseException) -> bool:
    return isinstance(error, LOSSES) or type(error).__name__ in DASK_LOSSES


def _run(batch: Batch, stop: threading.Event | None = None) -> RunTable:
    try:
        return run_batch(batch, stop)
    except Exception as error:
        raise BatchError(error) from error


def _run_pickled(job: bytes, seeds: range) -> RunTable:
    """Unpickle a job and run it. Left to the pool, a failure would look like a lost worker."""
    return _run(Batch(cloudpickle.loads(job), seeds))
