"""An output that needs work at every sample costs nothing unless it is wanted."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import blockident as bi
from blockident.diagrams.wires import Terminal
from blockident.errors import UnknownName
from tests.support import command, identification, refused

X, Y = np.split(np.random.default_rng(0).normal(size=(200, 3)), [2], axis=1)
DATA = {"regressors": X, "y": Y[:, 0]}


def unscoped():
    d = identification()
    d.replace("scope", bi.Scope(bands=False))
    return d


def lacks_stderr(name="stderr"):
    return refused(f"record=['{name}']", error=UnknownName)


def test_a_run_that_does_not_want_it_has_neither_its_kernels_nor_its_memory():
    run = bi.Simulation(unscoped(), record=["est.parameters", "est.covariance"])._run
    assert not {"propagate_error", "read_stderr"} & {c.kernel.__name__ for c in run.memory.calls}
    assert Terminal("est", "estimation_error") not in run.memory.block_memory


@pytest.mark.parametrize("options", [{"record": []}, {"record": "est.stderr", "decimation": 70}])
def test_its_last_value_does_not_depend_on_what_is_recorded(options, tmp_path):
    whole, result = (bi.simulate(unscoped(), 300, seed=4, **given) for given in ({}, options))
    result.save(tmp_path / "run.npz")
    for same in result, bi.Result.load(tmp_path / "run.npz"):
        assert_array_equal(same.final("est.stderr"), whole["est.stderr"][-1])
        assert bi.summary(same).split("From")[0] == bi.summary(whole).split("From")[0]


def test_a_later_frame_names_the_cure_and_is_still_summarised_validated_and_saved(tmp_path):
    live = bi.Simulation(bi.RLS(), record=["error", "normalized_error"])
    assert live.advance(DATA).has_final("stderr")
    later = live.advance(DATA)
    later.save(tmp_path / "run.npz")
    for result in later, bi.Result.load(tmp_path / "run.npz"):
        with lacks_stderr():
            result.final("stderr")
        assert "theta1" in bi.summary(result)
        assert bi.validate(result).estimates.stderr is None


def test_all_finals_keeps_it_up_across_steps_frames_and_checkpoints(tmp_path):
    live = bi.Simulation(bi.RLS(), record=[], all_finals=True)
    for phi, y in zip(X[:50], Y[:50, 0], strict=True):
        live.step(regressors=phi, y=y)
    live.save(tmp_path / "state.npz")
    rest = bi.Simulation.load(tmp_path / "state.npz").advance({k: v[50:] for k, v in DATA.items()})
    assert_array_equal(rest.final("stderr"), bi.simulate(bi.RLS(), inputs=DATA)["stderr"][-1])


def test_inputs_that_have_been_overwritten_are_noticed():
    y = Y[:, 0].copy()
    result = bi.simulate(bi.RLS(), inputs={"regressors": X, "y": y}, record=[])
    y[10] = 5
    with lacks_stderr():
        result.final("stderr")


def test_nothing_outside_is_touched_twice(tmp_path):
    calls = []

    @bi.block(compiled=False)
    def Instrument(x):
        calls.append(x)
        return x

    d = unscoped()
    d.add("file", bi.ToFile(tmp_path / "log.csv"), u="est.error")
    d.add("behind", bi.RLS(), regressors="u", y=d.add("instrument", Instrument(), x="plant"))
    result = bi.simulate(d, 100, record=[])
    (tmp_path / "log.csv").unlink()
    calls.clear()
    assert_array_equal(result.final("est.stderr"), bi.simulate(unscoped(), 100)["est.stderr"][-1])
    with lacks_stderr("behind.stderr"):
        result.final("behind.stderr")
    assert (calls, list(tmp_path.iterdir())) == ([], [])


def test_the_command_line_prints_it_without_a_second_run(tmp_path, monkeypatch):
    unscoped().save(tmp_path / "d.json")
    monkeypatch.setattr("blockident.engine.repeat.Repeat.__call__", None)
    assert "standard error" in command(f"run {tmp_path / 'd.json'} --steps 100").stdout


@pytest.mark.parametrize(("output", "phrase"), [("totl", "total"), ("total", "writes last too")])
def test_a_state_that_serves_more_than_it_says_is_refused(output, phrase):
    class Counter(bi.Block):
        total, last = bi.Output(), bi.Output()
        n = bi.State(only_for=output)

        @bi.kernel
        def count(n, total, last):
            last[0], total[0] = n[0], n[0] + 1

    with refused("Counter.n", phrase):
        bi.simulate(Counter(), 1, compiled=False)
