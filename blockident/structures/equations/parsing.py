"""From the text of equations to a System. Python's parser reads it, and nothing runs it."""

import ast
import functools
import graphlib
import itertools
import math
import re
import textwrap
import warnings
from collections.abc import Iterator

from blockident.errors import InputError, counted, printable, refuse, shown, unknown
from blockident.structures.equations.expressions import (
    ONE,
    ZERO,
    Node,
    apply,
    choose,
    negation,
    number,
    symbol,
)
from blockident.structures.equations.functions import (
    FUNCTIONS,
    OPERATORS,
    domain_fault,
    interpolated,
)
from blockident.structures.equations.system import TIMES, Equation, System

MAX_CHARACTERS, MAX_DEPTH, MAX_STATES, MAX_NAME = 50_000, 100, 100, 100
CONSTANTS = {"pi": math.pi}
MOVES = ("der", "next")
# Python cannot assign to der(x), so that is read as der[x], which has the same length.
MOVE = re.compile(r"\b(der|next)( *)\(( *\w+ *)\)")
FORMS = "Write name = ..., der(state) = ... or next(state) = ..."
TOO_DEEP = f"an expression has at most {MAX_DEPTH} levels or terms. Give a part of it a name."


@functools.lru_cache(maxsize=256)
def parse(text: str, with_labels: bool = False) -> System:
    """Check a text of equations. `with_labels` allows names such as b1[u2] and "y(k-1)"."""
    if len(text) > MAX_CHARACTERS:
        limit = f"equations hold at most {MAX_CHARACTERS:,} characters"
        raise refuse(
            "", f"{limit}, and these have {len(text):,}. Divide them among several blocks."
        )
    return Parser(text, with_labels).system()


