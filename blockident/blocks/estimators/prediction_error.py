"""How a prediction-error estimator is put together: its start-up, its recursion and its rests."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from blockident.blocks.contract.block import Kernel
from blockident.blocks.estimators.arx_predictor import ARXPredictor
from blockident.blocks.estimators.damping import damp, damp_members
from blockident.blocks.estimators.input_rest import (
    limit_memory,
    new_input_watch,
    skip_rests,
    watch_inputs,
)
from blockident.blocks.estimators.recursion import FirstValues
from blockident.blocks.estimators.regression import Regression
from blockident.blocks.estimators.rpem_predictor import (
    drop_rejected,
    new_predictor,
    plant_coefficients,
)
from blockident.blocks.estimators.startup.hand_over import (
    take_estimate,
    theta_slots,
)
from blockident.blocks.estimators.startup.recheck import new_recent_errors, watch_recursion
from blockident.blocks.estimators.startup.replay import replay_rows, restart_replay
from blockident.blocks.estimators.startup.state import new_progress, new_replay
from blockident.blocks.estimators.window import SlidingWindow
from blockident.structures.polynomial import Coefficient, PolynomialStructure


@dataclass(frozen=True, eq=False)
class PredictionErrorPredictor(ARXPredictor):
    """A predictor with C, D or F, which is not linear in its parameters."""

    has_unit_noise: ClassVar[bool] = False  # whether its rows are divided by their noise

    def plant(self, structure: PolynomialStructure) -> list[Coefficient]:
        """List the parameters that multiply the entries of the predictor's x in turn."""
        return plant_coefficients(structure)

    def state(self) -> dict[str, bool]:
        state = super().state() | {"predictor": False, "inputs_at_rest": True}
        if self.law.has_factor:
            state |= {"replay": False, "progress": True, "recent": True, "watch": True}
        return state | ({"shortest_memory": True} if self._limits_memory else {})

    @property
    def _watches_inputs(self) -> bool:
        return self.law.has_factor and "B" in self.orders.letters

    @property
    def _limits_memory(self) -> bool:
        return self._watches_inputs and self.law.tunes_itself and self.law.forgets

    def predictor_memory(
        self, structure: PolynomialStructure, regressions: list[Regression]
    ) -> FirstValues:
        plant, m = self.plant(structure), structure.y.size
        return {
            "predictor": new_predictor(structure, self.columns(structure, plant)),
            "watch": new_input_watch(plant, m, self.law.usual_memory),
            "replay": new_replay(plant, structure.orders, m, self.law),
            "progress": new_progress(),
            "recent": new_recent_errors(m),
            "inputs_at_rest": np.zeros(1),
            "rechecks": self.law.tracks_all,
            "has_prior": not self.law.is_diffuse,
            "tracks_change": self.law.tracking_memory < np.inf,
            "slots": theta_slots(structure),
            "has_unit_noise": self.has_unit_noise,
        }

    def estimate_kernel(self) -> Kernel:
        return take_estimate

    def start_up_kernels(self) -> list[Kernel]:
        return [replay_rows, self.estimate_kernel()]

    def learning_kernels(
        self, predict: list[Kernel], weigh: list[Kernel], advance: Kernel
    ) -> list[Kernel]:
        """List the kernels that move the estimate, given the model's own."""
        rows = [*self.first_kernels(), *predict, *self.law.compare()]
        recursion = [*weigh, *self.law.update(), advance]
        if not self.law.has_factor:
            return [*rows, *recursion]
        if isinstance(self.law, SlidingWindow):
            recursion.insert(0, skip_rests)
        if "F" in self.orders.letters:
            recursion.append(damp_members if self.law.tunes_itself else damp)
        return [restart_replay, *rows, *self.start_up_kernels(), *recursion, watch_recursion]

    def history_kernels(self) -> list[Kernel]:
        kernels = super().history_kernels()
        if self.law.outlier_threshold:
            kernels.append(drop_rejected)
        if self._watches_inputs:
            kernels.append(watch_inputs)
        return [*kernels, limit_memory] if self._limits_memory else kernels
