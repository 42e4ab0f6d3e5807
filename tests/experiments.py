"""Experiments as plants are really tested: slow plants, steps, offsets and noise on the sensor."""

import itertools

import numpy as np
from scipy.signal import lfilter

SLOW_POLES = [
    [0.98],
    [0.95, 0.99],
    [0.98, 0.995],
    0.99 * np.exp([0.05j, -0.05j]),
    [0.95, 0.97, 0.99],
]
SLOW_CASES = list(itertools.product(range(len(SLOW_POLES)), ["steps", "binary"]))


def coloured(random, pole, steps):
    """Gaussian AR(1) noise of variance 1."""
    white = random.normal(size=steps + 500)
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], white)[500:]


def held(random, hold, steps):
    """Random values of 1 and -1, each held for so many samples."""
    return np.repeat(random.choice([-1.0, 1.0], steps // hold + 1), hold)[:steps]


def three_steps(steps=2000):
    return np.select([np.arange(steps) >= k for k in (1400, 700, 100)], [0.5, -0.5, 1.0])


def slow_plant(poles, gain=2.0):
    F = np.poly(poles).real
    return np.append(0, np.full(len(poles), gain * F.sum() / len(poles))), F


def slow_experiment(case, seed, noise, pole=0.0, steps=2000):
    """Return the data, with offsets, and the plant's B and F."""
    (plant, kind), random = case, np.random.default_rng([seed, case[0]])
    B, F = slow_plant(SLOW_POLES[plant])
    u = three_steps(steps) if kind == "steps" else held(random, 50, steps)
    y = lfilter(B, F, u)
    return {"u": u + 40, "y": y + noise * y.std() * coloured(random, pole, steps) + 300}, B, F


def step_error(estimate, truth, horizon=1000):
    """The error of one (B, F)'s step response against another's, in percent."""
    ours, true = (lfilter(*plant, np.ones(horizon)) for plant in (estimate, truth))
    with np.errstate(all="ignore"):
        return np.nan_to_num(100 * np.linalg.norm(ours - true) / np.linalg.norm(true), nan=np.inf)


def plant_of(result, sample=None):
    """The B and the denominator of a run's estimate, at the end or at a recorded sample."""

    def value(name):
        return np.ravel(result.final(name) if sample is None else result[name][sample])

    return value("B"), value("F" if "f1" in result.labels("parameters") else "A")
