"""The words of a verdict: how wrong the response may be, and the one step that should help."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from blockident.analysis.fitting.registry import FitOptions
from blockident.analysis.models.model import Model
from blockident.analysis.records import Record, most_excited_window
from blockident.analysis.validation.grades import FAIR, GOOD, ResponseError
from blockident.analysis.validation.regressors import moves
from blockident.analysis.validation.response import Trial
from blockident.analysis.validation.step_error import StepTest
from blockident.errors import InputError

MAX_ROWS, MAX_PARAMETERS = 5000, 30  # of a model that is tried
MAX_ORDER = 3  # ARX needs higher ones only to describe the noise

REGULATED = (
    "The input {} is fully determined by the output, or nearly so, as under a regulator. The plant "
    "cannot be identified from that: a fit finds the inverse of the controller. Record again while "
    "moving the set point, or add dither to the input."
)
UNDETERMINED = (
    "The data do not determine every parameter. Excite the plant more richly, or lower the orders."
)
NOT_VALID = (
    "The data do not determine every parameter, or the estimate has not settled: its output "
    "`valid` is false. Excite the plant more richly and for longer, or lower the orders."
)
NO_RESPONSE = (
    "The data show no response to compare the model with. Record for longer, and move the input."
)
STANDING_STILL = (
    "The inputs stand still in the validation rows, so those cannot test the model. Use split=1 "
    "(--split 1), or a second log."
)
STEP = "the first {} samples of a step response"
SUBJECTS = {
    "step": STEP,
    "unstable": "the model is unstable, so it is judged by prediction: " + STEP,
    "integrating": "the model integrates, or nearly so, and is judged by prediction: " + STEP,
    "closed loop": "feedback hides the steady state, so it is judged by prediction: " + STEP,
    "values": "the predicted values",
    "series": "judged by prediction, the values one step ahead",
}


def size_in_words(response: ResponseError) -> str:
    if not math.isfinite(response.upper):
        return "These rows cannot show how wrong the response is."
    subject = SUBJECTS[response.measure].format(f"{response.horizon:,}")
    percent = (
        f"{response.upper:,.0f}%" if response.upper > 1 else f"{max(response.upper, 0.1):.1f}%"
    )
    percent += " of their 95% band" * (response.measure == "series")
    if response.upper < FAIR:
        doubt = response.open_ended and response.measure == "step"
        claim = f"are right to about {percent}" + ", and a slower mode may follow" * doubt
    else:
        claim = f"may be wrong by {percent}"
    return f"{subject[0].upper()}{subject[1:]} {claim}."


def plain_cause(response: ResponseError, trial: Trial) -> str | None:
    """Return the next step where the kind of error shows its cause."""
    if response.changed and trial.tracks:
        return (
            "The plant has changed, and the estimate has not caught up. Run on, or shorten the "
            'memory, as forgetting="auto" does.'
        )
    if response.changed:
        return (
            "The latest rows differ from the others, as if the plant had changed. Track it with "
            'forgetting="auto", or estimate from the latest rows alone.'
        )
    if response.grade != "poor" or response.curvature <= response.misfit - 2 * response.deviation:
        return None
    if not trial.structure.dynamic:
        return "The errors follow a curve. Add nonlinear regressors, such as squares and products."
    cure = 'Fit model="hammerstein-wiener" (--model hammerstein-wiener)'
    if not trial.structure.linear:
        cure = 'Raise the degree, try model="hammerstein-wiener"'
    return f"The plant is more curved than the model. {cure}, or move the input over less range."


def last_resort(response: ResponseError) -> str:
    """Return the next step where no cause is plain, and no other model did better."""
    if response.grade == "inconclusive":
        more = "" if response.measure == "series" else ", or move the input or the set point more"
        return f"The data are too few to tell. Record for longer{more}."
    if response.measure == "series":
        return "Raise the orders, and give the model an intercept if it has none."
    if response.measure == "values":
        return "Add the regressors that are missing, such as a constant or past values."
    return (
        'Try other orders and another delay: a fit with model="oe" or "bj" chooses those that are '
        "left out. If it chose these, look for an input that is missing, or for drift."
    )


class Candidate(NamedTuple):
    """A model to try, and the advice to give if it does well."""

    kind: str
    orders: dict[str, Any]
    intercept: bool
    advice: str


def tried_cure(trial: Trial, responses: list[ResponseError]) -> str | None:
    """Fit a few other linear models to the same rows, and advise the first that does far better.

    The residuals alone cannot tell a wrong model of the noise from a wrong order.
    """
    if len(responses) > 1 or not np.isfinite(trial.theta).all():
        return None
    [response], test = responses, trial.test
    if not isinstance(test, StepTest) or not test.linear or len(trial.theta) > MAX_PARAMETERS:
        return None
    names = [f"u{j + 1}" for j in range(test.u.shape[1])]
    record = Record(test.u, test.y[:, 0], tuple(names)).rows(slice(response.first, None))
    record = record.rows(most_excited_window(record.u, MAX_ROWS))
    for kind, orders, intercept, advice in _candidates(trial, test.model):
        try:
            family = FitOptions(model=kind, intercept=intercept, degree=None, dt=None).family(
                orders
            )
            fit = family.choose_orders(record).fit(record)
        except InputError:
            continue
        [found] = Trial(fit.structure, fit.parameters, record.u, record.y[:, None], names).errors()
        if found.upper < max(GOOD, min(FAIR, response.lower)):
            return advice.format(f"{max(found.upper, 1):.0f}%")
    return None


def _candidates(trial: Trial, model: Model) -> Iterator[Candidate]:
    B = model.B.reshape(len(model.B), -1)
    nk = (B != 0).argmax(axis=0)
    nb = len(B) - (B[::-1] != 0).argmax(axis=0) - nk
    na, nc, nd, nf = (len(p) - 1 for p in (model.A, model.C, model.D, model.F))
    inputs = {"nb": _plain(nb), "nk": _plain(nk)}
    if nf:
        kind, own = ("bj", {"nc": nc, "nd": nd, "nf": nf}) if nc or nd else ("oe", {"nf": nf})
    else:
        kind, own = ("armax", {"na": na, "nc": nc}) if nc else ("arx", {"na": na})
    constant = not trial.structure.dynamic and not all(map(moves, trial.u.T))
    has_intercept = constant or bool(np.any(model.intercept))

    same = "The same orders fit these rows to {}, so "
    if trial.fresh:
        cause = "the plant has changed, or the first record was too poor. Estimate from these rows."
        yield Candidate(kind, own | inputs, has_intercept, same + cause)
    elif trial.recursive:
        cure = "Give it a longer memory, or a longer run" if trial.tracks else "Run it for longer"
        cause = f"the estimate has not settled. {cure}, or start it from bi.fit(...).estimator()."
        yield Candidate(kind, own | inputs, has_intercept, same + cause)
    if not has_intercept:
        advice = "The signals have offsets. Give the model an intercept, which brings that to {}."
        yield Candidate(kind, own | inputs, True, advice)

    poles = min(max(na, nf, 1), MAX_ORDER)
    plant = {"nb": _plain(np.minimum(nb, MAX_ORDER)), "nf": poles, "nk": inputs["nk"]}
    others = {"oe": plant, "bj": plant | {"nc": 1, "nd": 1}}
    if kind == "arx" and na:  # ARMAX alone can hold an unstable plant with a noisy sensor
        others["armax"] = {"na": poles, "nb": plant["nb"], "nc": poles, "nk": plant["nk"]}
    for other, orders in others.items():
        if other != kind and kind != "bj":
            listed = ", ".join(f"{name}={order}" for name, order in orders.items())
            block = f"Recursive{other.upper()}({listed}, intercept=True)"
            fit = f'model="{other}" for a fit (--model {other})'
            advice = f"Use {block}, or {fit}. On these rows, that fit is right to {{}}."
            yield Candidate(other, orders, True, advice)


def _plain(orders: Any) -> Any:
    return orders.tolist() if len(orders) > 1 else int(orders[0])
