"""Estimators that are linear in their parameters: one regression for each output."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from blockident.blocks.block import Kernel
from blockident.blocks.covariances import DefiniteCovariance, square_root, submatrix
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.estimators.factor import (
    Factor,
    Floor,
    absorb,
    covariance_entry,
    diffuse,
    forget,
    invert,
    measure,
    new_factor,
    new_floor,
    solve,
    usable,
    variance_scale,
)
from blockident.blocks.kernels import Counts, Indices, Matrix, Unrolled, Vector, kernel
from blockident.blocks.parameters import Array, Floats
from blockident.blocks.ports import Output, Signals
from blockident.errors import counted, refuse

Forgetting = Annotated[
    float,
    Field(gt=0, le=1, description="Below 1 it tracks change, over about 1 / (1 - this) samples."),
]
FloorFraction = Annotated[
    float,
    Field(ge=0, lt=1, kw_only=True),
    Field(description="The share of its past information that each direction keeps. 0 winds up."),
]


class Term(NamedTuple):
    """One parameter: it multiplies `regressors[column]` in the prediction of `y[output]`."""

    output: int
    column: int


class Tracking(NamedTuple):
    """How old data lose weight: by forgetting, or by the Kalman filter's random walk."""

    forgetting: float = 1.0
    floor: float = 0.0
    process_noise: Floats | None = None
    measurement_noise: Floats | None = None


class Fit(NamedTuple):
    """The regression of one output."""

    output: int
    columns: Indices  # where its regressors are
    slots: Indices  # where its parameters go
    theta: Vector
    factor: Factor
    floor: Floor
    lam: float
    drift: Matrix  # rows g, with the sum of g g' the process noise over the measurement noise
    noise: float  # the measurement noise where it is given, or else 0
    warm_up: Counts  # samples left to pass over
    row: Vector  # [phi, y]
    spare: Vector
    V: Matrix


