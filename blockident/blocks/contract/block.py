"""The block contract: frozen parameters, declared ports and state, and kernels."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from pydantic import ConfigDict, Field, ValidationError

from blockident.arrays import Floats
from blockident.blocks.contract.kernels import Binding, kernel
from blockident.blocks.contract.parameters import OwnSampleTime, Parameters, has_own_sample_time
from blockident.blocks.contract.ports import Declaration, Input, Output, Signal, Signals, State
from blockident.data.time.sample_time import SampleTime, agreed, stated
from blockident.data.writing import Protected
from blockident.errors import Fault, InputError, counted, refuse, shown
from blockident.numerics.kernel_types import Vector
from blockident.numerics.vectors import copy
from blockident.settings import explain

Kernel = Callable[..., None]
Member = TypeVar("Member")
Declared = TypeVar("Declared", bound=Declaration)


class UnusedParameters(InputError):
    """The error for parameters that the others leave without effect, with a fault each."""


class Block(Parameters):
    """The base of every block: frozen parameters, declared ports and state, and kernels.

    A subclass declares its parameters as annotated fields, its ports and state as `Input`, `Output`
    and `State`, and its arithmetic as `kernel` functions. The engine owns all memory, so a block
    never changes, and one instance can serve in many diagrams and runs.

    Where declarations are not enough, override these methods, which are called in this order:
    `check_parameters`, `unused_parameters`, `signals`, `check`, `kernels` and `memory`.

    sample_time: the seconds between the block's samples. By default it follows its inputs.

    Example:
        >>> class Peak(bi.Block):
        ...     decay: float = 1.0
        ...     u = bi.Input()
        ...     y = bi.Output(like=u)
        ...
        ...     @bi.kernel
        ...     def track(decay: float, u, y):
        ...         for i in range(len(y)):
        ...             y[i] = max(u[i], decay * y[i])
        >>> bi.simulate(Peak(decay=0.5), inputs={"u": [4, 0, 3]})["y"].tolist()
        [4.0, 2.0, 3.0]
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        defer_build=True,
        use_attribute_docstrings=True,
        ignored_types=(Declaration, kernel),
    )

    sample_time: float | None = Field(default=None, gt=0, kw_only=True)
    """The seconds between this block's samples, as a whole multiple of the diagram's dt. By default
    the block runs at the rate of its inputs."""

    leading: ClassVar[tuple[str, ...]] = ()  # parameters that come first by position
    named_ports: ClassVar[dict[str, str]] = {}  # for the reference: those that its user names
    joins_inputs: ClassVar[bool] = False  # its output is its inputs, one after another
    # An input whose standard errors and covariance it reads, as `_stderr` and `_covariance`.
    uncertain_input: ClassVar[str | None] = None

    def is_continuous(self) -> bool:
        """Whether it models continuous time, and so runs at every tick by default."""
        return False

    def __init__(self, /, *values: Any, **parameters: Any) -> None:
        title, names = type(self).__name__, self.parameter_names()
        fields = type(self).model_fields
        positional = (name for name in names if name in self.leading or not fields[name].kw_only)
        by_position = dict(zip(positional, values, strict=False))
        if len(by_position) < len(values) or by_position.keys() & parameters.keys():
            cure = "Give each parameter once, and the later ones by name."
            raise refuse(title, f"too many values. {cure}")
        try:
            super().__init__(**by_position, **parameters)
            self._run_at_own_sample_time()
            self.check_parameters()
        except ValidationError as error:
            faults = explain(error, names, "parameter", by_position | parameters)
            raise InputError(*(fault.within(title) for fault in faults)) from None
        except InputError as error:
            raise InputError(*error.within(title)) from None
        if unused := [
            Fault(f"{title}.{name}", f"has no effect here, as {why}. Leave it out.")
            for name, why in self.unused_parameters().items()
            if not np.array_equal(getattr(self, name), fields[name].default)
        ]:
            raise UnusedParameters(*unused)

    def _run_at_own_sample_time(self) -> None:
        if own := self._own_sample_time():
            times = own, stated(self.sample_time, "its sample_time")
            agreed(times, "Leave sample_time out, or give dt=None to run it at another rate.")
            vars(self)["sample_time"] = own.seconds

    def _own_sample_time(self) -> SampleTime | None:
        return stated(vars(self)["dt"], "its dt") if has_own_sample_time(type(self)) else None

    def check_parameters(self) -> None:
        """Refuse parameters that contradict each other."""

    def unused_parameters(self) -> dict[str, str]:
        """Map each parameter that can have no effect to the reason. Giving one is refused."""
        return {}

    def estimates_dynamics(self) -> bool:
        """Whether it relies on lags, so that dropped rows must reach it as missing samples."""
        return False

    @property
    def sensor_ports(self) -> tuple[str, ...]:
        """The inputs that count only at their own samples, and have no say in the block's rate."""
        return ()

    def native_sample_time(self) -> SampleTime | None:
        """Return the sample time that its data or coefficients belong to, if known."""
        return self._own_sample_time()

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        """Return the type of each output. Inside a loop, `inputs` may still be a guess."""
        return {name: self._signal(port, inputs) for name, port in self.outputs.items()}

    def check(self, inputs: Signals) -> None:
        """Refuse inputs that do not fit the parameters."""

    def kernels(self) -> list[Kernel]:
        """Return the kernels of this instance, in the order in which they run."""
        return [member.__func__ for member in declarations(type(self), kernel).values()]

    def bindings(self) -> list[Binding]:
        """Return the kernels as the engine takes them. Most need only their arguments' names."""
        return [Binding(own) for own in self.kernels()]

    def memory(self, signals: Signals) -> dict[str, Any]:
        """Return the first values of state and outputs, and any constants and scratch.

        A value is a number, an array or a NamedTuple of these, under the name by which kernels take
        it. If it is a list of such values, a kernel that names it runs once for each. A list of
        one value serves all those runs.

        signals: the type of each of the block's ports.
        """
        return {
            name: np.full(
                self._shape(state, signals),
                getattr(self, state.start) if isinstance(state.start, str) else state.start,
            )
            for name, state in self.declared(State).items()
        }

    def adapt_state(self, old: Self, state: dict[str, Any]) -> None:
        """After `set`, convert any state that is stored in units of a changed parameter.

        old: the block as it was before the change.
        state: the memory by name, which has been copied from `old`. Change it in place.
        """

    def sharing_covariance(self) -> Self:
        """Return this block with any further output that an `uncertain_input` would read."""
        return self

    def selected_channels(self, signals: Signals) -> list[int] | None:
        """If the output only selects channels of the one input, return their indices."""
        return None

    def channelwise(self) -> dict[str, str]:
        """Map each input or parameter whose scalar is repeated to the output that it matches."""
        return {like: name for name, port in self.outputs.items() for like in port.shape_sources}

    @functools.cached_property
    def inputs(self) -> dict[str, Input]:
        """The input ports of this instance, by name."""
        groups = self.declared(Input)
        return {port: group for name, group in groups.items() for port in self.ports_of(name)}

    @functools.cached_property
    def outputs(self) -> dict[str, Output]:
        """The output ports of this instance, by name."""
        return self.declared(Output)

    def absent_outputs(self) -> dict[str, str]:
        """Map each output that its class declares, but that this block lacks, to the reason."""
        every = declarations(type(self), Output).items()
        return {name: port.hint for name, port in every if name not in self.outputs}

    def declared(self, sort: type[Declared]) -> dict[str, Declared]:
        """Return this instance's inputs, outputs or states, by their declared names."""
        members = declarations(type(self), sort).items()
        return {name: m for name, m in members if m.exists_in(self)}

    def ports_of(self, name: str) -> list[str]:
        """Return the input ports behind a declared name: `u`, or `u1`, `u2`, ..., or none."""
        group = _body(cast(type, type(self))).get(name)
        if not isinstance(group, Input) or not group.exists_in(self):
            return []
        count = getattr(self, group.count) if group.count else None
        return [name] if count is None else [f"{name}{i + 1}" for i in range(count)]

    @classmethod
    def parameter_names(cls) -> list[str]:
        """List the parameters in positional order: `leading`, own, inherited, `kw_only`."""
        return _parameter_names(cast(type, cls))

    def given(self) -> dict[str, Any]:
        """Return the parameters that were given explicitly, as JSON values."""
        values = self.model_dump(mode="json", exclude_unset=True)
        return {name: values[name] for name in self.parameter_names() if name in values}

    def replace(self, **changes: Any) -> Self:
        """Return a copy of the block with some parameters changed.

        changes: the new values, by the parameters' names.

        Example:
            >>> bi.Sine(frequency=2).replace(amplitude=3)
            Sine(frequency=2.0, amplitude=3.0)
        """
        return type(self)(**self._given_values() | changes)

    def _given_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set}

    def path_parameters(self) -> dict[str, Path]:
        """Return the parameters that name a file."""
        return {name: value for name, value in self if isinstance(value, Path)}

    def files_used(self) -> list[Path]:
        """List the files that it uses, which no output of its diagram may replace."""
        return list(self.path_parameters().values())

    def relocated(self, move: Callable[[Path], Path]) -> Self:
        """Return this block with `move` applied to the path of each file that it names."""
        moved = {name: move(path) for name, path in self.path_parameters().items()}
        return self.replace(**moved) if moved else self

    def _shape(self, declaration: Output | State, signals: Signals) -> tuple[int, ...]:
        """Work out the shape of an output or state from what it is declared to be `like`."""
        shapes: dict[str, tuple[int, ...]] = {}
        for name in declaration.shape_sources:
            if name in type(self).model_fields:
                shapes[name] = np.shape(getattr(self, name))
            else:
                shapes |= {port: signals[port].shape for port in self.ports_of(name) or [name]}
        widest = max(shapes, key=lambda k: (Signal(shapes[k]).size, len(shapes[k])), default="")
        for name, shape in shapes.items():
            if shape != shapes[widest] and Signal(shape).size > 1:
                clash = f"is {Signal(shape)}, but {widest} is {Signal(shapes[widest])}."
                raise refuse(name, f"{clash} Give them one shape, or make one a scalar.")
        return shapes.get(widest, ())

    def _signal(self, port: Output, inputs: Signals) -> Signal:
        shape = self._shape(port, inputs)
        if not port.passes_type:
            return Signal(shape, port.kind)
        source = inputs[port.shape_sources[0]]
        return replace(source, shape=shape, labels=source.labels if shape == source.shape else None)

    def __setattr__(self, name: str, value: Any) -> None:
        raise refuse(type(self).__name__, f"a block is frozen. Use block.replace({name}=...).")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.model_dump_json() == other.model_dump_json()

    def __hash__(self) -> int:
        return hash((type(self), self.model_dump_json()))

    def __repr__(self) -> str:
        values = (f"{name}={shown(value)}" for name, value in self.given().items())
        return f"{type(self).__name__}({', '.join(values)})"

    __str__ = __repr__


