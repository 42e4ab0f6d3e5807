"""What a diagram holds: blocks, wires, and blocks that hold diagrams in turn.

Flattening, checking and the file format work on these classes, so none needs the public ones.
"""

import copy
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, PlainSerializer, WithJsonSchema

from blockident.blocks.contract.block import Block
from blockident.blocks.contract.boundary import Inport, Outport
from blockident.blocks.contract.ports import Input, Output
from blockident.data.files import as_path
from blockident.data.writing import used_by
from blockident.diagrams.wires import Graph, Terminal, add_wire, blocks_of, wires_of
from blockident.errors import InputError, listing, refuse, shown, unknown
from blockident.settings import Settings

MAX_BLOCKS = 100_000
MAX_DEPTH = 32
MAX_STEPS = 10**15
MAX_NAME_LENGTH = 200

Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
Seed = Annotated[int, Field(ge=0)]
AnyBlock = TypeVar("AnyBlock", bound=Block)


class RunDefaults(Settings):
    """A diagram's sample time, and the default length and seed of its runs."""

    dt: float | None = Field(
        default=None,
        gt=0,
        description="The seconds between samples. Left out, it is that of the logs and models.",
    )
    steps: Steps | None = Field(default=None, description="The length of a run, in samples.")
    seed: Seed = Field(default=0, description="The seed of a run's noise.")


class Handle:
    """A reference to a block in a diagram. Its attributes are the block's ports."""

    def __init__(self, name: str, block: Block) -> None:
        self._name, self._block, self._ports = name, block, [*block.outputs, *block.inputs]

    def __getattr__(self, port: str) -> Terminal:
        if port.startswith("_"):
            raise AttributeError(port)
        if port not in self._ports:
            raise unknown(self._name, "port", port, self._ports, self._block.absent_outputs())
        return Terminal(self._name, port)

    def __dir__(self) -> list[str]:
        return self._ports

    def __repr__(self) -> str:
        return self._name


End = Handle | Terminal | str


class BlockGraph:
    """Named blocks and their wires, with the means to edit them. `Diagram` builds on this."""

    def __init__(self, dt: float | None = None, steps: int | None = None, seed: int = 0) -> None:
        timing = RunDefaults(dt=dt, steps=steps, seed=seed)
        self.dt, self.steps, self.seed = timing.dt, timing.steps, timing.seed
        self.graph = Graph()
        self.layout: dict[str, tuple[float, float]] = {}  # the corner of each box, in points
        self.folder = Path.cwd()
        self.file: Path | None = None  # the one that it was loaded from
        self.logs: tuple[Path, ...] = ()  # the sources of its data that no block names
        # The files that its own file says to write. Only with `overwrite` are those replaced.
        self.named_outputs: tuple[Path, ...] = ()
        self.overwrite = False

    @property
    def timing(self) -> RunDefaults:
        return RunDefaults(dt=self.dt, steps=self.steps, seed=self.seed)

    @property
    def blocks(self) -> dict[str, Block]:
        """The blocks by name, in the order in which they were added."""
        return blocks_of(self.graph)

    def blocks_of(self, sort: type[AnyBlock]) -> dict[str, AnyBlock]:
        """Return its own blocks of one class by name, without those inside subsystems."""
        return {name: block for name, block in self.blocks.items() if isinstance(block, sort)}

    @property
    def wires(self) -> list[tuple[Terminal, Terminal]]:
        """The wires, each as a pair of its output and its input."""
        return list(wires_of(self.graph))

    def add(self, name: str, block: Block, /, **sources: End) -> Handle:
        """Add a block, and wire each of `sources` to the input of that name."""
        _check_entry(name, block)
        if name in self.graph:
            raise refuse(name, "there is already a block of this name. Choose another.")
        if len(self.graph) >= MAX_BLOCKS:
            raise refuse(name, f"a diagram holds at most {MAX_BLOCKS:,} blocks.")
        self.graph.add_node(name, block=block)
        try:
            for port, source in sources.items():
                self.connect(source, Terminal(name, port))
        except InputError:
            self.graph.remove_node(name)
            raise
        return Handle(name, block)

    def connect(self, source: End, target: End) -> None:
        """Wire an output to an input.

        source: the output, as "block.port" or a handle's attribute. A block's name or handle will
            do if it has only one.
        target: the input, named in the same way.

        Example:
            >>> d = bi.Diagram()
            >>> noise, gain = d.add("noise", bi.WhiteNoise()), d.add("gain", bi.Gain(2))
            >>> d.connect(noise, "gain.u")
            >>> print(*d.wires[0])
            noise.y gain.u
        """
        add_wire(self.graph, self.terminal(source, "output"), self.terminal(target, "input"))

    def replace(self, name: Handle | str, block: Block) -> None:
        """Put another block in the place of one, and keep its wires.

        name: the name or handle of the block to replace.
        block: the new block.

        Example:
            >>> d = bi.Diagram()
            >>> d.replace(d.add("gain", bi.Gain(2)), bi.Gain(3))
            >>> d["gain"]
            Gain(gain=3.0)
        """
        node = self._node(name)
        _check_entry(str(name), block)
        node["block"] = block

    def __getitem__(self, name: Handle | str) -> Block:
        return self._node(name)["block"]

    def _node(self, name: Handle | str) -> dict[str, Block]:
        if str(name) not in self.graph:
            raise unknown("", "block", name, self.graph)
        return self.graph.nodes[str(name)]

    def terminal(self, end: End, side: Literal["input", "output"]) -> Terminal:
        """Find the input or output that the end of a wire names."""
        if not isinstance(end, End):
            cure = "Name a block's port. A fixed number needs a Constant, and data a FromArray."
            raise refuse("", f"a wire cannot end at {shown(end)}. {cure}")
        name, dot, port = str(end).partition(".")
        block = self[name]
        ports = list(block.inputs if side == "input" else block.outputs)
        if dot and port not in ports:
            raise unknown(name, side, port, ports, block.absent_outputs())
        if not dot and len(ports) != 1:
            choice = listing([Terminal(name, port) for port in ports])
            problem = f"has several {side}s. Name one: {choice}." if ports else f"has no {side}."
            raise refuse(name, problem)
        return Terminal(name, port if dot else ports[0])

    def copy(self) -> Self:
        """Return a copy, which can be edited without changing this diagram."""
        twin = copy.copy(self)
        twin.graph, twin.layout = self.graph.copy(), dict(self.layout)
        return twin

    def protected_files(self) -> dict[Path, str]:
        """Map each file that it reads or writes to the reason why nothing else may replace it."""
        files = dict.fromkeys(self.logs, used_by("the input data"))
        for name, block in reversed(self.blocks.items()):  # so that a file's first user is named
            if isinstance(block, Composite):
                files |= block.diagram.protected_files()
            files |= {self.folder / as_path(path): used_by(name) for path in block.files_used()}
        return files

    def _contents(self) -> tuple[object, ...]:
        def locate(path: Path) -> Path:
            return Path(os.path.realpath(self.folder / path))

        blocks = {name: block.relocated(locate) for name, block in self.blocks.items()}
        return self.timing, blocks, sorted(self.wires)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BlockGraph) and self._contents() == other._contents()

    def __repr__(self) -> str:
        dt = "" if self.dt is None else f"; dt={self.dt:g}"
        return f"<Diagram of {listing(list(self.graph)) or 'nothing'}{dt}>"


