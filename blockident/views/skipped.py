"""Why an estimate comes from fewer samples than the run had."""

from collections.abc import Iterator
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from blockident.arrays import Floats
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.reset import Trigger, detect_reset
from blockident.diagrams.flatten import flatten
from blockident.engine.result import Result

# What became of some samples, as it reads after "The others" and after "1".
RESET = ("came before the last reset",) * 2
STOPPED = "were disabled with the subsystem", "was disabled with the subsystem"
DISABLED = "were disabled", "was disabled"
REJECTED = "were rejected as outliers", "was rejected as an outlier"
RESTARTED = ("came before a spike made it start again",) * 2
AFTER_OUTLIER = ("followed an outlier",) * 2
GAP = ("had a gap, or no past yet",) * 2
NO_PAST = ("had no past yet",) * 2

Cause = tuple[str, str]
Rows = NDArray[np.bool_]


def skipped_samples(result: Result, name: str, estimator: Estimator) -> str:
    """Say how many samples the estimator used and why it left the others, unless it used all."""
    samples = np.ravel(result.final(f"{name}.samples"))
    ticks = range(0, result.first + result.steps, result.signal(f"{name}.samples").period)
    used = int(samples.min())
    if (left := len(ticks) - used) <= 0:
        return ""
    counts, possible = dict[tuple[Cause, ...], int](), list[Cause]()
    explained = np.zeros(len(ticks), dtype=bool)
    for cause, rows in _causes(result, name, estimator, ticks, int(samples.argmin())):
        if rows is None:
            possible.append(cause)
        elif count := min(int(np.sum(rows & ~explained)), left):
            counts[(cause,)], left, explained = count, left - count, explained | rows
    if left:
        counts[tuple(possible)] = left
    return f"From {used:,} of {len(ticks):,} samples. {_in_words(counts)}"


def _in_words(counts: dict[tuple[Cause, ...], int]) -> str:
    if len(counts) == 1:
        [(causes, count)] = counts.items()
        return f"The {'other' if count == 1 else 'others'} {_one_of(causes, count)}."
    *first, last = (f"{count:,} {_one_of(causes, count)}" for causes, count in counts.items())
    return f"Of the others, {', '.join(first)} and {last}."


def _one_of(causes: tuple[Cause, ...], count: int) -> str:
    return ", or ".join(one if count == 1 else several for several, one in causes)


def _causes(
    result: Result, name: str, estimator: Estimator, ticks: range, output: int
) -> Iterator[tuple[Cause, Rows | None]]:
    """Yield each cause that can apply, with its samples, or None if the result cannot tell them."""

    def whole(signal: str) -> Floats | None:
        if signal not in result or result.first or result.decimation > 1:
            return None
        return result.values_at(signal, ticks).reshape(len(ticks), -1).astype(float, copy=False)

    def is_off(signal: str) -> Rows | None:
        return None if (values := whole(signal)) is None else ~(abs(values[:, 0]) > 0)

    gate = flatten(result.diagram).gates.get(name) if result.diagram else None
    stopped = is_off(str(gate)) if gate else np.zeros(len(ticks), dtype=bool)
    if estimator.reset_on:
        if (reset := whole(f"{name}.reset")) is None or stopped is None:
            yield RESET, None
        else:
            yield RESET, _before_last_reset(reset[:, 0], estimator.reset_on, ~stopped)
    if gate:
        yield STOPPED, stopped
    if estimator.with_enable:
        yield DISABLED, is_off(f"{name}.enable")
    if estimator.rejects_outliers:
        rejected = whole(f"{name}.rejected")
        yield REJECTED, None if rejected is None else rejected[:, output] > 0
        if (samples := whole(f"{name}.samples")) is not None:
            drops = np.flatnonzero(np.diff(samples[:, output], prepend=0) < 0)
            yield RESTARTED, np.arange(len(ticks)) < drops.max(initial=0)
        if estimator.letters and rejected is not None and rejected.any():
            yield AFTER_OUTLIER, None
    data = (whole(f"{name}.{port}") for port in {"u", "y", "regressors"} & {*estimator.inputs})
    complete = all(values is not None and np.isfinite(values).all() for values in data)
    yield NO_PAST if complete else GAP, None


def _before_last_reset(reset: Floats, trigger: Trigger, running: Rows) -> Rows:
    rows = np.flatnonzero(running)
    # Of a stretch with one sign, only the first and the last sample can be the last reset.
    edges = np.flatnonzero(np.diff(np.sign(reset[rows]), prepend=np.nan, append=np.nan))
    previous, is_due, last = np.zeros(1), np.zeros(1, dtype=int), 0
    for row in rows[np.union1d(edges[:-1], edges[1:] - 1)]:
        detect_reset(reset[row:], get_args(Trigger).index(trigger), previous, is_due)
        last = row if is_due[0] else last
    return np.arange(len(reset)) < last