class Discrete(Block):
    """A block whose coefficients belong to one sample time."""

    dt: OwnSampleTime = None


class Feed(Block):
    """The base of sources whose samples come from Python, such as noise and stored data.

    A subclass overrides `fill`, which the engine calls for many samples at a time. Each tick's row
    goes straight to the output y, unless the subclass has kernels of its own, which then read it
    from `fed`.

    Example:
        >>> class Counter(bi.Feed):
        ...     def fill(self, start, count, random):
        ...         return np.arange(start, start + count)
        >>> bi.simulate(Counter(), steps=3)["y"].tolist()
        [0.0, 1.0, 2.0]
    """

    y = Output()
    fed = State(like=y)

    def kernels(self) -> list[Kernel]:
        return super().kernels()[1:] or [self.relay]

    @kernel
    def relay(fed: Vector, y: Vector) -> None:
        copy(fed, y)

    def fill(self, start: int, count: int, random: np.random.Generator) -> Floats:
        """Return the next rows. They must not depend on how the run is cut into calls.

        start: the number of the first sample that is wanted.
        count: how many rows are wanted. Fewer may be given only where `length` ends them.
        random: the block's own random stream, which checkpoints restore.
        """
        raise NotImplementedError

    def generator(self) -> tuple[Kernel, Any] | None:
        """If its rows can be made without Python, return a kernel that does so, and its state.

        Exported code calls `kernel(state, fed)` at each sample. The state is a NamedTuple.
        """
        return None

    def with_sample_time(self, dt: float | None) -> Self:
        """Return this block for use at a sample time, on which its rows may depend."""
        return self

    def length(self) -> int | None:
        """Return the number of samples that it has, or None if they never end."""
        return None

    def stream_name(self) -> str | None:
        """Return the name that, with the seed, picks its random stream. None means its own."""
        return None


