"""The pictures behind a verdict."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from blockident.analysis.fitting.fit import Fit
from blockident.analysis.residuals import CorrelationTest, nrmse_fit
from blockident.analysis.validation.advice import in_percent
from blockident.analysis.validation.verdict import OutputValidation, Validation
from blockident.data.time.sample_time import tick_length
from blockident.errors import refuse, shown
from blockident.views.pictures import COLOURS, Picture, picture
from blockident.views.thinning import limits, thinned
from blockident.views.time_axis import label_time

MAX_OUTPUTS, MAX_INPUTS = 10, 6
MEASURED = "#555555"


def plot_validation(validation: Validation, show: bool = False) -> Picture:
    """Plot each measured output against its simulation, and the correlations of its residuals.

    validation: what `validate` returned.
    show: whether to open the picture in a window.

    Example:
        >>> found = bi.identify("heater.csv", u="power", y="temperature", model="arx")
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
            _residuals(
                [figure.add_subplot(grid[2 * row + 1, i]) for i in range(2)], validation, output
            )
    return figure


def plot_residuals(validation: Validation) -> Picture:
    """Plot the correlations of each output's residuals."""
    outputs = validation.outputs[:MAX_OUTPUTS]
    with picture(9, 2.4 * len(outputs)) as figure:
        for pair, output in zip(
            figure.subplots(len(outputs), 2, squeeze=False), outputs, strict=True
        ):
            _residuals(list(pair), validation, output)
            if outputs[1:]:
                pair[0].set_ylabel(f"Residuals of {output.name}")
    return figure


def _residuals(pair: list[Axes], validation: Validation, output: OutputValidation) -> None:
    _correlations(pair[0], output.whiteness, [""], "With their own past")
    _correlations(pair[1], output.independence, validation.inputs, "With past inputs")
    pair[0].set_ylabel("Correlation of the residuals")
    pair[1].set_ylabel("Partial correlation")


def plot_record(validation: Validation, fit: Fit) -> Picture:
    """Plot the outputs with their simulations over the inputs, for the rows of each purpose."""
    outputs, own = validation.outputs[:MAX_OUTPUTS], fit.record
    signals = (
        validation.trial.u,
        *(np.transpose([getattr(o, k) for o in outputs]) for k in ("y", "simulated")),
    )
    parts: dict[str, Any] = {
        "Validation" if validation.fresh else "Estimation": (validation.time, *signals)
    }
    if validation.fresh:
        simulated = fit.simulation_of(own)
        time = tick_length(own.dt) * np.arange(len(own.y))
        parts = {"Estimation": (time, own.u, own.outputs, simulated)} | parts
    inputs = own.input_names[:MAX_INPUTS]
    heights = [2.3 if len(outputs) < 4 else 1.6] * len(outputs) + [1.0] * len(inputs)
    widths = np.clip([len(part[0]) / len(own.y) for part in parts.values()], 0.4, 2.5)
    with picture(9, sum(heights) + 0.7) as figure:
        layout = {
            "height_ratios": heights,
            "width_ratios": widths,
            "sharex": "col",
            "sharey": "row",
        }
        grid = figure.subplots(len(heights), len(parts), squeeze=False, **layout)  # type: ignore[call-overload]
        for column, (title, (time, u, y, simulated)) in zip(grid.T, parts.items(), strict=True):
            time = time / label_time(column[-1], [part[0][-1] for part in parts.values()], own.dt)
            for axes, output, measured, run in zip(column, outputs, y.T, simulated.T, strict=False):
                axes.plot(*thinned(time, measured), color=MEASURED, linewidth=0.8, label="measured")
                if output.response.measure != "unstable":  # its free run only diverges
                    label = f"simulated, fit {max(nrmse_fit(measured, run), -999):.3g}%"
                    axes.plot(*thinned(time, run), color=COLOURS[0], linewidth=1.2, label=label)
                axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, borderaxespad=0)
            for axes, x in zip(column[len(outputs) :], u.T, strict=False):
                axes.plot(
                    *thinned(time, x), color=COLOURS[1], linewidth=0.8, drawstyle="steps-post"
                )
            column[0].set_title(title, pad=18)
        for i, axes in enumerate(grid[: len(outputs), 0]):
            measured, runs = ([part[k][:, i] for part in parts.values()] for k in (2, 3))
            axes.set_ylim(*limits(measured, runs) or axes.get_ylim())
        for axes, name in zip(grid[:, 0], [*(o.name for o in outputs), *inputs], strict=True):
            axes.set_ylabel(textwrap.fill(name, 14 if name in inputs else 28, max_lines=3))
        figure.align_ylabels()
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
    for (label, values), colour in zip(lines.items(), [MEASURED, *COLOURS], strict=False):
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
