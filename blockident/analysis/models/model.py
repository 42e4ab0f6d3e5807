"""A linear model's poles, zeros and responses, and its exports to other packages."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray
from pydantic import Field

from blockident.analysis.models.continuous import ContinuousModel, Path, continuous_path
from blockident.analysis.models.python_control import control_module, signal_names
from blockident.analysis.models.zeros import matrix_roots
from blockident.analysis.records import Seconds
from blockident.arrays import Floats
from blockident.blocks.contract.block import timed
from blockident.blocks.contract.parameters import Array
from blockident.blocks.plants.polynomial import PolynomialPlant
from blockident.data.time.sample_time import tick_length
from blockident.errors import faults_within, refuse
from blockident.settings import Settings
from blockident.structures.matrix_polynomials import as_matrices
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.process import Process
from blockident.structures.realisation import Matrices4, factored_form, summed
from blockident.structures.simulation import solve_recursion

EPSILON = np.finfo(float).eps
HARMLESS = 1e-11  # a relative error in a response
DROPPED = 1e-14  # scipy, and python-control through it, take leading coefficients so small for zero


class ModelValues(Settings):
    A: Array
    B: Array | None
    C: Array
    D: Array
    F: Array
    dt: Seconds | None


class ResponseOptions(Settings):
    steps: int = Field(ge=0, le=100_000_000)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Polynomials):
    """The linear model A(q) y = B(q)/F(q) u + intercept + C(q)/D(q) e.

    Poles, zeros, responses and exports are those from u to y. For a time series, which has no B,
    they are from e to y. The polynomials have the shapes that PolynomialPlant describes.

    A: the poles that the input and the noise share, as [1, a1, a2, ...].
    B: the numerator, with a leading zero for each sample of delay.
    C: the zeros of the noise.
    D: the poles of the noise alone.
    F: the poles of the input alone.
    intercept: a constant term.
    dt: the sample time. Without it, times are in samples and frequencies in cycles per sample.
    inputs, outputs: the names of the channels, if they have any.
    processes: for a process model, the continuous plant from each input.

    Example:
        >>> lag = bi.Model(A=[1, -0.5], B=[0, 1], dt=0.1)
        >>> lag.poles().real.tolist(), lag.step_response(4).tolist()
        ([0.5], [0.0, 1.0, 1.5, 1.75])
    """

    dt: float | None = None
    inputs: tuple[str, ...] = field(default=(), kw_only=True)
    outputs: tuple[str, ...] = field(default=(), kw_only=True)
    processes: tuple[Process, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        with faults_within("Model"):
            given = {name: getattr(self, name) for name in ModelValues.model_fields}
            vars(self).update(ModelValues(**given))
            Polynomials(self.A, self._numerator(), self.C, self.D, self.F).validate()

    def _numerator(self) -> Floats:
        if self.B is not None:
            return np.asarray(self.B)
        return as_matrices(self.C, self.A.shape[1]) if self.A.ndim == 3 else self.C

    def _plant(self) -> Polynomials:
        """Return the path from u, or from e, alone."""
        return Polynomials(self.A, self._numerator(), F=self.D if self.B is None else self.F)

    def block(self, noise: bool = False) -> PolynomialPlant:
        """Return the model as a plant, which runs at the model's own sample time in any diagram.

        noise: whether the block has an input e for the noise.
        """
        if noise and self.B is None:
            raise refuse("noise", "a time series takes its noise on the input u. Leave it out.")
        plant = self._plant() if self.B is None else self
        values = {letter: getattr(plant, letter) for letter in "ABCDF"}
        return PolynomialPlant(**values, intercept=self.intercept, noise=noise, **timed(self.dt))

    def _paths(self) -> list[tuple[Floats, Floats, Floats]]:
        """Return A, F and B as lists of matrices, for each input apart if it has its own F."""
        plant = self._plant()
        m = int(np.prod(plant.y_shape))
        A, B = as_matrices(plant.A, m), plant.B.reshape(len(plant.B), m, -1)
        if plant.F.ndim != 2:
            return [(A, as_matrices(plant.F, m), B)]
        return [(A, as_matrices(F, m), B[:, :, [j]]) for j, F in enumerate(plant.F.T)]

    def state_space(self) -> Matrices4:
        """Return A, B, C and D in the observer canonical form, with one for each input's F.

        Where both A and F have poles, the form for F feeds the form for A.
        """
        return summed([factored_form(*path) for path in self._paths()])

    def poles(self) -> NDArray[np.complex128]:
        """Return the poles in the z-plane. A long delay puts some at zero."""
        return np.linalg.eigvals(self.state_space()[0]).astype(complex)

    def zeros(self) -> NDArray[np.complex128]:
        """Return the zeros in the z-plane. With several outputs, they are transmission zeros."""
        plant = self._plant()
        A, B, F = plant.A, plant.B.reshape(len(plant.B), int(np.prod(plant.y_shape)), -1), plant.F
        if B.shape[1] != B.shape[2]:
            cure = "With slycot installed, use to_control().zeros()."
            raise refuse("zeros", f"they need as many inputs as outputs. {cure}")
        if B[0].size == 1:
            return np.roots(self._transfer_function()[0]).astype(complex)
        return matrix_roots(np.pad(B, [(0, max(len(A) + len(F) - 1 - len(B), 0)), (0, 0), (0, 0)]))

    def impulse_response(self, steps: int = 100) -> Floats:
        """Return the response to a pulse of height 1 on each input in turn, shaped like B.

        steps: the number of samples.
        """
        return self._response(steps, pulse=True)

    def step_response(self, steps: int = 100) -> Floats:
        """Return the response to a step of height 1 on each input in turn, shaped like B.

        steps: the number of samples.
        """
        return self._response(steps, pulse=False)

    def _response(self, steps: int, pulse: bool) -> Floats:
        plant, steps, columns = self._plant(), ResponseOptions(steps=steps).steps, []
        for A, F, B in self._paths():
            pulses = np.pad(B, [(0, steps), (0, 0), (0, 0)])
            for x in np.moveaxis(pulses if pulse else pulses.cumsum(axis=0), 2, 0):
                columns.append(solve_recursion(A, solve_recursion(F, x))[:steps])
        return np.stack(columns, axis=-1).reshape(steps, *plant.y_shape, *plant.u_shape)

    def frequency_response(self, frequencies: Any) -> NDArray[np.complex128]:
        """Return the complex gain at each frequency, along the first axis.

        frequencies: in hertz or, for a model without a dt, in cycles per sample.
        """
        plant = self._plant()
        delay = np.exp(-2j * np.pi * tick_length(self.dt) * np.ravel(frequencies))[:, None, None]
        paths = [[polyval(delay, p, tensor=False) for p in path] for path in self._paths()]
        gains = np.concatenate([_divided(A, _divided(F, B)) for A, F, B in paths], axis=2)
        return np.asarray(gains.reshape(np.shape(frequencies) + plant.y_shape + plant.u_shape))

    def _transfer_function(self) -> tuple[Floats, Floats]:
        """Return the numerator and the denominator in descending powers of z."""
        plant = self._plant()
        B, den = plant.B.ravel(), np.convolve(plant.A.ravel(), plant.F.ravel())
        length = max(len(B), len(den))
        num = np.trim_zeros(np.pad(B, (0, length - len(B))), "f")
        return num if len(num) else np.zeros(1), np.pad(den, (0, length - len(den)))

    def _fits_a_transfer_function(self) -> bool:
        """Tell whether there is one input and one output, and A times F still holds the poles."""
        plant = self._plant()
        if plant.B[0].size > 1 or min(len(plant.A), len(plant.F)) == 1:
            return bool(plant.B[0].size == 1)
        den = self._transfer_function()[1]
        least = abs(np.polyval(den, np.exp(1j * np.angle(self.poles())))).min()
        return bool(EPSILON * abs(den).sum() < HARMLESS * least)

    def to_continuous(self) -> ContinuousModel:
        """Return transfer functions in s that have the same step responses at the samples.

        Those of a process model are the ones that were fitted. A model of an order over 16 is
        reduced to that, and so only comes near.
        """
        if self.y_shape:
            raise refuse("to_continuous", "needs one output. Fit each alone, or use model='ss'.")
        paths = [Path(*own.transfer_function(), own.dead_time) for own in self.processes] or [
            continuous_path(b, np.convolve(A.ravel(), F.ravel()), tick_length(self.dt))
            for A, F, B in self._paths()
            for b in B[:, 0].T
        ]
        return ContinuousModel((tuple(paths),), self.inputs, self.outputs)

    def to_scipy(self) -> Any:
        """Return a scipy.signal.dlti: a transfer function for one input and output, or state space.

        It is in state space too where multiplying A by F would move the poles.
        """
        from scipy.signal import StateSpace

        from blockident.analysis.models.scipy_export import AnyGainTransferFunction

        if self._fits_a_transfer_function():
            return AnyGainTransferFunction(*self._transfer_function(), dt=self.dt or True)
        return StateSpace(*self.state_space(), dt=self.dt or True)

    def to_control(self) -> Any:
        """Export to python-control as `to_scipy` would, or state space for a tiny gain.

        The system has the names of the channels, with an underscore for any dot.
        """
        control, names = control_module(), signal_names(self.inputs, self.outputs)
        if self._fits_a_transfer_function():
            num, den = self._transfer_function()
            if not 0 < abs(num[0]) <= DROPPED:
                return control.tf(num, den, self.dt or True, **names)
        return control.ss(*self.state_space(), self.dt or True, **names)

    def __repr__(self) -> str:
        given = {name: getattr(self, name) for name in "ABCDF"}
        shown = {k: v for k, v in given.items() if v is not None and (k == "B" or len(v) > 1)}
        if np.any(self.intercept):
            shown["intercept"] = np.asarray(self.intercept)
        return listed(shown | timed(self.dt))


def listed(values: dict[str, Any]) -> str:
    """Write a line of "name = value" for each, to six digits."""
    lines = []
    with np.printoptions(formatter={"float": "{:.6g}".format}, linewidth=96):
        for name, value in values.items():
            prefix = f"{name} = "
            lines.append(prefix + np.array2string(np.asarray(value), separator=", ", prefix=prefix))
    return "\n".join(lines)


def _divided(denominators: Any, numerators: Any) -> Any:
    """Divide matrices from the left. A pole on the circle gives a huge gain, and no error."""
    singular = np.linalg.slogdet(denominators).sign == 0
    sizes = abs(denominators).max(axis=(1, 2), initial=1)
    nudges = (EPSILON * sizes * singular)[:, None, None] * np.eye(denominators.shape[1])
    return np.linalg.solve(denominators + nudges, numerators)