class Sink(Block):
    """The base of blocks whose inputs are always recorded, whatever a run's `record` says.

    Example:
        >>> class Probe(bi.Sink):
        ...     u = bi.Input()
        >>> d = bi.Diagram()
        >>> probe = d.add("probe", Probe(), u=d.add("noise", bi.WhiteNoise()))
        >>> list(bi.simulate(d, steps=3, record=[]))
        ['noise.y']
    """

    def unused_parameters(self) -> dict[str, str]:
        why = "each signal is recorded at its own rate, which a Hold in front can lower"
        return {} if self.kernels() else {"sample_time": why}

    def wants_stderr(self) -> bool:
        """Whether to record the standard errors of its inputs too, where they have any."""
        return False


class Drain(Block):
    """The base of sinks whose samples go to Python while the run goes on, as ToFile's do.

    A subclass has a kernel that collects samples in the state `buffer`, and overrides `flush` to
    empty it. The engine calls that at least once in every `capacity` ticks.

    Example:
        >>> totals = []
        >>> class Total(bi.Drain):
        ...     u = bi.Input()
        ...
        ...     @bi.python_kernel
        ...     def collect(u, buffer):
        ...         buffer += u
        ...
        ...     def flush(self, buffer, signals, finished, protected):
        ...         totals.append(float(buffer))
        ...         buffer[...] = 0
        >>> result = bi.simulate(Total(), inputs={"u": [1, 2, 3]})
        >>> sum(totals)
        6.0
    """

    capacity: ClassVar[int] = 4096  # the most ticks between two flushes

    buffer = State()

    def flush(self, buffer: Any, signals: Signals, finished: bool, protected: Protected) -> None:
        """Empty the buffer. It is also called before the first sample, and again after it fails.

        buffer: the block's state of that name.
        signals: the type of each of the block's ports.
        finished: whether a run, frame or step ends here.
        protected: the files that it must not replace, each with the reason.
        """
        raise NotImplementedError


