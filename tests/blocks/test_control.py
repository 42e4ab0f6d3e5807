import control
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from scipy.integrate import solve_ivp

import blockident as bi
from tests.support import A, B, refused, run

DT, RANDOM = 0.1, np.random.default_rng(9)
R = RANDOM.normal(size=200)


@pytest.mark.parametrize(
    "plant", [control.tf([2, 1], [1, 3, 2, 1]), control.ss(control.tf([1], [1, 1, 0]))]
)
def test_a_pid_loop_agrees_with_python_control(plant):
    d, z = bi.Diagram(DT), control.tf([1, 0], [1], DT)
    miss = d.add("miss", bi.Sum("+-"), u1=d.add("r", bi.FromArray(R)))
    y = d.add("y", bi.from_system(plant), u=d.add("pid", bi.PID(1.2, 0.3, 0.4, 0.05), u=miss))
    d.connect(y, miss.u2)
    pid = 1.2 + 0.3 * DT / (z - 1) + 0.4 * (z - 1) / ((0.05 + DT) * z - 0.05)
    closed = control.feedback(control.c2d(control.ss(plant), DT) * control.ss(pid))
    expected = control.forced_response(closed, DT * np.arange(len(R)), R).outputs
    assert_allclose(bi.simulate(d)["y"], expected, atol=1e-10)


def test_a_multivariable_loop_agrees_with_python_control():
    plant = control.ss(
        0.3 * RANDOM.normal(size=(3, 3)),
        RANDOM.normal(size=(3, 2)),
        RANDOM.normal(size=(2, 3)),
        0,
        DT,
    )
    d, r, K = bi.Diagram(DT), R.reshape(-1, 2), 0.05 * RANDOM.normal(size=(2, 2))
    miss = d.add("miss", bi.Sum("+-"), u1=d.add("r", bi.FromArray(r)))
    d.connect(d.add("K", bi.Gain(K), u=d.add("y", bi.from_system(plant), u=miss)), miss.u2)
    expected = control.forced_response(
        control.feedback(plant, K), DT * np.arange(len(r)), r.T
    ).outputs.T
    assert_allclose(bi.simulate(d)["y"], expected, atol=1e-10)


@pytest.mark.parametrize("dead_time", [0, 0.03, 0.2, 0.37])
def test_dead_time_is_exact_between_samples_too(dead_time):
    block = bi.from_system(signal.lti([1, 3], [1, 2]), dead_time=dead_time)
    result = bi.simulate(block, inputs={"u": np.ones(30)}, dt=DT)
    t = result.time - dead_time
    assert_allclose(result["y"], (t > -1e-9) * (1.5 - 0.5 * np.exp(-2 * t)), atol=1e-12)


def test_a_discrete_transfer_function_is_in_powers_of_z():
    assert_allclose(
        run(bi.TransferFunction([2, 1], [2, -3, 1.4]), u=R)["y"],
        signal.lfilter(B, A, R),
        atol=1e-12,
    )
    with refused("TransferFunction.denominator", "degree"):
        bi.TransferFunction([1, 2], [1])
    with refused("StateSpace.C", "(1, 2)"):
        bi.StateSpace(np.eye(2), [1, 0], [1, 0, 0])


def pendulum(t, x, u):
    return x[1], -np.sin(x[0]) + u[0] * np.cos(t)


def test_the_ode_plant_converges_at_fourth_order():
    exact = solve_ivp(pendulum, (0, 5), [1, 0], args=([0.5],), rtol=1e-13, atol=1e-14).y[:, -1]
    runs = (
        bi.simulate(bi.ODE(pendulum, [1, 0], n), inputs={"u": [0.5] * 11}, dt=0.5)
        for n in (4, 8, 16)
    )
    errors = [np.linalg.norm(result.final("y") - exact) for result in runs]
    assert_allclose(-np.diff(np.log2(errors)), 4, atol=0.15)


def test_the_pid_does_not_wind_up():
    y = run(bi.PID(1, 0.5, lower=-2, upper=2), u=[1] * 100 + [-1])["y"]
    assert y[[0, 1, 2, 99, 100]].tolist() == [1, 1.5, 2, 2, 0.5]


@pytest.mark.parametrize("integral", [False, True])
@pytest.mark.parametrize(("A", "B"), [(A, B), ([1, -1.1], [0, 0, 1e-6, -2e-6])])
def test_pole_placement_gives_the_asked_for_loop(A, B, integral):
    d, poles = bi.Diagram(), [1, -1, 0.25]
    model = {"A": d.add("A", bi.Constant(A)), "B": d.add("B", bi.Constant(B))}
    u = d.add("u", bi.PolePlacement(poles, integral), r=d.add("r", bi.FromArray(R)), **model)
    d.connect(d.add("y", bi.ARX(A, B, noise=False), u=u), u.y)
    assert_allclose(
        bi.simulate(d)["y"], signal.lfilter(0.25 * np.array(B) / sum(B), poles, R), atol=1e-9
    )


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (bi.RateLimiter(1, 2), [1, 2, np.nan, 0, 0]),
        (bi.Backlash(2), [2, 2, np.nan, -2, -1]),
        (bi.FillGaps(), [3, 2, 2, -3, 0]),
        (bi.FillGaps("initial", initial=7), [3, 2, 7, -3, 0]),
    ],
)
def test_followers(block, expected):
    assert_array_equal(run(block, u=[3, 2, np.nan, -3, 0])["y"], expected)


def test_the_integrator():
    assert run(bi.Integrator(1, upper=4), u=[2, 2, -1, 0])["y"].tolist() == [1, 3, 4, 3]
    with refused("sample 1", "missing", error=bi.RunError):
        run(bi.Integrator(), u=[1, np.nan])


def test_comparisons_logic_and_switching():
    u, p, q = np.array([-1, 0, 1]), np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1], bool)
    for relation, expected in {
        "<": u < 0,
        "<=": u <= 0,
        "==": u == 0,
        "!=": u != 0,
        ">=": u >= 0,
        ">": u > 0,
    }.items():
        assert_array_equal(
            run(bi.Compare(relation), u1=[*u, np.nan], u2=[0] * 4)["y"], [*expected, False]
        )
    for operation, expected in {"and": p & q, "or": p | q, "xor": p ^ q}.items():
        assert_array_equal(run(bi.Logic(operation), u1=p, u2=q)["y"], expected)
    assert_array_equal(run(bi.Logic("not"), u=p)["y"], ~p)
    assert run(bi.Switch(), condition=[True, False], if_true=[1, 2], if_false=[3, 4])[
        "y"
    ].tolist() == [1, 4]
