"""The diagram in Jaxonomy, compiled by JAX."""

import logging
import os
from collections.abc import Callable
from typing import Any, NamedTuple

# One XLA thread, set before JAX starts: handing such small steps between threads is slower.
os.environ.setdefault("PJRT_NPROC", "1")

import jax
import jax.numpy as jnp
import jaxonomy
from jaxonomy.library import LTISystemDiscrete, SourceBlock

from .textbook import DT, P0, THETA0, A, Array, B, C, D, Trace, rls_update

jax.config.update("jax_enable_x64", True)
logging.getLogger("jaxonomy").setLevel(logging.WARNING)


class State(NamedTuple):
    parameters: jax.Array
    error: jax.Array
    covariance: jax.Array
    phi: jax.Array


class Estimator(jaxonomy.LeafSystem):
    """RLS from ([u, e], y): faster than the library's RecursiveLeastSquares fed by delays."""

    def __init__(self) -> None:
        super().__init__()
        self.declare_input_port()
        self.declare_input_port()
        start = State(jnp.array(THETA0), jnp.zeros(()), jnp.array(P0), jnp.zeros(4))
        self.declare_discrete_state(default_value=start, as_array=False)
        self.declare_periodic_update(self.advance, period=DT, offset=0.0)
        for name in Trace._fields:
            self.declare_output_port(
                lambda t, state, *inputs, name=name: getattr(state.discrete_state, name),
                requires_inputs=False,
            )

    def advance(self, t: float, state: Any, sample: jax.Array, y: jax.Array) -> State:
        theta, _, p, phi = state.discrete_state
        return State(*rls_update(theta, p, phi, y), jnp.array([-y, phi[0], sample[0], phi[2]]))


def prepare(u: Array, e: Array) -> Callable[[], Trace]:
    samples = jnp.column_stack([u, e])
    builder = jaxonomy.DiagramBuilder()
    source = builder.add(SourceBlock(lambda t: samples[jnp.round(t / DT).astype(int)]))
    plant = builder.add(LTISystemDiscrete(A, B, C, D, DT))
    estimator = builder.add(Estimator())
    builder.connect(source.output_ports[0], plant.input_ports[0])
    builder.connect(source.output_ports[0], estimator.input_ports[0])
    builder.connect(plant.output_ports[0], estimator.input_ports[1])
    diagram = builder.build()
    context = diagram.create_context()
    recorded = dict(zip(Trace._fields, estimator.output_ports, strict=True))
    # A buffer that fills up drops every other sample.
    options = jaxonomy.SimulatorOptions(buffer_length=len(u) + 2)

    def run() -> Trace:
        # End between ticks, clear of rounding, and drop the extra sample recorded there.
        results = jaxonomy.simulate(
            diagram, context, (0.0, (len(u) - 0.5) * DT), options, recorded_signals=recorded
        )
        return Trace(*(results.outputs[name][:-1] for name in Trace._fields))

    return run
