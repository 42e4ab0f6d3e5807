"""What every offline method returns, and how a new kind of model joins them."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import blockident as bi
from blockident.analysis.fitting.family import ModelFamily
from blockident.analysis.fitting.registry import MODEL_FAMILIES
from blockident.structures.lags import delayed
from blockident.structures.polynomial_model import Polynomials
from blockident.structures.structure import Structure
from tests.calibration import record
from tests.papers import Hammerstein, hammerstein_wiener, with_gaps
from tests.support import ROOT, command, refused, run


def test_batch_arx_equals_the_recursive_answer():
    data = with_gaps(record("arx", 0)[0], 0.01, 0)
    data["y"] += 300
    fit = bi.fit(**data, na=2, nb=2, nk=1)
    online = run(bi.RecursiveARX(2, 2, intercept=True), **data)
    for name in "parameters", "covariance", "samples":
        assert_allclose(getattr(fit, name), online.final(name), rtol=1e-7)
    assert_allclose(fit.stderr, online.final("stderr"), rtol=0.2)


def test_no_offline_fit_imports_the_compiler():
    script = """
import sys
import blockident as bi
from tests.papers import hammerstein_wiener
experiments = hammerstein_wiener(0, 1000, noise=0.05)
u, y = experiments["passive"]
fits = [bi.fit(u, y), bi.fit_iml(u, y, 1, 1, 1, 2)]
fits += [bi.fit_hammerstein_wiener(*experiments.values(), 2, 2, 2)]
fits += [bi.fit(u, y, kind, na=1, nb=1, nk=0) for kind in ("armax", "oe", "wiener")]
fits += [bi.fit(u, y, "bj", nb=1, nc=1, nd=1, nf=1, nk=0)]
for fit in fits:
    fit.model.step_response(), fit.block(), bi.validate(fit)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def passive(seed):
    return dict(zip("uy", hammerstein_wiener(seed, 3000, noise=0.05)["passive"], strict=True))


METHODS = {
    "arx": (lambda data: bi.fit(**data, na=2, nb=2, nk=1), lambda seed: record("arx", seed)[0]),
    "oe": (
        lambda data: bi.fit(**data, model="oe", na=2, nb=2, nk=1),
        lambda seed: record("oe", seed)[0],
    ),
    "cascade": (
        lambda data: bi.fit(**data, model="hammerstein-wiener", nb=3, nf=0, nk=0, degree=2),
        passive,
    ),
    "iml": (lambda data: bi.fit_iml(**data, **Hammerstein().orders), Hammerstein().data),
    "multilevel": (
        lambda data: bi.fit_hammerstein_wiener(
            (*data.values(),), hammerstein_wiener(9, 3000, noise=0.05)["active"], 2, 2, 2
        ),
        passive,
    ),
}


@pytest.mark.parametrize(("method", "data"), METHODS.values(), ids=METHODS)
def test_every_fit_can_be_validated_reported_and_run(method, data, tmp_path):
    fit, fresh = pickle.loads(pickle.dumps(method(data(0)))), data(1)
    assert type(fit) is bi.Fit
    assert len(fit.estimates.labels) == np.isfinite(fit.estimates.stderr).sum()
    assert bi.validate(fit).passed
    assert bi.validate(fit, data=fresh).passed
    assert not bi.validate(fit, data=fresh | {"u": fresh["u"][::-1]}).passed
    assert np.nanvar(fit.errors(**fresh)) == pytest.approx(fit.noise_variance, rel=0.15)
    from_rest = run(fit.block(), u=fresh["u"])["y"]
    assert_allclose(fit.simulate(**fresh)[500:], from_rest[500:], atol=1e-6)
    bi.report(fit, tmp_path / "fit.html")
    assert "the data that it was fitted to" in (tmp_path / "fit.html").read_text("utf-8")


def test_the_model_of_a_nonlinear_fit_is_its_tangent():
    u = np.random.default_rng(0).uniform(2, 6, 500)
    y = lfilter([0, 1], [1, -0.5], u + 0.3 * u**2)
    for fit in bi.fit_iml(u, y, 1, 1, 0, 2), bi.fit(u, y, "hammerstein", na=1, nb=1, nk=1):
        assert_allclose(fit.model.B, [0, 1 + 0.6 * u.mean()], rtol=1e-5)
        settled = run(fit.model.block(), u=np.full(60, u.mean())).final("y")
        assert settled == pytest.approx(2 * (u.mean() + 0.3 * u.mean() ** 2))


