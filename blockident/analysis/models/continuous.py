"""A model in continuous time, and the way to one from a discrete model."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blockident.analysis.linalg import column_norms
from blockident.analysis.models.python_control import control_module, signal_names
from blockident.arrays import Floats
from blockident.blocks.plants.state_space import TransferFunction
from blockident.errors import refuse
from blockident.structures.realisation import Roots, transfer_matrix_form

MAX_ORDER = 16  # a longer model is reduced to this
FASTEST = 1e-3  # a pole at zero has no logarithm, so this stands in
MAX_STEPS, HANKEL_ROWS = 20_000, 200
NEGLIGIBLE = 1e-6  # of the largest Hankel singular value
ON_THE_CIRCLE = 1e-6  # from z = 1: such a pole of a reduced model is an integrator
SAME_POLE = 1e-9  # radians a sample
PADE_ORDER = 6


class Path(NamedTuple):
    """The transfer function numerator(s) / denominator(s) exp(-dead_time s), as SciPy orders it."""

    numerator: Floats
    denominator: Floats
    dead_time: float

    def rational(self, order: int) -> tuple[Floats, Floats]:
        """Return a numerator and a denominator that hold the dead time's Padé approximation."""
        n = order * bool(self.dead_time)
        weights = [math.comb(n, k) / math.perm(2 * n, k) for k in range(n, -1, -1)]
        top, bottom = (
            weights * (T ** np.arange(n, -1, -1.0)) for T in (-self.dead_time, self.dead_time)
        )
        return np.convolve(self.numerator, top), np.convolve(self.denominator, bottom)


@dataclass(frozen=True, eq=False)
class ContinuousModel:
    """Transfer functions in s, each with a dead time, as `to_continuous` gives them.

    For one input and one output, read `numerator`, `denominator` and `dead_time`. Times are in
    seconds or, if the model had no dt, in samples.

    paths: those three for every output and input, as paths[output][input].
    inputs, outputs: the names of the channels.

    Example:
        >>> lag = bi.Model(A=[1, -np.exp(-0.1)], B=[0, 0, 2 - 2 * np.exp(-0.1)], dt=0.5)
        >>> plant = lag.to_continuous()
        >>> plant.numerator.round(6).tolist(), plant.denominator.round(6).tolist(), plant.dead_time
        ([0.4], [1.0, 0.2], 0.5)
    """

    paths: tuple[tuple[Path, ...], ...]
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()

    @property
    def _is_single(self) -> bool:
        return len(self.paths) == len(self.paths[0]) == 1

    def _only_path(self, place: str) -> Path:
        if not self._is_single:
            cure = "Read paths[output][input], or use to_control()."
            raise refuse(place, f"is for a model of one input and one output. {cure}")
        return self.paths[0][0]

    numerator = property(lambda self: self._only_path("numerator").numerator)
    denominator = property(lambda self: self._only_path("denominator").denominator)
    dead_time = property(lambda self: self._only_path("dead_time").dead_time)

    def poles(self) -> Roots:
        """Return the poles in the s-plane, once for each distinct denominator."""
        bottoms = dict.fromkeys(tuple(path.denominator) for row in self.paths for path in row)
        return np.concatenate([np.roots(bottom) for bottom in bottoms]).astype(complex)

    def frequency_response(self, frequencies: Any) -> NDArray[np.complex128]:
        """Return the complex gain, with the axes [frequency, output, input] if there are several.

        frequencies: in hertz.
        """
        s = 2j * np.pi * np.asarray(frequencies)
        gains = [
            [
                np.polyval(top, s) / np.polyval(bottom, s) * np.exp(-dead * s)
                for top, bottom, dead in row
            ]
            for row in self.paths
        ]
        return np.asarray(
            gains[0][0] if self._is_single else np.moveaxis(np.array(gains), (0, 1), (-2, -1))
        )

    def block(self) -> TransferFunction:
        """Return a continuous plant without offsets, which runs at any diagram's sample time."""
        top, bottom, dead_time = self._only_path("block")
        return TransferFunction(top, bottom, continuous=True, dead_time=dead_time)

    def to_scipy(self, pade: int = PADE_ORDER) -> Any:
        """Return a scipy.signal.lti.

        pade: the order of the Padé approximation of each dead time. With 0 they are left out.
        """
        from scipy import signal

        entries = [[path.rational(pade) for path in row] for row in self.paths]
        return signal.StateSpace(*transfer_matrix_form(entries))

    def to_control(self, pade: int = PADE_ORDER) -> Any:
        """Return a python-control transfer function, with the names of the channels.

        pade: the order of the Padé approximation of each dead time. With 0 they are left out.
        """
        tops, bottoms = ([[p.rational(pade)[i] for p in row] for row in self.paths] for i in (0, 1))
        return control_module().tf(tops, bottoms, **signal_names(self.inputs, self.outputs))


