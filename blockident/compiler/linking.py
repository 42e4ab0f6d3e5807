"""A numba pipeline for functions that are only ever linked into an adapter.

numba would turn each of them into machine code, with all that it calls. None of that would run,
and making it takes most of the time of compiling a kernel whose calls are nested.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnbuiltLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Leave inlining to the adapter."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnly(Compiler):  # type: ignore[misc]
    def compile_extra(self, func: Any) -> Any:
        context = self.state.targetctx
        self.state.library = _UnbuiltLibrary(context.codegen(), func.__name__)
        context.get_executable = lambda *_: object().__dir__  # any new built-in serves as a key
        return super().compile_extra(func)
