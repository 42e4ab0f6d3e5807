"""The types with which a kernel annotates its arguments, and the exception that it may raise.

Memory has one of three roles. What a block declares as `State` lasts from tick to tick, and is all
that `set`, a reset and a checkpoint carry. What is annotated `Const` follows from the parameters,
and what is annotated `Work` is scratch. These two also mark the fields of a record that is State.
"""

import math
from enum import Enum
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray


class Role(Enum):
    """The purpose of a part of a block's memory."""

    CONSTANT = "constant"
    STATE = "state"
    SCRATCH = "scratch"


class ArrayType(NamedTuple):
    """The element type and number of axes with which a kernel sees an array."""

    dtype: Any
    rank: int


Vector = Annotated[NDArray[np.float64], ArrayType(np.float64, 1)]
Matrix = Annotated[NDArray[np.float64], ArrayType(np.float64, 2)]
Matrices = Annotated[NDArray[np.float64], ArrayType(np.float64, 3)]
Counts = Annotated[NDArray[np.int64], ArrayType(np.int64, 1)]
Indices = Annotated[Counts, Role.CONSTANT]
IndexMatrix = Annotated[NDArray[np.int64], ArrayType(np.int64, 2), Role.CONSTANT]
T = TypeVar("T")
Const = Annotated[T, Role.CONSTANT]  # no kernel can write to it
Work = Annotated[T, Role.SCRATCH]  # each tick writes it before reading it


class Threshold(float):
    """A constant that depends on the precision. Code that is exported in float takes `single`."""

    single: float

    def __new__(cls, double: float, single: float = math.nan) -> Self:
        threshold = super().__new__(cls, double)
        threshold.single = single
        return threshold


# Far beyond any physical quantity, yet small enough that its square is still finite.
DIVERGED = Threshold(1e100, single=1e18)


class Halt(Exception):
    """The exception with which a kernel stops the run, as in `raise bi.Halt("why")`.

    The caller gets a RunError, which adds the block's name and the sample to the text.

    Example:
        >>> @bi.block(compiled=False)
        ... def Fuse(current):
        ...     if current > 10:
        ...         raise bi.Halt("the fuse blew.")
        ...     return current
        >>> try:
        ...     bi.simulate(Fuse(), inputs={"current": [1, 20]})
        ... except bi.RunError as error:
        ...     print(error)
        Fuse, sample 1: the fuse blew.
    """
