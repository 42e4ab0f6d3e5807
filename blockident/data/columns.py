"""A log as it was read, and its columns by name or number."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blockident.data.dialect import Dialect
from blockident.errors import refuse, shown, unknown

Column = int | str
Floats = NDArray[np.float64]

MOST_COLUMNS = 10_000
UNIT_IN_NAME = re.compile(r"\s*[(\[{]([^()\[\]{}]*)[)\]}]\s*$")
_PLAIN_TEXT = Dialect(",", ".")


@dataclass(frozen=True)
class Log:
    """A column without a name has its number, from 1, in place of one."""

    table: pd.DataFrame
    origins: Sequence[int] | NDArray[np.int64]  # of each row in its file, from 1
    counted_in: str = "row"
    dialect: Dialect = _PLAIN_TEXT
    units: Sequence[str] = ()  # from a row of their own
    absent: Mapping[str, str] = field(default_factory=dict)  # why a variable is no column

    @property
    def names(self) -> list[Column]:
        return list(self.table.columns)

    def label(self, index: int) -> str:
        name = self.names[index]
        return name if isinstance(name, str) else f"column {index + 1}"

    def place(self, row: int, index: int) -> str:
        return f"{self.counted_in} {self.origins[row]}, column {shown(self.names[index])}"

    def find(self, column: Column) -> int:
        """The index of a column."""
        names = self.names
        if isinstance(column, bool) or not isinstance(column, str | int | np.integer):
            raise refuse("", f"a column is a name, or a number from 1; got {shown(column)}.")
        if not isinstance(column, str):
            if not 1 <= column <= len(names):
                problem = f"no column {column}, as there are only {len(names)}."
                raise refuse("", f"{problem} They count from 1.")
            return int(column) - 1
        named = {i: name for i, name in enumerate(names) if isinstance(name, str)}
        bare = {i: UNIT_IN_NAME.sub("", name) for i, name in named.items()}
        matches = (
            [i for i, name in named.items() if name == column]
            or [i for i, name in named.items() if _plain(name) == _plain(column)]
            or [i for i, name in bare.items() if name == column]
            or [i for i, name in bare.items() if _plain(name) == _plain(column)]
        )
        if len(matches) > 1:
            numbers = " and ".join(str(i + 1) for i in matches)
            raise refuse("", f"columns {numbers} are all named {shown(column)}. Give the number.")
        if matches:
            return matches[0]
        if re.fullmatch(r"[0-9]{1,9}", column.strip()):
            return self.find(int(column))
        raise unknown("", "column", column, map(str, names), self.absent)

    def numbers(self, index: int) -> Floats:
        column = self.table.iloc[:, index]
        if column.dtype.kind in "biuf":
            return column.to_numpy(dtype=float, na_value=np.nan)
        cells = self.cells(index)
        for row, cell in enumerate(cells):
            if self.dialect.is_text(cell):
                cure = "Choose columns of numbers, or mend the cell."
                raise refuse(self.place(row, index), f"{shown(cell)} is not a number. {cure}")
        return np.fromiter(map(self.dialect.value, cells), float)

    def cells(self, index: int) -> list[str]:
        column = self.table.iloc[:, index].to_numpy(dtype=object)
        return [str(cell).strip() for cell in np.where(pd.isna(column), "", column)]


def check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        problem = f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}."
        raise refuse("", f"{problem} Save it with one row per sample.")


def _plain(name: str) -> str:
    return "".join(name.casefold().split())
