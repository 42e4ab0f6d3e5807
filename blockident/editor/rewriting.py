"""Writing changed JSON values into a file's text, so that all else stays as its author typed it."""

import json
import re
from typing import Any, NamedTuple

BLANK = re.compile(r"[ \t\r\n]*")
DECODER = json.JSONDecoder()


class Member(NamedTuple):
    """An entry of an object or a list, as it was written."""

    key: str | None
    label: str  # the key with its colon
    text: str
    value: Any
    lead: str  # the blanks in front


def rewritten(text: str, value: Any) -> str:
    """Return JSON text for a value, which differs from this text only where the values do."""
    start, end = len(text) - len(text.lstrip()), len(text.rstrip())
    return text[:start] + _changed(text[start:end], json.loads(text), value, "") + text[end:]


def _changed(text: str, old: Any, new: Any, lead: str) -> str:
    if is_same(old, new):
        return text
    if type(old) is not type(new) or not isinstance(new, dict | list) or not (old and new):
        return _fresh(new, lead)
    members, tail = _members(text)
    leads = members[0].lead, members[-1].lead if members[1:] else members[0].lead or " "
    by_key = {member.key: member for member in members}
    # What a renamed block or a list's entry was written as is found by its value.
    is_object = isinstance(new, dict)
    spare = {_compact(m.value): m for m in members if not (is_object and m.key in new)}
    parts = []
    for i, (key, value) in enumerate(
        new.items() if isinstance(new, dict) else ((None, x) for x in new)
    ):
        own = by_key.get(key) if is_object else None
        like = own or spare.get(_compact(value))
        is_in_place = like and (like is members[0]) == (i == 0)
        blank = like.lead if like and is_in_place else leads[i > 0]
        label = own.label if own else f"{_compact(key)}: " * is_object
        inner = blank if key in ("blocks", "wires", "layout") else ""
        written = _changed(like.text, like.value, value, inner) if like else _fresh(value, inner)
        parts.append(blank + label + written)
    return text[0] + ",".join(parts) + tail + text[-1]


def is_same(old: Any, new: Any) -> bool:
    """Compare as JSON would: 1 and 1.0 are the same, but 1 and true are not."""
    if old is new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(is_same(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(is_same, old, new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _fresh(value: Any, lead: str) -> str:
    """Write a new value. A section that begins a line gets a line for each of its entries."""
    if "\n" not in lead or not (value and isinstance(value, dict | list)):
        return _compact(value)
    inner = lead + (lead.rpartition("\n")[2][:4] or "  ")
    if isinstance(value, list):
        return "[" + ",".join(inner + _compact(entry) for entry in value) + lead + "]"
    entries = (f"{inner}{_compact(key)}: {_compact(entry)}" for key, entry in value.items())
    return "{" + ",".join(entries) + lead + "}"


def _members(text: str) -> tuple[list[Member], str]:
    """Split an object or a list that is not empty, and give the blanks before its bracket too."""
    members, at = [], 0
    while text[at] not in "]}":
        first = _after_blanks(text, at + 1)
        key, start = None, first
        if text[0] == "{":
            key, colon = DECODER.raw_decode(text, first)
            start = _after_blanks(text, _after_blanks(text, colon) + 1)
        value, end = DECODER.raw_decode(text, start)
        members.append(Member(key, text[first:start], text[start:end], value, text[at + 1 : first]))
        at = _after_blanks(text, end)
    return members, text[end:at]


def _after_blanks(text: str, at: int) -> int:
    return next(BLANK.finditer(text, at)).end()
