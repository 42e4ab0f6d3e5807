"""Grades against the true error of the response, and advice against what following it does."""

import json
import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import blockident as bi
from blockident.analysis.residuals import independence, nrmse_fit
from tests.grading import METHODS, SCENARIOS, coloured, held, held_out, ordinary, scenario, share
from tests.support import A, B, command, lagged, least_squares, run

LAG, SLOW = ([0, 0, 0.2], [1, -0.9]), ([0, 0, 0.001], np.poly([0.95, 0.99]))


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def binary(n, hold, seed=0):
    return held(np.random.default_rng(100 + seed), n, hold, hold, [-1.0, 1.0])


def open_loop(u, b, a, equation=0.0, sensor=0.0, seed=0):
    w, (e, v) = lfilter(b, a, u), noise((2, len(u)), seed + 200)
    return {"u": u, "y": w + lfilter([equation], a, e) + sensor * w.std() * v}


def p_control(b, a, gain, target, e, sensor=0.0):
    """a y = b u + e, under u = gain (target - y), with noise on the sensor."""
    loop, v = np.polynomial.polynomial.polyadd(a, gain * np.array(b)), sensor * noise(len(e), 9)
    y = lfilter(gain * np.array(b), loop, target - v) + lfilter([1], loop, e) + v
    return {"u": gain * (target - y), "y": y}


def changing(gains, seed=0):
    u = binary(len(gains), 20, seed)
    return open_loop(gains * u, *LAG, equation=0.02, seed=seed) | {"u": u}


def checked(block, data, **options):
    return bi.validate(run(block, **data), **options)


def step_error(model, b, a, steps):
    truth = lfilter(b, a, np.ones(steps))
    return 100 * np.linalg.norm(model.step_response(steps) - truth) / np.linalg.norm(truth)


def on_regressors(data, *orders, **options):
    d = bi.Diagram(steps=len(data["y"]))
    u, y = (d.add(name, bi.FromArray(values=data[name])) for name in "uy")
    phi = d.add("phi", bi.Regressors(*orders, **options), u=u, **({"y": y} if orders[0] else {}))
    d.add("est", bi.RLS(), regressors=phi, y=y)
    return bi.validate(bi.simulate(d))


def test_grades_on_held_out_rows_follow_the_true_error():
    found = {n: [held_out(n, 0, model) for model in ("arx", "oe")] for n in SCENARIOS}
    rows = [row for pair in found.values() for row in pair]
    wrong = [row for row in rows if row.truth > 20]
    assert share([row for row in rows if row.truth < 5], "good", "fair") >= 0.85
    assert share(wrong, "good") <= 0.05
    assert share(wrong, "fair") <= 0.25
    for name in "sensor noise, 1%", "sensor noise, 10%", "rounding":
        assert share(found[name], "good") == 1
    assert share(found["PI, set point 0"], "not identified") == 1


def test_wrong_models_of_ordinary_experiments_are_not_good_on_their_own_rows():
    names = ["OE fit", "RecursiveARX", "RecursiveARX(4, 4), no dead time"]
    rows = [METHODS[name](ordinary(seed)) for seed in range(18) for name in names]
    wrong = [row for row in rows if row.truth > 10]
    assert len(wrong) > 10
    assert share(wrong, "good") < 0.05
    assert share([row for row in rows if row.truth < 5], "good", "fair") > 0.95
    assert 0.7 < np.median([row.error / row.truth for row in wrong]) < 1.5


@pytest.mark.parametrize(("gain", "grade"), [(1.05, "good"), (1.15, "fair"), (1.4, "poor")])
@pytest.mark.parametrize("units", [(1, 1, 0), (1e-9, 1e7, 1e4)], ids=["plain", "odd units"])
def test_the_error_is_that_of_the_response_in_any_units(gain, grade, units):
    of_u, of_y, offset = units
    first, second = (open_loop(binary(1000, 20, k), *LAG, equation=0.005, seed=k) for k in (0, 1))
    fit = bi.fit(of_u * (first["u"] + offset), of_y * (first["y"] + offset), na=1, nb=1, nk=2)
    data = {"u": of_u * (second["u"] + offset), "y": of_y * (gain * second["y"] + offset)}
    verdict = bi.validate(fit, data=data)
    assert verdict.error == pytest.approx(100 * (gain - 1), abs=0.7)
    assert (verdict.grade, verdict.passed) == (grade, grade != "poor")
    assert verdict.verdict.startswith(grade.title())


