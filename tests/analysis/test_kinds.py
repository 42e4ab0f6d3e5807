"""Each kind of model finds a plant of its own kind, and becomes a block that runs the same."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import blockident as bi
from tests.support import refused, run

RANDOM = np.random.default_rng(0)
U = 40 + RANDOM.normal(size=(30, 2)).repeat(20, axis=0)
U[:20] = 40
NOISE = RANDOM.normal(size=(600, 2))


def response(u, top, bottom, dead_time=0.0, dt=1.0):
    """What a plant in s gives for a held input, worked out at ten times the rate."""
    fine = np.append(np.zeros(round(10 * dead_time / dt)), (u - u[0]).repeat(10))
    return signal.lsim((top, bottom), fine, np.arange(len(fine)) * dt / 10, interp=False)[1][
        : 10 * len(u) : 10
    ]


def figures(fit):
    return dict(zip(fit.characteristics.labels, fit.characteristics.values, strict=True))


Y = 320 + response(U[:, 0], [2], [40, 14, 1], 3) + 0.02 * NOISE[:, 0]


@pytest.mark.parametrize(
    ("top", "bottom", "orders", "expected"),
    [
        ([2], [50, 1], {"order": 1}, {"gain": 2, "time_constant1": 50}),
        ([-3], [160, 28, 1], {"order": 2}, {"time_constant1": 20, "time_constant2": 8}),
        ([1], [25, 2, 1], {"order": 2}, {"frequency1": 0.1 / np.pi, "damping1": 0.2}),
        ([-10, 1], [160, 28, 1], {"order": 2, "zeros": 1}, {"gain": 1, "zero": -10}),
        ([0.1], [6, 1, 0], {"order": 1, "integrators": 1}, {"gain": 0.1, "time_constant1": 6}),
    ],
    ids=["lag", "two lags", "ringing", "inverse response", "integrator"],
)
def test_a_process_model_finds_its_plant_and_a_fractional_dead_time(top, bottom, orders, expected):
    y = 320 + response(U[:, 0], top, bottom, 6.6, dt=2) + 1e-4 * NOISE[:, 0]
    fit = bi.fit(U[:, 0], y, "process", dt=2, **orders)
    for label, value in (expected | {"dead_time": 6.6}).items():
        assert figures(fit)[label] == pytest.approx(value, rel=0.01), label
    assert np.ptp(run(fit.block(steady=True), u=np.full(50, fit.steady_input))["y"]) < 1e-6
    hertz = np.array([0.002, 0.02])
    truth = signal.freqs(top, bottom, 2 * np.pi * hertz)[1] * np.exp(-2j * np.pi * hertz * 6.6)
    assert_allclose(fit.model.to_continuous().frequency_response(hertz), truth, rtol=0.01)


@pytest.fixture(
    scope="module", params=["process", "ss", "fir", "regularised-arx", "arx", "narx", "wiener"]
)
def fit(request):
    orders = {"process": {"order": 2}, "ss": {"order": 2}, "narx": {"terms": 8, "degree": 2}}
    orders["wiener"] = {"nb": 2, "nf": 2, "nk": 4, "degree": 2}
    u, y = pd.Series(U[:, 0], name="valve"), pd.Series(Y, name="heat (K)")
    return bi.fit(u, y, request.param, dt=1, **orders.get(request.param, {}))


def test_the_step_response_is_the_plants(fit):
    truth = response(np.r_[0, np.ones(60)], [2], [40, 14, 1], 3)[1:]
    assert_allclose(fit.model.step_response(60), truth, atol=0.08)


def test_the_block_starts_at_the_operating_point_and_runs_as_the_fit_does(fit):
    assert_allclose(run(fit.block(steady=40), u=U[:, 0])["y"], fit.simulate(U[:, 0]), atol=1e-5)
    level = run(fit.block(steady=True), u=np.full(30, U[:, 0].mean()))["y"]
    assert_allclose(level, 320 + 2 * (U[:, 0].mean() - 40), atol=0.05)


def test_only_the_first_rows_fix_the_start(fit):
    u, y = U[300:, 0], Y[300:]
    simulated = fit.simulate(u, y)
    assert_allclose(fit.simulate(u, np.where(np.arange(300) < 30, y, 0)), simulated)
    assert_allclose(fit.simulate(u, y[:30]), simulated)
    assert abs(simulated - y)[30:].max() < 0.2


def test_a_saved_model_loads_as_it_was(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded = bi.load_model(tmp_path / "model.json")
    assert (loaded.kind, loaded.orders, loaded.dt) == (fit.kind, fit.orders, 1)
    assert (loaded.model.inputs, loaded.model.outputs) == (("valve",), ("heat (K)",))
    assert_allclose(loaded.stderr, fit.stderr)
    assert_allclose(loaded.characteristics.intervals(), fit.characteristics.intervals())
    assert_allclose(loaded.simulate(U[300:, 0], Y[300:320]), fit.simulate(U[300:, 0], Y[300:320]))
    assert loaded.block(steady=True).given() == fit.block(steady=True).given()


@pytest.mark.parametrize("kind", ["process", "ss", "fir"])
def test_an_online_twin_goes_on_from_the_fit(kind):
    fit = bi.fit(U[:300, 0], Y[:300], kind, **({} if kind == "fir" else {"order": 2}))
    online = run(fit.estimator(), u=U[300:, 0], y=Y[300:])
    assert abs(online["error"][-200:]).max() < 0.1


def test_narx_finds_a_bilinear_plant():
    u, y = np.random.default_rng(1).uniform(-1, 1, 500), np.zeros(500)
    for k in range(2, 500):
        y[k] = 0.6 * y[k - 1] + u[k - 1] + 0.3 * y[k - 1] * u[k - 2]
    plant = bi.NARX(["y[k-1]", "u[k-1]", "y[k-1]*u[k-2]"], [0.6, 1, 0.3])
    assert_allclose(run(plant, u=np.r_[0, u[1:]])["y"][80:], y[80:], atol=1e-9)
    fit = bi.fit(u[:300], y[:300] + 0.01 * NOISE[:300, 0], "narx", degree=2, terms=8)
    assert abs(fit.simulate(u[300:], y[300:320]) - y[300:])[20:].max() < 0.05


@pytest.mark.parametrize("kind", ["ss", "process"])
def test_several_outputs_make_one_model(kind, tmp_path):
    system = [[0.9, 0.1], [-0.1, 0.8]], [[1, 0], [0.5, -1]], [[1, 0], [1, 2]], np.zeros((2, 2)), 1
    if kind == "process":
        system = np.diag([0.9, 0.7]), np.eye(2), [[1, -1], [0.5, 2]], np.zeros((2, 2)), 1
    y = signal.dlsim(system, U - 40)[1] + [5, 300] + 0.02 * NOISE
    fit = bi.fit(U, y, kind, order=2 if kind == "ss" else 1)
    assert_allclose(
        fit.model.step_response(40), np.stack(signal.dstep(system, n=40)[1], axis=2), atol=0.1
    )
    assert_allclose(run(fit.block(steady=[40, 40]), u=U)["y"], y, atol=0.15)
    fit.save(tmp_path / "model.json")
    assert_allclose(bi.load_model(tmp_path / "model.json").simulate(U, y), fit.simulate(U, y))


def test_narx_takes_no_powers_of_a_binary_input():
    u = 5.0 * (NOISE[:, 1] > 0)
    fit = bi.fit(u, signal.lfilter([0, 1], [1, -0.7], u) + 0.05 * NOISE[:, 0], "narx", terms=16)
    assert fit.simulate(np.full(50, 2.5))[-1] == pytest.approx(2.5 / 0.3, rel=0.02)
    assert not [term for term in fit.labels if re.search(r"u\[[^]]*\]\^", term)]


def test_a_narx_term_that_cannot_be_read_is_named():
    with refused("y[k]"):
        bi.NARX(["y[k]"], [1])
