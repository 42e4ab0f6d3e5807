"""Takes out of the outputs of `identify`'s logs their own levels, or a steady drift."""

from itertools import accumulate

import numpy as np

from blockident.analysis.experiments import SEPARATOR, Experiments, joined
from blockident.analysis.fitting.baselines import drift, levels, levels_differ
from blockident.analysis.records import Record, most_excited_window
from blockident.arrays import Floats
from blockident.data.time.sample_time import tick_length, time_unit
from blockident.errors import listing

MAX_ROWS, MIN_ROWS = 15_000, 200  # that a pilot fit reads in all, and at least of each log
MAX_LOGS = 100
MAX_PATHS, MAX_DRIFT_PATHS = 24, 4  # inputs times outputs

LEVELS = (
    "The inputs do not explain the level of {} in each log, so every log is moved to the "
    "operating point of the first."
)
DRIFT = (
    "{} drifts by {:.3g} in {:.6g} {} of the estimation rows. That line is taken out of the whole "
    "log, and the model's level is that at the end of those rows."
)


def levelled(experiments: Experiments, share: float, detrend: bool) -> Experiments:
    """Correct the logs by what their estimation rows show, which are the first `share` of each."""
    first, count = experiments.records[0], len(experiments.records)
    paths = len(first.input_names) * len(first.output_names)
    if 1 < count <= MAX_LOGS and paths <= MAX_PATHS:
        return _at_one_level(experiments, share)
    rows = round(share * len(first.y))
    if count == 1 and detrend and paths <= MAX_DRIFT_PATHS and rows <= MAX_ROWS:
        return _without_drift(experiments, first.rows(slice(rows)))
    return experiments


def _at_one_level(experiments: Experiments, share: float) -> Experiments:
    """Move the inputs as well. Their levels would otherwise pass for evidence of the gain."""
    records = experiments.records
    parts = [record.rows(slice(round(share * len(record.y)))) for record in records]
    most = max(MAX_ROWS // len(parts), MIN_ROWS)
    parts = [part.rows(most_excited_window(part.u, most)) for part in parts]
    starts = accumulate((len(part.y) + SEPARATOR for part in parts), initial=0)
    logs = [slice(start, start + len(part.y)) for start, part in zip(starts, parts, strict=False)]
    (whole := joined(parts)).check_usable(dense_output=False)
    named = enumerate(whole.output_names)
    if not (uneven := [name for i, name in named if levels_differ(whole.of_output(i), logs)]):
        return experiments
    means = np.array([np.ma.masked_invalid(part.u).mean(axis=0).filled(0) for part in parts])

    def moved(each: list[Record]) -> list[Record]:
        pairs = zip(each, means - means[0], strict=True)
        return [record._replace(u=record.u - excess) for record, excess in pairs]

    (whole := joined(moved(parts))).check_usable(dense_output=False)
    found = [levels(whole.of_output(i), logs) for i in range(len(whole.output_names))]
    experiments = experiments._replace(records=moved(records))
    return _less(experiments, list(np.transpose(found)), [LEVELS.format(listing(uneven))])


def _without_drift(experiments: Experiments, part: Record) -> Experiments:
    part.check_usable(dense_output=False)
    slopes = np.array([drift(part.of_output(i)) for i in range(len(part.output_names))])
    rows, dt = len(part.y), part.dt
    notes = [
        DRIFT.format(name, slope * rows, rows * tick_length(dt), time_unit(dt))
        for name, slope in zip(part.output_names, slopes, strict=True)
        if slope
    ]
    ages = np.arange(len(experiments.records[0].y)) - rows
    return _less(experiments, [np.outer(ages, slopes)], notes)


def _less(experiments: Experiments, baselines: list[Floats], notes: list[str]) -> Experiments:
    if not notes:
        return experiments
    records = [
        record._replace(y=(record.outputs - baseline).reshape(record.y.shape))
        for record, baseline in zip(experiments.records, baselines, strict=True)
    ]
    every = *experiments.notes, *notes
    return experiments._replace(records=records, notes=every, is_verbatim=False)
