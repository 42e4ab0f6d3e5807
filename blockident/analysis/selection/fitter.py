"""Fits of every kind to one record of one output. Larger models start from the smaller ones."""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from blockident.analysis.fitting.arx import ARXFamily
from blockident.analysis.fitting.arx_search import search_arx, search_arx_after
from blockident.analysis.fitting.block_oriented import HammersteinWienerFamily
from blockident.analysis.fitting.common_poles import CommonPoleBasis, Timing, state_space_fit
from blockident.analysis.fitting.conditions import Conditions, simplest
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.fitting.narx import TermSearch
from blockident.analysis.fitting.process import ProcessBasis, ProcessOrders, scanned
from blockident.analysis.fitting.process_fit import process_fit
from blockident.analysis.fitting.regularised import regularised_fit
from blockident.analysis.fitting.separable import Projection, Weighting
from blockident.analysis.fitting.stretches import Stretches
from blockident.analysis.fitting.subspace import Subspace
from blockident.analysis.records import Record
from blockident.errors import InputError
from blockident.structures.polynomial import Orders

STATE_ORDERS = (1, 2, 3, 4, 6, 8)

Method = TypeVar("Method", bound=Callable[..., Any])


def remembered(method: Method) -> Method:
    """Keep a method's results on its object, so that they go when the object does."""

    @functools.wraps(method)
    def recall(self: Any, *arguments: Any) -> Any:
        known, key = vars(self).setdefault("_known", {}), (method.__name__, *arguments)
        if key not in known:
            known[key] = method(self, *arguments)
        return known[key]

    return cast(Method, recall)


class SubspaceFitter:
    """The fits that take any number of outputs."""

    def __init__(self, record: Record, intercept: bool) -> None:
        self.record, self.intercept = record, intercept

    @remembered
    def _subspace(self, timing: Timing) -> Subspace:
        return Subspace(self.record, timing, self.intercept)

    def subspace(self, order: int, timing: Timing) -> Fit:
        if order > (usual := self._subspace(timing)).highest_order:
            return Subspace(self.record, timing, self.intercept, order).fit(order)
        return usual.fit(order)


class Fitter(SubspaceFitter):
    """A fit that models the `noise` minimises the prediction errors, and not the simulation's."""

    def __init__(self, record: Record, intercept: bool, conditions: Conditions) -> None:
        super().__init__(record, intercept)
        self.conditions, self.data = conditions, Stretches(record, conditions.start, intercept)

    @remembered
    def _process(self, orders: ProcessOrders, noise: bool) -> Projection:
        basis = ProcessBasis(self.data, orders, self.conditions.dead_time_limits)
        if noise:
            return self._process(orders, False).with_noise_model()
        if orders.zeros:
            without = self._process(orders._replace(zeros=0), False)
            return _best_of(
                [
                    Projection(basis, shape, without.weighting)
                    for shape in basis.sooner(without.shape)
                ]
            )
        starts = [scanned(basis, self.conditions.noise)] if orders.order < 3 else []
        if orders.order > 1:
            simpler = self._process(orders._replace(order=orders.order - 1), False)
            starts.append(basis.started_from(simpler))
        return _best_of(starts)

    def process(self, orders: ProcessOrders, noise: bool) -> Fit:
        """Fit poles that may ring, and take plain lags instead where those do about as well."""
        found = self._process(orders, noise)
        if found.basis.surcharge(found.shape):
            lags = replace(cast(ProcessBasis, found.basis), may_ring=False)
            found = simplest([found, lags.started_from(found).refined()])
        return process_fit(found)

    @remembered
    def _common_poles(self, order: int, timing: Timing, noise: bool) -> Projection:
        if noise:
            return self._common_poles(order, timing, False).with_noise_model()
        basis, weighting = (
            CommonPoleBasis(self.data, timing),
            Weighting(self.data, self.conditions.noise),
        )
        poles = np.zeros(0, dtype=complex)
        if lower := max((n for n in STATE_ORDERS if n < order), default=0):
            poles = basis.poles(self._common_poles(lower, timing, False).shape)
        grown = (Projection(basis, shape, weighting) for shape in basis.grown(poles, order))
        starts = [min(grown, key=lambda start: start.loss)]
        with suppress(InputError):  # too few rows without a gap
            if order <= (subspace := self._subspace(timing)).highest_order:
                poles = np.linalg.eigvals(subspace.equations(order).A).astype(complex)
                starts.append(Projection(basis, basis.shape_of(poles), weighting))
        return _best_of(starts)

    def state_space(self, order: int, timing: Timing, noise: bool) -> Fit:
        return state_space_fit(self._common_poles(order, timing, noise))

    def arx(self, nk: tuple[int, ...] | None) -> Fit:
        """Choose the orders behind these delays or, without any, the delays too."""
        record, at_rest = self.record, self.conditions.at_rest
        record.check_usable(dense_output=True)
        rows = self.intercept, record.u, record.y, at_rest
        orders = search_arx_after(nk, *rows) if nk else search_arx({}, *rows)
        return ARXFamily("arx", orders, self.intercept, at_rest=at_rest).fit(record)

    def regularised(self, orders: Orders, shorten: bool) -> Fit:
        return regularised_fit(self.data, orders, shorten)

    @remembered
    def _terms(self, nk: tuple[int, ...], degree: int) -> TermSearch:
        return TermSearch(self.data, nk, degree)

    def narx(self, nk: tuple[int, ...], degree: int, terms: int) -> Fit:
        return self._terms(nk, degree).fit(terms)

    def block_oriented(self, family: HammersteinWienerFamily, order: int, timing: Timing) -> Fit:
        linear = self.state_space(order, timing, False)
        return replace(family, at_rest=self.conditions.at_rest).fit_around(
            linear.model, self.record
        )


def _best_of(starts: list[Projection]) -> Projection:
    """Follow each start for a few steps, and the best one to its minimum."""
    if len(starts) > 1:
        starts = [start.refined(rough=True) for start in starts]
    return min(starts, key=lambda start: start.loss).refined()
