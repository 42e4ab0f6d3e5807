"""MIESG and RecursiveCARARMA, which estimate the same model."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from blockident.numerics.stability import stable
from tests import transcriptions
from tests.papers import EXAMPLE_1, EXAMPLE_2, EXAMPLE_3, delta, random_polynomial, with_gaps
from tests.support import refused, run

SEEDS = range(200)
TABLE_ROWS = np.array([100, 200, 500, 1000, 2000, 3000]) - 1
BOTH = pytest.mark.parametrize("method", [bi.MIESG, bi.RecursiveCARARMA])


def estimates(method, example, gaps=0.0, seeds=SEEDS, output="parameters", **options):
    """Over the seeds: the parameters at the table's rows, and the last values of one output."""
    block, record = method(**example.orders, **options), sorted({"parameters", output})
    data = (with_gaps(example.data(seed), gaps, seed) for seed in seeds)
    results = [bi.simulate(block, inputs=inputs, record=record) for inputs in data]
    finals = [result.final(output) for result in results]
    return np.array([result["parameters"][TABLE_ROWS] for result in results]), np.array(finals)


def plant_delta(parameters, example):
    return delta(parameters[..., example.plant], example.theta[example.plant])


@pytest.mark.parametrize(
    ("example", "orders"),
    [
        (EXAMPLE_1, (1, 1, 2, 2, 9)),
        (EXAMPLE_2, (1, 1, 1, 1, 9)),
        (EXAMPLE_3, (2, 3, 1, 3, 1)),
        (EXAMPLE_2, (0, 2, 0, 0, 4)),
    ],
)
def test_the_literal_form_is_the_papers_equations(example, orders):
    data = example.data(0, steps=600)
    data["u"] = data["u"][:, :2]
    expected = transcriptions.miesg(data["u"], data["y"], *orders)
    result = run(bi.MIESG(*orders, safeguard=False), **data)
    assert_allclose(result["parameters"], expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        (EXAMPLE_1, [27.1, 19.0, 11.4, 7.87, 5.44, 4.46]),
        (EXAMPLE_2, [23.9, 17.2, 11.3, 8.03, 5.71, 4.80]),
    ],
)
def test_the_literal_form_brackets_the_papers_table(example, printed):
    errors = plant_delta(estimates(bi.MIESG, example, safeguard=False)[0], example)
    low, high = np.percentile(errors, [10, 90], axis=0)
    assert (low < printed).all()
    assert (printed < high).all()


@pytest.mark.parametrize("example", [EXAMPLE_1, EXAMPLE_2])
def test_longer_innovations_help(example):
    literal = functools.partial(estimates, bi.MIESG, example, seeds=range(30), safeguard=False)
    finals = [literal(innovation_length=p)[0][:, -1] for p in (1, 2, 3, 5, 9, 20, 50)]
    assert (np.diff(np.median(plant_delta(np.array(finals), example), axis=1)) < 0).all()


@pytest.mark.parametrize(
    ("method", "options", "gates"),
    [
        (bi.MIESG, {}, (0.28, 0.45)),
        (bi.MIESG, {"forgetting": 0.99}, (0.55, 0.80)),
        (bi.RecursiveCARARMA, {}, (0.15, 0.24)),
    ],
)
def test_accuracy_on_the_papers_examples(method, options, gates):
    for example, gate in zip([EXAMPLE_1, EXAMPLE_2], gates, strict=True):
        errors = plant_delta(
            estimates(method, example, seeds=range(100), **options)[0][:, -1], example
        )
        assert np.median(errors) <= gate
        assert errors.max() <= 3 * gate


@pytest.mark.parametrize(("example", "gaps", "gate"), [(EXAMPLE_2, 0, 1.3), (EXAMPLE_3, 0.02, 1.6)])
@pytest.mark.survey
def test_the_prediction_error_method_finds_the_noise_model_and_knows_its_errors(
    example, gaps, gate
):
    parameters, stderr = estimates(bi.RecursiveCARARMA, example, gaps, output="stderr")
    assert np.median(delta(parameters[:, -1], example.theta)) <= gate
    covered = abs(parameters[:, -1] - example.theta) < 1.96 * stderr
    assert 0.92 < covered.mean() < 0.98
    assert covered.mean(axis=0).min() > 0.89


def test_the_prediction_error_method_agrees_with_its_covariance_form():
    data = EXAMPLE_3.data(0)
    result = run(bi.RecursiveCARARMA(**EXAMPLE_3.orders), **data)
    difference = result.final("parameters") - transcriptions.cararma(**data, **EXAMPLE_3.orders)
    assert (abs(difference) < result.final("stderr")).all()
    variances = np.diag(result.final("covariance")) * result["normalized_error"][100:].var()
    assert_allclose(variances, result.final("stderr") ** 2, rtol=0.2)


