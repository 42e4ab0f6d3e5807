"""Running a diagram again, for the last value of an output that its first run left out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockident.blocks.contract.block import Drain
from blockident.blocks.contract.kernels import is_python
from blockident.data.time.sample_time import SampleTime
from blockident.diagrams.plan import Plan
from blockident.engine.input_buffer import has_users_feed
from blockident.engine.names import name_signals
from blockident.engine.result import Result
from blockident.engine.run import Run, RunOptions
from blockident.errors import InputError, RunError


@dataclass(frozen=True)
class Repeat:
    """What it takes, besides a result that begins at sample 0, to run its diagram again."""

    single_block: str | None
    input_time: SampleTime | None
    options: RunOptions

    def __call__(self, result: Result, name: str) -> Any:
        """Return a signal's last value, or None unless all else ends as it did in the result."""
        try:
            finals = self._finals(result, name)
        except (InputError, RunError):  # a log has gone, for example
            return None
        shared = finals.keys() & result.finals.keys()
        same = all(np.array_equal(finals[n], result.finals[n], equal_nan=True) for n in shared)
        return finals.get(name) if same else None

    def _finals(self, result: Result, name: str) -> dict[str, Any]:
        """Run only the blocks that the signal depends on."""
        assert result.diagram is not None
        whole = result.diagram.check(self.input_time)
        if (output := name_signals(whole, self.single_block)[1].get(name)) is None:
            return {}  # the diagram has been edited since
        plan = whole.upstream_of(output.block)
        frames = {n: frame for n, frame in result.inputs.items() if n in plan.blocks}
        if _reaches_outside(plan, output.block) or any(
            len(f) < result.steps for f in frames.values()
        ):
            return {}
        options = self.options.model_copy(update={"seed": result.seed, "all_finals": True})
        run = Run(result.diagram, self.single_block, [], options, plan)
        return dict(run.advance(frames, result.steps, None).finals)


def _reaches_outside(plan: Plan, block: str) -> bool:
    """Whether anything in front of a block runs Python that might touch a file or an instrument."""
    in_python = any(is_python(task.kernel) for task in plan.tasks if task.block != block)
    return in_python or has_users_feed(plan) or bool(plan.blocks_of(Drain))