def test_a_right_model_passes_under_feedback_with_a_weak_dither():
    for seed in range(20):
        dither, e = noise((2, 2000), seed)
        verdict = checked(
            bi.RecursiveARX(1, 1), p_control([0, 0.5], [1, -0.95], 1, 0.2 * dither, 0.1 * e)
        )
        assert verdict.passed
        assert "feedback hides the steady state" in verdict.verdict.lower()


@pytest.mark.parametrize(("pole", "words"), [(1.05, "is unstable"), (1, "integrates")])
@pytest.mark.parametrize("level", [0, 0.01])
def test_unstable_and_integrating_plants_are_judged_by_prediction(pole, words, level):
    def record(b=0.1, pole=pole, seed=0):
        return p_control([0, b], [1, -pole], 3, binary(2000, 10, seed), level * noise(2000, seed))

    result = run(bi.RecursiveARX(1, 1), **record())
    for verdict in bi.validate(result), bi.validate(result, data=record(seed=1)):
        assert verdict.passed
        assert re.search(f"{words}.*judged by prediction", verdict.verdict)
    assert bi.identify(pd.DataFrame(record()), "u", "y", na=1, nb=1, nk=1).validation.passed
    assert on_regressors(record(), 1, 1).passed
    assert bi.validate(result, data=record(b=0.15)).grade == "poor"
    assert bi.validate(result, data=record(pole=pole + 0.1)).grade == "poor"


def test_start_sets_the_rows_of_every_figure():
    data = changing(np.repeat([1, 2], 2000))
    result = run(bi.RecursiveARX(1, 1, 2, forgetting=0.99), **data)
    verdict, model = bi.validate(result, start=3000), bi.model(result)
    by_hand = nrmse_fit(data["y"][3000:], lfilter(model.B, model.A, data["u"])[3000:])
    assert verdict.simulation_fit == pytest.approx(by_hand, abs=0.2)
    assert bi.validate(result).simulation_fit < by_hand - 30
    assert "1,000 samples from sample 3000 on." in str(verdict).replace("3,000", "3000")
    assert verdict.grade == "good"


@pytest.mark.parametrize(
    "gains",
    [np.repeat([1, 2], 2000), np.repeat([1, 2], [3400, 600]), np.linspace(1, 4, 4000)],
    ids=["jump", "late jump", "ramp"],
)
def test_a_last_estimate_is_judged_against_the_latest_plant(gains):
    tracking = checked(bi.RecursiveARX(1, 1, 2, forgetting=0.98), changing(gains))
    assert (tracking.grade, tracking.bias) == ("good", None)
    assert "on the rows from" in tracking.notes[0]
    average = checked(bi.RecursiveARX(1, 1, 2), changing(gains))
    assert average.grade == "poor"
    assert "forgetting" in average.verdict


def test_rows_in_which_the_estimator_was_disabled_do_not_count():
    data, enable = changing(np.ones(3000)), np.arange(3000) // 500 != 4
    data["y"][2010:2490] = 5 + coloured(np.random.default_rng(0), 480, 0.95)  # the sensor was off
    result = run(bi.RecursiveARX(1, 1, 2, with_enable=True), **data, enable=enable)
    verdict = bi.validate(result)
    assert (verdict.grade, verdict.bias) == ("good", None)
    assert verdict.outputs[0].residual_rms == pytest.approx(0.02, rel=0.05)
    assert verdict.simulation_fit > 90
    assert "biased" not in bi.summary(result)


def test_an_estimate_that_the_data_do_not_determine_never_passes():
    data = open_loop(binary(500, 10), *LAG)
    verdict = checked(bi.RecursiveARX(1, 1, 2), data | {"u": np.outer(data["u"], [1, 2])})
    assert verdict.simulation_fit == pytest.approx(100)
    assert (verdict.grade, verdict.error, verdict.passed) == ("not identified", np.inf, False)
    assert "Move them separately" in verdict.verdict


