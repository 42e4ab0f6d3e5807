import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import blockident as bi
from tests.calibration import record
from tests.papers import with_gaps
from tests.support import A, B, lagged, least_squares, refused, run

ORDERS = {
    "arx": {"na": 2, "nb": 2, "nk": 1},
    "armax": {"na": 2, "nb": 2, "nc": 1, "nk": 1},
    "oe": {"nb": 2, "nf": 2, "nk": 1},
    "bj": {"nb": 2, "nc": 1, "nd": 1, "nf": 2, "nk": 1},
}


def log(plant="arx", seed=0, steps=2000):
    data, _ = record(plant, seed, steps)
    return pd.DataFrame({"time": 0.5 * np.arange(steps), "u": data["u"] + 50, "y": data["y"] + 300})


@pytest.mark.parametrize("model", ORDERS)
def test_orders_are_found_and_the_model_passes(model):
    found = bi.identify(log(model), "u", "y", model)
    assert (found.orders, found.model.dt, found.validation.passed) == (ORDERS[model], 0.5, True)
    assert_allclose(found.model.B, B, atol=0.06)
    settled = run(found.fit.block(), u=np.full(200, 50.0)).final("y")
    assert settled == pytest.approx(300, abs=0.5)


@pytest.mark.parametrize("model", ["armax", "oe", "bj"])
@pytest.mark.survey
def test_offline_intervals_cover_on_short_records_with_gaps(model):
    covered = []
    for seed in range(25):
        data, truth = record(model, seed, 400)
        data = with_gaps({name: 1e3 * x[100:] for name, x in data.items()}, 0.003, seed)
        low, high = bi.fit(**data, model=model, **ORDERS[model]).estimates.intervals().T
        covered.append((low < [*truth, 0]) & ([*truth, 0] < high))
    assert 0.88 < np.mean(covered) < 0.995


def test_long_and_zero_delays_and_high_orders_for_each_input():
    u, e = (
        np.random.default_rng(0).normal(size=(3000, 2)),
        np.random.default_rng(1).normal(size=3000),
    )
    poles = np.r_[1, np.zeros(9), -0.5]
    y = (
        lfilter([2], poles, u[:, 0])
        + lfilter([0] * 37 + [1, -1], poles, u[:, 1])
        + lfilter([0.1], poles, e)
    )
    assert bi.fit(u, y).orders == {"na": 10, "nb": [1, 2], "nk": [0, 37]}


def test_the_held_out_part_never_reaches_the_model():
    table = log()
    spoilt = table.assign(y=np.r_[table.y[:1000], np.random.default_rng(0).normal(size=1000)])
    found, other = (bi.identify(rows, "u", "y", "arx") for rows in (table, spoilt))
    assert repr(found.model) == repr(other.model)
    assert not other.validation.passed
    X = np.column_stack([-lagged(table.y, [1, 2]), lagged(table.u, [1, 2]), np.ones(2000)])
    assert_allclose(
        found.fit.estimates.values, least_squares(X[2:1000], table.y[2:1000]), rtol=1e-8
    )


