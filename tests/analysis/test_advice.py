"""The next step that a verdict names for an online estimator, against what following it does."""

import numpy as np
import pytest
from scipy.signal import lfilter

import blockident as bi
from tests.grading import Experiment, closed_loop
from tests.support import refused, run

F = np.poly([0.98, 0.9])
B = np.append(np.zeros(10), 3 * F.sum())
STEPS, NOISE = np.repeat([0, 1, -0.5, 0.5], 400), np.random.default_rng(0).normal(size=1600)
ORDERS = {"nb": 1, "nf": 2, "nk": 10, "intercept": True}
SLOW = Experiment(
    STEPS + 40, lfilter(B, F, STEPS) + 300 + 0.1 * NOISE, lfilter(B, F, np.ones(300)), ORDERS
)


def judged(y=SLOW.y, **options):
    result = run(bi.RecursiveOE(**ORDERS | options), u=SLOW.u, y=y)
    return bi.validate(result), SLOW.error_of(bi.model(result))


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        ({"intercept": False}, "give the model an intercept"),
        ({"nk": 50}, "the delay are wrong"),
        ({"nk": 60}, "the delay are wrong"),
        ({"initial_covariance": 1e4}, "Leave out initial_covariance"),
    ],
)
def test_a_mistake_in_the_settings_is_graded_and_named(mistake, cure):
    verdict, truth = judged(**mistake)
    assert (truth > 10, verdict.passed) == (True, False)
    assert np.isfinite(verdict.error) == np.isfinite(verdict.estimates.stderr).all()
    assert cure in verdict.verdict
    assert "Fewer may do" not in str(verdict.notes)


def test_a_spike_is_named_and_the_threshold_mends_it():
    y = np.where(np.arange(1600) == 900, -9999, SLOW.y)
    assert "outlier_threshold=5" in judged(y)[0].verdict
    verdict, truth = judged(y, outlier_threshold=5)
    assert (verdict.grade, truth < 5) == ("good", True)


def test_an_estimate_that_has_not_settled_is_fair_at_best():
    result = run(bi.RecursiveOE(**ORDERS), u=SLOW.u, y=SLOW.y)
    assert bi.validate(result).grade == "good"
    result.finals[result.names["valid"]] = np.False_
    verdict = bi.validate(result)
    assert (verdict.grade, verdict.settled) == ("fair", False)
    assert verdict.error == pytest.approx(SLOW.error_of(bi.model(result)), abs=2)
    assert "has not settled" in verdict.verdict


@pytest.mark.parametrize("forgetting", [0.9, "auto"])
def test_forgetting_that_tunes_itself_is_advised_only_to_those_without_it(forgetting):
    u = np.repeat(np.sign(NOISE[:80]), 20)
    y = lfilter([0, 0.2], [1, -0.9], u) + lfilter([0.02], [1, -0.9], NOISE)
    y[-3:] += 3  # a short memory takes this for the plant
    verdict = bi.validate(run(bi.RecursiveARX(1, 1, forgetting=forgetting), u=u, y=y))
    assert verdict.grade != "good"
    assert ('forgetting="auto"' in verdict.verdict) == (forgetting != "auto")


def test_an_integrating_plant_is_sent_to_a_model_that_can_hold_it():
    b, f = [0, 0, 0.01], [1, -1]
    u, y = closed_loop(b, f, [2.01, -2], STEPS, 0.02 * NOISE)
    verdict = bi.validate(run(bi.RecursiveARX(1, 1, 2, intercept=True), u=u + 50, y=y))
    assert 'Fit model="oe" offline' in verdict.verdict
    assert "RecursiveOE" not in str(verdict)
    x = Experiment(u + 50, y, lfilter(b, f, np.ones(500)), {"nb": 1, "nf": 1, "nk": 2})
    assert x.error_of(bi.fit(x.u, x.y, "oe", **x.orders).model) < 5


def test_bounds_are_named_where_they_hold():
    X = np.random.default_rng(1).normal(size=(1600, 3))
    block = bi.RLS(lower=[None, 2, 0], upper=[0.5, 2, None], labels=["R", "L", "flux"])
    result = run(block, regressors=X, y=X @ [1, 2, 3] + 0.1 * NOISE)
    verdict = bi.validate(result)
    for text in str(verdict), bi.summary(result):
        assert "R ends on its upper bound" in text
        assert " fixed\n" in text  # in place of its standard error
    assert np.isnan(verdict.estimates.intervals()).all(axis=1).tolist() == [False, True, False]
    assert "the bounds on R allow" in verdict.verdict


def test_what_is_mistaken_for_a_result_is_told_the_next_step():
    for function in bi.summary, bi.validate:
        with refused("advance"):
            function(bi.Simulation(bi.RLS()))
    with refused("fit.model"):
        bi.model(bi.fit(SLOW.u, SLOW.y, na=1, nb=1, nk=1))


def test_the_picture_names_the_grade_and_the_error():
    verdict, _ = judged(intercept=False)
    title = bi.plot_validation(verdict).get_suptitle()
    assert f"{verdict.grade}, with an error of up to {int(verdict.error)}%" in title
