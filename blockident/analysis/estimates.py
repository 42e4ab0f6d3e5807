"""Estimated parameters, with their standard errors and confidence intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from blockident.arrays import Floats

STEP = 1e-4  # of a standard error


def half_width(stderr: Floats, degrees_of_freedom: Floats | float, level: float) -> Floats:
    """Return half the width of a confidence interval, by Student's t."""
    return np.asarray(stdtrit(np.maximum(degrees_of_freedom, 1e-3), (1 + level) / 2) * stderr)


class Uncertainty(NamedTuple):
    """How far theta may be off.

    axes: rows g, such that its covariance is the sum of g g'.
    unknown: a mask of the parameters that the data do not determine, which the axes leave out.
    stated: the standard errors, where a method knows them better than the axes do.
    """

    axes: Floats
    unknown: Any
    degrees_of_freedom: float
    stated: Floats | None = None

    @classmethod
    def of_axes(cls, axes: Floats, degrees_of_freedom: float) -> "Uncertainty":
        unknown = ~np.isfinite(axes).all(axis=0)
        return cls(np.where(unknown, 0.0, axes), unknown, degrees_of_freedom)

    @property
    def stderr(self) -> Floats:
        known = np.linalg.norm(self.axes, axis=0) if self.stated is None else self.stated
        return np.where(self.unknown, np.inf, known)

    def part(self, slots: slice) -> "Uncertainty":
        """Return that of some of the parameters."""
        axes = self.axes[self.axes[:, slots].any(axis=1), slots]
        return Uncertainty(axes, self.unknown[slots], self.degrees_of_freedom, self.stderr[slots])

    def changes(self, function: Callable[[Floats], Any], theta: Floats) -> Any:
        """Return the change of a function of theta along each axis, for the delta method."""
        with np.errstate(all="ignore"):
            here = function(theta)
            changes = [(function(theta + STEP * axis) - here) / STEP for axis in self.axes]
        return np.reshape(changes, (len(changes), *np.shape(here)))

    def stderr_of(self, function: Callable[[Floats], Floats], theta: Floats) -> Floats:
        """Return the standard errors of a function of theta."""
        with np.errstate(all="ignore"):
            errors = np.linalg.norm(self.changes(function, theta), axis=0)
        return np.where(np.isnan(errors) | self.unknown.any(), np.inf, errors)


class Estimates(NamedTuple):
    """The parameters by label. An estimator without a covariance has no `stderr`."""

    labels: list[str]
    values: Floats
    stderr: Floats | None = None
    degrees_of_freedom: float = np.inf

    def intervals(self, level: float = 0.95) -> Floats:
        """Return the lower and upper end for each parameter, by Student's t."""
        stderr = np.full(len(self.values), np.nan) if self.stderr is None else self.stderr
        width = half_width(stderr, self.degrees_of_freedom, level)
        return np.column_stack([self.values - width, self.values + width])

    def insignificant(self) -> list[str]:
        """Name the parameters whose intervals are known, and hold zero."""
        low, high = self.intervals().T
        return [self.labels[i] for i in np.flatnonzero((low < 0) & (high > 0) & np.isfinite(high))]
