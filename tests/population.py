"""Random linear plants, each tested as real ones are, with the truth that a model is held to."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import cont2discrete, lfilter, tf2ss

import blockident as bi

EXPERIMENTS = ["loop", "step", "binary", "white"]


class Plant(NamedTuple):
    """Times are in samples. With a damping, the first two lags are a pair that rings."""

    gain: float
    lags: np.ndarray
    dead_time: int
    damping: float | None

    @property
    def settling(self):
        return int(self.dead_time + 4 * self.lags.sum())

    def run(self, rows, control):
        """Return u and y from rest, where u[k] = control(k, y[k])."""
        factors = [[lag, 1] for lag in self.lags]
        if self.damping:
            factors[:2] = [[self.lags[0] ** 2, 2 * self.damping * self.lags[0], 1]]
        denominator = [1]
        for factor in factors:
            denominator = np.convolve(denominator, factor)
        A, B, C, *_ = cont2discrete(tf2ss([self.gain], denominator), 1)
        u, y, x = np.zeros(rows), np.zeros(rows), np.zeros(len(A))
        for k in range(rows):
            y[k] = C[0] @ x
            u[k] = control(k, y[k])
            x = A @ x + B[:, 0] * (u[k - self.dead_time] if k >= self.dead_time else 0)
        return u, y


def _log_uniform(random, low, high, size=None):
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def _plant(random):
    order, slowest = random.integers(1, 5), _log_uniform(random, 2, 200)
    lags = np.append(slowest, _log_uniform(random, 2, slowest, order - 1))
    rings = order > 1 and random.random() < 0.25
    gain = random.choice([-1, 1]) * _log_uniform(random, 0.1, 10)
    return Plant(gain, lags, random.integers(31), random.uniform(0.3, 0.8) if rings else None)


def _under_control(plant, target, noise):
    """Run it under a lambda-tuned PI controller, which sees the sensor's noise."""
    total, integral = plant.lags.sum(), 0.0
    reset = plant.lags[0] if plant.damping is None else total / 2
    gain = reset / (plant.gain * (2 * (plant.dead_time + total) - reset))

    def control(k, y):
        nonlocal integral
        miss = target[k] - y - noise[k]
        integral += miss / reset
        return gain * (miss + integral)

    return plant.run(len(target), control)


def experiment(seed):
    """Return a plant, the name of its experiment, and the log."""
    random = np.random.default_rng(seed)
    plant, kind = _plant(random), random.choice(EXPERIMENTS, p=np.array([3, 2, 2, 2]) / 9)
    rows = int(np.clip(random.uniform(4, 10) * plant.settling, 400, 4000))
    hold = max(min(plant.settling, rows // 4) // (1 if kind == "loop" else 4), 1)
    signal = np.cumprod(random.choice([-1, 1], rows, p=[0.6, 0.4])).repeat(hold)[:rows] * 1.0
    if kind == "step":
        rows = max(int(random.uniform(1, 2) * plant.settling), 200)
        signal = np.ones(rows)
    elif kind == "white":
        signal = random.normal(size=rows)
    signal = np.append(np.zeros(rows // 20), signal)
    pole = random.uniform(0.5, 0.95) * (random.random() < 0.5)
    noise = lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.normal(size=len(signal)))
    noise *= _log_uniform(random, 0.01, 0.2)
    if kind == "loop":
        noise *= signal.std()
        u, y = _under_control(plant, signal, noise)
    else:
        u, y = plant.run(len(signal), lambda k, _: signal[k])
        noise *= y.std()
    measured, quantum = y + noise, y.std() * _log_uniform(random, 0.01, 0.1)
    if random.random() < 0.5:
        measured = quantum * np.round(measured / quantum)
    log = pd.DataFrame({"u": u, "y": measured})
    return plant, kind, log + random.uniform(-20, 20, 2) * log.std()


def step_error(model, truth):
    """The error of a model's step response in percent, up to 100."""
    return min(
        100 * np.linalg.norm(model.step_response(len(truth)) - truth) / np.linalg.norm(truth), 100
    )


def outcome(seed):
    """Identify one experiment with no options but the whole log, and compare with the truth."""
    plant, kind, log = experiment(seed)
    found = bi.identify(log, "u", "y", split=1)
    figures = found.fit.characteristics
    intervals = dict(zip(figures.labels, figures.intervals(), strict=True))

    def covers(label, truth):
        low, high = intervals.get(label, (np.nan, np.nan))
        return low < truth < high

    return {
        "experiment": kind,
        "error": step_error(found.model, plant.run(plant.settling, lambda *_: 1)[1]),
        "passed": found.validation.passed,
        "gain": covers("gain", plant.gain),
        "lag": np.nan if plant.damping else covers("time_constant1", plant.lags[0]),
    }
