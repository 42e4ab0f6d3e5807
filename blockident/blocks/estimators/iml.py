"""Online maximum-likelihood estimation of multi-input Hammerstein CARMA systems.

This is our derivation, from the outline of Wang, Fan and Ma (2020), "An interactive maximum
likelihood estimation method for multivariable Hammerstein systems". The plant is linear in
x = [-y lags, f(u) lags], but its weights b[j, lag] * gamma[j, k] are bilinear in the parameters.
Scaling b[j] up and gamma[j] down changes nothing, so one heavy row for each input pins that scale,
and the outputs are normalised.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from blockident.blocks.basis_parameters import BasisName, Degree, Span, unused_span
from blockident.blocks.contract.block import Kernel
from blockident.blocks.contract.parameters import Structural
from blockident.blocks.contract.ports import Output, Signal, Signals, expect
from blockident.blocks.estimators.arx_predictor import shift_lags
from blockident.blocks.estimators.bank import Bank, load_member, store_member, transform_bank_stderr
from blockident.blocks.estimators.bank_noise import NoiseLevels
from blockident.blocks.estimators.delta_method import transform_covariance, transform_stderr
from blockident.blocks.estimators.estimation_error import EstimationError
from blockident.blocks.estimators.inflation import Inflation
from blockident.blocks.estimators.least_squares import Information
from blockident.blocks.estimators.noise_weighting import (
    NoiseWeighted,
    OutputNoise,
    WeightedPredictor,
    divide_by_noise,
    noise_of,
    track_noise,
)
from blockident.blocks.estimators.orders import Intercept, OrderOfA, OrderOfB, OrderOfC
from blockident.blocks.estimators.recursion import FirstValues, Recursion
from blockident.blocks.estimators.regression import Regression, publish
from blockident.blocks.estimators.rpem_predictor import (
    PredictorState,
    correct_residuals,
    gather_regressors,
    linearise_row,
    load_noise_model,
    note_parameters,
    predict_output,
    prediction_gradient,
    project,
    update_history,
)
from blockident.blocks.estimators.startup.hand_over import write_estimate
from blockident.blocks.estimators.startup.state import Progress, Replay
from blockident.numerics.basis import Basis, expand, new_basis
from blockident.numerics.kernel_types import Const, Counts, Indices, Matrix, Vector, Work
from blockident.numerics.ud_factor import (
    NEGLIGIBLE,
    UDFactor,
    add_information,
    new_factor,
    reset_factor,
    rotate,
    set_estimate,
    solve,
    sustain,
)
from blockident.numerics.vectors import clear, copy, dot
from blockident.structures.hammerstein import HammersteinStructure
from blockident.structures.polynomial import Coefficient, PolynomialStructure

PIN_AFTER = 100  # samples
SWEEPS = 8
PIN = 1e8  # the weight of a scale's row: it holds the scale to a ten-thousandth


class IMLSizes(NamedTuple):
    """theta = [a, b by input, c, gamma by input, intercept]; x = [-y lags, f(u) by lag, 1]."""

    na: int
    nb: int
    nc: int
    inputs: int
    degree: int
    intercept: int


class FreeWeights(NamedTuple):
    """The start-up's estimate of [the weights of x, c], and its information."""

    slots: Indices
    theta: Work[Vector]
    factor: Work[UDFactor]
    weights: Work[Vector]  # those that b and gamma give


def _at_b(s: IMLSizes, j: int) -> int:
    return s.na + j * s.nb


def _at_gamma(s: IMLSizes, j: int) -> int:
    return s.na + s.inputs * s.nb + s.nc + j * s.degree


def _at_x(s: IMLSizes, j: int, lag: int) -> int:
    return s.na + (lag * s.inputs + j) * s.degree


def linearise(
    sizes: IMLSizes,
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    pinned: Vector,
    waiting: Counts,
    lags: Vector,
    prediction: Vector,
) -> None:
    """Predict y with the last estimate, and make the row of the Gauss-Newton step."""
    p, theta, row = predictor, regression.theta, regression.rows[0]
    if regression.samples[0] == 0:  # it may just have started
        _start_with_lines(sizes, theta, information.factor)
        _load_parameters(sizes, p, theta)
        clear(pinned)
    copy(theta, p.last_theta)
    gather_regressors(p, lags)
    prediction[0] = predict_output(p, 0)
    prediction_gradient(p, 0)
    _chain_rule(sizes, theta, p.psi[0, 0], row)
    copy(p.psi[0, 0, p.x.shape[1] :], row[p.bounds[0] : p.bounds[1]])
    linearise_row(theta, prediction[0], row)
    regression.weight[0] = waiting[0] == 0


