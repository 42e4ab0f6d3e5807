"""Other linear models, which are fitted and graded so that the verdict can advise one that works.

The residuals alone cannot tell a wrong model of the noise from a wrong order or a poor start.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from blockident.analysis.fitting.registry import FitOptions
from blockident.analysis.models.model import Model
from blockident.analysis.records import Record, most_excited_window
from blockident.analysis.validation.advice import in_percent
from blockident.analysis.validation.grades import FAIR, GOOD
from blockident.analysis.validation.regressors import moves
from blockident.analysis.validation.response import Adaptation, Trial
from blockident.analysis.validation.step_error import StepTest
from blockident.errors import InputError

MAX_ROWS, MAX_PARAMETERS = 5000, 30  # of a model that is tried
MAX_ORDER = 3  # ARX needs higher ones only to describe the noise

TRIED = " Such a fit is right to {error}."
SAME_ORDERS = "A fit of the same orders is right to {error}"
UNSETTLED = (
    SAME_ORDERS + ", so run the estimator for longer, or start it from bi.fit(...).estimator()."
)
POOR_PRIOR = (
    SAME_ORDERS + ", so the estimator began too far off. Leave out initial_covariance, and it "
    "finds its own start."
)
JITTERS = (
    SAME_ORDERS + ", so the estimate lags or jitters. Let it choose its own memory, with "
    'forgetting="auto", or run it for longer.'
)
FORGETS_TOO_MUCH = (
    SAME_ORDERS + ", so the estimator forgets too much. Give it a longer memory or, if the plant "
    "stays the same, let it forget nothing."
)
INTEGRATES = (
    "The plant integrates, or nearly so, and an online estimate of F cannot hold a pole at 1. Fit "
    'model="{kind}" offline (--model {kind}), with {orders}.' + TRIED
)
NO_INTERCEPT = "The signals have offsets, so give the model an intercept." + TRIED
OTHER_ORDERS = "The orders or the delay are wrong. Use {orders}." + TRIED
OTHER_ROWS = (
    "The same orders fit these rows to {error}, so the plant has changed, or the first record "
    "showed too little of it. Estimate from these rows, or from both."
)


class Alternative(NamedTuple):
    """A model to try, and the advice to give if it does well."""

    kind: str
    orders: dict[str, Any]
    advice: str
    intercept: bool = True
    is_refit: bool = False  # it is fitted to the rows that are judged, though those are fresh


def tried_cure(trial: Trial) -> str | None:
    """Advise the first alternative that is good or, failing that, one that is fair."""
    response, *others = trial.errors
    if others or len(trial.theta) > MAX_PARAMETERS:
        return None
    if not isinstance(test := trial.test, StepTest) or not test.linear:
        return None
    judged = _record(test, response.first)
    earlier = trial.estimation.test if trial.estimation else None
    same_inputs = isinstance(earlier, StepTest) and len(earlier.u.T) == len(test.u.T)
    record = _record(earlier, 0) if isinstance(earlier, StepTest) and same_inputs else judged
    best, cure = max(GOOD, min(FAIR, response.lower)), None
    for kind, orders, advice, intercept, is_refit in _alternatives(trial, test.model):
        rows = judged if is_refit else record
        try:
            options = FitOptions(model=kind, intercept=intercept, degree=None, dt=None)
            fit = options.family(orders).choose_orders(rows).fit(rows)
        except InputError:
            continue
        signals = judged.u, judged.y[:, None], list(judged.input_names)
        tried = Trial(fit.structure, fit.parameters, *signals, fresh=rows is not judged)
        [found] = tried.errors
        if found.upper < (best / 2 if cure else best):  # a larger change must be worth it
            is_offline_f = not trial.adaptation and len(test.model.F) > 1
            integrates = isinstance(tried.test, StepTest) and tried.test.is_endless
            if integrates and "nf" in fit.orders and not (is_offline_f or is_refit):
                advice = INTEGRATES
            listed = ", ".join(f"{name}={order}" for name, order in fit.orders.items())
            best = found.upper
            cure = advice.format(kind=kind, orders=listed, error=in_percent(best))
        if cure and best < GOOD:
            break
    return cure


def _record(test: StepTest, first: int) -> Record:
    names = tuple(f"u{j + 1}" for j in range(test.u.shape[1]))
    record = Record(test.u[first:], test.y[first:, 0], names)
    return record.rows(most_excited_window(record.u, MAX_ROWS))


def _alternatives(trial: Trial, model: Model) -> Iterator[Alternative]:
    """List the changes to try, the smallest first."""
    B = model.B.reshape(len(model.B), -1)
    nk = (B != 0).argmax(axis=0)
    nb = len(B) - (B[::-1] != 0).argmax(axis=0) - nk
    na, nc, nd, nf = (len(p) - 1 for p in (model.A, model.C, model.D, model.F))
    if nf:
        kind, own = ("bj", {"nc": nc, "nd": nd, "nf": nf}) if nc or nd else ("oe", {"nf": nf})
    else:
        kind, own = ("armax", {"na": na, "nc": nc}) if nc else ("arx", {"na": na})
    same = own | {"nb": _plain(nb), "nk": _plain(nk)}
    has_constant = not trial.structure.dynamic and not all(map(moves, trial.u.T))
    has_intercept = has_constant or bool(np.any(model.intercept))

    if trial.adaptation and (trial.estimation or not trial.fresh):
        yield Alternative(kind, same, _why_behind_fit(trial.adaptation), has_intercept)
    if trial.fresh and not trial.estimation:
        yield Alternative(kind, same, OTHER_ROWS, has_intercept, is_refit=True)
    if not has_intercept:
        yield Alternative(kind, same, NO_INTERCEPT)
    poles = min(max(na, nf, 1), MAX_ORDER)
    inputs = {"nb": _plain(nb.clip(1, MAX_ORDER)), "nk": _plain(nk)}
    if not nf:
        yield _of_kind("oe", inputs | {"nf": poles})
    if kind == "arx" and na:  # ARMAX alone can hold an unstable plant with a noisy sensor
        yield _of_kind("armax", inputs | {"na": poles, "nc": poles})
    if kind == "arx":
        yield Alternative(kind, {}, OTHER_ORDERS)
    else:
        yield Alternative(kind, same | {"nk": None}, OTHER_ORDERS)
    if kind != "arx" and poles < MAX_ORDER:
        raised = {"nf" if nf else "na": poles + 1, "nb": _plain(nb + 1)}
        yield Alternative(kind, same | raised, OTHER_ORDERS)
    if kind != "bj":
        yield _of_kind("bj", inputs | {"nf": poles, "nc": 1, "nd": 1})
    if trial.estimation:
        yield Alternative(kind, same, OTHER_ROWS, has_intercept, is_refit=True)


def _why_behind_fit(adaptation: Adaptation) -> str:
    """Choose the advice for an estimator that does worse than a fit of its own orders."""
    if adaptation.skips_start_up:
        return POOR_PRIOR
    if adaptation.forgets and adaptation.is_settled:
        return JITTERS if adaptation.could_tune else FORGETS_TOO_MUCH
    return UNSETTLED


def _of_kind(kind: str, orders: dict[str, Any]) -> Alternative:
    block = f"Recursive{kind.upper()}({{orders}}, intercept=True)"
    advice = f'Use {block}, or model="{kind}" for a fit (--model {kind}).'
    return Alternative(kind, orders, advice + TRIED)


def _plain(orders: Any) -> Any:
    return orders.tolist() if len(orders) > 1 else int(orders[0])