class Regression(Estimator):
    """y[k] = regressors[k]' theta + noise, solved by least squares as the rows arrive."""

    initial_parameters: Array = 0.0
    """What `parameters` shows until the data determine it; with a covariance, the prior mean."""
    initial_covariance: DefiniteCovariance | None = None
    """A prior, which gives the textbook recursion. With none, the estimate is least squares."""

    held = Output(kind="boolean")

    def terms(self, inputs: Signals) -> list[Term]:
        raise NotImplementedError

    def tracking(self) -> Tracking:
        raise NotImplementedError

    def warm_up(self) -> int:
        """How many samples pass before the regressors hold real data."""
        return 0

    def check(self, inputs: Signals) -> None:
        outputs = np.array([term.output for term in self.terms(inputs)])
        n, m = len(outputs), inputs["y"].size
        tracking = self.tracking()
        _check_one_each("initial_parameters", self.initial_parameters, n, "parameter")
        _check_one_each("measurement_noise", tracking.measurement_noise, m, "output")
        for name, value in [
            ("initial_covariance", self.initial_covariance),
            ("process_noise", tracking.process_noise),
        ]:
            if value is not None and value.ndim == 2:
                _check_matrix(name, value, outputs)
            else:
                _check_one_each(name, value, n, "parameter")

    def memory(self, signals: Signals) -> dict[str, Any]:
        terms = self.terms(signals)
        fits = [self._fit(terms, j, signals["y"].size) for j in range(signals["y"].size)]
        return super().memory(signals) | {"fit": fits}

    def _fit(self, terms: list[Term], output: int, outputs: int) -> Fit:
        slots = np.array([slot for slot, term in enumerate(terms) if term.output == output])
        n, tracking = len(slots), self.tracking()
        noise = 0.0
        if tracking.measurement_noise is not None:
            noise = float(np.broadcast_to(tracking.measurement_noise, outputs)[output])

        def own(covariance: Floats) -> Floats:
            """This output's part, for unit residual variance."""
            return submatrix(covariance, slots) / (noise or 1.0)

        theta = np.broadcast_to(self.initial_parameters, len(terms))[slots]
        prior = None if self.initial_covariance is None else own(self.initial_covariance)
        drift = np.zeros((0, n))
        if tracking.process_noise is not None:
            drift = square_root(own(tracking.process_noise)).T
        return Fit(
            output=output,
            columns=np.array([terms[slot].column for slot in slots]),
            slots=slots,
            theta=theta,
            factor=new_factor(theta, prior),
            floor=new_floor(n, tracking.floor),
            lam=tracking.forgetting,
            drift=drift[drift.any(axis=1)],
            noise=noise,
            warm_up=np.array([self.warm_up()]),
            row=np.zeros(n + 1),
            spare=np.zeros(n + 1),
            V=np.zeros((n, n)),
        )

    def kernels(self) -> list[Kernel]:
        wander = [] if self.tracking().process_noise is None else [self.wander]
        return [self.predict, *wander, self.update, self.read_covariance, self.read_stderr]

    @kernel
    def predict(fit: Unrolled[Fit], regressors: Vector, prediction: Vector) -> None:
        total = 0.0
        for i in range(fit.factor.n):
            fit.row[i] = regressors[fit.columns[i]]
            total += fit.theta[i] * fit.row[i]
        prediction[fit.output] = total

    @kernel
    def wander(fit: Fit) -> None:
        for j in range(len(fit.drift)):
            diffuse(fit.factor, fit.drift[j], fit.spare)

    @kernel
    def update(
        fit: Unrolled[Fit],
        y: Vector,
        prediction: Vector,
        parameters: Vector,
        error: Vector,
        normalized_error: Vector,
        samples: Vector,
        valid: Vector,
        held: Vector,
    ) -> None:
        j, n = fit.output, fit.factor.n
        fit.row[n] = y[j]
        error[j], normalized_error[j] = y[j] - prediction[j], 0.0
        if not usable(fit.factor, fit.row):
            error[j] = normalized_error[j] = math.nan
        elif fit.warm_up[0] == 0:
            samples[j] += 1.0
            measure(fit.factor, fit.row, fit.lam)
            if fit.lam < 1.0:
                held[j] = forget(fit.factor, fit.floor, fit.row, error[j], fit.lam)
            normalized_error[j] = absorb(fit.factor, fit.row, fit.lam, 1.0)
        fit.warm_up[0] = max(fit.warm_up[0] - 1, 0)
        valid[j] = solve(fit.factor, fit.theta)
        for i in range(n):
            parameters[fit.slots[i]] = fit.theta[i]

    @kernel
    def read_covariance(fit: Unrolled[Fit], covariance: Matrix) -> None:
        invert(fit.factor, fit.V)
        for i in range(fit.factor.n):
            for j in range(i, fit.factor.n):
                row, column = fit.slots[i], fit.slots[j]
                entry = covariance_entry(fit.factor, fit.V, i, j)
                covariance[row, column] = covariance[column, row] = entry

    @kernel
    def read_stderr(fit: Unrolled[Fit], stderr: Vector) -> None:
        invert(fit.factor, fit.V)
        scale = fit.noise if fit.noise > 0.0 else variance_scale(fit.factor)
        for i in range(fit.factor.n):
            P = covariance_entry(fit.factor, fit.V, i, i)
            stderr[fit.slots[i]] = math.sqrt(scale * P) if math.inf > P else P


def _check_one_each(name: str, value: Floats | None, count: int, noun: str) -> None:
    if value is not None and value.shape not in [(), (count,)]:
        problem = f"has shape {value.shape}, but there are {counted(count, noun)}."
        raise refuse(name, f"{problem} Give one number for all, or one for each.")


def _check_matrix(name: str, matrix: Floats, outputs: Counts) -> None:
    if len(matrix) != len(outputs):
        problem = f"has shape {matrix.shape}, but there are {counted(len(outputs), 'parameter')}."
        raise refuse(name, f"{problem} Give a row and a column for each.")
    if matrix[outputs[:, None] != outputs].any():
        problem = "links the parameters of different outputs, which are estimated apart."
        raise refuse(name, f"{problem} Make those entries zero.")