def timed(dt: float | None) -> dict[str, Any]:
    """Return the keyword argument that gives a Discrete block this sample time, if there is one."""
    return {} if dt is None else {"dt": dt}


def check_labels(labels: tuple[str, ...] | None, size: int) -> None:
    """Refuse labels unless there is a distinct one for each channel."""
    if labels is not None and not len(labels) == len(set(labels)) == size:
        raise refuse("labels", f"give {counted(size, 'distinct label')}, one per channel.")


def declarations(owner: type, sort: type[Member]) -> dict[str, Member]:
    """Return a block class's ports, state or kernels, with the inherited ones first."""
    return _members(owner, cast(type, sort))


@functools.cache
def _members(owner: type, sort: type) -> dict[str, Any]:
    return {name: value for name, value in _body(owner).items() if isinstance(value, sort)}


@functools.cache
def _body(owner: type) -> dict[str, Any]:
    body = {name: value for base in reversed(owner.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in body.items() if isinstance(value, Declaration | kernel)}


@functools.cache
def _parameter_names(owner: type[Block]) -> list[str]:
    annotated = (name for base in owner.__mro__ for name in inspect.get_annotations(base))
    names = [name for name in dict.fromkeys(annotated) if name in owner.model_fields]
    names.sort(key=lambda name: bool(owner.model_fields[name].kw_only))
    return list(dict.fromkeys([*owner.leading, *names]))
