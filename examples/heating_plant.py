"""Three heaters warm two zones, with gains that drift. RLS and the Kalman filter track them, each
as one full model (MIMO) and as one model per zone that sees only its own past (MISO)."""

import numpy as np

import blockident as bi

A = [np.eye(2), np.diag([-0.9, -0.8])]  # the zones do not warm each other
B = np.array([np.zeros((2, 3)), [[0.5, 0.3, 0.1], [0.1, 0.4, 0.7]]])
NOISE = 0.05

d = bi.Diagram(dt=1.5)
power = d.add("power", bi.RandomBinary(levels=(0, 1), hold=3, shape=3))
phases = np.arange(B.size).reshape(B.shape)
gains = d.add("gains", bi.Sine(1 / 3000, amplitude=0.3 * B, phase=phases, offset=B))
e = d.add("e", bi.WhiteNoise(std=NOISE, shape=2))
zones = d.add("zones", bi.VaryingARX(), A=d.add("A", bi.Constant(A)), B=gains, u=power, e=e)

for form, poles in [("mimo", 4), ("miso", 2)]:
    model = bi.RecursiveARX(na=1, nb=1, structure=form)
    drift = [0] * poles + [1e-5] * 6  # the Kalman filter can be told that only the gains move
    d.add(f"RLS {form}", model.replace(forgetting=0.98), u=power, y=zones)
    d.add(
        f"RKF {form}",
        model.replace(process_noise=drift, measurement_noise=NOISE**2),
        u=power,
        y=zones,
    )

true = d.add("true gains", bi.Select([6, 7, 8]), u=gains)
d.add("Temperatures", bi.Scope(ylabel="K above ambient"), u=zones)
for method in ["RLS", "RKF"]:
    first_zone = bi.Select(["b1[y1,u1]", "b1[y1,u2]", "b1[y1,u3]"])
    found = d.add(f"{method} gains", first_zone, u=f"{method} miso.parameters")
    d.add(f"{method}, zone 1", bi.Scope(truth="wired", ylabel="Gain"), u=found, true=true)

result = bi.simulate(d, steps=3000)
bi.plot(result).save("heating_plant.png")
print("RMS error     poles   gains")
for name in result.blocks(bi.RecursiveARX):
    poles = np.diagonal(result[f"{name}.A"][200:, 1] - A[1], axis1=1, axis2=2)
    misses = (result[f"{name}.B"] - result["gains"])[200:, 1]
    print(f"{name:<12}", *(f"{np.sqrt(np.mean(x**2)):7.4f}" for x in (poles, misses)))
