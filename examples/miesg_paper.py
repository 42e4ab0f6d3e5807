"""Both examples of "Filtering-Based Parameter Identification Methods for Multivariable Stochastic
Systems": its tables, and its figures of the error against k. Each figure is a median over seeds."""

import numpy as np
from matplotlib import pyplot as plt

import blockident as bi

SEEDS, STEPS = range(20), 3000
ROWS = np.array([100, 200, 500, 1000, 2000, 3000])
EXAMPLES = {
    "Example 1": {
        "A1": [[0.34, 0.21], [-0.47, 0.19]],
        "B1": [[2.43, -0.59], [-2.52, 0.27]],
        "C": [1, 0.07, 0.12],
        "D": [1, 0.18, 0.10],
    },
    "Example 2": {
        "A1": [[-0.30, 0.45, 0.28], [-0.40, 0.20, 0.50], [0.25, 0.30, 0.50]],
        "B1": [[1.35, -0.70, 0.90], [-2.25, 1.10, 0.10], [0.30, 0.10, 0.30]],
        "C": [1, -0.10],
        "D": [1, 0.25],
    },
}
PRINTED = {
    "Example 1": [27.1, 19.0, 11.4, 7.87, 5.44, 4.46],
    "Example 2": [23.9, 17.2, 11.3, 8.03, 5.71, 4.80],
}


def errors(A1, B1, C, D, method=bi.MIESG, sigma=0.1, **options):
    """The relative error of A and B at each sample, in percent."""
    m, d = len(A1), bi.Diagram()
    u = d.add("u", bi.WhiteNoise(shape=m))
    w = d.add("w", bi.ARMANoise(C=C, D=D, std=sigma, shape=m))
    y = d.add("y", bi.ARX(A=[np.eye(m), A1], B=[np.zeros((m, m)), B1]), u=u, e=w)
    d.add("est", method(na=1, nb=1, nc=len(C) - 1, nd=len(D) - 1, **options), u=u, y=y)
    runs = (bi.simulate(d, STEPS, seed=seed, record="est.parameters") for seed in SEEDS)
    truth = np.ravel([A1, B1])
    misses = [run["est.parameters"][:, : truth.size] - truth for run in runs]
    return np.median(100 * np.linalg.norm(misses, axis=2) / np.linalg.norm(truth), axis=0)


figure, panels = plt.subplots(2, 3, figsize=(12, 7), sharex=True, layout="constrained")
for (name, plant), row in zip(EXAMPLES.items(), panels, strict=True):
    methods = {
        "MIESG, literal": errors(**plant, safeguard=False),
        "MIESG": errors(**plant),
        "RecursiveCARARMA": errors(**plant, method=bi.RecursiveCARARMA),
    }
    lengths = {
        f"p = {p}": errors(**plant, safeguard=False, innovation_length=p) for p in (1, 2, 5, 9)
    }
    levels = {f"sigma = {s}": errors(**plant, safeguard=False, sigma=s) for s in (0.1, 0.5, 1, 2)}

    table = {"The paper": PRINTED[name]} | {key: e[ROWS - 1] for key, e in methods.items()}
    print(f"\n{name + ', k =':<18}", *(f"{k:>7}" for k in ROWS))
    for key, values in table.items():
        print(f"{key:<18}", *(f"{value:7.2f}" for value in values))

    curves = {"innovation lengths": lengths, "noise levels": levels, "methods": methods}
    for axes, (title, lines) in zip(row, curves.items(), strict=True):
        for label, error in lines.items():
            axes.plot(np.arange(50, STEPS + 1), error[49:], label=label)
        axes.plot(ROWS, PRINTED[name], "ko", markersize=4, label="the paper's table")
        axes.set(title=f"{name}: {title}", xlabel="k", ylabel="Error in A and B (%)")
        axes.set(
            **({"yscale": "log", "ylim": (0.1, 300)} if lines is methods else {"ylim": (0, 90)})
        )
        axes.legend(fontsize="small", loc="upper right", ncols=2)
figure.savefig("miesg_paper.png")
