"""The rows that Python prepares for the compiled loop: noise, stored data and inputs."""

import hashlib
from collections.abc import Mapping

import numpy as np

from blockident.blocks.block import Feed
from blockident.blocks.boundary import Inport
from blockident.blocks.parameters import Floats
from blockident.diagrams.wires import Terminal
from blockident.engine.memory import Memory

PAGE_TICKS = 4096
PAGE_CELLS = 1 << 20


def random_stream(seed: int, name: str) -> np.random.Generator:
    """A stream that depends on nothing else, so adding a block changes no other's noise."""
    key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:16])
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=[key])))


class Tape:
    """A page of `rows`: tick k is row k % len(rows), and column c feeds memory cell `fed[c]`."""

    def __init__(self, memory: Memory, seed: int, page: int | None) -> None:
        blocks = memory.plan.blocks
        self.feeds = {name: block for name, block in blocks.items() if isinstance(block, Feed)}
        self.inports = [name for name, block in blocks.items() if isinstance(block, Inport)]
        terminals = [Terminal(name, feed.filled) for name, feed in self.feeds.items()]
        terminals += [Terminal(name, "y") for name in self.inports]
        self.fed = memory.indices(*terminals)
        width = len(self.fed)
        self.rows = np.zeros((page or min(PAGE_TICKS, PAGE_CELLS // (width + 1) + 1), width))
        ends = np.cumsum([len(memory.indices(terminal)) for terminal in terminals], dtype=int)
        names = (terminal.block for terminal in terminals)
        self.columns = dict(zip(names, np.split(self.rows, ends, axis=1), strict=False))
        self.streams = {
            name: random_stream(seed, feed.stream_name() or name)
            for name, feed in self.feeds.items()
        }
        self.filled_to = 0

    def prepare(self, tick: int) -> int:
        """Have the feeds fill the page that holds this tick. Returns the ticks left on it."""
        if tick == self.filled_to:
            for name, feed in self.feeds.items():
                values = feed.fill(tick, len(self.rows), self.streams[name])
                self.write(tick, len(values), {name: values})
            self.filled_to += len(self.rows)
        return self.filled_to - tick

    def write(self, tick: int, count: int, frames: Mapping[str, Floats]) -> None:
        row = tick % len(self.rows)
        for name, frame in frames.items():
            self.columns[name][row : row + count] = frame.reshape(count, -1)
