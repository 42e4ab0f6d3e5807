"""A load is coupled to an engine, whose inertia jumps. An estimator with no tuning follows the
change from the throttle and a noisy speed sensor. Its residuals, its standard errors and a
simulation of its model then show how far to trust it."""

import numpy as np

import blockident as bi

DT, COUPLED = 0.05, 80  # in seconds
ALONE, LOADED = 0.4, 1.0  # the inertia, in kg m^2


def engine(t, speed, throttle):
    torque = 180 * (1 - np.exp(-3 * throttle[0]))
    drag = 0.1 * speed[0] + 0.002 * speed[0] ** 2
    return ((torque - drag) / (ALONE if t < COUPLED else LOADED),)


d = bi.Diagram(DT)
throttle = d.add("throttle", bi.RandomBinary(levels=(0.27, 0.33), hold=30))
shaft = d.add("engine", bi.ODE(engine, initial=207), u=throttle)
speed = d.add("speed", bi.Sum(), u1=shaft, u2=d.add("noise", bi.WhiteNoise(std=0.5)))

# The sensor's noise is white, which calls for output error. The intercept is the operating point.
model = bi.RecursiveOE(nb=1, nf=1, intercept=True, forgetting="auto")
est = d.add("est", model, u=throttle, y=speed)

# Near 207 rad/s the drag has this slope, and so the sampled engine has f1 = -exp(-DT slope / J).
slope = 0.1 + 2 * 0.002 * 207
true = d.add("true f1", bi.Step(COUPLED, *-np.exp(-DT * slope / np.array([ALONE, LOADED]))))
f1 = d.add("f1", bi.Select("f1"), u=est.parameters)

d.add("Speed", bi.Scope(ylabel="rad/s"), u=speed)
d.add("Residuals", bi.Scope(ylabel="rad/s"), u=est.error)
d.add("Estimate", bi.Scope(truth="wired", ylabel="f1"), u=f1, true=true)
d.add("Forgetting factor", bi.Scope(ylabel="λ"), u=est.forgetting_factor)

result = bi.simulate(d, steps=4000)
print(bi.summary(result))
before, after = (-DT / np.log(-result["est.F"][k, 1]) for k in (round(COUPLED / DT) - 1, -1))
print(f"\nThe time constant went from {before:.3f} s to {after:.3f} s.")
print(f"So the inertia grew {after / before:.2f} times, for a true {LOADED / ALONE}.\n")

verdict = bi.validate(result)
print(verdict)
bi.plot(result).save("engine_inertia.png")
bi.plot_validation(verdict).save("engine_inertia_validation.png")
