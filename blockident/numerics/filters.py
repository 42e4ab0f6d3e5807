"""The difference equation den(q) y = num(q) u with matrix coefficients, as plants run it."""

import math
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.numerics.divergence import NAN_IN_STATE, check_state
from blockident.numerics.kernel_types import Const, Halt, Matrix, Vector
from blockident.numerics.vectors import accumulate, push


class LinearFilter(NamedTuple):
    """The coefficients and history of y = forward past_u + feedback past_y."""

    forward: Const[Matrix]  # the coefficients of past_u, side by side
    feedback: Const[Matrix]  # the coefficients of past_y: minus den's
    past_u: Vector  # newest first
    past_y: Vector

    @staticmethod
    def at_rest(numerator: Floats, denominator: Floats) -> "LinearFilter":
        """Make a filter from lists of matrices. numerator[0] takes the newest input."""
        forward, feedback = _side_by_side(numerator), -_side_by_side(denominator[1:])
        past_u, past_y = np.zeros(forward.shape[1]), np.zeros(feedback.shape[1])
        return LinearFilter(forward, feedback, past_u, past_y)

    def settle(self, u: Floats, added: Floats, y: Floats | None = None) -> Floats:
        """Fill the history with a constant input, and with y or the steady output. Return that.

        added: what is added to the output at each sample.
        """
        m = len(self.forward)
        self.past_u[:] = np.resize(u, len(self.past_u))
        if y is None:
            rest = np.eye(m) - self.feedback.reshape(m, -1, m).sum(axis=1)
            y = np.linalg.lstsq(rest, self.forward @ self.past_u + added)[0]
        self.past_y[:] = np.resize(y, len(self.past_y))
        return y


def _side_by_side(polynomial: Floats) -> Floats:
    """Lay a polynomial's matrices out in one row: [P0, P1, ...]."""
    lags, rows, columns = polynomial.shape
    return polynomial.transpose(1, 0, 2).reshape(rows, lags * columns)


def push_input(f: LinearFilter, u: Vector) -> None:
    """Put the newest input into the filter's history."""
    for i in range(len(u)):
        if len(f.past_y) > 0 and math.isnan(u[i]):
            raise Halt(NAN_IN_STATE)
    push(f.past_u, u)


def compute_output(f: LinearFilter, y: Vector) -> None:
    """Add the filter's response to y, and remember the sum as its newest output."""
    accumulate(f.forward, f.past_u, y)
    if len(f.past_y) > 0:
        accumulate(f.feedback, f.past_y, y)
        check_state(y)
        push(f.past_y, y)


def filter_step(f: LinearFilter, u: Vector, y: Vector) -> None:
    """Run one sample of a filter with feedthrough, and add its response to y."""
    push_input(f, u)
    compute_output(f, y)
