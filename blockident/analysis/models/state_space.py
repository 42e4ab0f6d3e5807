"""A linear model of several outputs, in state space."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.analysis.models.continuous import ContinuousModel, path_through, settling_steps
from blockident.analysis.models.model import Model, ResponseOptions, listed
from blockident.analysis.models.python_control import control_module, signal_names
from blockident.arrays import Floats
from blockident.blocks.contract.block import timed
from blockident.blocks.plants.state_space import StateSpace
from blockident.data.time.sample_time import tick_length
from blockident.structures.lags import delayed
from blockident.structures.realisation import Matrices4
from blockident.structures.state_equations import StateEquations


@dataclass(frozen=True, eq=False, repr=False)
class StateSpaceModel:
    """The model x[k+1] = A x + B u + drift, y = C x + D u + offset, of a fit to several outputs.

    Its responses have the axes [sample or frequency, output, input]. Dead times are among the
    states of A, B, C and D.

    equations: the same, with the dead times kept apart.
    by_output: a `Model` in polynomials for each output, if they were fitted one by one.
    dt: the sample time. Without it, times are in samples and frequencies in cycles per sample.
    inputs, outputs: the names of the channels.

    Example:
        >>> u = np.random.default_rng(0).normal(size=300)
        >>> y = bi.simulate(bi.StateSpace(0.5, 1, [[1], [3]]), inputs={"u": u})["y"]
        >>> bi.fit(u, y, "ss").model.step_response(3)[:, :, 0].round(3).tolist()
        [[0.0, 0.0], [1.0, 3.0], [1.5, 4.5]]
    """

    equations: StateEquations
    by_output: tuple[Model, ...] = field(repr=False)
    dt: float | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def state_space(self) -> Matrices4:
        """Return A, B, C and D."""
        return self.equations.matrices()

    A = property(lambda self: self.state_space()[0])
    B = property(lambda self: self.state_space()[1])
    C = property(lambda self: self.state_space()[2])
    D = property(lambda self: self.state_space()[3])

    def poles(self) -> NDArray[np.complex128]:
        """Return the poles in the z-plane, apart from those at zero that the dead times add."""
        return np.linalg.eigvals(self.equations.A).astype(complex)

    def impulse_response(self, steps: int = 100) -> Floats:
        """Return the response to a pulse of height 1 on each input in turn.

        steps: the number of samples.
        """
        system = self.equations
        pulses = np.moveaxis(system.pulse_responses(ResponseOptions(steps=steps).steps), 2, 0)
        late = np.stack(list(map(delayed, pulses, system.delays)), axis=2)
        return np.asarray(np.where(np.isnan(late), 0.0, late) @ system.selection)

    def step_response(self, steps: int = 100) -> Floats:
        """Return the response to a step of height 1 on each input in turn.

        steps: the number of samples.
        """
        return self.impulse_response(steps).cumsum(axis=0)

    def frequency_response(self, frequencies: Any) -> NDArray[np.complex128]:
        """Return the complex gain at each frequency.

        frequencies: in hertz or, for a model without a dt, in cycles per sample.
        """
        e = self.equations
        z = np.exp(2j * np.pi * tick_length(self.dt) * np.ravel(frequencies) + 1e-15)[:, None, None]
        gains = e.C @ np.linalg.solve(z * np.eye(len(e.A)) - e.A, e.B[None]) + e.D
        gains = gains / z ** np.array(e.delays) @ e.selection
        return np.asarray(gains.reshape(*np.shape(frequencies), *gains.shape[1:]))

    def block(self) -> StateSpace:
        """Return the model as a plant. Its last state stays at 1, and carries the offsets."""
        plant = self.equations.plant()
        del plant["type"]
        return StateSpace(**plant, **timed(self.dt))

    def to_continuous(self) -> ContinuousModel:
        """Return transfer functions in s that have the same step responses at the samples."""
        rows = [model.to_continuous().paths[0] for model in self.by_output]
        if not rows:
            poles, delays, dt = self.poles(), self.equations.delays, tick_length(self.dt)
            steps = self.equations.pulse_responses(settling_steps(poles)).cumsum(axis=0)
            path = partial(path_through, poles=poles, dt=dt)
            rows = [
                tuple(path(step, delay=delay) for step, delay in zip(own, delays, strict=True))
                for own in steps.transpose(1, 2, 0)
            ]
        return ContinuousModel(tuple(rows), self.inputs, self.outputs)

    def to_scipy(self) -> Any:
        """Return a scipy.signal.dlti in state space."""
        from scipy import signal

        return signal.StateSpace(*self.state_space(), dt=self.dt or True)

    def to_control(self) -> Any:
        """Return a python-control system in state space, with the names of the channels."""
        names = signal_names(self.inputs, self.outputs)
        return control_module().ss(*self.state_space(), self.dt or True, **names)

    def __repr__(self) -> str:
        e = self.equations
        if self.by_output:
            return "\n".join(
                f"{y}:\n{own!r}" for y, own in zip(self.outputs, self.by_output, strict=True)
            )
        values = {name: getattr(e, name) for name in [*"ABCD", "drift", "offset"]}
        return listed(values | ({"delays": e.delays} if any(e.delays) else {}) | timed(self.dt))
