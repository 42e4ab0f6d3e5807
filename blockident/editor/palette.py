"""The block types that the editor offers, with their help and the other names that find them."""

import inspect
from typing import Any

from blockident.blocks.contract.block import Block
from blockident.views.reference import doc_of, families

# What Simulink and the textbooks call them.
ALIASES = {
    "Sum": "add, subtract, summing junction",
    "Product": "multiply, divide",
    "Select": "demux, selector, bus selector",
    "Mux": "bus creator, concatenate",
    "TransferFunction": "transfer fcn, discrete filter, lag, lead, low pass, high pass, dead time",
    "Delay": "dead time, transport delay",
    "UnitDelay": "memory",
    "Hold": "zero-order hold, zoh, rate transition",
    "FromFile": "csv, excel, log, data, read, import, from spreadsheet",
    "FromArray": "from workspace",
    "ToFile": "write, to workspace",
    "WhiteNoise": "random number, gaussian, band-limited white noise",
    "Pulse": "square wave",
    "Saturation": "limit, clip",
    "Compare": "relational operator",
    "Equations": "matlab function, fcn, ode",
    "Scope": "plot",
}


def palette() -> list[dict[str, Any]]:
    return [
        {"title": title, "family": family, "help": help_of(kind), "aliases": ALIASES.get(title, "")}
        for family, kinds in families().items()
        for title, kind in kinds.items()
    ]


def help_of(kind: type[Block]) -> str:
    return inspect.cleandoc(doc_of(kind).partition("\nExample:")[0]).strip() or kind.__name__
