"""Least squares for the parameters of Equations, by multiple shooting.

The record is cut into pieces, and each is simulated from a first state of its own, which is fitted
with the parameters. Short pieces keep a simulation near the data even from a poor guess, so the
loss has few local minima. See Ribeiro, Tiels, Umenberger, Schön and Aguirre (2020), "On the
smoothness of nonlinear system identification".
"""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from blockident.analysis.fitting.equation_runs import Piece, Runner
from blockident.analysis.fitting.optimiser import Bounds, descend
from blockident.analysis.linalg import column_norms
from blockident.arrays import Floats

ROUNDS = 4  # of weighting the outputs by their errors
FIRST_NOISE = 0.02  # of an output's deviation, before any errors are known
LEAST_NOISE = 1e-9
SECANT = 3e-3  # of a variable's size
STIFFER, SPARE_STEPS = 10, 200  # times the first run's steps in a row, and so many more


class Solution(NamedTuple):
    pieces: list[Piece]
    theta: Floats
    starts: Floats  # a row for each piece
    errors: Floats  # NaN outside the pieces

    @property
    def noise(self) -> Floats:
        return np.asarray(np.sqrt(np.nanmean(self.errors**2, axis=0)))

    @property
    def loss(self) -> float:
        """The negative log-likelihood, for white errors of unknown sizes."""
        return float(np.isfinite(self.errors).sum(axis=0) @ np.log(self.noise + 1e-300))


