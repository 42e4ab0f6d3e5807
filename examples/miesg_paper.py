"""Both examples of Xia and Chen (2020), "Filtering-Based Parameter Identification Methods for
Multivariable Stochastic Systems": its tables, its Figure 3 of the estimates against k, and its
figures of the error against k. Each is a study of many seeds."""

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
# The paper's Tables 1 and 2, in its own letters: its c is our D, and its d is our C.
PRINTED_ESTIMATES = {
    "Example 1": {
        "a11": [0.31820, 0.29087, 0.30058, 0.30718, 0.31435, 0.31705],
        "a12": [0.19071, 0.19015, 0.19849, 0.20414, 0.19826, 0.19930],
        "a21": [-0.49919, -0.46008, -0.45017, -0.45085, -0.45203, -0.45256],
        "a22": [0.19094, 0.20269, 0.19320, 0.19148, 0.19971, 0.19937],
        "b11": [1.78343, 1.97435, 2.15929, 2.24258, 2.30107, 2.32585],
        "b12": [-0.36392, -0.43090, -0.49287, -0.52493, -0.54330, -0.55194],
        "b21": [-1.84309, -2.04914, -2.23926, -2.32552, -2.38841, -2.41420],
        "b22": [0.10917, 0.16315, 0.20417, 0.22542, 0.23612, 0.24193],
        "c1": [0.19719, 0.16972, 0.15718, 0.16812, 0.18093, 0.17411],
        "c2": [0.30485, 0.14739, 0.13923, 0.13329, 0.09666, 0.09603],
        "d1": [0.00360, 0.00345, 0.00422, 0.00412, 0.00426, 0.00443],
        "d2": [0.02543, 0.02647, 0.02684, 0.02739, 0.02792, 0.02811],
    },
    "Example 2": {
        "a11": [-0.27269, -0.32691, -0.29484, -0.29755, -0.29976, -0.29662],
        "a12": [0.48292, 0.47925, 0.46018, 0.45462, 0.45439, 0.45430],
        "a13": [0.14916, 0.16587, 0.20604, 0.22856, 0.24342, 0.24838],
        "a21": [-0.37780, -0.36285, -0.38617, -0.38781, -0.39033, -0.39405],
        "a22": [0.12212, 0.12412, 0.16615, 0.18400, 0.18349, 0.18549],
        "a23": [0.38669, 0.42406, 0.44468, 0.45743, 0.46705, 0.47374],
        "a31": [0.26876, 0.24843, 0.25928, 0.25579, 0.25030, 0.25315],
        "a32": [0.31417, 0.29867, 0.29703, 0.29889, 0.29861, 0.30047],
        "a33": [0.38377, 0.41180, 0.43509, 0.45396, 0.46774, 0.47453],
        "b11": [0.94218, 1.05946, 1.15933, 1.21302, 1.25295, 1.27135],
        "b12": [-0.62282, -0.63298, -0.65448, -0.66639, -0.67653, -0.67960],
        "b13": [0.76671, 0.79860, 0.82568, 0.84453, 0.86025, 0.86675],
        "b21": [-1.72820, -1.88151, -2.00584, -2.08070, -2.13062, -2.15230],
        "b22": [0.96728, 0.98775, 1.02537, 1.04164, 1.05887, 1.06517],
        "b23": [0.21155, 0.17143, 0.14957, 0.13677, 0.12570, 0.12159],
        "b31": [0.17930, 0.21668, 0.24420, 0.25904, 0.27193, 0.27810],
        "b32": [0.01120, 0.03576, 0.06050, 0.07209, 0.07881, 0.08311],
        "b33": [0.26013, 0.26116, 0.27545, 0.28067, 0.28621, 0.28834],
        "c1": [0.15333, 0.21247, 0.22209, 0.24500, 0.20059, 0.23616],
        "d1": [-0.02364, -0.02344, -0.02373, -0.02411, -0.02439, -0.02471],
    },
}
PRINTED_ERRORS = {
    "Example 1": [27.1, 19.0, 11.4, 7.87, 5.44, 4.46],
    "Example 2": [23.9, 17.2, 11.3, 8.03, 5.71, 4.80],
}


