"""Equations as a plant."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import blockident as bi
from tests.physics import PENDULUM, TANK, steps
from tests.support import refused, run


def test_free_names_are_inputs_and_assigned_names_and_states_are_outputs():
    assert (list(TANK.inputs), list(TANK.outputs)) == (["u"], ["level", "h"])


@pytest.mark.parametrize("dt", [0.01, 0.5])
def test_it_follows_scipy_whatever_the_sample_time(dt):
    torque, x, wanted = steps(40, -3, 3, hold=5), [1, 0], []
    for u in torque:
        wanted.append(x[0])

        def rates(t, x, u=u):
            return x[1], u - 9.81 * np.sin(x[0]) - 0.3 * x[1]

        x = solve_ivp(rates, (0, dt), x, rtol=1e-10, atol=1e-12).y[:, -1]
    found = bi.simulate(PENDULUM, inputs={"torque": torque}, dt=dt)["angle"]
    assert_allclose(found, wanted, atol=1e-4)


LAG = bi.Equations("der(x) = (u - x) / T", {"T": 1}, {"x": 0})


@pytest.mark.parametrize("T", [1e-3, 0.3, 100])
def test_a_lag_is_right_however_stiff(T):
    assert_allclose(run(LAG.replace(T=T), u=np.ones(9))["x"], 1 - np.exp(-np.arange(9) / T), 1e-6)


@pytest.mark.parametrize("changes", [{"T": 1e-7}, {"T": 0.4, "substeps": 1}])
def test_a_step_that_is_too_long_is_noticed_at_once(changes):
    with refused("Equations, sample 0", "too long for the fastest dynamics", error=bi.RunError):
        run(LAG.replace(**changes), u=np.ones(9))


def test_one_substep_is_one_step_of_fourth_order():
    z = -0.5
    step = 1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24
    assert_allclose(run(LAG.replace(T=2, substeps=1), u=[1, 1])["x"][1], 1 - step, rtol=1e-14)


def test_time_jumps_and_discrete_states_within_a_sample():
    text = "der(a) = sin(40 * t); der(b) = t > 1.3; der(c) = n; next(n) = n + dt"
    result = bi.simulate(bi.Equations(text, initial=dict.fromkeys("abcn", 0)), 4, dt=1)
    assert_allclose(result["a"], (1 - np.cos(40 * result.time)) / 40, atol=1e-6)
    assert_allclose(result["b"], [0, 0, 0.7, 1.7], atol=1e-3)
    assert_allclose(result["c"], [0, 0, 1, 3], atol=1e-12)


def test_a_chain_of_integrators_and_dry_friction_start_from_rest():
    text = [f"der(x{i + 1}) = x{i}" for i in range(6)] + ["der(v) = 0.5 - sign(v)"]
    states = dict.fromkeys([*(f"x{i + 1}" for i in range(6)), "v"], 0)
    result = run(bi.Equations(text, initial=states), x0=np.ones(4))
    assert_allclose(result["x6"], np.arange(4) ** 6 / 720, rtol=1e-4)
    assert abs(result["v"]).max() < 0.01


@pytest.mark.parametrize("substeps", [None, 1])
def test_a_tank_behind_a_closing_valve_runs_empty(substeps):
    text = "der(h) = 0.04 * valve - 0.05 * sqrt(max(h, 0)); der(valve) = -valve / 10"
    tank = bi.Equations(text, initial={"h": 4, "valve": 2}, substeps=substeps)
    assert abs(bi.simulate(tank, 600)["h"][120:]).max() < 1e-3


@pytest.mark.parametrize("compiled", [True, False])
def test_a_negative_root_names_its_equation_and_sample(compiled):
    """The tank is empty after 2 sqrt(4) / 0.05 = 80 s."""
    with refused("line 1, der(h) = k2*u - k1*sqrt(h),", "square root", error=bi.RunError) as caught:
        bi.simulate(TANK, inputs={"u": np.zeros(40)}, dt=3, compiled=compiled)
    assert caught.value.sample == 26


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = 1\ny = a / u", "line 2, y = a / u, divides by zero"),
        ("y = max(log(u), 0) + log(u)", "logarithm"),
        ("y = acos(2 - u) > 1", "beyond 1"),
        ("y = (u - 1)^0.5", "negative number to a fraction"),
    ],
)
def test_any_value_outside_a_domain_is_named(text, words):
    with refused("sample 1", words, error=bi.RunError):
        run(bi.Equations(text), u=[1, 0])


def test_a_branch_that_is_not_taken_and_a_missing_input_are_no_fault():
    block = bi.Equations("y = sqrt(u) if u > 0 and 1 / u < 9 else 0; z = min(u, 1)")
    result = run(block, u=[4, -1, 0, np.nan])
    assert_allclose([result["y"], result["z"]], [[2, 0, 0, np.nan], [1, -1, 0, np.nan]])
    with refused("sample 1", "an input is missing", error=bi.RunError):
        run(TANK, u=[1, np.nan])


def test_feedthrough_is_judged_for_each_output():
    d = bi.Diagram()
    block = bi.Equations("power = u * y; y = x + e; next(x) = x + u", initial={"x": 1})
    plant = d.add("plant", block, e=d.add("e", bi.Constant(1)))
    d.connect(d.add("gain", bi.Gain(-0.5), u=plant.y), plant.u)
    assert bi.simulate(d, 3)["plant.power"].tolist() == [-2, -0.5, -0.125]
    d.replace("plant", block.replace(text="y = x + e + u; next(x) = x"))
    with refused("Algebraic loop"):
        d.check()


def test_a_parameter_is_set_and_swept_by_its_name():
    live = bi.Simulation(bi.Equations("next(x) = x + a * b", {"a": 1, "b": 1}, {"x": 0}))
    live.step()
    live.set(a=10)
    live.step()
    live.set(parameters={"b": 2}, text="next(x) = x - a * b")
    assert [live.step()["x"] for _ in range(2)] == [11, -9]
    with refused("ports, shapes, states"):
        live.set(text="next(z) = z", initial={"z": 0})
    d = bi.Diagram(steps=1)
    d.add("e", bi.Equations("y = 2 * a", {"a": 1}))
    study = bi.monte_carlo(d, 1, sweep={"e.a": [3, 4]})
    assert [case.final("e.y")[0] for case in study.cases] == [6, 8]


@pytest.mark.parametrize(
    ("build", "phrases"),
    [
        (lambda: TANK.replace(k3=1), ["no parameter 'k3'", "k1, k2"]),
        (lambda: bi.Equations("y = gain * u", {"gian": 1}), ["'gian'", "'gain'"]),
        (lambda: bi.Equations("y = 1", {"y": 1}), ["y is defined twice"]),
        (lambda: bi.Equations("y = 1", initial={"y": 1}), ["no state 'y'"]),
        (lambda: TANK.replace(k1="fast"), ["parameters", "k1", "'fast'"]),
        (lambda: run(TANK, u=np.ones((3, 2))), ["u: must be a scalar"]),
    ],
)
def test_refusals(build, phrases):
    with refused(*phrases):
        build()


def test_a_filter_in_a_file_takes_the_equations_of_the_plant(tmp_path):
    blocks = {
        "est": {"type": "EKF", "equations": {"from": "tank", "k1": 1}, "noise": {"level": 1}},
        "tank": {"type": "Equations"} | TANK.given(),
    }
    (path := tmp_path / "d.json").write_text(json.dumps({"version": 2, "blocks": blocks}))
    assert bi.Diagram.load(path)["est"].equations == TANK.replace(k1=1)
    path.write_text(path.read_text().replace('"from": "tank"', '"from": "tanks"'))
    with refused("blocks.est.equations.from", "'tank'"):
        bi.Diagram.load(path)


@pytest.mark.parametrize(
    ("pulse", "share"),
    [
        ("20 <= t % 60 < 25", 5 / 60),
        ("t % 0.2 < 0.05", 0.25),
        ("floor(t / 7) == 2", 7 / 180),
        ("130 < t < 131", 1 / 180),
        ("sin(t * pi) > 0.5", 1 / 3),
    ],
)
def test_a_pulse_that_is_shorter_than_a_sample_counts_in_full(pulse, share):
    result = bi.simulate(bi.Equations(f"der(x) = {pulse}", initial={"x": 0}), 4, dt=60)
    assert result.final("x") == pytest.approx(180 * share, rel=1e-3)


@pytest.mark.parametrize("dt", [10, 60])
def test_an_oscillation_past_the_limit_of_steps_is_not_silently_damped(dt):
    hum = bi.Equations("der(x) = v; der(v) = -(100 * pi)^2 * x", initial={"x": 1, "v": 0})
    with refused("sample 0", "even with 10,000", error=bi.RunError):
        bi.simulate(hum, 3, dt=dt)
