"""Estimators that users write on bi.Estimator and bi.ARXEstimator."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from blockident.blocks.catalogue import FAMILIES
from tests.support import THETA, A, B, lagged, plant_output, refused, run, textbook

RANDOM = np.random.default_rng(3)
U, E = RANDOM.normal(size=(2, 600))
Y = plant_output(U, 0.1 * E)
X = np.hstack([-lagged(Y, [1, 2]), lagged(U, [1, 2])])


class Textbook(bi.Estimator):
    forgetting: float
    prior: bi.Array = 1e6

    P = bi.MatrixState(start="prior")

    @bi.kernel
    def update(forgetting: float, phi, innovation, theta, P):
        K = P @ phi / (forgetting + phi @ P @ phi)
        theta += K * innovation
        P[...] = (P - np.outer(K, phi @ P)) / forgetting


class TextbookARX(Textbook, bi.ARXEstimator):
    pass


class Momentum(bi.ARXEstimator):
    velocity = bi.State(like="theta")
    steps = bi.State()

    @bi.python_kernel
    def update(phi, innovation, theta, velocity, steps: bi.Counts):
        steps += 1
        velocity[...] = 0.5 * velocity + 0.3 * phi * innovation / (1 + phi @ phi)
        theta += velocity / (1 + steps / 200)


def race(**estimators):
    d = bi.Diagram(dt=0.1)
    u = d.add("u", bi.WhiteNoise())
    y = d.add("plant", bi.ARX(A, B), u=u, e=d.add("e", bi.WhiteNoise(0.1)))
    for name, estimator in estimators.items():
        d.add(name, estimator, u=u, y=y)
    return d


def test_it_follows_the_textbook_recursion():
    result = bi.simulate(
        Textbook(0.98, 10), inputs={"regressors": X, "y": Y}, record=["parameters", "covariance"]
    )
    thetas, Ps = textbook(X, Y, 10 * np.eye(4), lam=0.98)
    assert_allclose(result["parameters"], thetas, atol=1e-6)
    assert_allclose(result["covariance"], Ps, atol=1e-6)


def test_a_matrix_state_may_start_from_a_whole_matrix():
    P = np.eye(4) + 0.3
    assert_allclose(run(Textbook(1, P), regressors=X, y=Y)["parameters"], textbook(X, Y, P)[0])
    with refused("prior", "(2,)", "4 parameters"):
        run(Textbook(1, [1, 2]), regressors=X, y=Y)


def test_a_matrix_state_may_hold_past_regressors():
    class AffineProjection(bi.Estimator):
        depth: int

        past = bi.MatrixState(start=0, rows="depth")

        @bi.python_kernel
        def update(phi, innovation, theta, past):
            past[...] = np.vstack([phi, past[:-1]])
            theta += np.linalg.pinv(past)[:, 0] * innovation

    result = run(AffineProjection(4), regressors=X[2:], y=X[2:] @ THETA)
    assert_allclose(result["parameters"][3], THETA)


def test_its_standard_errors_are_those_of_ordinary_least_squares():
    result, ols = run(Textbook(1), regressors=X, y=Y), sm.OLS(Y, X).fit()
    assert_allclose(result["stderr"][29], sm.OLS(Y[:30], X[:30]).fit().bse, rtol=1e-2)
    assert_allclose(result.final("stderr"), ols.bse, rtol=0.3)
    assert np.isinf(result["stderr"][:4]).all()
    assert "standard error" in bi.summary(result)


def test_each_output_has_its_own_estimate_and_state():
    Y2 = np.c_[Y, X @ [1, 2, 3, 4] + E]
    Y2[100:200, 0] = np.nan
    both = run(Textbook(0.99), regressors=X, y=Y2)
    alone = [run(Textbook(0.99), regressors=X, y=y) for y in Y2.T]
    for port in "parameters", "stderr":
        assert_array_equal(both[port], np.hstack([result[port] for result in alone]))
    assert both.labels("parameters")[4] == "theta1[y2]"


def test_it_is_not_called_for_missing_or_disabled_samples():
    on, y = np.arange(600) % 7 != 0, np.where(np.arange(600) % 11 == 0, np.nan, Y)
    result = run(Textbook(0.95, with_enable=True), regressors=X, y=y, enable=on)
    kept = on & np.isfinite(y)
    plain = run(Textbook(0.95), regressors=X[kept], y=y[kept])
    for port in "parameters", "covariance", "samples":
        assert_array_equal(result.final(port), plain.final(port))


def test_a_reset_restores_its_own_states():
    reset = np.arange(600) == 300
    result = run(Textbook(0.95, reset_on="rising"), regressors=X, y=Y, reset=reset)
    later = run(Textbook(0.95), regressors=X[300:], y=Y[300:])
    for port in "parameters", "stderr":
        assert_array_equal(result[port][300:], later[port])
    result = run(Momentum(2, 2, reset_on="rising"), u=U, y=Y, reset=reset)
    later = run(Momentum(2, 2), u=U[298:], y=Y[298:])
    assert_array_equal(result["parameters"][300:], later["parameters"][2:])


@pytest.mark.parametrize("block", [TextbookARX(2, 2, forgetting=1), Momentum(2, 2)], ids=repr)
def test_it_gives_a_model_and_can_be_validated_and_reported(block, tmp_path):
    result = bi.simulate(race(mine=block), 3000)
    assert result.labels("mine.parameters") == ["a1", "a2", "b1", "b2"]
    assert_allclose(bi.model(result).A, A, atol=0.02)
    assert bi.model(result).dt == 0.1
    assert bi.validate(result).passed
    assert bi.validate(result, data={"u": U, "y": Y}).outputs[0].simulation_fit > 85
    bi.report(result, tmp_path / "report.html")
    assert type(block).__name__ in (tmp_path / "report.html").read_text()


def test_a_study_judges_it_against_the_plant_as_it_does_ours():
    d = race(mine=TextbookARX(2, 2, forgetting=1), ours=bi.RecursiveARX(2, 2))
    study = bi.monte_carlo(d, 20, 300)
    assert_allclose(study.final("mine.parameters").mean(axis=0), THETA, atol=0.01)
    for port in "parameters", "stderr":
        assert_allclose(study.final(f"mine.{port}"), study.final(f"ours.{port}"), rtol=1e-3)
    assert str(study).count("against plant") == 2


def test_it_survives_set_and_a_checkpoint(tmp_path):
    whole, live = run(Textbook(0.9), regressors=X, y=Y), bi.Simulation(Textbook(0.9))
    live.advance({"regressors": X[:200], "y": Y[:200]})
    live.set(prior=1)  # which acts only at a start
    live.set(prior=1e6)
    live.save(tmp_path / "state.npz")
    live = bi.Simulation.load(tmp_path / "state.npz", Textbook(0.9))
    rest = live.advance({"regressors": X[200:], "y": Y[200:]})
    assert_array_equal(rest["parameters"], whole["parameters"][200:])


def test_slips_are_named():
    class Rebinds(bi.Estimator):
        @bi.kernel
        def update(phi, innovation, theta):
            theta = theta + 0.1 * phi * innovation

    class Diverges(bi.Estimator):
        @bi.python_kernel
        def update(phi, innovation, theta):
            theta += phi * innovation

    class Clashes(Momentum):
        lags: int = 3

    class HidesAPort(Momentum):
        samples = bi.State()

    class ReadsY(bi.Estimator):
        @bi.python_kernel
        def update(phi, y, theta):
            theta += 0.001 * phi * (y - phi @ theta)

    class NoStart(Momentum):
        P = bi.MatrixState()

    class Mistyped(Momentum):
        p0: float = 1
        P = bi.MatrixState(start="P0")

    with refused("P", "start=1e4"):
        run(NoStart(2, 2), u=U, y=Y)
    with refused("P0", "p0"):
        run(Mistyped(2, 2), u=U, y=Y)
    with refused("HidesAPort.samples", "Choose another"):
        HidesAPort(2, 2)
    with refused("2 channels", "its y is one for all", "innovation"):
        run(ReadsY(), regressors=X, y=np.c_[Y, -Y])
    with refused("Rebinds.update", "line", "theta[...] ="):
        run(Rebinds(), regressors=X, y=Y)
    with refused("sample", "diverged", error=bi.RunError):
        run(Diverges(), regressors=X, y=Y)
    with refused("lags", "Choose another"):
        run(Clashes(2, 2), u=U, y=Y)
    with refused("nothing moves its estimate", "@bi.kernel"):
        run(bi.Estimator(), regressors=X, y=Y)
    with refused("stderr", "MatrixState"):
        run(Momentum(2, 2), u=U, y=Y)["stderr"]


@pytest.mark.parametrize("block", FAMILIES["Estimators"], ids=lambda block: block.__name__)
def test_the_built_in_ones_stand_on_it_no_more_than_five_classes_deep(block):
    assert issubclass(block, bi.Estimator)
    assert sum(issubclass(base, bi.Block) for base in block.__mro__) <= 5
