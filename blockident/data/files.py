"""Paths, and reading files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from blockident.errors import refuse, shown

ENCODINGS = ["utf_8", "utf_16", "cp1252"]

PathLike = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise refuse("", f"expected the path of a file; got {shown(path)}.")
    return Path(os.path.expanduser(path))


def confined(path: Path, root: Path | None) -> Path:
    """Return where a path really leads, or refuse one that leads out of the folder `root`."""
    real = Path(os.path.realpath(path))
    if root and not real.is_relative_to(os.path.realpath(root)):
        cure = "Move the file into it, or open the editor on a wider --folder."
        raise refuse("", f"{shown(path.name)} is outside the folder {root}. {cure}")
    return real


@contextmanager
def reading(path: PathLike, max_bytes: int) -> Iterator[Path]:
    """Check that a file exists and is not too big, and refuse any failure to read it."""
    path = as_path(path)
    try:
        if not path.is_file():
            problem = "this is a folder" if path.is_dir() else "there is no such file"
            raise refuse(str(path), f"{problem}. Check the path.")
        size = path.stat().st_size
        if size > max_bytes:
            raise refuse(str(path), f"its {size:,} bytes are over the limit of {max_bytes:,}.")
        yield path
    except OSError as error:
        raise refuse(str(path), f"cannot be read: {error.strerror}.") from None


def read_text(path: PathLike, max_bytes: int, form: str) -> str:
    """The text of a file, in whichever encoding it has. `form` is what to save it as if none."""
    import charset_normalizer

    with reading(path, max_bytes) as path:
        readings = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1.0)
    # UTF-8 goes first: in a short file of numbers, "Â°C" can rank above "°C".
    text = str(min(readings, key=lambda reading: reading.encoding != "utf_8")) if readings else None
    if text is None or "\0" in text:
        raise refuse(str(path), f"this is not a text file. Save it as {form}.")
    return text


def logs_behind(tables: Iterable[Any]) -> list[Path]:
    """The paths of the files behind any of these tables that came from `read_log`."""
    sources = (table.attrs.get("source") for table in tables if hasattr(table, "iloc"))
    return [Path(source) for source in sources if isinstance(source, str)]
