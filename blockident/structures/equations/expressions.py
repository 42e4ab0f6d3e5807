"""Expression trees over real numbers, and their exact derivatives.

A truth value is 1 or 0. NaN passes through every operation, except from the branch of a choice that
is not taken.
"""

import math
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

Operation = Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A number, a name, or an operation on other nodes. Equal nodes are one object.

    Its operators serve to write derivatives, so they leave out what is multiplied by zero.
    """

    operation: Operation | None
    operands: tuple["Node", ...] = ()
    leaf: Any = None  # the number or the name

    def __add__(self, other: "Node") -> "Node":
        return (
            self if other is ZERO else other if self is ZERO else apply(operator.add, self, other)
        )

    def __sub__(self, other: "Node") -> "Node":
        return (
            self if other is ZERO else -other if self is ZERO else apply(operator.sub, self, other)
        )

    def __neg__(self) -> "Node":
        return self if self is ZERO else apply(operator.neg, self)

    def __mul__(self, other: "Node") -> "Node":
        if ZERO in (self, other):
            return ZERO
        return self if other is ONE else other if self is ONE else apply(operator.mul, self, other)

    def __truediv__(self, other: "Node") -> "Node":
        return self if self is ZERO else apply(operator.truediv, self, other)


_nodes = weakref.WeakValueDictionary[Hashable, Node]()


def number(value: float) -> Node:
    return _nodes.setdefault(float(value).hex(), Node(None, leaf=float(value)))


def symbol(name: str) -> Node:
    return _nodes.setdefault((name,), Node(None, leaf=name))


def apply(operation: Operation, *operands: Node) -> Node:
    """Make the node for an operation. One on numbers alone is worked out, unless that fails."""
    if all(isinstance(operand.leaf, float) for operand in operands):
        with np.errstate(all="ignore"):
            value = calculate(operation, [np.float64(operand.leaf) for operand in operands])
        if math.isfinite(value):
            return number(value)
    return _nodes.setdefault((operation, operands), Node(operation, operands))


def calculate(operation: Operation, values: list[np.float64]) -> np.float64:
    """Give the very number that compiled code gives."""
    try:
        return np.float64(operation(*values))
    except (ValueError, OverflowError):  # where C's maths library gives NaN or infinity
        return np.float64(getattr(np, operation.__name__)(*values))


def in_order(roots: Iterable[Node]) -> list[Node]:
    """List all the nodes of some expressions, each after its operands."""
    done: dict[Node, None] = {}
    waiting = list(roots)[::-1]
    while waiting:
        if missing := [operand for operand in waiting[-1].operands if operand not in done]:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)


def minimum(a: float, b: float) -> float:
    return a if a < b or math.isnan(a) else b


def maximum(a: float, b: float) -> float:
    return a if a >= b or math.isnan(a) else b


def less(a: float, b: float) -> float:
    return 1.0 if a < b else 0.0 if a >= b else math.nan


def equal(a: float, b: float) -> float:
    return 1.0 if a == b else 0.0 if a < b or a > b else math.nan


def choose(test: float, a: float, b: float) -> float:
    return a if abs(test) > 0.0 else b if test == 0.0 else math.nan


def is_missing(a: float) -> float:
    return 1.0 if math.isnan(a) else 0.0


def finite_or_zero(slope: float) -> float:
    """The slope of sqrt at 0 counts as 0, so that sqrt(max(h, 0)) has a derivative everywhere."""
    return slope if abs(slope) < math.inf else 0.0


ZERO, HALF, ONE = number(0), number(0.5), number(1)


def negation(test: Node) -> Node:
    return apply(equal, test, ZERO)


def power(base: Node, exponent: Node) -> Node:
    if exponent.leaf in (2, 3):  # which is many times as fast
        square = apply(operator.mul, base, base)
        return square if exponent.leaf == 2 else apply(operator.mul, square, base)
    return apply(math.pow, base, exponent)


def _guarded(slope: Node) -> Node:
    return apply(finite_or_zero, slope)


def _arcsine_slope(a: Node) -> Node:
    return _guarded(ONE / apply(math.sqrt, ONE - a * a))


def _power_rule(y: Node, a: Node, b: Node, da: Node, db: Node) -> Node:
    return _guarded(b * power(a, b - ONE)) * da + _guarded(y * apply(math.log, a)) * db


# The change of a result y, given its operands and their changes. Any other operation has none.
RULES: dict[Operation, Callable[..., Node]] = {
    operator.add: lambda y, a, b, da, db: da + db,
    operator.sub: lambda y, a, b, da, db: da - db,
    operator.neg: lambda y, a, da: -da,
    operator.mul: lambda y, a, b, da, db: da * b + a * db,
    operator.truediv: lambda y, a, b, da, db: (da - y * db) * (ONE / b),
    operator.mod: lambda y, a, b, da, db: da - (a - y) / b * db,
    math.pow: _power_rule,
    math.sqrt: lambda y, a, da: _guarded(HALF / y) * da,
    math.exp: lambda y, a, da: y * da,
    math.log: lambda y, a, da: ONE / a * da,
    math.log10: lambda y, a, da: number(1 / math.log(10)) / a * da,
    math.log2: lambda y, a, da: number(1 / math.log(2)) / a * da,
    math.sin: lambda y, a, da: apply(math.cos, a) * da,
    math.cos: lambda y, a, da: -apply(math.sin, a) * da,
    math.tan: lambda y, a, da: (ONE + y * y) * da,
    math.asin: lambda y, a, da: _arcsine_slope(a) * da,
    math.acos: lambda y, a, da: -_arcsine_slope(a) * da,
    math.atan: lambda y, a, da: ONE / (ONE + a * a) * da,
    math.atan2: lambda y, a, b, da, db: _guarded(ONE / (a * a + b * b)) * (b * da - a * db),
    math.hypot: lambda y, a, b, da, db: _guarded(ONE / y) * (a * da + b * db),
    math.sinh: lambda y, a, da: apply(math.cosh, a) * da,
    math.cosh: lambda y, a, da: apply(math.sinh, a) * da,
    math.tanh: lambda y, a, da: (ONE - y * y) * da,
    math.fabs: lambda y, a, da: apply(np.sign, a) * da,
    minimum: lambda y, a, b, da, db: apply(choose, apply(less, a, b), da, db),
    maximum: lambda y, a, b, da, db: apply(choose, apply(less, a, b), db, da),
    choose: lambda y, test, a, b, _, da, db: da if da is db else apply(choose, test, da, db),
}

JUMPS = {less, equal, operator.mod, np.sign, np.floor, np.ceil, np.rint}

Changes = dict[Hashable, Node]  # by the direction in which a node changes


def differentiate(roots: Iterable[Node], seeds: Mapping[Node, Changes]) -> dict[Node, Changes]:
    """Find the changes of every node, given those of some symbols. Zeros are left out."""
    found: dict[Node, Changes] = {}
    for node in in_order(roots):
        found[node] = dict(seeds.get(node, {}))
        if node.operation in RULES:
            inner = [found[operand] for operand in node.operands]
            for key in dict.fromkeys(key for changes in inner for key in changes):
                given = (changes.get(key, ZERO) for changes in inner)
                if (change := RULES[node.operation](node, *node.operands, *given)) is not ZERO:
                    found[node][key] = change
    return found
