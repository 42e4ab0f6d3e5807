"""The standard errors of fits. `python -m benchmarks error_bars` has many more seeds."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz
from scipy.signal import lfilter

import blockident as bi
from tests import error_bars as bars
from tests.support import lagged

U = bars.autoregression(np.random.default_rng(0), 0.9, 2000)


def exact_stderr(gradients, pole, rows=slice(None)):
    gains, covariance = np.linalg.pinv(gradients[rows]), toeplitz(pole ** np.arange(len(gradients)))
    return np.sqrt(np.diag(gains @ covariance[rows][:, rows] @ gains.T))


@pytest.mark.parametrize("pole", [0, 0.8, 0.95])
@pytest.mark.parametrize(("steps", "missing"), [(2000, 0), (2000, 0.1), (300, 0)])
def test_a_fir_model_gets_the_exact_figure(pole, steps, missing):
    random, u = np.random.default_rng(1), U[:steps]
    rows = (random.random(steps) >= missing) & (np.arange(steps) >= 2)
    noises = np.where(rows, bars.autoregression(random, pole, (steps, 15)).T, np.nan)
    found = [bi.fit(u, 300 + y, na=0, nb=2, nk=1).stderr for y in noises]
    exact = exact_stderr(np.c_[lagged(u, [1, 2]), np.ones(steps)], pole, rows)
    assert_allclose(np.median(found, axis=0), exact, rtol=0.12 if steps > 300 else 0.3)


def test_output_error_on_steps_into_a_slow_plant():
    u, F = np.repeat([0, 1, -0.5, 0.5], [100, 600, 700, 600]), [1, -0.99]
    w = lfilter([0, 0.02], F, u)
    noises = 0.05 * bars.autoregression(np.random.default_rng(0), 0.9, (2000, 9)).T
    found = [bi.fit(u + 40, w + 300 + n, "oe", nb=1, nf=1, nk=1).stderr[:2] for n in noises]
    by_b_and_f = lfilter([0, 1], F, np.c_[u, -w], axis=0)
    exact = exact_stderr(np.c_[by_b_and_f, np.ones(2000), 0.99 ** np.arange(2000)], 0.9)
    assert_allclose(np.median(found, axis=0), 0.05 * exact[:2], rtol=0.15)


def test_uneven_noise_gives_whites_figure():
    X = np.c_[lagged(U, [1]), np.ones(2000)]
    y = X[:, 0] + X[:, 0] ** 2 * np.random.default_rng(1).normal(size=2000)
    expected = sm.OLS(y[1:], X[1:]).fit(cov_type="HC1").bse
    assert_allclose(bi.fit(U, y, na=0, nb=1, nk=1).stderr, expected, rtol=0.15)


def test_units_and_offsets_cancel_and_exact_data_give_no_nan():
    data, _ = bars.output_error("AR(0.8)")(np.random.default_rng(0))
    orders = {"nb": 2, "nf": 2, "nk": 1}
    plain = bi.fit(**data, model="oe", **orders).stderr
    other = bi.fit(1e6 * (data["u"] + 1e3), 1e-6 * (data["y"] + 1e4), "oe", **orders).stderr
    assert_allclose(other[:4] * [1e12, 1e12, 1, 1], plain[:4], rtol=0.02)
    assert (bi.fit(U, lfilter(bars.B, bars.F, U), "oe", **orders).stderr < 1e-6).all()


@pytest.mark.parametrize("forgetting", [1, 0.99])
def test_identify_states_the_noise_and_the_errors_of_its_online_pass(forgetting):
    data, _ = bars.equation_error("Uneven")(np.random.default_rng(0))
    orders = {"na": 2, "nb": 2, "nk": 1}
    found = bi.identify(pd.DataFrame(data), "u", "y", split=1, forgetting=forgetting, **orders)
    whole, online = bi.fit(**data, **orders), found.result.final("est.stderr")
    assert_allclose(found.fit.stderr, whole.stderr if forgetting == 1 else online, rtol=1e-6)
    tolerance = 1e-9 if forgetting == 1 else 0.4
    assert found.fit.noise_variance == pytest.approx(whole.noise_variance, rel=tolerance)
