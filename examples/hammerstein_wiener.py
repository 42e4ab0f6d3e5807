"""The example of "Multi-level Identification of Hammerstein-Wiener (N-L-N) System in Active
Experiment", through all the stages. The fitted model then runs beside the plant on a new input."""

import numpy as np

import blockident as bi

TAPS, MU, ETA = [0.6, 0.3, 0.1], [0.8, 0.2], [0.7, 0.4]
PLANT = bi.HammersteinWiener(A=[1], B=TAPS, input_coefficients=MU, output_coefficients=ETA)


def rig(excitation):
    d = bi.Diagram()
    z = d.add("z", bi.WhiteNoise(std=0.5 / 3**0.5, distribution="uniform"))  # within ±0.5
    d.add("y", PLANT, u=d.add("u", excitation), e=z)
    return d


experiments = bi.Diagram(steps=100_000)
experiments.add("passive", rig(bi.WhiteNoise(std=1 / 3**0.5, distribution="uniform")))
experiments.add("active", rig(bi.RandomBinary(levels=(0, 1))))


def identify(run):
    passive, active = ((run[f"{name}/u"], run[f"{name}/y"]) for name in ("passive", "active"))
    return bi.fit_hammerstein_wiener(passive, active, memory=2, input_degree=2, output_degree=2)


def square_errors(run):
    fit, errors = identify(run), {}
    for title, model in {"four stages": fit.staged, "polished": fit}.items():
        errors[f"{title}: gamma"] = np.mean((model.impulse_response - TAPS) ** 2)
        errors[f"{title}: eta"] = np.mean((model.output_coefficients - ETA) ** 2)
        errors[f"{title}: mu"] = np.mean((model.input_coefficients - MU) ** 2)
    return errors


fit = identify(bi.simulate(experiments))
print(f"After the four stages:\n{fit.staged}\n\nAfter the polish:\n{fit}")
bi.plot_stages(fit).save("hammerstein_wiener.png")

d = rig(bi.Chirp(0, 0.2, duration=2000))
d.add("miss", bi.Sum("+-"), u1="y", u2=d.add("model", fit.block(), u="u"))
miss = bi.simulate(d, steps=2000, seed=2)["miss"]
print(f"\nOn a chirp the model misses by {miss.std():.3f} RMS; the noise alone is 0.289.")

print("\nThe mean square error of a coefficient, over many experiments:")
print(bi.monte_carlo(experiments, runs=20, measure=square_errors))
