"""The evidence on physical models: a Kalman filter's run, and a grey-box fit."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from blockident.analysis.estimates import Estimates
from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.grey_box import GreyBoxFamily
from blockident.analysis.fitting.identifiability import in_words, undetermined
from blockident.analysis.fitting.named_signals import in_order, named_record
from blockident.analysis.records import Record
from blockident.analysis.validation.online import recorded
from blockident.arrays import Floats
from blockident.blocks.physical.filtering import SURPRISING
from blockident.blocks.physical.nonlinear_filters import EquationFilter
from blockident.blocks.physical.state_filter import StateFilter
from blockident.engine.result import Result
from blockident.engine.simulation import simulate
from blockident.errors import InputError, refuse
from blockident.structures.structure import NoiseAssumption, Structure

MAX_REFITTED = 100_000  # rows
UNINFORMED = 0.8  # of a prior variance
VAGUE = 0.1  # of an estimate
DISAGREEING = 2.5  # standard errors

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
    "estimate. The filter began too far off: start it from the values that bi.fit gives."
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
        estimates = final_estimates(self.result, self.name)
        fit = self._refit(self.block, estimates.values)
        if problem := (fit and undetermined_in(fit)) or self._uninformed(estimates):
            return problem, None
        if fit is None:
            return None, None
        misses, stderr = abs(fit.parameters - estimates.values), np.asarray(estimates.stderr)
        i = np.argmax(scores := misses / np.maximum(fit.stderr, stderr))
        if scores[i] < DISAGREEING:
            return None, None
        return None, DISAGREEMENT.format(fit.labels[i], fit.parameters[i], misses[i] / stderr[i])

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

    def _refit(self, block: EquationFilter, theta: Floats) -> Fit | None:
        """Fit the same model offline, where nothing is meant to disturb it or to drift."""
        is_whole = not (block.reset_on or self.result.first) and len(self.y) <= MAX_REFITTED
        if block.design().process_root.any() or block.state_bounds or not is_whole:
            return None
        equations = block.model.replace(parameters=dict(zip(block.estimate, theta, strict=True)))
        names, dt = (
            (tuple(self.inputs), tuple(self.outputs)),
            self.result.signal(f"{self.name}.error").dt,
        )
        exact = [state for state, std in block.initial_std.items() if std == 0]
        estimate = {
            name: own.model_copy(update={"std": None}) for name, own in block.estimate.items()
        }
        with suppress(InputError):
            family = GreyBoxFamily.of(equations, *names, estimate=estimate, known_initial=exact)
            return family.fit(
                Record(self.u, self.y if self.outputs[1:] else self.y[:, 0], *names, dt)
            )
        return None


def surprise(outputs: list[str], innovations: Floats) -> str | None:
    """Say so if some innovations are much larger than the filter expects."""
    squares = np.nanmean(innovations**2, axis=0)
    chance = 4 * np.sqrt(2 / np.isfinite(innovations).sum(axis=0))
    if (squares < np.maximum(SURPRISING, 1 + chance)).all():
        return None
    return SURPRISE.format(outputs[squares.argmax()], np.sqrt(squares.max()))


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
    return fit.record._replace(u=found.u, y=found.y)
