"""Plants that are static nonlinearities in series with linear dynamics."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from blockident.blocks.basis_parameters import BasisName, Span, check_rows, unused_span
from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import Array
from blockident.blocks.contract.ports import Input, Signals
from blockident.blocks.plants.polynomial import (
    NO_NOISE,
    HasNoise,
    InitialInput,
    Plant,
    check_initial,
)
from blockident.numerics.basis import (
    WeightedBasis,
    apply_nonlinearity,
    new_basis,
    new_weighted_basis,
)
from blockident.numerics.filters import LinearFilter, compute_output, filter_step, push_input
from blockident.numerics.kernel_types import Vector, Work
from blockident.numerics.vectors import clear
from blockident.structures.matrix_polynomials import as_matrices, check_monic
from blockident.structures.polynomial_model import Polynomials

Numerator = Annotated[Array, Field(description="The numerator of the linear part, as in ARX.")]
Denominator = Annotated[Array, Field(description="The linear part's denominator: [1, a1, ...].")]
PlantIntercept = Annotated[float, Field(description="The constant term in the equation.")]


class BlockOrientedPlant(Plant):
    """The base of plants with a nonlinearity f at the input, g at the output, or both."""

    noise: HasNoise = True
    basis: BasisName = "polynomial"
    span: Span = (-1, 1)
    initial_input: InitialInput = None

    e = Input(when="noise", hint=NO_NOISE)

    def polynomials(self) -> Polynomials:
        return Polynomials(*(getattr(self, name) for name in "AB"))

    def weights(self) -> dict[str, str]:
        """Map each nonlinear side, "u" or "y", to the parameter that holds its weights."""
        raise NotImplementedError

    def check_parameters(self) -> None:
        super().check_parameters()
        shapes = {"u": self.polynomials().u_shape, "y": self.polynomials().y_shape}
        for side, name in self.weights().items():
            check_rows(name, getattr(self, name), int(np.prod(shapes[side])))
        check_initial("initial_input", self.initial_input, shapes["u"])

    def unused_parameters(self) -> dict[str, str]:
        return unused_span(self.model_fields_set)

    def memory(self, signals: Signals) -> dict[str, Any]:
        memory, basis = super().memory(signals), new_basis(self.basis, self.span)
        for side, name in self.weights().items():
            function = new_weighted_basis(basis, getattr(self, name), signals[side].size)
            memory["f" if side == "u" else "g"] = function
        if self.initial_input is not None:
            u = np.full(signals["u"].size, self.initial_input)
            if "f" in memory:
                apply_nonlinearity(memory["f"], u.copy(), u)
            added = 0.0 if "g" in memory else vars(self)["intercept"]
            memory["input_filter"].settle(u, np.full(signals["y"].size, added))
        return memory | {"f_u": np.zeros(signals["u"].size), "x": np.zeros(signals["y"].size)}

    def kernels(self) -> list[Kernel]:
        emit = self.emit_g if "y" in self.weights() else self.emit_linear
        return self.ordered(emit, self.store_f if "u" in self.weights() else self.store)

    @kernel
    def store_f(f: WeightedBasis, u: Vector, f_u: Work[Vector], input_filter: LinearFilter) -> None:
        apply_nonlinearity(f, u, f_u)
        push_input(input_filter, f_u)

    @kernel
    def emit_linear(
        input_filter: LinearFilter,
        noise_filter: LinearFilter,
        intercept: float,
        e: Vector,
        y: Vector,
    ) -> None:
        for i in range(len(y)):
            y[i] = intercept
        filter_step(noise_filter, e, y)
        compute_output(input_filter, y)

    @kernel
    def emit_g(
        input_filter: LinearFilter,
        x: Work[Vector],
        g: WeightedBasis,
        intercept: float,
        e: Vector,
        y: Vector,
    ) -> None:
        clear(x)
        compute_output(input_filter, x)
        apply_nonlinearity(g, x, y)
        for i in range(len(y)):
            y[i] += intercept + e[i]


class Hammerstein(BlockOrientedPlant):
    """A Hammerstein plant: a static nonlinearity f, followed by linear dynamics.

    A(q) y = B(q) f(u) + C(q) e + intercept
    f(u) = gamma[0] f1(u) + gamma[1] f2(u) + ...
    """

    A: Denominator
    B: Numerator
    gamma: Array
    """The weights of the basis functions in f: one list, or a list for each input."""
    C: Array = (1,)
    """The numerator of the noise filter: [1, c1, c2, ...]."""
    intercept: PlantIntercept = 0.0

    def check_parameters(self) -> None:
        super().check_parameters()
        check_monic("C", self.C, self.polynomials().y_shape)

    def memory(self, signals: Signals) -> dict[str, Any]:
        C = as_matrices(self.C, signals["y"].size)
        return super().memory(signals) | {"noise_filter": LinearFilter.at_rest(C, C[:1])}

    def weights(self) -> dict[str, str]:
        return {"u": "gamma"}


class Wiener(BlockOrientedPlant):
    """A Wiener plant: linear dynamics, followed by a static nonlinearity g.

        y = g(B(q)/A(q) u) + intercept + e

    The function g is a weighted sum of basis functions.
    """

    A: Denominator
    B: Numerator
    output_coefficients: Array
    """The weights of the basis functions in g: one list, or a list for each output."""
    intercept: PlantIntercept = 0.0

    def weights(self) -> dict[str, str]:
        return {"y": "output_coefficients"}


class HammersteinWiener(BlockOrientedPlant):
    """A Hammerstein-Wiener plant: linear dynamics between two static nonlinearities, f and g.

        y = g(B(q)/A(q) f(u)) + intercept + e

    The functions f and g are weighted sums of basis functions.
    """

    A: Denominator
    B: Numerator
    input_coefficients: Array
    """The weights of the basis functions in f: one list, or a list for each input."""
    output_coefficients: Array
    """The weights of the basis functions in g: one list, or a list for each output."""
    intercept: PlantIntercept = 0.0

    def weights(self) -> dict[str, str]:
        return {"u": "input_coefficients", "y": "output_coefficients"}
