import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import blockident as bi
from tests.support import A, B, identification, run

E = np.random.default_rng(0).normal(size=500_000)


def test_running_variance_is_an_exponential_mean_square():
    e = np.where(np.arange(300) % 9 == 4, np.nan, E[:300])
    expected = pd.Series(e**2).ewm(alpha=0.05, ignore_na=True).mean()
    assert_allclose(run(bi.RunningVariance(0.95), u=e)["y"], expected)


def test_the_whiteness_monitor_keeps_its_level_and_sees_colour():
    white = run(bi.WhitenessMonitor(level=0.05), u=E)
    assert white["statistic"].mean() == pytest.approx(10, rel=0.05)
    assert white["alarm"].mean() == pytest.approx(0.05, abs=0.015)
    assert run(bi.WhitenessMonitor(), u=lfilter([1, 0.4], 1, E[:5000]))["alarm"][500:].all()


def test_cusum_ignores_noise_and_a_spike_and_sees_a_lasting_rise():
    e = E.copy()
    e[1000] = 1e6
    e[400_000:] *= 3
    [alarm] = np.flatnonzero(run(bi.CUSUM(), u=e)["alarm"])
    assert 400_000 < alarm < 400_050


def test_cusum_resets_the_estimator_that_it_watches():
    d = bi.Diagram()
    u, e = d.add("u", bi.WhiteNoise()), d.add("e", bi.WhiteNoise(std=0.1))
    gains = d.add("B", bi.Step(1000, [0, 1], [0, 2]))
    y = d.add("y", bi.VaryingARX(), A=d.add("A", bi.Constant(A)), B=gains, u=u, e=e)
    est = d.add("est", bi.RecursiveARX(2, 1, reset_on="rising"), u=u, y=y)
    d.connect(d.add("watch", bi.CUSUM(), u=est.normalized_error).alarm, est.reset)
    result = bi.simulate(d, 1200)
    assert result["watch.alarm"].sum() == 1
    assert_allclose(result.final("est.B"), [0, 2], atol=0.03)


@pytest.mark.parametrize(
    ("estimator", "poles"), [(bi.RecursiveARX(2, 2), "A"), (bi.RecursiveOE(2, 2), "F")]
)
def test_a_free_run_of_the_estimate_follows_the_plant_and_not_its_noise(estimator, poles):
    d = identification()
    d.replace("est", estimator)
    d.add("model", bi.FreeRun(poles), **{poles: f"est.{poles}"}, B="est.B", u="u", y="plant")
    result = bi.simulate(d, 5000)
    assert (result["model"] - lfilter(B, A, result["u"]))[2000:].std() < 0.05
