"""Experiments with a known step response, to check grades on. The benchmarks use them too."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import blockident as bi

F = np.poly([0.95, 0.8])
B = np.array([0, 0, 1, 1]) * F.sum()
PI = [0.84, -0.8]


class Experiment(NamedTuple):
    u: np.ndarray
    y: np.ndarray
    step: np.ndarray  # the true response
    orders: dict  # of an output-error model
    curvature: float = 0.0  # in percent of the output

    def error_of(self, model):
        """The true error of a model's step response, in percent."""
        miss = np.linalg.norm(model.step_response(len(self.step)) - self.step)
        return np.hypot(100 * miss / np.linalg.norm(self.step), self.curvature)


def held(random, n, shortest, longest, levels):
    """A signal that keeps each of its levels for a random time."""
    count = n // shortest + 1
    values = random.choice(levels, count) if levels else random.uniform(-1.7, 1.7, count)
    return np.repeat(values, random.integers(shortest, longest + 1, count))[:n]


def coloured(random, n, pole):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.normal(size=n))


def closed_loop(b, f, controller, target, noise, integrating=True):
    """The input and the measured output of y = b/f u + noise, under u = C (target - y)."""
    poles = np.convolve(f, [1, -1] if integrating else [1])
    loop = np.polynomial.polynomial.polyadd(poles, np.convolve(b, controller))
    u = lfilter(np.convolve(controller, f), loop, target - noise)
    return u, noise + lfilter(np.convolve(b, controller), loop, target - noise)


SCENARIOS = [
    "equation noise, 10%",
    "sensor noise, 1%",
    "sensor noise, 10%",
    "rounding",
    "300 samples, noise of 50%",
    "drift, 10%",
    "drift, 50%",
    "curvature, 5%",
    "curvature, 30%",
    "gain rises by 30%",
    "a slow lag",
    "no response",
    "PI, set point 1",
    "PI, set point 0.15",
    "PI, set point 0",
]


