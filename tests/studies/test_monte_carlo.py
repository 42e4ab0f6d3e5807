"""What a study keeps, against the same runs made one by one and against theory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import blockident as bi
from tests.support import THETA, identification, refused, sometimes_diverging


def test_each_run_is_the_simulation_of_its_seed():
    d = identification()
    study = bi.monte_carlo(d, 7, 1001, 3, record=["plant", "est.covariance"])
    assert study.final("est.parameters").shape == (7, 4)
    ticks = [*range(0, 1000, 10), 1000]
    assert_allclose(study.time, 0.1 * np.array(ticks))
    for run, seed in enumerate(study.seeds):
        alone = bi.simulate(d, 1001, seed=seed, record=["plant", "est.covariance"])
        for name in alone.finals:
            assert_array_equal(study.final(name)[run], alone.final(name), err_msg=name)
        assert_array_equal(study["plant"][run], alone["plant"][ticks])
        miss = np.linalg.norm(alone["est.parameters"][ticks] - THETA, axis=1)
        assert_allclose(study.error()[run], miss / np.linalg.norm(THETA))


def test_seeds_are_shared_by_no_other_study_and_more_runs_only_add():
    few, more, other = (
        bi.monte_carlo(identification(), n, 9, s) for n, s in [(3, 0), (5, 0), (5, 1)]
    )
    assert list(few.seeds) == [0, 1, 2]
    assert_array_equal(few.final("plant"), more.final("plant")[:3])
    assert not set(other.final("plant")) & set(more.final("plant"))


def test_the_table_agrees_with_the_theory_of_a_mean():
    """On 6 samples of N(3, 2^2) the spread is 2 / sqrt(6), and only Student's t covers 95%."""
    d, runs = bi.Diagram(), 2000
    one, y = d.add("one", bi.Constant(1)), d.add("y", bi.WhiteNoise(std=2, mean=3))
    d.add("est", bi.RLS(), regressors=one, y=y)
    study = bi.monte_carlo(d, runs, 6, record="y", truth=[3])
    [row] = study.table().itertuples()
    samples, spread = study["y"], 2 / np.sqrt(6)
    low, high = stats.ttest_1samp(samples, 3, axis=1).confidence_interval()
    assert row.coverage == np.mean((low < 3) & (high > 3)) == pytest.approx(0.95, abs=0.02)
    assert row.bias == pytest.approx(samples.mean() - 3)
    assert row.spread == pytest.approx(samples.mean(axis=1).std(ddof=1))
    assert [row.spread, row.stderr, row.rms_error] == pytest.approx([spread] * 3, rel=0.07)
    assert (row.truth, row.runs, row.diverged) == (3, runs, 0)


def test_sweeps_are_crossed_on_the_same_noise():
    d = identification()
    sweep = {"est.na": np.arange(1, 3), "e.std": (0.1, 1, 2)}
    study = bi.monte_carlo(d, 4, 50, sweep=sweep)
    assert study.settings[4] == {"est.na": 2, "e.std": 1}
    assert_array_equal(study.final("u"), np.tile(study.final("u")[0], (6, 1)))
    d.replace("e", bi.WhiteNoise(std=2))
    alone = bi.simulate(d, 50, seed=study.seeds[3]).final("est.parameters")
    assert_array_equal(study.at(2, 2).final("est.parameters")[3], alone)
    assert study.at(2, 2).diagram == d
    assert len(study.table()) == 3 * (3 + 4)
    with refused("est.parameters", "shape changes", "at()"):
        study.final("est.parameters")
    with refused("no setting has the values (5,)", "(1, 0.1)"):
        study.at(5)


def test_a_sweep_reaches_into_a_subsystem_with_slow_blocks():
    d = bi.Diagram(dt=0.05)
    d.add("rig", identification())
    study = bi.monte_carlo(d, 3, 801, sweep={"rig/e.std": [0.01, 1]})
    quiet, loud = study.error("rig/est")[:, :, -1]
    assert quiet.max() < 0.002 < loud.min()


def test_a_run_that_diverges_is_counted_with_the_seed_that_repeats_it():
    d, failing = sometimes_diverging(), {}
    for seed in range(100):
        try:
            if (miss := abs(bi.simulate(d, 300, seed=seed).final("est.parameters")[0] - 1)) > 1e6:
                failing[seed] = f"est: its last estimate is off by {miss:.3g}."
        except bi.RunError as error:
            failing[seed] = str(error)
    study = bi.monte_carlo(d, 100, 300, truth=[1], workers=1)
    assert 0 < sum("off by" in problem for problem in failing.values()) < len(failing) < 100
    assert {failure.seed: failure.problem for failure in study.failures} == failing
    estimates = study.final("est.parameters")[:, 0]
    assert list(np.flatnonzero(np.isnan(estimates))) == list(failing)
    [row] = study.table().itertuples()
    assert (row.runs, row.diverged) == (100, len(failing))
    assert row.mean == pytest.approx(np.nanmean(estimates))
    assert f"{len(failing)} of 100 runs diverged" in str(study)
    assert f"Seed {min(failing)}: {failing[min(failing)]}" in str(study)


