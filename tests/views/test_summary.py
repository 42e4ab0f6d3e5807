"""What a summary says of the samples that an estimator left out, and of its estimate."""

import numpy as np
import pytest

import blockident as bi
from tests.support import identification, plant_output, run

K = np.arange(500)
U, E = np.random.default_rng(0).normal(size=(2, 500))
Y = plant_output(U, 0.1 * E)
ON = (K < 100) | (K >= 300)


def said(block, record=None, decimation=1, **inputs):
    inputs = {"u": U, "y": Y} | inputs
    result = bi.simulate(block, inputs=inputs, record=record, decimation=decimation)
    [line] = (line.strip() for line in bi.summary(result).splitlines() if "From" in line)
    return line


def test_disabled_samples_are_called_disabled_and_gaps_gaps():
    block = bi.RecursiveARX(2, 2, with_enable=True)
    assert said(block, enable=ON) == (
        "From 298 of 500 samples. Of the others, 200 were disabled and 2 had no past yet."
    )
    assert said(block, enable=K >= 200) == "From 300 of 500 samples. The others were disabled."
    assert said(block, enable=K >= 0) == "From 498 of 500 samples. The others had no past yet."
    y = np.where((K == 150) | (K == 400), np.nan, Y)
    assert said(block, enable=ON, y=y).endswith(
        "200 were disabled and 5 had a gap, or no past yet."
    )


@pytest.mark.parametrize("kept", [{"record": []}, {"decimation": 7}])
def test_what_was_not_recorded_is_not_counted(kept):
    line = said(bi.RecursiveARX(2, 2, with_enable=True), enable=ON, **kept)
    assert line.endswith("The others were disabled, or had a gap, or no past yet.")


def test_a_later_frame_does_not_answer_for_the_earlier_ones():
    live = bi.Simulation(bi.RecursiveARX(2, 2, with_enable=True))
    live.advance({"u": U, "y": Y, "enable": ON})
    frame = live.advance({"u": U, "y": Y, "enable": K >= 0})
    assert "From 798 of 1,000 samples. The others were disabled, or" in bi.summary(frame)


def test_outliers_are_called_outliers():
    inputs = {"regressors": U, "y": 2 * U + 0.1 * E + 50 * (K % 200 == 199)}
    summary = bi.summary(run(bi.RLS(outlier_threshold=6), **inputs))
    assert "From 498 of 500 samples. The others were rejected as outliers." in summary


@pytest.mark.parametrize(
    ("trigger", "last"),
    [("rising", 200), ("falling", 300), ("either", 300), ("level", 300), ("level_hold", 299)],
)
def test_a_reset_accounts_for_all_before_it(trigger, last):
    line = said(bi.RecursiveARX(2, 2, reset_on=trigger), reset=K // 100 == 2)
    assert line == f"From {500 - last} of 500 samples. The others came before the last reset."


def test_a_restart_after_an_early_spike_is_named():
    line = said(bi.RecursiveARX(2, 2, outlier_threshold=6), y=Y + 1e9 * (K == 10))
    assert "came before a spike made it start again" in line


def test_a_disabled_subsystem_is_named_as_the_cause():
    rig = bi.Diagram()
    u, y = rig.add("u", bi.Inport()), rig.add("y", bi.Inport())
    rig.add("theta", bi.Outport(), u=rig.add("est", bi.RecursiveARX(2, 2), u=u, y=y).parameters)
    block = bi.Subsystem(rig, with_enable=True)
    assert "200 were disabled with the subsystem and 2 had no" in said(block, enable=ON)
    assert "were disabled with the subsystem, or" in said(block, [], enable=ON)


def test_an_invalid_estimate_is_put_down_to_either_cause():
    summary = bi.summary(run(bi.RLS(), regressors=np.ones((50, 2)), y=np.ones(50)))
    assert "too little excitation" in summary
    assert "not settled" in summary
    assert "not settled" not in bi.summary(bi.simulate(identification(), 100))


def test_standard_errors_that_cannot_be_had_are_left_out_with_the_cure():
    live = bi.Simulation(bi.RLS(), record=[])
    live.advance(data := {"regressors": K, "y": np.sin(K)})
    summary = bi.summary(live.advance(data))
    assert ["parameter", "estimate"] in [line.split() for line in summary.splitlines()]
    assert "record=['stderr']" in summary
