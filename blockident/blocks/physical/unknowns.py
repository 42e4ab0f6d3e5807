"""The parameters that a filter or a fit estimates, and values that are given by name."""

import functools
import math
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from blockident.errors import InputError, refuse, shown, unknown
from blockident.settings import Settings

T = TypeVar("T")
# Python's parser spells names so, which makes the micro sign and the Greek mu one letter.
Name = Annotated[str, AfterValidator(functools.partial(unicodedata.normalize, "NFKC"))]
ByName = dict[Name, T]


class Unknown(Settings):
    """What is known of a parameter that is to be estimated. Its first value is in the Equations.

    std: the standard deviation of that value's error. For a filter the default is half the value,
        and for a fit there is no limit.
    drift: the standard deviation of its change in each sample, for a filter to track.
    lower, upper: the bounds that the estimate keeps to.

    Example:
        >>> bi.Unknown(std=0.02, lower=0)
        Unknown(std=0.02, lower=0.0)
    """

    std: float | None = Field(default=None, gt=0)
    drift: float = Field(default=0.0, ge=0)
    lower: float | None = None
    upper: float | None = None

    def __init__(self, std: float | None = None, **others: Any) -> None:
        super().__init__(**({} if std is None else {"std": std}), **others)

    @property
    def bounds(self) -> tuple[float, float]:
        return as_bounds((self.lower, self.upper))

    def with_std(self, std: float | None) -> "Unknown":
        return Unknown(std, **self.model_dump(exclude_defaults=True, exclude={"std"}))

    def __repr__(self) -> str:
        given = self.model_dump(exclude_defaults=True).items()
        return f"Unknown({', '.join(f'{name}={value}' for name, value in given)})"


def as_bounds(given: tuple[float | None, float | None]) -> tuple[float, float]:
    lower, upper = given
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def _by_name(given: Any) -> Any:
    """Let plain names stand for parameters of which nothing more is known."""
    if isinstance(given, str | list | tuple):
        given = {str(name): Unknown() for name in ([given] if isinstance(given, str) else given)}
    if not isinstance(given, Mapping):
        raise ValueError('must be names, as in ["k"], or like {"k": bi.Unknown(std=0.1)}')
    return {name: _as_unknown(f"estimate.{name}", own) for name, own in given.items()}


def _as_unknown(place: str, given: Any) -> Unknown:
    if not isinstance(given, Unknown | Mapping):
        raise refuse(place, f"must be like bi.Unknown(std=0.1, lower=0); got {shown(given)}.")
    try:
        return given if isinstance(given, Unknown) else Unknown(**given)
    except InputError as error:
        raise InputError(*error.within(place)) from None


_FIELDS = {name: {"type": ["number", "null"]} for name in ("std", "drift", "lower", "upper")}
_ONE = {"type": "object", "properties": _FIELDS, "additionalProperties": False}
Unknowns = Annotated[
    ByName[Unknown],
    BeforeValidator(_by_name),
    WithJsonSchema({"type": ["object", "array"], "additionalProperties": _ONE}),
]


def check_names(place: str, given: Iterable[str], what: str, known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(*unknown(place, what, name, known).faults)


def check_bounds(place: str, value: float, lower: float, upper: float) -> None:
    if lower >= upper:
        raise refuse(
            place, f"the lower bound must be below the upper; got {lower:g} and {upper:g}."
        )
    if not lower <= value <= upper:
        problem = f"its first value, {value:g}, is outside its bounds, {lower:g} to {upper:g}."
        raise refuse(place, f"{problem} Change that value in the Equations, or the bounds.")
