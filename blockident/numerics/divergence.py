"""Checks that stop a run when a signal diverges, or when NaN enters a state."""

import math

from blockident.numerics.kernel_types import DIVERGED, Const, Halt, Vector

UNSTABLE = "the output diverged. Check that this plant, and any loop around it, is stable."
NAN_IN_STATE = (
    "an input is missing (NaN), and would spoil its state for good. Put a FillGaps in front."
)
LOOP_DIVERGED = "the loop through this block diverged. Check its gains and signs."


def check_state(x: Vector) -> None:
    """Stop the run if a state holds NaN or has diverged."""
    for i in range(len(x)):
        if math.isnan(x[i]):
            raise Halt(NAN_IN_STATE)
        if abs(x[i]) > DIVERGED:
            raise Halt(UNSTABLE)


def check_loop(y: Const[Vector]) -> None:
    """Stop a diverging loop of gains and delays, which no single block in it could detect."""
    for i in range(len(y)):
        if DIVERGED < abs(y[i]) < math.inf:
            raise Halt(LOOP_DIVERGED)
