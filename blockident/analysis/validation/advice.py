"""The words of a verdict: how wrong the response may be, and the one step that should help."""

import math

import numpy as np

from blockident.analysis.validation.grades import FAIR, GOOD, ResponseError
from blockident.analysis.validation.response import Trial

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
        return "these rows cannot show how wrong the response is."
    subject = SUBJECTS[response.measure].format(f"{response.horizon:,}")
    percent = in_percent(response.upper) + " of their 95% band" * (response.measure == "series")
    if response.upper < FAIR:
        doubt = response.open_ended and response.measure == "step"
        claim = f"are right to about {percent}" + ", and a slower mode may follow" * doubt
    else:
        claim = f"may be wrong by {percent}"
    return f"{subject} {claim}."


def in_percent(error: float) -> str:
    """Round an error down, so that its figure never suggests a worse grade than it has."""
    return f"{math.floor(error):,}%" if error >= 10 else f"{max(math.floor(10 * error), 1) / 10}%"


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
    if response.is_masked:
        return (
            "The only response comes so early that it is hard to tell from the initial state. "
            "Record a longer rest before the step, or add a second step."
        )
    if response.curvature <= max(GOOD, response.misfit - 2 * response.deviation):
        return None
    if not trial.structure.dynamic:
        return "The errors follow a curve. Add nonlinear regressors, such as squares and products."
    # A curve in the input cannot be fitted to a few levels.
    few_levels = any(len(np.unique(u[np.isfinite(u)])) <= 3 for u in trial.u.T)
    kind = "wiener" if few_levels else "hammerstein-wiener"
    cure = f'model="{kind}" (--model {kind})'
    cure = f"Fit {cure}" if trial.structure.linear else f"Raise the degree, with {cure}"
    return f"The plant is more curved than the model. {cure}, or move the input over less range."


def last_resort(response: ResponseError, on_own_rows: ResponseError | None) -> str:
    """Return the next step where no cause is plain, and no other model did better."""
    if response.grade == "inconclusive":
        more = "" if response.measure == "series" else ", or move the input or the set point more"
        return f"The data are too few to tell. Record for longer{more}."
    if on_own_rows and on_own_rows.grade == "good":
        return (
            "The model is good on the rows that it came from, so the plant differs in these. "
            "Estimate from these rows, or from both."
        )
    if response.measure == "series":
        return "Raise the orders, and give the model an intercept if it has none."
    if response.measure == "values":
        return "Add the regressors that are missing, such as a constant or past values."
    return (
        'Try other orders and another delay: a fit with model="oe" or "bj" chooses those that are '
        "left out. If it chose these, look for an input that is missing, or for drift."
    )
