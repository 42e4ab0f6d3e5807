"""What every model structure has in common."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from blockident.arrays import Floats
from blockident.errors import refuse
from blockident.structures.initial_state import Cascade, Simulator
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.state_equations import StateEquations

MAX_PARAMETERS = 2_000

# How a simulation starts: from the outputs that were measured, or from the state that fits best.
InitialState = Literal["measured", "fitted"]


class Channels(NamedTuple):
    """The shape of one sample of a model's input or output, and the names of its channels."""

    shape: tuple[int, ...] = ()
    labels: tuple[str, ...] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def names(self, letter: str) -> list[str]:
        """Return the labels, or else the letter and a number, as in u1, u2, ..."""
        return list(self.labels or (f"{letter}{i + 1}" for i in range(self.size)))


class Scaling(NamedTuple):
    """The means and scales that bring the inputs and one output to about unit size."""

    u_mean: Floats
    u_scale: Floats
    y_mean: float = 0.0
    y_scale: float = 1.0

    @classmethod
    def of(cls, u: Floats, y: Floats, centred: bool = True) -> "Scaling":
        """Return the scaling to deviation 1 and, if `centred`, to mean 0."""
        both = np.column_stack([u, y])
        means, scales = np.nanmean(both, axis=0) * centred, np.nanstd(both, axis=0)
        scales[scales == 0] = 1.0
        return cls(means[:-1], scales[:-1], means[-1], scales[-1])

    def apply(self, u: Floats, y: Floats) -> tuple[Floats, Floats]:
        return (u - self.u_mean) / self.u_scale, (y - self.y_mean) / self.y_scale

    def inverse(self) -> "Scaling":
        u_zero, y_zero = -self.u_mean / self.u_scale, -self.y_mean / self.y_scale
        return Scaling(u_zero, 1 / self.u_scale, y_zero, 1 / self.y_scale)


class NoiseAssumption(NamedTuple):
    """Whether a structure assumes white residuals, and what to try if they are coloured."""

    white: bool
    advice: str = ""


class Structure(ABC):
    """A set of models, with one model for each parameter vector theta.

    In its methods, u and y have a row for each sample and a column for each channel, and NaN is a
    missing sample.
    """

    dynamic: ClassVar[bool] = True  # it looks at past samples, and so has a `model`
    linear: ClassVar[bool] = True  # `model` is exact, and no approximation

    @property
    @abstractmethod
    def labels(self) -> list[str]:
        """The name of each entry of theta."""

    @abstractmethod
    def errors(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        """Return the errors of predicting y one step ahead."""

    @abstractmethod
    def simulate(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        """Return the output from u alone. y serves only to find the `initial_state`."""

    def simulate_varying(self, thetas: Floats, u: Floats, y: Floats) -> Floats:
        """Simulate from the measured outputs, each sample with the previous row of `thetas`.

        A structure that cannot do so gives NaN.
        """
        return np.full(y.shape, np.nan)

    def model(self, theta: Floats) -> Polynomials:
        """Return the linear model or, for a nonlinear structure, its linear approximation."""
        raise refuse("model", "this structure has no linear dynamics.")

    def by_output(self, theta: Floats) -> list[tuple["Structure", Floats]]:
        """Return a structure and a theta for each output, if it is made of such."""
        return []

    def equations(self, theta: Floats) -> StateEquations:
        """Return the `model` in state space, without its noise."""
        return StateEquations.of_polynomials(self.model(theta))

    def simulator(self, theta: Floats) -> Simulator:
        """Return what runs the model from the outputs of its first rows, as all fits are scored."""
        return Cascade(self.equations(theta))

    def from_rest(self) -> Self:
        """Return the structure for a record that begins in the steady state of its first inputs."""
        return self

    def plant(self, theta: Floats) -> dict[str, Any]:
        """Return the "type" and the parameters of the block that runs this model."""
        model = self.model(theta)
        return {"type": "PolynomialPlant"} | {k: getattr(model, k) for k in [*"ABCDF", "intercept"]}

    def steady_start(self, theta: Floats, u: Floats, y: Floats) -> dict[str, Any]:
        """Return the further parameters that start that block in the steady state for inputs u.

        y: the output to start at, where the model has no steady state.
        """
        model = self.model(theta)
        start = {"initial_input": u.reshape(model.u_shape)}
        settles = not self.linear or (abs(np.roots(model.A)) < 1 - 1e-7).all()
        return start if settles else start | {"initial_output": y.reshape(model.y_shape)}

    def true_parameters(self, plant: Polynomials, noise: Polynomials | None) -> Floats:
        """Return the theta of a linear plant, with NaN for what cannot be said.

        noise: the C and D that colour the plant's input e, if they are known.
        """
        return np.full(len(self.labels), np.nan)

    @property
    def initial_state(self) -> InitialState:
        return "measured"

    @property
    def noise_assumption(self) -> NoiseAssumption:
        return NoiseAssumption(True, "Raise the orders.")


def check_parameter_count(count: int) -> None:
    if not 0 < count <= MAX_PARAMETERS:
        rule = f"an estimator has from 1 to {MAX_PARAMETERS:,} parameters"
        raise refuse("", f"{rule}, and this one would have {count:,}. Check its orders and inputs.")
