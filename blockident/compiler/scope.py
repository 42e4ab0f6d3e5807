"""The variables of a function that is being translated, and the statements made so far."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from blockident.compiler.source import Unsupported
from blockident.compiler.tree import (
    WHOLE,
    Assign,
    Call,
    Constant,
    Expression,
    Function,
    Load,
    Statement,
    Type,
    Variable,
    convert,
    walk,
    without_offset,
)
from blockident.compiler.values import Value, form_of, mapped


class Scope:
    """One attempt at translating a function.

    A variable has one type throughout, the widest of all that it is given. One that is only ever
    given one whole constant is replaced by it. Where an assignment shows either to have been
    misjudged, the attempt `is_stale`, and another begins with the `types` that it found.
    """

    def __init__(self, function: Function, types: dict[str, Type]) -> None:
        self.function, self.types, self.is_stale = function, types, False
        self.statements = function.body
        self.names: dict[str, Value] = {}
        self.assigned: list[str] = []  # every variable that is assigned to, in order
        self._forms: dict[str, Hashable] = {}
        self._constants: dict[str, int] = {}

    def emit(self, statement: Statement) -> None:
        self.statements.append(statement)

    @contextmanager
    def block(self) -> Iterator[list[Statement]]:
        """Collect the statements that are emitted meanwhile in a list of their own."""
        outer, self.statements = self.statements, []
        try:
            yield self.statements
        finally:
            self.statements = outer

    def widened(self, name: str, kind: Type) -> Type:
        """Return the type of a variable, now that it is also given this one."""
        before = self.types.setdefault(name, kind)
        if before != kind and kind > before:  # type: ignore[operator]
            self.types[name], self.is_stale = kind, True
        return self.types[name]

    def bind(self, name: str, value: Value) -> None:
        self._name(name, value, self._assign)

    def bind_parameter(self, name: str, value: Value, keeps_constants: bool) -> None:
        def parameter(name: str, e: Expression) -> Expression:
            variable = Variable(self.types.get(name, e.type), name)
            self.function.parameters.append(variable)
            if keeps_constants and self._stays_constant(name, e):
                return e
            self.widened(name, e.type)
            return variable

        self._name(name, value, parameter)

    def _name(self, name: str, value: Value, make: Callable[[str, Expression], Expression]) -> None:
        if self._forms.setdefault(name, form := form_of(value)) != form:
            raise Unsupported(f"{name} already holds another sort of value, so use a new name")
        self.names[name] = mapped(value, make, name)

    def _stays_constant(self, name: str, e: Expression) -> bool:
        if name in self.types:
            return False
        is_whole = isinstance(e, Constant) and e.type is WHOLE
        if is_whole and self._constants.setdefault(name, e.value) == e.value:  # type: ignore[attr-defined]
            return True
        self.is_stale |= name in self._constants
        return False

    def _assign(self, name: str, e: Expression) -> Expression:
        if self._stays_constant(name, e):
            return e
        variable = self.declare(name, self.widened(name, e.type))
        self.emit(Assign(variable, convert(e, variable.type)))
        return variable

    def declare(self, name: str, kind: Type) -> Variable:
        self.function.variables[name] = kind
        self.assigned.append(name)
        return Variable(kind, name)

    def temporary(self, name: str, kind: Type) -> Variable:
        return self.declare(f"{name}#{len(self.assigned)}", kind)

    def may_overlap(self, *pointers: Expression) -> bool:
        """Whether two pointers may lead into one array, if the parameters are all separate."""
        a, b = map(without_offset, pointers)
        is_alias = (isinstance(p, Variable) and p.name in self.function.variables for p in (a, b))
        return any(is_alias) or a in walk(b) or b in walk(a)

    def kept(self, value: Value, changing: Callable[[Expression], bool], name: str) -> Value:
        """Evaluate now those parts of a value that depend on something `changing`."""

        def keep(name: str, e: Expression) -> Expression:
            if not any(map(changing, walk(e))):
                return e
            self.emit(Assign(variable := self.temporary(name, e.type), e))
            return variable

        return mapped(value, keep, name)


def reads_memory(e: Expression) -> bool:
    if isinstance(e, Call):
        return isinstance(e.function, Function)
    return isinstance(e, Load) and not e.is_invariant
