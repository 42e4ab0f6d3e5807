"""A model's ways out: its files, python-control, continuous time and controller settings."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal
from scipy.io import loadmat

import blockident as bi
from blockident.analysis.models.tuning import simc
from blockident.structures.process import Process
from tests.support import SAMPLES, refused

SAMPLE = SAMPLES / "model-1.json"


def test_a_version_1_file_opens():
    """It is of the plant 0.8 exp(-32 s) / ((140 s + 1) (30 s + 1)), sampled every 5 s."""
    fit = bi.load_model(SAMPLE)
    assert (fit.kind, fit.dt, fit.model.inputs) == ("process", 5, ("valve (%)",))
    time = np.arange(200) * 5.0 - 32
    truth = 0.8 * (1 - (140 * np.exp(-time / 140) - 30 * np.exp(-time / 30)) / 110) * (time > 0)
    assert_allclose(fit.model.step_response(200), truth, atol=0.01)
    low, high = fit.characteristics.intervals()[0]
    assert 0.79 < low < 0.8 < high < 0.81


@pytest.mark.parametrize(
    ("change", "phrases"),
    [
        ({"version": 2}, ["version is 2", "Upgrade"]),
        ({"format": "other"}, ["no model file"]),
        ({"parameters": [1.0]}, ["damaged", "parameters"]),
        ({"noise_variance": [-1]}, ["damaged", "noise_variance"]),
        ({"dt": -1}, ["damaged", "dt"]),
        ({"inputs": ["a", "b"]}, ["damaged"]),
        ({"structure": {"type": "os.system"}}, ["damaged", "structure"]),
        ({"covariance_axes": [[1.0]]}, ["damaged", "covariance_axes"]),
    ],
    ids=lambda value: next(iter(value)),
)
def test_a_damaged_file_is_named(change, phrases, tmp_path):
    (file := tmp_path / "m.json").write_text(json.dumps(json.loads(SAMPLE.read_bytes()) | change))
    with refused("m.json", *phrases):
        bi.load_model(file)


def test_a_file_that_was_cut_short_is_named(tmp_path):
    (file := tmp_path / "m.json").write_bytes(SAMPLE.read_bytes()[:300])
    with refused("m.json", "not whole JSON"):
        bi.load_model(file)


def test_the_mat_file_and_python_control_hold_the_same_plant(tmp_path):
    fit = bi.load_model(SAMPLE)
    fit.save(tmp_path / "m.mat")
    saved, step = loadmat(tmp_path / "m.mat", simplify_cells=True), fit.model.step_response(50)
    assert (saved["Ts"], saved["InputName"]) == (5, "valve (%)")
    assert_allclose(signal.lfilter(saved["B"], saved["F"], np.ones(50)), step, atol=1e-9)
    A, B, C, D = (saved["ss"][name] for name in "ABCD")
    assert_allclose(
        signal.dstep((A, B[:, None], C[None], D, 5), n=50)[1][0].ravel(), step, atol=1e-9
    )
    for plant in fit.model.to_control(), fit.model.to_continuous().to_control():
        assert (plant.input_labels, plant.output_labels) == (["valve (%)"], ["outlet (°C)"])
        assert plant.dcgain() == pytest.approx(fit.characteristics.values[0])


@pytest.mark.parametrize(
    ("top", "bottom", "delay"),
    [
        ([2], [5, 1], 0),
        ([1, 3], [4, 0.4, 1], 3),
        ([1, 2], [3, 1], 1),
        ([0.5], [2, 1, 0], 2),
        ([1], [1, 0, 0], 0),
        ([1], [1, 2, 1], 0),
    ],
)
def test_to_continuous_undoes_a_zero_order_hold(top, bottom, delay):
    B, A, _ = signal.cont2discrete((top, bottom), 0.5)
    plant = bi.Model(A=A, B=np.r_[np.zeros(delay), B[0]], dt=0.5).to_continuous()
    w = np.array([0.01, 0.3, 2])
    truth = signal.freqs(top, bottom, w)[1] * np.exp(-0.5j * w * delay)
    assert_allclose(plant.frequency_response(w / (2 * np.pi)), truth, rtol=1e-5)


@pytest.mark.parametrize(
    ("plant", "time", "series"),
    [
        (Process(1, (1, 0.2)), 0.1, (5.5, 0.8, 0)),
        (Process(2, (10,), dead_time=3), 3, (10 / 12, 10, 0)),
        (Process(0.5, dead_time=2, integrators=1), 2, (0.5, 16, 0)),
        (Process(1, (1, 1), integrators=1), 1.5, (1 / 3, 12, 0)),
        (Process(1, (4, 2), dead_time=1), 1, (2, 4, 2)),
        (Process(1, dead_time=1, integrators=2), 1, (0.0625, 8, 8)),
        (Process(1, (4,), zero=-1, dead_time=1), 2, (1, 4, 0)),
        (Process(1, (20, 8), zero=4, dead_time=1), 1.5, (20.5 / (5 / 8 * 3), 12, 0)),
    ],
)
def test_the_simc_rules(plant, time, series):
    """The settings are worked by hand from Skogestad (2003), whose controller is in series form."""
    gain, integral, derivative = series
    found, s = simc(plant, 0, time, derivative > 0), np.array([0.1j, 2j])
    ideal = found.gain * (1 + 1 / (found.integral_time * s) + found.derivative_time * s)
    assert_allclose(ideal, gain * (1 + 1 / (integral * s)) * (1 + derivative * s))


def test_the_tuned_loop_settles_with_little_overshoot():
    fit, d = bi.load_model(SAMPLE), bi.Diagram(dt=5, steps=300)
    level = fit.simulate([40.0])[0]
    miss = d.add("miss", bi.Sum("+-"), u1=d.add("target", bi.Constant(level + 1)))
    pid = d.add("pid", fit.pid(derivative=True), u=miss)
    valve = d.add("valve", bi.Sum(), u1=pid, u2=d.add("bias", bi.Constant(40)))
    d.connect(plant := d.add("plant", fit.block(steady=40), u=valve), miss.u2)
    d.add("scope", bi.Scope(), u=plant)
    y = bi.simulate(d)["plant.y"] - level
    assert y.max() < 1.15
    assert_allclose(y[100:], 1, atol=0.02)


@pytest.mark.parametrize("taps", [3, 6, 40])
def test_to_continuous_comes_near_a_moving_average(taps):
    plant = bi.Model(B=np.r_[0, np.ones(taps) / taps], dt=1).to_continuous()
    time = np.arange(0, 2 * taps, 0.25)
    step = signal.step((plant.numerator, plant.denominator), T=time)[1]
    assert_allclose(step, np.minimum(time / taps, 1), atol=0.015)


def test_a_dead_time_too_long_for_matrices_is_refused():
    with refused("100,000 states", "to_continuous"):
        bi.Model(B=np.eye(1, 100_001, 100_000)[0]).state_space()


def test_a_loaded_model_is_validated_on_fresh_data():
    fit, random = bi.load_model(SAMPLE), np.random.default_rng(0)
    u = 40 + random.normal(size=20).repeat(40)
    y = fit.simulate(u) + 0.01 * random.normal(size=800)
    assert bi.validate(fit, data={"u": u, "y": y}).grade == "good"
    assert bi.validate(fit, data={"u": u, "y": 2 * y}).grade == "poor"


def test_only_a_process_model_is_tuned():
    log = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)))
    with refused("pid", 'model="process"'):
        bi.fit(log[0], log[1], na=1, nb=1, nk=1).pid()
