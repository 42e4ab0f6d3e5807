"""The function `identify`, which turns a log into a validated model in one call."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from blockident.analysis.feedback import regulated_inputs
from blockident.analysis.fitting.family import ModelFamily
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.registry import FitOptions
from blockident.analysis.models.model import Model
from blockident.analysis.models.online import structures_in
from blockident.analysis.records import Record, Seconds
from blockident.analysis.validation.validate import validate, validate_fit
from blockident.analysis.validation.verdict import ShownAsReport, Validation
from blockident.blocks.contract.ports import Signal
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.routing import Select
from blockident.blocks.sinks import Scope
from blockident.blocks.sources import FromArray, FromFile
from blockident.data.columns import Column
from blockident.data.files import as_path, logs_behind
from blockident.data.logs import Hints
from blockident.data.sampling import Sampled, read_sampled
from blockident.data.time.sample_time import SampleTime, agreed, seconds_of, stated
from blockident.data.time.time_columns import ASSUMED
from blockident.diagrams.diagram import Diagram
from blockident.diagrams.graph import End
from blockident.engine.result import Result
from blockident.engine.simulation import simulate
from blockident.errors import refuse
from blockident.settings import Settings

MAX_RECORDED = 20_000  # rows of the online estimates; a longer run is decimated for its picture

DIRECT = (
    "The model responds within the sample. If a controller set the input from the output, that "
    "is the controller and not the plant: give nk=1 (--nk 1) or more."
)
NO_SAMPLE_TIME = "The log shows no sample time, so times are in samples. Give one with dt (--dt)."
ONE_RATE = (
    "Give resample (--resample) to bring them to one rate, or time=False (--time none) to ignore "
    "a log's times."
)
NO_UNIT = (
    "If those times are not seconds, put their unit in the column's name, as in 'time (ms)', or "
    "give time=False (--time none) to go by dt alone. If they are, leave dt out."
)
RESAMPLED = "Leave dt out, as resample sets the sample time."


class IdentifyOptions(Settings):
    split: float = Field(gt=0, le=1)
    forgetting: float = Field(gt=0, le=1)
    resample: Seconds | None


class LogColumns(NamedTuple):
    """Which columns to take from a log, and how to read it."""

    inputs: list[Column]
    output: Column
    hints: dict[str, Any]
    time: Column | bool | None
    resample: float | None
    expected: float | None  # the sample time that was given

    def read(self, log: Any, held: bool = True) -> tuple[Record, Sampled]:
        """Return the record, and all else that was read from the log."""
        sampled = read_sampled(
            log,
            [*self.inputs, self.output],
            Hints(**self.hints),
            time=self.time,
            resample=self.resample,
            held=range(len(self.inputs)) if held else (),
            expected=self.expected,
        )
        values, labels = sampled.values, sampled.labels
        return Record(values[:, :-1], values[:, -1], labels[:-1], labels[-1]), sampled

    def sources(self, path: Path) -> dict[str, FromFile]:
        """Return the blocks u and y that play the same samples."""
        given: dict[str, Any] = self.hints | {"time": self.time}
        given = {name: value for name, value in given.items() if value is not None}
        columns = tuple(self.inputs) if len(self.inputs) > 1 else self.inputs[0]
        u = FromFile(path=path, columns=columns, **given)
        y = FromFile(path=path, columns=self.output, **given)
        if self.resample:
            return {"u": u.replace(resample=True, held=True), "y": y.replace(resample=True)}
        return {"u": u, "y": y}


@dataclass(frozen=True, eq=False, repr=False)
class Identification(ShownAsReport):
    """What `identify` found. Print it for the verdict, the model and the evidence.

    fit: the Fit, whose `model` and `orders` can also be read here.
    validation: the verdict on it.
    diagram: the online estimator of the same model, wired to the estimation rows. For a model
        that has none, the diagram only plays those rows.
    result: the run of that diagram.
    sample_time: the sample time and where it came from, if it is known.
    log_notes: what was doubtful or left out when the log was read.

    Example:
        >>> found = bi.identify("heater.csv", u="power", y="temperature")
        >>> found.to_dict()["model"], found.model.dt
        ('arx', 2.0)
    """

    fit: Fit
    validation: Validation
    diagram: Diagram
    result: Result
    sample_time: SampleTime | None
    log_notes: tuple[str, ...]

    @property
    def reading(self) -> tuple[str, ...]:
        """How the log was read: where its sample time came from, and what was left out."""
        known = self.sample_time
        return f"The sample time is {known}." if known else NO_SAMPLE_TIME, *self.log_notes

    @property
    def model(self) -> Model:
        return self.fit.model

    @property
    def orders(self) -> dict[str, Any]:
        return self.fit.orders

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as JSON values, with None for what is not known."""

        def plain(value: Any) -> Any:
            return np.ma.masked_invalid(np.asarray(value, dtype=float)).tolist()

        check, estimates = self.validation, self.fit.estimates
        numbers = {name: getattr(self.model, name) for name in [*"ABCDF", "intercept"]}
        numbers |= {
            "error": check.error,
            "simulation_fit": check.simulation_fit,
            "prediction_fit": check.prediction_fit,
            "simulation_rmse": check.outputs[0].simulation_rmse,
            "whiteness_p_value": check.whiteness.p_value,
            "independence_p_value": check.independence.p_value,
            "parameters": estimates.values,
            "stderr": estimates.stderr,
        }
        block = self.fit.block()
        return {
            "model": self.fit.kind,
            "orders": self.orders,
            "inputs": check.inputs,
            "output": check.outputs[0].name,
            "labels": estimates.labels,
            **{name: plain(value) for name, value in numbers.items()},
            "dt": self.model.dt,
            "dt_source": self.sample_time.source if self.sample_time else None,
            "log_notes": list(self.log_notes),
            "block": {"type": type(block).__name__} | block.given(),
            "grade": check.grade,
            "passed": check.passed,
            "biased": check.bias is not None,
            "verdict": check.verdict,
            "advice": check.problems[1:] + check.notes,
        }


