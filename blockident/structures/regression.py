"""The linear regression y = phi' theta + e, on regressors that the user supplies."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.errors import counted, refuse
from blockident.structures.structure import (
    Channels,
    NoiseAssumption,
    Structure,
    check_parameter_count,
)


class Term(NamedTuple):
    """A parameter times its regressor, which is in this column, in the prediction of an output."""

    output: int
    column: int


@dataclass(frozen=True, eq=False)
class RegressionStructure(Structure):
    """A linear regression, with a vector or a matrix of regressors at each sample.

    With a vector, each output has parameters of its own, for the regressors in its row of `mask`.
    A matrix H has a row for each output, and they all share one theta: y = H theta + e.
    """

    regressors: Channels
    y: Channels
    mask: Floats | None = None
    names: tuple[str, ...] | None = None  # for the columns, in place of the regressors' own

    dynamic: ClassVar[bool] = False

    @property
    def is_shared(self) -> bool:
        return len(self.regressors.shape) > 1

    @property
    def width(self) -> int:
        """The number of regressors that each output is offered."""
        return self.regressors.shape[-1] if self.is_shared else self.regressors.size

    def check(self) -> None:
        """Refuse a matrix of regressors that does not fit the outputs."""
        if self.is_shared and self.regressors.shape[:-1] != (self.y.size,):
            problem = f"has shape {self.regressors.shape}, but y has"
            cure = "Give a vector, or a matrix with a row for each output."
            raise refuse("regressors", f"{problem} {counted(self.y.size, 'channel')}. {cure}")

    @cached_property
    def terms(self) -> list[Term]:
        used = np.broadcast_to(1.0, (self.y.size, self.width))
        if self.mask is not None:
            if self.is_shared:
                problem = "is for outputs with parameters of their own, and these share theirs."
                raise refuse("mask", f"{problem} Put zeros in the matrix of regressors instead.")
            if np.atleast_2d(self.mask).shape != used.shape:
                wanted = f"a row per output and a column per regressor makes {used.shape}"
                raise refuse("mask", f"has shape {self.mask.shape}, but {wanted}.")
            used = np.atleast_2d(self.mask)
        check_parameter_count(used.size if self.mask is None else int(used.sum()))
        return [Term(output, column) for output, column in np.argwhere(used).tolist()]

    @property
    def labels(self) -> list[str]:
        terms, outputs = self.terms, self.y.names("y")
        names = (Channels((self.width,)) if self.is_shared else self.regressors).names("theta")
        names = list(self.names) if self.names and len(self.names) == self.width else names
        if self.is_shared:
            return names
        return [names[i] + (f"[{outputs[j]}]" if outputs[1:] else "") for j, i in terms]

    @property
    def noise_assumption(self) -> NoiseAssumption:
        return NoiseAssumption(True, "Add regressors, such as past outputs.")

    def errors(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        return y - self.simulate(theta, u, y)

    def simulate(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        if self.is_shared:
            return np.asarray(u.reshape(*y.shape, self.width) @ theta)
        output = np.zeros(y.shape)
        for term, weight in zip(self.terms, theta, strict=True):
            output[:, term.output] += weight * u[:, term.column]
        return output
