"""Least squares for models that are linear in all but a few parameters, by variable projection.

For given poles and dead times, which are the model's "shape", its gains, its offset and its initial
states follow from a linear regression. So the optimiser moves the shape alone. See Golub and
Pereyra (1973), "The differentiation of pseudo-inverses and nonlinear least squares problems whose
variables separate", with the Jacobian of Kaufman (1975), "A variable projection method for solving
separable nonlinear least squares problems".
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from blockident.analysis.estimates import Uncertainty
from blockident.analysis.fitting.optimiser import Bounds, descend
from blockident.analysis.fitting.standard_errors import sandwich
from blockident.analysis.fitting.stretches import Stretches
from blockident.analysis.linalg import covariance_axes, inverse_gram, nested_losses
from blockident.arrays import Floats
from blockident.structures.lags import complete_rows, lagged

MAX_NOISE_ORDER, ROWS_PER_NOISE_LAG = 8, 20
NOISE_PASSES = 2
VAGUE = 30.0  # the deviation of a parameter that the data say nothing of, in units of its scale
STEP = 1e-6  # of a parameter's scale


class Basis(ABC):
    """The signals of which a model's output is a weighted sum, as functions of its shape."""

    data: Stretches

    @abstractmethod
    def bounds(self, shape: Floats) -> Bounds:
        """Return the limits of the shape, and the size of a step that matters near this one."""

    def surcharge(self, shape: Floats) -> int:
        """Count the parameters that a shape is charged for beyond its own."""
        return 0

    @abstractmethod
    def columns(self, shape: Floats) -> tuple[Floats, Floats]:
        """Return the responses to the inputs, and the transients, each with a row for a signal."""

    @abstractmethod
    def slopes(self, at: "Projection") -> Floats:
        """Return the derivative of the output by each entry of the shape, at fixed weights."""


