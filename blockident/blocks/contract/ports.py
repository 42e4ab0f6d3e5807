"""A block's declarations (inputs, outputs, state) and the type of the signal on a wire."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from blockident.errors import refuse

MAX_CHANNELS = 4_000_000

Kind = Literal["real", "boolean"]


@dataclass(frozen=True)
class Signal:
    """The type of the samples on a wire, as `Block.signals` and `Result.signal` give it.

    shape: the shape of one sample, which is () for a scalar.
    kind: "real" or "boolean".
    labels: a name for each channel, if they have any.
    has_transient: whether it comes from an estimator, so that its first samples may be wild.
    name: the output that it comes from.
    period: the ticks between its samples.
    dt: the same in seconds, or in samples if the diagram has no sample time.

    Example:
        >>> bi.Signal((2,), labels=("a1", "b1"), name="theta").channels()
        ['theta[a1]', 'theta[b1]']
    """

    shape: tuple[int, ...] = ()
    kind: Kind = "real"
    labels: tuple[str, ...] | None = None
    has_transient: bool = False
    # The diagram fills these in.
    name: str = ""
    period: int = 1
    dt: float = 1.0

    def __post_init__(self) -> None:
        if self.size > MAX_CHANNELS:
            limit = f"a signal has at most {MAX_CHANNELS:,} channels"
            raise refuse("", f"{limit}, and one here would have {self.size:,}. Make it smaller.")

    @property
    def size(self) -> int:
        """The number of channels."""
        return math.prod(self.shape)

    def channels(self, name: str = "") -> list[str]:
        """Return a full name for each channel, such as `est.parameters[a1]` or `gain.y[2]`."""
        name = name or self.name
        if not self.shape:
            return [name]
        places = (",".join(map(str, index)) for index in np.ndindex(self.shape))
        return [f"{name}[{label}]" for label in self.labels or places]

    def captions(self) -> list[str]:
        """Return a short name for each channel, which is its label where it has one."""
        return list(self.labels) if self.labels else self.channels()

    def __str__(self) -> str:
        if not self.shape:
            return "a scalar"
        return f"a vector of {self.size}" if len(self.shape) == 1 else f"of shape {self.shape}"


Signals = Mapping[str, Signal]


def expect(inputs: Signals, port: str, shape: tuple[int, ...], why: str) -> None:
    """Refuse an input of another shape. A scalar and a vector of one count as the same."""
    given, wanted = inputs[port], Signal(shape)
    if given.shape != shape and not given.size == wanted.size == 1:
        raise refuse(port, f"must be {wanted}, {why}, but {given.name} is {given}.")


def expect_vector(inputs: Signals, *ports: str) -> None:
    """Refuse any of these inputs that has more than one axis."""
    for port in ports:
        if len((given := inputs[port]).shape) > 1:
            problem = f"must be a scalar or a vector, but {given.name} is {given}."
            raise refuse(port, f"{problem} Flatten it with a Mux.")


def lags_of(polynomial: Signal) -> int:
    """Return the number of coefficients of a polynomial on a wire. A scalar has one."""
    return polynomial.shape[0] if polynomial.shape else 1


@dataclass(kw_only=True, eq=False)
class Declaration:
    """A named part of a block: an input, an output or a state.

    when: the name of an attribute of the block. The part exists only if that is true.
    hint: text for the error about an input that is left open, or an output that does not exist.
    """

    when: str | Callable[[Any], bool] | None = None
    hint: str = ""
    name: str = field(default="", init=False)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def exists_in(self, block: Any) -> Any:
        """Whether a block has it. For a class, only True and False themselves are certain."""
        if isinstance(self.when, str):
            undecided = isinstance(block, type) and not hasattr(block, self.when)
            return None if undecided else getattr(block, self.when)
        return self.when is None or self.when(block)

    def __str__(self) -> str:
        return self.name


@dataclass(kw_only=True, eq=False)
class Input(Declaration):
    """The declaration of an input port, in a block's body.

    kind: what it accepts: "real", "boolean", or None for both.
    count: the name of an attribute that gives a number of ports `u1`, `u2`, ..., or that is None
        for the plain `u`. A kernel's `u` then holds them all, one after another.
    when: the name of an attribute of the block. The port exists only if that is true.
    hint: text for the error about leaving it open.

    Example:
        >>> class Mixer(bi.Block):
        ...     n: int = 3
        ...     u = bi.Input(count="n")
        >>> list(Mixer().inputs)
        ['u1', 'u2', 'u3']
    """

    kind: Kind | None = "real"
    count: str | None = None


Like = Declaration | str | tuple[Declaration | str, ...]


@dataclass(kw_only=True, eq=False)
class Shaped(Declaration):
    """A declaration with a value, whose shape is that of the ports and parameters in `like`."""

    like: Like = ()

    @property
    def shape_sources(self) -> list[str]:
        return list(map(str, self.like if isinstance(self.like, tuple) else [self.like]))


@dataclass(kw_only=True, eq=False)
class Output(Shaped):
    """The declaration of an output port, which the first kernel that names it writes.

    like: the inputs and parameters that give it its shape, and act channel by channel. They must
        agree in shape, except for scalars, which kernels see repeated. By default it is a scalar.
    kind: "real" or "boolean".
    passes_type: whether it only passes an input on, and so keeps that one's kind and labels.
    on_demand: whether its kernel only reads state out, and so need run only where it is used.
    large: whether it grows as the square of the block's size, and so is recorded only on request.
    stderr: the name of the output that holds this one's standard errors.
    covariance: the names of outputs that hold its covariance, up to a factor. The first that exists
        is used.
    when: the name of an attribute of the block. The port exists only if that is true.
    hint: text for the error about asking for it where it does not exist.

    Example:
        >>> class Alarm(bi.Block):
        ...     u = bi.Input()
        ...     y = bi.Output(like=u, kind="boolean")
        >>> print(Alarm().signals({"u": bi.Signal((3,))})["y"])
        a vector of 3
    """

    kind: Kind = "real"
    passes_type: bool = False
    on_demand: bool = False
    large: bool = False
    stderr: str | None = None
    covariance: tuple[str, ...] = ()


@dataclass(kw_only=True, eq=False)
class State(Shaped):
    """The declaration of memory that lasts from tick to tick, and that `set` and checkpoints carry.

    Whole numbers in a built-in block's state are never negative. A record that holds an index has a
    method `is_sound`, which tells whether the index is in range. Checkpoints are checked with it.

    like: the ports and parameters that give it its shape. By default it is a scalar.
    start: its first value, as a number or a parameter's name. For anything else, such as a record,
        the block's `memory` gives the first value under the same name.
    only_for: the name of an output, if the state serves nothing else. The kernels that name the
        state then run only where that output is recorded or wired.

    Example:
        >>> class Count(bi.Block):
        ...     y = bi.Output()
        ...     n = bi.State(start=10)
        ...
        ...     @bi.python_kernel
        ...     def emit(n, y):
        ...         y[...] = n
        ...         n += 1
        >>> bi.simulate(Count(), steps=3)["y"].tolist()
        [10.0, 11.0, 12.0]
    """

    start: float | str = 0.0
    only_for: str | None = None
