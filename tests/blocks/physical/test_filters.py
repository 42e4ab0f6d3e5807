"""The Kalman filters, against filterpy, exact arithmetic and many seeds."""

import mpmath
import numpy as np
import pytest
from filterpy import kalman
from numpy.testing import assert_allclose, assert_array_equal

import blockident as bi
from tests.physics import BATTERY, PENDULUM, RIGS, TANK, coverage, noisy, steps
from tests.support import refused, run

both = pytest.mark.parametrize("kind", [bi.EKF, bi.UKF])
A, B = np.array([[0.9, 0.2], [-0.1, 0.8]]), np.array([[0.0], [1.0]])
C, D = np.array([[1.0, 0.0], [0.5, 2.0]]), np.array([[0.0], [0.3]])
LINEAR = bi.Equations(
    "next(a) = 0.9*a + 0.2*b; next(b) = -0.1*a + 0.8*b + u; p = a; q = 0.5*a + 2*b + 0.3*u",
    initial={"a": 1, "b": -1},
)
U, *Y = np.random.default_rng(0).normal(size=(3, 60))


def history(result, block="", ports=("states", "state_covariance")):
    return [result[block + port] for port in ports]


def recorded(block, **inputs):
    return bi.simulate(block, inputs=inputs, record=list(block.outputs))


def test_the_kalman_filter_is_filterpys_with_correlated_noise_and_gaps():
    Q, R, y = [[0.2, 0.1], [0.1, 0.3]], np.array([[1, 0.4], [0.4, 2]]), np.transpose(Y)
    y[5:9], y[20:30, 0] = np.nan, np.nan
    peer, wanted = kalman.KalmanFilter(2, 2, 1), []
    peer.x, peer.P, peer.F, peer.B, peer.Q = np.array([1.0, -1]), 3 * np.eye(2), A, B, np.array(Q)
    for u, reading in zip(U, y, strict=True):
        if (read := ~np.isnan(reading)).any():
            z = (reading - D[:, 0] * u)[read]
            peer.x, peer.P = kalman.update(peer.x, peer.P, z, R[read][:, read], C[read])
        wanted.append((peer.x, peer.P))
        peer.predict(np.array([u]))
    block = bi.KalmanFilter(bi.StateSpace(A, B, C, D, initial=[1, -1]), Q, R, 3)
    for found, own in zip(
        history(recorded(block, u=U, y=y)), zip(*wanted, strict=True), strict=True
    ):
        assert_allclose(found, own, rtol=1e-9, atol=1e-12)


@both
def test_all_three_agree_on_a_linear_plant(kind):
    plant = bi.StateSpace(A, B, C, D, initial=[1, -1])
    linear = recorded(bi.KalmanFilter(plant, [0.04, 0], [1, 4], [9, 1]), u=U, y=np.transpose(Y))
    options = {"process_noise": {"a": 0.2}, "initial_std": {"a": 3, "b": 1}}
    other = recorded(kind(LINEAR, noise={"p": 1, "q": 2}, **options), u=U, p=Y[0], q=Y[1])
    for port in "states", "state_covariance", "prediction", "normalized_error", "samples":
        assert_allclose(other[port], linear[port], rtol=1e-9, atol=1e-12, err_msg=port)


@both
def test_they_agree_on_a_continuous_plant(kind):
    u, y = steps(200, -1, 1, hold=20), noisy(np.zeros(200), 0.1)
    plant = bi.StateSpace([[0, 1], [-4, -1]], [0, 1], [1, 0], continuous=True)
    spring = bi.Equations("der(x) = v; der(v) = u - 4*x - v", initial={"x": 0, "v": 0})
    blocks = {
        "y": bi.KalmanFilter(plant, [0, 0.01], 0.01, 1),
        "x": kind(spring, noise={"x": 0.1}, process_noise={"v": 0.1}),
    }
    linear, other = (bi.simulate(f, inputs={"u": u, n: y}, dt=0.1) for n, f in blocks.items())
    assert_allclose(other["states"], linear["states"], atol=1e-5)


SWING = bi.Equations(
    "next(a) = a + 0.1*w; next(w) = w + 0.1*(u - g*sin(a)); x = sin(a) + 0.1*w^2",
    {"g": 9},
    {"a": 0.5, "w": 0},
)


