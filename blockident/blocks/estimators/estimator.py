"""The base of every online estimator, built in or a user's own."""

from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from pydantic import Field

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block, Declared, Kernel, declarations
from blockident.blocks.contract.kernels import restore_state
from blockident.blocks.contract.parameters import Array
from blockident.blocks.contract.ports import (
    Declaration,
    Input,
    Output,
    Signal,
    Signals,
    State,
)
from blockident.blocks.estimators.least_squares import read_error_covariance, read_stderr
from blockident.blocks.estimators.orders import POLYNOMIAL_KERNELS, check_stable_start
from blockident.blocks.estimators.recursion import (
    AdaptationLaw,
    FirstValues,
    Recursion,
    WiredPredictor,
    check_covariance,
    check_one_each,
)
from blockident.blocks.estimators.reset import (
    ResetOn,
    check_switches,
    detect_reset,
    reset_memory,
)
from blockident.blocks.estimators.residual_model import STDERR_STATE
from blockident.blocks.estimators.user_law import MatrixState, UserLaw
from blockident.errors import refuse, unknown
from blockident.structures.given_orders import GivenOrders
from blockident.structures.polynomial import PolynomialStructure
from blockident.structures.structure import Structure

NO_COVARIANCE = (
    "A gradient method has no covariance. For one, use least squares or RecursiveCARARMA, or give "
    "your own estimator a MatrixState named P."
)
NO_FACTOR = "Only the built-in least-squares estimators have it, and no gradient method does."
MATRICES = "covariance", "error_covariance"


def _has(letter: str) -> Callable[[Any], bool]:
    return lambda estimator: letter in estimator.letters


