"""Bounds on the parameters, against SciPy's constrained least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

import blockident as bi
from tests.support import lagged, plant_output, refused, run

LOWER, UPPER = np.array([0, -np.inf, -0.2, 0.1, -1]), np.array([0.5, 0.3, np.inf, 0.6, 0])


def correlated(seed, steps=60):
    random = np.random.default_rng(seed)
    X = random.normal(size=(steps, 5)) @ random.normal(size=(5, 5)) + random.normal(size=5)
    return X, X @ random.normal(size=5) + random.normal(size=steps)


def constrained(X, y, lower=LOWER, upper=UPPER):
    return lsq_linear(X, y, (lower, upper), method="bvls", tol=1e-14, max_iter=100).x


@pytest.mark.parametrize("options", [{}, {"forgetting": 0.9}, {"window": 20}])
def test_each_estimate_is_the_constrained_least_squares_one(options):
    block = bi.RLS(lower=LOWER, upper=UPPER, **options)
    for seed in range(10):
        X, y = correlated(seed)
        result = run(block, regressors=X, y=y)
        for k in range(6, len(y), 6):
            ages = np.arange(k, -1, -1)
            roots = options.get("forgetting", 1) ** (ages / 2) * (ages < options.get("window", 99))
            best = constrained(X[: k + 1] * roots[:, None], y[: k + 1] * roots)
            assert_allclose(result["parameters"][k], best, atol=1e-9)
        assert_allclose(result["prediction"][1:], (X[1:] * result["parameters"][:-1]).sum(axis=1))
        assert ((result["parameters"] >= LOWER) & (result["parameters"] <= UPPER)).all()


@pytest.mark.parametrize(
    "block", [bi.RKF(1e-3, 1), bi.RKF(0, 1, 0, 2), bi.RLS([1, 0.9, 1, 0.95, 1])], ids=str
)
def test_other_laws_give_the_most_likely_estimate_within_the_bounds(block):
    X, y = correlated(1, 200)
    y[150] = np.nan
    free, bounded = (
        bi.simulate(b, inputs={"regressors": X, "y": y}, record=["parameters", "covariance"])
        for b in (block, block.replace(lower=LOWER, upper=UPPER))
    )
    for k in range(10, 200, 10):
        root = np.linalg.cholesky(np.linalg.inv(free["covariance"][k])).T
        best = constrained(root, root @ free["parameters"][k])
        assert_allclose(bounded["parameters"][k], best, atol=1e-7)


@pytest.mark.parametrize("block", [bi.RLS("auto"), bi.RKF()], ids=str)
def test_the_laws_that_tune_themselves_keep_to_bounds_and_leave_them_again(block):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 1)) + 0.5 * random.normal(size=(2000, 2))
    y = X[:, 0] * np.repeat([-1, 1], 1000) + X[:, 1] + 0.1 * random.normal(size=2000)
    theta = run(block.replace(lower=0), regressors=X, y=y)["parameters"]
    assert_allclose(theta[999], constrained(X[:1000], y[:1000], 0, np.inf), atol=0.02)
    assert_allclose(theta[-1], run(block, regressors=X, y=y).final("parameters"), rtol=1e-9)


def test_units_do_not_matter():
    (X, y), units = correlated(2), np.array([1e-9, 1, 1e7, 1e3, 1e-4])
    plain = run(bi.RLS(lower=LOWER, upper=UPPER), regressors=X, y=y)["parameters"]
    scaled = run(bi.RLS(lower=LOWER / units, upper=UPPER / units), regressors=X * units, y=y)
    assert_allclose(scaled["parameters"] * units, plain, atol=1e-9)


def test_a_parameter_that_the_data_leave_open_takes_up_what_a_bound_refuses():
    x = np.random.default_rng(0).normal(size=50)
    result = run(bi.RLS(upper=[1, None]), regressors=np.column_stack([x, x]), y=5 * x)
    assert_allclose(result.final("parameters"), [1, 4])
    assert not result.final("valid")


def test_equal_bounds_fix_a_parameter_of_an_arx_model():
    u, e = np.random.default_rng(0).normal(size=(2, 300))
    y, fixed = plant_output(u, e), [None, None, 1, None]
    X = np.column_stack([-lagged(y, [1, 2]), lagged(u, [2])])
    best = np.linalg.lstsq(X[2:], y[2:] - u[1:-1])[0]
    theta = run(bi.RecursiveARX(2, 2, lower=fixed, upper=fixed), u=u, y=y).final("parameters")
    assert_allclose(theta, np.insert(best, 2, 1))


@pytest.mark.parametrize("block", [bi.RLS(0.99), bi.RKF(1e-3, 1)], ids=str)
def test_bounds_can_be_set_and_lifted_during_a_run(block):
    (X, y), bounds = correlated(3, 300), {"lower": LOWER, "upper": UPPER}
    live, parts = bi.Simulation(block), []
    for first, change in [(0, bounds), (100, dict.fromkeys(bounds)), (200, {})]:
        rows = slice(first, first + 100)
        parts.append(live.advance({"regressors": X[rows], "y": y[rows]})["parameters"])
        live.set(type(block).__name__, **change)
    always = run(block.replace(**bounds), regressors=X, y=y)["parameters"]
    assert_allclose(parts[1], always[100:200], atol=1e-8)
    assert_allclose(parts[2], run(block, regressors=X, y=y)["parameters"][200:], atol=1e-8)


def test_bounds_that_are_never_reached_change_nothing():
    X, y = correlated(4)
    wide = run(bi.RLS(0.95, lower=-1e3, upper=1e3), regressors=X, y=y)
    assert_array_equal(wide["parameters"], run(bi.RLS(0.95), regressors=X, y=y)["parameters"])


@pytest.mark.parametrize(
    ("build", "phrases"),
    [
        (lambda: bi.RLS(lower=[0, 2], upper=1), ["RLS.lower", "above upper"]),
        (lambda: bi.RLS(lower=np.inf), ["RLS.lower", "below infinity"]),
        (lambda: bi.RLS(upper=1, method="gradient"), ["RLS.upper", "least squares"]),
        (lambda: bi.RecursiveOE(1, 1, lower=0), ["lower"]),
        (lambda: run(bi.RLS(lower=[0, 0]), regressors=[1], y=[1]), ["lower", "1 parameter"]),
    ],
)
def test_bounds_that_cannot_be_kept_are_refused(build, phrases):
    with refused(*phrases):
        build()
