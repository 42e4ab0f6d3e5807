"""What readable C needs to know of a function: which variables it uses, where, and how."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from blockident.compiler import tree
from blockident.compiler.tree import Assign, Call, Expression, Function, Load, Statement, Variable


class Usage:
    """The analysis of one function, given those of all that it calls.

    needed: the variables and parameters that have any effect.
    written: the pointers through which it writes. All others can point to const.
    """

    needed: set[str]
    written: set[str]

    def __init__(self, function: Function, others: dict[Function, "Usage"]) -> None:
        self.function, self._others = function, others
        needed, written = set[str](), set[str]()
        reads, points_into = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        for statement in tree.statements_in(function.body):
            match statement:
                case Assign(Variable(name=name), value) if not has_effects(value):
                    reads[name] |= self._names([value])
                    points_into[name] |= set(_roots(value))
                    continue
            own = tree.expressions_of(statement)
            if isinstance(statement, Assign) and isinstance(statement.target, Load):
                written |= set(_roots(statement.target.address))
            elif isinstance(statement, Assign):
                own = [statement.value]
            needed |= self._names(own)
            for call in (e for e in own if isinstance(e, Call) and e.function in others):
                callee = others[call.function]  # type: ignore[index]
                for parameter, argument in callee.given(call):
                    written |= set(_roots(argument) if parameter.name in callee.written else ())
        self.needed, self.written = _closure(needed, reads), _closure(written, points_into)
        every = (e for statement in function.body for e in tree.mentions(statement))
        self._mentions = Counter(e.name for e in every if isinstance(e, Variable))
        self.body = self._pruned(function.body)

    def given(self, call: Call) -> list[tuple[Variable, Expression]]:
        """Pair each parameter that this function needs with its argument in a call."""
        pairs = zip(self.function.parameters, call.arguments, strict=True)
        return [(parameter, e) for parameter, e in pairs if parameter.name in self.needed]

    def _names(self, expressions: Iterable[Expression]) -> set[str]:
        return {e.name for e in self._walk(expressions) if isinstance(e, Variable)}

    def _walk(self, expressions: Iterable[Expression]) -> Iterator[Expression]:
        """Yield what some expressions are made of, but for arguments that are not needed."""
        waiting = list(expressions)
        while waiting:
            yield (e := waiting.pop())
            if isinstance(e, Call) and isinstance(e.function, Function):
                waiting += (argument for _, argument in self._others[e.function].given(e))
            else:
                waiting += tree.operands_of(e)

    def expressions(self) -> Iterator[Expression]:
        """Yield every expression that will be printed."""
        return self._walk(e for s in tree.statements_in(self.body) for e in tree.expressions_of(s))

    def _pruned(self, block: list[Statement]) -> list[Statement]:
        """Copy a block without its assignments to variables that are not needed."""
        kept: list[Statement] = []
        for statement in block:
            match statement:
                case Assign(Variable(name=name), value) if name not in self.needed:
                    kept += [tree.Evaluate(value)] if has_effects(value) else []  # type: ignore[arg-type]
                case Assign(Variable() as target, Variable() as value) if self._is_relay(
                    value, kept
                ):
                    kept[-1] = Assign(target, tree.expressions_of(kept[-1])[1])
                    self.needed.remove(value.name)
                case _:
                    parts = (self._pruned(p) if isinstance(p, list) else p for p in statement)
                    kept.append(type(statement)(*parts))  # type: ignore[arg-type]
        return kept

    def _is_relay(self, variable: Variable, before: list[Statement]) -> bool:
        """Whether it is a temporary that the statement before sets, and that is read only once."""
        is_just_set = (
            bool(before) and isinstance(before[-1], Assign) and before[-1].target == variable
        )
        return is_just_set and "#" in variable.name and self._mentions[variable.name] == 2

    def declaring(self, name: str, block: list[Statement]) -> list[Statement] | None:
        """Find the statements that can declare a variable, or None if it must be declared first."""
        found: list[Statement] = []
        for statement in block:
            own = tree.expressions_of(statement)
            if isinstance(statement, Assign | tree.For) and own[0] == Variable(own[0].type, name):
                if name in self._names(own[1:]):
                    return None
                if isinstance(statement, Assign):
                    return [*found, statement]
                found.append(statement)
            elif name in self._names(own):
                return None
            else:
                for inner in tree.blocks_of(statement):
                    if (within := self.declaring(name, inner)) is None:
                        return None
                    found += within
        return found


def has_effects(e: Expression) -> bool:
    function = e.function if isinstance(e, Call) else None
    return isinstance(function, Function) and bool(function.writes or function.faults)


def _roots(pointer: Expression) -> Iterator[str]:
    """Yield the variables from which a pointer is derived."""
    if isinstance(pointer.type, tree.Pointer):
        if isinstance(pointer, Variable):
            yield pointer.name
        for operand in tree.operands_of(pointer):
            yield from _roots(operand)


def _closure(names: set[str], leads_to: dict[str, set[str]]) -> set[str]:
    waiting = list(names)
    while waiting:
        waiting += (new := leads_to[waiting.pop()] - names)
        names |= new
    return names
