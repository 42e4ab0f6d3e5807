"""The true parameters that an estimator is judged against. NaN stands for one that is unknown."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.arithmetic import Sum
from blockident.blocks.estimators.estimator import Estimator
from blockident.blocks.noise import ARMANoise, WhiteNoise
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.nonlinear_filters import EquationFilter
from blockident.blocks.plants.polynomial import ARX, FIR, PolynomialPlant
from blockident.blocks.sinks import Scope
from blockident.diagrams.plan import Plan
from blockident.diagrams.wires import Terminal
from blockident.structures.polynomial_model import Polynomials

LinearPlant = ARX | FIR | PolynomialPlant


class WiredTruth(NamedTuple):
    """A signal that carries true values that move: truth[slots] = signal[channels]."""

    signal: str
    channels: list[int]
    slots: list[int]


class Truth(NamedTuple):
    """An estimator's true parameters, and the names of the blocks that they were read from."""

    fixed: Floats
    wires: tuple[WiredTruth, ...] = ()
    origins: tuple[str, ...] = ()

    @property
    def known(self) -> list[int]:
        wired = {slot for wire in self.wires for slot in wire.slots}
        return sorted(wired.union(np.flatnonzero(~np.isnan(self.fixed)).tolist()))

    def filled(self, other: "Truth") -> "Truth":
        """Return this truth with the other's values for whatever is still unknown."""
        if set(other.known) <= set(self.known):
            return self
        fixed = np.where(np.isnan(self.fixed), other.fixed, self.fixed)
        return Truth(fixed, self.wires + other.wires, self.origins + other.origins)


def unknown_truth(plan: Plan, estimator: str) -> Truth:
    return Truth(np.full(plan.signals[Terminal(estimator, "parameters")].size, np.nan))


def from_scopes(plan: Plan, estimator: str) -> Iterator[Truth]:
    """Yield the truth that is given to each Scope that shows some of the parameters."""
    for name, scope in plan.blocks.items():
        if not isinstance(scope, Scope) or scope.truth is None:
            continue
        sources = [plan.sources[Terminal(name, port)] for port in scope.ports_of("u")]
        shown = [slot for source in sources for slot in _slots(plan, source, estimator)]
        channels = [channel for channel, slot in enumerate(shown) if slot is not None]
        slots = [slot for slot in shown if slot is not None]
        truth = unknown_truth(plan, estimator)._replace(origins=(name,))
        if isinstance(scope.truth, str):
            yield truth._replace(wires=(WiredTruth(f"{name}.true", channels, slots),))
        else:
            truth.fixed[slots] = scope.truth.ravel()[channels]
            yield truth


def _slots(plan: Plan, output: Terminal, estimator: str) -> list[int | None]:
    """Find which of the estimator's parameters each channel of an output is."""
    size, block = plan.signals[output].size, plan.blocks[output.block]
    if output == Terminal(estimator, "parameters"):
        return list(range(size))
    if plan.signals[output].has_transient and (
        picks := block.selected_channels(plan.signals_of(output.block))
    ):
        [port] = block.inputs
        upstream = _slots(plan, plan.sources[Terminal(output.block, port)], estimator)
        return [upstream[i] for i in picks]
    return [None] * size


def from_plant(plan: Plan, name: str) -> Truth:
    """Read the truth from the plant that lies between an estimator's u and y."""
    estimator, truth = plan.blocks[name], unknown_truth(plan, name)
    if isinstance(estimator, EquationFilter):
        return _from_equations(plan, name, estimator) or truth
    if not isinstance(estimator, Estimator):
        return truth
    measured = plan.sources[Terminal(name, "y")].block
    source = _behind_added_noise(plan, measured)
    plant = plan.blocks[source]
    same_input = plan.sources.get(Terminal(source, "u")) == plan.sources.get(Terminal(name, "u"))
    same_rate = plan.periods[source] == plan.periods[name]
    if not (same_input and same_rate and plan.gates.get(source) == plan.gates.get(name)):
        return truth
    if isinstance(plant, LinearPlant):
        polynomials = plant.polynomials()
        noise = _noise_of(plan, source) if source == measured else None
    elif isinstance(plant, ARMANoise):
        polynomials, noise = Polynomials(plant.D, np.ones(1)), Polynomials(C=plant.C)
    else:
        return truth
    inputs = {port: plan.signals_of(name)[port] for port in estimator.inputs}
    theta = estimator.model_structure(inputs).true_parameters(polynomials, noise)
    return truth if np.isnan(theta).all() else Truth(theta, origins=(source,))


def _from_equations(plan: Plan, name: str, estimator: EquationFilter) -> Truth | None:
    """Read the parameters of the same names from the Equations behind a filter's sensors."""
    for port in estimator.sensor_ports:
        source = _behind_added_noise(plan, plan.sources[Terminal(name, port)].block)
        if isinstance(plant := plan.blocks[source], Equations):
            theta = np.array([plant.parameters.get(own, np.nan) for own in estimator.estimate])
            return None if np.isnan(theta).all() else Truth(theta, origins=(source,))
    return None


def _behind_added_noise(plan: Plan, name: str) -> str:
    """Return the block whose output this one adds noise to, or else this one."""
    block = plan.blocks[name]
    if not isinstance(block, Sum):
        return name
    terms = [plan.sources[Terminal(name, port)].block for port in block.inputs]
    signals = [i for i, term in enumerate(terms) if not isinstance(plan.blocks[term], WhiteNoise)]
    return terms[signals[0]] if [block.signs[i] for i in signals] == ["+"] else name


def _noise_of(plan: Plan, plant: str) -> Polynomials | None:
    """Return the C and D that colour a plant's input e."""
    source = plan.sources.get(Terminal(plant, "e"))
    noise = source and plan.blocks[source.block]
    if isinstance(noise, ARMANoise):
        return Polynomials(C=noise.C, D=noise.D)
    return Polynomials() if isinstance(noise, WhiteNoise) else None
