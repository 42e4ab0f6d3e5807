"""The source of a kernel: its syntax tree, its comments, and the names that it can see."""

import ast
import builtins
import functools
import io
import linecache
import re
import tokenize
from collections.abc import Iterator
from typing import Any

from blockident.compiler.fingerprints import is_own
from blockident.errors import InputError, refuse

FOR_TOOLS = re.compile(r"# *(fmt:|noqa|type:)")

Definition = ast.FunctionDef | ast.Lambda


class Unsupported(Exception):
    """The error for code outside the subset. Its text says why, and the translator adds where."""


class Source:
    """A function's definition. One that was generated carries its text in `source_text`."""

    def __init__(self, function: Any) -> None:
        self.function, self.code = function, function.__code__
        lines = linecache.getlines(self.code.co_filename, function.__globals__)
        self._text = getattr(function, "source_text", None) or "".join(lines)
        self.arguments = self.code.co_varnames[: self.code.co_argcount]
        self.definition = self._definition()
        self.doc = (function.__doc__ or "").strip()

    def _definition(self) -> Definition:
        code = self.code
        found = list(_definitions(_parsed(self._text), code.co_name, code.co_firstlineno))
        if len(found) > 1:
            raise self.refusal(code.co_firstlineno, "give each lambda a line of its own.")
        if not found or [a.arg for a in found[0].args.args] != list(self.arguments):
            problem = "its source cannot be found. Define it in a file, and import that afresh."
            raise self.refusal(code.co_firstlineno, problem)
        return found[0]

    @property
    def title(self) -> str:
        """Its name after that of its class or module, such as `Gain.scale` or `vectors.dot`."""
        *owners, name = self.function.__qualname__.split(".")
        module = self.function.__module__.rpartition(".")[2] if is_own(self.function) else "user"
        return f"{owners[-1] if owners and owners[-1].isidentifier() else module}.{name}"

    @property
    def body(self) -> list[ast.stmt]:
        if isinstance(body := self.definition.body, list):
            return body
        return [ast.copy_location(ast.Return(body), body)]

    def outer(self, name: str) -> Any:
        """Return what a name that is no local variable stands for."""
        if name in self.code.co_freevars:
            return self.function.__closure__[self.code.co_freevars.index(name)].cell_contents
        if name in self.code.co_varnames:
            raise Unsupported(f"{name} is read before it is set, or after the loop that it counts")
        for scope in self.function.__globals__, vars(builtins):
            if name in scope:
                return scope[name]
        raise Unsupported(f"{name} is not defined")

    def comments(self, first: int, last: int) -> list[str]:
        """Return the comments on a range of lines."""
        every = _comments(self._text)
        return [every[line] for line in range(first, last + 1) if line in every]

    def refusal(self, line: int, problem: str) -> InputError:
        place = f"{self.function.__qualname__}, {self.code.co_filename}, line {line}"
        return refuse(place, problem)


_parsed = functools.lru_cache(maxsize=256)(ast.parse)


def _definitions(node: ast.AST, name: str, line: int) -> Iterator[Definition]:
    """Yield the functions of this name that begin on a line. Only what spans that is searched."""
    for child in ast.iter_child_nodes(node):
        first = min(
            getattr(part, "lineno", 0) for part in [child, *getattr(child, "decorator_list", [])]
        )
        if first <= line <= getattr(child, "end_lineno", line):
            if isinstance(child, Definition) and (getattr(child, "name", "<lambda>"), first) == (
                name,
                line,
            ):
                yield child
            yield from _definitions(child, name, line)


@functools.lru_cache(maxsize=256)
def _comments(text: str) -> dict[int, str]:
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    comments = (t for t in tokens if t.type == tokenize.COMMENT and not FOR_TOOLS.match(t.string))
    return {t.start[0]: t.string.lstrip("# ") for t in comments}
