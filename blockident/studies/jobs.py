"""The work of a study: running one diagram on a batch of seeds, and reducing each run."""

import functools
import math
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from blockident.arrays import Floats, as_floats
from blockident.blocks.estimators.estimator import Estimator
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.graph import End
from blockident.diagrams.plan import Plan
from blockident.engine.names import Names
from blockident.engine.result import Result
from blockident.engine.run import Run, RunOptions
from blockident.errors import BlockidentError, RunError, UnknownName, refuse, shown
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
    estimators: dict[str, Estimator]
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

    def store_signals(self, result: Result, table: RunTable, run: int) -> None:
        """Copy a run's signals into the table.

        This holds Python's lock, which threads share, so arithmetic waits for `compare_with_truth`.
        """
        rows, finals = table.rows, result.finals
        for name in self.finals:
            rows[Key("final", name)][run] = finals[name]
        for name in self.recorded:
            trajectory = rows[Key("trajectory", name)][run]
            values = result.values_at(name, range(0, self.steps, self.decimation))
            trajectory[:-1], trajectory[-1] = values[: self.points - 1], finals[name]

    def compare_with_truth(self, table: RunTable, name: str) -> None:
        """Compare an estimator with the truth, in all the table's runs at once."""
        rows, truth = table.rows, self.truths[name]
        theta = rows[Key("final", f"{name}.parameters")]
        samples = rows[Key("final", f"{name}.samples")]
        for run in table.succeeded:
            dof = self.estimators[name].degrees_of_freedom(samples[run], theta.shape[1])
            rows[Key("dof", name)][run] = dof
            if not np.isfinite(theta[run]).all():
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


def _norm(vectors: Floats, slots: list[int]) -> Floats:
    """Return the Euclidean norm, summed in a fixed order. NumPy's depends on the batch's size."""
    return np.sqrt(sum(vectors[..., slot] ** 2 for slot in slots))


class Batch(NamedTuple):
    """Some seeds of one job, which a worker runs in one go."""

    job: Job
    seeds: range


def run_batch(batch: Batch, stop: threading.Event | None = None) -> RunTable:
    """Run a batch. Each run depends on its seed alone, and not on its batch or its worker."""
    job, seeds = batch
    run, table = job.new_run(), RunTable(len(seeds), job.shapes(job.recorded))

    def raise_if_stopped(done: int, total: int) -> None:
        if stop and stop.is_set():
            raise CancelledError

    for row, seed in enumerate(seeds):
        run.restart(seed)
        try:
            result = run.advance({}, job.steps, raise_if_stopped)
        except RunError as error:
            table.add_failure(row, str(error))
            continue
        try:
            measured = job.measure(result) if job.measure else {}
        except UnknownName:  # a mistake in the measure, and no fault of this run
            raise
        except BlockidentError as error:
            table.add_failure(row, str(error))
        else:
            job.store_signals(result, table, row)
            table.add_run(row, _as_rows(measured))
    for estimator in job.estimators:
        job.compare_with_truth(table, estimator)
    for rows in table.rows.values():
        rows[list(table.failures)] = np.nan
    for name in {*job.recorded} - {*job.trajectories}:
        del table.rows[Key("trajectory", name)]
    return table


def _as_rows(measured: Any) -> dict[Key, Floats]:
    try:
        return {Key("measured", str(name)): as_floats(value) for name, value in measured.items()}
    except (AttributeError, ValueError):
        form = 'must return numbers or arrays by name, like {"peak": 1.5}'
        raise refuse("measure", f"{form}; got {shown(measured)}.") from None
