"""The polynomial structures, A(q) y = B(q)/F(q) u + intercept + C(q)/D(q) e.

The letters and signs are those of Ljung (1999), "System Identification: Theory for the User".
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.kernel_types import Indices
from blockident.structures.innovations import forced_responses, innovations, multiplied
from blockident.structures.lags import delayed, held_back
from blockident.structures.matrix_polynomials import as_matrices, product, stabilised
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.simulation import free_run
from blockident.structures.structure import (
    Channels,
    InitialState,
    NoiseAssumption,
    Scaling,
    Structure,
    check_parameter_count,
)

ONE = np.ones(1)


class Orders(NamedTuple):
    """The orders of the polynomials. `nb`, `nf` and the delay `nk` have an entry for each input."""

    na: int = 0
    nb: tuple[int, ...] = ()
    nc: int = 0
    nd: int = 0
    nf: tuple[int, ...] = ()  # empty if the structure has no F
    nk: tuple[int, ...] = ()

    @property
    def input_lags(self) -> list[range]:
        """The lags at which B has a parameter, for each input."""
        return [range(nk, nk + nb) for nb, nk in zip(self.nb, self.nk, strict=True)]

    @property
    def max_lag(self) -> int:
        """The largest lag in A, B and F."""
        return max(self.na, *(lags[-1] for lags in self.input_lags if lags), *self.nf, 0)


class Coefficient(NamedTuple):
    """One parameter, such as B[lag, output, source]. One that the outputs share has no output."""

    letter: str
    number: int | None = None  # from 1, as in b1, which is the first one after the delay
    lag: int = 0
    output: int | None = None
    source: int | None = None


class Placement(NamedTuple):
    """The places of a polynomial's parameters: polynomial.flat[indices] = theta[slots]."""

    indices: Indices
    slots: Indices


