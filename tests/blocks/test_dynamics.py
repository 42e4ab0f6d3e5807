import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import blockident as bi
from tests.support import A, B, plant_output, refused, run

RANDOM = np.random.default_rng(1)
U, E = RANDOM.normal(size=(2, 200, 3))


def test_scalar_plants_agree_with_scipy():
    u, e = U[:, 0], E[:, 0]
    assert_allclose(run(bi.ARX(A, B), u=u, e=e)["y"], plant_output(u, e), atol=1e-12)
    direct = bi.ARX(A, [2, 1], noise=False)
    assert_allclose(run(direct, u=u)["y"], lfilter([2, 1], A, u), atol=1e-12)
    assert_allclose(run(bi.FIR(B), u=u)["y"], lfilter(B, 1, u), atol=1e-12)
    assert not run(bi.FIR([0]), u=u)["y"].any()


def test_several_inputs_add():
    taps = RANDOM.normal(size=(4, 3))
    expected = sum(lfilter(taps[:, j], 1, U[:, j]) for j in range(3))
    assert_allclose(run(bi.FIR(taps), u=U)["y"], expected, atol=1e-12)


@pytest.mark.parametrize("direct", [0, 1])
def test_a_multivariable_plant_satisfies_its_equation(direct):
    A = np.concatenate([[np.eye(2)], 0.2 * RANDOM.normal(size=(2, 2, 2))])
    B = RANDOM.normal(size=(3, 2, 3))
    B[0] *= direct
    y = run(bi.ARX(A, B), u=U, e=E[:, :2])["y"]
    sides = [sum(x[2 - i : 200 - i] @ P[i].T for i in range(3)) for P, x in [(A, y), (B, U)]]
    assert_allclose(sides[0], sides[1] + E[2:, :2], atol=1e-12)


def test_a_diverging_plant_stops_the_run_and_keeps_the_result():
    with refused("ARX, sample 333", "diverged", "stable", error=bi.RunError) as caught:
        run(bi.ARX([1, -2], [0, 1], noise=False), u=np.ones(1000))
    assert_allclose(caught.value.result["y"], 2.0 ** np.arange(333) - 1)


def test_a_missing_input_stops_a_plant_with_feedback_but_passes_through_one_without():
    u = [1, np.nan, 1, 1, 1]
    with refused("sample 1", "missing", error=bi.RunError):
        run(bi.ARX(A, B, noise=False), u=u)
    assert_array_equal(run(bi.FIR(B), u=u)["y"], [0, 1, np.nan, np.nan, 1.5])
