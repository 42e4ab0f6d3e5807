"""The form of each block, which is made from the block's JSON schema."""

import functools
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from blockident.blocks.contract.block import Block, Drain
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.nonlinear_filters import EquationFilter
from blockident.data.files import as_path, confined
from blockident.data.logs import Hints, read_log
from blockident.diagrams.diagram import block_types
from blockident.diagrams.graph import RunDefaults
from blockident.editor import field_text
from blockident.editor.inspection import Inspection, Level, Sheet
from blockident.editor.palette import help_of
from blockident.editor.runs import USUAL_STEPS
from blockident.errors import InputError

Widget = Literal[
    "flag", "choice", "value", "string", "code", "lines", "formulas", "file", "columns"
]

MAX_CHARACTERS = 5_000  # of a value that is shown
MAX_SLIDERS = 8  # for one field
COMMON, FIRST = {"forgetting", "truth", "intercept", "initial", "columns", "continuous"}, 3
# What an empty field shows, where that is not its default.
OF_DIAGRAM = {"dt": "in samples", "steps": f"the log's, or {USUAL_STEPS}"}
OF_LINES = {
    "text": "der(x) = (u - x) / T",
    "initial": "state = first value",
    "estimate": "name, or name: std = 1, lower = 0",
    "noise": "output = its sensor's std",
    "quantities": "name = formula",
}


class Field(NamedTuple):
    """A parameter, or a part of one. `keys` lead to its value in the block's entry."""

    keys: tuple[str, ...]
    widget: Widget
    schema: dict[str, Any]
    choices: list[Any]
    is_required: bool = False
    is_common: bool = True

    def shown(self, value: Any) -> str:
        if self.widget in ("lines", "formulas"):
            return field_text.as_lines(value, self.widget == "formulas")
        if self.widget == "code" and isinstance(value, list):
            return "\n".join(map(str, value))
        is_literal = self.widget in ("code", "string", "file") or (
            isinstance(value, str) and value in self.choices
        )
        return str(value) if is_literal else field_text.as_text(value)

    def parsed(self, text: str) -> Any:
        if self.widget in ("lines", "formulas"):
            return field_text.parsed_lines(text, self.widget == "formulas")
        if self.widget == "code":  # as lines, which read and merge better in a file
            return text.splitlines() if "\n" in text.strip() else text
        is_literal = self.widget in ("string", "file") or text in self.choices
        return text if is_literal else field_text.parsed(text)


@functools.cache
def _fields_of(kind: Any) -> list[Field]:
    schema = kind.model_json_schema()
    names = kind.parameter_names() if issubclass(kind, Block) else list(kind.model_fields)
    fields = []
    for i, name in enumerate(own for own in names if own != "diagram"):
        own, is_required = schema["properties"][name], name in schema.get("required", [])
        is_common = (
            is_required or name in COMMON or (i < FIRST and not kind.model_fields[name].kw_only)
        )
        fields.append(Field((name,), *_widget(name, own), is_required, is_common))
    return fields


def _widget(name: str, schema: dict[str, Any]) -> tuple[Widget, dict[str, Any], list[Any]]:
    arms = [arm for arm in schema.get("anyOf", [schema]) if arm.get("type") != "null"]
    choices = [c for arm in arms for c in arm.get("enum", [arm["const"]] if "const" in arm else [])]
    choices += [True, False] * any(arm.get("type") == "boolean" for arm in arms)
    kinds = {str(arm.get("type")) for arm in arms if not {"enum", "const"} & arm.keys()}
    widget: Widget = "value"
    if kinds <= {"boolean"}:
        widget = "flag" if schema.get("type") == "boolean" else "choice"
    elif any(arm.get("format") == "path" for arm in arms):
        widget = "file"
    elif any("object" in kind for kind in kinds):
        widget = "formulas" if name == "quantities" else "lines"
    elif kinds == {"string"}:
        widget = "string"
    named: dict[str, Widget] = {"text": "code", "columns": "columns"}
    return named.get(name, widget) if "array" in str(kinds) else widget, schema, choices


def fields_of(sheet: Sheet, name: str | None) -> list[Field]:
    """List the fields of a block or, with no name, those of the diagram itself."""
    if name is None:
        return _fields_of(RunDefaults)
    kind: Any = block_types().get(sheet.title(name))
    if not kind:
        return []
    fields = _fields_of(kind)
    if issubclass(kind, Drain):  # to which no file that exists should be offered
        return [own._replace(widget="string") if own.widget == "file" else own for own in fields]
    if not issubclass(kind, EquationFilter):
        return fields
    plants = [own for own in sheet.entries if sheet.title(own) == "Equations"]
    about = {
        "description": "The block whose equations it takes. Values given below replace its own."
    }
    source = Field(("equations", "from"), "choice", about | {"default": "its own"}, plants)
    is_shared = value_at(sheet.entries[name], source.keys) is not None
    inner = [
        own._replace(keys=("equations", *own.keys), is_required=own.is_required and not is_shared)
        for own in _fields_of(Equations)[is_shared:3]
    ]
    return [source, *inner, *fields[1:]]


