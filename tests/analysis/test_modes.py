"""Gains, dead times and modes, against the continuous plants that they come from."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import cont2discrete, lfilter

import blockident as bi
from blockident.analysis.models.modes import responses

DT = 0.01


def sampled(numerator, denominator, delay):
    B, A, _ = cont2discrete((numerator, denominator), DT)
    return np.pad(B.ravel(), (delay, 0)), A


def test_a_lag_and_a_resonance_behind_a_dead_time():
    w = 2 * np.pi * 1.5
    B, A = sampled([-3], np.polymul([0.4, 1], [1 / w**2, 2 * 0.2 / w, 1]), delay=6)
    [response] = responses(bi.Model(A=A, B=B, dt=DT))
    assert response[:2] == pytest.approx((-3, 0.06))
    assert response.time_constants == pytest.approx([0.4])
    assert response.oscillations == [pytest.approx((1.5, 0.2))]


def test_cancelled_poles_are_left_out_and_an_unstable_plant_has_no_gain():
    B, A = sampled([2], [0.1, 1], delay=0)
    noise = [1, -1, 0.8]
    [response] = responses(bi.Model(A=np.convolve(A, noise), B=np.convolve(B, noise), dt=DT))
    assert (response.time_constants, response.oscillations) == ([pytest.approx(0.1)], [])
    [drifting] = responses(
        bi.Model(A=np.convolve(A, [1, -1]), B=np.convolve(B, [1, -1]), dt=DT), 1000
    )
    assert (drifting.integrators, drifting.gain) == (0, pytest.approx(2))
    assert np.isnan(responses(bi.Model(A=[1, -1.1], B=[0, 1]))[0].gain)
    assert responses(bi.Model(B=[0, 0, 2, 1])) == [(3, 1, [], [], 0, None)]


def test_a_loop_with_set_point_steps_shows_its_dead_time_in_words():
    """The steps dwarf the regulator's work, which must still keep a direct term out."""
    random = np.random.default_rng(0)
    target = random.choice([-10, -5, 0, 5], 20).repeat(100)
    noise = lfilter([0.08], [1, -0.97], random.normal(size=2000)) + 0.1 * random.normal(size=2000)
    B, A = sampled([2], [0.2, 1], delay=3)
    law, integral = [1.05, -1], [1, -1]
    closed = np.polynomial.polynomial.polyadd(np.convolve(A, integral), np.convolve(B, law))
    u = lfilter(np.convolve(A, law), closed, target - noise)
    log = pd.DataFrame({"OP": u, "PV": lfilter(B, A, u) + noise})
    found = bi.identify(log, "OP", "PV", dt=DT)
    [response] = responses(found.model)
    assert (response.gain, response.time_constants[0]) == pytest.approx((2, 0.2), rel=0.1)
    assert response.dead_time == pytest.approx(3 * DT, abs=DT / 2)
    assert f"From OP: gain {response.gain:.4g}; dead time 0.0" in str(found)


def test_open_loop_steps_with_dither_keep_a_direct_term():
    random = np.random.default_rng(0)
    u = random.normal(size=20).repeat(100) + 0.03 * random.normal(size=2000)
    y = lfilter([1, 0.5], [1, -0.8], u) + lfilter([0.01], [1, -0.8], random.normal(size=2000))
    assert bi.fit(u, y).orders == {"na": 1, "nb": 2, "nk": 0}