def swing(z, dt=None, u=0):
    return np.array([z[0] + 0.1 * z[1], z[1] + 0.1 * (u - z[2] * np.sin(z[0])), z[2]])


def seen(z):
    return np.array([np.sin(z[0]) + 0.1 * z[1] ** 2])


@pytest.mark.parametrize("constants", [None, (1, 2, 0), (0.1, 2, 1), (1, 0, 2)])
def test_the_joint_filters_are_filterpys(constants):
    x = noisy(run(SWING.replace(g=10), u=U[:30])["x"], 0.05)
    options = {"estimate": {"g": bi.Unknown(1, drift=0.02)}, "noise": {"x": 0.05}}
    options |= {"process_noise": {"w": 0.03}, "initial_std": {"a": 0.1, "w": 0.2}}
    if constants:
        points = kalman.MerweScaledSigmaPoints(3, *constants)
        peer = kalman.UnscentedKalmanFilter(3, 1, 0.1, seen, swing, points)
        options |= dict(zip(["alpha", "beta", "kappa"], constants, strict=True))
    else:
        peer = kalman.ExtendedKalmanFilter(3, 1)
        peer.predict_x = lambda u: setattr(peer, "x", swing(peer.x, u=u))
    peer.x, peer.P = np.array([0.5, 0, 9]), np.diag([0.1, 0.2, 1]) ** 2
    peer.Q, peer.R = np.diag([0, 0.03, 0.02]) ** 2, np.array([[0.05**2]])
    found = run((bi.UKF if constants else bi.EKF)(SWING, **options), u=U[:30], x=x)
    for k, (u, reading) in enumerate(zip(U, x, strict=False)):
        if constants:  # filterpy reuses the moved points, which lack the process noise
            peer.sigmas_f = points.sigma_points(peer.x, peer.P)
            peer.update(np.array([reading]))
        else:
            peer.update(reading, lambda z: np.array([[np.cos(z[0]), 0.2 * z[1], 0]]), seen)
            a, _, g = peer.x
            peer.F = np.array([[1, 0.1, 0], [-0.1 * g * np.cos(a), 1, -0.1 * np.sin(a)], [0, 0, 1]])
        assert_allclose(np.r_[found["states"][k], found["parameters"][k]], peer.x, 1e-9, 1e-11)
        stderr = np.r_[found["state_stderr"][k], found["stderr"][k]]
        assert_allclose(stderr, np.sqrt(np.diag(peer.P)), rtol=1e-9)
        peer.predict(u=u)


def test_it_stays_sound_where_the_covariance_form_loses_definiteness():
    """Two precise sensors see nearly the same thing, as in Bierman's example."""
    delta = 1e-9
    H, P = np.array([[1, 1, 1], [1, 1, 1 + delta]]), np.eye(3)
    for h in H:
        P = P - np.outer(P @ h, h @ P) / (h @ P @ h + delta**2)
    with mpmath.workdps(60):
        information = mpmath.eye(3) + mpmath.matrix(H).T * mpmath.matrix(H) / mpmath.mpf(delta) ** 2
        exact = np.array((information**-1).tolist(), dtype=float)
    assert np.linalg.eigvalsh(P)[0] <= 0 or abs(P - exact).max() > 0.1
    text = [f"next({x}) = {x}" for x in "abc"] + ["p = a + b + c", "q = a + b + (1 + 1e-9) * c"]
    same = bi.Equations(text, initial=dict.fromkeys("abc", 0))
    results = [run(bi.KalmanFilter((np.eye(3), [0] * 3, H), 0, delta**2, 1), u=[0], y=[[0, 0]])]
    results += [
        run(f(same, noise={"p": delta, "q": delta}), p=[0], q=[0]) for f in (bi.EKF, bi.UKF)
    ]
    for result in results:
        assert_allclose(result.final("state_covariance"), exact, atol=1e-6)


@pytest.mark.survey
@both
@pytest.mark.parametrize("rig", RIGS)
def test_intervals_cover_over_500_seeds(kind, rig):
    assert_allclose(coverage(RIGS[rig], kind, 500), 0.95, atol=0.03)


