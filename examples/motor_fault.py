"""The friction of a motor doubles. A CUSUM detector sees the prediction error grow and resets the
estimator, which then finds the new friction. Without the reset, one model is fitted to both
motors, and its friction is that of neither."""

import numpy as np

import blockident as bi

DT, INERTIA, TORQUE_CONSTANT, FAULT = 0.01, 0.002, 0.05, 10  # in SI units


def motor(t, speed, current):
    drag = 0.01 if t < FAULT else 0.02
    return ((TORQUE_CONSTANT * current[0] - drag * speed[0]) / INERTIA,)


@bi.block
def Friction(a1):
    """From the pole of the sampled motor."""
    return -INERTIA / DT * np.log(-a1) if a1 < 0 else np.nan


d = bi.Diagram(DT)
current = d.add("current", bi.RandomBinary(levels=(1, 3), hold=20))
shaft = d.add("motor", bi.ODE(motor, initial=0), u=current)
speed = d.add("speed", bi.Sum(), u1=shaft, u2=d.add("noise", bi.WhiteNoise(std=0.02)))

model = bi.RecursiveARX(na=1, nb=1)
est = d.add("est", model.replace(reset_on="rising"), u=current, y=speed)
plain = d.add("plain", model, u=current, y=speed)
detector = d.add("detector", bi.CUSUM(), u=est.normalized_error)
d.connect(detector.alarm, est.reset)

d.add("Speed", bi.Scope(ylabel="rad/s"), u=speed)
d.add("Alarm", bi.Scope(), u=detector.alarm)
scope = d.add("Friction", bi.Scope(2, ylabel="N m s", limits=(0, 0.03)))
for name, source, port in [("with reset", est, scope.u1), ("without", plain, scope.u2)]:
    a1 = d.add(f"a1 {name}", bi.Select("a1"), u=source.parameters)
    d.connect(d.add(name, Friction(), a1=a1), port)

result = bi.simulate(d, steps=2000)
print(f"Fault at {FAULT} s; alarms at", result.time[result["detector.alarm"]], "s.")
for name in ["with reset", "without"]:
    print(f"Friction {name}: {result.final(name):.4f} N m s, for a true 0.02")
bi.plot(result).save("motor_fault.png")
bi.draw(d).save("motor_fault_diagram.png")
