"""The state of the estimators in a checkpoint of format 1, under today's names."""

import re

import numpy as np

from blockident.engine.allocation import StateArrays

# Each pattern is tried in turn on a path within the block, such as `fit[0].factor.peak`.
RENAMED = {
    r"^fit(\[\d+\])\.(theta|samples|fresh)$": r"regression\1.\2",
    r"^fit(\[\d+\])\.(factor|floor|direct|V)\b": r"information\1.\2",
    r"^g\.(theta|fresh)$": r"regression[0].\1",
    r"^g\.factor": "information[0].factor",
    r"^g\.noise": "noise.variance",
    r"^g\.power": "noise.power",
    r"^g\.rows": "noise.samples",
    r"^g\.running": "is_running",
    r"^screen(.*)\.first$": r"screen\1.initial_rows",
    r"^screen": "gate",
    r"^p\.": "predictor.",
    r"^origin\.seen": "paths.has_origin",
    r"^origin\.mean": "paths.origin",
    r"^rest\.anchor": "watch.last_level",
    r"^rest\.widest": "watch.largest_move",
    r"^rest\.length": "watch.rest_length",
    r"^s\.colour": "s.noise",
    r"^s\.shown": "s.averaged",
    r"^regressors$": "lags",
    r"^warm_up$": "waiting",
    r"^still$": "inputs_at_rest",
    r"^last$": "last_reset",
    r"\.peak$": ".d_max",
    r"\.size$": ".column_scale",
    r"\.quiet$": ".dead_zone",
    r"\.wanted$": ".rows_needed",
    r"\.least$": ".run_minimum",
    r"\.run$": ".run_length",
    r"\.direct$": ".covariance_form",
    r"\.echo$": ".gap_response",
    r"^predictor\.slope$": "predictor.filtered_x",
}
# What has since gone, after that renaming: scratch, and the state of the earlier start-up.
GONE = re.compile(
    r"fit\[\d+\]\.(row|shift|weight|lam)|g\.(row|new|R)|walk.*|past\[\d+\]\.x|course.*"
    r"|paths\.e|origin\.slope|start\..*|due|snapshot.*"
)


def estimator_from_version_1(saved: StateArrays, block: str, first: StateArrays) -> StateArrays:
    """Rename one estimator's part of the saved state. `first` is the state of a new run."""
    prefix = f"{block}."
    own = {_renamed(p.removeprefix(prefix)): v for p, v in saved.items() if p.startswith(prefix)}
    own = {part: values for part, values in own.items() if not GONE.fullmatch(part)}
    # A gradient method had a factor, and never used it.
    if f"{prefix}information[0].V" not in first:
        own = {part: values for part, values in own.items() if not part.startswith("information")}
    if (clock := own.pop("s.clock", None)) is not None:
        own["s.newest"], own["s.waiting"] = np.ravel(clock)[:1], np.ravel(clock)[1:]
    if f"{prefix}past[0].taken" in first:
        counts = {p: n for p, n in own.items() if re.fullmatch(r"regression\[\d+\]\.samples", p)}
        own |= {f"past{p[len('regression') : -len('samples')]}taken": n for p, n in counts.items()}
    if f"{prefix}predictor.x" in first:
        _convert_prediction_error(
            own, {p.removeprefix(prefix): v for p, v in first.items() if p.startswith(prefix)}
        )
    others = {path: values for path, values in saved.items() if not path.startswith(prefix)}
    return others | {prefix + part: values for part, values in own.items()}


def _renamed(part: str) -> str:
    for old, new in RENAMED.items():
        part = re.sub(old, new, part)
    return part


def _convert_prediction_error(own: StateArrays, first: StateArrays) -> None:
    """A recursion that was under way goes on. One that had no estimate yet starts by replay."""
    is_running = own.pop("is_running", own.get("valid", 0))
    if "noise.samples" in first:  # it counted samples in its port
        counted = np.nan_to_num(own.get("samples", first["samples"])).clip(-1, 2**62)
        own["regression[0].samples"] = counted.astype(np.int64)
    if "progress.is_over" in first and np.all(is_running):
        own["progress.is_over"] = own["progress.has_handed_over"] = np.ones(1, np.int64)
        J, W = (own.get(f"information[0].factor.{name}", np.ones(1)) for name in "JW")
        level = own.get("noise.variance", np.ravel(J)[:1] / np.fmax(np.ravel(W)[:1], 1))
        own["recent.recursion"], own["recent.alarm"] = level, 2 * level
    if (saved := own.get("predictor.filtered_x")) is not None and saved.ndim == 2:
        lags = len(first["predictor.filtered_x"]) - len(saved)  # which it did not keep
        own["predictor.filtered_x"] = np.pad(saved, [(0, max(lags, 0)), (0, 0)], mode="edge")
    for part in [part for part in own if part.startswith("watch")]:
        if part not in first or first[part].shape != own[part].shape:
            del own[part]
