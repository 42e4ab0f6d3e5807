"""Every way in and out for a linear system, against answers worked out to 120 digits."""

from typing import NamedTuple

import control
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from scipy.optimize import linear_sum_assignment

import blockident as bi
from blockident.analysis.models.modes import responses
from tests.support import refused, run

mp = mpmath.mp.clone()
mp.dps = 120
STEPS, EXACT, EPSILON = 60, 1e-9, np.finfo(float).eps


class Plant(NamedTuple):
    zeros: np.ndarray
    poles: np.ndarray
    gain: float
    dt: float

    @property
    def polynomials(self):
        return self.gain * np.atleast_1d(np.poly(self.zeros)), np.poly(self.poles)

    def residues(self, origin):
        """Each pole and its term in the step response. The step's own pole is at `origin`."""
        poles = [mp.mpc(p) for p in (*self.poles, origin)]
        for i, p in enumerate(poles):
            others = mp.fprod(p - other for j, other in enumerate(poles) if j != i)
            yield p, self.gain * mp.fprod(p - mp.mpc(z) for z in self.zeros) / others

    def continuous_step(self, dead_time=0.0):
        terms = list(self.residues(0))
        times = [k * mp.mpf(self.dt) - dead_time for k in range(STEPS)]
        return [float((t >= 0) * sum(r * mp.exp(p * t) for p, r in terms).real) for t in times]

    def discrete_step(self):
        terms = list(self.residues(1))
        return [float(sum(r * p**k for p, r in terms).real) for k in range(STEPS)]

    def sampled(self):
        return self._replace(zeros=np.exp(self.zeros * self.dt), poles=np.exp(self.poles * self.dt))


