import numpy as np
import pytest
from scipy.signal import lfilter

import blockident as bi
from blockident.analysis.validation.bias import bias_warning, signals_that_show_bias
from tests.grading import coloured, scenario
from tests.support import SAMPLES, A, B, identification, run


def warning(block, seed, noise, record=None):
    random = np.random.default_rng(seed)
    u = coloured(random, 2000, 0.9)
    data = {"u": u, "y": lfilter(B, A, u) + noise(random, u)}
    result = bi.simulate(block, inputs=data, record=record)
    return bias_warning(result, type(block).__name__)


RIGHT = {
    "white": lambda random, u: lfilter([0.5], A, random.normal(size=len(u))),
    "heavy tails": lambda random, u: lfilter([0.5], A, random.standard_t(3, len(u))),
    "uneven": lambda random, u: lfilter([0.5], A, u * random.normal(size=len(u))),
    "none": lambda random, u: 0,
}
BIASING = {
    "RecursiveOE": lambda random, u: random.normal(size=len(u)),
    "RecursiveARMAX": lambda random, u: lfilter([0.5], A, coloured(random, len(u), 0.5)),
}


@pytest.mark.parametrize("forgetting", [1, 0.98])
def test_arx_is_called_biased_when_it_is_and_seldom_otherwise(forgetting):
    block = bi.RecursiveARX(2, 2, forgetting=forgetting)
    alarms = [warning(block, seed, noise) for noise in RIGHT.values() for seed in range(25)]
    assert sum(map(bool, alarms)) <= 1
    for cure, noise in BIASING.items():
        assert all(cure in warning(block, seed, noise, record=[]) for seed in range(5))


def test_the_estimator_that_is_advised_is_not_called_biased():
    assert warning(bi.RecursiveOE(2, 2), 0, BIASING["RecursiveOE"]) is None
    assert warning(bi.RecursiveOE(2, 2), 0, BIASING["RecursiveARMAX"]) is None  # in open loop


def test_output_error_is_biased_by_coloured_noise_in_closed_loop():
    x = scenario("PI, set point 0.15", 0)
    verdict = bi.validate(bi.fit(x.u, x.y, "oe", **x.orders))
    assert 'model="bj"' in verdict.bias
    assert " biased\n" in str(verdict)  # in place of each interval
    assert bi.validate(bi.fit(x.u, x.y, "bj", nc=1, nd=1, **x.orders)).bias is None


def noisy_sensor():
    d = bi.Diagram(steps=2000)
    u = d.add("u", bi.WhiteNoise())
    plant = d.add("plant", bi.ARX(A=A, B=B, noise=False), u=u)
    y = d.add("y", bi.Sum(), u1=plant, u2=d.add("v", bi.WhiteNoise()))
    d.add("arx", bi.RecursiveARX(2, 2), u=u, y=y)
    d.add("rls", bi.RLS(), regressors=d.add("lags", bi.Regressors(2, 2), u=u, y=y), y=y)
    d.add("fir", bi.RLS(), regressors=d.add("taps", bi.Regressors(0, 5), u=u), y=y)
    return d


def test_it_works_from_whatever_was_recorded():
    d = noisy_sensor()
    for record in None, signals_that_show_bias(d, None), ["arx.error", "rls.error", "fir.error"]:
        result = bi.simulate(d, record=record)
        assert all("RecursiveOE" in bias_warning(result, name) for name in ("arx", "rls"))
        assert bias_warning(result, "fir") is None
    assert signals_that_show_bias(d, 10**8) == []


def test_the_length_of_a_log_counts_towards_the_limit_on_recording():
    d = bi.Diagram()
    log = d.add("log", bi.FromArray(values=np.zeros(1_000_001)))
    d.add("est", bi.RecursiveAR(1, with_enable=True), y=log, enable=log)
    assert signals_that_show_bias(d, None) == []
    assert "est.enable" in signals_that_show_bias(d, 1000)


def test_it_never_raises():
    d = identification()
    results = [bi.simulate(d, 3), bi.simulate(d, 500, record=[]), bi.simulate(d, 500, decimation=5)]
    for result in [*results, bi.Result.load(SAMPLES / "result-1.npz")]:
        assert bias_warning(result, "est") is None
        assert bias_warning(result, "no such block") is None
    gaps = run(bi.RecursiveARX(1, 1, forgetting=0.9), u=np.ones(99), y=np.full(99, np.nan))
    assert bias_warning(gaps, "RecursiveARX") is None