class Estimator(Block):
    """The base of online estimators. Subclass it to write a recursion of your own.

    It estimates theta in y = phi' theta + e, with phi from the port `regressors`. For a model of
    a plant's u and y, subclass `ARXEstimator` instead. Your kernel is called once for each output
    and sample, unless that sample is missing or the estimator is disabled. It may name:

        phi           the regressors
        innovation    y - phi' theta, a number
        theta         the estimate, which it changes in place

    It may also name the block's parameters and states. `State(like="theta")` is a vector with an
    entry for each parameter, and `MatrixState` a matrix. A reset restores them all.

    initial_parameters: the estimate at the start and after a reset.
    with_enable: add the input `enable`.
    reset_on: add the input `reset`, and start afresh on this kind of event in it.

    Example:
        >>> class SignLMS(bi.Estimator):
        ...     gain: float = 0.01
        ...
        ...     @bi.kernel
        ...     def update(gain: float, phi, innovation, theta):
        ...         for i in range(len(theta)):
        ...             theta[i] += gain * phi[i] * np.sign(innovation)
        >>> phi = np.random.default_rng(0).normal(size=(1000, 2))
        >>> result = bi.simulate(SignLMS(), inputs={"regressors": phi, "y": phi @ [2, -1]})
        >>> result.final("parameters").round(1)
        array([ 2., -1.])
    """

    initial_parameters: Literal["wired"] | Array = 0.0
    """The estimate at the start and after a reset. "wired" reads it from the port `theta0`."""
    with_enable: bool = Field(default=False, kw_only=True)
    """Add the input `enable`. While that is zero, the estimate is held."""
    reset_on: ResetOn = None

    letters: ClassVar[str] = ""  # the polynomials of its model, if that is a polynomial one
    shares_covariance: ClassVar[bool] = False

    regressors = Input(when=lambda estimator: not estimator.letters)
    u = Input(when=_has("B"))
    y = Input()
    enable = Input(kind=None, when="with_enable")
    reset = Input(kind=None, when="reset_on")
    theta0 = Input(when="parameters_are_wired")

    parameters = Output(stderr="stderr", covariance=("error_covariance", "covariance"))
    prediction = Output()
    error = Output()
    normalized_error = Output(when="has_covariance", hint=NO_COVARIANCE)
    covariance = Output(when="has_covariance", hint=NO_COVARIANCE, on_demand=True, large=True)
    stderr = Output(when="has_covariance", hint=NO_COVARIANCE, on_demand=True)
    error_covariance = Output(when="shares_covariance", on_demand=True, large=True)
    samples = Output()
    valid = Output(when="has_factor", hint=NO_FACTOR, kind="boolean")
    held = Output(when="has_factor", hint=NO_FACTOR, kind="boolean")
    rejected = Output(when="rejects_outliers", hint="Set outlier_threshold.", kind="boolean")
    A = Output(when=_has("A"), on_demand=True)
    B = Output(when=_has("B"), on_demand=True)
    C = Output(when=_has("C"), on_demand=True)
    D = Output(when=_has("D"), on_demand=True)
    F = Output(when=_has("F"), on_demand=True)

    def adaptation_law(self) -> AdaptationLaw:
        """The rule that moves the estimate. By default it is the kernels in the class's body."""
        ports = {"y", *declarations(type(self), Output)}
        return UserLaw(kernels=super().kernels(), states=super().declared(State), ports=ports)

    def recursion(self) -> Recursion:
        """The predictor of its model, joined to its adaptation law."""
        return WiredPredictor(self.adaptation_law())

    def orders(self) -> GivenOrders:
        """The polynomial structure that its parameters `na`, `nb` and so on describe."""
        given = {name: value for name, value in self if name in GivenOrders._fields}
        return GivenOrders(self.letters, **given)

    def model_structure(self, inputs: Signals) -> Structure:
        """The structure that gives its parameters their meaning, for these inputs."""
        return self.recursion().structure(inputs)

    def degrees_of_freedom(self, samples: Floats, parameters: int) -> float:
        """The degrees of freedom of `stderr`, once each output has brought so many samples."""
        rows = self.adaptation_law().effective_samples(float(samples.min()))
        return rows - parameters / samples.size

    @property
    def has_covariance(self) -> bool:
        return bool(self.adaptation_law().readouts())

    @property
    def has_factor(self) -> bool:
        return self.adaptation_law().has_factor

    @property
    def rejects_outliers(self) -> bool:
        return bool(self.adaptation_law().outlier_threshold)

    @property
    def parameters_are_wired(self) -> bool:
        return isinstance(self.initial_parameters, str)

    def sharing_covariance(self) -> Self:
        """Under coloured noise, the error's covariance has another shape than the law's own P."""
        twin = self.replace()
        vars(twin)["shares_covariance"] = read_stderr in self.kernels()
        return twin

    def estimates_dynamics(self) -> bool:
        return bool(self.letters)

    def check_parameters(self) -> None:
        _check_free(super().declared(State), declarations(Estimator, Declaration))
        self.recursion().check_parameters()

    def declared(self, sort: type[Declared]) -> dict[str, Declared]:
        """Its states are those of its recursion as well as those in its body."""
        return cast(dict[str, Declared], self._states) if sort is State else super().declared(sort)

    @cached_property
    def _states(self) -> dict[str, State]:
        names = [*self.recursion().state(), "last_reset"]
        of_recursion = {n: State(only_for="stderr" if n in STDERR_STATE else None) for n in names}
        return of_recursion | super().declared(State)

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        structure = self.model_structure(inputs)
        labels = tuple(structure.labels)
        theta = Signal((len(labels),), labels=labels, has_transient=True)
        y = replace(inputs["y"], kind="real", has_transient=True)
        y = replace(y, labels=None) if y.size == 1 else y
        flag = replace(y, kind="boolean", has_transient=False)
        shapes = structure.shapes if isinstance(structure, PolynomialStructure) else {}
        known = {
            **dict.fromkeys(["parameters", "stderr"], theta),
            **dict.fromkeys(["prediction", "error", "normalized_error"], y),
            **dict.fromkeys(["valid", "held", "rejected"], flag),
            **{name: Signal(shape, has_transient=True) for name, shape in shapes.items()},
            **dict.fromkeys(MATRICES, Signal(theta.shape * 2, has_transient=True)),
            "samples": replace(flag, kind="real"),
        }
        return super().signals({**inputs, "theta": theta}) | known

    def check(self, inputs: Signals) -> None:
        check_switches(inputs)
        structure = self.model_structure(inputs)
        given: Any = inputs.get("theta0", self.initial_parameters)
        name = "theta0" if self.parameters_are_wired else "initial_parameters"
        check_one_each(name, given, len(structure.labels), "parameter")
        self.recursion().check(inputs)
        if isinstance(structure, PolynomialStructure) and not self.parameters_are_wired:
            check_stable_start(structure, given)

    def memory(self, signals: Signals) -> FirstValues:
        recursion, inputs = self.recursion(), {port: signals[port] for port in self.inputs}
        memory = recursion.memory(inputs)
        memory.update(enable=np.ones(1), theta0=self.initial_parameters)
        if self.reset_on:
            restored = tuple(name for name, is_reset in recursion.state().items() if is_reset)
            memory |= reset_memory(self.reset_on, restored)
        if isinstance(structure := recursion.structure(inputs), PolynomialStructure):
            for letter, (blank, placement) in structure.layouts.items():
                memory |= {letter: blank, f"in_{letter}": placement}
        states = super().declared(State)
        _check_free([*type(self).model_fields, *states], memory)
        for name, state in states.items():
            memory[name] = [self._first_value(state, signals, r.n) for r in memory["regression"]]
        return memory

    def _first_value(self, state: State, signals: Signals, n: int) -> Floats:
        """Give the first value of a user's state, for an output that has n parameters."""
        start = np.array(self._number(state, state.start))
        if np.isnan(start).any():
            raise refuse(state.name, "needs a first value. Give it one, as in start=1e4.")
        if not isinstance(state, MatrixState):
            return np.full(self._shape(state, {**signals, "theta": Signal((n,))}), start)
        if state.rows is not None:
            return np.full((self._number(state, state.rows), n), start)
        check_covariance(str(state.start), start, n)
        return start if start.ndim == 2 else np.diag(np.full(n, start))

    def _number(self, state: State, given: float | str) -> Any:
        if isinstance(given, str) and given not in type(self).model_fields:
            raise unknown(state.name, "parameter", given, type(self).model_fields)
        return getattr(self, given) if isinstance(given, str) else given

    def kernels(self) -> list[Kernel]:
        recursion = self.recursion()
        # A reset comes first, so that this sample's update follows it.
        reset: list[Kernel] = [detect_reset, restore_state] if self.reset_on else []
        readouts: list[Kernel] = [POLYNOMIAL_KERNELS[letter] for letter in self.letters]
        readouts += [read_error_covariance] * self.shares_covariance
        return [*reset, *recursion.kernels(), *readouts, *recursion.history_kernels()]


def _check_free(names: Iterable[str], taken: Container[str]) -> None:
    for name in (name for name in names if name in taken):
        raise refuse(name, "every estimator uses this name itself. Choose another.")
