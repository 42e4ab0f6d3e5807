"""Hammerstein-Wiener identification from a passive and an active experiment.

After Biegański (2018), "Multi-level Identification of Hammerstein-Wiener (N-L-N) System in Active
Experiment":

    y[k] = eta(x[k]) + z[k],    x[k] = sum over j of gamma[j] mu(u[k - j])

The stages measure x so that the active input's two levels, held long enough, give 0 and 1.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyvander
from pydantic import Field

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.optimiser import Solution, minimise
from blockident.analysis.fitting.prediction_error import Candidate
from blockident.analysis.linalg import is_determined, least_squares, rank_one, unit_covariance
from blockident.analysis.models.model import listed
from blockident.analysis.records import Record, checked_record
from blockident.arrays import Floats
from blockident.data.time.sample_time import agreed, seconds_of, stated
from blockident.errors import InputError, refuse, shown
from blockident.settings import Settings
from blockident.structures.hammerstein_wiener import HammersteinWienerStructure
from blockident.structures.lags import complete_rows, lagged
from blockident.structures.nonlinearity import POWERS, Nonlinearity, basis_functions
from blockident.structures.polynomial import Orders
from blockident.structures.structure import Channels, Scaling

SHARES = 0.5 ** np.arange(8)  # of the passive rows, within each bandwidth that is tried
CHANCE = 4  # noise variances, by which a sum of squares may exceed the least and be as good
ROWS_PER_TAP = 10
ROWS_PER_PATTERN = 2  # on average; without repeats there is no noise to see
SIGNIFICANT = 5  # standard errors
LEVEL_SLACK = 0.02  # of the gap between the levels
ROUNDING = 1e-13
FILTER_DEGREE = 5
QUANTILES = (np.arange(400) + 0.5) / 400
NO_GAIN = (
    "the impulse response sums to about zero, and this method scales it to 1. It needs a plant "
    "with a steady-state gain."
)


class MultilevelOptions(Settings):
    memory: int = Field(ge=0, le=30)
    input_degree: int = Field(ge=1, le=10)
    output_degree: int = Field(ge=1, le=10)
    bandwidth: float | None = Field(gt=0)


class LaggedRows(NamedTuple):
    u: Floats  # u[k], u[k-1], ... in each row
    y: Floats


class FiniteMemoryModel(NamedTuple):
    """The model y[k] = eta(sum over j of impulse_response[j] mu(u[k - j]))."""

    impulse_response: Floats
    mu: Nonlinearity
    eta: Nonlinearity

    @property
    def input_coefficients(self) -> Floats:
        """The weights of u, u^2, ... in mu."""
        return self.mu.weights

    @property
    def output_coefficients(self) -> Floats:
        """The weights of x, x^2, ... in eta."""
        return self.eta.weights

    @property
    def intercept(self) -> float:
        return self.eta.offset

    def normalised(self, unit: float) -> "FiniteMemoryModel":
        """Return the same model with taps that sum to 1, mu(0) = 0 and mu(unit) = 1."""
        gain, scale = self.impulse_response.sum(), float(self.mu(unit)) - self.mu.offset
        eta = self.eta.of_line(gain * self.mu.offset, gain * scale)
        mu = Nonlinearity(self.mu.weights / scale)
        return FiniteMemoryModel(self.impulse_response / gain, mu, eta)

    def __repr__(self) -> str:
        names = "impulse_response", "input_coefficients", "output_coefficients", "intercept"
        return listed({name: getattr(self, name) for name in names})


@dataclass(frozen=True, eq=False, kw_only=True)
class MultilevelStructure(HammersteinWienerStructure):
    """A Hammerstein-Wiener structure whose block has this method's scale for x."""

    unit: float  # the input at which mu is 1

    def normalised(self, theta: Floats) -> FiniteMemoryModel:
        plant = super().plant(theta)
        mu = Nonlinearity(plant["input_coefficients"][0])
        eta = Nonlinearity(plant["output_coefficients"], plant["intercept"])
        return FiniteMemoryModel(plant["B"], mu, eta).normalised(self.unit)

    def plant(self, theta: Floats) -> dict[str, Any]:
        taps, mu, eta = self.normalised(theta)
        weights = {"input_coefficients": mu.weights, "output_coefficients": eta.weights}
        return super().plant(theta) | weights | {"B": taps}


