"""One editor at work: its document, what is known of that, and its runs.

The methods that return an `Answer` are the page's requests.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from blockident.diagrams.diagram import Diagram, block_types
from blockident.diagrams.file import DiagramReader
from blockident.editor import folder, forms
from blockident.editor.canvas import Canvas
from blockident.editor.document import Document, Values, check_level, layout_in
from blockident.editor.drafts import drafts_in
from blockident.editor.edits import (
    AnyEdit,
    Rename,
    Work,
    at_level,
    copied,
    keep_first_wire,
    make_room,
    splice,
    with_level,
    with_port_renamed,
)
from blockident.editor.inspection import Inspection, Level
from blockident.editor.palette import palette
from blockident.editor.rewriting import is_same
from blockident.editor.runner import Runner
from blockident.editor.runs import Job, files_read, without_drains
from blockident.engine.result import Result
from blockident.errors import counted, refuse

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


def stamp_of(content: Values, diagram: Diagram) -> str:
    """Digest all that a run depends on: the diagram's values, and the files that it reads."""
    digest = hashlib.sha256(json.dumps(content).encode())
    for path in files_read(diagram):
        with suppress(OSError):
            status = path.stat()
            digest.update(f"{status.st_mtime_ns} {status.st_size}".encode())
    return digest.hexdigest()


class Known(NamedTuple):
    content: Values
    inspection: Inspection
    stamp: str


class Session:
    """root: the folder that it keeps to. overwrite: whether ToFile may replace files."""

    def __init__(self, root: Path, overwrite: bool = False) -> None:
        self.root, self.overwrite, self.runner = root, overwrite, Runner()
        self.take(None)

    def take(self, document: Document | None) -> None:
        self.runner.stop()
        self.document, self.runner = document, Runner()
        self.notice = ""  # why there is no document
        self._last: Known | None = None
        self._layouts: dict[Level, Any] = {}  # for the levels whose file has none
        self._written: set[Path] = set()  # by this document's runs, which may replace them

    @property
    def _document(self) -> Document:
        if self.document is None:
            raise refuse("", "no diagram is open. Open one first.")
        return self.document

    def _known(self, values: Values | None = None) -> Known:
        """Inspect some values, which by default are the document's."""
        content = content_of(values or self._document.values)
        if self._last is None or not is_same(self._last.content, content):
            inspection = Inspection(content, self._document.path.parent, self.root)
            self._last = Known(content, inspection, stamp_of(content, inspection.diagram))
        return self._last

    def _canvas(self, level: Level) -> Canvas:
        if level not in (inspection := self._known().inspection).sheets:
            raise refuse("/".join(level), "there is no such subsystem any more.")
        given = layout_in(at_level(self._document.values, level))
        canvas = Canvas(inspection, level, given or self._layouts.get(level, {}))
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
        return {"palette": palette(), "folder": str(self.root)}

    def files(self) -> Answer:
        drafts = drafts_in(self.root)
        here = self.document.path.parent if self.document else self.root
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
        document.save(path, values, replace, self._known().inspection.diagram.protected_files())
        self._last = None  # as its paths may start from another folder
        return {}

    def reload(self) -> Answer:
        folder.within(self.root, str(self._document.path))
        self._document.reload()
        return {}

    def refresh(self) -> Answer:
        """Take up what has changed on disk: the logs, and the file itself unless it has edits."""
        self._last = None
        if document := self.document:
            document.keep_if_deleted()
            if document.has_changed_on_disk and not document.has_edits:
                self.reload()
        return {}

    # The diagram

    def view(self, level: Level = (), selected: str | None = None) -> Answer:
        if (document := self.document) is None:
            return {"file": None, "notice": self.notice}
        _, inspection, stamp = self._known()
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
            "stamp": stamp,
        }

    def edit(self, edit: AnyEdit, level: Level = (), gesture: str | None = None) -> Answer:
        """Make an edit, and say which blocks to select after it, if not the same ones."""
        document, work = self._document, Work(self._canvas(level))
        edit.apply(work)
        whole, old = document.values, at_level(document.values, level)
        if level and isinstance(edit, Rename):
            whole = with_port_renamed(whole, level, edit.block, edit.name.strip())

        def drawn() -> Canvas:
            check_level(inner := work.values(old))
            values = with_level(whole, level, inner)
            return Canvas(self._known(values).inspection, level, work.layout, work.moved)

        canvas = drawn()
        if work.is_dropped:
            splice(work, canvas, work.moved[0])
            canvas = drawn()
        elif work.grown:
            keep_first_wire(work, canvas, work.moved[0])
            make_room(work, canvas, work.grown)
            canvas = drawn()
        # A file gains a layout only once its blocks or wires are no longer as they were.
        is_placed = "layout" in old or edit.op != "set"
        inner = work.values(old) | ({"layout": canvas.layout} if is_placed else {})
        check_level(inner)
        document.change(with_level(whole, level, inner), gesture)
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
        _, inspection, stamp = self._known()
        if faults := len(inspection.problems):
            if mode == "follow":
                return {}
            raise refuse("", f"the diagram has {counted(faults, 'fault')}. Mend that first.")
        diagram = self.diagram() if mode == "whole" else without_drains(self.diagram())
        job = Job(diagram, stamp, probes, speed if mode == "live" else None)
        if mode == "whole":
            self._written |= {path for path in diagram.named_outputs if not path.exists()}
        (self.runner.follow if mode == "follow" else self.runner.start)(job, gesture)
        return {}

    def stop(self) -> Answer:
        self.runner.stop()
        return {}

    def plots(
        self,
        probes: Names,
        span: tuple[float, float] | None = None,
        pixels: Annotated[int, Field(ge=10, le=4000)] = 800,
        with_earlier: bool = True,
    ) -> Answer:
        stamp = self._known().stamp if self.document else ""
        return self.runner.described(stamp, probes, span, pixels, with_earlier)

    def last_result(self) -> Result:
        if (job := self.runner.job) is None or job.result is None:
            raise refuse("", "there is no result yet. Run the diagram first.")
        if job.stamp != self._known().stamp:
            raise refuse("", "the diagram has changed since its last run. Run it again first.")
        return job.result
