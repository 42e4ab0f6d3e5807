"""The Kalman filter for a linear plant."""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.covariances import (
    Covariance,
    DefiniteCovariance,
    square_root,
    submatrix,
)
from blockident.blocks.contract.kernels import Binding
from blockident.blocks.contract.ports import Input, Signal, Signals, expect
from blockident.blocks.estimators.recursion import check_one_each
from blockident.blocks.physical.filtering import Design, Limits, Motion, Sensors, place_tangents
from blockident.blocks.physical.state_filter import StateFilter, nested
from blockident.blocks.plants.state_space import LTI, StateSpace, TransferFunction
from blockident.data.time.sample_time import SampleTime
from blockident.errors import refuse
from blockident.numerics.kernel_types import Const, Matrix, Vector, Work
from blockident.numerics.missing import all_usable
from blockident.numerics.vectors import accumulate, copy, multiply
from blockident.structures.discretisation import zero_order_hold
from blockident.structures.realisation import Matrices4

VAGUE = 1e10


class LinearModel(NamedTuple):
    A: Const[Matrix]
    B: Const[Matrix]
    C: Const[Matrix]
    D: Const[Matrix]
    moved: Work[Vector]


def sense(model: LinearModel, points: Work[Matrix], u: Vector, sensors: Sensors) -> None:
    for row in range(len(points)):
        multiply(model.C, points[row], sensors.outputs[row])
    accumulate(model.D, u, sensors.outputs[0])


def move(model: LinearModel, motion: Motion, points: Work[Matrix]) -> None:
    if all_usable(motion.held_inputs):
        for row in range(len(points)):
            multiply(model.A, points[row], model.moved)
            copy(model.moved, points[row])
        accumulate(model.B, motion.held_inputs, points[0])


def _vague_variances(A: Floats, C: Floats) -> Floats:
    """Give each state a first variance that is vast in its own units. C is for unit noise."""
    information = np.zeros(len(A))
    for _ in range(len(A)):
        information, C = information + np.sum(C * C, axis=0), C @ A
    return np.asarray(VAGUE / np.where(information > 1e-100, information, 1.0))


def _as_block(given: Any) -> Any:
    if isinstance(given, tuple | list) and len(given) in (3, 4):
        return StateSpace(*given)
    return given


class KalmanFilter(StateFilter):
    """The Kalman filter for the states of a linear plant, in square-root form.

        x[k+1] = A x + B u + w,  with cov(w) = process_noise
        y = C x + D u + v,  with cov(v) = measurement_noise

    A channel of y that is NaN has no reading, and a slow y counts only at its own samples.

    Parameters:
        state_space: the plant, whose `initial` is the first estimate.
        process_noise, measurement_noise: the covariances Q and R.
        initial_covariance: that of the first estimate.
        outlier_threshold: pass over readings that are this many times further off than usual.
        with_enable, reset_on: add the inputs `enable` and `reset`.

    Example:
        >>> level = bi.KalmanFilter(bi.StateSpace(1, 0, 1), process_noise=0, measurement_noise=4)
        >>> result = bi.simulate(level, inputs={"u": [0] * 4, "y": [9, 12, 11, 8]})
        >>> result.final("states").round(3), result.final("state_stderr").round(3)
        (array([10.]), array([1.]))
    """

    state_space: Annotated[Any, *nested(StateSpace, TransferFunction, convert=_as_block)]
    """The plant, as a StateSpace, a TransferFunction or the matrices (A, B, C, D). It may be
    continuous. Its `initial` is the first estimate."""
    process_noise: Covariance
    """The covariance Q of the noise that is added to the states in each sample: one variance for
    all, one for each, or a matrix."""
    measurement_noise: DefiniteCovariance
    """The covariance R of the sensors' noise, in the same forms."""
    initial_covariance: Covariance | None = None
    """The covariance of the first estimate. By default it is so large that the first readings
    outweigh it by 1e10."""

    has_states: ClassVar[bool] = True
    has_parameters: ClassVar[bool] = False

    u = Input()
    y = Input()

    @property
    def plant(self) -> LTI:
        return self.state_space  # type: ignore[no-any-return]

    def is_continuous(self) -> bool:
        return self.plant.continuous

    def _own_sample_time(self) -> SampleTime | None:
        return self.plant.native_sample_time()

    def check_parameters(self) -> None:
        if self.plant.dead_time:
            cure = "Leave it out, and put a Delay in front of u."
            raise refuse("state_space", f"a filter takes no dead_time. {cure}")
        m, n = self.plant.matrices()[2].shape
        sizes = {"process_noise": n, "initial_covariance": n, "measurement_noise": m}
        for name, count in sizes.items():
            if np.shape(given := getattr(self, name)) != (count, count):
                noun = "output" if name == "measurement_noise" else "state"
                check_one_each(name, given, count, noun)

    def check(self, inputs: Signals) -> None:
        super().check(inputs)
        outputs, count = self.plant.matrices()[3].shape
        expect(inputs, "u", (count,), "to match the plant's inputs")
        expect(inputs, "y", (outputs,), "to match the plant's outputs")

    def _sampled(self, dt: float) -> Matrices4:
        A, B, C, D = self.plant.matrices()
        if self.plant.continuous:
            A, B, _ = zero_order_hold(A, B, dt, 0.0)
        return A, B, C, D

    def design(self, dt: float = 1.0) -> Design:
        A, B, C, _ = self._sampled(dt)
        m, n = C.shape

        def root(covariance: Any, count: int) -> Any:
            return square_root(submatrix(covariance, np.arange(count)))

        sensor_root, first = root(self.measurement_noise, m), self.initial_covariance
        first = _vague_variances(A, np.linalg.solve(sensor_root, C)) if first is None else first
        return Design(
            states=tuple(f"x{i + 1}" for i in range(n)),
            parameters=(),
            mean=np.full(n, getattr(self.plant, "initial", 0.0)),
            root=root(first, n),
            is_guessed=np.zeros(n),
            process_root=root(self.process_noise, n),
            sensor_root=sensor_root,
            limits=Limits(np.full(n, -np.inf), np.full(n, np.inf)),
            inputs=B.shape[1],
            points=1 + n,
        )

    def memory(self, signals: Signals) -> dict[str, Any]:
        A, B, C, D = self._sampled(signals["states"].dt)
        return super().memory(signals) | {"model": LinearModel(A, B, C, D, np.zeros(len(A)))}

    def sensor_signal(self, inputs: Signals) -> Signal:
        return inputs["y"]

    @property
    def sensor_ports(self) -> tuple[str, ...]:
        return ("y",)

    @property
    def driving_ports(self) -> tuple[str, ...]:
        return ("u",)

    def sensing(self) -> list[Binding]:
        direct = ("u",) if self.plant.matrices()[3].any() else ()
        return [Binding(place_tangents), Binding(sense, {"u": direct})]

    def moving(self) -> list[Binding]:
        return [Binding(place_tangents), Binding(move)]
