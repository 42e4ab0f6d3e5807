"""Derived quantities, and their standard errors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from tests.physics import BATTERY, noisy, steps
from tests.support import refused, run

LAG = {"tau": "-dt / log(-a1)", "gain": "b1 / (1 + a1)", "slope": "gain / tau"}


def lag_rig(estimator, quantities=LAG):
    d = bi.Diagram(dt=0.5, steps=3000)
    u, e = d.add("u", bi.RandomBinary(hold=100)), d.add("e", bi.WhiteNoise(std=0.02))
    y = d.add("y", bi.ARX([1, -0.98], [0, 0.06]), u=u, e=e)
    est = d.add("est", estimator, u=u, y=y)
    d.add("lag", bi.Derived(quantities), u=est.parameters)
    return d


def coverage(study, truth):
    return (abs(study.final("lag.y") - truth) < 1.96 * study.final("lag.stderr")).mean(axis=0)


def test_intervals_cover_on_a_slow_plant():
    tau = -0.5 / np.log(0.98)
    study = bi.monte_carlo(lag_rig(bi.RecursiveARX(1, 1)), 300)
    assert_allclose(coverage(study, [tau, 3, 3 / tau]), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 300))


def test_they_cover_under_coloured_noise_where_the_laws_own_covariance_would_not():
    """The sum of an FIR model's taps is slow, so slow noise moves it far more than any one tap."""
    d = bi.Diagram(steps=2000)
    u, e = d.add("u", bi.WhiteNoise()), d.add("e", bi.ARMANoise([1], [1, -0.9]))
    smooth = d.add("smooth", bi.TransferFunction([1], [1, -0.9]), u=u)
    y = d.add("y", bi.Sum(), u1=d.add("plant", bi.FIR([0, 1, 2]), u=smooth), u2=e)
    est = d.add("est", bi.RecursiveARX(0, 2), u=smooth, y=y)
    d.add("lag", bi.Derived({"sum": "b1 + b2", "difference": "b2 - b1"}), u=est.parameters)
    study = bi.monte_carlo(d, 300)
    assert_allclose(coverage(study, [3, 1]), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 300))


@pytest.mark.parametrize("options", [{}, {"forgetting": "auto"}, {"window": 200}])
def test_a_parameter_itself_keeps_its_standard_error(options):
    result = bi.simulate(lag_rig(bi.RecursiveARX(1, 1, **options), {"p": "'a1'", "q": "u[1]"}), 400)
    assert_array_equal(result["lag.y"], result["est.parameters"])
    assert_allclose(result["lag.stderr"][120:], result["est.stderr"][120:], rtol=1e-12)
    assert_array_equal(result.stderr_of("lag.y"), result["lag.stderr"])


def test_it_is_the_delta_method_on_a_filters_covariance():
    current = steps(500, -2, 5)
    d = bi.Diagram()
    data = {"current": current, "voltage": noisy(run(BATTERY, current=current)["voltage"], 0.003)}
    ports = {name: d.add(name, bi.FromArray(values)) for name, values in data.items()}
    est = d.add("est", bi.EKF(BATTERY, ["R1", "C1"], {"voltage": 0.003}), **ports)
    d.add("lag", bi.Derived({"tau": "R1 * C1"}), u=est.parameters)
    d.add("charge", bi.Derived({"Ah": "soc * size"}, {"size": 2}), u=est.states)
    final = bi.simulate(d).final
    gradient = final("est.parameters")[::-1]
    assert_allclose(final("lag.stderr") ** 2, gradient @ final("est.covariance") @ gradient)
    assert_allclose(final("charge.stderr"), 2 * final("est.state_stderr")[0])


def test_what_has_no_value_is_nan_and_what_has_no_covariance_has_no_band():
    result = bi.simulate(lag_rig(bi.RecursiveARX(1, 1, method="gradient", gain=0.01)), 200)
    assert np.isnan(result["lag.y"][0, 2])
    assert np.isfinite(result.final("lag.y")).all()
    assert np.isinf(result["lag.stderr"]).all()
    assert "unknown" in bi.summary(result)


def test_a_quoted_label_may_hold_anything():
    d = bi.Diagram()
    u = d.add("u", bi.FromArray([[3, 4]], labels=["u(k-1)^2", "Tank #1"]))
    d.add("sum", bi.Derived({"x": "'u(k-1)^2'^2 + 'Tank #1'"}), u=u)
    assert bi.simulate(d).final("sum.y") == 13


def test_refusals():
    with refused("lag.quantities", "no label of est.parameters 'a2'", "a1, b1"):
        lag_rig(bi.RecursiveARX(1, 1), {"x": "a2"}).check()
    with refused("Derived.quantities", "no function"):
        bi.Derived({"x": "lg(a1)"})
    with refused("one expression"):
        bi.Derived({"x": "1; y = 2"})
