"""Delimited text, such as CSV."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from blockident.data.columns import Log, check_width
from blockident.data.dialect import SPACES, Dialect, detect
from blockident.data.files import read_text
from blockident.data.formats.text_layout import COMMENT, TextLayout
from blockident.data.time import stated_intervals
from blockident.errors import counted, refuse, shown

MAX_FOOTER_LINES = 10
LINES_SAMPLED = 500
CHARACTERS_SAMPLED = 200_000

HAS_CONTENT = re.compile(r'[^\s,;|"\x1a]|^""$')  # "" is how one empty cell is written


def read_delimited(
    path: Path, max_bytes: int, separator: str | None, decimal: str | None, header: bool | None
) -> Log:
    # str.splitlines would also split at form feeds, and StringIO takes four bytes a character.
    encoded = io.BytesIO(read_text(path, max_bytes, "CSV, XLSX, MAT or NPZ").encode())
    with io.TextIOWrapper(encoded, "utf-8") as file:  # closing it frees the bytes
        lines = file.readlines()
    return parse(lines, separator, decimal, header)


def parse(lines: list[str], separator: str | None, decimal: str | None, header: bool | None) -> Log:
    """Read the table in these lines. The list is emptied, to free its memory."""
    try:
        return _parse(lines, separator, decimal, header)
    except (csv.Error, pd.errors.ParserError) as error:
        raise refuse("", f"is not delimited text ({str(error).strip()}).") from None


def _parse(
    lines: list[str], separator: str | None, decimal: str | None, header: bool | None
) -> Log:
    filled = [i for i, line in enumerate(lines) if HAS_CONTENT.search(line)]
    dialect, layout, width = find_layout(_sample(lines, filled), separator, decimal, header)
    rows = [i for i in filled[layout.start :] if not COMMENT.match(lines[i])]
    rows = rows[: len(rows) - _footer_length(lines, rows, layout)]
    _check_rows(lines, rows, dialect, width)
    unclosed = next((i for i in rows if lines[i].count('"') % 2), rows[0] if rows else 0)
    text = io.BytesIO()
    text.write((dialect.separator.join(map(str, range(width))) + "\n").encode())
    text.writelines(lines[i].encode() for i in rows)
    row_numbers = np.array(rows) + 1
    for held in lines, rows, filled:  # they take as much memory as pandas is about to
        held.clear()
    table = _table(text, dialect, width)
    if len(table) != len(row_numbers):
        problem = "a quotation mark is not closed. Keep each row on one line."
        raise refuse(f"line {unclosed + 1}", problem)
    return as_log(table, row_numbers, dialect, layout)


def find_layout(
    sample: list[str], separator: str | None, decimal: str | None, header: bool | None
) -> tuple[Dialect, TextLayout, int]:
    """Find the dialect, the layout and the number of columns, from a sample of the lines."""
    dialect = detect([line for line in sample if not COMMENT.match(line)], separator, decimal)
    layout = TextLayout(sample, dialect, header)
    check_width(width := max(layout.width, len(layout.header.names)))
    return dialect, layout, width


def as_log(table: pd.DataFrame, row_numbers: Any, dialect: Dialect, layout: TextLayout) -> Log:
    return Log(
        _named(table, layout.header.names),
        row_numbers,
        "line",
        dialect,
        layout.header.units,
        other_names=layout.header.others,
        intervals=tuple(dict.fromkeys(stated_intervals.in_lines(layout.remarks(), dialect))),
    )


def _sample(lines: list[str], filled: list[int]) -> list[str]:
    """A sample of the lines: the first ones, and as many again from all over the file."""
    longest = max((len(lines[i]) for i in filled), default=1)
    count = max(20, min(LINES_SAMPLED, CHARACTERS_SAMPLED // longest))
    spread = filled[count :: len(filled) // count + 1]
    return [lines[i].rstrip("\n") for i in filled[:count] + spread]


def _footer_length(lines: list[str], rows: list[int], layout: TextLayout) -> int:
    """The number of closing rows of totals or words. Too many to be a footer count as data."""
    last = reversed(rows[-MAX_FOOTER_LINES - 1 :])
    length = len(list(itertools.takewhile(lambda i: layout.is_footer(lines[i]), last)))
    return length if length <= MAX_FOOTER_LINES else 0


def _check_rows(lines: list[str], rows: list[int], dialect: Dialect, width: int) -> None:
    """Refuse what would put samples in the wrong column, or at the wrong time."""
    cure = "Mend it, and write NaN for a missing value."
    aligned = dialect.separator == SPACES  # where an empty cell leaves no trace
    for i in rows:
        line = lines[i]
        suspect = len(line.split()) != width if aligned else line.count(dialect.separator) >= width
        if suspect:
            cells = dialect.split(line)
            cut_short = i == rows[-1]  # the logger stopped mid-line
            if any(cells[width:]) or (aligned and len(cells) < width and not cut_short):
                problem = f"has {counted(len(cells), 'cell')} where the others have {width}"
                raise refuse(f"line {i + 1}", f"{problem}: {shown(line.strip())}. {cure}")
    if width == 1:
        blank = [i + 1 for i, j in itertools.pairwise(rows) if j > i + 1 and lines[i + 1].isspace()]
        if 0 < len(blank) < len(rows) - 1:  # and not merely double-spaced
            raise refuse(f"line {blank[0] + 1}", f"is empty, and may be a lost sample. {cure}")


def _table(text: io.BytesIO, dialect: Dialect, width: int) -> pd.DataFrame:
    text.seek(0)
    options: dict[str, Any] = read_options(dialect) | {"usecols": range(width), "low_memory": False}
    return cast(pd.DataFrame, pd.read_csv(text, **options))


def read_options(dialect: Dialect) -> dict[str, Any]:
    return {
        "sep": r"\s+" if dialect.separator == SPACES else dialect.separator,
        "decimal": dialect.decimal,
        "index_col": False,
        "skipinitialspace": True,
        "skip_blank_lines": False,
    }


def _named(table: pd.DataFrame, header: Sequence[str]) -> pd.DataFrame:
    """Name the columns, and drop the empty ones that trailing separators make."""
    names = [*header, *[""] * (table.shape[1] - len(header))]
    while names and not names[-1] and table.iloc[:, len(names) - 1].isna().all():
        names.pop()
    labels = [name or number for number, name in enumerate(names, 1)]
    return table.iloc[:, : len(names)].set_axis(labels, axis=1)
