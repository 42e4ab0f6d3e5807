"""Logs as plants give them: steps, gaps, wild samples, several experiments and fine sampling."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import cont2discrete, lfilter

import blockident as bi
from blockident.data.wild_samples import wild_samples
from tests.support import command, refused

RANDOM = np.random.default_rng(0)
NOISE, LEVELS = RANDOM.normal(size=30_000), RANDOM.uniform(-1, 1, 300)
FIRST_ORDER = {"model": "process", "order": 1}


def lag(u, gain=2.0, time=20.0, dead_time=3):
    pole = np.exp(-1 / time)
    return lfilter([0] * (dead_time + 1) + [gain * (1 - pole)], [1, -pole], u)


def held(top, bottom, dt, u):
    B, A, _ = cont2discrete((top, bottom), dt)
    return lfilter(B[0], A, u)


def log(rows=600, hold=30, **plant):
    u = np.append(0, LEVELS).repeat(hold)[:rows]
    y = 320 + lag(u, **plant) + 0.03 * NOISE[:rows]
    return pd.DataFrame({"time": 2.0 * np.arange(rows), "u": 40 + u, "y": y})


def figures(found):
    known = found.fit.characteristics
    return dict(zip(known.labels, known.values, strict=True))


def assert_is_the_plant(found, dead_time=3):
    truth = lag(np.ones(100 + dead_time), dead_time=dead_time)
    assert_allclose(found.model.step_response(len(truth)), truth, atol=0.05)


@pytest.mark.parametrize("options", [{}, {"model": "oe", "nb": 1, "nf": 1}])
def test_a_free_initial_state_does_not_take_the_place_of_an_early_step(options):
    u = (np.arange(220) >= 10) * 50.0
    y = 21 + lag(u, 0.33, 130, 16) + 0.1 * NOISE[:220]
    found = bi.identify(pd.DataFrame({"u": u, "y": y}), "u", "y", **options)
    assert figures(found)["gain"] == pytest.approx(0.33, rel=0.05)
    assert figures(found)["dead_time"] == pytest.approx(16, abs=2)
    assert not found.validation.fresh
    assert found.validation.passed
    assert "whole log" in " ".join(str(found).split())


def test_a_log_that_begins_in_mid_response_is_not_taken_to_be_at_rest():
    found = bi.identify(log(300)[65:], "u", "y", split=1, **FIRST_ORDER)
    assert not found.fit.at_rest
    assert_is_the_plant(found)


def test_the_model_that_is_printed_is_the_one_that_is_judged():
    table = log()
    found = bi.identify(table, "u", "y", "oe", split=1, nb=1, nf=1)
    shown = found.to_dict()
    assert shown["B"][-1] == shown["parameters"][0] == shown["block"]["B"][-1]
    assert_allclose(found.validation.outputs[0].simulated, found.fit.simulate(table.u, table.y))


def test_a_motor_with_an_encoder_is_an_integrator_and_a_lag():
    u, count = LEVELS[:30].repeat(50), 2 * np.pi / 1024
    angle = count * np.round(held([20], [0.2, 1, 0], 0.02, u) / count)
    found = bi.identify(pd.DataFrame({"u": u, "y": angle}), "u", "y", dt=0.02)
    assert "integrat" in str(found)
    assert_allclose([figures(found)[k] for k in ("gain", "time_constant1")], [20, 0.2], rtol=0.01)


def test_a_mode_that_is_sampled_a_thousand_times_a_period():
    u, w = LEVELS[:60].repeat(500), 2 * np.pi
    y = held([2 * w * w], [1, 0.4 * w, w * w], 0.001, u) + 0.02 * NOISE
    found = bi.identify(pd.DataFrame({"u": u, "y": y}), "u", "y", "process", dt=0.001, order=2)
    own = figures(found)
    assert_allclose([own["gain"], own["frequency1"], own["damping1"]], [2, 1, 0.2], rtol=0.01)
    assert own["dead_time"] < 0.002
    assert found.validation.passed


@pytest.mark.parametrize("model", ["auto", "arx"])
def test_inputs_that_differ_by_rounding_are_not_identified(model):
    u = LEVELS[:40].repeat(10)
    table = pd.DataFrame({"fuel": u, "air": (10 * u / 3).round(3)})
    table["y"] = lag(5 * table.fuel + 2.5 * table.air, 1, 10, 0) + 0.1 * NOISE[:400]
    check = bi.identify(table, ["fuel", "air"], "y", model).validation
    assert check.grade == "not identified"
    assert "fuel" in check.verdict
    assert "air" in check.verdict


@pytest.mark.parametrize("column", ["u", "y"])
def test_a_wild_sample_is_left_out_and_named(column, tmp_path):
    table = log()
    table.loc[100, column] = -9999
    table.to_csv(file := tmp_path / "log.csv", index=False)
    found = bi.identify(file, "u", "y", **FIRST_ORDER)
    assert_is_the_plant(found)
    assert f"-9999 on line 102, column '{column}'" in str(found)
    assert "-9999" not in "".join(bi.identify(file, "u", "y", "arx", keep_outliers=True).log_notes)


PULSE, STEPS = (np.arange(600) == 100) * 50.0, LEVELS[:6].repeat(100)


@pytest.mark.parametrize(
    ("u", "y"),
    [
        (PULSE + 0.1 * STEPS, lag(PULSE + 0.1 * STEPS)),
        (STEPS, lfilter([0] * 9 + [5, -5], [1], STEPS - STEPS[0])),
        (STEPS, STEPS),
        (STEPS, (0.1 * STEPS + 0.2 * NOISE[:600]).round()),
    ],
    ids=["a pulse", "a spike after each step", "steps", "coarse rounding"],
)
def test_what_a_plant_may_do_is_not_wild(u, y):
    noise = 0.01 * NOISE[:600] * (y != y.round()).any()
    assert not wild_samples(u[:, None], (y + noise)[:, None]).any()


def test_a_step_in_the_first_row_needs_the_input_before_it():
    table = pd.DataFrame({"u": 45.0, "y": 20 + lag(np.full(200, 5.0)) + 0.03 * NOISE[:200]})
    with refused("constant at 45", "--before"):
        bi.identify(table, "u", "y")
    assert_is_the_plant(bi.identify(table, "u", "y", before=40, **FIRST_ORDER))


def test_a_long_dead_time_is_found_or_the_limit_is_named():
    table = log(1500, hold=10, dead_time=250)
    assert_is_the_plant(bi.identify(table, "u", "y", **FIRST_ORDER), dead_time=250)
    assert "100 samples" in " ".join(str(bi.identify(table, "u", "y", "arx")).split())


def test_experiments_at_other_levels_share_one_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for k, (a, b) in enumerate([(5, 0), (0, 5), (-5, 0)]):
        step = np.arange(150) >= 10
        y = 10 * k + lag(a * step) + lag(b * step, -1, 10, 8) + 0.03 * NOISE[150 * k :][:150]
        pd.DataFrame({"a": 5 * k + a * step, "b": b * step, "y": y}).to_csv(f"{k}.csv", index=False)
    line = "identify 0.csv 1.csv 2.csv -u a -u b -y y --model process --order 1 --json"
    found = json.loads(command(line).stdout)["characteristics"]
    values = [found[f"{name}[{u}]"]["value"] for name in ("gain", "time_constant1") for u in "ab"]
    assert_allclose(values, [2, -1, 20, 10], rtol=0.03)


def test_step_tests_at_different_loads_give_the_plants_gain():
    step = 5.0 * (np.arange(200) >= 20)
    logs = [
        pd.DataFrame({"u": u + step, "y": 80 + lag(step) + 0.03 * NOISE[10 * u :][:200]})
        for u in (30, 50, 60)
    ]
    found = bi.identify(logs, "u", "y", **FIRST_ORDER)
    assert_is_the_plant(found)
    assert "level of y in each log" in found.log_notes[0]
    # Only the three steps tell of the gain, each from 20 rows before it and some 120 after.
    # Their levels alone would give this standard error, even with the dynamics known.
    assert found.fit.characteristics.stderr[0] > 0.03 / 5 * np.sqrt((1 / 20 + 1 / 120) / 3)


def test_a_steady_drift_is_taken_out_and_named():
    table = log(1000)
    assert not bi.identify(table, "u", "y", **FIRST_ORDER).log_notes
    found = bi.identify(table.assign(y=table.y + 0.002 * table.time), "u", "y", "ss", order=2)
    assert_is_the_plant(found)
    assert found.log_notes[0].startswith("y drifts by 2")
    assert found.validation.outputs[0].simulation_rmse < 0.04


def test_a_time_of_day_may_lie_past_midnight():
    table = log(400).assign(time=pd.date_range("2026-03-09 22:00", periods=400, freq="min"))
    assert len(bi.identify(table, "u", "y", start="01:00", split=1, na=1).fit.record.y) == 220


def test_the_model_takes_a_fresh_state_after_a_gap():
    table = log(900).drop([*range(100, 190), *range(600, 700)])
    found = bi.identify(table, "u", "y", **FIRST_ORDER)
    assert_is_the_plant(found)
    assert found.validation.outputs[0].simulation_rmse < 0.04


@pytest.mark.parametrize(("start", "stop"), [(600, 1798), ("08:10", "2026-03-09 08:29:58")])
def test_a_range_of_time_leaves_the_rest_out(start, stop):
    table = log(1200)
    table.loc[(table.time < 600) | (table.time > 1798), "y"] += 5
    if isinstance(start, str):
        table["time"] = pd.Timestamp("2026-03-09 08:00") + pd.to_timedelta(table.time, "s")
    found = bi.identify(table, "u", "y", start=start, stop=stop, split=1, **FIRST_ORDER)
    assert len(found.fit.record.y) == 600
    assert_is_the_plant(found)


def test_the_command_takes_several_outputs_and_a_delay_for_each_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = LEVELS[:120].reshape(2, 60).repeat(10, axis=1)
    y = lag(a) + lag(b, -1, dead_time=0)
    table = pd.DataFrame(
        {"a": a, "b": b, "y": y + 0.01 * NOISE[:600], "z": 0.01 * NOISE[-600:] - y}
    )
    table.to_csv("log.csv", index=False)
    line = "identify log.csv -u a -u b -y y -y z --model ss --order 1 --nk 4,1 --save m.json"
    assert command(f"{line} --report r.html").exit_code == 0
    gains = bi.load_model("m.json").model.step_response(200)[-1]
    assert_allclose(gains, [[2, -1], [-2, 1]], atol=0.03)


def test_a_plant_too_slow_for_part_of_a_long_log_is_found_from_block_means():
    u = np.append(0, LEVELS[:9]).repeat(3000)
    found = bi.fit(u, lag(u, time=2000, dead_time=300) + 0.1 * NOISE, "process", order=1)
    assert "means" in found.remarks[0]
    assert_allclose(found.characteristics.values, [2, 300, 2000], rtol=0.03)
