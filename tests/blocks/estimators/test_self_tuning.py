"""forgetting="auto", and the Kalman filter that finds its noise levels."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import blockident as bi
from tests.support import A, B, least_squares, refused, run
from tests.tracking import (
    CHANGES,
    FACTORS,
    INPUTS,
    NOISE,
    NOISES,
    Change,
    constant_plant_error,
    fixed_errors,
    record,
    score,
)

AUTO, KALMAN = bi.RLS("auto"), bi.RKF()
WALK, JUMPS = Change(1e-3), Change(jump=0.3)
both = pytest.mark.parametrize("block", [AUTO, KALMAN], ids=["auto", "Kalman"])


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


@pytest.mark.parametrize("title", CHANGES)
@pytest.mark.survey
def test_both_come_close_to_the_best_fixed_factor_and_say_how_close(title):
    change = CHANGES[title]
    records = [record(change, seed) for seed in range(10)]
    best = min(fixed_errors(records, [1] if change.is_constant else FACTORS[3:]).values())
    auto, kalman = score(AUTO, records), score(KALMAN, records)
    assert max(auto.error, kalman.error) < change.limit * best
    assert min(auto.coverage, kalman.coverage) > 0.87
    if change.noise != "heavy":  # whose largest values count for less
        assert kalman.noise == pytest.approx(1, abs=0.1)


# With few steps and much noise, ARX is wrong by over half the size of theta under any law.
HOPELESS = "Five steps", "Sensor, 0.1"


@pytest.mark.parametrize(("inputs", "noise"), [c for c in product(INPUTS, NOISES) if c != HOPELESS])
def test_on_a_constant_plant_arx_is_about_as_good_as_without_forgetting(inputs, noise):
    plain, auto = (constant_plant_error({"forgetting": f}, inputs, noise, 2) for f in (1, "auto"))
    assert auto < 1.5 * plain


@both
def test_units_and_offsets_do_not_matter(block):
    (data, _), units = record(JUMPS, 0), np.array([1e-9, 1e7, 1e3])
    X, y = data["regressors"], data["y"]
    plain, scaled = run(block, **data), run(block, regressors=X * units, y=y * 1e-20)
    shifted = run(block, regressors=X + np.array([1e5, 0, 0]), y=y)
    for port in "parameters", "stderr":
        assert_allclose(scaled[port] * units * 1e20, plain[port], rtol=1e-8)
    assert rms((shifted["parameters"] - plain["parameters"])[10:, :2]) < 0.005


def steady_start(X, e):
    X[:2000] = X[2000]


def silent_start(X, e):
    X[:2000], e[:2000] = 0, 0


def long_rest(X, e):
    X[1000:-2000] = X[1000]


def gaps(X, e):
    e[::3], X[1000:1900, 0] = np.nan, np.nan


def spikes(X, e):
    e[[5, 2100]] = 1e6


def less_noise(X, e):
    e[:1500] *= 100


def no_noise(X, e):
    e[:] = 0


@both
@pytest.mark.parametrize(
    "spoil", [steady_start, silent_start, long_rest, gaps, spikes, less_noise, no_noise]
)
def test_tracking_goes_on_after(block, spoil):
    data, thetas = record(WALK, 1, 23_000 if spoil is long_rest else 5000)
    X = data["regressors"]
    e = data["y"] - (X * thetas).sum(axis=1)
    spoil(X, e)
    result = run(block, regressors=X, y=(X * thetas).sum(axis=1) + e)
    misses = result["parameters"] - thetas
    assert rms(misses[-1500:]) < 0.015  # the best fixed factor gets 0.01 on clean data
    assert np.mean(abs(misses[-1500:]) < 1.96 * result["stderr"][-1500:]) > 0.75
    assert spoil is not long_rest or abs(misses[1000:]).max() < 1


@both
@pytest.mark.parametrize("prior", [None, 1e4, 1e-8])
def test_noise_free_jumps_are_followed_exactly_from_any_prior(block, prior):
    data, thetas = record(JUMPS, 0)
    X = data["regressors"]
    result = run(block.replace(initial_covariance=prior), regressors=X, y=(X * thetas).sum(axis=1))
    assert_allclose(result["parameters"][1999::1000], thetas[1999::1000], atol=1e-6)


@both
@pytest.mark.parametrize("prior", [None, 1])
def test_a_reading_that_only_ever_steps_is_followed(block, prior):
    y = np.repeat(np.random.default_rng(0).normal(size=30), 200)
    result = run(block.replace(initial_covariance=prior), regressors=np.ones(len(y)), y=y)
    assert_allclose(result["parameters"][199::200, 0], y[199::200], atol=0.01)


@both
def test_disabling_holds_the_estimate_and_a_reset_starts_afresh(block):
    (data, _), k = record(JUMPS, 0), np.arange(5000)
    block = block.replace(with_enable=True, reset_on="rising")
    result = run(block, **data, enable=(k < 1500) | (k >= 2500), reset=k == 3500)
    assert (result["parameters"][1500:2500] == result["parameters"][1499]).all()
    late = {name: values[3500:] for name, values in data.items()}
    fresh = run(block, **late, enable=np.ones(1500), reset=np.zeros(1500))
    for port in "parameters", "stderr", "normalized_error", "valid":
        assert_array_equal(result[port][3500:], fresh[port])


@both
def test_the_outlier_gate_can_restart_it(block):
    data, _ = record(Change(), 0)
    clean = least_squares(data["regressors"], data["y"])
    data["y"][[5, 3000]] = 1e6
    result = run(block.replace(outlier_threshold=5), **data)
    assert_allclose(result["parameters"][3000:] - clean, 0, atol=0.01)


def test_the_outputs_show_what_was_found():
    data, _ = record(JUMPS, 0)
    result = run(AUTO, **data)
    assert result["forgetting_factor"][2000:2050].min() < 0.95
    assert result["forgetting_factor"][2999] > 0.99
    assert np.std(result["normalized_error"][2100:3000]) == pytest.approx(NOISE, rel=0.1)
    for walk in 1e-3, 1e-2:
        drift = run(KALMAN, **record(Change(walk), 0)[0])["drift_variance"]
        assert_allclose(np.log(np.median(drift, axis=0) / walk**2), 0, atol=np.log(4))


@pytest.mark.parametrize("given", [{"process_noise": 1e-6}, {"measurement_noise": NOISE**2}])
def test_given_one_noise_level_the_kalman_filter_finds_the_other(given):
    records = [record(WALK, seed) for seed in range(5)]
    ours, ideal = score(bi.RKF(**given), records), score(bi.RKF(1e-6, NOISE**2), records)
    assert ours.error < 1.25 * ideal.error
    assert ours.noise == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "block",
    [
        bi.RecursiveARMAX(2, 2, 2, forgetting="auto"),
        bi.RecursiveOE(2, 2, intercept=True, forgetting="auto"),
        bi.RecursiveBJ(2, 1, 1, 2, forgetting="auto"),
        bi.RecursiveCARARMA(2, 2, 2, 0, forgetting="auto"),
    ],
    ids=lambda block: type(block).__name__,
)
def test_a_prediction_error_estimator_follows_a_jump_and_then_rests(block):
    random = np.random.default_rng(0)
    u = np.append(random.normal(size=6000), np.full(20_000, 0.7))
    y = np.append(lfilter(B, A, u)[:3000], lfilter([0, 1.3, 0.5], [1, -1.4, 0.65], u)[3000:])
    result = run(block, u=u, y=y + 0.1 * random.normal(size=len(u)))
    truth = {"a1": -1.4, "a2": 0.65, "f1": -1.4, "f2": 0.65, "b1": 1.3, "b2": 0.5}
    for i, label in enumerate(result.labels("parameters")):
        if label in truth:
            misses = abs(result["parameters"][:, i] - truth[label])
            assert misses[5999] < 3 * result["stderr"][5999, i] < 0.03
            assert misses[6000:].max() < 0.1


@pytest.mark.parametrize("noise", [0, 1e-2])
def test_iml_follows_a_jump_however_exact_the_data(noise):
    for seed in range(5):
        u, e = np.random.default_rng(seed).normal(size=(2, 1500))
        gain = np.where(np.arange(1500) < 200, 1, 2)
        y = lfilter([0, 1], [1, -0.7], gain * (0.8 * u + 0.6 * u**2) + noise * e)
        theta = run(bi.IML(1, 1, 0, 2, forgetting="auto"), u=u, y=y)["parameters"]
        assert_allclose(theta[-1], [-0.7, 2, 0.8, 0.6], atol=1e-6 + noise / 5)
        assert abs(theta[200:]).max() < 5


@pytest.mark.parametrize(
    ("build", "phrases"),
    [
        (lambda: bi.RLS("automatic"), ["RLS.forgetting", '"auto"']),
        (lambda: bi.RLS("auto", window=9), ["window", "Choose one"]),
        (lambda: bi.RLS(0.9, measurement_noise=1), ["measurement_noise", "Choose one"]),
        (lambda: bi.MIESG(1, 1, 1, 1, forgetting="auto"), ["one number", "RecursiveCARARMA"]),
        (lambda: bi.IML(1, 1, 1, 2, process_noise=1), ["both", '"auto"']),
    ],
)
def test_what_cannot_tune_itself_is_refused(build, phrases):
    with refused(*phrases):
        build()


@pytest.mark.parametrize("name", ["process_noise", "measurement_noise"])
def test_a_noise_level_is_found_by_leaving_it_out_and_not_by_asking(name):
    for make in bi.RKF, lambda **noise: bi.RecursiveOE(1, 1, **noise):
        with refused(name, "Leave it out"):
            make(**{name: "auto"})
