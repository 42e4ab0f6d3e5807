"""Whether an estimate is biased by the noise, so that no length of record would make it right.

Least squares on past outputs needs white residuals, and an output-error model needs them in closed
loop. So where such a model's residuals are coloured, its estimate is biased.
"""

from enum import Enum

import numpy as np
from scipy.special import chdtrc

from blockident.analysis.feedback import in_feedback
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.linalg import least_squares
from blockident.analysis.models.online import structures_in
from blockident.analysis.validation import online
from blockident.analysis.validation.regressors import holds_outputs
from blockident.arrays import Floats
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.regressors import Regressors
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.flatten import flatten
from blockident.diagrams.wires import blocks_of
from blockident.engine.result import Result
from blockident.errors import InputError
from blockident.structures.lags import complete_rows
from blockident.structures.structure import Structure

MAX_ROWS, MIN_ROWS = 5000, 50  # of the latest ones
MAX_RECORDED = 1_000_000  # samples
LAGS = 10
BLOCK, MAX_PARAMETERS = 200, 25  # rows, and what can be fitted twice over in so many
LEVEL, SURE = 1e-3, 3.0  # a p-value, and standard deviations
CLIP = 2.0  # times the upper quartile of the residuals, so that bursts count for little
ROUNDING = 1e-7  # of the output's range

BIASED = "This estimate is biased, so its standard errors understate how wrong it is."
OTHER_CAUSES = "Wrong orders, or a plant that changes, colour them too."


class Bias(Enum):
    """The cause of a bias. Its value is the advice."""

    SENSOR = (
        'The cause looks like sensor noise: use RecursiveOE, or model="oe" for a fit (--model oe). '
        "If the plant integrates or is unstable, use ARMAX."
    )
    COLOURED = (
        "Its residuals are coloured. If the noise is, use RecursiveBJ or RecursiveARMAX, or "
        f'model="bj" for a fit (--model bj). {OTHER_CAUSES}'
    )
    FEEDBACK = (
        "Its residuals are coloured, and the loop is closed. If the noise is coloured, use "
        f'RecursiveBJ, or model="bj" for a fit (--model bj). {OTHER_CAUSES}'
    )
    SERIES = "Its residuals are coloured: use RecursiveARMA, or a higher order."

    @property
    def warning(self) -> str:
        return f"{BIASED} {self.value}"


def bias_warning(result: Result, name: str) -> str | None:
    """Say that an estimator's last estimate is biased, and what to use instead, or return None."""
    bias = bias_of_run(result, name)
    return bias.warning if bias else None


def bias_of_run(result: Result, name: str) -> Bias | None:
    """Find what biases an estimator's last estimate, if anything does.

    It reads the estimator's `error` or its inputs, whichever were recorded, and it never raises.
    """
    try:
        with np.errstate(all="ignore"):
            return _bias_of_run(result, name)
    except (InputError, LookupError, ValueError):  # as for a stored result that lacks a signal
        return None


def bias_of_fit(fit: Fit) -> Bias | None:
    """Find what biases a fit, if anything does."""
    u, y = fit.record.u[-MAX_ROWS:], fit.record.outputs[-MAX_ROWS:]
    if y.shape[1] > 1 or len(y) < MIN_ROWS or not (risk := _risk(fit.structure, fit.parameters)):
        return None
    return _cause(risk, [fit.structure.errors(fit.parameters, u, y)], u, y)


def signals_that_show_bias(diagram: Diagram, steps: int | None) -> list[str]:
    """List what `bias_warning` reads, unless the run is too long to record that."""
    if (steps or diagram.steps or diagram.check().stored_length()) > MAX_RECORDED:
        return []
    signals = []
    for name, block in blocks_of(flatten(diagram).graph).items():
        if isinstance(block, Estimator) and block.has_covariance:
            ports = ["error", "y", *(["u"] if "u" in block.inputs else [])]
            signals += [f"{name}.{port}" for port in ports] + online.switches(diagram, name)
    return signals


