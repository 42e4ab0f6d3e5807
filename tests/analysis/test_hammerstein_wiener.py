import numpy as np
import pytest
from numpy.testing import assert_allclose

import blockident as bi
from tests.papers import ETA, MU, TAPS, hammerstein_wiener
from tests.support import refused, run

STRUCTURE = {"memory": 2, "input_degree": 2, "output_degree": 2}


def fit(experiments, **structure):
    return bi.fit_hammerstein_wiener(**experiments, **STRUCTURE | structure)


def squared_errors(model):
    found = model.impulse_response, model.output_coefficients, model.input_coefficients
    return [np.mean((x - truth) ** 2) for x, truth in zip(found, (TAPS, ETA, MU), strict=True)]


def test_accuracy_on_the_papers_example():
    fits = (fit(hammerstein_wiener(seed)) for seed in range(20))
    staged, polished = np.median([[squared_errors(f.staged), squared_errors(f)] for f in fits], 0)
    assert (staged <= [1.38e-4, 2e-4, 2e-4]).all()
    assert (polished <= [3e-6, 3e-5, 3e-5]).all()


@pytest.mark.parametrize(("noise", "steps"), [(0.5, 5000), (0.005, 5000)])
def test_the_cross_validated_bandwidth_is_near_the_best(noise, steps):
    """Noise calls for a wide one, and without noise the curvature calls for a narrow one."""
    records = [hammerstein_wiener(seed, steps, noise=noise) for seed in range(10)]
    chosen, *fixed = (
        np.median([squared_errors(fit(record, bandwidth=h).staged)[0] for record in records])
        for h in (None, 0.5, 1)
    )
    assert chosen < 1.5 * min(fixed) < max(fixed)


def test_each_stage_can_be_read_and_drawn():
    experiments = hammerstein_wiener(0)
    model = fit(experiments)
    assert (abs(model.censored.impulse_response - TAPS) < 4 * model.censored.stderr).all()
    assert_allclose(np.sort(model.grid.x), [0, 0.1, 0.3, 0.4, 0.6, 0.7, 0.9, 1], atol=0.02)
    assert_allclose(model.grid.noise_density([-0.8, -0.3, 0, 0.3]), [0, 1, 1, 1], atol=0.05)
    u = experiments["passive"][0]
    x = np.convolve(0.8 * u + 0.2 * u**2, TAPS, "valid")
    assert_allclose(np.polyfit(x, model.filtered.r, 1), [1, 0], atol=0.03)
    assert model.noise_std == pytest.approx(12**-0.5, rel=0.01)
    assert bi.plot_stages(model)._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "plant",
    [
        {"levels": (-1, 1)},
        {"levels": (0.5, -2)},
        {"taps": [-0.2, 0.9, 0.5]},
        {"eta": [-0.3, -0.6]},  # which turns back within the range of x
    ],
)
def test_the_fitted_block_is_the_plant(plant):
    model = fit(experiments := hammerstein_wiener(0, 3000, noise=0, **plant))
    u, y = experiments["passive"]
    assert_allclose(run(model.block(), u=u)["y"], y, atol=1e-8)
    assert model.impulse_response.sum() == pytest.approx(1)
    assert bi.plot_stages(model).axes


@pytest.mark.parametrize("units", [(1e-3, 1), (1e3, 1), (1, 1e-3), (1, 1e3)])
def test_units_offsets_and_gaps_do_not_matter(units):
    experiments = hammerstein_wiener(0, 20_000)
    for _, y in experiments.values():
        y[::50] = np.nan
    plain = fit(experiments)
    scaled = fit({name: (u * units[0], (y + 2) * units[1]) for name, (u, y) in experiments.items()})
    assert_allclose(scaled.impulse_response, plain.impulse_response, rtol=1e-5)
    assert_allclose(
        scaled.input_coefficients * [units[0], units[0] ** 2], plain.input_coefficients, rtol=1e-5
    )
    assert_allclose(scaled.output_coefficients / units[1], plain.output_coefficients, rtol=1e-5)
    assert scaled.intercept / units[1] == pytest.approx(plain.intercept + 2)
    assert max(squared_errors(plain)) < 1e-3


@pytest.mark.parametrize("seed", range(20))
def test_random_plants(seed):
    random = np.random.default_rng(seed)
    memory, input_degree, output_degree = random.integers([1, 1, 1], [6, 4, 4])
    taps = random.uniform(0.1, 1, memory + 1)
    mu, eta = (np.r_[1, random.uniform(-0.2, 0.2, n - 1)] for n in (input_degree, output_degree))
    experiments = hammerstein_wiener(seed, 20_000, taps / taps.sum(), mu, eta, noise=0.1)
    model = bi.fit_hammerstein_wiener(*experiments.values(), memory, input_degree, output_degree)
    assert model.noise_std == pytest.approx(0.1 / 3**0.5, rel=0.02)
    assert_allclose(model.impulse_response, taps / taps.sum(), atol=0.01)


@pytest.mark.parametrize(
    ("plant", "structure", "phrases"),
    [
        ({"mu": [0, 1]}, {}, ["passive", "no slope"]),
        ({"taps": [1, -1, 0]}, {}, ["passive", "sums to about zero"]),
        ({"levels": (0, 0.5, 1)}, {}, ["active", "binary", "0.5"]),
        ({"levels": (1,)}, {}, ["active", "binary"]),
        ({"mu": [1, -1]}, {}, ["active", "same at both levels"]),
        ({}, {"memory": 20, "bandwidth": 0.66}, ["passive", "memory is too long", "bandwidth"]),
        ({}, {"memory": 20}, ["active", "memory is too long"]),
        ({}, {"memory": -1}, ["memory", "-1"]),
        ({}, {"memory": 0}, ["output_degree", "distinct values"]),
    ],
)
def test_a_failed_assumption_is_named(plant, structure, phrases):
    with refused(*phrases):
        fit(hammerstein_wiener(0, 20_000, **plant), **structure)
