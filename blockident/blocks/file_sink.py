"""Streaming a signal to disk."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blockident.blocks.block import Drain
from blockident.blocks.kernels import Counts, Matrix, Vector, copy, kernel
from blockident.blocks.ports import Input, Signals
from blockident.data.files import check_destination
from blockident.data.tables import csv_header, csv_rows
from blockident.errors import refuse


class Held(NamedTuple):
    rows: Matrix  # [t, u] since the last flush
    used: Counts
    written: Counts  # bytes, so that a resumed run goes on from the right place
    placed: Counts  # whether the file has its own name yet


class ToFile(Drain):
    """Writes the time and u to a CSV file as the run goes, so that no memory fills up.

    The file takes its name when the first run or frame ends, and later frames add whole rows.
    It replaces an earlier file of the same columns, and no other.
    """

    path: Path
    """Ending in .csv. In a diagram file, it is relative to that file."""

    u = Input(kind=None)

    def check(self, inputs: Signals) -> None:
        check_destination(self.path, [".csv"])

    def memory(self, signals: Signals) -> dict[str, Any]:
        header = self._header(signals)
        if self.path.is_file():
            with self.path.open("rb") as file:
                if file.read(len(header)) != header:
                    raise refuse("path", f"{self.path} holds something else. Choose another name.")
        return {
            "held": Held(np.zeros((self.capacity, 1 + signals["u"].size)), *np.zeros((3, 1), int))
        }

    def _header(self, signals: Signals) -> bytes:
        return csv_header(["time", *signals["u"].channels()])

    def flush(self, held: Held, signals: Signals, finished: bool) -> None:
        path = self.path if held.placed[0] else self.path.with_name(f".{self.path.name}.part")
        try:
            with path.open("r+b" if held.written[0] else "wb") as file:
                if os.path.getsize(path) < held.written[0]:
                    raise refuse(str(path), "has lost rows since this run wrote them.")
                file.seek(held.written[0])
                file.write(b"" if held.written[0] else self._header(signals))
                file.write(csv_rows(list(held.rows[: held.used[0]].T)))
                held.rows[: held.used[0]], held.used[0], held.written[0] = 0.0, 0, file.truncate()
            if finished and not held.placed[0]:
                path.replace(self.path)
                held.placed[0] = 1
        except OSError as error:
            raise refuse(str(self.path), f"cannot be written: {error.strerror}.") from None

    @kernel
    def collect(t: float, u: Vector, held: Held) -> None:
        held.rows[held.used[0], 0] = t
        copy(u, held.rows[held.used[0], 1:])
        held.used[0] += 1
