"""The columns of the regression that the start-up fits, and how each is made.

With w = B/F u, the disturbance r = y - w and the residual e, an output's row is

    pulses    x    |    e lags / C    -e lags / D    -w lags / F    |    -r lags / F    |    y

The first group is linear. Its x holds the lags of -y and of u / F, and the constant, and its pulses
pass through each F, or through none, to take up the initial state. The second group is the
gradient by c, d and f, and the third turns that of f into the equation error's. All but the columns
of c and d are filtered by D / C as well.
"""

import itertools
from typing import NamedTuple

import numpy as np

from blockident.numerics.kernel_types import Const, Counts, IndexMatrix, Indices
from blockident.structures.polynomial import Coefficient, Orders

OF_C, OF_D, OF_F = range(3)  # the polynomials, of which there is an F for each input
PULSE, RESIDUAL, MINUS_RESIDUAL, MINUS_DISTURBANCE, MINUS_W = range(5)  # the inner signals
UNFILTERED = -1


class Columns(NamedTuple):
    # Where the groups end in the factor, which has those of all the outputs.
    pulses: int
    linear: int
    estimated: int
    bounds: Const[Counts]  # where C, D and each F begin in it, and where the last ends
    # These describe the columns of one output's row.
    first_x: int
    first_c: int
    signal: Indices  # its place in [the inner signals now and at each lag, x, y]
    denominator: Const[Counts]
    place: IndexMatrix  # in the factor, for each output
    # These lead from the estimator's own predictor to that row.
    regressors: Indices  # the entries of its x that are data, and so are stored
    source: Const[Counts]  # for each of those, the input that it is a lag of, or -1
    of_gradient: Indices  # the column for each entry of its psi


def new_columns(plant: list[Coefficient], orders: Orders, m: int) -> Columns:
    """Lay the columns out for m outputs, each with a parameter for every entry of `plant`."""
    (_, _, nc, nd, nf, _), width = orders, MINUS_W + len(orders.nf)
    data = [n for n, c in enumerate(plant) if c.letter != "f"]
    f = [(OF_F + j, lag) for j, order in enumerate(nf) for lag in range(1, order + 1)]
    inner = width * inner_depth(orders)

    # Each column is a pair of its denominator and its signal.
    pulses = [(k, (lag - 1) * width + PULSE) for k, lag in f]
    pulses += [(UNFILTERED, lag * width + PULSE) for lag in range(nc)]
    source = [plant[n].source or 0 if plant[n].letter == "b" else -1 for n in data]
    paths = [OF_F + j if nf and j >= 0 else UNFILTERED for j in source]
    linear = pulses + [(k, inner + n) for n, k in enumerate(paths)]
    gradient = [(OF_C, lag * width + RESIDUAL) for lag in range(1, nc + 1)]
    gradient += [(OF_D, lag * width + MINUS_RESIDUAL) for lag in range(1, nd + 1)]
    gradient += [(k, lag * width + MINUS_W + k - OF_F) for k, lag in f]
    shared = gradient + [(k, lag * width + MINUS_DISTURBANCE) for k, lag in f]
    denominator, signal = np.transpose([*linear, *shared, (UNFILTERED, inner + len(data))])

    own = [np.arange(m * len(group)).reshape(m, -1) for group in (pulses, data)]
    rest = np.tile(m * len(linear) + np.arange(len(shared) + 1), (m, 1))
    of_x, of_f = itertools.count(len(pulses)), itertools.count(len(linear) + nc + nd)
    of_plant = [next(of_f if c.letter == "f" else of_x) for c in plant]
    return Columns(
        pulses=m * len(pulses),
        linear=m * len(linear),
        estimated=m * len(linear) + len(gradient),
        bounds=np.cumsum([m * len(linear), nc, nd, *nf]),
        first_x=len(pulses),
        first_c=len(linear),
        signal=signal.astype(np.int64),
        denominator=denominator,
        place=np.hstack([own[0], m * len(pulses) + own[1], rest]).astype(np.int64),
        regressors=np.array(data, np.int64),
        source=np.array(source, int),
        of_gradient=np.array([*of_plant, *range(len(linear), len(linear) + nc + nd)], np.int64),
    )


def inner_depth(orders: Orders) -> int:
    """Count the samples of history that the filters need, with the present one."""
    return 1 + max(orders.nc, orders.nd + max(orders.nf, default=0))


def order(columns: Columns, polynomial: int) -> int:
    return int(columns.bounds[polynomial + 1] - columns.bounds[polynomial])


def input_paths(columns: Columns) -> int:
    """Count the polynomials F."""
    return len(columns.bounds) - 1 - OF_F
