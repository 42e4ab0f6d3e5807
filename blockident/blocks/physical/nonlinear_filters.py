"""The extended and the unscented Kalman filter, for the states and parameters of Equations."""

import functools
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import declarations
from blockident.blocks.contract.kernels import Binding
from blockident.blocks.contract.ports import Declaration, Input, Signal, Signals
from blockident.blocks.physical import sigma_points
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.filtering import Design, Limits, Motion, Sensors, place_tangents
from blockident.blocks.physical.state_filter import StateFilter, nested
from blockident.blocks.physical.stepping import Solver, advance, observe
from blockident.blocks.physical.unknowns import (
    ByName,
    Unknowns,
    as_bounds,
    check_bounds,
    check_names,
)
from blockident.data.time.sample_time import SampleTime, stated
from blockident.errors import refuse
from blockident.numerics.kernel_types import Matrix, Vector, Work
from blockident.numerics.missing import all_usable
from blockident.structures.equations.formulas import Formulas

PARAMETER_DOUBT = 0.5  # of a first value

Deviation = Annotated[float, Field(ge=0)]


def sense(
    model: Formulas, solver: Solver, points: Work[Matrix], u: Vector, t: float, dt: float,
    sensors: Sensors,
) -> None:  # fmt: skip
    observe(model, solver, points, u, t, dt, sensors.outputs)


def move(
    model: Formulas, solver: Solver, points: Work[Matrix], motion: Motion, t: float, dt: float
) -> None:
    if all_usable(motion.held_inputs):
        advance(model, solver, points, motion.held_inputs, t, dt)


