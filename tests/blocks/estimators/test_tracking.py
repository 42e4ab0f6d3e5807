"""RecursiveCARARMA and IML under forgetting, Kalman tracking and outlier rejection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import blockident as bi
from tests.papers import EXAMPLE_3, Hammerstein, delta
from tests.support import refused, run

HALF = 3000
DOUBLED_B = {
    "RecursiveCARARMA": (EXAMPLE_3, EXAMPLE_3._replace(B1=2 * np.array(EXAMPLE_3.B1))),
    "IML": (Hammerstein(), Hammerstein(b=((5.2, -1.5), (3.6, 3.6)))),
}
every_method = pytest.mark.parametrize("title", DOUBLED_B)


def estimator(title, **options):
    return getattr(bi, title)(**DOUBLED_B[title][0].orders, **options)


def with_a_jump(title, seed):
    """The second half's own start from rest is one more disturbance at the jump."""
    halves = [plant.data([seed, i], steps=HALF) for i, plant in enumerate(DOUBLED_B[title])]
    return {port: np.concatenate([half[port] for half in halves]) for port in "uy"}


@every_method
@pytest.mark.parametrize("prior", [None, 10])
def test_forgetting_follows_a_jump_that_the_plain_method_misses(title, prior):
    truth = DOUBLED_B[title][1].theta
    for seed in range(5):
        data = with_a_jump(title, seed)
        result = run(estimator(title, forgetting=0.995, initial_covariance=prior), **data)
        assert delta(result.final("parameters"), truth) < 5
        assert result.final("valid").all()
        assert not result.final("held").any()
        assert delta(run(estimator(title), **data).final("parameters"), truth) > 20


@every_method
def test_the_kalman_filter_follows_a_jump_in_the_parameters_that_may_drift(title):
    before, after = (plant.theta for plant in DOUBLED_B[title])
    jumps = ~np.isclose(before, after)
    drift = np.where(jumps, 1e-4, 1e-8)
    block = estimator(title, process_noise=drift, measurement_noise=0.01)
    for seed in range(5):
        theta = run(block, **with_a_jump(title, seed)).final("parameters")
        assert delta(theta[jumps], after[jumps]) < 10


@pytest.mark.parametrize(
    ("title", "options"),
    [
        ("RecursiveCARARMA", {"process_noise": 0, "measurement_noise": 0.01}),
        ("IML", {"forgetting": 0.998}),
    ],
)
def test_the_standard_errors_of_a_tracking_estimate_match_its_scatter(title, options):
    plant, block = DOUBLED_B[title][0], estimator(title, **options)
    results = [bi.simulate(block, inputs=plant.data(seed), record="stderr") for seed in range(100)]
    z = [(r.final("parameters") - plant.theta) / r.final("stderr") for r in results]
    assert 0.9 < np.mean(np.abs(z) < 1.96) < 0.98


def test_without_a_noise_model_cararma_tracks_as_the_textbook_kalman_filter_does():
    data = EXAMPLE_3.data(0, steps=500)
    options = {"process_noise": 1e-3, "measurement_noise": [0.01, 0.04], "initial_covariance": 5}
    ours = run(bi.RecursiveCARARMA(1, 1, 0, 0, **options), **data)
    arx = run(bi.RecursiveARX(1, 1, at_rest=False, **options), **data)
    for port in "parameters", "normalized_error":
        assert_allclose(ours[port], arx[port], rtol=1e-8, atol=1e-12)
    assert_allclose(ours.final("stderr"), arx.final("stderr"), rtol=0.1)


@every_method
@pytest.mark.parametrize("spike", [10, 1500])
def test_spikes_are_rejected_even_among_the_first_rows(title, spike):
    plant = DOUBLED_B[title][0]
    data = plant.data(0)
    clean = delta(run(estimator(title), **data).final("parameters"), plant.theta)
    data["y"].reshape(3000, -1)[[spike, 2000, 2500], 0] = 1e6
    result = run(estimator(title, outlier_threshold=5), **data)
    assert result["rejected"].reshape(3000, -1)[[2000, 2500], 0].all()
    assert result["rejected"].mean() < 0.01
    assert delta(result.final("parameters"), plant.theta) < 2 * clean
    assert delta(run(estimator(title), **data).final("parameters"), plant.theta) > 20 * clean


