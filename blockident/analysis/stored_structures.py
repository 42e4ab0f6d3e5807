"""How a model file holds each structure. These fields are the format, and must not change."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from blockident.analysis.fitting.equation_structure import EquationStructure
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.named_signals import input_names, output_names
from blockident.analysis.fitting.narx_structure import NARXStructure
from blockident.analysis.records import Record
from blockident.blocks.contract.parameters import Order
from blockident.blocks.physical.equations import Equations
from blockident.blocks.physical.unknowns import Unknowns, check_names
from blockident.data.time.sample_time import tick_length
from blockident.errors import refuse
from blockident.numerics.basis import Basis
from blockident.settings import Settings
from blockident.structures.hammerstein import HammersteinStructure
from blockident.structures.hammerstein_wiener import HammersteinWienerStructure
from blockident.structures.initial_state import StatePrior
from blockident.structures.narx_terms import parsed
from blockident.structures.polynomial import Orders, PolynomialStructure
from blockident.structures.process import ProcessStructure
from blockident.structures.state_space import StackedStructure, StateSpaceStructure
from blockident.structures.structure import Channels, Scaling, Structure

MAX_DEAD_TIME = 1_000_000  # samples, of all the inputs together

Small = Annotated[int, Field(ge=0, le=100)]
Degree = Annotated[int, Field(ge=1, le=100)]


class Stored(Settings):
    def built(self, record: Record) -> Structure:
        """Return the structure, for the channels and the sample time of a record."""
        raise NotImplementedError

    def check(self, fit: Fit) -> None:
        """Refuse parameters that no fit could have had."""


def _check_count(name: str, values: tuple[Any, ...], wanted: int) -> None:
    if len(values) != wanted:
        raise refuse(f"structure.{name}", f"must hold {wanted:,} values; got {len(values):,}.")


class StoredScaling(Settings):
    u_mean: tuple[float, ...]
    u_scale: tuple[Annotated[float, Field(gt=0)], ...]
    y_mean: float
    y_scale: float = Field(gt=0)

    def built(self, record: Record) -> Scaling:
        for name in "u_mean", "u_scale":
            _check_count(name, getattr(self, name), len(record.input_names))
        return Scaling(np.array(self.u_mean), np.array(self.u_scale), self.y_mean, self.y_scale)


class StoredPolynomials(Stored):
    type: Literal["polynomial"] = "polynomial"
    letters: Literal["AB", "ABC", "BF", "BCDF"]
    na: Order
    nb: tuple[Order, ...]
    nc: Order
    nd: Order
    nf: tuple[Order, ...]
    nk: tuple[Order, ...]
    intercept: bool

    def fields(self, record: Record) -> dict[str, Any]:
        inputs = len(record.input_names)
        for name, wanted in {
            "nb": inputs,
            "nk": inputs,
            "nf": inputs * ("F" in self.letters),
        }.items():
            _check_count(name, getattr(self, name), wanted)
        orders = Orders(*(getattr(self, name) for name in Orders._fields))
        channels = {"u": record.input_channels, "y": Channels()}
        return {"letters": self.letters, "orders": orders, "intercept": self.intercept} | channels

    def built(self, record: Record) -> Structure:
        return PolynomialStructure(**self.fields(record))


class StoredHammerstein(StoredPolynomials):
    type: Literal["hammerstein"] = "hammerstein"  # type: ignore[assignment]
    basis: tuple[Literal[0, 1, 2, 3], float, float]
    degree: Degree
    scaling: StoredScaling

    def built(self, record: Record) -> Structure:
        own: dict[str, Any] = {
            "basis": Basis(*self.basis),
            "degree": self.degree,
            "scaling": self.scaling.built(record),
        }
        return HammersteinStructure(**self.fields(record) | own)


class StoredHammersteinWiener(StoredPolynomials):
    type: Literal["hammerstein-wiener"] = "hammerstein-wiener"  # type: ignore[assignment]
    input_degree: Degree
    output_degree: Degree
    corner: bool
    scaling: StoredScaling

    def built(self, record: Record) -> Structure:
        own = {name: getattr(self, name) for name in ("input_degree", "output_degree", "corner")}
        return HammersteinWienerStructure(
            **self.fields(record) | own, scaling=self.scaling.built(record)
        )


class StoredProcess(Stored):
    type: Literal["process"] = "process"
    order: Literal[0, 1, 2, 3, 4]
    zeros: Literal[0, 1]
    integrators: Literal[0, 1, 2]
    ringing: tuple[bool, ...]
    noise_order: Small

    def built(self, record: Record) -> Structure:
        _check_count("ringing", self.ringing, len(record.input_names))
        orders, dt = (self.order, self.zeros, self.integrators), tick_length(record.dt)
        return ProcessStructure(*orders, self.ringing, record.input_channels, dt, self.noise_order)

    def check(self, fit: Fit) -> None:
        assert isinstance(fit.structure, ProcessStructure)
        plants = fit.structure.processes(fit.parameters)
        for plant in plants:
            if min([*plant.time_constants, plant.damping or 1]) <= 0:
                raise refuse("parameters", "each time constant and damping must be positive.")
            if plant.dead_time < 0:
                raise refuse("parameters", "a dead time cannot be negative.")
        if sum(plant.dead_time for plant in plants) > MAX_DEAD_TIME * fit.structure.dt:
            raise refuse("parameters", f"the dead times are over {MAX_DEAD_TIME:,} samples.")


class StoredStateSpace(Stored):
    type: Literal["state space"] = "state space"
    order: Degree
    direct: bool
    delays: tuple[Order, ...]
    noise_order: Small

    def built(self, record: Record) -> Structure:
        _check_count("delays", self.delays, len(record.input_names))
        channels = record.input_channels, record.output_channels
        return StateSpaceStructure(
            self.order, self.direct, self.delays, *channels, self.noise_order
        )


class StoredNARX(Stored):
    type: Literal["narx"] = "narx"
    terms: tuple[str, ...] = Field(min_length=1, max_length=2_000)
    offsets: tuple[float, ...]
    limits: tuple[float, float]

    def built(self, record: Record) -> Structure:
        _check_count("offsets", self.offsets, 1 + len(record.input_names))
        terms = tuple(map(parsed, self.terms))
        return NARXStructure(terms, self.offsets, self.limits, record.input_channels)

    def check(self, fit: Fit) -> None:
        fit.block()  # the compiled equation has no bounds checks, and the block's own will do


class StoredEquations(Stored):
    type: Literal["equations"] = "equations"
    block: dict[str, Any]
    unknowns: Unknowns = Field(min_length=1)
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    piece_length: Annotated[int, Field(gt=1)] | None

    def built(self, record: Record) -> Structure:
        """It is complete once the file's operating point and initial state have been put in."""
        _check_count("inputs", self.inputs, len(record.input_names))
        _check_count("outputs", self.outputs, len(record.output_names))
        block = Equations(**self.block)
        outputs = output_names(block, self.outputs, by_name=True)
        input_names(block, outputs, self.inputs, by_name=True)
        check_names("structure.unknowns", self.unknowns, "parameter", block.parameters)
        states = block.values_of(block.system.states)
        prior = StatePrior(states, np.zeros((0, len(states))), *np.ones((2, len(outputs))))
        own = {
            name: getattr(self, name) for name in ("unknowns", "inputs", "outputs", "piece_length")
        }
        usual = np.zeros(len(self.inputs))
        return EquationStructure(block=block, dt=record.dt, prior=prior, usual_inputs=usual, **own)


