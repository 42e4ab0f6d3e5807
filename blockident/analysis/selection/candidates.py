"""Fitted candidates, and their errors on blocks of rows that they were not fitted to."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.records import Record
from blockident.analysis.residuals import effective_rows
from blockident.analysis.selection.portfolio import Ladder, Recipe
from blockident.arrays import Floats
from blockident.errors import InputError, refuse
from blockident.structures.initial_state import first_rows, free_run

BLOCKS, SMALL_RECORD = 4, 7_000  # a record of more values than that has every other block held out
WORST = 1e3  # an error, in units of the output's deviation
EXACT = 1e-12  # a mean square error in those units, below which no model is better than another
HELD_OUT_WEIGHT = 0.7
PATIENCE = 2  # steps up a ladder without a gain
HOPELESS = 2.0  # the log of a ratio of mean square errors, which no noise model makes up for
RINGS = 0.5  # a damping
CANCELLED = 1e-12  # of a polynomial's coefficients: if they sum to less, it has lost its gain

UNSTABLE = "the {} model is unstable. Try another order, or arx if the plant itself is."


def log_loss(errors: Floats) -> float:
    """Return the log of the mean square error, averaged over the outputs."""
    known = np.isfinite(errors)
    squares = np.where(known, errors, 0.0) ** 2
    return float(np.log(squares.sum(axis=0) / known.sum(axis=0).clip(1) + EXACT).mean())


@dataclass(eq=False)
class Candidate:
    """A fit to all the estimation rows. Its errors are in units of each output's deviation."""

    recipe: Recipe
    fit: Fit
    errors: Floats  # of its simulation
    stable: bool = True
    held_out: list[Floats] | None = None  # the errors in each block, once it is cross-validated

    @property
    def size(self) -> float:
        return self.fit.size or len(self.fit.parameters)

    @property
    def free_parameters(self) -> float:
        """Its size, with the parameters of its noise model."""
        return self.size + int(getattr(self.fit.structure, "noise_order", 0))

    @property
    def linear(self) -> bool:
        return self.fit.structure.linear

    @cached_property
    def loss(self) -> float:
        return log_loss(self.errors)

    @property
    def held_out_loss(self) -> float:
        return float(np.mean([log_loss(e) for e in self.held_out])) if self.held_out else math.nan

    def cost(self, effective: float = math.inf) -> float:
        """Weigh the errors on held-out rows, those on its own rows, and its size.

        effective: the independent rows that the errors are worth. A fit by iteration follows slow
            disturbances, and so pays for its size by those. A regression pays by the row.
        """
        rows = np.isfinite(self.errors).sum()
        rows = rows if self.recipe.method == "regression" else min(rows, effective)
        held_out = self.held_out_loss if self.held_out else self.loss
        errors = HELD_OUT_WEIGHT * held_out + (1 - HELD_OUT_WEIGHT) * self.loss
        return float(errors + 2 * self.size / rows)

    @cached_property
    def bic(self) -> float:
        """The BIC of the prediction errors, or infinity for a fit that did not minimise those."""
        fit, y = self.fit, self.fit.record.y
        if self.recipe.method != "prediction" and fit.kind not in ("arx", "regularised-arx"):
            return math.inf
        rows, share = np.isfinite(y).sum(), fit.noise_variance / np.nanvar(y)
        return float(rows * np.log(share + EXACT) + self.free_parameters * np.log(rows))


