"""The diagram in python-control."""

from collections.abc import Callable

import control
import numpy as np

from .textbook import DT, RECORDED, STATE0, A, Array, B, C, D, Trace, next_state


def prepare(u: Array, e: Array) -> Callable[[], Trace]:
    plant = control.ss(A, B, C, D, DT, inputs=["u", "e"], outputs="y")
    # Outputs are evaluated many times a step, so they only read the state, one step late.
    estimator = control.nlsys(
        lambda t, x, inputs, params: next_state(x, *inputs),
        lambda t, x, inputs, params: x[:RECORDED],
        inputs=["u", "y"],
        outputs=RECORDED,
        output_prefix="estimate",
        states=len(STATE0),
        dt=DT,
    )
    diagram = control.interconnect([plant, estimator], inputs=["u", "e"], outputs="estimate")
    inputs = np.pad([u, e], ((0, 0), (0, 1)))  # one more step, to read the last estimate
    times = DT * np.arange(len(u) + 1)
    x0 = np.concatenate([np.zeros(len(A)), STATE0])

    def run() -> Trace:
        response = control.input_output_response(diagram, times, inputs, x0)
        return Trace.from_rows(np.asarray(response.outputs).T[1:])

    return run
