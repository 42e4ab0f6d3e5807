"""A tank drains as the root of its level. A PID controller fills it, with a pump that saturates."""

import blockident as bi

AREA, OUTLET = 0.5, 0.02  # in m^2, and in m^3/s at a level of 1 m
tank = bi.Equations(
    "der(level) = (inflow - outlet * sqrt(level)) / area",
    parameters={"area": AREA, "outlet": OUTLET},
    initial={"level": 0},
)

d = bi.Diagram(dt=0.5)
wanted = d.add("set point", bi.Step(time=150, before=0.5, after=1.5))
miss = d.add("miss", bi.Sum("+-"), u1=wanted)
pump = d.add("pump", bi.PID(kp=0.1, ki=0.005, kd=0.05, lower=0, upper=0.04), u=miss)
level = d.add("tank", tank, inflow=pump)
d.connect(level, miss.u2)
d.add("Level", bi.Scope(truth="wired", ylabel="m"), u=level, true=wanted)
d.add("Inflow", bi.Scope(ylabel="m³/s"), u=pump)

result = bi.simulate(d, steps=600)
print(f"Level: {result.final('tank'):.3f} m, after a peak of {result['tank'].max():.3f} m.")
print(f"Inflow: {result.final('pump'):.4f} m^3/s; the outlet takes {OUTLET * 1.5**0.5:.4f}.")
bi.plot(result).save("tank.png")
bi.draw(d).save("tank_diagram.png")
