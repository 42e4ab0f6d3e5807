"""IML, online and in batch."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import blockident as bi
from tests import transcriptions
from tests.papers import Hammerstein, delta, random_polynomial, with_gaps
from tests.support import refused, run

EXAMPLE = Hammerstein()


def online(data, **options):
    result = bi.simulate(bi.IML(**options), inputs=data, record="stderr")
    return result.final("parameters"), result.final("stderr")


def batch(data, **options):
    fit = bi.fit_iml(**data, **options)
    assert fit.converged
    assert (np.diff(fit.losses) <= 1e-12 * fit.losses[0]).all()
    return fit.parameters, fit.stderr


BOTH = pytest.mark.parametrize("method", [online, batch])


@pytest.mark.parametrize(
    ("method", "seeds", "sigma", "gate"),
    [
        (online, 100, 0.5, 1.5),
        pytest.param(online, 100, 0.1, 1.0, marks=pytest.mark.survey),
        pytest.param(batch, 60, 0.1, 1.0, marks=pytest.mark.survey),
        pytest.param(batch, 60, 0.5, 1.5, marks=pytest.mark.survey),
    ],
)
def test_accuracy_and_coverage_on_the_example(method, seeds, sigma, gate):
    runs = [method(EXAMPLE.data(seed, sigma), **EXAMPLE.orders) for seed in range(seeds)]
    parameters, stderr = np.swapaxes(runs, 0, 1)
    errors = delta(parameters, EXAMPLE.theta)
    assert np.median(errors) <= gate
    assert errors.max() <= 10
    assert 0.92 < np.mean(abs(parameters - EXAMPLE.theta) < 1.96 * stderr) < 0.97


def test_every_choice_of_the_signs_that_the_paper_lost():
    for seed, (c, b1, b2, g1, g2) in enumerate(itertools.product([1, -1], repeat=5)):
        plant = Hammerstein(
            b=((2.6 * b1, -0.75), (1.8 * b2, 1.8)),
            C=(1, 0.34 * c, -0.3),
            gamma=((0.09 * g1, 0.11), (0.24 * g2, 0.4)),
        )
        assert delta(online(plant.data(seed), **plant.orders)[0], plant.theta) < 4.5


def test_online_batch_and_the_covariance_form_agree():
    data = EXAMPLE.data(0)
    (ours, stderr), (whole, whole_stderr) = (
        online(data, **EXAMPLE.orders),
        batch(data, **EXAMPLE.orders),
    )
    start, _ = batch({name: x[:100] for name, x in data.items()}, **EXAMPLE.orders)
    for other in whole, transcriptions.iml(**data, **EXAMPLE.orders, start=start):
        assert (abs(ours - other) < stderr).all()
    assert_allclose(stderr, whole_stderr, rtol=0.1)


@pytest.mark.parametrize("units", [(1e-3, 1), (1e3, 1), (1, 1e-3), (1, 1e3)])
def test_units_do_not_matter(units):
    data, block = EXAMPLE.data(0), bi.IML(**EXAMPLE.orders)
    scaled = {"u": data["u"] * units[0], "y": data["y"] * units[1]}
    assert_allclose(
        run(block, **scaled)["error"] / units[1], run(block, **data)["error"], atol=1e-6
    )
    losses = [bi.fit_iml(**record, **EXAMPLE.orders).losses[-1] for record in (data, scaled)]
    assert losses[1] / units[1] ** 2 == pytest.approx(losses[0])


@BOTH
def test_missing_samples_are_skipped(method):
    for seed in range(3):
        parameters, stderr = method(with_gaps(EXAMPLE.data(seed), 0.01, seed), **EXAMPLE.orders)
        assert (abs(parameters - EXAMPLE.theta) < 4 * stderr).all()


@pytest.mark.parametrize("seed", range(20))
def test_random_plants_do_not_diverge(seed):
    random = np.random.default_rng(seed)
    (r, na, nb, degree), nc = random.integers(1, 4, 4), random.integers(0, 3)
    A, C = random_polynomial(random, na, 0.95), random_polynomial(random, nc, 0.8)
    plant = Hammerstein(A, random.normal(size=(r, nb)), C, random.normal(size=(r, degree)))
    data = plant.data(seed, sigma=0.3)
    result = run(bi.IML(**plant.orders), **data)
    assert result["error"][-1000:].std() < 1.1 * 0.3
    assert delta(result.final("parameters"), plant.theta) < 10
    assert delta(batch(data, **plant.orders)[0], plant.theta) < 10


@pytest.mark.parametrize("basis", ["polynomial", "chebyshev", "fourier", "piecewise_linear"])
def test_any_basis_with_an_intercept_and_back_into_a_block(basis):
    shape = {"basis": basis, "span": (0, 100)}
    gamma = [1, 0.02, -1e-4] if basis == "polynomial" else [0.8, 0.48, -0.36]
    plant = bi.Hammerstein([1, -0.7], [0, 2, 1], gamma, intercept=5, noise=False, **shape)
    u = np.random.default_rng(0).uniform(0, 100, 500)
    y = run(plant, u=u)["y"]
    result = run(bi.IML(1, 2, 0, 3, intercept=True, **shape), u=u, y=y)
    assert_allclose(result.final("gamma"), [gamma / np.linalg.norm(gamma)], atol=1e-8)
    assert result.labels("parameters") == [
        "a1",
        "b1",
        "b2",
        "gamma1",
        "gamma2",
        "gamma3",
        "intercept",
    ]
    fit = bi.fit_iml(u, y, 1, 2, 0, 3, intercept=True, **shape)
    assert_allclose(run(fit.block(), u=u)["y"], y, rtol=1e-8)


def test_a_binary_input_cannot_show_a_curve():
    data = EXAMPLE.data(0)
    data["u"] = (data["u"] > 0) * 1.0
    assert "do not determine" in bi.summary(run(bi.IML(**EXAMPLE.orders), **data))
    with refused("do not determine", "more levels"):
        bi.fit_iml(**data, **EXAMPLE.orders)
    with refused("IML.y", "one output"):
        run(bi.IML(**EXAMPLE.orders), u=data["u"], y=data["u"])
