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

import platformdirs

from blockident.data.files import read_text
from blockident.data.writing import Destination
from blockident.diagrams import file
from blockident.diagrams.graph import RunDefaults
from blockident.editor.rewriting import rewritten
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


def read_values(path: Path) -> tuple[str, Values]:
    text = read_text(path, MAX_BYTES, "JSON")
    with faults_within(path.name, ": "):
        check_outline(values := file.parse_json(text))
    return text, values


def drafts_folder() -> Path:
    return Path(platformdirs.user_state_dir("blockident"), "drafts")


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
        self.saved: Values
        self.text, self.saved = read_values(path) if path.exists() else (first, json.loads(first))
        self.values = self.saved
        with suppress(OSError, ValueError, LookupError, TypeError, InputError):  # it has no draft
            draft = json.loads(self._draft.read_bytes())
            check_outline(draft["values"])
            if draft["values"] != self.saved:
                self.earlier, self.notice = [self.saved], RESTORED
                self.values, self._seen = draft["values"], draft["seen"]

    @property
    def _draft(self) -> Path:
        return drafts_folder() / f"{hashlib.sha256(bytes(self.path)).hexdigest()[:32]}.json"

    @property
    def has_edits(self) -> bool:
        return self.values is not self.saved and self.values != self.saved

    @property
    def is_on_disk(self) -> bool:
        return self._seen is not None

    @property
    def has_changed_on_disk(self) -> bool:
        return _digest(self.path) not in (self._seen, None)

    def change(self, values: Values, gesture: str | None = None) -> None:
        """Take new values. Successive changes of one gesture, such as a drag, are undone as one."""
        if values != self.values:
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
        text = rewritten(self.text, values)
        with destination.open() as stream:
            stream.write(text.encode(errors="backslashreplace"))
        self._drop_draft()
        if path.parent != self.path.parent:  # where the earlier values' paths would lead astray
            self.earlier, self.undone = [], []
        self.path, self.text, self.saved, self._seen = path, text, values, _digest(path)
        self._take(values)

    def _take(self, values: Values, gesture: str | None = None) -> None:
        self.values, self._gesture, self.notice = values, gesture, ""
        if not self.has_edits:
            return self._drop_draft()
        draft = {"path": str(self.path), "seen": self._seen, "values": values}
        try:
            drafts_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            with Destination(self._draft, None, {}).open() as stream:
                stream.write(json.dumps(draft).encode())
        except (OSError, InputError):
            self.notice = f"No draft can be kept in {drafts_folder()}, so save before you stop."
        return None

    def _drop_draft(self) -> None:
        with suppress(OSError):
            self._draft.unlink()


def drafts_in(root: Path) -> list[Path]:
    """List the files in a folder that have unsaved edits, whether or not they exist."""
    found = []
    for draft in drafts_folder().glob("*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            found.append(Path(json.loads(draft.read_bytes())["path"]))
    return sorted(path for path in found if path.is_relative_to(root))
