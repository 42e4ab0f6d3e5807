"""What stands above the data in a text log: titles, comments, column names and units."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import mode

from blockident.data.dialect import SPACES, Dialect
from blockident.errors import refuse, shown

COMMENT = re.compile(r"\s*(#(?!N/A|DIV/0|VALUE!|NUM!|REF!)|%|//)+\s*")
_BASE_UNIT = (
    "s|sec|min|h|Hz|V|A|W|Wh|J|N|Nm|Pa|bar|psi|m|g|[lL]|K|°?[CF]|deg ?[CF]?|°|rad|rpm|ohm|%"
)
_UNIT = re.compile(rf"[\[(].*[\])]|[-1]?|([µumckM]?({_BASE_UNIT})(\^?[23²³])?[/*]?){{1,4}}")


class Layout:
    """Found from some lines: data begin at `start`, with `width` cells under these `names`."""

    def __init__(self, lines: Sequence[str], dialect: Dialect) -> None:
        self._dialect = dialect
        self._lines = [line[m.end() :] if (m := COMMENT.match(line)) else line for line in lines]
        self._rows = [dialect.split(line) for line in self._lines]
        uncommented = (i for i, line in enumerate(lines) if not COMMENT.match(line))
        self._body = [i for i in uncommented if any(map(dialect.is_number, self._rows[i]))]
        if not self._body:
            raise refuse("", "there are no rows of numbers. Is it a log saved as delimited text?")
        late = [self._rows[i] for i in self._body[len(self._body) // 2 :]]
        self.width = mode(len(self._rows[i]) for i in reversed(self._body))
        votes = Counter(j for row in late for j, cell in enumerate(row) if dialect.is_number(cell))
        self._numeric = sorted(j for j, count in votes.items() if 2 * count >= max(votes.values()))
        self.start = next(filter(self._is_clean, self._body), self._body[0])
        while self._is_spoilt_data(self.start - 1):
            self.start -= 1
        headers = [names for i in range(self.start) if (names := self._names(i))]
        if len(headers) > 1 and all(map(_UNIT.fullmatch, headers[-1])):
            headers.pop()
        self.names = headers[-1] if headers else []
        if self.start and not self.names and dialect.separator == ",":
            self._refuse_split_decimals()

    def _measurements(self, i: int) -> list[str]:
        return [self._rows[i][j] for j in self._numeric if j < len(self._rows[i])]

    def _is_numbered_header(self, i: int) -> bool:
        """The ",0,1,2" that pandas writes above columns without names."""
        return self.width > 2 and self._rows[i] == ["", *map(str, range(self.width - 1))]

    def _is_clean(self, i: int) -> bool:
        cells = self._measurements(i)
        whole = len(cells) == len(self._numeric) and not any(map(self._dialect.is_text, cells))
        return whole and not self._is_numbered_header(i)

    def _is_spoilt_data(self, i: int) -> bool:
        """A first row with a stray word in it must not pass for a header and go unseen."""
        numbers = (
            [*filter(self._dialect.is_number, self._measurements(i))] if i in self._body else []
        )
        under_names = i > 0 and i - 1 not in self._body and self._names(i - 1)
        measured = len(self._rows[i]) == self.width and not all(map(str.isdigit, numbers))
        return bool(numbers and (under_names or measured))

    def _names(self, i: int) -> list[str]:
        """Line i as column names, if it could be that."""
        row = self._rows[i]
        if self._dialect.separator == SPACES and len(row) > self.width:
            row = re.split(r"\s{2,}|\t", self._lines[i].strip())  # aligned names that hold blanks
            row = row if len(row) == self.width else []
        worded = any(map(self._dialect.is_text, row)) or self._is_numbered_header(i)
        return row if worded and any(row[self._numeric[-1] :]) else []

    def _refuse_split_decimals(self) -> None:
        """Whole numbers under too few names may be decimals, cut in two at their commas."""
        cells = (cell for i in self._body if i >= self.start for cell in self._measurements(i))
        too_few = (
            len(self._rows[self.start - 1]) < self.width <= 2 * len(self._rows[self.start - 1])
        )
        if too_few and not any("." in cell for cell in cells):
            line = max(self._lines[self.start :], key=lambda line: line.count(","))
            problem = f"in {shown(line)}, a comma may separate cells or mark decimals."
            raise refuse(
                "", f"{problem} Name every column; or, if there is one, give separator=';'."
            )
