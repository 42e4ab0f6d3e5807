"""Nested equals flat; stepping equals frames equals one run; and saving changes nothing."""

import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from tests.support import SAMPLES, A, B, identification, refused


def loop(nested, plant_time=None, estimator_time=None):
    """A noisy plant in closed loop, with an estimator on it."""
    d, rig = bi.Diagram(dt=0.1), bi.Diagram()
    drive = d.add("drive", bi.Sum("+-"), u1=d.add("r", bi.RandomBinary(hold=3)))
    noise, plant = (
        bi.WhiteNoise(0.1, stream="e", sample_time=plant_time),
        bi.ARX(A, B, sample_time=plant_time),
    )
    if nested:
        inner = bi.Diagram()
        y = inner.add("plant", plant, u=inner.add("u", bi.Inport()), e=inner.add("e", noise))
        inner.add("y", bi.Outport(), u=y)
        rig.add("y", bi.Outport(), u=rig.add("core", inner, u=rig.add("u", bi.Inport(shape=()))))
        y = d.add("plant", rig, u=drive)
    else:
        y = d.add("plant", plant, u=drive, e=d.add("e", noise))
    d.connect(d.add("back", bi.Gain(0.05), u=y), drive.u2)
    d.add("est", bi.RecursiveARX(2, 2, forgetting=0.99, sample_time=estimator_time), u=drive, y=y)
    return d


RATES = st.sampled_from([None, 0.1, 0.2, 0.7])
COMPARED = ["plant", "drive", "est.parameters", "est.stderr"]


@settings(max_examples=40)
@given(
    RATES,
    RATES,
    st.lists(st.integers(1, 30), min_size=1, max_size=4),
    st.integers(1, 40),
    st.booleans(),
)
def test_nesting_stepping_and_saving_change_nothing(
    tmp_path_factory, plant, estimator, lengths, chunk, nested
):
    whole = bi.simulate(loop(False, plant, estimator), sum(lengths) + 14)
    file, frames = tmp_path_factory.mktemp("live") / "state.npz", []
    live = bi.Simulation(loop(nested, plant, estimator), chunk=chunk)
    for length in lengths:
        frames.append(live.advance(steps=length))
        live.save(file)
        live = bi.Simulation.load(file)
    samples = [live.step() for _ in range(14)]
    for name in COMPARED:
        joined = np.concatenate([frame[name] for frame in frames])
        assert_array_equal(joined, whole[name][: len(joined)])
        assert_array_equal(
            [s[name] for s in samples], whole.values_at(name, range(sum(lengths), whole.steps))
        )


def test_a_subsystem_adds_no_work():
    assert len(loop(True).check().tasks) == len(loop(False).check().tasks)


def test_a_version_1_checkpoint_resumes():
    whole = bi.simulate(bi.Diagram.load(SAMPLES / "diagram-1.json"))
    resumed = bi.Simulation.load(SAMPLES / "checkpoint-1.npz").advance(steps=15)
    for name in whole:
        # The recursion of the standard errors starts afresh, and so later than in the whole run.
        rows = slice(5 if name.endswith("stderr") else None)
        assert_allclose(resumed[name][rows], whole[name][25:][rows], rtol=1e-9, atol=1e-12)


def test_one_block_with_its_own_class_resumes_when_it_is_passed(tmp_path):
    class Tracker(bi.RLS): ...

    live = bi.Simulation(Tracker(0.9))
    for k in range(5):
        live.step(regressors=np.array([1.0, k]), y=2.0 * k)
    live.save(file := tmp_path / "state.npz")
    with refused("Pass the diagram"):
        bi.Simulation.load(file)
    with refused("another diagram", "Tracker"):
        bi.Simulation.load(file, Tracker(0.8))
    twin, row = bi.Simulation.load(file, Tracker(0.9)), {"regressors": [1, 7], "y": 3}
    assert_array_equal(twin.step(**row)["parameters"], live.step(**row)["parameters"])
    file.write_bytes(file.read_bytes()[:500])
    with refused("state.npz", "not a whole NPZ"):
        bi.Simulation.load(file)


def test_a_process_killed_while_saving_leaves_the_last_checkpoint(tmp_path):
    script = """
import os, sys, blockident as bi
live = bi.Simulation(bi.UnitDelay(), compiled=False)
live.step(u=5.0)
live.save(sys.argv[1])
live.step(u=6.0)
os.fsync = lambda file: os._exit(9)
live.save(sys.argv[1])
"""
    assert (
        subprocess.run([sys.executable, "-c", script, file := tmp_path / "s.npz"]).returncode == 9
    )
    assert bi.Simulation.load(file).step(u=0.0)["y"] == 5


def test_a_change_between_steps_keeps_the_state_and_the_noise():
    live, unchanged = bi.Simulation(loop(True)), bi.simulate(loop(True), 40)
    live.advance(steps=20)
    live.set("back", gain=0.05)
    live.set("plant/core/e", std=0.2)
    rest = live.advance(steps=20)
    assert_array_equal(rest["plant/core/e"], 2 * unchanged["plant/core/e"][20:])
    assert rest["plant"][0] == pytest.approx(unchanged["plant"][20] + unchanged["plant/core/e"][20])
    for name, change in [
        ("plant/core/plant", {"B": [0, 1, 0.5, 1]}),
        ("est", {"na": 3}),
        ("est", {"nk": 0}),
    ]:
        with refused("Start a new Simulation"):
            live.set(name, **change)
    assert live.step()["est.samples"] == 39


def test_a_set_point_changes_at_once():
    live = bi.Simulation(bi.Constant(1))
    live.step()
    live.set(value=2)
    assert live.step()["y"] == 2


def test_a_live_scope_keeps_to_the_clock_and_gives_the_same_result():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    began = time.monotonic()
    result = bi.watch(bi.Simulation(identification()), 50, speed=10)
    assert time.monotonic() - began >= 0.5
    assert_array_equal(
        result["est.parameters"], bi.simulate(identification(), 50)["est.parameters"]
    )
    assert len(pyplot.gcf().axes[0].lines[0].get_xdata()) == 50
    pyplot.close("all")


def test_ctrl_c_before_the_first_frame_is_a_plain_interrupt(monkeypatch):
    from matplotlib import pyplot

    def press(*args, **options):
        raise KeyboardInterrupt

    pyplot.switch_backend("agg")
    monkeypatch.setattr(bi.Simulation, "advance", press)
    with pytest.raises(KeyboardInterrupt):
        bi.watch(bi.Simulation(identification()), 50)
    pyplot.close("all")


def test_a_file_sink_streams_resumes_and_spares_other_files(tmp_path):
    d = identification()
    d.add("log", bi.ToFile(file := tmp_path / "run.csv"), u="plant")
    live = bi.Simulation(d, record=[])
    live.advance(steps=5000)
    live.save(tmp_path / "state.npz")
    live.advance(steps=100)  # rows that the resumed run writes again
    bi.Simulation.load(tmp_path / "state.npz").advance(steps=30)
    assert_array_equal(bi.read_log(file)["plant.y"], bi.simulate(identification(), 5030)["plant"])
    file.write_text("precious\n1\n")
    with refused("log.path", "holds something else"):
        bi.simulate(d, 5)