def _bias_of_run(result: Result, name: str) -> Bias | None:
    estimator, structure = result.blocks(Estimator)[name], structures_in(result)[name]
    if not estimator.has_covariance:  # a gradient method's own jitter colours its errors
        return None
    theta, source = result.final(f"{name}.parameters"), online.source_port(estimator)

    def latest(port: str | None) -> Floats | None:
        found = online.if_recorded(result, name, [port], MAX_ROWS) if port else None
        return found[0] if found else None

    u, y, errors = latest(source), latest("y"), latest("error")
    if structure.dynamic:
        risk = _risk(structure, theta)
    elif u is not None and y is not None:
        risk = Bias.COLOURED if holds_outputs(u, y) else None
    else:
        risk = Bias.COLOURED if _is_fed_past_outputs(result, name) else None
    # A plant that changed colours the last estimate's errors, and a start-up the running ones.
    series = [] if errors is None else [errors[min(online.STARTUP, len(errors) // 4) :]]
    if risk and y is not None and (u is not None or not source):
        u = y[:, :0] if u is None else u
        series.append(structure.errors(theta, u, y))
    bias = _cause(risk, series, u, y) if risk and series else None
    if bias in (None, Bias.SENSOR) or online.memory(result, name, estimator) == np.inf:
        return bias
    if u is None or y is None or len(theta) > MAX_PARAMETERS:
        return None
    scores = [_local_score(structure, theta, u, y, i) for i in range(y.shape[1])]
    if risk is Bias.COLOURED and min(scores) < -2 * SURE:  # local fits lower a score a little
        return Bias.SENSOR
    return bias if max(scores) > SURE else None


def _local_score(structure: Structure, theta: Floats, u: Floats, y: Floats, i: int) -> float:
    """Score the correlation of successive residuals of output i, as it is in most short blocks.

    Each block gets drifting parameters of its own. That takes away the lag of an estimate behind a
    plant that changes, and leaves the colour of the noise.
    """
    errors = structure.errors(theta, u, y)[:, i]
    nudges = np.diag(1e-6 * np.where(theta == 0, 1, theta))
    slopes = np.transpose([structure.errors(theta + step, u, y)[:, i] - errors for step in nudges])
    rows, scores = np.flatnonzero(complete_rows(errors, slopes)), []
    for block in np.array_split(rows, max(len(rows) // BLOCK, 1)):
        X = np.hstack([slopes[block], slopes[block] * (block - block.mean())[:, None]])
        left = errors[block] - X @ least_squares(X, errors[block])
        scores.append(_correlation_scores(left, ROUNDING * np.ptp(y[rows, i]))[0])
    return float(np.median(scores) * np.sqrt(len(scores) / (np.pi / 2)))


def _is_fed_past_outputs(result: Result, name: str) -> bool:
    source = result.blocks(Regressors).get(result.names[f"{name}.regressors"].rpartition(".")[0])
    return bool(source and source.na)


def _risk(structure: Structure, theta: Floats) -> Bias | None:
    """Return the bias that coloured residuals would mean for a model of this structure."""
    if not (structure.dynamic and structure.linear):
        return None
    model = structure.model(theta)
    if len(model.C) > 1 or len(model.D) > 1:
        return None
    if model.B is None:
        return Bias.SERIES
    return Bias.COLOURED if len(model.A) > 1 else Bias.FEEDBACK


def _cause(risk: Bias, series: list[Floats], u: Floats | None, y: Floats | None) -> Bias | None:
    """Name the bias if an output's residuals are coloured in each of the series."""
    for i in range(series[0].shape[1]):
        known = np.zeros(0) if y is None else y[np.isfinite(y[:, i]), i]
        floor = ROUNDING * np.ptp(known) + 1e-13 * abs(known).max() if len(known) else 0.0
        scores = [_correlation_scores(errors[:, i], floor) for errors in series]
        if any(chdtrc(LAGS, z @ z) > LEVEL / series[0].shape[1] for z in scores):
            continue
        if risk is Bias.FEEDBACK and (u is None or y is None or not in_feedback(u, y[:, i])):
            continue
        # Sensor noise enters the residuals through A(q), which for a slow plant is a difference.
        from_sensor = risk is Bias.COLOURED and all(z[0] < -2 for z in scores)
        return Bias.SENSOR if from_sensor else risk
    return None


def _correlation_scores(errors: Floats, floor: float) -> Floats:
    """Return each autocorrelation over its deviation, whether or not the noise level is even."""
    known = np.isfinite(errors)
    if known.sum() < MIN_ROWS:
        return np.zeros(LAGS)
    centred = np.where(known, errors - np.median(errors[known]), 0.0)
    sizes = abs(centred[known])
    if (usual := np.quantile(sizes, 0.75)) <= floor:
        return np.zeros(LAGS)
    clipped = np.clip(centred / usual, -CLIP, CLIP)
    clipped[known] -= clipped[known].mean()
    products = [clipped[lag:] * clipped[:-lag] for lag in range(1, LAGS + 1)]
    return np.array([x.sum() / (np.linalg.norm(x) or 1.0) for x in products])
