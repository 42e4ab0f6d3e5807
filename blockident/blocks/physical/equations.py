"""The block for a model that is written as equations."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, WithJsonSchema

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block, Declared, Kernel
from blockident.blocks.contract.kernels import Binding
from blockident.blocks.contract.ports import Input, Output, Signals, State, expect
from blockident.blocks.physical.stepping import MAX_SUBSTEPS, Solver, advance, new_solver, observe
from blockident.blocks.physical.unknowns import ByName, Unknown, check_bounds, check_names
from blockident.errors import faults_within, listing, refuse
from blockident.numerics.divergence import check_state
from blockident.numerics.kernel_types import Matrix, Vector, Work
from blockident.structures.equations.formulas import Formulas, formulas
from blockident.structures.equations.parsing import parse
from blockident.structures.equations.system import System


def _joined(given: Any) -> Any:
    is_lines = isinstance(given, list | tuple) and all(isinstance(line, str) for line in given)
    return "\n".join(given) if is_lines else given


Text = Annotated[
    str,
    Field(strict=True),
    BeforeValidator(_joined),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]


# The ports have the user's names, which never begin with an underscore as the memory's do.
def emit(
    model: Formulas, _solver: Solver, _states: Matrix, u: Vector, t: float, dt: float,
    y: Work[Matrix],
) -> None:  # fmt: skip
    observe(model, _solver, _states, u, t, dt, y)


def move(model: Formulas, _solver: Solver, _states: Matrix, u: Vector, t: float, dt: float) -> None:
    advance(model, _solver, _states, u, t, dt)
    check_state(_states[0])


class Equations(Block):
    """A model that is written as equations, for use as a plant, in a filter or in a fit.

    `name = ...` defines a value, `der(x) = ...` the rate of a continuous state, and `next(x) = ...`
    the next value of a discrete one. The equations may stand in any order, on lines of their own or
    with semicolons between. Every assigned name and every state is an output. Every other name is
    an input, unless it is a parameter, the time `t`, the sample time `dt`, or `pi`. Inputs are
    constant over each sample.

    Example:
        >>> lag = bi.Equations("der(x) = (u - x) / T", parameters={"T": 1}, initial={"x": 0})
        >>> bi.simulate(lag, inputs={"u": [1, 1, 1]}, dt=1)["x"].round(3).tolist()
        [0.0, 0.632, 0.865]
    """

    text: Text
    """The equations, as one text or as a list of lines."""
    parameters: ByName[float] = {}  # noqa: RUF012 (pydantic copies it)
    """The value of each parameter, by name. Sweeps, `set` and `replace` reach each by its name."""
    initial: ByName[float] = {}  # noqa: RUF012
    """The value of each state at the first sample, by name."""
    substeps: int | None = Field(default=None, ge=1, le=MAX_SUBSTEPS)
    """The number of Runge-Kutta steps in each sample. By default there are as many as keep the
    error of each below a millionth."""

    named_ports: ClassVar[dict[str, str]] = {
        "Inputs": "the free names",
        "Outputs": "the assigned names and the states",
    }

    @property
    def system(self) -> System:
        return parse(self.text)

    def check_parameters(self) -> None:
        with faults_within("text", ", "):
            system = self.system
        for name in self.parameters.keys() & {*system.outputs}:
            problem = f"{name} is defined twice, here and by an equation. Keep one."
            raise refuse("parameters", problem)
        check_names("parameters", self.parameters, "equation uses a parameter", system.free)
        check_names("initial", self.initial, "state", system.states)
        if lacking := [state for state in system.states if state not in self.initial]:
            example = ", ".join(f'"{state}": 0' for state in lacking[:3])
            problem = f"there is no first value for the state {listing(lacking)}."
            raise refuse("initial", f"{problem} Give one, as in initial={{{example}}}.")

    def unused_parameters(self) -> dict[str, str]:
        return {} if self.system.continuous else {"substeps": "no equation has der"}

    def check_unknowns(self, unknowns: Mapping[str, Unknown], measured: Collection[str]) -> None:
        """Refuse to estimate what is no parameter, or what the measured outputs cannot show."""
        check_names("estimate", unknowns, "parameter", self.parameters)
        seen = self.system.seen_through(measured)
        for name, own in unknowns.items():
            check_bounds(f"estimate.{name}", self.parameters[name], *own.bounds)
            if name not in seen:
                problem = f"has no effect on {listing(list(measured))}, so the data cannot show it."
                raise refuse(f"estimate.{name}", f"{problem} Leave it out, or measure more.")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some changes. Parameters and first values that are left out stay.

        changes: the new values. Each parameter may be given by its own name.

        Example:
            >>> bi.Equations("y = a*u + b", {"a": 2, "b": 1}).replace(b=0).parameters
            {'a': 2.0, 'b': 0.0}
        """
        values = {"parameters": dict(self.parameters), "initial": dict(self.initial)}
        if isinstance(text := _joined(changes.get("text")), str):
            with faults_within("Equations.text", ", "):
                names = {"parameters": parse(text).free, "initial": parse(text).states}
            values = {
                k: {n: v for n, v in own.items() if n in names[k]} for k, own in values.items()
            }
        others = {}
        for name, value in changes.items():
            group, _, member = name.partition(".")
            if group in values and (member or isinstance(value, Mapping)):
                values[group] |= {member: value} if member else value
            elif name in type(self).model_fields:
                others[name] = value
            else:
                check_names("Equations", [name], "parameter", [*self.parameters, *self.given()])
                values["parameters"][name] = value
        given = {k: own for k, own in values.items() if own or k in self.model_fields_set}
        return super().replace(**given | others)

    def is_continuous(self) -> bool:
        return bool(self.system.continuous) or self.system.uses_time

    def inputs_for(self, names: Iterable[str]) -> tuple[str, ...]:
        """List the inputs that some values depend on within one sample."""
        equations = self.system.equations
        needed = {leaf for name in names if name in equations for leaf in equations[name].leaves}
        return tuple(name for name in self.inputs if name in needed)

    @functools.cached_property
    def driving_inputs(self) -> tuple[str, ...]:
        """The inputs that move the states."""
        return self.inputs_for(self.system.rates + self.system.updates)

    def formulas(self, inputs: tuple[str, ...], **layout: Any) -> Formulas:
        return formulas(self.text, tuple(sorted(self.parameters)), inputs, **layout)

    def binding(self, kernel: Kernel, model: Formulas, **options: Any) -> Binding:
        """Give a kernel the inputs of some formulas as u, and the time only if they need it."""
        inputs = {"u": model.inputs} | ({} if self.system.uses_time else {"t": ()})
        return Binding(kernel, inputs, formulas=model, **options)

    def solver(self, model: Formulas, points: int) -> Solver:
        return new_solver(model, self.values_of(model.parameters), self.substeps, points)

    def values_of(self, names: Iterable[str]) -> Floats:
        """Return the first values of some states and parameters."""
        known = self.parameters | self.initial
        return np.array([known[name] for name in names], dtype=float)

    @functools.cached_property
    def inputs(self) -> dict[str, Input]:
        hint = "If it is meant to be a parameter, give its value in parameters."
        return {name: Input(hint=hint) for name in self.system.free if name not in self.parameters}

    @functools.cached_property
    def outputs(self) -> dict[str, Output]:
        return {name: Output() for name in self.system.outputs}

    def declared(self, sort: type[Declared]) -> dict[str, Declared]:
        return {"_states": sort()} if sort is State else {}

    def check(self, inputs: Signals) -> None:
        for port in inputs:
            expect(inputs, port, (), "as each name in an equation is one number")

    def memory(self, signals: Signals) -> dict[str, Any]:
        states = self.values_of(self.system.states)[None]
        return {"_solver": self.solver(self.formulas(()), points=1), "_states": states}

    def adapt_state(self, old: Self, state: dict[str, Any]) -> None:
        if old.system.states != self.system.states:
            raise refuse("text", "cannot change its states during a run. Start a new Simulation.")

    def bindings(self) -> list[Binding]:
        """Outputs that need other inputs have other kernels, so feedthrough is exact for each."""
        groups = defaultdict[tuple[str, ...], list[str]](list)
        for name in self.outputs:
            groups[self.inputs_for([name])].append(name)
        found = [
            self.binding(emit, self.formulas(u, observed=y), outputs={"y": y}, is_independent=True)
            for u, y in zip(groups, map(tuple, groups.values()), strict=True)
        ]
        if self.system.states:
            found.append(self.binding(move, self.formulas(self.driving_inputs)))
        return found