def identify(
    log: Any,
    u: Column | Sequence[Column],
    y: Column,
    model: str = "arx",
    *,
    split: float | None = None,
    validation: Any = None,
    forgetting: float = 1.0,
    intercept: bool = True,
    degree: int | None = None,
    dt: float | None = None,
    time: Column | bool | None = None,
    resample: float | None = None,
    **options: Any,
) -> Identification:
    """Estimate a model from the first part of a log, and validate it on the rest.

    log: a file or a DataFrame.
    u: the input's column or a list of them, each by name or by number from 1.
    y: the output's column.
    model: arx, armax, oe, bj, hammerstein, wiener or hammerstein-wiener.
    split: the share of the rows to estimate from: half, or all if there is a `validation` log.
        With 1 and no such log, the model is judged on the rows that it came from.
    validation: a second log with the same columns, to validate on.
    forgetting: a forgetting factor. Below 1, the model is the last online estimate.
    intercept: whether to estimate a constant term.
    degree: the degree of a nonlinear model's polynomials, 3 by default.
    dt: the sample time, if the log does not show it. With none at all, times are in samples.
    time: the time column, or False to ignore the log's times. By default it is looked for.
    resample: the seconds between the samples of an even grid, onto which the log is interpolated.
    options: the orders, as for `fit`, and how to read the file, as for `read_log`.

    Example:
        >>> found = bi.identify("heater.csv", u="power", y="temperature")
        >>> found.orders, found.validation.grade
        ({'na': 2, 'nb': 1, 'nk': 2}, 'good')
    """
    hints = {name: options.pop(name) for name in Hints._fields if name in options}
    if split is None:
        split = 0.5 if validation is None else 1.0
    resample = None if resample is False else resample
    settings = IdentifyOptions(split=split, forgetting=forgetting, resample=resample)
    inputs = [u] if isinstance(u, Column | np.integer) else list(u)
    choices = FitOptions(model=model, intercept=intercept, degree=degree, dt=dt)
    reader = LogColumns(inputs, y, hints, time, settings.resample, choices.dt)
    whole, sampled = reader.read(log)
    labels, notes = sampled.labels, sampled.notes
    assumed = sampled.dt and sampled.dt.source.endswith(ASSUMED) and sampled.dt.measured
    cure = RESAMPLED if resample else NO_UNIT if assumed else ONE_RATE
    sample_time = agreed([stated(choices.dt, "the option dt"), sampled.dt], cure)
    if validation is not None:
        expected = choices.dt if resample else seconds_of(sample_time)
        fresh, second = reader._replace(expected=expected).read(validation)
        its_time = second.dt and second.dt._replace(
            source=f"the validation log: {second.dt.source}"
        )
        sample_time = agreed([sample_time, its_time], ONE_RATE)
        notes += tuple(f"In the validation log: {note}" for note in second.notes)
    whole = whole._replace(dt=seconds_of(sample_time))
    if not inputs or len(set(labels)) < len(labels):
        raise refuse("u", "name one or more input columns, each once, and none of them the output.")
    rows = round(settings.split * len(whole.y))
    data = whole.rows(slice(rows))
    held_out = validation is not None or rows < len(whole.y)

    family = choices.family(options)
    if settings.forgetting < 1 and not family.tracks:
        problem = f"a {model} model is fitted offline."
        raise refuse("forgetting", f"{problem} Choose arx, armax, oe or bj.")
    family = family.choose_orders(data)
    diagram = _diagram(family.estimator(forgetting=settings.forgetting), data)
    diagram.logs = _files_of([log, validation])
    result = simulate(diagram, decimation=math.ceil(rows / MAX_RECORDED) if held_out else 1)
    online = family.recursion_is_exact or settings.forgetting < 1
    found = (
        _last_estimate(family, result, data, settings.forgetting) if online else family.fit(data)
    )

    if validation is not None:
        verdict = validate_fit(found, whole._replace(u=fresh.u, y=fresh.y), 0, fresh=True)
    elif held_out or not online:
        verdict = validate_fit(
            found, whole, rows if held_out else 0, fresh=held_out, is_split=held_out
        )
    else:
        verdict = validate(result)
    # A held input is filtered unlike the output, which would hide that one follows the other.
    if resample:
        alike = reader.read(log, held=False)[0].rows(slice(rows))
        regulated = [labels[j] for j in regulated_inputs(alike.u, alike.y)]
        verdict = replace(verdict, regulated=regulated)
    direct = options.get("nk") is None and np.min(found.orders.get("nk", 1)) == 0
    if direct and not verdict.regulated:
        verdict = replace(verdict, remarks=[*verdict.remarks, DIRECT])

    if isinstance(log, str | Path):  # so that the saved diagram names the log, and does not hold it
        for name, source in reader.sources(Path(log)).items():
            diagram.replace(name, source)
    return Identification(found, verdict, diagram, result, sample_time, notes)


