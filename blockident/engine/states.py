"""A run's state by name, for checkpoints and for changes of parameters.

The state is whatever differs from a new run of the same diagram. So constants that derive from the
parameters are never carried over, and no block has to say which of its memory is which.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blockident.engine.memory import Memory
from blockident.errors import refuse

State = dict[str, NDArray[Any]]


def _walk(path: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, list):
        for i, item in enumerate(value):
            yield from _walk(f"{path}[{i}]", item)
    elif isinstance(value, tuple):
        for name, item in zip(value._fields, value, strict=True):  # type: ignore[attr-defined]
            yield from _walk(f"{path}.{name}", item)
    elif value.dtype != np.uint64:  # tables of indices are never state
        yield path, value


def arrays_of(memory: Memory) -> State:
    """Live views, such as `est.parameters` and `est.fit[0].factor.U`."""
    arrays = {str(terminal): memory.cells[place] for terminal, place in memory.places.items()}
    for key, value in memory.private.items():
        arrays.update(_walk(str(key), value))
    return arrays


def state_of(memory: Memory) -> State:
    fresh = arrays_of(Memory(memory.plan, 1))
    return {
        path: a.copy()
        for path, a in arrays_of(memory).items()
        if a.tobytes() != fresh[path].tobytes()
    }


def misfits(memory: Memory, state: Mapping[str, NDArray[Any]]) -> list[str]:
    kinds = {path: (a.shape, a.dtype) for path, a in arrays_of(memory).items()}
    return [path for path, a in state.items() if kinds.get(path) != (a.shape, a.dtype)]


def restore(memory: Memory, state: Mapping[str, NDArray[Any]]) -> None:
    if paths := misfits(memory, state):
        raise refuse(paths[0], "this state has no place of its size in the diagram.")
    live = arrays_of(memory)
    for path, values in state.items():
        live[path][...] = values
