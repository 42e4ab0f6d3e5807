"""A DC motor in physical units: one text is the plant, a fit to a test, and a filter in service.

The fit finds the resistance, the motor constant, the inertia and the friction from a short test.
The filter then follows the resistance as the winding warms up, and gives its temperature.
"""

import blockident as bi

TEXT = """
der(current) = (voltage - R * current - K * speed) / L
der(speed) = (K * current - b * speed) / J
"""
TRUE = {"R": 1.2, "L": 0.004, "K": 0.05, "J": 2e-4, "b": 1e-4}
AT_REST = {"current": 0, "speed": 0}


def rig(motor):
    """The motor on steps of voltage, with noisy sensors for its current and its speed."""
    d = bi.Diagram(dt=0.001)
    voltage = d.add("voltage", bi.RandomBinary((4, 12), hold=100))
    plant = d.add("motor", motor, voltage=voltage)
    d.add("current", bi.Sum(), u1=plant.current, u2=d.add("e1", bi.WhiteNoise(std=0.02)))
    noise = d.add("e2", bi.WhiteNoise(std=0.5))
    d.add("speed", bi.Sum(), u1=plant.speed, u2=noise)
    return d


test = bi.simulate(rig(bi.Equations(TEXT, TRUE, AT_REST)), steps=2000)
guess = bi.Equations(TEXT, {"R": 2, "L": 0.01, "K": 0.1, "J": 1e-3, "b": 1e-3}, AT_REST)
measured = {"current": test["current"], "speed": test["speed"]}
fit = bi.fit(test["voltage"], measured, model=guess, dt=0.001)
print(bi.validate(fit))

# Copper gains 0.39% of its resistance for each kelvin, and this winding warms by 3 K a second.
cold = {name: value for name, value in TRUE.items() if name != "R"}
warming = bi.Equations(TEXT + "warming = 3 * t; R = 1.2 * (1 + 0.0039 * warming)", cold, AT_REST)
d = rig(warming)
ekf = bi.EKF(
    fit.block(),
    estimate={"R": bi.Unknown(std=0.05, drift=2e-4)},
    noise={"current": 0.02, "speed": 0.5},
)
slow_speed = d.add("every 20 ms", bi.Hold(sample_time=0.02), u="speed")
est = d.add("est", ekf, voltage="voltage", current="current", speed=slow_speed)
winding = bi.Derived({"warming": "(R / cold - 1) / 0.0039"}, {"cold": fit.parameters[0]})
winding = d.add("winding", winding, u=est.parameters)
d.add("Warming", bi.Scope(truth="wired", ylabel="K"), u=winding.y, true="motor.warming")
result = bi.simulate(d, steps=20_000)
print(bi.summary(result))
bi.plot(result).save("motor.png")
