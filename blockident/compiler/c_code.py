"""Printing the typed tree as C99 that reads like its source."""

import math
from typing import Any

from blockident.compiler import tree
from blockident.compiler.c_text import CALLED, Namer, comment, indented, literal
from blockident.compiler.c_usage import Usage
from blockident.compiler.support import EXACT
from blockident.compiler.tree import REAL, TRUTH, WHOLE, Expression, Function, Pointer, Struct

# How tightly an expression binds. Operators whose order is easily misread always get brackets.
CHOICE, LOGICAL, BITWISE, COMPARISON, SUM, PRODUCT, PREFIX, ATOM = range(8)
BINDINGS = {
    **dict.fromkeys(["&&", "||"], LOGICAL),
    **dict.fromkeys([*tree.BITWISE, *tree.SHIFTS], BITWISE),
    **dict.fromkeys(tree.COMPARISONS, COMPARISON),
    **dict.fromkeys(["+", "-", "offset"], SUM),
    **dict.fromkeys(["*", "/", "%"], PRODUCT),
}


class CFile:
    """The types, constants and functions of one file, each printed when it is first needed.

    prefix: what the names of its types begin with.
    taken: the names that the rest of the file uses.
    """

    def __init__(self, prefix: str, single: bool, taken: list[str]) -> None:
        self.prefix, self.single, self.name = prefix, single, Namer([*taken, *CALLED])
        self.scalars = {TRUTH: "bool", WHOLE: "int64_t", REAL: "float" if single else "double"}
        self.types: list[str] = []
        self.constants: list[str] = []
        self.functions: list[str] = []
        self.faults: dict[str, int] = {}  # the number of each message
        self.is_exact = True  # whether it calls nothing that a maths library may round otherwise
        self.field_names: dict[Struct, Namer] = {}
        self._usages: dict[Function, Usage] = {}

    def usage(self, function: Function) -> Usage:
        if function not in self._usages:
            for callee in function.callees:
                self.usage(callee)
            self._usages[function] = Usage(function, self._usages)
        return self._usages[function]

    def type(self, kind: tree.Scalar | Struct) -> str:
        if not isinstance(kind, Struct):
            return self.scalars[kind]
        name = self.name(f"{self.prefix}_{kind.name}", kind)
        if kind not in self.field_names:
            own = self.field_names[kind] = Namer()
            fields = [self.member(f.type, own(f.name), f.shape) for f in kind.fields.values()]
            self.types += ["typedef struct {", *indented(fields), f"}} {name};", ""]
        return name

    def member(self, kind: tree.Scalar | Struct, name: str, shape: tuple[int, ...] | None) -> str:
        """Declare a member of a struct. An array is flat, and never empty, as C forbids that."""
        if shape is None:
            return f"{self.type(kind)} {name};"
        size = math.prod(shape)
        return f"{self.type(kind)} {name}[{' * '.join(map(str, shape)) if size else 1}];"

    def constant(self, e: tree.Constant) -> str:
        if isinstance(e.type, Pointer):
            kind, axis = e.type.to, "[]"
            text = f"{{{', '.join(literal(number, self.single) for number in e.value) or 0}}}"
        else:
            kind, axis, text = e.type, "", literal(e.value, self.single)
        if not e.name:
            return text
        if (key := (e.name, text)) not in self.name.names:
            name = self.name(e.name.upper(), key)  # as no function of the C library is spelt so
            self.constants.append(f"static const {self.type(kind)} {name}{axis} = {text};")
        return self.name(e.name, key)

    def function(self, function: Function) -> str:
        if function not in self.name.names:
            self.name(function.name, function)
            lines = FunctionPrinter(self, function).lines()
            self.functions += [*lines, ""]
        return self.name(function.name, function)


