"""A forgetting factor for each parameter, and several equations that share one theta."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from tests.support import least_squares, plant_output, refused, run

MOTOR = np.array([0.5, 2e-3, 3e-3, 0.1])  # R, Ld, Lq and the flux
NAMES, NOISE = ["R", "Ld", "Lq", "flux"], np.array([0.02, 0.5])


def two_gains(steps=400, offset=3):
    random = np.random.default_rng(0)
    X = random.normal(size=(steps, 2)) + offset
    return X, X @ [1, 2] + 0.1 * random.normal(size=steps)


def test_equal_factors_are_the_one_factor():
    X, y = two_gains()
    each, one = (run(bi.RLS(lam), regressors=X, y=y) for lam in ([0.9, 0.9], 0.9))
    for port in one:
        assert_array_equal(each[port], one[port])


def test_a_factor_for_each_is_the_kalman_filter_in_which_only_the_short_memory_drifts():
    (X, y), theta, P = two_gains(), np.zeros(2), np.eye(2)
    ours = run(bi.RLS([1, 0.9], initial_covariance=1, forgetting_floor=0), regressors=X, y=y)
    for phi, target, estimate in zip(X, y, ours["parameters"], strict=True):
        P[1, 1] += (1 / 0.9 - 1) / np.linalg.inv(P)[1, 1]
        K = P @ phi / (1 + phi @ P @ phi)
        theta, P = theta + K * (target - phi @ theta), P - np.outer(K, phi @ P)
        assert_allclose(estimate, theta, rtol=1e-9)


def test_a_parameter_with_the_factor_one_is_not_forgotten_and_nothing_winds_up():
    X, y = two_gains(30_000)
    y += X[:, 1] * (np.arange(len(y)) > 3000)
    y[5000:] -= (X[5000:] - [1, 1]) @ [1, 3]
    X[5000:] = 1
    inputs, units = {"regressors": X, "y": y}, np.array([1e6, 1e-5])
    result = bi.simulate(bi.RLS([1, 0.95]), inputs=inputs, record=["parameters", "covariance"])
    assert_allclose(result["parameters"][3300:] - [1, 3], 0, atol=0.1)
    assert (np.diff(result["covariance"][10:, 0, 0]) < 1e-15).all()
    scaled = run(bi.RLS([1, 0.95]), regressors=X * units, y=y)["parameters"]
    assert_allclose(scaled * units, result["parameters"], rtol=1e-8)


def test_an_arx_model_follows_its_gain_and_keeps_its_poles():
    u, e = np.random.default_rng(0).normal(size=(2, 4000))
    y = plant_output(u * np.linspace(1, 1.2, 4000), 0.1 * e)
    each, one = (
        run(bi.RecursiveARX(2, 2, forgetting=lam), u=u, y=y)["parameters"][2000:]
        for lam in ([1, 1, 0.98, 0.98], 0.98)
    )
    assert_allclose(each[-1], [-1.5, 0.7, 1.2, 0.6], atol=0.04)
    assert each[:, :2].std(axis=0).max() < one[:, :2].std(axis=0).min() / 4


def test_factors_that_are_set_during_a_run_keep_what_has_been_learnt():
    X, y = two_gains()
    live = bi.Simulation(bi.RLS())
    live.advance({"regressors": X[:200], "y": y[:200]})
    live.set("RLS", forgetting=[1, 1 - 1e-12])
    result = live.advance({"regressors": X[200:], "y": y[200:]})
    assert_allclose(result["parameters"], run(bi.RLS(), regressors=X, y=y)["parameters"][200:])
    assert_allclose(result["error"], run(bi.RLS(), regressors=X, y=y)["error"][200:], atol=1e-7)
    assert_allclose(result["stderr"], run(bi.RLS(), regressors=X, y=y)["stderr"][200:], rtol=0.3)


def motor(seed=0, steps=600):
    """The steady-state voltages on the d and q axes of a permanent-magnet motor."""
    random = np.random.default_rng(seed)
    i_d, i_q, speed = random.uniform([-5, 0, 100], [0, 10, 400], size=(steps, 3)).T
    d, q = [i_d, 0 * speed, -speed * i_q, 0 * speed], [i_q, speed * i_d, 0 * speed, speed]
    H = np.transpose([d, q], (2, 0, 1))
    return H, H @ MOTOR + NOISE * random.normal(size=(steps, 2))


def stacked(H, Y, weights):
    whole = np.isfinite(Y) & np.isfinite(H).all(axis=2)
    roots = np.sqrt(np.broadcast_to(weights, Y.shape))
    return least_squares((H * roots[..., None])[whole], (Y * roots)[whole])


@pytest.mark.parametrize(
    ("block", "weights"),
    [
        (bi.RLS(), 1),
        (bi.RLS(0.98), 0.98 ** np.arange(599, -1, -1)[:, None]),
        (bi.RLS(window=70), np.arange(600)[:, None] >= 530),
        (bi.RKF(0, NOISE**2), NOISE**-2),
    ],
    ids=["plain", "forgetting", "window", "Kalman"],
)
def test_equations_that_share_theta_give_least_squares_on_all_their_rows(block, weights):
    H, Y = motor()
    Y[450:500, 0], H[505:510, 1, 1] = np.nan, np.nan
    result = run(block, regressors=H, y=Y)
    assert_allclose(result.final("parameters"), stacked(H, Y, weights), rtol=1e-9)
    assert result.final("samples").tolist() == [550, 595]
    predictions = np.einsum("tkn,tn->tk", H[1:], result["parameters"][:-1])
    assert_allclose(result["error"][1:], Y[1:] - predictions, atol=1e-10)
    assert_allclose(np.nanstd(result["normalized_error"][20:, 1]), NOISE[1], rtol=0.1)


def test_the_kalman_filter_finds_the_noise_of_each_equation_and_weighs_them_by_it():
    ours, equal, best = [], [], []
    for seed in range(10):
        H, Y = motor(seed)
        result = run(bi.RKF(), regressors=H, y=Y)
        assert_allclose(result.final("noise_variance"), NOISE**2, rtol=0.25)
        ours.append(result.final("parameters"))
        equal.append(stacked(H, Y, 1))
        best.append(stacked(H, Y, NOISE**-2))
    ours, equal, best = (np.std(np.array(x)[:, 0]) for x in (ours, equal, best))
    assert ours < 2 * best < equal


@pytest.mark.parametrize("options", [{"forgetting": "auto"}, {"forgetting": [0.95, 1, 1, 1]}])
def test_a_shared_resistance_is_tracked(options):
    H, Y = motor(steps=1500)
    Y[700:] += 0.2 * H[700:, :, 0]
    theta = run(bi.RLS(**options), regressors=H, y=Y).final("parameters")
    assert_allclose(theta, MOTOR + np.array([0.2, 0, 0, 0]), rtol=0.05)


def test_a_gradient_law_takes_every_equation():
    H = np.random.default_rng(0).normal(size=(200, 2, 2)) * np.eye(2)
    result = run(bi.RLS(method="normalized_gradient"), regressors=H, y=H @ [2, -1])
    assert_allclose(result.final("parameters"), [2, -1])


def test_a_shared_estimate_is_labelled_summarised_and_validated():
    H, Y = motor()
    result = run(bi.RKF(0, NOISE**2, labels=NAMES), regressors=H, y=Y)
    assert result.labels("parameters") == NAMES
    assert "flux" in bi.summary(result)
    fresh = dict(zip(["regressors", "y"], motor(1), strict=True))
    for verdict in bi.validate(result), bi.validate(result, data=fresh):
        assert verdict.passed
        assert len(verdict.outputs) == 2


def test_a_diagram_builds_the_matrix_from_scalars_and_a_study_runs_it(tmp_path):
    d = bi.Diagram(steps=200)
    p, q = (d.add(name, bi.WhiteNoise()) for name in "pq")
    zero, e = d.add("zero", bi.Constant(0)), d.add("e", bi.WhiteNoise(std=0.1, shape=2))
    H = d.add("H", bi.Mux(4, rows=2), u1=p, u2=zero, u3=q, u4=p)
    clean = d.add("plant", bi.Gain([[2, 0], [-1, 2]]), u=d.add("pq", bi.Mux(), u1=p, u2=q))
    y = d.add("y", bi.Sum(), u1=clean, u2=e)
    est = d.add("est", bi.RLS(lower=[0, None], labels=["a", "b"]), regressors=H, y=y)
    d.add("scope", bi.Scope(truth=[2, -1]), u=est.parameters)
    d.save(tmp_path / "shared.json")
    sweep = {"est.forgetting": [1, [1, 0.99], "auto"]}
    study = bi.monte_carlo(bi.Diagram.load(tmp_path / "shared.json"), 3, sweep=sweep)
    assert not study.failures
    assert "auto" in str(study)
    for case in study.cases:
        assert_allclose(case.final("est.parameters") - [2, -1], 0, atol=0.05)


class Own(bi.Estimator):
    @bi.python_kernel
    def update(phi, innovation, theta):
        theta += phi * innovation


MATRIX = {"regressors": np.ones((3, 2, 4)), "y": np.ones((3, 2))}


@pytest.mark.parametrize(
    ("build", "phrases"),
    [
        (lambda: run(bi.RLS([1, 0.9]), **MATRIX), ["forgetting", "4 parameters"]),
        (lambda: bi.RLS([1, 2]), ["RLS.forgetting[1]", "1"]),
        (lambda: bi.RecursiveOE(1, 1, forgetting=[1, 0.9]), ["forgetting", "process_noise"]),
        (lambda: run(bi.RLS(), **MATRIX | {"y": np.ones(3)}), ["regressors", "row for each"]),
        (lambda: run(bi.RLS(mask=np.ones((2, 4))), **MATRIX), ["mask", "zeros"]),
        (lambda: run(bi.RLS(labels=["a"]), **MATRIX), ["labels", "4 distinct"]),
        (lambda: run(bi.RKF(0, [1, 2, 3]), **MATRIX), ["measurement_noise", "2 outputs"]),
        (lambda: run(Own(), **MATRIX), ["regressors", "RLS or RKF"]),
        (lambda: run(bi.Mux(1, rows=2), u1=np.ones((2, 3))), ["rows", "3 channels"]),
    ],
)
def test_what_does_not_fit_is_refused(build, phrases):
    with refused(*phrases):
        build()
