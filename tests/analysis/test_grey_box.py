"""Grey-box fits of Equations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat
from scipy.optimize import curve_fit

import blockident as bi
from tests.physics import PENDULUM, TANK, noisy, steps
from tests.support import command, refused

GUESS = TANK.replace(k1=0.2, k2=0.01, initial={"h": 1})


def tank_log(seed=0, rows=600, first=4):
    u = steps(rows, 1.5, 3.5, hold=40, seed=seed)
    level = bi.simulate(TANK.replace(initial={"h": first}), inputs={"u": u}, dt=4)["level"]
    return u, noisy(level, 0.05, seed)


@pytest.fixture(scope="module")
def fit():
    return bi.fit(*tank_log(), model=GUESS, estimate=["k2", "k1"], dt=4)


def assert_near(fit, truth, share):
    assert (abs(fit.parameters - truth) < 3.5 * fit.stderr).all()
    assert (fit.stderr < share * np.abs(truth)).all()


def test_it_is_least_squares_on_the_simulation(fit):
    u, y = tank_log()

    def level(_, k2, k1, h):
        plant = TANK.replace(k1=k1, k2=k2, initial={"h": h})
        return bi.simulate(plant, inputs={"u": u}, dt=4)["level"]

    best, covariance = curve_fit(level, None, y, [0.04, 0.05, 4], method="trf", diff_step=1e-4)
    assert fit.estimates.labels == ["k2", "k1"]
    assert_allclose([*fit.estimates.values, fit.initial["h"]], best, rtol=2e-4)
    assert_allclose(fit.estimates.stderr, np.sqrt(np.diag(covariance))[:2], rtol=0.3)
    assert bi.validate(fit).grade == "good"


@pytest.mark.parametrize("pole", [0, 0.9])
def test_intervals_cover_under_white_and_slow_noise(pole):
    u, holds = steps(1500, 1.5, 3.5, hold=40), []
    level = bi.simulate(TANK, inputs={"u": u}, dt=4)["level"]
    for seed in range(60):
        e = bi.simulate(bi.ARMANoise([1], [1, -pole]), 1500, seed=seed)["y"]
        low, high = bi.fit(u, level + 0.02 * e, model=TANK, dt=4).estimates.intervals()[0]
        holds.append(low < 0.05 < high)
    assert np.mean(holds) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 60)


def test_a_fit_simulates_saves_and_goes_on_online(fit, tmp_path):
    u, y = tank_log(seed=1, first=7)
    fit.save(tmp_path / "tank.json")
    loaded = bi.load_model(tmp_path / "tank.json")
    assert np.std(fit.simulate(u, y[:20]) - y) < 0.055
    assert_allclose(loaded.simulate({"u": u}, {"level": y[:20]}), fit.simulate(u, y[:20]))
    assert bi.validate(loaded, data={"u": u, "level": y}).grade == "good"
    assert_allclose(bi.simulate(fit.block(), inputs={"u": u}, dt=4)["level"], fit.simulate(u))
    online = bi.simulate(fit.estimator(), inputs={"u": u, "level": y}, dt=4)
    assert (online.final("stderr") < fit.stderr).all()
    gain = 2 * 0.04 * np.sqrt(y.mean()) / 0.05  # of the tank's equation, at the mean level
    assert fit.model.step_response(400)[-1] == pytest.approx(gain, rel=0.05)


def test_several_logs_have_a_first_state_each():
    logs = [tank_log(seed, 150, first) for seed, first in enumerate([1, 9, 4])]
    fit = bi.fit(*map(list, zip(*logs, strict=True)), model=GUESS, dt=4)
    assert_near(fit, [0.05, 0.04], 0.01)
    assert fit.noise_variance == pytest.approx(0.05**2, rel=0.15)


def test_a_free_swing_is_found_from_a_period_that_is_far_off():
    swing = PENDULUM.replace(text=PENDULUM.text.replace("torque", ""), damping=0.02)
    true = bi.simulate(swing, 3000, dt=0.02)
    measured = {"angle": noisy(true["angle"], 0.02), "speed": noisy(true["speed"], 0.5, seed=1)}
    measured["speed"][np.arange(3000) % 10 > 0] = np.nan
    fit = bi.fit(None, measured, model=swing.replace(length=4, damping=0.5), dt=0.02)
    assert_near(fit, [1, 0.02], 0.01)
    assert "Good" in str(bi.validate(fit))
    assert_allclose(fit.simulate(3000)[:, 0], true["angle"], atol=0.01)


def test_an_unstable_plant_in_closed_loop_is_fitted_in_pieces():
    upright = bi.Equations("der(x) = a * x + b * u + w", {"a": 2, "b": 3}, {"x": 0})
    d = bi.Diagram(dt=0.01, steps=4000)
    plant = d.add("plant", upright, w=d.add("w", bi.WhiteNoise(std=0.05)))
    y = d.add("y", bi.Sum(), u1=plant.x, u2=d.add("e", bi.WhiteNoise(std=0.002)))
    error = d.add("error", bi.Sum("+-"), u1=d.add("r", bi.RandomBinary(hold=50)), u2=y)
    d.connect(d.add("u", bi.Gain(2), u=error), plant.u)
    result = bi.simulate(d)
    guess = bi.Equations("der(x) = a * x + b * u", {"a": 1, "b": 1}, {"x": 0})
    fit = bi.fit(result["u"], result["y"], model=guess, dt=0.01)
    assert_near(fit, [2, 3], 0.01)
    assert "judged over pieces" in bi.validate(fit).verdict.lower()


def test_the_level_at_which_a_tank_spills_is_found_though_its_rate_jumps():
    text = "rise = k2*u - k1*sqrt(h); der(h) = min(rise, 0) if h >= top else rise; level = h"
    tank = TANK.replace(text=text, parameters={"top": 5})
    u = steps(600, 1.5, 3.5, hold=40)
    level = noisy(bi.simulate(tank, inputs={"u": u}, dt=4)["level"], 0.05)
    assert_near(
        bi.fit(u, level, model=tank.replace(top=4.5, k1=0.045), dt=4), [0.05, 0.04, 5], 0.02
    )


def test_it_says_which_parameters_cannot_be_told_apart():
    text = "der(h) = (k2*u - k1*sqrt(h)) / area; level = h + offset"
    tank = GUESS.replace(text=text, parameters={"area": 1, "offset": 0})
    fit = bi.fit(*tank_log(), model=tank, dt=4)
    assert np.isinf(fit.stderr).tolist() == [True, True, True, False]
    assert "Not identified: The data cannot tell k1, k2 and area apart" in bi.validate(fit).verdict


def test_a_known_first_state_settles_a_scale():
    tank = GUESS.replace(text="der(h) = k2*u - k1*sqrt(h); level = c * h", parameters={"c": 2})
    tank = tank.replace(initial={"h": 4})
    assert "known_initial" in bi.validate(bi.fit(*tank_log(), model=tank, dt=4)).verdict
    assert_near(bi.fit(*tank_log(), model=tank, dt=4, known_initial="h"), [0.05, 0.04, 1], 0.02)


def test_bounds_and_a_prior_count():
    held = bi.fit(*tank_log(), model=GUESS, estimate={"k1": bi.Unknown(lower=0.1), "k2": {}}, dt=4)
    assert held.parameters[0] == pytest.approx(0.1)
    assert "k1 ends on a bound" in str(bi.validate(held))
    assert held.estimator().estimate["k1"].lower == 0.1
    sure = bi.fit(*tank_log(), model=GUESS, estimate={"k1": bi.Unknown(1e-7), "k2": {}}, dt=4)
    assert_allclose([sure.parameters[0], sure.stderr[0]], [0.2, 1e-7], rtol=1e-3)


def test_a_wrong_model_is_poor_even_where_its_errors_are_white():
    u = np.random.default_rng(0).normal(size=500)
    line = bi.Equations("y = a * u + b", {"a": 1, "b": 0})
    assert bi.validate(bi.fit(u, noisy(u + 0.5 * u**2, 0.1, seed=1), model=line)).grade == "poor"
    assert bi.validate(bi.fit(u, noisy(u, 0.5, seed=1), model=line)).grade == "good"
    late = np.roll(tank_log()[1], 15)
    assert bi.validate(bi.fit(tank_log()[0], late, model=TANK, dt=4)).grade == "poor"


def test_identify_takes_equations_in_python_and_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    u, y = tank_log()
    pd.DataFrame({"time (s)": 4 * np.arange(600), "pump": u, "h (cm)": y}).to_csv(
        "log.csv", index=False
    )
    found = bi.identify("log.csv", "pump", "h (cm)", model=GUESS)
    assert_near(found.fit, [0.05, 0.04], 0.01)
    assert (found.validation.grade, found.validation.fresh) == ("good", True)
    assert found.to_dict()["characteristics"]["k1"]["value"] == found.fit.parameters[0]
    d = bi.Diagram()
    d.add("tank", GUESS.replace(k2=0.04))
    d.save("tank.json")
    line = "identify log.csv -u u=pump -y level=3 --model tank.json --estimate k1 --report r.html"
    assert "der(h) = k2*u - k1*sqrt(h)" in command(line).output
    assert "Grey-box model" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"dt": None}, ["dt:", "in seconds"]),
        ({"estimate": ["k"]}, ["estimate", "no parameter 'k'"]),
        ({"estimate": {"k1": bi.Unknown(drift=1)}}, ["no drift"]),
        ({"y": {"height": np.ones(600)}}, ["y:", "no output 'height'"]),
        ({"y": np.ones(500)}, ["u (600,)", "level (500,)"]),
        ({"u": None}, ["the equations need u"]),
        ({"model": PENDULUM}, ["outputs angle, speed", "by name"]),
        ({"y": np.full(600, np.nan)}, ["level", "no reading"]),
        ({"model": GUESS.replace(sample_time=1)}, ["sample_time of the equations"]),
        ({"na": 2}, ["na"]),
        ({"model": GUESS.replace(text="level = k1 * sqrt(k2 - u)")}, ["sample 0", "square root"]),
    ],
)
def test_refusals(changes, phrases):
    u, y = tank_log()
    with refused(*phrases):
        bi.fit(**{"u": u, "y": y, "model": GUESS, "dt": 4} | changes)


def test_a_simulation_that_fails_is_an_error_and_a_poor_grade(fit):
    u, y = tank_log(seed=1)
    u[400:500] = 0
    with refused("sample 4", "square root", error=bi.RunError):
        fit.simulate(u)
    verdict = bi.validate(fit, data={"u": u, "y": y}).verdict
    assert verdict.startswith("Poor")
    assert "The simulation fails at sample 4" in verdict


def test_time_runs_on_through_gaps_and_splits_and_begins_again_with_each_log():
    decay, t = bi.Equations("y = a * exp(-k * t)", {"a": 3, "k": 0.01}), np.arange(600.0)
    y = noisy(5 * np.exp(-0.004 * t), 0.01)
    y[:140] = np.nan
    fit = bi.fit(None, [y, y[:400]], model=decay, dt=1)
    assert_near(fit, [5, 0.004], 0.01)
    assert bi.validate(fit, start=200).grade == "good"
    heated = decay.replace(text=decay.text + " + u")
    table = pd.DataFrame({"time": t, "u": (u := steps(600, 0, 1)), "y": y + u})
    assert bi.identify(table, "u", "y", model=heated).validation.grade == "good"
    assert "Good" in str(bi.identify(table.assign(y=y), None, "y", model=decay))


def test_a_slow_sensor_that_repeats_its_readings_counts_once():
    u, y = tank_log(rows=1200)
    assert_near(bi.fit(u, y[::10].repeat(10), model=GUESS, dt=4), [0.05, 0.04], 0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_mass_on_a_spring_is_found_from_first_values_of_one(seed):
    text = "der(x) = v; der(v) = (u - c * v - k * x) / m"
    spring = bi.Equations(text, {"m": 2, "c": 0.4, "k": 50}, {"x": 0, "v": 0})
    u = steps(600, -1, 1, hold=50, seed=seed)
    x = noisy(bi.simulate(spring, inputs={"u": u}, dt=0.05)["x"], 0.001, seed)
    fit = bi.fit(u, {"x": x}, model=spring.replace(m=1, c=1, k=1), dt=0.05)
    assert_near(fit, [2, 0.4, 50], 0.05)


def test_the_cascaded_tanks(measured):
    """Schoukens, Mattsson, Wigren and Noel. The upper tank spills, partly into the lower one."""
    log = bi.read_log(measured / "cascaded_tanks" / "dataBenchmark.csv")
    text = """
        spill = max(h1 - 10, 0) / 2
        der(h1) = k4 * u - k1 * sqrt(max(h1, 0)) - spill
        der(h2) = k2 * sqrt(max(h1, 0)) + k5 * spill - k3 * sqrt(max(h2, 0)) - k6 * h2
        level = min(h2 + offset, 10)
    """
    guess = {"k1": 0.05, "k2": 0.05, "k3": 0.05, "k4": 0.05, "k5": 0.5, "k6": 0, "offset": 0}
    u, y, fresh_u, fresh_y = (log[name].to_numpy() for name in ["uEst", "yEst", "uVal", "yVal"])
    fit = bi.fit(u, y, model=bi.Equations(text, guess, {"h1": 5, "h2": 5}), dt=4)
    assert np.sqrt(np.mean((fit.simulate(fresh_u, fresh_y[:5]) - fresh_y) ** 2)) < 0.35


def test_the_mass_of_the_emps(measured):
    """Janot, Gautier and Brunot give 95.11 kg."""
    log = loadmat(measured / "emps" / "DATA_EMPS.mat", squeeze_me=True)
    text = "der(q) = v; der(v) = (force - Fv * v - Fc * tanh(v / 0.001) - offset) / M"
    axis = bi.Equations(text, {"M": 10, "Fv": 10, "Fc": 1, "offset": 0}, {"q": 0, "v": 0})
    fit = bi.fit(log["vir"] * log["gtau"], {"q": log["qm"]}, model=axis, dt=0.001)
    assert fit.parameters[0] == pytest.approx(95.11, rel=0.02)