def test_a_measure_sees_the_whole_run_and_its_refusal_is_a_failure():
    def measure(result):
        if result["u"][0] > 0:
            bi.simulate("no diagram")
        return {"power": np.mean(result["plant"] ** 2), "first": result["u"][:2]}

    study = bi.monte_carlo(identification(), 8, 1000, measure=measure)
    for run, seed in enumerate(study.seeds):
        alone = bi.simulate(identification(), 1000, seed=seed)
        expected = np.nan if alone["u"][0] > 0 else np.mean(alone["plant"] ** 2)
        assert_array_equal(study.final("power")[run], expected)
    power = study.table().set_index("parameter").loc["power"]
    assert power["mean"] == pytest.approx(np.nanmean(study.final("power")))
    assert 0 < len(study.failures) == np.isnan(study.final("first")).sum() / 2 < 8
    assert_array_equal(study.error()[np.isfinite(study.final("power"))][:, 0], 1)


def test_memory_does_not_grow_with_the_steps(monkeypatch):
    # Specialising takes memory once, at a moment that depends on the tests before this one.
    monkeypatch.setattr("blockident.engine.compiled_program.RELIABLE_SECONDS", np.inf)

    def peak(steps):
        tracemalloc.start()
        bi.monte_carlo(identification(), 20, steps, workers=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(10)
    assert peak(100_000) < 2 * peak(2_000)


def test_coverage_without_noise_is_whole_and_without_excitation_is_unknown():
    study = bi.monte_carlo(identification(), 9, 50, sweep={"u.std": [0, 0.1 * 3], "e.std": [0]})
    assert_array_equal(study.at(0, 0).table()["coverage"], np.nan)
    assert_array_equal(study.at(0.3, 0).table()["coverage"], 1)


def test_a_run_without_standard_errors_leaves_those_of_the_others():
    [case] = bi.monte_carlo(identification(), 3, 50).cases
    stderr = case.final("est.stderr")
    stderr[0] = np.nan
    found = case.statistics("est")
    assert found["stderr"] == pytest.approx(np.sqrt(np.mean(stderr[1:] ** 2, axis=0)))
    assert np.isin(found["coverage"], [0, 0.5, 1]).all()


def test_one_list_is_no_truth_for_estimators_that_order_it_differently():
    d = identification()
    d.add("oe", bi.RecursiveOE(2, 2), u="u", y="plant")
    with refused("truth", "est, oe", "by name"):
        bi.monte_carlo(d, 2, 9, truth=THETA)


def test_progress_reaches_the_total():
    seen = []
    bi.monte_carlo(
        identification(), 70, 9, sweep={"e.std": [1, 2]}, progress=lambda *a: seen.append(a)
    )
    assert seen == sorted(seen)
    assert seen[-1] == (140, 140)


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"runs": 0}, ["runs", "got 0"]),
        ({"steps": None}, ["steps", "Give a number"]),
        ({"record": "plnat"}, ["Did you mean 'plant.y'"]),
        ({"executor": 4}, ["executor", "workers="]),
        ({"sweep": [1, 2]}, ["sweep", "must be like"]),
        ({"sweep": {"est.na": 2}}, ["sweep est.na", "list of values"]),
        ({"sweep": {"est": [2]}}, ["name a parameter"]),
        ({"sweep": {"est.forgeting": [1]}}, ["Did you mean 'forgetting'"]),
        ({"sweep": {"est.forgetting": [1, 2]}}, ["With est.forgetting = 2", "got 2"]),
        ({"sweep": {"e.std": range(10**12)}}, ["over 10,000 combinations"]),
        ({"truth": [1, 2]}, ["truth", "2 values", "a1, a2, b1, b2"]),
        ({"truth": {"ets": THETA}}, ["truth", "no estimator 'ets'"]),
        ({"measure": lambda r: {"x": r["est.eror"]}}, ["Did you mean 'est.error'"]),
        ({"measure": lambda result: 1}, ["measure", "by name"]),
        ({"measure": lambda r: {"x": r["u"][r["u"] > 0]}}, ["measure", "x has shape"]),
        ({"steps": 10**12, "measure": dict}, ["record", "GB"]),
        ({"runs": 10**7, "steps": 10**6, "decimation": 1}, ["GB", "raise the decimation"]),
    ],
)
def test_a_bad_request_is_refused(options, phrases):
    with refused(*phrases):
        bi.monte_carlo(identification(), **{"runs": 9, "steps": 50} | options)


def test_a_diagram_that_cannot_be_repeated_is_refused(tmp_path):
    writing, reading = identification(), identification()
    writing.add("log", bi.ToFile(tmp_path / "log.csv"), u="plant")
    reading.add("x", bi.Inport(shape=()))
    with refused("log", "every run"):
        bi.monte_carlo(writing, 2, 9)
    with refused("x", "FromArray"):
        bi.monte_carlo(reading, 2, 9)
