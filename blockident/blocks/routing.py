"""Blocks that join, pick and convert channels."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from blockident.blocks.contract.block import Block, Kernel, check_labels
from blockident.blocks.contract.kernels import kernel
from blockident.blocks.contract.parameters import PortCount
from blockident.blocks.contract.ports import Input, Kind, Output, Signal, Signals
from blockident.errors import InputError, counted, refuse, unknown
from blockident.numerics.kernel_types import Indices, Vector
from blockident.numerics.vectors import copy, pick

MAX_JOINED = 100_000

Channel = int | Annotated[str, Field(strict=True)]


class Mux(Block):
    """A multiplexer, which joins every channel of every input in one vector: y = [u1, u2, ...]."""

    count: PortCount = 2
    """The number of inputs."""
    labels: tuple[str, ...] | None = None
    """A name for each channel. By default each keeps the name that it came with."""
    rows: int | None = Field(default=None, ge=1, kw_only=True)
    """Give a matrix with so many rows instead, which is filled row by row."""

    joins_inputs: ClassVar[bool] = True

    u = Input(kind=None, count="count")
    y = Output()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        parts = inputs.values()
        size = sum(part.size for part in parts)
        if size > MAX_JOINED:
            raise refuse("", f"joins at most {MAX_JOINED:,} channels, not {size:,}.")
        labels = [caption for part in parts for caption in part.captions()]
        if len(set(labels)) < len(labels):
            labels = [f"{port}:{c}" for port, part in inputs.items() for c in part.captions()]
        if self.labels and len(self.labels) == len(labels):
            labels = list(self.labels)
        kind: Kind = "boolean" if all(part.kind == "boolean" for part in parts) else "real"
        has_transient = any(part.has_transient for part in parts)
        shape = (self.rows, size // self.rows) if self.rows and size % self.rows == 0 else (size,)
        return {"y": Signal(shape, kind, tuple(labels), has_transient)}

    def check(self, inputs: Signals) -> None:
        check_labels(self.labels, size := sum(part.size for part in inputs.values()))
        if self.rows and size % self.rows:
            problem = f"is {self.rows}, but the inputs have {counted(size, 'channel')} in all."
            raise refuse("rows", f"{problem} Give each row the same number.")

    @kernel
    def join(u: Vector, y: Vector) -> None:
        copy(u, y)


class Select(Block):
    """A selection of some channels of the input: y = u[channels]."""

    channels: Channel | Annotated[tuple[Channel, ...], Field(min_length=1)]
    """The channels to keep, each as a label or as an index from 0, as in NumPy. A list gives a
    vector."""

    u = Input(kind=None)
    y = Output()

    def selected_channels(self, signals: Signals) -> list[int]:
        u = signals["u"]
        chosen = self.channels if isinstance(self.channels, tuple) else [self.channels]
        by_label = {label: i for i, label in enumerate(u.captions())}
        for channel in chosen:
            if isinstance(channel, str) and channel not in by_label:
                raise unknown("channels", f"channel of {u.name} labelled", channel, by_label)
            if isinstance(channel, int) and not -u.size <= channel < u.size:
                problem = f"{channel} is out of range, as {u.name} is {u}."
                raise refuse("channels", f"{problem} Choose from 0 to {u.size - 1}.")
        return [by_label[c] if isinstance(c, str) else c % u.size for c in chosen]

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        u = inputs["u"]
        shape = (len(self.channels),) if isinstance(self.channels, tuple) else ()
        try:
            captions = u.captions()
            labels = tuple(captions[i] for i in self.selected_channels(inputs))
        except InputError:  # perhaps only a first guess at u; `check` has the last word
            labels = ()
        distinct = labels and len(set(labels)) == len(labels)
        return {"y": replace(u, shape=shape, labels=labels if distinct else None)}

    def check(self, inputs: Signals) -> None:
        self.selected_channels(inputs)

    def memory(self, signals: Signals) -> dict[str, Any]:
        return {"indices": np.array(self.selected_channels(signals))}

    @kernel
    def choose(u: Vector, indices: Indices, y: Vector) -> None:
        pick(u, indices, y)


class Convert(Block):
    """A conversion between real numbers and truth values.

    True becomes 1 and false becomes 0. Any number but 0 or NaN becomes true.
    """

    kind: Kind = "real"
    """The kind of the output: "real" or "boolean"."""

    u = Input(kind=None)
    y = Output(like=u, passes_type=True)

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        return {"y": replace(inputs["u"], kind=self.kind)}

    def kernels(self) -> list[Kernel]:
        return [self.to_real if self.kind == "real" else self.to_boolean]

    @kernel
    def to_real(u: Vector, y: Vector) -> None:
        copy(u, y)

    @kernel
    def to_boolean(u: Vector, y: Vector) -> None:
        for i in range(len(y)):
            y[i] = abs(u[i]) > 0.0
