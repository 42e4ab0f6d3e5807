"""Both examples of "Filtering-Based Parameter Identification Methods for Multivariable Stochastic
Systems": its tables, and its figures of the error against k. Each is a study of many seeds."""

import numpy as np
from matplotlib import pyplot as plt

import blockident as bi

RUNS, STEPS = 100, 3000
ROWS = [100, 200, 500, 1000, 2000, 3000]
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


def studies(A1, B1, C, D):
    """The relative error of A and B in percent, by title and by label: a row for each run."""
    m, d = len(A1), bi.Diagram()
    u = d.add("u", bi.WhiteNoise(shape=m))
    w = d.add("w", bi.ARMANoise(C=C, D=D, std=0.1, shape=m))
    y = d.add("y", bi.ARX(A=[np.eye(m), A1], B=[np.zeros((m, m)), B1]), u=u, e=w)
    orders = {"na": 1, "nb": 1, "nc": len(C) - 1, "nd": len(D) - 1}
    d.add("literal", bi.MIESG(**orders, safeguard=False), u=u, y=y)
    truth = [*np.ravel([A1, B1]), *[np.nan] * (len(C) + len(D) - 2)]  # NaN leaves out C and D

    def swept(parameter, symbol, values):
        study = bi.monte_carlo(d, RUNS, STEPS + 1, truth=truth, sweep={parameter: values})
        return {f"{symbol} = {value}": 100 * study.at(value).error() for value in values}

    lengths = swept("literal.innovation_length", "p", [1, 2, 5, 9])
    levels = swept("w.std", "sigma", [0.1, 0.5, 1, 2])

    d.add("MIESG", bi.MIESG(**orders), u=u, y=y)
    d.add("RecursiveCARARMA", bi.RecursiveCARARMA(**orders), u=u, y=y)
    study = bi.monte_carlo(d, RUNS, STEPS + 1, truth=truth)
    methods = {name: 100 * study.error(name) for name in ["literal", "MIESG", "RecursiveCARARMA"]}
    return study.time, {"innovation lengths": lengths, "noise levels": levels, "methods": methods}


figure, panels = plt.subplots(2, 3, figsize=(12, 7), sharex=True, layout="constrained")
for (name, plant), row in zip(EXAMPLES.items(), panels, strict=True):
    time, curves = studies(**plant)

    table = {"The paper": PRINTED[name]}
    for method, errors in curves["methods"].items():
        table[method] = np.median(errors, axis=0)[np.isin(time, ROWS)]
    print(f"\n{name + ', k =':<18}", *(f"{k:>7}" for k in ROWS))
    for title, values in table.items():
        print(f"{title:<18}", *(f"{value:7.2f}" for value in values))

    for axes, (title, bands) in zip(row, curves.items(), strict=True):
        for label, errors in bands.items():
            low, median, high = np.quantile(errors, [0.1, 0.5, 0.9], axis=0)
            axes.plot(time, median, label=label)
            axes.fill_between(time, low, high, alpha=0.15)
        axes.plot(ROWS, PRINTED[name], "ko", markersize=4, label="the paper's table")
        axes.set(title=f"{name}: {title}", xlabel="k", ylabel="Error in A and B (%)")
        axes.legend(fontsize="small", loc="upper right", ncols=2)
    row[0].set(ylim=(0, 90))
    row[1].set(ylim=(0, 90))
    row[2].set(yscale="log", ylim=(0.05, 300))
figure.savefig("miesg_paper.png")
