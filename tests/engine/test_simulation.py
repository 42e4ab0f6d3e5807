import copy
import os
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import blockident as bi
from tests.support import assert_same, identification, plant_output, refused, run

U, E = np.random.default_rng(6).normal(size=(2, 50))
Y = plant_output(U, E)


def test_what_is_recorded():
    d = identification()
    assert set(map(str, d.check().signals)) - set(bi.simulate(d, 5)) == {"est.covariance"}
    chosen = bi.simulate(d, 5, record=["est.covariance", "u"])
    assert list(chosen) == ["u.y", "est.parameters", "est.covariance", "est.stderr"]
    with refused("plant.y", "not recorded", "record=['plant.y']"):
        chosen["est.y"]
    d.add("P", bi.Outport(), u="est.covariance")
    assert bi.simulate(d, 5, record=[])["P"].shape == (5, 4, 4)


def test_decimation_keeps_every_nth_sample_across_frames():
    whole = bi.simulate(identification(), 25)
    live = bi.Simulation(identification(), decimation=10, chunk=4)
    frames = [live.advance(steps=steps) for steps in (13, 5, 7)]
    for name in whole:
        assert_array_equal(np.concatenate([frame[name] for frame in frames]), whole[name][::10])
        assert_array_equal(frames[-1].final(name), whole[name][-1])
    assert [frame.time.tolist() for frame in frames] == [[0, 1], [], [2]]


def test_steps_and_frames_equal_one_run():
    block = bi.RecursiveARX(2, 2)
    whole = bi.simulate(block, inputs={"u": U, "y": Y}, record=block.outputs)
    live = bi.Simulation(block, chunk=8)
    samples = [live.step(u=u, y=y) for u, y in zip(U[:20], Y[:20], strict=True)]
    frame = live.advance({"u": U[20:], "y": Y[20:]})
    for name in whole:
        assert_array_equal([sample[name] for sample in samples], whole[name][:20])
    assert_array_equal(frame["stderr"], whole["stderr"][20:])
    assert (live.tick, frame.time[0]) == (50, 20)


def test_inports_and_outports_go_by_name():
    d = bi.Diagram()
    d.add("out", bi.Outport(), u=d.add("twice", bi.Gain(2), u=d.add("in", bi.Inport())))
    live = bi.Simulation(d)
    assert live.step(**{"in": [1, 2]})["out"].tolist() == [2, 4]
    with refused("inputs.in", "a vector of 2", "a scalar"):
        live.step(**{"in": 1})
    assert live.tick == 1


def test_a_result_is_untouched_by_later_edits():
    d, u = identification(), U.copy()
    result, doubled = bi.simulate(d, 5), run(bi.Gain(2), u=u)
    d.replace("u", bi.Constant(0))
    u[:] = 0
    assert result.diagram == identification()
    assert_array_equal([doubled["u"], doubled.inputs["u"]], [U, U])


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"inputs": {"u": U}}, ["no data for y"]),
        ({"inputs": {"u": U, "Y": Y}}, ["'Y'", "Did you mean 'y'"]),
        ({"inputs": {"u": U, "y": Y[1:]}}, ["u has 50", "y has 49"]),
        ({"inputs": {"u": U, "y": ["a"] * 50}}, ["inputs.y", "real number"]),
        ({"inputs": {"u": [], "y": []}}, ["inputs.u", "a row per sample"]),
        ({"inputs": (U, Y)}, ["inputs", "must map names"]),
        ({"inputs": {"u": U, "y": Y}, "steps": 51}, ["steps", "51", "50 rows"]),
        ({"inputs": {"u": U, "y": Y}, "steps": 0}, ["steps", "got 0"]),
        ({"inputs": {"u": U, "y": Y}, "record": "eror"}, ["Did you mean 'error'"]),
        ({"inputs": {"u": U[None], "y": Y[None]}}, ["(1, 50)", "Transpose"]),
        ({"inputs": {"u": pd.DataFrame({"t": pd.to_datetime(U), "u": U}), "y": Y}}, ["real"]),
        ({"inputs": {"u": U, "y": Y}, "progress": True}, ["progress", "callable"]),
        ({"inputs": {"u": U, "y": Y}, "record": True}, ["no signal 'True'"]),
        ({"seed": -1}, ["seed", "-1"]),
        ({"decimation": 0}, ["decimation", "got 0"]),
    ],
)
def test_bad_arguments(options, phrases):
    with refused(*phrases):
        bi.simulate(bi.RecursiveARX(2, 2), **options)


def test_a_run_needs_an_end_and_room_for_its_recording():
    with refused("steps", "Give a number"):
        bi.simulate(identification())
    with refused("record", "GB", "record=", "decimation"):
        bi.simulate(identification(), 10**12)


def test_memory_does_not_grow_with_the_run():
    row = np.random.default_rng(0).normal(size=1_000_063)
    inputs = {"regressors": np.lib.stride_tricks.sliding_window_view(row, 64), "y": row[63:]}
    bi.simulate(bi.RLS(), 1, inputs=inputs, record=[])
    tracemalloc.start()
    result = bi.simulate(bi.RLS(), inputs=inputs, record=[])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.final("parameters")[-1] == pytest.approx(1)
    assert peak < 5e6  # a page of inputs and a few matrices


def test_ctrl_c_keeps_the_result_and_the_run_can_go_on():
    def press(done, total):
        if done > 100:
            os.kill(os.getpid(), signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread receives Ctrl-C")
    live = bi.Simulation(identification())
    with pytest.raises(KeyboardInterrupt) as caught:
        live.advance(steps=100_000, progress=press)
    steps = caught.value.result.steps
    assert 100 < steps < 5000
    assert_same(caught.value.result, bi.simulate(identification(), steps))
    assert live.step()["plant"] == bi.simulate(identification(), steps + 1).final("plant")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_failed_simulation_does_not_go_on():
    live = bi.Simulation(bi.ARX([1, -0.5], [1], noise=False))
    for u in (np.nan, 1.0):
        with refused("sample 0", "missing", error=bi.RunError):
            live.step(u=u)


def test_named_columns_go_to_the_channels_of_the_same_name():
    X = pd.DataFrame({"a": U, "b": E})
    live = bi.Simulation(bi.RLS())
    live.advance({"regressors": X, "y": 2 * U - E})
    live.advance({"regressors": X[["b", "a"]], "y": 2 * U - E})
    sample = live.step(regressors=pd.Series({"b": 1, "a": 0}), y=-1)
    assert sample["parameters"] == pytest.approx([2, -1])
    with refused("inputs.regressors", "a, b", "a, c"):
        live.advance({"regressors": X.rename(columns={"b": "c"}), "y": U})


def test_a_simulation_is_not_copied_with_its_addresses():
    with refused("save and load"):
        copy.deepcopy(bi.Simulation(identification()))
