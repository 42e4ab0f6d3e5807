"""A continuous plant is simulated every 10 ms, and identified from a sample every 200 ms."""

from scipy import signal

import blockident as bi

FAST, SLOW = 0.01, 0.2
PLANT = [4], [1, 1.2, 4]  # 2 rad/s, with a damping of 0.3
B, A, _ = signal.cont2discrete(PLANT, SLOW)  # what the estimator should find

d = bi.Diagram(dt=FAST)
u = d.add("u", bi.RandomBinary(hold=3, sample_time=SLOW))  # held between the slow samples
plant = d.add("plant", bi.from_system(signal.lti(*PLANT)), u=u)
y = d.add("y", bi.Sum(), u1=plant, u2=d.add("noise", bi.WhiteNoise(std=0.002)))
est = d.add("est", bi.RecursiveARX(na=2, nb=2, sample_time=SLOW), u=u, y=y)
d.add("Input", bi.Scope(), u=u)
d.add("Output", bi.Scope(2), u1=y, u2=est.prediction)
d.add("Estimates", bi.Scope(truth=[*A[1:], *B[0, 1:]]), u=est.parameters)

result = bi.simulate(d, steps=2000)
print(f"The plant ran {len(result['plant'])} times, the estimator {len(result['est.error'])}.")
print(bi.summary(result))
bi.plot(result).save("two_rates.png")
bi.draw(d).save("two_rates_diagram.png")