def _files_of(logs: list[Any]) -> tuple[Path, ...]:
    named = (as_path(log).absolute() for log in logs if isinstance(log, str | os.PathLike))
    return *named, *logs_behind(logs)


def _diagram(estimator: Estimator | None, data: Record) -> Diagram:
    d = Diagram(data.dt, steps=len(data.y))
    inputs = data.u if data.u.shape[1] > 1 else data.u[:, 0]
    u = d.add("u", FromArray(values=inputs, labels=data.input_names))
    y = d.add("y", FromArray(values=data.y, labels=(data.output_name,)))
    if estimator is None:
        return d
    est = d.add("est", estimator, u=u, y=y)
    shown: End = est.parameters
    signals = {"u": Signal(inputs.shape[1:]), "y": Signal()}
    *dynamics, last = estimator.model_structure(signals).labels
    if dynamics and last == "intercept":  # its size would flatten the others
        shown = d.add("dynamics", Select(list(range(len(dynamics)))), u=est.parameters)
    d.add("Estimates", Scope(ylabel="Estimate"), u=shown)
    d.add("Prediction error", Scope(), u=est.error)
    return d


def _last_estimate(family: ModelFamily, result: Result, data: Record, forgetting: float) -> Fit:
    """Make a Fit of the end of the online pass, which a run of the saved diagram then repeats."""
    structure, theta = structures_in(result)["est"], result.final("est.parameters")
    P, errors = result.final("est.covariance"), structure.errors(theta, data.u, data.y[:, None])
    newest_first = errors[np.isfinite(errors)][::-1]
    weights = forgetting ** np.arange(len(newest_first))
    freedom = weights.sum() - np.isfinite(np.diag(P)).sum() * weights @ weights / max(
        weights.sum(), 1
    )
    return family.new_fit(
        structure,
        data,
        parameters=theta,
        covariance=P,
        noise_variance=float(weights @ newest_first**2 / freedom) if freedom > 0 else np.inf,
        samples=int(result.final("est.samples").min()),
        online_stderr=result.final("est.stderr") if forgetting < 1 else None,
    )
