"""A verdict and its evidence, as text and as one self-contained page."""

import textwrap
from functools import partial
from typing import Any

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.identification import Identification
from blockident.analysis.validation.verdict import Validation
from blockident.blocks.sinks import Scope
from blockident.data.files import PathLike
from blockident.data.writing import PAGES, Destination, used_by
from blockident.engine.result import Result
from blockident.errors import printable
from blockident.studies.study import Study
from blockident.views import studies
from blockident.views.findings import Finding, Subject, findings_of
from blockident.views.pages import address_of, image_of, render
from blockident.views.summary import summary, table

MAX_CANDIDATES, MAX_PARAMETERS = 6, 40  # in the text

wrapped = partial(textwrap.fill, width=98, break_on_hyphens=False)


def as_text(subject: Identification | Validation) -> str:
    [finding], _ = findings_of(subject)
    v = finding.validation

    def filled(*lines: str, first: str = "") -> list[str]:
        return [wrapped(x, initial_indent=first, subsequent_indent="  ") for x in lines if x]

    responses = [
        line
        for words, spread in finding.in_words
        for line in filled(words) + filled(spread, first="  ")
    ]
    candidates, on_candidates = finding.candidates(MAX_CANDIDATES)
    estimates, gains = finding.estimates, finding.gains
    coefficients = [textwrap.indent(finding.description, "  "), "", *table(estimates)]
    if len(estimates) > MAX_PARAMETERS + 1:
        coefficients = [
            f"The model has {len(estimates) - 1:,} coefficients: see the report, or --json."
        ]
    parts = [
        filled(": ".join(filter(None, [finding.name, v.title]))),
        [wrapped(v.verdict), *filled(*v.problems[1:], *v.notes, first="- ")],
        filled(*finding.reading),
        responses + (table(gains) if gains else []) + filled(*finding.tunings),
        [wrapped(on_candidates), *table(candidates, words=3)] if candidates else [],
        [wrapped(finding.judged_on), *table(finding.figures)],
        ["\n".join(coefficients).lstrip("\n")],
    ]
    return printable("\n\n".join("\n".join(part) for part in parts if part))


def _pictures(finding: Finding) -> dict[str, Any]:
    from blockident.views.evidence import plot_record, plot_residuals, plot_validation
    from blockident.views.responses import plot_responses

    v, fit = finding.validation, finding.fit
    if fit and not v.online:
        figures = {"record": plot_record(v, fit), "residuals": plot_residuals(v)}
    else:
        figures = {"record": plot_validation(v)}
    bands = bool(fit) and not v.bias and v.determined
    if finding.model:
        outputs = [output.name for output in v.outputs]
        figures["responses"] = plot_responses(finding.model, v.inputs, outputs, fit, bands)
    return {name: image_of(figure) for name, figure in figures.items()} | {"bands": bands}


def as_html(subject: Subject, whole_page: bool = False) -> str:
    from blockident.views.drawing import as_png
    from blockident.views.scopes import estimates_in, plot

    findings, skipped = findings_of(subject)
    tracks = isinstance(subject, Identification) and "forgetting" in subject.fit.details
    run = subject.result if isinstance(subject, Identification) and tracks else subject
    context: dict[str, Any] = {"skipped": skipped, "scopes": None, "summary": ""}
    if isinstance(run, Result):
        if (estimates_in(run) or run.blocks(Scope)) and len(run.time):
            context["scopes"] = image_of(plot(run))
        context["summary"] = "" if findings else summary(run)
    if isinstance(subject, Result) and subject.diagram and len(subject.diagram.blocks) > 1:
        png = as_png(subject.diagram, dpi=160)
        context["diagram"] = address_of(png) if png else None
    sections = [(finding, _pictures(finding)) for finding in findings]
    title = (findings[0].name or findings[0].validation.title) if findings else "A run"
    return render("evidence.html", whole_page, title=title, sections=sections, **context)


def report(subject: Subject | Study, path: PathLike) -> None:
    """Write one self-contained HTML page, with the verdict, the model and the pictures.

    subject: what `identify`, `validate`, `simulate`, `monte_carlo` or an offline fit returned. A
        fit is judged on the data that it was fitted to.
    path: the file to write, which ends in .html.

    Example:
        >>> found = bi.identify("heater.csv", u="power", y="temperature", model="arx")
        >>> bi.report(found, "heater.html")
        >>> from pathlib import Path
        >>> "Good" in Path("heater.html").read_text("utf-8")
        True
    """
    diagram = subject.diagram if isinstance(subject, Identification | Result | Study) else None
    logs = dict.fromkeys(
        subject.record.logs if isinstance(subject, Fit) else (), used_by("this fit")
    )
    destination = Destination(path, PAGES, diagram.protected_files() if diagram else logs)
    if isinstance(subject, Study):
        page = studies.as_html(subject, whole_page=True)
    else:
        page = as_html(subject, whole_page=True)
    with destination.open() as file:
        file.write(page.encode())