@pytest.mark.parametrize("rest", [5, 20, 200])
def test_a_single_step_is_graded_by_its_true_error(rest):
    data = open_loop(1.0 * (np.arange(1000) >= rest), *SLOW, sensor=0.02)
    fit = bi.fit(data["u"] + 50, data["y"] + 300, "oe", nb=1, nf=2, nk=2)
    verdict, truth = bi.validate(fit), step_error(fit.model, *SLOW, 333)
    assert verdict.error == pytest.approx(truth, abs=2) if truth < 20 else not verdict.passed
    assert verdict.passed or "longer rest" in verdict.verdict


@pytest.mark.parametrize("begins", [1400, 1490])
def test_rows_that_begin_in_mid_response_neither_make_an_error_nor_hide_one(begins):
    u = np.zeros(3000)
    u[200:700] = u[begins:1540] = 1  # the last pulse straddles the middle
    data = open_loop(u, [0, 0.04], [1, -0.98], sensor=0.01)
    found = bi.identify(pd.DataFrame(data), "u", "y", "oe", nb=1, nf=1, nk=1)
    assert step_error(found.model, [0, 0.04], [1, -0.98], 200) < 1
    assert found.validation.error < 3
    for first in 1500, 1535:
        fresh = {"u": u[first:], "y": data["y"][first:]}
        assert bi.validate(found.fit, data=fresh).grade != "poor"
        assert not bi.validate(found.fit, data=fresh | {"y": 1.4 * fresh["y"]}).passed
    assert bi.validate(found.fit, data={"u": u[1500:], "y": data["y"][1500:]}).grade == "good"


def test_a_later_window_that_begins_in_a_pulse_shows_no_change():
    u = np.zeros(3000)
    u[200:700] = u[1990:2040] = 1
    data = open_loop(u, [0, 0.04], [1, -0.98], sensor=0.01)
    assert bi.validate(bi.fit(**data, model="oe", nb=1, nf=1, nk=1)).error < 2


def test_a_short_memory_earns_no_better_grade_from_short_windows():
    x = ordinary(89)  # a slow plant, whose ARX model is far off
    nb, nf, nk = x.orders.values()
    for forgetting in 0.98, 0.995:
        result = run(
            bi.RecursiveARX(nf, nb, nk, intercept=True, forgetting=forgetting), u=x.u, y=x.y
        )
        assert x.error_of(bi.model(result)) > 50
        assert not bi.validate(result).passed


@pytest.mark.parametrize("options", [{"reset_on": "rising"}, {"forgetting": 0.9999}])
def test_an_estimate_of_the_whole_run_is_judged_on_the_whole_run(options):
    data = changing(np.repeat([1, 1.3, 1.1], [2000, 1000, 1000]))  # the last is their average
    reset = {"reset": np.zeros(4000)} if "reset_on" in options else {}
    verdict = checked(bi.RecursiveARX(1, 1, 2, **options), data | reset)
    assert verdict.outputs[0].response.first == 0


def test_an_estimate_since_a_reset_is_judged_on_the_rows_since_then():
    data = changing(np.repeat([1, 2], [3400, 600])) | {"reset": np.arange(4000) == 3450}
    assert checked(bi.RecursiveARX(1, 1, 2, reset_on="rising"), data).error < 2


def test_a_long_delay_and_a_long_gap_at_the_end():
    data = open_loop(noise(2000), [0] * 700 + [1], [1, -0.8], equation=0.01)
    assert bi.validate(bi.fit(**data, na=1, nb=1, nk=700)).grade == "good"
    data = changing(np.ones(2000))
    data["y"][800:] = np.nan
    assert checked(bi.RecursiveARX(1, 1, 2), data).grade == "good"


def test_a_regulator_in_fresh_data_does_not_undo_an_estimate_from_open_loop():
    result = run(bi.RecursiveARX(1, 1), **open_loop(noise(1000), [0, 0.5], [1, -0.9], 0.1))
    regulated = p_control([0, 0.5], [1, -0.9], 0.5, np.zeros(1000), 0.1 * noise(1000, 1))
    assert checked(bi.RecursiveARX(1, 1), regulated).grade == "not identified"
    assert bi.validate(result, data=regulated).grade != "not identified"
    still = bi.validate(result, data={"u": np.zeros(500), "y": noise(500)}).verdict
    assert ("stand still" in still, "split" in still) == (True, False)


