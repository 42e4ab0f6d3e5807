"""What a run gives back, and the files in which that is saved."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block
from blockident.blocks.contract.ports import Signal
from blockident.data.archives import read_archive, understood, write_archive
from blockident.data.files import PathLike, as_path
from blockident.data.tables import matlab_names, write_csv, write_mat
from blockident.data.time.sample_time import tick_length
from blockident.data.writing import TABLES, Destination
from blockident.diagrams.diagram import Diagram, from_document
from blockident.diagrams.file import embedded
from blockident.diagrams.flatten import flatten
from blockident.diagrams.graph import AnyBlock
from blockident.diagrams.wires import blocks_of
from blockident.engine.names import TIME, Names
from blockident.engine.recorder import as_signal, kept_ticks
from blockident.errors import Fault, UnknownName, listing, refuse, shown

if TYPE_CHECKING:
    import pandas as pd

VERSION = 2
METADATA_KEY = "_blockident"  # no signal's name begins with an underscore
MAT_STRUCT = "blockident"
INPUT_PREFIX = "_input."
PLAIN_FIELDS = ("dt", "dt_source", "seed", "first", "steps", "decimation")


def not_recorded(name: str) -> UnknownName:
    """Make the error for a signal that exists but was not recorded."""
    return UnknownName(Fault(name, f"was not recorded. Ask for it with record=[{name!r}]."))


def flattened(names: tuple[object, ...]) -> list[str]:
    """List names that were given one by one, or in a list."""
    return [str(n) for name in names for n in (name if isinstance(name, list) else [name])]


def check_result(result: object) -> None:
    """Refuse anything but a Result."""
    if not isinstance(result, Result):
        raise refuse("", f"expected a Result, as simulate gives; got {shown(result)}.")


class SampleLayout:
    """Where the signals that a Sample shows lie among the engine's values."""

    def __init__(self, names: Names, slices: Mapping[str, slice]) -> None:
        self.names, self.slices = names, slices
        # Real scalars and vectors need no conversion, so they are looked up by a quicker way.
        self.direct: dict[object, int | slice] = {}
        for name, span in slices.items():
            if (signal := names.signals[name]).kind == "real" and len(signal.shape) < 2:
                self.direct[name] = span if signal.shape else span.start


