"""The candidates that a search tries: of which kinds and orders, and how each is fitted."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from blockident.analysis.fitting import block_oriented
from blockident.analysis.fitting.common_poles import Timing
from blockident.analysis.fitting.conditions import Conditions, longest_stretch
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.process import MAX_ORDER, ProcessOrders
from blockident.analysis.records import Record
from blockident.analysis.selection.fitter import STATE_ORDERS, Fitter, SubspaceFitter
from blockident.errors import refuse
from blockident.structures.given_orders import plain
from blockident.structures.polynomial import Orders

# Process models as (order, zeros, integrators), in ladders. The further ones are for given orders.
PROCESSES = [
    [(1, 0, 0), (2, 0, 0), (3, 0, 0), (4, 0, 0)],
    [(2, 1, 0)],
    [(0, 0, 1), (1, 0, 1)],
    [(0, 0, 2)],
]
FURTHER_PROCESSES = [[(3, 1, 0)], [(4, 1, 0)], [(1, 1, 1)], [(2, 0, 1)], [(2, 1, 1)], [(1, 0, 2)]]
MOST_POLES = (4, 3, 2)  # for one input, two, and more: each has its own
SUBSPACE_ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 25, 30)
NARX_DEGREES, NARX_TERMS = (2, 3), (8, 16, 30)
ROWS_PER_PARAMETER = 5
SPARE_LAGS = 2  # by which a model's delay falls short of the pilot's dead time
MAX_CURVED_INPUTS = 4
CURVED = {
    "hammerstein": block_oriented.HammersteinFamily,
    "wiener": block_oriented.WienerFamily,
    "hammerstein-wiener": block_oriented.HammersteinWienerFamily,
}


class Recipe(NamedTuple):
    """How to fit one candidate to any rows.

    method: "simulation" or "prediction" for an iterative fit of those errors, or "regression".
    """

    method: str
    fit: Callable[[Any], Fit]


# Recipes that grow in size, each step with its variants. A search may stop part of the way up.
Ladder = list[list[Recipe]]


@dataclass(frozen=True, eq=False)
class Portfolio:
    """The candidates for one output. Each method lists the ladders of one kind.

    given: the orders that the user fixed, with a delay `nk` for each input.
    """

    record: Record
    conditions: Conditions
    intercept: bool
    given: dict[str, Any]
    degree: int | None
    most_lags: int = MAX_ORDER  # of a process model

    @property
    def timings(self) -> list[Timing]:
        """The inputs act after the pilot's dead times or, unless there is feedback, at once."""
        if "nk" in self.given:
            return [Timing.of(self.given["nk"])]
        late = Timing(tuple(max(int(d) - SPARE_LAGS, 0) for d in self.conditions.dead_times), False)
        return [late] + [Timing((0,) * len(late.delays), True)] * (not self.conditions.feedback)

    def _methods(self, fit: Callable[..., Fit], **orders: Any) -> list[Recipe]:
        """List the ways to fit a model. Under feedback, the simulation errors would mislead."""
        noises = [True] if self.conditions.feedback else [False, True]
        names = {False: "simulation", True: "prediction"}
        return [Recipe(names[noise], partial(fit, noise=noise, **orders)) for noise in noises]

    def processes(self) -> Iterator[Ladder]:
        given = {k: v for k, v in self.given.items() if k in ProcessOrders._fields}
        inputs = len(self.conditions.dead_times)
        most = min(self.most_lags, MOST_POLES[min(inputs, len(MOST_POLES)) - 1])
        most = max(most, sum(given.values()) + ("order" not in given))
        for options in PROCESSES, FURTHER_PROCESSES:
            every = ([ProcessOrders(*orders) for orders in ladder] for ladder in options)
            ladders = [
                [
                    self._methods(Fitter.process, orders=own)
                    for own in ladder
                    if own == own._replace(**given) and own.order + own.integrators <= most
                ]
                for ladder in every
            ]
            if any(ladders):
                yield from filter(None, ladders)
                return
        listed = ", ".join(f"{name}={value}" for name, value in given.items())
        cure = "Give up to 4 lags, or 2 with an integrator, and a zero only with two poles or more."
        raise refuse("order", f"no process model has {listed}. {cure}")

    def state_spaces(self, is_only_kind: bool = False) -> Iterator[Ladder]:
        rows, inputs = self.record.u.shape
        room = max(rows / ROWS_PER_PARAMETER / (inputs + 2), 2)
        orders = [self.given["order"]] if "order" in self.given else STATE_ORDERS
        timings, whole = self.timings, tuple(map(int, self.conditions.dead_times))
        if is_only_kind and "nk" not in self.given and min(whole) > 0:
            timings.append(Timing(whole, True))  # with no process model to hold a dead time
        for timing in timings:
            fitting = [order for order in orders if order <= room or "order" in self.given]
            yield [self._methods(Fitter.state_space, order=n, timing=timing) for n in fitting]

    def arx(self) -> Iterator[Ladder]:
        for nk in [timing.nk for timing in self.timings] + [None] * self.conditions.feedback:
            yield [[Recipe("regression", partial(Fitter.arx, nk=nk))]]

    def regularised(self, has_poles: bool) -> Iterator[Ladder]:
        rows, inputs = self.record.u.shape
        longest = longest_stretch(self.record)
        lags = (
            min(40, longest // 8, 200 // (inputs + 1))
            if has_poles
            else min(120, longest // 3, min(300, rows // 2) // inputs)
        )
        na, nb = (
            self.given.get("na", lags * has_poles),
            self.given.get("nb", (max(lags, 1),) * inputs),
        )
        for timing in self.timings:
            orders, shorten = Orders(na, nb, nk=timing.nk), not {"na", "nb"} & self.given.keys()
            fit = partial(Fitter.regularised, orders=orders, shorten=shorten)
            yield [[Recipe("regression", fit)]]

    def narx(self) -> Iterator[Ladder]:
        soonest = int(self.conditions.feedback)
        nk = self.given.get("nk") or tuple(d + 1 if d else soonest for d in self.timings[0].delays)
        for degree in [self.degree] if self.degree else NARX_DEGREES:
            fit = partial(Fitter.narx, nk=nk, degree=degree)
            sizes = [self.given["terms"]] if "terms" in self.given else NARX_TERMS
            yield [[Recipe("simulation", partial(fit, terms=terms))] for terms in sizes]

    def block_oriented(self) -> Iterator[Ladder]:
        """Curves around a model of the second order, or of the third behind a dead time."""
        timing = self.timings[0]
        order = 2 + any(timing.delays)
        for name, kind in CURVED.items() if len(timing.delays) <= MAX_CURVED_INPUTS else ():
            family = kind(
                name, {"nb": order, "nf": order, "nk": plain(timing.nk)}, degree=self.degree
            )
            fit = partial(Fitter.block_oriented, family=family, order=order, timing=timing)
            yield [[Recipe("simulation", fit)]]

    def ladders(self, kind: str) -> Iterator[Ladder]:
        """List the candidates for the name of a model."""
        one_kind: dict[str, Callable[[], Iterator[Ladder]]] = {
            "process": self.processes,
            "ss": partial(self.state_spaces, is_only_kind=kind == "ss"),
            "arx": self.arx,
            "regularised-arx": partial(self.regularised, has_poles=True),
            "fir": partial(self.regularised, has_poles=False),
        }
        if self.intercept or kind == "narx":
            one_kind |= {"curved": self.block_oriented, "narx": self.narx}
        chosen = [one_kind[kind]] if kind in one_kind else one_kind.values()
        return itertools.chain.from_iterable(ladders() for ladders in chosen)


def subspace_ladders(record: Record, timings: list[Timing], order: int | None) -> Iterator[Ladder]:
    """List the state-space models of several outputs."""
    most = max(12, math.ceil(3 * len(record.output_names)))
    for timing, n in itertools.product(timings, [order] if order else SUBSPACE_ORDERS):
        if order or n <= most:
            yield [[Recipe("regression", partial(SubspaceFitter.subspace, order=n, timing=timing))]]