def advance_predictor(
    sizes: IMLSizes,
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    noise: OutputNoise,
    pinned: Vector,
    waiting: Counts,
    rejected: Const[Vector],
) -> None:
    """Keep C stable and the scale pinned, and move the predictor on with the new estimate."""
    p, theta, factor = predictor, regression.theta, information.factor
    project(p, regression, factor)
    track_noise(noise, regression, p)
    if regression.samples[0] == PIN_AFTER and dot(pinned, pinned) == 0.0:  # it had a prior
        copy(theta, pinned)
    if information.forgetting < 1.0 and regression.weight[0] > 0.0:
        share = _forgotten_pin(information.forgetting, noise)
        _pin_scales(sizes, pinned, theta, share, factor, regression.rows[0])
    note_parameters(p)
    _load_parameters(sizes, p, theta)
    correct_residuals(p)
    update_history(p, waiting[0] > 0, rejected)


def _forgotten_pin(lam: float, noise: OutputNoise) -> float:
    """What has been forgotten of the pin is put back, and it must outweigh even exact data."""
    return (1.0 - lam) * max(float(noise.power[0]) / noise_of(noise, 0), 1.0)


def pin_members(
    sizes: IMLSizes,
    regression: Regression,
    information: Information,
    bank: Bank,
    noise: OutputNoise,
    pinned: Vector,
) -> None:
    """Under forgetting="auto", each member of the bank forgets a pin of its own."""
    if bank.is_running[0] and regression.weight[0] > 0.0:
        store_member(information, bank.members[bank.leader[0]])
        for m in range(len(bank.members)):
            load_member(bank.members[m], information)
            share = _forgotten_pin(bank.factors[max(m, 1)], noise)  # even one that never forgets
            _pin_scales(sizes, pinned, regression.theta, share, information.factor, bank.row)
            store_member(information, bank.members[m])
        load_member(bank.members[bank.leader[0]], information)


def _load_parameters(s: IMLSizes, p: PredictorState, theta: Vector) -> None:
    _multiply_out(s, theta, p.plant[0])
    load_noise_model(p, theta)


def _multiply_out(s: IMLSizes, theta: Vector, weights: Vector) -> None:
    """Turn a, b, gamma and the intercept into the weights of x."""
    copy(theta, weights[: s.na])
    for j in range(s.inputs):
        for lag in range(s.nb):
            for k in range(s.degree):
                weights[_at_x(s, j, lag) + k] = (
                    theta[_at_b(s, j) + lag] * theta[_at_gamma(s, j) + k]
                )
    if s.intercept:
        weights[-1] = theta[-1]


def _chain_rule(s: IMLSizes, theta: Vector, by_weights: Vector, row: Vector) -> None:
    """Turn a gradient by the weights into the gradient by a, b, gamma and the intercept."""
    clear(row)
    copy(by_weights, row[: s.na])
    for j in range(s.inputs):
        for lag in range(s.nb):
            for k in range(s.degree):
                b, gamma = _at_b(s, j) + lag, _at_gamma(s, j) + k
                row[b] += by_weights[_at_x(s, j, lag) + k] * theta[gamma]
                row[gamma] += by_weights[_at_x(s, j, lag) + k] * theta[b]
    if s.intercept:
        row[len(theta) - 1] = by_weights[_at_x(s, 0, s.nb)]


def _choose_pins(s: IMLSizes, factor: UDFactor, theta: Vector, pinned: Vector) -> None:
    """Weigh each b by its information. A slow plant shows the sum of b, and little else of it."""
    for j in range(s.inputs):
        first, end = _at_b(s, j), _at_b(s, j + 1)
        b, pin = theta[first:end], pinned[first:end]
        clear(pin)
        for k in range(first, end):
            along = factor.d[k] * dot(b, factor.U[k, first:])
            for n in range(s.nb):
                pin[n] += along * factor.U[k, first + n]
        scale = dot(b, b) / dot(b, pin) if dot(b, pin) > 0.0 else 0.0
        for n in range(s.nb):
            pin[n] *= scale


