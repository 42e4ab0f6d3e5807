"""How well the laws that tune themselves track change. The benchmarks use it too."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import blockident as bi

STEPS, FIRST, NOISE = 5000, 500, 0.1
EXTRAS = "stderr", "noise_variance"
FACTORS = [1, *(1 - 2.0**-k for k in range(2, 13))]


class Change(NamedTuple):
    walk: float = 0.0  # the standard deviation of each parameter's step
    during: slice = slice(None)
    jump: float = 0.0  # that of a new offset on the parameters, every 1,000 samples
    noise: str = "white"
    limit: float = 1.4  # the most that forgetting="auto" may score

    @property
    def is_constant(self):
        return not (self.walk or self.jump)


CHANGES = {
    "None": Change(limit=1.5),
    "A random walk of 1e-4 a step": Change(1e-4),
    "A random walk of 1e-3 a step": Change(1e-3),
    "A random walk of 1e-2 a step": Change(1e-2),
    "A walk of 3e-3, in samples 2,000 to 3,000 only": Change(3e-3, slice(2000, 3000), limit=0.9),
    "A new offset of 0.3 every 1,000 samples": Change(jump=0.3, limit=0.9),
    "None, with Student's t(3) noise": Change(noise="heavy", limit=2),
    "None, with AR(0.8) noise": Change(noise="coloured", limit=2.5),
}


class Score(NamedTuple):
    error: float  # the mean square error of the parameters
    coverage: float  # of the 95% intervals
    noise: float  # the median of the variance that was found, over the true one


def autoregression(random, pole, steps):
    """It has variance 1."""
    white = random.normal(size=steps + 100)
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], white)[100:]


def record(change, seed, steps=STEPS):
    """The data, and the true parameters at each sample."""
    random = np.random.default_rng(seed)
    X = np.column_stack([*(autoregression(random, p, steps) for p in (0.5, 0.9)), np.ones(steps)])
    moves = np.zeros(X.shape)
    moves[change.during] = change.walk * random.normal(size=X.shape)[change.during]
    offsets = change.jump * random.normal(size=(steps // 1000 + 1, 3))[np.arange(steps) // 1000]
    thetas = np.array([1, -0.5, 2]) + moves.cumsum(axis=0) + offsets
    if change.noise == "heavy":
        e = random.standard_t(3, steps) / np.sqrt(3)
    else:
        e = autoregression(random, 0.8 if change.noise == "coloured" else 0, steps)
    return {"regressors": X, "y": (X * thetas).sum(axis=1) + NOISE * e}, thetas


def score(block, records, extras=EXTRAS):
    rows, ports = [], ["parameters", *(port for port in extras if port in block.outputs)]
    for data, thetas in records:
        result = bi.simulate(block, inputs=data, record=ports)
        miss = (result["parameters"] - thetas)[FIRST:]
        stderr, noise = (result[p][FIRST:] if p in ports else np.nan for p in EXTRAS)
        rows.append([np.mean(miss**2), np.mean(abs(miss) < 1.96 * stderr), np.median(noise)])
    return Score(*np.mean(rows, axis=0) / [1, 1, NOISE**2])


def fixed_errors(records, factors=FACTORS):
    return {lam: score(bi.RLS(lam), records, extras=()).error for lam in factors}


A, B = [1, -1.5, 0.7], [0, 1, 0.5]
INPUTS = {
    "White input": lambda random: random.normal(size=5000),
    "Binary input, held for 50": lambda random: np.repeat(random.choice([-1.0, 1], 100), 50),
    "Five steps": lambda _: np.repeat([0, 1, -0.5, 0.5, 2, 1], [50, 600, 700, 600, 1000, 1000]),
    "A steady start": lambda random: np.append(np.full(2000, 0.7), random.normal(size=3000)),
    "A rest of 20,000": lambda random: np.append(random.normal(size=2000), np.full(20_000, 0.7)),
}
NOISES = {
    "Equation, 0.1": lambda y, e: y + lfilter([0.1], A, e),
    "Sensor, 0.01": lambda y, e: y + 0.01 * e,
    "Sensor, 0.1": lambda y, e: y + 0.1 * e,
    "Rounding to 0.1": lambda y, e: np.round(y, 1),
}


def constant_plant_error(options, inputs, noise, seeds):
    """The RMS length of RecursiveARX's error from sample 2,500 on, for a constant plant."""
    block, squares = bi.RecursiveARX(2, 2, **options), []
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        u = INPUTS[inputs](random)
        y = NOISES[noise](lfilter(B, A, u), random.normal(size=len(u)))
        theta = bi.simulate(block, inputs={"u": u, "y": y}, record=["parameters"])["parameters"]
        squares.append(np.sum((theta[2500:] - [*A[1:], *B[1:]]) ** 2, axis=1))
    return np.sqrt(np.mean(squares))