class Composite(Block):
    """A block that holds a BlockGraph. `Subsystem` builds on this."""

    diagram: Annotated[Any, PlainSerializer(repr), WithJsonSchema({"type": "object"})] = None
    """The diagram inside. Later edits of it do not reach this block."""
    path: Path | None = None
    """A diagram file from which to read the diagram instead."""
    with_enable: bool = Field(default=False, kw_only=True)
    """Whether to add the input `enable`. While that is zero nothing inside runs, and the outputs
    keep their values."""

    @classmethod
    def already_read(cls, /, diagram: Any, path: Any, **options: Any) -> Self:
        """Make the block for a diagram that came from `path`, without reading that again."""
        block = cls.__new__(cls)
        Block.__init__(block, diagram=diagram, path=path, **options)
        return block

    def estimates_dynamics(self) -> bool:
        return any(block.estimates_dynamics() for block in self.diagram.blocks.values())

    def files_used(self) -> list[Path]:
        return [self.diagram.file] if self.path else []

    def relocated(self, move: Callable[[Path], Path]) -> Self:
        return self  # its diagram knows where its file is

    def check_parameters(self) -> None:
        if self.depth > MAX_DEPTH or self.size > MAX_BLOCKS:
            limits = f"{MAX_DEPTH} levels and {MAX_BLOCKS:,} blocks"
            sizes = f"{self.depth} levels and {self.size:,} blocks"
            raise refuse("", f"has {sizes}; the limits are {limits}.")
        if self.with_enable and "enable" in self.diagram.blocks_of(Inport):
            raise refuse("with_enable", "an Inport is already named enable. Rename that.")

    @functools.cached_property
    def depth(self) -> int:
        """The number of levels of subsystems, counting this one."""
        subsystems: dict[str, Composite] = self.diagram.blocks_of(Composite)
        return 1 + max((inner.depth for inner in subsystems.values()), default=0)

    @functools.cached_property
    def size(self) -> int:
        """The number of blocks inside, at all levels."""
        subsystems: dict[str, Composite] = self.diagram.blocks_of(Composite)
        return len(self.diagram.graph) + sum(inner.size for inner in subsystems.values())

    @functools.cached_property
    def inputs(self) -> dict[str, Input]:
        enable = ["enable"] if self.with_enable else []
        return {name: Input() for name in [*self.diagram.blocks_of(Inport), *enable]}

    @functools.cached_property
    def outputs(self) -> dict[str, Output]:
        return {name: Output() for name in self.diagram.blocks_of(Outport)}

    def _contents(self) -> tuple[object, ...]:
        return self.diagram, self.with_enable, self.sample_time

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Composite) and self._contents() == other._contents()

    def __hash__(self) -> int:
        return hash(tuple(self.diagram.graph))


AnyGraph = TypeVar("AnyGraph", bound=BlockGraph)


def _check_entry(name: object, block: object) -> None:
    """Refuse a name or a block that a diagram cannot hold."""
    if not (
        isinstance(name, str)
        and name[:1].isalnum()
        and name.isprintable()
        and len(name) <= MAX_NAME_LENGTH
        and not {".", "/"} & set(name)
    ):
        rule = "a block's name must begin with a letter or digit, have no . or /, and end by"
        raise refuse("", f"{rule} {MAX_NAME_LENGTH} characters; got {shown(name)}.")
    if not isinstance(block, Block):
        raise refuse(name, f"must be a block, such as Gain(2.0); got {shown(block)}.")
