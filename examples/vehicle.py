"""The mass of a lorry and the grade of the road, from the drive force and the speed, as C.

The mass stays the same and the grade drifts. They can be told apart because the force changes
quickly and the road does not. The filter is tried on a simulated drive, and then exported.
"""

import blockident as bi

MOTION = "der(speed) = (force - drag * speed^2) / mass - 9.81 * (rolling + grade)"
KNOWN = {"drag": 3.6, "rolling": 0.006}

guess = bi.Equations(MOTION, KNOWN | {"mass": 16_000, "grade": 0}, {"speed": 20})
unknown = {
    "mass": bi.Unknown(std=4000, lower=7000, upper=40_000),
    "grade": bi.Unknown(std=0.03, drift=2e-4),
}
monitor = bi.Diagram(dt=0.1)
ports = {name: monitor.add(name, bi.Inport()) for name in ("force", "speed")}
est = monitor.add("est", bi.EKF(guess, unknown, noise={"speed": 0.03}), **ports)
monitor.add("estimates", bi.Outport(), u=est.parameters)
monitor.add("stderr", bi.Outport(), u=est.stderr)

# Without a value for it, the grade is an input of the same equation.
lorry = bi.Equations(MOTION, KNOWN | {"mass": 21_000}, {"speed": 20})
d = bi.Diagram(dt=0.1)
force = d.add("force", bi.RandomBinary((-4000, 9500), hold=40))
road = d.add("road", bi.Sine(frequency=0.005, amplitude=0.02))
plant = d.add("lorry", lorry, force=force, grade=road)
speed = d.add("speed", bi.Sum(), u1=plant.speed, u2=d.add("noise", bi.WhiteNoise(std=0.03)))
ecu = d.add("ecu", bi.Subsystem(monitor), force=force, speed=speed)
truth = d.add("truth", bi.Mux(), u1=d.add("mass", bi.Constant(21_000)), u2=road)
d.add("Mass (kg) and grade", bi.Scope(truth="wired"), u=ecu.estimates, true=truth)
result = bi.simulate(d, steps=4000)
print(bi.summary(result))
bi.plot(result).save("vehicle.png")

drive = {"force": result["force"], "speed": result["speed"]}
print(bi.export(monitor, "vehicle", float32=True, inputs=drive))