def tank_rig(block, sensor=None):
    d = bi.Diagram(dt=2, steps=1000)
    u = d.add("u", bi.RandomBinary((1.5, 3.5), hold=50))
    plant = d.add("plant", TANK, u=u)
    y = d.add("y", bi.Sum(), u1=plant.level, u2=d.add("e", bi.WhiteNoise(std=0.05)))
    d.add("est", block, u=u, level=d.add("sensor", sensor, u=y) if sensor else y)
    return d


def tank_filter(kind=bi.EKF, **options):
    options = {"estimate": ["k1", "k2"], "noise": {"level": 0.05}} | options
    return kind(TANK.replace(k1=0.055, k2=0.036), **options)


@both
def test_a_study_finds_the_truth_in_the_plant_and_the_intervals_cover(kind):
    study = bi.monte_carlo(tank_rig(tank_filter(kind)), 200, sweep={"est.k1": [0.045]})
    assert "k2" in str(study)
    study = study.cases[0]
    misses = (study.final("est.parameters") - [0.05, 0.04]) / study.final("est.stderr")
    assert_allclose((abs(misses) < 1.96).mean(axis=0), 0.95, atol=3 * np.sqrt(0.95 * 0.05 / 200))
    assert study.error("est")[:, -1].max() < 0.02


def test_a_slow_sensor_counts_only_at_its_own_samples():
    slow = bi.simulate(tank_rig(tank_filter(), bi.Hold(sample_time=20)))
    gaps = np.where(np.arange(1000) % 10, np.nan, slow["y"])
    same = bi.simulate(tank_filter(), inputs={"u": slow["u"], "level": gaps}, dt=2)
    assert slow.final("est.samples") == 100
    assert_array_equal(slow["est.stderr"], same["stderr"])
    assert bi.validate(slow).grade in ("good", "fair")


def test_enable_ignores_readings_and_a_reset_starts_afresh():
    u, k = steps(90, 1, 3, hold=9), np.arange(90)
    level = noisy(run(TANK, u=u)["level"], 0.05)
    block = tank_filter(with_enable=True, reset_on="rising")
    found = run(block, u=u, level=level, enable=k % 3, reset=k == 40)
    for rows in slice(40), slice(40, None):
        same = run(tank_filter(), u=u[rows], level=np.where(k % 3, level, np.nan)[rows])
        assert_array_equal(found["parameters"][rows], same["parameters"])


@both
def test_a_gap_in_an_input_does_not_spoil_the_parameters(kind):
    u = steps(1500, 1.5, 3.5)
    level = noisy(run(TANK, u=u)["level"], 0.05)
    u[:100] = u[700:800] = level[700:800] = np.nan
    final = run(tank_filter(kind), u=u, level=level).final
    assert (abs(final("parameters") - [0.05, 0.04]) < 3 * final("stderr")).all()


@both
def test_bounds_hold_and_drift_follows_a_change(kind):
    u, gain = steps(600, 1, 2, hold=5), np.repeat([2.0, -1.0, 3.0], 200)
    unknown = {"k": bi.Unknown(1, drift=0.05, lower=0)}
    block = kind(bi.Equations("y = k * u; inverse = 1 / k", {"k": 1}), unknown, {"y": 0.1})
    k = run(block, u=u, y=noisy(gain * u, 0.1))["parameters"][:, 0]
    assert k.min() > 0
    assert_allclose(k[[199, 399, 599]], [2, 0, 3], atol=0.15)


@both
def test_a_tank_that_runs_empty_is_followed(kind):
    tank = TANK.replace(text="der(h) = k2*u - k1*sqrt(max(h, 0)); level = h")
    u = np.tile(np.repeat([3.0, 0.0], 150), 3)
    level = noisy(run(tank, u=u)["level"], 0.05)
    block = kind(tank.replace(k1=0.06), ["k1"], {"level": 0.05}, state_bounds={"h": (0, None)})
    result = run(block, u=u, level=level)
    assert result["states"].min() >= 0
    assert abs(result.final("parameters") - 0.05) < 3 * result.final("stderr") < 1e-3


