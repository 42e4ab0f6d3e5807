"""Physical plants, and the coverage of a filter's intervals on them over many seeds."""

from typing import NamedTuple

import numpy as np

import blockident as bi

BATTERY = bi.Equations(
    """
    der(soc) = -current / capacity
    der(v1) = current / C1 - v1 / (R1 * C1)
    voltage = 3.3 + 0.9 * soc - 0.3 * exp(-15 * soc) - v1 - R0 * current
    """,
    {"capacity": 7200, "R0": 0.05, "R1": 0.03, "C1": 1000},
    {"soc": 0.9, "v1": 0},
)
PENDULUM = bi.Equations(
    "der(angle) = speed; der(speed) = torque - 9.81 / length * sin(angle) - damping * speed",
    {"length": 1, "damping": 0.3},
    {"angle": 1, "speed": 0},
)
TANK = bi.Equations("der(h) = k2*u - k1*sqrt(h); level = h", {"k1": 0.05, "k2": 0.04}, {"h": 4})


def steps(rows, low, high, hold=60, seed=0):
    return np.repeat(np.random.default_rng(seed).uniform(low, high, rows), hold)[:rows]


def noisy(signal, std, seed=0):
    return signal + std * np.random.default_rng(seed).normal(size=len(signal))


class Rig(NamedTuple):
    plant: bi.Equations
    estimate: list[str]
    initial_std: dict[str, float]
    noise: dict[str, float]
    inputs: dict[str, np.ndarray]
    dt: float
    derived: str  # which is Python too


RIGS = {
    "battery": Rig(
        BATTERY,
        ["R0", "R1", "C1"],
        {"soc": 0.05, "v1": 0.002},
        {"voltage": 0.003},
        {"current": steps(3000, -2, 5)},
        1,
        "R1 * C1",
    ),
    "pendulum": Rig(
        PENDULUM,
        ["length", "damping"],
        {"angle": 0.1, "speed": 0.1},
        {"angle": 0.02},
        {"torque": steps(2000, -2, 2)},
        0.02,
        "damping / 2 / (9.81 / length) ** 0.5",
    ),
}


def coverage(rig, kind, seeds, doubt=0.2, knows_doubts=True):
    """The share of runs in which each last 95% interval holds the truth.

    Each run has its own noise and its own first values, which are off by a factor exp(doubt z).
    """
    plant, [sensor] = rig.plant, rig.noise
    true = bi.simulate(plant, inputs=rig.inputs, dt=rig.dt)
    theta = plant.values_of(rig.estimate)
    truth = [
        *(true[x][-1] for x in rig.initial_std),
        *theta,
        eval(rig.derived, {**plant.parameters}),
    ]
    holds = []
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        guesses = theta * np.exp(doubt * random.normal(size=len(theta)))
        guess = dict(zip(rig.estimate, guesses, strict=True))
        start = {x: random.normal(plant.initial[x], std) for x, std in rig.initial_std.items()}
        options = {"estimate": rig.estimate, "noise": rig.noise}
        if knows_doubts:
            options["estimate"] = {name: bi.Unknown(doubt * x) for name, x in guess.items()}
            options["initial_std"] = rig.initial_std
        d = bi.Diagram(dt=rig.dt)
        data = rig.inputs | {sensor: random.normal(true[sensor], rig.noise[sensor])}
        ports = {name: d.add(name, bi.FromArray(values)) for name, values in data.items()}
        est = d.add("est", kind(plant.replace(**guess, initial=start), **options), **ports)
        d.add("derived", bi.Derived({"value": rig.derived}), u=est.parameters)
        final = bi.simulate(d, record=[]).final
        found = np.r_[final("est.states"), final("est.parameters"), final("derived.y")]
        stderr = np.r_[final("est.state_stderr"), final("est.stderr"), final("derived.stderr")]
        holds.append(abs(found - truth) < 1.96 * stderr)
    return np.mean(holds, axis=0)