def test_steps_before_the_residuals_settle_still_test_the_response():
    data = open_loop(1.0 * (abs(np.arange(2000) - 25) < 15), *LAG, equation=0.001)
    verdict = checked(bi.RecursiveARX(1, 1, 2), data)
    assert (verdict.start > 40, verdict.grade) == (True, "good")
    assert not checked(bi.RecursiveARX(0, 1, 2), data).passed


@pytest.mark.parametrize(("every", "length"), [(30, 1), (700, 100)])
def test_gaps_neither_hide_an_error_nor_make_one(every, length):
    data = open_loop(binary(3000, 50), *SLOW, sensor=0.1)
    data["u"][np.arange(3000) % every >= every - length] = np.nan
    data["y"][(np.arange(3000) + 13) % every >= every - length] = np.nan
    for fit in bi.fit(**data, model="oe", nb=1, nf=2, nk=2), bi.fit(**data, na=2, nb=1, nk=2):
        verdict = bi.validate(fit)
        truth = step_error(fit.model, *SLOW, verdict.outputs[0].response.horizon)
        assert verdict.error == pytest.approx(truth, rel=0.2, abs=1)


def test_a_slow_sensor_and_a_short_record():
    data = open_loop(binary(3000, 50), *SLOW, sensor=0.05)
    data["y"][np.arange(3000) % 10 > 0] = np.nan
    assert bi.validate(bi.fit(**data, model="oe", nb=1, nf=2, nk=2)).passed
    assert checked(bi.RecursiveARX(1, 1), open_loop(noise(60), [0, 1], [1, -0.5], 0.05)).passed


@pytest.mark.parametrize("sensor", [0, 0.3])
def test_the_worst_of_several_outputs_decides(sensor):
    u = np.column_stack([binary(3000, 30), 1e3 * binary(3000, 45, 1)])
    first = open_loop(u @ [1, 5e-4], [0, 0.1], [1, -0.9], equation=0.01)
    second = open_loop(u @ [1, 3e-3], [0, 1e-6], [1, -0.97], 3e-7, sensor, seed=1)
    verdict = checked(bi.RecursiveARX(1, 1), {"u": u, "y": np.c_[first["y"], second["y"]]})
    assert verdict.outputs[0].error < 5
    assert verdict.grade == ("poor" if sensor else "good")
    assert not sensor or re.match(r"Poor: For y.*2?.*RecursiveOE", verdict.verdict)


def test_regressors_are_read_as_the_dynamic_model_that_they_are():
    for levels in {"equation": 1e-4}, {"sensor": 0.1}:
        data = open_loop(binary(2000, 50), *SLOW, **levels)
        as_arx = checked(bi.RecursiveARX(2, 1, 2), data)
        X = np.hstack([lagged(data["u"], [2]), -lagged(data["y"], [2, 1])])
        by_hand = checked(bi.RLS(), {"regressors": X, "y": data["y"]})
        for verdict in on_regressors(data, 2, 1, 2), by_hand:
            assert (verdict.grade, verdict.bias) == (as_arx.grade, as_arx.bias)
            assert verdict.error == pytest.approx(as_arx.error, rel=0.1, abs=0.3)
    assert "RecursiveOE(nb=1, nf=2, nk=2" in on_regressors(data, 2, 1, 2).verdict
    white = open_loop(noise(2000), *LAG, sensor=0.05)
    assert [on_regressors(white, 0, taps).grade for taps in (5, 50)] == ["poor", "good"]


def test_regressors_from_pure_regulation_are_not_identified():
    x = scenario("PI, set point 0", 0)
    verdict = on_regressors({"u": x.u, "y": x.y}, 1, 1, intercept=True)
    assert verdict.verdict.startswith("Not identified: The input in the regressors is fully")


def test_a_run_that_kept_no_standard_errors_is_graded_without_them():
    live = bi.Simulation(bi.RecursiveARX(2, 2), record=["error", "normalized_error"])
    data = open_loop(noise(1100), B, A, 0.1)
    live.advance({port: values[:100] for port, values in data.items()})
    result = live.advance({port: values[100:] for port, values in data.items()})
    verdict = bi.validate(result)
    assert (verdict.grade, verdict.estimates.stderr) == ("good", None)
    assert "standard error" not in str(verdict)


