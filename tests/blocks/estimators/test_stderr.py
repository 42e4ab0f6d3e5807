"""Online standard errors. `python -m benchmarks error_bars` has the same with many more seeds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz
from scipy.signal import lfilter
from statsmodels.regression.linear_model import burg

import blockident as bi
from blockident.numerics.burg import new_lattice, update_lattice
from blockident.numerics.covariance_factor import (
    apply_gain,
    factorise,
    read_diagonal,
    variance_along,
)
from tests import error_bars as bars
from tests.error_bars import THETA, autoregression, coverage, online_scores, regression
from tests.support import A, B, run

DATA, _ = regression("AR(0.8)")(np.random.default_rng(0))
X, Y = DATA["regressors"], DATA["y"]
LAWS = [bi.RLS(), bi.RLS(0.98), bi.RLS(window=100), bi.RKF(1e-6, 0.01)]
every_law = pytest.mark.parametrize("block", LAWS, ids=repr)


def test_the_factor_follows_the_covariance_of_any_gain():
    random = np.random.default_rng(0)
    joint, (phi, gain, g) = np.cov(random.normal(size=(5, 9))), random.normal(size=(3, 4))
    factor, variances, step = np.zeros((4, 4)), np.zeros(4), np.eye(4, 5)
    step += np.outer(gain, [*-phi, 1])
    factorise(joint[:4, :4], factor)
    apply_gain(factor, phi, gain, joint[4, 4], joint[4, :4].copy(), np.zeros(4))
    read_diagonal(factor, variances)
    assert_allclose(variances, np.diag(step @ joint @ step.T))
    assert_allclose(variance_along(factor, g, np.zeros(4)), g @ step @ joint @ step.T @ g)


def test_the_lattice_agrees_with_burgs_batch_method():
    noise = lfilter([1], [1, -1.2, 0.5, 0.1], np.random.default_rng(0).normal(size=3000))
    lattice, (a, variance) = new_lattice(3), burg(noise, 3, demean=False)
    for latest in np.lib.stride_tricks.sliding_window_view(noise, 4):
        unexplained = update_lattice(lattice, latest[::-1].copy(), 1.0, 1.0, 1.0, 0.0)
    assert_allclose(lattice.a, a, atol=0.01)
    assert unexplained * np.mean(noise**2) == pytest.approx(variance, rel=0.02)


@pytest.mark.parametrize("noise", ["White", "AR(0.95)", "Uneven", "Student t(3)"])
@pytest.mark.parametrize("block", [bi.RLS(0.98), bi.RLS(window=100)], ids=repr)
def test_a_tracking_estimate_is_covered_under_any_noise(block, noise):
    most = 98 if noise == "AR(0.95)" else 97
    assert 93 < coverage(online_scores(block, regression(noise, 10_000), 8, start=1000)) < most


@pytest.mark.parametrize(("pole", "lam"), [(0, 1), (0, 0.98), (0.8, 1), (0.95, 1), (0.95, 0.995)])
def test_it_is_the_exact_figure_for_the_regressors_that_were_seen(pole, lam):
    weighted = X.T * lam ** np.arange(len(X))[::-1]
    gains = np.linalg.solve(weighted @ X, weighted)
    exact = np.sqrt(np.diag(gains @ toeplitz(pole ** np.arange(len(X))) @ gains.T))
    noises = autoregression(np.random.default_rng(1), pole, (len(X), 30))
    found = run(bi.RLS(lam), regressors=X, y=noises).final("stderr").reshape(-1, 3)
    assert_allclose(np.median(found, axis=0), exact, rtol=0.1)


@pytest.mark.parametrize("noise", ["AR(0.8)", "Uneven"])
def test_output_error_is_covered_with_an_offset_and_gaps(noise):
    block = bi.RecursiveOE(2, 2, intercept=True, forgetting=0.99)
    experiment = bars.output_error(noise, 10_000, offset=40, missing=0.05)
    assert 92 < coverage(online_scores(block, experiment, 10, start=2000)) < 97


def test_slow_noise_in_a_start_up_does_not_inflate_the_errors_of_a_fast_plant():
    scores = online_scores(bi.RecursiveOE(2, 2), bars.output_error("AR(0.95)", 1000), 40)
    assert 0.7 < scores.std() < 1.2


@pytest.mark.parametrize(("noise", "factor"), [("White", 0.01), ("White", 100), ("AR(0.8)", 1)])
def test_a_wrong_measurement_noise_does_not_matter(noise, factor):
    block, experiment = bi.RKF(1e-6, 0.01 * factor), regression(noise, 20_000, walk=1e-3)
    assert 93 < coverage(online_scores(block, experiment, 20, start=1000)) < 97


def test_many_drifting_parameters_take_turns():
    random = np.random.default_rng(0)
    X, steps = random.normal(size=(2, 6000, 10))
    y = (X * np.cumsum(0.003 * steps, axis=0)).sum(axis=1) + 0.1 * random.normal(size=6000)
    result = run(bi.RKF(0.003**2, 0.01), regressors=X, y=y)
    stated = np.sqrt(0.01 * np.diag(result.final("covariance")))
    assert_allclose(result["stderr"][1000:].mean(axis=0), stated.mean(), rtol=0.1)


@pytest.mark.parametrize("change", [{"walk": 1e-3}, {"walk": 1e-2}, {"sine": 0.1}], ids=str)
def test_it_takes_in_the_lag_behind_a_drift(change):
    scores = online_scores(bi.RLS(0.99), regression("White", 4000, **change), 30, start=2000)
    assert coverage(scores) > 90


@pytest.mark.parametrize(("at", "jitter"), [(10, 0), (1000, 0), (1000, 1e-7)])
def test_one_step_after_a_steady_start(at, jitter):
    """With the jitter, the step lowers a variance by a factor of 1e11 in one row."""
    data, _ = bars.step_test("White", at, jitter)(np.random.default_rng(0))
    gains, noises = np.linalg.pinv(data["regressors"]), (2000, 30)
    exact = np.sqrt(np.diag(gains @ toeplitz(0.8 ** np.arange(2000)) @ gains.T))
    y = 300 + autoregression(np.random.default_rng(1), 0.8, noises)
    found = run(bi.RLS(), regressors=data["regressors"], y=y).final("stderr").reshape(-1, 2)
    assert_allclose(np.median(found, axis=0), exact, rtol=0.15)


def test_a_coarse_sensor_that_is_still_until_the_step():
    u = 1.0 * (np.arange(1600) >= 1000)
    y = np.round(20 + lfilter([0, 0.6], [1, -0.98], u))
    result = run(bi.RecursiveARX(1, 1, intercept=True), u=u, y=y)
    noise = np.mean(result["normalized_error"] ** 2)
    assert (result.final("stderr") ** 2 > noise * np.diag(result.final("covariance")) / 4).all()


@every_law
def test_noise_free_data_give_no_nan(block):
    for y in X @ THETA, 0 * Y:
        stderr = run(block, regressors=X, y=y)["stderr"]
        assert (stderr >= 0).all()
        assert (stderr[-1] < 0.02).all()


def test_units_and_offsets_cancel():
    plain, units = run(bi.RLS(), **DATA).final("stderr"), np.array([1e-9, 1e9, 3])
    scaled = run(bi.RLS(), regressors=X * units, y=1e-20 * Y).final("stderr")
    assert_allclose(1e20 * scaled * units, plain, rtol=1e-9)
    shifted = run(bi.RLS(), regressors=X + np.array([1e7, 1e7, 0]), y=Y + 5e6).final("stderr")
    assert_allclose(shifted[:2], plain[:2], rtol=1e-5)


@pytest.mark.parametrize("prior", [1e4, 1e30])
def test_a_vague_prior_changes_nothing(prior):
    vague = run(bi.RLS(initial_covariance=prior), **DATA)
    assert_allclose(vague.final("stderr"), run(bi.RLS(), **DATA).final("stderr"), rtol=0.03)


@every_law
def test_after_a_reset_it_is_that_of_a_new_estimator(block):
    result = run(block.replace(reset_on="rising"), **DATA, reset=np.arange(2000) == 701)
    assert_array_equal(result["stderr"][701:], run(block, regressors=X[701:], y=Y[701:])["stderr"])


def test_gaps_disabled_spells_and_outliers_are_left_out():
    ticks = np.arange(2000)
    y = np.where(ticks % 11 == 0, np.nan, Y) + 1e3 * (ticks == 1500)
    block = bi.RLS(0.99, with_enable=True, outlier_threshold=20)
    result = run(block, regressors=X, y=y, enable=ticks // 100 != 5)
    kept = (ticks % 11 != 0) & (ticks // 100 != 5) & (ticks != 1500)
    expected = run(bi.RLS(0.99), regressors=X[kept], y=y[kept])["stderr"]
    assert_array_equal(result["stderr"][kept], expected)


def test_the_kalman_filters_variance_grows_through_a_gap():
    stderr = run(LAWS[-1], regressors=X, y=np.where(np.arange(2000) < 1000, Y, np.nan))["stderr"]
    assert_allclose(stderr[-1] ** 2 - stderr[999] ** 2, 1000 * 1e-6)


@pytest.mark.parametrize("block", LAWS[1:], ids=repr)
@pytest.mark.parametrize("upset", ["jump", "spike"])
def test_it_comes_back_down_after_an_upset(block, upset):
    data, _ = regression("White", 5000)(np.random.default_rng(0))
    change = (
        100.0 * (np.arange(5000) >= 2000) if upset == "jump" else 1e5 * np.eye(1, 5000, 2000)[0]
    )
    stderr = run(block, regressors=data["regressors"], y=data["y"] + change)["stderr"]
    assert stderr[2050, 2] > 100 * stderr[1999, 2]
    assert_allclose(stderr[4500:].mean(axis=0), stderr[1000:2000].mean(axis=0), rtol=0.3)


def test_while_it_is_held_it_is_at_least_the_figure_for_white_noise():
    random = np.random.default_rng(0)
    u = np.r_[random.normal(size=2000), np.full(200_000, 0.7), random.normal(size=500)]
    y = lfilter(B, A, u) + lfilter([1], A, 0.1 * random.normal(size=len(u)))
    stderr = run(bi.RecursiveARX(2, 2, forgetting=0.98), u=u, y=y)["stderr"]
    assert (stderr[3000:202_000, 2:] > 10 * stderr[1999, 2:]).all()
    assert_allclose(stderr[-1], stderr[1999], rtol=0.5)


def test_a_start_up_may_raise_it_and_the_recursion_goes_on_from_there():
    """The first run stands for a start-up that fills the factor by itself."""
    live = bi.Simulation(bi.RLS())
    live.advance({"regressors": X, "y": X @ THETA + np.random.default_rng(0).normal(size=2000)})
    state = live._run.state()
    state["RLS.estimation_error[0].sample_count"][:] = 0
    state["RLS.stderr_inflation.largest"][:] = 9
    noise = np.random.default_rng(1).normal(size=100)
    result = live.advance({"regressors": X[:100], "y": X[:100] @ THETA + noise})
    white = np.sqrt(np.diag(result.final("covariance")))
    assert_allclose(result["stderr"][[0, -1]] / white, 3, rtol=0.1)


def test_on_a_measured_log_it_is_within_a_factor_of_two_of_newey_and_wests(measured):
    data = bars.emps(measured)
    ratios = run(bi.RLS(), **data).final("stderr") / bars.newey_west(**data, lags=500)
    assert (abs(np.log2(ratios)) < 1).all()
