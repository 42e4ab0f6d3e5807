"""The evidence on physical models: a Kalman filter's run, and a grey-box fit."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import chdtri

from blockident.analysis.estimates import Estimates
from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.grey_box import GreyBoxFamily
from blockident.analysis.fitting.identifiability import in_words, undetermined
from blockident.analysis.fitting.named_signals import in_order, named_record
from blockident.analysis.fitting.piece_lengths import are_white
from blockident.analysis.records import MIN_SAMPLES, Record
from blockident.analysis.validation.online import recorded
from blockident.arrays import Floats
from blockident.blocks.physical.filtering import SURPRISING
from blockident.blocks.physical.nonlinear_filters import EquationFilter
from blockident.blocks.physical.state_filter import StateFilter
from blockident.blocks.physical.unknowns import Unknown
from blockident.engine.result import Result
from blockident.engine.simulation import simulate
from blockident.errors import InputError, refuse
from blockident.structures.structure import NoiseAssumption, Structure

MAX_REFITTED = 100_000  # rows
UNINFORMED = 0.8  # of a prior variance
VAGUE = 0.1  # of an estimate
DISAGREEING, STRAYED = 2.5, 4.0  # standard errors

FOR_FIT = (
    "Look for a term that the equations lack, such as an offset, friction or a limit, or for a "
    "disturbance. Other first values may also lead to a better fit."
)
FOR_FILTER = (
    "Look for a term that the model lacks, and check its first values. If something disturbs a "
    "state, give that process noise, and give a parameter that changes a drift."
)
SURPRISE = (
    "The innovations of {} are {:.2g} times as large as the filter expects, so its error bars are "
    "too narrow. Raise the noise of that sensor or the process noise, or mend the model."
)
DISAGREEMENT = (
    "A fit to the same rows gives {} = {:.4g}, which is {:.2g} standard errors from the filter's "
    "estimate. Start the filter from the values that bi.fit gives, and give it no more process "
    "noise or drift than the plant has."
)
UNFOUNDED = (
    "The filter has moved {} far, though its first values explain the data as well. Process noise "
    "or drift that the plant lacks does that while the plant is quiet. Lower those, or excite it."
)


@dataclass(frozen=True, eq=False)
class Unstructured(Structure):
    """The labels of a Kalman filter, whose errors come from its run and not from a structure."""

    names: tuple[str, ...]

    dynamic: ClassVar[bool] = False

    @property
    def labels(self) -> list[str]:
        return list(self.names)

    @property
    def noise_assumption(self) -> NoiseAssumption:
        return NoiseAssumption(True, FOR_FILTER)

    def simulate(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        return np.full(y.shape, np.nan)

    errors = simulate


def final_estimates(result: Result, name: str) -> Estimates:
    """Return a filter's last parameters or, if it has none, its last states."""
    has_parameters = "parameters" in result.blocks(StateFilter)[name].outputs
    values, stderr = ("parameters", "stderr") if has_parameters else ("states", "state_stderr")
    finals = (result.final(f"{name}.{port}") for port in (values, stderr))
    return Estimates(result.labels(f"{name}.{values}"), *finals)


