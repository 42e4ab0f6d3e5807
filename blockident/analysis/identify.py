"""The function `identify`, which turns a log into a validated model in one call."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.experiments import Experiments, LogReader, joined, log_name
from blockident.analysis.feedback import regulated_inputs
from blockident.analysis.fitting.arx_search import MAX_DELAY
from blockident.analysis.fitting.family import ModelFamily, PolynomialFamily
from blockident.analysis.fitting.fit import Fit, orders_in_words
from blockident.analysis.fitting.online_twin import estimator_of, nearest_estimator
from blockident.analysis.fitting.registry import FitOptions
from blockident.analysis.linalg import covariance_axes
from blockident.analysis.records import Record, Seconds
from blockident.analysis.validation.validate import validate, validate_fit
from blockident.analysis.validation.verdict import ShownAsReport, Validation
from blockident.arrays import Floats
from blockident.blocks.contract.ports import Signal
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.law_options import Forgetting
from blockident.blocks.routing import Select
from blockident.blocks.sinks import Scope
from blockident.blocks.sources import FromArray
from blockident.data.columns import Column
from blockident.data.logs import Hints
from blockident.data.time.ranges import TimeRange
from blockident.data.time.sample_time import SampleTime, moment, tick_length
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.graph import End
from blockident.engine.result import Result
from blockident.engine.simulation import simulate
from blockident.errors import listing, refuse
from blockident.settings import Settings

MAX_RECORDED = 20_000  # rows of the online estimates; a longer run is decimated for its picture

DIRECT = (
    "The model responds within the sample. If a controller set the input from the output, that "
    "is the controller and not the plant: give nk=1 (--nk 1) or more."
)
DEAD_TIMES = (
    "Dead times of up to {} were tried. For a longer one, give its samples as nk (--nk){}, or resample "
    "the log."
)
NO_SAMPLE_TIME = "The log shows no sample time, so times are in samples. Give one with dt (--dt)."
OWN_ROWS = "The model is fitted to the whole log, and graded on those same rows."


class IdentifyOptions(Settings):
    split: float = Field(gt=0, le=1)
    forgetting: Forgetting
    resample: Seconds | None
    keep_outliers: bool


@dataclass(frozen=True, eq=False, repr=False)
class Identification(ShownAsReport):
    """What `identify` found. Print it for the verdict, the model and the evidence.

    name: the names of the logs' files.
    fit: the Fit, whose `model` and `orders` can also be read here.
    validation: the verdict on it.
    diagram: the nearest online estimator, wired to the estimation rows.
    sample_time: the sample time and where it came from, if it is known.
    log_notes: what was doubtful or left out when the log was read.

    Example:
        >>> found = bi.identify("heater.csv", u="power", y="temperature", model="arx")
        >>> found.to_dict()["model"], found.model.dt
        ('arx', 2.0)
    """

    name: str
    fit: Fit
    validation: Validation
    diagram: Diagram
    sample_time: SampleTime | None
    log_notes: tuple[str, ...]
    _run: Callable[[], Result]

    @cached_property
    def result(self) -> Result:
        """The run of the `diagram`. It is made when it is first read, as that may compile."""
        return self._run()

    @property
    def reading(self) -> tuple[str, ...]:
        """How the log was read: where its sample time came from, and what was left out."""
        known = self.sample_time
        return f"The sample time is {known}." if known else NO_SAMPLE_TIME, *self.log_notes

    @property
    def model(self) -> Any:
        return self.fit.model

    @property
    def orders(self) -> dict[str, Any]:
        return self.fit.orders

    @property
    def candidates(self) -> pd.DataFrame:
        """A row for each model that was tried, the chosen one first. Fits are in percent."""
        if "candidates" in self.fit.details:
            return pd.DataFrame(self.fit.details["candidates"])
        orders, size = orders_in_words(self.orders), len(self.fit.parameters)
        return pd.DataFrame(
            [{"model": self.fit.kind, "orders": orders, "parameters": size, "chosen": True}]
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as JSON values, with None for what is not known."""

        def plain(value: Any) -> Any:
            return np.ma.masked_invalid(np.asarray(value, dtype=float)).tolist()

        check, fit, block = self.validation, self.fit, self.fit.block()
        outputs = list(fit.record.output_names)
        if outputs[1:]:
            system = {"state_space": {name: block.given()[name] for name in "ABCD"}}
        else:
            system = {name: plain(getattr(self.model, name)) for name in [*"ABCDF", "intercept"]}
        numbers = {
            "error": check.error,
            "simulation_fit": check.simulation_fit,
            "simulation_fits": [output.simulation_fit for output in check.outputs],
            "prediction_fit": check.prediction_fit,
            "simulation_rmse": max(output.simulation_rmse for output in check.outputs),
            "whiteness_p_value": check.whiteness.p_value,
            "independence_p_value": check.independence.p_value,
            "parameters": fit.parameters,
            "stderr": fit.stderr,
        }
        physical = fit.characteristics
        figures = np.column_stack([physical.values, physical.stderr, physical.intervals()])
        return {
            "model": fit.kind,
            "orders": self.orders,
            "inputs": check.inputs,
            "output": outputs if outputs[1:] else outputs[0],
            "labels": fit.labels,
            **system,
            **{name: plain(value) for name, value in numbers.items()},
            "characteristics": {
                label: dict(zip(["value", "stderr", "low", "high"], row, strict=True))
                for label, row in zip(physical.labels, plain(figures), strict=True)
            },
            "dt": fit.dt,
            "dt_source": self.sample_time.source if self.sample_time else None,
            "log_notes": list(self.log_notes),
            "block": {"type": type(block).__name__} | block.given(),
            "grade": check.grade,
            "passed": check.passed,
            "biased": check.bias is not None,
            "verdict": check.verdict,
            "advice": check.problems[1:] + check.notes,
            "candidates": self.candidates.astype(object).where(pd.notna, None).to_dict("records"),
        }


