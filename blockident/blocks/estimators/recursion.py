"""How an estimator is put together: a predictor makes the rows, and an adaptation law takes them.

At each sample, these kernels run in this order:

    law.start     takes the initial values, at the first sample and after a reset
    predict       makes the row phi and the prediction, from the last estimate
    compare       forms the innovation, y - prediction
    law.update    moves the estimate
    advance       for a model with C, D or F, keeps those stable and moves their filters on
    publish       writes the output ports
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.contract.block import Kernel, check_labels
from blockident.blocks.contract.ports import Signal, Signals, expect_vector
from blockident.blocks.estimators.outliers import new_gate, reject_outliers
from blockident.blocks.estimators.regression import (
    Regression,
    compare,
    new_regression,
    predict,
    publish,
    start_estimate,
)
from blockident.errors import counted, refuse
from blockident.numerics.kernel_types import Counts
from blockident.structures.regression import RegressionStructure
from blockident.structures.structure import Channels, Structure

FirstValues = dict[str, Any]


class Recursion(ABC):
    """All that an estimator does at each sample."""

    @abstractmethod
    def structure(self, inputs: Signals) -> Structure:
        """The model structure whose parameters it estimates."""

    def check_parameters(self) -> None:  # noqa: B027 (it is optional)
        """Refuse parameters that contradict each other."""

    def check(self, inputs: Signals) -> None:  # noqa: B027
        """Refuse inputs that do not fit."""

    @abstractmethod
    def state(self) -> dict[str, bool]:
        """The name of each state, and whether a reset restores it. A reset keeps the lags."""

    @abstractmethod
    def memory(self, inputs: Signals) -> FirstValues:
        """The first value of everything that its kernels name, other than ports."""

    @abstractmethod
    def kernels(self) -> list[Kernel]:
        """The kernels that give this sample's estimate."""

    def history_kernels(self) -> list[Kernel]:
        """The kernels that read u last of all, so that a controller may use this estimate."""
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptationLaw(ABC):
    """A rule that moves the estimate, given the rows of a regression."""

    outlier_threshold: float | None = None
    forgetting: float = 1.0  # the fixed factor: the least of several, and 1 if it finds its own

    has_factor: ClassVar[bool] = False  # the UD factor, which tells whether theta is determined
    tunes_itself: ClassVar[bool] = False  # with a bank of estimators, which has its own stderr

    @property
    def is_diffuse(self) -> bool:
        """Whether it starts as batch least squares does, with no prior."""
        return False

    @property
    def forgets(self) -> bool:
        """Whether it tracks change by forgetting, at a fixed factor or at one that it finds."""
        return self.forgetting < 1

    @property
    def usual_memory(self) -> float:
        """The samples by which a predictor tells that a rest is long."""
        return 1 / (1 - self.forgetting) if self.forgets else np.inf

    @property
    def tracking_memory(self) -> float:
        """About how many samples the estimate rests on. It is infinite if nothing is tracked."""
        return self.usual_memory

    @property
    def tracks_all(self) -> bool:
        """Whether it lets every parameter change."""
        return self.tracking_memory < np.inf

    def ordered(self, slots: Counts) -> Counts:
        """Put the parameters of one regression in the order in which the law needs them."""
        return slots

    def check(self, regressions: list[Regression]) -> None:  # noqa: B027
        """Refuse options that do not fit the number of parameters and outputs."""

    def state(self) -> dict[str, bool]:
        return {"regression": True} | ({"gate": True} if self.outlier_threshold else {})

    def memory(self, regressions: list[Regression], max_lag: int) -> FirstValues:
        outputs = [(r.first_output + k, r.n) for r in regressions for k in range(len(r.rows))]
        unused = np.zeros(len(outputs))  # stands in for the output ports that a block lacks
        memory: FirstValues = dict.fromkeys(["normalized_error", "valid", "rejected"], unused)
        if threshold := self.outlier_threshold:
            memory["gate"] = [new_gate(j, threshold, n, max_lag) for j, n in outputs]
        return memory | {"regression": regressions}

    def start(self) -> Kernel:
        return start_estimate

    def compare(self) -> list[Kernel]:
        return [compare, reject_outliers] if self.outlier_threshold else [compare]

    @abstractmethod
    def update(self) -> list[Kernel]:
        """The kernels that take this sample's rows."""

    def readouts(self) -> list[Kernel]:
        """The kernels behind the outputs `covariance` and `stderr`, if it has a covariance."""
        return []

    def effective_samples(self, samples: float) -> float:
        """How many equally weighted samples would make the standard errors as sure as they are."""
        return samples


@dataclass(frozen=True, eq=False)
class WiredPredictor(Recursion):
    """The predictor of y = phi' theta + e, with phi from the port `regressors`."""

    law: AdaptationLaw
    mask: Floats | None = None
    labels: tuple[str, ...] | None = None

    def structure(self, inputs: Signals) -> RegressionStructure:
        expect_vector(inputs, "y")
        H, y = (Channels(inputs[port].shape, inputs[port].labels) for port in ("regressors", "y"))
        return RegressionStructure(H, y, self.mask, self.labels)

    def regressions(self, structure: RegressionStructure) -> list[Regression]:
        if structure.is_shared:
            slots = self.law.ordered(np.arange(structure.width))
            return [new_regression(slots, outputs=structure.y.size)]
        return one_for_each_output([term.output for term in structure.terms], self.law)

    def check_parameters(self) -> None:
        mask = np.atleast_2d(1.0 if self.mask is None else self.mask)
        if not (np.isin(mask, [0, 1]).all() and mask.any(axis=1).all()):
            raise refuse("mask", "must hold only 1 and 0, with at least one 1 in each row.")

    def check(self, inputs: Signals) -> None:
        structure = self.structure(inputs)
        structure.check()
        check_labels(self.labels, structure.width)
        self.law.check(self.regressions(structure))

    def state(self) -> dict[str, bool]:
        return self.law.state()

    def memory(self, inputs: Signals) -> FirstValues:
        structure = self.structure(inputs)
        columns = np.array([term.column for term in structure.terms])
        regressions = self.regressions(structure)
        return self.law.memory(regressions, 0) | {
            "columns": [columns[r.slots] for r in regressions]
        }

    def kernels(self) -> list[Kernel]:
        law = self.law
        return [law.start(), predict, *law.compare(), *law.update(), publish, *law.readouts()]


def one_for_each_output(outputs: Any, law: AdaptationLaw) -> list[Regression]:
    """Make the regressions, given the output that each parameter belongs to."""
    outputs = np.asarray(outputs)
    slots = (law.ordered(np.flatnonzero(outputs == j)) for j in range(outputs.max() + 1))
    return [new_regression(own, j) for j, own in enumerate(slots)]


def channels(inputs: Signals, source: str) -> tuple[Channels, Channels]:
    """Describe the port `source`, which a time series lacks, and the port y."""
    expect_vector(inputs, *(port for port in (source, "y") if port in inputs))
    given = inputs.get(source, Signal((0,))), inputs["y"]
    return Channels(given[0].shape, given[0].labels), Channels(given[1].shape, given[1].labels)


def check_one_each(name: str, value: Floats | Signal | None, count: int, noun: str) -> None:
    if value is not None and value.shape not in [(), (count,)]:
        problem = f"has shape {value.shape}, but there are {counted(count, noun)}."
        raise refuse(name, f"{problem} Give one number for all, or one for each.")


def check_covariance(name: str, value: Any, count: int) -> None:
    if value is not None and value.shape != (count, count):
        check_one_each(name, value, count, "parameter")
