"""A verdict and its evidence, as text and as one self-contained page."""

import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.identify import Identification
from blockident.analysis.models.model import Model
from blockident.analysis.models.modes import InputResponse, responses
from blockident.analysis.models.online import model, structures_in
from blockident.analysis.validation.validate import validate
from blockident.analysis.validation.verdict import Validation
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.sinks import Scope
from blockident.data.files import PathLike
from blockident.data.time.sample_time import frequency_unit, moment, time_unit
from blockident.data.writing import PAGES, Destination
from blockident.engine.result import Result
from blockident.errors import InputError, printable, refuse, shown
from blockident.studies.study import Study
from blockident.views import studies
from blockident.views.pages import address_of, image_of, render
from blockident.views.summary import summary, table

OF_FREE_RUN = SIMULATION_FIT, TRACKING_FIT, SIMULATION_RMSE = (
    "Simulation fit, %",
    "The same with the running estimates, %",
    "Simulation error, RMS",
)

Subject = Identification | Validation | Fit | Result


class Finding(NamedTuple):
    """What a report says of one model."""

    validation: Validation
    model: Model | None = None
    description: str = ""
    linear: bool = True
    reading: tuple[str, ...] = ()  # how the log was read

    @property
    def judged_on(self) -> str:
        v = self.validation
        own = "the estimator's own run" if v.online else "the data that it was fitted to"
        part = "held-out or fresh data" if v.fresh else own
        since, settled = (moment(v.time[sample], v.dt) for sample in (v.first, v.start))
        later = f" The residuals are from {settled} on." * (v.start > v.first)
        return f"Judged on {part}: {len(v.time) - v.first:,} samples from {since} on.{later}"

    @property
    def estimates(self) -> list[list[str]]:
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
    def in_words(self) -> list[str]:
        """A sentence on the gain, dead time and modes from each input of a linear model."""
        found = responses(self.model) if self.model and self.linear else []
        return [
            f"From {u}: {_described(r, self.validation.dt)}"
            for u, r in zip(self.validation.inputs, found, strict=False)
        ]

    @property
    def figures(self) -> list[list[str]]:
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


def _described(response: InputResponse, dt: float | None) -> str:
    gain, dead_time, time_constants, oscillations = response
    unit, hertz = time_unit(dt), frequency_unit(dt)
    parts = ["unstable" if np.isnan(gain) else f"gain {gain:.4g}"]
    parts.append(f"dead time {dead_time:.4g} {unit}")
    if time_constants:
        noun = "time constants" if time_constants[1:] else "time constant"
        parts.append(f"{noun} {', '.join(f'{tau:.3g}' for tau in time_constants)} {unit}")
    parts += [f"a mode at {f:.3g} {hertz}, damping {zeta:.2g}" for f, zeta in oscillations]
    return "; ".join(parts) + "."


def _findings(subject: Subject) -> tuple[list[Finding], list[str]]:
    """Return the findings on each model, and the reason for each estimator that was skipped."""
    if isinstance(subject, Identification):
        fit = subject.fit
        linear = fit.structure.linear
        return [Finding(subject.validation, fit.model, repr(fit), linear, subject.reading)], []
    if isinstance(subject, Fit):
        linear = subject.structure.linear
        return [Finding(validate(subject), subject.model, repr(subject), linear)], []
    if isinstance(subject, Validation):
        return [Finding(subject)], []
    if not isinstance(subject, Result):
        wanted = "what identify, validate, fit or simulate gives"
        raise refuse("", f"expected {wanted}; got {shown(subject)}.")
    findings, skipped = [], []
    for name, structure in structures_in(subject).items():
        try:
            found = model(subject, name) if structure.dynamic and structure.linear else None
            findings.append(Finding(validate(subject, name), found, repr(found) if found else ""))
        except InputError as error:
            skipped.append(f"{name} is not judged: {error.faults[0].problem}")
    return findings, skipped


def as_text(subject: Identification | Validation) -> str:
    [finding], _ = _findings(subject)
    v = finding.validation
    advice = [
        textwrap.fill(line, 98, initial_indent="- ", subsequent_indent="  ")
        for line in v.problems[1:] + v.notes
    ]
    parts = [
        [v.title],
        [textwrap.fill(v.verdict, 98), *advice],
        [textwrap.fill(line, 98, subsequent_indent="  ") for line in finding.reading],
        [textwrap.fill(line, 98, subsequent_indent="  ") for line in finding.in_words],
        [textwrap.indent(finding.description, "  ")] if finding.description else [],
        table(finding.estimates),
        [textwrap.fill(finding.judged_on, 98), *table(finding.figures)],
    ]
    return printable("\n\n".join("\n".join(part) for part in parts if part))


def _pictures(finding: Finding) -> Iterator[tuple[str, str]]:
    from blockident.views.evidence import plot_responses, plot_validation

    v = finding.validation
    yield "Measured against simulated, and the residual tests", image_of(plot_validation(v))
    if finding.model:
        outputs = [output.name for output in v.outputs]
        figure = plot_responses(finding.model, v.inputs, outputs)
        yield "Step and frequency response", image_of(figure)


def as_html(subject: Subject, whole_page: bool = False) -> str:
    from blockident.views.drawing import as_png
    from blockident.views.scopes import plot

    findings, skipped = _findings(subject)
    run = subject.result if isinstance(subject, Identification) else subject
    context: dict[str, Any] = {"skipped": skipped, "scopes": None, "summary": ""}
    if isinstance(run, Result):
        estimated = any(f"{name}.parameters" in run for name in run.blocks(Estimator))
        if (estimated or run.blocks(Scope)) and len(run.time):
            context["scopes"] = image_of(plot(run))
        context["summary"] = "" if findings else summary(run)
    if isinstance(subject, Result) and subject.diagram and len(subject.diagram.blocks) > 1:
        png = as_png(subject.diagram, dpi=160)
        context["diagram"] = address_of(png) if png else None
    sections = [(finding, list(_pictures(finding))) for finding in findings]
    title = findings[0].validation.title if findings else "A run"
    return render("evidence.html", whole_page, title=title, sections=sections, **context)


def report(subject: Subject | Study, path: PathLike) -> None:
    """Write one self-contained HTML page, with the verdict, the model and the pictures.

    subject: what `identify`, `validate`, `simulate`, `monte_carlo` or an offline fit returned. A
        fit is judged on the data that it was fitted to.
    path: the file to write, which ends in .html.

    Example:
        >>> bi.report(bi.identify("heater.csv", u="power", y="temperature"), "heater.html")
        >>> from pathlib import Path
        >>> "Good" in Path("heater.html").read_text("utf-8")
        True
    """
    diagram = subject.diagram if isinstance(subject, Identification | Result | Study) else None
    destination = Destination(path, PAGES, diagram.protected_files() if diagram else {})
    if isinstance(subject, Study):
        page = studies.as_html(subject, whole_page=True)
    else:
        page = as_html(subject, whole_page=True)
    with destination.open() as file:
        file.write(page.encode())
