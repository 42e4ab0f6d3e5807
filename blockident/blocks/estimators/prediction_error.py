"""The recursive prediction-error method, for y = plant x + C(q)/D(q) v.

Each sample is linearised about the present estimate and enters the shared least-squares factor,
which makes a Gauss-Newton step. It starts from plain least squares on the plant alone.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from blockident.blocks.estimators.factor import (
    Factor,
    absorb,
    new_factor,
    recentre,
    solve,
)
from blockident.blocks.estimators.noise_models import (
    WithNoiseModel,
    keep_stable,
    measured,
    or_zero,
)
from blockident.blocks.kernels import (
    Counts,
    Matrices,
    Matrix,
    Vector,
    clear,
    copy,
    dot,
    kernel,
    push,
    push_one,
)
from blockident.blocks.parameters import Floats
from blockident.blocks.ports import Signals

RADIUS = 0.999
START_ROWS = 5  # for each regressor
START_DOUBT = 4.0  # least squares is biased under coloured noise, so its variance counts as more
NOISE_PRIOR = 0.1  # the variance of each c and d about zero, which has no units
ECHO_DOUBT = 50.0  # how many times the noise a lost residual counts for
FADED = 1e-8
LEAST_NOISE = 1e-28  # of the output's mean square: what rounding leaves of noise-free data


class Predictor(NamedTuple):
    plant: Matrix  # a row for each output
    c: Vector
    d: Vector
    x: Matrix  # the regressors now, and 1 to nd samples ago
    y: Matrix  # likewise
    v: Matrix  # each output's past residuals
    echo: Matrix  # how much of the residuals lost in a gap is still in those
    psi: Matrices  # each output's gradient by [plant row, c, d], now and 1 to nc samples ago
    first_u: int  # where the inputs begin and end in x
    end_u: int
    warm_up: Counts  # samples left until the lags are real


class Newton(NamedTuple):
    factor: Factor  # of the information in real units
    theta: Vector
    first_c: int  # c and then d lie together in theta
    noise: Vector  # each output's residual variance
    power: Vector  # and its mean square
    rows: Vector  # how many samples are behind those
    running: Counts  # the start-up is over
    row: Vector
    new: Vector
    R: Matrix  # R R' is the covariance of the parameters


def disturbance(p: Predictor, i: int, lag: int) -> float:
    return float(p.y[lag, i]) - dot(p.plant[i], p.x[lag])


def forecast(p: Predictor, i: int) -> float:
    total = dot(p.plant[i], p.x[0]) + dot(p.c, p.v[i])
    for lag in range(1, len(p.x)):
        total -= p.d[lag - 1] * disturbance(p, i, lag)
    return total


def differentiate(p: Predictor, i: int) -> None:
    """psi = [D x, v lags, -w lags] / C, the gradient of the forecast."""
    nx, nc, psi = p.x.shape[1], len(p.c), p.psi[i, 0]
    copy(p.x[0], psi[:nx])
    copy(p.v[i], psi[nx : nx + nc])
    for lag in range(1, len(p.x)):
        psi[nx + nc + lag - 1] = -disturbance(p, i, lag)
        for n in range(nx):
            psi[n] += p.d[lag - 1] * p.x[lag, n]
    for lag in range(1, nc + 1):
        for n in range(len(psi)):
            psi[n] -= p.c[lag - 1] * p.psi[i, lag, n]


def compare(p: Predictor, i: int, y: Vector, prediction: Vector, error: Vector) -> bool:
    """Take output i's sample. Returns whether it can be learnt from, with its gradient ready."""
    p.y[0, i] = measured(y[i])
    error[i] = measured(p.y[0, i] - prediction[i])
    if math.isnan(error[i]) or p.warm_up[0] > 0:
        clear(p.psi[i, 0])
        return False
    differentiate(p, i)
    return True


def remember(p: Predictor, u: Vector) -> None:
    """Move on a sample. The residuals kept are those of the new estimate, which converge sooner."""
    for i in range(len(p.plant)):
        v = math.nan if p.warm_up[0] else p.y[0, i] - forecast(p, i)
        push_one(p.v[i], or_zero(v))
        echo = 1.0 if math.isnan(v) else -dot(p.c, p.echo[i])
        push_one(p.echo[i], echo if abs(echo) > FADED else 0.0)
        for lag in range(len(p.c), 0, -1):
            copy(p.psi[i, lag - 1], p.psi[i, lag])
    for lag in range(len(p.x) - 1, 0, -1):
        copy(p.x[lag - 1], p.x[lag])
        copy(p.y[lag - 1], p.y[lag])
    x = p.x[0]
    push(x[: p.first_u], p.y[0])
    push(x[p.first_u : p.end_u], u)
    for i in range(min(len(p.plant), p.first_u)):
        x[i] = -x[i]
    for j in range(len(u)):
        x[p.first_u + j] = measured(u[j])
    p.warm_up[0] = max(p.warm_up[0] - 1, 0)


