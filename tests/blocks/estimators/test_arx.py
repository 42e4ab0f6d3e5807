import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from tests.support import (
    THETA,
    identification,
    lagged,
    least_squares,
    plant_output,
    refused,
    run,
    textbook,
)

RANDOM = np.random.default_rng(4)
U, E = RANDOM.normal(size=(2, 500, 2))
Y = plant_output(U[:, 0], 0.1 * E[:, 0])
PHI = np.hstack([-lagged(Y, [1, 2]), lagged(U[:, 0], [1, 2])])


def test_recovers_the_plant_in_its_own_signs():
    r = bi.simulate(identification(), 3000)
    assert r.labels("est.parameters") == ["a1", "a2", "b1", "b2"]
    assert (abs(r.final("est.parameters") - THETA) < 4 * r.final("est.stderr")).all()
    assert_allclose(r.final("est.A"), [1, -1.5, 0.7], atol=0.01)
    assert_allclose(r.final("est.B"), [0, 1, 0.5], atol=0.01)
    assert np.isfinite(r["est.error"]).all()


def test_equals_batch_least_squares_with_orders_and_delays_per_input():
    r = run(bi.RecursiveARX(1, [2, 3], [0, 4], intercept=True), u=U + 5, y=Y + 20)
    columns = [-lagged(Y + 20, [1]), lagged(U[:, 0] + 5, [0, 1]), lagged(U[:, 1] + 5, [4, 5, 6])]
    theta = least_squares(np.column_stack([*columns, np.ones(500)])[6:], Y[6:] + 20)
    assert_allclose(r.final("parameters"), theta, rtol=1e-10)
    assert_allclose(r.final("B").T, [[*theta[1:3], 0, 0, 0, 0, 0], [0, 0, 0, 0, *theta[3:6]]])
    assert r.labels("parameters")[:4] == ["a1", "b1[u1]", "b2[u1]", "b1[u2]"]


def test_a_gap_costs_only_the_rows_that_touch_it():
    y = Y.copy()
    y[100] = np.nan
    r = run(bi.RecursiveARX(2, 2), u=U[:, 0], y=y)
    assert np.flatnonzero(np.isnan(r["error"])).tolist() == [100, 101, 102]
    rows = np.r_[2:100, 103:500]
    assert_allclose(r.final("parameters"), least_squares(PHI[rows], Y[rows]), rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "recursion", "skipped"),
    [
        ({"forgetting": 0.98}, {"lam": 0.98}, 0),
        ({"at_rest": False}, {}, 2),
        ({"process_noise": 1e-4, "measurement_noise": 0.5}, {"Q": 1e-4 * np.eye(4), "R": 0.5}, 0),
    ],
)
def test_a_prior_gives_the_textbook_recursion(options, recursion, skipped):
    r = run(bi.RecursiveARX(2, 2, initial_covariance=100, **options), u=U[:, 0], y=Y)
    thetas, _ = textbook(PHI[skipped:], Y[skipped:], 100 * np.eye(4), **recursion)
    assert_allclose(r["parameters"][skipped:], thetas, atol=1e-11)


def test_one_block_estimates_a_multivariable_plant():
    A, B = [np.eye(2), [[-0.5, -0.2], [0, -0.3]]], [np.zeros((2, 2)), [[1, 0.4], [0, 1]]]
    y = run(bi.ARX(A, B, noise=False), u=U)["y"]
    r = run(bi.RecursiveARX(1, 1), u=U, y=y)
    assert_allclose(r.final("A"), A, atol=1e-12)
    assert_allclose(r.final("B"), B, atol=1e-12)
    named = dict(zip(r.labels("parameters"), r.final("parameters"), strict=True))
    assert (named["a1[y1,y2]"], named["b1[y1,u2]"]) == pytest.approx((-0.2, 0.4))


