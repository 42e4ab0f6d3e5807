"""The unit of a time axis."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from blockident.data.time.sample_time import time_unit

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
# Each unit, its length, and the time from which on it reads best. Both are in seconds.
UNITS = [
    ("days", DAY, 5 * DAY),
    ("h", HOUR, 3 * HOUR),
    ("min", MINUTE, 1000.0),
    ("s", 1.0, 1.0),
    ("ms", 1e-3, 1e-3),
    ("µs", 1e-6, 1e-6),
    ("ns", 1e-9, 0.0),
]


def label_time(axes: Axes, time: ArrayLike, dt: float | None) -> float:
    """Label the x axis with the unit that suits these times, and return what to divide them by."""
    latest = np.max(time, initial=0.0)
    unit, length = time_unit(dt), 1.0
    if dt is not None and latest > 0:
        unit, length = next((unit, length) for unit, length, least in UNITS if latest >= least)
    axes.set_xlabel(f"Time ({unit})")
    return length
