"""What every offline method returns."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from blockident.analysis.estimates import Estimates, Uncertainty
from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.fitting.online_twin import started_twin
from blockident.analysis.models.model import Model, listed
from blockident.analysis.models.modes import InputResponse, as_one_lag, responses
from blockident.analysis.models.state_space import StateSpaceModel
from blockident.analysis.models.tuning import Tuning, simc
from blockident.analysis.records import (
    Record,
    Seconds,
    checked_columns,
    checked_record,
    most_excited_window,
)
from blockident.arrays import Floats
from blockident.blocks.catalogue import BLOCK_TYPES
from blockident.blocks.contract.block import Block, timed
from blockident.blocks.controllers import PID
from blockident.blocks.physical.state_filter import OnlineEstimator
from blockident.data.files import PathLike
from blockident.data.time.sample_time import tick_length
from blockident.data.units import UNIT_IN_NAME
from blockident.errors import RunError, counted, listing, refuse, shown, unknown
from blockident.settings import Settings
from blockident.structures.initial_state import StatePrior, free_run
from blockident.structures.structure import Structure

MAX_FIRST_ROWS = 1_000
MAX_STEPS = 2_000  # of a step response that is described
PRIOR_ROWS = 200_000  # of the record, from which the prior of the initial state is learnt


class OperatingPoint(NamedTuple):
    """The inputs and the outputs about which a model was fitted."""

    u: Floats
    y: Floats


class TuningOptions(Settings):
    closed_loop_time: Seconds | None
    derivative: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """A model fitted to a whole record, by `identify`, `fit` or another offline method.

    `validate` and `report` take it. The entries of `details` and the parameters of its `block`
    can be read as attributes, such as `fit.losses` or `fit.gamma`.

    kind: the name of the model, such as "arx".
    orders: its orders by name, whether they were given or chosen.
    structure: the set of models that it was picked from.
    parameters: the estimate, theta.
    covariance: the covariance of theta for white noise of variance 1, if the method has one.
    noise_variance: the variance of the one-step errors.
    samples: the number of rows that could be used.
    record: the data that it was fitted to. A loaded model has the names and dt, and no rows.
    at_rest: whether that record was taken to begin in a steady state.
    size: the effective number of parameters, where that is not the length of theta.
    assess: what works out the `uncertainty`, if the method has its own way.
    remarks: what the user should know of how it was fitted or chosen.
    details: whatever else the method has to show, such as the `candidates` of a search.

    Example:
        >>> log = bi.read_log("heater.csv")
        >>> u, y = log["power (%)"], log["temperature (°C)"]
        >>> fit = bi.fit(u, y, na=2, nb=1, nk=2)
        >>> fit.estimates.labels, fit.estimates.values.round(2).tolist()
        (['a1', 'a2', 'b1', 'intercept'], [-1.41, 0.46, 0.03, 1.05])
        >>> fit.simulate(u, y).shape == y.shape
        True
    """

    kind: str
    orders: dict[str, Any]
    structure: Structure
    parameters: Floats
    covariance: Any = None
    noise_variance: Any = math.nan
    samples: int
    record: Record
    at_rest: bool = False
    size: float = 0.0
    assess: Callable[[], Uncertainty] | None = None
    remarks: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        """The name of each parameter."""
        return self.structure.labels

    @cached_property
    def uncertainty(self) -> Uncertainty:
        """How far theta may be off, under noise that may be coloured, uneven or heavy-tailed."""
        if self.assess:
            return self.assess()
        from blockident.analysis.fitting.standard_errors import robust_axes  # slow to load

        u, y = self.record.u, self.record.outputs
        structure = self.structure.from_rest() if self.at_rest else self.structure

        def errors(theta: Floats) -> Floats:
            return structure.errors(theta, u, y)[:, 0]

        known = self.parameters, self.covariance, self.noise_variance
        axes = robust_axes(errors, *known, size=np.sqrt(np.nansum(y * y)))
        undetermined = ~np.isfinite(np.diag(self.covariance)) | ~np.isfinite(self.noise_variance)
        return Uncertainty(axes, undetermined, self.samples - (self.size or len(self.parameters)))

    @property
    def stderr(self) -> Floats:
        """The standard error of each parameter. It is infinite if the data do not determine it."""
        return self.uncertainty.stderr

    @property
    def estimates(self) -> Estimates:
        """The parameters, with their labels, standard errors and intervals."""
        freedom = self.uncertainty.degrees_of_freedom
        return Estimates(self.labels, self.parameters, self.stderr, freedom)

    @property
    def dt(self) -> float | None:
        """The sample time, if it is known."""
        return self.record.dt

    @cached_property
    def model(self) -> Any:
        """The linear model or, for a nonlinear fit, its approximation at the operating point.

        It is a `Model` for one output, and a `StateSpaceModel` for several.
        """
        return self.model_at(self.parameters)

    def model_at(self, theta: Floats) -> Model | StateSpaceModel:
        """Return the `model` that other values of the parameters would give."""
        inputs, outputs = self.record.input_names, self.record.output_names
        if not outputs[1:]:
            return Model(
                **vars(self.structure.model(theta)), dt=self.dt, inputs=inputs, outputs=outputs
            )
        each = tuple(
            Model(**vars(structure.model(own)), dt=self.dt, inputs=inputs, outputs=(name,))
            for (structure, own), name in zip(
                self.structure.by_output(theta), outputs, strict=False
            )
        )
        return StateSpaceModel(self.structure.equations(theta), each, self.dt, inputs, outputs)

    @cached_property
    def by_output(self) -> list["Fit"]:
        """A fit for each output, if they were fitted one by one, or else this fit alone."""
        fits, first = [], 0
        for i, (structure, theta) in enumerate(self.structure.by_output(self.parameters)):
            slots, record = slice(first, first := first + len(theta)), self.record.of_output(i)
            fits.append(
                replace(
                    self,
                    orders=self.orders.get(record.output_names[0], {}),
                    structure=structure,
                    parameters=theta,
                    noise_variance=self.noise_variance[i],
                    record=record,
                    assess=partial(_part_of_uncertainty, self, slots),
                )
            )
        return fits or [self]

    def responses(self, theta: Floats | None = None) -> dict[tuple[str, str], InputResponse]:
        """Describe the response of each output to each input, by their names in that order."""
        model = self.model if theta is None else self.model_at(theta)
        paths = itertools.product(self.record.output_names, self.record.input_names)
        found = responses(model, self.samples)
        if self.kind in ("fir", "regularised-arx"):
            steps = model.step_response(count := min(self.samples, MAX_STEPS)).reshape(count, -1)
            found = list(map(partial(as_one_lag, dt=tick_length(self.dt)), found, steps.T))
        return dict(zip(paths, found, strict=True))

    @cached_property
    def characteristics(self) -> Estimates:
        """The gains, dead times, time constants and modes, with their standard errors.

        With several channels, a label names them, as in gain[level,valve].
        """

        def named(theta: Floats | None) -> dict[str, float]:
            return {
                label + self.suffix(*path): value
                for path, response in self.responses(theta).items()
                for label, value in response.named().items()
            }

        def values(theta: Floats) -> Floats:
            found = named(theta)
            return np.array([found.get(label, np.nan) for label in labels])

        labels = list(named(None))
        found, stderr = values(self.parameters), self.uncertainty.stderr_of(values, self.parameters)
        if self.kind == "process":  # where they are parameters, those have their own
            own = dict(zip(self.parameters.tolist(), self.stderr.tolist(), strict=True))
            stderr = np.array([own.get(*pair) for pair in zip(found, stderr, strict=True)])
        return Estimates(labels, found, stderr, self.uncertainty.degrees_of_freedom)

    def suffix(self, output: str, source: str) -> str:
        """Return the part of a label that names the channels, as far as there are several."""
        record = self.record
        names = [output] * bool(record.output_names[1:]) + [source] * bool(record.input_names[1:])
        return f"[{','.join(names)}]" if names else ""

    @cached_property
    def operating_point(self) -> OperatingPoint:
        """The means of the inputs and of the outputs over the record."""
        signals = self.record.u, self.record.outputs
        return OperatingPoint(*(np.nanmean(x, axis=0) for x in signals))

    @property
    def steady_input(self) -> Floats:
        """The mean inputs or, for an integrator, the nearest ones that balance it."""
        u, model = self.operating_point.u, self.model
        if not isinstance(model, Model) or not self.structure.linear or abs(model.A.sum()) > 1e-12:
            return u
        gains = np.ravel(model.B.sum(axis=0) / model.F.sum(axis=0))
        return np.asarray(u - gains * (gains @ u + model.intercept) / (gains @ gains))

    def block(self, noise: bool = False, steady: Any = False) -> Block:
        """Return the fitted plant as a block.

        noise: whether the block has an input e for the noise.
        steady: True to start it in the steady state at the `operating_point`, or the inputs whose
            steady state to start in. By default it starts from zero.
        """
        plant = self.structure.plant(self.parameters)
        if not (is_flag := isinstance(steady, bool | np.bool_)) or steady:
            u, y = self.steady_input, self.operating_point.y
            if not is_flag:
                given = checked_columns("steady", "it", np.atleast_1d(steady)).ravel()
                if given.size != u.size or not np.isfinite(given).all():
                    wanted = f"True, or a value for each of {listing(self.record.input_names)}"
                    raise refuse("steady", f"must be {wanted}; got {shown(steady)}.")
                u = given
            plant |= self.structure.steady_start(self.parameters, u, y)
        block_type = BLOCK_TYPES[plant.pop("type")]
        if "noise" in block_type.model_fields:
            plant["noise"] = noise
        elif noise:
            raise refuse("noise", f"a {block_type.__name__} has no such input. Add it with a Sum.")
        return block_type(**plant, **timed(self.dt if "dt" in block_type.model_fields else None))

    def estimator(self, **options: Any) -> OnlineEstimator:
        """Return an online estimator that goes on from this fit.

        options: further parameters of the estimator, such as `forgetting`. That of a grey-box fit
            is an EKF.
        """
        if isinstance(self.structure, EquationStructure):
            return self.structure.started_filter(self.parameters, self.stderr).replace(**options)
        return started_twin(self, {"at_rest": False} | timed(self.dt) | options)

    def tuning(
        self,
        closed_loop_time: float | None = None,
        derivative: bool = False,
        u: str | None = None,
        y: str | None = None,
    ) -> Tuning:
        """Return the gain, integral time and derivative time that `pid` uses, in the ideal form."""
        options = TuningOptions(closed_loop_time=closed_loop_time, derivative=derivative)
        models = getattr(self.model, "by_output", [self.model])
        if not (plants := models and models[_place("y", y, self.record.output_names)].processes):
            problem = (
                f"the SIMC rules need a process model, and this one is of the kind {self.kind}."
            )
            raise refuse("pid", f'{problem} Fit model="process" (--model process).')
        plant = plants[_place("u", u, self.record.input_names)]
        return simc(plant, tick_length(self.dt), options.closed_loop_time, options.derivative)

    def pid(
        self,
        closed_loop_time: float | None = None,
        derivative: bool = False,
        u: str | None = None,
        y: str | None = None,
    ) -> PID:
        """Return a PI or PID block that the SIMC rules tune for a process model.

        closed_loop_time: the time constant that the loop should have. By default it is the
            effective dead time, and at least a tenth of the slowest lag and two samples.
        derivative: whether it is a PID controller, and not a PI one.
        u, y: the names of the loop's input and output, where there are several.
        """
        return self.tuning(closed_loop_time, derivative, u, y).block(self.dt)

    def errors(self, u: Any, y: Any) -> Floats:
        """Return the errors of predicting y one step ahead, with NaN where that cannot be done.

        Arrays give a value for each of their rows. Series are first put on one grid by their index.

        u: the inputs, with a column for each.
        y: the measured outputs.
        """
        columns = self._columns(*self.in_columns(u, y))
        return self._shaped(self.structure.errors(self.parameters, *columns))

    @property
    def has_inputs(self) -> bool:
        return bool(self.record.input_names)

    def in_columns(self, u: Any, y: Any) -> tuple[Any, Any]:
        """Put signals that are given by their names in Equations into the order of the record."""
        if not isinstance(self.structure, EquationStructure):
            return u, y
        return self.structure.in_columns(u, y)

    @cached_property
    def state_prior(self) -> StatePrior:
        """What the record says of where a simulation may start."""
        record = self.record.rows(most_excited_window(self.record.u, PRIOR_ROWS))
        return self.structure.simulator(self.parameters).prior(record.u, record.outputs)

    def simulate(self, u: Any, y: Any = None) -> Floats:
        """Return the model's outputs from the inputs alone, with a row for each of theirs.

        u: the inputs, with a column for each.
        y: the measured outputs of the first rows, which alone fix the start. If it has as many rows
            as u, the first tenth count, up to 50, and likewise after each long gap in u. Without
            it, the run starts in the steady state of the first inputs, or Equations in the state
            that was fitted. For those, u and y may be mappings by name.
        """
        u, y = self.in_columns(u, y)
        simulator = self.structure.simulator(self.parameters)
        if y is not None and np.ndim(y) and np.ndim(u) and len(y) >= len(u):
            return self._shaped(self._free_run(self.structure, *self._columns(u, y)))
        inputs = self._checked("u", checked_columns("simulate", "u", u, empty=not self.has_inputs))
        if y is None:
            return self._shaped(simulator.run_from_steady(inputs, self.operating_point.y))
        rows = np.reshape(y, (1, -1)) if np.ndim(y) < len(self.record.y.shape) else y
        first = self._checked("y", checked_columns("simulate", "y", rows))
        return self._shaped(self._free_run(self.structure, inputs, first, MAX_FIRST_ROWS))

    def structure_for(self, record: Record) -> Structure:
        """Return the structure for these rows. Equations must know where in their logs they are."""
        if isinstance(self.structure, EquationStructure):
            return self.structure.for_record(record)
        return self.structure

    def simulation_of(self, record: Record) -> Floats:
        """Simulate a record as `simulate` does or, if Equations fail so, from its fitted states."""
        structure, u, y = self.structure_for(record), record.u, record.outputs
        if not (isinstance(structure, EquationStructure) and structure.piece_length):
            with suppress(RunError):
                return self._free_run(structure, u, y)
        return structure.simulate(self.parameters, u, y)

    def _free_run(
        self, structure: Structure, u: Floats, y: Floats, first: int | None = None
    ) -> Floats:
        if not isinstance(structure, EquationStructure):
            return free_run(structure.simulator(self.parameters), self.state_prior, u, y, first)
        simulator = structure.simulator(self.parameters)
        return simulator.run(u, y[:first], self.state_prior) if first else simulator.free_run(u, y)

    def save(self, path: PathLike) -> None:
        """Write the model to a file, with its channel names, sample time and uncertainty.

        path: a name that ends in .json, which `load_model` reads, or in .mat, for MATLAB.
        """
        from blockident.analysis.model_file import save_model  # it imports this module

        save_model(self, path)

    def with_remarks(self, *remarks: str) -> "Fit":
        return replace(self, remarks=self.remarks + remarks)

    def _shaped(self, outputs: Floats) -> Floats:
        return outputs.reshape(len(outputs), *self.record.y.shape[1:])

    def _checked(self, name: str, signal: Floats) -> Floats:
        names = self.record.input_names if name == "u" else self.record.output_names
        if signal.shape[1] != len(names):
            wanted = counted(len(names), "input" if name == "u" else "output")
            raise refuse(name, f"has shape {signal.shape}, for {wanted}.")
        return signal

    def _columns(self, u: Any, y: Any) -> tuple[Floats, Floats]:
        record = checked_record(
            "fit", u, y, self.dt, several_outputs=True, no_inputs=not self.has_inputs
        )
        return self._checked("u", record.u), self._checked("y", record.outputs)

    def __getattr__(self, name: str) -> Any:
        if "details" in vars(self) and not name.startswith("_"):  # unpickling asks an empty one
            for known in self.details, self.structure.plant(self.parameters):
                if name in known:
                    return known[name]
        raise AttributeError(f"this Fit has no attribute {name!r}")

    def __repr__(self) -> str:
        if self.structure.linear:
            return repr(self.model)
        if isinstance(self.structure, EquationStructure):
            return self.structure.described(self.parameters)
        return listed({k: value for k, value in self.block().given().items() if k != "noise"})


def _part_of_uncertainty(fit: Fit, slots: slice) -> Uncertainty:
    return fit.uncertainty.part(slots)


def _place(option: str, name: str | None, names: tuple[str, ...]) -> int:
    """Find a channel by its name, with or without its unit. The only one needs no name."""
    if name is None and len(names) > 1:
        raise refuse(option, f"name the loop's channel, which is one of {listing(names)}.")
    matches = [i for i, own in enumerate(names) if name in (None, own, UNIT_IN_NAME.sub("", own))]
    if not matches:
        raise unknown(option, "channel", name, names)
    return matches[0]
