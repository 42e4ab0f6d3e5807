"""The ports and the order of work that the three Kalman filters share."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block
from blockident.blocks.contract.kernels import Binding, restore_state
from blockident.blocks.contract.ports import Input, Output, Signal, Signals, State
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.reset import ResetOn, check_switches, detect_reset, reset_memory
from blockident.blocks.physical import filtering
from blockident.blocks.physical.filtering import Design

NO_PARAMETERS = "It estimates only states. Read states, or name parameters in an EKF's estimate."


def nested(*kinds: type[Block], convert: Any = None) -> tuple[Any, ...]:
    """Make the annotations of a parameter that holds a block, as a file does: by its "type"."""
    by_title = {kind.__name__: kind for kind in kinds}

    def checked(given: Any) -> Block:
        if isinstance(given, Mapping):
            values = dict(given)
            if kind := by_title.get(str(values.pop("type", kinds[0].__name__))):
                return kind(**values)
        elif isinstance(given := convert(given) if convert else given, kinds):
            return given
        raise ValueError(f"must be a block of the type {' or '.join(by_title)}")

    def stored(block: Block) -> dict[str, Any]:
        return {"type": type(block).__name__} | block.given()

    return PlainValidator(checked), PlainSerializer(stored), WithJsonSchema({"type": "object"})


class StateFilter(Block):
    """The base of the Kalman filters.

    At each sample, a filter predicts its sensors, corrects its estimate by their readings, gives
    its outputs, and moves the estimate on to the next sample. It reads the inputs for that last, so
    a controller may use its states.
    """

    with_enable: bool = Field(default=False, kw_only=True)
    """Add the input `enable`. While that is zero, readings are ignored and the model runs on."""
    reset_on: ResetOn = None
    outlier_threshold: float | None = Field(default=20.0, ge=2, kw_only=True)
    """Pass over a reading whose innovation is this many times the usual. None takes them all."""

    enable = Input(kind=None, when="with_enable")
    reset = Input(kind=None, when="reset_on")

    states = Output(when="has_states", stderr="state_stderr", covariance=("state_covariance",))
    state_stderr = Output(when="has_states", on_demand=True)
    state_covariance = Output(when="has_states", on_demand=True, large=True)
    parameters = Output(
        when="has_parameters", hint=NO_PARAMETERS, stderr="stderr", covariance=("covariance",)
    )
    stderr = Output(when="has_parameters", hint=NO_PARAMETERS, on_demand=True)
    covariance = Output(when="has_parameters", hint=NO_PARAMETERS, on_demand=True, large=True)
    prediction = Output()
    error = Output()
    normalized_error = Output()
    samples = Output()
    valid = Output(kind="boolean")
    rejected = Output(kind="boolean")

    belief = State()
    motion = State()
    corrected_root = State()
    last_reset = State()

    def design(self, dt: float = 1.0) -> Design:
        raise NotImplementedError

    def sensor_signal(self, inputs: Signals) -> Signal:
        """Return the shape and the labels of the readings."""
        raise NotImplementedError

    @property
    def driving_ports(self) -> tuple[str, ...]:
        """The inputs that move the states."""
        raise NotImplementedError

    def sensing(self) -> list[Binding]:
        """Return the kernels that fill `sensors.outputs` from the belief."""
        raise NotImplementedError

    def moving(self) -> list[Binding]:
        """Return the kernels that fill `points` from the belief, and move them on by a sample."""
        raise NotImplementedError

    def sensor_names(self, first_port: Signal) -> list[str]:
        """Name each channel of the readings, given the signal at the first of their ports."""
        return list(self.sensor_ports) if first_port.size == 1 else first_port.captions()

    def with_estimates(self, theta: Floats) -> Self:
        """Return this filter with its parameters fixed at these values."""
        return self

    def estimates_dynamics(self) -> bool:
        return True

    def degrees_of_freedom(self, samples: Floats, parameters: int) -> float:
        """Its noise is given and not estimated, so its errors are normal."""
        return np.inf

    def check(self, inputs: Signals) -> None:
        check_switches(inputs)

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        design, y = self.design(), self.sensor_signal(inputs)
        shape, labels = y.shape, y.labels
        x, theta = (Signal((len(own),), "real", own, True) for own in design[:2])
        return {
            **dict.fromkeys(["states", "state_stderr"], x),
            **dict.fromkeys(["parameters", "stderr"], theta),
            "state_covariance": Signal(x.shape * 2, has_transient=True),
            "covariance": Signal(theta.shape * 2, has_transient=True),
            **dict.fromkeys(
                ["prediction", "error", "normalized_error"], Signal(shape, "real", labels, True)
            ),
            "samples": Signal(shape, "real", labels),
            **dict.fromkeys(["valid", "rejected"], Signal(shape, "boolean", labels)),
        }

    def memory(self, signals: Signals) -> dict[str, Any]:
        resetting = reset_memory(self.reset_on, ("belief",)) if self.reset_on else {}
        memory = self.design(signals["error"].dt).memory(self.outlier_threshold or np.inf)
        return memory | resetting | {"enable": np.ones(1)}

    def bindings(self) -> list[Binding]:
        reset: list[Any] = [detect_reset, restore_state] if self.reset_on else []
        outputs: list[Any] = [filtering.publish]
        for port, kernels in filtering.PUBLISHERS.items():
            outputs += kernels if port in self.outputs else []
        return [
            *map(Binding, reset),
            *self.sensing(),
            Binding(filtering.publish_prediction),
            Binding(filtering.correct, {"y": self.sensor_ports}),
            *map(Binding, outputs),
            Binding(filtering.hold_inputs, {"u": self.driving_ports}),
            *self.moving(),
            Binding(filtering.predict),
        ]


OnlineEstimator = Estimator | StateFilter


def estimators_among(blocks: Mapping[str, Block]) -> dict[str, OnlineEstimator]:
    return {name: block for name, block in blocks.items() if isinstance(block, OnlineEstimator)}