def scenario(name, seed):
    """One second-order plant, in a state of health that the name gives."""
    random, n = np.random.default_rng(seed), 300 if name.startswith("300") else 2000
    kind, _, amount = name.partition(", ")
    level = float(amount.split()[-1].rstrip("%")) / (100 if "%" in amount else 1) if amount else 0
    u, e = held(random, n, 10, 59, None), random.normal(size=n)
    w, step, curvature = lfilter(B, F, u), lfilter(B, F, np.ones(200)), 0.0

    def scaled(x, level):
        return level * w.std() * (x - x.mean()) / x.std()

    match kind:
        case "equation noise":
            y = w + scaled(lfilter([1], F, e), level)
        case "sensor noise" | "300 samples":
            y = w + scaled(e, level)
        case "rounding":
            y = np.round((w + scaled(e, 0.01)) / (0.1 * w.std())) * 0.1 * w.std()
        case "drift":
            y = w + scaled(e, 0.03) + scaled(random.normal(size=n).cumsum(), level)
        case "curvature":
            y, curvature = w + scaled(e, 0.03) + scaled(lfilter(B, F, u * u), level), 100 * level
        case "gain rises by 30%":
            y, step = w * np.repeat([1, 1.3], n // 2) + scaled(e, 0.03), 1.3 * step
        case "a slow lag":
            u = held(random, n, 5, 5, [-1.0, 1.0])
            w, step = (
                0.6 * lfilter(B, F, x) + lfilter([0, 0, 0.8 * 0.003], [1, -0.997], x)
                for x in (u, np.ones(1000))
            )
            y = w + scaled(e, 0.1)
        case "no response":
            y, step = coloured(random, n, 0.9), 1e-9 * step
        case "PI":
            noise = 0.15 * coloured(random, n, 0.98) + 0.03 * e
            u, y = closed_loop(B, F, PI, level * held(random, n, 60, 199, None), noise)
    return Experiment(u + 40, y + 20, step, {"nb": 2, "nf": 2, "nk": 2}, curvature)


def ordinary(seed):
    """A plant of one or two lags and a dead time, tested as plants are. A third are under PI."""
    random = np.random.default_rng(seed)
    n, slowest = int(random.integers(2000, 4001)), np.exp(random.uniform(np.log(2), np.log(200)))
    lags = [slowest, max(slowest * random.uniform(0.1, 0.6), 1)][: random.integers(1, 3)]
    f, delay = np.poly(np.exp(-1 / np.array(lags))), int(random.integers(1, 3 + min(slowest, 15)))
    gain = random.choice([-1, 1]) * 10 ** random.uniform(-1, 1)
    b = np.append(np.zeros(delay), gain * f.sum())
    if random.random() < 0.5:
        times = np.array([0.05, 0.35, 0.7]) * n * random.uniform(0.8, 1.2, 3)
        u = np.array([0, 1, -0.5, 0.5])[np.searchsorted(times, np.arange(n))]
    else:
        hold = int(np.clip(slowest * random.uniform(0.5, 2), 10, 200))
        u = held(random, n, hold, hold, [-1.0, 1.0]) * (np.arange(n) > random.integers(20, 200))
    level, e = 10 ** random.uniform(-2, -0.7), random.normal(size=n)
    if seed % 3:
        y = lfilter(b, f, u)
        y += level * y.std() * e
    else:
        dead = delay + sum(lags[1:])
        proportional = slowest / (gain * (dead + max(2 * dead, slowest / 2)))
        controller = proportional * np.array([1 + 1 / slowest, -1])
        u, y = closed_loop(b, f, controller, u, level * u.std() * e)
    step = lfilter(b, f, np.ones(delay + int(5 * sum(lags))))
    offsets = random.uniform(-100, 100, 2)
    return Experiment(u + offsets[0], y + offsets[1], step, {"nb": 1, "nf": len(lags), "nk": delay})


class Graded(NamedTuple):
    truth: float  # the true error, in percent
    grade: str
    error: float
    biased: bool

    @classmethod
    def of(cls, experiment, model, verdict):
        return cls(experiment.error_of(model), verdict.grade, verdict.error, bool(verdict.bias))


def held_out(name, seed, model):
    """Fit the first half of a scenario, ARX with chosen orders or OE with the true ones."""
    x = scenario(name, seed)
    half = len(x.u) // 2
    fit = bi.fit(x.u[:half], x.y[:half], model, **(x.orders if model == "oe" else {}))
    return Graded.of(x, fit.model, bi.validate(fit, data={"u": x.u[half:], "y": x.y[half:]}))


def _online(block):
    def graded(x):
        result = bi.simulate(block(**x.orders), inputs={"u": x.u, "y": x.y})
        return Graded.of(x, bi.model(result), bi.validate(result))

    return graded


def _fitted(orders):
    def graded(x):
        fit = bi.fit(x.u, x.y, "oe", **orders(**x.orders))
        return Graded.of(x, fit.model, bi.validate(fit))

    return graded


# Each estimates from an ordinary experiment, and is graded on the same rows.
METHODS = {
    "OE fit": _fitted(dict),
    "OE fit, an order too low or a delay too long": _fitted(
        lambda nb, nf, nk: {"nb": nb, "nf": 1, "nk": nk if nf > 1 else nk + 5}
    ),
    "RecursiveOE": _online(lambda **orders: bi.RecursiveOE(**orders, intercept=True)),
    "RecursiveARX": _online(lambda nb, nf, nk: bi.RecursiveARX(nf, nb, nk, intercept=True)),
    "RecursiveARX, forgetting of 0.995": _online(
        lambda nb, nf, nk: bi.RecursiveARX(nf, nb, nk, intercept=True, forgetting=0.995)
    ),
    "RecursiveARX(4, 4), no dead time": _online(lambda **_: bi.RecursiveARX(4, 4, intercept=True)),
}


def share(rows, *grades):
    """The share of the rows that have one of these grades."""
    return np.mean([row.grade in grades for row in rows]) if rows else np.nan
