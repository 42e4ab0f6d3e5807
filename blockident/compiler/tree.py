"""The typed tree into which kernels are translated, and from which LLVM and C are printed.

An expression has no effects, so the order in which its operands are evaluated never matters. A
call that writes to memory or may halt is always the whole of a statement.
"""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple


class Scalar(IntEnum):
    """The types of number. Where two meet, the narrower is converted to the wider."""

    TRUTH = 1
    WHOLE = 2
    REAL = 3


TRUTH, WHOLE, REAL = Scalar


class Field(NamedTuple):
    """A member of a struct. It is an array if it has a shape."""

    name: str
    type: "Scalar | Struct"
    shape: tuple[int, ...] | None
    word: int  # where it begins in the engine's memory, in which every number takes one word


@dataclass(eq=False)
class Struct:
    name: str
    fields: dict[str, Field] = field(default_factory=dict)


class Pointer(NamedTuple):
    to: Scalar | Struct


Type = Scalar | Pointer


@dataclass(slots=True)
class Expression:
    type: Any  # a Type, or None for a call that returns nothing


@dataclass(slots=True)
class Constant(Expression):
    """A number or, if its type is a pointer, a tuple of numbers to which it points."""

    value: Any
    name: str = field(default="", compare=False)  # under which the source refers to it


@dataclass(slots=True)
class Variable(Expression):
    name: str


@dataclass(slots=True)
class Load(Expression):
    address: Expression
    is_invariant: bool = False  # whether nothing that is translated ever changes it


@dataclass(slots=True)
class Member(Expression):
    """The address of a field of the struct that `owner` points to."""

    owner: Expression
    field: Field


@dataclass(slots=True)
class Operation(Expression):
    """An operator of C, or one of "offset", "choose", "convert", "negate" and "address"."""

    operator: str
    operands: tuple[Expression, ...]


@dataclass(slots=True)
class Call(Expression):
    function: "Function | str"  # text names a function of C's maths library, or is "invoke"
    arguments: tuple[Expression, ...]


class Assign(NamedTuple):
    target: Expression  # a Variable or a Load
    value: Expression


class Evaluate(NamedTuple):
    call: Call


class If(NamedTuple):
    test: Expression
    body: "list[Statement]"
    otherwise: "list[Statement]"


class While(NamedTuple):
    test: Expression
    body: "list[Statement]"


class For(NamedTuple):
    """A loop as `range` gives it. Its body changes neither the counter nor `stop`."""

    counter: Variable
    start: Expression
    stop: Expression
    step: int
    body: "list[Statement]"


class Return(NamedTuple):
    value: Expression | None


class Jump(NamedTuple):
    keyword: str  # "break" or "continue"


class Raise(NamedTuple):
    """Note a fault, and return from this function and all its callers."""

    message: str


class Comment(NamedTuple):
    text: str


Statement = Assign | Evaluate | If | While | For | Return | Jump | Raise | Comment


@dataclass(eq=False)
class Function:
    name: str
    doc: str = ""
    parameters: list[Variable] = field(default_factory=list)
    variables: dict[str, Type] = field(default_factory=dict)  # all that are assigned to
    body: list[Statement] = field(default_factory=list)
    returns: Scalar | None = None
    results: list[Scalar] = field(default_factory=list)  # a tuple, given through last parameters
    callees: dict["Function", None] = field(default_factory=dict)
    faults: dict[str, None] = field(default_factory=dict)  # the messages with which it may halt
    writes: bool = False
    needs_separate_arrays: bool = False  # as it sets a whole vector from another
    has_distinct_pointers: bool = False  # whether no two parameters reach the same memory

    def reachable(self, found: dict["Function", None] | None = None) -> list["Function"]:
        """List this function and all that it calls, with each after those that it calls."""
        found = {} if found is None else found
        for callee in self.callees:
            if callee not in found:
                callee.reachable(found)
        found[self] = None
        return list(found)


COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
SHIFTS = {"<<": operator.lshift, ">>": operator.rshift}
FOLDED = COMPARISONS | BITWISE | SHIFTS | {"+": operator.add, "-": operator.sub, "*": operator.mul}
PYTHON_TYPES = {TRUTH: bool, WHOLE: int, REAL: float}


def constant(value: float, name: str = "") -> Constant:
    kind = TRUTH if isinstance(value, bool) else WHOLE if isinstance(value, int) else REAL
    return Constant(kind, value, name)


