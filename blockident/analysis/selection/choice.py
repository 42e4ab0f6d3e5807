"""The rule that picks one of the candidates, and the table that shows them."""

import math
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blockident.analysis.fitting.conditions import NO_DRIFT, share_of_moves
from blockident.analysis.fitting.names import orders_in_words
from blockident.analysis.residuals import effective_rows
from blockident.analysis.selection.candidates import WORST, Candidate, CrossValidation, log_loss
from blockident.data.time.sample_time import tick_length
from blockident.structures.initial_state import Cascade

if TYPE_CHECKING:
    import pandas as pd

SHORTLIST = 10  # of the linear candidates, besides the best of each kind
NONLINEAR_SHORTLIST = 2  # of those that fit best, and as many that do so for their size
CLEARLY = 0.2  # the log of a ratio of mean square errors: a tenth off their RMS
LUCK = 0.1  # by which a cost may fall on held-out rows, as each block has a start of its own
UNSTABLE = 1.4  # times an unstable model's variance, that a stable one may have and still win
CALM = -2.0  # the log of the share of the output's variance that a simulation leaves: 14%
STEP_TEST = 2  # moves that make up most of the input's: too few to hold any out
RESPONSES = 15  # of a process model, that a record has to hold for its drift not to matter
BIC_SLACK = 5.0
PLAINER = 0.03  # the cost that a process model is spared, as its parameters have a meaning
BIASED = 0.4  # the cost added to a FIR model in a loop, where it simulates well by being wrong


class Choice(NamedTuple):
    best: Candidate  # of the linear candidates, if there are any
    nonlinear: Candidate | None  # one that is clearly better
    effective_rows: float


def adequate_process(candidates: list[Candidate]) -> Candidate | None:
    """Return the process model of least BIC, if it has one input and no other predicts better.

    BIC is the sharper tool where the plant is in the model set, and it needs no second step. It is
    not trusted where the errors drift about as slowly as the plant responds, or where there are
    several inputs, as the lags of one can then stand in for what the model lacks.
    """
    processes = [c for c in candidates if c.fit.kind == "process" and math.isfinite(c.bic)]
    if len(processes) < 2 or processes[0].fit.record.u.shape[1] > 1:
        return None
    best = min(processes, key=lambda c: c.bic)
    # A regression leaves out the first rows, so its BIC does not compare on a short record.
    least = min(c.bic for c in candidates if c.recipe.method == "prediction")
    record, plant = best.fit.record, best.fit.model.processes[0]
    responses = len(record.y) * tick_length(record.dt) / (plant.response_time or 1e-100)
    is_trusted = (
        share_of_moves(record.u, STEP_TEST) > 1 / 2
        or effective_rows(best.errors) >= NO_DRIFT
        or (responses >= RESPONSES and not plant.integrators)
    )
    return best if is_trusted and best.bic <= least + BIC_SLACK else None


def plainest(best: Candidate, candidates: list[Candidate]) -> Candidate:
    """Replace a process model by one with fewer lags or no zero, if BIC prefers that.

    A lag that does nothing costs nothing on held-out rows either, so chance would keep it.
    """
    if best.fit.kind != "process" or best.fit.by_output[1:]:
        return best
    own = best.fit.orders
    nested = [
        c
        for c in candidates
        if c.fit.kind == "process"
        and c.fit.orders["integrators"] == own["integrators"]
        and all(c.fit.orders[name] <= own[name] for name in own)
    ]
    least = min(nested, key=lambda c: c.bic)
    return least if least.fit.orders != own and least.loss < best.loss + CLEARLY else best


def by_prediction(candidates: list[Candidate], feedback: bool) -> Candidate | None:
    """Return the model that predicts best, where no simulation can judge the candidates.

    That is so if the plant is unstable, and in a loop that works mostly against disturbances. There
    the input carries the output's noise, and a model simulates best by being wrong.
    """
    predictors = sorted((c for c in candidates if math.isfinite(c.bic)), key=lambda c: c.bic)
    stable = [c for c in predictors if c.stable]
    if not stable:
        return predictors[0] if predictors else None
    if (
        stable[0].fit.noise_variance > UNSTABLE * predictors[0].fit.noise_variance
        and not predictors[0].stable
    ):
        return predictors[0]
    if not feedback or stable[0].loss < CALM:
        return None
    near = [c for c in predictors if c.bic <= predictors[0].bic + 2 * BIC_SLACK]
    return min(near, key=lambda c: c.free_parameters)


