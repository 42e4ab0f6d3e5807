"""Which signals a run keeps, and the room for them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.blocks.block import Sink
from blockident.blocks.ports import Signal
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.memory import Memory
from blockident.engine.sheets import Sheet
from blockident.errors import InputError, refuse

ALWAYS_FITS = 50_000_000  # bytes
USABLE_SHARE = 0.9  # of the free memory


def choose(plan: Plan, asked: Iterable[Terminal] | None) -> list[Terminal]:
    """What was asked for, or else all but the large outputs; and whatever feeds a sink."""
    chosen = {o for o in plan.signals if not plan.port(o).large} if asked is None else set(asked)
    for target, source in plan.sources.items():
        if isinstance(sink := plan.blocks[target.block], Sink):
            chosen.add(source)
            if sink.wants_spread() and (spread := plan.spread_of(source)):
                chosen.add(spread[0])
    return [output for output in plan.signals if output in chosen]


def kept_ticks(first: int, steps: int, decimation: int) -> range:
    """Counted from the start of the run, so that frames join up."""
    return range(first + -first % decimation, first + steps, decimation)


def typed(cells: NDArray[np.float64], signal: Signal, *rows: int) -> NDArray[Any]:
    """Engine cells as users see them: in the signal's shape, and boolean where it is."""
    values = cells.reshape((*rows, *signal.shape))
    return values != 0 if signal.kind == "boolean" else values


class Recorder:
    """Room for `rows` samples of some outputs, one for every `decimation` ticks."""

    def __init__(
        self, memory: Memory, outputs: Iterable[Terminal], rows: int, decimation: int
    ) -> None:
        self.signals: Mapping[Terminal, Signal] = {o: memory.plan.signals[o] for o in outputs}
        self.decimation = decimation
        self._check_room(rows)
        try:
            self.sheet = Sheet(memory, list(self.signals), rows)
        except MemoryError:
            raise self._too_large(rows, "this process may use") from None

    def recording(self, output: Terminal, rows: int) -> NDArray[Any]:
        return typed(self.sheet.parts[output][:rows], self.signals[output], rows)

    def _bytes(self, rows: int) -> int:
        return 8 * rows * sum(signal.size for signal in self.signals.values())

    def _check_room(self, rows: int) -> None:
        if self._bytes(rows) > ALWAYS_FITS:
            import psutil

            if self._bytes(rows) > USABLE_SHARE * (free := psutil.virtual_memory().available):
                raise self._too_large(rows, f"the {free / 1e9:,.1f} GB that is free")

    def _too_large(self, rows: int, room: str) -> InputError:
        widest = max(self.signals, key=lambda output: self.signals[output].size)
        return refuse(
            "record",
            f"{rows:,} samples need {self._bytes(rows) / 1e9:,.1f} GB, more than {room}. The "
            f"widest signal is {widest}. Name fewer signals with record= (--record), or keep "
            "every nth sample with decimation=n (--decimation).",
        )
