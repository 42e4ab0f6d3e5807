import numpy as np
import pytest
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from tests.support import refused, run

U = np.append(np.linspace(-3, 3, 38), np.nan)
CHEBYSHEV = Chebyshev([0, 1, 2, 3], domain=(-2, 4))


def waves(u):
    return -np.cos(np.pi * (u + 2) / 6) - 2 * np.cos(np.pi * (u + 2) / 3)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (bi.Polynomial([1, 2, 3]), 1 + 2 * U + 3 * U**2),
        (bi.BasisExpansion([2, 3]), 2 * U + 3 * U**2),
        (
            bi.BasisExpansion([1, 2, 3], basis="chebyshev", span=(-2, 4)),
            CHEBYSHEV(U) - CHEBYSHEV(0),
        ),
        (bi.BasisExpansion([1, 2], basis="fourier", span=(-2, 4)), waves(U) - waves(0)),
        (bi.BasisExpansion([0, 1, -1], basis="piecewise_linear", span=(-3, 3)), U.clip(-1, 1)),
        (bi.Saturation(-1, 2), U.clip(-1, 2)),
        (bi.DeadZone(-1, 2), np.minimum(U + 1, 0) + np.maximum(U - 2, 0)),
        (bi.LookupTable([-2, 0, 1, 2], [1, 5, 2, 3]), np.interp(U, [-2, 0, 1, 2], [1, 5, 2, 3])),
        (bi.Quantizer(0.8), 0.8 * np.round(U / 0.8)),
        (bi.Abs(), abs(U)),
        (bi.Tanh(), np.tanh(U)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_and_missing_samples(block, expected):
    assert_allclose(run(block, u=U)["y"], expected, atol=1e-12)


def test_a_relay_remembers_between_its_thresholds():
    y = run(bi.Relay(-1, 1, off=-5, on=5), u=[0, 2, 0, np.nan, 0, -2, 0])["y"]
    assert_array_equal(y, [-5, 5, 5, np.nan, 5, -5, -5])


def test_bad_parameters():
    with refused("Saturation.lower", "2.0 and 1.0"):
        bi.Saturation(2, 1)
    with refused("LookupTable.breakpoints", "increasing"):
        bi.LookupTable([0, 0], [1, 2])
    with refused("coefficients", "3 channels"):
        run(bi.BasisExpansion([[1], [2]]), u=np.ones((4, 3)))
