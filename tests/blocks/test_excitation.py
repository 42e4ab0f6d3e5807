import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import chirp

import blockident as bi
from tests.support import run


def test_prbs_is_white_over_its_period_and_so_are_its_channels():
    y = run(bi.PRBS(7, hold=3, shape=2), 6 * 127)["y"]
    period = y[: 3 * 127 : 3]
    assert_array_equal(y, np.tile(period.repeat(3, axis=0), (2, 1)))
    shifts = np.array([np.roll(period[:, 0], lag) for lag in range(60)])
    assert (shifts @ period).T.tolist() == [[127] + [-1] * 59, [-1] * 60]


def test_random_binary():
    y = run(bi.RandomBinary((2, 5), hold=4, probability=0.25), 400_000)["y"]
    assert_array_equal(y, y[::4].repeat(4))
    assert set(y) == {2, 5}
    assert np.mean(y == 5) == pytest.approx(0.25, abs=0.006)


def test_a_multisine_has_its_spectrum_and_low_peaks():
    y = bi.simulate(bi.Multisine(np.arange(1, 31), amplitudes=2), 1000, dt=0.001)["y"]
    assert_allclose(
        abs(np.fft.rfft(y)) / 500, 2.0 * np.isin(np.arange(501), range(1, 31)), atol=1e-9
    )
    assert abs(y).max() < 2 * y.std()


@pytest.mark.parametrize("sweep", ["linear", "logarithmic"])
def test_chirps_agree_with_scipy(sweep):
    result = bi.simulate(bi.Chirp(0.5, 8, duration=4, sweep=sweep), 256, dt=1 / 32)
    assert_allclose(result["y"], chirp(result.time % 4, 0.5, 4, 8, sweep, phi=-90), atol=1e-10)
