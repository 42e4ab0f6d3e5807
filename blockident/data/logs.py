"""Measured logs, from files of any kind."""

import csv
import io
import string
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import pandas as pd

from blockident.data import delimited
from blockident.data.columns import Log
from blockident.data.files import PathLike, read_text
from blockident.data.stamps import looks_stamped, read_stamps
from blockident.errors import InputError, refuse, shown

MOST_BYTES = 4_000_000_000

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
    lines = io.StringIO(read_text(path, MOST_BYTES, "CSV"), newline=None).readlines()
    with naming(str(path)):
        try:
            return delimited.parse(lines, hints.separator, hints.decimal, hints.header)
        except (csv.Error, pd.errors.ParserError) as error:
            raise refuse("", f"is not delimited text ({str(error).strip()}).") from None


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put the name of a file in front of its faults."""
    try:
        yield
    except InputError as error:
        raise InputError(*error.within(source, ": ")) from None
