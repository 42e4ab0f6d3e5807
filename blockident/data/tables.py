"""Named arrays to and from CSV, NPZ and MAT files."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from blockident.data.files import PathLike, as_path, replacing
from blockident.errors import refuse

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"^(?=\s*[=+\-@])")
CELLS_AT_A_TIME = 200_000
LONGEST_MATLAB_NAME = 63
MOST_MAT_BYTES = 2**31 - 1000  # of one variable, in the format that scipy writes

Arrays = Mapping[str, NDArray[Any]]


def write_csv(path: PathLike, columns: Arrays) -> None:
    rows, batch = len(next(iter(columns.values()))), CELLS_AT_A_TIME // len(columns) + 1
    with replacing(path) as file:
        file.write(csv_header(columns))
        for start in range(0, rows, batch):
            file.write(csv_rows(column[start : start + batch] for column in columns.values()))


def write_frame(path: PathLike, frame: "pd.DataFrame") -> None:
    """A table with text in it. A spreadsheet would run text that begins like a formula."""
    inert = frame.map(lambda cell: FORMULA.sub("'", cell) if isinstance(cell, str) else cell)
    with replacing(path) as file:
        file.write(inert.to_csv(index=False, lineterminator="\n").encode())


def csv_header(names: Iterable[str]) -> bytes:
    """Quoted, so that a spreadsheet takes each name as one text."""
    header = io.StringIO()
    csv.writer(header, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(names)
    return header.getvalue().encode()


def csv_rows(columns: Iterable[NDArray[Any]]) -> bytes:
    """Numbers keep every digit."""
    cells = [map(repr, (column * 1).tolist()) for column in columns]
    return "".join(",".join(row) + "\n" for row in zip(*cells, strict=True)).encode()


def write_npz(path: PathLike, arrays: Arrays) -> None:
    # np.savez takes the names as keywords, where "file" would clash with its own.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_npz(path: PathLike) -> dict[str, NDArray[Any]]:
    try:
        with (
            as_path(path).open("rb") as file,
            np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
        ):
            return dict(archive)
    except OSError as error:
        raise refuse(str(path), f"cannot be read: {error.strerror}.") from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise refuse(str(path), "this is not a whole NPZ file of plain arrays.") from None


def matlab_names(names: Iterable[str]) -> dict[str, str]:
    """A distinct MATLAB variable name for each: `est.parameters` becomes `est_parameters`."""
    chosen: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII))
        variable, copies = stem[:LONGEST_MATLAB_NAME], 1
        while variable in chosen:
            copies += 1
            variable = f"{stem[: LONGEST_MATLAB_NAME - 8]}_{copies}"
        chosen[variable] = name
    return {name: variable for variable, name in chosen.items()}


def write_mat(path: PathLike, variables: Mapping[str, Any]) -> None:
    from scipy.io import savemat

    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.nbytes > MOST_MAT_BYTES:
            raise refuse(str(path), f"{name} is over the 2 GB that MAT files hold. Save as .npz.")
    with replacing(path) as file:
        savemat(cast(Any, file), dict(variables), oned_as="column", long_field_names=True)
