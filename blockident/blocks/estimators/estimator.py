"""The ports that every estimator has."""

from dataclasses import replace
from typing import ClassVar

from blockident.blocks.block import Block
from blockident.blocks.ports import Output, Signal, Signals
from blockident.errors import refuse

MOST_PARAMETERS = 2_000
GRADIENT = "A gradient method has no covariance. For one, use RecursiveCARARMA."


class Estimator(Block):
    """Estimates parameters from an input port `y`, and skips samples that are missing."""

    parameters = Output(spread="stderr")
    prediction = Output()
    error = Output()
    samples = Output()
    normalized_error = Output(when="least_squares", hint=GRADIENT)
    covariance = Output(when="least_squares", hint=GRADIENT, on_demand=True, large=True)
    stderr = Output(when="least_squares", hint=GRADIENT, on_demand=True)
    valid = Output(when="least_squares", hint=GRADIENT, kind="boolean")

    least_squares: ClassVar[bool] = True

    def labels(self, inputs: Signals) -> list[str]:
        """The name of each parameter."""
        raise NotImplementedError

    def signals(self, inputs: Signals) -> dict[str, Signal]:
        labels = tuple(self.labels(inputs))
        theta = Signal((len(labels),), labels=labels, settles=True)
        y = replace(inputs["y"], kind="real", settles=True)
        flag = replace(y, kind="boolean", settles=False)
        if y.size == 1:
            y, flag = replace(y, labels=None), replace(flag, labels=None)
        return {
            "parameters": theta,
            "prediction": y,
            "error": y,
            "normalized_error": y,
            "covariance": Signal(theta.shape * 2, settles=True),
            "stderr": theta,
            "samples": replace(flag, kind="real"),
            "valid": flag,
            "held": flag,
        }


def check_parameter_count(count: int) -> None:
    if not 0 < count <= MOST_PARAMETERS:
        rule = f"an estimator has from 1 to {MOST_PARAMETERS:,} parameters"
        raise refuse("", f"{rule}, and this one would have {count:,}. Check its orders and inputs.")


def names_of(signal: Signal, letter: str) -> list[str]:
    """Short names for the channels of an input: its labels, or u1, u2, ..."""
    return list(signal.labels or (f"{letter}{i + 1}" for i in range(signal.size)))
