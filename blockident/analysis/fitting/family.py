"""What `fit` and `identify` need to know of a kind of model, such as ARX."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from blockident.analysis.fitting.conditions import Conditions, moves_early
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.several_outputs import stacked
from blockident.analysis.records import Record
from blockident.blocks.estimators.orders import (
    Delays,
    OrderOfA,
    OrderOfC,
    OrderOfD,
    OrdersOfB,
    OrdersOfF,
)
from blockident.errors import refuse
from blockident.settings import Settings
from blockident.structures.given_orders import GivenOrders
from blockident.structures.polynomial import PolynomialStructure
from blockident.structures.structure import Channels, Structure

PILOT_ROWS = 10_000


class OrderOptions(Settings):
    """The orders of a fit, which have the limits of the online estimators'."""

    na: OrderOfA = 0
    nb: OrdersOfB = 0
    nc: OrderOfC = 0
    nd: OrderOfD = 0
    nf: OrdersOfF = 0
    nk: Delays = 0


@dataclass(frozen=True, eq=False)
class ModelFamily(ABC):
    """A kind of model, with the user's options for it. `registry.py` lists every kind.

    name: the name that it is registered under.
    orders: those that are known so far, by name.
    at_rest: whether the record is known to begin in the steady state of its first inputs.
    """

    name: str
    orders: dict[str, Any]
    intercept: bool = True
    degree: int | None = None
    at_rest: bool = False

    order_names: ClassVar[tuple[str, ...]] = ()
    linear: ClassVar[bool] = True
    takes_outputs: ClassVar[bool] = False  # it fits several itself, and not each one alone

    def __post_init__(self) -> None:
        if self.linear and self.degree is not None:
            cure = "Leave it out, or name a nonlinear model, such as narx or wiener."
            raise refuse("degree", f"the {self.name} model is linear, and has none. {cure}")
        for name in self.orders.keys() - set(self.order_names):
            problem = f"the {self.name} model has no such order."
            raise refuse(name, f"{problem} Its orders are {', '.join(self.order_names) or 'none'}.")

    def choose_orders(self, record: Record) -> Self:
        """Return this family with the orders that were left out filled in."""
        return self

    @abstractmethod
    def fit(self, record: Record) -> Fit:
        """Fit the model, once its orders are chosen. `new_fit` makes the result."""

    def reporting_to(self, progress: Callable[[int, int], None] | None) -> Self:
        """Return this family, set to tell a function how far a long search has come."""
        return self

    def fit_outputs(self, record: Record) -> Fit:
        """Choose the orders and fit, to each output alone unless the family takes several."""
        if record.y.ndim == 1 or self.takes_outputs:
            return self.choose_orders(record).fit(record)
        if not self.linear:
            raise refuse("y", f"a {self.name} model has one output. Fit each alone.")
        outputs = map(record.of_output, range(len(record.output_names)))
        return stacked([self.fit_outputs(own) for own in outputs], record)

    def new_fit(self, structure: Structure, record: Record, **solution: Any) -> Fit:
        """Make a Fit, given its parameters, covariance, noise_variance and samples.

        The covariance is that of the parameters divided by the noise variance.
        """
        solution |= {"kind": self.name, "orders": self.orders}
        return Fit(structure=structure, record=record, at_rest=self.at_rest, **solution)


class PolynomialFamily(ModelFamily):
    """A kind of model whose orders are those of polynomials."""

    letters: ClassVar[str]

    def __post_init__(self) -> None:
        if "F" in self.letters and "na" in self.orders and "nf" not in self.orders:
            self.orders["nf"] = self.orders.pop("na")
        super().__post_init__()
        checked = OrderOptions(**self.orders).model_dump(mode="json")
        in_order = {name: checked[name] for name in self.order_names if name in self.orders}
        object.__setattr__(self, "orders", in_order)

    def structure(self, record: Record) -> PolynomialStructure:
        """Return the structure for this record, with 1 for each order not yet chosen."""
        orders = OrderOptions(**dict.fromkeys(self.order_names, 1) | self.orders)
        given = GivenOrders(self.letters, intercept=self.intercept, **dict(orders))
        given.check()
        return given.structure(record.input_channels, Channels())

    def pilot(self, record: Record) -> Conditions | None:
        """Make a pilot fit if the inputs move so early that a free state could hide that."""
        return (
            Conditions.of(record.rows(slice(PILOT_ROWS)), self.intercept)
            if moves_early(record.u)
            else None
        )

    def as_fitted(self, structure: PolynomialStructure) -> PolynomialStructure:
        """Return the structure with the start that the record has."""
        return structure.from_rest() if self.at_rest else structure

    def check(self, record: Record) -> None:
        """Refuse a record that cannot show a model of this kind."""
        # An output-error model feeds back its own output, and so can do with a slow sensor.
        record.check_usable(dense_output=self.letters != "BF")
        check_rows(len(record.complete().y), len(self.structure(record).labels))


def check_rows(rows: int, parameters: int) -> None:
    if rows <= 2 * parameters:
        problem = f"only {rows:,} rows are usable, which is too few for {parameters} parameters."
        raise refuse("", f"{problem} Lower the orders, or use a longer record with fewer gaps.")
