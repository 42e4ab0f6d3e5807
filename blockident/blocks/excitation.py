"""Test signals for identification experiments."""

import functools
import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block, Feed, Kernel
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import Array, Positive, Shape, Structural
from blockident.blocks.contract.ports import Output, Signal, Signals, State
from blockident.errors import refuse
from blockident.numerics.kernel_types import Const, Counts, Indices, Vector

Levels = Annotated[tuple[float, float], Field(description="The two values that the signal takes.")]
HoldSamples = Annotated[int, Field(ge=1, le=10**9, description="The number of samples per draw.")]


# For each order, the taps t that give s[n + order] = s[n] + the sum of s[n + t], modulo 2, its
# maximum length. They give the sequences of scipy.signal.max_len_seq.
TAPS = {
    **{2: [1], 3: [2], 4: [3], 5: [3], 6: [5], 7: [6], 8: [7, 6, 1], 9: [5], 10: [7], 11: [9]},
    **{12: [11, 10, 4], 13: [12, 11, 8], 14: [13, 12, 2], 15: [14], 16: [15, 13, 4], 17: [14]},
    **{18: [11], 19: [18, 17, 14], 20: [17], 21: [19], 22: [21], 23: [18], 24: [23, 22, 17]},
}


class ShiftRegisters(NamedTuple):
    order: int
    hold: int
    taps: Indices
    levels: Const[Vector]
    bits: Counts  # of each channel: its next `order` draws, with the first in the lowest bit
    age: Counts  # the samples since the last shift


def shift(r: ShiftRegisters, fed: Vector) -> None:
    """Give each channel's draw, and shift the registers once that has been held for long enough."""
    r.age[0] = r.age[0] + 1 if r.age[0] + 1 < r.hold else 0
    for i in range(len(fed)):
        bits = feedback = r.bits[i]
        fed[i] = r.levels[bits & 1]
        if r.age[0] == 0:
            for k in range(len(r.taps)):
                feedback ^= bits >> r.taps[k]
            r.bits[i] = (bits >> 1) | ((feedback & 1) << (r.order - 1))


