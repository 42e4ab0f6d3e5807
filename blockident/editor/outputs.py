"""What is made of a run or a diagram on request: the estimates with verdicts, and the downloads."""

import io
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from blockident.analysis.validation.validate import validate
from blockident.blocks.contract.block import Block
from blockident.blocks.physical.state_filter import estimators_among
from blockident.diagrams.diagram import Diagram
from blockident.engine.result import Result
from blockident.errors import InputError
from blockident.exporting.project import export
from blockident.views.report import as_html
from blockident.views.summary import Summary, summary


def findings(result: Result) -> dict[str, Any]:
    """Give the table of each estimator, Derived and Display, and each estimator's verdict."""
    text, sections = summary(result), []
    assert isinstance(text, Summary)
    names = {
        f"{n} ({type(b).__name__})": n for n, b in estimators_among(result.blocks(Block)).items()
    }
    for section in text.sections:
        own: dict[str, Any] = {
            "title": section.title,
            "rows": section.rows,
            "hasHeader": section.has_header,
        }
        own |= {"grade": None, "verdict": "", "notes": section.notes}
        sections.append(
            own | (_verdict(result, names[section.title]) if section.title in names else {})
        )
    return {"sections": sections}


def _verdict(result: Result, name: str) -> dict[str, Any]:
    try:
        found = validate(result, name)
    except InputError as error:
        return {"verdict": f"It cannot be judged: {error.faults[0].problem}"}
    notes = [*found.problems[1:], *found.notes]
    return {"grade": found.grade, "verdict": found.verdict, "notes": notes}


def as_report(result: Result) -> bytes:
    return as_html(result, whole_page=True).encode()


def as_table(result: Result) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        result.save(path := Path(scratch, "data.csv"))
        return path.read_bytes()


def as_c_project(diagram: Diagram, float32: bool) -> bytes:
    """Export a diagram, and pack its files with the export's report in a ZIP archive."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        exported = export(diagram, Path(scratch, "c"), float32=float32)
        for path in exported.files:
            archive.write(path, path.name)
        archive.writestr("report.txt", str(exported).partition("\n")[2] + "\n")
    return data.getvalue()