@both
def test_a_first_state_that_is_far_off_is_not_blamed_on_the_parameters(kind):
    oven = bi.Equations("der(T) = (293 + gain * u - T) / 100", {"gain": 2}, {"T": 350})
    u = steps(1000, 0, 50, hold=200)
    T = noisy(run(oven, u=u)["T"], 0.5)
    final = run(kind(oven.replace(gain=3, initial={"T": 0}), ["gain"], {"T": 0.5}), u=u, T=T).final
    assert abs(final("parameters") - 2) < 3 * final("stderr") < 0.01


def test_a_controller_may_use_the_states_of_this_sample():
    d = bi.Diagram(dt=0.02, steps=400)
    plant = d.add("plant", PENDULUM.replace(damping=-1))
    est = d.add(
        "est", bi.EKF(PENDULUM.replace(damping=-1), noise={"angle": 0.01}), angle=plant.angle
    )
    control = d.add("control", bi.Gain([[-5, -5]]), u=est.states)
    d.connect(control, plant.torque)
    d.connect(control, est.torque)
    result = bi.simulate(d)
    assert abs(result.final("plant.angle")) < 1e-4
    assert "speed" in bi.summary(result)


def pendulum_verdict(plant=PENDULUM, std=0.02, estimate=("length", "damping"), **guess):
    torque = steps(2000, -2, 2)
    angle = noisy(bi.simulate(plant, inputs={"torque": torque}, dt=0.02)["angle"], 0.02)
    block = bi.EKF(PENDULUM.replace(**guess), estimate, {"angle": std})
    return bi.simulate(block, inputs={"torque": torque, "angle": angle}, dt=0.02)


def test_the_verdict_on_a_right_filter_is_good_on_fresh_data_too():
    result = pendulum_verdict(length=1.1)
    assert bi.validate(result).grade == "good"
    assert bi.validate(result, data=result.inputs).grade == "good"


def test_the_verdict_tells_a_missing_term_and_a_noise_that_is_understated():
    sticky = PENDULUM.replace(text=PENDULUM.text + " - 0.5 * tanh(20 * speed)")
    assert bi.validate(pendulum_verdict(sticky)).grade == "poor"
    result = pendulum_verdict(std=0.01)
    assert "Fair" in (verdict := bi.validate(result).verdict)
    assert "2 times as large as the filter expects" in verdict
    assert "further off than the filter expects" in bi.summary(result)


def test_the_verdict_tells_parameters_that_the_data_cannot_separate():
    current = np.full(600, 2.0)
    cell = BATTERY.replace(text=BATTERY.text.rstrip() + " - offset", parameters={"offset": 0.1})
    voltage = noisy(run(cell, current=current)["voltage"], 0.003)
    for options in {}, {"process_noise": {"v1": 1e-4}}:
        block = bi.EKF(cell, ["R0", "offset"], {"voltage": 0.003}, **options)
        verdict = bi.validate(run(block, current=current, voltage=voltage))
        assert verdict.grade == "not identified"
        assert "cannot tell R0 and offset apart" in verdict.verdict


@pytest.mark.parametrize(
    ("build", "phrases"),
    [
        (lambda: tank_filter(estimate=["k3"]), ["EKF.estimate", "no parameter 'k3'"]),
        (lambda: tank_filter(estimate={"k1": 0.1}), ["estimate.k1", "bi.Unknown"]),
        (lambda: tank_filter(estimate={"k1": {"std": -1}}), ["estimate.k1.std", "-1"]),
        (lambda: tank_filter(estimate={"k1": bi.Unknown(lower=1)}), ["0.055", "outside"]),
        (lambda: tank_filter(noise={"levle": 1}), ["EKF.noise", "'level'"]),
        (lambda: tank_filter(noise={"level": 0}), ["EKF.noise", "level", "greater than 0"]),
        (lambda: tank_filter(process_noise={"level": 1}), ["no state 'level'"]),
        (lambda: tank_filter().replace(k1=0), ["first value is 0", "Unknown(std=1)"]),
        (
            lambda: bi.UKF(bi.Equations("y = beta", {"beta": 1}), "beta", {"y": 1}).replace(beta=3),
            ["equations.beta"],
        ),
        (lambda: bi.UKF("y = u", noise={"y": 1}), ["UKF.equations", "Equations"]),
        (lambda: bi.EKF(BATTERY, ["R0"], {"soc": 1}), ["R0: has no effect on soc"]),
        (lambda: bi.EKF(bi.Equations("y = k * error", {"k": 1}), "k", {"y": 1}), ["name error"]),
        (lambda: bi.KalmanFilter((A, B, C), [1, 2, 3], 1), ["process_noise", "2 states"]),
    ],
)
def test_refusals(build, phrases):
    with refused(*phrases):
        build()


