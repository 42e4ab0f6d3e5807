"""One editor at work: its document, what is known of that, and its runs.

Each public method answers one kind of request from the page, with JSON values.
"""

import io
import tempfile
import zipfile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from blockident.analysis.validation.validate import validate
from blockident.blocks.contract.block import Block
from blockident.blocks.physical.state_filter import estimators_among
from blockident.diagrams.diagram import Diagram, block_types
from blockident.diagrams.file import DiagramReader
from blockident.diagrams.file import Document as FileFormat
from blockident.editor import folder, forms
from blockident.editor.canvas import Canvas
from blockident.editor.document import Document, Values, check_outline, drafts_in
from blockident.editor.edits import AnyEdit, Work, at_level, copied, make_room, splice, with_level
from blockident.editor.inspection import Inspection, Level
from blockident.editor.plots import Plots
from blockident.editor.runs import Job, differences, without_drains
from blockident.engine.result import Result
from blockident.errors import InputError, RunError, counted, refuse
from blockident.exporting.project import export
from blockident.views.report import as_html
from blockident.views.summary import Summary, summary

Answer = dict[str, Any]
Names = Annotated[list[str], Field(max_length=1000)]

MAX_PROBLEMS = 200


def content_of(values: Any) -> Any:
    """Leave out the layout, on which no run depends."""
    match values:
        case {"blocks": dict(blocks)}:
            rest = {key: value for key, value in values.items() if key != "layout"}
            return rest | {"blocks": {name: content_of(entry) for name, entry in blocks.items()}}
        case {"diagram": inner}:
            return values | {"diagram": content_of(inner)}
    return values


