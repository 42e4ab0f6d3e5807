"""The work of a study: running one diagram on a batch of seeds, and reducing each run."""

import functools
import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from blockident.arrays import Floats, as_floats
from blockident.blocks.physical.state_filter import OnlineEstimator
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.graph import End
from blockident.diagrams.plan import Plan
from blockident.engine import short_runs
from blockident.engine.memory import SignalBuffer
from blockident.engine.names import Names
from blockident.engine.result import Result
from blockident.engine.run import Progress, Run, RunOptions
from blockident.errors import BlockidentError, RunError, UnknownName, refuse, shown
from blockident.numerics.kernel_types import Counts
from blockident.studies.run_table import Key, RunTable
from blockident.studies.truth import Truth

MAX_RELATIVE_ERROR = 1e6  # an estimate so far off has diverged, though no block stopped the run

Measure = Callable[[Result], Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Job:
    """The work at one setting of the sweeps. Its plan holds any logs, so workers need no files."""

    diagram: Diagram
    plan: Plan
    names: Names
    steps: int
    decimation: int
    finals: list[str]
    trajectories: list[str]
    estimators: dict[str, OnlineEstimator]
    truths: dict[str, Truth]
    measure: Measure | None

    @functools.cached_property
    def points(self) -> int:
        """The number of ticks that are kept: every `decimation` ticks, and the last."""
        return len(range(0, self.steps - 1, self.decimation)) + 1

    @functools.cached_property
    def recorded(self) -> list[str]:
        """The signals that a run records: those to keep, and those that the errors need."""
        names = [*self.trajectories]
        for estimator, truth in self.truths.items():
            names += [f"{estimator}.parameters"] if truth.known else []
            names += [self.names[wire.signal] for wire in truth.wires]
        return list(dict.fromkeys(names))

    def shapes(self, trajectories: list[str]) -> dict[Key, tuple[int, ...]]:
        """Return the shape of all that is kept of a run, other than its measures."""
        signals = self.names.signals
        shapes = {Key("final", name): signals[name].shape for name in self.finals}
        shapes |= {
            Key("trajectory", name): (self.points, *signals[name].shape) for name in trajectories
        }
        for name, truth in self.truths.items():
            shapes |= {Key("truth", name): truth.fixed.shape, Key("dof", name): ()}
            shapes |= {Key("error", name): (self.points,)} if truth.known else {}
        return shapes

    def values_per_run(self, trajectories: list[str]) -> int:
        return sum(map(math.prod, self.shapes(trajectories).values()))

    def new_run(self) -> Run:
        record: list[End] = [*self.recorded, *(self.finals if self.measure else [])]
        options = RunOptions(decimation=1 if self.measure else self.decimation, all_finals=True)
        return Run(self.diagram, None, record, options, self.plan)

    def places(self, run: Run) -> tuple[Counts, Counts]:
        """Return where the values to keep are in a run's frame, and among its last signals."""
        ticks = np.arange(self.points - 1) * self.decimation
        early = [run.places_in_frame(name, ticks, self.steps) for name in self.recorded]
        last = [run.places_in_signals(name) for name in [*self.recorded, *self.finals]]
        return _joined(early), _joined(last)

    def store_signals(self, early: Floats, last: Floats, table: RunTable) -> None:
        """Sort those values, which have a row for each run, into the table."""
        trajectories = [table.rows[Key("trajectory", name)] for name in self.recorded]
        finals = [table.rows[Key("final", name)] for name in self.finals]
        _spread(early, [rows[:, :-1] for rows in trajectories])
        _spread(last, [rows[:, -1] for rows in trajectories] + finals)

    def compare_with_truth(self, table: RunTable, name: str) -> None:
        """Compare an estimator with the truth, in all the table's runs at once."""
        rows, truth = table.rows, self.truths[name]
        theta = rows[Key("final", f"{name}.parameters")]
        samples = rows[Key("final", f"{name}.samples")]
        is_finite, dofs = np.isfinite(theta).all(axis=1), {}
        for run in table.succeeded:
            if (counts := samples[run].tobytes()) not in dofs:  # which most runs share
                dofs[counts] = self.estimators[name].degrees_of_freedom(
                    samples[run], theta.shape[1]
                )
            rows[Key("dof", name)][run] = dofs[counts]
            if not is_finite[run]:
                table.add_failure(run, f"{name}: its last estimate is not finite.")
        if not (known := truth.known):
            return
        estimates = rows[Key("trajectory", f"{name}.parameters")]
        true = np.broadcast_to(truth.fixed, estimates.shape).copy()
        for signal, channels, slots in truth.wires:
            trajectory = rows[Key("trajectory", self.names[signal])]
            true[..., slots] = trajectory.reshape(len(trajectory), self.points, -1)[..., channels]
        with np.errstate(all="ignore"):
            size, miss = _norm(true, known), _norm(estimates - true, known)
            rows[Key("truth", name)][:] = true[:, -1]
            rows[Key("error", name)][:] = miss / np.where(size > 0, size, 1.0)
        for run in table.succeeded:
            if miss[run, -1] > MAX_RELATIVE_ERROR * size[run, -1] > 0:
                problem = f"{name}: its last estimate is off by {miss[run, -1]:.3g}."
                table.add_failure(run, problem)


def _joined(places: list[Counts]) -> Counts:
    return np.concatenate([np.zeros(0, dtype=int), *places], axis=None)


def _spread(columns: Floats, targets: list[Floats]) -> None:
    start = 0
    for target in targets:
        end = start + math.prod(target.shape[1:])
        target[...], start = columns[:, start:end].reshape(target.shape), end


def _norm(vectors: Floats, slots: list[int]) -> Floats:
    """Return the Euclidean norm, summed in a fixed order. NumPy's depends on the batch's size."""
    return np.sqrt(sum(vectors[..., slot] ** 2 for slot in slots))


class Batch(NamedTuple):
    """Some seeds of one job, which a worker runs in one go."""

    job: Job
    seeds: range


def run_batch(
    batch: Batch, stop: threading.Event | None = None, spare: threading.local | None = None
) -> RunTable:
    """Run a batch. Each run depends on its seed alone, and not on its batch or its worker.

    spare: where each thread keeps its engine, which its next batch of the same job takes up.
    """
    (job, seeds), spare = batch, spare or threading.local()
    if getattr(spare, "job", None) is not job:
        spare.job, spare.run = job, job.new_run()
    run, table = spare.run, RunTable(len(seeds), job.shapes(job.recorded))
    in_frame, in_signals = job.places(run)
    early, last = np.zeros((len(seeds), len(in_frame))), np.zeros((len(seeds), len(in_signals)))

    def raise_if_stopped(done: int, total: int) -> None:
        if stop and stop.is_set():
            raise CancelledError

    row, at_once = 0, 0
    while row < len(seeds):
        if at_once:
            raise_if_stopped(row, len(seeds))
            group, kept = seeds[row : row + at_once], (early[row:], last[row:])
            done = short_runs.run_seeds(run, group, job.steps, (in_frame, in_signals), kept)
            table.done[row : row + done], row = True, row + done
            if done == len(group):
                continue
        # The first run shows how long one takes, and one that has failed is repeated for its error.
        began = time.perf_counter()
        try:
            frame, measured = _run_one(job, run, seeds[row], raise_if_stopped)
        except RunFailure as failure:
            table.add_failure(row, str(failure))
        else:
            early[row], last[row] = frame.values[in_frame], run.memory.signals[in_signals]
            table.add_run(row, _as_rows(measured))
            seconds = time.perf_counter() - began
            at_once = 0 if job.measure else short_runs.count_at_once(run, job.steps, seconds)
        row += 1
    job.store_signals(early, last, table)
    for estimator in job.estimators:
        job.compare_with_truth(table, estimator)
    for rows in table.rows.values():
        rows[list(table.failures)] = np.nan
    for name in {*job.recorded} - {*job.trajectories}:
        del table.rows[Key("trajectory", name)]
    return table


class RunFailure(Exception):
    """What ends one run of a study, and not the study."""


def _run_one(job: Job, run: Run, seed: int, progress: Progress) -> tuple[SignalBuffer, Any]:
    """Return a run's recording, and what the job's measure makes of it."""
    run.restart(seed, job.steps)
    try:
        frame = run.record({}, job.steps, progress)
    except RunError as error:
        raise RunFailure(error) from None
    try:
        return frame, job.measure(run.result(frame, {}, 0)) if job.measure else {}
    except UnknownName:  # a mistake in the measure, and no fault of this run
        raise
    except BlockidentError as error:
        raise RunFailure(error) from None


def _as_rows(measured: Any) -> dict[Key, Floats]:
    try:
        return {Key("measured", str(name)): as_floats(value) for name, value in measured.items()}
    except (AttributeError, ValueError):
        form = 'must return numbers or arrays by name, like {"peak": 1.5}'
        raise refuse("measure", f"{form}; got {shown(measured)}.") from None
