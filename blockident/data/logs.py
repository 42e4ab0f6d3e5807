"""Measured logs, from delimited text."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blockident.data.dialect import SPACES, Dialect, detect
from blockident.data.files import PathLike, read_text
from blockident.data.preamble import COMMENT, Layout
from blockident.errors import InputError, counted, refuse, shown, unknown

MOST_BYTES = 4_000_000_000
MOST_COLUMNS = 10_000
LINES_STUDIED = 500  # from the top, and as many again from all over the file
CHARACTERS_STUDIED = 200_000

Decimal = Literal[".", ","]
Column = int | str

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|min|max|std)\W*$", re.IGNORECASE)
_HAS_CONTENT = re.compile(r"[^\s,;|\"\x1a]")


class Log(NamedTuple):
    table: pd.DataFrame
    lines: Sequence[int]  # the line of the file that each row came from, from 1
    dialect: Dialect


def read_log(
    path: PathLike, *, separator: str | None = None, decimal: Decimal | None = None
) -> pd.DataFrame:
    """The rows of a delimited text file, with NaN for missing samples.

    The separator, the decimal mark and the header are found from the contents, unless given.
    Columns without a name go by their number, from 1.
    """
    return _read(path, separator, decimal).table


def read_columns(
    path: PathLike,
    columns: Column | tuple[Column, ...] | None,
    separator: str | None,
    decimal: Decimal | None,
) -> tuple[NDArray[np.float64], tuple[str, ...] | None]:
    """Some columns as an array, with their names. One column that is not in a list is 1-D."""
    log = _read(path, separator, decimal)
    names = list(log.table.columns)
    if columns is None:
        columns = tuple(range(1, len(names) + 1)) if len(names) > 1 else 1
    try:
        chosen = [_find(names, c) for c in (columns if isinstance(columns, tuple) else [columns])]
        values = np.column_stack([_numbers(log, index) for index in chosen])
    except InputError as error:
        raise InputError(*error.within(str(path), ": ")) from None
    labels = tuple(names[i] for i in chosen if isinstance(names[i], str))
    named = len(set(labels)) == len(chosen)
    return values if isinstance(columns, tuple) else values[:, 0], labels if named else None


def _read(path: PathLike, separator: str | None, decimal: Decimal | None) -> Log:
    if decimal not in (None, ".", ",") or (separator is not None and len(separator) != 1):
        rule = "separator must be one character, and decimal '.' or ','"
        raise refuse("", f"{rule}; got {shown(separator)} and {shown(decimal)}.")
    lines = io.StringIO(read_text(path, MOST_BYTES), newline=None).readlines()
    try:
        return _parse(lines, separator, decimal)
    except InputError as error:
        raise InputError(*error.within(str(path), ": ")) from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise refuse(str(path), f"is not delimited text ({str(error).strip()}).") from None


def _parse(lines: list[str], separator: str | None, decimal: Decimal | None) -> Log:
    filled = [i for i, line in enumerate(lines) if _HAS_CONTENT.search(line)]
    longest = max((len(lines[i]) for i in filled), default=1)
    studied = max(20, min(LINES_STUDIED, CHARACTERS_STUDIED // longest))
    spread = filled[studied :: len(filled) // studied + 1]
    sample = [lines[i].rstrip("\n") for i in filled[:studied] + spread]
    dialect = detect([line for line in sample if not COMMENT.match(line)], separator, decimal)
    layout = Layout(sample, dialect)
    rows = [i for i in filled[layout.start :] if not COMMENT.match(lines[i])]
    while len(rows) > 1 and _is_footer(dialect.split(lines[rows[-1]]), dialect):
        rows.pop()
    if (width := max(layout.width, len(layout.names))) > MOST_COLUMNS:
        problem = f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}."
        raise refuse("", f"{problem} Save it with one row per sample.")
    table = _table([lines[i] for i in rows], dialect, width)
    if len(table) != len(rows):
        number = next((i + 1 for i in rows if lines[i].count('"') % 2), rows[0] + 1)
        raise refuse(f"line {number}", "a quotation mark is not closed. Keep each row on one line.")
    log = Log(table, [i + 1 for i in rows], dialect)
    _check_widths(log, lines, width)
    return log._replace(table=_named(table, layout.names))


def _is_footer(cells: list[str], dialect: Dialect) -> bool:
    if _TOTAL.match(next(filter(None, cells), "")):
        return True
    return any(map(dialect.is_text, cells)) and not any(map(dialect.is_number, cells))


def _table(lines: list[str], dialect: Dialect, width: int) -> pd.DataFrame:
    """Every cell, with a spare column that shows up rows that are too long."""
    header = dialect.separator.join(map(str, range(width + 1))) + "\n"
    table = pd.read_csv(
        io.BytesIO("".join([header, *lines]).encode()),
        sep=r"\s+" if dialect.separator == SPACES else dialect.separator,
        decimal=dialect.decimal,
        usecols=range(width + 1),
        index_col=False,
        skipinitialspace=True,
        low_memory=False,
    )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        # pandas gave up on the column, perhaps only for a word like ERR or a thousands mark.
        cells = table[name].fillna("").astype(str).str.strip()
        if not any(map(dialect.is_text, cells)):
            table[name] = np.fromiter(map(dialect.value, cells), float)
    return table


def _check_widths(log: Log, lines: list[str], width: int) -> None:
    """Refuse rows whose cells may have slipped into the wrong columns."""
    suspect = log.table.iloc[:, width].notna().to_numpy()
    if log.dialect.separator == SPACES:  # where an empty cell leaves no trace
        suspect = suspect | log.table.iloc[:, width - 1].isna().to_numpy()
    for row in np.flatnonzero(suspect).tolist():
        line = lines[log.lines[row] - 1].strip("\n")
        cells = len(log.dialect.split(line))
        cut_short = row == len(suspect) - 1  # the logger stopped mid-line
        if cells > width or (cells < width and not cut_short):
            problem = f"has {counted(cells, 'cell')} where the others have {width}: {shown(line)}."
            cure = "Mend it, and write NaN for a missing value."
            raise refuse(f"line {log.lines[row]}", f"{problem} {cure}")


def _named(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """With its header, and without the empty columns that trailing separators make."""
    names = names + [""] * (table.shape[1] - len(names))
    while not names[-1] and table.iloc[:, len(names) - 1].isna().all():
        names.pop()
    labels = [name or number for number, name in enumerate(names, 1)]
    return table.iloc[:, : len(names)].set_axis(labels, axis=1)


def _find(names: Sequence[Column], column: Column) -> int:
    if isinstance(column, int):
        if column > len(names):
            problem = f"no column {column}, as there are only {len(names)}."
            raise refuse("", f"{problem} They count from 1.")
        return column - 1
    matches = [i for i, name in enumerate(names) if name == column]
    matches = matches or [i for i, name in enumerate(names) if _plain(name) == _plain(column)]
    if len(matches) > 1:
        numbers = " and ".join(str(i + 1) for i in matches)
        raise refuse("", f"columns {numbers} are all named {shown(column)}. Give the number.")
    if not matches:
        raise unknown("", "column", column, map(str, names))
    return matches[0]


def _plain(name: Column) -> str:
    return "".join(str(name).casefold().split())


def _numbers(log: Log, index: int) -> NDArray[np.float64]:
    column = log.table.iloc[:, index]
    if not pd.api.types.is_numeric_dtype(column):
        cells = column.fillna("").astype(str).str.strip()
        row, cell = next((i, cell) for i, cell in enumerate(cells) if log.dialect.is_text(cell))
        problem = f"{shown(cell)} is not a number. Mend or empty the cell, or use other columns."
        raise refuse(f"line {log.lines[row]}, column {shown(column.name)}", problem)
    return column.to_numpy(dtype=float)
