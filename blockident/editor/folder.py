"""The files that the editor may offer: those in its folder, and the examples."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from blockident.data.files import as_path, confined
from blockident.data.sampling import Sampled, read_sampled
from blockident.data.writing import Destination
from blockident.editor.document import Document, Values, read_values
from blockident.errors import unknown

MAX_FILES, MAX_VISITED, MAX_DEPTH = 300, 20_000, 3
LOGS = {".csv", ".tsv", ".txt", ".dat", ".log", ".lvm", ".xlsx", ".xls", ".ods", ".mat", ".npy"}
LOGS |= {".npz", ".parquet", ".gz", ".bz2", ".xz", ".zip"}
PACKED = Path(__file__).with_name("examples")  # in a wheel, and otherwise they are in the checkout
EXAMPLES = PACKED if PACKED.is_dir() else Path(__file__).parents[2] / "examples"
ABOUT = {
    "identify_arx": "Recursive least squares finds four coefficients of a noisy plant.",
    "closed_loop": "A plant is identified while a controller holds it.",
    "battery": "A filter tracks a cell's charge, resistances and capacitance from its equations.",
    "measured_log": "An estimator runs on a heater's log, which is copied into your folder.",
}


def within(root: Path, name: str) -> Path:
    return confined(root / as_path(name), root)


def relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def files_in(root: Path, suffixes: set[str]) -> list[Path]:
    """List some files of a folder, and of those a few levels inside it."""

    def walk() -> Iterator[Path]:
        for folder, inner, names in os.walk(root):
            is_deep = len(Path(folder).relative_to(root).parts) >= MAX_DEPTH
            inner[:] = sorted(
                n for n in inner if not (is_deep or n[0] in "._" or n == "node_modules")
            )
            yield from (Path(folder, name) for name in sorted(names) if name[0] != ".")

    visited = zip(range(MAX_VISITED), walk(), strict=False)
    return [path for _, path in visited if path.suffix.lower() in suffixes][:MAX_FILES]


def unused_path(root: Path, name: str, taken: list[Path]) -> Path:
    first = root / name
    paths = (first.with_stem(f"{first.stem}_{i}") if i > 1 else first for i in range(1, 10_000))
    return next(path for path in paths if not os.path.lexists(path) and path not in taken)


def example(root: Path, name: str, taken: list[Path]) -> Document:
    """Make a new document of an example, with a copy of its log."""
    if name not in ABOUT:
        raise unknown("", "example", name, ABOUT)
    text, values = read_values(EXAMPLES / f"{name}.json")
    for log in {entry["path"] for entry in values["blocks"].values() if "path" in entry}:
        data, copy = (EXAMPLES / log).read_bytes(), within(root, log)
        if not (copy.is_file() and copy.read_bytes() == data):
            with Destination(copy := unused_path(root, log, []), None, {}).open() as stream:
                stream.write(data)
            text = text.replace(f'"{log}"', f'"{copy.name}"')
    return Document(unused_path(root, f"{name}.json", taken), text)


def moved(values: Values, old: Path, new: Path) -> Values:
    """Rewrite the relative paths of a diagram, for a file in another folder."""

    def entry(own: Any) -> Any:
        match own:
            case {"path": str(path)} if not as_path(path).is_absolute():
                return own | {"path": relative(old / path, new)}
            case {"diagram": {"blocks": dict()} as inner}:
                return own | {"diagram": moved(inner, old, new)}
        return own

    if old == new:
        return values
    return values | {"blocks": {name: entry(own) for name, own in values["blocks"].items()}}


def remembered_log(path: Path, *arguments: Any, **options: Any) -> Sampled:
    """Read a log as `read_sampled` does, but only once for as long as its file stays the same."""
    try:
        status = os.stat(path)
    except OSError:
        return read_sampled(path, *arguments, **options)
    return _read_once((status.st_mtime_ns, status.st_size), path, *arguments, **options)


@functools.lru_cache(maxsize=16)
def _read_once(version: tuple[int, int], *arguments: Any, **options: Any) -> Sampled:
    return read_sampled(*arguments, **options)
