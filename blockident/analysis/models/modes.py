"""A model in an engineer's terms: gains, dead times and modes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockident.analysis.models.model import EPSILON, Model
from blockident.analysis.models.state_space import StateSpaceModel
from blockident.arrays import Floats
from blockident.data.time.sample_time import tick_length
from blockident.structures.process import Process
from blockident.structures.state_equations import StateEquations

FASTEST = 0.05  # a pole nearer zero than this has died away within a sample
FAINT = 0.03  # of the gain: high orders that model the noise leave many such modes
ENDLESS = 0.3  # of the way to its steady state, that an integrator goes at most within a record
OVERSHOOT = 1.3  # times the gain
CRITICAL = 0.999  # a pair with more damping is a repeated lag, which rounding has split


class InputResponse(NamedTuple):
    """How the output responds to one input. Times are in seconds or, without a dt, in samples."""

    gain: float  # in the steady state or, with integrators, of the slope; NaN if it is unstable
    dead_time: float  # beyond the one sample that a held input always takes
    time_constants: list[float]  # of the real poles, the slowest first
    oscillations: list[tuple[float, float]]  # natural frequency in hertz, and damping ratio
    integrators: int = 0
    zero: float | None = None  # the time constant of a process model's zero

    def named(self) -> dict[str, float]:
        """Return each figure by a label of its own, such as time_constant1."""
        values = {"gain": self.gain, "dead_time": self.dead_time}
        values |= {f"time_constant{i}": T for i, T in enumerate(self.time_constants, 1)}
        for i, (frequency, damping) in enumerate(self.oscillations, 1):
            values |= {f"frequency{i}": frequency, f"damping{i}": damping}
        return values | ({} if self.zero is None else {"zero": self.zero})


def responses(model: Model | StateSpaceModel, rows: float = math.inf) -> list[InputResponse]:
    """Describe the response to each input, output by output. Matrix polynomials give none.

    rows: those that the model came from. A pole that does nothing in so many is an integrator.
    """
    if isinstance(model, StateSpaceModel):
        each = [response for own in model.by_output for response in responses(own, rows)]
        return each or _of_equations(model.equations, tick_length(model.dt))
    if model.processes:
        return [_of_process(process) for process in model.processes]
    if model.B is None or model.A.ndim > 1 or model.B.ndim > 2:
        return []
    B, dt = model.B.reshape(len(model.B), -1), tick_length(model.dt)
    F = np.broadcast_to(model.F.reshape(len(model.F), -1), (len(model.F), B.shape[1]))
    return [_response(b, model.A, f, dt, rows) for b, f in zip(B.T, F.T, strict=True)]


def as_one_lag(response: InputResponse, step: Floats, dt: float) -> InputResponse:
    """Describe a step response that looks like a lag's by the times of its 28% and its 63%.

    That suits a long FIR or ARX model, whose own poles and delay mean little. See Smith (1972),
    "Digital Computer Process Control".
    """
    shape = np.maximum.accumulate(step / (response.gain or np.nan))
    if response.integrators or not 1 - 1 / np.e < shape[-1] < OVERSHOOT:
        return response
    early, late = np.interp(1 - np.exp([-1 / 3, -1]), shape, dt * np.arange(len(step)))
    return InputResponse(
        response.gain, max(1.5 * early - late / 2, 0.0), [1.5 * (late - early)], []
    )


def _of_process(plant: Process) -> InputResponse:
    lags, pairs = list(plant.time_constants), []
    if plant.damping is not None:
        pairs = [(1 / (2 * np.pi * lags.pop(0)), plant.damping)]
    return InputResponse(plant.gain, plant.dead_time, lags, pairs, plant.integrators, plant.zero)


def _response(B: Floats, A: Floats, F: Floats, dt: float, rows: float) -> InputResponse:
    roots, delay = np.concatenate([_poles(A), _poles(F)]), int(np.argmax(B != 0))
    integrates = abs(roots - 1) <= ENDLESS / rows
    count, roots = int(integrates.sum()), roots[(roots != 0) & ~integrates]
    while count and len(B) > 1 and abs(B.sum()) <= FAINT * abs(B.cumsum()).max() / rows:
        B, count = B.cumsum()[:-1], count - 1  # a zero cancels it, as in a model of drift
    # Slow poles make these sums cancel to a few digits, which fsum keeps.
    has_ones = integrates.any()
    below = np.prod(1 - roots).real * dt**count if has_ones else math.fsum(A) * math.fsum(F)
    gain = math.fsum(B) / below if (abs(roots) < 1).all() else np.nan
    modes = _modes(roots, _residues(B[delay:], roots), gain * dt**count, dt)
    return InputResponse(gain, dt * max(delay - 1, 0), *modes, count)


def _of_equations(system: StateEquations, dt: float) -> list[InputResponse]:
    """Describe a stable model of several outputs, from its eigenvectors."""
    roots, vectors = np.linalg.eig(system.A)
    outputs, inputs = system.C @ vectors, np.linalg.pinv(vectors) @ system.B / (1 - roots[:, None])
    gains = (outputs @ inputs).real + system.D
    return [
        InputResponse(gain, dt * delay, *_modes(roots + 0j, abs(row * column), gain, dt))
        for row, own in zip(outputs, gains.tolist(), strict=True)
        for column, gain, delay in zip(inputs.T, own, system.delays, strict=True)
    ]


def _modes(
    roots: NDArray[np.complex128], sizes: Floats, gain: float, dt: float
) -> tuple[list[float], list[tuple[float, float]]]:
    """Return the lags and the oscillations, given each pole's share of the step response."""
    faint = sizes < FAINT * np.fmin(sizes[np.isfinite(sizes)].max(initial=0), abs(gain))
    modes = sorted(roots[~faint & (abs(roots) > FASTEST) & (abs(roots) < 1)], key=abs, reverse=True)
    # A negative pole stands for the noise or the sampling, and for no mode of a continuous plant.
    rates = [np.log(z) / dt for z in modes if z.imag != 0 or z.real > 0]
    lags = [float(-1 / s.real) for s in rates if -s.real > CRITICAL * abs(s)]
    pairs = [s for s in rates if -s.real <= CRITICAL * abs(s) and s.imag > 0]
    return lags, [(abs(s) / (2 * np.pi), -s.real / abs(s)) for s in pairs]


def _poles(polynomial: Floats) -> NDArray[np.complex128]:
    """Find the roots, with an integrator at 1 exactly. Rounding would make it a very slow lag."""
    if abs(math.fsum(polynomial)) <= EPSILON * abs(polynomial).sum():
        return np.append(_poles(np.cumsum(polynomial)[:-1]), 1)
    return np.roots(polynomial).astype(complex)


def _residues(B: Floats, roots: NDArray[np.complex128]) -> Floats:
    """Return the size of each pole's partial fraction in the step response, after B's last lag."""
    others = (roots[:, None] - roots + np.eye(len(roots))).prod(axis=1)
    numerator = np.polyval(np.pad(B, (0, max(len(roots) - len(B), 0))), roots)
    with np.errstate(all="ignore"):
        return np.asarray(abs(numerator * roots / others / (1 - roots)))
