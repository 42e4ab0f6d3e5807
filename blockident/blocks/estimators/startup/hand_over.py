"""Writing the start-up's incumbent into the estimator, so that its recursion can go on from it."""

import math

import numpy as np

from blockident.blocks.estimators.inflation import Inflation
from blockident.blocks.estimators.least_squares import Information
from blockident.blocks.estimators.output_error_paths import set_past_output
from blockident.blocks.estimators.regression import Regression
from blockident.blocks.estimators.rpem_predictor import (
    PredictorState,
    plant_coefficients,
    plant_slots,
)
from blockident.blocks.estimators.startup.columns import OF_F, input_paths, order
from blockident.blocks.estimators.startup.regression_pass import (
    inflation,
    linear_output,
    noise_model_inflation,
    noise_variance,
    path_output,
    slow_share,
)
from blockident.blocks.estimators.startup.state import Progress, Replay
from blockident.numerics.kernel_types import Indices, Matrix, Vector
from blockident.numerics.ud_factor import UDFactor, reset_factor, rotate, sustain
from blockident.numerics.vectors import clear, copy, dot
from blockident.structures.polynomial import PolynomialStructure


def theta_slots(structure: PolynomialStructure) -> Indices:
    """Find where each of the start-up's parameters, after the pulses, lies in theta."""
    is_linear = [c.letter != "f" for c in plant_coefficients(structure)]
    others = [slot for letter in "cdf" for slot in structure.slots(letter)]
    return np.array([*plant_slots(structure)[:, is_linear].ravel(), *others], np.int64)


def take_estimate(
    replay: Replay,
    progress: Progress,
    slots: Indices,
    has_unit_noise: bool,
    regression: Regression,
    information: Information,
    predictor: PredictorState,
    stderr_inflation: Inflation,
) -> None:
    if progress.has_news[0]:
        write_estimate(
            replay, progress, slots, regression.theta, information.factor, has_unit_noise
        )
        information.covariance_form[0] = 0
        copy(regression.theta, predictor.last_theta)
        best, largest = replay.incumbent, stderr_inflation.largest[0]
        whole = inflation(best)
        for n in range(regression.n):
            spared = whole - max(1.0, whole * slow_share(best, replay.columns.pulses + n))
            stderr_inflation.shares[slots[n]] = 1.0 - spared / largest


def write_estimate(
    replay: Replay,
    progress: Progress,
    slots: Indices,
    theta: Vector,
    f: UDFactor,
    has_unit_noise: bool,
) -> None:
    """Write theta and its factor, which is the incumbent's after the pulses, in theta's order."""
    columns, own, row = replay.columns, replay.incumbent.factor, replay.incumbent.row
    first, noise = columns.pulses, noise_variance(replay.incumbent, columns, 0)
    unit = noise if has_unit_noise else 1.0
    # At the end, the factor's solution takes the Gauss-Newton step that is left, if it is safe.
    takes_step = progress.is_over[0] and not progress.is_rough[0]
    for n in range(f.n):
        theta[slots[n]] = replay.theta[first + n]
    reset_factor(f, theta)
    f.W[0] = f.W[1] = own.W[0]
    for n in range(f.n):
        f.column_scale[slots[n]] = own.column_scale[first + n] / math.sqrt(unit)
    for k in range(f.n):
        if own.d_max[first + k] > 0.0:
            clear(row)
            is_noise_model = columns.linear <= first + k < columns.bounds[OF_F]
            doubt = noise_model_inflation(replay.incumbent, columns) if is_noise_model else 1.0
            root = math.sqrt(own.d[first + k] / (unit * doubt))
            for n in range(k, f.n):
                row[slots[n]] = root * own.U[first + k, first + n]
            row[f.n] = dot(theta, row)
            if takes_step and first + k >= columns.linear:
                row[f.n] += root * own.U[first + k, own.n]
            rotate(f, row, 1.0, 1.0, 0, f.n)
    sustain(f)
    f.J[0], f.rows_needed[0] = noise / unit * (f.W[0] - f.n), 0


def write_history(replay: Replay, predictor: PredictorState, lags: Matrix) -> None:
    """Give the predictor the estimate, and the past that it would have had with it all along."""
    p, best, columns, theta = predictor, replay.incumbent, replay.columns, replay.theta
    copy(theta[columns.bounds[0] :], p.c)
    copy(theta[columns.bounds[1] :], p.d)
    for i in range(len(p.plant)):
        for n in range(p.plant.shape[1]):
            p.plant[i, n] = theta[columns.place[i, columns.of_gradient[n]]]
        for lag in range(len(p.c) + 1):
            psi = best.psi[i, lag]
            for n in range(p.psi.shape[2]):
                p.psi[i, lag, n] = psi[columns.of_gradient[n]]
            if lag:
                p.v[i, lag - 1] = psi[-1] - linear_output(columns, theta, psi, i)
    for lag in range(len(p.filtered_x)):
        for n in range(p.x.shape[1]):
            p.filtered_x[lag, n] = best.filtered[0, lag, columns.of_gradient[n]]
    first, paths = p.bounds[0], input_paths(columns)  # where x holds the lags of -w
    for j in range(paths):
        nf = order(columns, OF_F + j)
        for lag in range(1, len(p.x) + nf):
            w = path_output(columns, theta, best.filtered[0, lag, : columns.linear], j)
            set_past_output(p, first, nf, lag, -w, lags, 1 + paths + j)
        first += nf