ZERO, ONE, TRUE, FALSE = map(constant, (0, 1, True, False))


def known(e: Expression) -> Any:
    """Return the value of a constant, or None for any other expression."""
    return e.value if isinstance(e, Constant) else None


def convert(e: Expression, kind: Type) -> Expression:
    if e.type == kind:
        return e
    if isinstance(e, Constant):
        return constant(PYTHON_TYPES[kind](e.value))  # type: ignore[index]
    return binary("!=", e, ZERO) if kind is TRUTH else Operation(kind, "convert", (e,))


def binary(sign: str, a: Expression, b: Expression) -> Expression:
    """Apply an operator of C. Real arithmetic is never folded, as its precision is not known."""
    kind = max(a.type, b.type, TRUTH if sign in BITWISE else WHOLE)
    a, b = convert(a, kind), convert(b, kind)
    x, y = known(a), known(b)
    if x is not None and y is not None and sign in (COMPARISONS if kind is REAL else FOLDED):
        return constant(FOLDED[sign](x, y))
    if kind is WHOLE and sign in ("+", "-", "*"):
        neutral = 1 if sign == "*" else 0
        if y == neutral or (sign == "*" and x == 0):
            return a
        if (x == neutral and sign != "-") or (sign == "*" and y == 0):
            return b
    return Operation(TRUTH if sign in COMPARISONS else kind, sign, (a, b))


def negate(e: Expression) -> Expression:
    e = convert(e, max(e.type, WHOLE))
    is_literal = isinstance(e, Constant) and not (e.name and e.type is REAL)
    return constant(-known(e)) if is_literal else Operation(e.type, "negate", (e,))


def invert(test: Expression) -> Expression:
    if isinstance(test, Operation) and test.operator in ("==", "!="):
        return Operation(TRUTH, "!=" if test.operator == "==" else "==", test.operands)
    return Operation(TRUTH, "!", (test,)) if known(test) is None else constant(not known(test))


def choose(test: Expression, a: Expression, b: Expression) -> Expression:
    """Give `a if test else b`, of which only one is evaluated."""
    kind = a.type if a.type == b.type else max(a.type, b.type)
    if a == b and kind is not REAL:  # as 0.0 equals -0.0
        return a
    if kind is TRUTH and b == FALSE:
        return test if a == TRUE else Operation(TRUTH, "&&", (test, a))
    if kind is TRUTH and a == TRUE:
        return Operation(TRUTH, "||", (test, b))
    return Operation(kind, "choose", (test, convert(a, kind), convert(b, kind)))


def offset(pointer: Expression, by: Expression) -> Expression:
    if (base := without_offset(pointer)) is not pointer:
        pointer, by = base, binary("+", operands_of(pointer)[1], by)
    return pointer if known(by) == 0 else Operation(pointer.type, "offset", (pointer, by))


def without_offset(pointer: Expression) -> Expression:
    is_moved = isinstance(pointer, Operation) and pointer.operator == "offset"
    return operands_of(pointer)[0] if is_moved else pointer


def member(owner: Expression, name: str) -> Member:
    own = owner.type.to.fields[name]
    return Member(Pointer(own.type), owner, own)


def load(address: Expression) -> Load:
    return Load(address.type.to, address)


def operands_of(e: Expression) -> tuple[Expression, ...]:
    match e:
        case Operation():
            return e.operands
        case Load():
            return (e.address,)
        case Member():
            return (e.owner,)
        case Call():
            return e.arguments
    return ()


def walk(e: Expression) -> Iterator[Expression]:
    """Yield an expression and all that it is made of."""
    waiting = [e]
    while waiting:
        yield (e := waiting.pop())
        waiting += operands_of(e)


def blocks_of(statement: Statement) -> list[list[Statement]]:
    return [part for part in statement if isinstance(part, list)]


def expressions_of(statement: Statement) -> list[Expression]:
    return [part for part in statement if isinstance(part, Expression)]


def statements_in(block: list[Statement]) -> Iterator[Statement]:
    """Yield the statements of a block, and all those within them."""
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from statements_in(inner)


def mentions(statement: Statement) -> Iterator[Expression]:
    """Yield every expression that a statement, or any within it, is made of."""
    for inner in statements_in([statement]):
        for e in expressions_of(inner):
            yield from walk(e)
