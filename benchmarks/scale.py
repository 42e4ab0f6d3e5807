"""Start-up, large diagrams, long runs and large pictures."""

import io
import sys
import tempfile

import blockident as bi
from benchmarks.speed import diagram
from benchmarks.timing import best_seconds, header, peak_megabytes, python, row

LONG_RUN = "from benchmarks.speed import *; bi.simulate(diagram(), 10**8, record=[])"


def chain(count: int) -> bi.Diagram:
    d = bi.Diagram()
    last = d.add("source", bi.WhiteNoise())
    kinds = [bi.Gain(0.5), bi.UnitDelay(), bi.ARX([1, -0.5], [0, 1], noise=False), bi.Sum("+-")]
    for i in range(count - 1):
        block = kinds[i % len(kinds)]
        last = d.add(f"block {i}", block, **dict.fromkeys(block.inputs, last))
    return d


def main() -> None:
    run = ["-m", "blockident", "run", "examples/identify_arx.json"]
    header("Job", "Cost")
    row("`blockident --help`", f"{best_seconds(lambda: python(*run[:2], '--help')):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        picture = ["--plot", f"{folder}/scope.png"]
        row(
            "`blockident run` with `--plot`",
            f"{best_seconds(lambda: python(*run, *picture)):.1f} s",
        )
    for count in 100, 1000, 10_000:
        ready = best_seconds(lambda count=count: bi.simulate(chain(count), 1), repeats=2)
        row(f"Build, check and start {count:,} blocks", f"{ready:.2f} s")
    if sys.platform == "linux":
        row("Peak memory of 1e8 steps, unrecorded", f"{peak_megabytes(LONG_RUN):.0f} MB")
    result = bi.simulate(diagram(), 10**6)
    drawing = best_seconds(lambda: bi.plot(result).savefig(io.BytesIO()), repeats=2)
    row("Draw 4 estimates with bands, 1e6 samples each", f"{drawing:.2f} s")