def identify(
    log: Any,
    u: Column | Sequence[Column],
    y: Column | Sequence[Column],
    model: str = "auto",
    *,
    split: float | None = None,
    validation: Any = None,
    start: Any = None,
    stop: Any = None,
    before: Any = None,
    keep_outliers: bool = False,
    forgetting: float | str = 1.0,
    intercept: bool = True,
    degree: int | None = None,
    dt: float | None = None,
    time: Column | bool | None = None,
    resample: float | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Identification:
    """Find a model from the first part of a log, and validate it on the rest.

    log: a file or a DataFrame, or a list of them with an experiment in each.
    u: the input's column or a list of them, each by name or by number from 1.
    y: the output's column, or a list of them.
    model: "auto" for the best linear model, or "any" for the best of all. Otherwise it is one of
        process, ss, fir, regularised-arx, narx, arx, armax, oe, bj, hammerstein, wiener and
        hammerstein-wiener. With na, nb, nk or `forgetting`, "auto" means arx.
    split: the share of the rows to estimate from: half, or all if there is a `validation` log. With
        1 and no such log, or if the inputs do not move on both sides of the split, the model is
        fitted to all the rows and judged on them.
    validation: a second log with the same columns, to validate on.
    start, stop: the first and the last time to use, in the time column's unit or as stamps.
    before: each input's steady value before the log, if that begins with a step.
    keep_outliers: whether to use isolated wild samples, which are otherwise left out and named.
    forgetting: a forgetting factor below 1, or "auto", makes the model the last online estimate.
    intercept: whether to estimate a constant term.
    degree: the degree of a nonlinear model's polynomials.
    dt: the sample time, if the log does not show it. With none at all, times are in samples.
    time: the time column, or False to ignore the log's times. By default it is looked for.
    resample: the seconds between the samples of an even grid, onto which the log is interpolated.
    progress: a function that is called now and then with the work done and its total.
    options: the orders, as for `fit`, and how to read the file, as for `read_log`.

    Example:
        >>> found = bi.identify("heater.csv", u="power", y="temperature")
        >>> found.validation.grade, round(found.fit.characteristics.values[0].item(), 1)
        ('good', 0.6)
    """
    hints = {name: options.pop(name) for name in Hints._fields if name in options}
    settings = IdentifyOptions(
        split=(0.5 if validation is None else 1.0) if split is None else split,
        forgetting=forgetting,
        resample=None if resample is False else resample,
        keep_outliers=keep_outliers,
    )
    choices = FitOptions(model=model, intercept=intercept, degree=degree, dt=dt)
    if (forgets := settings.forgetting != 1) and choices.model == "auto":
        choices = choices.model_copy(update={"model": "arx"})
    family = choices.family(options).reporting_to(progress)
    reader = LogReader(
        *(_columns(name, given) for name, given in {"u": u, "y": y}.items()),  # type: ignore[arg-type]
        hints=hints,
        time=time,
        resample=settings.resample,
        expected=choices.dt,
        span=TimeRange(start, stop),
        screen=not settings.keep_outliers,
        before=before,
    )
    logs = list(log) if isinstance(log, list | tuple) else [log]
    experiments = Experiments.read(logs, validation, reader)
    data, held_out, reason = experiments.split(settings.split)
    fresh = experiments.validation or held_out

    if forgets:
        family, estimator = _tracker(family, data, settings.forgetting)
    else:
        found = family.fit_outputs(data)
        estimator = nearest_estimator(found)
    diagram = _diagram(estimator, data)
    diagram.logs = data.logs
    decimation = 1 if forgets and not fresh else math.ceil(len(data.y) / MAX_RECORDED)
    run: Callable[[], Result] = partial(simulate, diagram.copy(), decimation=decimation)
    if forgets:
        result = run()
        found, run = (
            _last_estimate(family, result, data, settings.forgetting),
            partial(_same, result),
        )

    if fresh is None:
        verdict = validate(run()) if forgets else validate_fit(found, data, 0, fresh=False)
    elif fresh is held_out and not logs[1:]:
        verdict = validate_fit(
            found, experiments.records[0], len(data.y), fresh=True, is_split=True
        )
    else:
        verdict = validate_fit(found, fresh, 0, fresh=True)
    if (
        settings.resample
    ):  # a held input is filtered unlike the output, which would hide a regulator
        alike = joined([reader.read(own, held=False)[0] for own in logs]).rows(slice(len(data.y)))
        inputs = {j for output in alike.outputs.T for j in regulated_inputs(alike.u, output)}
        verdict = replace(verdict, regulated=[data.input_names[j] for j in sorted(inputs)])
    remarks = [reason or OWN_ROWS] if fresh is None else []
    if options.get("nk") is None:
        remarks += _on_delays(found, verdict)
    verdict = replace(verdict, remarks=[*verdict.remarks, *remarks])

    if experiments.is_verbatim and isinstance(logs[0], str | Path):
        for name, source in reader.sources(Path(logs[0])).items():  # so a saved one names the log
            diagram.replace(name, source)
    names = listing([name for name in map(log_name, logs) if name])
    return Identification(
        names, found, verdict, diagram, experiments.sample_time, experiments.notes, run
    )


def _same(result: Result) -> Result:
    return result


def _columns(name: str, given: Any) -> list[Column]:
    columns = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not columns:
        raise refuse(name, "name one column or more.")
    return columns


def _on_delays(fit: Fit, verdict: Validation) -> list[str]:
    """Remark on a delay that was chosen: one of zero, or the limit of a search that failed."""
    remarks = []
    if np.min(fit.orders.get("nk", 1)) == 0 and not verdict.regulated:
        remarks.append(DIRECT)
    if verdict.grade in ("poor", "inconclusive") and not verdict.simulation_fit > 50:
        longest = fit.details.get("longest_dead_time")
        time = moment((longest or MAX_DELAY) * tick_length(fit.dt), fit.dt)
        kind = ', with model="process"' if fit.details.get("search") in ("auto", "any") else ""
        remarks.append(
            DEAD_TIMES.format(time if fit.dt else f"{longest or MAX_DELAY} samples", kind)
        )
    return remarks


def _tracker(family: ModelFamily, data: Record, forgetting: Any) -> tuple[ModelFamily, Estimator]:
    """Choose the orders of a model that is to be the last estimate of an online run."""
    if not (isinstance(family, PolynomialFamily) and family.linear):
        problem = f"the {family.name} model is fitted offline."
        raise refuse("forgetting", f"{problem} Choose arx, armax, oe or bj.")
    if data.output_names[1:]:
        raise refuse("forgetting", "is for one output. Track each alone, or use RecursiveARX.")
    family = replace(family.choose_orders(data), at_rest=False)
    orders = family.structure(data).orders
    return family, estimator_of(
        family.letters, orders, intercept=family.intercept, forgetting=forgetting
    )


def _diagram(estimator: Estimator | None, data: Record) -> Diagram:
    d = Diagram(data.dt, steps=len(data.y))
    inputs = data.u if data.u.shape[1] > 1 else data.u[:, 0]
    u = d.add("u", FromArray(values=inputs, labels=data.input_names))
    y = d.add("y", FromArray(values=data.y, labels=data.output_names))
    if estimator is None:
        return d
    est = d.add("est", estimator, u=u, y=y)
    shown: End = est.parameters
    labels = estimator.model_structure(
        {"u": Signal(inputs.shape[1:]), "y": Signal(data.y.shape[1:])}
    ).labels
    dynamics = [i for i, label in enumerate(labels) if not label.startswith("intercept")]
    if 0 < len(dynamics) < len(labels):  # an intercept's size would flatten the others
        shown = d.add("dynamics", Select(dynamics), u=est.parameters)
    d.add("Estimates", Scope(ylabel="Estimate"), u=shown)
    d.add("Prediction error", Scope(), u=est.error)
    return d


def _last_estimate(family: ModelFamily, result: Result, data: Record, forgetting: Any) -> Fit:
    """Make a Fit of the end of the online pass, which a run of the saved diagram then repeats."""
    assert isinstance(family, PolynomialFamily)
    structure, theta = family.structure(data), result.final("est.parameters")
    P, errors = result.final("est.covariance"), structure.errors(theta, data.u, data.outputs)
    newest_first, samples = (
        errors[np.isfinite(errors)][::-1],
        int(result.final("est.samples").min()),
    )
    factor = np.min(result.final("est.forgetting_factor") if forgetting == "auto" else forgetting)
    weights = factor ** np.arange(len(newest_first))
    used = np.isfinite(np.diag(P)).sum() * weights @ weights / max(weights.sum(), 1)
    freedom = weights.sum() - used
    return family.new_fit(
        structure,
        data,
        parameters=theta,
        covariance=P,
        noise_variance=float(weights @ newest_first**2 / freedom) if freedom > 0 else np.inf,
        samples=samples,
        assess=partial(_online_uncertainty, P, result.final("est.stderr"), samples - len(theta)),
        details={"forgetting": forgetting},
    )


def _online_uncertainty(P: Floats, stderr: Floats, freedom: int) -> Uncertainty:
    """Join an estimator's standard errors with the correlations of its covariance."""
    known = np.isfinite(stderr) & np.isfinite(np.diag(P)) & (np.diag(P) > 0)
    axes = np.zeros((known.sum(), len(P)))
    axes[:, known] = covariance_axes(P[np.ix_(known, known)])
    axes[:, known] *= stderr[known] / np.linalg.norm(axes[:, known], axis=0)
    return Uncertainty(axes, ~np.isfinite(stderr), freedom)