def roots(random, count, decades):
    """Stable ones, real or in pairs, whose sizes lie within so many decades below 1."""
    pairs = random.integers(count // 2 + 1)
    sizes = -(10 ** random.uniform(-decades, 0, count - pairs))
    upper = sizes[:pairs] * np.exp(1j * random.uniform(0.1, 1.5, pairs))
    return np.concatenate([upper, upper.conj(), sizes[pairs:]])


@st.composite
def plants(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    order, rate = draw(st.integers(1, 12)), 10.0 ** draw(st.integers(-6, 6))
    decades = draw(st.sampled_from([0.3, 1, 3]))
    poles = rate * roots(random, order, decades)
    zeros = rate * roots(random, draw(st.integers(0, order)), decades)
    gain = 10.0 ** draw(st.integers(-20, 20)) * (np.prod(poles) / np.prod(zeros)).real
    return Plant(zeros, poles, gain, draw(st.sampled_from([1e-3, 0.3, 3])) / rate)


def step(block, dt=1.0, steps=STEPS):
    return bi.simulate(block, inputs={"u": np.ones(steps)}, dt=dt)["y"]


def assert_near(found, exact, tolerance=EXACT):
    """Beside the size of the whole response."""
    assert_allclose(np.squeeze(found), exact, rtol=0, atol=tolerance * np.abs(exact).max())


def assert_roots(found, exact, tolerance=EXACT):
    assert len(found) == len(exact)
    misses = abs(np.subtract.outer(found, exact))
    assert misses[linear_sum_assignment(misses)].max(initial=0) <= tolerance


def scipy_ratio(num, den, **dt):
    """Past the constructor, which would drop small coefficients."""
    system = signal.TransferFunction([1], den, **dt)
    system.num = num
    return system


def in_odd_units(A, B, C, D):
    units = 10.0 ** np.random.default_rng(len(A)).uniform(-15, 15, (len(A), 1))
    return units * A / units.T, units * B, C / units.T, D


def polynomial_blocks(num, den, dt=0, **options):
    """Through each form that holds coefficients."""
    own, timing = {"continuous": not dt, **options}, {"dt": dt} if dt else {}
    ratio = bi.TransferFunction(num, den, **own)
    matrices = in_odd_units(*ratio.matrices())
    systems = [
        scipy_ratio(num, den, **timing),
        signal.StateSpace(*matrices, **timing),
        control.tf(num, den, dt),
        control.ss(*matrices, dt),
    ]
    foreign = [bi.from_system(system, **options) for system in systems]
    return [ratio, bi.StateSpace(*matrices, **own), *foreign]


def exact_filter(B, A, u):
    y = []
    for k in range(len(u)):
        y.append(mp.fdot(B, u[k::-1]) - mp.fdot(A[1:], y[::-1]))
    return y


@settings(max_examples=40)
@given(plants(), st.sampled_from([0, 0.4, 2.7]))
def test_continuous_systems_come_in_exactly(plant, samples_late):
    late = {"dead_time": samples_late * plant.dt}
    exact = plant.continuous_step(**late)
    factored = signal.lti(*plant[:3]), control.zpk(*plant[:3], dt=0)
    for block in polynomial_blocks(*plant.polynomials, **late):
        assert_near(step(block, plant.dt), exact)
    for system in factored:
        assert_near(step(bi.from_system(system, **late), plant.dt), exact)


@settings(max_examples=30)
@given(plants().map(Plant.sampled))
def test_discrete_zeros_and_poles_come_in_exactly(plant):
    block = bi.from_system(signal.dlti(*plant[:3], dt=plant.dt))
    assert_near(step(block, plant.dt), plant.discrete_step())


@settings(max_examples=25)
@given(plants().map(Plant.sampled))
def test_discrete_polynomials_go_in_and_out_as_well_as_their_coefficients_allow(plant):
    num, A = plant.polynomials
    B, ones = np.pad(num, (len(A) - len(num), 0)), [1.0] * STEPS
    model, exact = bi.Model(A=A, B=B, dt=plant.dt), np.array(exact_filter(B, A, ones), float)
    # To first order, what a rounding of each coefficient at each step can do to the response.
    echo = abs(np.array(exact_filter([1], A, np.eye(STEPS)[0]), float)).sum()
    allowed = len(A) * EPSILON * echo * (abs(A).sum() + abs(B).sum() / abs(exact).max())
    converted = run(bi.ToStateSpace(), denominator=[A, A], numerator=[B, B])
    for block in [
        *polynomial_blocks(num, A, plant.dt),
        bi.StateSpace(*model.state_space()),
        bi.StateSpace(*map(converted.final, "ABCD")),
        bi.from_system(model.to_scipy()),
        bi.from_system(model.to_control()),
        model.block(),
    ]:
        assert_near(step(block, plant.dt), exact, allowed)
    assert_near(model.step_response(STEPS), exact, allowed)
    assert_near(model.impulse_response(STEPS).cumsum(), exact, allowed)
    assert_near(signal.dlsim(model.to_scipy(), ones)[1], exact, allowed)

    def value(polynomial, z):
        return mp.fsum(c * mp.mpc(z) ** power for power, c in enumerate(polynomial[::-1]))

    for found, polynomial in (model.poles(), A), (model.zeros(), num):
        assert len(found) == len(polynomial) - 1
        assert all(abs(value(polynomial, z)) < 1e-13 * abs(polynomial).sum() for z in found)
    for turns in 0.01, 0.1, 0.4:
        top, bottom = (value(p, mp.expjpi(2 * turns)) for p in (B, A))
        bound = len(A) * EPSILON * (abs(B).sum() / abs(top) + abs(A).sum() / abs(bottom))
        found = model.frequency_response(turns / plant.dt)
        assert bound > 0.1 or abs(complex(found) * bottom / top - 1) < 2 * bound


@pytest.mark.parametrize(
    ("order", "hertz", "gain"), [(8, 1e3, 1), (12, 1e6, 1e20), (12, 1e-7, 1e-20), (12, 1e-7, 1e20)]
)
def test_butterworth_filters_neither_diverge_nor_underflow(order, hertz, gain):
    zeros, poles, k = signal.butter(order, 2 * np.pi * hertz, analog=True, output="zpk")
    plant = Plant(zeros, poles, k * gain, 1 / (20 * hertz))
    for block in polynomial_blocks(*plant.polynomials)[::2]:
        assert_near(step(block, plant.dt), plant.continuous_step())


@pytest.mark.parametrize("dt", [1e-6, 1, 1e5])
def test_a_stiff_plant_keeps_its_slow_modes(dt):
    plant = Plant(np.array([-3e-5]), -np.logspace(-6, 6, 7), 1, dt)
    for block in polynomial_blocks(*plant.polynomials)[::2]:
        assert_near(step(block, dt), plant.continuous_step())


@pytest.mark.parametrize("kind", ["bandpass", "bandstop"])
@pytest.mark.parametrize("rate", [1e-6, 1e6])
def test_a_narrow_analogue_filter_keeps_its_poles(kind, rate):
    design = signal.cheby1(6, 1, [rate, 1.01 * rate], kind, analog=True, output="zpk")
    plant = Plant(*design, 50 / rate)
    assert_near(step(bi.from_system(signal.lti(*design)), plant.dt), plant.continuous_step())


@pytest.mark.parametrize("dt", [1e-6, 1e6])
def test_a_chain_of_integrators_is_right_from_its_first_sample(dt):
    block = bi.TransferFunction([479_001_600 / dt**12], [1] + [0] * 12, continuous=True)
    assert_allclose(step(block, dt), np.arange(STEPS, dtype=float) ** 12, rtol=EXACT)


def test_states_keep_their_coordinates():
    """They are in checkpoints, and in `initial`."""
    A, B, C, D = matrices = signal.tf2ss([2, 3, 5], [4, 1e3, 1e5, 7e6])
    assert_array_equal(bi.from_system(signal.lti([2, 3, 5], [4, 1e3, 1e5, 7e6])).A, A)
    ratio = bi.TransferFunction([2, 3, 5], [4, 1e3, 1e5, 7e6])
    for found, expected in zip(ratio.matrices(), (A.T, C.T, B.T, D), strict=True):
        assert_array_equal(found, expected)
    block, x = bi.StateSpace(*matrices, initial=[1, 2, 3], continuous=True), [1, 2, 3]
    assert_near(step(block, 1e-3), signal.step(matrices, x, 1e-3 * np.arange(STEPS))[1])


@pytest.mark.parametrize(
    "design",
    [
        signal.butter(12, 0.002, output="zpk"),
        signal.ellip(11, 1, 60, 0.002, "highpass", output="zpk"),
        signal.cheby1(10, 1, [0.02, 0.03], "bandstop", output="zpk"),
    ],
)
def test_a_sharp_digital_filter_keeps_its_poles(design):
    expected = signal.sosfilt(signal.zpk2sos(*design), np.ones(5000))
    assert_near(step(bi.from_system(signal.dlti(*design)), steps=5000), expected)


@pytest.mark.parametrize(
    ("num", "den", "states"),
    [
        ([[[1], [2, 1]], [[3], [0]]], [[[1, 1], [1, 3, 2]], [[2], [1]]], 3),
        ([[[1], [2, 1], [1e-20]]], [[[1, -1], [1, -1], [2, -2]]], 1),
        ([[[1]], [[2, 1]]], [[[1, 0]], [[1, 0]]], 1),
    ],
)
def test_a_matrix_of_transfer_functions(num, den, states):
    block = bi.from_system(control.tf(num, den))
    assert len(block.A) == states
    for j, level in enumerate(np.eye(len(num[0]))):
        y = bi.simulate(block, inputs={"u": np.tile(level, (STEPS, 1))}, dt=0.1)["y"]
        for i, found in enumerate(y.reshape(STEPS, -1).T):
            entry = bi.TransferFunction(num[i][j], den[i][j], continuous=True)
            assert_near(found, step(entry, 0.1))


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        (control.tf(3, 2), [1.5, 1.5, 1.5]),
        (control.ss([], [], [], [[-2]]), [-2, -2, -2]),
        (signal.lti([], [], -1e-20), [-1e-20, -1e-20, -1e-20]),
        (signal.dlti([], [0.5], 0), [0, 0, 0]),
        (signal.dlti([[2]], [[1]], [[1]], [[0]]), [0, 1, 3]),
        (signal.dlti([[2 + 0j]], [[1]], [[1]], [[0]]), [0, 1, 3]),
        (signal.dlti([[1, 0], [0, 2]], [1, -1]), [[1, 0], [2, 2], [3, 4]]),
    ],
)
def test_gains_integers_and_several_outputs(system, expected):
    assert_allclose(step(bi.from_system(system), steps=3), expected)


