"""Sources, noise, arithmetic, routing and delays against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import blockident as bi
from tests.support import refused, run

X = np.random.default_rng(0).normal(size=(20, 3))


def test_time_sources():
    t = 0.1 * np.arange(50)
    ramp = bi.simulate(bi.Ramp(2, start=1, initial=3), 50, dt=0.1)
    assert_allclose(ramp["y"], 3 + 2 * np.maximum(t - 1, 0))
    sine = bi.simulate(bi.Sine(0.7, amplitude=2, phase=1, offset=5), 50, dt=0.1)
    assert_allclose(sine["y"], 5 + 2 * np.sin(2 * np.pi * 0.7 * t + 1))
    assert run(bi.Constant([1, 2]), 2)["y"].tolist() == [[1, 2], [1, 2]]


def test_a_step_is_not_late_through_rounding():
    assert 3 * 0.3 < 0.9
    assert bi.simulate(bi.Step(0.9), 5, dt=0.3)["y"].tolist() == [0, 0, 0, 1, 1]


def test_stored_data_set_the_length_of_a_run():
    assert_array_equal(run(bi.FromArray(X))["y"], X)
    with refused("FromArray", "end after 20 samples", "21"):
        run(bi.FromArray(X), 21)


@pytest.mark.parametrize(
    ("distribution", "law"),
    [("gaussian", stats.norm(1, 2)), ("uniform", stats.uniform(1 - 12**0.5, 2 * 12**0.5))],
)
def test_noise_has_its_distribution_and_is_white(distribution, law):
    y = run(bi.WhiteNoise(2, mean=1, distribution=distribution), 100_000)["y"]
    assert stats.kstest(y, law.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.015


@pytest.mark.parametrize("covariance", [[[4, -1], [-1, 1]], [[1, 2], [2, 4]], [4, 0]])
def test_noise_has_its_covariance(covariance):
    y = run(bi.WhiteNoise(covariance=covariance), 200_000)["y"]
    expected = covariance if np.ndim(covariance) == 2 else np.diag(covariance)
    assert_allclose(np.cov(y.T), expected, atol=0.06)


def test_noise_depends_on_the_seed_and_the_stream_alone():
    d = bi.Diagram()
    d.add("a", bi.WhiteNoise())
    alone = bi.simulate(d, 10)["a"]
    d.add("b", bi.WhiteNoise())
    d.add("twin", bi.WhiteNoise(stream="a"))
    result = bi.simulate(d, 10)
    assert alone.tolist() == result["a"].tolist() == result["twin"].tolist()
    assert not np.isin(alone, [result["b"], bi.simulate(d, 10, seed=1)["a"]]).any()


def test_arithmetic():
    M = np.array([[1, 2, 3], [4, 5, 6]])
    assert_allclose(run(bi.Gain(M), u=X)["y"], X @ M.T)
    assert_array_equal(run(bi.Gain(M[0]), u=X)["y"], X * M[0])
    assert_array_equal(run(bi.Gain(M[0]), u=X[:, 0])["y"], X[:, :1] * M[0])
    assert_array_equal(run(bi.Sum("-+"), u1=X, u2=X[:, 0])["y"], X[:, :1] - X)
    assert_array_equal(run(bi.Product("*/"), u1=X[:, 1], u2=X)["y"], X[:, 1:2] / X)


def test_a_missing_sample_passes_along_connections_only():
    y = run(bi.Gain([[1, 0], [1, 1]]), u=[[1, np.nan]])["y"]
    assert_array_equal(y, [[1, np.nan]])


def test_routing_keeps_labels():
    d = bi.Diagram()
    log = d.add("log", bi.FromArray(X, labels=["p", "q", "r"]))
    mux = d.add("mux", bi.Mux(), u1=d.add("one", bi.Constant(1)), u2=log)
    d.add("some", bi.Select(["r", 0, -2]), u=mux)
    d.add("twice", bi.Mux(), u1=log, u2=d.add("old", bi.UnitDelay(), u=log))
    result = bi.simulate(d)
    assert_array_equal(result["some"], np.column_stack([X[:, 2], np.ones(20), X[:, 1]]))
    assert result.labels("some") == ["r", "one.y", "q"]
    assert result.labels("twice")[2:4] == ["u1:r", "u2:p"]
    with refused("Select.channels", "3 is out of range", "0 to 2"):
        run(bi.Select(3), u=X)


def test_convert():
    assert run(bi.Convert("boolean"), u=[0, -2, np.nan])["y"].tolist() == [False, True, False]


def test_delays():
    u = [10, 11, 12, 13]
    assert run(bi.UnitDelay(), u=u)["y"].tolist() == [0, 10, 11, 12]
    assert run(bi.Delay(2, initial=7), u=u)["y"].tolist() == [7, 7, 10, 11]
    assert run(bi.Delay(0), u=u)["y"].tolist() == u
    assert run(bi.TappedDelay(2), u=u)["y"].tolist() == [[0, 0], [10, 0], [11, 10], [12, 11]]
    current = run(bi.TappedDelay(2, include_current=True, initial=None), u=u[:2])
    assert_array_equal(current["y"], [[10, np.nan], [11, 10]])
    assert current.labels("y") == ["u(k)", "u(k-1)"]
    assert_array_equal(run(bi.Delay(7), u=X)["y"][7:], X[:-7])
