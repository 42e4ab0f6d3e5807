import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import blockident as bi
from tests.support import least_squares, refused, textbook

RANDOM = np.random.default_rng(2)
X = RANDOM.normal(size=(300, 4))
Y = X @ [1, -0.5, 0.25, 2] + 0.1 * RANDOM.normal(size=300)


def fit(block, X, y):
    return bi.simulate(block, inputs={"regressors": X, "y": y}, record=block.outputs)


def test_every_output_belongs_to_one_sample():
    r = fit(bi.RLS(initial_covariance=1), [1], [2])
    outputs = ["prediction", "error", "parameters", "covariance", "normalized_error"]
    assert [r[name].item() for name in outputs] == pytest.approx([0, 2, 1, 0.5, 2**0.5])


def test_the_first_rows_count():
    assert fit(bi.RLS(), [1, 1, 1], [1, 2, 6]).final("parameters") == pytest.approx(3)
    with_prior = fit(bi.RLS(initial_covariance=1e4), [1, 1, 1], [1, 2, 6])
    assert with_prior.final("parameters") == pytest.approx(2.9999)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_rank_deficient_first_rows(order):
    H = np.array([[1, 1], [1, 1], [1, 1], [1, 2], [1, 3]])
    r = fit(bi.RLS(), H[:, order], H @ [1, 2])
    assert_allclose(r.final("parameters"), np.array([1, 2])[order])
    assert r["valid"].tolist() == [False, False, False, True, True]


def test_zero_data_do_not_overflow():
    h = np.repeat([0, 1], [8000, 50])
    r = fit(bi.RLS(0.9), h, 2 * h)
    assert np.isfinite(r["parameters"]).all()
    assert r.final("parameters") == pytest.approx(2)


def test_start_up_shows_the_initial_parameters_and_no_certainty():
    r = fit(bi.RLS(initial_parameters=7), X, Y)
    assert (r["parameters"][:4] == 7).all()
    assert r["valid"].tolist() == [False] * 4 + [True] * 296
    assert_array_equal(r["covariance"][3], np.diag([np.inf] * 4))
    assert np.isinf(r["stderr"][:4]).all()
    assert_allclose(r["prediction"][1:], (X[1:] * r["parameters"][:-1]).sum(axis=1))
    assert_array_equal(r["error"], Y - r["prediction"])


def test_an_undetermined_parameter_keeps_its_initial_value():
    dependent = np.column_stack([X[:, 0], 2 * X[:, 0], X[:, 1]])
    r = fit(bi.RLS(initial_parameters=[0, 5, 0]), dependent, Y)
    reduced = sm.OLS(Y - 5 * dependent[:, 1], X[:, :2]).fit()
    assert_allclose(r.final("parameters"), np.insert(reduced.params, 1, 5))
    assert_allclose(r.final("stderr"), np.insert(reduced.bse, 1, np.inf), rtol=0.2)
    assert not r["valid"].any()


def test_equals_ordinary_least_squares():
    r, ols = fit(bi.RLS(), X, Y), sm.OLS(Y, X).fit()
    assert_allclose(r.final("parameters"), ols.params, rtol=1e-13)
    assert_allclose(r["stderr"][29], sm.OLS(Y[:30], X[:30]).fit().bse, rtol=1e-12)
    assert_allclose(r.final("stderr"), ols.bse, rtol=0.2)
    assert_allclose(r.final("covariance"), ols.normalized_cov_params, rtol=1e-11)
    recursive_residuals = sm.RecursiveLS(Y, X).fit().resid_recursive
    assert_allclose(r["normalized_error"][4:], recursive_residuals[4:], atol=1e-9)


@given(st.integers(1, 12), st.floats(0.95, 1), st.integers(0, 2**32))
def test_equals_weighted_least_squares_in_any_units_and_with_gaps(n, lam, seed):
    random = np.random.default_rng(seed)
    X, y, units = (
        random.normal(size=(80, n)),
        random.normal(size=80),
        10 ** random.uniform(-9, 9, n),
    )
    whole = random.random(80) > 0.2
    weights = np.sqrt(lam ** np.arange(whole.sum())[::-1])
    expected = least_squares(X[whole] * weights[:, None], y[whole] * weights)
    r = fit(bi.RLS(lam), X * units, np.where(whole, y, np.nan))
    assert_allclose(r.final("parameters") * units, expected, atol=1e-11)
    assert_array_equal(np.isnan(r["error"]), ~whole)


