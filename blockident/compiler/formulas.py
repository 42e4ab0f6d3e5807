"""Translating the expression trees of equations into the typed tree."""

import ast
import operator
from collections import Counter
from collections.abc import Sequence

from blockident.compiler import tree
from blockident.compiler.expressions import Expressions, Translate
from blockident.compiler.scope import Scope
from blockident.compiler.source import Source, Unsupported
from blockident.compiler.tree import REAL, WHOLE, Expression, constant
from blockident.compiler.values import Value
from blockident.errors import refuse
from blockident.structures.equations.expressions import Node
from blockident.structures.equations.formulas import ARGUMENTS, EACH_ROW, Formula

MAX_DEPTH = 6  # of one expression, beyond which a part gets a variable
SIGNS = {
    operator.add: ast.Add(),
    operator.sub: ast.Sub(),
    operator.mul: ast.Mult(),
    operator.truediv: ast.Div(),
    operator.mod: ast.Mod(),
}


class FormulaTranslation(Expressions):
    """The translation of one Formula, which mirrors what its `__call__` does uncompiled."""

    def __init__(self, formula: Formula, translate: Translate, single: bool) -> None:
        function = tree.Function(f"equations.{formula.title}", formula.doc, writes=True)
        super().__init__(Source(Formula.__call__), Scope(function, {}), translate, single)
        self.formula = formula
        self._found: dict[Node, tuple[Expression, int]] = {}  # each with its depth
        once, repeated = formula.steps
        uses = Counter(operand for node in [*once, *repeated] for operand in node.operands)
        uses.update([*formula.first, *formula.each])
        in_loop = {*formula.each, *(operand for node in repeated for operand in node.operands)}
        self._kept = {node for node in uses if uses[node] > 1} | in_loop.intersection(once)

    def function(self, values: Sequence[Value]) -> tree.Function:
        formula, scope = self.formula, self.scope
        for name, value in zip(ARGUMENTS, values, strict=True):
            scope.bind_parameter(name, value, keeps_constants=False)
        self._work_out(formula.steps[0], formula.first, tree.ZERO)
        for test, message in formula.faults:
            scope.function.faults[message] = None
            holds = tree.binary(">", self._found[test][0], constant(0.0))
            scope.emit(tree.If(holds, [tree.Raise(message)], []))
        if formula.each:
            row, start = scope.declare("row", WHOLE), constant(int(bool(formula.first)))
            with scope.block() as body:
                self._work_out(formula.steps[1], formula.each, row)
            scope.emit(tree.For(row, start, scope.names["points"].shape[0], 1, body))
        return scope.function

    def _work_out(self, nodes: list[Node], results: Sequence[Node], row: Expression) -> None:
        for node in nodes:
            value = self._value(node, row)
            depth = 1 + max((self._found[operand][1] for operand in node.operands), default=-1)
            name = node.leaf if isinstance(node.leaf, str) else self.formula.names.get(node)
            is_plain = isinstance(value, tree.Constant | tree.Variable)
            if not is_plain and (name or node in self._kept or depth > MAX_DEPTH):
                variable = self.scope.temporary((name or "term").replace(".", " "), REAL)
                self.scope.emit(tree.Assign(variable, value))
                value, depth = variable, 0
            self._found[node] = value, depth
        for i, node in enumerate(results):
            target = self._entry("results", [row, constant(i)])
            self.scope.emit(tree.Assign(target, self._found[node][0]))

    def _value(self, node: Node, row: Expression) -> Value:
        if isinstance(node.leaf, str):
            argument, indices = self.formula.places[node.leaf]
            return self._entry(argument, [row if i is EACH_ROW else constant(i) for i in indices])
        if node.operation is None:
            try:
                return self._outer(node.leaf)
            except Unsupported as why:
                raise refuse("equations", f"{why}. Choose other units.") from None
        operands = [self._found[operand][0] for operand in node.operands]
        if node.operation in SIGNS:
            return self.arithmetic(SIGNS[node.operation], *operands)
        if node.operation is operator.neg:
            return tree.negate(*operands)
        return self.call(node.operation, operands)

    def _entry(self, argument: str, indices: list[Expression]) -> Value:
        array = self.scope.names[argument]
        if not indices:
            return array
        *row, place = indices
        first = tree.binary("*", row[0], array.shape[1]) if row else tree.ZERO
        return tree.load(tree.offset(array.data, tree.binary("+", first, place)))
