"""The slow part of a noise, which an autoregression of a few lags cannot see.

What that leaves is taken to be v + gain m. Here v is white, and m is a moving average of another
white noise w, which has the mean variance of v:

    m[t] = pole m[t-1] + (1 - pole) w[t]

The average is over a fixed share of the rows, as the lags of Newey and West (1987), "A Simple,
Positive Semi-Definite, Heteroskedasticity and Autocorrelation Consistent Covariance Matrix", grow
with the record. The rule for the gain is our own.
"""

import math

AVERAGES = 32.0  # so many fit into the rows
BY_CHANCE = 0.6  # twice the standard deviation of the ratio below, for white noise


def slow_pole(rows: float) -> float:
    return max(1.0 - AVERAGES / rows, 0.0)


def slow_gain(ratio: float) -> float:
    """Give the gain, from the power of the residuals' moving average over that of white noise."""
    excess = ratio - 1.0
    if not BY_CHANCE < excess < math.inf:
        return 0.0
    return math.sqrt(2.0 * (excess - BY_CHANCE * BY_CHANCE / excess))