@pytest.mark.parametrize("model", ["hammerstein", "wiener", "hammerstein-wiener"])
def test_nonlinear_plants_and_their_blocks(model):
    random = np.random.default_rng(0)
    u = random.uniform(2, 6, 1200)
    x = lfilter([0, 0.3], [1, -0.7], u + ("hammerstein" in model) * 0.3 * u**2)
    clean = 20 + x - ("wiener" in model) * 0.03 * x**2
    table = pd.DataFrame({"u": u, "y": clean + 0.01 * random.normal(size=1200)})[100:]
    found = bi.identify(table, "u", "y", model, degree=2)
    # One record in 100 keeps a needless direct term by chance, so only the last lag is checked.
    assert (found.orders["nf"], found.orders["nk"] + found.orders["nb"] - 1) == (1, 1)
    assert found.validation.outputs[0].simulation_rmse == pytest.approx(0.01, rel=0.1)
    assert_allclose(run(found.fit.block(), u=u)["y"][100:], clean[100:], atol=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sensor_that_loses_the_sign(sign):
    u = np.random.default_rng(0).normal(size=1000).repeat(3) + 1
    y = sign * abs(lfilter([0, 0.3], [1, -0.7], u))
    found = bi.fit(u, y, "wiener", nb=1, nf=1, nk=1)
    assert_allclose(run(found.block(), u=u)["y"], y, atol=1e-4)


@pytest.mark.parametrize("model", ["arx", "oe"])
def test_a_fit_warm_starts_an_online_block(model):
    table = log(model, steps=1000)
    whole, first = (bi.fit(t.u, t.y, model, **ORDERS[model]) for t in (table, table[:500]))
    rest = run(first.estimator(), u=table.u[498:], y=table.y[498:]).final("parameters")
    tolerance = 1e-6 if model == "arx" else 1
    assert (abs(rest - whole.estimates.values) < tolerance * whole.estimates.stderr).all()


def test_forgetting_gives_the_latest_plant():
    u, e = np.random.default_rng(0).normal(size=(2, 4000))
    y = lfilter(B, A, u * np.where(np.arange(4000) < 1000, 1, 2)) + lfilter([0.1], A, e)
    found = bi.identify(pd.DataFrame({"u": u, "y": y}), "u", "y", forgetting=0.99, **ORDERS["arx"])
    assert_allclose(found.model.B, [0, 2, 1], atol=0.03)


def test_the_saved_diagram_reads_the_log_and_gives_the_same_estimate(tmp_path):
    log().drop(range(300, 310)).to_csv(file := tmp_path / "log.csv", index=False)
    found = bi.identify(file, "u", "y", "arx")
    found.diagram.save(tmp_path / "d.json")
    source = json.loads((tmp_path / "d.json").read_text())["blocks"]["u"]
    assert (source["type"], sorted(source)) == ("FromFile", ["columns", "path", "type"])
    again = bi.simulate(bi.Diagram.load(tmp_path / "d.json")).final("est.parameters")
    assert_allclose(again, found.fit.estimates.values, rtol=1e-8)


@pytest.mark.parametrize(
    ("table", "options", "phrases"),
    [
        (log().assign(u=3), {}, ["u", "constant at 3"]),
        (log()[:30], {}, ["too few rows", "15"]),
        (log().assign(u="on"), {}, ["'on'", "not a number"]),
        (log(), {"model": "neural"}, ["model", "hammerstein-wiener", "'neural'"]),
        (log(), {"nc": 2}, ["nc", "na, nb, nk"]),
        (log(), {"na": -1}, ["na", "-1"]),
        (log(), {"na": 900, "nb": 900, "nk": 1}, ["too few"]),
        (log(), {"split": 1.5}, ["split", "1.5"]),
        (log(), {"split": 0.999, "na": 2}, ["settled samples"]),
        (log(), {"dt": 1}, ["dt", "0.5 s, from the column"]),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, list) else "",
)
def test_bad_input_is_named(table, options, phrases):
    with refused(*phrases):
        bi.identify(table, "u", "y", **options)


def lag(u, delay=2):
    return lfilter([0] * delay + [0.2], [1, -0.9], u)


def gain(model):
    return model.frequency_response(0).real


NOISE, SIGNS = (
    np.random.default_rng(1).normal(size=16_000),
    np.random.default_rng(2).choice([-1.0, 1.0], 16_000),
)


@pytest.mark.parametrize("model", ["arx", "oe"])
@pytest.mark.parametrize("sigma", [0, 0.02])
def test_a_step_test(model, sigma):
    u = (np.arange(1000) > 20) * 1.0
    table = pd.DataFrame({"u": u, "y": lag(u) + 20 + sigma * NOISE[:1000]})
    found = bi.identify(table, "u", "y", model)
    assert_allclose(found.model.step_response(100), lag(np.ones(100)), atol=0.1)
    assert "whole log" in " ".join(str(found).split())


def test_a_closed_loop_log_gives_the_plant_and_not_the_controller():
    u, y, integral = np.zeros(2000), np.zeros(2000), 0.0
    for k in range(1, 2000):
        y[k] = 0.9 * y[k - 1] + 0.2 * u[k - 1] + 0.1 * NOISE[k]
        integral += 0.2 * (miss := SIGNS[k // 200] - y[k])
        u[k] = 2 * miss + integral
    found = bi.identify(pd.DataFrame({"u": u, "y": y}), "u", "y", "arx")
    assert found.orders == {"na": 1, "nb": 1, "nk": 1}
    assert "closed loop" in str(found)


def regulated(proportional=2.0, integral=0.0, pole=0.9, target=0.0, dither=0.0):
    u, y, total = np.zeros(2000), np.zeros(2000), 0.0
    for k in range(1, 2000):
        y[k] = pole * y[k - 1] + 0.2 * u[k - 1] + 0.1 * NOISE[k]
        miss = target * SIGNS[k // 200] - y[k]
        total += integral * miss
        u[k] = proportional * miss + total + dither * SIGNS[k]
    return pd.DataFrame({"time": np.arange(2000), "valve": u + 40, "y": y + 20})


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (regulated(), {}),
        (regulated().round(2), {"split": 1, "model": "arx"}),
        (regulated(), {"na": 0, "nb": 1, "nk": 0}),
        (regulated(), {"model": "oe", "nb": 1, "nf": 1, "nk": 1}),
        (regulated(), {"resample": 2, "model": "arx"}),
        (regulated(integral=0.2), {"model": "arx"}),
        (regulated(pole=0.4), {"model": "arx"}),
    ],
    ids=["P", "rounded", "direct", "oe", "resampled", "PI", "deadbeat"],
)
def test_pure_regulation_never_passes(table, options):
    verdict = bi.identify(table, "valve", "y", **options).validation.verdict
    assert verdict.startswith("Not identified: The input valve is fully determined by the output")
    assert "set point" in verdict


def test_pure_regulation_fails_an_online_estimator():
    table = regulated()
    result = run(bi.RecursiveARX(0, 1, 0, intercept=True), u=table.valve, y=table.y)
    assert "fully determined" in bi.validate(result).verdict


@pytest.mark.parametrize("excitation", [{"target": 1}, {"target": 0.2}, {"dither": 0.5}])
def test_a_set_point_or_dither_shows_the_plant(excitation):
    found = bi.identify(regulated(**excitation), "valve", "y", "arx")
    assert not found.validation.regulated
    assert_allclose(found.model.B, [0, 0.2], atol=0.04)


@pytest.mark.parametrize("u", [NOISE[:1000], SIGNS[:100].repeat(10)], ids=["white", "steps"])
def test_a_direct_term_in_open_loop_passes_with_a_note(u):
    y = lfilter([1, 0.5], [1, -0.7], u) + lfilter([0.01], [1, -0.7], NOISE[-1000:])
    found = bi.identify(pd.DataFrame({"u": u, "y": y}), "u", "y", "arx")
    assert (found.orders["nk"], found.validation.passed) == (0, True)
    assert "responds within the sample" in found.validation.notes[0]


@pytest.mark.parametrize(("hold", "hum"), [(3, 0), (207, 0.5)], ids=["fast input", "hum"])
def test_resampling_folds_nothing_into_the_model(tmp_path, hold, hum):
    time, u = np.arange(16_000) / 1000, SIGNS.repeat(hold)[:16_000]
    plant = [0, 0.01], [1, -0.995]
    y = lfilter(*plant, u) + 0.002 * NOISE
    table = pd.DataFrame({"time": time, "u": u + hum * np.sin(2 * np.pi * 49.8 * time), "y": y})
    table.to_csv(tmp_path / "log.csv", index=False)
    found = bi.identify(tmp_path / "log.csv", "u", "y", "arx", resample=0.02)
    assert_allclose(found.model.step_response(60), lfilter(*plant, np.ones(1200))[::20], atol=0.03)
    again = bi.simulate(found.diagram).final("est.parameters")
    assert_allclose(again, found.fit.estimates.values, rtol=1e-6, atol=1e-10)


def test_a_report_never_replaces_the_log(tmp_path):
    file = tmp_path / "log.html"
    log(steps=200).to_csv(file, index=False)
    found = bi.identify(file, "u", "y", "arx")
    for subject in found, bi.simulate(found.diagram):
        with refused("log.html", "u uses this file"):
            bi.report(subject, file)


@pytest.mark.parametrize("model", ["arx", "oe"])
def test_gaps_in_the_input_do_not_hide_a_dead_time(model):
    u, y = SIGNS[:4000].copy(), lag(SIGNS[:4000], 30) + 0.05 * NOISE[:4000]
    u[::50] = np.nan
    assert gain(bi.fit(u, y, model).model) == pytest.approx(2, rel=0.1)


def test_many_gaps_do_not_push_c_onto_the_unit_circle():
    y = np.where(
        np.random.default_rng(0).random(4000) < 0.1, np.nan, lag(SIGNS[:4000]) + 0.05 * NOISE[:4000]
    )
    found = bi.fit(SIGNS[:4000], y, "armax", na=1, nb=1, nc=1, nk=2)
    assert abs(found.model.C[1] + 0.9) < 3 * found.estimates.stderr[2] < 0.1
    assert found.noise_variance**0.5 == pytest.approx(0.05, rel=0.05)


def test_a_quiet_start_does_not_decide_the_orders():
    u = np.where(np.arange(16_000) < 3200, 0, SIGNS)
    assert bi.fit(u, lfilter(B, A, u) + 0.1 * NOISE, "oe").orders == ORDERS["oe"]


def test_a_nonlinear_model_of_the_whole_log_is_not_said_to_be_judged_on_fresh_data():
    found = bi.identify(log("oe", steps=500), "u", "y", "wiener", split=1, **ORDERS["oe"])
    assert not found.validation.fresh
    assert "Judged on the data that it was fitted to" in str(found)


def test_drift_and_noise_free_data_are_no_faults():
    table = pd.DataFrame({"u": SIGNS[:2000], "y": lag(SIGNS[:2000])})
    assert bi.identify(table, "u", "y", "oe", split=1, nb=1, nf=1, nk=2).validation.passed
    drifting = table.assign(y=table.y + 0.01 * np.arange(2000) + 0.05 * NOISE[:2000])
    found = bi.identify(drifting, "u", "y", "bj", nb=1, nc=1, nd=1, nf=1, nk=2)
    assert gain(found.model) == pytest.approx(2, rel=0.1)


def test_inputs_that_cannot_show_the_model_are_refused():
    with refused("u1, u2 move together"):
        bi.fit(np.c_[SIGNS, 2 * SIGNS], lag(SIGNS))
    with refused("2 levels", "degree 3"):
        bi.fit(SIGNS, lag(SIGNS), "hammerstein")


def test_a_plant_that_is_really_unstable_is_found_to_be():
    r, e = SIGNS[:2000], 0.1 * NOISE[:2000]
    y = lfilter([0, 1], [1, -0.5], r) + lfilter([1], [1, -0.5], e)  # a pole at 1.2, u = r - 0.7 y
    assert_allclose(bi.fit(r - 0.7 * y, y).model.A, [1, -1.2], atol=0.01)


def test_an_option_that_a_fit_cannot_honour_is_refused():
    u, y = np.random.default_rng(0).normal(size=(2, 200))
    with refused("intercept", "always has one"):
        bi.fit(u, y, "hammerstein", intercept=False)
    with refused("degree", "linear"):
        bi.fit(u, y, degree=2)
    with refused("fit_iml", "with_enable"):
        bi.fit_iml(u, y, 1, 1, 1, 2, with_enable=True)
