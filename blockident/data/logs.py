"""Measured logs, from files of any kind."""

import string
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from blockident.data import arrays, delimited, sheets
from blockident.data.columns import Log
from blockident.data.files import PathLike, read_text, reading
from blockident.data.stamps import looks_stamped, read_stamps
from blockident.data.tables import read_npz
from blockident.errors import InputError, refuse, shown

MOST_BYTES = 4_000_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

Decimal = Literal[".", ","]


class Hints(NamedTuple):
    """What the user knows of a file. None means that it is to be found out."""

    separator: str | None = None
    decimal: Decimal | None = None
    header: bool | None = None
    sheet: int | str | None = None
    dayfirst: bool | None = None


def read_log(
    path: PathLike,
    *,
    separator: str | None = None,
    decimal: Decimal | None = None,
    header: bool | None = None,
    sheet: int | str | None = None,
    dayfirst: bool | None = None,
) -> pd.DataFrame:
    """The rows of a text, spreadsheet, MAT or NumPy file, with NaN for missing samples.

    The separator, the decimal mark, whether there is a header, the sheet and the order of day and
    month are found from the contents, unless given. Columns without a name go by their number,
    from 1. Timestamps become datetimes, and times of day the time since the first midnight.
    """
    log = open_log(path, Hints(separator, decimal, header, sheet, dayfirst))
    for index in range(len(log.names)):
        if looks_stamped(log, index):
            try:
                stamps = read_stamps(log, index, dayfirst)
            except InputError:
                continue  # like any column with text in it, it is refused only when it is used
            if stamps.doubt:
                raise InputError(*stamps.doubt.within(str(path), ": "))
            log.table.isetitem(index, stamps.times.array)
    return log.table


def open_log(path: PathLike, hints: Hints) -> Log:
    if hints.separator not in (None, *string.punctuation.replace('"', ""), " ", "\t"):
        raise refuse("separator", f"must be one mark, such as ';'; got {shown(hints.separator)}.")
    if hints.decimal not in (None, ".", ","):
        raise refuse("decimal", f"must be '.' or ','; got {shown(hints.decimal)}.")
    if hints.dayfirst not in (None, True, False):
        raise refuse("dayfirst", f"must be True or False; got {shown(hints.dayfirst)}.")
    with reading(path, MOST_BYTES) as file:
        if _is_workbook(file):
            return _of_sheet(file, hints)
        if hints.sheet is not None:
            raise refuse(str(path), "this is not a spreadsheet. Leave sheet out.")
        suffix = file.suffix.lower()
        if suffix in (".mat", ".npy"):
            read = arrays.read_mat if suffix == ".mat" else arrays.read_npy
            with naming(str(path)):
                return arrays.as_log(read(file))
    if suffix == ".npz":
        variables = read_npz(path)
        with naming(str(path)):
            return arrays.as_log(variables)
    lines = delimited.split_lines(read_text(path, MOST_BYTES, "CSV, XLSX, MAT or NPZ"))
    with naming(str(path)):
        return delimited.parse(lines, hints.separator, hints.decimal, hints.header)


def _is_workbook(path: Path) -> bool:
    """Many loggers write plain text and call it .xls, so that a spreadsheet opens it."""
    with path.open("rb") as file:
        return path.suffix.lower() in WORKBOOKS and file.read(2) in (b"PK", b"\xd0\xcf")


def _of_sheet(path: Path, hints: Hints) -> Log:
    with naming(str(path)):
        name, lines = sheets.sheet_lines(path, hints.sheet, hints.decimal or ".")
    with naming(f"{path}, sheet {shown(name)}"):
        log = delimited.parse(lines, sheets.SEPARATOR, hints.decimal, hints.header)
    return replace(log, counted_in=f"sheet {shown(name)}, row")


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put the name of a file in front of its faults."""
    try:
        yield
    except InputError as error:
        raise InputError(*error.within(source, ": ")) from None
