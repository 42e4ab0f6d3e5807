"""How wrong an estimate's response may be: which test suits it, and on which rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.linalg import least_squares
from blockident.analysis.models.model import Model
from blockident.analysis.models.state_space import StateSpaceModel
from blockident.analysis.records import Record
from blockident.analysis.validation.grades import GOOD, UNKNOWN, ResponseError
from blockident.analysis.validation.regressors import lag_model, moves
from blockident.analysis.validation.step_error import StepTest
from blockident.analysis.validation.value_error import SeriesTest, SimulationTest, ValueTest
from blockident.arrays import Floats
from blockident.structures.lags import bridged, complete_rows
from blockident.structures.state_space import StateSpaceStructure
from blockident.structures.structure import Structure

Test = StepTest | ValueTest | SeriesTest | SimulationTest

MIN_ROWS = 60  # of the latest ones
CHANGE_LEVEL = 1e-6  # short stretches of a slow signal often agree by chance
BETTER = 0.8  # times the error on more rows
TOGETHER = 0.1  # the share of an input's deviation that the others leave unexplained


class Adaptation(NamedTuple):
    """How an online estimator came by its last estimate."""

    memory: float  # the fewest of the latest rows that it may rest on
    forgets: bool
    could_tune: bool  # it offers forgetting="auto", and that is not set
    skips_start_up: bool  # an initial_covariance stands in for that
    is_settled: bool
    on_bounds: list[str]  # the parameters that a bound holds back


@dataclass(frozen=True, eq=False)
class Trial:
    """An estimate, and the rows to try it on."""

    structure: Structure
    theta: Floats
    u: Floats
    y: Floats
    inputs: list[str]
    fresh: bool = False  # the rows were held out from the estimate
    adaptation: Adaptation | None = None  # if the estimate is an online one
    past: Record | None = None  # the rows just before these, from which the simulation starts
    estimation: "Trial | None" = None  # on the rows that it came from, if these are fresh
    innovations: Floats | None = None  # of a Kalman filter, which is judged by those

    @property
    def _needs_excitation(self) -> bool:
        """Equations may do without it, and say for themselves what the data do not determine."""
        is_physical = self.innovations is not None or isinstance(self.structure, EquationStructure)
        return self.structure.dynamic and not is_physical

    def still_inputs(self) -> list[str]:
        """Name the plant's inputs that never move. A regressor may well be constant."""
        named = zip(self.inputs, self.u.T, strict=True) if self._needs_excitation else ()
        return [name for name, u in named if not moves(u)]

    def inputs_in_step(self) -> list[str]:
        """Name the plant's inputs that move only as the others do."""
        u = self.u[complete_rows(self.u)]
        if not (self._needs_excitation and len(u)):
            return []
        u, names = u - u.mean(axis=0), []
        for j, name in enumerate(self.inputs):
            others = np.delete(u, j, axis=1)
            if others.size and moves(own := u[:, j]):
                left = own - others @ least_squares(others, own)
                names += [name] * bool(left.std() < TOGETHER * own.std())
        return names

    @cached_property
    def errors(self) -> list[ResponseError]:
        """The error of each output's response."""
        with np.errstate(all="ignore"):
            return [self._error(output) for output in range(self.y.shape[1])]

    @cached_property
    @np.errstate(all="ignore")  # a wild estimate overflows, and then its error is unknown
    def test(self) -> Test | None:
        """The test that suits this model, unless its estimate has diverged."""
        if not np.isfinite(self.theta).all():
            return None
        structure, theta, u, y = self.structure, self.theta, self.u, self.y
        if self.innovations is not None:
            return SeriesTest(y, self.innovations, max(len(theta), 1) / y.shape[1], True)
        if isinstance(structure, EquationStructure):
            pieces = [piece.rows for piece in structure.pieces(u, y)]
            errors, is_cut = structure.errors(theta, u, y), bool(structure.piece_length)
            return SimulationTest(
                u, y, errors, pieces, len(theta), "pieces" if is_cut else "simulation"
            )
        if structure.dynamic and self.inputs:
            model, u = self._model(), bridged(u)
            rows = u, y
            if self.past:
                rows = bridged(np.vstack([self.past.u, u])), np.vstack([self.past.outputs, y])
            simulated = structure.simulate(theta, *rows)[-len(y) :]
            return StepTest(model, u, y, simulated, structure.linear, bool(self.past))
        if not structure.dynamic:
            unit_rows = np.eye(u.shape[1]), np.zeros((u.shape[1], y.shape[1]))
            lags = lag_model(structure.simulate(theta, *unit_rows), u, y, self.inputs)
            if lags is None:
                return ValueTest(u, y, structure.errors(theta, u, y))
            if lags.u.size:
                return StepTest(lags.model, lags.u, y, lags.simulated)
        return SeriesTest(y, structure.errors(theta, u, y), len(theta) / y.shape[1])

    def _model(self) -> Model | StateSpaceModel:
        if isinstance(self.structure, StateSpaceStructure) and self.y.shape[1] > 1:
            return StateSpaceModel(self.structure.equations(self.theta), (), None, (), ())
        return Model(**vars(self.structure.model(self.theta)))

    def _error(self, output: int) -> ResponseError:
        """Judge on all the rows, and then on later ones, in case the plant has changed."""
        if (test := self.test) is None:
            return UNKNOWN
        best = test.error(output)
        if self.fresh or self.innovations is not None:
            return best
        rows = int(np.flatnonzero(np.isfinite(self.y[:, output])).max(initial=0)) + 1
        memory = self.adaptation.memory if self.adaptation else math.inf
        for length in _window_lengths(rows, max(MIN_ROWS, test.shortest()), memory):
            later = test.error(output, rows - length)
            if length >= memory and _shows_less(test, output, best, later):
                best = later
            elif _shows_change(best, later):
                best = later._replace(changed=True)
        return best


def _window_lengths(rows: int, fewest: int, memory: float) -> list[int]:
    """List how many of the latest rows to judge on, the most first."""
    lengths = {rows // 3, rows // 9}
    if memory < rows:
        lengths = {math.ceil(memory), *(rows >> k for k in range(1, rows.bit_length()))}
    return sorted((length for length in lengths if length >= fewest), reverse=True)


def _shows_less(test: Test, output: int, earlier: ResponseError, later: ResponseError) -> bool:
    """Tell whether later rows show a smaller error, and not merely less of the response."""
    if not later.upper < BETTER * earlier.upper:
        return False
    if not isinstance(test, StepTest) or later.horizon >= earlier.horizon:
        return True
    if later.open_ended and later.measure != "closed loop":  # they hint at what they leave out
        return False
    return later.upper < BETTER * test.error(output, earlier.first, later.horizon).upper


def _shows_change(earlier: ResponseError, later: ResponseError) -> bool:
    """Tell whether later rows show a large error that is new, and is no curve at another level."""
    is_new = later.sure_misfit > max(GOOD, 2 * earlier.misfit) and earlier.curvature < GOOD
    return is_new and later.p_value < CHANGE_LEVEL