class ExpressionPrinter:
    """It prints expressions in which each variable is spelt as `names` says."""

    def __init__(self, file: CFile, names: dict[str, str], fault: str) -> None:
        self.file, self.names, self._fault = file, names, fault

    def text(self, e: Expression, least: int = CHOICE) -> str:
        """Print an expression, in brackets unless it binds at least so tightly."""
        text, binding = self._bound(e)
        return text if binding >= least else f"({text})"

    def _bound(self, e: Expression) -> tuple[str, int]:
        match e:
            case tree.Variable():
                text = self.names[e.name]
            case tree.Constant():
                text = self.file.constant(e)
            case tree.Call():
                return self._call(e), ATOM
            case tree.Member():
                struct, owner = e.owner.type.to, self.text(e.owner, PREFIX)
                self.file.type(struct)
                owner = f"{owner[1:]}." if owner[0] == "&" else f"{owner}->"
                text = (
                    "&" * (e.field.shape is None)
                    + owner
                    + self.file.field_names[struct](e.field.name)
                )
            case tree.Load():
                return self._load(e.address), ATOM
            case tree.Operation():
                return self._operation(e)
        return text, PREFIX if text[0] in "-&" else ATOM

    def _load(self, address: Expression) -> str:
        array = tree.without_offset(address)
        if (text := self.text(array, PREFIX))[0] == "&":
            return text[1:]
        return f"{text}[{0 if array is address else self.text(tree.operands_of(address)[1])}]"

    def _call(self, e: tree.Call) -> str:
        if isinstance(function := e.function, str):
            self.file.is_exact &= function in EXACT
            given = ", ".join(map(self.text, e.arguments))
            if function == "isnan":
                return f"(bool)isnan({given})"
            return f"{function}{'f' * self.file.single}({given})"
        pairs = self.file.usage(function).given(e)
        texts = [self.text(argument) for _, argument in pairs] + [self._fault] * bool(
            function.faults
        )
        return f"{self.file.function(function)}({', '.join(texts)})"

    def _operation(self, e: tree.Operation) -> tuple[str, int]:
        a, b, sign = e.operands[0], e.operands[-1], e.operator
        match sign:
            case "choose":
                test, first = self.text(a, LOGICAL), self._wide(e.operands[1], LOGICAL)
                return f"{test} ? {first} : {self.text(b)}", CHOICE
            case "convert":
                return f"({self.file.type(e.type)}){self.text(a, PREFIX)}", PREFIX
            case "negate" | "address":
                return f"{'-' if sign == 'negate' else '&'}{self.text(a, ATOM)}", PREFIX
            case "!":
                return f"!{self.text(a, PREFIX)}", PREFIX
        binding, print_left = BINDINGS[sign], self._wide if sign in tree.SHIFTS else self.text
        left = print_left(a, _least_binding(a, sign, binding))
        right = self.text(b, _least_binding(b, sign, binding + 1))
        return f"{left} {'+' if sign == 'offset' else sign} {right}", binding

    def _wide(self, e: Expression, least: int) -> str:
        """Print an operand that gives its type to the result. A bare literal would be an int."""
        is_literal = isinstance(e, tree.Constant) and e.type is WHOLE and not e.name
        return "(int64_t)" * is_literal + self.text(e, least)


def _least_binding(operand: Expression, sign: str, usual: int) -> int:
    """Say how tightly an operand must bind to go without brackets."""
    if BINDINGS[sign] == LOGICAL:
        return LOGICAL if getattr(operand, "operator", "") == sign else COMPARISON
    return {BITWISE: PREFIX, COMPARISON: SUM}.get(BINDINGS[sign], usual)


