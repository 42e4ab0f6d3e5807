"""What validation reads from the run of an online estimator."""

from dataclasses import replace

import networkx as nx
import numpy as np

from blockident.analysis.estimates import Estimates
from blockident.analysis.records import MIN_SAMPLES
from blockident.arrays import Floats
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.law_options import Adaptive
from blockident.blocks.estimators.rls import RKF
from blockident.diagrams.flatten import flatten
from blockident.engine.result import Result
from blockident.errors import InputError, listing, refuse
from blockident.structures.lags import segments

STARTUP = 50  # samples after the estimate is first valid
WINDOWS = 40
UNSETTLED = 3.0  # times the usual mean square
LONG_HOLD = 0.02  # of the run


def own_record(result: Result, name: str, estimator: Estimator, source: str | None) -> list[Floats]:
    """Return the inputs, outputs, errors and residuals of the run, less any rejected outliers."""
    residual = "normalized_error" if "normalized_error" in estimator.outputs else "error"
    ports = [source, "y"] if source else ["y"]
    *u, y, errors, residuals = recorded(result, name, [*ports, "error", residual])
    if "rejected" in estimator.outputs and f"{name}.rejected" in result:
        outliers = result[f"{name}.rejected"].reshape(y.shape) != 0
        y[outliers] = errors[outliers] = residuals[outliers] = np.nan
    return [u[0] if u else np.zeros((len(y), 0)), y, errors, residuals]


def recorded(result: Result, name: str, ports: list[str], last: int = 0) -> list[Floats]:
    """Return the signals at an estimator's ports, for all its samples or for the last so many."""
    if result.decimation > 1:
        raise refuse("validate", "the tests need every sample. Run again without decimation.")
    own = [result.names[f"{name}.{port}"] for port in ports]
    known = {**result.inputs, **result.recorded}
    lacking = list(dict.fromkeys(signal for signal in own if signal not in known))
    if lacking:
        raise refuse("validate", f"the result lacks {listing(lacking)}. Add {lacking} to record=.")
    ticks, whole = result.ticks_of(f"{name}.error"), replace(result, recorded=known)
    columns = (whole.values_at(s, ticks).reshape(len(ticks), result.signal(s).size) for s in own)
    columns = (x[-last:].astype(float) for x in columns)
    return [np.where(np.isfinite(x), x, np.nan) for x in columns]


def if_recorded(result: Result, name: str, ports: list[str], last: int = 0) -> list[Floats] | None:
    try:
        return recorded(result, name, ports, last)
    except InputError:
        return None


def source_port(estimator: Estimator) -> str | None:
    """Name the port that brings its inputs, which an estimator of a time series lacks."""
    return next((port for port in ("u", "regressors") if port in estimator.inputs), None)


def tracks_change(estimator: Estimator) -> bool:
    """Tell whether its last estimate may belong to the latest rows alone."""
    weighs_all_alike = isinstance(estimator, Adaptive) and not estimator.tracking().chosen()
    return bool(estimator.reset_on) or isinstance(estimator, RKF) or not weighs_all_alike


def final_estimates(result: Result, name: str, estimator: Estimator) -> Estimates:
    labels, theta = result.labels(f"{name}.parameters"), result.final(f"{name}.parameters")
    if "stderr" not in estimator.outputs or not result.has_final(f"{name}.stderr"):
        return Estimates(labels, theta)
    freedom = estimator.degrees_of_freedom(result.final(f"{name}.samples"), len(theta))
    return Estimates(labels, theta, result.final(f"{name}.stderr"), freedom)


def settling_sample(residuals: Floats, valid: Floats) -> int:
    """Find the end of the start-up and of any large errors after it, within half the rest."""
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
