"""Scopes: signals against time, a panel each, on one time axis."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from blockident.arrays import Floats
from blockident.blocks.contract.block import Block
from blockident.blocks.contract.ports import Signal
from blockident.blocks.physical.derived import Derived
from blockident.blocks.physical.state_filter import estimators_among
from blockident.blocks.sinks import Scope
from blockident.engine.result import Result, check_result, flattened
from blockident.errors import refuse
from blockident.studies.study import Study
from blockident.views.bands import plot_study
from blockident.views.grouping import groups_by_size
from blockident.views.legends import add_legend, make_room
from blockident.views.pictures import COLOURS, MAX_PANELS, Picture, picture, style_of, tick_evenly
from blockident.views.thinning import envelope, extent, limits, settled_rows, thinned, vague_rows
from blockident.views.time_axis import label_time

MAX_LINES = 1000
BAND = 2  # standard errors either side
WHOLE_HEIGHT, PART_HEIGHT = 2.3, 1.6  # inches, of a panel, and of a part of one or a flag
TRUTH: dict[str, Any] = {"linestyle": (0, (4, 3)), "linewidth": 0.8, "zorder": 3}
TRUTH_SHADE = 0.55  # of its channel's colour


class ScopePanel(NamedTuple):
    title: str
    signals: list[str]
    scope: Scope
    truth: Floats | None = None  # a row for each sample, or one row for all


class Channel(NamedTuple):
    """One line of a panel, with its band and its truth."""

    caption: str
    signal: Signal
    time: Floats
    values: Floats
    stderr: Floats | None
    truth: Floats | None  # at the times of the result
    shown: Floats  # the least and the greatest value that its axes must show


def plot(result: Result | Study, *signals: object, show: bool = False) -> Picture:
    """Plot the signals of a run, or the errors of a study, against time.

    A run gets a panel for each Scope. Without any, it gets its estimators' parameters, or else
    all that was recorded. A study gets its estimators' errors and its recorded signals, each as
    the median of the runs in a band from 10% to 90% of them. Estimates of very different sizes
    get their own axes, and time is in the unit that reads best, such as ms or min. The figure that
    is returned is a matplotlib Figure, whose `save` writes it as .png, .svg or .pdf.

    result: the Result of a run, or a Study.
    signals: the signals or Scopes to show instead, a panel each.
    show: whether to show the figure at once, in a window or in the notebook.

    Example:
        >>> d = bi.Diagram(dt=0.1)
        >>> scope = d.add("Input", bi.Scope(), u=d.add("noise", bi.WhiteNoise()))
        >>> figure = bi.plot(bi.simulate(d, steps=100))
        >>> [(axes.get_title("left"), axes.get_xlabel()) for axes in figure.axes]
        [('Input', 'Time (s)')]
        >>> figure.save("scopes.png")
    """
    if isinstance(result, Study):
        return plot_study(result, flattened(signals), show)
    check_result(result)
    panels = panels_of(result, flattened(signals))
    with picture(8, WHOLE_HEIGHT, show) as figure:
        make_room(figure, draw_panels(figure, result, panels, result.time, MAX_PANELS))
    return figure


def draw_panels(
    figure: Picture, result: Result, panels: list[ScopePanel], span: Floats, most_axes: int
) -> list[float]:
    """Draw the panels on a column of axes, and return the height in inches that suits each.

    The unit of time is the one that suits the times in `span`.
    """
    channels = [list(channels_of(result, panel)) for panel in panels]
    groups = [
        groups_of(panel, own, most_axes // len(panels))
        for panel, own in zip(panels, channels, strict=True)
    ]
    column = figure.subplots(sum(map(len, groups)), sharex=True, squeeze=False)[:, 0]
    unit, free = label_time(column[-1], span, result.dt), iter(column)
    heights = []
    for panel, own, parts in zip(panels, channels, groups, strict=True):
        for part in parts:
            # Each channel keeps a colour of its own for as long as there are enough.
            styles = part if len(own) <= len(COLOURS) else range(len(part))
            styled = {style: own[i] for style, i in zip(styles, part, strict=True)}
            lines, keys = _draw(axes := next(free), styled, result.time, unit, panel.scope.limits)
            if part is parts[0]:
                axes.set_title(panel.title)
            if len(own) > 1 or keys:
                add_legend(axes, lines, keys if part is parts[0] else {})
            axes.set_ylabel(_ylabel(panel, [own[i] for i in part]))
            is_flag = all(own[i].signal.kind == "boolean" for i in part)
            if is_flag:
                axes.set_yticks([0, 1], ["false", "true"])
            heights.append(PART_HEIGHT if parts[1:] or is_flag else WHOLE_HEIGHT)
    figure.align_ylabels()
    return heights


def estimates_in(result: Result) -> list[str]:
    """List the estimators' recorded states and parameters, and what is derived from them."""
    ports = "states", "parameters"
    names = [f"{name}.{port}" for name in estimators_among(result.blocks(Block)) for port in ports]
    names += [f"{name}.y" for name in result.blocks(Derived)]
    return [name for name in names if name in result]


def panels_of(result: Result, signals: list[str]) -> list[ScopePanel]:
    scopes = result.blocks(Scope)
    names = signals or [*scopes] or estimates_in(result) or [*result]
    if not 0 < len(names) <= MAX_PANELS:
        problem = f"a figure has from 1 to {MAX_PANELS} panels, not {len(names)}."
        raise refuse("plot", f"{problem} Wire the signals to show to a Scope, or name them.")
    panels = []
    for name in names:
        if (scope := scopes.get(name)) is None:
            panels.append(ScopePanel(result.names[name], [name], Scope()))
            continue
        truth: Any = scope.truth
        if scope.truth_is_wired:
            truth = result.values_at(f"{name}.true", result.ticks_of(None))
        inputs = [f"{name}.{port}" for port in scope.ports_of("u")]
        panels.append(ScopePanel(scope.title or name, inputs, scope, truth))
    return panels