def continuous_path(B: Floats, A: Floats, dt: float) -> Path:
    """Return a plant in s whose step response passes through the samples of B(q) / A(q)."""
    from scipy.signal import lfilter

    A, first = np.trim_zeros(A, "b"), int(np.argmax(B != 0))
    B = np.trim_zeros(B[first:], "b")
    # A held input is a sample late, unless it passes straight through after its dead time.
    waits = first > 0 and len(B) not in (len(A), len(A) + 1)
    B, poles = np.append([0.0] * waits, B) if len(B) else np.zeros(1), np.roots(A).astype(complex)
    step = lfilter(B, A, np.ones(settling_steps(poles) + 2 * len(B)))
    at_zero = max(len(B) - len(A), 0)
    if len(A) <= MAX_ORDER + 1 and at_zero <= 1:
        return path_through(step, np.append(poles, np.zeros(at_zero)), first - waits, dt)
    # No plant in s has a finite response. One near it has to be held down between the samples too.
    rate = math.ceil(3 * MAX_ORDER / max(len(A), len(B)))
    step = lfilter(B, A, np.ones(int(np.clip(len(step), 2 * HANKEL_ROWS + 2, MAX_STEPS // rate))))
    fine = np.interp(np.arange(rate * (len(step) - 1)) / rate, np.arange(len(step)), step)
    poles = _leading_poles(np.diff(fine))
    poles[abs(poles - 1) < ON_THE_CIRCLE] = 1
    return path_through(fine, poles, (first - waits) * rate, dt / rate)


def settling_steps(poles: Roots) -> int:
    """Count the samples of a step response that show every mode."""
    slowest = abs(np.log(abs(poles).max(initial=FASTEST)))
    return int(min(MAX_STEPS, 10 / max(slowest, 1e-9))) + 2 * len(poles) + 2


def path_through(step: Floats, poles: Roots, delay: int, dt: float) -> Path:
    """Return the plant in s that has a sampled step response with these poles, after a delay.

    Each pole z becomes log(z) / dt, and a negative one a pair at the Nyquist frequency. The
    residues are then fitted to the step response.
    """
    poles = np.where(abs(poles) > FASTEST, poles, FASTEST)
    s = np.log(poles + 0j)
    s = np.append(s, s[(poles.imag == 0) & (poles.real < 0)].conj())
    # The nth copy of a pole stands for the term 1 / (s - pole)^n.
    copies = [np.flatnonzero(abs(s[: i + 1] - pole) < SAME_POLE) for i, pole in enumerate(s)]
    rises = np.empty((len(step), len(s)), dtype=complex)
    for i, own in enumerate(copies):
        rises[:, i] = _step_of_pole(s[i], len(own), np.arange(len(step), dtype=float))
    sizes = column_norms(abs(rises))
    residues, s = np.linalg.lstsq(rises / sizes, step - step[0] + 0j)[0] / sizes, s / dt
    denominator = np.atleast_1d(np.poly(s))
    terms = (
        r / dt ** len(own) * np.append(np.zeros(len(own)), np.poly(np.delete(s, own)))
        for r, own in zip(residues, copies, strict=True)
    )
    numerator = sum(terms, step[0] * denominator).real[int(not step[0] and len(s) > 0) :]
    return Path(numerator, denominator.real, dt * delay)


def _step_of_pole(pole: complex, power: int, time: Floats) -> NDArray[np.complex128]:
    """Return the step response of 1 / (s - pole)^power."""
    if abs(pole) < SAME_POLE:
        return np.asarray(time**power / math.factorial(power) + 0j)
    rise = np.expm1(pole * time) / pole
    for n in range(1, power):
        rise = (time**n / math.factorial(n) * np.exp(pole * time) - rise) / pole
    return np.asarray(rise)


def _leading_poles(pulses: Floats) -> Roots:
    """Reduce a long impulse response by Kung's method, from the SVD of its Hankel matrix."""
    ages = np.add.outer(np.arange(HANKEL_ROWS), np.arange(HANKEL_ROWS))
    left, sizes, right = np.linalg.svd(pulses[ages])
    n = min(int(np.sum(sizes > NEGLIGIBLE * sizes[0])), MAX_ORDER)
    return np.linalg.eigvals(left[:, :n].T @ pulses[ages + 1] @ right[:n].T / sizes[:n]) + 0j
