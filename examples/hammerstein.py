"""A two-input Hammerstein plant with coloured noise, estimated online and in batch."""

import numpy as np

import blockident as bi

A, C = [1, -1.5, 0.9], [1, 0.34, -0.30]
B = np.array([[0, 0], [2.6, 1.8], [-0.75, 1.8]])  # a column for each input
gamma = np.array([[0.09, 0.11], [0.24, 0.40]])  # of u and u^2, a row for each input

d = bi.Diagram()
u = d.add("u", bi.WhiteNoise(shape=2))
e = d.add("e", bi.WhiteNoise(std=0.5))
plant = d.add("plant", bi.Hammerstein(A, B, gamma, C), u=u, e=e)
est = d.add("est", bi.IML(na=2, nb=2, nc=2, degree=2), u=u, y=plant)

# IML gives each row of gamma the length 1, and leaves the gain to B.
lengths = np.linalg.norm(gamma, axis=1, keepdims=True)
truth = np.concatenate([A[1:], *(B[1:].T * lengths), C[1:], *(gamma / lengths)])
for title, channels in [("A and B", range(6)), ("C", range(6, 8)), ("Gamma", range(8, 12))]:
    some = d.add(f"{title} estimates", bi.Select(list(channels)), u=est.parameters)
    d.add(title, bi.Scope(truth=truth[channels], ylabel="Estimate"), u=some)

result = bi.simulate(d, steps=3000)
print(bi.summary(result))
bi.plot(result).save("hammerstein.png")


def errors(run):
    fit = bi.fit_iml(run["u"], run["plant"], na=2, nb=2, nc=2, degree=2)
    estimates = {"online": run.final("est.parameters"), "batch": fit.parameters}
    percent = 100 / np.linalg.norm(truth)
    return {name: percent * np.linalg.norm(theta - truth) for name, theta in estimates.items()}


study = bi.monte_carlo(d, runs=100, steps=3000, sweep={"e.std": [0.1, 0.5]}, measure=errors)
print(f"\nThe error over {study.runs} runs, in percent:")
for sigma, rows in study.table().groupby("e.std"):
    print(f"sigma = {sigma}: the online 95% intervals cover {rows['coverage'].mean():.1%}")
    for method in "online", "batch":
        error = study.at(sigma).final(method)
        print(f"  {method}: median {np.median(error):.2f}, worst {error.max():.2f}")