@dataclass(frozen=True, eq=False, kw_only=True)
class Shooting:
    """A fitting problem.

    guess, doubt: the first values of the parameters, and the deviations of their prior.
    first_state: that of each log, of which the entries that are not `is_free` are known.
    secant_steps: for the states and then the parameters, if slopes are to be differences.
    """

    runner: Runner
    y: Floats
    guess: Floats
    doubt: Floats
    lower: Floats
    upper: Floats
    first_state: Floats
    is_free: Any
    secant_steps: Floats | None = None

    @functools.cached_property
    def spread(self) -> Floats:
        """The size of each output."""
        deviation, level = np.nanstd(self.y, axis=0), np.nanmax(abs(self.y), axis=0)
        return np.where(deviation > 0, deviation, np.where(level > 0, level, 1.0))

    def free_states(self, piece: Piece) -> Any:
        return self.is_free | (piece.start != piece.origin)

    def weights(self, noise: Floats) -> Floats:
        return np.asarray(1 / np.maximum(noise, LEAST_NOISE * self.spread))

    def _state_sizes(self) -> Floats:
        seen = np.vstack([self.first_state, self.runner.states[:: len(self.y) // 1000 + 1]])
        sizes = np.nanquantile(abs(seen), 0.9, axis=0) if seen.size else self.first_state
        return np.where(sizes > 0, sizes, 1.0)

    def sizes(self, theta: Floats) -> Floats:
        return np.asarray(np.maximum(abs(theta), abs(self.guess)))

    def limit_steps(self, whole: list[Piece]) -> None:
        """Give up later trials that are far stiffer than the last run, as they take so long."""
        usual = self.runner.steps[0] // (whole[-1].stop - whole[-1].start)
        self.runner.steps_per_row = STIFFER * int(usual) + SPARE_STEPS

    def with_secants(self, found: Solution) -> Self:
        self.simulated(found.pieces, found.theta, found.starts)
        sizes = np.append(self._state_sizes(), self.sizes(found.theta))
        return replace(self, secant_steps=SECANT * np.where(sizes > 0, sizes, 1.0))

    def table(self, piece: Piece, start: Floats, theta: Floats, weights: Floats) -> Floats:
        """Run a piece, and give its `Runner.table`. That holds NaN if the run fails."""
        runner, steps = self.runner, self.secant_steps
        is_whole = (
            runner.run(piece, start, theta)
            if steps is None
            else runner.run_with_secants(piece, start, theta, steps)
        )
        return runner.table(piece, self.y, weights) * (1.0 if is_whole else np.nan)

    def started(self, pieces: list[Piece], theta: Floats) -> Solution | None:
        """Guess each piece's first state from the end of the one before, and from its readings."""
        runner, starts, end = self.runner, [], -1
        weights, guess = self.weights(FIRST_NOISE * self.spread), self.first_state
        runner.states[:] = np.nan
        runner.run(pieces[0], guess, theta)
        sizes = self._state_sizes()
        for piece in pieces:
            guess = guess if piece.start == end else self.first_state
            axes = np.diag(np.maximum(sizes, abs(guess)))[self.free_states(piece)]
            found = runner.likeliest_state(piece.opening(), theta, self.y, weights, guess, axes)
            choices = (x for x in (found, guess) if x is not None and runner.run(piece, x, theta))
            if (start := next(choices, None)) is None:
                return None
            starts.append(start)
            guess, end = runner.last_state, piece.stop
        return self.simulated(pieces, theta, np.array(starts))

    def simulated(self, pieces: list[Piece], theta: Floats, starts: Floats) -> Solution | None:
        errors = np.full(self.y.shape, np.nan)
        for piece, start in zip(pieces, starts, strict=True):
            if not self.runner.run(piece, start, theta):
                return None
            errors[piece.rows] = self.y[piece.rows] - self.runner.outputs[piece.rows, 0]
        return Solution(pieces, theta, starts, errors)

    def solved(self, begun: Solution, doubt: Floats) -> Solution:
        """Descend until the outputs' weights settle, as those follow from the errors."""
        found = begun
        for _ in range(ROUNDS):
            before, found = found, self._descended(found, self.weights(found.noise), doubt)
            if np.all(self.weights(found.noise) < 1.05 * self.weights(before.noise)):
                break
        return found

    def _descended(self, begun: Solution, weights: Floats, doubt: Floats) -> Solution:
        pieces, p, n = begun.pieces, len(self.guess), self.runner.count
        is_free = np.array([self.free_states(piece) for piece in pieces])
        moving = np.append(np.ones(p, dtype=bool), is_free)
        first = np.append(begun.theta, begun.starts)

        def unpacked(x: Floats) -> tuple[Floats, Floats]:
            (whole := first.copy())[moving] = x
            return whole[:p], whole[p:].reshape(len(pieces), n)

        @functools.lru_cache(maxsize=1)
        def table(key: bytes) -> Floats:
            """The slopes and the errors, with each piece's rows reduced to a triangle."""
            theta, starts = unpacked(np.frombuffer(key))
            rows = np.zeros((len(pieces) + 1, n + p + 1, len(first) + 1))
            rows[-1, :p, :p], rows[-1, :p, -1] = np.diag(1 / doubt), (self.guess - theta) / doubt
            for i, piece in enumerate(pieces):
                if not np.isfinite(own := self.table(piece, starts[i], theta, weights)).all():
                    return np.full((rows[..., 0].size, moving.sum() + 1), np.nan)
                R = np.linalg.qr(own, mode="r")
                rows[i, : len(R)][:, np.r_[p + i * n : p + i * n + n, :p, -1]] = R
            return rows.reshape(-1, len(first) + 1)[:, np.append(moving, True)]

        slopes = table(first[moving].tobytes())[:, :-1]
        sizes = np.append(self.sizes(begun.theta), [self._state_sizes()] * len(pieces))
        readings = np.isfinite(begun.errors).sum(axis=0)
        effect = np.linalg.norm(self.spread * weights * np.sqrt(readings))  # of the whole response
        scale = np.minimum(
            effect / column_norms(slopes), np.where(sizes > 0, sizes, np.inf)[moving]
        )
        unbounded = np.full(is_free.sum(), np.inf)
        best = descend(
            lambda x: -table(x.tobytes())[:, -1],
            lambda x: table(x.tobytes())[:, :-1],
            first[moving],
            Bounds(np.append(self.lower, -unbounded), np.append(self.upper, unbounded), scale / 2),
            readings=int(readings.sum()),
        )
        return self.simulated(pieces, *unpacked(best)) or begun
