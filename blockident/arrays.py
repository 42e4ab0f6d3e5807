"""The type of an array of real numbers, and the conversion of users' values to one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def as_floats(value: Any) -> Floats:
    """Convert real numbers in any container to an array, without a copy where none is needed."""
    try:
        if hasattr(value, "dtypes") and hasattr(value, "iloc"):  # pandas
            if any(dtype.kind in "mMc" for dtype in np.ravel(np.array(value.dtypes, dtype=object))):
                raise TypeError
            return np.asarray(value.to_numpy(dtype=float, na_value=np.nan))
        if (array := np.asanyarray(value)).dtype.kind not in "mMc":
            return np.asarray(np.ma.filled(array.astype(float, copy=False), np.nan))
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError("must be a real number, or an array of them with rows of equal length")


def json_numbers(values: Any) -> Any:
    """Return floats as nested lists, with None for those that JSON cannot hold."""
    return np.ma.masked_invalid(np.asarray(values, dtype=float)).tolist()
