"""Track two gains, one of which jumps, by forgetting and by the Kalman filter."""

import blockident as bi

d = bi.Diagram(dt=0.01)
flows = d.add("flows", bi.WhiteNoise(shape=2))
gains = d.add("gains", bi.Step(time=10, before=[1.0, -0.5], after=[1.6, -0.5]))
parts = d.add("parts", bi.Product(), u1=gains, u2=flows)
e = d.add("e", bi.WhiteNoise(std=0.3))
y = d.add("y", bi.FIR(B=[[1, 1, 1]]), u=d.add("terms", bi.Mux(), u1=parts, u2=e))

estimators = {
    "rls": bi.RLS(forgetting=0.99),
    "rkf": bi.RKF(process_noise=[1e-4, 0], measurement_noise=0.3**2),  # the second gain is fixed
}
for name, estimator in estimators.items():
    est = d.add(name, estimator, regressors=flows, y=y)
    d.add(name.upper(), bi.Scope(truth="wired"), u=est.parameters, true=gains)

result = bi.simulate(d, steps=2000)
print(bi.summary(result))
bi.plot(result).save("track_a_jump.png")