def note_residual(g: Newton, i: int, residual: float, y: float) -> None:
    """Follow the noise level, leaving out the rows that were fitted exactly."""
    if residual != 0.0 or g.rows[i] > 0.0:
        g.rows[i] += 1.0
        g.noise[i] += (residual * residual - g.noise[i]) / g.rows[i]
        g.power[i] += (y * y - g.power[i]) / g.rows[i]


def noise_of(g: Newton, i: int) -> float:
    return float(max(g.noise[i], LEAST_NOISE * g.power[i], 1e-200))


def learn(g: Newton, p: Predictor, i: int, error: float) -> float:
    """Absorb the gradient in g.row, weighted by output i's noise. Returns the normalised error."""
    # Just after a gap the residual is partly wrong, in a way that would bias C, D and A.
    noise = noise_of(g, i) * (1.0 + ECHO_DOUBT * dot(p.echo[i], p.echo[i]))
    g.row[g.factor.n] = error + dot(g.theta, g.row)
    residual = absorb(g.factor, g.row, 1.0, 1.0 / noise) * math.sqrt(noise)
    note_residual(g, i, residual, p.y[0, i])
    return residual


def begin(g: Newton, p: Predictor) -> None:
    """End the start-up, given a factor that holds what it learnt of the plant."""
    f = g.factor
    for n in range(g.first_c, g.first_c + len(p.c) + len(p.d)):
        f.d[n] = f.peak[n] = 1.0 / NOISE_PRIOR
    f.wanted[0], g.running[0] = 0, 1


def step(g: Newton, p: Predictor) -> None:
    """Move to the factor's solution, as far as C and D stay stable."""
    solve(g.factor, g.new)
    first_d = g.first_c + len(p.c)
    c, d = g.new[g.first_c : first_d], g.new[first_d : first_d + len(p.d)]
    if keep_stable(p.c, c, RADIUS, g.row) | keep_stable(p.d, d, RADIUS, g.row):
        recentre(g.factor, g.new)
    copy(g.new, g.theta)
    copy(c, p.c)
    copy(d, p.d)


def write_stderr(g: Newton, stderr: Vector) -> None:
    for n in range(len(stderr)):
        stderr[n] = math.sqrt(dot(g.R[n], g.R[n])) if g.running[0] else math.inf


def write_covariance(g: Newton, covariance: Matrix) -> None:
    noise = 0.0
    for i in range(len(g.noise)):
        noise += noise_of(g, i) / len(g.noise)
    for i in range(len(covariance)):
        for j in range(i + 1):
            unknown = math.inf if i == j else 0.0
            entry = dot(g.R[i], g.R[j]) / noise if g.running[0] else unknown
            covariance[i, j] = covariance[j, i] = entry


class PredictionErrorEstimator(WithNoiseModel):
    intercept: bool = Field(default=False, kw_only=True)
    """Also estimate a constant term. Data that do not vary around zero need it."""

    def core(self, signals: Signals, inputs: int, theta: Floats) -> dict[str, Any]:
        """The predictor, for so many input channels, and the estimate, starting from theta."""
        m, n, orders = signals["y"].size, len(theta), self.orders(signals)
        nb, nc, nd = len(orders.input_lags[0]), orders.nc, orders.nd
        first_u, end_u = orders.na * m, orders.na * m + nb * inputs
        x = np.zeros((nd + 1, nx := end_u + self.intercept))
        x[:, end_u:] = 1.0
        predictor = Predictor(
            plant=np.zeros((m, nx)),
            c=np.zeros(nc),
            d=np.zeros(nd),
            x=x,
            y=np.zeros((nd + 1, m)),
            v=np.zeros((m, nc)),
            echo=np.zeros((m, nc)),
            psi=np.zeros((m, nc + 1, nx + nc + nd)),
            first_u=first_u,
            end_u=end_u,
            warm_up=np.array([max(orders.na, nb) + nd]),
        )
        newton = Newton(
            factor=new_factor(theta, None),
            theta=theta,
            first_c=sum(c.letter in ("a", "b") for c in self.coefficients(signals)),
            noise=np.zeros(m),
            power=np.zeros(m),
            rows=np.zeros(m),
            running=np.zeros(1, dtype=int),
            row=np.zeros(n + 1),
            new=np.zeros(n),
            R=np.zeros((n, n)),
        )
        return {"p": predictor, "g": newton}

    @kernel
    def predict(p: Predictor, prediction: Vector) -> None:
        for i in range(len(prediction)):
            prediction[i] = forecast(p, i)
