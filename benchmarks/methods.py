"""The papers' online methods on the papers' examples, beside the same methods in plain NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import blockident as bi
from benchmarks.timing import best_seconds, header, row
from tests import transcriptions
from tests.papers import EXAMPLE_1, EXAMPLE_2, Hammerstein

STEPS = 20_000  # long enough that the millisecond of setting up a run is small beside it


def compare(title: str, block: bi.Block, data: dict[str, Any], plain: Callable[..., Any]) -> None:
    ours = best_seconds(lambda: bi.simulate(block, inputs=data, record=["parameters"]), repeats=20)
    theirs = best_seconds(lambda: plain(**data), repeats=2)
    row(title, f"{1e6 * ours / STEPS:.2f}", f"{1e6 * theirs / STEPS:.0f}", f"{theirs / ours:.0f}")


def main() -> None:
    header("Method", "blockident, µs a step", "NumPy, µs a step", "Ratio")
    for number, example in enumerate([EXAMPLE_1, EXAMPLE_2], 1):
        data, orders = example.data(0, steps=STEPS), example.orders
        miesg = functools.partial(transcriptions.miesg, **orders, innovation_length=9)
        cararma = functools.partial(transcriptions.cararma, **orders)
        for title, block, plain in [
            ("MIESG, literal", bi.MIESG(**orders, safeguard=False), miesg),
            ("MIESG", bi.MIESG(**orders), miesg),
            ("RecursiveCARARMA", bi.RecursiveCARARMA(**orders), cararma),
        ]:
            compare(f"{title}, Example {number}", block, data, plain)
    plant = Hammerstein()
    iml = functools.partial(transcriptions.iml, **plant.orders, start=plant.theta)
    compare("IML", bi.IML(**plant.orders), plant.data(0, steps=STEPS), iml)
