"""Translating kernels, statement by statement, into the typed tree.

docs/compiler.md defines the subset of Python that can be translated. Types come from the values
that a function is called with, and not from its annotations.
"""

import ast
from collections.abc import Hashable, Sequence
from typing import Any

from blockident.compiler import tree
from blockident.compiler.expressions import OUTSIDE, Expressions
from blockident.compiler.fingerprints import is_own
from blockident.compiler.formulas import FormulaTranslation
from blockident.compiler.scope import Scope, reads_memory
from blockident.compiler.source import Source, Unsupported
from blockident.compiler.tree import WHOLE, Expression, Variable, convert, known
from blockident.compiler.values import Array, Value, form_of, parts
from blockident.numerics.kernel_types import Halt
from blockident.structures.equations.formulas import Formula


class Translator:
    """A set of translated functions, with one for each list of types that a function is given.

    single: whether real numbers will have single precision, which has its own thresholds.
    comments: whether to keep the source's comments.
    """

    def __init__(self, single: bool = False, comments: bool = False) -> None:
        self.single, self.comments = single, comments
        self._functions: dict[Hashable, tree.Function] = {}
        self._under_way: list[Any] = []

    def translate(self, python: Any, values: Sequence[Value]) -> tree.Function:
        """Return the function that takes the `parts` of these values."""
        # A user's function has its sizes built in, which proves most of its indices in range.
        is_formula = isinstance(python, Formula)
        keeps_constants, given = not (is_formula or is_own(python)), parts(list(values))
        constants = tuple([known(e) for e in given if keeps_constants and e.type is WHOLE])
        key = python, form_of(list(values)), tuple([e.type for e in given]), constants
        if key not in self._functions and is_formula:
            translation = FormulaTranslation(python, self.translate, self.single)
            self._functions[key] = translation.function(values)
        elif key not in self._functions:
            if python in self._under_way:
                raise Unsupported("a function cannot call itself, so use a loop")
            self._under_way.append(python)
            try:
                self._functions[key] = self._function(Source(python), values, keeps_constants)
            finally:
                self._under_way.pop()
        return self._functions[key]

    def _function(
        self, source: Source, values: Sequence[Value], keeps_constants: bool
    ) -> tree.Function:
        if len(values) != len(source.arguments):
            raise Unsupported(f"it needs {len(source.arguments)} plain arguments")
        types: dict[str, tree.Type] = {}
        while True:
            function = tree.Function(source.title, source.doc)
            scope = Scope(function, types)
            for name, value in zip(source.arguments, values, strict=True):
                scope.bind_parameter(name, value, keeps_constants)
            Statements(source, scope, self).translate(source.body)
            if not scope.is_stale:
                function.parameters += map(_result, range(len(function.results)), function.results)
                return function


def _result(place: int, kind: tree.Scalar) -> Variable:
    return Variable(tree.Pointer(kind), f"result#out{place}")


