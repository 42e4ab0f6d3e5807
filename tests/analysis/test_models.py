import control
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import blockident as bi
from tests.papers import EXAMPLE_1
from tests.support import A, B, identification, refused, run

RANDOM = np.random.default_rng(8)
MIMO = bi.Model(A=[np.eye(2), EXAMPLE_1.A1], B=RANDOM.normal(size=(3, 2, 2)), dt=0.5)
MISO = bi.Model(B=RANDOM.normal(size=(2, 3)), F=[[1, 1, 1], [-0.5, 0.2, 0]])


def test_an_exported_model_is_usable():
    model = bi.Model(A=A, B=B, dt=0.001)
    assert_allclose(model.impulse_response(4), [0, 1, 2, 2.3])
    assert_allclose(signal.dimpulse(model.to_scipy(), n=4)[1][0].ravel(), [0, 1, 2, 2.3])
    response = control.impulse_response(model.to_control(), np.arange(4) * 0.001)
    assert_allclose(0.001 * response.outputs, [0, 1, 2, 2.3])
    assert model.to_scipy().dt == model.to_control().dt == 0.001


def test_poles_zeros_and_frequency_response():
    model = bi.Model(A=A, B=[0, 0, 1, 0.5], F=[1, 0.3], dt=0.1)
    assert_allclose(np.sort(model.poles()), np.sort([*np.roots(A), -0.3]))
    assert_allclose(model.zeros(), [-0.5])
    hertz, expected = signal.freqz(model.B, np.convolve(A, model.F), 16, fs=10)
    assert_allclose(model.frequency_response(hertz), expected)
    assert_allclose(np.sort(abs(MIMO.zeros())), np.sort(abs(MIMO.to_control().zeros())))


@pytest.mark.parametrize("model", [MIMO, MISO])
def test_state_space_block_and_responses_agree(model):
    u = RANDOM.normal(size=(50, model.B.shape[-1]))
    y = run(model.block(), u=u)["y"]
    assert_allclose(signal.dlsim(model.to_scipy(), u)[1].reshape(y.shape), y, atol=1e-12)
    assert_allclose(model.step_response(200)[-1], model.frequency_response(0).real)


def test_the_estimate_at_any_sample():
    result = bi.simulate(identification(intercept=True), 300)
    model = bi.model(result, sample=50)
    assert (model.A.tolist(), model.B.tolist()) == (
        result["est.A"][50].tolist(),
        result["est.B"][50].tolist(),
    )
    assert (model.intercept, model.dt) == (result["est.parameters"][50, -1], 0.1)
    assert repr(bi.model(result, "est")) == repr(bi.model(result, sample=-1))
    assert run(model.block(), u=[0.0])["y"] == model.intercept
    with refused("sample", "300", "0 to 299"):
        bi.model(result, sample=300)
    with refused("no polynomial estimator 'plant'"):
        bi.model(result, "plant")


def test_a_time_series_responds_to_its_noise():
    y = signal.lfilter([1, 0.5], A, RANDOM.normal(size=5000))
    model = bi.model(run(bi.RecursiveARMA(2, 1), y=y))
    assert_allclose(model.impulse_response(3), [1, 2, 2.3], atol=0.1)


@pytest.mark.parametrize("model", [MIMO, bi.Model(A=A, B=[2, 1]), bi.Model(B=[3])])
def test_the_converter_block_realises_its_polynomials(model):
    result = run(bi.ToStateSpace(), denominator=[model.A], numerator=[model.B])
    u = RANDOM.normal(size=(30, *model.B.shape[2:]))
    y = run(bi.ARX(model.A, model.B, noise=False), u=u)["y"]
    system = *(result.final(name) for name in "ABCD"), 1
    assert_allclose(signal.dlsim(system, u)[1].reshape(y.shape), y, atol=1e-12)
