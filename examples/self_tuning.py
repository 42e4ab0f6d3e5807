"""A self-tuning regulator: the poles are placed anew at every sample, from the estimated model.
Half way through, the plant's gain triples, and the loop soon has its old step response again."""

import blockident as bi

d = bi.Diagram(dt=0.1)
r = d.add("r", bi.Relay(off=-1), u=d.add("beat", bi.Sine(0.1, phase=0.01)))  # a square wave
A = d.add("A", bi.Constant([1, -1.5, 0.7]))
B = d.add("B", bi.Step(time=42, before=[0, 0.1, 0.05], after=[0, 0.3, 0.15]))
y = d.add("plant", bi.VaryingARX(), A=A, B=B, e=d.add("e", bi.WhiteNoise(std=0.005)))

# The first guess needs some gain, or there is nothing to design for and the input stays at zero.
guess = {"initial_parameters": [0, 0, 1, 0], "initial_covariance": 100}
est = d.add("est", bi.RecursiveARX(na=2, nb=2, forgetting=0.95, **guess), y=y)
regulator = bi.PolePlacement(poles=[1, -1.2, 0.36], lower=-4, upper=4)  # both at 0.6
u = d.add("regulator", regulator, A=est.A, B=est.B, r=r, y=y)
d.connect(u, y.u)
d.connect(u, est.u)

d.add("Output", bi.Scope(truth="wired", ylabel="y and its set point"), u=y, true=r)
d.add("Input", bi.Scope(), u=u)
d.add("Estimated B", bi.Scope(truth="wired", limits=(-0.1, 0.5)), u=est.B, true=B)

result = bi.simulate(d, steps=800)
print(bi.summary(result))
bi.plot(result).save("self_tuning.png")
bi.draw(d).save("self_tuning_diagram.png")
