"""Exported estimators on an emulated Cortex-M4: code, memory, and instructions in a step."""

import re
import tempfile
from pathlib import Path

import blockident as bi
from benchmarks.timing import header, row
from tests.exported import CORTEX_M4, estimator_diagram, output_of, rest_and_gap, run_on_cortex_m4

TIMING = Path(__file__).with_name("step_timing.c")
FORGETTING = bi.RecursiveARX(2, 2, forgetting=0.99)
CASES = {
    "`RecursiveARX(2, 2, forgetting=0.99)`": (FORGETTING, "parameters", True),
    "The same in double": (FORGETTING, "parameters", False),
    "The same in float, with `stderr`": (FORGETTING, "stderr", True),
    '`RecursiveARX(2, 2, forgetting="auto")`': (
        FORGETTING.replace(forgetting="auto"),
        "parameters",
        True,
    ),
    "`RecursiveOE(2, 2, forgetting=0.999)`": (
        bi.RecursiveOE(2, 2, forgetting=0.999),
        "parameters",
        True,
    ),
}


def main() -> None:
    header("Estimator", "Code, bytes", "State, bytes", "Stack, bytes", "Mean step", "Longest step")
    for title, (block, output, float32) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            d = estimator_diagram(block, output)
            exported = bi.export(d, folder, name="it", inputs=rest_and_gap(), float32=float32)
            assert run_on_cortex_m4(exported).startswith("PASSED")
            figures = run_on_cortex_m4(exported, TIMING).split()
            output_of("arm-none-eabi-gcc", *CORTEX_M4, "-O2", "-c", "it.c", folder=folder)
            code = re.findall(r"\d+", output_of("arm-none-eabi-size", "it.o", folder=folder))[0]
        row(title, *(f"{int(figure):,}" for figure in [code, *figures]))