@pytest.mark.parametrize(
    ("system", "options", "phrases"),
    [
        (control.tf([1], [1, 2], None), {}, ["dt", "None", "continuous="]),
        (control.tf([1], [1, 2], 0.1), {"sample_time": 0.2}, ["sample_time", "0.2", "0.1"]),
        (signal.dlti([1], [1, 2], dt=1), {"sample_time": "2"}, ["sample_time", "own dt is 1"]),
        (signal.lti([1], [1, 2]), {"continuous": False}, ["continuous", "own dt"]),
        (control.tf([1, 2], [1]), {}, ["improper", "poles"]),
        (signal.dlti([1, 2], [0.5], 1), {}, ["improper"]),
        (control.frd([1, 2], [1, 2]), {}, ["frequency-response data", "Fit"]),
        (control.nlsys(lambda t, x, u, p: -x, states=1, inputs=1), {}, ["nonlinear", "ODE"]),
        (signal.lti([[1j]], [[1]], [[1]], [[0]]), {}, ["A", "real"]),
        (signal.lti([], [-1 + 1j, -2 - 1j], 1), {}, ["poles", "conjugate"]),
        (signal.lti([np.nan], [-1], 1), {}, ["zeros", "finite"]),
        (([1], [1, 2]), {}, ["scipy or control"]),
    ],
)
def test_what_cannot_be_a_block_is_refused_by_name(system, options, phrases):
    with refused("from_system", *phrases):
        bi.from_system(system, **options)