def test_nonlinear_regressors():
    u, y, e = (
        1 + 0.5 * held(np.random.default_rng(0), 2000, 5, 40, None),
        np.ones(2000),
        noise(2000),
    )
    level = y.copy()
    for k in range(1, 2000):
        y[k] = 0.6 * y[k - 1] + 0.15 * u[k - 1] * y[k - 1] + 0.3 * u[k - 1] ** 2 + 0.02 * e[k]
        level[k] = level[k - 1] + 0.05 * (u[k - 1] - np.sqrt(level[k - 1])) + 0.002 * e[k]
    assert "Add nonlinear" in on_regressors({"u": u, "y": y}, 1, 1, intercept=True).verdict
    assert on_regressors({"u": u, "y": y}, 1, 1, degree=2, intercept=True).grade == "good"
    X = np.column_stack([level, np.sqrt(level), u])[:-1]
    assert checked(bi.RLS(), {"regressors": X, "y": level[1:]}).grade == "good"


def test_coupled_equations_with_regressors_of_their_own():
    v, e = np.c_[binary(3000, 30), binary(3000, 45, 1)], 0.01 * noise((3000, 2))
    speed, i, X = 1 + 0.5 * np.sin(np.arange(3000) / 200), np.zeros((3000, 2)), np.zeros((3000, 6))
    for k in range(1, 3000):  # a motor's d and q axes
        X[k] = [*i[k - 1], *(speed[k] * i[k - 1, ::-1] * [1, -1]), *v[k - 1]]
        i[k] = [0.9, 0.05, 0.1] @ X[k].reshape(3, 2) + e[k]
    result = run(bi.RLS(mask=np.tile(np.eye(2), 3)), regressors=X, y=i)
    assert bi.validate(result).passed
    assert not bi.validate(result, data={"regressors": X * [1, 1, 1, 1, 2, 2], "y": i}).passed


def test_static_regressors():
    random = np.random.default_rng(0)
    X = np.column_stack([coloured(random, 1000, 0.9), coloured(random, 1000, 0.5), np.ones(1000)])
    line, e = X @ [1, -0.5, 2], 0.1 * coloured(random, 1000, 0.8)
    result = run(bi.RLS(), regressors=X, y=line + e)
    assert (bi.validate(result).grade, bi.validate(result).bias) == ("good", None)
    shifted = bi.validate(result, data={"regressors": X, "y": line + e + 0.3 * line.std()})
    assert shifted.error == pytest.approx(30, abs=2)
    assert "the plant differs in these" in shifted.verdict
    curved = {"regressors": X, "y": line + e + 0.4 * X[:, 1] ** 2}
    assert "Add nonlinear regressors" in checked(bi.RLS(), curved).verdict
    assert checked(bi.RLS(), curved | {"regressors": np.c_[X, X[:, 1] ** 2]}).grade == "good"
    assert (
        checked(bi.RLS(), {"regressors": X, "y": lfilter([0.2], [1, -0.8], line - 2)}).grade
        == "poor"
    )


@pytest.mark.parametrize("shape", ["line", "quadratic", "sine"])
def test_regressors_that_are_smooth_functions_of_time(shape):
    t = np.arange(2000) / 2000
    columns = {"line": [t**0, t], "quadratic": [t**0, t, t**2]}
    X = np.transpose(columns.get(shape, [np.sin(300 * t), np.cos(300 * t)]))
    for seed in range(3):
        verdict = checked(bi.RLS(), {"regressors": X, "y": X.sum(1) + 0.05 * noise(2000, seed)})
        assert verdict.grade == "good"


def test_a_time_series():
    series = {"y": lfilter([1], A, noise(1000))}
    assert checked(bi.RecursiveAR(2), series).grade == "good"
    low = checked(bi.RecursiveAR(1), series)
    assert re.match("Poor: Judged by prediction.*Raise the orders", low.verdict)


