import ctypes
import zipfile

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu
from numpy.testing import assert_array_equal

import blockident as bi
from tests.exported import STRICT, estimator_diagram, needs_arm, needs_cc, rest_and_gap
from tests.support import refused

U, Y, THETA = 0, 1, [2, 3, 4, 5]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    d, inputs = estimator_diagram(bi.RecursiveARX(2, 2, forgetting=0.99)), rest_and_gap()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", " ".join(["cc", *STRICT]))
        [file] = bi.export(d, tmp_path_factory.mktemp("fmu") / "motor.fmu").files
    return file, inputs, bi.simulate(d, inputs=inputs)["theta"]


def started(file, folder):
    unit = fmpy.instantiate_fmu(fmpy.extract(file, folder), fmpy.read_model_description(file))
    unit.setupExperiment(startTime=5)
    unit.enterInitializationMode()
    unit.exitInitializationMode()
    return unit


@needs_cc
def test_fmpy_validates_it_and_reproduces_the_engine_one_step_later(built):
    file, inputs, theta = built
    assert validate_fmu(file) == []
    times = np.arange(300) * 0.01
    table = np.rec.fromarrays([times, inputs["u"][:300], inputs["y"][:300]], names="time,u,y")
    result = fmpy.simulate_fmu(file, input=table, stop_time=2.99, output_interval=0.01)
    assert_array_equal(
        np.column_stack([result[f"theta[{i}]"] for i in range(1, 5)])[1:], theta[:299]
    )


@needs_cc
def test_its_state_can_be_taken_stored_and_set(built, tmp_path):
    file, inputs, theta = built
    unit = started(file, tmp_path)

    def run(samples):
        for k in samples:
            unit.setReal([U, Y], [inputs["u"][k], inputs["y"][k]])
            unit.doStep(5 + 0.01 * k, 0.01)
            yield unit.getReal(THETA)

    assert_array_equal(list(run(range(100))), theta[:100])
    stored = unit.serializeFMUstate(state := unit.getFMUstate())
    unit.freeFMUstate(state)
    assert_array_equal(list(run(range(100, len(theta)))), theta[100:])
    unit.reset()
    unit.setFMUstate(state := unit.deSerializeFMUstate(stored))
    unit.freeFMUstate(state)
    assert_array_equal(unit.getReal(THETA), theta[99])
    assert_array_equal(list(run(range(100, 200))), theta[100:200])
    with pytest.raises(FMICallException):
        unit.deSerializeFMUstate(bytes(len(stored)), ctypes.c_void_p())
    with pytest.raises(FMICallException):
        unit.setReal(THETA[:1], [1.0])
    unit.freeInstance()


@needs_cc
def test_a_step_of_any_length_runs_the_samples_within_it(tmp_path):
    d = bi.Diagram(dt=0.1)
    d.add("t", bi.Outport(), u=d.add("ramp", bi.Ramp(initial=1)))
    unit = started(bi.export(d, tmp_path / "clock.fmu").files[0], tmp_path / "clock")
    found, now = unit.getReal([0]), 5.0
    for length in 0.03, 0.03, 0.04, 0.1, 0.5:
        unit.doStep(now, length)
        found, now = found + unit.getReal([0]), now + length
    unit.freeInstance()
    np.testing.assert_allclose(found, [1, 1, 1, 1, 1.1, 1.6])


def test_without_a_compiler_it_has_sources_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    d = bi.Diagram()
    source = d.add('a<b>&"c"', bi.Inport(labels=["]]><x>", "\x01'\n"]))
    d.add("y", bi.Outport(), u=source)
    exported = bi.export(d, tmp_path / "odd.fmu")
    assert "sources alone" in str(exported)
    assert validate_fmu(exported.files[0]) == []
    first, *_ = fmpy.read_model_description(exported.files[0]).modelVariables
    assert (first.name, first.description) == ('a<b>&"c"[1]', "]]><x>")
    with zipfile.ZipFile(exported.files[0]) as archive:
        sources = {f"sources/odd{ending}" for ending in (".h", ".c", "_fmu.c")}
        assert set(archive.namelist()) == {"modelDescription.xml", *sources}


def test_a_compiler_that_fails_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "false")
    with refused("false: could not build the FMU"):
        bi.export(estimator_diagram(bi.RecursiveARX(1, 1)), tmp_path / "it.fmu")
    assert not list(tmp_path.iterdir())


@needs_arm
def test_a_cross_compiler_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "arm-none-eabi-gcc")
    with refused("arm-none-eabi-gcc: builds for another machine"):
        bi.export(estimator_diagram(bi.RecursiveARX(1, 1)), tmp_path / "it.fmu")