def test_options_settle_what_a_system_leaves_open():
    for continuous in True, False:
        block = bi.from_system(control.tf([1], [1, 2], None), continuous=continuous)
        assert block.continuous == continuous
    assert bi.from_system(signal.dlti([1], [1, 2]), sample_time=0.3).sample_time == 0.3
    assert bi.from_system(signal.dlti([1], [1, 2], dt=0.3), sample_time=3 * 0.1).sample_time == 0.3
    assert bi.from_system(signal.dlti([1], [1, 2], dt=0.3), sample_time=None).sample_time == 0.3


@pytest.mark.parametrize("dead_time", [0, 0.5])
def test_a_plant_that_overflows_in_a_sample_is_refused(dead_time):
    d = bi.Diagram(dt=1)
    plant = bi.TransferFunction([1], [1, -1000], continuous=True, dead_time=dead_time)
    d.add("plant", plant, u=d.add("u", bi.Step()))
    with refused("plant", "overflows", "1 s", "sample time"):
        bi.simulate(d, 3)


def test_the_converter_block_refuses_a_denominator_that_is_not_monic():
    with refused("sample 1", "begin with 1", error=bi.RunError):
        run(bi.ToStateSpace(), denominator=[[0, 0], [2, 1]], numerator=[[0, 1], [0, 1]])


@pytest.mark.parametrize("gain", [1e-20, 1, 1e20])
def test_exports_keep_any_gain(gain):
    model = bi.Model(A=[1, -1.5, 0.7], B=gain * np.array([0, 1, 0.5]))
    exact = gain * signal.lfilter([0, 1, 0.5], model.A, np.ones(STEPS))
    assert_array_equal(model.to_scipy().num, model.B[1:])
    assert_allclose(model.to_scipy().zeros, [-0.5])
    assert_near(signal.dstep(model.to_scipy(), n=STEPS)[1][0], exact)
    assert_near(control.step_response(model.to_control(), np.arange(STEPS)).outputs, exact)


