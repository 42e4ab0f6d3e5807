"""Starting an estimator afresh on an event at its port `reset`, as MATLAB's blocks do."""

from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field

from blockident.blocks.contract.kernels import Restorable
from blockident.blocks.contract.ports import Signals, expect
from blockident.numerics.kernel_types import Counts, Vector, Work

Trigger = Literal["rising", "falling", "either", "level", "level_hold"]
ResetOn = Annotated[
    Trigger | None,
    Field(
        kw_only=True,
        description="Add the input `reset`, and start afresh on this kind of event in it.",
    ),
]
RISING, FALLING, EITHER, LEVEL, LEVEL_HOLD = range(5)


def check_switches(inputs: Signals) -> None:
    for port in {"enable", "reset"} & inputs.keys():
        expect(inputs, port, (), "as it acts on the whole estimator")


def reset_memory(trigger: Trigger, state: tuple[str, ...]) -> dict[str, Any]:
    """`state` names what a reset restores to its first value."""
    return {
        "trigger": get_args(Trigger).index(trigger),
        "last_reset": np.zeros(1),
        "reset_is_due": np.zeros(1),
        "restored": Restorable(state),
        "first_values": Restorable(state, copied=True),
    }


def detect_reset(
    reset: Vector, trigger: int, last_reset: Vector, reset_is_due: Work[Counts]
) -> None:
    before = last_reset[0]
    now = reset[0] if reset[0] == reset[0] else before  # a missing sample is no event
    rising = before <= 0.0 < now or before < 0.0 <= now
    falling = before >= 0.0 > now or before > 0.0 >= now
    if trigger in (LEVEL, LEVEL_HOLD):
        reset_is_due[0] = now != 0.0 or (trigger == LEVEL and before != 0.0)
    else:
        reset_is_due[0] = (rising and trigger != FALLING) or (falling and trigger != RISING)
    last_reset[0] = now
