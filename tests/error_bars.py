"""Experiments with known parameters, and how often two standard errors cover the miss.

The benchmarks use them too. Each takes a random generator, and returns the inputs of an estimator
and the true parameters, which have a row for each sample if they move.
"""

import numpy as np
import statsmodels.api as sm
from scipy.io import loadmat
from scipy.signal import butter, filtfilt, lfilter

import blockident as bi

THETA = np.array([1, -0.5, 2])
B, F = [0, 1, 0.5], [1, -1.5, 0.7]


def autoregression(random, pole, shape):
    """Stationary Gaussian noise of variance 1."""
    v = random.normal(size=shape)
    v[1:] *= np.sqrt(1 - pole**2)
    return lfilter([1], [1, -pole], v, axis=0)


# Each takes a signal, whose length it has and on which its size may depend.
NOISES = {
    "White": lambda random, x: random.normal(size=len(x)),
    "AR(0.5)": lambda random, x: autoregression(random, 0.5, len(x)),
    "AR(0.8)": lambda random, x: autoregression(random, 0.8, len(x)),
    "AR(0.95)": lambda random, x: autoregression(random, 0.95, len(x)),
    "AR(0.95) plus white": lambda random, x: (
        autoregression(random, 0.95, len(x)) + random.normal(size=len(x))
    ),
    "AR(0.99) plus white": lambda random, x: (
        0.3 * autoregression(random, 0.99, len(x)) + random.normal(size=len(x))
    ),
    "Uneven": lambda random, x: abs(x) * random.normal(size=len(x)),
    "Student t(3)": lambda random, x: random.standard_t(3, size=len(x)),
}


def regression(noise, steps=2000, walk=0.0, sine=0.0, offset=0.0, missing=0.0):
    """Two slow regressors and a constant, with parameters that may walk or swing."""

    def experiment(random):
        X = np.column_stack([autoregression(random, 0.9, (steps, 2)), np.ones(steps)])
        n = 0.1 * NOISES[noise](random, X[:, 0])
        thetas = THETA + np.cumsum(walk * random.normal(size=X.shape), axis=0)
        thetas += sine * np.sin(2 * np.pi * (np.arange(steps)[:, None] / 2000 + random.random(3)))
        X[:, :2] += offset
        y = (X * thetas).sum(axis=1) + n
        y[random.random(steps) < missing] = np.nan
        return {"regressors": X, "y": y}, thetas

    return experiment


def step_test(noise, at, jitter=0.0, steps=2000):
    """A gain and a constant from one step, before which the input is steady but for a jitter."""

    def experiment(random):
        u = 40 + (np.arange(steps) >= at) + jitter * random.normal(size=steps)
        X = np.column_stack([u, np.ones(steps)])
        return {"regressors": X, "y": X @ [2, 300] + 0.1 * NOISES[noise](random, u)}, [2, 300]

    return experiment


def output_error(noise, steps=2000, offset=None, missing=0.0):
    """A resonant plant with a slow input and a noisy sensor. With an offset it has an intercept."""

    def experiment(random):
        u = autoregression(random, 0.9, steps)
        y = lfilter(B, F, u) + 0.5 * NOISES[noise](random, np.roll(u, 1))
        y[random.random(steps) < missing] = np.nan
        if offset is None:
            return {"u": u, "y": y}, [*B[1:], *F[1:]]
        return {"u": u + offset, "y": y}, [*B[1:], *F[1:], -offset * sum(B) / sum(F)]

    return experiment


def equation_error(noise, C=(1,), steps=2000):
    """The same plant as an ARX or ARMAX model."""

    def experiment(random):
        u = autoregression(random, 0.9, steps)
        y = lfilter(B, F, u) + lfilter(C, F, 0.5 * NOISES[noise](random, np.roll(u, 1)))
        return {"u": u, "y": y}, [*F[1:], *B[1:], *C[1:]]

    return experiment


def online_scores(block, experiment, seeds, start=-1):
    """Each parameter's miss in standard errors, in each run, from the sample `start` on."""
    scores = []
    for seed in range(seeds):
        inputs, truth = experiment(np.random.default_rng(seed))
        result = bi.simulate(block, inputs=inputs, record=["parameters", "stderr"])
        scores.append((result["parameters"] - truth)[start:] / result["stderr"][start:])
    return np.array(scores)


def offline_scores(experiment, seeds, model, **options):
    scores = []
    for seed in range(seeds):
        data, truth = experiment(np.random.default_rng(seed))
        fit = bi.fit(**data, model=model, **options)
        scores.append((fit.parameters - truth) / fit.stderr)
    return np.array(scores)


def coverage(scores):
    return 100 * np.mean(abs(scores) < 1.96)


def emps(folder):
    """The regression of the EMPS benchmark's force on acceleration, speed, its sign and 1."""
    log = loadmat(folder / "emps" / "DATA_EMPS.mat")
    speed = np.gradient(filtfilt(*butter(4, 100, fs=1000), log["qm"].ravel()), 1e-3)
    X = np.column_stack([np.gradient(speed, 1e-3), speed, np.sign(speed), np.ones(len(speed))])
    return {"regressors": X[50:-50], "y": (log["gtau"] * log["vir"]).ravel()[50:-50]}


def newey_west(regressors, y, lags):
    return sm.OLS(y, regressors).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).bse
