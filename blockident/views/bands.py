"""A study against time: the median of its runs, in a band of quantiles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from blockident.arrays import Floats
from blockident.errors import counted, refuse
from blockident.studies.case import Case
from blockident.studies.run_table import Key
from blockident.studies.study import Study
from blockident.studies.sweeps import describe_settings
from blockident.views.grouping import groups_by_size
from blockident.views.legends import add_legend, make_room
from blockident.views.pictures import MAX_PANELS, Picture, picture, style_of, tick_evenly
from blockident.views.thinning import limits, start_up
from blockident.views.time_axis import label_time

QUANTILES = [0.1, 0.5, 0.9]
MAX_BANDS = 200
WHOLE_HEIGHT, PART_HEIGHT = 3.0, 1.8  # inches, of a panel and of each part of a divided one


class BandPanel(NamedTuple):
    title: str
    bands: dict[str, Floats]  # by label: a row for each of the quantiles
    is_error: bool
    divisible: bool = False  # its bands are an estimator's parameters


def has_curves(study: Study) -> bool:
    """Tell whether the study has anything to plot, and little enough for one figure."""
    panels = _panels(study, [])
    return 0 < len(panels) <= MAX_PANELS and all(len(p.bands) <= MAX_BANDS for p in panels)


def plot_study(study: Study, signals: list[str], show: bool = False) -> Picture:
    panels = _panels(study, signals)
    if not panels:
        raise refuse("plot", "no run kept an error or a signal. Give the study truth= or record=.")
    if len(panels) > MAX_PANELS or any(len(panel.bands) > MAX_BANDS for panel in panels):
        rule = f"a figure has at most {MAX_PANELS} panels, of {MAX_BANDS} bands each."
        raise refuse("plot", f"{rule} Pick a setting with at(), or name fewer signals.")
    divided = [_divided(panel, MAX_PANELS // len(panels)) for panel in panels]
    rows = [part for parts in divided for part in parts]
    with picture(8, WHOLE_HEIGHT, show) as figure:
        column = figure.subplots(len(rows), sharex=True, squeeze=False)[:, 0]
        time = study.time / label_time(column[-1], study.time, study.dt)
        for axes, part in zip(column, rows, strict=True):
            _draw(axes, time, part)
        heights = [PART_HEIGHT if parts[1:] else WHOLE_HEIGHT for parts in divided for _ in parts]
        make_room(figure, heights)
        runs = min(case.run_table.finished for case in study.cases)
        caption = f"The median of {counted(runs, 'run')}, with a band from 10% to 90% of them"
        figure.supxlabel(caption, fontsize=8, color="#555")
    return figure


def _panels(study: Study, signals: list[str]) -> list[BandPanel]:
    """The panels of the named signals, or else of the errors and all that was recorded."""
    recorded = [name for kind, name in study.cases[0].run_table.rows if kind == "trajectory"]
    panels = [] if signals else list(_error_panels(study))
    for name in signals or recorded:
        panels += _signal_panels(study, name)
    return [panel for panel in panels if panel.bands]


def _error_panels(study: Study) -> Iterator[BandPanel]:
    """Yield one panel for all estimators or, with a sweep, one for each with a band per setting."""
    estimators, first = list(study.cases[0].truth_sources), study.cases[0]
    if not first.settings:
        yield _error_panel("Error against the truth", [(first, name, name) for name in estimators])
        return
    for name in estimators:
        curves = [(case, name, describe_settings(case.settings)) for case in study.cases]
        yield _error_panel(name, curves)


def _error_panel(title: str, curves: list[tuple[Case, str, str]]) -> BandPanel:
    bands = {
        _labelled(case, label): 100 * _quantiles(case, case.error(name))
        for case, name, label in curves
        if Key("error", name) in case.run_table.rows and case.run_table.done.any()
    }
    return BandPanel(title, bands, is_error=True)


def _signal_panels(study: Study, name: str) -> Iterator[BandPanel]:
    """Yield a panel with a band per setting for a scalar, or a panel per setting for a vector."""
    scalars = {}
    for case in study.cases:
        signal = case.names.signals[case.names[name]]
        quantiles = _quantiles(case, case.trajectory(name))
        channels = quantiles.reshape(len(QUANTILES), -1, signal.size).transpose(2, 0, 1)
        if signal.size == 1:
            scalars[_labelled(case, describe_settings(case.settings) or signal.name)] = channels[0]
        else:
            bands = dict(zip(signal.captions(), channels, strict=True))
            title = _labelled(case, case.title(signal.name))
            yield BandPanel(title, bands, is_error=False, divisible=signal.has_transient)
    yield BandPanel(signal.name, scalars, is_error=False)


def _labelled(case: Case, label: str) -> str:
    failed = len(case.run_table.failures)
    return f"{label} ({failed:,} diverged)" if failed else label


def _quantiles(case: Case, rows: Floats) -> Floats:
    # With no run to show, a row of NaN keeps the label in the legend.
    return np.quantile(rows[case.run_table.succeeded or [0]], QUANTILES, axis=0, method="nearest")


def _divided(panel: BandPanel, most: int) -> list[BandPanel]:
    """Give parameters of different sizes their own axes, with the title over the first."""
    labelled, skip = list(panel.bands.items()), _start_up(panel)
    settled = [band[:, skip:] for _, band in labelled]
    groups = groups_by_size(settled, most if panel.divisible else 1)
    first, *others = (panel._replace(bands=dict(labelled[i] for i in group)) for group in groups)
    return [first, *(part._replace(title="") for part in others)]


def _start_up(panel: BandPanel) -> int:
    return start_up(np.concatenate(list(panel.bands.values())).T[::5])


def _draw(axes: Axes, time: Floats, panel: BandPanel) -> None:
    lines = {}
    for i, (label, (low, median, high)) in enumerate(panel.bands.items()):
        [lines[label]] = axes.plot(time, median, linewidth=1.3, **style_of(i))
        axes.fill_between(time, low, high, color=lines[label].get_color(), alpha=0.18, linewidth=0)
    axes.set_title(panel.title)
    tick_evenly(axes)
    add_legend(axes, lines)
    values = np.concatenate(list(panel.bands.values())).T
    if panel.is_error:
        axes.set_ylabel("|estimate − truth| / |truth|")  # noqa: RUF001 (a minus sign)
        _in_percent(axes, values)
    elif span := limits([values[(skip := _start_up(panel)) :]], [values[:skip]]):
        axes.set_ylim(*span)


def _in_percent(axes: Axes, errors: Floats) -> None:
    if (errors > 0).any():
        axes.set_yscale("log")
        decades = np.ptp(np.log10(axes.get_ylim()))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(lambda value, place: f"{value:g}%")
