"""A PI controller holds the conversion of a stirred tank through the temperature of its jacket.
The reaction gives off heat, the feed's temperature wanders, and the analyser is noisy and reads
high. The tank is identified in closed loop, from steps of the set point. The residuals, the
standard errors and a simulation then show how far to trust the model."""

import numpy as np

import blockident as bi

DT, RESIDENCE, COOLING = 20, 300, 100  # in seconds
FEED, JACKET = 325, 340  # in K, at a conversion of 50%
HEATING = 0.3  # in K for each percent that reacts


def tank(t, state, inputs):
    conversion, temperature = state
    jacket, feed = JACKET + inputs[0], FEED + inputs[1]
    rate = (100 - conversion) / 300 * np.exp(6000 * (1 / 340 - 1 / temperature))
    exchange = (feed - temperature) / RESIDENCE + (jacket - temperature) / COOLING
    return rate - conversion / RESIDENCE, HEATING * rate + exchange


d = bi.Diagram(DT)
wanted = d.add("set point", bi.RandomBinary(levels=(49, 54), hold=60))
miss = d.add("miss", bi.Sum("+-"), u1=wanted)
jacket = d.add("jacket", bi.PID(kp=1.5, ki=0.007), u=miss)
feed = d.add("feed", bi.ARMANoise(D=[1, -0.99], std=0.15))
inputs = d.add("inputs", bi.Mux(2), u1=jacket, u2=feed)
state = d.add("tank", bi.ODE(tank, initial=[50, 340]), u=inputs)
conversion = d.add("conversion", bi.Select(0), u=state)
noise = d.add("noise", bi.WhiteNoise(std=0.1, mean=1.5))
reading = d.add("reading", bi.Sum(), u1=conversion, u2=noise)
d.connect(reading, miss.u2)

# The controller feeds the disturbance back, so the noise needs a model of its own: Box-Jenkins.
model = bi.RecursiveBJ(nb=2, nc=2, nd=2, nf=2, intercept=True)
est = d.add("est", model, u=jacket, y=reading)

d.add("Conversion", bi.Scope(2, ylabel="%"), u1=reading, u2=wanted)
d.add("Jacket", bi.Scope(ylabel=f"K above {JACKET} K"), u=jacket)
d.add("Residuals", bi.Scope(ylabel="%"), u=est.error)
dynamics = d.add("dynamics", bi.Select(["b1", "b2", "f1", "f2"]), u=est.parameters)
d.add("Estimates", bi.Scope(ylabel="Coefficient"), u=dynamics)

result = bi.simulate(d, steps=3000)
print(bi.summary(result))
gain = bi.model(result).step_response(200)[-1]
print(f"\nEach kelvin in the jacket adds {gain:.2f} points of conversion.\n")

verdict = bi.validate(result)
print(verdict)
bi.plot(result).save("stirred_tank.png")
bi.plot_validation(verdict).save("stirred_tank_validation.png")