class Statements(Expressions):
    """The translation of the statements in one function."""

    def __init__(self, source: Source, scope: Scope, translator: Translator) -> None:
        super().__init__(source, scope, translator.translate, translator.single)
        self._keeps_comments, self._line = translator.comments, source.definition.lineno
        self._counted: set[str] = set()

    def translate(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            if self._keeps_comments:
                first, self._line = self._line + 1, node.lineno
                self.scope.statements += map(tree.Comment, self.source.comments(first, node.lineno))
            try:
                self._statement(node)
            except Unsupported as why:
                code = ast.unparse(node).partition("\n")[0]
                problem = f"`{code[:80]}` cannot be translated: {why}."
                raise self.source.refusal(node.lineno, problem) from None

    def _block(self, nodes: list[ast.stmt]) -> list[tree.Statement]:
        with self.scope.block() as statements:
            self.translate(nodes)
        return statements

    def _statement(self, node: ast.stmt) -> None:
        scope = self.scope
        match node:
            case ast.Assign(targets=[ast.Subscript() as target]) if _is_slice(target):
                self.fill(self.value(target), None, node.value)
            case ast.Assign():
                self._assign_all(node.targets, self.value(node.value))
            case ast.AnnAssign() if node.value:
                self._assign(node.target, self.value(node.value))
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(value=ast.Constant()) | ast.Pass():
                pass
            case ast.Expr():
                self.value(node.value)
            case ast.For(target=ast.Name(id=name), iter=ast.Call() as span, orelse=[]):
                self._for(name, span, node.body)
            case ast.If():
                if known(test := self.test(node.test)) is not None:
                    self.translate(node.body if known(test) else node.orelse)
                else:
                    scope.emit(tree.If(test, self._block(node.body), self._block(node.orelse)))
            case ast.While(orelse=[]):
                with scope.block() as first:
                    test = self.test(node.test)
                if first:
                    first.append(tree.If(tree.invert(test), [tree.Jump("break")], []))
                scope.emit(tree.While(tree.TRUE if first else test, first + self._block(node.body)))
            case ast.Return():
                self._return(self.value(node.value) if node.value else None)
            case ast.Continue() | ast.Break():
                scope.emit(tree.Jump(type(node).__name__.lower()))
            case ast.Raise(exc=ast.Call(args=[text]) as error):
                self._raise(self.value(error.func), self.value(text))
            case _:
                raise Unsupported(OUTSIDE)

    def _assign_all(self, targets: list[ast.expr], value: Value) -> None:
        if len(targets) > 1:
            value = self.scope.kept(value, lambda e: known(e) is None, "value")
        for target in targets:
            self._assign(target, value)

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(id=name):
                if name in self._counted:
                    raise Unsupported(f"{name} counts a loop, so use another name")
                if not isinstance(value, Expression) and name in self.scope.names:
                    value = self.scope.kept(value, _depends_on({name}), name)
                self.scope.bind(name, value)
            case ast.Subscript():
                number, place = self.after(self.number(value), target)
                self._store(place, number)
            case ast.Tuple() if isinstance(value, list) and len(value) == len(target.elts):
                for part, item in zip(
                    target.elts, self._kept_apart(target.elts, value), strict=True
                ):
                    self._assign(part, item)
            case _:
                raise Unsupported(OUTSIDE)

    def _kept_apart(self, targets: list[ast.expr], values: list[Value]) -> list[Value]:
        """Evaluate first any of a tuple's values that assigning the earlier ones might change."""
        names: set[str] = set()
        kept, stores = [], False
        for target, value in zip(targets, values, strict=True):
            if names or stores:
                value = self.scope.kept(value, _depends_on(names, stores), "value")
            kept.append(value)
            every = ast.walk(target) if isinstance(target, ast.Tuple) else [target]
            names |= {node.id for node in every if isinstance(node, ast.Name)}
            stores |= not isinstance(target, ast.Name)
        return kept

    def _store(self, place: Value, number: Expression) -> None:
        if not isinstance(place, tree.Load):
            raise Unsupported("to set several numbers at once, write x[...] =, or use a loop")
        if place.type is WHOLE:
            number = self.call(int, [number])
        self.scope.function.writes = True
        self.scope.emit(tree.Assign(place, convert(number, place.type)))

    def _update(self, node: ast.AugAssign) -> None:
        place = self.value(node.target)
        if isinstance(place, Array):
            self.fill(place, node.op, node.value)
        elif isinstance(node.target, ast.Subscript) and isinstance(place, tree.Load):
            (address, old), value = self.after([place.address, place], node.value)
            self._store(tree.load(address), self.arithmetic(node.op, old, value))
        else:
            self._assign(node.target, self.arithmetic(node.op, place, self.value(node.value)))

    def fill(self, target: Value, operator: ast.operator | None, node: ast.expr) -> None:
        """Translate `x[...] = value` or `x += value` as a loop over the numbers of x.

        Within the value, any vector stands for its `element`.
        """
        scope = self.scope
        if not isinstance(target, Array) or len(target.shape) > 1:
            raise Unsupported("only a vector can be set at once, so use a loop")
        target, counter = scope.kept(target, reads_memory, "target"), scope.temporary("i", WHOLE)
        self.element = counter, target.shape[0]
        with scope.block() as first:
            value = self.number_at(node)
        self.element, place = None, tree.load(tree.offset(target.data, counter))
        in_first = (e for statement in first for e in tree.mentions(statement))
        others = [e.address for e in tree.walk(value) if isinstance(e, tree.Load) and e != place]
        if counter in in_first or any(scope.may_overlap(place.address, e) for e in others):
            raise Unsupported("it cannot be done number by number, so write the loop out")
        scope.function.needs_separate_arrays |= bool(others)
        with scope.block() as body:
            self._store(place, self.arithmetic(operator, place, value) if operator else value)
        scope.statements += [*first, tree.For(counter, tree.ZERO, target.shape[0], 1, body)]

    def _for(self, name: str, span: ast.Call, nodes: list[ast.stmt]) -> None:
        scope = self.scope
        if self.value(span.func) is not range or not 0 < len(span.args) < 4:
            raise Unsupported("a loop must be over range(), with a constant step")
        bounds = [self.whole(value) for value in self.values(span.args)]
        start, stop = (tree.ZERO, bounds[0]) if len(bounds) == 1 else bounds[:2]
        step = bounds[2] if len(bounds) == 3 else tree.ONE
        if not known(step):
            raise Unsupported("a loop must be over range(), with a constant step")
        if name in scope.names:
            raise Unsupported(f"{name} is in use already, so count with another name")
        numbers = known(start), known(stop), known(step)
        self.counters[name] = None if None in numbers else range(*numbers)
        self._counted.add(name)
        scope.names[name] = counter = scope.declare(name, WHOLE)
        before = len(scope.assigned)
        body = self._block(nodes)
        del scope.names[name]
        changed = {variable.partition(".")[0] for variable in scope.assigned[before:]}
        stop = scope.kept(stop, _depends_on(changed, True), f"{name}.stop")
        if self.counters.pop(name) != range(0):
            scope.emit(tree.For(counter, start, stop, known(step), body))

    def _return(self, value: Value) -> None:
        scope, function = self.scope, self.scope.function
        if isinstance(value, list):
            numbers = list(enumerate(map(self.number, value)))
            function.results = [scope.widened(f"return.{i}", n.type) for i, n in numbers]  # type: ignore[misc]
            for (i, number), kind in zip(numbers, function.results, strict=True):
                scope.emit(tree.Assign(tree.load(_result(i, kind)), convert(number, kind)))
            value = None
        elif value is not None:
            function.returns = kind = scope.widened("return", self.number(value).type)  # type: ignore[assignment]
            value = convert(value, kind)
        scope.emit(tree.Return(value))

    def _raise(self, error: Any, text: Any) -> None:
        if not isinstance(error, type) or not isinstance(text, str):
            raise Unsupported("an error must be raised with a constant text")
        message = text if issubclass(error, Halt) else f"{error.__name__}: {text}"
        self.scope.function.faults[message] = None
        self.scope.emit(tree.Raise(message))


def _is_slice(target: ast.Subscript) -> bool:
    last = target.slice.elts[-1] if isinstance(target.slice, ast.Tuple) else target.slice
    return isinstance(last, ast.Slice) or (isinstance(last, ast.Constant) and last.value is ...)


def _depends_on(names: set[str], or_memory: bool = False) -> Any:
    def test(e: Expression) -> bool:
        if isinstance(e, Variable):
            return e.name.partition(".")[0] in names
        return or_memory and reads_memory(e)

    return test
