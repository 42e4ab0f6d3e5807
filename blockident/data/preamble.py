"""What stands above the data in a text log: titles, comments, column names and units."""

import re
from collections import Counter
from collections.abc import Sequence

from blockident.data.dialect import SPACES, Dialect
from blockident.errors import refuse, shown

COMMENT = re.compile(r"\s*(#(?!N/A|DIV/0|VALUE!|NUM!|REF!)|%|//)+\s*")
_BASE_UNIT = (
    "s|sec|min|h|Hz|V|A|W|Wh|J|N|Nm|Pa|bar|psi|m|g|[lL]|K|°?[CF]|deg ?[CF]?|°|rad|rpm|ohm|%"
)
_UNIT = re.compile(rf"[\[(].*[\])]|[-1]?|([µumckM]?({_BASE_UNIT})(\^?[23²³])?[/*]?){{1,4}}")


def read_preamble(lines: Sequence[str], dialect: Dialect) -> tuple[int, list[str]]:
    """The index of the first line of data, and the column names if there are any."""
    rows = [
        dialect.split(COMMENT.sub("", line, 1) if COMMENT.match(line) else line) for line in lines
    ]
    body = [i for i, row in enumerate(rows) if not COMMENT.match(lines[i])]
    body = [i for i in body if any(map(dialect.is_number, rows[i]))]
    if not body:
        raise refuse("", "there are no rows of numbers. Is it a log saved as delimited text?")
    late = [rows[i] for i in body[len(body) // 2 :]]
    [(width, _)] = Counter(map(_width, late)).most_common(1)
    votes = Counter(j for row in late for j, cell in enumerate(row) if dialect.is_number(cell))
    numeric = [j for j, count in votes.items() if 2 * count >= max(votes.values())]

    def cells(i: int) -> list[str]:
        return [rows[i][j] for j in numeric if j < len(rows[i])]

    def names(i: int) -> list[str]:
        """Line i as column names, if it could be that."""
        row = rows[i]
        if dialect.separator == SPACES and len(row) > width:
            row = re.split(r"\s{2,}|\t", lines[i].strip())  # aligned names with blanks in them
        worded = any(map(dialect.is_text, row))
        too_wide = dialect.separator == SPACES and len(row) > width
        return (
            row if worded and not too_wide and all(row[j:][:1] > [""] for j in numeric[-1:]) else []
        )

    clean = (i for i in body if len(cells(i)) == len(numeric))
    start = next((i for i in clean if not any(map(dialect.is_text, cells(i)))), body[0])
    # A row with a stray word among its measurements is still data, and must not go unseen.
    while start - 1 in body and len(rows[start - 1]) >= width - 1:
        numbers = [cell for cell in cells(start - 1) if dialect.is_number(cell)]
        under_names = start > 1 and start - 2 not in body and names(start - 2)
        if not numbers or not (
            under_names or (len(numbers) > 1 and not all(map(str.isdigit, numbers)))
        ):
            break
        start -= 1
    headers = [header for i in range(start) if (header := names(i))]
    if len(headers) > 1 and all(map(_UNIT.fullmatch, headers[-1])):
        headers.pop()
    if (
        not headers
        and start
        and (dialect, width, len(rows[start - 1])) == (Dialect(",", "."), 2, 1)
    ):
        _refuse_if_one_column([lines[i] for i in body if i >= start])
    return start, headers[-1] if headers else []


def _width(row: list[str]) -> int:
    return max((j + 1 for j, cell in enumerate(row) if cell), default=0)


def _refuse_if_one_column(lines: list[str]) -> None:
    if all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?", line.strip()) for line in lines):
        problem = f"{shown(lines[0])} may be two numbers, or one with a decimal comma."
        raise refuse("", f"{problem} Give separator=';' for one, or a name for each column.")
