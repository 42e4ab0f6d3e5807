"""Equations as a model structure, in which theta holds some of their parameters."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from blockident.analysis.fitting.equation_runs import Piece, Runner, divided, whole_pieces
from blockident.analysis.records import Record, checked_columns
from blockident.arrays import Floats
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.nonlinear_filters import EKF
from blockident.blocks.physical.stepping import advance, observe
from blockident.blocks.physical.unknowns import Unknown
from blockident.data.time.sample_time import tick_length
from blockident.errors import RunError, listing, refuse, shown
from blockident.numerics.kernel_types import Halt
from blockident.structures.initial_state import ROUNDING, WIDER, StatePrior, first_rows
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.state_equations import StateEquations
from blockident.structures.structure import NoiseAssumption, Structure


@dataclass(frozen=True, eq=False, kw_only=True)
class EquationStructure(Structure):
    """A grey-box model.

    block: the equations, with the first state that was fitted.
    inputs, outputs: the names in them of a record's columns.
    prior: where the states lay in the estimation record, and how large the errors were.
    usual_inputs: the means of its inputs. With the prior's mean, they are the operating point.
    piece_length: the rows after which a simulation takes a fresh state, if it must.
    ticks: those of the Record that it is given, unless that is one log from its start.
    """

    block: Equations
    unknowns: dict[str, Unknown]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dt: float | None
    prior: StatePrior
    usual_inputs: Floats
    piece_length: int | None = None
    ticks: Floats | None = None

    linear: ClassVar[bool] = False

    @property
    def labels(self) -> list[str]:
        return list(self.unknowns)

    @property
    def noise_assumption(self) -> NoiseAssumption:
        return NoiseAssumption(False)

    def with_values(self, theta: Floats) -> Equations:
        return self.block.replace(parameters=dict(zip(self.unknowns, theta.tolist(), strict=True)))

    def described(self, theta: Floats) -> str:
        block = self.with_values(theta)
        values = block.parameters | {f"{state}(0)": x for state, x in block.initial.items()}
        listed = ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
        sources = (equation.source for equation in block.system.equations.values())
        return "\n".join([*sources, *textwrap.wrap(f"with {listed}", 96)])

    def started_filter(self, theta: Floats, stderr: Floats) -> EKF:
        """Make the filter that goes on from an estimate. What is not determined stays fixed."""
        known = zip(self.unknowns.items(), stderr.tolist(), strict=True)
        states, timing = self.block.system.states, self._timing
        # A whole simulation's errors are not the sensors' alone, but they are all that is known.
        return EKF(
            self.with_values(theta).replace(**timing),
            estimate={name: own.with_std(std) for (name, own), std in known if 0 < std < np.inf},
            noise=dict(zip(self.outputs, self.prior.deviation.tolist(), strict=True)),
            initial_std=dict(
                zip(states, WIDER * np.linalg.norm(self.prior.axes, axis=0), strict=True)
            ),
        )

    def in_columns(self, u: Any, y: Any) -> tuple[Any, Any]:
        """Order signals that are given by name. Without inputs, u is None or a number of rows."""
        y = _ordered("y", y, self.outputs)
        if self.inputs:
            return _ordered("u", u, self.inputs), y
        if u is None and np.ndim(y):
            u = len(y)
        if isinstance(u, int | np.integer) and u > 0:
            return np.zeros((u, 0)), y
        if np.ndim(u) == 2 and not np.size(u):
            return u, y
        raise refuse(
            "u", f"the equations have no input, so give the number of rows; got {shown(u)}."
        )

    def runner(self, u: Floats) -> Runner:
        names = tuple(self.unknowns), self.outputs, self.inputs
        return Runner(self.block, *names, u, tick_length(self.dt))

    def pieces(self, u: Floats, y: Floats) -> list[Piece]:
        return divided(whole_pieces(u, y, self.ticks), self.piece_length or 10 * len(y))

    def errors(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        """It has no model of the noise, so these are the errors of its simulation."""
        return y - self.simulate(theta, u, y)

    def simulate(self, theta: Floats, u: Floats, y: Floats) -> Floats:
        return self.simulator(theta).fitted_run(u, y)

    def for_record(self, record: Record) -> Self:
        return replace(self, ticks=record.ticks)

    def simulator(self, theta: Floats) -> "EquationSimulator":
        return EquationSimulator(self, theta)

    def plant(self, theta: Floats) -> dict[str, Any]:
        return {"type": "Equations"} | self.with_values(theta).given() | self._timing

    @property
    def _timing(self) -> dict[str, Any]:
        return {"sample_time": self.dt} if self.dt and self.block.system.discrete else {}

    def steady_start(self, theta: Floats, u: Floats, y: Floats) -> dict[str, Any]:
        cure = "Give the block other first values, as in block.replace(initial={...})."
        raise refuse("steady", f"equations begin at the state that was fitted. {cure}")

    def equations(self, theta: Floats) -> StateEquations:
        """Linearise one sample's step about the operating point, with the inputs as unknowns."""
        if not self.inputs:
            raise refuse("model", "these equations have no input, so they have no linear model.")
        block, dt, n = self.with_values(theta), tick_length(self.dt), len(self.prior.mean)
        model = block.formulas((), unknowns=self.inputs, observed=self.outputs, with_tangents=True)
        point = np.append(self.prior.mean, self.usual_inputs)
        moved = np.vstack([point, np.eye(len(point))])
        solver, seen = block.solver(model, len(moved)), np.zeros((len(moved), len(self.outputs)))
        try:
            with np.errstate(all="ignore"):
                observe(model, solver, moved, point[:0], 0.0, dt, seen)
                advance(model, solver, moved, point[:0], 0.0, dt)
        except Halt as halt:
            raise refuse("model", f"at the operating point, {halt}") from None
        step = moved[:, :n] if n else np.zeros((len(moved), 1))  # a state space needs one state
        AB, CD = (np.insert(x[1:].T, [0] * (not n), 0.0, axis=1) for x in (step, seen))
        (A, B), (C, D) = (np.split(x, [max(n, 1)], axis=1) for x in (AB, CD))
        drift, offset = step[0] - point @ step[1:], seen[0] - point @ seen[1:]
        sources = tuple(range(len(self.inputs)))
        return StateEquations(A, B, C, D, drift, offset, sources, (0,) * len(sources))

    def model(self, theta: Floats) -> Polynomials:
        return self.equations(theta).polynomials()


