"""A diagram file that is being edited: its JSON values, their undo, and the draft that keeps them.

The values may be unfinished, as a Diagram cannot be. They are never changed in place, so each step
of undo shares all that it leaves alone.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from blockident.data.files import read_text
from blockident.data.writing import Destination
from blockident.diagrams import file
from blockident.diagrams.graph import RunDefaults
from blockident.editor import drafts
from blockident.editor.rewriting import is_same, rewritten
from blockident.errors import InputError, faults_within, refuse, shown

MAX_BYTES, MAX_BLOCKS, MAX_WIRES, MAX_UNDO = 50_000_000, 1_000, 4_000, 500

Values = dict[str, Any]

EMPTY: Values = {"version": file.VERSION, "blocks": {}, "wires": []}
RESTORED = "Your unsaved edits are back. Undo gives the file as it was saved."


class Conflict(InputError):
    """The error for a save that would replace what the editor has not seen."""


def check_outline(values: Any) -> None:
    """Refuse values that are too far from a diagram to be shown. Any other fault can be mended."""
    if not isinstance(values, dict):
        raise refuse("", f"a diagram is an object with version and blocks; got {shown(values)}.")
    own = file.Document(**{k: v for k, v in values.items() if k not in RunDefaults.model_fields})
    if len(own.blocks) > MAX_BLOCKS or len(own.wires) > MAX_WIRES:
        limit = f"the editor shows up to {MAX_BLOCKS:,} blocks and {MAX_WIRES:,} wires at a time"
        raise refuse("", f"{limit}. Put some of them into subsystems.")


def check_level(values: Values) -> None:
    """Check the outline of one level, which has no version of its own if it is a subsystem."""
    check_outline({"version": file.VERSION} | values)


def layout_in(values: Values) -> dict[str, tuple[float, float]]:
    """Give a level's layout. One that cannot be read counts as none, so that an edit mends it."""
    with suppress(InputError):
        return file.Document(**EMPTY, layout=values.get("layout", {})).layout
    return {}


def read_values(path: Path) -> tuple[str, Values]:
    text = read_text(path, MAX_BYTES, "JSON")
    with faults_within(path.name, ": "):
        check_outline(values := file.parse_json(text))
    return text, values


def _digest(path: Path) -> str | None:
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


class Document:
    """The values for the file at a path, which need not exist yet.

    first: the JSON text to begin with, if there is no such file.
    """

    def __init__(self, path: Path, first: str = file.as_text(EMPTY)) -> None:
        self.path, self.notice = path, ""
        self.undone: list[Values] = []
        self.earlier: list[Values] = []
        self._gesture: str | None = None
        self._seen = _digest(path)  # of the file that the values stem from
        self.text, self.saved = first, dict(json.loads(first))
        draft = drafts.take(path)
        try:
            if path.exists():
                self.text, self.saved = read_values(path)
        except InputError:
            if not draft:
                raise
        self.values = self.saved
        with suppress(LookupError, InputError):  # a damaged draft is none
            if draft and not is_same(draft["values"], self.saved):
                check_outline(draft["values"])
                self.values, self._seen = draft["values"], draft["seen"]
                self.earlier, self.notice = [self.saved], RESTORED

    @property
    def has_edits(self) -> bool:
        return not is_same(self.values, self.saved)

    @property
    def is_on_disk(self) -> bool:
        return self._seen is not None and self.path.exists()

    def keep_if_deleted(self) -> None:
        """If the file has gone, its values are unsaved edits."""
        if self._seen and not self.path.exists():
            self.saved = EMPTY
            self._take(self.values)

    @property
    def has_changed_on_disk(self) -> bool:
        return _digest(self.path) not in (self._seen, None)

    def change(self, values: Values, gesture: str | None = None) -> None:
        """Take new values. Successive changes of one gesture, such as a drag, are undone as one."""
        if not is_same(values, self.values):
            if gesture is None or gesture != self._gesture:
                self.earlier = [*self.earlier[1 - MAX_UNDO :], self.values]
            self.undone = []
            self._take(values, gesture)

    def undo(self) -> None:
        if self.earlier:
            self.undone.append(self.values)
            self._take(self.earlier.pop())

    def redo(self) -> None:
        if self.undone:
            self.earlier.append(self.values)
            self._take(self.undone.pop())

    def reload(self) -> None:
        """Take the file as it is now. Undo brings the edits back."""
        seen = _digest(self.path)
        (self.text, self.saved), self._seen = read_values(self.path), seen
        self.change(self.saved)
        self._take(self.saved)

    def save(
        self, path: Path, values: Values, replace: bool, protected: Mapping[Path, str]
    ) -> None:
        """Write the values, which differ from its own only as another folder requires."""
        destination = Destination(path, [".json"], protected)
        if not replace and _digest(path) not in (self._seen if path == self.path else None, None):
            why = "has changed since it was opened" if path == self.path else "already exists"
            raise Conflict(*refuse(path.name, f"this file {why}.").faults)
        if not replace and path != self.path and drafts.exists(path):
            raise Conflict(*refuse(path.name, "a diagram of this name has unsaved edits.").faults)
        text = rewritten(self.text, values)
        with destination.open() as stream:
            stream.write(text.encode(errors="backslashreplace"))
        drafts.drop(self.path)
        if path.parent != self.path.parent:  # where the earlier values' paths would lead astray
            self.earlier, self.undone = [], []
        self.path, self.text, self.saved, self._seen = path, text, values, _digest(path)
        self._take(values)

    def _take(self, values: Values, gesture: str | None = None) -> None:
        self.values, self._gesture, self.notice = values, gesture, ""
        try:
            if self.has_edits:
                drafts.keep(self.path, values, self._seen)
            else:
                drafts.drop(self.path)
        except (OSError, InputError):
            place = drafts.drafts_folder()
            self.notice = f"No draft can be kept in {place}, so save before you stop."
