"""Machine code on disk. A folder that is damaged, full or read-only costs only a compile."""

import functools
import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

MAX_BYTES = 200_000_000
SUFFIX = ".code"
CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(os.environ.get("BLOCKIDENT_CACHE") or platformdirs.user_cache_dir("blockident"))


def read(name: str) -> bytes | None:
    try:
        stored = (folder() / f"{name}{SUFFIX}").read_bytes()
    except OSError:
        return None
    code = stored[CHECKSUM_BYTES:]
    return code if stored[:CHECKSUM_BYTES] == _checksum(name, code) else None


def write(name: str, code: bytes) -> None:
    with suppress(OSError):
        (place := folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        _trim(place)
        with tempfile.TemporaryDirectory(dir=place) as drafts:
            (draft := Path(drafts, name)).write_bytes(_checksum(name, code) + code)
            draft.replace(place / f"{name}{SUFFIX}")


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


@functools.cache
def _trim(place: Path) -> None:
    """Delete the oldest files beyond the limit. This is done once in each process."""
    files, total = {path: path.stat() for path in place.glob(f"*_{'?' * 20}{SUFFIX}")}, 0
    for path in sorted(files, key=lambda path: -files[path].st_mtime):
        if (total := total + files[path].st_size) > MAX_BYTES:
            path.unlink(missing_ok=True)
