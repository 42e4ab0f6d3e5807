"""Drafts, which keep unsaved edits in the user's own folder until they are saved or undone.

A draft's name tells its diagram file and the process that wrote it. So two editors on one file each
have their own, and a draft is taken over only once its process has ended.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from blockident.data.writing import Destination


def drafts_folder() -> Path:
    return Path(platformdirs.user_state_dir("blockident"), "drafts")


def _owner(process: psutil.Process) -> str:
    return f"{process.pid}-{process.create_time():.0f}"


def _all_for(path: Path) -> list[Path]:
    return list(drafts_folder().glob(f"{_stem(path)}.*.json"))


def _stem(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:32]


def _own(path: Path) -> Path:
    return drafts_folder() / f"{_stem(path)}.{_owner(psutil.Process())}.json"


def _is_abandoned(draft: Path) -> bool:
    owner = draft.name.split(".")[1]
    try:
        return _owner(psutil.Process(int(owner.partition("-")[0]))) != owner
    except psutil.Error:
        return True


def exists(path: Path) -> bool:
    return bool(_all_for(path))


def take(path: Path) -> dict[str, Any] | None:
    """Give this process's draft of a file, or else the latest of one that has ended."""
    with suppress(OSError, ValueError):
        if not _own(path).exists():
            abandoned = filter(_is_abandoned, _all_for(path))
            max(abandoned, key=lambda draft: draft.stat().st_mtime).replace(_own(path))
        return dict(json.loads(_own(path).read_bytes()))
    return None


def keep(path: Path, values: Any, seen: str | None) -> None:
    """seen: the digest of the file that the values stem from."""
    drafts_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with Destination(_own(path), None, {}).open() as stream:
        stream.write(json.dumps({"path": str(path), "seen": seen, "values": values}).encode())


def drop(path: Path) -> None:
    with suppress(OSError):
        _own(path).unlink()


def drafts_in(root: Path) -> list[Path]:
    """List the files in a folder that have unsaved edits, whether or not they exist."""
    found = set()
    for draft in drafts_folder().glob("*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            found.add(Path(json.loads(draft.read_bytes())["path"]))
    return sorted(path for path in found if path.is_relative_to(root))
