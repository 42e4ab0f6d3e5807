"""What validation reads from the run of an online estimator."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import networkx as nx
import numpy as np

from blockident.analysis.estimates import Estimates
from blockident.analysis.records import MIN_SAMPLES
from blockident.analysis.validation.response import Adaptation
from blockident.arrays import Floats
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.law_options import Adaptive
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.flatten import flatten
from blockident.diagrams.wires import blocks_of
from blockident.engine.result import Result
from blockident.errors import InputError, listing, refuse
from blockident.numerics.missing import UNUSABLE
from blockident.structures.lags import segments

STARTUP = 50  # samples after the estimate is first valid
WINDOWS = 40
UNSETTLED = 3.0  # times the usual mean square
LONG_HOLD = 0.02  # of the run
MEASURED = "y", "error", "normalized_error"  # these ports mean nothing in a row that was left out


def own_record(result: Result, name: str, estimator: Estimator, source: str | None) -> list[Floats]:
    """Return the inputs, outputs, errors and residuals of the run."""
    residual = "normalized_error" if "normalized_error" in estimator.outputs else "error"
    ports = [source, "y"] if source else ["y"]
    *u, y, errors, residuals = recorded(result, name, [*ports, "error", residual])
    return [u[0] if u else np.zeros((len(y), 0)), y, errors, residuals]


def recorded(result: Result, name: str, ports: list[str], last: int = 0) -> list[Floats]:
    """Return the signals at an estimator's ports, for all its samples or for the last so many.

    The output and its errors are missing where the estimator was disabled or rejected an outlier,
    as those rows do not show the plant.
    """
    columns = _values(result, name, [f"{name}.{port}" for port in ports], last)
    measured = [x for port, x in zip(ports, columns, strict=True) if port in MEASURED]
    for switch in switches(result.diagram, name) if result.diagram and measured else []:
        with suppress(InputError):  # it was not recorded
            [flags] = _values(result, name, [switch], last)
            is_off = flags > 0 if switch == f"{name}.rejected" else ~(abs(flags) > 0)
            for x in measured:
                np.copyto(x, np.nan, where=is_off)
    return columns


def switches(diagram: Diagram, name: str) -> list[str]:
    """List the signals that tell which rows an estimator left out."""
    flat = flatten(diagram)
    estimator = blocks_of(flat.graph)[name]
    ports = [
        port for port in ("enable", "rejected") if port in {*estimator.inputs, *estimator.outputs}
    ]
    gate = flat.gates.get(name)
    return [f"{name}.{port}" for port in ports] + ([str(gate)] if gate else [])


def _values(result: Result, name: str, signals: list[str], last: int) -> list[Floats]:
    if result.decimation > 1:
        raise refuse("validate", "the tests need every sample. Run again without decimation.")
    own = [result.names[signal] for signal in signals]
    known = {**result.inputs, **result.recorded}
    lacking = list(dict.fromkeys(signal for signal in own if signal not in known))
    if lacking:
        raise refuse("validate", f"the result lacks {listing(lacking)}. Add {lacking} to record=.")
    ticks, whole = result.ticks_of(f"{name}.error"), replace(result, recorded=known)
    columns = (whole.values_at(s, ticks).reshape(len(ticks), result.signal(s).size) for s in own)
    columns = (x[-last:].astype(float) for x in columns)
    return [np.where(abs(x) < UNUSABLE, x, np.nan) for x in columns]


def if_recorded(result: Result, name: str, ports: list[str], last: int = 0) -> list[Floats] | None:
    try:
        return recorded(result, name, ports, last)
    except InputError:
        return None


def source_port(estimator: Estimator) -> str | None:
    """Name the port that brings its inputs, which an estimator of a time series lacks."""
    return next((port for port in ("u", "regressors") if port in estimator.inputs), None)


def adaptation(result: Result, name: str, estimator: Estimator) -> Adaptation:
    settings, bounded = dict(estimator), on_bounds(result, name, estimator)
    has_start_up = isinstance(estimator, Adaptive) and bool(set(estimator.letters) & set("CDF"))
    return Adaptation(
        memory=memory(result, name, estimator),
        forgets=_own_memory(estimator) < math.inf,
        could_tune=settings.get("forgetting", "auto") != "auto",
        skips_start_up=has_start_up and settings["initial_covariance"] is not None,
        is_settled=_is_valid(result, name, estimator),
        on_bounds=bounded.lower + bounded.upper,
    )


def memory(result: Result, name: str, estimator: Estimator) -> float:
    """Count the latest rows that the last estimate rests on. If it has them all, give infinity."""
    return min(_own_memory(estimator), _rows_since_reset(result, name, estimator))


def _own_memory(estimator: Estimator) -> float:
    """Return the memory that its settings give it, or 0 if it tracks change at an unknown rate."""
    if not isinstance(estimator, Adaptive) or estimator.is_kalman:
        return 0.0
    tracking = estimator.tracking()
    if tracking.chosen() == ["forgetting"] and not isinstance(tracking.forgetting, str):
        factor = float(np.min(tracking.forgetting))
        return 1 / (1 - factor) if factor < 1 else math.inf
    return (tracking.window or 0.0) if tracking.chosen() else math.inf


def _rows_since_reset(result: Result, name: str, estimator: Estimator) -> float:
    if not estimator.reset_on:
        return math.inf
    if not (counts := if_recorded(result, name, ["samples"])):
        return float(np.min(result.final(f"{name}.samples")))
    drops = np.flatnonzero((np.diff(counts[0], axis=0) < 0).any(axis=1))
    return float(len(counts[0]) - 1 - drops[-1]) if len(drops) else math.inf


def _is_valid(result: Result, name: str, estimator: Estimator) -> bool:
    return "valid" not in estimator.outputs or bool(np.all(result.final(f"{name}.valid")))


def is_determined(result: Result, name: str, estimator: Estimator) -> bool:
    """Tell whether the data determine every parameter, though the estimate may not have settled."""
    if _is_valid(result, name, estimator):
        return True
    covariance = f"{name}.covariance"
    return result.has_final(covariance) and bool(np.isfinite(result.final(covariance)).all())


class OnBounds(NamedTuple):
    """The parameters that end on one of their bounds, and those whose bounds are equal."""

    lower: list[str]
    upper: list[str]
    fixed: list[str]

    def notes(self) -> list[str]:
        ignored = "The standard errors do not allow for that."
        forms = [
            (self.lower, "ends on its lower bound.", "end on their lower bounds.", ignored),
            (self.upper, "ends on its upper bound.", "end on their upper bounds.", ignored),
            (self.fixed, "is fixed by equal bounds.", "are fixed by equal bounds.", ""),
        ]
        return [
            f"{listing(names)} {several if names[1:] else one} {remark}".strip()
            for names, one, several, remark in forms
            if names
        ]


def on_bounds(result: Result, name: str, estimator: Estimator) -> OnBounds:
    if not isinstance(estimator, Adaptive):
        return OnBounds([], [], [])
    labels, theta = result.labels(f"{name}.parameters"), result.final(f"{name}.parameters")
    low, high = (theta == np.array(bound, dtype=float) for bound in estimator.bounds())
    kinds = low & ~high, high & ~low, low & high
    return OnBounds(*([labels[i] for i in np.flatnonzero(kind)] for kind in kinds))


def final_estimates(result: Result, name: str, estimator: Estimator) -> Estimates:
    labels, theta = result.labels(f"{name}.parameters"), result.final(f"{name}.parameters")
    if "stderr" not in estimator.outputs or not result.has_final(f"{name}.stderr"):
        return Estimates(labels, theta)
    freedom = estimator.degrees_of_freedom(result.final(f"{name}.samples"), len(theta))
    is_fixed = np.isin(labels, on_bounds(result, name, estimator).fixed)
    stderr = np.where(is_fixed, np.nan, result.final(f"{name}.stderr"))
    return Estimates(labels, theta, stderr, freedom)


def settling_sample(residuals: Floats, valid: Floats) -> int:
    """Find the end of the start-up and of any large errors after it, within half the rest."""
    rows = np.flatnonzero(np.isfinite(residuals).any(axis=1))  # a gap counts for nothing
    return int(rows[_settling_row(residuals[rows], valid[rows])]) if len(rows) else 0


def _settling_row(residuals: Floats, valid: Floats) -> int:
    active = np.asarray(np.nan_to_num(residuals).any(axis=1))
    first = int(active.argmax())
    first = max(first, min(int(valid.all(axis=1).argmax()), len(active) - 2 * STARTUP))
    first = max(0, min(first, len(active) - 2 * MIN_SAMPLES))
    start = first + min(STARTUP, (len(active) - first) // 2)
    width = max((len(active) - start) // WINDOWS, MIN_SAMPLES)
    count = (len(active) - start) // width
    squares = np.nan_to_num(residuals[start : start + count * width] ** 2)
    if count < 2:
        return start
    powers = squares.reshape(count, width, -1).mean(axis=1)
    loud = (powers > UNSETTLED * np.median(powers[count // 2 :], axis=0)).any(axis=1)
    return start + width * int(np.append(loud[: count // 2], False).argmin())


def regressors_follow_output(result: Result, name: str) -> bool:
    """Tell whether the diagram makes the regressors from y."""
    assert result.diagram is not None
    graph = flatten(result.diagram).graph
    sources = {ports["target_port"]: block for block, _, ports in graph.in_edges(name, data=True)}
    return bool(nx.has_path(graph, sources["y"], sources["regressors"]))


def held_from(result: Result, name: str) -> float | None:
    """Return the time at which the longest spell without excitation began."""
    held = result.get(f"{name}.held")
    if held is None:
        return None
    spells = segments(held.reshape(len(held), -1).any(axis=1), int(LONG_HOLD * len(held)))
    if not spells:
        return None
    longest = max(spells, key=lambda spell: spell.stop - spell.start)
    return float(result.time_of(f"{name}.held")[longest.start])
