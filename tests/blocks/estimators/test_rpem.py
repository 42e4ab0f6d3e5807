"""ARMA, ARMAX, OE and BJ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.arima.model import ARIMA

import blockident as bi
from tests.papers import random_polynomial, with_gaps
from tests.soak import ESTIMATORS, soak
from tests.support import A, B, refused, run

RESONANT = [1, -2 * 0.99 * np.cos(0.3), 0.99**2]

# An estimator; its plant's F, C and D; and the true parameters.
MODELS = {
    "ARMAX": (bi.RecursiveARMAX(2, 2, 1), (A, [1, 0.5], A), [-1.5, 0.7, 1, 0.5, 0.5]),
    "OE": (bi.RecursiveOE(2, 2), (A, [1], [1]), [1, 0.5, -1.5, 0.7]),
    "BJ": (bi.RecursiveBJ(2, 1, 1, 2), (A, [1, 0.5], [1, -0.8]), [1, 0.5, 0.5, -0.8, -1.5, 0.7]),
}
EACH = pytest.mark.parametrize(("block", "plant", "truth"), MODELS.values(), ids=MODELS)
TRACKERS = MODELS | {"MIESG": (bi.MIESG(2, 2, 1, 0), *MODELS["ARMAX"][1:])}


def record(plant, seed, steps=3000, sigma=0.1, quiet=None):
    (F, C, D), (u, e) = plant, np.random.default_rng(seed).normal(size=(2, steps))
    if quiet is not None:
        u[3000:-1000] = quiet
    return {"u": u, "y": lfilter(B, F, u) + lfilter(C, D, sigma * e)}, sigma * e


def simulate(block, data, output="parameters"):
    return bi.simulate(block, inputs=data, record=output)


@pytest.mark.parametrize("lam", [1, 0.995])
@pytest.mark.parametrize(
    ("block", "plant"),
    [
        (bi.RecursiveARMAX(2, 2, 1), (A, [1, -0.99], A)),
        (bi.RecursiveOE(2, 2), (RESONANT, [1], [1])),
        (bi.RecursiveBJ(2, 1, 1, 2), (A, [1, -0.99], [1, -0.5])),
        (bi.RecursiveBJ(2, 1, 1, 2), (A, [1, 0.5], [1, -0.99])),
    ],
)
@pytest.mark.survey
def test_roots_near_the_unit_circle(block, plant, lam):
    excess = []
    for seed in range(100):
        data, e = record(plant, seed, 5000, sigma=0.5)
        errors = simulate(block.replace(forgetting=lam), data, "error")["error"]
        excess.append(np.mean(errors[-1000:] ** 2) / np.mean(e[-1000:] ** 2))
    assert max(excess) < 100
    assert np.mean(np.array(excess) > 1.2) <= 0.02


@EACH
@pytest.mark.parametrize("gaps", [0, 0.02])
def test_intervals_cover_with_offsets_and_gaps(block, plant, truth, gaps):
    gain, pole = (1.5, 0.2) if "A" in block.outputs else (7.5, 1)
    truth, covered = [*truth, 300 * pole - 50 * gain], []
    for seed in range(100):
        data, _ = record(plant, seed, sigma=0.3)
        shifted = with_gaps({"u": data["u"] + 50, "y": data["y"] + 300}, gaps, seed)
        result = simulate(block.replace(intercept=True), shifted, "stderr")
        covered.append(abs(result.final("parameters") - truth) < 1.96 * result.final("stderr"))
    assert 0.91 < np.mean(covered) < 0.98
    assert np.mean(covered, axis=0).min() > 0.85
    scale = result.final("stderr") ** 2 / np.diag(result.final("covariance"))
    assert_allclose(scale, scale.mean(), rtol=0.3)


@pytest.mark.parametrize(("block", "plant", "truth"), TRACKERS.values(), ids=TRACKERS)
@pytest.mark.parametrize("level", [0, 1])
def test_a_long_quiet_spell_does_not_wind_up(block, plant, truth, level):
    for seed in range(3):
        data, _ = record(plant, seed, 104_000, quiet=level)
        misses = abs(simulate(block.replace(forgetting=0.98), data)["parameters"] - truth)
        plant_only = [i for i, value in enumerate(truth) if value != 0.5 or truth[i - 1] == 1]
        assert misses[1000:].max() < 2
        assert misses[-1, plant_only].max() < 0.2


@EACH
@pytest.mark.parametrize("lam", [1, 0.98])
def test_units_do_not_matter(block, plant, truth, lam):
    block, (data, _) = block.replace(forgetting=lam, intercept=True), record(plant, 0)
    scaled = {"u": data["u"] * 2.0**20, "y": data["y"] * 2.0**-20}
    assert_array_equal(run(block, **scaled)["error"] * 2.0**20, run(block, **data)["error"])


@pytest.mark.parametrize(("block", "plant", "truth"), TRACKERS.values(), ids=TRACKERS)
def test_gaps_under_forgetting(block, plant, truth):
    data, _ = record(plant, 0)
    data["y"][1000:1050], data["u"][1500:1550], data["u"][2000] = np.nan, np.nan, np.inf
    result = run(block.replace(forgetting=0.995), **data)
    assert 101 <= np.isnan(result["error"]).sum() < 115
    whole = run(block.replace(forgetting=0.995), **record(plant, 0)[0])
    assert abs(result["B"] - whole["B"]).max() < 0.05


@EACH
def test_every_method_converges(block, plant, truth):
    data, _ = record(plant, 0, 20_000)
    for method in [
        {"process_noise": 1e-9, "measurement_noise": 0.01},
        {"initial_covariance": 0.1, "initial_parameters": 0.9 * np.array(truth)},
        *([{"window": 500}] if "window" in type(block).model_fields else []),
    ]:
        assert_allclose(
            simulate(block.replace(**method), data).final("parameters"), truth, atol=0.05
        )
    for method in [
        {"method": "normalized_gradient", "gain": 0.1},
        {"method": "gradient", "gain": 2e-4},
    ]:
        result = run(block.replace(initial_parameters=0.9 * np.array(truth), **method), **data)
        assert result["error"][-2000:].var() < 0.75 * result["error"][:200].var()


@EACH
def test_the_polynomials_stay_stable_on_hostile_data(block, plant, truth):
    u, e = np.random.default_rng(0).normal(size=(2, 600))
    result = run(block.replace(forgetting=0.9), u=u, y=np.cumsum(np.cumsum(e + u)))
    for letter in set(block.outputs) & set("CDF"):
        assert max(abs(np.roots(polynomial)).max() for polynomial in result[letter]) < 1


def test_each_input_has_its_own_orders_delay_and_poles():
    u = np.random.default_rng(0).normal(size=(5000, 3))
    y = lfilter(B, A, u[:, 0]) + lfilter([2], [1, 0.5], u[:, 1]) + 0.1 * u[:, 2]
    result = run(bi.RecursiveOE([2, 1], [2, 1], [1, 0]), u=u[:, :2], y=y)
    assert result.labels("parameters")[2:] == ["b1[u2]", "f1[u1]", "f2[u1]", "f1[u2]"]
    assert_allclose(result.final("B").T, [B, [2, 0, 0]], atol=0.01)
    assert_allclose(result.final("F").T, [A, [1, 0.5, 0]], atol=0.01)


@pytest.mark.parametrize("name", ["ARMAX", "OE", "BJ"])
def test_random_plants_with_several_inputs(name):
    excess = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        r, nb, n = random.integers(1, 4, 3)
        u, e = random.normal(size=(5000, r)), 0.3 * random.normal(size=5000)
        C, D, *Fs = (random_polynomial(random, order, 0.9) for order in [1, 2, n, n, n])
        block, noise = {
            "ARMAX": (bi.RecursiveARMAX(n, nb, 1), lfilter(C, Fs[0], e)),
            "OE": (bi.RecursiveOE(nb, n), e),
            "BJ": (bi.RecursiveBJ(nb, 1, 2, n), lfilter(C, D, e)),
        }[name]
        paths = [
            ([0, *random.normal(size=nb)], Fs[j * (name != "ARMAX")], u[:, j]) for j in range(r)
        ]
        data = {"u": u, "y": noise + sum(lfilter(*path) for path in paths)}
        excess.append(simulate(block, data, "error")["error"][-1000:].var() / e[-1000:].var())
    assert np.percentile(excess, 90) < 1.05
    assert max(excess) < 20


def test_time_series_agree_with_statsmodels():
    y = 3 + lfilter([1, 0.6], A, np.random.default_rng(0).normal(size=5000))
    constant, *lags = AutoReg(y, 3).fit().params
    ar = run(bi.RecursiveAR(3, intercept=True), y=y).final("parameters")
    assert_allclose(ar, [*np.negative(lags), constant], rtol=1e-9)
    arma, batch = run(bi.RecursiveARMA(2, 1, intercept=True), y=y), ARIMA(y, order=(2, 0, 1)).fit()
    assert (
        abs(arma.final("parameters")[:3] - batch.params[1:4] * [-1, -1, 1]) < batch.bse[1:4]
    ).all()
    assert_allclose(arma.final("stderr")[:3], batch.bse[1:4], rtol=0.15)


@pytest.mark.parametrize("title", ESTIMATORS)
def test_a_short_soak(title):
    quiet, ends = np.transpose(
        list(soak(bi.Simulation(ESTIMATORS[title], record="parameters"), 5, 100_000))
    )
    assert quiet.max() < (0.03 if title[:2] in ("OE", "BJ") else 2)
    assert ends.max() < 0.05


@pytest.mark.parametrize("title", ["OE, forgetting", "BJ, forgetting"])
@pytest.mark.parametrize("first_gain", [0, 1])
def test_a_plant_that_changed_during_a_rest_is_learnt_after_it(title, first_gain):
    u, e = np.random.default_rng(0).normal(size=(2, 12_000))
    u[4000:9000] = 0.7
    gain = np.where(np.arange(12_000) < 8000, first_gain, 3)
    y = lfilter([0, 1, 0.5], [1, -1.2, 0.5], gain * u) + 0.05 * e
    assert abs(run(ESTIMATORS[title], u=u, y=y).final("B") - [0, 3, 1.5]).max() < 0.05


def test_bad_structures_are_refused_by_name():
    data, _ = record(MODELS["OE"][1], 0, 10)
    with refused("RecursiveOE.initial_parameters", "F = [1.0, -2.0]", "stable"):
        run(bi.RecursiveOE(1, 1, initial_parameters=[1, -2]), **data)
    with refused("RecursiveARMAX.initial_parameters", "C = [1.0, 1.0]"):
        run(bi.RecursiveARMAX(1, 1, 1, initial_parameters=1), **data)
    with refused("sample 0", "theta0", "unstable", error=bi.RunError):
        run(bi.RecursiveOE(1, 1, initial_parameters="wired"), **data, theta0=np.full(10, 2))
    with refused("RecursiveBJ.nf", "-1"):
        bi.RecursiveBJ(1, 1, 1, -1)
    with refused("RecursiveOE.nf", "without an input", "nb"):
        bi.RecursiveOE(0, 2)
    with refused("RecursiveARMAX.window", "no parameter"):
        bi.RecursiveARMAX(1, 1, 1, window=50)
    with refused("RecursiveOE.y", "one output"):
        run(bi.RecursiveOE(1, 1), u=data["u"], y=np.ones((10, 2)))


def test_the_first_sample_of_an_input_is_not_taken_for_the_end_of_a_gap():
    u = np.random.default_rng(0).normal(size=20)
    noises = {"process_noise": 0, "measurement_noise": 1e-4, "initial_covariance": 1}
    block = bi.RecursiveOE(1, 1, initial_parameters=[1, -0.5], **noises)
    result = run(block, u=u, y=lfilter([0, 1], [1, -0.5], u))
    psi = [lfilter([0, 1], [1, -0.5], u), lfilter([0, 0, -1], [1, -1, 0.25], u)]
    information = np.inner(psi, psi) + 1e-4 * np.eye(2)
    assert_allclose(result.final("covariance"), np.linalg.inv(information), rtol=1e-6)
