"""Opening checkpoints of format 1, and keeping the digests of diagrams as they were in it.

Format 1 held every array that differed from its first value, whatever its role, and no checksum.
Blocks are named here by the titles that they had then, as the engine knows none of their classes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.blocks.contract.block import Block
from blockident.blocks.contract.parameters import has_own_sample_time
from blockident.engine.allocation import StateArrays
from blockident.engine.estimator_migration import estimator_from_version_1
from blockident.engine.memory import Memory
from blockident.engine.states import declared_state

# For a block class and its subclasses: the old name of some state, and its name today.
RENAMED = {
    "Delay": {"ring": "ring.values", "oldest": "ring.oldest"},
    "Relay": {"x": "is_on"},
    "Plant": {
        f"{old}.{past}": f"{new}_filter.{past}"
        for old, new in [("path", "input"), ("colour", "noise"), ("poles", "output")]
        for past in ["past_u", "past_y"]
    },
    "VaryingARX": {
        f"path.{f}": f"input_filter.{f}" for f in ["forward", "feedback", "past_u", "past_y"]
    },
    "ARMANoise": {"colour.past_u": "noise_filter.past_u", "colour.past_y": "noise_filter.past_y"},
    "BlockOrientedPlant": {"bent": "f_u", "u_curves.f": "f.terms", "y_curves.f": "g.terms"},
    "BasisExpansion": {"curves.f": "f.terms"},
    "ToFile": {f"held.{f}": f"buffer.{f}" for f in ["rows", "used", "written", "placed"]},
}
# The parameters that a digest leaves out, as format 1 did not have them. They only settle rates,
# which a checkpoint compares by themselves.
RATE_PARAMETERS = {"FromArray": "dt", "FromFile": "ignore_rate"}
# Other parameters that format 1 did not have, which a digest leaves out at their defaults.
ADDED_PARAMETERS = {
    "NoiseWeighted": [
        "outlier_threshold",
        "forgetting",
        "forgetting_floor",
        "process_noise",
        "measurement_noise",
    ],
    **{title: ["lower", "upper"] for title in ("RecursiveAR", "RecursiveARX")},
    **{title: ["lower", "upper", "labels"] for title in ("RLS", "RKF")},
    "Mux": ["rows"],
    "PolynomialPlant": ["initial_input", "initial_output"],
    "BlockOrientedPlant": ["initial_input"],
}


def _titles(block: Block) -> list[str]:
    """List the names of the built-in classes that a block belongs to."""
    return [c.__name__ for c in type(block).__mro__ if c.__module__.startswith("blockident.")]


def digested_values(block: Block, ignored: set[str]) -> dict[str, Any]:
    """Return the parameters that go into a block's digest, as format 1 would have had them."""
    titles = _titles(block)
    later = {RATE_PARAMETERS[title] for title in titles if title in RATE_PARAMETERS}
    later |= {"dt"} if has_own_sample_time(type(block)) else set()
    fields = type(block).model_fields
    added = (name for title in titles for name in ADDED_PARAMETERS.get(title, []))
    later |= {name for name in added if np.array_equal(getattr(block, name), fields[name].default)}
    values = block.model_dump(mode="json", exclude=ignored | later)
    # Only from_system passed a sample time on then, and it made a StateSpace.
    if "sample_time" not in block.model_fields_set and "StateSpace" not in titles:
        values["sample_time"] = None
    return values


def header_from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    """Update a header. A dt of 1 stood for none, and a stream's state was its four words alone."""
    values = values | ({"dt": None} if values.get("dt") == 1 else {})
    match values.get("tape"):
        case {"start": start, "streams": dict(streams)}:
            values["tape"] = [start, {name: [words] for name, words in streams.items()}]
    return values


def state_from_version_1(saved: StateArrays, memory: Memory) -> StateArrays:
    """Return the whole state for a new memory: what was saved, and first values for the rest."""
    state, allocator = declared_state(memory), memory.allocator
    not_state = allocator.scratch.keys() | map(str, memory.slices)
    for name, titles in ((name, _titles(block)) for name, block in memory.plan.blocks.items()):
        if "Estimator" in titles:
            saved = estimator_from_version_1(saved, name, state)
    for old_path, values in saved.items():
        name, _, part = old_path.partition(".")
        block = memory.plan.blocks.get(name)
        for title in _titles(block) if block else ():
            if new := RENAMED.get(title, {}).get(part):
                part, values = new, _converted(block, new, values)
        if (path := f"{name}.{part}") in state or path not in not_state:
            state[path] = values
    return state


def _converted(block: Any, part: str, values: NDArray[Any]) -> NDArray[Any]:
    """Convert renamed state. A Relay held its last output, and now holds whether it is on."""
    if part == "is_on" and values.dtype == float:
        return np.asarray(values != block.off, dtype=float)
    return values