def _pin_scales(
    s: IMLSizes, pinned: Vector, theta: Vector, share: float, factor: UDFactor, row: Vector
) -> None:
    """Hold each b's component along the b of `pinned`. These rows are not counted as data."""
    for j in range(s.inputs):
        first, end = _at_b(s, j), _at_b(s, j + 1)
        clear(row)
        copy(pinned[first:end], row[first:end])
        square, row[len(theta)] = dot(row, row), dot(theta, row)
        rotate(factor, row, 1.0, share * PIN / (square * square) if square else 0.0, 0, factor.n)


def _start_with_lines(s: IMLSizes, theta: Vector, factor: UDFactor) -> None:
    """A gamma of zeros has no gradient, so it starts as a straight line instead."""
    for j in range(s.inputs):
        gamma = theta[_at_gamma(s, j) : _at_gamma(s, j + 1)]
        if dot(gamma, gamma) == 0.0:
            gamma[0] = factor.initial[_at_gamma(s, j)] = 1.0
            set_estimate(factor, theta)


def take_rank_one_estimate(
    sizes: IMLSizes,
    replay: Replay,
    progress: Progress,
    free: FreeWeights,
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    pinned: Vector,
) -> None:
    """Fit b and gamma to the start-up's estimate, which has a free weight for every entry of x."""
    if not progress.has_news[0]:
        return
    s, p, theta, factor = sizes, predictor, regression.theta, information.factor
    write_estimate(replay, progress, free.slots, free.theta, free.factor, True)
    copy(free.theta[len(free.weights) :], p.last_theta[p.bounds[0] : p.bounds[1]])
    is_determined = solve(free.factor, free.theta)
    is_afresh = replay.challenger.position[0] == 0  # between two passes
    if is_afresh:
        _cut_to_rank_one(s, free, theta)
    _normalise(s, theta)  # so that any process noise is on the parameters as they are reported
    row, weights = regression.rows[0], free.weights
    for _ in range(SWEEPS if is_afresh else 2):  # Gauss-Newton steps, on the free estimate's rows
        _multiply_out(s, theta, weights)
        copy(free.theta[len(weights) :], theta[p.bounds[0] : p.bounds[1]])
        reset_factor(factor, theta)
        for i in range(len(theta) if is_determined else 0):  # however ill conditioned the rows are
            factor.d_max[i] = NEGLIGIBLE
        for i in range(free.factor.n):
            gradient = free.factor.U[i]
            _chain_rule(s, theta, gradient, row)
            copy(gradient[len(weights) :], row[p.bounds[0] : p.bounds[1]])
            miss = dot(free.theta[: len(weights)], gradient) - dot(weights, gradient)
            row[len(theta)] = miss + dot(theta, row)
            add_information(factor, row, free.factor.d[i])
        _choose_pins(s, factor, theta, pinned)
        _pin_scales(s, pinned, theta, 1.0, factor, row)
        factor.rows_needed[0] = 0
        solve(factor, theta)
    sustain(factor)
    factor.J[0], factor.W[0], factor.W[1] = free.factor.J[0], free.factor.W[0], free.factor.W[1]


def _cut_to_rank_one(s: IMLSizes, free: FreeWeights, theta: Vector) -> None:
    """Take each gamma from the lag with the largest free weights, and each b to suit."""
    copy(free.theta, theta[: s.na])
    for j in range(s.inputs):
        gamma, largest = theta[_at_gamma(s, j) : _at_gamma(s, j + 1)], 0.0
        scales = free.factor.column_scale[_at_x(s, j, 0) :]
        for lag in range(s.nb):
            weights = free.theta[_at_x(s, j, lag) : _at_x(s, j + 1, lag)]
            size = _inner_product(weights, weights, scales)
            if size > largest:
                largest = size
                copy(weights, gamma)
        for lag in range(s.nb):
            shared = _inner_product(gamma, free.theta[_at_x(s, j, lag) :], scales)
            theta[_at_b(s, j) + lag] = shared / largest if largest > 0.0 else 0.0
    if s.intercept:
        theta[-1] = free.theta[_at_x(s, 0, s.nb)]


def _inner_product(one: Vector, other: Vector, scales: Vector) -> float:
    """Compare two nonlinearities, with each basis function counted by its size."""
    total = 0.0
    for k in range(len(one)):
        total += (one[k] * scales[k]) * (other[k] * scales[k])
    return total


