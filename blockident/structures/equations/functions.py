"""The operators and functions that equations may use, and where each has no value."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from blockident.structures.equations.expressions import (
    ONE,
    ZERO,
    Node,
    apply,
    equal,
    is_missing,
    less,
    maximum,
    minimum,
    negation,
    power,
)

Builder = Callable[..., Node]


def _of(operation: Callable[..., object]) -> Builder:
    return functools.partial(apply, operation)


def _over_all(operation: Callable[..., object]) -> Builder:
    return lambda *operands: functools.reduce(_of(operation), operands)


def _clip(x: Node, lower: Node, upper: Node) -> Node:
    return apply(minimum, upper, apply(maximum, x, lower))


def interpolated(x: Node, points: list[Node], values: list[Node]) -> Node:
    """Join the values by straight lines, and hold the first and the last beyond them."""
    result = values[0]
    for (left, right), (low, high) in zip(pairwise(points), pairwise(values), strict=True):
        # At a point itself, the slope is that of the line which begins there, or of the last one.
        ends = apply(maximum, x, left), right
        within = apply(minimum, *(ends[::-1] if right is points[-1] else ends))
        result += (high - low) / (right - left) * (within - left)
    return result


OPERATORS: dict[type, Builder] = {
    ast.Add: _of(operator.add),
    ast.Sub: _of(operator.sub),
    ast.Mult: _of(operator.mul),
    ast.Div: _of(operator.truediv),
    ast.Mod: _of(operator.mod),
    ast.Pow: power,
    ast.USub: _of(operator.neg),
    ast.UAdd: lambda a: a,
    ast.Not: negation,
    ast.Lt: _of(less),
    ast.Gt: lambda a, b: apply(less, b, a),
    ast.LtE: lambda a, b: negation(apply(less, b, a)),
    ast.GtE: lambda a, b: negation(apply(less, a, b)),
    ast.Eq: _of(equal),
    ast.NotEq: lambda a, b: negation(apply(equal, a, b)),
}

_OF_ONE = "sqrt exp log log10 log2 sin cos tan asin acos atan sinh cosh tanh"
# Each with its number of arguments, where None is two or more.
FUNCTIONS: dict[str, tuple[Builder, int | None]] = {
    **{name: (_of(getattr(math, name)), 1) for name in _OF_ONE.split()},
    "atan2": (_of(math.atan2), 2),
    "hypot": (_of(math.hypot), 2),
    "pow": (power, 2),
    "abs": (_of(math.fabs), 1),
    "sign": (_of(np.sign), 1),
    "floor": (_of(np.floor), 1),
    "ceil": (_of(np.ceil), 1),
    "round": (_of(np.rint), 1),
    "min": (_over_all(minimum), None),
    "max": (_over_all(maximum), None),
    "clip": (_clip, 3),
    "isnan": (_of(is_missing), 1),
}

INSIDE = "Keep its argument in range with max or clip."


def domain_fault(node: Node) -> tuple[Node, str] | None:
    """Return the condition under which an operation has no finite value, and the words for that."""
    if not node.operands:
        return None
    a, b = node.operands[0], node.operands[-1]
    if node.operation is math.sqrt:
        cure = "If that is meant to count as zero, write sqrt(max(..., 0))."
        return apply(less, a, ZERO), f"takes the square root of a negative number. {cure}"
    if node.operation in (math.log, math.log10, math.log2):
        words = f"takes the logarithm of zero or of a negative number. {INSIDE}"
        return negation(apply(less, ZERO, a)), words
    if node.operation in (math.asin, math.acos):
        words = f"takes {node.operation.__name__} of a number beyond 1 or -1. {INSIDE}"
        return apply(less, ONE, apply(math.fabs, a)), words
    if node.operation in (operator.truediv, operator.mod):
        return negation(b), "divides by zero. Allow for that, as in a / b if b != 0 else 0."
    if node.operation is math.pow:
        is_root = apply(less, a, ZERO) * apply(less, apply(np.floor, b), b)
        words = "raises a negative number to a fraction, or zero to a negative power."
        return is_root + negation(a) * apply(less, b, ZERO), f"{words} {INSIDE}"
    return None
