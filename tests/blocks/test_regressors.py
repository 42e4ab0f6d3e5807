import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from tests.support import refused, run


def test_lags_powers_and_labels():
    block = bi.Regressors(1, 2, nk=0, degree=2, cross_terms=False, intercept=True)
    result = run(block, u=[2, 3], y=[5, 7])
    assert result.labels("phi") == [
        *("y(k-1)", "u(k)", "u(k-1)", "y(k-1)^2", "u(k)^2", "u(k-1)^2", "1")
    ]
    assert_array_equal(
        result["phi"], [[np.nan, 2, np.nan, np.nan, 4, np.nan, 1], [5, 3, 2, 25, 9, 4, 1]]
    )
    delayed = run(bi.Regressors(0, 1, nk=2), u=[[1, 2], [3, 4], [5, 6]])
    assert (delayed.labels("phi"), delayed["phi"][2].tolist()) == (["u1(k-2)", "u2(k-2)"], [1, 2])


def test_rls_finds_a_narx_plant():
    u, y = np.random.default_rng(0).uniform(-1, 1, 200), np.zeros(200)
    for k in range(1, 200):
        y[k] = 0.5 * y[k - 1] + u[k - 1] - 0.3 * y[k - 1] * u[k - 1]
    phi = run(bi.Regressors(1, 1, degree=2), u=u, y=y)
    assert phi.labels("phi")[3] == "y(k-1)*u(k-1)"
    estimate = run(bi.RLS(), regressors=phi["phi"], y=y).final("parameters")
    assert_allclose(estimate, [0.5, 1, 0, -0.3, 0], atol=1e-12)


@pytest.mark.parametrize("block", [bi.Regressors(50, 50, degree=10), bi.Regressors(0, 0)])
def test_too_many_terms_or_none(block):
    with refused("from 1 to 2,000"):
        run(block, 1, **dict.fromkeys(block.inputs, (1.0,)))