def test_slow_poles_in_both_a_and_f_are_not_multiplied_together():
    slow = 1 - np.arange(1, 7) / 256  # so that the coefficients hold them exactly
    model = bi.Model(A=np.poly(slow[::2]), F=np.poly(slow[1::2]), B=[0, np.prod(1 - slow)])
    exact = signal.lfilter([1], model.A, signal.lfilter(model.B, model.F, np.ones(3000)))
    assert_roots(model.poles(), slow)
    assert_allclose(model.frequency_response(0), 1, rtol=EXACT)
    for export in model.to_scipy(), model.to_control():
        assert_near(step(bi.from_system(export), steps=3000), exact, 1e-8)
    [response] = responses(model)
    assert response.gain == pytest.approx(1, rel=EXACT)
    assert response.time_constants[:3] == pytest.approx(-1 / np.log(slow[:3]))


@pytest.mark.parametrize("lags", [1, 3, 8])
def test_state_space_and_frequency_response_of_matrices_a_and_f(lags):
    random = np.random.default_rng(lags)
    A, F = ([np.eye(2), *(0.2 * random.normal(size=(n, 2, 2)))] for n in (2, 1))
    model, u = bi.Model(A=A, F=F, B=random.normal(size=(lags, 2, 3))), random.normal(size=(30, 3))
    assert_near(run(bi.StateSpace(*model.state_space()), u=u)["y"], run(model.block(), u=u)["y"])
    assert_near(model.frequency_response(0.1), model.to_control()(np.exp(0.2j * np.pi)))
    assert len(model.poles()) == 2 * max(3, lags - 1)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(2, 4), st.booleans())
def test_transmission_zeros_in_any_units_and_behind_any_delays(seed, m, own_poles):
    random = np.random.default_rng(seed)
    zeros = random.uniform(0.2, 2, m) * random.choice([-1, 1], m)
    delays = random.integers(4, size=m)
    B = np.zeros((5, m, m))
    B[delays, range(m), range(m)], B[delays + 1, range(m), range(m)] = 1, -zeros
    left, right = (np.linalg.qr(random.normal(size=(m, m)))[0] for _ in range(2))
    outputs, inputs = 10 ** random.uniform(-20, 20, (2, m))
    F = [np.ones(m), random.uniform(-1, 1, m)] if own_poles else [1]
    model = bi.Model(B=outputs[:, None] * (left @ B @ right) * inputs, F=F)
    assert_roots(model.zeros(), [*zeros, *np.zeros(sum(3 - delays))])


def test_zeros_of_a_plant_with_twin_inputs_are_refused():
    with refused("zeros", "singular at every z"):
        bi.Model(B=[[[1, 1], [2, 2]], [[3, 3], [1, 1]]]).zeros()


def test_the_tail_of_an_impulse_response_keeps_its_digits():
    assert_allclose(bi.Model(A=[1, -0.5], B=[1]).impulse_response(), 0.5 ** np.arange(100))


def test_a_pole_on_the_circle_has_a_huge_gain():
    assert 1e14 < abs(bi.Model(A=[1, -2, 1], B=[0, 1]).frequency_response(0)) < np.inf


@pytest.mark.parametrize("gain", [1e-20, 1e20])
@pytest.mark.parametrize("pole", [0.3, 0.7, 0.9, 0.97])
def test_rounding_makes_no_mode_of_an_integrator_or_a_repeated_lag(pole, gain):
    lag = -1 / np.log(pole)
    [integrating] = responses(bi.Model(A=np.poly([1, pole]), B=[0, gain]))
    assert (integrating.integrators, integrating.gain / gain) == (1, pytest.approx(1 / (1 - pole)))
    assert integrating.time_constants == pytest.approx([lag])
    [repeated] = responses(bi.Model(A=np.poly([pole] * 3), B=[0, gain * (1 - pole) ** 3]))
    assert repeated.gain / gain == pytest.approx(1)
    assert repeated.time_constants == pytest.approx([lag] * 3, rel=1e-3)
    assert not repeated.oscillations
