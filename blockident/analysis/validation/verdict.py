"""What the evidence about a model adds up to, in numbers and in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from blockident.analysis.estimates import Estimates
from blockident.analysis.residuals import CorrelationTest, nrmse_fit
from blockident.analysis.validation import advice
from blockident.analysis.validation.alternatives import tried_cure
from blockident.analysis.validation.bias import BIASED, Bias
from blockident.analysis.validation.grades import GOOD, Grade, ResponseError
from blockident.analysis.validation.response import Trial
from blockident.arrays import Floats
from blockident.data.time.sample_time import moment
from blockident.errors import listing
from blockident.structures.structure import NoiseAssumption

ONLINE_LEVEL = 0.01
FRESH_LEVEL = 0.001  # the estimate's own error shows in fresh residuals, even for a right model
EXACT = 1e-9  # of the output: residuals below this are rounding
LOST = 100.0  # percent
NOISIER = 2.0  # times the residuals of the estimation data


class ShownAsReport:
    """An object that is displayed as its report: as text, or as HTML in a notebook."""

    def __str__(self: Any) -> str:
        from blockident.views.report import as_text

        return as_text(self)

    __repr__ = __str__

    def _repr_html_(self: Any) -> str:
        from blockident.views.report import as_html

        return as_html(self)


@dataclass(frozen=True, eq=False, repr=False)
class OutputValidation:
    """The evidence for one output. `errors` and `residuals` are NaN outside the settled part."""

    name: str
    y: Floats
    errors: Floats
    simulated: Floats
    tracked: Floats  # simulated with the estimates as they were at each sample
    whiteness: CorrelationTest
    independence: CorrelationTest
    trial: Trial
    index: int  # among the outputs

    @property
    def response(self) -> ResponseError:
        return self.trial.errors[self.index]

    @property
    def error(self) -> float:
        """How wrong the response of this output may be, in percent."""
        return self.response.upper

    @property
    def residual_rms(self) -> float:
        return float(np.sqrt(np.nanmean(self.errors**2)))

    @property
    def residual_ratio(self) -> float:
        """The size of the residuals against the standard deviation of the output."""
        return 1 - self.prediction_fit / 100

    @property
    def prediction_fit(self) -> float:
        """The NRMSE fit of the predictions one step ahead, in percent."""
        return nrmse_fit(self.y, self.y - self.errors)

    @property
    def simulation_fit(self) -> float:
        """The NRMSE fit of the final model, run from the inputs alone, in percent."""
        return nrmse_fit(self.y, self.simulated)

    @property
    def simulation_rmse(self) -> float:
        misses = (self.y - self.simulated)[np.isfinite(self.y - self.simulated)]
        return float(np.sqrt(np.mean(misses**2))) if misses.size else np.nan

    @property
    def tracking_fit(self) -> float:
        """The NRMSE fit of a run with the estimates as they were at each sample, in percent."""
        return nrmse_fit(self.y, self.tracked)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(ShownAsReport):
    """The verdict on a model, and its evidence, as `validate` and `identify` give them.

    Read `grade`, `error` and `verdict` first, then `problems` and `notes`. The rest is evidence:
    the fits are NRMSE fits in percent, and `whiteness` and `independence` each have a `p_value`.
    With several outputs, all these are the worst of those in `outputs`. Printing it shows them.

    Example:
        >>> check = bi.identify("heater.csv", u="power", y="temperature", model="arx").validation
        >>> check.grade, check.passed, check.error < 10
        ('good', True, True)
        >>> check.simulation_fit > 80, check.whiteness.p_value > 0.01
        (True, True)
    """

    title: str
    trial: Trial
    outputs: list[OutputValidation]
    estimates: Estimates
    noise: NoiseAssumption
    inputs: list[str]
    time: Floats
    dt: float | None  # if it is None, the time is in samples
    first: int = 0  # the first sample of the simulation
    start: int = 0  # the first sample of the settled part, which the residuals are taken from
    fresh: bool = False  # the data were held out from the estimate
    online: bool = False  # the residuals are those of an estimator's own run
    determined: bool = True
    regulated: list[str] = field(default_factory=list)  # inputs that only follow the output
    held_from: float | None = None
    expected_rms: float | None = None  # of the residuals, from the data of an offline fit
    still: list[str] = field(default_factory=list)  # inputs that never move
    fixed: list[str] = field(default_factory=list)  # parameters whose bounds are equal
    bias_cause: Bias | None = None
    search: str | None = None  # the kinds of model that were searched, if any were
    remarks: list[str] = field(default_factory=list)
    # A physical model has words of its own for these.
    next_step: str | None = None  # if its error is large
    undetermined: str | None = None  # why some parameters are so
    overconfidence: str | None = None  # why its error bars are too narrow, so that it is not good

    @property
    def bias(self) -> str | None:
        """A warning, if the estimate itself is biased."""
        return self.bias_cause.warning if self.bias_cause else None

    @property
    def settled(self) -> bool:
        """Whether the estimate has settled, as an estimator's `valid` says. A fit always has."""
        return not self.trial.adaptation or self.trial.adaptation.is_settled

    @property
    def whiteness(self) -> CorrelationTest:
        return min((output.whiteness for output in self.outputs), key=lambda test: test.p_value)

    @property
    def independence(self) -> CorrelationTest:
        return min((output.independence for output in self.outputs), key=lambda test: test.p_value)

    @property
    def prediction_fit(self) -> float:
        return min(output.prediction_fit for output in self.outputs)

    @property
    def simulation_fit(self) -> float:
        return min(output.simulation_fit for output in self.outputs)

    @property
    def tracking_fit(self) -> float:
        return min(output.tracking_fit for output in self.outputs)

    @property
    def _worst(self) -> OutputValidation:
        return max(self.outputs, key=lambda o: (o.response.grade == "poor", o.error))

    @property
    def grade(self) -> Grade:
        """One of "good", "fair", "poor", "inconclusive" and "not identified"."""
        unknown = not (self.fresh or math.isfinite(self._worst.error))
        if self.regulated or not self.determined or unknown:
            return "not identified"
        grade = self._worst.response.grade
        if grade == "inconclusive" and (self.trial.estimation or self.trial).inputs_in_step():
            return "not identified"
        if self._is_lost:
            return "not identified"
        return "fair" if grade == "good" and (self.overconfidence or not self.settled) else grade

    @property
    def _is_lost(self) -> bool:
        """Whether every kind was tried, and even the best may be off by over its own size."""
        if self.search not in advice.AUTOMATIC or min(o.error for o in self.outputs) <= LOST:
            return False
        return all(
            (o.trial.estimation or o.trial).errors[o.index].upper > LOST for o in self.outputs
        )

    @property
    def error(self) -> float:
        """How wrong the model's response may be, in percent. It is infinite if nothing is known."""
        return math.inf if self.grade == "not identified" else self._worst.error

    @property
    def passed(self) -> bool:
        """Whether the grade is good or fair."""
        return self.grade in ("good", "fair")

    @property
    def level(self) -> float:
        """The p-value below which a test on the residuals is worth a note."""
        return (FRESH_LEVEL if self.fresh else ONLINE_LEVEL) / len(self.outputs)

    @property
    def verdict(self) -> str:
        """The grade, how wrong the response may be, and the next step."""
        text = self._size(self._worst) if self.passed else self.problems[0]
        if self.grade == "fair":
            better = f", or improve it. {self._cure}" if self._cure else "."
            text += f" Use it with margins{better}"
        return f"{self.grade.capitalize()}: {text}"

    @property
    def problems(self) -> list[str]:
        """The reasons why the model does not pass, the gravest first, each with a next step."""
        if self.grade == "not identified":
            problems = [advice.REGULATED.format(listing(self.regulated))] * bool(self.regulated)
            if in_step := (self.trial.estimation or self.trial).inputs_in_step():
                problems.append(advice.IN_STEP.format(listing(in_step)))
            elif not self.determined:
                cure = self._cure or advice.MORE_EXCITATION
                problems.append(self.undetermined or f"{advice.UNDETERMINED} {cure}")
            return problems or [advice.LOST if self._is_lost else advice.NO_RESPONSE]
        if not self.passed and self.still and self.still == self.inputs:
            cure = advice.OTHER_SPLIT if self.trial.past else advice.MOVING_ROWS
            return [f"{advice.STANDING_STILL} {cure}"]
        others = [o for o in self.outputs if o is not self._worst]
        failed = [o for o in [self._worst, *others] if o.response.grade not in ("good", "fair")]
        return [f"{self._size(output)} {self._next_step(output)}" for output in failed]

    def _size(self, output: OutputValidation) -> str:
        size = advice.size_in_words(output.response)
        size = f"For {output.name}, {size}" if self.outputs[1:] else size[0].upper() + size[1:]
        return size if self.settled or output is not self._worst else f"{size} {advice.NOT_SETTLED}"

    @cached_property
    def _cure(self) -> str | None:
        """The next step, if the cause is known. It may take some fits to find that out."""
        if self.next_step:
            return None if self.grade == "good" else self.overconfidence or self.next_step
        merely_unsure = self.grade == "fair" and self._worst.response.lower < GOOD / 2
        if (merely_unsure and self.settled) or self.grade == "good" or self.regulated:
            return None
        # A wrong structure can leave parameters undetermined too, and then the data show its error.
        if self.grade == "not identified" and self._worst.response.grade != "poor":
            return None
        plain = advice.plain_cause(self._worst.trial, self._worst.index, self.search)
        if self.search or self.outputs[1:]:  # which has tried the other models, or has too many
            return plain or (None if self.search else self._sensor_advice)
        return plain or tried_cure(self.trial) or self._sensor_advice

    @property
    def _sensor_advice(self) -> str | None:
        return Bias.SENSOR.value if self.bias_cause is Bias.SENSOR else None

    def _next_step(self, output: OutputValidation) -> str:
        trial, index = output.trial, output.index
        is_worst = output is self._worst or self.next_step
        known = self._cure if is_worst else advice.plain_cause(trial, index, self.search)
        own = trial.estimation.errors[index] if trial.estimation else None
        return known or advice.last_resort(output.response, own, self.search)

    @property
    def notes(self) -> list[str]:
        """The remarks that are worth knowing, though they do not decide the grade."""
        is_advised = self._worst.response.changed or self._cure or self.search
        notes = [BIASED if is_advised else self.bias] if self.bias else []
        notes += [remark for remark in self.remarks if remark != self.undetermined]
        if first := self._worst.response.first:
            since = moment(self.time[self.first + first], self.dt)
            notes.append(f"The grade is that of the last estimate on the rows from {since} on.")
        if self.held_from is not None:
            since = moment(self.held_from, self.dt)
            notes.append(f"Excitation was lost from {since}, and the estimate was held.")
        if self.still and self.still != self.inputs:
            notes.append(f"These rows do not test the response to {listing(self.still)}.")
        for output in self.outputs:
            prefix = f"{output.name}: " if len(self.outputs) > 1 else ""
            notes += [prefix + note for note in self._notes_on(output)]
        names = [n for n in self.estimates.insignificant() if not n.startswith("intercept")]
        if (
            names
            and self.passed
            and self.settled
            and not (self.bias or self.search or self.next_step)
        ):
            verb = "is" if len(names) == 1 else "are"
            notes.append(f"{listing(names)} {verb} not distinguishable from zero. Fewer may do.")
        return notes

    def _notes_on(self, output: OutputValidation) -> Iterator[str]:
        lost = np.fmax(output.simulation_fit, output.tracking_fit) < 0
        if lost and self.still != self.inputs and output.response.measure == "step":
            yield "Run from the inputs alone, the model is worse than the output's mean."
        if self.expected_rms is not None and self.noise.white:
            usual = max(self.expected_rms, EXACT * np.nanmax(abs(output.y)))
            if (ratio := output.residual_rms / usual) > NOISIER:
                yield f"The residuals are {ratio:.1f} times as large as on the estimation data."
        if self.noise.white and output.whiteness.p_value < self.level and not self.bias:
            is_explained = self._cure or self.search or output.response.first or not self.passed
            yield "The residuals are coloured." + ("" if is_explained else f" {self.noise.advice}")
        if (test := output.independence).p_value < self.level:
            jointly = "" if test.stands_out else ", taken together, though no one lag stands out"
            yield f"Past inputs predict some of the residuals{jointly}."