def value_at(entry: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry


def form(inspection: Inspection, level: Level, name: str | None) -> dict[str, Any]:
    sheet = inspection.sheets[level]
    entry = sheet.values if name is None else sheet.entries[name]
    fields = fields_of(sheet, name)
    if name is None and level:  # a subsystem runs as long as its parent, and on its noise
        fields = fields[:1]
    described = [_described(field, value_at(entry, field.keys)) for field in fields]
    for own in described:
        if name is None:
            own["default"] = OF_DIAGRAM.get(own["keys"][0], own["default"])
        elif own["widget"] in ("code", "lines", "formulas"):
            own["default"] = OF_LINES.get(own["keys"][-1], "name = value")
        if own["widget"] == "columns":
            own["choices"] = _columns(inspection, entry)
            given = value_at(entry, ("columns",))
            own["chosen"] = [
                c for c in (given if isinstance(given, list) else [given]) if isinstance(c, str)
            ]
    kind = block_types().get(sheet.title(name)) if name else None
    known = {"type", *(field.keys[0] for field in fields)} | (
        {"diagram"} if kind and "diagram" in kind.model_fields else set()
    )
    stray = [key for key in entry if key not in known] if kind and isinstance(entry, dict) else []
    return {
        "name": name,
        "title": sheet.title(name) if name else "Diagram",
        "help": help_of(kind) if kind else "",
        "fields": described + [_described(stray_field(key), entry[key]) for key in stray],
    }


def stray_field(key: str) -> Field:
    """Make the field for a parameter that the block does not have, so that it can be cleared."""
    return Field((key,), "value", {}, [])


def _described(field: Field, value: Any) -> dict[str, Any]:
    text, default = "" if value is None else field.shown(value), field.schema.get("default")
    placeholder = "" if default in (None, {}) else field.shown(default)
    sliders = _sliders(field, default if value is None else value)
    if len(text) > MAX_CHARACTERS and field.widget == "value":
        text, placeholder, sliders = "", f"{text.count(',') + 1:,} values", iter(())
    return {
        "keys": field.keys,
        "widget": field.widget,
        "text": text,
        "default": placeholder,
        "help": " ".join(field.schema.get("description", "").split()),
        "choices": [field.shown(choice) for choice in field.choices],
        "chosen": [],
        "isRequired": field.is_required,
        "isCommon": field.is_common or value is not None,
        "sliders": list(itertools.islice(sliders, MAX_SLIDERS)),
    }


def _sliders(field: Field, value: Any, within: tuple[Any, ...] = ()) -> Iterator[dict[str, Any]]:
    """Yield a slider for each number in a value, with a range around it that its schema allows."""
    if isinstance(value, dict) or (isinstance(value, list) and not within):
        for key, own in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _sliders(field, own, (*within, key))
    elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100:
        arms = [{}] if within else field.schema.get("anyOf", [field.schema])
        arm: dict[str, Any] = next(
            (own for own in arms if own.get("type") in ("number", "integer")), {}
        )
        is_whole, size = arm.get("type") == "integer", abs(value) if abs(value) > 1e-100 else 1
        low, high = value - size, value + size
        if field.keys == ("forgetting",):  # which matters only near 1
            low = min(0.9, value)
        if is_whole:
            high = max(high, 8)
        step = 10.0 ** math.floor(math.log10((high - low) / 150))
        step = max(round(step), 1) if is_whole else step
        low = max(low, arm.get("minimum", low), arm.get("exclusiveMinimum", -math.inf) + step)
        high = min(high, arm.get("maximum", high), arm.get("exclusiveMaximum", math.inf) - step)
        high = min(high, 1) if field.keys == ("forgetting",) else high
        ends = step * math.ceil(low / step - 1e-9), step * math.floor(high / step + 1e-9)
        low, high = (float(f"{end:.12g}") for end in ends)
        yield {"within": within, "value": value, "low": low, "high": high, "step": step}


def _columns(inspection: Inspection, entry: dict[str, Any]) -> list[str]:
    """List the columns of a block's log. The block's own fault says why, if there are none."""
    with suppress(InputError, OSError, TypeError):
        path = confined(inspection.folder / as_path(entry.get("path")), inspection.reader.root)
        return _columns_in(path, path.stat().st_mtime_ns, Hints(*map(entry.get, Hints._fields)))
    return []


@functools.lru_cache(maxsize=32)
def _columns_in(path: Path, changed: int, hints: Hints) -> list[str]:
    return [str(name) for name in read_log(path, **hints._asdict()).columns]