def _signed_norm(gamma: Vector) -> float:
    """Give the divisor that makes gamma a unit vector whose largest entry is positive."""
    largest = 0.0
    for k in range(len(gamma)):
        largest = gamma[k] if abs(gamma[k]) > abs(largest) else largest
    return math.copysign(math.sqrt(dot(gamma, gamma)), largest)


def _normalise(s: IMLSizes, theta: Vector) -> None:
    for j in range(s.inputs):
        norm = _signed_norm(theta[_at_gamma(s, j) : _at_gamma(s, j + 1)])
        for n in range(_at_b(s, j), _at_b(s, j + 1)):
            theta[n] *= norm
        for n in range(_at_gamma(s, j), _at_gamma(s, j + 1)):
            theta[n] /= norm


def publish_normalised(
    sizes: IMLSizes,
    regression: Regression,
    parameters: Vector,
    samples: Vector,
    normalized_error: Vector,
    valid: Vector,
) -> None:
    publish(regression, parameters, samples, normalized_error, valid)
    _normalise(sizes, parameters)


def read_covariance(
    sizes: IMLSizes,
    regression: Regression,
    information: Information,
    noise: OutputNoise,
    J: Work[Matrix],
    covariance: Matrix,
) -> None:
    _differentiate_normalisation(sizes, regression.theta, J)
    transform_covariance(information, J, covariance)
    divide_by_noise(noise, covariance)


def read_stderr(
    sizes: IMLSizes,
    regression: Regression,
    information: Information,
    estimation_error: EstimationError,
    stderr_inflation: Inflation,
    J: Work[Matrix],
    stderr: Vector,
) -> None:
    _differentiate_normalisation(sizes, regression.theta, J)
    transform_stderr(information, estimation_error, stderr_inflation, J, stderr)


def read_bank_stderr(
    sizes: IMLSizes,
    regression: Regression,
    information: Information,
    bank: Bank,
    levels: NoiseLevels,
    member: Work[UDFactor],
    stderr_inflation: Inflation,
    J: Work[Matrix],
    stderr: Vector,
) -> None:
    _differentiate_normalisation(sizes, regression.theta, J)
    transform_bank_stderr(bank, levels, information, member, stderr_inflation, J, stderr)


def _differentiate_normalisation(s: IMLSizes, theta: Vector, J: Matrix) -> None:
    for n in range(len(J)):
        clear(J[n])
        J[n, n] = 1.0
    for j in range(s.inputs):
        first, end = _at_gamma(s, j), _at_gamma(s, j + 1)
        norm = _signed_norm(theta[first:end])
        for k in range(first, end):
            growth = theta[k] / norm  # of the norm, for each unit of theta[k]
            for n in range(first, end):
                J[n, k] = ((n == k) - growth * theta[n] / norm) / norm
            for n in range(_at_b(s, j), _at_b(s, j + 1)):
                J[n, n], J[n, k] = norm, growth * theta[n]


def read_gamma(sizes: IMLSizes, parameters: Vector, gamma: Vector) -> None:
    copy(parameters[_at_gamma(sizes, 0) :], gamma)


def shift_features(
    sizes: IMLSizes,
    family: Basis,
    u: Vector,
    y: Vector,
    features: Work[Vector],
    lags: Matrix,
    waiting: Counts,
) -> None:
    for j in range(sizes.inputs):
        expand(family, u[j], features[j * sizes.degree : (j + 1) * sizes.degree])
    shift_lags(features, y, len(features) + 1, lags, waiting)