class Session:
    """root: the folder that it keeps to. overwrite: whether ToFile may replace files."""

    def __init__(self, root: Path, overwrite: bool = False) -> None:
        self.root, self.overwrite = root, overwrite
        self.document: Document | None = None
        self.notice = ""  # why there is no document
        self.job: Job | None = None
        self._known: tuple[Any, Inspection] | None = None
        self._layouts: dict[Level, Any] = {}  # for the levels whose file has none
        self._plots: Plots | None = None
        self._earlier: Plots | None = None
        self._gesture: str | None = None
        self._written: set[Path] = set()

    def take(self, document: Document) -> None:
        self.stop()
        self.document, self.notice, self.job = document, "", None
        self._known, self._plots, self._earlier, self._layouts = None, None, None, {}

    @property
    def _document(self) -> Document:
        if self.document is None:
            raise refuse("", "no diagram is open. Open one first.")
        return self.document

    def _inspected(self, values: Values) -> Inspection:
        content = content_of(values)
        if self._known is None or self._known[0] != content:
            self._known = content, Inspection(content, self._document.path.parent, self.root)
        return self._known[1]

    def _canvas(self, level: Level) -> Canvas:
        values = self._document.values
        if level not in (inspection := self._inspected(values)).sheets:
            raise refuse("/".join(level), "there is no such subsystem any more.")
        given = FileFormat(version=2, blocks={}, layout=at_level(values, level).get("layout", {}))
        canvas = Canvas(inspection, level, given.layout or self._layouts.get(level, {}))
        if not given.layout:
            self._layouts[level] = canvas.layout
        return canvas

    def diagram(self) -> Diagram:
        """Build the diagram as `Diagram.load` would build its file."""
        document, reader = self._document, DiagramReader(Diagram, block_types(), root=self.root)
        diagram = reader.into(None).build(document.values, document.path.parent)
        diagram.named_outputs = tuple(p for p in diagram.named_outputs if p not in self._written)
        diagram.overwrite, diagram.file = self.overwrite, document.path
        return diagram

    # The files

    def start(self) -> Answer:
        return {"palette": forms.palette(), "folder": str(self.root)}

    def files(self) -> Answer:
        drafts, here = (
            drafts_in(self.root),
            self.document.path.parent if self.document else self.root,
        )
        diagrams = dict.fromkeys([*drafts, *folder.files_in(self.root, {".json"})])
        choices = folder.files_in(self.root, folder.LOGS | {".json"})
        return {
            "diagrams": [
                {"name": self._name(path), "hasDraft": path in drafts} for path in diagrams
            ],
            "examples": [{"name": name, "about": about} for name, about in folder.ABOUT.items()],
            "paths": [folder.relative(path, here) for path in choices],
        }

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def open(self, file: str | None = None, example: str | None = None) -> Answer:
        """Open a file, an example or, with neither, an empty diagram."""
        taken = drafts_in(self.root)
        if file is not None:
            self.take(Document(folder.within(self.root, file)))
        elif example is not None:
            self.take(folder.example(self.root, example, taken))
        else:
            self.take(Document(folder.unused_path(self.root, "untitled.json", taken)))
        return self.view()

    def save(self, file: str | None = None, replace: bool = False) -> Answer:
        document = self._document
        path = document.path if file is None else folder.within(self.root, file)
        path = folder.within(self.root, str(path if path.suffix else path.with_suffix(".json")))
        values = folder.moved(document.values, document.path.parent, path.parent)
        document.save(
            path, values, replace, self._inspected(document.values).diagram.protected_files()
        )
        return {}

    def reload(self) -> Answer:
        folder.within(self.root, str(self._document.path))
        self._document.reload()
        return {}

    def refresh(self) -> Answer:
        """Take up what has changed on disk: the logs, and the file itself unless it has edits."""
        self._known = None
        if (document := self.document) and document.has_changed_on_disk and not document.has_edits:
            self.reload()
        return {}

    # The diagram

    def view(self, level: Level = (), selected: str | None = None) -> Answer:
        if (document := self.document) is None:
            return {"file": None, "notice": self.notice}
        inspection = self._inspected(document.values)
        while level not in inspection.sheets:
            level = level[:-1]
        selected = selected if selected in inspection.sheets[level].entries else None
        return self._canvas(level).described() | {
            "file": self._name(document.path),
            "notice": document.notice,
            "hasEdits": document.has_edits,
            "isOnDisk": document.is_on_disk,
            "hasChangedOnDisk": document.has_changed_on_disk,
            "canUndo": bool(document.earlier),
            "canRedo": bool(document.undone),
            "level": level,
            "problems": [problem._asdict() for problem in inspection.problems[:MAX_PROBLEMS]],
            "form": forms.form(inspection, level, selected),
            "isRun": bool(self.job and self.job.content == content_of(document.values)),
        }

    def edit(self, edit: AnyEdit, level: Level = (), gesture: str | None = None) -> Answer:
        """Make an edit, and say which blocks to select after it, if not the same ones."""
        document, work = self._document, Work(self._canvas(level))
        edit.apply(work)
        old = at_level(document.values, level)

        def drawn() -> Canvas:
            check_outline({"version": 2} | (inner := work.values(old)))
            values = with_level(document.values, level, inner)
            return Canvas(self._inspected(values), level, work.layout, work.moved)

        canvas = drawn()
        if work.is_dropped:
            splice(work, canvas, work.moved[0])
            canvas = drawn()
        elif work.grown:
            make_room(work, canvas, work.grown)
            canvas = drawn()
        # A file gains a layout only once its blocks or wires are no longer as they were.
        is_placed = "layout" in old or edit.op != "set"
        inner = work.values(old) | ({"layout": canvas.layout} if is_placed else {})
        check_outline({"version": 2} | inner)
        document.change(with_level(document.values, level, inner), gesture)
        self._layouts[level] = canvas.layout
        return {"selected": work.selected}

    def undo(self) -> Answer:
        self._document.undo()
        return {}

    def redo(self) -> Answer:
        self._document.redo()
        return {}

    def copy(self, blocks: Names, level: Level = ()) -> Answer:
        return {"text": copied(self._canvas(level), blocks)}

    # The runs

    def run(
        self,
        mode: Literal["follow", "whole", "live"],
        probes: Names,
        speed: Annotated[float, Field(gt=0, le=1e6)] = 1.0,
        gesture: str | None = None,
    ) -> Answer:
        """Start a run. One that follows an edit writes no file, and goes on if it is live."""
        values, old = self._document.values, self.job
        if problems := self._inspected(values).problems:
            if mode == "follow":
                return {}
            raise refuse("", f"the diagram has {counted(len(problems), 'fault')}. Mend that first.")
        diagram = self.diagram() if mode == "whole" else without_drains(self.diagram())
        job = Job(diagram, content_of(values), probes, speed if mode == "live" else None)
        if mode == "follow" and old and old.content == job.content and not self._missing(probes):
            return {}
        if mode == "follow" and old and old.speed and not old.ended.is_set():
            if not self._missing(probes) and differences(old.diagram, diagram) is not None:
                old.diagram, old.content = diagram, job.content
                return {}
            job.speed = old.speed
        self._take_result()
        is_new = gesture is None or gesture != self._gesture
        if is_new and old and (old.content != job.content or mode != "follow"):
            self._earlier = (
                None if job.speed or old.speed or old.content == job.content else self._plots
            )
        self._written |= {p for p in diagram.named_outputs if mode == "whole" and not p.exists()}
        self.stop()
        self.job, self._gesture = job, gesture
        job.start(after=old)
        return {}

    def stop(self) -> Answer:
        if self.job:
            self.job.stop.set()
        return {}

    def _take_result(self) -> None:
        result = self.job.result if self.job else None
        if result is not None and not (self._plots and self._plots.result is result):
            self._plots = Plots(result)

    def plots(
        self,
        probes: Names,
        span: tuple[float, float] | None = None,
        pixels: Annotated[int, Field(ge=10, le=4000)] = 800,
        with_earlier: bool = True,
    ) -> Answer:
        if (job := self.job) is None:
            return {"status": "idle"}
        status, error = job.status, job.error  # first, so that no last result is missed
        self._take_result()
        plots, earlier = self._plots, self._earlier if with_earlier else None
        is_shown = plots and status != "running" and job.result is not None
        return {
            "status": status,
            "done": job.result.first + job.result.steps
            if is_shown and job.result is not None
            else job.done,
            "total": job.total,
            "seconds": job.seconds,
            "error": str(error) if error else "The run failed." * (status == "failed"),
            "culprit": error.block if isinstance(error, RunError) else None,
            "missing": self._missing(probes),
            "plots": plots.described(probes, span, pixels, earlier) if plots and is_shown else None,
        }

    def _missing(self, probes: list[str]) -> list[str]:
        """List the signals to show that the last run neither has nor was asked for."""
        if self.job is None or (result := self.job.result) is None:
            return []
        return [probe for probe in probes if probe not in result and probe not in self.job.probes]

    def last_result(self) -> Result:
        if self.job is None or self.job.result is None:
            raise refuse("", "there is no result yet. Run the diagram first.")
        return self.job.result


def findings(result: Result) -> Answer:
    """Give the table of each estimator, Derived and Display, and each estimator's verdict."""
    text, sections = summary(result), []
    assert isinstance(text, Summary)
    names = {
        f"{n} ({type(b).__name__})": n for n, b in estimators_among(result.blocks(Block)).items()
    }
    for section in text.sections:
        own = {"title": section.title, "rows": section.rows, "hasHeader": section.has_header}
        grade, verdict, notes = None, "", section.notes
        if section.title in names:
            try:
                found = validate(result, names[section.title])
                grade, verdict, notes = (
                    found.grade,
                    found.verdict,
                    [*found.problems[1:], *found.notes],
                )
            except InputError as error:
                verdict = f"It cannot be judged: {error.faults[0].problem}"
        sections.append(own | {"grade": grade, "verdict": verdict, "notes": notes})
    return {"sections": sections}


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
