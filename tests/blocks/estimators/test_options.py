"""Enable, reset, wired initial values, the methods, the window and outlier rejection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import blockident as bi
from tests.blocks.estimators.test_factor import (
    AFTER,
    BEFORE,
    digits,
    exact,
    faulty,
    misses,
    recovery,
)
from tests.support import THETA, lagged, least_squares, plant_output, refused, run, textbook

RANDOM = np.random.default_rng(7)
U, E = RANDOM.normal(size=(2, 900))
Y = plant_output(U, 0.1 * E)
X = np.hstack([-lagged(Y, [1, 2]), lagged(U, [1, 2])])
K = np.arange(900)

ESTIMATORS = [
    bi.RLS(0.99),
    bi.RKF(1e-5, 0.01),
    bi.RecursiveARX(2, 2, window=50),
    bi.RecursiveARX(2, 2, method="normalized_gradient", gain=0.5),
    bi.RecursiveARMAX(2, 2, 0),
    bi.RecursiveOE(2, 2),
    bi.MIESG(2, 2, 0, 0),
    bi.RecursiveCARARMA(2, 2, 0, 0),
    bi.IML(2, 2, 0, 1),
]
EACH = pytest.mark.parametrize("block", ESTIMATORS, ids=lambda block: type(block).__name__)


def estimate(block, **controls):
    data = {"regressors": X, "u": U, "y": Y} | controls
    return bi.simulate(
        block, inputs={port: data[port] for port in block.inputs}, record=block.outputs
    )


@EACH
def test_while_disabled_the_estimate_is_held_and_the_error_goes_on(block):
    result = estimate(block.replace(with_enable=True), enable=(K < 500) | (K >= 600))
    assert_array_equal(result["parameters"][:500], estimate(block)["parameters"][:500])
    assert (result["parameters"][500:600] == result["parameters"][499]).all()
    assert (result["parameters"][600] != result["parameters"][499]).any()
    assert 0 < result["error"][500:600].std() < 0.7
    assert result["samples"][599] == result["samples"][499]


@EACH
def test_a_reset_forgets_all_but_the_lags_and_then_takes_its_own_sample(block):
    resetting = block.replace(reset_on="rising", with_enable=True)
    after_use = estimate(resetting, reset=K >= 400, enable=K >= 0)
    from_new = estimate(resetting, reset=0 * K, enable=K >= 400)
    assert after_use["samples"][400] == 1
    exactly = not isinstance(block, bi.RecursiveOE | bi.MIESG)  # whose past holds the old estimate
    assert abs(after_use["parameters"][400]).max() < 0.5 + abs(from_new["parameters"][400]).max()
    settled = slice(400 if exactly else -1, None)
    tolerance = 1e-12 if exactly else 0.05
    assert_allclose(
        after_use["parameters"][settled], from_new["parameters"][settled], atol=tolerance
    )


@EACH
def test_wired_initial_values_are_read_at_the_start_and_at_each_reset(block):
    n = estimate(block).signal("parameters").size
    theta0 = np.where(K < 300, 0.1, 0.2)[:, None] * np.ones(n)
    wired = block.replace(initial_parameters="wired", reset_on="level_hold", with_enable=True)
    result = estimate(wired, theta0=theta0, reset=K == 400, enable=0 * K)
    given = estimate(block.replace(initial_parameters=0.2, with_enable=True), enable=0 * K)
    assert (result["parameters"][:400, 0] == 0.1).all()
    assert_array_equal(result["parameters"][400:], given["parameters"][400:])


@pytest.mark.parametrize("block", [bi.RLS(), *ESTIMATORS[4:6], *ESTIMATORS[7:]])
@pytest.mark.parametrize("form", [float, np.ones, np.eye])
def test_a_wired_covariance_equals_a_given_one(block, form):
    n = estimate(block).signal("parameters").size
    P0 = form(1 if form is float else n)
    start = block.replace(initial_parameters=0.1)
    wired = estimate(start.replace(initial_covariance="wired"), P0=[P0] * 900)
    assert_array_equal(
        wired["parameters"], estimate(start.replace(initial_covariance=1))["parameters"]
    )
    assert wired["valid"][[0, -1]].all()
    assert wired["error"][-200:].std() < 0.5
    with refused("sample 0", "positive definite", error=bi.RunError):
        estimate(start.replace(initial_covariance="wired"), P0=[-P0] * 900)


@pytest.mark.parametrize(
    ("trigger", "expected"),
    [
        ("rising", [0, 5, 7]),
        ("falling", [2, 4, 6]),
        ("either", [0, 2, 4, 5, 6, 7]),
        ("level", [0, 1, 2, 4, 5, 6, 7, 8]),
        ("level_hold", [0, 1, 4, 6, 7, 8]),
    ],
)
def test_the_five_triggers(trigger, expected):
    reset, ticks = [1, 2, 0, 0, -1, 0, -1, 1, np.nan], np.arange(9.0)
    block = bi.RLS(initial_parameters="wired", reset_on=trigger)
    read_at = run(block, regressors=0 * ticks, y=ticks, reset=reset, theta0=ticks)["parameters"]
    assert np.unique(read_at).tolist() == sorted({0, *expected})


@pytest.mark.parametrize("P0", [0.01, 1, 1e4])
def test_the_textbook_recursions_to_twelve_digits(P0):
    Z = np.random.default_rng(0).normal(size=(500, 4))
    y, Q = Z @ BEFORE + 0.01 * E[:500], 1e-6 * np.eye(4)
    precise = Z.astype(np.longdouble), y, np.longdouble(P0) * np.eye(4)  # so the reference is good
    for block, recursion, unit in [
        (bi.RLS(1, 0, P0), {}, 1),
        (bi.RLS(0.98, 0, P0), {"lam": 0.98}, 1),
        (bi.RKF(Q, 0.5, 0, P0), {"Q": Q, "R": 0.5}, 0.5),
    ]:
        result, (thetas, Ps) = run(block, regressors=Z, y=y), textbook(*precise, **recursion)
        assert_allclose(result["parameters"], thetas, rtol=0, atol=1e-12)
        assert_allclose(unit * result.final("covariance"), Ps[-1], rtol=0, atol=1e-12)


def test_the_kalman_filter_stays_exact_as_it_changes_form():
    Z = np.random.default_rng(0).normal(size=(300, 3))
    Z[100] *= 1e9
    Z[200:, 1] += 1e5
    y = Z @ [1, 2, 3] + E[:300]
    result = run(bi.RKF(1e-3, 1), regressors=Z, y=y)
    for k in (99, 101, 199, 300):
        assert digits(result["parameters"][k - 1], exact(Z[:k], y[:k], Q=[1e-3] * 3)) > 9


@pytest.mark.parametrize(("lam", "ratio"), [(1, 1), (0.98, 0.5)])
def test_the_scale_of_the_covariance(lam, ratio):
    h, e = np.random.default_rng(0).normal(size=(2, 400, 2000))
    result = bi.simulate(
        bi.RLS(lam, mask=np.eye(2000)), inputs={"regressors": h, "y": 3 * e}, record=[]
    )
    P = np.diag(result.final("covariance")).mean()
    assert result.final("parameters").var() / (9 * P) == pytest.approx(ratio, rel=0.1)


@pytest.mark.parametrize("normalized", [True, False])
def test_the_gradient_methods(normalized):
    options = (
        {"method": "normalized_gradient", "bias": 0.5} if normalized else {"method": "gradient"}
    )
    result, theta = estimate(bi.RLS(gain=0.004, initial_parameters=1, **options)), np.ones(4)
    for phi, y, found in zip(X, Y, result["parameters"], strict=True):
        theta = theta + 0.004 * phi * (y - phi @ theta) / (phi @ phi + 0.5 if normalized else 1)
        assert_allclose(found, theta, rtol=1e-9)
    assert "covariance" not in result.finals
    with refused("diverged", "gain", error=bi.RunError):
        estimate(bi.RLS(method="gradient"))


@pytest.mark.parametrize("length", [4, 5, 37])
def test_a_window_is_least_squares_on_its_latest_rows(length):
    y = np.where(K % 11 == 3, np.nan, Y)
    result, rows = estimate(bi.RLS(window=length), y=y), K[K % 11 != 3]
    for end in range(length + 2, 200):
        kept = rows[end - length : end]
        theta = least_squares(X[kept], y[kept])
        assert_allclose(result["parameters"][kept[-1]], theta, rtol=1e-6, atol=1e-9)
    P = np.linalg.inv(X[kept].T @ X[kept])
    assert_allclose(result["covariance"][kept[-1]], P, rtol=1e-6)
    noise = np.var(Y - X @ least_squares(X, Y))
    assert_allclose(result["stderr"][kept[-1]], np.sqrt(noise * np.diag(P)), rtol=0.3)


@pytest.mark.parametrize(
    ("case", "tolerance"),
    [("white", 1e-13), ("filtered", 1e-11), ("spike", 1e-13), ("flat", 1e-13)],
)
def test_a_window_keeps_its_digits_for_a_million_samples(case, tolerance):
    u, e = np.random.default_rng(0).normal(size=(2, 1_000_000))
    u = lfilter([1], np.poly([0.99, 0.99]), u) if case == "filtered" else u
    u[1000] = 1e8 if case == "spike" else u[1000]
    u[1000:2000] = 0.7 if case == "flat" else u[1000:2000]
    y = (Z := lagged(u, range(4))) @ BEFORE + 0.01 * e
    inputs = {"regressors": Z, "y": y}
    result = bi.simulate(bi.RLS(window=100), inputs=inputs, record=["parameters", "valid"])
    for k in range(500_000, 1_000_000, 25_013):
        assert digits(
            result["parameters"][k], exact(Z[k - 99 : k + 1], y[k - 99 : k + 1])
        ) > -np.log10(tolerance)
    assert result["valid"][1990] == (case != "flat")


@pytest.mark.parametrize("signal", ["u", "y"])
@pytest.mark.parametrize("where", [0, 20, 37, 1000])
def test_one_spike_does_not_upset_a_screened_estimator_and_a_jump_is_followed(signal, where):
    for seed in range(3):
        Z, y = faulty(np.random.default_rng(seed), signal, where, 1e6)
        result = run(bi.RLS(0.98, outlier_threshold=5), regressors=Z, y=y)
        assert misses(result, BEFORE)[150:5000].max() < 0.02
        assert recovery(misses(result, AFTER)[5000:]) <= 250
        assert (
            result["rejected"][150:5000].sum() <= (where == 1000) * (4 if signal == "u" else 1) + 1
        )


@pytest.mark.parametrize("block", [bi.RecursiveARX(2, 2), *ESTIMATORS[2:6]])
@pytest.mark.parametrize("signal", ["u", "y"])
def test_a_spike_in_the_lags_does_no_harm_either(block, signal):
    spoilt = {"u": U.copy(), "y": Y.copy()}
    spoilt[signal][600] = 1e6
    result = estimate(block.replace(outlier_threshold=5), **spoilt)
    assert_allclose(result["parameters"][700:], estimate(block)["parameters"][700:], atol=0.06)


def test_noise_free_data_can_still_jump_past_the_screen():
    y = np.where(K < 300, X @ THETA, X @ AFTER)
    assert_allclose(estimate(bi.RLS(0.9, outlier_threshold=5), y=y).final("parameters"), AFTER)


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"window": 3}, ["RLS.window", "is 3", "4 parameters"]),
        ({"window": 10**8}, ["RLS.window", "GB"]),
        ({"window": 9, "forgetting": 0.9}, ["window", "forgetting", "Choose one"]),
        ({"window": 9, "initial_covariance": 1}, ["initial_covariance", "window"]),
        ({"method": "normalized_gradient", "gain": 2}, ["RLS.gain", "below 2"]),
        ({"gain": 0.5}, ["RLS.gain", "method="]),
        ({"reset_on": "up"}, ["RLS.reset_on", "'rising'"]),
        ({"initial_covariance": [1, 0, 1, 1]}, ["RLS.initial_covariance", "positive definite"]),
    ],
)
def test_bad_options_are_refused_by_name(options, phrases):
    with refused(*phrases):
        estimate(bi.RLS(**options))