@dataclass(frozen=True, eq=False, kw_only=True)
class FilterRun:
    """A filter's signals, with NaN where it took no reading. The innovations have variance 1."""

    result: Result
    name: str
    block: StateFilter
    ports: list[str]  # of its model's inputs
    inputs: list[str]
    outputs: list[str]
    u: Floats
    y: Floats
    errors: Floats
    innovations: Floats
    time: Floats

    @classmethod
    def of(cls, result: Result, name: str) -> Self:
        block = result.blocks(StateFilter)[name]
        ports = [p for p in block.inputs if p not in (*block.sensor_ports, "enable", "reset")]
        *u, prediction, errors, scaled = recorded(
            result, name, [*ports, "prediction", "error", "normalized_error"]
        )
        is_named = isinstance(block, EquationFilter)
        return cls(
            result=result,
            name=name,
            block=block,
            ports=ports,
            inputs=ports if is_named else result.labels(f"{name}.u"),
            outputs=block.sensor_names(result.signal(f"{name}.{block.sensor_ports[0]}")),
            u=np.hstack([errors[:, :0], *u]),
            y=prediction + errors,
            errors=errors,
            innovations=scaled / np.linalg.norm(block.design().sensor_root, axis=1),
            time=result.time_of(f"{name}.error"),
        )

    def on_fresh_data(self, data: Any) -> Self:
        """Run the filter again on other data, with the parameters that it ended on."""
        ports = [*self.ports, *self.block.sensor_ports]
        if not isinstance(data, Mapping) or set(data) != set(ports):
            raise refuse("data", f"must map {in_words(ports)} to arrays.")
        block = self.block.replace(with_enable=False, reset_on=None)
        if "parameters" in block.outputs:
            block = block.with_estimates(self.result.final(f"{self.name}.parameters"))
        run = simulate(block, inputs=data, dt=self.result.dt_of(f"{self.name}.error"))
        return self.of(run, type(block).__name__)

    def doubts(self) -> tuple[str | None, str | None]:
        """Say which parameters are not determined, and which are not where a fit puts them."""
        if not (isinstance(self.block, EquationFilter) and self.block.estimate):
            return None, None
        block, estimates = self.block, final_estimates(self.result, self.name)
        if problem := self._uninformed(estimates):
            return problem, None
        if not (fit := self._refit(block, block.estimate)):
            return None, None
        # A fit knows no process noise, so it has the last word only where there seems to be none.
        errors = fit.structure.errors(fit.parameters, self.u, self.y)
        is_undisturbed = not block.design().process_root.any() or are_white(errors)
        if (is_undisturbed or self.inputs) and (problem := undetermined_in(fit)):
            return problem, None
        if not is_undisturbed:
            return None, None
        stderr, first = np.asarray(estimates.stderr), block.model.values_of(block.estimate)
        moved = list(compress(estimates.labels, abs(estimates.values - first) > STRAYED * stderr))
        if moved and self._explain_as_well(block, fit):
            return UNFOUNDED.format(in_words(moved)), None
        misses = abs(fit.parameters - estimates.values)
        i = np.argmax(scores := misses / np.maximum(fit.stderr, stderr))
        if scores[i] < DISAGREEING:
            return None, None
        return None, DISAGREEMENT.format(fit.labels[i], fit.parameters[i], misses[i] / stderr[i])

    def _explain_as_well(self, block: EquationFilter, best: Fit) -> bool:
        """Tell whether the first values fit the data as well as any, by a likelihood ratio."""
        doubts = np.diag(block.design().root)[-len(block.estimate) :]
        held = {name: Unknown(1e-9 * std) for name, std in zip(block.estimate, doubts, strict=True)}
        if not (first := self._refit(block, held, with_priors=True)):
            return False
        ratios = np.atleast_1d(first.noise_variance / np.maximum(best.noise_variance, 1e-300))
        gain = np.isfinite(self.y).sum(axis=0) @ np.log(ratios + 1e-300)
        return bool(gain < chdtri(len(held) + 1, 1e-3))

    def _uninformed(self, estimates: Estimates) -> str | None:
        """Find the directions in which the estimate is about as vague as it began."""
        first = np.diag(self.block.design().root)[-len(estimates.labels) :]
        P = self.result.final(f"{self.name}.covariance") / first / first[:, None]
        variances, turns = np.linalg.eigh(P)
        shares = np.linalg.norm(turns[:, variances > UNINFORMED], axis=1)
        is_vague = (shares > 0.2) & (np.asarray(estimates.stderr) > VAGUE * abs(estimates.values))
        has_drift = np.array([own.drift > 0 for own in vars(self.block)["estimate"].values()])
        names = list(compress(estimates.labels, is_vague & ~has_drift))
        return undetermined(names) if names else None

    def _refit(
        self, block: EquationFilter, unknowns: Mapping[str, Unknown], with_priors: bool = False
    ) -> Fit | None:
        """Fit the same model offline, from the same first values."""
        if block.reset_on or self.result.first or len(self.y) > MAX_REFITTED:
            return None
        names = tuple(self.inputs), tuple(self.outputs)
        y = self.y if self.outputs[1:] else self.y[:, 0]
        exact = [state for state, std in block.initial_std.items() if std == 0]
        estimate = {
            name: Unknown(own.std if with_priors else None, lower=own.lower, upper=own.upper)
            for name, own in unknowns.items()
        }
        with suppress(InputError):
            family = GreyBoxFamily.of(block.model, *names, estimate=estimate, known_initial=exact)
            return family.fit(
                Record(self.u, y, *names, self.result.signal(f"{self.name}.error").dt)
            )
        return None


def surprise(outputs: list[str], innovations: Floats) -> str | None:
    """Say so if some innovations are much larger than the filter expects."""
    squares = np.nanmean(innovations**2, axis=0)
    chance = 4 * np.sqrt(2 / np.isfinite(innovations).sum(axis=0))
    if (squares < np.maximum(SURPRISING, 1 + chance)).all():
        return None
    return SURPRISE.format(outputs[squares.argmax()], np.sqrt(squares.max()))


def failure_of(fit: Fit, record: Record, errors: Floats) -> str | None:
    """Say where a simulation fails, or refuse a record of which too little is left to judge."""
    structure = fit.structure_for(record)
    assert isinstance(structure, EquationStructure)
    if np.isfinite(errors).sum() == np.isfinite(record.y).sum():
        return None
    _, failure = structure.simulator(fit.parameters).fitted_run_and_failure(
        record.u, record.outputs
    )
    words = failure and f"The simulation fails at sample {failure.sample:,}: {failure.problem}"
    if words and np.isfinite(errors).sum(axis=0).min() < MIN_SAMPLES:
        raise refuse("validate", words)
    return words or None


def undetermined_in(fit: Fit) -> str | None:
    """Say why a grey-box fit leaves parameters open. A loaded one has only its remarks."""
    if not fit.uncertainty.unknown.any():
        return None
    return next(
        (own for own in fit.remarks if own.startswith(("The data cannot", "The data do not"))), None
    )


def fresh_record(fit: Fit, structure: EquationStructure, data: Any) -> Record:
    """Read data that come by the names in the equations, or as u and y."""
    names = structure.inputs + structure.outputs
    u: Any
    y: Any
    if isinstance(data, Mapping) and set(data) == set(names):
        u, y = ({name: data[name] for name in own} for own in (structure.inputs, structure.outputs))
    elif isinstance(data, Mapping) and set(data) | {"u"} == {"u", "y"}:
        u, y = (
            {own[0]: x} if len(own) == 1 and not isinstance(x, Mapping) else x
            for x, own in ((data.get("u"), structure.inputs), (data["y"], structure.outputs))
        )
    else:
        raise refuse("data", f"must map {in_words(names)}, or else u and y, to arrays.")
    found = in_order(
        named_record(structure.block, u, y, fit.dt), structure.inputs, structure.outputs
    )
    return fit.record._replace(u=found.u, y=found.y, ticks=found.ticks)
