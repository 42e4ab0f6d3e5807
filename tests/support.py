"""Diagrams, data and independent truth that several test files use."""

import re
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

import blockident as bi
from blockident.cli import app
from blockident.compiler import routines
from blockident.compiler.machine_code import Effort
from blockident.engine.compiled_program import CompiledProgram

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests" / "samples"
A, B = [1, -1.5, 0.7], [0, 1, 0.5]
FORMS = ["unoptimised", "optimised", "specialised"]
THETA = np.array([-1.5, 0.7, 1, 0.5])


def refused(*phrases, error=bi.InputError):
    """Expect an error whose message holds these phrases, in order."""
    return pytest.raises(error, match="(?s)" + ".*".join(map(re.escape, phrases)))


def run(block, steps=None, **inputs):
    return bi.simulate(block, steps, inputs=inputs)


def identification(**options):
    d = bi.Diagram(dt=0.1)
    u = d.add("u", bi.WhiteNoise())
    e = d.add("e", bi.WhiteNoise(std=0.1))
    plant = d.add("plant", bi.ARX(A=A, B=B), u=u, e=e)
    est = d.add("est", bi.RecursiveARX(na=2, nb=2, nk=1, **options), u=u, y=plant)
    d.add("scope", bi.Scope(), u=est.parameters)
    return d


def plant_output(u, e):
    return lfilter(B, A, u) + lfilter([1], A, e)


def lagged(x, lags):
    """A column x[k - lag] for each lag, with zeros before the start."""
    return np.column_stack([np.concatenate([np.zeros(lag), x])[: len(x)] for lag in lags])


def least_squares(X, y):
    return np.linalg.lstsq(X, y, rcond=None)[0]


def textbook(X, y, P, theta=0.0, lam=1.0, Q=0.0, R=1.0):
    """The covariance recursion that RLS and the Kalman filter share: histories of theta and P."""
    theta, thetas, Ps = theta + np.zeros(X.shape[1], X.dtype), [], []
    for phi, target in zip(X, y, strict=True):
        P = P / lam + Q
        S = R + phi @ P @ phi
        K = P @ phi / S
        theta, P = theta + K * (target - phi @ theta), P - np.outer(K, K) * S
        thetas.append(theta)
        Ps.append(P)
    return np.array(thetas), np.array(Ps)


def assert_same(result, other):
    """The same signals, bit for bit."""
    assert set(result) == set(other)
    for name in result:
        np.testing.assert_array_equal(result[name], other[name], err_msg=name, strict=True)
    for name in result.finals:
        np.testing.assert_array_equal(result.final(name), other.final(name), err_msg=name)


@contextmanager
def compiled_as(form):
    """Run built-in kernels in just one of their forms, whatever the cache holds."""

    def specialised(program, series):
        if form == "specialised":
            return program.specialised_routine(series)
        return None

    def portable(program, call):
        effort = Effort.LIGHT if form == "optimised" else Effort.NONE
        return routines.portable(call.kernel, tuple(a.view for a in call.arguments), effort)

    with mock.patch.multiple(
        CompiledProgram, _find_specialised=specialised, _portable=portable, account=lambda *_: None
    ):
        yield


def sometimes_diverging():
    """A gradient estimator of y = u. The seed picks the size of u, and over 1.4 it blows up."""
    d = bi.Diagram()
    u = d.add("u", bi.WhiteNoise(std=1.7, sample_time=1000))
    y = d.add("y", bi.Sum(), u1=u, u2=d.add("e", bi.WhiteNoise(std=0.1)))
    d.add("est", bi.RLS(method="gradient"), regressors=u, y=y)
    return d


def assert_same_study(study, other):
    """The same runs, bit for bit."""
    assert (str(study), study.failures) == (str(other), other.failures)
    for case, twin in zip(study.cases, other.cases, strict=True):
        assert case.run_table.rows.keys() == twin.run_table.rows.keys()
        for key, rows in case.run_table.rows.items():
            assert rows.tobytes() == twin.run_table.rows[key].tobytes(), key


def command(line):
    """The outcome of `blockident` with these arguments."""
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)
