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
LINES_SAMPLED = 60  # at the start, and as many again from all over the file
MAX_LINE_BYTES = 100_000
# What pandas would not notice in a column of text, or anywhere, as the case may be.
IN_TEXT, ANYWHERE = [b"#", b"%", b"//", b'"'], b"\0"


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
    head = [data.readline() for _ in range(LINES_SAMPLED)]
    later = range(data.tell(), len(data), len(data) // LINES_SAMPLED)
    starts = [data.rfind(b"\n", 0, min(place, len(data) - 1)) + 1 for place in [*later, len(data)]]
    spread = [data[start : start + MAX_LINE_BYTES].partition(b"\n")[0] for start in starts]
    lines = [line.decode("utf-8-sig").rstrip("\r\n") for line in head + spread]
    filled = [i for i, line in enumerate(lines) if HAS_CONTENT.search(line)]
    if any("\r" in line or line.count('"') % 2 for line in lines) or data.find(ANYWHERE, 0) >= 0:
        return None
    dialect, layout, width = find_layout([lines[i] for i in filled], separator, decimal, header)
    if (first := filled[layout.start]) > LINES_SAMPLED // 2 or layout.is_footer(lines[-1]):
        return None
    table = pd.read_csv(
        path, header=None, skiprows=first, compression=None, **read_options(dialect)
    )
    if table.shape[1] != width or not _is_regular(table, dialect.split(lines[-1]), dialect):
        return None
    has_text = any(dtype.kind not in "iuf" for dtype in table.dtypes)
    if has_text and any(data.find(mark, sum(map(len, head[:first]))) >= 0 for mark in IN_TEXT):
        return None
    return as_log(table, range(first + 1, first + 1 + len(table)), dialect, layout)


def _is_regular(table: pd.DataFrame, last_row: list[str], dialect: Dialect) -> bool:
    """Whether the columns that end in a number hold only numbers, and no row lacks them all."""
    numeric = [j for j, cell in enumerate(last_row[: table.shape[1]]) if dialect.is_number(cell)]
    if not numeric or any(table.dtypes.iloc[j].kind not in "iuf" for j in numeric):
        return False
    if dialect.separator == SPACES:  # where a row that is too short cannot be told from a gap
        return not table.isna().any(axis=None)
    return (
        not table.iloc[:, numeric[0]].hasnans or not table.iloc[:, numeric].isna().all(axis=1).any()
    )