class PRBS(Feed):
    """A pseudo-random binary sequence of maximum length, which repeats after 2^order - 1 draws."""

    order: int = Field(default=10, ge=2, le=24)
    """The length of the shift register."""
    levels: Levels = (-1, 1)
    hold: HoldSamples = 1
    shape: Shape = ()
    """The shape of one sample. The channels are the same sequence, shifted as far apart as they can
    be."""

    def check_parameters(self) -> None:
        channels = math.prod(self.shape)
        if channels >= 2**self.order:
            raise refuse("order", f"{self.order} is too short for {channels} channels. Raise it.")

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": Signal(self.shape)}

    @functools.cached_property
    def _bits(self) -> NDArray[np.int8]:
        """One period. The recursion also holds with all its lags doubled, which speeds it up."""
        n, taps, bits = self.order, TAPS[self.order], np.ones(2**self.order - 1, dtype=np.int8)
        known = n
        while known < len(bits):
            stride = 1 << (known // n).bit_length() - 1
            count = min(stride * (n - max(taps)), len(bits) - known)
            earlier = [bits[known - stride * (n - tap) :][:count] for tap in (0, *taps)]
            bits[known : known + count], known = np.bitwise_xor.reduce(earlier), known + count
        return bits

    def _draws(self, numbers: Counts) -> NDArray[np.int8]:
        """Return some of the draws, with a column for each channel."""
        period, channels = len(self._bits), math.prod(self.shape)
        return self._bits[(numbers[:, None] + np.arange(channels) * (period // channels)) % period]

    def fill(self, start: int, count: int, random: np.random.Generator) -> Floats:
        draws = self._draws(np.arange(start, start + count) // self.hold)
        return np.array(self.levels, dtype=float)[draws]

    def generator(self) -> tuple[Kernel, Any]:
        places, taps = np.arange(self.order), np.array(TAPS[self.order])
        bits = (1 << places) @ self._draws(places)
        return shift, ShiftRegisters(
            self.order, self.hold, taps, np.array(self.levels), bits, np.zeros(1, int)
        )


class RandomBinary(Feed):
    """A random binary signal: one of two levels, drawn afresh every `hold` samples."""

    levels: Levels = (-1, 1)
    hold: HoldSamples = 1
    probability: float = Field(default=0.5, gt=0, lt=1)
    """The probability of drawing the second level."""
    shape: Shape = ()
    """The shape of one sample. The channels are independent."""
    stream: Structural[str | None] = None
    """The name of its random stream, by default the block's own. Blocks that share a stream name
    draw the same numbers."""

    age = State()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": Signal(self.shape)}

    def stream_name(self) -> str | None:
        return self.stream

    def fill(self, start: int, count: int, random: np.random.Generator) -> Floats:
        return random.random((count, *self.shape))

    def memory(self, signals: Signals) -> dict[str, Any]:
        return super().memory(signals) | {"age": np.zeros(1)}

    @kernel
    def draw(
        fed: Vector, levels: Vector, probability: float, hold: int, age: Counts, y: Vector
    ) -> None:
        if age[0] == 0:
            for i in range(len(y)):
                y[i] = levels[1] if fed[i] < probability else levels[0]
        age[0] = age[0] + 1 if age[0] + 1 < hold else 0


class Multisine(Block):
    """A sum of tones: y = the sum of amplitudes[i] * cos(2 pi frequencies[i] t + phases[i])."""

    frequencies: Positive
    """The frequency of each tone, in hertz."""
    amplitudes: Array = 1.0
    """The amplitude of the tones: one for all, or one for each."""
    phases: Array | None = None
    """The phases of the tones, in radians. The default is Schroeder's phases, which keep the peaks
    of evenly spaced tones low."""

    y = Output()

    def check_parameters(self) -> None:
        if self.frequencies.ndim != 1:
            raise refuse("frequencies", "must be a list. For one frequency, use Sine.")
        for name, given in [("amplitudes", self.amplitudes), ("phases", self.phases)]:
            if given is not None and given.shape not in [(), self.frequencies.shape]:
                rule = f"must be one number, or {len(self.frequencies)} as there are frequencies"
                raise refuse(name, f"{rule}; got shape {given.shape}.")

    def memory(self, signals: Signals) -> dict[str, Any]:
        tones = len(self.frequencies)
        k = np.arange(tones)
        phases = -np.pi * k * (k + 1) / tones if self.phases is None else self.phases
        return {"amplitudes": np.full(tones, self.amplitudes), "phases": np.full(tones, phases)}

    @kernel
    def emit(t: float, frequencies: Vector, amplitudes: Vector, phases: Vector, y: Vector) -> None:
        y[0] = 0.0
        for i in range(len(frequencies)):
            y[0] += amplitudes[i] * math.cos(math.tau * frequencies[i] * t + phases[i])


class Chirp(Block):
    """A swept sine, whose frequency moves from `first` to `last` and then starts again."""

    first: float = Field(ge=0)
    """The frequency at the start of a sweep, in hertz."""
    last: float = Field(ge=0)
    """The frequency at the end of a sweep, in hertz."""
    duration: float = Field(gt=0)
    """The length of one sweep, in seconds."""
    amplitude: float = 1.0
    """The amplitude, which is half the peak-to-peak value."""
    sweep: Literal["linear", "logarithmic"] = "linear"
    """How the frequency moves. A logarithmic sweep spends the same time on each octave."""

    y = Output()

    def check_parameters(self) -> None:
        if self.sweep == "logarithmic" and (self.first == self.last or not self.first * self.last):
            raise refuse("sweep", "a logarithmic one needs two different frequencies above zero.")

    def kernels(self) -> list[Kernel]:
        return [self.linear if self.sweep == "linear" else self.logarithmic]

    @kernel
    def linear(
        t: float, first: float, last: float, duration: float, amplitude: float, y: Vector
    ) -> None:
        s = t % duration
        y[0] = amplitude * math.sin(math.tau * s * (first + (last - first) * s / (2 * duration)))

    @kernel
    def logarithmic(
        t: float, first: float, last: float, duration: float, amplitude: float, y: Vector
    ) -> None:
        rate = math.log(last / first) / duration
        y[0] = amplitude * math.sin(math.tau * first * math.expm1(rate * (t % duration)) / rate)
