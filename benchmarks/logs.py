"""Reading clean CSV files, beside pandas, which is told what it needs to know."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import blockident as bi
from benchmarks.timing import best_in_turns, header, row


def main() -> None:
    header("Rows of three columns", "`read_log`, ms", "pandas, ms", "Ratio")
    random = np.random.default_rng(0)
    for rows, is_stamped in (10_000, False), (1_000_000, False), (1_000_000, True):
        time = pd.date_range("2024", periods=rows, freq="s") if is_stamped else np.arange(rows) / 8
        table = pd.DataFrame(
            {"time": time, "u": random.normal(size=rows), "y": random.normal(size=rows)}
        )
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(path := Path(folder, "log.csv"), index=False, float_format="%.6f")
            peer = partial(pd.read_csv, path, parse_dates=["time"] if is_stamped else False)
            ours, theirs = best_in_turns(partial(bi.read_log, path), peer, rounds=5)
        title = f"{rows:,}" + ", with timestamps" * is_stamped
        row(title, f"{1e3 * ours:.0f}", f"{1e3 * theirs:.0f}", f"{ours / theirs:.1f}")
