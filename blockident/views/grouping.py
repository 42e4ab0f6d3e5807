"""Which of an estimator's parameters share a pair of axes."""

import numpy as np

from blockident.arrays import Floats
from blockident.views.pictures import COLOURS

MAX_RATIO = 10.0  # of the sizes of two parameters that share their axes
MAX_GROUPS = 8
ROUNDING = 1e-12  # of the largest size. A smaller one counts as zero


def groups_by_size(shown: list[Floats], most: int) -> list[list[int]]:
    """Divide channels into groups of a similar size, given the values that each has to show.

    A group also has no more channels than there are colours. Both rules are relaxed as far as it
    takes to make no more than `most` groups.
    """
    most = min(max(most, 1), MAX_GROUPS)
    sizes = np.array([abs(values[np.isfinite(values)]).max(initial=0) for values in shown])
    nonzero = sizes[sizes > ROUNDING * sizes.max()]
    logs = np.log(sizes.clip(nonzero.min() if nonzero.size else 1))
    order, width = np.argsort(logs), np.log(MAX_RATIO)
    while _fewest_groups(logs[order], width) > most:
        width *= 1.25
    similar = np.split(order, _cuts(logs[order], width))
    lines = len(COLOURS)
    while sum(parts := [-(-len(group) // lines) for group in similar]) > most:
        lines += 1
    groups = map(np.array_split, map(np.sort, similar), parts)
    return sorted(part.tolist() for group in groups for part in group)


def _fewest_groups(rising: Floats, width: float) -> int:
    count = 0
    while len(rising):
        rising, count = rising[rising > rising[0] + width], count + 1
    return count


def _cuts(rising: Floats, width: float) -> list[int]:
    """Cut sorted values into the fewest groups of this width, at the widest gaps that allow it."""
    if not (left := _fewest_groups(rising, width) - 1):
        return []
    within = range(1, int(np.sum(rising <= rising[0] + width)) + 1)
    possible = (cut for cut in within if _fewest_groups(rising[cut:], width) == left)
    first = max(possible, key=lambda cut: rising[cut] - rising[cut - 1])
    return [first, *(first + cut for cut in _cuts(rising[first:], width))]
