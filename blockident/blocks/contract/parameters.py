"""The types of block parameters."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

import numpy as np
from pydantic import BaseModel, Field, PlainSerializer, WithJsonSchema
from pydantic.fields import FieldInfo
from pydantic.functional_validators import AfterValidator, BeforeValidator, PlainValidator

from blockident.arrays import Floats, as_floats
from blockident.blocks.contract.ports import MAX_CHANNELS

MAX_LAGS = 10_000
MAX_PORTS = 10_000

T = TypeVar("T")
Structural = Annotated[T, "structural"]  # it gives the state its meaning, so `set` refuses it

if TYPE_CHECKING:

    class Parameters:
        """Pydantic's BaseModel, without the constructor that type checkers make up for it.

        That one would refuse values by position, and values that are converted, like shape=2.
        """

        model_fields: ClassVar[dict[str, FieldInfo]]
        model_fields_set: set[str]

        def __init__(self, **values: Any) -> None: ...
        def __iter__(self) -> Iterator[tuple[str, Any]]: ...
        def model_dump(self, **options: Any) -> dict[str, Any]: ...
        def model_dump_json(self) -> str: ...
        @classmethod
        def model_json_schema(cls, **options: Any) -> dict[str, Any]: ...
else:
    Parameters = BaseModel


def is_structural(field: FieldInfo) -> bool:
    return "structural" in field.metadata


def has_own_sample_time(block: type["Parameters"]) -> bool:
    """Whether its parameter `dt` is an OwnSampleTime. A user's block may mean anything by it."""
    return "dt" in block.model_fields and "own sample time" in block.model_fields["dt"].metadata


def _frozen(value: Any) -> Floats:
    """Return a read-only copy of the value as an array of floats."""
    array = as_floats(value).copy()
    if array.size == 0:
        raise ValueError("must not be empty")
    array.flags.writeable = False
    return array


def must(rule: str, holds: Callable[[Any], Any]) -> AfterValidator:
    """Make the validator that refuses a value with "must <rule>", unless `holds` is true of it."""

    def check(value: T) -> T:
        if not holds(value):
            raise ValueError(f"must {rule}")
        return value

    return AfterValidator(check)


def _to_json(array: Floats) -> Any:
    """Convert an array to nested lists. JSON has no NaN or infinity: they become null and text."""
    cells = (array := np.asarray(array)).astype(object)
    cells[np.isnan(array)] = None
    cells[array == np.inf], cells[array == -np.inf] = "inf", "-inf"
    return cells.tolist()


def _nested_schema(*cells: str, depth: int = 3) -> dict[str, Any]:
    items = {"items": _nested_schema(*cells, depth=depth - 1)} if depth else {}
    return {"type": [*cells, "array"], **items}


# Anything array-like goes in, and a read-only float array comes out: hence Any.
Samples = Annotated[
    Any,
    PlainValidator(_frozen),
    PlainSerializer(_to_json, when_used="json"),
    WithJsonSchema(_nested_schema("number", "null", "string")),
]
_FINITE = must("be finite", lambda array: np.isfinite(array).all())
Array = Annotated[Samples, _FINITE, WithJsonSchema(_nested_schema("number"))]
Nonnegative = Annotated[Array, must("not be negative", lambda array: (array >= 0).all())]
Positive = Annotated[Array, must("be positive", lambda array: (array > 0).all())]
Limit = Annotated[
    Samples,
    must("be finite", lambda array: array.ndim or np.isfinite(array)),
    AfterValidator(lambda array: array if array.ndim else float(array)),
]
UserFunction = Annotated[
    Callable[..., Any], PlainSerializer(lambda f: f.__name__, when_used="json")
]
OwnSampleTime = Annotated[
    float | None,
    "own sample time",
    Field(
        gt=0,
        kw_only=True,
        description="The seconds between the samples that its coefficients describe. It then runs "
        "at that rate in any diagram, and a diagram without a dt takes this one.",
    ),
]
Order = Annotated[int, Field(ge=0, le=MAX_LAGS)]
PortCount = Annotated[int, Field(ge=1, le=MAX_PORTS)]
Shape = Annotated[
    tuple[Annotated[int, Field(ge=1)], ...],
    Field(max_length=3),
    BeforeValidator(lambda size: (size,) if isinstance(size, int | np.integer) else size),
    must(f"have at most {MAX_CHANNELS:,} channels", lambda shape: math.prod(shape) <= MAX_CHANNELS),
    WithJsonSchema({"type": ["integer", "array"], "minimum": 1, "items": {"type": "integer"}}),
]
