"""The rows that Python prepares for the compiled loop: noise, stored data and inputs."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from blockident.blocks.block import Feed
from blockident.blocks.boundary import Inport
from blockident.blocks.parameters import Floats
from blockident.diagrams.wires import Terminal
from blockident.engine.memory import Memory
from blockident.engine.sheets import Sheet

PAGE_TICKS = 4096
PAGE_CELLS = 1 << 20


def random_stream(seed: int, name: str) -> np.random.Generator:
    """A stream that depends on nothing else, so adding a block changes no other's noise."""
    key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=[key])))


class Tape:
    """A page of `length` ticks from `start` on, a row of the sheet each."""

    def __init__(self, memory: Memory, seed: int, page: int | None) -> None:
        plan = memory.plan
        self.feeds, self._periods = plan.blocks_of(Feed), plan.periods
        filled = [Terminal(name, "fed") for name in self.feeds]
        terminals = filled + [Terminal(name, "y") for name in plan.blocks_of(Inport)]
        width = sum(map(memory.size, terminals))
        self.length = page or min(PAGE_TICKS, PAGE_CELLS // (width + 1) + 1)
        self.sheet = Sheet(memory, dict.fromkeys(terminals, self.length))
        self.feeds_only = self.sheet.table[: sum(map(memory.size, filled))]
        self._columns = {terminal.block: part for terminal, part in self.sheet.parts.items()}
        self.rewind(seed)

    def rewind(self, seed: int) -> None:
        self._streams = {
            n: random_stream(seed, feed.stream_name() or n) for n, feed in self.feeds.items()
        }
        self.start = self.end = 0
        self._states = self._stream_states()

    def _stream_states(self) -> dict[str, Any]:
        return {name: stream.bit_generator.state for name, stream in self._streams.items()}

    def turn(self) -> None:
        """Have the feeds fill the next page, each at its own ticks."""
        self.start, self.end, self._states = self.end, self.end + self.length, self._stream_states()
        for name, feed in self.feeds.items():
            period = self._periods[name]
            rows = self._columns[name][-self.start % period :: period]
            if not len(rows):
                continue
            values = feed.fill(-(-self.start // period), len(rows), self._streams[name])
            if len(values):
                rows[: len(values)] = values.reshape(len(values), -1)

    def write(self, tick: int, count: int, frames: Mapping[str, Floats]) -> None:
        for name, frame in frames.items():
            self._columns[name][tick - self.start :][:count] = frame.reshape(count, -1)

    def position(self) -> dict[str, Any]:
        """As JSON values: what `seek` needs to fill this page again."""
        streams = {name: state["state"]["state"].tolist() for name, state in self._states.items()}
        return {"start": self.start, "streams": streams}

    def seek(self, position: Mapping[str, Any]) -> None:
        for name, stream in self._streams.items():
            words = np.array(position["streams"][name], dtype=np.uint64)
            stream.bit_generator.state = {**self._states[name], "state": {"state": words}}
        self.end = position["start"]
        self.turn()
