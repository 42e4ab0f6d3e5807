"""What a report says of one model, in sentences and tables."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.names import kind_in_words
from blockident.analysis.identification import Identification
from blockident.analysis.models.modes import InputResponse, responses
from blockident.analysis.models.online import model, structures_in
from blockident.analysis.validation.validate import validate
from blockident.analysis.validation.verdict import Validation
from blockident.blocks.contract.block import Block
from blockident.blocks.physical.state_filter import estimators_among
from blockident.data.time.sample_time import frequency_unit, moment, tick_length, time_unit
from blockident.engine.result import Result
from blockident.errors import InputError, refuse, shown

OF_FREE_RUN = SIMULATION_FIT, TRACKING_FIT, SIMULATION_RMSE = (
    "Simulation fit, %",
    "The same with the running estimates, %",
    "Simulation error, RMS",
)
PREDICTION_FIT = "One-step prediction fit, %"
MAX_PATHS = 24  # that get a sentence each
MAX_COLUMNS = 5  # of gains that have room for an interval
LONG_UNITS = [("h", 3600.0), ("min", 60.0)]
MAX_MODES = 3  # of each sort, in a sentence

Subject = Identification | Validation | Fit | Result
Table = list[list[str]]


class Finding(NamedTuple):
    """A verdict, with whatever else is known of its model."""

    validation: Validation
    model: Any = None
    fit: Fit | None = None
    name: str = ""  # of the log
    reading: tuple[str, ...] = ()  # how the log was read

    @property
    def description(self) -> str:
        """The model's coefficients."""
        return repr(self.fit or self.model) if self.fit or self.model else ""

    @property
    def judged_on(self) -> str:
        v = self.validation
        own = "the estimator's own run" if v.online else "the data that it was fitted to"
        part = "held-out or fresh data" if v.fresh else own
        since, settled = (_moment(v.time[sample], v.dt) for sample in (v.first, v.start))
        later = f" The residuals are from {settled} on." * (v.start > v.first)
        return f"Judged on {part}: {len(v.time) - v.first:,} samples from {since} on.{later}"

    @property
    def estimates(self) -> Table:
        estimates = self.validation.estimates
        labels, values, stderr, _ = estimates
        rows = [[label, f"{value:.6g}"] for label, value in zip(labels, values, strict=True)]
        if stderr is None:
            return [["parameter", "estimate"], *rows]
        for row, error, (low, high) in zip(rows, stderr, estimates.intervals(), strict=True):
            known = np.isfinite(error)
            interval = "biased" if self.validation.bias else f"{low:.4g} to {high:.4g}"
            lacking = "fixed" if row[0] in self.validation.fixed else "unknown"
            row += [f"{error:.3g}", interval] if known else [lacking, ""]
        return [["parameter", "estimate", "standard error", "95% interval"], *rows]

    @property
    def in_words(self) -> list[tuple[str, str]]:
        """For each input and output, a sentence on the response, and one on its intervals."""
        fit, dt = self.fit, self.validation.dt
        if not (fit and self.model):
            named = zip(
                self.validation.inputs, responses(self.model) if self.model else [], strict=False
            )
            return [(f"From {u}: {_described(own, dt)}", "") for u, own in named]
        paths = fit.responses()
        if self._has_gain_table:
            poles = f"The outputs share these modes: {_shared_modes(paths.values(), dt)}"
            return [] if fit.by_output[1:] or not fit.record.output_names[1:] else [(poles, "")]
        physical, sentences = fit.characteristics, []
        intervals = dict(zip(physical.labels, physical.intervals(), strict=True))
        near = "" if fit.structure.linear else ", near the operating point"
        for (y, u), response in paths.items():
            own = {label: intervals[label + fit.suffix(y, u)] for label in response.named()}
            to = f" to {y}" * bool(fit.record.output_names[1:])
            spread = "" if self.validation.bias else _intervals_in_words(own, dt)
            sentences.append((f"From {u}{to}{near}: {_described(response, dt)}", spread))
        return sentences

    @property
    def _has_gain_table(self) -> bool:
        """Whether sentences for each input and output would be too many, or repeat the modes."""
        if not (self.fit and self.model):
            return False
        inputs, outputs = len(self.fit.record.input_names), len(self.fit.record.output_names)
        return inputs * outputs > MAX_PATHS or outputs > len(self.fit.by_output)

    @property
    def gains(self) -> Table:
        """The gains with their 95% intervals, where those have no sentences."""
        if not (self._has_gain_table and (fit := self.fit)):
            return []
        physical, outputs = fit.characteristics, fit.record.output_names
        widths = physical.intervals()[:, 1] - physical.values
        cells = {
            label: f"{gain:.3g}" + f" ± {width:.2g}" * (len(outputs) <= MAX_COLUMNS)
            for label, gain, width in zip(physical.labels, physical.values, widths, strict=True)
        }
        rows = (
            [u, *(cells["gain" + fit.suffix(y, u)] for y in outputs)]
            for u in fit.record.input_names
        )
        return [["gain from", *(f"to {y}" for y in outputs)], *rows]

    @property
    def tunings(self) -> list[str]:
        """The SIMC settings for a process model of one loop that passed."""
        fit, sentences = self.fit, []
        if not (fit and self.model and self.validation.passed and len(fit.responses()) == 1):
            return []
        for derivative in False, True:
            with suppress(InputError):  # it is no process model, or none that the rules are for
                gain, Ti, Td, time = fit.tuning(derivative=derivative)
                if Td or not derivative:
                    aim = f"a closed-loop time constant of {_times(fit.dt, time)}"
                    settings = f"gain {gain:.3g}, integral time {_times(fit.dt, Ti)}"
                    settings += f", derivative time {_times(fit.dt, Td)}" * derivative
                    sentences.append(
                        f"PI{'D' * derivative} by the SIMC rules, for {aim}: {settings}."
                    )
        return sentences

    def candidates(self, most: int) -> tuple[Table, str]:
        """Return the first of the candidates that were validated, and a sentence on them all."""
        frame = self.fit.details.get("candidates") if self.fit else None
        if frame is None or not (validated := frame.cross_validated_fit.notna()).any():
            return [], ""
        each = "output" in frame
        first = frame[validated].groupby("output" if each else lambda _: 0, sort=False).head(most)
        rows = [
            [
                "* " * own.chosen + (f"{own.output}: " if each else "") + kind_in_words(own.model),
                own.orders if len(own.orders) < 40 else f"{own.orders[:37]}...",
                own.method,
                f"{own.parameters:.0f}",
                *(f"{max(fit, -999):.1f}" for fit in (own.fit, own.cross_validated_fit)),
            ]
            for own in first.itertuples()
        ]
        header = ["model", "orders", "fitted by", "size", "fit, %", "cross-validated, %"]
        sentence = (
            f"{len(frame)} candidates were fitted to the estimation rows, and {validated.sum()} "
            "of them cross-validated there. The choice (*) also weighs their size."
        )
        return [header, *rows], sentence

    @property
    def figures(self) -> Table:
        outputs = self.validation.outputs
        graded = self.validation.grade != "not identified"
        measures = {
            "Error of the response, %": [o.error if graded else np.nan for o in outputs],
            SIMULATION_FIT: [o.simulation_fit for o in outputs],
            TRACKING_FIT: [o.tracking_fit for o in outputs],
            PREDICTION_FIT: [o.prediction_fit for o in outputs],
            SIMULATION_RMSE: [o.simulation_rmse for o in outputs],
            "Residual, RMS": [o.residual_rms for o in outputs],
            "Residual over the output's deviation": [o.residual_ratio for o in outputs],
            "Whiteness, p-value": [o.whiteness.p_value for o in outputs],
            "Independence of the inputs, p-value": [o.independence.p_value for o in outputs],
        }
        if outputs[0].response.measure in ("simulation", "pieces"):  # it predicts by simulating
            del measures[PREDICTION_FIT]
        if any(o.response.measure == "unstable" for o in outputs):  # its free run only diverges
            measures = {name: row for name, row in measures.items() if name not in OF_FREE_RUN}
        known = {name: values for name, values in measures.items() if np.isfinite(values).any()}
        rows = ([name, *(f"{value:.3g}" for value in values)] for name, values in known.items())
        return [["", *(o.name for o in outputs)], *rows]


