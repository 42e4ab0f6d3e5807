"""Many samples of several signals in one array, each signal's rows together."""

from collections.abc import Mapping

import numpy as np

from blockident.blocks.parameters import Floats
from blockident.diagrams.wires import Terminal
from blockident.engine.memory import Memory


class Sheet:
    """For each [cell, start, stride] in `table`, the cell's row k is values[start + k * stride]."""

    def __init__(self, memory: Memory, rows: Mapping[Terminal, int]) -> None:
        self.values = np.empty(sum(count * memory.size(t) for t, count in rows.items()))
        self.parts: dict[Terminal, Floats] = {}
        tables, start = [np.zeros((0, 3), dtype=int)], 0
        for terminal, count in rows.items():
            size, channels = memory.size(terminal), np.arange(memory.size(terminal))[:, None]
            self.parts[terminal] = self.values[start : start + count * size].reshape(count, size)
            tables.append([memory.places[terminal].start, start, size] + channels * [1, 1, 0])
            start += count * size
        self.table = np.concatenate(tables).astype(np.uint64)
