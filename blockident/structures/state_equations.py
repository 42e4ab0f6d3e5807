"""A linear model in state space, with its dead times kept out of the state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from blockident.arrays import Floats
from blockident.structures.lags import held_back
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.realisation import (
    Matrices4,
    check_state_count,
    observer_form,
    series,
    static,
    summed,
)

CHUNK = 1_000_000  # values of the state that are held at a time
TINY = 1e-100  # it keeps a decaying state from the subnormal numbers, which are slow


@dataclass(frozen=True, eq=False)
class StateEquations:
    """The equations x[k+1] = A x + B v + drift, and y = C x + D v + offset.

    Entry c of v is the input number `sources[c]`, delayed by `delays[c]` samples.
    """

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    drift: Floats
    offset: Floats
    sources: tuple[int, ...]
    delays: tuple[int, ...]

    @classmethod
    def of_matrices(cls, system: Matrices4, delays: Sequence[int]) -> Self:
        """Take the last column of B and of D for the constant terms."""
        A, B, C, D = system
        sources = tuple(range(len(delays)))
        return cls(A, B[:, :-1], C, D[:, :-1], B[:, -1], D[:, -1], sources, tuple(delays))

    @classmethod
    def of_polynomials(cls, model: Polynomials) -> Self:
        """Realise a model of one output."""
        B = np.reshape(model.B, (len(model.B), -1))
        delays = np.maximum((B != 0).argmax(axis=0) - 1, 0)
        tops = [np.trim_zeros(b[delay:], "b") for b, delay in zip(B.T, delays, strict=True)]
        lags = max(1, *map(len, tops))
        numerator = np.transpose([np.pad(b, (0, lags - len(b))) for b in tops])[:, None]
        if len(model.F) == 1:
            constant = np.eye(lags, 1)[:, None] * model.intercept
            system = observer_form(model.A, np.concatenate([numerator, constant], axis=2))
            return cls.of_matrices(system, delays.tolist())
        if model.F.ndim == 1:
            paths = [observer_form(model.F, numerator)]
        else:
            paths = [observer_form(F, numerator[:, :, [j]]) for j, F in enumerate(model.F.T)]
        system = summed([*paths, static(np.full((1, 1), model.intercept))])
        if len(model.A) > 1:
            system = series(system, observer_form(model.A, np.ones((1, 1, 1))))
        return cls.of_matrices(system, delays.tolist())

    @classmethod
    def stacked(cls, parts: Sequence["StateEquations"]) -> Self:
        """Feed the same inputs to all the parts, and put their outputs one under another."""
        from scipy.linalg import block_diag

        A, B, C, D = (block_diag(*(getattr(part, name) for part in parts)) for name in "ABCD")
        drift = np.concatenate([part.drift for part in parts])
        offset = np.concatenate([part.offset for part in parts])
        sources = tuple(source for part in parts for source in part.sources)
        delays = tuple(delay for part in parts for delay in part.delays)
        return cls(A, B, C, D, drift, offset, sources, delays)

    @property
    def selection(self) -> Floats:
        """The matrix that picks each entry of v from the inputs, apart from its delay."""
        return np.eye(max(self.sources) + 1)[list(self.sources)]

    @property
    def _longest_delays(self) -> Any:
        return (self.selection.T * self.delays).max(axis=1).astype(int)

    def delayed_inputs(self, u: Floats) -> Floats:
        """Return v. Before the first row, each input is taken to have had its first value."""
        pairs = zip(self.sources, self.delays, strict=True)
        return np.column_stack([held_back(u[:, source], delay) for source, delay in pairs])

    def states(self, v: Floats, start: Floats) -> Floats:
        """Return the state in each row of v, and in the row that follows."""
        return propagated(self.A, v @ self.B.T + self.drift, start)

    def outputs(self, v: Floats, start: Floats) -> Floats:
        y, rows = v @ self.D.T + self.offset, CHUNK // max(len(start), 1)
        for first in range(0, len(v), rows):
            x = self.states(v[first : first + rows], start)
            y[first : first + rows] += x[:-1] @ self.C.T
            start = x[-1]
        return np.asarray(y)

    def free_responses(self, rows: int) -> Floats:
        """Return C A^k as [row, output, state]: what an initial state adds to the outputs."""
        still = np.zeros((rows - 1, len(self.A)))
        return np.stack([propagated(self.A.T, still, row) for row in self.C], axis=1)

    def pulse_responses(self, rows: int) -> Floats:
        """Return the response to a pulse in each entry of v, as [row, output, entry]."""
        return np.concatenate([self.D[None], self.free_responses(max(rows, 1)) @ self.B])[:rows]

    def steady_state(self, u: Floats, y: Floats) -> Floats:
        """Return the state that constant inputs hold. Where it integrates, y says at what level."""
        v = self.selection @ u
        rest, push = np.eye(len(self.A)) - self.A, self.B @ v + self.drift
        x = np.linalg.lstsq(rest, push, rcond=1e-14)[0]
        _, sizes, directions = np.linalg.svd(rest)
        free = directions[sizes <= 1e-14 * sizes.max(initial=0)].T
        miss = y - self.C @ x - self.D @ v - self.offset
        return np.asarray(x + free @ np.linalg.lstsq(self.C @ free, miss)[0])

    def polynomials(self) -> Polynomials:
        """Return B and F of a model of one output, where each input has a single entry of v."""
        F, inputs = np.poly(self.A).real.astype(float), len(self.delays)
        B = np.zeros((max(self.delays) + len(F), inputs))
        for j, pulses in enumerate(self.pulse_responses(len(F))[:, 0].T):
            B[self.delays[j] :, j][: len(F)] = np.convolve(F, pulses)[: len(F)]
        level = self.C @ self.steady_state(np.zeros(inputs), self.offset) + self.offset
        return Polynomials(B=B if inputs > 1 else B[:, 0], F=F, intercept=level[0])

    def matrices(self) -> Matrices4:
        """Return A, B, C and D from the inputs themselves, with the dead times as further states.

        Those come last: the past values of each input in turn, the newest first.
        """
        from scipy.linalg import block_diag

        lengths = self._longest_delays
        check_state_count(int(lengths.sum()))
        shift = block_diag(*(np.eye(n, k=-1) for n in lengths))
        entry = block_diag(*(np.eye(n, 1) for n in lengths))
        delays = np.array(self.delays)
        places = (np.cumsum(lengths) - lengths)[list(self.sources)] + delays - 1
        taps = (np.arange(len(shift)) == places[:, None]) * (delays > 0)[:, None] * 1.0
        lines = shift, entry, taps, self.selection * (delays == 0)[:, None]
        A, B, C, D = series(lines, (self.A, self.B, self.C, self.D))
        order = np.roll(np.arange(len(A)), -len(shift))
        return A[np.ix_(order, order)], B[order], C[:, order], D

    def plant(self, u: Floats | None = None, y: Floats | None = None) -> dict[str, Any]:
        """Return the parameters of a StateSpace block, in the `steady_state` for u or for zeros.

        Its last state stays at 1, and carries the constant terms.
        """
        u = np.zeros(len(self._longest_delays)) if u is None else u
        state = self.steady_state(u, 0 * self.offset if y is None else y)
        A, B, C, D = self.matrices()
        A = np.pad(A, (0, 1))
        A[: len(self.drift), -1], A[-1, -1] = self.drift, 1
        B, C = np.pad(B, [(0, 1), (0, 0)]), np.column_stack([C, self.offset])
        initial = np.r_[state, u.repeat(self._longest_delays), 1]
        return {"type": "StateSpace", "A": A, "B": B, "C": C, "D": D, "initial": initial}


def propagated(A: Floats, drive: Floats, start: Floats) -> Floats:
    """Solve x[k+1] = A x[k] + drive[k] from x[0] = start, for one row more than `drive` has.

    The rows are cut into blocks, which advance side by side, so that NumPy does the work.
    """
    rows, n = len(drive) + 1, len(start)
    size = math.isqrt(rows // 4) + 1
    blocks = np.full((rows // size + 1, size, n), TINY)
    blocks.reshape(len(blocks) * size, n)[: len(drive)] += drive
    x, ends, power = np.empty_like(blocks), np.zeros((len(blocks), n)), np.eye(n)
    for k in range(size):
        ends, power = ends @ A.T + blocks[:, k], A @ power
    for block, end in zip(x, ends, strict=True):
        block[0], start = start, power @ start + end
    for k in range(1, size):
        x[:, k] = x[:, k - 1] @ A.T + blocks[:, k - 1]
    return x.reshape(len(x) * size, n)[:rows]
