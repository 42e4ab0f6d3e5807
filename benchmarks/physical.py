"""A joint EKF and UKF beside filterpy, and the first result of an edited equation."""

import functools
import tempfile

import numpy as np
from filterpy import kalman

import blockident as bi
from benchmarks.peers.textbook import Array
from benchmarks.timing import best_in_turns, header, python, row
from tests.physics import PENDULUM, noisy, steps

DT, NOISE, STEPS, PEER_STEPS = 0.02, 0.02, 500_000, 2_000
FIRST, DOUBT = np.array([1.0, 0.0, 1.1, 0.25]), np.array([0.1, 0.1, 0.2, 0.1])
EULER = PENDULUM.replace(
    text="next(angle) = angle + dt * speed\n"
    "next(speed) = speed + dt * (torque - 9.81 / length * sin(angle) - damping * speed)"
)
EDITS = """
import time, blockident as bi
from tests.physics import PENDULUM
def seconds(edit, kind):
    began = time.perf_counter()
    model = PENDULUM.replace(text=PENDULUM.text + edit)
    block = kind(model, ["length", "damping"], {"angle": 0.1}) if kind else model
    bi.simulate(block, inputs=dict.fromkeys(block.inputs, [0.0] * 1000), dt=0.02)
    return time.perf_counter() - began
print(*(seconds(edit, kind) for kind in (None, bi.EKF) for edit in ("", " - speed^3")))
"""


def rates(z: Array, u: float) -> Array:
    return np.array([z[1], u - 9.81 / z[2] * np.sin(z[0]) - z[3] * z[1], 0, 0])


def moved(z: Array, dt: float, u: float, is_continuous: bool) -> Array:
    k1 = rates(z, u)
    if not is_continuous:
        return z + dt * k1
    k2 = rates(z + dt / 2 * k1, u)
    k3 = rates(z + dt / 2 * k2, u)
    return z + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rates(z + dt * k3, u))


def with_filterpy_ekf(u: Array, y: Array, is_continuous: bool) -> Array:
    """Its Jacobian is that of one Euler step, which is the least that a user would write."""
    peer, H = kalman.ExtendedKalmanFilter(4, 1), np.eye(1, 4)
    peer.x, peer.P, peer.Q, peer.R = FIRST, np.diag(DOUBT**2), 0 * peer.Q, NOISE**2 * peer.R
    peer.predict_x = lambda u: setattr(peer, "x", moved(peer.x, DT, u, is_continuous))
    for torque, reading in zip(u, y, strict=True):
        peer.update(reading, lambda z: H, lambda z: z[:1])
        angle, speed, length, damping = peer.x
        slopes = -9.81 / length * np.cos(angle), -damping, 9.81 / length**2 * np.sin(angle), -speed
        peer.F[0, 1], peer.F[1] = DT, DT * np.array(slopes) + [0, 1, 0, 0]
        peer.predict(torque)
    return peer.x[2:]


def with_filterpy_ukf(u: Array, y: Array, is_continuous: bool) -> Array:
    points = kalman.MerweScaledSigmaPoints(4, 0.5, 2, 0)
    peer = kalman.UnscentedKalmanFilter(4, 1, DT, lambda z: z[:1], moved, points)
    peer.x, peer.P, peer.Q, peer.R = FIRST, np.diag(DOUBT**2), 0 * peer.Q, NOISE**2 * peer.R
    peer.sigmas_f = points.sigma_points(peer.x, peer.P)
    for torque, reading in zip(u, y, strict=True):
        peer.update(reading)
        peer.predict(u=torque, is_continuous=is_continuous)
    return peer.x[2:]


def ours(kind: type, model: bi.Equations, u: Array, y: Array) -> Array:
    unknown = {"length": bi.Unknown(DOUBT[2]), "damping": bi.Unknown(DOUBT[3])}
    guess, doubt = model.replace(length=FIRST[2], damping=FIRST[3]), {"angle": 0.1, "speed": 0.1}
    block = kind(guess, unknown, {"angle": NOISE}, initial_std=doubt)
    record = ["states", "parameters", "stderr"]
    result = bi.simulate(block, inputs={"torque": u, "angle": y}, dt=DT, record=record)
    return result.final("parameters")


def main() -> None:
    header("Filter", "Equations", "blockident, µs a step", "filterpy", "Ratio")
    u = steps(STEPS, -0.5, 0.5)
    for kind, peer in (bi.EKF, with_filterpy_ekf), (bi.UKF, with_filterpy_ukf):
        for model in EULER, PENDULUM:
            y = noisy(bi.simulate(model, inputs={"torque": u}, dt=DT)["angle"], NOISE)
            theirs = functools.partial(peer, u[:PEER_STEPS], y[:PEER_STEPS], model is PENDULUM)
            np.testing.assert_allclose(
                theirs(), ours(kind, model, u[:PEER_STEPS], y[:PEER_STEPS]), 0.01
            )
            times = best_in_turns(functools.partial(ours, kind, model, u, y), theirs, rounds=4)
            own, other = 1e6 * times[0] / STEPS, 1e6 * times[1] / PEER_STEPS
            form = "`der`" if model is PENDULUM else "`next`"
            row(kind.__name__, form, f"{own:.2f}", f"{other:.0f}", f"{other / own:.0f}")
    print()
    header("First result, s", "Plant", "Edited", "EKF", "Edited")
    with tempfile.TemporaryDirectory() as cache:
        seconds = python("-c", EDITS, BLOCKIDENT_CACHE=cache).split()
    row("From an empty cache", *(f"{float(own):.2f}" for own in seconds))
