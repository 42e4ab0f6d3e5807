"""Many samples of several signals in one array, each signal's rows together."""

from collections.abc import Sequence

import numpy as np

from blockident.blocks.parameters import Floats
from blockident.diagrams.wires import Terminal
from blockident.engine.memory import Memory


class Sheet:
    """Row k of memory cell `cells[c]` is `values[starts[c] + k * strides[c]]`."""

    def __init__(self, memory: Memory, terminals: Sequence[Terminal], rows: int) -> None:
        sizes = np.array([memory.size(terminal) for terminal in terminals], dtype=np.int64)
        firsts = np.cumsum(sizes) - sizes
        values = np.empty(rows * sizes.sum())
        self.parts: dict[Terminal, Floats] = {
            terminal: values[rows * first : rows * (first + size)].reshape(rows, size)
            for terminal, first, size in zip(terminals, firsts, sizes, strict=True)
        }
        starts = np.repeat((rows - 1) * firsts, sizes) + np.arange(sizes.sum())
        strides = np.repeat(sizes, sizes).astype(np.uint64)
        self.arguments = values, memory.indices(*terminals), starts.astype(np.uint64), strides
