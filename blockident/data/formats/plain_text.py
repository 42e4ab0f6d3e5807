"""A long text log that is nothing but a header and rows, which pandas can read as it stands."""

import mmap
import warnings
from pathlib import Path

import pandas as pd

from blockident.data.columns import Log
from blockident.data.dialect import SPACES, Dialect
from blockident.data.formats.text import HAS_CONTENT, as_log, find_layout, read_options
from blockident.errors import InputError

MIN_BYTES = 100_000
HEAD_LINES, SPREAD_LINES = 60, 60  # that are sampled at the start, and from all over the file
MAX_LINE_BYTES = 100_000
COMMENT_AND_QUOTE_MARKS = [b"#", b"%", b"//", b'"']  # which would pass unnoticed in a text column


def read_plain(
    path: Path, separator: str | None, decimal: str | None, header: bool | None
) -> Log | None:
    """Read such a log, or return None if anything calls for a look at every line."""
    if path.stat().st_size < MIN_BYTES:
        return None
    try:
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning),
        ):
            return _read(path, data, separator, decimal, header)
    except (InputError, ValueError, OSError, pd.errors.DtypeWarning):
        return None


def _read(
    path: Path, data: mmap.mmap, separator: str | None, decimal: str | None, header: bool | None
) -> Log | None:
    head = [data.readline() for _ in range(HEAD_LINES)]
    later = range(data.tell(), len(data), len(data) // SPREAD_LINES)
    starts = [data.rfind(b"\n", 0, min(place, len(data) - 1)) + 1 for place in [*later, len(data)]]
    spread = [data[start : start + MAX_LINE_BYTES].partition(b"\n")[0] for start in starts]
    lines = [line.decode("utf-8-sig").rstrip("\r\n") for line in head + spread]
    filled = [i for i, line in enumerate(lines) if HAS_CONTENT.search(line)]
    if any("\r" in line or line.count('"') % 2 for line in lines) or data.find(b"\0", 0) >= 0:
        return None
    dialect, layout, width = find_layout([lines[i] for i in filled], separator, decimal, header)
    if (first := filled[layout.start]) > HEAD_LINES // 2 or layout.is_footer(lines[-1]):
        return None
    table = pd.read_csv(
        path, header=None, skiprows=first, compression=None, **read_options(dialect)
    )
    if table.shape[1] != width or not _is_regular(table, lines[HEAD_LINES:], dialect):
        return None
    has_text, start = (
        any(dtype.kind not in "iuf" for dtype in table.dtypes),
        sum(map(len, head[:first])),
    )
    if has_text and any(data.find(mark, start) >= 0 for mark in COMMENT_AND_QUOTE_MARKS):
        return None
    return as_log(table, range(first + 1, first + 1 + len(table)), dialect, layout)


def _is_regular(table: pd.DataFrame, sample: list[str], dialect: Dialect) -> bool:
    """Whether every row has a number, and the only text is in columns that always hold some."""
    rows = [dialect.split(line) for line in sample]
    is_numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
    for j in (j for j, numeric in enumerate(is_numeric) if not numeric):
        if not all(j < len(row) and dialect.is_text(row[j]) for row in rows):
            return False
    missing = table.isna().to_numpy()
    if dialect.separator == SPACES and missing.any():  # where a short row looks like a gap
        return False
    return not missing[:, is_numeric].all(axis=1).any()
