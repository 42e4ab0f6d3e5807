"""The function `identify`, which turns a log into a validated model in one call."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from blockident.analysis.experiments import Experiments, LogReader, joined, log_name
from blockident.analysis.feedback import regulated_names
from blockident.analysis.fitting.arx_search import MAX_DELAY
from blockident.analysis.fitting.family import ModelFamily
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.grey_box import GreyBoxFamily
from blockident.analysis.fitting.named_signals import as_one_log, names_of_columns
from blockident.analysis.fitting.online_twin import nearest_estimator
from blockident.analysis.fitting.registry import FitOptions
from blockident.analysis.identification import Identification
from blockident.analysis.levelling import levelled
from blockident.analysis.online_pass import OnlineRun, last_estimate, online_diagram, tracker
from blockident.analysis.records import Seconds
from blockident.analysis.selection.search import SearchedFamily
from blockident.analysis.validation.advice import AUTOMATIC
from blockident.analysis.validation.validate import validate, validate_fit
from blockident.analysis.validation.verdict import Validation
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.law_options import Forgetting
from blockident.blocks.physical.equations import Equations
from blockident.data.columns import Column
from blockident.data.logs import Hints
from blockident.data.time.ranges import TimeRange
from blockident.errors import listing, refuse
from blockident.settings import Settings

MAX_RECORDED = 20_000  # rows of the online estimates; a longer run is decimated for its picture
LITTLE = 20.0  # a simulation fit, in percent, that a missed dead time could explain

DIRECT = (
    "The model responds within the sample. If a controller set the input from the output, that "
    "is the controller and not the plant: give nk=1 (--nk 1) or more{}."
)
DEAD_TIMES = (
    "Dead times of up to {:,} samples were tried. For a longer one, give it as nk (--nk){}, or "
    "resample the log."
)
OWN_ROWS = "The model is fitted to the whole log, and graded on those same rows."


class IdentifyOptions(Settings):
    split: float = Field(gt=0, le=1)
    forgetting: Forgetting
    resample: Seconds | None
    keep_outliers: bool


def identify(
    log: Any,
    u: Column | Sequence[Column] | Mapping[str, Column] | None,
    y: Column | Sequence[Column] | Mapping[str, Column],
    model: str | Equations = "auto",
    *,
    split: float | None = None,
    validation: Any = None,
    start: Any = None,
    stop: Any = None,
    before: Any = None,
    keep_outliers: bool = False,
    forgetting: Any = 1.0,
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
        hammerstein-wiener. With na, nb, nk or `forgetting`, "auto" means arx. With Equations it is
        a grey-box fit, and u and y may map their names to columns.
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
    options: the orders or `estimate`, as for `fit`, and how to read the file, as for `read_log`.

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
    choices = FitOptions.of(model, intercept, degree, dt)
    if (forgets := settings.forgetting != 1) and choices.model == "auto":
        choices = choices.model_copy(update={"model": "arx"})
    family: ModelFamily
    if isinstance(model, Equations):
        inputs, outputs = [] if u is None else _columns("u", u, may_be_empty=True), _columns("y", y)
        family = GreyBoxFamily.of(model, *names_of_columns(model, u, inputs, y, outputs), **options)
    else:
        inputs, outputs = _columns("u", _unnamed("u", u)), _columns("y", _unnamed("y", y))
        family = choices.family(options).reporting_to(progress)
    reader = LogReader(
        inputs=inputs,
        outputs=outputs,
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
    if isinstance(model, Equations):
        records, other = list(map(as_one_log, experiments.records)), experiments.validation
        experiments = experiments._replace(records=records, validation=other and as_one_log(other))
    data, held_out, reason = experiments.split(settings.split)
    if family.linear and choices.intercept and not forgets:
        share = settings.split if held_out else 1.0
        experiments = levelled(experiments, share, detrend=isinstance(family, SearchedFamily))
        data, held_out, _ = experiments.split(share)
    fresh = experiments.validation or held_out

    estimator: Estimator | None
    if forgets:
        family, estimator = tracker(family, data, settings.forgetting)
    else:
        found = family.fit_outputs(data)
        estimator = None if isinstance(model, Equations) else nearest_estimator(found)
        if progress and "search" in found.details:
            progress(1, 1)
    diagram = online_diagram(estimator, data)
    decimation = 1 if forgets and not fresh else math.ceil(len(data.y) / MAX_RECORDED)
    run = OnlineRun(diagram.copy(), decimation)
    if forgets:
        found = last_estimate(family, run.result, data, settings.forgetting)

    if fresh is None:
        verdict = validate(run.result) if forgets else validate_fit(found, data, 0, fresh=False)
    elif fresh is held_out and not logs[1:]:
        verdict = validate_fit(
            found, experiments.records[0], len(data.y), fresh=True, is_split=True
        )
    else:
        verdict = validate_fit(found, fresh, 0, fresh=True)
    if settings.resample:
        verdict = replace(verdict, regulated=_regulated_as_logged(logs, reader, len(data.y)))
    chooses_delay = options.get("nk") is None and not isinstance(model, Equations)
    remarks = [reason or OWN_ROWS] if fresh is None else []
    remarks += _on_delays(found, verdict) if chooses_delay else []
    verdict = replace(verdict, remarks=[*verdict.remarks, *remarks])

    if experiments.is_verbatim and inputs and isinstance(logs[0], str | Path):
        for name, source in reader.sources(Path(logs[0])).items():  # so a saved one names the log
            diagram.replace(name, source)
    names = listing([name for name in map(log_name, logs) if name])
    return Identification(
        names, found, verdict, diagram, experiments.sample_time, experiments.notes, run
    )


def _regulated_as_logged(logs: list[Any], reader: LogReader, rows: int) -> list[str]:
    """Name the inputs that only follow an output. Resampling them as held would hide that."""
    record = joined([reader.read(log, held=False)[0] for log in logs]).rows(slice(rows))
    return regulated_names(record)


def _unnamed(name: str, given: Any) -> Any:
    if isinstance(given, Mapping):
        raise refuse(name, "a mapping is for a model that is Equations. Give a list of columns.")
    return [] if given is None else given


def _columns(name: str, given: Any, may_be_empty: bool = False) -> list[Column]:
    given = given.values() if isinstance(given, Mapping) else given
    columns = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not (columns or may_be_empty):
        raise refuse(name, "name one column or more.")
    return columns


def _on_delays(fit: Fit, verdict: Validation) -> list[str]:
    """Remark on a delay that was chosen: one of zero, or the limit of a search that failed."""
    remarks = []
    if np.min(fit.orders.get("nk", 1)) == 0 and not verdict.regulated:
        remarks.append(DIRECT.format(f", with --model {fit.kind}" * (verdict.search in AUTOMATIC)))
    own_fit = fit.candidates.fit.iloc[0] if verdict.search else -math.inf
    is_little = max(verdict.simulation_fit, own_fit) < LITTLE
    if is_little and not (verdict.passed or verdict.regulated or verdict.outputs[1:]):
        longest = fit.details.get("longest_dead_time", MAX_DELAY)
        kind = ', with model="process"' if verdict.search in AUTOMATIC else ""
        remarks.append(DEAD_TIMES.format(longest, kind))
    return remarks
