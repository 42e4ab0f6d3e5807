"""The rows that Python prepares for the compiled loop: noise, stored data and inputs."""

import hashlib
from collections.abc import Mapping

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
    """A page of `length` ticks: tick k is row k % length of the sheet."""

    def __init__(self, memory: Memory, seed: int, page: int | None) -> None:
        blocks = memory.plan.blocks
        self.feeds = {name: block for name, block in blocks.items() if isinstance(block, Feed)}
        terminals = [Terminal(name, feed.filled) for name, feed in self.feeds.items()]
        terminals += [Terminal(name, "y") for name, b in blocks.items() if isinstance(b, Inport)]
        width = sum(map(memory.size, terminals))
        self.length = page or min(PAGE_TICKS, PAGE_CELLS // (width + 1) + 1)
        self.sheet = Sheet(memory, terminals, self.length)
        self.columns = {terminal.block: part for terminal, part in self.sheet.parts.items()}
        self.streams = {
            name: random_stream(seed, feed.stream_name() or name)
            for name, feed in self.feeds.items()
        }
        self.filled_to = 0

    def prepare(self, tick: int) -> int:
        """Have the feeds fill the page that holds this tick. Returns the ticks left on it."""
        if tick == self.filled_to:
            for name, feed in self.feeds.items():
                values = feed.fill(tick, self.length, self.streams[name])
                self.write(tick, len(values), {name: values})
            self.filled_to += self.length
        return self.filled_to - tick

    def write(self, tick: int, count: int, frames: Mapping[str, Floats]) -> None:
        row = tick % self.length
        for name, frame in frames.items():
            self.columns[name][row : row + count] = frame.reshape(count, -1)
