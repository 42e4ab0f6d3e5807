"""This package's own NPZ files: plain arrays, and a versioned JSON note of everything else."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.data.files import PathLike
from blockident.data.tables import Arrays, read_npz, write_npz
from blockident.errors import BlockidentError, refuse


def write_archive(path: PathLike, key: str, about: dict[str, Any], arrays: Arrays) -> None:
    write_npz(path, {**arrays, key: np.array(json.dumps(about).encode())})


@contextmanager
def opened_archive(
    path: PathLike, key: str, version: int, noun: str
) -> Iterator[tuple[Any, dict[str, NDArray[Any]]]]:
    """The note and the arrays. If the body finds them malformed, the file is refused."""
    arrays = read_npz(path)
    try:
        about = json.loads(arrays.pop(key).item())
        if about["version"] > version:
            raise refuse(str(path), "a newer blockident wrote this. Upgrade to open it.")
        yield about, arrays
    except BlockidentError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise refuse(str(path), f"this is not a {noun} that blockident saved.") from None
