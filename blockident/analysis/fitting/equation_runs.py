"""Simulating Equations over pieces of a record, with the sensitivities of their outputs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.stepping import MAX_SUBSTEPS, Solver, advance, observe
from blockident.errors import RunError
from blockident.numerics.kernel_types import Counts, Halt, Matrices, Matrix, Vector, Work
from blockident.numerics.vectors import copy
from blockident.structures.equations.formulas import Formulas
from blockident.structures.lags import bridged, complete_rows, segments

OPENING = 50  # rows, from which the first state of a long piece is guessed
START_STEPS, HALVINGS = 6, 4
TOO_SLOW = "the equations have become too stiff to go on with."


class Piece(NamedTuple):
    """Some successive rows that are simulated from a state of their own."""

    start: int
    stop: int
    origin: int  # the row at which t is 0

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    def opening(self, rows: int = OPENING) -> "Piece":
        return self._replace(stop=min(self.stop, self.start + rows))


def whole_pieces(u: Floats, y: Floats, ticks: Floats | None) -> list[Piece]:
    """Cut a record between its logs, and at the long gaps in its inputs."""
    ticks = np.arange(len(u), dtype=float) if ticks is None else ticks
    parts = segments(complete_rows(bridged(u), ticks), 0)
    pieces = (Piece(own.start, own.stop, own.start - int(ticks[own.start])) for own in parts)
    return [piece for piece in pieces if np.isfinite(y[piece.rows]).any()]


def divided(pieces: list[Piece], length: int) -> list[Piece]:
    """Cut each piece into equal ones of about this length."""
    parts = []
    for start, stop, origin in pieces:
        edges = np.linspace(start, stop, max(round((stop - start) / length), 1) + 1).astype(int)
        parts += [Piece(int(a), int(b), origin) for a, b in pairwise(edges)]
    return parts


def run_piece(
    model: Formulas, solver: Solver, u: Matrix, dt: Vector, span: Counts, steps: Counts,
    points: Work[Matrix], states: Matrix, outputs: Matrices,
) -> None:  # fmt: skip
    """`span` is a Piece, whose start counts on. `steps` are those taken, and the most allowed."""
    for k in range(span[0], span[1]):
        span[0], t = k, (k - span[2]) * dt[0]
        copy(points[0], states[k])
        observe(model, solver, points, u[k], t, dt[0], outputs[k])
        steps[0] += advance(model, solver, points, u[k], t, dt[0])
        if steps[0] > steps[1]:
            raise Halt(TOO_SLOW)


class Runner:
    """Equations on the inputs of one record.

    After a run, `states` holds the states of its rows, and `outputs[row, 0]` their outputs. The
    other rows of that hold the slopes by the first states, and then by the unknown parameters.
    """

    def __init__(
        self, equations: Equations, unknowns: tuple[str, ...], measured: tuple[str, ...],
        inputs: tuple[str, ...], u: Floats, dt: float,
    ) -> None:  # fmt: skip
        from blockident.compiler.routines import BoundRoutine  # slow to load

        model = equations.formulas(inputs, unknowns=unknowns, observed=measured, with_tangents=True)
        self.count = n = len(equations.system.states)
        self.points = np.zeros((1 + n + len(unknowns), n + len(unknowns)))
        self.states = np.full((len(u), n), np.nan)
        self.outputs = np.full((len(u), len(self.points), len(measured)), np.nan)
        self.span, self.steps = np.zeros(3, dtype=np.int64), np.zeros(2, dtype=np.int64)
        self.steps_per_row = 4 * MAX_SUBSTEPS  # on average, at most
        solver, filled = equations.solver(model, len(self.points)), bridged(u).copy(order="C")
        given = [model, solver, filled, np.array([dt]), self.span, self.steps, self.points]
        self._routine = BoundRoutine(run_piece, [*given, self.states, self.outputs])
        self.failure: RunError | None = None  # of the last run

    def run(self, piece: Piece, state: Floats, theta: Floats) -> bool:
        """Simulate a piece, and tell whether that succeeded."""
        self.points[0], self.points[1:] = np.append(state, theta), np.eye(len(self.points) - 1)
        self.span[:], self.failure = piece, None
        self.steps[:] = 0, self.steps_per_row * (piece.stop - piece.start)
        try:
            self._routine()
        except Halt as halt:
            self.failure = RunError(str(halt), "Equations", int(self.span[0]) - piece.origin)
            self.outputs[self.span[0] : piece.stop] = np.nan
            return False
        return True

    @property
    def last_state(self) -> Floats:
        return self.points[0, : self.count].copy()

    def table(self, piece: Piece, y: Floats, weights: Floats) -> Floats:
        """Give a row for each reading of the last run: its slopes, and last its error."""
        own = self.outputs[piece.rows].transpose(0, 2, 1)
        table = np.concatenate([own[..., 1:], y[piece.rows, :, None] - own[..., :1]], axis=2)
        return np.asarray((table * weights[:, None])[np.isfinite(y[piece.rows])])

    def run_with_secants(self, piece: Piece, state: Floats, theta: Floats, steps: Floats) -> bool:
        """Run a piece, with central differences for its slopes. Those see the effect of a jump."""
        point, secants = np.append(state, theta), []
        for j, step in enumerate(steps):
            ends = []
            for moved in point + np.outer([step, -step], np.arange(len(point)) == j):
                self.run(piece, moved[: self.count], moved[self.count :])
                ends.append(self.outputs[piece.rows, 0].copy())
            secants.append((ends[0] - ends[1]) / (2 * step))
        is_whole, slopes = self.run(piece, state, theta), np.stack(secants, axis=1)
        np.copyto(self.outputs[piece.rows, 1:], slopes, where=np.isfinite(slopes))
        return is_whole

    def likeliest_state(
        self, piece: Piece, theta: Floats, y: Floats, weights: Floats, guess: Floats, axes: Floats
    ) -> Floats | None:
        """Find a piece's first state by Gauss-Newton steps, and run it. None says that all fail.

        axes: rows g, such that the covariance of the guess is the sum of g g'.
        """

        def tried(w: Floats) -> tuple[float, Floats]:
            is_whole = self.run(piece, guess + w @ axes, theta)
            table = self.table(piece, y, weights)
            cost = float(table[:, -1] @ table[:, -1] + w @ w)
            return cost if is_whole and np.isfinite(table).all() else np.inf, table

        w = np.zeros(len(axes))
        cost, table = tried(w)
        for _ in range(START_STEPS if len(axes) else 0):
            table = table[np.isfinite(table).all(axis=1)]
            slopes = np.vstack([table[:, : self.count] @ axes.T, np.eye(len(w))])
            step = np.linalg.lstsq(slopes, np.append(table[:, -1], -w))[0]
            if np.sum((slopes @ step) ** 2) < 0.01 and cost < np.inf:
                break
            for _ in range(HALVINGS):
                if (found := tried(w + step))[0] < cost:
                    (cost, table), w = found, w + step
                    break
                step /= 4
            else:
                break
        return guess + w @ axes if tried(w)[0] < np.inf else None
