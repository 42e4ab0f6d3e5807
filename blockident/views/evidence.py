"""The pictures behind a verdict."""

import numpy as np
from matplotlib.axes import Axes

from blockident.analysis.models.model import Model
from blockident.analysis.residuals import CorrelationTest
from blockident.analysis.validation.advice import in_percent
from blockident.analysis.validation.verdict import OutputValidation, Validation
from blockident.data.time.sample_time import frequency_unit, tick_length
from blockident.errors import refuse, shown
from blockident.views.pictures import COLOURS, Picture, picture
from blockident.views.thinning import limits, thinned
from blockident.views.time_axis import label_time

MAX_OUTPUTS = 8
MAX_STEP = 20_000  # samples


def plot_validation(validation: Validation, show: bool = False) -> Picture:
    """Plot each measured output against its simulation, and the correlations of its residuals.

    validation: what `validate` returned.
    show: whether to open the picture in a window.

    Example:
        >>> found = bi.identify("heater.csv", u="power", y="temperature")
        >>> bi.plot_validation(found.validation).axes[0].get_xlabel()
        'Time (s)'
    """
    if not isinstance(validation, Validation):
        raise refuse("", f"expected what validate gives; got {shown(validation)}.")
    outputs = validation.outputs[:MAX_OUTPUTS]
    with picture(8, 5.4 * len(outputs), show) as figure:
        figure.suptitle(_headline(validation))
        grid = figure.add_gridspec(2 * len(outputs), 2)
        for row, output in enumerate(outputs):
            _compare(figure.add_subplot(grid[2 * row, :]), validation, output)
            left, right = (figure.add_subplot(grid[2 * row + 1, column]) for column in range(2))
            _correlations(left, output.whiteness, [""], "With their own past")
            _correlations(right, output.independence, validation.inputs, "With past inputs")
            left.set_ylabel("Correlation of the residuals")
            right.set_ylabel("Partial correlation")
    return figure


def _headline(validation: Validation) -> str:
    headline = f"{validation.title}: {validation.grade}"
    if not np.isfinite(validation.error):
        return headline
    return f"{headline}, with an error of up to {in_percent(validation.error)}"


def _compare(axes: Axes, validation: Validation, output: OutputValidation) -> None:
    lines = {"measured": output.y}
    for label, values, fit in [  # a free run says nothing of what is unstable or has no input
        ("simulated", output.simulated, output.simulation_fit),
        ("simulated with the running estimates", output.tracked, output.tracking_fit),
    ]:
        if not np.isnan(fit) and output.response.measure not in ("unstable", "series"):
            lines[f"{label}, fit {fit:.3g}%"] = values
    if len(lines) == 1:
        lines[f"predicted, fit {output.prediction_fit:.3g}%"] = output.y - output.errors
    time = validation.time / label_time(axes, validation.time, validation.dt)
    for (label, values), colour in zip(lines.items(), ["#555555", *COLOURS], strict=False):
        axes.plot(*thinned(time, values), color=colour, label=label)
    if span := limits([output.y], list(lines.values())):
        axes.set_ylim(*span)
    axes.set_ylabel(output.name)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)


def _correlations(axes: Axes, test: CorrelationTest, names: list[str], title: str) -> None:
    columns = test.correlations.reshape(len(test.lags), len(names)).T
    lines = []
    for band in test.band[:1]:  # which is the same for every input
        axes.axhspan(-band, band, color=COLOURS[0], alpha=0.12, linewidth=0)
    for column, colour in zip(columns, COLOURS, strict=False):
        axes.vlines(test.lags, 0, column, color=colour, linewidth=0.8)
        lines += axes.plot(test.lags, column, "o", color=colour, markersize=2.5)
    if len(names) > 1:
        axes.legend(lines, names[: len(lines)])
    label = "Lag, in samples. The band holds 99%." if names else "There is no input."
    title += f": p = {test.p_value:.2g}" * bool(names)
    axes.set(title=title, xlabel=label, xmargin=0.03)


def _steps_to_show(model: Model) -> int:
    """Count the samples until the step response has settled, or plainly never will."""
    poles = model.poles()
    slowest = max(float(abs(poles).max()), 1e-3)
    if slowest < 1:
        response = min(-6 / np.log(slowest), MAX_STEP)
    else:
        response = min(3 / np.log(slowest + 1e-3), 200)
    return len(poles) + int(response) + 10


def plot_responses(model: Model, inputs: list[str], outputs: list[str]) -> Picture:
    """Plot the step response, and the gain and phase against frequency."""
    steps = _steps_to_show(model)
    hertz = np.geomspace(0.1 / steps, 0.499, 300) / tick_length(model.dt)
    responses = model.step_response(steps).reshape(steps, -1).T
    gains = model.frequency_response(hertz).reshape(len(hertz), -1).T
    sources = inputs or [f"e{i + 1}" for i in range(len(outputs))]
    names = [f"{u} to {y}" for y in outputs for u in sources]
    time = tick_length(model.dt) * np.arange(steps)
    with picture(8, 3.6) as figure:
        axes = figure.subplot_mosaic([["step", "gain"], ["step", "phase"]])
        time, lines = time / label_time(axes["step"], time, model.dt), []
        for response, gain, colour in zip(responses, gains, COLOURS, strict=False):
            lines += axes["step"].step(time, response, where="post", color=colour)
            axes["gain"].plot(hertz, 20 * np.log10(np.maximum(abs(gain), 1e-300)), color=colour)
            axes["phase"].plot(hertz, np.degrees(np.unwrap(np.angle(gain))), color=colour)
        axes["step"].set_title("Step response")
        axes["step"].legend(lines, names[: len(lines)])
        axes["gain"].set(title="Frequency response", ylabel="Gain (dB)", xscale="log")
        unit = frequency_unit(model.dt)
        axes["phase"].set(ylabel="Phase (°)", xlabel=f"Frequency ({unit})", xscale="log")
        for panel in axes["gain"], axes["phase"]:
            panel.xaxis.set_major_formatter("{x:g}")
            panel.xaxis.set_minor_formatter("")
    return figure
