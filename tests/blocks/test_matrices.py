"""The blocks for matrices on wires, and those that act on vectors channel by channel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import blockident as bi
from tests.support import A, B, refused, run

U = np.random.default_rng(0).normal(size=(40, 3))


@pytest.mark.parametrize("shapes", [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 4))])
def test_a_matrix_product_is_numpys(shapes):
    u1, u2 = (np.random.default_rng(1).normal(size=(5, *shape)) for shape in shapes)
    assert_allclose(run(bi.MatrixProduct(), u1=u1, u2=u2)["y"], list(map(np.matmul, u1, u2)))


@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_a_matrix_solve_is_numpys_in_any_units_and_nan_where_singular(shape):
    random, units = np.random.default_rng(1), np.array([1e-9, 1, 1e9])
    M, b = random.normal(size=(5, 3, 3)) * units * units[:, None], random.normal(size=(5, *shape))
    wanted = np.array(list(map(np.linalg.solve, M, b)))
    M[1], M[2, 0], wanted[1:3] = 0, M[2, 1], np.nan
    assert_allclose(run(bi.MatrixSolve(), A=M, b=b)["y"], wanted, rtol=1e-6)


def test_shapes_that_do_not_fit_are_refused():
    with refused("u2", "a vector of 3"):
        run(bi.MatrixProduct(), u1=U, u2=U[:, :2])
    with refused("A", "(3, 3)"):
        run(bi.MatrixSolve(), A=U, b=U)


@pytest.mark.parametrize("numerator", [B, [2, 1, 0.5]])
def test_a_varying_state_space_runs_what_to_state_space_gives(numerator):
    d = bi.Diagram()
    polynomials = {"denominator": A, "numerator": numerator}
    d.add(
        "form", bi.ToStateSpace(), **{k: d.add(k, bi.Constant(v)) for k, v in polynomials.items()}
    )
    matrices = {name: f"form.{name}" for name in "ABCD"}
    plant = bi.VaryingStateSpace(direct=bool(numerator[0]))
    d.add("plant", plant, u=d.add("u", bi.FromArray(U[:, 0])), **matrices)
    assert_allclose(bi.simulate(d)["plant"], lfilter(numerator, A, U[:, 0]), atol=1e-12)
    if numerator[0]:
        d.replace("plant", bi.VaryingStateSpace())
        with refused("direct=True", error=bi.RunError):
            bi.simulate(d)


@pytest.mark.parametrize("numerator", [B, [2, 1, 0.5]])
def test_a_transfer_function_acts_on_each_channel(numerator):
    assert_allclose(run(bi.TransferFunction(numerator, A), u=U)["y"], lfilter(numerator, A, U, 0))


def test_an_integrator_has_limits_for_each_channel():
    block = bi.Integrator(lower=[None, -1, 0], upper=[2, None, 0.5])
    assert run(block, u=[[1, -1, 1]] * 4).final("y").tolist() == [2, -1, 0.5]
    with refused("lower", "below upper"):
        bi.Integrator(lower=[0, 2], upper=1)


def test_a_varying_pid_is_a_pid_and_a_new_integral_gain_gives_no_jump():
    gains = {"kp": 2, "ki": 0.5, "kd": 3}
    wired = {name: np.full(40, gain) for name, gain in gains.items()}
    fixed = run(bi.PID(**gains, upper=4), u=U[:, 0])["y"]
    assert_allclose(run(bi.VaryingPID(upper=4), u=U[:, 0], **wired)["y"], fixed)
    none = np.zeros(4)
    assert run(bi.VaryingPID(), u=[1] * 4, kp=none, ki=[1, 1, 9, 9], kd=none)["y"].tolist() == [
        0,
        1,
        2,
        11,
    ]


def test_a_pulse_keeps_its_edges_despite_rounding():
    y = bi.simulate(bi.Pulse(0.9, 1 / 3, high=5, start=0.6), 3002, dt=0.3)["y"]
    assert y.tolist() == [0, 0] + [5, 0, 0] * 1000
    with refused("shorter than a sample"):
        bi.simulate(bi.Pulse(1), 5)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_function_block_may_have_an_input_named_y(compiled):
    @bi.block(compiled=compiled)
    def Error(r, y):
        return r - y

    assert run(Error(), r=[3, 4], y=[1, 1])["out"].tolist() == [2, 3]


def test_a_drawing_shows_a_transfer_functions_coefficients():
    d = bi.Diagram()
    d.add("plant", bi.TransferFunction([-2, 0], [1, -0.5, 1e-5], continuous=True))
    texts = [text.get_text().replace("\N{MINUS SIGN}", "-") for text in bi.draw(d).axes[0].texts]
    assert (texts[2], texts[4]) == ("-2s", "s² - 0.5s + 1e-05")