class Parser:
    def __init__(self, text: str, with_labels: bool) -> None:
        self.text, self.with_labels = text, with_labels
        self.lines = [printable(line) for line in text.splitlines()]
        self.lines = [(x if with_labels else x.partition("#")[0]).rstrip() for x in self.lines]
        self.code = [MOVE.sub(r"\1\2[\3]", line.lstrip()).replace("^", "**") for line in self.lines]
        self.statements: dict[str, ast.Assign] = {}
        self.equations: dict[str, Equation] = {}
        self.faults: list[tuple[Node, str]] = []  # of the equation under way

    def system(self) -> System:
        for statement in self._statements():
            self._declare(statement)
        if not self.statements:
            raise refuse("", f"there are no equations. {FORMS}")
        uses = {name: self._names_in(own.value) for name, own in self.statements.items()}
        for name in self._in_order(uses):
            statement, self.faults = self.statements[name], []
            value, source = self._value(statement.value, ONE), self._source(statement)
            place = f"line {statement.lineno}, {textwrap.shorten(source, 80, placeholder=' ...')},"
            faults = [(test, f"{place} {words}") for test, words in self.faults]
            leaves = (self.equations[n].leaves if n in self.equations else {n} for n in uses[name])
            own = frozenset[str]().union(*leaves)
            self.equations[name] = Equation(source, value, uses[name], own, faults)
        system = System(self.text, {name: self.equations[name] for name in self.statements})
        if (count := len(system.states)) > MAX_STATES:
            problem = f"equations have at most {MAX_STATES} states, and these have {count:,}."
            raise refuse("", f"{problem} Divide them among several blocks.")
        return system

    def _statements(self) -> list[ast.stmt]:
        try:
            with warnings.catch_warnings(action="ignore"):  # of what is refused below anyway
                return ast.parse("\n".join(self.code)).body
        except SyntaxError as error:
            line = min(max(error.lineno or 1, 1), len(self.lines))
            column = self._column(line, max(error.offset or 1, 1) - 1)
            why = error.msg.partition(". ")[0].partition(" (detected")[0]
            if "assign" in why:
                why = f"this cannot be assigned to. {FORMS[:-1]}"
            elif "string" in why and not self.with_labels:
                why = "a quote has no meaning here. For a derivative, write der(x)"
            elif "nested" in why:
                why = TOO_DEEP[:-1]
            elif why == "invalid syntax":
                why += ". Look for a missing operator, or for a name that Python reserves"
            near = shown(self.lines[line - 1][max(column - 25, 0) : column + 25].strip())
            raise refuse(f"line {line}, column {column + 1}", f"in {near}: {why}.") from None
        except (RecursionError, MemoryError):
            longest = max(range(len(self.lines)), key=lambda i: len(self.lines[i]))
            raise refuse(f"line {longest + 1}", TOO_DEEP) from None

    def _column(self, line: int, offset: int) -> int:
        """Find the character of a line that gave the one at this offset in its code."""
        written = self.lines[line - 1]
        ends = itertools.accumulate(1 + (letter == "^") for letter in written.lstrip())
        return len(written) - len(written.lstrip()) + sum(end <= offset for end in ends)

    def _at(self, line: int, byte: int) -> int:
        return self._column(line, len(self.code[line - 1].encode()[:byte].decode()))

    def _place(self, node: ast.expr | ast.stmt) -> str:
        return f"line {node.lineno}, column {self._at(node.lineno, node.col_offset) + 1}"

    def _source(self, node: ast.expr | ast.stmt) -> str:
        last = node.end_lineno or node.lineno
        lines = self.lines[node.lineno - 1 : last]
        lines[-1] = lines[-1][: self._at(last, node.end_col_offset or 0)]
        lines[0] = lines[0][self._at(node.lineno, node.col_offset) :]
        return " ".join(" ".join(lines).split())

    def _refusal(self, node: ast.expr | ast.stmt, problem: str) -> InputError:
        return refuse(self._place(node), f"{shown(self._source(node))} {problem}")

    def _name(self, node: ast.AST) -> str | None:
        match node:
            case ast.Name(id=name):
                if name.startswith("_") or len(name) > MAX_NAME:
                    rule = f"must begin with a letter, and end by {MAX_NAME} characters."
                    raise self._refusal(node, rule)
                return name
            case ast.Subscript(value=ast.Name(id=kind), slice=ast.Name() as state) if kind in MOVES:
                return f"{kind}({self._name(state)})"
            case ast.Subscript(value=ast.Name()) if self.with_labels:
                return self._source(node)
            case ast.Constant(value=str()) if self.with_labels:
                return self._source(node)[1:-1]
        return None

    def _declare(self, statement: ast.stmt) -> None:
        if not isinstance(statement, ast.Assign) or statement.targets[1:]:
            raise self._refusal(statement, f"is not an equation. {FORMS}")
        [target] = statement.targets
        if (name := self._name(target)) is None:
            raise self._refusal(target, f"cannot be assigned to. {FORMS}")
        subject = name.removesuffix(")").rpartition("(")[2]
        if subject in (*TIMES, *CONSTANTS):
            raise self._refusal(target, "has a meaning of its own. Choose another name.")
        for form in subject, *(f"{kind}({subject})" for kind in MOVES):
            if earlier := self.statements.get(form):
                cure = "Keep one." if form == name else "A state gets its first value from initial."
                problem = f"{subject} is defined twice, here and on line {earlier.lineno}. {cure}"
                raise refuse(self._place(target), problem)
        self.statements[name] = statement

    def _names_in(self, expression: ast.expr) -> tuple[str, ...]:
        """List the names that an expression uses, from left to right, and check its depth."""
        names, waiting = dict[str, None](), [(expression, 1)]
        while waiting:
            node, depth = waiting.pop()
            if depth > MAX_DEPTH:
                raise refuse(self._place(expression), TOO_DEEP)
            if (name := self._name(node)) is not None:
                names[name] = None
            else:
                parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
                waiting += [(p, depth + 1) for p in parts if isinstance(p, ast.expr)][::-1]
        return tuple(name for name in names if name not in CONSTANTS)

    def _in_order(self, uses: dict[str, tuple[str, ...]]) -> list[str]:
        try:
            return [
                name for name in graphlib.TopologicalSorter(uses).static_order() if name in uses
            ]
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            path = textwrap.shorten(", which needs ".join(circle[1:]), 200, placeholder=" ...")
            problem = f"a circular definition: {circle[0]} needs {path}."
            cure = "Solve for one of them, or make it a state with der or next."
            raise refuse(self._place(self.statements[circle[0]]), f"{problem} {cure}") from None

    def _value(self, node: ast.expr, is_taken: Node) -> Node:
        """Build an expression. `is_taken` is the condition under which its value is used."""
        if (name := self._name(node)) is not None:
            return self._named(node, name)
        match node:
            case ast.Constant(value=int() | float() as value):
                if not abs(value) < 1e308:
                    raise self._refusal(node, "is too large a number.")
                return number(value)
            case ast.BinOp() if type(node.op) in OPERATORS:
                operands = self._value(node.left, is_taken), self._value(node.right, is_taken)
                return self._checked(OPERATORS[type(node.op)](*operands), is_taken)
            case ast.UnaryOp() if type(node.op) in OPERATORS:
                return OPERATORS[type(node.op)](self._value(node.operand, is_taken))
            case ast.Compare() if all(type(sign) in OPERATORS for sign in node.ops):
                sides = [self._value(side, is_taken) for side in [node.left, *node.comparators]]
                pairs = zip(node.ops, itertools.pairwise(sides), strict=True)
                return math.prod((OPERATORS[type(sign)](*pair) for sign, pair in pairs), start=ONE)
            case ast.BoolOp():
                is_or, goes_on = isinstance(node.op, ast.Or), ONE
                for part in node.values:
                    is_false = negation(self._value(part, _both(is_taken, goes_on)))
                    goes_on = _both(goes_on, is_false if is_or else negation(is_false))
                return negation(goes_on) if is_or else goes_on
            case ast.IfExp():
                test = self._value(node.test, is_taken)
                first = self._value(node.body, _both(is_taken, test))
                second = self._value(node.orelse, _both(is_taken, negation(test)))
                return apply(choose, test, first, second)
            case ast.Call(func=ast.Name(id=function), keywords=[]):
                return self._checked(self._call(node, function, is_taken), is_taken)
        allowed = (
            "numbers, names, + - * / ** %, comparisons, if and else, and functions such as sin"
        )
        raise self._refusal(node, f"is not allowed. An equation holds {allowed}.")

    def _named(self, node: ast.expr, name: str) -> Node:
        if name in self.equations:
            return self.equations[name].value
        if not (name.isidentifier() or self.with_labels):
            raise self._refusal(node, "is used, but no equation defines it.")
        return number(CONSTANTS[name]) if name in CONSTANTS else symbol(name)

    def _checked(self, value: Node, is_taken: Node) -> Node:
        if (fault := domain_fault(value)) and fault[0] is not ZERO:
            self.faults.append((_both(is_taken, fault[0]), fault[1]))
        return value

    def _call(self, call: ast.Call, function: str, is_taken: Node) -> Node:
        if function in MOVES:
            raise self._refusal(call, "must hold the name of one state.")
        if function == "interp":
            return self._table(call, is_taken)
        if function not in FUNCTIONS:
            why = {"ln": "Write log.", "mod": "Write a % b.", "where": "Write a if test else b."}
            known = [*FUNCTIONS, "interp"]
            raise InputError(*unknown(self._place(call), "function", function, known, why).faults)
        build, count = FUNCTIONS[function]
        if len(call.args) != (count or max(len(call.args), 2)):
            wanted = counted(count, "argument") if count else "2 arguments or more"
            raise self._refusal(call, f"must have {wanted}.")
        return build(*self._values(call.args, is_taken))

    def _values(self, nodes: list[ast.expr], is_taken: Node) -> Iterator[Node]:
        return (self._value(node, is_taken) for node in nodes)

    def _table(self, call: ast.Call, is_taken: Node) -> Node:
        match call.args:
            case [x, ast.List(elts=[_, _, *_] as at), ast.List(elts=of)] if len(at) == len(of):
                points, values = (list(self._values(own, is_taken)) for own in (at, of))
                known = [point.leaf for point in points if isinstance(point.leaf, float)]
                if len(known) < len(points) or known != sorted(set(known)):
                    raise self._refusal(call.args[1], "must be numbers that rise.")
                return interpolated(self._value(x, is_taken), points, values)
        example = "interp(x, [0, 1, 2], [3.0, 3.6, 4.2])"
        raise self._refusal(call, f"must have two lists of one length, as in {example}.")


def _both(first: Node, second: Node) -> Node:
    """Join two conditions. Where the first is false, the second may even be NaN."""
    return second if first is ONE else apply(choose, first, second, ZERO)