def in_our_order(printed):
    """The paper's names of the parameters, in the order of A, B, C and D here."""
    return sorted(printed, key=lambda name: "abdc".index(name[0]))


def studies(A1, B1, C, D):
    """The times, the estimates of the paper's method, and the errors of A and B in percent.

    The errors are by title and by label. Each array has a row for each run.
    """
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
    study = bi.monte_carlo(d, RUNS, STEPS + 1, truth=truth, record="literal.parameters")
    methods = {name: 100 * study.error(name) for name in ["literal", "MIESG", "RecursiveCARARMA"]}
    curves = {"innovation lengths": lengths, "noise levels": levels, "methods": methods}
    return study.time, study["literal.parameters"], curves


def print_row(title, values, form):
    print(f"{title:<22}", *(format(value, form) for value in values))


def draw_figure_3(time, estimates, truth, printed):
    """Draw the estimates of Example 1 against k, with the paper's table as dots."""
    figure, panels = plt.subplots(1, 3, figsize=(12, 4.5), sharex=True, layout="constrained")
    titles = {"a": "the entries of A", "b": "the entries of B", "cd": "the noise model"}
    for axes, (letters, title) in zip(panels, titles.items(), strict=True):
        for name in (name for name in printed if name[0] in letters):
            [line] = axes.plot(time, estimates[name], label=name)
            axes.plot(ROWS, printed[name], "o", color=line.get_color(), markersize=4)
            axes.axhline(truth[name], color=line.get_color(), linestyle="--", linewidth=0.7)
        axes.set(title=f"Example 1: {title}", xlabel="k", xlim=(0, None))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.supxlabel("Lines: our median. Dots: the paper's table. Dashes: the truth.", size=10)
    figure.savefig("miesg_estimates.png")


figure, panels = plt.subplots(2, 3, figsize=(12, 7), sharex=True, layout="constrained")
for (name, plant), row in zip(EXAMPLES.items(), panels, strict=True):
    time, runs, curves = studies(**plant)
    printed, at_rows = PRINTED_ESTIMATES[name], np.isin(time, ROWS)
    estimates = dict(zip(in_our_order(printed), np.median(runs, axis=0).T, strict=True))
    theta = [*np.ravel([plant["A1"], plant["B1"]]), *plant["C"][1:], *plant["D"][1:]]
    truth = dict(zip(estimates, theta, strict=True))

    print()
    print_row(f"{name}, k =", [*ROWS, "true"], ">8")
    for parameter, values in printed.items():
        print_row(f"{parameter:<4}the paper", [*values, truth[parameter]], "8.5f")
        print_row("    our median", estimates[parameter][at_rows], "8.5f")
    print("The error in percent")
    print_row("    the paper", PRINTED_ERRORS[name], "8.2f")
    for method, errors in curves["methods"].items():
        print_row(f"    {method}", np.median(errors, axis=0)[at_rows], "8.2f")

    if name == "Example 1":
        draw_figure_3(time, estimates, truth, printed)
    for axes, (title, bands) in zip(row, curves.items(), strict=True):
        for label, errors in bands.items():
            low, median, high = np.quantile(errors, [0.1, 0.5, 0.9], axis=0)
            axes.plot(time, median, label=label)
            axes.fill_between(time, low, high, alpha=0.15)
        axes.plot(ROWS, PRINTED_ERRORS[name], "ko", markersize=4, label="the paper's table")
        axes.set(title=f"{name}: {title}", xlabel="k", ylabel="Error in A and B (%)")
        axes.legend(fontsize="small", loc="upper right", ncols=2)
    row[0].set(ylim=(0, 90))
    row[1].set(ylim=(0, 90))
    row[2].set(yscale="log", ylim=(0.05, 300))
figure.savefig("miesg_paper.png")
