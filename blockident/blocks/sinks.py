"""Blocks that show signals. What is wired to them is always recorded."""

from typing import Literal

import numpy as np

from blockident.blocks.contract.block import Sink
from blockident.blocks.contract.parameters import Array, PortCount
from blockident.blocks.contract.ports import Input, Signals, expect
from blockident.errors import counted, refuse


class Scope(Sink):
    """A plot of its inputs against time, with a line for each channel."""

    count: PortCount = 1
    """The number of inputs. If there are several, they are named u1, u2, ..."""
    truth: Literal["wired"] | Array | None = None
    """The true value of each channel, which is drawn dashed. "wired" takes it from the port
    `true`."""
    bands: bool = True
    """Whether to shade two standard errors either side of an estimator's parameters."""
    title: str | None = None
    """The title above the panel. The default is the block's name."""
    ylabel: str | None = None
    """The label of the vertical axis. The default is the signal's name."""
    limits: tuple[float, float] | None = None
    """The lower and upper limits of the vertical axis. By default they leave out an estimator's
    start-up."""

    u = Input(kind=None, count="numbered")
    true = Input(when="truth_is_wired")

    @property
    def numbered(self) -> int | None:
        return self.count if self.count > 1 else None

    @property
    def truth_is_wired(self) -> bool:
        return isinstance(self.truth, str)

    def check_parameters(self) -> None:
        if self.limits and self.limits[0] >= self.limits[1]:
            raise refuse("limits", f"must be the lower, then the upper; got {self.limits}.")

    def check(self, inputs: Signals) -> None:
        size = sum(inputs[port].size for port in self.ports_of("u"))
        if self.truth_is_wired and inputs["true"].size != size:
            expect(inputs, "true", (size,), "with a value for each channel shown")
        if isinstance(self.truth, np.ndarray) and self.truth.size != size:
            given = counted(self.truth.size, "value")
            raise refuse("truth", f"has {given} for {counted(size, 'channel')}. Give one each.")

    def wants_stderr(self) -> bool:
        return self.bands


class Display(Sink):
    """A display of its input's last value, which `summary` and `blockident run` print."""

    u = Input(kind=None)
