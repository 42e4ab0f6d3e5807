"""The factor under stress: wind-up (W), conditioning (D), dependence (C) and faults (S)."""

import re

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import qr, solve_triangular
from scipy.signal import lfilter

import blockident as bi
from tests.support import lagged, least_squares

BEFORE, AFTER = np.array([1, -0.5, 0.25, 2]), np.array([0.5, 0.5, -1, 1])
NOISE, EXCITED, QUIET = 0.01, 1000, 1_000_000
FORGETTING, KALMAN = bi.RLS(0.98), bi.RKF(1e-6, NOISE**2)
SEEDS = range(3)


def fit(block, X, y):
    inputs = {"regressors": X, "y": y}
    return bi.simulate(
        block, inputs=inputs, record=["parameters", "valid", "held", "normalized_error"]
    )


def misses(result, truth):
    return abs(result["parameters"] - truth).max(axis=1)


def recovery(miss):
    """The samples until the error stays under 0.05."""
    return len(miss) - np.argmax(np.append(miss[::-1] >= 0.05, True))


def fir(u, noise, change):
    X = lagged(u, range(4))
    return X, np.where(np.arange(len(u)) < change, X @ BEFORE, X @ AFTER) + noise


def quiet_spell(case, random, quiet=QUIET):
    """Regressors, output, and the true parameters before and after the spell."""
    u, noise = random.normal(size=(2, quiet + 2 * EXCITED)) * [[1], [NOISE]]
    ripple = {"W3": 1e-6, "W4": np.exp(-np.arange(quiet) / 2e4)}.get(case, 0)
    u[EXCITED:-EXCITED] = 0.7 * (case != "W2") + ripple * u[EXCITED:-EXCITED]
    if case < "W5":
        return *fir(u, noise, len(u) - EXCITED), BEFORE, AFTER
    before, after = np.array([1.5, -0.7, 1, 0.5]), np.array([1.2, -0.5, 0.5, 1])
    driving = noise * (case == "W5")
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + lfilter([1], [1, -1.5, 0.7], driving)
    for k in range(-EXCITED, 0):
        y[k] = after @ [y[k - 1], y[k - 2], u[k - 1], u[k - 2]] + driving[k]
    y += noise - driving
    return np.hstack([lagged(y, [1, 2]), lagged(u, [1, 2])]), y, before, after


@pytest.mark.parametrize(
    ("block", "case", "worst", "samples"),
    [
        (FORGETTING, "W1", 0.02, 200),
        (FORGETTING, "W2", 0.01, 30),
        (FORGETTING, "W3", 0.02, 200),
        (FORGETTING, "W4", 0.3, 200),
        (FORGETTING, "W5", 0.3, 100),
        (FORGETTING, "W6", 0.5, 100),
        *[(KALMAN, case, 0.3, 50) for case in ["W1", "W2", "W3", "W4"]],
    ],
)
def test_a_million_quiet_samples_do_not_wind_up(block, case, worst, samples):
    X, y, before, after = quiet_spell(case, np.random.default_rng(0))
    r = fit(block, X, y)
    assert misses(r, before)[EXCITED:-EXCITED].max() < worst
    assert recovery(misses(r, after)[-EXCITED:]) <= samples
    assert r["held"][-EXCITED - 1] == (block is FORGETTING)
    assert not r["held"][:EXCITED].any()


def test_units_do_not_move_the_history():
    X, y, *_ = quiet_spell("W3", np.random.default_rng(0), quiet=20_000)
    units = np.array([1e-6, 1e6, 1e-12, 1])
    scaled = fit(FORGETTING, X * units, y)["parameters"] * units
    assert_allclose(scaled, fit(FORGETTING, X, y)["parameters"], rtol=0, atol=1e-12)


def test_coloured_noise_does_not_burst_a_quiet_spell():
    for seed in range(20):
        random = np.random.default_rng(seed)
        u, noise = lfilter([0.14], [1, -0.99], random.normal(size=(2, 101_000))) * [[1e-6], [NOISE]]
        u[:EXCITED] = random.normal(size=EXCITED)
        assert misses(fit(FORGETTING, *fir(u, noise, np.inf)), BEFORE)[EXCITED:].max() < 0.02


