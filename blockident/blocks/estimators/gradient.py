"""The gradient adaptation laws, known in signal processing as LMS and normalised LMS.

    theta = theta + gain phi innovation                         (gradient)
    theta = theta + gain phi innovation / (phi' phi + bias)     (normalised gradient)

See Ljung (1999), "System Identification: Theory for the User", chapter 11.
"""

from dataclasses import dataclass

from blockident.blocks.contract.block import Kernel
from blockident.blocks.estimators.recursion import AdaptationLaw, FirstValues
from blockident.blocks.estimators.regression import Regression
from blockident.numerics.kernel_types import DIVERGED, Halt
from blockident.numerics.vectors import dot

OVERSHOOT = "the estimate diverged. Lower the gain, or use the normalized gradient."


def update_gradient(regression: Regression, gain: float, bias: float, normalized: bool) -> None:
    for k in range(len(regression.rows)):
        if regression.weight[k] == 0.0:
            continue
        phi, theta = regression.rows[k, :-1], regression.theta
        # An earlier equation of this sample may have moved theta.
        innovation = regression.rows[k, -1] - dot(phi, theta) if k else regression.innovation[0]
        step = gain * regression.weight[k] * innovation
        step = step / (dot(phi, phi) + bias) if normalized else step
        for i in range(len(phi)):
            theta[i] += step * phi[i]
            if not abs(theta[i]) < DIVERGED:
                raise Halt(OVERSHOOT)


@dataclass(frozen=True, eq=False, kw_only=True)
class Gradient(AdaptationLaw):
    normalized: bool

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        return super().memory(regressions, max_lag) | {"normalized": self.normalized}

    def update(self) -> list[Kernel]:
        return [update_gradient]
