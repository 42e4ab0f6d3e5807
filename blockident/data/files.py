"""Reading text, and writing files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from blockident.errors import refuse, shown

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
TABLES = (".csv", ".npz", ".mat")
PAGES = (".html", ".htm")
PICTURES = (".png", ".svg", ".pdf")

PathLike = str | os.PathLike[str]


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise refuse("", f"expected the path of a file; got {shown(path)}.")
    return Path(os.path.expanduser(path))


@contextmanager
def reading(path: PathLike, most_bytes: int) -> Iterator[Path]:
    """The path of a file that is there and not too big. A failure to read it is refused."""
    path = as_path(path)
    try:
        if not path.is_file():
            problem = "this is a folder" if path.is_dir() else "there is no such file"
            raise refuse(str(path), f"{problem}. Check the path.")
        size = path.stat().st_size
        if size > most_bytes:
            raise refuse(str(path), f"its {size:,} bytes are over the limit of {most_bytes:,}.")
        yield path
    except OSError as error:
        raise refuse(str(path), f"cannot be read: {error.strerror}.") from None


def read_text(path: PathLike, most_bytes: int, form: str) -> str:
    import charset_normalizer

    with reading(path, most_bytes) as path:
        readings = charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1.0)
    text = str(min(readings, key=_is_not_utf_8)) if readings else None
    if text is None or "\0" in text:
        raise refuse(str(path), f"this is not a text file. Save it as {form}.")
    return text


def _is_not_utf_8(match: Any) -> bool:
    """In a short file of numbers, "Â°C" can rank above "°C"."""
    return bool(match.encoding != "utf_8")


def check_destination(path: PathLike, suffixes: Collection[str]) -> str:
    """Refuse a path that cannot be written, before any work is spent. Returns its suffix."""
    path = as_path(path)
    suffix = path.suffix.lower()
    if suffix not in suffixes:
        raise refuse(str(path), f"the name must end in one of {', '.join(suffixes)}.")
    if not os.path.isdir(path.parent):
        raise refuse(str(path), f"there is no folder {path.parent}. Create it first.")
    if os.path.isdir(path) or not os.access(path.parent, os.W_OK):
        raise refuse(str(path), "cannot be written. Choose another place.")
    return suffix


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is complete."""
    target = as_path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise refuse(str(path), f"cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
