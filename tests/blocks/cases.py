"""One or more uses of every block. The contract tests run on each."""

from typing import get_args

import numpy as np
import pytest

import blockident as bi
from blockident.numerics.basis import Name
from tests.support import ROOT

STEPS = 130
A2 = [np.eye(2), [[-0.5, 0.2], [0.1, -0.3]]]
SPIKES = bi.FromArray(np.sin(np.arange(STEPS)) + 300 * (np.arange(STEPS) % 60 == 59))
GAPS = bi.FromArray(np.where(np.arange(STEPS) % 20 < 2, np.nan, np.cos(np.arange(STEPS))))
SLOW = bi.Sine(0.3, sample_time=0.2)
PENDULUM = bi.Equations(
    "der(angle) = w; der(w) = u - g * sin(angle) - w; next(n) = n + (w > 0); power = u * w",
    {"g": 4},
    {"angle": 1, "w": 0, "n": 0},
)
TRACKED = {
    "estimate": {"g": bi.Unknown(1, drift=0.01, lower=3.5)},
    "noise": {"angle": 0.5, "power": 2},
    "process_noise": {"w": 0.1},
}


def pendulum(t, x, u):
    return x[1], u[0] - np.sin(x[0])


# A block, and the shape or the source of each input that is not scalar noise.
CASES = [
    (bi.Constant([[1, 2], [3, 4]]), {}),
    (bi.Step(time=6, before=[0, 1], after=2), {}),
    (bi.Ramp(slope=[1, -2], start=0.5), {}),
    (bi.Sine([0.3, 1], phase=0.2, offset=1), {}),
    (bi.WhiteNoise(shape=(2, 2), mean=1, distribution="uniform"), {}),
    (bi.WhiteNoise(covariance=[[2, 1], [1, 1]], stream="shared"), {}),
    (bi.FromArray([[0.1, np.nan], [np.inf, -np.inf]] * STEPS, labels=["p", "q"]), {}),
    (bi.FromFile(ROOT / "examples" / "heater.csv", [2, "time (s)"], ignore_rate=True), {}),
    (bi.Inport(shape=2), {}),
    (bi.Gain(0.1), {"u": (2, 3)}),
    (bi.Gain([[1, 2, 0], [4, 5, 6]]), {"u": 3}),
    (bi.Sum("+-+"), {"u2": 2}),
    (bi.Product("*/"), {"u1": 2, "u2": 2}),
    (bi.Mux(3), {"u1": 2, "u3": (2, 2)}),
    (bi.Select([2, 0]), {"u": 3}),
    (bi.Convert("boolean"), {}),
    (bi.Convert(), {}),
    (bi.UnitDelay([1, 2]), {}),
    (bi.Delay(3, initial=[1, 2]), {"u": 2}),
    (bi.Delay(0), {}),
    (bi.TappedDelay(3, initial=None), {"u": 2}),
    (bi.TappedDelay(2, include_current=True), {}),
    (bi.FIR([0.5, 0.25]), {}),
    (bi.ARX([1, -0.5], [0, 1]), {}),
    (bi.ARX(A2, np.ones((2, 2, 3))), {"u": 3, "e": 2}),
    (bi.RLS(0.9), {"regressors": 3}),
    (bi.RLS(0.8), {"regressors": bi.Step(2, 1, 0.01)}),
    (bi.RLS(1, 0.5, 100, mask=[[1, 0, 1], [1, 1, 1]]), {"regressors": 3, "y": 2}),
    (bi.RKF([[0.2, 0.1], [0.1, 0.1]], 0.5), {"regressors": 2}),
    (bi.RLS("auto", reset_on="rising"), {"regressors": 2, "y": SPIKES, "reset": bi.Step(9)}),
    (bi.RKF(upper=0.1), {"regressors": (2, 2), "y": 2}),
    (bi.RecursiveARX(1, 1, forgetting=[1, 0.9], lower=[0, None]), {}),
    (bi.RecursiveARX(2, 2, intercept=True, forgetting=0.95), {}),
    (bi.RecursiveARX(2, [1, 3], [0, 2]), {"u": 2, "y": 2}),
    (bi.RecursiveARX(1, 1, structure="miso", process_noise=0.1, measurement_noise=1), {"y": 2}),
    (bi.ARMANoise([1, 0.5], A2, covariance=[[2, 1], [1, 1]], mean=3), {}),
    (bi.PRBS(4, hold=2, shape=2), {}),
    (bi.RandomBinary((0, 5), hold=3, probability=0.3, shape=2), {}),
    (bi.Multisine([0.5, 1, 1.5]), {}),
    (bi.Chirp(0, 2, duration=4), {}),
    (bi.Chirp(0.1, 2, duration=4, sweep="logarithmic"), {}),
    (bi.Polynomial([[1, 2, 3], [0, 1, 0]]), {"u": 2}),
    *[(bi.BasisExpansion([1, 2, 3], basis=b, span=(-2, 3)), {"u": 2}) for b in get_args(Name)],
    (bi.Saturation(-0.5, [0.5, 1]), {}),
    (bi.DeadZone(), {}),
    (bi.Relay(-0.5, 0.5, off=-1), {"u": 2}),
    (bi.LookupTable([-1, 0, 2], [3, 1, 2]), {}),
    (bi.Quantizer(0.25), {}),
    (bi.Abs(), {}),
    (bi.Tanh(), {}),
    (bi.PolynomialPlant(A2, np.ones((2, 2)), [1, 0.5], A2, [1, -0.5]), {"e": 2}),
    (bi.VaryingARX(direct=True), {"A": bi.Constant([1, -0.5]), "B": 3}),
    (bi.Hammerstein([1, -0.5], [[0, 0], [1, 2]], [[1, 2], [3, 4]], C=[1, 0.5]), {"u": 2}),
    (bi.Wiener([1, -0.5], [1], [1, 0.5], intercept=2), {}),
    (bi.HammersteinWiener([1], [0, 1, 1], [1, 0.5], [1, -0.5], noise=False), {}),
    (bi.PolynomialPlant([1, -0.5], [0, 1], noise=False, initial_input=2, initial_output=4), {}),
    (bi.NARX(["1", "y[k-1]*u[k-2]", "u[k-1]^2"], [1, 0.1, 0.5], initial_input=1), {}),
    (bi.NARX(["y[k-2]", "u1[k]*u2[k-1]"], [0.5, 1], initial_input=[1, 2]), {"u": 2}),
    (bi.MIESG(1, 2, 2, 1, 3), {"u": 2, "y": 2}),
    (bi.MIESG(2, 1, 0, 0, 1, safeguard=False), {}),
    (bi.RecursiveCARARMA(1, 1, 2, 2, intercept=True), {"y": 2}),
    (bi.RecursiveCARARMA(1, 1, 1, 1, process_noise=1e-3, measurement_noise=1), {"y": 2}),
    (bi.IML(1, 1, 1, 2, forgetting=0.95, outlier_threshold=2), {"y": SPIKES}),
    (bi.IML(1, 2, 1, 2, intercept=True), {"u": 2}),
    (bi.RLS(window=7, outlier_threshold=2), {"regressors": 2, "y": 2}),
    (bi.RLS(method="gradient", gain=0.1, with_enable=True, reset_on="rising"), {"regressors": 2}),
    (bi.RKF(0.01, 1, "wired", "wired"), {"regressors": 2, "theta0": 2, "P0": bi.Constant([1, 2])}),
    (bi.RecursiveAR(2, intercept=True), {"y": 2}),
    (bi.RecursiveARMA(1, 1, method="normalized_gradient", gain=0.1), {}),
    (bi.RecursiveARMAX(1, 1, 2, 0, process_noise=1e-4, measurement_noise=1), {}),
    (bi.RecursiveOE([1, 2], [2, 1], window=30, outlier_threshold=2), {"u": 2, "y": SPIKES}),
    (bi.RecursiveBJ(1, 1, 1, 1, forgetting=0.99, intercept=True), {}),
    (
        bi.RecursiveOE(1, 1, intercept=True, reset_on="level", with_enable=True),
        {"reset": bi.Step(6, 1, 0)},
    ),
    (bi.Regressors(2, 1, 0, degree=2, intercept=True), {"u": 2}),
    (bi.ToStateSpace(), {"denominator": bi.Constant(A2), "numerator": (3, 2, 1)}),
    (bi.FreeRun(with_offset=True), {"A": (2, 2, 2), "B": (3, 2), "y": 2}),
    (bi.FreeRun("F"), {"F": (3, 2), "B": (2, 2), "u": 2}),
    (bi.RunningVariance(), {"u": 2}),
    (bi.WhitenessMonitor(3, level=0.5), {"u": 2}),
    (bi.CUSUM(1, 1.5, 5), {"u": 2}),
    (bi.Hold(sample_time=0.3), {"u": 2}),
    (bi.WhiteNoise(sample_time=0.5), {}),
    (bi.Compare("<="), {"u1": 2}),
    (bi.Logic("xor"), dict.fromkeys(["u1", "u2"], bi.Inport(kind="boolean", shape=()))),
    (bi.Switch(), {"condition": bi.Inport(kind="boolean", shape=()), "if_true": 2}),
    (bi.Integrator([0, 0.1], upper=0.2), {}),
    (bi.PID(1, [2, 3], 0.1, lower=-1, upper=1), {}),
    (
        bi.PolePlacement([1, -0.5], lower=-9, upper=9),
        {"A": bi.Constant([1, -0.9]), "B": bi.Constant([0, 1, 0.5])},
    ),
    (bi.RateLimiter(2, 3), {"u": 2}),
    (bi.Backlash(0.5), {}),
    (bi.FillGaps(), {"u": bi.FromArray([np.nan, 1] * STEPS)}),
    (bi.StateSpace(A2[1], [1, 0], np.eye(2), [[1], [0]], initial=[1, 2]), {}),
    (bi.TransferFunction([1, 2], [1, 1], continuous=True, dead_time=0.25), {}),
    (bi.ODE(pendulum, [1, 0], substeps=2), {}),
    (bi.Pulse(1.2, 0.25, high=[1, 2], start=0.3), {}),
    (bi.MatrixProduct(), {"u1": (2, 3), "u2": (3, 2)}),
    (bi.MatrixSolve(), {"A": (3, 3), "b": 3}),
    (bi.VaryingPID(lower=[-1, None], upper=2), {}),
    (bi.TransferFunction([1], [1, -0.5]), {"u": 3}),
    (bi.VaryingStateSpace(True), {"A": bi.Constant(A2[1]), "B": 2, "C": (2, 2), "D": 2}),
    (PENDULUM, {}),
    (bi.KalmanFilter(bi.StateSpace(A2[1], [1, 0], np.eye(2), 1), 0.1, [1, 2]), {"y": 2}),
    (bi.EKF(PENDULUM, **TRACKED, with_enable=True), {"u": GAPS, "angle": SLOW, "power": SPIKES}),
    (
        bi.UKF(PENDULUM, **TRACKED, reset_on="rising"),
        {"angle": SLOW, "power": SPIKES, "reset": bi.Step(9)},
    ),
    (bi.Derived({"size": "hypot(u[0], k * u[1])", "root": "log(size - 1)"}, {"k": 2}), {"u": 2}),
    (bi.ToFile("out.csv"), {"u": 2}),
    (bi.Scope(2, truth="wired"), {"true": 2}),
    (bi.Scope(truth=[1, 2], limits=(0, 3)), {"u": 2}),
    (bi.Display(), {}),
    (bi.Outport(), {}),
]


every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: type(case[0]).__name__)


def diagram_of(case):
    """The block, named "it", with a source on each input."""
    block, shapes = case
    d = bi.Diagram(dt=0.1, steps=STEPS, seed=3)
    d.add("it", block)
    for port in block.inputs:
        source = shapes.get(port, ())
        source = source if isinstance(source, bi.Block) else bi.WhiteNoise(shape=source)
        d.connect(d.add(f"into {port}", source), f"it.{port}")
    return d


def inputs_of(diagram, rows=slice(None)):
    ramp = np.arange(2.0 * STEPS).reshape(-1, 2)
    inports = [name for name, block in diagram.blocks.items() if isinstance(block, bi.Inport)]
    return {name: (ramp if name == "it" else ramp[:, 0] % 3 == 0)[rows] for name in inports}


def outputs_of(diagram):
    return [str(output) for output in diagram.check().signals]