def digits(estimate, exact):
    return -np.log10(max(abs(estimate / exact - 1).max(), 1e-17))


def ill_conditioned(case, random):
    Z, noise = random.normal(size=(500, 4)), NOISE * random.normal(size=500)
    y, ones = Z @ BEFORE + noise, np.ones((500, 1))
    match case:
        case "D1":
            return Z, y
        case "D2":
            return Z * [1e-6, 1e6, 1, 1], y
        case "D3":
            X = np.hstack([ones, Z[:, :3]])
            return X, X @ BEFORE + 1e5 + noise
        case "D4":
            X = np.hstack([ones, Z[:, :3] + [1e5, 0, 0]])
            return X, X @ (BEFORE * [1, 2, 2, 2]) + 1e5 + noise
        case "D5":
            X = np.column_stack([Z[:, :3], Z[:, 0] + 1e-7 * Z[:, 3]])
            return X, X @ BEFORE + noise
    x = np.linspace(-9, -3, 82)
    return x[:, None] ** np.arange(11), np.sin(x) + noise[:82]


@mpmath.workdps(120)
def exact(X, y, lam=1, Q=None):
    """The information filter without a prior, in 120 digits."""
    H, g = mpmath.zeros(X.shape[1]), mpmath.zeros(X.shape[1], 1)
    for row, target in zip(X.tolist(), y.tolist(), strict=True):
        if Q is not None:
            shrink = (mpmath.eye(len(row)) + H * mpmath.diag(Q)) ** -1
            H, g = shrink * H, shrink * g
        phi = mpmath.matrix(row)
        H, g = lam * H + phi * phi.T, lam * g + phi * target
    return np.array(mpmath.lu_solve(H, g), dtype=float).ravel()


@pytest.mark.parametrize(
    ("case", "least"), [("D1", 14), ("D2", 14), ("D3", 9), ("D4", 9), ("D5", 7)]
)
@pytest.mark.parametrize("seed", SEEDS)
def test_digits_on_ill_conditioned_data(case, least, seed):
    X, y = ill_conditioned(case, np.random.default_rng(seed))
    lam = 0.98 if case == "D1" else 1
    assert digits(fit(bi.RLS(lam), X, y).final("parameters"), exact(X, y, lam)) >= least


def by_qr(X, y):
    Q, R = qr(X, mode="economic")
    return solve_triangular(R, Q.T @ y)


def test_digits_on_a_polynomial_of_degree_ten_match_qr():
    """Here the digits of any method swing by three with the noise, so compare medians."""
    ours, theirs = [], []
    for seed in range(10):
        X, y = ill_conditioned("D7", np.random.default_rng(seed))
        truth = exact(X, y)
        ours.append(digits(fit(bi.RLS(), X, y).final("parameters"), truth))
        theirs.append(digits(by_qr(X, y), truth))
    assert np.median(ours) >= np.median(theirs) - 1


@pytest.mark.parametrize(("case", "least"), [("D1", 14), ("D5", 6.5), ("D4", 9)])
def test_kalman_digits_on_ill_conditioned_data(case, least):
    X, y = ill_conditioned(case, np.random.default_rng(0))
    Q = np.array([1e-6, 1e-16 if case == "D4" else 1e-6, 1e-6, 1e-6])
    estimate = fit(bi.RKF(Q, 1e-4), X, y).final("parameters")
    assert digits(estimate, exact(X, y, Q=(Q / 1e-4).tolist())) >= least