@dataclass(frozen=True, eq=False, kw_only=True)
class HammersteinPredictor(WeightedPredictor):
    basis: Basis
    degree: int

    def structure(self, inputs: Signals) -> HammersteinStructure:
        expect(inputs, "y", (), "as IML has one output")
        s = super().structure(inputs)
        linear = s.letters, s.orders, s.u, s.y, s.intercept
        return HammersteinStructure(*linear, basis=self.basis, degree=self.degree)

    def state(self) -> dict[str, bool]:
        return super().state() | {"pinned": False}

    def input_channels(self, structure: PolynomialStructure) -> int:
        return structure.u.size * self.degree

    def plant(self, structure: PolynomialStructure) -> list[Coefficient]:
        (na, [nb, *_], *_), features = structure.orders, range(self.input_channels(structure))
        x = [Coefficient("a", lag=lag + 1, source=0) for lag in range(na)]
        x += [Coefficient("b", lag=lag + 1, source=k) for lag in range(nb) for k in features]
        return x + [Coefficient("intercept")] * structure.intercept

    def predictor_memory(
        self, structure: PolynomialStructure, regressions: list[Regression]
    ) -> FirstValues:
        (na, [nb, *_], nc, *_), nx = structure.orders, len(self.plant(structure))
        n = nx + nc
        return {
            **super().predictor_memory(structure, regressions),
            "sizes": IMLSizes(na, nb, nc, structure.u.size, self.degree, structure.intercept),
            "free": FreeWeights(
                np.arange(n, dtype=np.int64), np.zeros(n), new_factor(n), np.zeros(nx)
            ),
            "pinned": np.zeros(len(structure.coefficients)),
            "J": np.eye(len(structure.coefficients)),
            "family": self.basis,
            "features": np.zeros(self.input_channels(structure)),
        }

    def estimate_kernel(self) -> Kernel:
        return take_rank_one_estimate

    def kernels(self) -> list[Kernel]:
        learning = self.weighted_kernels(linearise, advance_predictor)
        stderr: Kernel = read_stderr
        if self.law.tunes_itself:
            learning, stderr = [*learning, pin_members], read_bank_stderr
        return [*learning, publish_normalised, read_covariance, stderr, read_gamma]

    def shift_kernel(self) -> Kernel:
        return shift_features


class IML(NoiseWeighted):
    """Estimates the Hammerstein plant A(q) y = B(q) f(u) + C(q) e by maximum likelihood.

    Input j passes through gamma[j, 0] f1(u) + gamma[j, 1] f2(u) + ... Each row of gamma has length
    1 and its largest entry positive, and B carries the gain. There is one output. With F the matrix
    of the basis functions' lags, and the residuals v of variance s, each Gauss-Newton step is

        psi = [-y lags, F gamma, v lags, F' b] / C
        R = R + psi psi' / s
        theta = theta + inverse(R) psi (y - prediction) / s

    This is our derivation from the outline of Wang, Fan and Ma (2020), "An interactive maximum
    likelihood estimation method for multivariable Hammerstein systems".

    Parameters:
        na: the number of past outputs.
        nb: the number of past inputs, from u[k-1] on.
        nc: the order of C, the noise's moving average.
        degree, basis, span: the number of basis functions, their family and their range.
        intercept: also estimate a constant term, as measured data need.
        forgetting, forgetting_floor: track change by discounting old rows.
        process_noise, measurement_noise: track change by the Kalman filter instead.
        outlier_threshold: pass over rows whose error is this many standard deviations.
        initial_parameters, initial_covariance: the first estimate, and a prior about it.
        with_enable, reset_on: add the inputs `enable` and `reset`.
        dt: the sample time that the model belongs to.

    Example:
        >>> u = np.random.default_rng(0).uniform(-2, 2, size=500)
        >>> plant = bi.Hammerstein(A=[1, -0.8], B=[0, 1], gamma=[0.6, 0.8], noise=False)
        >>> y = bi.simulate(plant, inputs={"u": u})["y"]
        >>> bi.simulate(bi.IML(na=1, nb=1, nc=0, degree=2), inputs={"u": u, "y": y}).final("gamma")
        array([[0.6, 0.8]])
    """

    intercept: Intercept = False
    na: OrderOfA
    nb: OrderOfB
    nc: OrderOfC
    degree: Degree
    basis: Structural[BasisName] = "polynomial"
    span: Structural[Span] = (-1, 1)

    letters: ClassVar[str] = "ABC"

    gamma = Output(on_demand=True)

    def recursion(self) -> Recursion:
        return HammersteinPredictor(
            self.orders(),
            self.adaptation_law(),
            measurement_noise=self.measurement_noise,
            basis=new_basis(self.basis, self.span),
            degree=self.degree,
        )

    def unused_parameters(self) -> dict[str, str]:
        return super().unused_parameters() | unused_span(self.model_fields_set)

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        gamma = Signal((inputs["u"].size, self.degree), has_transient=True)
        return super().signals(inputs) | {"gamma": gamma}