class EquationFilter(StateFilter):
    """The base of the filters whose model is Equations."""

    equations: Annotated[Any, *nested(Equations)]
    """The model. Its parameters and first values are the first estimates. In a file it may be
    {"from": name}, for those of another block, with any changes beside that."""
    estimate: Unknowns = {}  # noqa: RUF012 (pydantic copies it)
    """The parameters to estimate: their names, or an Unknown for each name."""
    noise: ByName[Annotated[float, Field(gt=0)]] = Field(min_length=1, kw_only=True)
    """The standard deviation of each sensor, by the name of the output that it measures. Each
    sensor is an input port of that name."""
    process_noise: ByName[Deviation] = Field(default={}, kw_only=True)
    """The standard deviation of what disturbs a state in each sample, by name. The default is 0."""
    initial_std: ByName[Deviation] = Field(default={}, kw_only=True)
    """The standard deviation of the error in a state's first value, by name. The default is the
    size of that value, or 1 for a zero, and is widened if the first readings are far off."""
    state_bounds: ByName[tuple[float | None, float | None]] = Field(default={}, kw_only=True)
    """The lower and the upper bound of a state, by name. None is no bound."""

    leading: ClassVar[tuple[str, ...]] = ("equations", "estimate", "noise", "process_noise")
    named_ports: ClassVar[dict[str, str]] = {"Inputs": "those of the equations, the sensors"}
    with_tangents: ClassVar[bool]

    @property
    def model(self) -> Equations:
        return self.equations  # type: ignore[no-any-return]

    @property
    def has_states(self) -> bool:
        return bool(self.model.system.states)

    @property
    def has_parameters(self) -> bool:
        return bool(self.estimate)

    def is_continuous(self) -> bool:
        return self.model.is_continuous()

    def _own_sample_time(self) -> SampleTime | None:
        return stated(self.model.sample_time, "the sample_time of its equations")

    def check_parameters(self) -> None:
        model, states = self.model, self.model.system.states
        if not (states or self.estimate):
            raise refuse("estimate", "the equations have no states. Name parameters to estimate.")
        check_names("noise", self.noise, "output", model.outputs)
        model.check_unknowns(self.estimate, self.noise)
        for name in "process_noise", "initial_std", "state_bounds":
            check_names(name, getattr(self, name), "state", states)
        for name, bounds in self.state_bounds.items():
            check_bounds(f"state_bounds.{name}", model.initial[name], *as_bounds(bounds))
        for name, own in self.estimate.items():
            if own.std is None and not model.parameters[name]:
                cure = f"Say how large it may be, as in {{{name!r}: bi.Unknown(std=1)}}."
                raise refuse(f"estimate.{name}", f"its first value is 0. {cure}")
        for name in declarations(StateFilter, Declaration).keys() & {*self._model_ports}:
            raise refuse("equations", f"every filter uses the name {name} itself. Choose another.")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some changes. A parameter of the equations may be given by its name.

        changes: the new values. A name such as "noise.level" or "estimate.k.drift" reaches a part.
        """
        own: dict[str, Any] = {}
        inner = {}
        for path, value in changes.items():
            name, *rest = path.split(".")
            is_field = name in type(self).model_fields
            if (
                name in self.model.parameters
                and is_field
                and isinstance(getattr(self, name), float)
            ):
                cure = f"For theirs, write equations.{name}. For its own, make a new filter."
                raise refuse(name, f"both the filter and its equations have this name. {cure}")
            if name in self.model.parameters and not is_field:
                inner[name] = value
            elif name == "equations" and rest:
                inner[".".join(rest)] = value
            else:
                own[name] = _with_part(own.get(name, self.model_dump().get(name)), rest, value)
        if inner:
            own["equations"] = super().replace(**own).model.replace(**inner)
        return super().replace(**own)

    def with_estimates(self, theta: Floats) -> Self:
        values = dict(zip(self.estimate, theta.tolist(), strict=True))
        drifting = {name: own for name, own in self.estimate.items() if own.drift}
        return self.replace(equations=self.model.replace(parameters=values), estimate=drifting)

    @functools.cached_property
    def _direct_ports(self) -> tuple[str, ...]:
        return self.model.inputs_for(self.noise)

    @functools.cached_property
    def _model_ports(self) -> list[str]:
        """An input that neither the states nor the sensors depend on is no port."""
        needed = {*self._direct_ports, *self.driving_ports}
        return [*(name for name in self.model.inputs if name in needed), *self.noise]

    @functools.cached_property
    def inputs(self) -> dict[str, Input]:
        named = {name: self.model.inputs.get(name, Input()) for name in self._model_ports}
        return named | self.declared(Input)

    def check(self, inputs: Signals) -> None:
        super().check(inputs)
        self.model.check({port: inputs[port] for port in self._model_ports})

    def adapt_state(self, old: Self, state: dict[str, Any]) -> None:
        self.model.adapt_state(old.model, state)

    def design(self, dt: float = 1.0) -> Design:
        states, unknowns = self.model.system.states, list(self.estimate.values())
        mean = self.model.values_of([*states, *self.estimate])
        sizes = dict(zip([*states, *self.estimate], abs(mean), strict=True))
        doubts = [self.initial_std.get(x, sizes[x] or 1.0) for x in states]
        doubts += [own.std or PARAMETER_DOUBT * sizes[p] for p, own in self.estimate.items()]
        noises = [self.process_noise.get(x, 0.0) for x in states] + [own.drift for own in unknowns]
        bounds = [as_bounds(self.state_bounds.get(x, (None, None))) for x in states]
        return Design(
            states=states,
            parameters=tuple(self.estimate),
            mean=mean,
            root=np.diag(doubts),
            is_guessed=np.array([x in states and x not in self.initial_std for x in sizes], float),
            process_root=np.diag(noises),
            sensor_root=np.diag(list(self.noise.values())),
            limits=Limits(*np.transpose(bounds + [own.bounds for own in unknowns])),
            inputs=len(self.driving_ports),
            points=1 + len(mean) * (1 if self.with_tangents else 2),
        )

    def memory(self, signals: Signals) -> dict[str, Any]:
        solver = self.model.solver(self._formulas(()), self.design().points)
        return super().memory(signals) | {"solver": solver}

    def sensor_signal(self, inputs: Signals) -> Signal:
        sensors = self.sensor_ports
        return Signal((len(sensors),), labels=sensors) if sensors[1:] else Signal()

    @property
    def sensor_ports(self) -> tuple[str, ...]:
        return tuple(self.noise)

    @property
    def driving_ports(self) -> tuple[str, ...]:
        return self.model.driving_inputs

    def _formulas(self, inputs: tuple[str, ...], observed: tuple[str, ...] = ()) -> Formulas:
        layout = {"unknowns": tuple(self.estimate), "with_tangents": self.with_tangents}
        return self.model.formulas(inputs, observed=observed, **layout)

    def sensing(self) -> list[Binding]:
        return [self.model.binding(sense, self._formulas(self._direct_ports, self.sensor_ports))]

    def moving(self) -> list[Binding]:
        return [self.model.binding(move, self._formulas(self.driving_ports))]


def _with_part(whole: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    parts = dict(whole) if isinstance(whole, dict) else {}
    return parts | {path[0]: _with_part(parts.get(path[0]), path[1:], value)}


class EKF(EquationFilter):
    """The extended Kalman filter, for the states of Equations and any of their parameters.

    It is in square-root form, and its derivatives are exact. Its inputs are those of the equations,
    and one for each sensor. NaN is no reading, and a slow sensor counts only at its own samples.

    Parameters:
        equations: the model, whose values are the first estimates.
        estimate: the parameters to estimate.
        noise: the standard deviation of each sensor.
        process_noise: that of what disturbs each state in a sample.
        initial_std, state_bounds: what is known of the states.
        outlier_threshold: pass over readings that are this many times further off than usual.
        with_enable, reset_on: add the inputs `enable` and `reset`.

    Example:
        >>> lag = bi.Equations("der(x) = (u - x) / T", parameters={"T": 5}, initial={"x": 0})
        >>> u = np.repeat([1.0, 0.0], 30)
        >>> x = bi.simulate(lag.replace(T=4), inputs={"u": u})["x"]
        >>> ekf = bi.EKF(lag, estimate=["T"], noise={"x": 0.01})
        >>> bi.simulate(ekf, inputs={"u": u, "x": x}).final("parameters").round(1)
        array([4.])
    """

    with_tangents: ClassVar[bool] = True

    def sensing(self) -> list[Binding]:
        return [Binding(place_tangents), *super().sensing()]

    def moving(self) -> list[Binding]:
        return [Binding(place_tangents), *super().moving()]


class UKF(EquationFilter):
    """The unscented Kalman filter, for the states of Equations and any of their parameters.

    It is in square-root form, and has the ports of the EKF. It runs the equations at points around
    the estimate, so it follows curves and corners better, and takes longer.

    Parameters:
        equations: the model, whose values are the first estimates.
        estimate: the parameters to estimate.
        noise: the standard deviation of each sensor.
        process_noise: that of what disturbs each state in a sample.
        initial_std, state_bounds: what is known of the states.
        alpha, beta, kappa: the constants of the unscented transform.
        outlier_threshold: pass over readings that are this many times further off than usual.
        with_enable, reset_on: add the inputs `enable` and `reset`.

    Example:
        >>> lag = bi.Equations("der(x) = (u - x) / T", parameters={"T": 5}, initial={"x": 0})
        >>> u = np.repeat([1.0, 0.0], 30)
        >>> x = bi.simulate(lag.replace(T=4), inputs={"u": u})["x"]
        >>> ukf = bi.UKF(lag, estimate=["T"], noise={"x": 0.01})
        >>> bi.simulate(ukf, inputs={"u": u, "x": x}).final("parameters").round(1)
        array([4.])
    """

    alpha: float = Field(default=0.5, ge=1e-4, le=1, kw_only=True)
    """The points lie alpha sqrt(n + kappa) standard deviations from the estimate."""
    beta: float = Field(default=2.0, ge=0, kw_only=True)
    """The weight of the curvature in the covariance. For Gaussian errors, 2 is best."""
    kappa: float = Field(default=0.0, ge=0, kw_only=True)
    """What is added to n, the number of states and estimated parameters."""

    with_tangents: ClassVar[bool] = False

    def memory(self, signals: Signals) -> dict[str, Any]:
        constants = len(self.design().mean), self.alpha, self.beta, self.kappa
        return super().memory(signals) | {"sigma": sigma_points.new_sigma_points(*constants)}

    def sensing(self) -> list[Binding]:
        placing, combining = sigma_points.place_sigma_points, sigma_points.combine_outputs
        return [Binding(placing), *super().sensing(), Binding(combining)]

    def moving(self) -> list[Binding]:
        placing, combining = sigma_points.place_sigma_points, sigma_points.combine_points
        return [Binding(placing), *super().moving(), Binding(combining)]