Linear = Annotated[
    StoredPolynomials | StoredProcess | StoredStateSpace, Field(discriminator="type")
]


class StoredStack(Stored):
    type: Literal["stacked"] = "stacked"
    parts: tuple[Linear, ...]

    def built(self, record: Record) -> Structure:
        _check_count("parts", self.parts, len(record.output_names))
        parts = (part.built(record.of_output(i)) for i, part in enumerate(self.parts))
        return StackedStructure(tuple(parts), record.output_channels)

    def check(self, fit: Fit) -> None:
        for part, own in zip(self.parts, fit.by_output, strict=True):
            part.check(own)


StoredStructure = Annotated[
    Linear
    | StoredHammerstein
    | StoredHammersteinWiener
    | StoredNARX
    | StoredStack
    | StoredEquations,
    Field(discriminator="type"),
]
_KINDS: dict[type[Structure], type[Stored]] = {
    HammersteinWienerStructure: StoredHammersteinWiener,
    HammersteinStructure: StoredHammerstein,
    PolynomialStructure: StoredPolynomials,
    ProcessStructure: StoredProcess,
    StateSpaceStructure: StoredStateSpace,
    NARXStructure: StoredNARX,
    StackedStructure: StoredStack,
    EquationStructure: StoredEquations,
}


def stored(structure: Any) -> Stored:
    """Describe a structure for a file."""
    kind = next((own for base, own in _KINDS.items() if isinstance(structure, base)), None)
    if kind is None:
        raise refuse(
            "save", f"no file can hold a {type(structure).__name__}. Save its block instead."
        )
    values = dict(vars(structure))
    if isinstance(structure, PolynomialStructure):
        values |= structure.orders._asdict()
    if scaling := values.get("scaling"):
        values["scaling"] = {name: np.asarray(x).tolist() for name, x in scaling._asdict().items()}
    if isinstance(structure, NARXStructure):
        values["terms"] = structure.labels
    if isinstance(structure, EquationStructure):
        values["block"] = structure.block.given()
    if isinstance(structure, StackedStructure):
        values["parts"] = [stored(part) for part in structure.parts]
    return kind(**{name: values[name] for name in kind.model_fields if name != "type"})
