"""The functions of a System, in the form in which kernels call them.

Each is called as `f(points, parameters, inputs, t, dt, results)`. A row of `points` holds the
states and then any unknown parameters, and gives one row of `results`. With tangents, only the
first row is a point: the others are directions, and their results are the derivatives along them.

The compiler translates these functions. Uncompiled, their expressions are worked out node by node.
"""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from blockident.numerics.kernel_types import Halt, Matrix, Vector
from blockident.structures.equations.expressions import (
    JUMPS,
    ONE,
    ZERO,
    Changes,
    Node,
    apply,
    calculate,
    differentiate,
    equal,
    finite_or_zero,
    in_order,
    less,
    maximum,
    number,
    symbol,
)
from blockident.structures.equations.parsing import parse
from blockident.structures.equations.system import System

ARGUMENTS = ("points", "parameters", "inputs", "t", "dt", "results")
EACH_ROW = None
NEXT_EDGE: dict[Any, float] = {np.floor: 1, np.ceil: 0, np.rint: 0.5}  # above each one's value


class Place(NamedTuple):
    """Where the value of a symbol is: in which argument, and at which indices in that."""

    argument: str
    indices: tuple[int | None, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Formula:
    """One function. It gives `first` for the first row, if there is that, and `each` for the rest.

    names: those of the nodes that an equation defines.
    faults: if given, it only tests these conditions, and halts at the first that holds.
    """

    title: str
    doc: str
    places: dict[str, Place]
    names: dict[Node, str]
    first: Sequence[Node] = ()
    each: Sequence[Node] = ()
    faults: Sequence[tuple[Node, str]] = ()

    @cached_property
    def steps(self) -> tuple[list[Node], list[Node]]:
        """The nodes that are worked out once, and those that are worked out for each row."""
        nodes = in_order([*self.first, *self.each, *(test for test, _ in self.faults)])
        varying: dict[Node, None] = {}
        for node in nodes:
            is_in_row = isinstance(node.leaf, str) and EACH_ROW in self.places[node.leaf].indices
            if is_in_row or any(operand in varying for operand in node.operands):
                varying[node] = None
        return [node for node in nodes if node not in varying], list(varying)

    def __call__(
        self,
        points: Matrix,
        parameters: Vector,
        inputs: Vector,
        t: float,
        dt: float,
        results: Matrix,
    ) -> None:
        given = dict(zip(ARGUMENTS, (points, parameters, inputs, t, dt), strict=False))
        values: dict[Node, Any] = {}

        def work_out(nodes: list[Node], row: int) -> None:
            for node in nodes:
                if node.operation:
                    values[node] = calculate(node.operation, [values[x] for x in node.operands])
                elif isinstance(node.leaf, str):
                    argument, indices = self.places[node.leaf]
                    at = tuple(row if i is EACH_ROW else i for i in indices)
                    values[node] = np.float64(np.asarray(given[argument])[at])
                else:
                    values[node] = np.float64(node.leaf)

        work_out(self.steps[0], 0)
        for test, message in self.faults:
            if values[test] > 0.0:
                raise Halt(message)
        results[0, : len(self.first)] = [values[node] for node in self.first]
        for row in range(bool(self.first), len(points) if self.each else 0):
            work_out(self.steps[1], row)
            results[row, : len(self.each)] = [values[node] for node in self.each]


@dataclass(frozen=True)
class Formulas:
    """The functions of some equations, for one layout of their arguments.

    A kernel gets it through an argument with this annotation, and is compiled for each text.

    unknowns: the names that follow the states in a row of `points`.
    observed: the names that `outputs` gives.
    """

    text: str
    parameters: tuple[str, ...]
    inputs: tuple[str, ...]
    unknowns: tuple[str, ...] = ()
    observed: tuple[str, ...] = ()
    with_tangents: bool = False
    with_labels: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Formulas, tuple(vars(self)[name] for name in self.__dataclass_fields__)

    @property
    def system(self) -> System:
        return parse(self.text, self.with_labels)

    @property
    def is_continuous(self) -> bool:
        return bool(self.system.continuous)

    @property
    def has_inputs(self) -> bool:
        return bool(self.inputs)

    @cached_property
    def outputs(self) -> Formula:
        return self._values("outputs", self.observed)

    @cached_property
    def rates(self) -> Formula:
        return self._values("rates", self.system.rates)

    @cached_property
    def updates(self) -> Formula:
        return self._values("updates", self.system.updates)

    @cached_property
    def check_outputs(self) -> Formula:
        return self._check("check_outputs", self.observed)

    @cached_property
    def check_rates(self) -> Formula:
        return self._check("check_rates", self.system.rates)

    @cached_property
    def check_updates(self) -> Formula:
        return self._check("check_updates", self.system.updates)

    @cached_property
    def scales(self) -> Formula:
        """What the steps are chosen by. With J the Jacobian, these are, in order:

        - For each rate, the size of its terms: the sum of |J[i, j] x[j]|.
        - The fastest rate: the root of the sum of |J[i, j] J[j, i]|. That is free of units, and no
          less than the root of |trace(J J)|, which is the sum of the squared eigenvalues. The
          frequencies of any sines of t count too.
        - The fastest oscillation: the same without the diagonal of J.
        - The `_jump_rate`.
        """
        system = self.system
        rates = dict(zip(system.continuous, map(system.value, system.rates), strict=True))
        found = differentiate(rates.values(), {symbol(x): {x: ONE} for x in [*rates, "t"]})
        J = {(i, j): found[rate][j] for i, rate in rates.items() for j in found[rate] if j in rates}
        sizes = dict.fromkeys(rates, ZERO)
        for (i, j), slope in J.items():
            sizes[i] += apply(math.fabs, slope * symbol(str(j)))
        squares = [slope * J.get((str(j), i), ZERO) for (i, j), slope in J.items() if i != j]
        waves = (node.operands[0] for node in found if node.operation in (math.sin, math.cos))
        squares += [found[phase]["t"] * found[phase]["t"] for phase in waves if "t" in found[phase]]
        coupled = sum((apply(math.fabs, x) for x in squares), ZERO)
        own = sum((slope * slope for (i, j), slope in J.items() if i == j), ZERO)
        speeds = [apply(math.sqrt, coupled + own), apply(math.sqrt, coupled), _jump_rate(found)]
        doc = "The size of the terms in each rate, and how fast things change."
        return self._formula("scales", doc, 0, first=[*sizes.values(), *speeds])

    def _values(self, title: str, names: Sequence[str]) -> Formula:
        system, needed = self.system, self.system.needed_by(names)
        doc = "\n".join(own.source for name, own in system.equations.items() if name in needed)
        values = [system.value(name) for name in names]
        if not self.with_tangents:
            return self._formula(title, doc, EACH_ROW, each=values)
        seeds: Any = {symbol(x): {0: symbol(f"d {x}")} for x in system.states + self.unknowns}
        changes = differentiate(values, seeds)
        tangents = [changes[value].get(0, ZERO) for value in values]
        return self._formula(title, doc, 0, first=values, each=tangents)

    def _check(self, title: str, names: Sequence[str]) -> Formula:
        needed = self.system.needed_by(names)
        own = (equation for name, equation in self.system.equations.items() if name in needed)
        faults = [fault for equation in own for fault in equation.faults]
        return self._formula(title, "Halt at an equation that has no value.", 0, faults=faults)

    def _formula(self, title: str, doc: str, row: int | None, **results: Any) -> Formula:
        places = {name: Place(name) for name in ("t", "dt")}
        places |= {name: Place("parameters", (i,)) for i, name in enumerate(self.parameters)}
        places |= {name: Place("inputs", (i,)) for i, name in enumerate(self.inputs)}
        for i, name in enumerate(self.system.states + self.unknowns):
            places |= {name: Place("points", (row, i)), f"d {name}": Place("points", (EACH_ROW, i))}
        names = {equation.value: name for name, equation in self.system.equations.items()}
        return Formula(title=title, doc=doc, places=places, names=names, **results)


def _jump_rate(changes: dict[Node, Changes]) -> Node:
    """Give 1 over the time until a value next jumps with t, or 0 if none is about to."""
    soonest = ZERO
    for node in (node for node in changes if node.operation in JUMPS):
        a, b = node.operands[0], node.operands[-1]
        closing = changes[a].get("t", ZERO)
        if node.operation in (less, equal):
            gap, closing = b - a, closing - changes[b].get("t", ZERO)
        elif node.operation is operator.mod:
            gap = b - node
        else:
            gap = (
                node + number(NEXT_EDGE[node.operation]) if node.operation in NEXT_EDGE else ZERO
            ) - a
        if closing is not ZERO:
            soonest = apply(maximum, soonest, apply(finite_or_zero, closing / gap))
    return soonest


# One object for each layout, so that its functions are derived and translated only once.
formulas = functools.lru_cache(maxsize=1024)(Formulas)