@pytest.mark.parametrize(("name", "least"), [("Norris", 11.4), ("Longley", 10), ("Filip", 7)])
def test_nist_certified_values_within_a_digit_of_qr(measured, name, least):
    lines = (measured / "nist" / f"{name}.dat").read_text().splitlines()
    rows = [line.split() for line in lines[:60]]
    certified = np.array([row[1:] for row in rows if row and re.fullmatch(r"B\d+", row[0])], float)
    y, *x = np.loadtxt(lines[60:]).T
    X = np.vander(x[0], len(certified), True) if len(x) == 1 else np.column_stack([y**0, *x])
    least = max(least, digits(by_qr(X, y), certified[:, 0]) - 1)
    r = fit(bi.RLS(), X, y)
    assert digits(r.final("parameters"), certified[:, 0]) >= least
    # NIST's standard errors are those for white noise, which `covariance` gives.
    noise = np.sum(r["normalized_error"] ** 2) / (len(y) - len(certified))
    assert_allclose(np.sqrt(noise * np.diag(r.final("covariance"))), certified[:, 1], rtol=1e-6)
    assert (abs(np.log2(r.final("stderr") / certified[:, 1])) < 1).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_dependent_columns_stay_bounded_and_are_flagged(seed):
    random = np.random.default_rng(seed)
    X, noise = random.normal(size=(50_000, 4)), NOISE * random.normal(size=50_000)
    X[:, 3] = 0.3 * X[:, 0] + 0.7 * X[:, 1]
    y = lfilter([1], [1, -(0.9 - 0.5 * 0.7)], noise)  # a plant under the feedback u = -0.7 y
    in_closed_loop = lagged(y, [1]) * [1, -0.7]
    for r, bound in [
        (fit(FORGETTING, X, X @ BEFORE + noise), 2),
        (fit(FORGETTING, in_closed_loop, y), 1.5),
    ]:
        assert abs(r["parameters"][100:]).max() < bound
        assert not r["valid"].any()


def faulty(random, signal, where, value):
    u, noise = random.normal(size=(2, 8000)) * [[1], [NOISE]]
    signals = {"u": u, "y": fir(u, noise, 5000)[1]}
    signals[signal][where] = value
    return lagged(u, range(4)), signals["y"]


@pytest.mark.parametrize(
    ("signal", "where", "value", "samples"),
    [
        *[(signal, np.r_[1000:1050], np.nan, 0) for signal in "uy"],
        *[(signal, np.r_[1000], np.inf, 0) for signal in "uy"],
        ("y", np.r_[1000], 1e6, 800),
        ("u", np.r_[1000], 1e6, 1600),
        (
            "u",
            np.r_[0],
            1e6,
            500,
        ),  # counted from sample 1000 like the others, so 1500 from the spike
    ],
)
@pytest.mark.parametrize("seed", SEEDS)
def test_recovers_from_a_fault_and_still_tracks(signal, where, value, samples, seed):
    r = fit(FORGETTING, *faulty(np.random.default_rng(seed), signal, where, value))
    assert recovery(misses(r, BEFORE)[1000:5000]) <= samples
    assert recovery(misses(r, AFTER)[5000:]) <= 250


def test_unusable_rows_are_left_out_exactly():
    X, y = faulty(np.random.default_rng(0), "u", [10, 1000, 2000], [np.nan, np.inf, 1e200])
    usable = (abs(X) < 1e150).all(axis=1)
    estimate = fit(bi.RLS(), X, y).final("parameters")
    assert digits(estimate, least_squares(X[usable], y[usable])) > 13


@pytest.mark.parametrize("shrink", [1e-1, 1e-2, 1e-3, 1e-6])
def test_still_tracks_after_the_signals_shrink_for_good(shrink):
    def samples(seed):
        u, noise = np.random.default_rng(seed).normal(size=(2, 8000)) * [[1], [NOISE]]
        scale = np.where(np.arange(8000) < 1000, 1, shrink)
        return recovery(misses(fit(FORGETTING, *fir(u * scale, noise * scale, 5000)), AFTER)[5000:])

    assert np.median([samples(seed) for seed in range(20)]) <= 800


@pytest.mark.parametrize("seed", SEEDS)
def test_noise_that_returns_before_the_signal_does_no_harm(seed):
    u, noise = np.random.default_rng(seed).normal(size=(2, 28_000)) * [[1], [NOISE]]
    u[1000:26_000] *= 1e-6
    noise[1000:25_000] *= 1e-6
    assert misses(fit(FORGETTING, *fir(u, noise, np.inf)), BEFORE)[1000:].max() < 0.2
