"""Translating a kernel's expressions."""

import ast
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from blockident.compiler import support, tree
from blockident.compiler.fingerprints import is_own, is_plain
from blockident.compiler.scope import Scope, reads_memory
from blockident.compiler.source import Source, Unsupported
from blockident.compiler.tree import (
    REAL,
    TRUTH,
    WHOLE,
    Expression,
    binary,
    constant,
    convert,
    known,
)
from blockident.compiler.values import Array, Record, Value, form_of, mapped, parts
from blockident.numerics.vectors import dot, squared
from blockident.structures.equations.formulas import Formula, Formulas

SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.LShift: "<<", ast.RShift: ">>"},
}
CONVERSIONS = {float: REAL, np.float64: REAL, int: WHOLE, np.int64: WHOLE, bool: TRUTH}
SMALLEST_FLOAT, LARGEST_FLOAT = float(np.finfo("f4").tiny), float(np.finfo("f4").max)
MAX_CHOICES = 64  # in a tuple whose index is known only at run time
OUTSIDE = "it is outside the subset, which is loops and conditions over numbers"

Translate = Callable[[FunctionType, Sequence[Value]], tree.Function]


class Expressions:
    """The translation of the expressions in one function.

    Built-in kernels keep their indices and slices in range, and count from the end only with a
    constant. A user's function gets Python's rules for both, and a fault for an index out of range.
    """

    def __init__(self, source: Source, scope: Scope, translate: Translate, single: bool) -> None:
        self.source, self.scope, self._translate, self._single = source, scope, translate, single
        self.is_checked = not is_own(source.function)
        self.counters: dict[str, range | None] = {}  # of the loops under way, with known ranges
        self.element: tuple[Expression, Expression] | None = None  # see `Statements.fill`

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Name():
                if node.id in self.scope.names:
                    return self.scope.names[node.id]
                return self._outer(self.source.outer(node.id), node.id)
            case ast.Attribute():
                return self._attribute(self.value(node.value), node.attr)
            case ast.Subscript():
                return self._subscript(self.value(node.value), node.slice)
            case ast.Constant():
                return self._outer(node.value)
            case ast.Call():
                return self._call(node)
            case ast.BinOp():
                return self.arithmetic(node.op, *self.values([node.left, node.right]))
            case ast.Compare():
                return self._comparison(self.value(node.left), node.ops, node.comparators)
            case ast.Tuple() | ast.List():
                return self.values(node.elts)
            case ast.IfExp():
                ways = (functools.partial(self.value, way) for way in (node.body, node.orelse))
                return self._either(self.test(node.test), *ways)
            case ast.BoolOp():
                return self._joined(isinstance(node.op, ast.And), node.values, self.number_at)
            case ast.UnaryOp(op=ast.Not()):
                return tree.invert(self.test(node.operand))
            case ast.UnaryOp(op=ast.USub()):
                return tree.negate(self.number_at(node.operand))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.number_at(node.operand)
        raise Unsupported(OUTSIDE)

    def values(self, nodes: Sequence[ast.expr]) -> list[Value]:
        found: list[Value] = []
        for node in nodes:
            found, last = self.after(found, node)
            found.append(last)
        return found

    def after(self, earlier: Value, node: ast.expr) -> tuple[Value, Value]:
        """Evaluate a node. Return that and an earlier value, safe from the node's effects."""
        statements = self.scope.statements
        count, value = len(statements), self.value(node)
        if effects := statements[count:]:
            del statements[count:]
            earlier = self.scope.kept(earlier, reads_memory, "before")
            statements += effects
        return earlier, value

    def number(self, value: Value) -> Any:
        if isinstance(value, Expression) and value.type is not None:
            if self.element and self.element[0] not in tree.walk(value):
                return self.scope.kept(value, reads_memory, "value")  # before any number is set
            return value
        if not isinstance(value, Array):
            raise Unsupported("a number is needed here")
        if self.element is None or len(value.shape) > 1:
            raise Unsupported("this would make a new array, so write it as a loop over the numbers")
        index, length = self.element
        if known(value.shape[0]) == 1:
            return tree.load(value.data)
        self._check_lengths(value.shape[0], length)
        return tree.load(tree.offset(value.data, index))

    def _check_lengths(self, a: Expression, b: Expression) -> None:
        if a != b:
            self.call(support.check_lengths, [a, b])

    def number_at(self, node: ast.expr) -> Any:
        return self.number(self.value(node))

    def whole(self, value: Value) -> Expression:
        if (number := self.number(value)).type is REAL:
            raise Unsupported("a whole number is needed here, so convert it with int()")
        return convert(number, WHOLE)

    def test(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BoolOp):
            return self._joined(isinstance(node.op, ast.And), node.values, self.test)
        return convert(self.number_at(node), TRUTH)

    def _outer(self, value: Any, name: str = "") -> Value:
        """Take in an object that is known when translating."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and self._single:
            value = getattr(value, "single", value)
            if math.isfinite(value) and value and not SMALLEST_FLOAT < abs(value) < LARGEST_FLOAT:
                raise Unsupported(f"{value:g} does not fit a float")
        if isinstance(value, int | float):
            return constant(value, name)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and 0 < value.ndim < 4:
            kind = REAL if value.dtype.kind == "f" else WHOLE
            numbers = tuple(known(convert(self._outer(x), kind)) for x in value.flat)
            table = tree.Constant(tree.Pointer(kind), numbers, name or "table")
            return Array(table, tuple(map(constant, value.shape)))
        if isinstance(value, tuple) and not hasattr(value, "_fields"):
            return [self._outer(item) for item in value]
        return getattr(value, "py_func", value)  # which is the function behind numba's decorator

    def _attribute(self, owner: Value, name: str) -> Value:
        match owner:
            case Record() if name in owner.layout.fields:
                return owner.field(name)
            case Array() if name == "shape":
                return list(owner.shape)
            case Array() if name == "size":
                return _product(owner.shape)
            case Formulas():
                return self._outer(getattr(owner, name))
            case ModuleType() if hasattr(owner, name):
                if not self.is_checked and owner not in (math, np):
                    raise Unsupported(f"import {name} itself, so that the cache sees it change")
                return self._outer(getattr(owner, name))
        raise Unsupported(f".{name} is outside the subset, so write it as a loop")

    def _subscript(self, owner: Value, node: ast.expr) -> Value:
        if isinstance(owner, list):
            return self._item(owner, self._index(node, constant(len(owner))))
        indices = node.elts if isinstance(node, ast.Tuple) else [node]
        if not isinstance(owner, Array) or len(indices) > len(owner.shape):
            raise Unsupported("it has more indices than axes")
        data, shape = owner
        for index in indices:
            rest = shape[1:]
            if isinstance(index, ast.Constant) and index.value is ... and index is indices[-1]:
                break
            if not isinstance(index, ast.Slice):
                first, shape = self._index(index, shape[0]), rest
            elif index.step or index is not indices[-1]:
                raise Unsupported("the numbers of a slice must lie together, so use a loop")
            else:
                first, length = self._span(index, shape[0])
                shape = (length, *rest)
            data = tree.offset(data, _product([first, *rest]))
        return Array(data, shape) if shape else tree.load(data)

    def _item(self, items: list[Value], index: Expression) -> Value:
        if known(index) is not None:
            return items[known(index)]
        if len(items) > MAX_CHOICES:
            raise Unsupported(f"a table of over {MAX_CHOICES} numbers must be a NumPy array")
        index = self.scope.kept(index, reads_memory, "index")
        chosen = items[-1]
        for place in reversed(range(len(items) - 1)):
            chosen = _chosen(binary("==", index, constant(place)), items[place], chosen)
        return chosen

    def _index(self, node: ast.expr, length: Expression) -> Any:
        index = self.whole(self.value(node))
        number, size = known(index), known(length)
        if self.is_checked:
            span = self.counters.get(index.name) if isinstance(index, tree.Variable) else None
            if number is not None and size is not None and -size <= number < size:
                return constant(number % size)
            if not (span and size and 0 <= min(span[0], span[-1]) <= max(span[0], span[-1]) < size):
                return self.call(support.checked_index, [index, length])
        return binary("-", length, constant(-number)) if (number or 0) < 0 else index

    def _span(self, node: ast.Slice, length: Expression) -> tuple[Expression, Expression]:
        """Return where a slice begins, and its length."""

        def bound(node: ast.expr) -> Any:
            index = self.whole(self.value(node))
            if known(index) is not None and known(length) is not None:
                return constant(slice(known(index)).indices(known(length))[1])
            if self.is_checked:
                return self.call(support.slice_bound, [index, length])
            return binary("+", length, index) if (known(index) or 0) < 0 else index

        first = bound(node.lower) if node.lower else tree.ZERO
        count = binary("-", bound(node.upper) if node.upper else length, first)
        return first, self.call(max, [count, tree.ZERO]) if self.is_checked else count

    def arithmetic(self, operator: ast.AST, left: Value, right: Value) -> Any:
        if (sign := SIGNS.get(type(operator))) is None:
            raise Unsupported(OUTSIDE)
        if sign == "@":
            return self.call(dot, [left, right])
        a, b = self.number(left), self.number(right)
        are_whole = REAL not in (a.type, b.type)
        are_known = are_whole and known(a) is not None and (known(b) or 0) > 0
        match sign:
            case "/":
                return binary(sign, convert(a, REAL), b)
            case "**" if are_known:
                return constant(known(a) ** known(b))
            case "**":
                return self.call(squared, [a]) if known(b) == 2 else self.call(math.pow, [a, b])
            case "//" | "%" if are_known:
                return constant(divmod(known(a), known(b))[sign == "%"])
            case "//":
                return self.call(
                    support.whole_quotient if are_whole else support.real_quotient, [a, b]
                )
            case "%":
                return self.call(support.whole_modulo if are_whole else support.real_modulo, [a, b])
            case "&" | "|" | "^" | "<<" | ">>" if not are_whole:
                raise Unsupported(f"{sign} needs whole numbers or truth values")
        return binary(sign, a, b)

    def _comparison(self, left: Value, signs: list[ast.cmpop], rest: list[ast.expr]) -> Any:
        left, right = self.after(left, rest[0])
        if isinstance(signs[0], ast.In | ast.NotIn) and isinstance(right, list):
            test: Expression = tree.FALSE
            for item in reversed(right):
                test = _chosen(self.arithmetic(ast.Eq(), left, item), tree.TRUE, test)
            test = test if isinstance(signs[0], ast.In) else tree.invert(test)
        else:
            test = self.arithmetic(signs[0], left, right)
        if len(signs) == 1:
            return test
        onward = functools.partial(self._comparison, right, signs[1:], rest[1:])
        return self._either(test, onward, lambda: tree.FALSE)

    def _joined(
        self, is_and: bool, nodes: list[ast.expr], read: Callable[[ast.expr], Expression]
    ) -> Any:
        """Translate `and` or `or`, whose value is that of the operand that settles it."""
        first = read(nodes[0])
        if len(nodes) == 1:
            return first
        settled = constant(not is_and) if first.type is TRUTH else first
        test, rest = convert(first, TRUTH), functools.partial(self._joined, is_and, nodes[1:], read)
        if is_and:
            return self._either(test, rest, lambda: settled)
        return self._either(test, lambda: settled, rest)

    def _either(self, test: Expression, *ways: Callable[[], Value]) -> Value:
        """Evaluate the first of two ways if the test holds, and else the second."""
        if known(test) is not None:
            return ways[not known(test)]()
        with self.scope.block() as first:
            a = ways[0]()
        with self.scope.block() as second:
            b = ways[1]()
        chosen = _chosen(test, a, b)
        if not first and not second:
            return chosen
        result = mapped(chosen, lambda name, e: self.scope.temporary(name, e.type), "chosen")
        for statements, value in (first, a), (second, b):
            pairs = zip(parts(result), parts(value), strict=True)
            statements += [tree.Assign(target, convert(e, target.type)) for target, e in pairs]
        self.scope.emit(tree.If(test, first, second))
        return result

    def _call(self, node: ast.Call) -> Value:
        callee = self.value(node.func)
        if callee is bool and len(node.args) == 1:
            return self.test(node.args[0])
        values = self.values([*node.args, *(keyword.value for keyword in node.keywords)])
        if is_plain(callee) and (node.keywords or len(values) != callee.__code__.co_argcount):
            names, count = (str(keyword.arg) for keyword in node.keywords), len(node.args)
            named = dict(zip(names, values[count:], strict=True))
            try:
                bound = inspect.signature(callee).bind(*values[:count], **named)
            except TypeError as error:
                raise Unsupported(str(error)) from None
            every = bound.signature.parameters.items()
            values = [bound.arguments.get(n, self._outer(p.default)) for n, p in every]
        elif node.keywords:
            raise Unsupported("give its arguments by position")
        return self.call(callee, values)

    def call(self, callee: Any, values: list[Value]) -> Any:
        if not callable(callee):
            raise Unsupported("only a function can be called")
        if callee is np.array and len(values) == 1 and isinstance(values[0], list):
            return values[0]  # which serves to return several numbers
        if callee is len and values and isinstance(owner := values[0], Array | list):
            return owner.shape[0] if isinstance(owner, Array) else constant(len(owner))
        if callee in (dot, np.dot) and self.is_checked:
            if not all(isinstance(v, Array) and len(v.shape) == 1 for v in values):
                raise Unsupported(
                    "only the product of two vectors is known, so write this as a loop"
                )
            self._check_lengths(*(v.shape[0] for v in values))
        elif not (is_plain(callee) or isinstance(callee, Formula)):
            return self._call_built_in(callee, [self.number(value) for value in values])
        return self._call_function(support.STAND_INS.get(callee, callee), values)

    def _call_built_in(self, callee: Any, numbers: list[Expression]) -> Any:
        if callee in support.STAND_INS:
            return self._call_function(support.STAND_INS[callee], numbers)
        if callee in CONVERSIONS and len(numbers) == 1:
            if CONVERSIONS[callee] is WHOLE and numbers[0].type is REAL:
                return self.call(support.to_whole, numbers)
            return convert(numbers[0], CONVERSIONS[callee])
        if callee in (abs, np.abs) and len(numbers) == 1:
            return self.call(math.fabs if numbers[0].type is REAL else support.magnitude, numbers)
        if callee in (min, max) and len(numbers) > 1:
            kind, pick = (
                max(n.type for n in numbers),
                support.smaller if callee is min else support.larger,
            )
            if kind is WHOLE and None not in map(known, numbers):
                return constant(int(callee(map(known, numbers))))
            alike = (convert(number, kind) for number in numbers)
            return functools.reduce(lambda a, b: self.call(pick, [a, b]), alike)
        name = support.LIBRARY.get(callee)
        if name and len(numbers) == getattr(np, name).nin:
            reals = tuple(convert(number, REAL) for number in numbers)
            return tree.Call(TRUTH if name == "isnan" else REAL, name, reals)
        title = getattr(callee, "__name__", "this function")
        raise Unsupported(f"this use of {title} is outside the subset, so write it out")

    def _call_function(self, callee: Any, values: list[Value]) -> Value:
        scope, caller = self.scope, self.scope.function
        if callee in support.OPERATORS:
            return binary(support.OPERATORS[callee], *values)
        if callee is support.c_truncate:
            return convert(values[0], WHOLE)
        if callee is support.invoke:
            caller.faults["whatever the routine halts with"] = None
            return scope.emit(tree.Evaluate(tree.Call(None, "invoke", tuple(values))))
        function = self._translate(callee, values)
        if function.needs_separate_arrays:
            pointers = [e for e in parts(values) if isinstance(e.type, tree.Pointer)]
            if any(
                a != b and scope.may_overlap(a, b) for a, b in itertools.combinations(pointers, 2)
            ):
                raise Unsupported(f"its arrays may overlap, so use a loop in {callee.__name__}")
        results = [scope.temporary("result", kind) for kind in function.results]
        places = [tree.Operation(tree.Pointer(r.type), "address", (r,)) for r in results]
        call = call_of(function, [*parts(values), *places], caller)
        if function.returns is None:
            scope.emit(tree.Evaluate(call))
            return results or None
        if not (function.writes or function.faults):
            return call
        scope.emit(tree.Assign(result := scope.temporary(callee.__name__, call.type), call))
        return result


def call_of(function: tree.Function, given: list[Expression], caller: tree.Function) -> tree.Call:
    """Make a call, and note in the caller what it may do."""
    caller.callees[function] = None
    caller.faults |= function.faults
    caller.writes |= function.writes
    caller.needs_separate_arrays |= function.needs_separate_arrays
    pairs = zip(given, function.parameters, strict=True)
    return tree.Call(function.returns, function, tuple([convert(e, p.type) for e, p in pairs]))


def _product(factors: Sequence[Expression]) -> Expression:
    return functools.reduce(functools.partial(binary, "*"), factors)


def _chosen(test: Expression, a: Value, b: Value) -> Any:
    if known(test) is not None:
        return a if known(test) else b
    if form_of(a) != form_of(b):
        raise Unsupported("its two alternatives are different sorts of value")
    others = iter(parts(b))
    return mapped(a, lambda name, e: tree.choose(test, e, next(others)))