class Sample(Mapping[str, Any]):
    """The value of each signal at one sample, by name, as `Simulation.step` gives it."""

    __slots__ = ("_layout", "_values")

    def __init__(self, layout: SampleLayout, values: Floats) -> None:
        self._layout, self._values = layout, values

    def __getitem__(self, name: object) -> Any:
        layout = self._layout
        if (index := layout.direct.get(name)) is not None:
            return self._values[index]
        if (own := layout.names[name]) not in layout.slices:
            raise not_recorded(own)
        return as_signal(self._values[layout.slices[own]], layout.names.signals[own])[()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.slices)

    def __len__(self) -> int:
        return len(self._layout.slices)

    def __repr__(self) -> str:
        return f"Sample({dict(self)})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Mapping[str, NDArray[Any]]):
    """The signals that a run recorded, as a mapping from names to arrays with time in front.

    A name is "block.port", or "block" if that has one output. An input port stands for the signal
    that feeds it. `simulate` and `Simulation.advance` make results, which have these attributes:

    steps: the number of samples that were run.
    first: the number of the first of them, which is 0 unless this is a later frame.
    dt: the seconds between samples. Where it is None, all times are counted in samples.
    dt_source: where that sample time came from.
    decimation: n, if only every nth sample was recorded.
    seed: the seed of the noise.
    inputs: the data that the Inports were given.
    diagram: the diagram that was run.

    Example:
        >>> result = bi.simulate(bi.Gain(2), inputs={"u": [1, 2, 3]}, dt=0.5)
        >>> result["y"].tolist(), result.time.tolist()
        ([2.0, 4.0, 6.0], [0.0, 0.5, 1.0])
    """

    recorded: Mapping[str, NDArray[Any]]
    finals: Mapping[str, Any]
    names: Names
    inputs: Mapping[str, Floats]
    diagram: Diagram | None  # None after `load`, if it had blocks that a file cannot hold
    dt: float | None
    dt_source: str = ""  # where `dt` came from
    seed: int
    first: int
    steps: int
    decimation: int
    # What works out a final value that the run left out, or gives None, and what it has given.
    repeat: "Callable[[Result, str], Any] | None" = None
    repeated: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: object) -> NDArray[Any]:
        if (own := self.names[name]) not in self.recorded:
            raise not_recorded(own)
        return self.recorded[own]

    def __iter__(self) -> Iterator[str]:
        return iter(self.recorded)

    def __len__(self) -> int:
        return len(self.recorded)

    @functools.cached_property
    def time(self) -> Floats:
        """The times of the recorded ticks. `time_of` gives those of a slower signal."""
        return self._times(self.ticks_of(None))

    def time_of(self, name: object) -> Floats:
        """Return the times of the named signal's recorded samples."""
        return self._times(self.ticks_of(name)) if self.signal(name).period > 1 else self.time

    def dt_of(self, name: object) -> float | None:
        """Return the seconds between a signal's samples, or None without a sample time."""
        return None if self.dt is None else self.dt * self.signal(name).period

    def ticks_of(self, name: object) -> range:
        """Return the ticks at which a signal was recorded, or with None those of the diagram."""
        period = 1 if name is None else self.signal(name).period
        return kept_ticks(self.first, self.steps, period * self.decimation)

    def _times(self, ticks: range) -> Floats:
        return np.arange(ticks.start, ticks.stop, ticks.step, dtype=float) * tick_length(self.dt)

    def values_at(self, name: object, ticks: range) -> NDArray[Any]:
        """Return a signal's latest recorded value at each tick, or NaN where there is none."""
        own, values = self.ticks_of(name), self[name]
        if own == ticks:
            return values
        rows = (np.arange(ticks.start, ticks.stop, ticks.step) - own.start) // own.step
        then_nan = np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])
        return then_nan[np.maximum(rows, -1)]

    def final(self, name: object) -> Any:
        """Return a signal's value at the last sample, whether or not it was recorded.

        An estimator's `stderr` needs work at every sample. If it was not recorded, the run is
        repeated for it, once. Where that cannot be done, the error says how to record it.

        name: the signal.

        Example:
            >>> print(bi.simulate(bi.Gain(2), inputs={"u": [1, 2, 3]}, record=[]).final("y"))
            6.0
        """
        own = self.names[name]
        if not self.has_final(own):
            raise not_recorded(own)
        return self.finals[own] if own in self.finals else self.repeated[own]

    def has_final(self, name: object) -> bool:
        """Tell whether `final` can give this signal's last value, repeating the run if need be."""
        if (own := self.names[name]) in self.finals:
            return True
        if self.repeat and own not in self.repeated:
            self.repeated[own] = self.repeat(self, own)
        return self.repeated.get(own) is not None

    def signal(self, name: object) -> Signal:
        """Return the type of the named signal: its shape, kind, labels and rate."""
        return self.names.signals[self.names[name]]

    def labels(self, name: object) -> list[str]:
        """Return a name for each channel of the named signal, such as a1, a2, b1, b2."""
        return self.signal(name).captions()

    def blocks(self, sort: type[AnyBlock]) -> dict[str, AnyBlock]:
        """Return the diagram's blocks of one class, by paths such as `rig/est`."""
        return {name: block for name, block in self._flat.items() if isinstance(block, sort)}

    @functools.cached_property
    def _flat(self) -> dict[str, Block]:
        return blocks_of(flatten(self.diagram).graph) if self.diagram else {}

    def stderr_of(self, name: object) -> Floats | None:
        """Return a signal's standard errors, a column per channel, if they were recorded."""
        source, channels = self.names.stderr_sources.get(self.names[name], ("", []))
        if source not in self.recorded:
            return None
        return self.values_at(source, self.ticks_of(name))[:, channels]

    def columns(self, *names: object) -> dict[str, NDArray[Any]]:
        """Split the named signals, or all, into channels such as `est.parameters[a1]`."""
        columns: dict[str, NDArray[Any]] = {}
        for name in flattened(names) or self:
            signal = self.signal(name)
            channels = self.values_at(name, self.ticks_of(None)).reshape(-1, signal.size).T
            columns |= dict(zip(signal.channels(), channels, strict=True))
        return columns

    def to_frame(self, *names: object) -> "pd.DataFrame":
        """Return signals as a DataFrame, with a column per channel and the time as the index.

        names: the signals, by default all that were recorded. A slow one repeats its last value.

        Example:
            >>> bi.simulate(bi.Gain(2), inputs={"u": [1, 2]}, dt=0.5).to_frame("y")
                    y
            time
            0.0   2.0
            0.5   4.0
        """
        import pandas as pd

        return pd.DataFrame(self.columns(*names), index=pd.Index(self.time, name=TIME))

    def protected_files(self) -> dict[Path, str]:
        """Map each file that this result came from to the reason why nothing may replace it."""
        return self.diagram.protected_files() if self.diagram else {}

    def save(self, path: PathLike) -> None:
        """Write the result to a file.

        path: the file, which ends in .npz, .csv or .mat. The first keeps the whole result for
            `Result.load`, and the other two are for other programs.

        Example:
            >>> bi.simulate(bi.Gain(2), inputs={"u": [1, 2]}).save("run.csv")
            >>> np.genfromtxt("run.csv", delimiter=",", names=True)["y"].tolist()
            [2.0, 4.0]
        """
        destination = Destination(path, TABLES, self.protected_files())
        match destination.suffix:
            case ".csv":
                write_csv(destination, {TIME: self.time} | self.columns())
            case ".npz":
                metadata = self._metadata(destination.path.parent)
                write_archive(destination, METADATA_KEY, metadata, self._npz_arrays())
            case ".mat":
                write_mat(destination, self._mat_variables())

    @staticmethod
    def load(path: PathLike) -> "Result":
        """Read a result that was saved as an .npz file.

        path: the file.

        Example:
            >>> bi.simulate(bi.Gain(2), inputs={"u": [1, 2]}).save("run.npz")
            >>> bi.Result.load("run.npz")["y"].tolist()
            [2.0, 4.0]
        """
        metadata, arrays = read_archive(path, METADATA_KEY, VERSION, "result")
        with understood(path, "result"):
            if metadata["version"] == 1:  # where a dt of 1 stood for none
                metadata |= {"dt": None if metadata["dt"] == 1 else metadata["dt"], "dt_source": ""}
            names, document = Names.from_json(metadata), metadata["diagram"]
            fields = {name: metadata[name] for name in PLAIN_FIELDS}
            finals = {name: np.array(value)[()] for name, value in metadata["finals"].items()}
            inputs = {name: arrays[INPUT_PREFIX + name] for name in metadata["inputs"]}
        recorded = {name: arrays[name] for name in names.signals if name in arrays}
        fields["diagram"] = document and from_document(document, as_path(path).parent)
        return Result(recorded=recorded, finals=finals, names=names, inputs=inputs, **fields)

    def _metadata(self, folder: Path) -> dict[str, Any]:
        return {
            "version": VERSION,
            **{name: getattr(self, name) for name in PLAIN_FIELDS},
            **self.names.to_json(),
            "finals": {n: self.final(n).tolist() for n in self.names.signals if self.has_final(n)},
            "inputs": list(self.inputs),
            "diagram": embedded(self.diagram, folder),
        }

    def _npz_arrays(self) -> dict[str, Any]:
        slow = [name for name in self if self.signal(name).period > 1]
        times = {f"_time.{name}": self.time_of(name) for name in slow}
        inputs = {INPUT_PREFIX + name: frame for name, frame in self.inputs.items()}
        return {TIME: self.time, **times, **self, **inputs}

    def _mat_variables(self) -> dict[str, Any]:
        names = matlab_names([TIME, MAT_STRUCT, *self])
        metadata: dict[str, Any] = {"version": VERSION, "dt": self.dt or np.nan}
        if labels := {names[name]: np.array(self.labels(name), dtype=object) for name in self}:
            metadata["labels"] = labels
        signals = {names[name]: self.values_at(name, self.ticks_of(None)) for name in self}
        return {TIME: self.time, MAT_STRUCT: metadata} | signals

    def _repr_html_(self) -> str:
        from blockident.views.report import as_html

        return as_html(self)

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<Result of {self.steps:,} samples: {listing(list(self)) or 'nothing recorded'}>"