@every_method
def test_forgetting_does_not_wind_up_while_the_inputs_rest(title):
    plant, random = DOUBLED_B[title][0], np.random.default_rng(0)
    data = plant.data(0)
    rest = lfilter(plant.C, getattr(plant, "D", 1), 0.1 * random.normal(size=(40_000, 2)), axis=0)
    A = [np.eye(2), plant.A1] if title == "RecursiveCARARMA" else plant.A
    e = rest if title == "RecursiveCARARMA" else rest[:, 0]
    B = np.zeros((1, *e.shape[1:], 2))
    quiet = {"u": np.zeros((len(e), 2)), "y": run(bi.ARX(A, B), u=np.zeros((len(e), 2)), e=e)["y"]}
    data = {
        port: np.concatenate([data[port], np.nan * data[port][:5], quiet[port]]) for port in "uy"
    }
    result = run(estimator(title, forgetting=0.99), **data)
    assert result.final("held").any()
    is_b = [label.startswith("b") for label in result.labels("parameters")]
    assert delta(result["parameters"][3000:, is_b], plant.theta[is_b]).max() < 10


@every_method
def test_two_ways_to_track_are_refused(title):
    with refused("process_noise", "forgetting", "Choose one"):
        estimator(title, forgetting=0.9, process_noise=1, measurement_noise=1)


@pytest.mark.parametrize(
    "block",
    [
        bi.RecursiveARMAX(1, 1, 1, outlier_threshold=5),
        bi.RecursiveOE(1, 1, outlier_threshold=5),
        bi.RecursiveCARARMA(1, 1, 1, 0, outlier_threshold=5),
    ],
    ids=lambda block: type(block).__name__,
)
def test_a_gap_does_not_make_outliers_of_all_that_follows(block):
    u, e = np.random.default_rng(0).normal(size=(2, 600))
    y = lfilter([0, 1], [1, -0.8], u) + 0.1 * e
    u[200] = np.nan
    assert run(block, u=u, y=y)["rejected"].sum() < 3


@pytest.mark.parametrize("noise", [0, 1e-9, 1e-5])
@pytest.mark.parametrize("forgetting", [0.9, 0.98])
def test_iml_follows_a_jump_however_exact_the_data(noise, forgetting):
    for seed in range(5):
        u, e = np.random.default_rng(seed).normal(size=(2, 1500))
        gain = np.where(np.arange(1500) < 200, 1, 2)
        y = lfilter([0, 1], [1, -0.7], gain * (0.8 * u + 0.6 * u**2) + noise * e)
        theta = run(bi.IML(1, 1, 0, 2, forgetting=forgetting), u=u, y=y)["parameters"]
        assert_allclose(theta[-1], [-0.7, 2, 0.8, 0.6], atol=1e-4)
        assert abs(theta[200:]).max() < 5


def test_rejected_spikes_do_not_hold_the_noise_model_where_a_jump_has_left_it():
    block = bi.RecursiveCARARMA(1, 1, 1, 1, forgetting=0.99, outlier_threshold=5)
    for seed in range(12):
        u, e = np.random.default_rng(seed).normal(size=(2, 2 * HALF))
        v = lfilter([1, 0.5], [1, -0.6], 0.1 * e)
        plants = [
            lfilter([0, b], [1, -a], u) + lfilter([1], [1, -a], v) for a, b in [(0.9, 1), (0.7, 2)]
        ]
        y = np.append(plants[0][:HALF], plants[1][HALF:])
        y[200::150] += 30
        theta = run(block, u=u, y=y)["parameters"][-1000:].mean(axis=0)
        assert_allclose(theta, [-0.7, 2, 0.5, -0.6], atol=0.15)