def _ordered(place: str, given: Any, names: tuple[str, ...]) -> Any:
    if not (isinstance(given, Mapping) or set(names) <= set(getattr(given, "columns", ()))):
        return given
    if lacking := [name for name in names if name not in given]:
        raise refuse(place, f"it lacks {listing(lacking)}. Give {listing(names)}, by name.")
    if not isinstance(given, Mapping):
        return given[list(names)]
    columns = [checked_columns(place, name, np.atleast_1d(given[name])) for name in names]
    if len({column.shape for column in columns}) > 1:
        raise refuse(place, f"{listing(names)} must be one column each, all of one length.")
    return np.hstack(columns)


class EquationSimulator(NamedTuple):
    structure: EquationStructure
    theta: Floats

    @property
    def state_count(self) -> int:
        return len(self.structure.prior.mean)

    def prior(self, u: Floats, y: Floats) -> StatePrior:
        return self.structure.prior

    def _start(self, runner: Runner, piece: Piece, y: Floats, guess: Floats) -> Floats:
        """Find the likeliest first state. Slow errors make each reading count for less."""
        _, axes, deviation, correlation = self.structure.prior
        worth = np.maximum((1 - correlation) / (1 + correlation), 1 / (piece.stop - piece.start))
        weights = np.sqrt(worth) / np.maximum(deviation, ROUNDING * np.nanmax(abs(y), initial=0))
        with np.errstate(all="ignore"):
            found = runner.likeliest_state(piece, self.theta, y, weights, guess, WIDER * axes)
        return guess if found is None else found

    def _first_state(self) -> Floats:
        return self.structure.block.values_of(self.structure.block.system.states)

    def run(self, u: Floats, first: Floats, prior: StatePrior) -> Floats:
        y = np.vstack([first, np.full((len(u), first.shape[1]), np.nan)])[: len(u)]
        return self.free_run(u, y, len(first))

    def free_run(self, u: Floats, y: Floats, first: int | None = None) -> Floats:
        """Simulate each log, and each part after a gap in u, from its first outputs.

        first: the number of those at the start of the record, in place of the usual `first_rows`.
        """
        runner, prior = self.structure.runner(u), self.structure.prior
        for piece in whole_pieces(u, np.zeros(len(u)), self.structure.ticks):
            count = first if first and not piece.start else first_rows(piece.stop - piece.start)
            opening = piece.opening(count)
            if np.isfinite(y[opening.rows]).any():
                start = self._start(runner, opening, y, prior.mean)
            else:
                start = self._first_state() if piece.start == piece.origin else prior.mean
            runner.run(piece, start, self.theta)
            if runner.failure:
                raise runner.failure
        return runner.outputs[:, 0].copy()

    def fitted_run(self, u: Floats, y: Floats) -> Floats:
        return self.fitted_run_and_failure(u, y)[0]

    def fitted_run_and_failure(self, u: Floats, y: Floats) -> tuple[Floats, RunError | None]:
        """The outputs are NaN from where a piece fails."""
        runner, guess, end = self.structure.runner(u), self.structure.prior.mean, -1
        failure = None
        for piece in self.structure.pieces(u, y):
            if piece.start != end:  # so begin with a few rows
                guess = self._start(runner, piece.opening(), y, self.structure.prior.mean)
            is_whole = runner.run(piece, self._start(runner, piece, y, guess), self.theta)
            guess, end = runner.last_state, piece.stop if is_whole else -1
            failure = failure or runner.failure
        return runner.outputs[:, 0].copy(), failure

    def run_from_steady(self, u: Floats, level: Floats) -> Floats:
        """Equations need have no steady state, so they start from their first values."""
        return self.run(u, np.full((1, len(level)), np.nan), self.structure.prior)
