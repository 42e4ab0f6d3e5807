"""What Python has built in and C lacks, written in Python and translated like any other function.

Both back ends therefore agree with Python, and with each other, on NaN and on negative numbers.
The first three functions stand for operators of C.
"""

import math
from typing import Any

import numpy as np

from blockident.numerics.kernel_types import Halt
from blockident.numerics.vectors import clip, dot

LARGEST_WHOLE = 9e18
OUT_OF_RANGE = "IndexError: index is out of bounds"
UNEQUAL_LENGTHS = "ValueError: two vectors have different lengths"


def c_remainder(a: int, b: int) -> int:
    return a - b * c_quotient(a, b)


def c_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def c_truncate(x: float) -> int:
    return int(x)


def invoke(routine: Any, row: Any) -> None:
    """Call a routine on a row. In machine code, both are addresses."""
    routine(*row)


def larger(a: float, b: float) -> float:
    return b if b > a else a


def smaller(a: float, b: float) -> float:
    return b if b < a else a


def magnitude(n: int) -> int:
    return -n if n < 0 else n


def whole_modulo(a: int, b: int) -> int:
    if b == 0:
        return 0
    rest = c_remainder(a, b)
    return rest + b if rest != 0 and (rest < 0) != (b < 0) else rest


def whole_quotient(a: int, b: int) -> int:
    return c_quotient(a - whole_modulo(a, b), b) if b != 0 else 0


def real_modulo(a: float, b: float) -> float:
    rest = math.fmod(a, b)
    if rest == 0.0:
        return math.copysign(0.0, b)
    return rest + b if (rest < 0.0) != (b < 0.0) else rest


def real_quotient(a: float, b: float) -> float:
    return float(np.rint((a - real_modulo(a, b)) / b)) if b != 0.0 else a / b


def to_whole(x: float) -> int:
    """C leaves the conversion of NaN and of huge numbers undefined."""
    return c_truncate(x) if abs(x) < LARGEST_WHOLE else 0


def floor_to_whole(x: float) -> int:
    return int(np.floor(x))


def ceil_to_whole(x: float) -> int:
    return int(np.ceil(x))


def round_to_whole(x: float) -> int:
    return int(np.rint(x))


def is_finite(x: float) -> bool:
    return abs(x) < math.inf


def is_infinite(x: float) -> bool:
    return abs(x) == math.inf


def sign(x: float) -> float:
    return 1.0 if x > 0.0 else -1.0 if x < 0.0 else x


def checked_index(i: int, length: int) -> int:
    if not -length <= i < length:
        raise Halt(OUT_OF_RANGE)
    return i + length if i < 0 else i


def slice_bound(i: int, length: int) -> int:
    return max(i + length, 0) if i < 0 else min(i, length)


def check_lengths(a: int, b: int) -> None:
    if a != b:
        raise Halt(UNEQUAL_LENGTHS)


OPERATORS: dict[Any, str] = {c_remainder: "%", c_quotient: "/"}
STAND_INS: dict[Any, Any] = {
    math.floor: floor_to_whole,
    math.ceil: ceil_to_whole,
    round: round_to_whole,
    math.isfinite: is_finite,
    np.isfinite: is_finite,
    math.isinf: is_infinite,
    np.isinf: is_infinite,
    np.sign: sign,
    np.clip: clip,
    np.dot: dot,
}
# These are exact in every maths library, whereas the others may differ in the last place.
EXACT = {"sqrt", "fabs", "floor", "ceil", "rint", "copysign", "fmod", "isnan"}
_SAME_NAME = "sqrt fabs copysign fmod isnan exp expm1 log log1p log2 log10 hypot pow "
_SAME_NAME += "sin cos tan asin acos atan atan2 sinh cosh tanh"
LIBRARY = {getattr(module, name): name for name in _SAME_NAME.split() for module in (math, np)}
LIBRARY |= {np.floor: "floor", np.ceil: "ceil", np.rint: "rint"}
