"""python -m benchmarks [PART ...] prints each part as a Markdown table."""

import importlib
import sys

PARTS = [
    "speed",
    "loop",
    "filters",
    "physical",
    "methods",
    "studies",
    "scale",
    "first_result",
    "logs",
    "editor",
]

for part in sys.argv[1:] or PARTS:
    importlib.import_module(f"benchmarks.{part}").main()
    print()
