"""Measured logs, from delimited text."""

import csv
import io
import itertools
import re
import string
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
MOST_FOOTER_LINES = 10
LINES_STUDIED = 500  # from the top, and as many again from all over the file
CHARACTERS_STUDIED = 200_000

Decimal = Literal[".", ","]
Column = int | str

_HAS_CONTENT = re.compile(r'[^\s,;|"\x1a]|^""$')  # "" is how one empty cell is written


class Hints(NamedTuple):
    """What the user knows of a file. None means that it is to be found out."""

    separator: str | None = None
    decimal: Decimal | None = None
    header: bool | None = None


class Log(NamedTuple):
    table: pd.DataFrame
    lines: Sequence[int]  # the line of the file that each row came from, from 1
    dialect: Dialect


def read_log(
    path: PathLike,
    *,
    separator: str | None = None,
    decimal: Decimal | None = None,
    header: bool | None = None,
) -> pd.DataFrame:
    """The rows of a delimited text file, with NaN for missing samples.

    The separator, the decimal mark and whether there is a header are found from the contents,
    unless given. Columns without a name go by their number, from 1.
    """
    return _read(path, Hints(separator, decimal, header)).table


def read_columns(
    path: PathLike, columns: Column | tuple[Column, ...] | None, hints: Hints
) -> tuple[NDArray[np.float64], tuple[str, ...] | None]:
    """Some columns as an array, with their names. One column that is not in a list is 1-D."""
    log = _read(path, hints)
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


def _read(path: PathLike, hints: Hints) -> Log:
    if hints.separator not in (None, *string.punctuation.replace('"', ""), " ", "\t"):
        raise refuse("separator", f"must be one mark, such as ';'; got {shown(hints.separator)}.")
    if hints.decimal not in (None, ".", ","):
        raise refuse("decimal", f"must be '.' or ','; got {shown(hints.decimal)}.")
    lines = io.StringIO(read_text(path, MOST_BYTES, "CSV"), newline=None).readlines()
    try:
        return _parse(lines, hints)
    except InputError as error:
        raise InputError(*error.within(str(path), ": ")) from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise refuse(str(path), f"is not delimited text ({str(error).strip()}).") from None


def _parse(lines: list[str], hints: Hints) -> Log:
    filled = [i for i, line in enumerate(lines) if _HAS_CONTENT.search(line)]
    longest = max((len(lines[i]) for i in filled), default=1)
    studied = max(20, min(LINES_STUDIED, CHARACTERS_STUDIED // longest))
    spread = filled[studied :: len(filled) // studied + 1]
    sample = [lines[i].rstrip("\n") for i in filled[:studied] + spread]
    plain = [line for line in sample if not COMMENT.match(line)]
    dialect = detect(plain, hints.separator, hints.decimal)
    layout = Layout(sample, dialect, hints.header)
    if (width := max(layout.width, len(layout.names))) > MOST_COLUMNS:
        problem = f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}."
        raise refuse("", f"{problem} Save it with one row per sample.")
    rows = [i for i in filled[layout.start :] if not COMMENT.match(lines[i])]
    last = itertools.takewhile(lambda i: layout.is_footer(lines[i]), reversed(rows))
    if (footer := len(list(itertools.islice(last, MOST_FOOTER_LINES + 1)))) <= MOST_FOOTER_LINES:
        rows = rows[: len(rows) - footer]
    _check_rows(lines, rows, dialect, width)
    table = _table([lines[i] for i in rows], dialect, width)
    if len(table) != len(rows):
        number = next((i + 1 for i in rows if lines[i].count('"') % 2), rows[0] + 1)
        raise refuse(f"line {number}", "a quotation mark is not closed. Keep each row on one line.")
    return Log(_named(table, layout.names), [i + 1 for i in rows], dialect)


def _check_rows(lines: list[str], rows: list[int], dialect: Dialect, width: int) -> None:
    """Refuse what would put samples in the wrong column, or at the wrong time."""
    cure = "Mend it, and write NaN for a missing value."
    aligned = dialect.separator == SPACES  # where an empty cell leaves no trace
    for i in rows:
        line = lines[i]
        if len(line.split()) != width if aligned else line.count(dialect.separator) >= width:
            cells = dialect.split(line)
            cut_short = i == rows[-1]  # the logger stopped mid-line
            if any(cells[width:]) or (aligned and len(cells) < width and not cut_short):
                problem = f"has {counted(len(cells), 'cell')} where the others have {width}"
                raise refuse(f"line {i + 1}", f"{problem}: {shown(line.strip())}. {cure}")
    if width == 1:
        blank = [i + 1 for i, j in itertools.pairwise(rows) if j > i + 1 and lines[i + 1].isspace()]
        if 0 < len(blank) < len(rows) - 1:  # and not merely double-spaced
            raise refuse(f"line {blank[0] + 1}", f"is empty, and may be a lost sample. {cure}")


def _table(lines: list[str], dialect: Dialect, width: int) -> pd.DataFrame:
    header = dialect.separator.join(map(str, range(width))) + "\n"
    table = pd.read_csv(
        io.BytesIO("".join([header, *lines]).encode()),
        sep=r"\s+" if dialect.separator == SPACES else dialect.separator,
        decimal=dialect.decimal,
        usecols=range(width),
        index_col=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        # pandas gave up on the column, perhaps only for a word like ERR or a thousands mark.
        cells = table[name].fillna("").astype(str).str.strip()
        if not any(map(dialect.is_text, cells)):
            table[name] = np.fromiter(map(dialect.value, cells), float)
    return table


def _named(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """With its header, and without the empty columns that trailing separators make."""
    names = names + [""] * (table.shape[1] - len(names))
    while names and not names[-1] and table.iloc[:, len(names) - 1].isna().all():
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
        problem = f"{shown(cell)} is not a number. Choose columns of numbers, or mend the cell."
        raise refuse(f"line {log.lines[row]}, column {shown(column.name)}", problem)
    return column.to_numpy(dtype=float)
