import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_discrete_lyapunov
from scipy.signal import lfilter
from statsmodels.tsa.arima_process import arma_acovf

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


def test_the_general_plant_agrees_with_scipy():
    C, D, F = [1, 0.5, 0.1], [1, -0.8], [1, 0.3]
    y = run(bi.PolynomialPlant(A, B, C, D, F), u=U[:, 0], e=E[:, 0])["y"]
    assert_allclose(y, lfilter([1], A, lfilter(B, F, U[:, 0]) + lfilter(C, D, E[:, 0])), atol=1e-12)


def test_each_input_may_have_its_own_poles():
    B, F = RANDOM.normal(size=(3, 2, 3)), np.array([[1, 1, 1], [-0.9, 0.5, 0]])
    y = run(bi.PolynomialPlant(B=B, F=F, noise=False), u=U)["y"]
    expected = [sum(lfilter(B[:, i, j], F[:, j], U[:, j]) for j in range(3)) for i in range(2)]
    assert_allclose(y.T, expected, atol=1e-12)


def test_matrix_polynomials_divide_from_the_left():
    A, C, D, F = (np.r_[[np.eye(3)], 0.2 * RANDOM.normal(size=(2, 3, 3))] for _ in range(4))
    B = RANDOM.normal(size=(2, 3, 3))

    def divided(numerator, denominator, x):
        return run(bi.ARX(denominator, numerator, noise=False), u=x)["y"]

    expected = divided([np.eye(3)], A, divided(B, F, U) + divided(C, D, E))
    assert_allclose(run(bi.PolynomialPlant(A, B, C, D, F), u=U, e=E)["y"], expected, atol=1e-12)


def test_cascades_agree_with_scipy():
    u, e, C = U[:, 0], E[:, 0], [1, 0.5]
    bent = 2 * u - u**2
    hammerstein = run(bi.Hammerstein(A, B, [2, -1], C, intercept=3), u=u, e=e)["y"]
    assert_allclose(hammerstein, lfilter(B, A, bent) + lfilter(C, A, e) + lfilter([3], A, u**0))
    x = lfilter(B, A, u)
    assert_allclose(run(bi.Wiener(A, B, [1, 0.1], 3), u=u, e=e)["y"], 3 + x + 0.1 * x**2 + e)
    x = lfilter(B, A, bent)
    both = bi.HammersteinWiener(A, B, [2, -1], [1, 0.1])
    assert_allclose(run(both, u=u, e=e)["y"], x + 0.1 * x**2 + e)


@pytest.mark.parametrize("direct", [False, True])
def test_coefficients_from_ports(direct):
    As = np.tile(np.eye(2), (200, 3, 1, 1))
    As[:, 1:], Bs = 0.2 * RANDOM.normal(size=(200, 2, 2, 2)), RANDOM.normal(size=(200, 2, 2, 3))
    Bs[:, 0] *= direct
    y = run(bi.VaryingARX(direct), A=As, B=Bs, u=U, e=E[:, :2])["y"]
    for k in range(2, 200):
        left = sum(As[k, i] @ y[k - i] for i in range(3))
        assert_allclose(left, Bs[k, 0] @ U[k] + Bs[k, 1] @ U[k - 1] + E[k, :2], atol=1e-12)


def test_coefficients_from_ports_are_checked():
    plant = bi.VaryingARX(noise=False)
    with refused("sample 1", "A must begin with 1", error=bi.RunError):
        run(plant, A=[[1, 0], [2, 0]], B=[[0, 1]] * 2, u=[1, 1])
    with refused("direct=True", error=bi.RunError):
        run(plant, A=[[1, 0]] * 2, B=[[1, 1]] * 2, u=[1, 1])
    with refused("VaryingARX.B", "(2, 3)"):
        run(plant, A=[[1, 0]] * 2, B=[[0, 1]] * 2, u=U[:2])


def test_arma_noise_has_its_theoretical_autocovariance():
    C, D = [1, 0.6, 0.3], [1, -0.9, 0.4]
    y = run(bi.ARMANoise(C=C, D=D, std=2, mean=1), 400_000)["y"] - 1
    measured = [np.mean(y[lag:] * y[: len(y) - lag]) for lag in range(6)]
    assert_allclose(measured, arma_acovf(D, C, 6, sigma2=4), atol=0.3)


def test_vector_arma_noise_has_its_theoretical_autocovariance():
    Phi, C1, Q = np.array([[[0.5, 0.3], [-0.2, 0.4]], [[0.2, 0], [0.7, -0.3]], [[2, 1], [1, 1]]])
    noise = bi.ARMANoise(C=[np.eye(2), C1], D=[np.eye(2), -Phi], covariance=Q)
    y = run(noise, 400_000)["y"]
    R0 = solve_discrete_lyapunov(Phi, Q + C1 @ Q @ C1.T + Phi @ Q @ C1.T + C1 @ Q @ Phi.T)
    assert_allclose(y.T @ y / len(y), R0, atol=0.08)
    assert_allclose(y[1:].T @ y[:-1] / len(y), Phi @ R0 + C1 @ Q, atol=0.08)
