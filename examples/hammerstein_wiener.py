"""The example of "Multi-level Identification of Hammerstein-Wiener (N-L-N) System in Active
Experiment", through all the stages. The fitted model then runs beside the plant on a new input."""

import blockident as bi

PLANT = bi.HammersteinWiener(
    A=[1], B=[0.6, 0.3, 0.1], input_coefficients=[0.8, 0.2], output_coefficients=[0.7, 0.4]
)


def rig(excitation):
    d = bi.Diagram()
    z = d.add("z", bi.WhiteNoise(std=0.5 / 3**0.5, distribution="uniform"))  # within ±0.5
    d.add("y", PLANT, u=d.add("u", excitation), e=z)
    return d


def experiment(excitation, seed):
    result = bi.simulate(rig(excitation), steps=100_000, seed=seed)
    return result["u"], result["y"]


fit = bi.fit_hammerstein_wiener(
    passive=experiment(bi.WhiteNoise(std=1 / 3**0.5, distribution="uniform"), seed=0),
    active=experiment(bi.RandomBinary(levels=(0, 1)), seed=1),
    memory=2,
    input_degree=2,
    output_degree=2,
)
print(f"After the four stages:\n{fit.staged}\n\nAfter the polish:\n{fit}")
bi.plot_stages(fit).save("hammerstein_wiener.png")

d = rig(bi.Chirp(0, 0.2, duration=2000))
d.add("miss", bi.Sum("+-"), u1="y", u2=d.add("model", fit.block(), u="u"))
miss = bi.simulate(d, steps=2000, seed=2)["miss"]
print(f"\nOn a chirp the model misses by {miss.std():.3f} RMS; the noise alone is 0.289.")