class Noise(NamedTuple):
    """The autoregression D(q) n = e of the simulation errors n."""

    D: Floats = np.ones(1)
    edge: float = 1.0  # the deviation of e over that of n
    axes: Floats = np.zeros((0, 0))  # of the covariance of D's coefficients

    @classmethod
    def of(cls, errors: Floats) -> "Noise":
        """Fit it by least squares, with the order of least BIC."""
        most = min(MAX_NOISE_ORDER, np.isfinite(errors).sum() // ROWS_PER_NOISE_LAG)
        table = np.column_stack([-lagged(errors, range(1, most + 1)), errors])
        table = table[complete_rows(table)]
        if len(table) < ROWS_PER_NOISE_LAG * max(most, 1) / 2 or not table.any():
            return cls()
        losses = nested_losses(table).clip(1e-12 * np.sum(table[:, -1] ** 2))
        order = int(
            np.argmin(len(table) * np.log(losses) + np.arange(most + 1) * np.log(len(table)))
        )
        X, variance = table[:, :order], losses[order] / len(table)
        inverse = inverse_gram(X)
        D = np.append(1, inverse @ (X.T @ table[:, -1]))
        return cls(D, np.sqrt(losses[order] / losses[0]), covariance_axes(variance * inverse))


class Weighting:
    """The filter that whitens the measured rows, and the place of each free stretch among them."""

    def __init__(self, data: Stretches, noise: Noise) -> None:
        self.noise, self._matrix = noise, data.whitener(noise.D, noise.edge)
        edges = ((part.start, part.stop) for part in data.free)
        self.parts = [slice(*data.measured.searchsorted(pair)) for pair in edges]

    def __call__(self, signals: Floats) -> Floats:
        """Turn signals in rows into whitened columns."""
        return np.asarray(self._matrix @ signals.T)

    def remover(self, transients: Floats) -> Callable[[Floats], list[Floats]]:
        """Make the function that takes out of some columns what initial states can explain.

        It changes the columns in place, and returns the weights of the transients in each stretch.
        """
        T = self(transients)
        inverses = [inverse_gram(T[part]) for part in self.parts]

        def remove(columns: Floats) -> list[Floats]:
            found = []
            for part, inverse in zip(self.parts, inverses, strict=True):
                found.append(inverse @ (T[part].T @ columns[part]))
                columns[part] -= T[part] @ found[-1]
            return found

        return remove


class Projection:
    """The best linear weights for one shape, and the whitened residuals that they leave."""

    def __init__(self, basis: Basis, shape: Floats, weighting: Weighting) -> None:
        self.basis, self.shape, self.weighting = basis, shape.copy(), weighting
        self.responses, self.transients = basis.columns(shape)
        table = weighting(np.vstack([self.responses, np.nan_to_num(basis.data.y)]))
        self._start_weights = weighting.remover(self.transients)(table)
        self._X, y = table[:, :-1], table[:, -1]
        self._inverse = inverse_gram(self._X)
        self.weights = self._inverse @ (self._X.T @ y)
        self.residuals = y - self._X @ self.weights
        self.loss = float(np.nan_to_num(np.mean(self.residuals**2), nan=np.inf))

    @cached_property
    def starts(self) -> Floats:
        """The weight of each transient, in each row."""
        starts = np.zeros(self.transients.shape)
        for part, weights in zip(self.basis.data.free, self._start_weights, strict=True):
            starts[:, part] = (weights @ np.append(-self.weights, 1))[:, None]
        return starts

    @cached_property
    def output(self) -> Floats:
        return np.asarray(self.weights @ self.responses + np.sum(self.starts * self.transients, 0))

    @property
    def errors(self) -> Floats:
        """The simulation errors, with NaN where the output does not count."""
        return np.asarray(self.basis.data.y - self.output)

    @property
    def size(self) -> int:
        """The number of parameters that were fitted, apart from the noise's."""
        states = len(self.transients) * len(self._start_weights)
        return len(self.shape) + self.basis.surcharge(self.shape) + len(self.weights) + states

    @property
    def variance(self) -> float:
        """The variance of the residuals, in the record's own units."""
        spare = max(len(self.residuals) - self.size, 1)
        return self.loss * len(self.residuals) / spare * float(self.basis.data.scaling.y_scale) ** 2

    def _whitened_slopes(self) -> Floats:
        slopes = self.weighting(self.basis.slopes(self))
        self.weighting.remover(self.transients)(slopes)
        return slopes

    def jacobian(self) -> Floats:
        slopes = self._whitened_slopes()
        return np.asarray(self._X @ (self._inverse @ (self._X.T @ slopes)) - slopes)

    def refined(self, rough: bool = False) -> "Projection":
        """Descend to the nearest minimum."""
        latest = self

        def at(shape: Floats) -> Projection:
            nonlocal latest
            if not np.array_equal(shape, latest.shape):
                latest = Projection(self.basis, shape, self.weighting)
            return latest

        bounds = self.basis.bounds(self.shape)
        return at(
            descend(
                lambda x: at(x).residuals, lambda x: at(x).jacobian(), self.shape, bounds, rough
            )
        )

    def with_noise_model(self, rough: bool = False) -> "Projection":
        """Minimise the prediction errors in place of the simulation's, if those are coloured."""
        found = self
        for _ in range(NOISE_PASSES):
            if len((noise := Noise.of(found.errors)).D) == len(found.weighting.noise.D) == 1:
                break
            found = Projection(self.basis, found.shape, Weighting(self.basis.data, noise)).refined(
                rough
            )
        return found

    def uncertainty(self, to_theta: Callable[[Floats, Floats], Floats]) -> Uncertainty:
        """Return that of theta, which is `to_theta(shape, weights)` and then the noise's D."""
        scales = np.append(self.basis.bounds(self.shape).scale, 1 + abs(self.weights))
        J = np.hstack([self._whitened_slopes(), self._X]) * scales
        left, sizes, right = np.linalg.svd(J, full_matrices=False)
        floor = np.sqrt(self.loss) / VAGUE + 1e-100
        axes = covariance_axes(sandwich(left.T, self.residuals)) @ (
            right / np.hypot(sizes, floor)[:, None]
        )
        here, count = np.append(self.shape, self.weights), len(self.shape)
        theta = to_theta(self.shape, self.weights)
        moved = (to_theta(*np.split(here + step, [count])) for step in STEP * np.diag(scales))
        slopes = (np.array(list(moved)) - theta) / STEP
        every = block_diag(axes @ slopes, self.weighting.noise.axes)
        return Uncertainty.of_axes(every, len(self.residuals) - self.size)
