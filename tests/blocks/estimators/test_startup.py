"""The start-up by replay, on experiments as plants are really tested."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares
from scipy.signal import lfilter, lfilter_zi

import blockident as bi
from blockident.blocks.estimators.startup.store import CAPACITY
from tests.experiments import (
    CHANGES,
    changing_plant,
    coloured,
    held,
    ordinary_experiment,
    plant_of,
    slow_errors,
    slow_experiment,
    slow_plant,
    step_error,
    two_or_three_inputs,
    with_orders,
)
from tests.papers import with_gaps
from tests.support import A, B

SLOW = slow_plant([0.95, 0.99])


def simulate(block, data, record=()):
    return bi.simulate(block, inputs=data, record=list(record))


def final_error(block, data, plant=SLOW):
    result = simulate(block, data)
    assert result.final("valid")
    return step_error(plant_of(result), plant)


@pytest.mark.parametrize(
    ("kind", "noise", "pole", "median"),
    [
        ("OE", 0.01, 0, 0.1),
        ("OE", 0.1, 0, 0.5),
        ("OE", 0.5, 0, 2.5),
        ("OE", 0.1, 0.9, 2),
        ("BJ", 0.1, 0.9, 2),
        *((kind, 0.1, 0, 0.5) for kind in ("BJ", "ARMAX", "CARARMA", "IML")),
    ],
)
def test_slow_plants_under_steps_and_slow_binary_inputs(kind, noise, pole, median):
    errors, valid = slow_errors(kind, noise, pole, seeds=2)
    assert np.median(errors) < median
    assert errors.max() < 10
    assert valid.mean() > 0.7


def test_the_estimate_is_the_batch_optimum_with_a_free_initial_state():
    data, B, F = slow_experiment((1, "steps"), 0, 0.3)
    u, y, result = data["u"] - 40, data["y"], simulate(with_orders("OE", 2), data)

    def residuals(x):
        return y - x[4] - lfilter([0, *x[:2]], [1, *x[2:4]], u, zi=x[5:])[0]

    start = [*B[1:], *F[1:], 300, 0, 0]
    best = least_squares(residuals, start, x_scale="jac", xtol=1e-14, ftol=1e-14).x
    assert (abs(result.final("parameters")[:4] - best[:4]) < result.final("stderr")[:4] / 2).all()


@pytest.mark.parametrize("before", [0, 3], ids=["from zero", "steady"])
def test_a_first_level_that_is_held_with_no_intercept_and_no_delay(before):
    a = np.exp(-1 / 30)
    plant = [0.01, 0.015 * (1 - a) - 0.01 * a], [1, -a]
    for seed in range(10):
        random = np.random.default_rng(seed)
        u = np.append(np.full(60, 3.0), 1 + 2 * held(random, 15, 1000))
        y = lfilter(*plant, u, zi=before * lfilter_zi(*plant))[0] + 1e-3 * random.normal(size=1060)
        assert final_error(bi.RecursiveOE(2, 1, 0), {"u": u, "y": y}, plant) < 2


@pytest.mark.parametrize("kind", ["OE", "BJ", "ARMAX"])
def test_valid_vouches_only_for_a_settled_estimate(kind):
    errors, finals = [], []
    for seed in range(15):
        experiment = ordinary_experiment(seed)
        record = ["valid", "B", "A" if kind == "ARMAX" else "F"]
        result = simulate(experiment.estimator(kind), experiment.data, record)
        errors += [experiment.error(result, k) for k in np.flatnonzero(result["valid"])[::50]]
        finals.append(experiment.error(result))
    assert len(errors) > 200
    assert max(errors) < 20
    assert max(finals) < 10


@pytest.mark.parametrize(("kind", "share"), [("slow", 0.15), ("white", 0.04)])
def test_several_inputs(kind, share):
    experiments = [two_or_three_inputs(kind, seed) for seed in range(25)]
    errors = [error(simulate(with_orders("OE", 2), data)) for data, error in experiments]
    assert np.mean(np.array(errors) > 6.7) <= share


@pytest.mark.parametrize("kind", ["OE", "ARMAX"])
@pytest.mark.parametrize("apart", [1000, 5 * CAPACITY])
def test_inputs_that_are_stepped_one_after_the_other(kind, apart):
    u, random = np.zeros((apart + 3000, 2)), np.random.default_rng(0)
    u[200:, 0], u[900:, 0], u[apart + 500 :, 1], u[apart + 1500 :, 1] = 1, 0.3, 2, 1
    y = lfilter(*SLOW, u @ [1, -0.5]) + 20 + 0.02 * random.normal(size=len(u))
    result = simulate(with_orders(kind, 2), {"u": u + 5, "y": y}, ["valid"])
    assert not result["valid"][: apart + 500].any()
    assert result.final("valid")
    for j, gain in enumerate([1, -0.5]):
        denominator = result.final("F")[:, j] if kind == "OE" else result.final("A")
        assert step_error((result.final("B")[:, j] / gain, denominator), SLOW) < 5


@pytest.mark.parametrize("jitter", [0, 0.003])
@pytest.mark.parametrize("kind", ["OE", "ARMAX"])
def test_a_steady_start_that_is_longer_than_the_store(kind, jitter):
    for seed in 1, 2, 4:  # the first three that are in open loop
        experiment = ordinary_experiment(seed, rest=2 * CAPACITY + 1000 * seed)
        u = experiment.data["u"]
        u += jitter * u.std() * np.random.default_rng(seed).normal(size=len(u))
        result = simulate(experiment.estimator(kind), experiment.data, ["valid"])
        assert not result["valid"][: 2 * CAPACITY].any()
        assert experiment.error(result) < 10


@pytest.mark.parametrize("seed", range(4))
def test_an_estimate_from_weak_data_goes_on_improving_once_the_store_is_full(seed):
    u, e = np.random.default_rng(seed).normal(size=(2, 100_000))
    y = lfilter([0, 0.1], [1, -0.9], u) + 1.5 * e
    result = simulate(bi.RecursiveOE(1, 1), {"u": u, "y": y})
    assert result.final("valid")
    assert abs(result.final("parameters") - [0.1, -0.9]).max() < 0.015  # 4 Cramér-Rao deviations


def test_armax_learns_from_every_row_even_if_the_input_does_nothing():
    u, e = np.random.default_rng(0).normal(size=(2, 100_000))
    result = simulate(bi.RecursiveARMAX(1, 1, 1), {"u": u, "y": lfilter([1, 0.5], [1, -0.8], e)})
    assert_allclose(result.final("parameters"), [-0.8, 0, 0.5], atol=0.01)
    assert result.final("stderr").max() < 0.005


@pytest.mark.parametrize("kind", ["OE", "BJ", "ARMAX"])
@pytest.mark.parametrize("lost", ["y", "both", "a stretch"])
def test_gaps(kind, lost):
    data, *plant = slow_experiment((1, "binary"), 0, 0.05)
    draws = np.random.default_rng(1).random((2, 2000))
    if lost == "a stretch":
        data["u"][230:330] = data["y"][230:330] = np.nan
    else:
        data["y"][draws[0] < 0.02] = np.nan
        data["u"][draws[1] < 0.02 * (lost == "both")] = np.nan
    assert final_error(with_orders(kind, 2), data, plant) < 3


@pytest.mark.parametrize("kind", ["OE", "BJ"])
@pytest.mark.parametrize("forgetting", [1, "auto"])
def test_missing_inputs_do_not_upset_the_simulation_of_a_slow_plant(kind, forgetting):
    (B, F), random = slow_plant([0.975, 0.996]), np.random.default_rng(0)
    u = np.repeat([0, 1, -0.6, 0.4], [300, 1300, 1200, 1200])
    y = lfilter([0, B.sum()], F, u) + 0.05 * random.normal(size=4000)
    data = with_gaps({"u": u + 45, "y": y + 850}, 0.02, 0)
    block = with_orders(kind, 2, forgetting=forgetting).replace(nb=1)
    result = simulate(block, data, ["error", "valid"])
    assert np.nanmax(abs(result["error"][result["valid"]])) < 6 * 0.05
    assert step_error(plant_of(result), (B, F)) < 2


@pytest.mark.parametrize("forgetting", [0.99, "auto"])
def test_armax_goes_on_learning_through_frequent_gaps(forgetting):
    for seed in range(5):
        random = np.random.default_rng(seed)
        u, gain = held(random, 50, 8000), np.repeat([1, 1.5], 4000)
        y = lfilter([0, 0.05], [1, -0.95], gain * u) + 0.05 * random.normal(size=8000)
        y[random.random(8000) < 0.1] = np.nan
        block = bi.RecursiveARMAX(1, 1, 1, forgetting=forgetting)
        assert final_error(block, {"u": u, "y": y}, ([0, 0.075], [1, -0.95])) < 10


@pytest.mark.parametrize("disturbance", ["rounding", "drift"])
def test_a_found_memory_is_long_enough_for_a_step_test(disturbance):
    plant, u = slow_plant([0.98]), np.repeat([0, 8, -4, 3], [300, 1300, 1200, 1200])
    for seed in range(5):
        random = np.random.default_rng(seed)
        y = lfilter(*plant, u) + 850 + random.random() + 0.1 * random.normal(size=4000)
        y = y.round() if disturbance == "rounding" else y + 0.5 * coloured(random, 0.995, 4000)
        result = simulate(with_orders("OE", 1, forgetting="auto"), {"u": u + 45, "y": y})
        assert step_error(plant_of(result), plant) < 10


def test_a_check_does_not_replace_the_path_of_an_input_that_rests():
    random, later = np.random.default_rng(0), np.arange(5000) >= 4000
    u = np.column_stack([held(random, 50, 5000), held(random, 37, 5000)])
    u[3000:, 1] = 1e-3 * random.normal(size=2000)
    y = lfilter([0, 0.05], [1, -0.95], (1 + later) * u[:, 0]) + lfilter(
        [0, 0.2], [1, -0.9], u[:, 1]
    )
    data = {"u": u, "y": y + 0.05 * random.normal(size=5000)}
    result = simulate(bi.RecursiveOE(1, 1, forgetting=0.99), data, ["B"])
    assert abs(result["B"][3000:, 1, 1] - 0.2).max() < 0.05


def test_rows_at_rest_do_not_make_a_rough_estimate_valid():
    u = np.repeat([0, 1, 0, -1, 0], [100, 100, 100, 100, 50_000])
    y = lfilter([0, 0.1], [1, -0.9], u) + 6 * np.random.default_rng(0).normal(size=len(u))
    assert not simulate(bi.RecursiveARMAX(1, 1, 1), {"u": u, "y": y}, ["valid"])["valid"].any()


def test_a_window_keeps_its_estimate_through_a_rest():
    random = np.random.default_rng(0)
    u, plant = np.append(held(random, 30, 2000), np.zeros(3000)), slow_plant([0.95])
    data = {"u": u, "y": lfilter(*plant, u) + 0.05 * random.normal(size=5000)}
    assert final_error(with_orders("OE", 1, window=200), data, plant) < 5


def test_a_pause_in_the_start_up_does_not_push_its_rows_out_of_the_store():
    data, *_ = slow_experiment((0, "steps"), 0, 0.2, steps=7000)
    data["enable"] = (np.arange(7000) < 200) | (np.arange(7000) > 6990)
    result = simulate(with_orders("ARMAX", 1, forgetting=0.99, with_enable=True), data, ["B"])
    assert result.final("B")[1] == pytest.approx(result["B"][199, 1], rel=0.5)


def test_valid_is_false_where_the_textbook_recursion_from_a_vague_prior_goes_wrong():
    errors, valid = slow_errors("OE", 0.01, 0, seeds=2, initial_covariance=1e4)
    assert np.mean(errors > 20) > 0.3
    assert errors[valid].max(initial=0) < 10


def test_a_parameter_that_may_not_drift_is_never_replaced_by_a_check():
    data, _ = changing_plant("lags", 0)
    prior = {"initial_parameters": [*SLOW[0][1:], *SLOW[1][1:], 220]}
    noises = {"process_noise": [1e-9, 1e-9, 0, 0, 1e-3], "measurement_noise": 0.0025}
    block = with_orders("OE", 2, initial_covariance=[1, 1, 1e-20, 1e-20, 1], **prior, **noises)
    assert_allclose(simulate(block, data).final("F"), SLOW[1], atol=1e-6)


def test_a_cancelling_pole_and_zero_are_not_taken_for_a_fast_plant():
    for seed in range(70):
        u, e = np.random.default_rng(seed).normal(size=(2, 1000))
        result = simulate(bi.RecursiveOE(2, 2), {"u": u, "y": lfilter(B, [1, 0.5, 0.3], u) + e / 2})
        assert abs(result.final("F") - [1, 0.5, 0.3]).max() < 0.3


def test_a_sensor_that_is_read_at_every_third_sample():
    data, *plant = slow_experiment((1, "binary"), 0, 0.05)
    data["y"][np.arange(2000) % 3 > 0] = np.nan
    assert final_error(with_orders("OE", 2), data, plant) < 2


@pytest.mark.parametrize("kind", ["OE", "BJ", "ARMAX"])
@pytest.mark.parametrize("forgetting", [0.998, "auto"])
def test_a_slow_plant_is_found_and_then_followed(kind, forgetting):
    random = np.random.default_rng(0)
    u, gain = held(random, 100, 8000), np.where(np.arange(8000) < 4000, 1, 1.5)
    data = {"u": u + 40, "y": lfilter(*SLOW, gain * u) + 300 + 0.02 * random.normal(size=8000)}
    record = ["B", "A" if kind == "ARMAX" else "F"]
    result = simulate(with_orders(kind, 2, forgetting=forgetting), data, record)
    assert step_error(plant_of(result, 3999), SLOW) < 2
    assert step_error(plant_of(result), (1.5 * SLOW[0], SLOW[1])) < 5


@pytest.mark.parametrize("kind", ["OE", "BJ", "ARMAX"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_a_slow_plant_is_replayed_and_valid_waits_for_that(kind, change):
    record, vouched = ["valid", "B", "A" if kind == "ARMAX" else "F"], []
    for seed in range(3):
        data, new = changing_plant(change, seed)
        result = simulate(with_orders(kind, 2, forgetting=0.998), data, record)
        errors = np.array([step_error(plant_of(result, k), new) for k in range(4200, 8000, 100)])
        vouched += [*errors[result["valid"][4200::100]]]
        assert errors[20:].max() < 5
    assert len(vouched) > 90
    assert np.mean(np.array(vouched) > 20) < 0.05


@pytest.mark.parametrize("kind", ["OE", "ARMAX"])
@pytest.mark.parametrize("event", ["more noise", "a spike", "a disturbance at rest"])
def test_a_false_alarm_does_not_cost_the_estimate(kind, event):
    u, e = np.random.default_rng(0).normal(size=(2, 12_000))
    u[3000:] = 0.5 if event == "a disturbance at rest" else u[3000:]
    e[4000:] *= 3 if event == "more noise" else 1
    e[4000] += 15 * (event == "a spike")
    e[4000:] += 3 * (event == "a disturbance at rest")
    data, record = {"u": u, "y": lfilter(B, A, u) + 0.1 * e}, ["parameters", "valid"]
    result = simulate(with_orders(kind, 2, forgetting=0.998), data, record)
    truth = [*B[1:], *A[1:]] if kind == "OE" else [*A[1:], *B[1:]]
    assert abs(result["parameters"][3000:, :4] - truth).max() < 0.1
    assert result.final("valid")


def test_a_slow_disturbance_does_not_pass_for_a_change():
    errors = []
    for seed in range(30):
        experiment = ordinary_experiment(seed, disturbance=0.03)
        result = simulate(experiment.estimator(forgetting="auto"), experiment.data)
        errors.append(experiment.error(result))
    assert np.median(errors) < 1.5
    assert np.mean(np.array(errors) < 10) > 0.95


def test_a_short_memory_does_not_burst_on_a_slow_plant():
    errors, _ = slow_errors("OE", 0.01, 0, seeds=2, forgetting=0.98)
    assert errors.max() < 10


@pytest.mark.parametrize("kind", ["OE", "ARMAX", "IML"])
def test_forgetting_can_be_set_once_the_estimate_has_settled(kind):
    u, e = np.random.default_rng(0).normal(size=(2, 2000))
    y = lfilter(B, A, np.where(np.arange(2000) < 1000, 1, 2) * u) + 0.1 * e
    live = bi.Simulation(with_orders(kind, 2), record=[])
    live.advance({"u": u[:1000], "y": y[:1000]})
    live.set(forgetting=0.98)
    assert_allclose(
        np.ravel(live.advance({"u": u[1000:], "y": y[1000:]}).final("B")), 2 * np.array(B), atol=0.1
    )


@pytest.mark.parametrize("kind", ["OE", "BJ"])
def test_a_reset_starts_again_from_a_plant_that_is_on_the_move(kind):
    random, new = np.random.default_rng(0), slow_plant([0.9, 0.98], -1)
    u, later = held(random, 50, 4000), np.arange(4000) >= 2000
    y = np.where(later, lfilter(*new, u), lfilter(*SLOW, u)) + 0.02 * random.normal(size=4000)
    block = with_orders(kind, 2, reset_on="rising")
    result = simulate(block, {"u": u + 40, "y": y + 300, "reset": later}, ["valid"])
    assert result["valid"][[1999, 2000, 3999]].tolist() == [True, False, True]
    assert step_error(plant_of(result), new) < 2


@pytest.mark.parametrize("kind", ["ARMAX", "CARARMA", "IML"])
@pytest.mark.parametrize("C", [A, [1, 0.5, 0.2]])
def test_nothing_is_learnt_from_a_long_rest(kind, C):
    block = with_orders(kind, 2, forgetting=0.98).replace(intercept=False)
    for seed in range(3):
        u, e = np.random.default_rng(seed).normal(size=(2, 22_000))
        u[2000:] = 0.7
        data = {"u": u, "y": lfilter(B, A, u) + lfilter(C, A, 0.1 * e)}
        theta = simulate(block, data, ["parameters"])["parameters"][2000:, :4]
        assert abs(theta - [*A[1:], *B[1:]]).max() < 0.1


def test_a_checkpoint_in_the_middle_of_a_pass_goes_on_bit_for_bit(tmp_path):
    data, *_ = slow_experiment((2, "binary"), 0, 0.1)
    block = with_orders("BJ", 2)
    live = bi.Simulation(block, record="parameters")
    live.advance({port: x[:333] for port, x in data.items()})
    live.save(tmp_path / "run.npz")
    rest = bi.Simulation.load(tmp_path / "run.npz").advance({p: x[333:] for p, x in data.items()})
    assert_array_equal(
        rest["parameters"], simulate(block, data, ["parameters"])["parameters"][333:]
    )


@pytest.mark.parametrize(("pole", "least"), [(0, 0.9), (0.9, 0.85)])
def test_intervals_cover_on_slow_plants(pole, least):
    covered = []
    for seed in range(40):
        data, B, F = slow_experiment((seed % 4, "binary"), seed, 0.03, pole)
        result = simulate(with_orders("OE", len(F) - 1), data, ["stderr"])
        misses = abs(result.final("parameters")[:-1] - [*B[1:], *F[1:]])
        covered.append(np.mean(misses < 1.96 * result.final("stderr")[:-1]))
    assert np.mean(covered) > least
