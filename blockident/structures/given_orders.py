"""The orders of a polynomial structure as a user gives them, before the inputs are known."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from blockident.errors import counted, refuse
from blockident.structures.polynomial import Orders, PolynomialStructure
from blockident.structures.structure import Channels


class GivenOrders(NamedTuple):
    """Each of `nb`, `nf` and `nk` is one number for all inputs, or one for each."""

    letters: str
    na: int = 0
    nb: int | tuple[int, ...] = 0
    nc: int = 0
    nd: int = 0
    nf: int | tuple[int, ...] = 0
    nk: int | tuple[int, ...] = 1
    intercept: bool = False
    coupled: bool = True

    def check(self) -> None:
        """Refuse orders that contradict each other."""
        each = {"nb": self.nb, "nf": self.nf, "nk": self.nk}
        lists = {name: value for name, value in each.items() if isinstance(value, tuple)}
        if len(set(map(len, lists.values()))) > 1:
            given = " and ".join(f"{name} = {value}" for name, value in lists.items())
            raise refuse(max(lists), f"{given} must list the same inputs.")
        if "F" in self.letters and np.any(np.equal(self.nb, 0) & np.greater(self.nf, 0)):
            raise refuse("nf", "an F without an input has no effect. Where nb is 0, make nf 0.")

    @property
    def has_feedthrough(self) -> bool:
        return bool(np.any(np.equal(self.nk, 0) & np.greater(self.nb, 0)))

    @functools.lru_cache(maxsize=64)  # noqa: B019 (a diagram asks for it again and again)
    def structure(self, u: Channels, y: Channels) -> PolynomialStructure:
        nb, nk = per_input("nb", self.nb, u), per_input("nk", self.nk, u)
        nf = per_input("nf", self.nf, u) if "F" in self.letters else ()
        orders = Orders(self.na, nb, self.nc, self.nd, nf, nk)
        return PolynomialStructure(self.letters, orders, u, y, self.intercept, self.coupled)


def plain(orders: Iterable[int]) -> int | list[int]:
    """Return one order if it is the same for all inputs, or else a list."""
    values = [int(order) for order in orders]
    return values[0] if len(set(values)) == 1 else values


def per_input(name: str, orders: int | tuple[int, ...], u: Channels) -> tuple[int, ...]:
    if isinstance(orders, tuple) and len(orders) != u.size:
        given = f"a vector of {u.size} inputs" if u.size > 1 else "just 1 input"
        problem = f"lists {counted(len(orders), 'value')}, but u is {given}."
        raise refuse(name, f"{problem} Give one number for all inputs, or one for each.")
    return orders if isinstance(orders, tuple) else (orders,) * u.size