class FunctionPrinter(ExpressionPrinter):
    def __init__(self, file: CFile, function: Function) -> None:
        self.function, self.usage = function, file.usage(function)
        taken = ["fault"]  # and all else that it refers to, which no variable may hide
        for e in self.usage.expressions():
            if isinstance(e, tree.Constant):
                taken.append(file.constant(e))
            elif isinstance(e, tree.Call):
                name = e.function
                taken += [name, f"{name}f"] if isinstance(name, str) else [file.function(name)]
        every = {p.name: p.type for p in function.parameters} | function.variables
        self.types = {name: kind for name, kind in every.items() if name in self.usage.needed}
        structs = (kind.to for kind in self.types.values() if isinstance(kind, Pointer))
        namer = Namer([*taken, *map(file.type, structs)])
        super().__init__(file, {n: namer(n.partition("#")[0], n) for n in self.types}, "fault")
        self.leave = "return 0;" if function.returns else "return;"
        self._declaring: set[int] = set()

    def lines(self) -> list[str]:
        function, body = self.function, self.usage.body
        given = [p.name for p in function.parameters if p.name in self.types]
        first = []
        for name in (name for name in self.types if name not in given):
            if statements := self.usage.declaring(name, body):
                self._declaring |= set(map(id, statements))
            else:
                first.append(f"{self._declaration(name)} = 0;")
        ends = bool(body) and isinstance(body[-1], tree.Return)
        last = [self.leave] if function.returns and not ends else []
        parameters = [*map(self._declaration, given), *["int *fault"] * bool(function.faults)]
        returns = self.file.type(function.returns) if function.returns else "void"
        head = f"static {returns} {self.file.function(function)}({', '.join(parameters) or 'void'})"
        doc = comment(function.doc) if function.doc else []
        return [*doc, head, "{", *indented(first), *self._block(body), *indented(last), "}"]

    def _declaration(self, name: str) -> str:
        if not isinstance(kind := self.types[name], Pointer):
            return f"{self.file.type(kind)} {self.names[name]}"
        const = "const " * (name not in self.usage.written)
        return f"{const}{self.file.type(kind.to)} *{self.names[name]}"

    def _block(self, statements: list[tree.Statement]) -> list[str]:
        return indented(line for statement in statements for line in self._statement(statement))

    def _statement(self, statement: tree.Statement) -> list[str]:
        match statement:
            case tree.Assign(_, value):
                return [f"{self._assignment(statement)};", *self._check(value)]
            case tree.Evaluate(call):
                return [f"{self.text(call)};", *self._check(call)]
            case tree.If(test, body, otherwise):
                lines = [f"if ({self.text(test)}) {{", *self._block(body)]
                if len(otherwise) == 1 and isinstance(otherwise[0], tree.If):
                    head, *rest = self._statement(otherwise[0])
                    return [*lines, f"}} else {head}", *rest]
                return [*lines, *(["} else {", *self._block(otherwise)] if otherwise else []), "}"]
            case tree.For(counter, _, stop, step, body):
                within = self.text(tree.binary("<" if step > 0 else ">", counter, stop))
                onward = self.text(counter) + {1: "++", -1: "--"}.get(step, f" += {step}")
                return [
                    f"for ({self._assignment(statement)}; {within}; {onward}) {{",
                    *self._block(body),
                    "}",
                ]
            case tree.While(test, body):
                return [f"while ({self.text(test)}) {{", *self._block(body), "}"]
            case tree.Return(value):
                return [f"return {self.text(value)};" if value else self.leave]
            case tree.Jump(keyword):
                return [f"{keyword};"]
            case tree.Raise(message):
                number = self.file.faults.setdefault(message, len(self.file.faults) + 1)
                return [*comment(message), f"*fault = {number};", self.leave]
            case tree.Comment(text):
                return comment(text)

    def _assignment(self, statement: Any) -> str:
        target, value = statement[:2]
        if id(statement) in self._declaring:
            return f"{self._declaration(target.name)} = {self.text(value)}"
        match value:
            case tree.Operation(_, "+" | "-" | "*" | "/" as sign, (a, b)) if a == target:
                return f"{self.text(target)} {sign}= {self.text(b)}"
        return f"{self.text(target)} = {self.text(value)}"

    def _check(self, e: Expression) -> list[str]:
        may_halt = isinstance(e, tree.Call) and getattr(e.function, "faults", None)
        return [f"if (*fault) {self.leave}"] if may_halt else []
