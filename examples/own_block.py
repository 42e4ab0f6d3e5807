"""A function becomes a compiled block. One with a known drag is the plant; another, with a drag
of 1, makes the regressor from which RLS finds that drag."""

import blockident as bi


@bi.block
def Drag(speed, wind, coefficient=1.0):  # two inputs and, as it has a default, a parameter
    """The force of the air on a vehicle."""
    return coefficient * (speed - wind) * abs(speed - wind)


d = bi.Diagram(dt=0.1)
speed = d.add("speed", bi.Sine(0.05, amplitude=10, offset=15))
wind = d.add("wind", bi.ARMANoise(D=[1, -0.95], std=0.5))
drag = d.add("drag", Drag(coefficient=0.4), speed=speed, wind=wind)
force = d.add("force", bi.Sum(), u1=drag, u2=d.add("noise", bi.WhiteNoise(std=10)))
regressor = d.add("regressor", Drag(), speed=speed, wind=wind)
est = d.add("est", bi.RLS(), regressors=regressor, y=force)
d.add("Force", bi.Scope(2, ylabel="N"), u1=force, u2=est.prediction)
d.add("Coefficient", bi.Scope(truth=[0.4], ylabel="kg/m"), u=est.parameters)

result = bi.simulate(d, steps=400)
print(bi.summary(result))
bi.plot(result).save("own_block.png")
bi.draw(d).save("own_block_diagram.png")