def channels_of(result: Result, panel: ScopePanel) -> Iterator[Channel]:
    signals = [result.signal(name) for name in panel.signals]
    if (count := sum(signal.size for signal in signals)) > MAX_LINES:
        problem = f"has {count:,} channels, and a panel shows at most {MAX_LINES:,}."
        raise refuse(panel.title, f"{problem} Pick some with a Select.")
    captions = [caption for signal in signals for caption in signal.captions()]
    if len(set(captions)) < count:
        captions = [caption for signal in signals for caption in signal.channels()]
    truths: Any = [None] * count
    if panel.truth is not None:
        truths = np.broadcast_to(panel.truth.reshape(-1, count), (len(result.time), count)).T
    described = zip(captions, truths, strict=True)
    for name, signal in zip(panel.signals, signals, strict=True):
        time = result.time_of(name)
        values = result[name].reshape(-1, signal.size).astype(float, copy=False)
        settled = np.ones(len(values), dtype=bool)
        if signal.has_transient:
            settled = settled_rows(values, _valid(result, name))
        errors = result.stderr_of(name)
        for i, column in enumerate(values.T):
            caption, truth = next(described)
            rows = settled if errors is None else settled & ~vague_rows(column, errors[:, i])
            shown = [column[rows]] if truth is None else [column[rows], truth]
            stderr = errors[:, i] if errors is not None and panel.scope.bands else None
            if stderr is not None:
                shown += [column[-1:] + side * stderr[-1:] for side in (-BAND, BAND)]
            ends = np.array(extent(*shown) or [])
            yield Channel(caption, signal, time, column, stderr, truth, ends)


def _valid(result: Result, name: str) -> NDArray[np.bool_] | None:
    """Return when the estimator behind a signal was `valid`, if that was recorded."""
    own = result.names[name]
    block, dot, _ = result.names.stderr_sources.get(own, [own])[0].rpartition(".")
    if (valid := f"{block}{dot}valid") not in result:
        return None
    flags = result.values_at(valid, result.ticks_of(name)) > 0
    return np.asarray(flags.reshape(-1, result.signal(valid).size).all(axis=1))


def groups_of(panel: ScopePanel, channels: list[Channel], most: int) -> list[list[int]]:
    """Divide a panel of estimates. Other signals share a Scope so as to be compared."""
    divisible = all(channel.signal.has_transient for channel in channels) and not panel.scope.limits
    return groups_by_size([channel.shown for channel in channels], most if divisible else 1)


def _draw(
    axes: Axes,
    channels: dict[int, Channel],
    truth_time: Floats,
    unit: float,
    given_limits: tuple[float, float] | None,
) -> tuple[dict[str, Artist], dict[str, Artist]]:
    """Draw each channel in its style, and return the legend's lines and its other keys."""
    lines, keys, everything = dict[str, Artist](), dict[str, Artist](), list[Floats]()
    for style, (caption, signal, time, values, stderr, *_) in channels.items():
        drawstyle = "steps-post" if signal.kind == "boolean" or signal.period > 1 else "default"
        line = _trace(axes, time, unit, values, drawstyle=drawstyle, **style_of(style))
        lines[caption] = line
        everything.append(np.asarray(line.get_ydata()))
        if stderr is not None:
            times, low, high = envelope(time, values - BAND * stderr, values + BAND * stderr)
            axes.fill_between(times / unit, low, high, color=line.get_color(), alpha=0.2, lw=0)
            everything += [low, high]
            keys[f"±{BAND} standard errors"] = Patch(color="grey", alpha=0.3, linewidth=0)
    for style, channel in channels.items():
        if channel.truth is not None:
            shade = TRUTH_SHADE * np.array(to_rgb(style_of(style)["color"]))
            _trace(axes, truth_time, unit, channel.truth, color=shade, **TRUTH)
            keys["true"] = Line2D([], [], color="black", **TRUTH)
    drawn = channels.values()
    if span := given_limits or limits([channel.shown for channel in drawn], everything):
        axes.set_ylim(*span)
    tick_evenly(axes)
    return lines, keys


def _ylabel(panel: ScopePanel, channels: list[Channel]) -> str:
    names = {channel.signal.name for channel in channels}
    alone = channels[0].caption if len(channels) == 1 else names.pop() if len(names) == 1 else ""
    return panel.scope.ylabel or (alone if alone != panel.title else "")


def _trace(axes: Axes, time: Floats, unit: float, values: Floats, **style: Any) -> Line2D:
    """Draw a line that is thinned afresh whenever the reader zooms."""
    times, points = thinned(time, values)
    [line] = axes.plot(times / unit, points, markersize=2, **style)
    _mark_lone_points(line, points)

    def refine(axes: Axes) -> None:
        first, last = np.searchsorted(time, unit * np.sort(axes.get_xlim()))
        visible = slice(max(first - 1, 0), last + 1)
        times, points = thinned(time[visible], values[visible])
        line.set_data(times / unit, points)
        _mark_lone_points(line, points)

    if len(times) < len(time):
        axes.callbacks.connect("xlim_changed", refine)
    return line


def _mark_lone_points(line: Line2D, points: Floats) -> None:
    """Put a marker on each sample that has a gap on both sides, as no line shows it."""
    present = np.pad(np.isfinite(points), 1)
    lone = np.flatnonzero(present[1:-1] & ~present[:-2] & ~present[2:])
    line.set_marker("o" if len(lone) else "none")
    line.set_markevery(lone.tolist() or None)
