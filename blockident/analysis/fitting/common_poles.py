"""The fit of a state-space model of one output, by variable projection over its poles.

The inputs pass through a chain of all-pass sections, whose states are an orthonormal basis for
every stable model with those poles. That stays well conditioned where slow poles crowd together,
as the coefficients of a polynomial do not. See Heuberger, Van den Hof and Wahlberg (2005),
"Modelling and Identification with Rational Orthogonal Basis Functions".
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.optimiser import Bounds
from blockident.analysis.fitting.separable import Basis, Projection
from blockident.analysis.fitting.stretches import Stretches
from blockident.arrays import Floats
from blockident.structures.given_orders import plain
from blockident.structures.realisation import Matrices4, Roots, series, static
from blockident.structures.state_equations import StateEquations
from blockident.structures.state_space import StateSpaceStructure
from blockident.structures.structure import Channels

LONGEST_LAG = 2.0  # times the record's length
WIDEST = 25.0  # the limit of a shape's entries
ADDED_LAGS = 5  # the speeds at which further poles are tried


class Timing(NamedTuple):
    """When the inputs begin to act: after their `delays` or, unless `direct`, a sample later."""

    delays: tuple[int, ...]
    direct: bool

    @classmethod
    def of(cls, nk: tuple[int, ...]) -> "Timing":
        """Return the timing in which each input's first term has the lag nk."""
        return cls(nk, True) if 0 in nk else cls(tuple(lag - 1 for lag in nk), False)

    @property
    def nk(self) -> tuple[int, ...]:
        return tuple(delay + (not self.direct) for delay in self.delays)


class Section(NamedTuple):
    """One or two poles, as a monic polynomial in 1/q, with its derivatives by its shape."""

    poles: Floats
    slopes: Floats

    @classmethod
    def of(cls, shape: Floats, radius: float) -> "Section":
        """Map s + a or s^2 + a s + b into a circle, by the bilinear transform. Shape holds logs."""
        powers = [[1, -1], [1, 1]] if len(shape) == 1 else [[1, -2, 1], [1, 0, -1], [1, 2, 1]]
        terms = np.exp(np.append(0, shape))[:, None] * powers * radius ** np.arange(len(powers))
        poles = terms.sum(axis=0) / terms[:, 0].sum()
        return cls(poles, (terms[1:] - terms[1:, :1] * poles) / terms[:, 0].sum())

    @property
    def taps(self) -> Floats:
        """The weights of w[k-1] and w[k-2] in each state, where w is the input over `poles`."""
        if len(self.poles) == 2:
            return np.sqrt([[1 - self.poles[1] ** 2]])
        _, a, b = self.poles
        sizes = np.sqrt(np.maximum((1 - b) * np.array([1 + a + b, 1 - a + b]) / 2, 1e-300))
        return np.asarray(sizes[:, None] * [[1, 1], [1, -1]])

    def matrices(self) -> Matrices4:
        """Return the all-pass filter in state space, with the states that `taps` describes."""
        n, T = len(self.poles) - 1, self.taps
        shift, back = np.vstack([-self.poles[1:], np.eye(n - 1, n)]), np.linalg.inv(T)
        output = self.poles[-2::-1] - self.poles[-1] * self.poles[1:]
        return T @ shift @ back, T[:, :1], output[None] @ back, self.poles[None, -1:]