@pytest.mark.parametrize("lam", [1, 0.98])
@pytest.mark.parametrize("P0", [0.01 * np.eye(4), np.eye(4) + 0.5, 1e4 * np.eye(4)])
def test_a_prior_gives_the_textbook_recursion(lam, P0):
    r = fit(bi.RLS(lam, [1, 2, 3, 4], P0), X, Y)
    thetas, Ps = textbook(X, Y, P0, theta=np.array([1, 2, 3, 4]), lam=lam)
    assert_allclose(r["parameters"], thetas, atol=1e-10)
    assert_allclose(r.final("covariance"), Ps[-1], atol=1e-12)


@pytest.mark.parametrize("Q", [np.diag([1e-3, 0, 1e-5, 0]), 1e-4 * np.ones((4, 4)), np.cov(X.T)])
def test_rkf_is_the_kalman_filter(Q):
    r = fit(bi.RKF(Q, 0.01, initial_covariance=2), X, Y)
    thetas, Ps = textbook(X, Y, 2 * np.eye(4), Q=Q, R=0.01)
    assert_allclose(r["parameters"], thetas, atol=1e-11)
    assert_allclose(0.01 * r["covariance"], Ps, atol=1e-11)
    stated = np.sqrt(np.diagonal(Ps, axis1=1, axis2=2))
    assert_allclose(r["stderr"][:13], stated[:13], atol=1e-9)  # until R can be checked
    assert_allclose(r.final("stderr"), stated[-1], rtol=0.25)


@pytest.mark.parametrize("prior", [None, 1e4])
def test_rkf_without_drift_is_rls(prior):
    rls = fit(bi.RLS(initial_covariance=prior), X, Y)
    rkf = fit(bi.RKF(0, 0.01, initial_covariance=prior and 0.01 * prior), X, Y)
    for name in ["parameters", "error", "normalized_error", "covariance"]:
        assert_allclose(rkf[name], rls[name], rtol=1e-11, atol=1e-13)


def test_rkf_skips_a_missing_sample_and_goes_on_drifting():
    r = fit(bi.RKF(0, 1, initial_covariance=1), [1, 1, 1], [2, np.nan, 4])
    assert_allclose(r["parameters"].ravel(), [1, 1, 2])
    assert_allclose(fit(bi.RKF(1, 1, initial_covariance=1), [1], [np.nan])["covariance"], 2)


def test_intervals_cover_95_percent():
    random, runs, steps, lam = np.random.default_rng(3), 2000, 300, 0.98
    h = random.normal(size=(steps, runs))
    y = 2 * h + 0.5 * random.normal(size=h.shape)
    inputs = {"regressors": h, "y": y}  # every run is one output, which sees its own column
    r = bi.simulate(bi.RLS(lam, mask=np.eye(runs)), inputs=inputs, record="stderr")
    weights = lam ** np.arange(steps)
    t = stats.t.ppf(0.975, weights.sum() ** 2 / (weights**2).sum() - 1)
    assert 0.935 < np.mean(abs(r.final("parameters") - 2) < t * r.final("stderr")) < 0.965


def test_outputs_are_estimated_apart():
    second = np.where(np.arange(300) % 7, Y[::-1], np.nan)
    r = fit(bi.RLS(0.99, mask=[[1, 1, 1, 1], [0, 1, 0, 1]]), X, np.column_stack([Y, second]))
    assert_array_equal(r["parameters"][:, :4], fit(bi.RLS(0.99), X, Y)["parameters"])
    assert_array_equal(r["parameters"][:, 4:], fit(bi.RLS(0.99), X[:, 1::2], second)["parameters"])
    assert r.labels("parameters")[3:] == ["theta4[y1]", "theta2[y2]", "theta4[y2]"]


@pytest.mark.parametrize("wrap", [list, np.vstack, pd.Series, pd.DataFrame])
def test_the_container_of_a_signal_does_not_matter(wrap):
    plain = fit(bi.RLS(), X[:, 0], Y)["parameters"]
    assert_array_equal(fit(bi.RLS(), wrap(X[:, 0]), wrap(Y))["parameters"], plain)


def test_columns_name_the_parameters():
    assert fit(bi.RLS(), pd.DataFrame(X, columns=[*"pqrs"]), Y).labels("stderr") == [*"pqrs"]


def test_sizes_that_do_not_fit_are_refused():
    with refused("RLS.initial_parameters", "(3,)", "4 parameters"):
        fit(bi.RLS(initial_parameters=[1, 2, 3]), X, Y)
    with refused("RKF.process_noise", "(2, 2)", "4 parameters"):
        fit(bi.RKF(np.eye(2), 1), X, Y)
    with refused("RLS", "2,000 parameters", "2,001"):
        fit(bi.RLS(), np.ones((2, 2001)), [1, 2])