ADVICE = {
    "sensor noise": (open_loop(noise(2000), B, A, sensor=0.5), (2, 2, 1), "oe"),
    "delay": (open_loop(binary(2000, 10), [0] * 8 + [1], [1, -0.7], 0.05), (1, 1, 1), "arx"),
    "order": (open_loop(noise(2000), B, A, 0.5), (1, 1, 1), "arx"),
    "unstable": (
        p_control([0, 0.1], [1, -1.05], 3, binary(2000, 10), np.zeros(2000), sensor=0.4),
        (1, 1, 1),
        "armax",
    ),
}


@pytest.mark.parametrize(("data", "orders", "kind"), ADVICE.values(), ids=ADVICE)
def test_the_advised_model_passes(data, orders, kind):
    verdict = checked(bi.RecursiveARX(*orders, intercept=True), data)
    assert not verdict.passed
    assert (re.findall(r'model="(\w+)"', verdict.verdict) or ["arx"]) == [kind]
    advised = {name: int(n) for name, n in re.findall(r"(n[a-k])=(\d+)", verdict.verdict)}
    assert bi.validate(bi.fit(**data, model=kind, **advised)).passed


def test_the_advice_on_offsets_curves_and_too_few_data_helps():
    data = open_loop(binary(2000, 30), *LAG, equation=0.01)
    offset = {"u": data["u"] + 50, "y": data["y"] + 150}
    assert "give the model an intercept" in checked(bi.RecursiveARX(1, 1, 2), offset).verdict
    assert checked(bi.RecursiveARX(1, 1, 2, intercept=True), offset).grade == "good"

    u, orders = held(np.random.default_rng(0), 1000, 3, 20, None), {"nb": 1, "nf": 1, "nk": 2}
    y = open_loop(u + 0.5 * u**2, *LAG, sensor=0.03)["y"]
    assert 'model="hammerstein-wiener"' in bi.validate(bi.fit(u, y, "oe", **orders)).verdict
    assert bi.validate(bi.fit(u, y, "hammerstein-wiener", **orders)).grade == "good"

    noisy = open_loop(binary(8000, 20), *LAG, sensor=2)
    short, long = (bi.fit(noisy["u"][:n], noisy["y"][:n], "oe", **orders) for n in (300, 8000))
    assert re.match("Inconclusive.*Record for longer", bi.validate(short).verdict)
    assert bi.validate(long).passed


def test_a_step_test_is_graded_on_the_whole_log():
    table = pd.DataFrame(open_loop(1.0 * (np.arange(1000) > 100), *LAG, sensor=0.05))
    options = {"model": "oe", "nb": 1, "nf": 1, "nk": 2}
    found = bi.identify(table, "u", "y", **options)
    assert (found.validation.grade, found.validation.fresh) == ("good", False)
    assert_allclose(found.validation.estimates.values, found.fit.parameters)


def test_the_plotted_correlations_add_up_to_the_test_of_independence():
    u = binary(1000, 20)
    e = noise(1000) + 0.5 * np.roll(u, 3) - 0.5 * np.roll(u, 4)
    test, X = independence(e, u[:, None]), np.c_[lagged(u, range(1, 26)), np.ones(1000)][25:]
    explained = 1 - np.var(e[25:] - X @ least_squares(X, e[25:])) / np.var(e[25:])
    assert np.sum(test.correlations**2) == pytest.approx(explained)
    assert (test.statistic, test.stands_out) == (pytest.approx(975 * explained), True)


def test_a_million_rows_take_little_memory():
    verdict = checked(bi.RecursiveARX(2, 2), open_loop(noise(10**6), B, A, 0.5))
    tracemalloc.start()
    grade, peak = verdict.grade, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (grade, peak < 150e6) == ("good", True)


def test_the_grade_reaches_every_report(tmp_path):
    pd.DataFrame(ADVICE["sensor noise"][0]).to_csv(log := tmp_path / "log.csv", index=False)
    line = f"identify {log} -u u -y y --na 2 --nb 2 --nk 1"
    found = json.loads(command(f"{line} --json").stdout)
    assert (found["grade"], found["passed"], found["biased"]) == ("poor", False, True)
    assert f"may be wrong by {int(found['error'])}%" in command(line).stdout
    verdict = pickle.loads(pickle.dumps(bi.identify(log, "u", "y", na=2, nb=2, nk=1).validation))
    assert re.search(r'class="verdict poor">\s*<p>Poor: ', verdict._repr_html_())