class CrossValidation:
    """The fits to a record, and to that record with each block of its outputs left out.

    new_fitter: what makes the fitter that the recipes are given.
    """

    def __init__(self, record: Record, new_fitter: Callable[[Record], Any]) -> None:
        self.record, self._new_fitter, self._fitter = record, new_fitter, new_fitter(record)
        self._deviations = np.nanstd(record.outputs, axis=0)
        self._first = first_rows(len(record.y))
        measured = np.flatnonzero(np.isfinite(record.outputs).any(axis=1))
        measured = measured[measured >= min(measured[0] + self._first, measured[-1])]
        edges = [*measured[np.arange(BLOCKS) * len(measured) // BLOCKS], measured[-1] + 1]
        blocks = [slice(start, stop) for start, stop in pairwise(edges) if stop > start]
        small = record.u.size * len(record.output_names) <= SMALL_RECORD
        self.blocks = blocks if small else blocks[1::2]
        self.refusal: InputError | None = None  # the first reason why a recipe could not be fitted

    @cached_property
    def _fold_fitters(self) -> list[Any]:
        fitters = []
        for block in self.blocks:
            y = self.record.y.copy()
            y[block] = np.nan
            fitters.append(self._new_fitter(self.record._replace(y=y)))
        return fitters

    def _scaled(self, measured: Floats, simulated: Floats) -> Floats:
        return np.asarray((measured - simulated) / self._deviations).clip(-WORST, WORST)

    def fitted(self, recipe: Recipe) -> Candidate | None:
        """Fit a candidate to all the rows, unless they are too few or the model is unusable."""
        u, y = self.record.u, self.record.outputs
        try:
            fit = _usable(recipe.fit(self._fitter))
        except InputError as error:
            self.refusal = self.refusal or error
            return None
        if not _is_stable(fit, len(y)):
            self.refusal = self.refusal or refuse("", UNSTABLE.format(fit.kind))
            return (
                Candidate(recipe, fit, np.full(y.shape, WORST), stable=False)
                if fit.kind == "arx"
                else None
            )
        simulator = fit.structure.simulator(fit.parameters)
        return Candidate(recipe, fit, self._scaled(y, simulator.fitted_run(u, y)))

    def climb(self, ladder: Ladder, best_loss: float) -> Iterable[Candidate]:
        """Fit ever larger models, for as long as they gain on their own rows."""
        best, idle = math.inf, 0
        for first, *variants in ladder:
            if (found := self.fitted(first)) is None:
                continue
            yield found
            if found.loss < best_loss + HOPELESS:
                yield from filter(None, map(self.fitted, variants))
            cost = (
                found.bic
                if first.method == "prediction"
                else found.cost(effective_rows(found.errors))
            )
            best, idle = min(best, cost), 0 if cost < best else idle + 1
            if idle == PATIENCE:
                return

    def validate(self, candidate: Candidate) -> None:
        """Refit from scratch without each block, and simulate it from the outputs before it."""
        candidate.held_out = []
        for block, fitter in zip(self.blocks, self._fold_fitters, strict=True):
            rows = slice(max(block.start - self._first, 0), block.stop)
            u, y = self.record.u[rows], self.record.outputs[rows]
            try:
                fit = candidate.recipe.fit(fitter)
                simulator = fit.structure.simulator(fit.parameters)
                errors = self._scaled(y, free_run(simulator, fit.state_prior, u, y, self._first))
            except InputError:  # the other blocks are too few for it
                errors = np.full(y.shape, WORST)
            candidate.held_out.append(errors[block.start - rows.start :])


def _usable(fit: Fit) -> Fit:
    """Refuse a model that has diverged, blurs in a polynomial, or is too slow for the record."""
    if not np.isfinite(fit.parameters).all():
        raise refuse("", f"the fit of the {fit.kind} model diverged. Try another kind.")
    if fit.structure.linear and fit.record.y.ndim == 1:
        F = fit.structure.model(fit.parameters).F
        if (abs(F.sum(axis=0)) < CANCELLED * abs(F).sum(axis=0)).any():
            raise refuse("order", "so many slow poles blur in a polynomial. Lower it, or resample.")
        rates = np.log(np.concatenate([np.roots(own) for own in F.reshape(len(F), -1).T]) + 1e-99j)
        rings = -rates.real < RINGS * abs(rates)
        if (rings & (abs(rates.imag) * len(fit.record.y) < 2 * np.pi)).any():
            raise refuse("order", "that model rings more slowly than the record is long. Lower it.")
    return fit


def _is_stable(fit: Fit, rows: int) -> bool:
    """Tell whether a model stays bounded over a record. ARX may put an integrator just outside."""
    if not fit.structure.linear or fit.kind in ("fir", "process"):
        return True
    poles = np.linalg.eigvals(fit.structure.equations(fit.parameters).A)
    return bool(abs(poles).max() < 1 + (fit.kind != "ss") / rows)
