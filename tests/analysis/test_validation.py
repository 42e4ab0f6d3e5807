import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.stats.diagnostic import acorr_ljungbox

import blockident as bi
from blockident.analysis.residuals import whiteness
from tests.calibration import ESTIMATORS, record, survey
from tests.papers import EXAMPLE_3, Hammerstein, with_gaps
from tests.support import A, B, identification, lagged, refused, run


@pytest.mark.parametrize("title", ["RLS", "RLS, 0.98", "ARX", "ARX, 0.98", "RKF"])
@pytest.mark.survey
def test_intervals_cover_and_right_models_pass(title):
    found = survey(*ESTIMATORS[title], seeds=400, graded=40)
    assert 0.93 <= found.coverage <= 0.97
    assert found.passed > 0.85


@pytest.mark.survey
def test_the_residual_tests_reject_as_often_as_they_say():
    found = survey(*ESTIMATORS["ARX, coloured input"], seeds=1000, graded=1)
    assert 0.93 <= found.coverage <= 0.97
    assert 0.035 <= found.whiteness <= 0.065
    assert 0.035 <= found.independence <= 0.065


@pytest.mark.parametrize("orders", [(1, 1), (1, 2), (2, 1)])
def test_an_under_ordered_model_fails(orders):
    assert survey(bi.RecursiveARX(*orders), "arx", seeds=40).passed < 0.05


def test_ljung_box_agrees_with_statsmodels():
    e = lfilter([1, 0.1], 1, np.random.default_rng(0).normal(size=500))
    [(statistic, p_value)] = acorr_ljungbox(e, [25]).to_numpy()
    assert (whiteness(e).statistic, whiteness(e).p_value) == pytest.approx((statistic, p_value))


def test_a_model_is_judged_by_what_it_claims():
    u, e = np.random.default_rng(0).normal(size=(2, 4000))
    y = lfilter(B, A, u) + lfilter([1], [1, -0.8], 0.3 * e)
    oe, arx = (
        bi.validate(run(block, u=u, y=y)) for block in (bi.RecursiveOE(2, 2), bi.RecursiveARX(2, 2))
    )
    assert oe.passed
    assert (oe.bias, oe.notes, oe.whiteness.p_value < 1e-6) == (None, [], True)
    assert arx.notes[0].startswith("This estimate is biased")
    assert "RecursiveOE" in str(arx)


def test_prediction_fit_is_not_passed_off_as_simulation_fit():
    u, e = np.random.default_rng(0).normal(size=(2, 100_000))
    y = lfilter([0, 0.05], [1, -0.99], u) + lfilter([0.05], [1, -0.99], e)
    verdict = bi.validate(run(bi.RecursiveARX(1, 1), u=u, y=y))
    assert (verdict.prediction_fit, verdict.simulation_fit) == pytest.approx((90, 30), abs=3)
    by_hand = bi.validate(
        run(bi.RLS(), regressors=np.hstack([lagged(y, [1]), lagged(u, [1])]), y=y)
    )
    assert np.isnan(by_hand.simulation_fit)
    assert "no run from the inputs alone" in str(by_hand)


def test_a_simulation_starts_from_the_measurements():
    verdict = bi.validate(run(bi.RecursiveAR(1), y=10 * 0.9 ** np.arange(100)))
    assert verdict.simulation_fit == pytest.approx(100)
    assert verdict.passed


