"""Experiments as plants are really tested: slow plants, steps, offsets and noise on the sensor."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyadd
from scipy.signal import lfilter

import blockident as bi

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


CHANGES = ["gain", "lags", "offset"]


def changing_plant(change, seed, noise=0.05):
    """Return 8,000 samples of a plant that changes half way, and its B and F from then on."""
    random, (B, F) = np.random.default_rng(seed), slow_plant([0.95, 0.99])
    u, is_later = held(random, 100, 8000), np.arange(8000) >= 4000
    new = {"gain": (1.5 * B, F), "lags": slow_plant([0.9, 0.97]), "offset": (B, F)}[change]
    y = np.where(is_later, lfilter(*new, u) + (change == "offset"), lfilter(B, F, u))
    return {"u": u + 40, "y": y + 300 + noise * random.normal(size=8000)}, new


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


def two_or_three_inputs(kind, seed, steps=2000):
    """Return the data, and a function that gives an estimate's error on new inputs."""
    random, count = np.random.default_rng(seed), 2 if kind == "slow" else 3

    def inputs():
        slow = kind == "slow"
        return [
            held(random, 50, steps) if slow else random.normal(size=steps) for _ in range(count)
        ]

    def poles():
        if kind == "slow":
            return np.exp(-1 / np.exp(random.uniform(np.log(20), np.log(200), 2)))
        pair = random.uniform(0.5, 0.95) * np.exp(np.array([1j, -1j]) * random.uniform(0.1, 1.5))
        return random.uniform(0.2, 0.95, 2) if random.random() < 0.5 else pair

    def output(Bs, Fs, us):
        return sum(map(lfilter, Bs, Fs, us))

    us, fresh = inputs(), inputs()
    Fs, Bs = [np.poly(poles()).real for _ in us], [np.array([0, 1, random.random()]) for _ in us]
    Bs = [B / lfilter(B, F, u).std() for B, F, u in zip(Bs, Fs, us, strict=True)]
    y, truth = output(Bs, Fs, us), output(Bs, Fs, fresh)

    def error(result):
        ours = output(result.final("B").T, result.final("F").T, fresh)
        return 100 * np.std(ours - truth) / truth.std()

    return {"u": np.transpose(us), "y": y + 0.2 * y.std() * random.normal(size=steps)}, error


class Experiment(NamedTuple):
    data: dict
    B: np.ndarray
    F: np.ndarray
    delay: int
    lag: float
    closed_loop: bool

    def estimator(self, kind="OE", **options):
        return with_orders(kind, len(self.F) - 1, nk=self.delay, **options)

    def error(self, result, sample=None):
        return step_error(
            plant_of(result, sample), (self.B, self.F), int(5 * self.lag) + self.delay
        )


def ordinary_experiment(seed, disturbance=0.0, rest=0):
    """A random plant and test, after `rest` more samples at a steady state.

    `disturbance` is the size of a slow one, against the output's.
    """
    random = np.random.default_rng([seed, 13])

    def between(low, high):
        return np.exp(random.uniform(np.log(low), np.log(high)))

    lag, order = between(2, 200), random.choice([1, 2, 3], p=[0.4, 0.45, 0.15])
    lags = lag * np.append(1, random.uniform(0.1, 0.8, order - 1))
    poles, closed_loop = np.exp(-1 / lags), seed % 3 == 0
    if order == 2 and random.random() < 0.25 and not closed_loop:
        poles = np.exp((-1 + np.array([1j, -1j]) * random.uniform(0.5, 3) / 2) / lag)
    gain, delay = random.choice([-1, 1]) * between(0.01, 100), 1 + int(random.uniform(0, lag / 2))
    B, F = slow_plant(poles, gain)
    B = np.append(np.zeros(delay - 1), B)
    start, steps = int(random.uniform(0, 500)), int(max(2000, 20 * lag))
    if random.random() < 0.5:
        levels = random.uniform(0.5, 1, 8) * (-1) ** np.arange(8)
        moves = np.repeat(levels, (steps - start) // random.integers(3, 8) + 1)
    else:
        moves = held(random, int(lag * random.uniform(0.5, 2)) + 1, steps)
    moves = np.append(np.zeros(start), moves)[:steps]
    size, move = lfilter(B, F, moves).std(), moves.std()
    moves, steps = np.append(np.zeros(rest), moves), rest + steps
    noise = size * between(0.01, 0.3) * random.normal(size=steps)
    noise += size * disturbance * coloured(random, 0.98, steps)
    u = moves
    if closed_loop:  # Skogestad's PI rule, with the smaller lags counted as dead time
        dead = delay + lags[1:].sum()
        kp = lag / (gain * (max(dead, lag / 3) + dead))
        PI, integrator = kp * np.array([1 + 1 / lag, -1]), [1, -1]
        loop = polyadd(np.convolve(F, integrator), np.convolve(B, PI))
        u = lfilter(np.convolve(PI, F), loop, gain * moves - noise)
    offsets = random.uniform(-50, 50) * move, random.uniform(-300, 300) * size
    data = {"u": u + offsets[0], "y": lfilter(B, F, u) + noise + offsets[1]}
    return Experiment(data, B, F, delay, lag, closed_loop)


def with_orders(kind, n, **options):
    """An estimator of order n, with an intercept, that can model noise on the sensor."""
    orders = {"BJ": (n, 1, 1, n), "ARMAX": (n, n, n), "CARARMA": (n, n, n, 0), "IML": (n, n, n, 1)}
    block = bi.IML if kind == "IML" else getattr(bi, f"Recursive{kind}")
    return block(*orders.get(kind, (n, n)), intercept=True, **options)


def slow_errors(kind, noise, pole, seeds, **options):
    """The step error, and whether the estimate is valid, at the end of each slow experiment."""
    rows = []
    for case, seed in itertools.product(SLOW_CASES, range(seeds)):
        data, B, F = slow_experiment(case, seed, noise, pole)
        result = bi.simulate(with_orders(kind, len(F) - 1, **options), inputs=data, record=[])
        rows.append((step_error(plant_of(result), (B, F)), result.final("valid")))
    errors, valid = np.transpose(rows)
    return errors, valid > 0