def _number(value: float, digits: int) -> str:
    """Round to so many digits, with no exponent for what an engineer would write out."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:.0f}" if 10**digits <= abs(rounded) < 1e7 else f"{rounded:.{digits}g}"


def _times(dt: float | None, *times: float, digits: int = 3, joint: str = ", ") -> str:
    """Write some times in the unit that suits the sample time."""
    unit, length = next((own for own in LONG_UNITS if (dt or 0) >= own[1]), (time_unit(dt), 1.0))
    return f"{joint.join(_number(time / length, digits) for time in times)} {unit}"


def _moment(time: float, dt: float | None) -> str:
    return moment(time, dt) if dt is None else _times(dt, time, digits=6)


def _modes(
    lags: list[float], oscillations: list[tuple[float, float]], dt: float | None
) -> list[str]:
    noun = "time constant" + "s" * bool(lags[1:])
    parts = [f"{noun} {_times(dt, *lags[:MAX_MODES])}"] * bool(lags)
    hertz = frequency_unit(dt)
    return parts + [
        f"a mode at {f:.3g} {hertz}, damping {z:.2g}" for f, z in oscillations[:MAX_MODES]
    ]


def _shared_modes(responses: Collection[InputResponse], dt: float | None) -> str:
    lags = sorted({T for own in responses for T in own.time_constants}, reverse=True)
    oscillations = sorted({pair for own in responses for pair in own.oscillations})
    return "; ".join(_modes(lags, oscillations, dt) or ["none that lasts over a sample"]) + "."


def _described(response: InputResponse, dt: float | None) -> str:
    gain, dead_time, time_constants, oscillations, integrators, zero = response
    parts = ["unstable" if np.isnan(gain) else f"gain {gain:.4g}"]
    if integrators and not np.isnan(gain):
        per = ("sample" if dt is None else "s") + "²" * (integrators == 2)
        parts = [
            f"{'a double' if integrators > 1 else 'an'} integrator of gain {gain:.4g} per {per}"
        ]
    tick = tick_length(dt)
    parts.append(f"dead time {_times(dt, round(dead_time / tick, 2) * tick)}")
    parts += _modes(time_constants, oscillations, dt)
    if zero is not None:
        parts.append(
            f"{'a lead' if zero > 0 else 'an inverse response'} of {_times(dt, abs(zero))}"
        )
    return "; ".join(parts) + "."


def _intervals_in_words(intervals: dict[str, Any], dt: float | None) -> str:
    """Give those of the gain, the dead time, and the slowest lag and mode."""
    slowest, parts = "slowest " * ("time_constant2" in intervals), []
    titles = {"gain": "gain", "dead_time": "dead time", "time_constant1": f"{slowest}time constant"}
    for label, title in (titles | {"frequency1": "mode", "damping1": "damping"}).items():
        low, high = intervals.get(label, (0, 0))
        if 0 < high - low < math.inf:
            digits = int(np.clip(2 + math.log10(max(abs(low), abs(high)) / (high - low)), 2, 6))
            low = low if label == "gain" else max(low, 0.0)
            if "time" in label:
                parts.append(f"{title} {_times(dt, low, high, digits=digits, joint=' to ')}")
            else:
                unit = f" {frequency_unit(dt)}" * (title == "mode")
                parts.append(f"{title} {_number(low, digits)} to {_number(high, digits)}{unit}")
    return f"95% intervals: {'; '.join(parts)}." if parts else ""


def _linear_model(fit: Fit) -> Any:
    """Equations speak for themselves, and their mean state need be no operating point."""
    return None if isinstance(fit.structure, EquationStructure) else fit.model


def findings_of(subject: Subject) -> tuple[list[Finding], list[str]]:
    """Return the findings on each model, and the reason for each estimator that was skipped."""
    if isinstance(subject, Identification):
        fit = subject.fit
        return [
            Finding(subject.validation, _linear_model(fit), fit, subject.name, subject.reading)
        ], []
    if isinstance(subject, Fit):
        return [Finding(validate(subject), _linear_model(subject), subject)], []
    if isinstance(subject, Validation):
        return [Finding(subject)], []
    if not isinstance(subject, Result):
        wanted = "what identify, validate, fit or simulate gives"
        raise refuse("", f"expected {wanted}; got {shown(subject)}.")
    findings, skipped = [], []
    linear = [name for name, own in structures_in(subject).items() if own.dynamic and own.linear]
    for name in estimators_among(subject.blocks(Block)):
        try:
            found = model(subject, name) if name in linear else None
            findings.append(Finding(validate(subject, name), found))
        except InputError as error:
            skipped.append(f"{name} is not judged: {error.faults[0].problem}")
    return findings, skipped
