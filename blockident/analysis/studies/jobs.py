"""The work of a study: running one diagram on a batch of seeds, and reducing each run."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from blockident.analysis.studies.ledger import Key, Ledger
from blockident.analysis.studies.truth import Truth
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.parameters import Floats, as_floats
from blockident.diagrams.diagram import Diagram, End
from blockident.diagrams.plan import Plan
from blockident.engine.names import Names
from blockident.engine.result import Result
from blockident.engine.run import Options, Run
from blockident.errors import BlockidentError, refuse, shown

RUNAWAY = 1e6  # times the truth: an estimate so far off has diverged, though no block stopped

Measure = Callable[[Result], Mapping[str, Any]]


def study_ticks(steps: int, decimation: int) -> list[int]:
    """Where a study looks at each run: every so many ticks, and the last."""
    return [*range(0, steps - 1, decimation), steps - 1]


@dataclass(frozen=True, kw_only=True)
class Job:
    """One setting of the sweeps. Its plan holds any logs, so that workers need no files."""

    diagram: Diagram
    plan: Plan
    names: Names
    steps: int
    decimation: int
    finals: list[str]
    courses: list[str]
    estimators: dict[str, Estimator]
    truths: dict[str, Truth]
    measure: Measure | None

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain pickle, as a process pool uses, cannot send the user's lambdas and classes."""
        return _received, (cloudpickle.dumps(vars(self)),)

    def shapes(self) -> dict[Key, tuple[int, ...]]:
        """Of all that is kept of a run, but for its measures."""
        signals, points = self.names.signals, len(range(0, self.steps - 1, self.decimation)) + 1
        shapes = {Key("final", name): signals[name].shape for name in self.finals}
        shapes |= {Key("course", name): (points, *signals[name].shape) for name in self.courses}
        for name, truth in self.truths.items():
            shapes |= {Key("truth", name): truth.fixed.shape, Key("freedom", name): ()}
            shapes |= {Key("error", name): (points,)} if truth.known else {}
        return shapes

    def new_run(self) -> Run:
        record: list[End] = [*self.courses]
        for name, truth in self.truths.items():
            record += [f"{name}.parameters"] if truth.known else []
            record += [wire.signal for wire in truth.wires]
        if self.measure:
            record += self.finals
        options = Options(decimation=1 if self.measure else self.decimation)
        return Run(self.diagram, None, record, options, self.plan)

    def reduce(self, result: Result) -> Iterator[tuple[Key, Any]]:
        for name in self.finals:
            yield Key("final", name), result.finals[name]
        for name in self.courses:
            yield Key("course", name), self._course(result, name)
        for name in self.estimators:
            yield from self._judge(result, name)

    def _course(self, result: Result, name: str) -> Floats:
        rows = result.held_at(name, range(0, self.steps, self.decimation))
        before_last = rows[: len(range(0, self.steps - 1, self.decimation))]
        return np.concatenate([before_last, [result.final(name)]])

    def _judge(self, result: Result, name: str) -> Iterator[tuple[Key, Any]]:
        truth, samples = self.truths[name], result.final(f"{name}.samples")
        theta = result.final(f"{name}.parameters")
        if not np.isfinite(theta).all():
            raise BlockidentError(f"{name}: its last estimate is not finite.")
        yield Key("freedom", name), self.estimators[name].degrees_of_freedom(samples, len(theta))
        if not (known := truth.known):
            return
        estimates = self._course(result, f"{name}.parameters")
        true = np.broadcast_to(truth.fixed, estimates.shape).copy()
        for signal, channels, slots in truth.wires:
            true[:, slots] = self._course(result, signal).reshape(len(true), -1)[:, channels]
        with np.errstate(over="ignore"):
            size = np.linalg.norm(true[:, known], axis=1)
            miss = np.linalg.norm((estimates - true)[:, known], axis=1)
        if miss[-1] > RUNAWAY * size[-1] > 0:
            raise BlockidentError(f"{name}: its last estimate is off by {miss[-1]:.3g}.")
        yield Key("truth", name), true[-1]
        yield Key("error", name), miss / np.where(size > 0, size, 1.0)


def _received(pickled: bytes) -> Job:
    return Job(**cloudpickle.loads(pickled))


class Batch(NamedTuple):
    job: Job
    seeds: range


def run_batch(batch: Batch, stop: threading.Event | None = None) -> Ledger:
    """A run depends on its seed alone, so no result depends on where or with which it ran."""
    job, seeds = batch
    run, ledger = job.new_run(), Ledger(len(seeds), job.shapes())

    def heed_stop(done: int, total: int) -> None:
        if stop and stop.is_set():
            raise CancelledError

    for row, seed in enumerate(seeds):
        run.restart(seed)
        try:
            result = run.advance({}, job.steps, heed_stop)
            values = dict(job.reduce(result))
            measured = job.measure(result) if job.measure else {}
        except BlockidentError as error:
            ledger.enter_failure(row, str(error))
        else:
            ledger.enter(row, values | _as_rows(measured))
    return ledger


def _as_rows(measured: Any) -> dict[Key, Floats]:
    try:
        return {Key("measured", str(name)): as_floats(value) for name, value in measured.items()}
    except (AttributeError, ValueError):
        form = 'must return numbers or arrays by name, like {"peak": 1.5}'
        raise refuse("measure", f"{form}; got {shown(measured)}.") from None
