"""The public Diagram and Subsystem, which join the graph to its checks and its file."""

from pathlib import Path
from typing import Any, Self

from blockident.blocks.contract.block import Block
from blockident.data.files import PathLike, as_path
from blockident.data.time.sample_time import SampleTime
from blockident.diagrams.file import DiagramReader, write_diagram
from blockident.diagrams.graph import BlockGraph, Composite, End, Handle
from blockident.diagrams.plan import Plan, make_plan
from blockident.errors import refuse, shown


class Diagram(BlockGraph):
    """A block diagram: named blocks, and the wires between their ports.

    The attribute `graph` is the networkx MultiDiGraph that holds them. Each node has its `block`,
    and each edge its `source_port` and `target_port`. Relative paths start from `folder`.

    dt: the seconds between ticks. By default it is the shortest sample time of the diagram's logs,
        inputs, models and subsystems. If none of them has one, time is counted in samples.
    steps: the default length of a run, in samples.
    seed: the default seed of a run's noise.

    Example:
        >>> d = bi.Diagram(dt=0.1)
        >>> u = d.add("u", bi.Constant(1))
        >>> plant = d.add("plant", bi.ARX([1, -0.5], [0, 1], noise=False), u=u)
        >>> bi.simulate(d, steps=4)["plant"].tolist()
        [0.0, 1.0, 1.5, 1.75]
    """

    def add(self, name: str, block: "Block | Diagram", /, **sources: End) -> Handle:
        """Add a block and wire its inputs. Return a handle, whose attributes are its ports.

        name: the block's name, which begins with a letter or digit and has no . or /.
        block: the block, or a diagram, which becomes a Subsystem.
        sources: for any of its inputs by name, the output that feeds it.

        Example:
            >>> d = bi.Diagram()
            >>> gain = d.add("gain", bi.Gain(2), u=d.add("noise", bi.WhiteNoise()))
            >>> print(gain.y)
            gain.y
        """
        if block is self:
            cure = "Add a copy() of it, if you mean that."
            raise refuse(name, f"a diagram cannot contain itself. {cure}")
        block = Subsystem(block) if isinstance(block, Diagram) else block
        return super().add(name, block, **sources)

    def check(self, input_time: SampleTime | None = None) -> Plan:
        """Settle every shape, rate and the order of work, or raise an error that lists all faults.

        Every run begins with this check. It returns the plan that the engine follows.

        input_time: the sample time of the data that the Inports are given, if that is known.

        Example:
            >>> d = bi.Diagram()
            >>> gain = d.add("gain", bi.Gain(2))
            >>> try:
            ...     d.check()
            ... except bi.InputError as error:
            ...     print(error)
            gain.u: this input is open. Wire a signal to it.
        """
        return make_plan(self, input_time)

    def save(self, path: PathLike) -> None:
        """Write the diagram as a JSON file, which `Diagram.load` reads back exactly.

        path: the file to write.

        Example:
            >>> d = bi.Diagram(dt=0.5)
            >>> noise = d.add("noise", bi.WhiteNoise())
            >>> d.save("noise.json")
            >>> bi.Diagram.load("noise.json") == d
            True
        """
        write_diagram(self, as_path(path))

    @staticmethod
    def load(path: PathLike, *, overwrite: bool = False) -> "Diagram":
        """Read a diagram from a JSON file. That holds values only: nothing is run or imported.

        path: the file to read.
        overwrite: whether its ToFile blocks may replace files that are already there.

        Example:
            >>> bi.Diagram(dt=0.5).save("empty.json")
            >>> bi.Diagram.load("empty.json").dt
            0.5
        """
        diagram = DiagramReader(Diagram, block_types()).read(as_path(path))
        diagram.overwrite = overwrite
        return diagram

    def _repr_png_(self) -> bytes | None:
        from blockident.views.drawing import as_png

        return as_png(self)


class Subsystem(Composite):
    """A diagram used as a block, whose Inports and Outports become ports of the same names.

    It is flattened before a run, so its blocks go by paths such as `rig/gain`.

    diagram: the diagram inside. It is copied, so later edits of it do not reach this block.
    path: a diagram file to read it from instead.
    with_enable: whether to add the input `enable`. While that is zero nothing inside runs, and the
        outputs keep their values.
    sample_time: the rate of the blocks inside, by default the inner diagram's dt if it has one. A
        block with a `sample_time` or a `dt` of its own keeps that.

    Example:
        >>> rig = bi.Diagram()
        >>> gain = rig.add("gain", bi.Gain(2), u=rig.add("u", bi.Inport()))
        >>> out = rig.add("y", bi.Outport(), u=gain)
        >>> block = bi.Subsystem(rig, with_enable=True)
        >>> bi.simulate(block, inputs={"u": [1, 2, 3], "enable": [1, 0, 1]})["y"].tolist()
        [2.0, 2.0, 6.0]
    """

    def __init__(self, diagram: Any = None, path: Any = None, **options: Any) -> None:
        if diagram is not None and path is not None:
            raise refuse("Subsystem", "give either a diagram or the path of one, not both.")
        if path is not None:
            diagram = DiagramReader(Diagram, block_types()).into(None).read(as_path(path))
        if not isinstance(diagram, Diagram):
            raise refuse("Subsystem.diagram", f"must be a Diagram; got {shown(diagram)}.")
        super().__init__(diagram=diagram.copy(), path=path, **options)

    def replace(self, **changes: Any) -> Self:
        """Return a changed copy. A new `path` is read, and a new `diagram` drops the path."""
        given = self._given_values() | changes
        if changes.get("path") is not None or "diagram" in changes:
            return type(self)(**given | {name: changes.get(name) for name in ("diagram", "path")})
        return self.already_read(**given)


def block_types() -> dict[str, type[Block]]:
    """Return every block type that a diagram file may name, by that name."""
    from blockident.blocks.catalogue import BLOCK_TYPES  # which loads every block

    return BLOCK_TYPES | {"Subsystem": Subsystem}


def from_document(values: Any, folder: Path) -> Diagram:
    """Build the diagram that another file holds as JSON values. Its paths start from `folder`."""
    return DiagramReader(Diagram, block_types()).into(None).build(values, folder)
