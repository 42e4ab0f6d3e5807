"""Estimators of polynomial models: the order of their parameters, their names, their ports."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from blockident.blocks.block import Kernel
from blockident.blocks.estimators.estimator import Estimator, check_parameter_count, names_of
from blockident.blocks.kernels import Indices, Vector, kernel
from blockident.blocks.ports import Input, Output, Signal, Signals, expect_vector


class Coefficient(NamedTuple):
    """One parameter, such as B[lag, output, source]. What outputs share has no output."""

    letter: str
    number: int | None = None  # from 1, as in b1, which is the first one after the delay
    lag: int = 0
    output: int | None = None
    source: int | None = None


class Orders(NamedTuple):
    na: int
    input_lags: Sequence[range]  # for each input
    nc: int = 0
    nd: int = 0
    coupled: bool = True  # each output sees the past of the others
    intercept: bool = False


class Places(NamedTuple):
    """polynomial[indices] = parameters[slots]."""

    indices: Indices
    slots: Indices


def scatter(parameters: Vector, places: Places, polynomial: Vector) -> None:
    for i in range(len(places.slots)):
        polynomial[places.indices[i]] = parameters[places.slots[i]]


class PolynomialEstimator(Estimator):
    """Its parameters come in the order a, b, c, d, intercept; within each, output by output."""

    u = Input()
    y = Input()
    A = Output(on_demand=True)
    B = Output(on_demand=True)

    def orders(self, inputs: Signals) -> Orders:
        raise NotImplementedError

    def coefficients(self, inputs: Signals) -> list[Coefficient]:
        expect_vector(inputs, "u", "y")
        na, input_lags, nc, nd, coupled, intercept = self.orders(inputs)
        outputs = range(inputs["y"].size)
        each = na * (len(outputs) if coupled else 1) + sum(map(len, input_lags)) + intercept
        check_parameter_count(len(outputs) * each + nc + nd)
        a = [
            Coefficient("a", lag, lag, output, source)
            for output in outputs
            for source in (outputs if coupled else [output])
            for lag in range(1, na + 1)
        ]
        b = [
            Coefficient("b", number, lag, output, source)
            for output in outputs
            for source, lags in enumerate(input_lags)
            for number, lag in enumerate(lags, 1)
        ]
        c = [Coefficient("c", lag, lag) for lag in range(1, nc + 1)]
        d = [Coefficient("d", lag, lag) for lag in range(1, nd + 1)]
        return a + b + c + d + [Coefficient("intercept", output=j) for j in outputs if intercept]

    def labels(self, inputs: Signals) -> list[str]:
        ys, us = names_of(inputs["y"], "y"), names_of(inputs["u"], "u")

        def label(c: Coefficient) -> str:
            channels = [(ys, c.output), (ys if c.letter == "a" else us, c.source)]
            between = ",".join(names[i] for names, i in channels if i is not None and names[1:])
            return f"{c.letter}{c.number or ''}" + (f"[{between}]" if between else "")

        return [label(coefficient) for coefficient in self.coefficients(inputs)]

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        common = super().signals(inputs)
        y, u, orders = inputs["y"].shape, inputs["u"].shape, self.orders(inputs)
        shapes = {
            "A": (orders.na + 1, *y, *y),
            "B": (max(1, *(lags.stop for lags in orders.input_lags)), *y, *u),
            "C": (orders.nc + 1,),
            "D": (orders.nd + 1,),
        }
        return common | {name: Signal(shape, settles=True) for name, shape in shapes.items()}

    def memory(self, signals: Signals) -> dict[str, Any]:
        memory, coefficients = super().memory(signals), self.coefficients(signals)
        for name in self.readers():
            rows = signals["y"].size if name in "AB" else 1
            polynomial = np.zeros(signals[name].shape).reshape(signals[name].shape[0], rows, -1)
            polynomial[0] = 0.0 if name == "B" else np.eye(rows)
            own = {slot: c for slot, c in enumerate(coefficients) if c.letter == name.lower()}
            where = [(c.lag, c.output or 0, c.source or 0) for c in own.values()]
            indices = [np.ravel_multi_index(index, polynomial.shape) for index in where]
            memory |= {name: polynomial, f"in_{name}": Places(np.array(indices), np.array([*own]))}
        return memory

    def readers(self) -> dict[str, Kernel]:
        """The kernel behind each of its polynomial outputs."""
        readers = {"A": self.read_A, "B": self.read_B, "C": self.read_C, "D": self.read_D}
        return {name: reader for name, reader in readers.items() if name in self.outputs}

    @kernel
    def read_A(parameters: Vector, in_A: Places, A: Vector) -> None:
        scatter(parameters, in_A, A)

    @kernel
    def read_B(parameters: Vector, in_B: Places, B: Vector) -> None:
        scatter(parameters, in_B, B)

    @kernel
    def read_C(parameters: Vector, in_C: Places, C: Vector) -> None:
        scatter(parameters, in_C, C)

    @kernel
    def read_D(parameters: Vector, in_D: Places, D: Vector) -> None:
        scatter(parameters, in_D, D)
