"""The rule that picks one of the candidates, and the table that shows them."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blockident.analysis.fitting.fit import orders_in_words
from blockident.analysis.residuals import effective_rows
from blockident.analysis.selection.candidates import Candidate, CrossValidation

if TYPE_CHECKING:
    import pandas as pd

SHORTLIST = 10  # of the linear candidates, besides the best of each kind
NONLINEAR_SHORTLIST = 3
CLEARLY = 0.2  # the log of a ratio of mean square errors: a tenth off their RMS
LUCK = 0.1  # by which a cost may fall on held-out rows, as each block has a start of its own
BIC_SLACK = 5.0
PLAINER = 0.03  # the cost that a process model is spared, as its parameters have a meaning


class Choice(NamedTuple):
    best: Candidate  # of the linear candidates, if there are any
    nonlinear: Candidate | None  # one that is clearly better
    effective_rows: float


def adequate_process(candidates: list[Candidate]) -> Candidate | None:
    """Return the process model of least BIC, if it has one input and no other predicts better.

    BIC is the sharper tool where the plant is in the model set, and it needs no second step. With
    several inputs, though, the lags of one can stand in for what the model lacks, and pass unseen.
    """
    processes = [c for c in candidates if c.fit.kind == "process" and math.isfinite(c.bic)]
    if len(processes) < 2 or processes[0].fit.record.u.shape[1] > 1:
        return None
    best = min(processes, key=lambda c: c.bic)
    return best if best.bic <= min(c.bic for c in candidates) + BIC_SLACK else None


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


def choose(candidates: list[Candidate], folds: CrossValidation) -> Choice:
    """Cross-validate the promising candidates, and pick the one of least cost."""
    rivals = [c for c in candidates if c.linear] or candidates
    if len(candidates) == 1:
        return Choice(candidates[0], None, math.inf)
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
    best = process or plainest(_cheapest(rivals, folds, n), rivals)
    if not best.held_out:
        folds.validate(best)
    curved = sorted((c for c in candidates if c not in rivals), key=Candidate.cost)
    promising = [c for c in curved if c.loss < best.loss - CLEARLY][:NONLINEAR_SHORTLIST]
    for candidate in promising:
        folds.validate(candidate)
    mark = min(c.held_out_loss for c in rivals if c.held_out) - CLEARLY
    better = [c for c in promising if c.held_out_loss < mark]
    return Choice(best, min(better, key=Candidate.cost, default=None), n)


def _cheapest(rivals: list[Candidate], folds: CrossValidation, effective: float) -> Candidate:
    """Validate further candidates, if their cost on their own rows gives them a chance."""

    def cost(c: Candidate) -> float:
        return c.cost(effective) - PLAINER * (c.fit.kind == "process")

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
    )
