"""An ARX plant and its estimator, beside the same diagram in other simulators.

blockident's time includes checking the diagram and drawing the noise. The peers are handed the
noise, and their models are built beforehand.
"""

import functools
import importlib
import math
from contextlib import AbstractContextManager
from unittest import mock

import numpy as np

import blockident as bi
from benchmarks.peers.textbook import DT, P0
from benchmarks.timing import best_seconds, header, row

RECORD = ["est.parameters", "est.error", "est.covariance"]
STEPS = 500_000
PEER_STEPS = {
    "c": 500_000,
    "numpy": 200_000,
    "jaxonomy": 500_000,
    "bdsim": 30_000,
    "pathsim": 30_000,
    "control": 30_000,
}


def diagram() -> bi.Diagram:
    d = bi.Diagram(dt=DT)
    u = d.add("u", bi.WhiteNoise())
    e = d.add("e", bi.WhiteNoise(std=0.1))
    plant = d.add("plant", bi.ARX(A=[1, -1.5, 0.7], B=[0, 1, 0.5]), u=u, e=e)
    d.add("est", bi.RecursiveARX(na=2, nb=2, nk=1, initial_covariance=P0), u=u, y=plant)
    return d


def unfused() -> AbstractContextManager[object]:
    """As in a diagram's first half second."""
    return mock.patch("blockident.engine.program.FUSING_SECONDS_PER_ARRAY", math.inf)


def main() -> None:
    d = diagram()
    truth = bi.simulate(d, STEPS, record=["u", "e", *RECORD])
    work = functools.partial(bi.simulate, d, STEPS, record=RECORD)
    with unfused():
        short = best_seconds(work, repeats=20) / STEPS
    ours = best_seconds(work, repeats=40) / STEPS
    random = np.random.Generator(np.random.SFC64(0))
    noise = best_seconds(lambda: random.standard_normal(4096), repeats=200) / 2048
    header("Simulator", "µs a step", "Times blockident's")
    row("blockident", f"{1e6 * ours:.3f}", "1")
    row("blockident, before it fuses", f"{1e6 * short:.3f}", f"{short / ours:.2f}")
    row("Drawing the noise alone", f"{1e6 * noise:.3f}", f"{noise / ours:.2f}")
    for peer, steps in PEER_STEPS.items():
        module = importlib.import_module(f"benchmarks.peers.with_{peer}")
        run = module.prepare(truth["u"][:steps], truth["e"][:steps])
        for name, values in zip(RECORD, run(), strict=True):
            np.testing.assert_allclose(values, truth[name][:steps], atol=1e-6, err_msg=peer)
        theirs = best_seconds(run, repeats=40 if peer == "c" else 3) / steps
        row(peer, f"{1e6 * theirs:.3g}", f"{theirs / ours:.3g}")
