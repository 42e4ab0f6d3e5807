"""The block catalogue in words, drawn from the blocks themselves."""

import inspect
import json
import re
import textwrap
from collections.abc import Mapping

from pydantic.fields import FieldInfo

from blockident.blocks.catalogue import FAMILIES
from blockident.blocks.contract.block import Block, declarations
from blockident.blocks.contract.ports import Declaration, Input, Output
from blockident.diagrams.diagram import block_types
from blockident.errors import unknown


def families() -> dict[str, dict[str, type[Block]]]:
    """Sort every block type that a file may name into its family. Users' own come last."""
    sections = {family: {b.__name__: b for b in blocks} for family, blocks in FAMILIES.items()}
    listed = {block for blocks in FAMILIES.values() for block in blocks}
    return sections | {"Others": {t: b for t, b in block_types().items() if b not in listed}}


def overview() -> str:
    lines = []
    for heading, blocks in families().items():
        lines += ["", heading]
        for title, block in blocks.items():
            summary = doc_of(block).partition("\n")[0]
            lines.append(f"  {title:<19}{summary}")
    return "\n".join(lines[1:])


def describe(title: str) -> str:
    block = block_types().get(title)
    if block is None:
        raise unknown("", "block type", title, block_types())
    lines = [title, "", doc_of(block), "", *_ports(block), ""]
    for name, field in _fields(block).items():
        lines.append(f"{name} ({_default(field)})")
        lines += textwrap.wrap(_meaning(field), 96, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines).strip()


def markdown() -> str:
    lines = [
        "# Block reference",
        "",
        "`blockident blocks NAME` prints the same for one block.",
        "Every block also takes a [`sample_time`](modelling.md#several-rates).",
    ]
    for family, blocks in FAMILIES.items():
        lines += ["", f"## {family}"]
        for block in blocks:
            lines += ["", f"### {block.__name__}", "", "```text", doc_of(block), "```", ""]
            lines += [f"- {line}" for line in _ports(block)]
            if fields := _fields(block):
                lines += ["", "| Parameter | Default | Meaning |", "|---|---|---|"]
                lines += [f"| `{n}` | {_default(f)} | {_meaning(f)} |" for n, f in fields.items()]
    return "\n".join(lines)


def doc_of(block: type[Block]) -> str:
    """The docstring, without any list of parameters, which the reference gives in full."""
    return re.sub(r"(?s)Parameters:\n.*?\n\n", "", inspect.getdoc(block) or "")


def _fields(block: type[Block]) -> Mapping[str, FieldInfo]:
    names = [name for name in block.parameter_names() if name != "sample_time"]
    return {name: block.model_fields[name] for name in names}


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "optional" if field.default is None else json.dumps(field.default)


def _meaning(field: FieldInfo) -> str:
    return " ".join((field.description or "").split())


def _ports(block: type[Block]) -> list[str]:
    lines = []
    sides: dict[str, type[Declaration]] = {"Inputs": Input, "Outputs": Output}
    for side, sort in sides.items():
        names = [block.named_ports[side]] if side in block.named_ports else []
        for port in declarations(block, sort).values():
            # A class attribute settles whether the port exists. A parameter leaves it open.
            exists = port.exists_in(block)
            name = f"{port}1, {port}2, ..." if isinstance(port, Input) and port.count else str(port)
            if exists is not False:
                names.append(name if exists is True else f"{name} (optional)")
        lines.append(f"{side}: {', '.join(names) or 'none'}")
    return lines
