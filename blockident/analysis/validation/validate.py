"""The evidence on an online estimator or an offline fit, from its own data or from fresh data."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from blockident.analysis.feedback import in_feedback, regulated_inputs, regulated_names
from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.names import kind_in_words, orders_in_words
from blockident.analysis.models.online import check_run, chosen_name, structures_in
from blockident.analysis.records import MIN_SAMPLES, Record, checked_columns
from blockident.analysis.residuals import independence, whiteness
from blockident.analysis.validation import online, physical
from blockident.analysis.validation.bias import bias_of_fit, bias_of_run
from blockident.analysis.validation.regressors import holds_outputs
from blockident.analysis.validation.response import Trial
from blockident.analysis.validation.step_error import StepTest
from blockident.analysis.validation.verdict import EXACT, ONLINE_LEVEL, OutputValidation, Validation
from blockident.arrays import Floats
from blockident.blocks.contract.block import Block
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.physical.state_filter import StateFilter, estimators_among
from blockident.data.time.alignment import aligned
from blockident.data.time.sample_time import agreed, stated, tick_length
from blockident.engine.result import Result
from blockident.errors import refuse
from blockident.settings import Settings
from blockident.structures.initial_state import first_rows, free_run, stretches
from blockident.structures.lags import bridged
from blockident.structures.polynomial import PolynomialStructure

NO_FREE_RUN = "The regressors hold past outputs, so there is no run from the inputs alone."
FEEDBACK = "The input follows the output, as in closed loop."
NOT_OE = " Prefer a model of the noise to OE."


class ValidateOptions(Settings):
    start: int | None = Field(ge=0)


def validate(
    result: Result | Fit,
    name: object = None,
    *,
    start: int | None = None,
    data: Mapping[str, Any] | None = None,
) -> Validation:
    """Grade an online estimator or an offline fit: say how wrong its response may be, in percent.

    The tests on its residuals, its error bars and its fits come with the grade, as evidence.

    result: a run with an estimator in it, or a Fit.
    name: the estimator's name, if the diagram has several.
    start: the first sample to judge. By default the response is judged on them all, and an online
        run's residuals from where they settle.
    data: a fresh record by port name, such as {"u": u, "y": y}, to try the final estimate on.
        Without it, the model is judged on the data that it came from.

    Example:
        >>> log = bi.read_log("heater.csv")
        >>> u, y = log["power (%)"], log["temperature (°C)"]
        >>> fit = bi.fit(u[:200], y[:200], na=2, nb=1, nk=2)
        >>> bi.validate(fit, data={"u": u[200:], "y": y[200:]}).verdict
        'Good: The first ... samples of a step response are right to about ...%.'
    """
    start = ValidateOptions(start=start).start
    if not isinstance(result, Fit):
        check_run(result)
        name = chosen_name(name, list(estimators_among(result.blocks(Block))), "estimator")
        if name in result.blocks(StateFilter):
            return _validate_filter(result, name, start, data)
        return _validate_estimator(result, name, start, data)
    if name is not None:
        raise refuse("name", "a fit has only one model. Give fresh data as data=.")
    record = result.record
    if data is not None and isinstance(result.structure, EquationStructure):
        record = physical.fresh_record(result, result.structure, data)
    elif data is not None:
        counts = len(record.input_names), len(record.output_names)
        u, y = _fresh(data, ["u", "y"], *counts, record.dt, has_lags=True)
        record = record._replace(u=u, y=y.reshape(len(y), *record.y.shape[1:]))
    elif not len(record.y):
        raise refuse("data", 'a loaded model has no rows of its own. Give data={"u": u, "y": y}.')
    return validate_fit(result, record, start or 0, fresh=data is not None)


def validate_fit(
    fit: Fit, record: Record, first: int, fresh: bool, is_split: bool = False
) -> Validation:
    """Try a fit on the rows from `first` on. Those before may give the predictor its past.

    is_split: the fit came from those earlier rows, so the response is tested with that past too.
    """
    structure, theta = fit.structure, fit.parameters
    own = fit.record if len(fit.record.y) else record  # a loaded model has no rows
    u, y = record.u[first:], record.outputs[first:]
    _check_enough(y)  # before there are too few rows to filter
    since = 0 if structure.initial_state == "measured" or is_split else first
    rows, is_physical = record.rows(slice(since, None)), isinstance(structure, EquationStructure)
    errors = fit.structure_for(rows).errors(theta, rows.u, rows.outputs)[first - since :]
    failure = physical.failure_of(fit, rows, errors) if is_physical else None
    _check_enough(errors)
    simulated = fit.simulation_of(record.rows(slice(first, None)))
    if not is_physical and (fresh or not fit.at_rest):
        simulated[_unknown_rows(fit, u)] = np.nan
    parts = [record.of_output(i) for i in range(y.shape[1])] if fit.by_output[1:] else [record]
    trials = [
        _trial(part, rows, first, fresh, is_split)
        for part, rows in zip(fit.by_output, parts, strict=True)
    ]
    is_loop = not is_physical and any(in_feedback(u, output) for output in y.T)
    advised = "search" not in fit.details
    return _assemble(
        trials,
        zip(record.output_names, y.T, errors.T, errors.T, simulated.T, y.T * np.nan, strict=True),
        title=", ".join(filter(None, [kind_in_words(fit.kind), orders_in_words(fit.orders)])),
        estimates=fit.estimates,
        time=tick_length(fit.dt) * np.arange(first, len(record.y), dtype=float),
        dt=fit.dt,
        determined=bool(np.isfinite(fit.estimates.intervals()).all()),
        regulated=[] if is_physical else regulated_names(own),
        bias_cause=next(filter(None, map(bias_of_fit, fit.by_output)), None),
        remarks=[*fit.remarks, *[FEEDBACK + NOT_OE * advised] * is_loop],
        expected_rms=np.sqrt(fit.noise_variance) if y.shape[1] == 1 else None,
        search=fit.details.get("search"),
        next_step=(failure or physical.FOR_FIT) if is_physical else None,
        undetermined=physical.undetermined_in(fit) if is_physical else None,
    )


def _unknown_rows(fit: Fit, u: Floats) -> Any:
    """Mark the rows that a long dead time fills from before their stretch, where u is not known."""
    unknown, delay = (
        np.zeros(len(u), dtype=bool),
        max(fit.structure.equations(fit.parameters).delays),
    )
    for part in stretches(bridged(u)):
        rows = u[part]  # where the only step lies among those, the plant was at rest before it
        if first_rows(len(rows)) < delay < len(rows) / 2 and np.any(rows[delay:] != rows[-1]):
            unknown[part][:delay] = True
    return unknown


def _trial(fit: Fit, record: Record, first: int, fresh: bool, is_split: bool) -> Trial:
    own, names = fit.record, list(record.input_names)
    from_rest = fit.structure.from_rest() if fit.at_rest else fit.structure_for(own)
    trial = Trial(from_rest, fit.parameters, own.u, own.outputs, names)
    past = record.rows(slice(first)) if is_split else None
    if fit.at_rest and not (fresh or first) and isinstance(fit.structure, PolynomialStructure):
        # A run from measured outputs would begin only after its lags, and miss an early step.
        lags = fit.structure.orders.max_lag * (fit.structure.initial_state == "measured")
        past = record.complete().rows(np.zeros(lags, int)) if lags else None
    return replace(
        trial,
        structure=from_rest
        if fit.at_rest and not (fresh or first)
        else fit.structure_for(record.rows(slice(first, None))),
        u=record.u[first:],
        y=record.outputs[first:],
        fresh=fresh,
        past=past,
        estimation=trial if fresh and len(own.y) else None,
    )


def _validate_filter(result: Result, name: str, start: int | None, data: Any) -> Validation:
    """Judge a Kalman filter by its innovations, which should be white and of known size."""
    block = result.blocks(StateFilter)[name]
    estimates = physical.final_estimates(result, name)
    own = physical.FilterRun.of(result, name)
    run = own if data is None else own.on_fresh_data(data)
    if start is None:
        start = online.settling_sample(run.innovations, np.ones(run.y.shape))
    errors, innovations = run.errors.copy(), run.innovations.copy()
    errors[:start] = innovations[:start] = np.nan
    _check_enough(innovations)
    structure = physical.Unstructured(tuple(estimates.labels))
    theta = estimates.values if "parameters" in block.outputs else np.zeros(0)
    trial = Trial(
        structure, theta, run.u, run.y, run.inputs, data is not None, innovations=innovations
    )
    undetermined, disagreement = own.doubts()
    nothing = run.y.T * np.nan
    return _assemble(
        [trial],
        zip(run.outputs, run.y.T, errors.T, innovations.T, nothing, nothing, strict=True),
        title=f"{name} ({type(block).__name__})",
        estimates=estimates,
        time=run.time,
        dt=result.dt_of(f"{name}.error"),
        start=start,
        online=data is None,
        determined=not undetermined,
        undetermined=undetermined,
        overconfidence=disagreement or physical.surprise(run.outputs, innovations),
        next_step=physical.FOR_FILTER,
    )


def _validate_estimator(result: Result, name: str, start: int | None, data: Any) -> Validation:
    structure, estimator = structures_in(result)[name], result.blocks(Estimator)[name]
    source = online.source_port(estimator)
    inputs = result.labels(f"{name}.{source}") if source else []
    outputs, dt = result.labels(f"{name}.y"), result.dt_of(f"{name}.error")
    estimates = online.final_estimates(result, name, estimator)
    theta, first = estimates.values, start or 0
    if data is None:
        u, y, errors, residuals = online.own_record(result, name, estimator, source)
        time = result.time_of(f"{name}.error")
        [valid] = online.if_recorded(result, name, ["valid"]) or [np.ones(y.shape)]
        settled = online.settling_sample(residuals, valid)
        history = result.get(f"{name}.parameters")
        if not structure.dynamic:
            tracked = y - errors
        else:
            tracked = y * np.nan if history is None else structure.simulate_varying(history, u, y)
    else:
        ports, has_lags = [source, "y"] if source else ["y"], estimator.estimates_dynamics()
        u, y = _fresh(data, ports, len(inputs), len(outputs), dt, has_lags)
        errors = residuals = structure.errors(theta, u, y)
        time = result.signal(f"{name}.error").dt * np.arange(len(y), dtype=float)
        settled, tracked = min(online.STARTUP, len(y) // 5), y * np.nan
    start = settled if start is None else start
    errors[:start] = residuals[:start] = tracked[:start] = np.nan
    _check_enough(residuals)
    simulated, remarks = y * np.nan, []
    if source == "regressors" and (
        online.regressors_follow_output(result, name) or holds_outputs(u, y)
    ):
        tracked, remarks = y * np.nan, [NO_FREE_RUN]
    elif structure.initial_state == "fitted" and y.shape[1] == 1 and np.isfinite(theta).all():
        simulator, rows = structure.simulator(theta), (u[first:], y[first:])
        known = (data is not None and online.if_recorded(result, name, ["u", "y"])) or rows
        simulated[first:] = free_run(simulator, simulator.prior(*known), *rows)
    else:
        simulated[first:] = structure.simulate(theta, u[first:], y[first:])
    adaptation = online.adaptation(result, name, estimator)
    bounded = online.on_bounds(result, name, estimator)
    trial = Trial(structure, theta, u[first:], y[first:], inputs, adaptation=adaptation)
    if data is not None:
        own = online.if_recorded(result, name, ports) if source else None
        estimation = replace(trial, u=own[0], y=own[1]) if own else None
        trial = replace(trial, fresh=True, estimation=estimation)
    return _assemble(
        [trial],
        zip(outputs, y.T, errors.T, residuals.T, simulated.T, tracked.T, strict=True),
        u,
        title=f"{name} ({type(estimator).__name__})",
        estimates=estimates,
        time=time,
        dt=dt,
        first=first,
        start=start,
        online=data is None,
        determined=online.is_determined(result, name, estimator),
        regulated=_regulated(trial.estimation if trial.fresh else trial),
        held_from=online.held_from(result, name) if data is None else None,
        bias_cause=bias_of_run(result, name),
        remarks=remarks + bounded.notes(),
        fixed=bounded.fixed,
    )


def _regulated(trial: Trial | None) -> list[str]:
    """Name the inputs of an estimator with one output that only followed that output in its run."""
    if not trial or trial.y.shape[1] > 1 or not trial.inputs:
        return []
    if trial.structure.dynamic:
        return [trial.inputs[j] for j in regulated_inputs(trial.u, trial.y[:, 0])]
    # Of several signals among the regressors, some may rightly be made from the output.
    test = trial.test
    if not isinstance(test, StepTest) or len(test.u.T) > 1:
        return []
    return ["in the regressors" for _ in regulated_inputs(test.u, trial.y[:, 0])]


def _assemble(
    trials: list[Trial], evidence: Iterable[Any], u: Floats | None = None, **facts: Any
) -> Validation:
    """Test each output's residuals against u, which by default is the trials'.

    trials: one for all the outputs, or one for each.
    """
    outputs, places = [], [(own, i) for own in trials for i in range(own.y.shape[1])]
    for (trial, index), signals in zip(places, evidence, strict=True):
        name, y, errors, residuals, simulated, tracked = signals
        if np.nanmax(abs(residuals)) <= EXACT * np.nanmax(abs(y)):
            residuals = 0 * residuals
        white = whiteness(residuals)
        inputs, coloured = trial.u if u is None else u, white.p_value < ONLINE_LEVEL
        tests = white, independence(residuals, inputs, whiten=coloured)
        outputs.append(OutputValidation(name, y, errors, simulated, tracked, *tests, trial, index))
    return Validation(
        trial=trial,
        outputs=outputs,
        noise=trial.structure.noise_assumption,
        inputs=trial.inputs,
        still=trial.still_inputs(),
        fresh=trial.fresh,
        **facts,
    )


def _check_enough(residuals: Floats) -> None:
    count = int(np.isfinite(residuals).sum(axis=0).min())
    if count < MIN_SAMPLES:
        problem = f"only {count} settled samples are whole, and the tests need {MIN_SAMPLES}."
        raise refuse("validate", f"{problem} Use a longer record.")


def _fresh(
    data: Any, ports: list[str], r: int, m: int, dt: float | None, has_lags: bool
) -> tuple[Floats, Floats]:
    """Check the user's data for a model of r inputs and m outputs, and return u and y."""
    if not isinstance(data, Mapping) or set(data) != set(ports):
        raise refuse("data", f"must map {' and '.join(ports)} to arrays.")
    data, time = aligned(data, dt, has_lags)
    agreed([stated(dt, "the estimator"), time], "Validate on data of the estimator's rate.")
    y = checked_columns("data", "y", data["y"])
    given = data[ports[0]]
    if isinstance(given, np.ndarray) and given.ndim == 3:  # a row of regressors for each output
        given = given.reshape(len(given), -1)
    u = checked_columns("data", ports[0], given) if r else np.zeros((len(y), 0))
    if (u.shape, y.shape[1]) != ((len(y), r), m):
        wanted = f"the same rows, with {r} and {m} channels"
        raise refuse("data", f"the shapes are {u.shape} and {y.shape}. They need {wanted}.")
    return u, y