@dataclass(frozen=True, eq=False)
class CommonPoleBasis(Basis):
    """Each state of the chain for each input, then the inputs themselves if direct, and then 1."""

    data: Stretches
    timing: Timing

    @property
    def _radius(self) -> float:
        return 1 - 1 / (LONGEST_LAG * len(self.data.y))

    @cached_property
    def _inputs(self) -> Floats:
        return self.data.delayed_inputs(self.timing.delays)

    def sections(self, shape: Floats) -> list[Section]:
        return [Section.of(shape[i : i + 2], self._radius) for i in range(0, len(shape), 2)]

    def poles(self, shape: Floats) -> Roots:
        return np.concatenate([[], *(np.roots(own.poles) for own in self.sections(shape))]) + 0j

    def shape_of(self, poles: Roots) -> Floats:
        """Return the shape for these poles, with the unstable ones moved inside the circle."""
        z = poles / self._radius
        z = z / np.maximum(abs(z), 1) ** 2 * (1 - 1 / len(self.data.y))
        s = (z - 1) / (z + 1)
        real = np.sort(-s[s.imag == 0].real)
        pairs = [[-2 * root.real, abs(root) ** 2] for root in s[s.imag > 0]]
        pairs += [[a + b, a * b] for a, b in zip(real[::2], real[1::2], strict=False)]
        return np.asarray(
            np.log(np.append(pairs, real[len(real) // 2 * 2 :])).clip(-WIDEST, WIDEST)
        )

    def grown(self, poles: Roots, order: int) -> Iterator[Floats]:
        """Yield shapes that have these poles and further lags, from fast ones to slow ones."""
        for lag in np.geomspace(1, len(self.data.y) / 4, ADDED_LAGS):
            added = np.exp(-(3.0 ** np.arange(order - len(poles))) / lag)
            yield self.shape_of(np.append(poles, added))

    def bounds(self, shape: Floats) -> Bounds:
        ones = np.ones(len(shape))
        return Bounds(-WIDEST * ones, WIDEST * ones, ones)

    def columns(self, shape: Floats) -> tuple[Floats, Floats]:
        data, sections = self.data, self.sections(shape)
        states = data.from_rest(partial(_chain_states, sections), self._inputs)
        steady = np.concatenate([own.taps.sum(axis=1) / own.poles.sum() for own in sections])
        states += steady[:, None, None] * data.levels
        further = [self._inputs] * self.timing.direct + [np.ones(len(data.y))] * data.intercept
        free = _chain_states(sections, data.pulse, lead=1) if data.free else states
        return np.vstack([*states, *further]), data.transients(free)

    def slopes(self, at: Projection) -> Floats:
        """With the numerator left free, a change dF of a section adds -dF/F times the output."""
        slopes = []
        for poles, changes in self.sections(at.shape):
            w = self.data.from_rest(partial(lfilter, [1.0], poles), at.output)
            slopes += [-np.convolve(w, change)[: len(w)] for change in changes]
        return np.array(slopes)

    def equations(self, shape: Floats, weights: Floats) -> StateEquations:
        """Return the model in the record's own units. It is the transpose of the chain."""
        scaling, m = self.data.scaling, len(self.data.u)
        chain = (section.matrices() for section in self.sections(shape))
        A, entry, _, _ = reduce(series, chain, static(np.ones((1, 1))))
        gains = weights[: len(weights) - self.data.intercept].reshape(-1, m) / scaling.u_scale
        B, D = gains[: len(A)], scaling.y_scale * gains[len(A) :].sum(axis=0, keepdims=True)
        offset = scaling.y_mean + scaling.y_scale * weights[-1] * self.data.intercept
        B, D = np.column_stack([B, -B @ scaling.u_mean]), np.append(D, offset - D @ scaling.u_mean)
        system = A.T, B, scaling.y_scale * entry.T, D[None]
        return StateEquations.of_matrices(system, self.timing.delays)

    def structure(self, order: int, noise_order: int = 0) -> StateSpaceStructure:
        (delays, direct), u = self.timing, self.data.record.input_channels
        return StateSpaceStructure(order, direct, delays, u, Channels(), noise_order)

    def theta(self, shape: Floats, weights: Floats) -> Floats:
        """Return the parameters of the `structure`, apart from the noise's."""
        return self.structure(len(shape)).parameters_of(self.equations(shape, weights))


def _chain_states(sections: list[Section], x: Floats, lead: int = 0) -> Floats:
    """Filter x along its last axis, and put the states along a new first one.

    lead: 1 to give each state a sample early.
    """
    states = []
    for section in sections:
        w = lfilter([1.0] if lead else [0.0, 1.0], section.poles, x)
        if len(taps := section.taps) == 1:
            states.append(taps[0, 0] * w)
        else:
            older = np.zeros(w.shape)
            older[..., 1:] = w[..., :-1]
            states += [taps[0, 0] * (w + older), taps[1, 0] * (w - older)]
        if section is not sections[-1]:
            x = lfilter(section.poles[::-1], section.poles, x)
    return np.array(states)


def state_space_fit(found: Projection) -> Fit:
    basis, D = found.basis, found.weighting.noise.D
    assert isinstance(basis, CommonPoleBasis)
    return Fit(
        kind="ss",
        orders={"order": len(found.shape), "nk": plain(basis.timing.nk)},
        structure=basis.structure(len(found.shape), len(D) - 1),
        parameters=np.append(basis.theta(found.shape, found.weights), D[1:]),
        noise_variance=found.variance,
        samples=len(found.residuals),
        record=basis.data.record,
        at_rest=bool(basis.data.resting),
        size=found.size,
        assess=partial(found.uncertainty, basis.theta),
    )
