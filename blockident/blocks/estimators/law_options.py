"""The parameters with which the built-in estimators choose their adaptation law."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.covariances import Covariance, DefiniteCovariance
from blockident.blocks.contract.parameters import Positive
from blockident.blocks.contract.ports import Input, Output, Signal, Signals
from blockident.blocks.estimators.bank import AutoForgetting
from blockident.blocks.estimators.bounds import Bounds, keep_within_bounds
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.gradient import Gradient
from blockident.blocks.estimators.kalman import Kalman
from blockident.blocks.estimators.kalman_bank import AutoKalman
from blockident.blocks.estimators.least_squares import LeastSquares, reorder
from blockident.blocks.estimators.recursion import AdaptationLaw, FirstValues, check_covariance
from blockident.blocks.estimators.regression import publish
from blockident.blocks.estimators.window import SlidingWindow
from blockident.errors import refuse


def _option(description: str, **limits: Any) -> Any:
    return Field(kw_only=True, description=description, **limits)


def _known_form(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    is_word = isinstance(value, str) and value.isalpha() and value != "auto"
    if is_word or (isinstance(value, list | tuple) and not value):
        raise ValueError('must be a number above 0 and up to 1, or "auto" in lower case')
    return value


def _not_auto(value: Any) -> Any:
    if isinstance(value, str) and value.lower() == "auto":
        raise ValueError("takes numbers. Leave it out, and the Kalman filter finds it")
    return value


FoundIfLeftOut = BeforeValidator(_not_auto)
Factor = Annotated[float, Field(gt=0, le=1)]
Forgetting = Annotated[
    Factor | Literal["auto"] | tuple[Factor, ...],
    BeforeValidator(_known_form),
    Field(
        description="The forgetting factor. Below 1, the estimate tracks change, with a memory of "
        'about 1 / (1 - forgetting) samples. "auto" finds it from the data. RLS, RecursiveAR and '
        "RecursiveARX also take one for each parameter.",
    ),
]
ForgettingFloor = Annotated[
    float,
    _option(
        "The share of its past information that each direction keeps. With 0, forgetting can wind "
        "up.",
        ge=0,
        lt=1,
    ),
]
ProcessVariance = Annotated[
    Covariance | None,
    FoundIfLeftOut,
    _option("The variance of each parameter's step, to track by the Kalman filter as RKF does."),
]
MeasurementVariance = Annotated[
    Positive | None,
    FoundIfLeftOut,
    _option("The variance of the noise, to track by the Kalman filter as RKF does."),
]
WindowLength = Annotated[
    int | None, _option("Track change by least squares over this many of the latest rows.", ge=1)
]
DEFAULT_FLOOR = 1e-3


class Tracking(NamedTuple):
    """The ways to track change. An estimator that does not offer one has its default here."""

    forgetting: float | str | tuple[float, ...] = 1.0
    forgetting_floor: float = 0.0
    process_noise: Floats | None = None
    measurement_noise: Floats | None = None
    window: int | None = None
    method: str = "least_squares"

    def chosen(self) -> list[str]:
        ways = {
            "forgetting": self.forgetting != 1,
            "process_noise": self.process_noise is not None,
            "measurement_noise": self.measurement_noise is not None and self.process_noise is None,
            "window": self.window,
            "method": self.method != "least_squares",
        }
        return [name for name, is_used in ways.items() if is_used]


FOUND_BY_KALMAN = "Only a Kalman filter that finds one of its noise levels, or both, has it."


class Adaptive(Estimator):
    """An estimator that runs on one of the built-in adaptation laws."""

    initial_covariance: Literal["wired"] | DefiniteCovariance | None = None
    """The covariance of a prior about `initial_parameters`. "wired" reads it from the port `P0`."""
    outlier_threshold: float | None = Field(default=None, ge=2, kw_only=True)
    """Pass over rows whose error is more than this many standard deviations. Try 5."""

    is_kalman: ClassVar[bool] = False  # even if neither noise is given

    P0 = Input(when="covariance_is_wired")
    forgetting_factor = Output(
        when="finds_forgetting", hint='Set forgetting="auto".', on_demand=True
    )
    noise_variance = Output(when="finds_noise", hint=FOUND_BY_KALMAN, on_demand=True)
    drift_variance = Output(when="finds_noise", hint=FOUND_BY_KALMAN, on_demand=True)

    @property
    def finds_forgetting(self) -> bool:
        return isinstance(self.adaptation_law(), AutoForgetting)

    @property
    def finds_noise(self) -> bool:
        return isinstance(self.adaptation_law(), AutoKalman)

    def bounds(self) -> Bounds:
        return Bounds(**{name: value for name, value in self if name in Bounds._fields})

    @property
    def covariance_is_wired(self) -> bool:
        return isinstance(self.initial_covariance, str)

    def tracking(self) -> Tracking:
        return Tracking(**{name: value for name, value in self if name in Tracking._fields})

    def adaptation_law(self) -> AdaptationLaw:
        forgetting, floor, Q, R, window, method = self.tracking()
        threshold = self.outlier_threshold
        if method != "least_squares":
            return Gradient(normalized=method == "normalized_gradient", outlier_threshold=threshold)
        if window:
            return SlidingWindow(window=window, outlier_threshold=threshold)
        common: dict[str, Any] = {
            "outlier_threshold": threshold,
            "initial_covariance": self.initial_covariance,
            "measurement_noise": R,
        }
        if Q is not None and R is not None:
            return Kalman(process_noise=Q, keeps_factor=bool(self.bounds().given()), **common)
        if Q is not None or R is not None or self.is_kalman:
            return AutoKalman(process_noise=Q, **common)
        if isinstance(forgetting, str):
            return AutoForgetting(forgetting_floor=floor, **common)
        if isinstance(forgetting, tuple):
            forgetting, common["own_factors"] = min(forgetting), np.array(forgetting)
        return LeastSquares(forgetting=forgetting, forgetting_floor=floor, **common)

    def check_parameters(self) -> None:
        super().check_parameters()
        tracking = self.tracking()
        if isinstance(tracking.forgetting, tuple) and set(self.letters) & set("CDF"):
            cure = 'Give one number or "auto", or a process_noise for each parameter.'
            raise refuse("forgetting", f"this estimator has one factor for all parameters. {cure}")
        if len(chosen := tracking.chosen()) > 1:
            raise refuse(chosen[1], f"it and {chosen[0]} are two ways to track change. Choose one.")
        if self.initial_covariance is not None and chosen in (["window"], ["method"]):
            raise refuse("initial_covariance", f"with {chosen[0]} there is no prior. Leave it out.")
        if (bounds := self.bounds().given()) and not self.has_factor:
            raise refuse(bounds[0], "a gradient method cannot keep to bounds. Use least squares.")
        self.bounds().check_order()

    def unused_parameters(self) -> dict[str, str]:
        # A `forgetting` of 1 counts too, as it may be one value of a sweep.
        forgets = "forgetting" in self.model_fields_set
        tracking = self.tracking()
        if tracking.forgetting_floor and not (
            forgets and tracking.chosen() in ([], ["forgetting"])
        ):
            return {"forgetting_floor": "it is for least squares with forgetting"}
        return {}

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        signals = super().signals(inputs)
        each_output = dict.fromkeys(["forgetting_factor", "noise_variance"], signals["error"])
        return signals | each_output | {"drift_variance": signals["parameters"]}

    def check(self, inputs: Signals) -> None:
        name = "P0" if self.covariance_is_wired else "initial_covariance"
        count = len(self.model_structure(inputs).labels)
        check_covariance(name, inputs.get("P0", self.initial_covariance), count)
        self.bounds().check_count(count)
        super().check(inputs)

    def memory(self, signals: Signals) -> FirstValues:
        memory, bounds = super().memory(signals), self.bounds()
        return memory | ({"box": bounds.boxes(memory["regression"])} if bounds.given() else {})

    def kernels(self) -> list[Kernel]:
        kernels = super().kernels()
        if self.bounds().given():  # they act on the initial values too, before those predict
            kernels.insert(kernels.index(self.adaptation_law().start()) + 1, keep_within_bounds)
            kernels.insert(kernels.index(publish), keep_within_bounds)
        return kernels

    def adapt_state(self, old: Self, state: dict[str, Any]) -> None:
        before, now = (block.adaptation_law() for block in (old, self))
        if not (isinstance(before, LeastSquares) and isinstance(now, LeastSquares)):
            return
        for i, regression in enumerate(state["regression"]):
            information, slots = state["information"][i], before.ordered(np.sort(regression.slots))
            if not np.array_equal(slots, regression.slots):
                reorder(information, regression, slots)
                if "estimation_error" in state:  # which then starts again from the factor
                    state["estimation_error"][i].sample_count[0] = 0
            if isinstance(before, Kalman) and isinstance(now, Kalman):
                # The covariance is held over the measurement noise, and must not change with it.
                ratio = now.given_noise(regression).mean() / before.given_noise(regression).mean()
                information.V[:] /= ratio
                information.factor.d[:] *= ratio
                information.factor.d_max[:] *= ratio

    def starts_at_rest(self, at_rest: bool | None) -> bool:
        return self.initial_covariance is not None if at_rest is None else at_rest


class WithGradients(Adaptive):
    """An estimator that offers forgetting, the Kalman filter and the gradient methods."""

    forgetting: Forgetting = 1.0
    method: Literal["least_squares", "normalized_gradient", "gradient"] = Field(
        default="least_squares", kw_only=True
    )
    """The adaptation law. The gradients cost O(n) a sample, but are slower to converge and depend
    on units."""
    gain: float = Field(default=1.0, gt=0, kw_only=True)
    """The step size of a gradient method. For the normalized one it must be below 2."""
    bias: float = Field(default=2.0**-52, gt=0, kw_only=True)
    """A number that is added to the normalized gradient's divisor, to keep it above zero."""
    process_noise: ProcessVariance = None
    measurement_noise: MeasurementVariance = None
    forgetting_floor: ForgettingFloor = DEFAULT_FLOOR

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.method == "normalized_gradient" and self.gain >= 2:
            raise refuse("gain", f"must be below 2, or the estimate diverges; got {self.gain}.")
        if self.method == "least_squares" and self.gain != 1:
            raise refuse("gain", "is for the gradient methods. Choose one with method=.")

    def unused_parameters(self) -> dict[str, str]:
        normalized = self.method == "normalized_gradient"
        unused = {} if normalized else {"bias": "it is for method='normalized_gradient'"}
        return unused | super().unused_parameters()
