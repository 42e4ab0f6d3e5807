"""Three estimators on the same noise. The noise is on the measured output, which biases ARX."""

import blockident as bi

d = bi.Diagram(dt=0.1)
u = d.add("u", bi.WhiteNoise())
e = d.add("e", bi.WhiteNoise(std=0.5))
plant = d.add("plant", bi.PolynomialPlant(B=[0, 1, 0.5], F=[1, -1.5, 0.7]), u=u, e=e)
d.add("ARX", bi.RecursiveARX(na=2, nb=2), u=u, y=plant)
d.add("OE", bi.RecursiveOE(nb=2, nf=2), u=u, y=plant)
d.add("OE that forgets", bi.RecursiveOE(nb=2, nf=2, forgetting=0.98), u=u, y=plant)

study = bi.monte_carlo(d, runs=500, steps=3000)
print(study)
bi.plot(study).save("compare_estimators.png")