class CensoredFit(NamedTuple):
    """Stage 1: least squares on the passive rows whose inputs all lie within the bandwidth."""

    impulse_response: Floats
    stderr: Floats
    bandwidth: float
    rows: int


class Patterns(NamedTuple):
    """The active experiment, as each pattern of its two levels that occurs."""

    levels: tuple[float, float]
    bits: Floats  # a row for each pattern, with 1 for the upper level
    counts: Floats
    means: Floats  # of y
    noise: Floats  # each y, less the mean of its pattern

    def fit_eta(self, gamma: Floats, degree: int) -> tuple[Nonlinearity, float]:
        """Return the eta that goes best with these taps, and the sum of squares that it adds."""
        x, weights = self.bits @ gamma, np.sqrt(self.counts)
        X, y = weights[:, None] * polyvander(x, degree), weights * self.means
        coefficients = least_squares(X, y)
        return _polynomial(coefficients), float(np.sum((y - X @ coefficients) ** 2))


class BinaryGrid(NamedTuple):
    """Stage 2: the mean output for each binary pattern seen, and the scatter about the means."""

    levels: tuple[float, float]
    x: Floats
    means: Floats
    eta: Nonlinearity
    noise: Floats

    def noise_density(self, z: Floats) -> Floats:
        """Return a kernel estimate of the density of the noise."""
        from scipy.stats import gaussian_kde

        width = gaussian_kde(self.noise).factor if np.ptp(self.noise) else None
        points = np.quantile(self.noise, QUANTILES)
        return np.asarray(gaussian_kde(points, width)(z)) if width else np.where(z, 0.0, np.inf)


class OutputFilter(NamedTuple):
    """Stage 3: r = s(y) has the mean x, though noise takes y where eta has no inverse."""

    s: Polynomial
    r: Floats


