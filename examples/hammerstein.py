"""A two-input Hammerstein plant with coloured noise, estimated online and then in batch."""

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

fit = bi.fit_iml(result["u"], result["plant"], na=2, nb=2, nc=2, degree=2)
for method, theta in [("online", result.final("est.parameters")), ("batch", fit.parameters)]:
    print(f"Error, {method}: {np.linalg.norm(theta - truth) / np.linalg.norm(truth):.2%}")