def test_the_multilevel_intervals_cover():
    covered = []
    for seed in range(40):
        fit = bi.fit_hammerstein_wiener(*hammerstein_wiener(seed, 3000).values(), 2, 2, 2)
        low, high = fit.estimates.intervals()[:3].T
        tangent = 0.8 * 0.7 * np.array([0.6, 0.3, 0.1])
        covered.append((low < tangent) & (tangent < high))
    assert 0.88 < np.mean(covered) < 0.995


def test_errors_and_simulations_keep_the_rows_of_plain_arrays():
    data = record("arx", 0)[0]
    fit, u, y = bi.fit(**data, na=2, nb=2, nk=1), data["u"][:12], data["y"][:12].copy()
    y[6] = np.nan
    for method in fit.errors, fit.simulate:
        assert method(u[:, None], y).shape == y.shape
        assert_allclose(method(u[:, None], y), method(u.tolist(), y.tolist()))
    assert np.flatnonzero(np.isnan(fit.errors(u, y))).tolist() == [0, 1, 6, 7, 8]


def test_misuse_of_a_fit_is_named():
    data = record("arx", 0)[0]
    fit = bi.fit(**data, na=2, nb=2, nk=1)
    with refused("data="):
        bi.validate(fit, data)
    with refused("u", "1 input"):
        fit.simulate(np.ones((50, 2)), np.ones(50))
    with refused("nb", "1 input", "one for each"):
        bi.fit(**data, nb=[1, 2])
    with refused("fit_hammerstein_wiener"):
        bi.plot_stages(fit)


class DelayedGain(Structure):
    """y[k] = gain u[k-1] + e[k], which has no recursive estimator."""

    labels = ["gain"]  # noqa: RUF012

    def model(self, theta):
        return Polynomials(B=np.append(0, theta))

    def simulate(self, theta, u, y):
        return theta * delayed(u, 1)

    def errors(self, theta, u, y):
        return y - self.simulate(theta, u, y)


class DelayedGainFamily(ModelFamily):
    def fit(self, record):
        X, y = record.u[:-1], record.y[1:]
        theta, [loss], *_ = np.linalg.lstsq(X, y)
        return self.new_fit(
            DelayedGain(),
            record,
            parameters=theta,
            covariance=np.linalg.inv(X.T @ X),
            noise_variance=loss / (len(y) - 1),
            samples=len(y),
        )


def test_a_new_structure_needs_one_line_of_registration(monkeypatch, tmp_path):
    monkeypatch.setitem(MODEL_FAMILIES, "gain", DelayedGainFamily)
    monkeypatch.chdir(tmp_path)
    u, e = np.random.default_rng(0).normal(size=(2, 1000))
    y = lfilter([0, 2], 1, u) + 0.1 * e
    fit = bi.fit(u[:500], y[:500], "gain")
    assert fit.model.step_response(3) == pytest.approx([0, 2, 2], abs=0.02)
    assert bi.validate(fit, data={"u": u[500:], "y": y[500:]}).passed
    bi.report(fit, "fit.html")
    assert run(fit.estimator(), u=u, y=y).final("parameters")[0] == pytest.approx(2, abs=0.02)
    pd.DataFrame({"u": u, "y": y}).to_csv("log.csv", index=False)
    assert "From u: gain" in str(bi.identify("log.csv", "u", "y", "gain", split=1))
    done = command(
        "identify log.csv -u u -y y --model gain --json --report a.html --diagram d.json"
    )
    found = json.loads(done.output)
    assert (found["model"], found["labels"], found["passed"]) == ("gain", ["gain"], True)
    assert "gain" in (tmp_path / "a.html").read_text("utf-8")


@pytest.mark.parametrize("model", ["arx", "oe"])
def test_a_value_too_large_to_square_is_a_missing_sample(model):
    u = np.random.default_rng(0).normal(size=300)
    y = lfilter([0, 1], [1, -0.7], u)
    y[50] = 1e200
    np.testing.assert_allclose(bi.fit(u, y, model, na=1, nb=1, nk=1).model.poles(), 0.7)


def test_batch_arx_leaves_out_a_regressor_that_repeats_the_others_as_the_recursion_does():
    u = np.random.default_rng(0).normal(size=300)
    fit = bi.fit(u, lfilter([0, 1], [1, -0.7], u), na=2, nb=2, nk=1)
    np.testing.assert_allclose(fit.parameters, [-0.7, 0, 1, 0, 0], atol=1e-9)
    assert np.isinf(fit.stderr).tolist() == [False, False, False, True, False]