def test_miso_is_one_model_per_output_on_its_own_past():
    y = np.column_stack([Y, E[:, 1]])
    r = run(bi.RecursiveARX(2, 1, structure="miso", intercept=True), u=U, y=y)
    for j in range(2):
        alone = run(bi.RecursiveARX(2, 1, intercept=True), u=U, y=y[:, j])
        assert_array_equal(r["A"][:, :, j, j], alone["A"])
        assert_array_equal(r["B"][:, :, j], alone["B"])
        assert_array_equal(r["error"][:, j], alone["error"])
    assert not r["A"][:, :, 0, 1].any()


def test_a_long_constant_input_does_not_wind_up():
    u, e = np.random.default_rng(5).normal(size=(2, 6000))
    u[500:5500] = 1
    r = run(bi.RecursiveARX(2, 2, forgetting=0.98), u=u, y=plant_output(u, 0.1 * e))
    assert abs(r["parameters"][50:] - THETA).max() < 2
    assert_allclose(r.final("parameters"), THETA, atol=0.05)


def test_units_do_not_matter():
    block = bi.RecursiveARX(2, 2, forgetting=0.99)
    small = run(block, u=1e-6 * U[:, 0], y=1e-6 * Y)
    assert_allclose(small["parameters"], run(block, u=U[:, 0], y=Y)["parameters"], rtol=1e-9)


def test_the_estimate_may_drive_the_input_that_it_was_estimated_from():
    d = bi.Diagram()
    gain = d.add("gain", bi.Select(1))
    u = d.add("u", bi.Sum(), u1=d.add("dither", bi.WhiteNoise()), u2=gain)
    d.add("est", bi.RecursiveARX(0, 1), u=u, y=d.add("plant", bi.FIR([0, 2]), u=u))
    d.connect("est.B", gain)
    assert bi.simulate(d, 10).final("gain") == pytest.approx(2)
    d.replace("est", bi.RecursiveARX(0, 2, nk=0))
    with refused("Algebraic loop", "est.B"):
        d.check()


def test_impossible_structures_are_refused():
    with refused("RecursiveARX.nk", "3 values", "a vector of 2"):
        run(bi.RecursiveARX(1, 1, [1, 2, 3]), u=U, y=Y)
    with refused("RecursiveARX.nk", "the same inputs"):
        bi.RecursiveARX(1, [1, 1], [1, 2, 3])
    with refused("RecursiveARX", "would have 0"):
        run(bi.RecursiveARX(0, 0), u=U, y=Y)


def test_the_hair_dryer_log_ends_at_batch_least_squares(measured, tmp_path):
    """Data: DaISy, KU Leuven."""
    u, y = np.loadtxt(shutil.copy(measured / "hair_dryer" / "dryer.dat", tmp_path)).T
    blocks = {
        "u": {"type": "FromFile", "path": "dryer.dat", "columns": 1},
        "y": {"type": "FromFile", "path": "dryer.dat", "columns": 2},
        "est": {"type": "RecursiveARX", "na": 2, "nb": 2, "nk": 3, "intercept": True},
    }
    wires = [["u", "est.u"], ["y", "est.y"]]
    file = tmp_path / "dryer.json"
    file.write_text(json.dumps({"version": 1, "dt": 0.08, "blocks": blocks, "wires": wires}))
    estimates = bi.simulate(bi.Diagram.load(file))["est.parameters"]
    X = np.column_stack([-lagged(y, [1, 2]), lagged(u, [3, 4]), np.ones(1000)])
    assert_allclose(estimates[-1], least_squares(X[4:], y[4:]), rtol=1e-9)
    assert_allclose(estimates[499, :4], [-1.27656, 0.39673, 0.06519, 0.04518], atol=1e-5)


def test_rounding_noise_on_one_sine_never_adds_up_to_excitation():
    d = identification()
    d.replace("u", bi.Sine(0.2))
    d.replace("est", bi.RecursiveARX(2, 3))
    assert not bi.simulate(d, 400_000, record="est.valid")["est.valid"].any()


def test_the_summary_counts_what_was_skipped():
    result = run(bi.RecursiveARX(2, 2), u=U[:, 0], y=np.where(np.arange(500) < 400, np.nan, Y))
    assert "From 98 of 500 samples" in bi.summary(result)
