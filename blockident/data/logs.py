"""Measured logs, from files of any kind."""

import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from blockident.data import frames
from blockident.data.columns import Log
from blockident.data.files import PathLike, as_path, reading
from blockident.data.formats.compressed import unpacked
from blockident.data.formats.mat_and_numpy import ARRAY_FILES, read_arrays
from blockident.data.formats.parquet import PARQUET_FILES, read_parquet
from blockident.data.formats.plain_text import read_plain
from blockident.data.formats.spreadsheet import is_workbook, read_spreadsheet
from blockident.data.formats.text import read_delimited
from blockident.data.time.stamps import looks_stamped, read_stamps
from blockident.errors import Fault, InputError, faults_within, refuse, shown

MAX_BYTES = 4_000_000_000

DecimalMark = Literal[".", ","]


class Hints(NamedTuple):
    """What the user knows of a file. None means that it is to be found out."""

    separator: str | None = None
    decimal: DecimalMark | None = None
    header: bool | None = None
    sheet: int | str | None = None
    dayfirst: bool | None = None

    def check(self) -> None:
        """Refuse values of the wrong kind."""
        if self.separator not in (None, *string.punctuation.replace('"', ""), " ", "\t"):
            problem = f"must be one mark, such as ';'; got {shown(self.separator)}."
            raise refuse("separator", problem)
        if self.decimal not in (None, ".", ","):
            raise refuse("decimal", f"must be '.' or ','; got {shown(self.decimal)}.")
        for name, value in ("header", self.header), ("dayfirst", self.dayfirst):
            if not isinstance(value, bool | np.bool_ | None):
                raise refuse(name, f"must be True or False; got {shown(value)}.")

    def allow(self, kind: str, *useful: str) -> None:
        """Refuse any hint but the `useful` ones, as it could have no effect on this kind of log."""
        for name, value in self._asdict().items():
            if value is not None and name not in useful:
                raise refuse("", f"{name} has no effect on {kind}. Leave {name} out.")


def read_log(
    path: PathLike,
    *,
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    header: bool | None = None,
    sheet: int | str | None = None,
    dayfirst: bool | None = None,
) -> pd.DataFrame:
    """Read a measured log into a DataFrame, with NaN for missing samples.

    Whatever is not given is found from the file's contents. Columns without a name go by their
    number, from 1. Timestamps become datetimes, and times of day become the time since the first
    midnight. The frame's `attrs` hold the file's absolute path as "source", and as "notes" any
    sentences on how it was read.

    path: a text, spreadsheet, Parquet, MAT or NumPy file, which may be compressed.
    separator: the mark between the cells of a text file, such as ";".
    decimal: the decimal mark, "." or ",".
    header: whether the columns have names.
    sheet: the sheet of a spreadsheet, by name or by number from 1.
    dayfirst: whether the day comes before the month, so that 01/02/2024 is in February.

    Example:
        >>> bi.read_log("heater.csv").head(2)
           time (s)  power (%)  temperature (°C)
        0         0         80             20.99
        1         2         80             21.06
    """
    log = open_log(path, Hints(separator, decimal, header, sheet, dayfirst))
    table, notes = log.table.copy(deep=False), []
    for index, name in enumerate(log.names):
        if looks_stamped(log, index):
            try:
                stamps = read_stamps(log, index, dayfirst)
            except InputError:
                continue  # like any column with text in it, it is refused only when it is used
            if stamps.ambiguity:
                raise InputError(*stamps.ambiguity.within(str(path), ": "))
            table.isetitem(index, stamps.times.array)
            notes.append(stamps.how and f"The column {shown(name)} is {stamps.how}.")
        elif table.dtypes.iloc[index].kind == "O" and log.is_numeric(index):
            table.isetitem(index, log.numbers(index))
            notes.append(log.note(index, infinite=False) or "")
    source = str(as_path(path).absolute())
    table.attrs = {"source": source, "notes": [*filter(None, notes)], **frames.time_attrs(log)}
    return table


def open_log(source: PathLike | pd.DataFrame, hints: Hints) -> Log:
    """Read a file or a DataFrame as a Log, whose times are not yet interpreted."""
    hints.check()
    if isinstance(source, pd.DataFrame):
        hints.allow("a DataFrame", "dayfirst")
        return _checked_for_dates(frames.frame_as_log(source), hints)
    with (
        reading(source, MAX_BYTES) as path,
        faults_within(str(source), ": "),
        unpacked(path, MAX_BYTES) as file,
        _unnamed(file),
    ):
        return _checked_for_dates(_read_file(file, hints), hints)


def _read_file(path: Path, hints: Hints) -> Log:
    """Pick the reader for a file, by its suffix."""
    if is_workbook(path):
        hints.allow("a spreadsheet", "decimal", "header", "sheet", "dayfirst")
        return read_spreadsheet(path, hints.sheet, hints.decimal, hints.header)
    if path.suffix.lower() in PARQUET_FILES:
        hints.allow("a Parquet file", "dayfirst")
        return read_parquet(path, MAX_BYTES)
    if path.suffix.lower() in ARRAY_FILES:
        hints.allow("a file of arrays")
        return read_arrays(path)
    hints.allow("text, which is not a spreadsheet", "separator", "decimal", "header", "dayfirst")
    given = hints.separator, hints.decimal, hints.header
    return read_plain(path, *given) or read_delimited(path, MAX_BYTES, *given)


def _checked_for_dates(log: Log, hints: Hints) -> Log:
    written = (i for i, dtype in enumerate(log.table.dtypes) if dtype.kind == "O")
    if hints.dayfirst is not None and not any(looks_stamped(log, i) for i in written):
        raise refuse("", "dayfirst has no effect, as no column spells out dates. Leave it out.")
    return log


@contextmanager
def _unnamed(path: Path) -> Iterator[None]:
    """Take a file's name off its faults, as it may be only a temporary copy."""
    try:
        yield
    except InputError as error:
        faults = (Fault(f.place.removeprefix(str(path)), f.problem) for f in error.faults)
        raise InputError(*faults) from None
