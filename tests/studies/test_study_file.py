"""Saving a study, and going on with one that was cut short."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from blockident.studies import resuming
from tests.support import SAMPLES, assert_same_study, identification, refused, sometimes_diverging

OPTIONS = {"runs": 40, "steps": 300, "sweep": {"est.gain": [0.1, 1]}, "truth": [1]}


def test_a_saved_study_opens_whole(tmp_path):
    study = bi.monte_carlo(sometimes_diverging(), **OPTIONS, record="u")
    study.save(tmp_path / "s.npz")
    assert_same_study(loaded := bi.Study.load(tmp_path / "s.npz"), study)
    assert loaded.diagram == study.diagram


def test_the_sample_of_version_1_opens_and_resumes(tmp_path):
    study = bi.Study.load(SAMPLES / "study-1.npz")
    options = {"sweep": {"est.na": [1, 2]}, "record": "plant"}
    fresh = bi.monte_carlo(study.diagram, 4, 20, **options)
    assert_allclose(study.error(), fresh.error()[:, :3], rtol=1e-9)
    assert_allclose(study["plant"], fresh["plant"][:, :3], rtol=1e-9)
    (copy := tmp_path / "s.npz").write_bytes((SAMPLES / "study-1.npz").read_bytes())
    resumed = bi.monte_carlo(study.diagram, 4, 20, **options, checkpoint=copy)
    assert resumed.finished == 8


def test_the_runs_of_an_estimator_that_has_since_changed_open_and_are_not_mixed_with_new(tmp_path):
    path = Path(shutil.copy(SAMPLES / "study-cararma-iml-1.npz", tmp_path))
    saved, before = bi.Study.load(path), path.read_bytes()
    for name in "cararma.parameters", "iml.parameters":
        assert np.isfinite(saved.final(name)).all(axis=1).tolist() == [True, True]
    with refused("cararma.parameters", "release", "name a new file"):
        bi.monte_carlo(saved.diagram, 3, 100, decimation=50, checkpoint=path)
    assert path.read_bytes() == before


def test_a_study_resumes_twice_after_an_estimator_has_gained_an_output(tmp_path):
    d, path = identification(), tmp_path / "s.npz"
    study = bi.monte_carlo(d, 2, 30)
    del study.cases[0].run_table.rows["final", "est.valid"]
    study.save(path)
    for runs in 3, 4:
        resumed = bi.monte_carlo(d, runs, 30, checkpoint=path)
    assert_array_equal(resumed.final("est.valid"), [np.nan, np.nan, 1, 1])
    assert str(resumed) == str(bi.monte_carlo(d, 4, 30))


def test_a_bug_in_building_the_diagram_is_not_taken_for_a_damaged_file(monkeypatch):
    monkeypatch.setattr("blockident.studies.study.from_document", lambda *_: {}["bug"])
    with pytest.raises(KeyError, match="bug"):
        bi.Study.load(SAMPLES / "study-1.npz")


def test_an_interrupted_study_keeps_its_runs_and_goes_on(tmp_path):
    def press(done, total):
        if done >= 20:
            raise KeyboardInterrupt

    def note(result):
        seeds.append(result.seed)
        return {}

    d, seeds, path = identification(), [], tmp_path / "s.npz"
    with pytest.raises(bi.Interrupted) as stop:
        bi.monte_carlo(d, 64, 50, checkpoint=path, progress=press, measure=note)
    assert_same_study(bi.Study.load(path), stop.value.result)
    assert "Only 20 are done" in str(stop.value.result)
    seeds.clear()
    resumed = bi.monte_carlo(d, 70, 50, checkpoint=path, measure=note)
    assert len(seeds) == 70 - 20 + 1  # one is repeated, to see that nothing has changed
    assert_same_study(resumed, bi.monte_carlo(d, 70, 50))
    assert_same_study(bi.Study.load(path), resumed)


def test_progress_counts_each_run_once_when_the_finished_ones_are_scattered(tmp_path):
    study, seen = bi.monte_carlo(identification(), 128, 9), []
    study.cases[0].run_table.done[::2] = False
    study.save(path := tmp_path / "s.npz")
    bi.monte_carlo(identification(), 128, 9, checkpoint=path, progress=lambda *a: seen.append(a))
    assert seen[-1] == (128, 128)


def test_the_file_is_written_along_the_way(tmp_path, monkeypatch):
    def look(done, total):
        assert bi.Study.load(tmp_path / "s.npz").finished == done
        looks.append(done)

    looks = []
    monkeypatch.setattr(resuming, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(resuming, "SHARE_OF_TIME", np.inf)
    bi.monte_carlo(identification(), 3, 9, checkpoint=tmp_path / "s.npz", progress=look)
    assert looks == [1, 2, 3]


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"seed": 1}, "the seed"),
        ({"steps": 10}, "the steps"),
        ({"runs": 2}, "Ask for at least"),
        ({"diagram": identification(forgetting=0.9)}, "differs in est"),
        ({"sweep": {"e.std": [1]}}, "the sweep"),
        ({"record": "plant"}, "what it keeps of plant.y"),
        ({"truth": [1, 2, 3, 4]}, "what a run gives for est"),
        ({"measure": lambda r: {"x": r["u"][0] > 9}}, "the measure"),
    ],
)
def test_another_study_s_file_is_refused_and_left_alone(tmp_path, change, phrase):
    options = {"diagram": identification(), "runs": 3, "steps": 9, "measure": lambda r: {"x": 0}}
    bi.monte_carlo(**options, checkpoint=(path := tmp_path / "s.npz"))
    before = path.read_bytes()
    with refused("s.npz", phrase):
        bi.monte_carlo(**options | change, checkpoint=path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_study_is_not_written_over(tmp_path):
    np.savez(tmp_path / "log.npz", u=[1.0])
    with refused("log.npz", "not a study"):
        bi.monte_carlo(identification(), 2, 9, checkpoint=tmp_path / "log.npz")
    assert np.load(tmp_path / "log.npz")["u"] == 1


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    d = bi.Diagram()
    x = d.add("x", bi.FromArray(np.eye(9, 2), labels=["=1+1", "a,b"]))
    d.add("est", bi.RLS(), regressors=x, y=d.add("y", bi.WhiteNoise(mean=-9)))
    (study := bi.monte_carlo(d, 3)).save(tmp_path / "s.csv")
    table = pd.read_csv(tmp_path / "s.csv")
    assert list(table["parameter"]) == ["'=1+1", "a,b"]
    assert_allclose(table["mean"], study.final("est.parameters").mean(axis=0))


def test_standard_errors_of_an_earlier_kind_are_not_mixed_with_new_ones(tmp_path):
    d, path = identification(), tmp_path / "s.npz"
    study = bi.monte_carlo(d, 2, 30)
    study.cases[0].run_table.rows["final", "est.stderr"] *= 0.9
    study.save(path)
    resumed = bi.monte_carlo(d, 3, 30, checkpoint=path)
    assert np.isnan(resumed.final("est.stderr")).all(axis=1).tolist() == [True, True, False]
