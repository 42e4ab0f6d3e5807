"""How wrong an estimate's response may be: which test suits it, and on which rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blockident.analysis.models.model import Model
from blockident.analysis.records import interpolate_gaps
from blockident.analysis.validation.grades import GOOD, UNKNOWN, ResponseError
from blockident.analysis.validation.regressors import lag_model, moves
from blockident.analysis.validation.step_error import StepTest
from blockident.analysis.validation.value_error import SeriesTest, ValueTest
from blockident.arrays import Floats
from blockident.structures.lags import segments
from blockident.structures.structure import Structure

Test = StepTest | ValueTest | SeriesTest

SHORT_GAP = 5  # samples
MIN_ROWS = 60  # of the latest ones
CHANGE_LEVEL = 1e-6  # short stretches of a slow signal often agree by chance
BETTER = 0.8  # times the error on more rows


@dataclass(frozen=True, eq=False)
class Trial:
    """An estimate, and the rows to try it on."""

    structure: Structure
    theta: Floats
    u: Floats
    y: Floats
    inputs: list[str]
    fresh: bool = False  # the rows were held out from the estimate
    tracks: bool = False  # the estimate may belong to the latest rows alone
    recursive: bool = False  # it is that of an online estimator
    estimation: "Trial | None" = None  # on the rows that it came from, if these are fresh

    def still_inputs(self) -> list[str]:
        """Name the plant's inputs that never move. A regressor may well be constant."""
        named = zip(self.inputs, self.u.T, strict=True) if self.structure.dynamic else ()
        return [name for name, u in named if not moves(u)]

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
        if structure.dynamic and self.inputs:
            model, u = Model(**vars(structure.model(theta))), _bridged(u)
            return StepTest(model, u, y, structure.simulate(theta, u, y), structure.linear)
        if not structure.dynamic:
            unit_rows = np.eye(u.shape[1]), np.zeros((u.shape[1], y.shape[1]))
            lags = lag_model(structure.simulate(theta, *unit_rows), u, y, self.inputs)
            if lags is None:
                return ValueTest(u, y, structure.errors(theta, u, y))
            if lags.u.size:
                return StepTest(lags.model, lags.u, y, lags.simulated)
        return SeriesTest(y, structure.errors(theta, u, y), len(theta) / y.shape[1])

    def _error(self, output: int) -> ResponseError:
        """Judge on all the rows, and then on later ones, in case the plant has changed."""
        if (test := self.test) is None:
            return UNKNOWN
        best, rows = test.error(output), len(self.y)
        if self.fresh:
            return best
        fewest = max(MIN_ROWS, test.shortest())
        for share in 2 ** np.arange(1, 30) if self.tracks else [3, 9]:
            if rows // share < fewest:
                break
            later = test.error(output, int(rows - rows // share))
            if self.tracks and later.upper < BETTER * best.upper:
                best = later
            elif _shows_change(best, later):
                best = later._replace(changed=True)
        return best


def _shows_change(earlier: ResponseError, later: ResponseError) -> bool:
    """Tell whether later rows show a large error that is new, and is no curve at another level."""
    is_new = later.sure_misfit > max(GOOD, 2 * earlier.misfit) and earlier.curvature < GOOD
    return is_new and later.p_value < CHANGE_LEVEL


def _bridged(u: Floats) -> Floats:
    """Fill the inputs' short gaps. A simulation that began afresh at each would hide errors."""
    u = u.copy()
    for column in u.T:
        long_gaps = segments(np.isnan(column), SHORT_GAP)
        column[:] = interpolate_gaps(column)
        for gap in long_gaps:
            column[gap] = np.nan
    return u