@dataclass(frozen=True, eq=False)
class PolynomialStructure(Structure):
    """The linear models that have some of the polynomials A, B, C, D and F, of given orders.

    Theta is in the order a, b, c, d, f, intercept, and within each of those output by output.

    letters: the polynomials that it has, such as "AB" for ARX or "BF" for output error.
    coupled: whether each output depends on the past of the others.
    at_rest: whether the inputs are taken to have held their first values before the record.
    """

    letters: str
    orders: Orders
    u: Channels
    y: Channels
    intercept: bool = False
    coupled: bool = True
    at_rest: bool = False

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        (na, nb, nc, nd, nf, _), outputs = self.orders, range(self.y.size)
        each = na * (len(outputs) if self.coupled else 1) + sum(nb) + self.intercept
        check_parameter_count(len(outputs) * each + nc + nd + sum(nf))
        a = [
            Coefficient("a", lag, lag, output, source)
            for output in outputs
            for source in (outputs if self.coupled else [output])
            for lag in range(1, na + 1)
        ]
        b = [
            Coefficient("b", number, lag, output, source)
            for output in outputs
            for source, lags in enumerate(self.orders.input_lags)
            for number, lag in enumerate(lags, 1)
        ]
        c = [Coefficient("c", lag, lag) for lag in range(1, nc + 1)]
        d = [Coefficient("d", lag, lag) for lag in range(1, nd + 1)]
        f = [
            Coefficient("f", lag, lag, source=source)
            for source, order in enumerate(nf)
            for lag in range(1, order + 1)
        ]
        constants = [Coefficient("intercept", output=j) for j in outputs if self.intercept]
        return a + b + c + d + f + constants

    @property
    def labels(self) -> list[str]:
        coefficients, ys, us = self.coefficients, self.y.names("y"), self.u.names("u")

        def label(c: Coefficient) -> str:
            channels = [(ys, c.output), (ys if c.letter == "a" else us, c.source)]
            between = ",".join(names[i] for names, i in channels if i is not None and names[1:])
            return f"{c.letter}{c.number or ''}" + (f"[{between}]" if between else "")

        return [label(coefficient) for coefficient in coefficients]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each polynomial, with the lag as its first axis."""
        y, u, orders = self.y.shape, self.u.shape, self.orders
        shapes = {
            "A": (orders.na + 1, *y, *y),
            "B": (max([1, *(lags.stop for lags in orders.input_lags)]), *y, *u),
            "C": (orders.nc + 1,),
            "D": (orders.nd + 1,),
            "F": (max([0, *orders.nf]) + 1, *u),
        }
        return {letter: shapes[letter] for letter in self.letters}

    @cached_property
    def layouts(self) -> dict[str, tuple[Floats, Placement]]:
        """Each polynomial with all its parameters zero, and where those parameters go."""
        layouts = {}
        for letter, shape in self.shapes.items():
            rows = self.y.size if letter in "AB" else 1
            blank = np.zeros(shape).reshape(shape[0], rows, -1)
            blank[0] = 0.0 if letter == "B" else np.eye(rows)
            own = {i: c for i, c in enumerate(self.coefficients) if c.letter == letter.lower()}
            where = [(c.lag, c.output or 0, c.source or 0) for c in own.values()]
            indices = [np.ravel_multi_index(index, blank.shape) for index in where]
            placement = Placement(np.array(indices, np.int64), np.array([*own], np.int64))
            layouts[letter] = blank.reshape(shape), placement
        return layouts

    def polynomials(self, theta: Floats) -> dict[str, Floats]:
        """Return the polynomials that theta stands for, by their letters."""
        found = {letter: blank.copy() for letter, (blank, _) in self.layouts.items()}
        for letter, (_, placement) in self.layouts.items():
            found[letter].reshape(-1)[placement.indices] = theta[placement.slots]
        return found

    def slots(self, letter: str) -> list[int]:
        """Return the places in theta of one kind of parameter, such as "b" or "intercept"."""
        return [slot for slot, c in enumerate(self.coefficients) if c.letter == letter]

    def intercepts(self, theta: Floats) -> Floats:
        """Return the constant term of each output. Theta may have a row for each sample."""
        return theta[..., -self.y.size :] if self.intercept else np.zeros(self.y.size)

    def model(self, theta: Floats) -> Polynomials:
        intercept = self.intercepts(theta).reshape(self.y.shape)[()] if self.intercept else 0.0
        return Polynomials(**self.polynomials(theta), intercept=intercept)

    def paths(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return B[lag, output, input] and F[lag, input], whichever polynomials it has."""
        found, inputs = self.polynomials(theta), len(self.orders.nb)
        B, F = found.get("B", np.zeros((1, 0))), found.get("F", np.ones((1, inputs)))
        return B.reshape(len(B), self.y.size, inputs), F.reshape(len(F), inputs)

    def gains(self, theta: Floats) -> Floats:
        """Return B(1)/F(1) for each input of a model with one output."""
        B, F = self.paths(theta)
        return np.asarray(B[:, 0].sum(axis=0) / F.sum(axis=0))

    def stabilised(self, theta: Floats) -> Floats:
        """Return theta with the unstable roots of C, D and each F reflected inside the circle."""
        theta = theta.copy()
        for slots in self._filters:
            theta[slots] = stabilised(np.append(1, theta[slots]))[1:]
        return theta

    @cached_property
    def _filters(self) -> list[list[int]]:
        """The slots of C, of D and of each input's F."""
        of_F = np.split(np.array(self.slots("f")), np.cumsum(self.orders.nf, dtype=int))
        return list(filter(None, [self.slots("c"), self.slots("d"), *(f.tolist() for f in of_F)]))

    def rescaled(self, theta: Floats, scaling: Scaling) -> Floats:
        """Turn the theta for signals that `scaling` was applied to into that for the originals."""
        theta, slots = theta.copy(), self.slots("b")
        sources = [self.coefficients[slot].source or 0 for slot in slots]
        theta[slots] *= scaling.y_scale / scaling.u_scale[sources]
        if self.intercept:
            level = theta[-1] * scaling.y_scale + self.model(theta).A.sum() * scaling.y_mean
            theta[-1] = level - self.gains(theta) @ scaling.u_mean
        return theta

    def rescaled_changes(self, changes: Floats, scaling: Scaling) -> Floats:
        """Do as `rescaled` for rows of changes to an ARX model's theta."""
        origin = self.rescaled(np.zeros(changes.shape[1]), scaling)
        return changes @ [self.rescaled(unit, scaling) - origin for unit in np.eye(len(origin))]

    def from_rest(self) -> Self:
        return replace(self, at_rest=True)

    def past(self, letter: str, x: Floats, lag: int) -> Floats:
        """Return x[k - lag], as the polynomial of this letter sees it before the record too."""
        return held_back(x, lag) if self.at_rest and letter == "b" else delayed(x, lag)

    def with_scaling(self, scaling: Scaling) -> Self:
        """Return the structure for a `rescaled` theta. Only a nonlinear one has to change."""
        return self

    def parameters_of(self, polynomials: Mapping[str, Floats], absent: float = 0.0) -> Floats:
        """Read theta from polynomials of any orders, with `absent` for a letter that they lack."""

        def entry(c: Coefficient) -> float:
            if (polynomial := polynomials.get(c.letter.upper())) is None:
                return absent
            rows = polynomial.reshape(len(polynomial), 1 if c.output is None else self.y.size, -1)
            return float(rows[c.lag, c.output or 0, c.source or 0]) if c.lag < len(rows) else 0.0

        return np.array([entry(c) for c in self.coefficients])

    def true_parameters(self, plant: Polynomials, noise: Polynomials | None) -> Floats:
        """Return the theta of a plant. Its poles all go into F or, without an F, into A."""
        if not self.linear:
            return super().true_parameters(plant, noise)
        m, has_F = self.y.size, bool(self.orders.nf)
        A, B = as_matrices(plant.A, m), plant.B.reshape(len(plant.B), m, -1)
        if plant.F.ndim == 2:  # each input has its own poles, which no A can hold
            known = {"B": B, "F": product(A, plant.F[:, None, :])} if has_F else {}
        else:
            poles = product(as_matrices(plant.F, m), A)
            known = {"B": B} | ({"F": poles.repeat(B.shape[2], 2)} if has_F else {"A": poles})
        if noise:
            tops = [plant.C, noise.C, ONE if has_F else plant.F]
            bottoms = [plant.D, noise.D, plant.A if has_F else ONE]
            if all(polynomial.ndim == 1 for polynomial in tops + bottoms):
                C, D = (np.trim_zeros(multiplied(factors), "b") for factors in (tops, bottoms))
                if len(C) <= self.orders.nc + 1 and len(D) <= self.orders.nd + 1:
                    known |= {"C": C, "D": D}
        return self.parameters_of(known, absent=np.nan)

    @property
    def initial_state(self) -> InitialState:
        # The state of B/F is not measured, so it is fitted, as MATLAB's compare does.
        return "fitted" if "F" in self.letters else "measured"

    @property
    def noise_assumption(self) -> NoiseAssumption:
        advice = {
            "A": "Try a higher order, or ARMA.",
            "AB": "Sensor noise does that to ARX: try OE (--model oe), or else BJ or ARMAX.",
        }.get(self.letters, "Raise the order of the noise model, or of the plant.")
        return NoiseAssumption(self.letters != "BF", advice)

    def inner_inputs(self, theta: Floats, u: Floats) -> Floats:
        """Return the signals that B acts on."""
        return u

    def errors(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        return self.errors_and_factor(theta, u, y)[0]

    def errors_and_factor(self, theta: Floats, u: Floats, y: Floats) -> tuple[Floats, float]:
        """Return the errors, and the factor on them that makes least squares maximum likelihood."""
        u = self.inner_inputs(theta, u)
        v = y + self._lag_sum(theta, "a", y) - self.intercepts(theta)
        if self.letters in ("A", "AB"):  # these have no state but the measurements
            return v - self._lag_sum(theta, "b", u), 1.0
        C, D = (np.append(1, theta[self.slots(letter)]) for letter in "cd")
        return self._innovations(theta, u, v, C, D)

    def simulate(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        if self.initial_state == "measured":
            return self.simulate_varying(theta[None], u, y)
        v = y + self._lag_sum(theta, "a", y) - self.intercepts(theta)
        forced = v - self._innovations(theta, u, v, ONE, ONE)[0] + self.intercepts(theta)
        return self._free_run(theta[None], "a", forced, y) if self.orders.na else forced

    def simulate_varying(self, thetas: Floats, u: Floats, y: Floats) -> Floats:
        u, thetas = self.inner_inputs(thetas, u), np.roll(thetas, 1, axis=0)
        level = self.intercepts(thetas)
        if "F" not in self.letters:
            return self._free_run(thetas, "a", self._lag_sum(thetas, "b", u) + level, y)
        if self.orders.na or self.y.size > 1:
            return super().simulate_varying(thetas, u, y)
        # Each input's share of the output has its own recursion. The first takes the measurement.
        measured = np.pad(y - level[-1], [(0, 0), (0, self.u.size - 1)])
        drive = self._lag_sum(thetas, "b", u, by_input=True)
        # Changes of the intercept offset those of B/F, so they must pass through the same lag.
        first_f = [slot for slot in self.slots("f") if self.coefficients[slot].source == 0]
        drive[:, :1] += (1 + thetas[:, first_f].sum(axis=1, keepdims=True)) * (level - level[-1])
        shares = self._free_run(thetas, "f", drive, measured)
        return np.asarray(shares.sum(axis=1, keepdims=True) + level[-1])

    def _lag_sum(self, theta: Floats, letter: str, x: Floats, by_input: bool = False) -> Floats:
        """Add up the terms of A or B, with a column for each output or else for each input."""
        total = np.zeros((len(x), self.u.size if by_input else self.y.size))
        for slot in self.slots(letter):
            c = self.coefficients[slot]
            term = theta[..., slot] * self.past(letter, x[:, c.source], c.lag)
            total[:, c.source if by_input else c.output] += term
        return total

    def _free_run(self, thetas: Floats, letter: str, x: Floats, measured: Floats) -> Floats:
        """Divide x by A or F, for one row of `thetas` or for one at each sample."""
        order, width = max([self.orders.na, *self.orders.nf]), x.shape[1]
        poles = np.zeros((len(thetas), order + 1, width, width))
        for slot in self.slots(letter):
            _, _, lag, output, source = self.coefficients[slot]
            poles[:, lag, source if output is None else output, source] = thetas[:, slot]
        poles = np.broadcast_to(poles, (len(x), *poles.shape[1:]))
        return free_run(poles, x, measured, max(self.orders.max_lag, 1))

    def _innovations(
        self, theta: Floats, u: Floats, v: Floats, C: Floats, D: Floats
    ) -> tuple[Floats, float]:
        """Solve v = B/F u + C/D e for e, one output at a time."""
        (B, F), errors, factor = self.paths(theta), np.empty(v.shape), 1.0
        for i in range(self.y.size):
            responses = forced_responses(u, B[:, i], F, self.orders.nk, self.at_rest)
            errors[:, i], factor = innovations(v[:, i], responses, C, D)
        return errors, factor
