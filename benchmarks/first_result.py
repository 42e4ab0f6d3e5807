"""The time to a first result in a new process, with an empty cache and with a full one."""

import tempfile

from benchmarks.timing import ROOT, best_seconds, header, python, row

IMPORTS = "import numpy, pydantic, networkx, llvmlite.binding"
FIRST = """
import numpy as np, blockident as bi
block, random = bi.{}, np.random.default_rng(0)
bi.simulate(block, inputs={{port: random.normal(size=300) for port in block.inputs}})
"""
ESTIMATORS = [
    "RLS()",
    "RecursiveARX(2, 2, forgetting='auto')",
    "MIESG(2, 2, 1, 1)",
    "RecursiveBJ(2, 2, 2, 2)",
    "IML(2, 2, 1, 3)",
]
EXAMPLES = ["identify_arx.json", "closed_loop.json", "measured_log.json"]


def cold_and_warm(*arguments: str) -> tuple[float, float]:
    def cold() -> None:
        with tempfile.TemporaryDirectory() as empty:
            python(*arguments, BLOCKIDENT_CACHE=empty)

    with tempfile.TemporaryDirectory() as cache:
        warm = best_seconds(lambda: python(*arguments, BLOCKIDENT_CACHE=cache), repeats=3)
    return best_seconds(cold, repeats=3), warm


def main() -> None:
    imports = best_seconds(lambda: python("-c", IMPORTS))
    jobs = {f"`{block}`": ["-c", FIRST.format(block)] for block in ESTIMATORS}
    for file in EXAMPLES:
        jobs[f"`blockident run {file}`"] = [
            "-m",
            "blockident",
            "run",
            str(ROOT / "examples" / file),
        ]
    header("Job", "Empty cache, s", "Full cache, s", f"Empty, over the imports' {imports:.2f} s")
    for title, arguments in jobs.items():
        cold, warm = cold_and_warm(*arguments)
        row(title, f"{cold:.2f}", f"{warm:.2f}", f"{cold / imports:.1f}")
