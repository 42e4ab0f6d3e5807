"""A model's step and frequency responses, with the bands that its uncertainty gives."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from blockident.analysis.estimates import half_width
from blockident.analysis.fitting.fit import Fit
from blockident.analysis.models.model import Model
from blockident.arrays import Floats
from blockident.data.time.sample_time import frequency_unit, tick_length
from blockident.views.pictures import COLOURS, Picture, picture
from blockident.views.thinning import BUCKETS
from blockident.views.time_axis import label_time

MAX_STEP = 200_000  # samples
MAX_PATHS = 12
SETTLED = 0.01  # of a step response's largest value
FREQUENCIES = 240
PHASE_SPAN = 720.0  # degrees: a dead time would turn the phase without end


def _steps_to_show(model: Any, rows: int) -> int:
    """Count the samples until the step response has settled, or plainly never will.

    rows: those that the model came from. They say nothing of a longer response.
    """
    if isinstance(model, Model):
        delay = 0 if model.B is None else len(model.B)
        poles = (replace(model, B=model.B[:1]) if delay else model).poles()
    else:
        delay, poles = max(model.equations.delays), model.poles()
    slowest = max(float(abs(poles).max()), 1e-3)
    if slowest >= 1 - 1e-7:
        lags = -4 / np.log(abs(poles[abs(poles) < 1 - 1e-7]).max(initial=0.5))
        return 2 * delay + int(min(3 / np.log(slowest + 1e-7), max(2 * lags, 50), rows)) + 10
    steps = delay + int(min(-6 / np.log(slowest), MAX_STEP, rows)) + 10
    response = model.step_response(steps).reshape(steps, -1)
    away = (abs(response - response[-1]) > SETTLED * abs(response).max(axis=0)).any(axis=1)
    return min(steps, int(1.3 * np.flatnonzero(away).max(initial=0)) + 10)


def _strongest(steps: Floats, fit: Fit | None) -> list[int]:
    """Pick the paths to show: those that carry most of an output, if there are too many."""
    sizes = abs(steps).max(axis=0)
    if fit:
        u, y = (np.nanstd(x, axis=0) for x in (fit.record.u, fit.record.outputs))
        sizes = sizes * np.outer(1 / y, u).ravel()
    return sorted(np.argsort(-sizes)[:MAX_PATHS].tolist())


def _line(axes: Axes, x: Floats, y: Floats, width: Floats | None, **style: Any) -> None:
    """Draw a line and its band. The axis shows no more of the band than the line's own range."""
    axes.plot(x, y, color=COLOURS[0], **style)
    if width is not None and np.isfinite(width).all():
        room = max(np.ptp(y), 1e-3 * abs(y).max()) / 2
        step: Any = "post" if style else None
        axes.fill_between(
            x, y - width, y + width, color=COLOURS[0], alpha=0.2, linewidth=0, step=step
        )
        low, high = axes.get_ylim()
        if room:
            axes.set_ylim(max(low, y.min() - room), min(high, y.max() + room))


def plot_responses(
    model: Any, inputs: list[str], outputs: list[str], fit: Fit | None = None, bands: bool = False
) -> Picture:
    """Plot each step response, and its gain and phase against frequency.

    bands: whether to draw the fit's 95% bands.
    """
    count, dt = _steps_to_show(model, len(fit.record.y) if fit else MAX_STEP), tick_length(model.dt)
    ticks = np.unique(np.linspace(0, count - 1, BUCKETS).astype(int))
    hertz = np.geomspace(0.1 / count, min(0.499, 300 / count), FREQUENCIES) / dt

    def curves(model: Any) -> Any:
        steps = model.step_response(count).reshape(count, -1)[ticks]
        return np.vstack([steps, model.frequency_response(hertz).reshape(FREQUENCIES, -1)])

    steps, gains = np.split(curves(model), [len(ticks)])
    gains, widths = np.where(gains == 0, 1e-300, gains), None
    if fit and bands and not fit.uncertainty.unknown.any():
        changes = fit.uncertainty.changes(lambda theta: curves(fit.model_at(theta)), fit.parameters)
        of_steps, relative = changes[:, : len(ticks)].real, changes[:, len(ticks) :] / gains
        scaled = of_steps, 20 / np.log(10) * relative.real, np.degrees(relative.imag)
        freedom = fit.uncertainty.degrees_of_freedom
        widths = [half_width(np.linalg.norm(own, axis=0), freedom, 0.95) for own in scaled]
    phases = np.degrees(np.unwrap(np.angle(gains), axis=0))
    lines = steps.real, 20 * np.log10(abs(gains)), phases
    sources = inputs or [f"e{i + 1}" for i in range(len(outputs))]
    names = [f"{u} to {y}" for y, u in itertools.product(outputs, sources)]
    paths = _strongest(steps.real, fit)
    with picture(9, 0.4 + 2.3 * len(paths)) as figure:
        rows = figure.subplots(len(paths), 3, squeeze=False, width_ratios=[1.4, 1, 1])
        for path, (step, gain, phase) in zip(paths, rows, strict=True):
            own = [widths[i][:, path] if widths else None for i in range(3)]
            time = dt * ticks / label_time(step, dt * ticks, model.dt)
            _line(step, time, lines[0][:, path], own[0], drawstyle="steps-post")
            step.set(title=names[path], ylabel="Response to a step of 1")
            for i, (axes, label) in enumerate([(gain, "Gain (dB)"), (phase, "Phase (°)")], 1):
                _line(axes, hertz, lines[i][:, path], own[i])
                axes.set(
                    ylabel=label, xlabel=f"Frequency ({frequency_unit(model.dt)})", xscale="log"
                )
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter("")
            low, high = phase.get_ylim()
            top = lines[2][:, path].max()
            phase.set_ylim(max(low, top - PHASE_SPAN), min(high, top + PHASE_SPAN / 8))
    return figure