def fit_hammerstein_wiener(
    passive: tuple[Any, Any],
    active: tuple[Any, Any],
    memory: int,
    input_degree: int,
    output_degree: int,
    bandwidth: float | None = None,
) -> Fit:
    """Fit y[k] = eta(sum over j of gamma[j] mu(u[k - j])) + noise, from two experiments.

    The fit also has gamma as `impulse_response`, the `input_coefficients` of mu, the
    `output_coefficients` and `intercept` of eta, and what each stage found: `censored`, `grid`,
    `filtered` and `staged`. `filtered` is None where eta turns back within the range of x. The
    fit's own `record` is the passive experiment.

    passive: a pair (u, y), with u varying freely around zero.
    active: a pair (u, y), with u switching at random between two levels.
    memory: the last lag of the impulse response, which has memory + 1 taps.
    input_degree: the degree of the polynomial mu.
    output_degree: the degree of the polynomial eta.
    bandwidth: the largest input that stage 1 uses. By default it is cross-validated: taps from
        the passive experiment are judged by how well they explain the active one.

    Example:
        >>> def experiment(u):
        ...     x = np.convolve(0.8 * u + 0.2 * u**2, [0.7, 0.3])[:-1]
        ...     return u, x + 0.4 * x**2
        >>> random = np.random.default_rng(0)
        >>> inputs = random.uniform(-1, 1, 500), random.choice([0, 1], 500)
        >>> fit = bi.fit_hammerstein_wiener(*map(experiment, inputs), 1, 2, 2)
        >>> fit.impulse_response.round(3).tolist(), fit.input_coefficients.round(3).tolist()
        ([0.7, 0.3], [0.8, 0.2])
    """
    options = MultilevelOptions(
        memory=memory, input_degree=input_degree, output_degree=output_degree, bandwidth=bandwidth
    )
    first, free = _experiment("passive", passive, options.memory)
    second, binary = _experiment("active", active, options.memory)
    times = stated(first.dt, "the passive experiment"), stated(second.dt, "the active one")
    dt = seconds_of(agreed(times, "Resample one of them."))
    candidates = [censor(free, options.bandwidth)] if options.bandwidth else censor_each(free)
    patterns = average_patterns(binary)
    censored = cross_validate(candidates, patterns, options.output_degree)
    taps = censored.impulse_response
    grid = fit_grid(patterns, taps, options.output_degree)
    mu = mu_by_output_error(free, taps, grid, options.input_degree)
    if filtered := filter_output(free, grid, mu(free.u) @ taps):
        mu = mu_by_regression(free, filtered, options.input_degree)
    unit = max(reversed(grid.levels), key=abs)
    staged = FiniteMemoryModel(taps, mu, grid.eta).normalised(unit)
    both = LaggedRows(np.vstack([free.u, binary.u]), np.r_[free.y, binary.y])
    solution = polish(staged, both, unit)
    taps, mu, eta = solution["structure"].normalised(solution["parameters"])
    details: dict[str, Any] = {"censored": censored, "grid": grid, "filtered": filtered}
    details |= {"staged": staged, "impulse_response": taps, "mu": mu, "eta": eta}
    details["noise_std"] = float(np.std(both.y - eta(mu(both.u) @ taps)))
    return Fit(
        kind="hammerstein-wiener",
        orders={"memory": options.memory},
        record=first._replace(dt=dt),
        details=details,
        **solution,
    )


def _experiment(place: str, experiment: Any, memory: int) -> tuple[Record, LaggedRows]:
    if not isinstance(experiment, tuple | list) or len(experiment) != 2:
        raise refuse(place, f"must be a pair (u, y); got {shown(experiment)}.")
    record = checked_record(place, *experiment)
    if record.u.shape[1] > 1:
        raise refuse(place, f"u has {record.u.shape[1]} columns, and this method takes one input.")
    past = lagged(record.u[:, 0], range(memory + 1))
    complete = complete_rows(past, record.y)
    if not complete.any():
        raise refuse(place, f"no {memory + 1} samples in a row are whole. Record more.")
    return record, LaggedRows(past[complete], record.y[complete])


def _polynomial(coefficients: Floats) -> Nonlinearity:
    return Nonlinearity(coefficients[1:], float(coefficients[0]))


def censor(passive: LaggedRows, bandwidth: float) -> CensoredFit:
    """Stage 1: estimate gamma from the rows near the origin, where the plant is nearly linear."""
    near, taps = abs(passive.u).max(axis=1) <= bandwidth, passive.u.shape[1]
    X, y = np.column_stack([passive.u[near], np.ones(near.sum())]), passive.y[near]
    if len(X) < ROWS_PER_TAP * (taps + 1) or not is_determined(X):
        wanted = f"{taps} varied inputs in a row within ±{bandwidth:.3g}"
        problem = f"only {len(X):,} rows have {wanted}."
        cure = "The memory is too long for this record, or u does not vary freely around zero."
        wider = "" if near.all() else " A larger bandwidth admits more."
        raise refuse("passive", f"{problem} {cure}{wider}")
    fit = least_squares(X, y)
    variance = max(np.var(y - X @ fit), (ROUNDING * abs(y).max()) ** 2)
    slopes, covariance = fit[:taps], variance * unit_covariance(X)[:taps, :taps]
    stderr = np.sqrt(np.diag(covariance))
    if not abs(slopes.sum()) > SIGNIFICANT * np.sqrt(covariance.sum()):
        if (abs(slopes) > SIGNIFICANT * stderr).any():
            raise refuse("passive", NO_GAIN)
        problem = "y shows no slope against u at the origin, where this method needs one."
        raise refuse("passive", f"{problem} Measure u from another point, or record more.")
    return CensoredFit(slopes / slopes.sum(), stderr / abs(slopes.sum()), bandwidth, len(X))


