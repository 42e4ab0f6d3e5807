"""The difference equation den(q) y = num(q) u, with matrix coefficients, that plants share."""

import math
from typing import NamedTuple

import numpy as np

from blockident.blocks.kernels import DIVERGED, Halt, Matrix, Vector, accumulate, push
from blockident.blocks.parameters import Floats
from blockident.errors import refuse, shown

UNSTABLE = "the output diverged. Check that this plant, and any loop around it, is stable."
RUINED = "an input is missing (NaN), and the plant would never recover. Fill the gaps first."


class Filter(NamedTuple):
    forward: Matrix  # the coefficients of past_u, side by side
    feedback: Matrix  # the coefficients of past_y: minus den's
    past_u: Vector  # newest first
    past_y: Vector


def new_filter(numerator: Floats, denominator: Floats, outputs: int) -> Filter:
    """A filter at rest. numerator[0] multiplies the input that it took last."""
    forward, feedback = _side_by_side(numerator, outputs), -_side_by_side(denominator[1:], outputs)
    return Filter(forward, feedback, np.zeros(forward.shape[1]), np.zeros(feedback.shape[1]))


def _side_by_side(polynomial: Floats, rows: int) -> Floats:
    blocks = [coefficient.reshape(rows, -1) for coefficient in polynomial]
    return np.hstack([np.zeros((rows, 0)), *blocks])


def take(f: Filter, u: Vector) -> None:
    for i in range(len(u)):
        if len(f.past_y) > 0 and math.isnan(u[i]):
            raise Halt(RUINED)
    push(f.past_u, u)


def respond(f: Filter, y: Vector) -> None:
    """Add the filter's response to y, and remember the sum as its output."""
    accumulate(f.forward, f.past_u, y)
    if len(f.past_y) > 0:
        accumulate(f.feedback, f.past_y, y)
        for i in range(len(y)):
            if math.isnan(y[i]):
                raise Halt(RUINED)
            if abs(y[i]) > DIVERGED:
                raise Halt(UNSTABLE)
        push(f.past_y, y)


def check_monic(name: str, polynomial: Floats) -> None:
    """Refuse all but [1, p1, ...] and [I, P1, ...]."""
    shape = polynomial.shape
    if not (len(shape) == 1 or (len(shape) == 3 and shape[1] == shape[2])):
        form = "a list of numbers, or of square matrices, one for each lag from 0"
        raise refuse(name, f"must be {form}; got shape {shape}.")
    first = np.atleast_2d(polynomial[0])
    if not np.array_equal(first, np.eye(len(first))):
        one, given = "1" if len(shape) == 1 else "the identity", shown(polynomial[0].tolist())
        raise refuse(name, f"must begin with {one}, the coefficient at lag 0; got {given}.")
