"""Printing the typed tree as LLVM's intermediate representation (IR).

Every number takes one word of 64 bits. Single precision is emulated, by rounding each value that
is read or computed. For + - * / and sqrt, that gives the very bits that float arithmetic gives.
"""

import functools
import hashlib
import struct
from typing import Any

from blockident.compiler import tree
from blockident.compiler.tree import REAL, TRUTH, WHOLE, Expression, Function

TYPES = {None: "void", TRUTH: "i1", WHOLE: "i64", REAL: "double"}
WHOLE_OPERATORS = {
    **{"+": "add nsw", "-": "sub nsw", "*": "mul nsw", "/": "sdiv", "%": "srem"},
    **{"&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "ashr"},
    **{"==": "icmp eq", "!=": "icmp ne"},
    **{"<": "icmp slt", "<=": "icmp sle", ">": "icmp sgt", ">=": "icmp sge"},
}
# No fast-math flags: with reassociation allowed, least-squares estimates drift off the truth.
REAL_OPERATORS = {
    **{"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "==": "fcmp oeq", "!=": "fcmp une"},
    **{"<": "fcmp olt", "<=": "fcmp ole", ">": "fcmp ogt", ">=": "fcmp oge"},
}
CONVERSIONS = {
    (TRUTH, WHOLE): "zext",
    (TRUTH, REAL): "uitofp",
    (WHOLE, REAL): "sitofp",
    (REAL, WHOLE): "fptosi",
}
INTRINSICS = {"sqrt", "fabs", "floor", "ceil", "rint", "copysign"}
METADATA = '!0 = !{}\n!1 = !{!"llvm.loop.unroll.runtime.disable"}\n!2 = distinct !{!2, !1}'


def module_text(routine: Function, symbol: str, single: bool = False) -> str:
    """Print a routine and all that it calls, behind `void symbol(row, fault)`.

    A routine that halts leaves the address of its message in `fault`, and otherwise leaves 0.
    """
    printed = [_printed(function, single) for function in routine.reachable()]
    shared = {line for printer in printed for line in printer.shared}
    call = f"call void {_symbol(routine)}(ptr %row{', ptr %fault' * bool(routine.faults)})"
    entry = f"define void @{symbol}(ptr %row, ptr %fault) nounwind {{"
    lines = [*sorted(shared), *(printer.text for printer in printed), METADATA]
    return "\n".join([*lines, entry, "store i64 0, ptr %fault", call, "ret void", "}"])


def _symbol(function: Function) -> str:
    return f"@f{id(function):x}"


def _type(kind: Any) -> str:
    return TYPES.get(kind, "ptr")


def _literal(number: float) -> str:
    return (
        f"0x{struct.pack('>d', number).hex()}" if isinstance(number, float) else str(number).lower()
    )


class Printer:
    """One function's `text`, and the `shared` declarations that it needs."""

    def __init__(self, function: Function, single: bool) -> None:
        self.function, self.single = function, single
        self.shared: set[str] = set()
        self.count, self.label = 0, "entry"
        self.loops: list[dict[str, str]] = []
        self.names = {v.name: f"%p{i}" for i, v in enumerate(function.parameters)}
        self.cells = {name: f"%v{i}" for i, name in enumerate(function.variables)}
        self.lines = [f"{self.cells[n]} = alloca {_type(t)}" for n, t in function.variables.items()]
        parameters = []
        for v in function.parameters:
            is_apart = function.has_distinct_pointers and isinstance(v.type, tree.Pointer)
            parameters.append(f"{_type(v.type)}{' noalias' * is_apart} {self.names[v.name]}")
            if v.name in self.cells:
                self.lines.append(f"store {parameters[-1]}, ptr {self.cells[v.name]}")
        parameters += ["ptr noalias %fault"] * bool(function.faults)
        self.block(function.body)
        returns = _type(function.returns)
        head = f"define internal {returns} {_symbol(function)}({', '.join(parameters)}) nounwind {{"
        leave = f"ret {returns}{' zeroinitializer' * bool(function.returns)}"
        self.text = "\n".join(
            [head, "entry:", *self.lines, "br label %leave", "leave:", leave, "}"]
        )

    def emit(self, instruction: str) -> str:
        self.count += 1
        self.lines.append(f"%r{self.count} = {instruction}")
        return f"%r{self.count}"

    def labels(self, count: int) -> list[str]:
        self.count += count
        return [f"b{self.count - i}" for i in range(count)]

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def end(self, jump: str, then: str = "") -> None:
        """End a basic block and begin another, which by default nothing reaches."""
        self.lines.append(jump)
        self.begin(then or self.labels(1)[0])

    def typed(self, e: Expression) -> str:
        return f"{_type(e.type)} {self.value(e)}"

    def value(self, e: Expression) -> str:
        match e:
            case tree.Variable():
                if e.name not in self.cells:
                    return self.names[e.name]
                return self.emit(f"load {_type(e.type)}, ptr {self.cells[e.name]}")
            case tree.Constant(tree.Pointer(kind), numbers):
                items = ", ".join(f"{_type(kind)} {_literal(number)}" for number in numbers)
                return self.data(f"[{len(numbers)} x {_type(kind)}] [{items}]")
            case tree.Member():
                return self.emit(
                    f"getelementptr i64, ptr {self.value(e.owner)}, i64 {e.field.word}"
                )
            case tree.Constant():
                text = _literal(e.value)
            case tree.Load():
                note = ", !invariant.load !0" * e.is_invariant
                text = self.emit(f"load {_type(e.type)}, ptr {self.value(e.address)}{note}")
            case tree.Operation():
                text = self.operation(e)
            case tree.Call():
                text = self.call(e)
        if self.single and e.type is REAL:
            text = self.emit(
                f"fpext float {self.emit(f'fptrunc double {text} to float')} to double"
            )
        return text

    def operation(self, e: tree.Operation) -> str:
        a, b = e.operands[0], e.operands[-1]
        match e.operator:
            case "offset":
                return self.emit(f"getelementptr inbounds i64, {self.typed(a)}, {self.typed(b)}")
            case "convert":
                return self.emit(
                    f"{CONVERSIONS[a.type, e.type]} {self.typed(a)} to {_type(e.type)}"
                )
            case "negate":
                return self.emit(
                    f"{'fneg double' if a.type is REAL else 'sub i64 0,'} {self.value(a)}"
                )
            case "!":
                return self.emit(f"xor {self.typed(a)}, true")
            case "address":
                return self.cells[a.name]  # type: ignore[attr-defined]
            case "choose":
                return self.choice(*e.operands)
            case "&&" | "||":
                return self.choice(e, tree.TRUE, tree.FALSE)
        instruction = (REAL_OPERATORS if a.type is REAL else WHOLE_OPERATORS)[e.operator]
        return self.emit(f"{instruction} {self.typed(a)}, {self.value(b)}")

    def choice(self, test: Expression, a: Expression, b: Expression) -> str:
        yes, no, done = self.labels(3)
        self.branch(test, yes, no, yes)
        ways = []
        for way, then in (a, no), (b, done):
            ways.append(f"[{self.value(way)}, %{self.label}]")
            self.end(f"br label %{done}", then)
        return self.emit(f"phi {_type(a.type)} {', '.join(ways)}")

    def branch(self, test: Expression, yes: str, no: str, then: str) -> None:
        if isinstance(test, tree.Operation) and test.operator in ("&&", "||"):
            [onward] = self.labels(1)
            first = (onward, no) if test.operator == "&&" else (yes, onward)
            self.branch(test.operands[0], *first, onward)
            self.branch(test.operands[1], yes, no, then)
        else:
            self.end(f"br {self.typed(test)}, label %{yes}, label %{no}", then)

    def call(self, e: tree.Call) -> str:
        given = [self.typed(argument) for argument in e.arguments]
        if e.function == "isnan":
            return self.emit(f"fcmp uno {given[0]}, 0.0")
        if e.function == "invoke":
            self.lines.append("store i64 1, ptr %fault")  # which stays if the routine is cut short
            callee, row = (self.emit(f"inttoptr {address} to ptr") for address in given)
            given, may_halt = [f"ptr {row}"], True
        elif isinstance(e.function, str):
            callee = f"@llvm.{e.function}.f64" if e.function in INTRINSICS else f"@{e.function}"
            kinds, may_halt = ", ".join(["double"] * len(given)), False
            # Without nobuiltin, LLVM would turn pow into exp2 and the like, which round otherwise.
            self.shared.add(f"declare double {callee}({kinds}) memory(none) nounwind nobuiltin")
        else:
            callee, may_halt = _symbol(e.function), bool(e.function.faults)
        text = f"call {_type(e.type)} {callee}({', '.join(given + ['ptr %fault'] * may_halt)})"
        if e.type:
            result = self.emit(text)
        else:
            self.lines.append(text)
        if may_halt:
            [onward], fault = self.labels(1), self.emit("load i64, ptr %fault")
            has_halted = self.emit(f"icmp ne i64 {fault}, 0")
            self.end(f"br i1 {has_halted}, label %leave, label %{onward}", onward)
        return result if e.type else ""

    def block(self, statements: list[tree.Statement]) -> None:
        for statement in statements:
            match statement:
                case tree.Assign(target, value):
                    self.assign(target, value)
                case tree.Evaluate(call):
                    self.call(call)
                case tree.If(test, body, otherwise):
                    yes, no, done = self.labels(3)
                    self.branch(test, yes, no if otherwise else done, yes)
                    for way, then in (
                        [(body, no), (otherwise, done)] if otherwise else [(body, done)]
                    ):
                        self.block(way)
                        self.end(f"br label %{done}", then)
                case tree.For(counter, start, stop, step, body):
                    self.assign(counter, start)
                    onward = tree.Assign(counter, tree.binary("+", counter, tree.constant(step)))
                    self.loop(tree.binary("<" if step > 0 else ">", counter, stop), body, [onward])
                case tree.While(test, body):
                    self.loop(test, body, [])
                case tree.Return(value):
                    self.end(f"ret {self.typed(value)}" if value else "br label %leave")
                case tree.Jump(keyword):
                    self.end(f"br label %{self.loops[-1][keyword]}")
                case tree.Raise(message):
                    self.lines.append(f"store ptr {self.string(message)}, ptr %fault")
                    self.end("br label %leave")

    def assign(self, target: Any, value: Expression) -> None:
        typed = self.typed(value)
        place = (
            self.value(target.address) if isinstance(target, tree.Load) else self.cells[target.name]
        )
        self.lines.append(f"store {typed}, ptr {place}")

    def loop(self, test: Expression, body: list[Any], onward: list[Any]) -> None:
        head, inside, latch, done = self.labels(4)
        self.end(f"br label %{head}", head)
        self.branch(test, inside, done, inside)
        self.loops.append({"continue": latch, "break": done})
        self.block(body)
        self.loops.pop()
        self.end(f"br label %{latch}", latch)
        self.block(onward)
        # Most loops here have a few turns, so unrolling one of unknown length only costs time.
        self.end(f"br label %{head}, !llvm.loop !2", done)

    def string(self, text: str) -> str:
        encoded = text.encode() + b"\0"
        return self.data(f"[{len(encoded)} x i8] [{', '.join(f'i8 {byte}' for byte in encoded)}]")

    def data(self, typed: str) -> str:
        """Return the address of some constant data."""
        name = f"@d{hashlib.sha256(typed.encode()).hexdigest()[:16]}"
        self.shared.add(f"{name} = private constant {typed}")
        return name


_printed = functools.lru_cache(maxsize=2048)(Printer)