def censor_each(passive: LaggedRows) -> list[CensoredFit]:
    """Run stage 1 at each bandwidth that the data allow, from the widest down."""
    bandwidths = np.quantile(abs(passive.u).max(axis=1), SHARES, method="higher").tolist()
    fits = []
    for bandwidth in dict.fromkeys(bandwidths):
        with suppress(InputError):
            fits.append(censor(passive, bandwidth))
    return fits or [censor(passive, bandwidths[0])]  # which says why there are none


def cross_validate(candidates: list[CensoredFit], active: Patterns, degree: int) -> CensoredFit:
    """Choose the widest bandwidth whose taps explain the active experiment as well as any.

    The error of predicting passive rows would not do, as it is mostly the plant's curvature.
    """
    losses = np.array([active.fit_eta(fit.impulse_response, degree)[1] for fit in candidates])
    rounding = (ROUNDING * abs(active.means).max()) ** 2 * len(active.noise)
    as_good = losses <= losses.min() + max(CHANCE * np.var(active.noise), rounding)
    return candidates[int(as_good.argmax())]


def average_patterns(active: LaggedRows) -> Patterns:
    """Stage 2: average y over the rows that have the same pattern of levels."""
    low, high = float(active.u.min()), float(active.u.max())
    bits = active.u > (low + high) / 2
    misses = abs(active.u - np.where(bits, high, low))
    if low == high or (misses > LEVEL_SLACK * (high - low)).any():
        values = shown(np.unique(active.u).round(4).tolist())
        raise refuse("active", f"u must be binary, with two levels, but takes {values}.")
    codes = bits @ (1 << np.arange(taps := active.u.shape[1]))
    _, firsts, pattern, counts = np.unique(
        codes, return_index=True, return_inverse=True, return_counts=True
    )
    if len(codes) < ROWS_PER_PATTERN * len(counts):
        problem = f"its {len(codes):,} rows hardly repeat any of the {2**taps:,} patterns."
        raise refuse("active", f"{problem} The memory is too long. Shorten it, or record more.")
    means = np.bincount(pattern, active.y) / counts
    levels = float(active.u[~bits].mean()), float(active.u[bits].mean())
    noise = active.y - means[pattern]
    return Patterns(levels, bits[firsts].astype(float), counts.astype(float), means, noise)


def fit_grid(active: Patterns, gamma: Floats, degree: int) -> BinaryGrid:
    """Stage 2: fit eta. Whatever mu is, each pattern of a binary input puts x at a known point."""
    levels, bits, counts, means, noise = active
    x = bits @ gamma
    if len(np.unique(x.round(9))) <= degree:
        needs = f"{degree} needs {degree + 1} distinct values of x"
        problem = f"{needs}, and the binary input gave fewer."
        raise refuse("output_degree", f"{problem} Lower it, or switch the input more freely.")
    eta, _ = active.fit_eta(gamma, degree)
    chance = max(np.std(noise) * np.sqrt(degree / len(noise)), ROUNDING * abs(means).max())
    if np.sqrt(np.cov(eta(x), aweights=counts, ddof=0)) <= SIGNIFICANT * chance:
        raise refuse("active", "y is the same at both levels of u. Choose other levels.")
    return BinaryGrid(levels, x, means, eta, noise)


