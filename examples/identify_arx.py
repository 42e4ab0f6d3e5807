"""Identify a second-order plant online, and draw the estimates as they settle."""

import blockident as bi

d = bi.Diagram(dt=0.1)
u = d.add("u", bi.WhiteNoise())
e = d.add("e", bi.WhiteNoise(std=0.5))
plant = d.add("plant", bi.ARX(A=[1, -1.5, 0.7], B=[0, 1, 0.5]), u=u, e=e)
est = d.add("est", bi.RecursiveARX(na=2, nb=2, nk=1), u=u, y=plant)
d.add("Output", bi.Scope(2), u1=plant, u2=est.prediction)
d.add("Estimates", bi.Scope(truth=[-1.5, 0.7, 1, 0.5]), u=est.parameters)

result = bi.simulate(d, steps=300)
print(bi.summary(result))
bi.plot(result).save("identify_arx.png")
