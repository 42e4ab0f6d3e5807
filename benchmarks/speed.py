"""An ARX plant and its estimator, beside the same diagram in other simulators.

blockident's time includes checking the diagram and drawing the noise. The peers are handed the
noise, and their models are built beforehand.
"""

import importlib

import numpy as np

import blockident as bi
from benchmarks.peers.textbook import DT, P0
from benchmarks.timing import best_in_turns, header, row

RECORD = ["est.parameters", "est.error", "est.covariance"]
STEPS = 500_000
PEER_STEPS = {
    "c": 500_000,
    "numpy": 20_000,
    "jaxonomy": 500_000,
    "bdsim": 5_000,
    "pathsim": 5_000,
    "control": 5_000,
}


def diagram() -> bi.Diagram:
    d = bi.Diagram(dt=DT)
    u = d.add("u", bi.WhiteNoise())
    e = d.add("e", bi.WhiteNoise(std=0.1))
    plant = d.add("plant", bi.ARX(A=[1, -1.5, 0.7], B=[0, 1, 0.5]), u=u, e=e)
    d.add("est", bi.RecursiveARX(na=2, nb=2, nk=1, initial_covariance=P0), u=u, y=plant)
    return d


def main() -> None:
    d, random = diagram(), np.random.Generator(np.random.SFC64(0))
    truth = bi.simulate(d, STEPS, record=["u", "e", *RECORD])

    def ours() -> None:
        bi.simulate(d, STEPS, record=RECORD)

    def with_stderr() -> None:
        bi.simulate(d, STEPS, record=[*RECORD, "est.stderr"])

    def draw() -> None:
        for _ in range(STEPS // 2000):
            random.standard_normal(4000)

    entries = {
        "blockident": (ours, STEPS),
        "blockident, with `stderr` too": (with_stderr, STEPS),
        "Drawing the noise alone": (draw, STEPS),
    }
    for peer, steps in PEER_STEPS.items():
        module = importlib.import_module(f"benchmarks.peers.with_{peer}")
        run = module.prepare(truth["u"][:steps], truth["e"][:steps])
        for name, values in zip(RECORD, run(), strict=True):
            np.testing.assert_allclose(values, truth[name][:steps], atol=1e-6, err_msg=peer)
        entries[peer] = run, steps
    works, lengths = zip(*entries.values(), strict=True)
    each = np.divide(best_in_turns(*works, rounds=25), lengths)
    header("Simulator", "µs a step", "Times blockident's")
    for title, seconds in zip(entries, each, strict=True):
        row(title, f"{1e6 * seconds:.3g}", f"{seconds / each[0]:.3g}")
