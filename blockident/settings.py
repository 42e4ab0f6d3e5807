"""Checked options, with pydantic's complaints put into plain words."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from blockident.errors import Fault, InputError, shown, unknown


class Settings(BaseModel):
    """Checked values that complain in this package's words."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            keys = [field.alias or name for name, field in type(self).model_fields.items()]
            raise InputError(*explain(error, keys, "key", values)) from None


def explain(
    error: ValidationError, known: Iterable[str], what: str, given: Mapping[str, Any]
) -> Iterator[Fault]:
    """Yield a fault for each field that pydantic refused."""
    # Each arm of a union complains. The telling complaint is from the arm of the right type.
    complaints = sorted(
        error.errors(), key=lambda complaint: complaint["type"].endswith(("_type", "literal_error"))
    )
    by_field = {complaint["loc"][:1]: complaint for complaint in reversed(complaints)}
    misspelt = any(complaint["type"] == "extra_forbidden" for complaint in complaints)
    for field, complaint in reversed(by_field.items()):
        name = "".join(map(str, field))
        if complaint["type"] == "extra_forbidden":
            yield from unknown(name, what, name, known).faults
        elif complaint["type"] == "missing":
            if not misspelt:
                yield Fault(name, f"this {what} is required. Give it a value.")
        else:
            rule = complaint["msg"].removeprefix("Value error, ").replace("Input should", "must")
            rule = rule.partition(", unable to parse")[0]
            indices = "".join(f"[{i}]" for i in complaint["loc"][1:] if isinstance(i, int))
            if isinstance(keyed := given.get(name), Mapping) and complaint["loc"][1:]:
                indices = f".{key}{indices}" if (key := complaint["loc"][1]) in keyed else indices
            yield Fault(name + indices, f"{rule}; got {shown(complaint['input'])}.")