@pytest.mark.parametrize(
    ("block", "data"),
    [
        (bi.RecursiveCARARMA(**EXAMPLE_3.orders), EXAMPLE_3.data),
        (bi.IML(**Hammerstein().orders), Hammerstein().data),
        (bi.RecursiveARMAX(2, 2, 1, intercept=True), lambda seed: record("armax", seed, 3000)[0]),
        (bi.RecursiveBJ(2, 1, 1, 2, intercept=True), lambda seed: record("bj", seed, 3000)[0]),
        (bi.RecursiveARX(2, 2, window=500), lambda seed: record("arx", seed, 3000)[0]),
        (bi.RKF(0, 0.25), lambda seed: record("fir", seed, 3000)[0]),
    ],
)
def test_right_models_pass_online_and_on_fresh_data_with_gaps(block, data):
    result = run(block, **data(0))
    online, fresh = bi.validate(result), bi.validate(result, data=with_gaps(data(1), 0.002, 0))
    assert online.passed
    assert fresh.passed
    assert fresh.prediction_fit == pytest.approx(online.prediction_fit, abs=3)
    assert fresh.simulation_fit == pytest.approx(online.simulation_fit, abs=4)
    assert online.tracking_fit == pytest.approx(online.simulation_fit, abs=4)
    changed = data(1)
    assert not bi.validate(result, data=changed | {"y": 1.5 * changed["y"]}).passed


def test_a_gradient_method_is_judged_without_error_bars():
    verdict = bi.validate(run(bi.MIESG(**EXAMPLE_3.orders), **EXAMPLE_3.data(0)))
    assert len(verdict.outputs) == 2
    assert verdict.simulation_fit > 85
    assert "standard error" not in str(verdict)


def test_the_running_estimates_follow_a_plant_that_changes():
    u, e = np.random.default_rng(0).normal(size=(2, 6000))
    y = lfilter(B, A, u * np.linspace(1, 4, 6000)) + lfilter([1], A, 0.1 * e)
    verdict = bi.validate(run(bi.RecursiveARX(2, 2, forgetting=0.98), u=u, y=y))
    assert verdict.simulation_fit < 60 < 90 < verdict.tracking_fit


def test_the_verdict_names_idle_parameters_and_lost_excitation():
    u, e = np.random.default_rng(0).normal(size=(2, 3000))
    y = lfilter([0, 1], A, u) + lfilter([1], A, 0.01 * e)
    assert "b2 is not distinguishable from zero" in str(
        bi.validate(run(bi.RecursiveARX(2, 2), u=u, y=y))
    )
    u[1000:] = 1
    inputs = {"u": u, "y": lfilter(B, A, u) + lfilter([1], A, 0.01 * e)}
    verdict = bi.validate(
        bi.simulate(bi.RecursiveARX(2, 2, forgetting=0.98), inputs=inputs, dt=0.1)
    )
    assert 100 < verdict.held_from < 150
    assert f"Excitation was lost from {verdict.held_from:g} s" in str(verdict)


def test_the_settled_part_is_found_and_can_be_set():
    data, _ = record("arx", 0, 4000)
    result = run(bi.RecursiveARX(2, 2, initial_covariance=1e-4, forgetting=0.99), **data)
    assert 100 < bi.validate(result).start < 1500
    assert_allclose(
        bi.validate(result, start=3000).outputs[0].errors[3000:], result["error"][3000:]
    )


def test_what_is_lacking_is_named():
    with refused("lacks u.y, plant.y, est.error, est.normalized_error", "record="):
        bi.validate(bi.simulate(identification(), 200, record=[]), "est")
    with refused("decimation"):
        bi.validate(bi.simulate(identification(), 200, decimation=2))
    with refused("settled samples", "longer record"):
        bi.validate(bi.simulate(identification(), 20))
    with refused("data", "u and y"):
        bi.validate(bi.simulate(identification(), 200), data={"u": [1, 2]})


def test_rejected_outliers_do_not_count_against_the_model():
    data, _ = record("arx", 0, 2000)
    data["y"][1000:1005] = 9999
    assert bi.validate(run(bi.RecursiveARX(2, 2, outlier_threshold=5), **data)).passed


def test_a_value_that_the_estimator_skips_as_too_large_is_a_gap():
    data, _ = record("arx", 0)
    errors = []
    for value in np.nan, 1e200:
        data["u"][500] = value
        errors.append(bi.validate(run(bi.RecursiveARX(2, 2), **data)).error)
    assert errors[0] == errors[1] < 10
