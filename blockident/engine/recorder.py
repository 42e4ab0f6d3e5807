"""Choosing the signals that a run records, and storing their samples."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.blocks.contract.block import Sink
from blockident.blocks.contract.ports import Signal
from blockident.diagrams.graph import End
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.capacity import fits_in_memory
from blockident.engine.memory import Memory, SignalBuffer
from blockident.errors import InputError, refuse
from blockident.numerics.kernel_types import Const, Counts, Vector


def as_list(record: Any) -> list[End] | None:
    """Turn the argument `record`, which may be one name or several, into a list."""
    if isinstance(record, Iterable) and not isinstance(record, End):
        return list(record)
    return None if record is None else [record]


def outputs_to_record(plan: Plan, asked: Iterable[Terminal] | None) -> list[Terminal]:
    """List the outputs asked for, or else all but the large ones, and any that feed a sink."""
    chosen = {o for o in plan.signals if not plan.port(o).large} if asked is None else set(asked)
    for target, source in plan.sources.items():
        if isinstance(sink := plan.blocks[target.block], Sink):
            chosen.add(source)
            if sink.wants_stderr() and (stderr := plan.stderr_of(source)):
                chosen.add(stderr[0])
    return [output for output in plan.signals if output in chosen]


def kept_ticks(first: int, steps: int, decimation: int) -> range:
    """Return the ticks to record. They count from the start of the run, so that frames join up."""
    return range(first + -first % decimation, first + steps, decimation)


def as_signal(values: NDArray[np.float64], signal: Signal, *rows: int) -> NDArray[Any]:
    """Give raw values the signal's shape, and make them boolean if it is."""
    shaped = values.reshape((*rows, *signal.shape))
    return shaped != 0 if signal.kind == "boolean" else shaped


def record(signal: Const[Vector], position: Counts, kept: Vector) -> None:
    start = position[0]
    for i in range(len(signal)):
        kept[start + i] = signal[i]
    position[0] = start + len(signal)


class Recorder:
    """The storage for some outputs, each at its own rate, and the `calls` that fill it.

    The calls are made on a `placeholder`, for which each frame's storage then stands in.
    """

    def __init__(self, memory: Memory, outputs: Iterable[Terminal], decimation: int) -> None:
        self.signals = {output: memory.plan.signals[output] for output in outputs}
        self._memory, self._decimation = memory, decimation
        self.positions, self.calls = np.zeros(len(self.signals), dtype=np.int64), []
        kept = "kept", np.zeros(1)
        for i, (output, signal) in enumerate(self.signals.items()):
            given = [memory.named(output), (f"position {i}", self.positions[i : i + 1]), kept]
            call = memory.call(output.block, record, given)
            self.calls.append(call._replace(gates=(memory.clock(signal.period * decimation),)))
        self.placeholder = self.calls[0].arguments[-1].value if self.calls else kept[1]

    def new_frame(self, first: int, steps: int) -> SignalBuffer:
        """Make the storage for so many ticks from `first` on."""
        rows = {output: self._rows(output, first, steps) for output in self.signals}
        size = 8 * sum(rows[output] * self._memory.size(output) for output in rows)
        if not fits_in_memory(size):
            raise self._too_large(steps, size, "is free")
        try:
            frame = SignalBuffer(self._memory, rows)
        except MemoryError:
            raise self._too_large(steps, size, "this process may use") from None
        self.positions[:] = frame.starts
        return frame

    def places(self, output: Terminal, ticks: Counts, steps: int) -> Counts:
        """Find an output's latest values at some ticks, in a frame of so many from tick 0 on."""
        before = itertools.takewhile(lambda other: other != output, self.signals)
        start = sum(self._rows(other, 0, steps) * self._memory.size(other) for other in before)
        rows, size = (
            ticks // (self.signals[output].period * self._decimation),
            self._memory.size(output),
        )
        return start + rows[:, None] * size + np.arange(size)

    def _rows(self, output: Terminal, first: int, steps: int) -> int:
        return len(kept_ticks(first, steps, self.signals[output].period * self._decimation))

    def recording(
        self, frame: SignalBuffer, output: Terminal, first: int, steps: int
    ) -> NDArray[Any]:
        """Return what a frame holds of an output after so many ticks."""
        rows = self._rows(output, first, steps)
        return as_signal(frame.parts[output][:rows], self.signals[output], rows)

    def _too_large(self, steps: int, size: int, room: str) -> InputError:
        widest = max(self.signals, key=lambda output: self.signals[output].size)
        return refuse(
            "record",
            f"{steps:,} samples need {size / 1e9:,.1f} GB, more than {room}. The widest "
            f"signal is {widest}. Name fewer signals with record= (--record), or keep every nth "
            "sample with decimation=n (--decimation).",
        )
