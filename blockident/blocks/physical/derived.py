"""Physical quantities from an estimator's parameters, with their standard errors."""

import math
import re
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from blockident.blocks.contract.block import Block
from blockident.blocks.contract.kernels import Binding
from blockident.blocks.contract.ports import Input, Output, Signal, Signals, expect_vector
from blockident.blocks.physical.unknowns import ByName, check_names
from blockident.errors import InputError, faults_within, refuse, shown, unknown
from blockident.numerics.kernel_types import Const, Indices, Matrix, Vector, Work
from blockident.numerics.missing import or_missing
from blockident.numerics.vectors import pick, squared
from blockident.structures.equations.formulas import Formulas, formulas
from blockident.structures.equations.parsing import parse
from blockident.structures.equations.system import System

BY_NUMBER = re.compile(r"u\[(\d{1,7})\]")


def derive(
    model: Formulas, constants: Const[Vector], channels: Indices, u: Vector, t: float, dt: float,
    points: Work[Matrix], results: Work[Matrix], y: Vector,
) -> None:  # fmt: skip
    """Work out the quantities, and in the other rows of `results` their gradients."""
    pick(u, channels, points[0])
    for j in range(len(channels)):
        for i in range(len(channels)):
            points[1 + j, i] = i == j
    model.outputs(points, constants, u, t, dt, results)
    for i in range(len(y)):
        y[i] = or_missing(results[0, i])


def propagate(
    channels: Indices, errors: Vector, P: Matrix, results: Work[Matrix], y: Vector, stderr: Vector
) -> None:
    """Give sqrt(g' P g) for each gradient g, with P scaled to the standard errors along it."""
    has_errors = not math.isnan(P[0, 0])
    for k in range(len(stderr)):
        variance, scale = 0.0, 0.0
        for i in range(len(channels) * has_errors):
            a = channels[i]
            if results[1 + i, k] != 0.0 and errors[a] != 0.0:
                ratio = squared(errors[a]) / P[a, a]
                scale = max(scale, ratio) if ratio < math.inf else math.inf
                for j in range(len(channels)):
                    if results[1 + j, k] != 0.0:
                        variance += results[1 + i, k] * P[a, channels[j]] * results[1 + j, k]
        is_known = has_errors and scale * variance < math.inf and not math.isnan(y[k])
        stderr[k] = math.sqrt(scale * max(variance, 0.0)) if is_known else math.inf


class Derived(Block):
    """Quantities that follow from an estimator's parameters, with their standard errors.

    Wire `parameters` to u, or a Kalman filter's `states`. The block then reads their covariance by
    itself, and a Scope on y shows the bands. A quantity that has no value, as at the start, is NaN.
    Without a covariance behind u, the standard errors are infinite.

    Example:
        >>> d = bi.Diagram(dt=0.5)
        >>> u = d.add("u", bi.WhiteNoise())
        >>> y = d.add("y", bi.TransferFunction([3], [2, 1], continuous=True), u=u)
        >>> est = d.add("est", bi.RecursiveARX(1, 1), u=u, y=y)
        >>> lag = bi.Derived({"tau": "-dt / log(-a1)", "gain": "b1 / (1 + a1)"})
        >>> lag = d.add("lag", lag, u=est.parameters)
        >>> bi.simulate(d, steps=50).final(lag.y).round(3)
        array([2., 3.])
    """

    quantities: ByName[Annotated[str, Field(strict=True)]] = Field(min_length=1)
    """An expression for each name, as in Equations. It may use the other quantities, `dt`, and the
    labels of u. A label that is no plain name goes in quotes, and u[0] is the first channel."""
    constants: ByName[float] = {}  # noqa: RUF012 (pydantic copies it)
    """The values of any other names."""

    uncertain_input: ClassVar[str] = "u"

    u = Input()
    y = Output(stderr="stderr")
    stderr = Output()

    @property
    def system(self) -> System:
        lines = (f"{name} = {' '.join(own.split())}" for name, own in self.quantities.items())
        return parse("\n".join(lines), True)

    def check_parameters(self) -> None:
        for name in (name for name in self.quantities if not name.isidentifier()):
            raise refuse("quantities", f"{shown(name)} must be a plain name, such as tau.")
        with faults_within("quantities", ", "):
            system = self.system
        if list(system.equations) != list(self.quantities):
            raise refuse("quantities", "each must be one expression. Give the others names here.")
        check_names("constants", self.constants, "quantity uses a constant", system.free)

    @property
    def _estimated(self) -> tuple[str, ...]:
        return tuple(name for name in self.system.free if name not in self.constants)

    def _channels(self, u: Signal) -> list[int]:
        labels = u.labels or [f"u[{i}]" for i in range(u.size)]
        known = {label.replace(" ", ""): i for i, label in enumerate(labels)}
        found = []
        for name in self._estimated:
            number = BY_NUMBER.fullmatch(name)
            place = int(number[1]) if number else known.get(name.replace(" ", ""), u.size)
            if place >= u.size:
                raise InputError(*unknown("quantities", f"label of {u.name}", name, labels).faults)
            found.append(place)
        return found

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        names = tuple(self.quantities)
        return dict.fromkeys(self.outputs, Signal((len(names),), "real", names, True))

    def check(self, inputs: Signals) -> None:
        expect_vector(inputs, "u")
        self._channels(inputs["u"])

    def memory(self, signals: Signals) -> dict[str, Any]:
        channels = np.array(self._channels(signals["u"]), dtype=int)
        return {
            "channels": channels,
            "constants": np.array([self.constants[name] for name in sorted(self.constants)]),
            "points": np.zeros((1 + len(channels), len(channels))),
            "results": np.zeros((1 + len(channels), len(self.quantities))),
        }

    def bindings(self) -> list[Binding]:
        names = tuple(sorted(self.constants)), (), self._estimated, tuple(self.quantities)
        model = formulas(self.system.text, *names, with_tangents=True, with_labels=True)
        uncertainty = {"errors": ("_stderr",), "P": ("_covariance",)}
        return [Binding(derive, formulas=model), Binding(propagate, uncertainty)]