def mu_by_output_error(
    passive: LaggedRows, taps: Floats, grid: BinaryGrid, degree: int
) -> Nonlinearity:
    """Fit mu alone, starting from the line through the two levels of the active input."""
    if not is_determined(polyvander(passive.u[:, 0], degree)):
        problem = f"u takes too few values for input_degree={degree}."
        raise refuse("passive", f"{problem} It should vary freely.")
    (low, high), size, deviation = grid.levels, abs(passive.u).max(), passive.y.std()
    X = np.einsum("kjl,j->kl", polyvander(passive.u / size, degree), taps)
    line = np.r_[-low, size, np.zeros(degree - 1)] / (high - low)
    solution = minimise(lambda weights: (passive.y - grid.eta(X @ weights)) / deviation, [line])
    return _polynomial(solution.theta).of_line(0, 1 / size)


def filter_output(passive: LaggedRows, grid: BinaryGrid, x: Floats) -> OutputFilter | None:
    """Stage 3: find the s for which s(eta(x) + z) has the mean x, over the noise z."""
    points = np.linspace(x.min(), x.max(), 100)
    if len(set(np.sign(grid.eta.slope(points)))) > 1:
        return None
    outputs = grid.eta(points)[:, None] + np.quantile(grid.noise, QUANTILES)
    span = np.array([outputs.min(), outputs.max()])
    means = polyvander(np.interp(outputs, span, [-1, 1]), FILTER_DEGREE).mean(axis=1)
    s = Polynomial(least_squares(means, points), domain=span)
    return OutputFilter(s, s(passive.y))


def mu_by_regression(passive: LaggedRows, filtered: OutputFilter, degree: int) -> Nonlinearity:
    """Stage 4: fit mu. With r for x, the plant is linear in each product of a tap and a weight."""
    powers = basis_functions(POWERS, degree, passive.u)
    X = np.column_stack([np.ones(len(powers)), powers.reshape(len(powers), -1)])
    constant, products = np.split(least_squares(X, filtered.r), [1])
    sizes = np.asarray(powers[:, 0].std(axis=0), dtype=float)
    taps, a = rank_one(products.reshape(powers.shape[1:]), sizes)
    return Nonlinearity(a * taps.sum(), float(constant[0]))


def polish(staged: FiniteMemoryModel, rows: LaggedRows, unit: float) -> dict[str, Any]:
    """Minimise the output error in all the parameters, and return the fields of a Fit."""
    taps, mu, eta = staged
    structure = MultilevelStructure(
        letters="BF",
        orders=Orders(nb=(len(taps),), nf=(0,), nk=(0,)),
        u=Channels(),
        y=Channels(),
        intercept=True,
        input_degree=len(mu.weights),
        output_degree=len(eta.weights),
        unit=unit,
    )
    scaling = Scaling.of(rows.u[:, 0], rows.y, centred=False)
    u, y = scaling.apply(rows.u, rows.y)
    # The structure gives mu and eta the slope 1 at zero, and leaves the gain to the taps.
    f, slope = mu.of_line(0, scaling.u_scale[0]).weights, eta.weights[0] / scaling.y_scale
    g = np.append(eta.of_line(0, 1 / slope).weights, eta.offset) / scaling.y_scale

    def errors(theta: Floats) -> Floats:
        [f], g = structure.nonlinearities(theta)
        return y - g(f(u) @ theta[: len(taps)])

    solution = minimise(errors, [np.r_[taps * f[0] * slope, f[1:] / f[0], g[1:]]])
    _check_gain(solution, len(taps))
    return Candidate(structure, solution).in_real_units(scaling)


def _check_gain(solution: Solution, count: int) -> None:
    """Refuse taps that sum to about zero. Within a wide bandwidth, curvature hides that."""
    taps, covariance = solution.theta[:count], solution.covariance[:count, :count]
    if np.isfinite(covariance).all():
        gradient = 1 - taps.sum() * taps / (taps @ taps)  # of the sum, at a fixed length of taps
        variance = max(solution.variance, ROUNDING) * gradient @ covariance @ gradient
        if taps.sum() ** 2 < SIGNIFICANT**2 * variance:
            raise refuse("passive", NO_GAIN)
