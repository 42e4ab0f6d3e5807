"""The search for the best model of a kind, or of any kind, and the families that use it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from blockident.analysis.feedback import in_feedback
from blockident.analysis.fitting.common_poles import Timing
from blockident.analysis.fitting.conditions import Conditions
from blockident.analysis.fitting.family import ModelFamily, OrderOptions
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.names import orders_in_words
from blockident.analysis.fitting.process import MAX_ORDER
from blockident.analysis.fitting.several_outputs import stacked
from blockident.analysis.records import Record, most_excited_window
from blockident.analysis.residuals import effective_rows
from blockident.analysis.selection import long_records
from blockident.analysis.selection.candidates import EXACT, Candidate, CrossValidation
from blockident.analysis.selection.choice import Choice, choose, in_percent, plainest, table
from blockident.analysis.selection.fitter import Fitter, SubspaceFitter
from blockident.analysis.selection.portfolio import Ladder, Portfolio, Recipe, subspace_ladders
from blockident.errors import refuse
from blockident.structures.given_orders import per_input
from blockident.structures.structure import check_parameter_count

MAX_PATHS = 24  # inputs times outputs, up to which several outputs also get process models
PROMISING = 0.4  # by which the log of the pilots' errors may exceed the best model's
MAX_STATES, MAX_TERMS = 50, 100

NONLINEAR = (
    "A nonlinear model is clearly better: {kind} ({orders}) fits {fit:.0f}% in cross-validation, "
    'and this one {own:.0f}%. To get it, give model="any" (--model any).'
)


class SearchOrders(OrderOptions):
    order: Annotated[int, Field(ge=0, le=MAX_STATES)] = 1
    zeros: Annotated[int, Field(ge=0, le=1)] = 0
    integrators: Annotated[int, Field(ge=0, le=2)] = 0
    terms: Annotated[int, Field(ge=2, le=MAX_TERMS)] = 2


@dataclass(frozen=True, eq=False)
class SearchedFamily(ModelFamily):
    """A kind of model whose orders are chosen by blocked cross-validation, as it is fitted.

    progress: a function that is called with the work done and its total.
    """

    progress: Callable[[int, int], None] | None = None
    most_lags: int = MAX_ORDER  # of a process model

    takes_nonlinear: ClassVar[bool] = False  # in place of the best linear model
    tries_processes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        checked = dict(SearchOrders(**self.orders))
        object.__setattr__(self, "orders", {name: checked[name] for name in self.orders})

    def reporting_to(self, progress: Callable[[int, int], None] | None) -> Self:
        return replace(self, progress=progress)

    def _given(self, record: Record) -> dict[str, Any]:
        each = {"nb", "nk"} & self.orders.keys()
        return self.orders | {k: per_input(k, self.orders[k], record.input_channels) for k in each}

    def fit(self, record: Record) -> Fit:
        record.check_usable(dense_output=False)
        limit = long_records.row_limit(record)
        if len(record.y) <= long_records.LEEWAY * limit:
            return self._search(record)
        if (
            self.tries_processes
            and not self._given(record).get("nk")
            and self._has_few_paths(record)
        ):
            means, size = long_records.block_means(record)
            outputs = [means.of_output(i) for i in range(len(record.output_names))]
            slowest = max(Conditions.of(own, self.intercept).slowest for own in outputs)
            if slowest * size * long_records.RESPONSES > limit:
                return self._from_means(record, outputs, slowest * size).with_remarks(
                    long_records.MEANS.format(size)
                )
        window = most_excited_window(record.u, limit)
        found = self._search(record.rows(window))
        whole = replace(found, record=record, assess=partial(getattr, found, "uncertainty"))
        return whole.with_remarks(long_records.PART.format(limit, window.start + 1))

    def _has_few_paths(self, record: Record) -> bool:
        outputs = len(record.output_names)
        return outputs == 1 or outputs * len(record.input_names) <= MAX_PATHS

    def _processes(self) -> "ProcessFamily":
        return ProcessFamily("process", self.orders, self.intercept, progress=self.progress)

    def _from_means(self, record: Record, outputs: list[Record], slowest: float) -> Fit:
        most = max(long_records.most_lags(slowest), self.orders.get("order", 0))
        family = replace(self._processes(), most_lags=most)
        fits = [
            long_records.at_own_rate(family._search(means), record.of_output(i))
            for i, means in enumerate(outputs)
        ]
        return stacked(fits, record) if fits[1:] else fits[0]

    def _search(self, record: Record) -> Fit:
        found, choice, details = (
            self._of_several(record) if record.y.ndim > 1 else self._of_one(record)
        )
        chosen, remarks = choice.best, []
        if (curved := choice.nonlinear) and self.takes_nonlinear:
            chosen = curved
        elif curved:
            fits = {
                "fit": in_percent(curved.held_out_loss),
                "own": in_percent(chosen.held_out_loss),
            }
            orders = orders_in_words(curved.fit.orders)
            remarks = [NONLINEAR.format(kind=curved.fit.kind, orders=orders, **fits)]
        details |= {"candidates": table(found, chosen, choice.effective_rows), "search": self.name}
        fit = replace(chosen.fit, details=chosen.fit.details | details).with_remarks(*remarks)
        if np.isnan(fit.noise_variance).any():
            variances = np.nanmean(chosen.errors**2, axis=0) * np.nanvar(record.outputs, axis=0)
            fit = replace(fit, noise_variance=variances.squeeze()[()])
        return fit

    def _fitted(self, ladders: Iterable[Ladder], folds: CrossValidation) -> list[Candidate]:
        found: list[Candidate] = []
        ladders = list(ladders)
        for done, ladder in enumerate(ladders):
            if self.progress:
                self.progress(done, 3 * len(ladders) // 2 + 1)  # the rest is cross-validation
            found += folds.climb(ladder, min((c.loss for c in found), default=math.inf))
        return found

    def _chosen(
        self, found: list[Candidate], folds: CrossValidation, feedback: bool = False
    ) -> Choice:
        if not found:
            raise folds.refusal or refuse("", "these rows are too few for any such model.")
        return choose(found, folds, feedback)

    def _of_one(self, record: Record) -> tuple[list[Candidate], Choice, dict[str, Any]]:
        given = self._given(record)
        conditions = Conditions.of(record, self.intercept, given.get("nk"))
        folds = CrossValidation(
            record, partial(Fitter, intercept=self.intercept, conditions=conditions)
        )
        portfolio = Portfolio(
            record, conditions, self.intercept, given, self.degree, self.most_lags
        )
        found = self._fitted(portfolio.ladders(self.name), folds)
        return (
            found,
            self._chosen(found, folds, conditions.feedback),
            {"longest_dead_time": conditions.longest_tried},
        )

    def _of_several(self, record: Record) -> tuple[list[Candidate], Choice, dict[str, Any]]:
        """Compare state-space models with a process model for each output."""
        given, none = self._given(record), (0,) * record.u.shape[1]
        timings = [Timing.of(given["nk"])] if "nk" in given else [Timing(none, False)]
        if "nk" not in given and not any(in_feedback(record.u, y) for y in record.y.T):
            timings.append(Timing(none, True))
        folds = CrossValidation(record, partial(SubspaceFitter, intercept=self.intercept))
        found = self._fitted(subspace_ladders(record, timings, given.get("order")), folds)
        if self.tries_processes and self._has_few_paths(record):
            outputs = [record.of_output(i) for i in range(len(record.output_names))]
            pilots = [Conditions.of(own, self.intercept) for own in outputs]
            to_beat = min((c.loss for c in found), default=math.inf) + PROMISING
            if np.mean([math.log(pilot.loss + EXACT) for pilot in pilots]) < to_beat:
                found += filter(None, [folds.fitted(self._stack_of_processes(outputs, pilots))])
        return found, self._chosen(found, folds), {}

    def _stack_of_processes(self, outputs: list[Record], pilots: list[Conditions]) -> Recipe:
        """Pick the orders of each output's process model on its own rows."""
        family, parts = self._processes().reporting_to(None), []
        for own, conditions in zip(outputs, pilots, strict=True):
            new_fitter = partial(Fitter, intercept=self.intercept, conditions=conditions)
            folds = CrossValidation(own, new_fitter)
            ladders = Portfolio(own, conditions, self.intercept, {}, None).processes()
            found = family._fitted(ladders, folds)
            n = effective_rows(min(found, key=lambda c: c.loss).errors)
            parts.append((plainest(min(found, key=lambda c: c.cost(n)), found), new_fitter))

        def fit(fitter: SubspaceFitter) -> Fit:
            rows = fitter.record
            fits = [c.recipe.fit(new(rows.of_output(i))) for i, (c, new) in enumerate(parts)]
            return stacked(fits, rows)

        return Recipe("simulation", fit)


class AutoFamily(SearchedFamily):
    takes_outputs = tries_processes = True


class AnyFamily(AutoFamily):
    linear, takes_nonlinear = False, True


class ProcessFamily(SearchedFamily):
    order_names, tries_processes = ("order", "zeros", "integrators", "nk"), True


class StateSpaceFamily(SearchedFamily):
    order_names, takes_outputs = ("order", "nk"), True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.orders.get("order") == 0:
            raise refuse("order", "a state-space model has at least one state.")


class FIRFamily(SearchedFamily):
    order_names: ClassVar[tuple[str, ...]] = ("nb", "nk")

    def _given(self, record: Record) -> dict[str, Any]:
        given = super()._given(record)
        if min(given.get("nb", [1])) < 1 or given.get("na") == 0:
            raise refuse("", f"each order of the {self.name} model must be at least 1.")
        check_parameter_count(sum(given.get("nb", [1])) + given.get("na", 0))
        return given


class RegularisedARXFamily(FIRFamily):
    order_names = ("na", "nb", "nk")


class NARXFamily(SearchedFamily):
    order_names, linear = ("terms", "nk"), False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.intercept:
            raise refuse("intercept", "a narx model always has one. Leave the option out.")
