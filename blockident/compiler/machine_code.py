"""Turning LLVM's IR into machine code in this process, through llvmlite's public interface."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from blockident.compiler import cache, llvm_ir
from blockident.compiler.fingerprints import digest
from blockident.compiler.tree import Function
from blockident.numerics import vectors
from blockident.structures import equations

MAX_UNROLLED = 11  # turns of a loop
LOCK = threading.RLock()  # held while translating, compiling and loading

_addresses: dict[str, int | None] = {}


class Effort(IntEnum):
    """LLVM's level of optimisation. Portable code gains little from more than LIGHT."""

    NONE = 0
    LIGHT = 1
    FULL = 3


def find(key: str, effort: Effort) -> int | None:
    """Return the address of a routine that this process has, or that the cache on disk had."""
    if (symbol := _symbol(key, effort)) not in _addresses:
        with LOCK:
            if symbol not in _addresses:
                _addresses[symbol] = _load(symbol, code) if (code := cache.read(symbol)) else None
    return _addresses[symbol]


def compiled(key: str, effort: Effort, translate: Callable[[], Function]) -> int:
    """Return the address of a routine, which is translated and compiled only if none is found."""
    if address := find(key, effort):  # which need not wait for another thread's compiling
        return address
    with LOCK:
        if address := find(key, effort):
            return address
        symbol = _symbol(key, effort)
        cache.write(symbol, code := _compile(llvm_ir.module_text(translate(), symbol), effort))
        return _load(symbol, code)


def compiled_in_single_precision(routine: Function) -> int:
    with LOCK:
        symbol = f"single_{len(_addresses)}"
        return _load(symbol, _compile(llvm_ir.module_text(routine, symbol, True), Effort.NONE))


@functools.lru_cache(maxsize=4096)
def _symbol(key: str, effort: Effort) -> str:
    return f"{effort.name.lower()}_{digest(key + _toolchain())}"


@functools.cache
def _toolchain() -> str:
    """Digest all that machine code depends on, other than its kernels."""
    folders = Path(__file__).parent, Path(equations.__file__).parent
    files = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    sources = [path.read_bytes() for path in [*files, Path(vectors.__file__)]]
    return digest(repr([llvmlite.__version__, llvm.get_process_triple(), _processor(), sources]))


@functools.cache
def _processor() -> dict[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}


def _new_machine(effort: Effort) -> Any:
    processor, target = _processor(), llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(opt=min(effort, 2), jit=True, **processor)


_machine = functools.cache(_new_machine)


def _compile(text: str, effort: Effort) -> bytes:
    machine = _machine(effort)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        if effort:
            tuning = llvm.create_pipeline_tuning_options(int(effort))
            tuning.loop_vectorization, tuning.slp_vectorization = effort is Effort.FULL, False
            tuning.loop_interleaving = False  # which only loops of hundreds of turns gain from
            passes = llvm.create_pass_builder(machine, tuning)
            with _unrolling_only_short_loops():
                passes.getModulePassManager().run(module, passes)
        return bytes(machine.emit_object(module))


@contextmanager
def _unrolling_only_short_loops() -> Iterator[None]:
    """Leave longer ones to be vectorised. The option is shared with numba, so it is put back."""
    llvm.set_option("blockident", f"-unroll-full-max-count={MAX_UNROLLED}")
    try:
        yield
    finally:
        llvm.set_option("blockident", f"-unroll-full-max-count={2**32 - 1}")


@functools.cache
def _loader() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(Effort.NONE))


def _load(symbol: str, code: bytes) -> int:
    loader = _loader()
    loader.add_object_file(llvm.ObjectFileRef.from_data(code))
    loader.finalize_object()
    _addresses[symbol] = address = int(loader.get_function_address(symbol))
    return address