def test_a_discrete_filter_runs_at_its_plants_rate_and_not_at_its_sensors():
    lag, d = bi.Equations("next(x) = a * x + 1", {"a": 0.99}, {"x": 0}), bi.Diagram(dt=1, steps=500)
    slow = d.add("slow", bi.Hold(sample_time=5), u=d.add("plant", lag))
    d.add("est", bi.UKF(lag.replace(a=0.985), {"a": bi.Unknown(0.01)}, {"x": 0.1}), x=slow)
    assert bi.simulate(d).final("est.parameters") == pytest.approx(0.99, abs=1e-4)
    d.replace("est", d["est"].replace(sample_time=2))
    with refused("would miss readings of slow.y"):
        bi.simulate(d)


def test_sensors_keep_their_own_rates_through_a_mux():
    d = bi.Diagram(steps=500)
    fast, slow = d.add("fast", bi.WhiteNoise()), d.add("slow", bi.WhiteNoise(sample_time=50))
    y, u = d.add("y", bi.Mux(), u1=fast, u2=slow), d.add("u", bi.Constant(0))
    d.add("est", bi.KalmanFilter((np.eye(2), [0, 0], np.eye(2)), 0, 1), u=u, y=y)
    assert_allclose(bi.simulate(d).final("est.state_stderr"), np.array([500, 10]) ** -0.5)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_by_default_the_first_estimate_counts_for_nothing_in_any_units(unit):
    y = unit * noisy(np.full(20, 200.0), 1)
    result = run(bi.KalmanFilter((1, 0, 1), 0, unit**2), u=0 * y, y=y)
    assert result.final("states") == pytest.approx(y.mean(), rel=1e-9, abs=0)


OVEN = bi.Equations("der(T) = (K * u + Ta - T) / tau", {"K": 0.8, "Ta": 20, "tau": 100}, {"T": 60})
HEAT = np.repeat([50.0, 70, 30, 60, 20, 80], 250)


def oven_run(block, u=HEAT, added=0):
    return run(block, u=u, T=noisy(run(OVEN, u=u)["T"], 0.2) + added)


def test_a_spike_is_passed_over_and_a_jump_is_let_in():
    k, block = np.arange(1500), bi.EKF(OVEN, ["K", "tau"], {"T": 0.2})
    result = oven_run(block, added=-999 * (k == 400))
    assert np.flatnonzero(result["rejected"]).tolist() == [400]
    assert (abs(result.final("parameters") - [0.8, 100]) < 3 * result.final("stderr")).all()
    assert bi.validate(result).grade == "good"
    trusting = block.replace(outlier_threshold=None)
    assert not bi.validate(oven_run(trusting, added=-999 * (k == 400))).passed
    assert oven_run(block, added=20 * (k > 400))["rejected"].sum() <= 3


def test_the_verdict_sees_through_noise_that_the_plant_does_not_have():
    shaken = {"noise": {"T": 0.2}, "process_noise": {"T": 0.02}}
    quiet = bi.validate(oven_run(bi.UKF(OVEN, ["tau"], **shaken), np.full(5000, 50.0)))
    assert quiet.grade == "not identified"
    scaled = OVEN.replace(text=OVEN.text + " * G", parameters={"G": 1})
    assert "cannot tell" in bi.validate(oven_run(bi.UKF(scaled, ["tau", "G"], **shaken))).verdict
    drifting = {"K": bi.Unknown(), "tau": bi.Unknown(), "Ta": bi.Unknown(drift=0.3)}
    lost = bi.validate(oven_run(bi.EKF(OVEN.replace(tau=20), drifting, {"T": 0.2})))
    assert "A fit to the same rows gives" in lost.verdict
    assert bi.validate(oven_run(bi.UKF(OVEN, ["K", "tau"], **shaken))).grade == "good"
    assert bi.validate(oven_run(bi.EKF(OVEN, ["K", "tau"], {"T": 5}))).grade == "good"
