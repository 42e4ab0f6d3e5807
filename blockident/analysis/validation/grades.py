"""How wrong a model's response may be, and the grade that follows from that."""

import math
from typing import Literal, NamedTuple

Grade = Literal["good", "fair", "poor", "inconclusive", "not identified"]
# The step response until it settles, its first samples alone (for three reasons), the values of a
# regression, the one-step predictions of a time series or filter, or a simulation of equations,
# whole or in pieces.
Measure = Literal[
    "step", "unstable", "integrating", "closed loop", "values", "series", "simulation", "pieces"
]

GOOD, FAIR = 10.0, 20.0  # percent
LEVEL = 1e-3


class ResponseError(NamedTuple):
    """The error in one output's response, in percent of the model's own response."""

    misfit: float  # the size of the error that the data show
    deviation: float  # the standard deviation of that estimate
    curvature: float = 0.0  # the part that is surely a static nonlinearity
    p_value: float = 0.0  # of the hypothesis that there is no misfit
    horizon: int = 1  # the samples of the response that were compared
    measure: Measure = "step"
    first: int = 0  # of the rows that it was judged on
    open_ended: bool = False  # there is reason to doubt what follows the horizon, so it is not good
    changed: bool = False  # the latest rows show an error that the earlier ones do not
    is_masked: bool = False  # the model's initial state stands in for its only response

    @property
    def significant(self) -> bool:
        """Whether there is surely a misfit. Where the data show little, its deviation misleads."""
        return self.p_value < LEVEL

    @property
    def upper(self) -> float:
        """How large the error may be."""
        bound = math.hypot(self.misfit, 1.5 * self.deviation, self.curvature)
        return max(bound, GOOD) if self.open_ended else bound

    @property
    def lower(self) -> float:
        """How large the error surely is."""
        return math.hypot(
            self.significant * max(0.0, self.misfit - 2 * self.deviation), self.curvature
        )

    @property
    def sure_misfit(self) -> float:
        """The misfit less all that chance could give, even to the worst of several."""
        return self.significant * max(0.0, self.misfit - 3 * self.deviation)

    @property
    def grade(self) -> Grade:
        if self.upper < FAIR:
            return "good" if self.upper < GOOD else "fair"
        # A record that did not begin at rest would explain a masked error as well.
        return "poor" if self.lower > GOOD and not self.is_masked else "inconclusive"


UNKNOWN = ResponseError(0.0, math.inf)
