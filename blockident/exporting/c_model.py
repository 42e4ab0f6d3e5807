"""A diagram as a header and a source file of C, with the functions `init` and `step`."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from blockident.blocks.contract.block import Feed
from blockident.blocks.contract.boundary import Inport, Outport
from blockident.blocks.contract.kernels import restore_state
from blockident.blocks.contract.ports import Signal
from blockident.compiler import tree
from blockident.compiler.arguments import Argument, KernelCall
from blockident.compiler.c_code import CFile, ExpressionPrinter
from blockident.compiler.c_text import Namer, comment, indented, literal, string
from blockident.compiler.expressions import call_of
from blockident.compiler.fingerprints import digest, is_own
from blockident.compiler.loop import ALWAYS, CLOCKS, DT
from blockident.compiler.specialising import fixed_value
from blockident.compiler.translator import Translator
from blockident.compiler.values import CONSTANTS, parts
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.engine.memory import TIME_PATH, Memory
from blockident.errors import InputError, refuse
from blockident.exporting.storage import Item, Storage
from blockident.numerics.divergence import NAN_IN_STATE

FAULTS_PER_BLOCK = 100
OWN_NAMES = ["s", "in", "out", "fault", "constants", "first"]
PUBLIC_ENDINGS = ["init", "step", "fault_text", "state", "inputs", "outputs"]
CURE = "Otherwise, move the block outside the diagram, behind an Inport."

Work = list[tuple[KernelCall, Any]]  # each call and its translation, which a reset lacks


class Port(NamedTuple):
    """A member of the struct of inputs or of outputs."""

    name: str  # in the diagram
    field: str
    signal: Signal
    source: Terminal


def outputs_of(plan: Plan) -> dict[str, Terminal]:
    return {name: plan.sources[Terminal(name, "u")] for name in plan.blocks_of(Outport)}


class CModel:
    """The parts of the two files, as lines of C."""

    def __init__(self, plan: Plan, name: str, single: bool) -> None:
        self.name, self.single, self.plan = name, single, plan
        self.file = CFile(name, single, [*OWN_NAMES, *(f"{name}_{end}" for end in PUBLIC_ENDINGS)])
        self.real, self._storage = self.file.scalars[tree.REAL], Storage(self.file)
        self._translator = Translator(single, comments=True)
        wanted = outputs_of(plan)
        unused = {*plan.optional_states.values()} - plan.wired
        self._memory = memory = Memory(plan, 1, unused)
        self._signal_at = {span.start: terminal for terminal, span in memory.slices.items()}

        given = {name: Terminal(name, "y") for name in plan.blocks_of(Inport)}
        generators = ((name, feed.generator()) for name, feed in plan.blocks_of(Feed).items())
        calls = [memory.generating(name, *generator) for name, generator in generators if generator]
        calls += memory.tick_calls(wanted.values())
        self.inputs, self.outputs = self._ports(given), self._ports(wanted)
        self._storage.changing |= {TIME_PATH, *(str(port.source) for port in self.inputs)}
        self._found: dict[str, Item] = {}
        self._work: Work = [(call, self._translate(call)) for call in calls]
        self._storage.check_size()

        self.state = self._storage.members(changing=True)
        self.state_types, self.file.types = self.file.types, []
        self.faults: dict[tuple[str, str], int] = {}  # the number of each block's each message
        self._numbers: dict[str, int] = {}  # of the blocks that may halt
        texts = {text for _, made in self._work if made for text in made.function.faults}
        self._faults_per_block = max(FAULTS_PER_BLOCK, 10 ** len(str(len(texts))))
        self.step = list(self._step())
        self.init = list(self._init())
        self.constant_members = self._storage.members(changing=False)
        self.constant_values = self._storage.constants()
        self.has_time = TIME_PATH in self._storage.items
        timed = (call for call in calls if TIME_PATH in (a.path for a in call.arguments))
        self.timed_blocks = list(dict.fromkeys(call.block for call in timed))
        code = self.step + self.init + self.file.functions
        self.digest = f"0x{digest(repr(code + self.file.constants + self.constant_values))[:8]}"
        self.state_bytes = self._storage.size(changing=True) + 16  # with the tick and the fault
        self.is_exact = self.file.is_exact and all(is_own(call.kernel) for call in calls)

    def _ports(self, sources: dict[str, Terminal]) -> list[Port]:
        namer, ports = Namer(), []
        for name in sorted(sources, key=lambda name: not name.isidentifier()):
            namer(name)  # a name that C can spell is never the one to get a number
        for name, source in sources.items():
            ports.append(Port(name, namer(name), self.plan.signals[source], source))
            self._use_signal(source)
        return ports

    def _use_signal(self, terminal: Terminal) -> None:
        path, value = self._memory.named(terminal)
        self._storage.items.setdefault(path, Item(tree.REAL, value))

    def _translate(self, call: KernelCall) -> tree.Call | None:
        """Translate a call, and note the memory that it needs and changes."""
        for gate in call.gates:
            if gate in self._signal_at:
                self._use_signal(self._signal_at[gate])
        if call.kernel is restore_state:
            return None
        values = [self._value(argument) for argument in call.arguments]
        try:
            function = self._translator.translate(call.kernel, values)
        except InputError as error:
            raise refuse(call.block, f"{error} {CURE}") from None
        made, usage = call_of(function, parts(values), tree.Function("")), self.file.usage(function)
        for parameter, argument in usage.given(made):
            for e in (e for e in tree.walk(argument) if isinstance(e, tree.Variable)):
                self._storage.items.setdefault(e.name, self._found[e.name])
                if parameter.name in usage.written:
                    self._storage.changing.add(e.name)
        return made

    def _value(self, argument: Argument) -> Any:
        def place(arrays: list[Any], to: Any) -> tree.Expression:
            is_constants = isinstance(to, tree.Struct) and to.name.endswith(CONSTANTS)
            path = argument.path + " constants" * is_constants
            self._found.setdefault(path, Item(to, argument.value))
            return tree.Variable(tree.Pointer(to), path)

        return fixed_value(argument, place)

    def _init(self) -> Iterator[str]:
        storage = self._storage
        for path, item in storage.items.items():
            if path in storage.changing:
                yield from storage.first_values(path.partition(".")[0], storage.place(path), item)

    def _step(self) -> Iterator[str]:
        storage = self._storage
        addresses = {path: storage.address(path) for path in storage.items}
        printer = ExpressionPrinter(self.file, addresses, "&fault")
        if TIME_PATH in storage.items:
            tick = literal(float(self._memory.signals[DT]), False)
            yield f"s->t[0] = ({self.real})((double)s->tick * {tick});"
        for port in self.inputs:
            place = storage.place(str(port.source))
            yield f"memcpy({place}, &in->{port.field}, sizeof in->{port.field});"
        by_block = itertools.groupby(self._work, lambda pair: (pair[0].block, pair[0].gates))
        for (block, gates), work in by_block:
            lines: list[str] = []
            for is_reset, group in itertools.groupby(work, lambda w: w[1] is None):
                own = list(group)
                lines += self._reset(own) if is_reset else self._calls(block, own, printer)
            if tests := [self._test(gate) for gate in gates if gate != ALWAYS]:
                lines = [f"if ({' && '.join(tests)}) {{", *indented(lines), "}"]
            yield from ["", *comment(self._title(block)), *lines]
        yield ""
        for port in self.outputs:
            place = storage.place(str(port.source))
            yield f"memcpy(&out->{port.field}, {place}, sizeof out->{port.field});"

    def _title(self, block: str) -> str:
        return " ".join(f"{block}: {self.plan.blocks[block]!r}".split())

    def blocks_that_stop_at_gaps(self) -> list[str]:
        """List the blocks for which a missing sample is a fault."""
        return [block for block, text in self.faults if text == NAN_IN_STATE] if self.inputs else []

    def _calls(self, block: str, work: Work, printer: ExpressionPrinter) -> Iterator[str]:
        for _, call in work:
            yield f"{printer.text(call)};"
            if messages := call.function.faults:
                first = self._faults_per_block * self._numbers.setdefault(
                    block, len(self._numbers) + 1
                )
                self.faults |= {(block, text): first + self.file.faults[text] for text in messages}
                yield f"if (fault) return s->fault = {first} + fault;"

    def _reset(self, work: Work) -> list[str]:
        calls = [call for call, _ in work]
        due = self._storage.place(calls[0].arguments[0].path)
        lines = (line for call in calls for line in self._storage.restoring(call.arguments[1].path))
        return [f"if ({due}[0]) {{", *indented(lines), "}"]

    def _test(self, gate: int) -> str:
        if gate in self._signal_at:
            return f"{self._storage.place(str(self._signal_at[gate]))}[0] != 0"
        return f"s->tick % {self._memory.periods[gate - CLOCKS]} == 0"

    def declarations(self, ports: list[Port]) -> list[str]:
        """Declare the members of the struct of inputs or of outputs."""
        lines = []
        for name, field, signal, _ in ports:
            notes = [name] * (name != field) + [", ".join(signal.labels or ())]
            notes += ["0 or 1"] * (signal.kind == "boolean")
            notes += [f"new every {signal.period} steps"] * (signal.period > 1)
            text = "; ".join(" ".join(note.split()) for note in notes if note)
            axes = "".join(f"[{length}]" for length in signal.shape)
            lines.append(f"{self.real} {field}{axes};" + f" {comment(text)[0]}" * bool(text))
        return lines or [f"{self.real} unused; /* C has no empty struct. */"]

    def fault_cases(self) -> list[str]:
        cases = sorted((n, string(f"{block}: {text}")) for (block, text), n in self.faults.items())
        return [f"case {number}: return {text};" for number, text in cases]