def choose(candidates: list[Candidate], folds: CrossValidation, feedback: bool = False) -> Choice:
    """Cross-validate the promising candidates, and pick the one of least cost."""
    if only := (len(candidates) == 1 and candidates[0]) or by_prediction(candidates, feedback):
        return Choice(only, None, math.inf)
    candidates = [c for c in candidates if c.stable]
    rivals = [c for c in candidates if c.linear] or candidates
    process = adequate_process(rivals)
    # The best of each kind and every regression show how slow the errors on fresh rows are.
    of_kind = {c.fit.kind: c for c in sorted(rivals, key=lambda c: (-c.bic, -c.cost()))}
    listed = [*(of_kind | ({"process": process} if process else {})).values()]
    listed += [
        c for c in rivals if c.recipe.method == "regression" and c not in listed and not process
    ]
    for candidate in listed:
        folds.validate(candidate)
    least = min(listed, key=lambda c: c.held_out_loss)
    n = effective_rows(np.vstack(least.held_out or [])) if least.linear else math.inf
    best = process or plainest(_cheapest(rivals, folds, n, feedback), rivals)
    if not best.held_out:
        folds.validate(best)
    curved = [c for c in candidates if c not in rivals and c.loss < best.loss - CLEARLY]
    curved = list(filter(_needs_its_curves, curved))
    rankings = (
        sorted(curved, key=partial(Candidate.cost, effective=rows)) for rows in (math.inf, n)
    )
    promising = dict.fromkeys(c for ranked in rankings for c in ranked[:NONLINEAR_SHORTLIST])
    for candidate in promising:
        folds.validate(candidate)
    mark = min(c.held_out_loss for c in rivals if c.held_out) - CLEARLY
    better = [c for c in promising if c.held_out_loss < mark]
    return Choice(best, min(better, key=Candidate.cost, default=None), n)


def _needs_its_curves(candidate: Candidate) -> bool:
    """Tell whether a nonlinear model simulates clearly better than its own linear approximation.

    If not, it wins by following a drift or a controller, as a linear model of the same fit would.
    """
    fit = candidate.fit
    u, y = fit.record.u, fit.record.outputs
    linear = Cascade(fit.structure.equations(fit.parameters)).fitted_run(u, y)
    with np.errstate(all="ignore"):
        errors = ((y - linear) / np.nanstd(y)).clip(-WORST, WORST)
        return log_loss(errors - np.nanmean(errors)) > candidate.loss + CLEARLY


def _cheapest(
    rivals: list[Candidate], folds: CrossValidation, effective: float, feedback: bool
) -> Candidate:
    """Validate further candidates, if their cost on their own rows gives them a chance."""

    def cost(c: Candidate) -> float:
        return c.cost(effective) + {"process": -PLAINER, "fir": BIASED * feedback}.get(
            c.fit.kind, 0
        )

    best = min((c for c in rivals if c.held_out), key=cost)
    for candidate in sorted((c for c in rivals if not c.held_out), key=cost)[:SHORTLIST]:
        if cost(candidate) < cost(best) + LUCK:
            folds.validate(candidate)
            best = min(best, candidate, key=cost)
    return best


def in_percent(loss: float) -> float:
    """Turn the log of a mean square error into a fit, where 100 is perfect."""
    return 100 * (1 - math.exp(loss / 2))


def table(candidates: list[Candidate], chosen: Candidate, effective: float) -> "pd.DataFrame":
    """Describe each candidate in a row: the chosen one first, and then the validated ones."""
    import pandas as pd

    def cost(c: Candidate) -> float:
        return c.cost(effective if c.linear else math.inf)

    ranked = sorted(candidates, key=lambda c: (c is not chosen, not c.held_out, cost(c)))
    return pd.DataFrame(
        {
            "model": c.fit.kind,
            "orders": orders_in_words(c.fit.orders),
            "method": c.recipe.method,
            "parameters": round(c.size, 1),
            "fit": in_percent(c.loss),
            "cross_validated_fit": in_percent(c.held_out_loss),
            "cost": cost(c) if c.held_out else math.nan,
            "chosen": c is chosen,
        }
        for c in ranked
    ).drop_duplicates(["model", "orders", "method"], ignore_index=True)
