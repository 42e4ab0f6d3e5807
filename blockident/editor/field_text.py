"""A parameter's value as the text of a form's field, and back."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from blockident.errors import refuse, shown

MAX_DEPTH = 8
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
QUOTED = r'"(?:[^"\\]|\\.)*"|\'[^\']*\''
TOKEN = re.compile(QUOTED + r"|[\[\](),;]|[^\s\[\](),;]+")
BARE_COMMA = re.compile(r"(?<=\d),(?=\d)")
ASSIGNMENT = re.compile(r"(?:^|,)\s*([^\W\d]\w*)\s*=(?!=)")
WORDS = {"true": True, "false": False, "null": None, "none": None}


def as_text(value: Any) -> str:
    """Write a value so that `parsed` reads it back."""
    is_plain = isinstance(value, str) and re.fullmatch(r"[^\W\d][\w /%°.-]*(\(.*\))?", value)
    if is_plain and value.lower() not in WORDS and value == value.strip():
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def parsed(text: str) -> Any:
    """Read a number, a word or a list, whether as JSON, Python or MATLAB would write it."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if _may_have_decimal_comma(text):
        pointed, parted = (BARE_COMMA.sub(mark, text) for mark in (".", ", "))
        cure = f"Write {shown(pointed)} if you mean a decimal point, or else {shown(parted)}."
        raise refuse("", f"{shown(text)} can be read in two ways. {cure}")
    if re.fullmatch(r"[^\W\d][^,;\[\]]*", text):
        return WORDS.get(text.lower(), text)
    tokens = TOKEN.findall(text)[::-1]
    values = _items(tokens, 0)
    if tokens:
        raise refuse("", f"in {shown(text)}, a bracket closes that was never opened.")
    return values[0] if len(values) == 1 else values


def _may_have_decimal_comma(text: str) -> bool:
    """A comma between two digits parts numbers only if all others are parted in that way too."""
    numbers = re.sub(QUOTED, "", text)
    if not BARE_COMMA.search(numbers):
        return False
    is_parted_otherwise = re.search(r"\d,?\s+[-+.\d]|-0,\d", numbers)
    return bool(is_parted_otherwise or ("[" not in text and (";" in text or text.count(",") == 1)))


def _items(tokens: list[str], depth: int) -> list[Any]:
    """Read values up to a closing bracket. Semicolons divide them into rows."""
    if depth > MAX_DEPTH:
        raise refuse("", f"lists are nested at most {MAX_DEPTH} deep.")
    rows: list[list[Any]] = [[]]
    while tokens and tokens[-1] not in "])":
        if (token := tokens.pop()) in "[(":
            rows[-1].append(_items(tokens, depth + 1))
            if not tokens:
                raise refuse("", "a bracket is never closed.")
            tokens.pop()
        elif token == ";":
            rows.append([])
        elif token != ",":
            rows[-1].append(_single(token))
    return [row for row in rows if row] if rows[1:] else rows[0]


def _single(token: str) -> Any:
    if NUMBER.fullmatch(token) and math.isfinite(number := float(token)):
        return int(token) if token.lstrip("+-").isdigit() else number
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        try:
            return json.loads(token)
        except ValueError:
            return token[1:-1]
    return WORDS.get(token.lower(), token)


def as_lines(values: Any, is_literal: bool) -> str:
    """Write values by name, one to a line. A name that has several gets them after a colon."""
    if not isinstance(values, dict):
        return "\n".join(map(str, values)) if isinstance(values, list) else as_text(values)

    def line(name: str, value: Any) -> str:
        if not isinstance(value, dict):
            return f"{name} = {value if is_literal else as_text(value)}"
        inner = ", ".join(f"{key} = {as_text(own)}" for key, own in value.items())
        return f"{name}: {inner}" if inner else name

    return "\n".join(line(name, value) for name, value in values.items())


def parsed_lines(text: str, is_literal: bool) -> dict[str, Any]:
    """Read what `as_lines` writes. With `is_literal`, each value is the text as it stands."""
    found: dict[str, Any] = {}
    # The error messages speak Python, as in initial={"x": 0} and k = bi.Unknown(std=1).
    if braces := re.fullmatch(r"\s*(?:\w+\s*=\s*)?({.*})\s*", text, re.DOTALL):
        with suppress(ValueError, RecursionError):
            return dict(json.loads(braces[1]))
    text = re.sub(r"= *(?:bi\.)?Unknown\((.*)\)", r": \1", text)
    for line in filter(None, map(str.strip, text.splitlines())):
        name, colon, rest = (part.strip() for part in line.partition(":"))
        if is_literal:
            name, _, rest = (part.strip() for part in line.partition("="))
            found[name] = rest
        elif colon and name.isidentifier():
            found[name] = _assignments(rest) if "=" in rest or not rest else parsed(rest)
        elif "=" in line:
            found |= _assignments(line)
        else:
            found |= {own: {} for own in line.replace(",", " ").split()}
    return found


def _assignments(text: str) -> dict[str, Any]:
    before, *parts = ASSIGNMENT.split(text)
    if before.strip():
        raise refuse("", f"{shown(text)} must be like name = value.")
    return {name: parsed(value) for name, value in zip(parts[::2], parts[1::2], strict=True)}
