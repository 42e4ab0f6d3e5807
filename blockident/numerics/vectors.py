"""Operations on vectors, written as loops so that they compile without allocating."""

from blockident.numerics.kernel_types import Const, Indices, Matrix, Vector


def copy(source: Vector, target: Vector) -> None:
    for i in range(len(target)):
        target[i] = source[i]


def clear(target: Vector) -> None:
    for i in range(len(target)):
        target[i] = 0.0


def pick(source: Vector, indices: Indices, target: Vector) -> None:
    """Set target = source[indices]."""
    for i in range(len(indices)):
        target[i] = source[indices[i]]


def gather(source: Const[Vector], first: int, count: int, target: Vector) -> None:
    """Set so many entries of the target from `first` on. A single number is repeated."""
    for i in range(count):
        target[first + i] = source[i if len(source) > 1 else 0]


def scatter(source: Const[Vector], index: int, target: Vector) -> None:
    target[0] = source[index]


def transpose(source: Matrix, target: Matrix) -> None:
    for i in range(len(target)):
        for j in range(target.shape[1]):
            target[i, j] = source[j, i]


def squared(x: float) -> float:
    """Python's x ** 2 calls pow, which now and then rounds otherwise than compiled code does."""
    return x * x


def dot(a: Vector, b: Vector) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def multiply(M: Matrix, x: Vector, y: Vector) -> None:
    """Set y = M x."""
    clear(y)
    accumulate(M, x, y)


def accumulate(M: Matrix, x: Vector, y: Vector) -> None:
    """Add M x to y. A zero entry is no connection, so a missing sample does not cross it."""
    for i in range(len(y)):
        total = y[i]
        for j in range(len(x)):
            if M[i, j] != 0.0:
                total += M[i, j] * x[j]
        y[i] = total


def push(past: Vector, newest: Vector) -> None:
    """Shift a history, which has its newest sample first, and put `newest` in front."""
    for i in range(len(past) - 1, len(newest) - 1, -1):
        past[i] = past[i - len(newest)]
    for i in range(min(len(newest), len(past))):
        past[i] = newest[i]


def push_one(past: Vector, newest: float) -> None:
    """Shift the history of a scalar, and put `newest` in front."""
    for i in range(len(past)):
        past[i], newest = newest, past[i]


def clip(u: float, lower: float, upper: float) -> float:
    """Keep u between two limits. NaN passes through."""
    return lower if u < lower else upper if u > upper else u
