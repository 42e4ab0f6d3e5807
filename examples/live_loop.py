"""An estimator in an acquisition loop, a sample at a time. The program stops half way, and goes
on from its checkpoint with nothing lost."""

import numpy as np
from matplotlib import pyplot as plt

import blockident as bi

DT, TRUTH = 0.1, {"a1": -0.9, "b1": 0.5}


def acquire():
    """Stands in for the hardware: yields the input and the output, as they are measured."""
    random, y = np.random.default_rng(0), 0.0
    while True:
        u = random.choice([-1.0, 1.0])
        yield u, y
        y = 0.9 * y + 0.5 * u + random.normal(scale=0.1)


def follow(live, rig, samples):
    estimates = []
    for _ in range(samples):
        u, y = next(rig)
        estimates.append(live.step(u=u, y=y)["est.parameters"])
    return estimates


d = bi.Diagram(DT)
d.add("est", bi.RecursiveARX(na=1, nb=1), u=d.add("u", bi.Inport()), y=d.add("y", bi.Inport()))

rig, live = acquire(), bi.Simulation(d)
estimates = follow(live, rig, 150)
live.save("live_loop.npz")

live = bi.Simulation.load("live_loop.npz")  # the file holds the diagram too
print(f"Resumed at sample {live.tick}.")
estimates += follow(live, rig, 150)
print("Final estimate:", estimates[-1].round(3), "for a true", list(TRUTH.values()))
unbroken = follow(bi.Simulation(d), acquire(), 300)
print("Equal to an unbroken run:", np.array_equal(estimates, unbroken))

figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
axes.plot(DT * np.arange(300), estimates, label=list(TRUTH))
axes.hlines(list(TRUTH.values()), 0, 300 * DT, ["C0", "C1"], "dashed")
axes.axvline(150 * DT, color="grey", label="checkpoint")
axes.set(xlabel="Time (s)", ylabel="Estimate")
axes.legend()
figure.savefig("live_loop.png")
bi.draw(d).save("live_loop_diagram.png")
