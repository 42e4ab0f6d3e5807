"""The rules that choose a model, each on a plant where it decides."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import blockident as bi
from blockident.analysis.feedback import in_feedback
from blockident.analysis.fitting.conditions import Conditions
from blockident.analysis.records import checked_record
from tests.population import outcome, step_error

RANDOM = np.random.default_rng(0)
NOISE, OTHER = RANDOM.normal(size=(2, 1000))
SIGNS = RANDOM.choice([-1.0, 1.0], 1000)
STEPS = SIGNS[:50].repeat(20)


def lag(u, pole=0.9, delay=1):
    return lfilter([0] * delay + [1 - pole], [1, -pole], u)


def loop(pole=0.9, b=0.2, gain=2.0, reset=0.0, target=0.0, hold=200, dither=0.0):
    """Return u, y and the step response of a first-order plant under control."""
    u, y, total = np.zeros(1000), np.zeros(1000), 0.0
    for k in range(1, 1000):
        y[k] = pole * y[k - 1] + b * u[k - 1] + 0.1 * NOISE[k]
        total += reset * (miss := target * SIGNS[k // hold] - y[k])
        u[k] = gain * miss + total + dither * SIGNS[k]
    return u + 40, y + 20, lfilter([0, b], [1, -pole], np.ones(30))


LOOPS = {
    "set point": loop(target=1),
    "small steps": loop(target=0.2),
    "PI": loop(target=1, reset=0.2),
    "dither": loop(dither=0.5),
    "unstable": loop(1.05, 0.1, 3, target=1, hold=10),
}
OPEN = {
    "direct term": (OTHER, lag(OTHER, delay=0) + 0.01 * NOISE),
    "slow input, direct term": (lag(OTHER), lag(lag(OTHER), delay=0) + 0.001 * NOISE),
    "steps": (STEPS, lag(STEPS) + 0.05 * NOISE),
    "noisy input": (lag(OTHER) + 0.1 * SIGNS, lag(lag(OTHER), 0.5) + 0.001 * NOISE),
    "static": (OTHER, 2 * OTHER),
    "no noise": (STEPS, -lag(STEPS, delay=0)),
}


@pytest.mark.parametrize("name", [*LOOPS, *OPEN])
def test_feedback_is_told_from_a_plant_that_responds_at_once(name):
    u, y, *_ = (LOOPS | OPEN)[name]
    assert in_feedback(u[:, None], y) == (name in LOOPS)


def test_chance_is_not_taken_for_feedback():
    records = np.random.default_rng(1).normal(size=(40, 2, 300))
    assert not any(in_feedback(u[:, None], lag(u) + 0.3 * lag(e)) for u, e in records)


@pytest.mark.parametrize("name", ["PI", "unstable"])
def test_in_a_loop_the_choice_is_the_plant_and_not_the_controller(name):
    u, y, truth = LOOPS[name]
    model = bi.fit(u, y, "auto").model
    assert step_error(model, truth) < 15
    assert model.step_response(1)[0] == 0


@pytest.mark.parametrize("seed", range(2))
def test_random_plants_are_found_with_no_options(seed):
    found = outcome(seed)
    assert found["error"] < 5
    assert found["passed"]


def test_a_plant_with_many_modes_gets_more_than_a_process_model():
    poles = np.poly([0.95 * np.exp(0.3j), 0.95 * np.exp(-0.3j), 0.9j, -0.9j]).real
    y = lfilter([0.5, 1, -1, 2], poles, OTHER[:500])
    fit = bi.fit(OTHER[:500], y + 0.2 * NOISE[:500], "auto")
    assert step_error(fit.model, lfilter([0.5, 1, -1, 2], poles, np.ones(60))) < 2
    assert not fit.remarks


def test_a_wandering_offset_buys_neither_a_larger_nor_a_nonlinear_model():
    fit = bi.fit(STEPS, lag(STEPS) + 0.02 * NOISE.cumsum() + 0.02 * OTHER, "auto")
    assert step_error(fit.model, lag(np.ones(200))) < 5
    assert not fit.remarks


def test_a_plant_that_settles_many_times_is_told_from_a_wandering_offset():
    y = lag(lag(STEPS, 0.8, delay=4), 0.6, delay=0) + 0.02 * OTHER.cumsum() + 0.02 * NOISE
    fit = bi.fit(STEPS, y, "auto")
    assert (fit.kind, fit.orders.get("order")) == ("process", 2)


def test_arx_prefers_a_stable_model_that_predicts_nearly_as_well(monkeypatch):
    def unstable():
        records = np.random.default_rng(1).normal(size=(20, 2, 150))
        fits = (bi.fit(u, lag(u + 0.5 + 2 * e, 0.999)) for u, e in records)
        return sum(abs(fit.model.poles()).max() > 1 for fit in fits)

    by_default = unstable()
    monkeypatch.setattr("blockident.analysis.fitting.arx_search.STABILITY_WORTH", 0)
    assert by_default < unstable()


def test_a_nonlinear_model_is_named_by_default_and_chosen_by_any():
    u = lag(OTHER[:60].repeat(10), 0.3)
    table = pd.DataFrame({"u": u, "y": lag(u + 0.4 * u**2, 0.8) + 0.02 * NOISE[:600]})
    default, best = (bi.identify(table, "u", "y", model) for model in ("auto", "any"))
    assert default.fit.structure.linear
    assert "A nonlinear model is clearly better" in str(default)
    assert best.validation.simulation_fit > 95 > 70 > default.validation.simulation_fit
    assert default.candidates.chosen.tolist() == [True] + [False] * (len(default.candidates) - 1)


def conditions(u, y):
    return Conditions.of(checked_record("fit", u, y, None), intercept=True)


def test_an_input_keeps_a_dead_time_only_if_the_data_show_it():
    u = np.column_stack([STEPS, SIGNS[50:100].repeat(20)])
    y = lag(STEPS, delay=31) + 0.1 * lag(NOISE, 0.98) * 10 + 0.01 * OTHER
    assert conditions(u, y).dead_times == pytest.approx((30, 0), abs=3)


def test_the_rows_that_answer_inputs_from_before_the_log_are_left_out():
    y = lag(SIGNS.repeat(5)[:700], 0.7, delay=41) + 0.01 * NOISE[:700]
    fit = bi.fit(SIGNS.repeat(5)[200:700], y[200:], "process", order=1)
    assert step_error(fit.model, lag(np.ones(80), 0.7, delay=41)) < 0.5
    assert fit.noise_variance**0.5 == pytest.approx(0.01, rel=0.1)
