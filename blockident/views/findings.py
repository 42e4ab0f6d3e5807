"""What a report says of one model, in sentences and tables."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from blockident.analysis.fitting.fit import Fit, kind_in_words
from blockident.analysis.identify import Identification
from blockident.analysis.models.modes import InputResponse, responses
from blockident.analysis.models.online import model, structures_in
from blockident.analysis.validation.validate import validate
from blockident.analysis.validation.verdict import Validation
from blockident.data.time.sample_time import frequency_unit, moment, time_unit
from blockident.engine.result import Result
from blockident.errors import InputError, refuse, shown

OF_FREE_RUN = SIMULATION_FIT, TRACKING_FIT, SIMULATION_RMSE = (
    "Simulation fit, %",
    "The same with the running estimates, %",
    "Simulation error, RMS",
)
MAX_PATHS = 24  # that get a sentence each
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
        return repr(self.fit or self.model) if self.model else ""

    @property
    def judged_on(self) -> str:
        v = self.validation
        own = "the estimator's own run" if v.online else "the data that it was fitted to"
        part = "held-out or fresh data" if v.fresh else own
        since, settled = (moment(v.time[sample], v.dt) for sample in (v.first, v.start))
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
        if not fit:
            named = zip(
                self.validation.inputs, responses(self.model) if self.model else [], strict=False
            )
            return [(f"From {u}: {_described(own, dt)}", "") for u, own in named]
        if len(paths := fit.responses()) > MAX_PATHS:
            return []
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
    def gains(self) -> Table:
        """The gains, where there are too many for a sentence each."""
        if not self.fit or len(paths := self.fit.responses()) <= MAX_PATHS:
            return []
        inputs, outputs = self.fit.record.input_names, self.fit.record.output_names
        rows = ([u, *(f"{paths[y, u].gain:.3g}" for y in outputs)] for u in inputs)
        return [["gain from", *outputs], *rows]

    @property
    def tunings(self) -> list[str]:
        """The SIMC settings for a process model of one loop that passed."""
        fit, sentences = self.fit, []
        if not (fit and self.validation.passed and len(fit.responses()) == 1):
            return []
        unit = time_unit(fit.dt)
        for derivative in False, True:
            with suppress(InputError):  # it is no process model, or none that the rules are for
                gain, Ti, Td, time = fit.tuning(derivative=derivative)
                if Td or not derivative:
                    sentences.append(
                        f"{'PID' if Td else 'PI'} by the SIMC rules, for a closed-loop time constant of "
                        f"{time:.3g} {unit}: gain {gain:.3g}, integral time {Ti:.3g} {unit}"
                        + f", derivative time {Td:.3g} {unit}" * derivative
                        + "."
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
            f"{len(frame)} candidates were fitted to the estimation rows, and {validated.sum()} of them "
            "cross-validated there. The choice (*) also weighs their size."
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
            "One-step prediction fit, %": [o.prediction_fit for o in outputs],
            SIMULATION_RMSE: [o.simulation_rmse for o in outputs],
            "Residual, RMS": [o.residual_rms for o in outputs],
            "Residual over the output's deviation": [o.residual_ratio for o in outputs],
            "Whiteness, p-value": [o.whiteness.p_value for o in outputs],
            "Independence of the inputs, p-value": [o.independence.p_value for o in outputs],
        }
        if any(o.response.measure == "unstable" for o in outputs):  # its free run only diverges
            measures = {name: row for name, row in measures.items() if name not in OF_FREE_RUN}
        known = {name: values for name, values in measures.items() if np.isfinite(values).any()}
        rows = ([name, *(f"{value:.3g}" for value in values)] for name, values in known.items())
        return [["", *(o.name for o in outputs)], *rows]


def _number(value: float, digits: int) -> str:
    """Round to so many digits, with no exponent for what an engineer would write out."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:.0f}" if 10**digits <= abs(rounded) < 1e7 else f"{rounded:.{digits}g}"


def _described(response: InputResponse, dt: float | None) -> str:
    gain, dead_time, time_constants, oscillations, integrators, zero = response
    unit, hertz = time_unit(dt), frequency_unit(dt)
    parts = ["unstable" if np.isnan(gain) else f"gain {gain:.4g}"]
    if integrators and not np.isnan(gain):
        per = ("sample" if dt is None else "s") + "²" * (integrators == 2)
        parts = [
            f"{'a double' if integrators > 1 else 'an'} integrator of gain {gain:.4g} per {per}"
        ]
    parts.append(f"dead time {_number(dead_time, 3)} {unit}")
    if time_constants:
        noun = "time constants" if time_constants[1:] else "time constant"
        parts.append(
            f"{noun} {', '.join(_number(T, 3) for T in time_constants[:MAX_MODES])} {unit}"
        )
    parts += [
        f"a mode at {f:.3g} {hertz}, damping {zeta:.2g}" for f, zeta in oscillations[:MAX_MODES]
    ]
    if zero is not None:
        parts.append(
            f"{'a lead' if zero > 0 else 'an inverse response'} of {_number(abs(zero), 3)} {unit}"
        )
    return "; ".join(parts) + "."


def _intervals_in_words(intervals: dict[str, Any], dt: float | None) -> str:
    """Give those of the gain, the dead time, and the slowest lag and mode."""
    unit, parts = f" {time_unit(dt)}", []
    slowest = "slowest " * ("time_constant2" in intervals)
    for label, title, suffix in [
        ("gain", "gain", ""),
        ("dead_time", "dead time", unit),
        ("time_constant1", f"{slowest}time constant", unit),
        ("frequency1", "mode", f" {frequency_unit(dt)}"),
        ("damping1", "damping", ""),
    ]:
        low, high = intervals.get(label, (0, 0))
        if 0 < high - low < math.inf:
            digits = int(np.clip(2 + math.log10(max(abs(low), abs(high)) / (high - low)), 2, 6))
            low = low if label == "gain" else max(low, 0.0)
            parts.append(f"{title} {_number(low, digits)} to {_number(high, digits)}{suffix}")
    return f"95% intervals: {'; '.join(parts)}." if parts else ""


def findings_of(subject: Subject) -> tuple[list[Finding], list[str]]:
    """Return the findings on each model, and the reason for each estimator that was skipped."""
    if isinstance(subject, Identification):
        fit = subject.fit
        return [Finding(subject.validation, fit.model, fit, subject.name, subject.reading)], []
    if isinstance(subject, Fit):
        return [Finding(validate(subject), subject.model, subject)], []
    if isinstance(subject, Validation):
        return [Finding(subject)], []
    if not isinstance(subject, Result):
        wanted = "what identify, validate, fit or simulate gives"
        raise refuse("", f"expected {wanted}; got {shown(subject)}.")
    findings, skipped = [], []
    for name, structure in structures_in(subject).items():
        try:
            found = model(subject, name) if structure.dynamic and structure.linear else None
            findings.append(Finding(validate(subject, name), found))
        except InputError as error:
            skipped.append(f"{name} is not judged: {error.faults[0].problem}")
    return findings, skipped
