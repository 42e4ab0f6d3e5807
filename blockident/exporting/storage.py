"""Where exported C keeps a diagram's memory: what changes in a struct, the rest as constants."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from blockident.compiler.c_code import CFile
from blockident.compiler.c_text import Namer, comment, indented, literal
from blockident.compiler.expressions import LARGEST_FLOAT
from blockident.compiler.tree import Scalar, Struct
from blockident.errors import refuse

MAX_BYTES = 32_000_000  # of state, and of constants
FEW = 8  # first values that are set one by one, however small their array


class Item(NamedTuple):
    """An array, a number, or one of the two structs of a record."""

    type: Scalar | Struct
    value: Any


class Storage:
    """The items that the code uses, each under a path that begins with its block's name."""

    def __init__(self, file: CFile) -> None:
        self._file = file
        self.items: dict[str, Item] = {}
        self.changing: set[str] = set()
        self._blocks = Namer(["tick", "t", "fault"])
        self._fields = defaultdict[str, Namer](Namer)

    def place(self, path: str) -> str:
        """Return the expression in C for an item, such as `s->est.parameters`."""
        block, _, name = path.partition(".")
        if not name:
            return f"s->{path}"
        owner = "s->" if path in self.changing else "constants."
        return f"{owner}{self._blocks(block)}.{self._fields[block](name)}"

    def address(self, path: str) -> str:
        return "&" * isinstance(self.items[path].type, Struct) + self.place(path)

    def _by_block(self, changing: bool) -> dict[str, dict[str, Item]]:
        groups = defaultdict[str, dict[str, Item]](dict)
        for path, item in self.items.items():
            block, _, name = path.partition(".")
            if name and (path in self.changing) == changing:
                groups[block][self._fields[block](name)] = item
        return groups

    def members(self, changing: bool) -> list[str]:
        """Declare the state or the constants, with a struct for each block."""
        lines = []
        for block, items in self._by_block(changing).items():
            fields = [self._file.member(i.type, name, _shape(i)) for name, i in items.items()]
            name = self._blocks(block)
            note = "" if name == block else f" {comment(block)[0]}"
            lines += ["struct {", *indented(fields), f"}} {name};{note}"]
        return lines

    def constants(self) -> list[str]:
        """Give the values of the constants, as the lines of an initialiser."""
        lines = []
        for block, items in self._by_block(False).items():
            values = [
                f".{name} = {self._initialiser(block, item)}," for name, item in items.items()
            ]
            lines += [f".{self._blocks(block)} = {{", *indented(values), "},"]
        return lines

    def _initialiser(self, block: str, item: Item, is_array: bool = True) -> str:
        if isinstance(item.type, Struct):
            fields = self._parts(item)
            texts = (f".{n} = {self._initialiser(block, part, many)}" for n, part, many in fields)
            return f"{{{', '.join(texts)}}}"
        numbers = item.value.ravel()
        count = len(np.trim_zeros(numbers.view(np.int64), "b"))  # by its bits, so that -0.0 counts
        values = ", ".join(self._literals(block, numbers[:count])) or "0"
        return f"{{{values}}}" if is_array else values

    def _parts(self, item: Item) -> Iterator[tuple[str, Item, bool]]:
        """Yield each field of a struct: its name in C, its item, and whether it is an array."""
        assert isinstance(item.type, Struct)
        self._file.type(item.type)
        for name, kind, shape, _ in item.type.fields.values():
            value = getattr(item.value, name)
            yield self._file.field_names[item.type](name), Item(kind, value), shape is not None

    def _literals(self, block: str, values: Any) -> list[str]:
        sizes = np.abs(values[np.isfinite(values)])
        if self._file.single and sizes.max(initial=0) > LARGEST_FLOAT:
            raise refuse(
                block, f"its value {sizes.max():g} does not fit a float. Export in double."
            )
        return [literal(value, self._file.single) for value in values.tolist()]

    def first_values(self, block: str, place: str, item: Item) -> Iterator[str]:
        """Yield the statements that give some state its first values, once it has been cleared."""
        if isinstance(item.type, Struct):
            for name, part, _ in self._parts(item):
                yield from self.first_values(block, f"{place}.{name}", part)
            return
        values = item.value.ravel()
        places = np.flatnonzero(values.view(np.int64))  # by its bits, so that -0.0 counts
        texts = self._literals(block, values[places])
        if len(places) == len(values) > 1 and len(set(texts)) == 1:
            yield f"for (int64_t i = 0; i < {len(values)}; i++) {place}[i] = {texts[0]};"
        elif len(places) <= max(FEW, len(values) // 4):
            yield from (f"{place}[{i}] = {text};" for i, text in zip(places, texts, strict=True))
        else:
            table = f"first[] = {{{', '.join(self._literals(block, values))}}};"
            lines = [f"static const {self._file.type(item.type)} {table}"]
            yield from ["{", *indented([*lines, f"memcpy({place}, first, sizeof first);"]), "}"]

    def restoring(self, path: str) -> list[str]:
        """Write the statements that put back the first values of an item, or of a field of it."""
        block, name, *fields = path.split(".")
        if (whole := f"{block}.{name}") not in self.changing:
            return []
        place, item = self.place(whole), self.items[whole]
        for field in fields:
            found = [
                (f"{place}.{n}", part)
                for n, part, _ in self._parts(item)
                if part.value is getattr(item.value, field)
            ]
            [(place, item)] = found
        return [f"memset(&{place}, 0, sizeof {place});", *self.first_values(block, place, item)]

    def check_size(self) -> None:
        if (size := max(self.size(changing=True), self.size(changing=False))) > MAX_BYTES:
            limit = f"an export holds at most {MAX_BYTES // 10**6} MB of state or of constants"
            raise refuse("", f"{limit}, not {size / 1e6:,.0f}. Make the diagram smaller.")

    def size(self, changing: bool) -> int:
        """Count the bytes of the state or the constants, but for padding."""
        items = (item for path, item in self.items.items() if (path in self.changing) == changing)
        return sum(map(self._bytes, items))

    def _bytes(self, item: Item) -> int:
        if isinstance(item.type, Struct):
            fields = item.type.fields.values()
            return sum(self._bytes(Item(f.type, getattr(item.value, f.name))) for f in fields)
        is_short = self._file.single and item.type is Scalar.REAL
        return max(int(item.value.size), 1) * (4 if is_short else 8)


def _shape(item: Item) -> tuple[int, ...] | None:
    return None if isinstance(item.type, Struct) else item.value.shape or (1,)
