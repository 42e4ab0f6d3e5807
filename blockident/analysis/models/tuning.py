"""PI and PID settings for a process model, by the SIMC rules.

See Skogestad (2003), "Simple analytic rules for model reduction and PID controller tuning".
"""

import math
from typing import NamedTuple

from blockident.blocks.contract.block import timed
from blockident.blocks.controllers import PID
from blockident.errors import refuse
from blockident.structures.process import Process

LEAST_DAMPING = 0.5  # a pair that rings more is no lag to tune by
LEAST_SHARE = 0.1  # of the slowest lag: the default loop is never faster
FILTER_SHARE = 0.1  # of the derivative time


class Tuning(NamedTuple):
    """The controller gain (1 + 1 / (integral_time s) + derivative_time s), in the ideal form."""

    gain: float
    integral_time: float
    derivative_time: float
    closed_loop_time: float

    def block(self, dt: float | None) -> PID:
        """Return the controller, whose input is the set point less the output."""
        gain, Ti, Td, _ = self
        derivative = {"kd": gain * Td, "filter_time": FILTER_SHARE * Td} if Td else {}
        rate = {"sample_time": dt} if timed(dt) else {}
        return PID(kp=gain, ki=gain / Ti, **derivative, **rate)


def simc(plant: Process, dt: float, closed_loop_time: float | None, derivative: bool) -> Tuning:
    """Tune a controller that acts every dt. It cancels one lag or, with a derivative, two."""
    if plant.damping is not None and plant.damping < LEAST_DAMPING:
        problem = f"the plant rings, with a damping of {plant.damping:.2g}, and SIMC is for lags."
        raise refuse("pid", f"{problem} Design on model.to_control() instead.")
    if not plant.gain:
        raise refuse("pid", "this input has no effect on the output. Name another.")
    if plant.integrators > 1 + derivative:
        raise refuse("pid", "PI control cannot hold this plant. Give derivative=True.")
    lags = list(plant.time_constants)
    if plant.damping is not None:  # two equal lags of the same mean delay
        lags[:1] = [plant.time_constants[0] * max(plant.damping, math.sqrt(0.5))] * 2
    gain, lags, delay = _without_zero(plant, sorted(lags, reverse=True), plant.dead_time + dt / 2)
    kept = 1 + derivative - plant.integrators
    lags += [0.0] * 3
    # The half rule: the largest lag that is left out goes half to a lag, and half to the delay.
    delay += lags[kept] / 2 + sum(lags[kept + 1 :])
    lags[kept - 1] += lags[kept] / 2 * bool(kept)
    slowest = 0.0 if plant.integrators else lags[0]
    time = closed_loop_time or max(delay, LEAST_SHARE * slowest, 2 * dt)
    reach = time + delay
    if plant.integrators == 2:
        Kc, Ti, Td = 1 / (4 * gain * reach**2), 4 * reach, 4 * reach
    elif plant.integrators:
        Kc, Ti, Td = 1 / (gain * reach), 4 * reach, lags[0] * derivative
    else:
        slowest = max(slowest, dt / 2)
        Kc, Ti, Td = slowest / (gain * reach), min(slowest, 4 * reach), lags[1] * derivative
    factor = 1 + Td / Ti  # from the series form
    return Tuning(Kc * factor, Ti * factor, Td / factor, time)


def _without_zero(
    plant: Process, lags: list[float], delay: float
) -> tuple[float, list[float], float]:
    """Turn an inverse response into delay, and cancel a lead against a lag, by rules T1 to T3."""
    lead = plant.zero or 0.0
    if lead <= 0:
        return plant.gain, lags, delay - lead
    if not lags:
        return plant.gain, lags, delay
    lag = min(lags, key=lambda T: abs(math.log(T / lead)))
    others = lags[: lags.index(lag)] + lags[lags.index(lag) + 1 :]
    if lead >= lag:
        return plant.gain * max(lead / max(lag, delay), 1.0), others, delay
    if lead >= 5 * delay:
        return plant.gain * lead / lag, others, delay
    near = min(lag, 5 * delay)
    return plant.gain * near / lag, sorted([*others, near - lead], reverse=True), delay
