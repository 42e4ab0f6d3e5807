"""The limit: the same algorithm and recording in fixed-size C. It needs a compiler, `cc`."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .textbook import P0, Array, Trace

# At four parameters, vector instructions make it twice as slow.
FLAGS = ["-O3", "-march=native", "-fno-tree-vectorize", "-fno-math-errno", "-shared", "-fPIC"]


def prepare(u: Array, e: Array) -> Callable[[], Trace]:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/limit.so"
        subprocess.run(
            ["cc", *FLAGS, Path(__file__).with_name("limit.c"), "-o", library], check=True
        )
        compiled = ctypes.CDLL(library).run
    array = np.ctypeslib.ndpointer(np.float64, flags="C")
    compiled.argtypes = [ctypes.c_size_t, ctypes.c_double, *[array] * 5]
    n = len(u)

    def run() -> Trace:
        trace = Trace(np.empty((n, 4)), np.empty(n), np.empty((n, 4, 4)))
        compiled(n, P0[0, 0], u, e, *trace)
        return trace

    return run
