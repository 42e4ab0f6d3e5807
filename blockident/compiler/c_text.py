"""Names, comments, strings and numbers in C. A user's text stays harmless in each."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from blockident.compiler.support import LIBRARY
from blockident.errors import printable

WIDTH, INDENT = 100, "    "
BREAKS = ["&&", "||", "?", ":", "+", "-", "="]
MAX_NAME, MAX_TEXT = 60, 2000
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept
    const constexpr continue decltype default delete do double else enum explicit export extern
    false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register requires restrict return short signed sizeof
    static static_assert struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile while xor xor_eq
"""
_MACROS = """
    BIG_ENDIAN BUFSIZ BYTE_ORDER DOMAIN EOF HUGE INFINITY LITTLE_ENDIAN MAXFLOAT NAN NFDBITS NULL
    OVERFLOW PDP_ENDIAN PLOSS SING TLOSS UNDERFLOW complex errno i386 linux math_errhandling signgam
    stderr stdin stdout unix
"""
RESERVED = {*_KEYWORDS.split(), *_MACROS.split(), "int64_t", "memcpy", "memset"}
FAMILIES_OF_MACROS = re.compile(
    r"(M|FP|FLT|DBL|MATH|HUGE|SEEK|EXIT|FD|L|P)_(?![a-su-z]).*"
    r"|(U?INT|SIZE|PTRDIFF|W?CHAR|WINT|SIG|RAND|TMP|FOPEN|FILENAME|MB).*_(MIN|MAX|WIDTH)"
)
CALLED = {name + ending for name in LIBRARY.values() for ending in ("", "f")}


def identifier(text: str) -> str:
    """Make the nearest valid name, which is no keyword of C or C++ and no standard macro."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = "_".join(re.findall("[A-Za-z0-9]+", plain))[:MAX_NAME]
    name = name if name[:1].isalpha() else f"x{name}"
    return f"{name}_" if name in RESERVED or FAMILIES_OF_MACROS.fullmatch(name) else name


class Namer:
    """Distinct identifiers within one scope."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken, self.names = set(taken), dict[Hashable, str]()
        self._repeats: dict[str, int] = {}

    def __call__(self, text: str, owner: Hashable = None) -> str:
        """Return the name of an owner, which by default is the text itself."""
        if (owner := text if owner is None else owner) not in self.names:
            name = stem = identifier(text)
            while name in self.taken:
                self._repeats[stem] = self._repeats.get(stem, 1) + 1
                name = f"{stem.rstrip('_')}_{self._repeats[stem]}"
            self.taken.add(name)
            self.names[owner] = name
        return self.names[owner]


def comment(text: str) -> list[str]:
    """Write a comment that nothing in the text can end, nest or continue."""
    safe = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable(text).replace("\\", "/"))
    first, *rest = safe[:MAX_TEXT].splitlines() or [""]
    if not rest:
        return [f"/* {first} */"]
    lines = textwrap.dedent("\n".join(rest)).rstrip().splitlines()
    return [f"/* {first}", *(f" * {line}".rstrip() for line in lines), " */"]


def string(text: str) -> str:
    data = text.encode(errors="replace")[:MAX_TEXT]
    escaped = re.sub(rb'[^ -~]|["?\\]', lambda found: b"\\%03o" % found[0][0], data)
    return f'"{escaped.decode()}"'


def literal(value: float, single: bool) -> str:
    """Write a number so that C reads back the very same one."""
    if not isinstance(value, float):
        return str(value).lower()
    if single:
        with np.errstate(over="ignore"):
            value = np.float32(value)  # type: ignore[assignment]
    if math.isfinite(value):
        return f"{value!s}f" if single else repr(float(value))
    nan, infinity = ("NAN", "INFINITY") if single else ("(double)NAN", "HUGE_VAL")
    return nan if math.isnan(value) else "-" * bool(value < 0) + infinity


def indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line if line else "" for line in lines]


def wrapped(lines: Iterable[str]) -> str:
    """Join lines of code, breaking the long ones."""
    return "\n".join(piece for line in lines for piece in _pieces(line))


def _pieces(line: str) -> Iterator[str]:
    """Break a line after commas, or where it has none, before operators."""
    margin, start = " " * (len(line) - len(line.lstrip())) + INDENT, 0
    is_code = not line.lstrip().startswith(("/*", "*")) and '"' not in line
    while is_code and len(line) - start > (room := WIDTH - len(margin) * bool(start)):
        window = start + room // 3, start + room
        cut = line.rfind(", ", *window) + 1 or max(line.rfind(f" {s} ", *window) for s in BREAKS)
        if cut <= 0:
            break
        yield margin * bool(start) + line[start:cut]
        start = cut + 1
    yield margin * bool(start) + line[start:]
