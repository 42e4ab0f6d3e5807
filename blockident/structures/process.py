"""Process models: for each input a gain, lags, perhaps a zero and integrators, and a dead time."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.structures.innovations import multiplied
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.realised import RealisedStructure
from blockident.structures.structure import Channels


class Process(NamedTuple):
    """The transfer function gain (1 + zero s) exp(-dead_time s) / (s^integrators lags(s)).

    Each time constant T gives a lag 1 + T s. With a `damping`, the first gives the ringing pair
    1 + 2 damping T s + (T s)^2 instead. All times are in one unit.
    """

    gain: float
    time_constants: tuple[float, ...] = ()
    damping: float | None = None
    zero: float | None = None
    dead_time: float = 0.0
    integrators: int = 0

    @property
    def response_time(self) -> float:
        """The dead time and the time constants together."""
        return self.dead_time + sum(self.factored().time_constants)

    def named(self) -> dict[str, float]:
        """Return the parameters that it has, by their labels."""
        several = len(self.time_constants) > 1
        lags = {
            "time_constant" + str(i + 1) * several: T for i, T in enumerate(self.time_constants)
        }
        every = {"gain": self.gain, **lags, "damping": self.damping, "zero": self.zero}
        return {k: v for k, v in every.items() if v is not None} | {"dead_time": self.dead_time}

    def lags(self) -> list[Floats]:
        """Return the factors of lags(s), in descending powers."""
        factors = [np.array([T, 1.0]) for T in self.time_constants]
        if self.damping is not None:
            T = self.time_constants[0]
            factors[0] = np.array([T * T, 2 * self.damping * T, 1.0])
        return factors

    def transfer_function(self) -> tuple[Floats, Floats]:
        """Return the numerator and the denominator in descending powers of s."""
        numerator = self.gain * np.array([1.0] if self.zero is None else [self.zero, 1.0])
        return numerator, np.append(multiplied(self.lags()), np.zeros(self.integrators))

    def in_units_of(self, unit: float) -> "Process":
        """Return the same plant, with its times counted in multiples of `unit`."""
        return self._replace(
            gain=self.gain * unit**self.integrators,
            time_constants=tuple(T / unit for T in self.time_constants),
            zero=None if self.zero is None else self.zero / unit,
            dead_time=self.dead_time / unit,
        )

    def factored(self) -> "Process":
        """Split a pair that does not ring into its two lags, and put the slowest lag first."""
        lags = self.time_constants
        if self.damping is not None:
            if self.damping < 1:
                return self
            ratio = self.damping + math.sqrt(self.damping**2 - 1)
            lags = (lags[0] * ratio, lags[0] / ratio, *lags[1:])
        return self._replace(time_constants=tuple(sorted(lags, reverse=True)), damping=None)

    def sampled(self) -> "SampledProcess":
        """Return the exact samples for a held input, where the times are counted in samples."""
        from scipy.linalg import expm

        factors = [_sampled_poles(lag) for lag in self.lags()]
        denominator = self.transfer_function()[1]
        n, whole = len(denominator) - 1, math.floor(self.dead_time)
        # The state holds the output and its derivatives, and then the input, which is a unit step.
        M = np.eye(n + 1, k=1)
        M[n - 1, :n] = -denominator[:0:-1] / denominator[0]
        states, one_sample = (
            [np.zeros(n + 1), expm(M * (1 + whole - self.dead_time))[:, n]],
            expm(M),
        )
        for _ in range(n):
            states.append(one_sample @ states[-1])
        pulses = np.diff(states, axis=0)[:, : min(n, 2)].T / denominator[0]
        F = multiplied(factors)
        poles = multiplied([F, *[np.array([1.0, -1.0])] * self.integrators])
        numerators = np.array([np.convolve(poles, pulse)[: n + 1] for pulse in pulses])
        numerators[0] *= math.fsum(F) / numerators[0].sum()  # so that rounding spares the gain
        return SampledProcess(whole + 1, numerators, factors)


class SampledProcess(NamedTuple):
    """A process of gain 1 in discrete time, apart from its integrators."""

    delay: int  # the first lag of the input that counts
    numerators: Floats  # from that lag on: one for the output, and one for its rate of change
    factors: list[Floats]  # of the denominator


def _sampled_poles(lag: Floats) -> Floats:
    """Return the monic polynomial in 1/q for a lag or a ringing pair."""
    if len(lag) == 2:
        return np.array([1.0, -math.exp(-1 / lag[0])])
    decay = lag[1] / lag[0] / 2
    spread = np.sqrt(complex(decay**2 - 1 / lag[0]))
    total = np.exp(spread - decay) + np.exp(-spread - decay)
    return np.array([1.0, -total.real, math.exp(-2 * decay)])


@dataclass(frozen=True, eq=False)
class ProcessPolynomials(Polynomials):
    """The polynomials of a process model, with the continuous plants that they sample."""

    processes: tuple[Process, ...] = ()


@dataclass(frozen=True, eq=False)
class ProcessStructure(RealisedStructure):
    """The models of one output that are a sum of a `Process` for each input, and a constant.

    Theta has the parameters of each input in turn, then the intercept, and then D. With
    integrators, the intercept is what they integrate in each sample besides the inputs.

    order: the number of poles besides the integrators.
    ringing: whether each input's first two poles are a ringing pair.
    dt: the sample time, in the unit of the parameters.
    """

    order: int
    zeros: int
    integrators: int
    ringing: tuple[bool, ...]
    u: Channels
    dt: float = 1.0
    noise_order: int = 0

    def _blank(self, rings: bool) -> Process:
        lags = (1.0,) * (self.order - rings)
        zero = 0.0 if self.zeros else None
        return Process(1.0, lags, 1.0 if rings else None, zero, 0.0, self.integrators)

    @property
    def labels(self) -> list[str]:
        inputs = [f"[{name}]" if self.ringing[1:] else "" for name in self.u.names("u")]
        pairs = zip(inputs, self.ringing, strict=True)
        own = [name + of for of, rings in pairs for name in self._blank(rings).named()]
        return [*own, "intercept", *self.noise_labels]

    def processes(self, theta: Floats) -> tuple[Process, ...]:
        values = iter(theta.tolist())
        return tuple(
            Process(
                gain=next(values),
                time_constants=tuple(next(values) for _ in range(self.order - rings)),
                damping=next(values) if rings else None,
                zero=next(values) if self.zeros else None,
                dead_time=max(next(values), 0.0),
                integrators=self.integrators,
            )
            for rings in self.ringing
        )

    def model(self, theta: Floats) -> ProcessPolynomials:
        processes, tops, bottoms = self.processes(theta), [], []
        for process in (process.in_units_of(self.dt) for process in processes):
            delay, numerators, factors = process.sampled()
            weights = process.gain * np.array([1.0, process.zero or 0.0])[: len(numerators)]
            tops.append(np.append(np.zeros(delay), weights @ numerators))
            bottoms.append(multiplied(factors))
        lags = max(map(len, tops))
        B = np.transpose([np.pad(top, (0, lags - len(top))) for top in tops])
        return ProcessPolynomials(
            A=multiplied([np.array([1.0, -1.0])] * self.integrators),
            B=B.reshape(lags, *self.u.shape),
            D=self.noise_polynomial(theta),
            C=multiplied([np.array([1.0, -1.0])] * self.integrators),
            F=np.transpose(bottoms).reshape(-1, *self.u.shape),
            intercept=theta[-1 - self.noise_order],
            processes=processes,
        )
