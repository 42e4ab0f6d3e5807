"""The words of a verdict: how wrong the response may be, and the one step that should help."""

import math

import numpy as np

from blockident.analysis.validation.error_model import filled
from blockident.analysis.validation.grades import FAIR, GOOD, ResponseError
from blockident.analysis.validation.response import Adaptation, Trial
from blockident.errors import listing

SPIKE = 10.0  # times the median error
SPIKE_WINDOW = 9  # samples, of which a spike takes fewer than half

REGULATED = (
    "The input {} is fully determined by the output, or nearly so, as under a regulator. The plant "
    "cannot be identified from that: a fit finds the inverse of the controller. Record again while "
    "moving the set point, or add dither to the input."
)
UNDETERMINED = "The data do not determine every parameter."
MORE_EXCITATION = "Excite the plant more richly, or lower the orders."
NOT_SETTLED = "The estimate has not settled: its output `valid` is false."
IN_STEP = (
    "The inputs {} move together, so their effects cannot be told apart. Move them separately."
)
SPIKES = (
    "A few spikes in the output outweigh all the other errors. Give an online estimator "
    "outlier_threshold=5, or replace the spikes with NaN."
)
AUTOMATIC = ("auto", "any")  # the searches that try every kind of model
NO_RESPONSE = (
    "The data show no response to compare the model with. Record for longer, and move the input."
)
LOST = (
    "Even the best model's response may be wrong by more than its own size. Check the columns, and "
    "look for a missing input. If the plant integrates, say so, as in "
    'model="process", integrators=1 (--model process --integrators 1).'
)
STANDING_STILL = "The inputs stand still in the validation rows, so those cannot test the model."
OTHER_SPLIT = "Use split=1 (--split 1), or a second log."
MOVING_ROWS = "Validate on rows in which they move."
STEP = "the first {} samples of a step response"
SUBJECTS = {
    "step": STEP,
    "unstable": "the model is unstable, so it is judged by prediction: " + STEP,
    "integrating": "the model integrates or is slow for these rows, so it is judged by prediction: "
    + STEP,
    "closed loop": "feedback hides the steady state, so it is judged by prediction: " + STEP,
    "values": "the predicted values",
    "series": "judged by prediction, the values one step ahead",
    "simulation": "the simulated outputs",
    "pieces": "judged over pieces of {} samples, the simulated outputs",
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


def plain_cause(trial: Trial, output: int, search: str | None) -> str | None:
    """Return the next step where the kind of error shows its cause.

    search: the kinds of model that have been searched, if any.
    """
    response = trial.errors[output]
    if _has_spikes(trial, output):
        return SPIKES
    if trial.adaptation and (held := trial.adaptation.on_bounds) and response.lower > GOOD / 2:
        return f"The data ask for more than the bounds on {listing(held)} allow. Widen those."
    if response.changed:
        return _after_change(trial.adaptation)
    if response.grade == "inconclusive" and (in_step := trial.inputs_in_step()):
        return IN_STEP.format(listing(in_step))
    if response.is_masked:
        return (
            "The only response comes so early that it is hard to tell from the initial state. "
            "Record a longer rest before the step, or add a second step."
        )
    if response.curvature <= max(GOOD, response.misfit - 2 * response.deviation):
        return None
    if not trial.structure.dynamic:
        return "The errors follow a curve. Add nonlinear regressors, such as squares and products."
    if search or trial.y.shape[1] > 1:
        alone = " for this output alone" * (trial.y.shape[1] > 1)
        cure = "Move" if search == "any" else f'Try model="any" (--model any){alone}, or move'
        return f"The plant is more curved than the model. {cure} the input over less range."
    # A curve in the input cannot be fitted to a few levels.
    few_levels = any(len(np.unique(u[np.isfinite(u)])) <= 3 for u in trial.u.T)
    kind = "wiener" if few_levels else "hammerstein-wiener"
    cure = f'model="{kind}" (--model {kind})'
    cure = f"Fit {cure}" if trial.structure.linear else f"Raise the degree, with {cure}"
    return f"The plant is more curved than the model. {cure}, or move the input over less range."


def _has_spikes(trial: Trial, output: int) -> bool:
    """Tell whether most of the error is in lone samples, where the output jumps and returns."""
    from scipy.ndimage import median_filter

    if trial.test is None:
        return False
    y, errors = filled(trial.y[:, output]), filled(trial.test.errors[:, output])
    jumps = np.min([abs(x - median_filter(x, SPIKE_WINDOW)) for x in (y, errors)], axis=0)
    sizes = abs(errors - np.median(errors))
    spikes = jumps[jumps > SPIKE * np.median(sizes)]
    return bool(spikes @ spikes > sizes @ sizes / 2)


def _after_change(adaptation: Adaptation | None) -> str:
    if not (adaptation and adaptation.forgets):
        return (
            "The latest rows differ from the others, as if the plant had changed. Track it with "
            'forgetting="auto", or estimate from the latest rows alone.'
        )
    cure = "reset the estimator when the plant changes"
    if adaptation.could_tune:
        cure = 'shorten the memory, as forgetting="auto" does'
    return f"The plant has changed, and the estimate has not caught up. Run on, or {cure}."


def last_resort(
    response: ResponseError, on_own_rows: ResponseError | None, search: str | None
) -> str:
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
    if search in AUTOMATIC:
        return "No other model that was tried does better. Look for a missing input, or for drift."
    if search:
        return 'Try model="auto" (--model auto), or look for a missing input or for drift.'
    return (
        'Try other orders and another delay: a fit with model="oe" or "bj" chooses those that are '
        "left out. If it chose these, look for an input that is missing, or for drift."
    )