@BOTH
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_units_do_not_matter(method, scale):
    block, data = method(**EXAMPLE_1.orders), EXAMPLE_1.data(0)
    plain, ones = run(block, **data), np.ones(2)
    for u_units, y_units in [(scale * ones, ones), (ones, scale * ones), ([scale, 1], [1, scale])]:
        scaled = run(block, u=data["u"] * u_units, y=data["y"] * y_units)
        assert_allclose(scaled["error"] / y_units, plain["error"], atol=1e-8)


@BOTH
def test_missing_samples_are_skipped(method):
    parameters, _ = estimates(method, EXAMPLE_1, gaps=0.02, seeds=range(30))
    assert plant_delta(parameters[:, -1], EXAMPLE_1).max() < 0.5
    data = EXAMPLE_1.data(0, steps=400)
    data["y"][200, 0], data["u"][300, 1] = np.nan, np.inf
    result = run(method(**EXAMPLE_1.orders), **data)
    missing = [*range(200, 204), *range(301, 304)]
    assert np.flatnonzero(np.isnan(result["error"][:, 0])).tolist() == missing
    assert_array_equal(result["parameters"][303], result["parameters"][300])


@BOTH
def test_the_prediction_comes_from_the_last_estimate(method):
    data = EXAMPLE_2.data(0, steps=200)
    result = run(method(1, 1, 0, 0), **data)
    A, B = result["A"][:-1, 1], result["B"][:-1, 1]
    expected = B @ data["u"][:-1, :, None] - A @ data["y"][:-1, :, None]
    assert_allclose(result["prediction"][1:], expected[:, :, 0], atol=1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_random_plants_do_not_diverge(seed):
    random = np.random.default_rng(seed)
    (m, r, na, nb), (nc, nd) = random.integers(1, 4, 4), random.integers(0, 3, 2)
    modes = np.linalg.qr(random.normal(size=(m, m)))[0]
    poles = np.transpose([random_polynomial(random, na, 0.9) for _ in range(m)])
    A = np.r_[[np.eye(m)], (modes * poles[1:, None]) @ modes.T]
    B = np.r_[np.zeros((1, m, r)), random.normal(size=(nb, m, r))]
    C, D = random_polynomial(random, nc, 0.8), random_polynomial(random, nd, 0.8)
    u, e = random.normal(size=(5000, r)), 0.2 * random.normal(size=(5000, m))
    y = run(bi.PolynomialPlant(A=A, B=B, C=C, D=D), u=u, e=e)["y"]
    newton = run(bi.RecursiveCARARMA(na, nb, nc, nd), u=u, y=y)
    assert newton["error"][-1000:].var() < 1.1 * e[-1000:].var()
    assert abs(newton.final("B") - B).max() < 0.1
    # A gradient is slow where the plant is ill-conditioned, so ask only for progress.
    errors = run(bi.MIESG(na, nb, nc, nd), u=u, y=y)["error"]
    literal = run(bi.MIESG(na, nb, nc, nd, safeguard=False), u=u, y=y)["error"]
    assert errors[-1000:].var() < 1.1 * min(errors[500:1500].var(), literal[-1000:].var())
    assert errors[-1000:].var() < 1.1 * e.var() + 0.02 * y.var()


def test_an_intercept_takes_up_offsets():
    data = EXAMPLE_3.data(0)
    block = bi.RecursiveCARARMA(**EXAMPLE_3.orders, intercept=True)
    result = run(block, u=data["u"] + 50, y=data["y"] + 300)
    assert (
        abs(result.final("parameters")[:-2] - EXAMPLE_3.theta) < 4 * result.final("stderr")[:-2]
    ).all()


def test_noise_free_data_give_the_plant_exactly():
    result = run(bi.RecursiveCARARMA(**EXAMPLE_1.orders), **EXAMPLE_1.data(0, sigma=0))
    assert plant_delta(result.final("parameters"), EXAMPLE_1) < 1e-10


def test_a_gradient_method_says_that_it_has_no_covariance():
    d = bi.Diagram()
    est = d.add("est", block := bi.MIESG(**EXAMPLE_1.orders))
    result = run(block, **EXAMPLE_1.data(0, steps=50))
    for ask in [
        lambda: est.covariance,
        lambda: d.add("scope", bi.Scope(), u="est.stderr"),
        lambda: result.final("covariance"),
    ]:
        with refused("A gradient method has no covariance", "RecursiveCARARMA"):
            ask()
    assert "b1[y2,u1]" in bi.summary(result)


def test_the_stability_test_agrees_with_the_roots():
    random = np.random.default_rng(0)
    for order in random.integers(0, 7, 500):
        polynomial = random_polynomial(random, order, 1.1)
        inside = (abs(np.roots(polynomial)) < 0.98).all()
        assert stable(polynomial[1:], 0.98, np.zeros(order)) == inside
