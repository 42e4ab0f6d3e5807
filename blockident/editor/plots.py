"""A run's scopes as the page draws them: thinned to its pixels, with no peak lost."""

import base64
import functools
from typing import Any

import numpy as np

from blockident.arrays import Floats
from blockident.blocks.sinks import Scope
from blockident.engine.result import Result
from blockident.errors import InputError
from blockident.views.scopes import (
    BAND,
    Channel,
    ScopePanel,
    channels_of,
    estimates_in,
    groups_of,
    panels_of,
)
from blockident.views.thinning import limits

MAX_PANELS, MAX_PARTS, MAX_CHANNELS = 24, 3, 24


class Plots:
    """The panels of one result. Each is worked out once, however often it is zoomed."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.panel = functools.cache(self._panel)

    def _panel(self, name: str) -> tuple[ScopePanel, list[Channel]] | None:
        try:
            [panel] = panels_of(self.result, [name])
            return panel, list(channels_of(self.result, panel))
        except InputError:  # it was not recorded, or is no longer there
            return None

    def described(
        self, probes: list[str], span: tuple[float, float] | None, pixels: int, last: "Plots | None"
    ) -> dict[str, Any]:
        own = [*self.result.blocks(Scope)] or estimates_in(self.result)
        names = list(dict.fromkeys([*probes, *own]))
        grid = Grid(self.result.time, span, pixels)
        panels = (self._axes(name, name in probes, grid, last) for name in names[:MAX_PANELS])
        return {
            "time": _packed(grid.times),
            "unit": "samples" if self.result.dt is None else "s",
            "isThinned": grid.edges is not None,
            "panels": [axes for panel in panels for axes in panel],
            "hidden": max(len(names) - MAX_PANELS, 0),
        }

    def _axes(
        self, name: str, is_probe: bool, grid: "Grid", last: "Plots | None"
    ) -> list[dict[str, Any]]:
        if not (found := self.panel(name)):
            return []
        (panel, channels), before = found, last and last.panel(name)
        earlier = {channel.caption: channel for channel in before[1]} if before else {}
        shown, axes = channels[:MAX_CHANNELS], []
        more = f" (the first {MAX_CHANNELS} of {len(channels):,})" * (len(channels) > MAX_CHANNELS)
        for part in groups_of(panel, shown, MAX_PARTS):
            own = [(i, shown[i], earlier.get(shown[i].caption)) for i in part]
            settled = [x.shown for _, x, _ in own]
            values = [grid.thinned(x.time, x.values) for _, x, _ in own]
            title = name if is_probe else panel.title
            captions = ", ".join(x.caption for _, x, _ in own)
            axes.append(
                {
                    "key": f"{name} {part}",
                    "title": title + more + f": {captions}" * (len(part) < len(shown)),
                    "label": panel.scope.ylabel or "",
                    "probe": name if is_probe else None,
                    "limits": panel.scope.limits
                    or (None if grid.is_zoomed else limits(settled, values)),
                    "lines": [self._line(*line, grid) for line in own],
                }
            )
        return axes

    def _line(
        self, colour: int, channel: Channel, earlier: Channel | None, grid: "Grid"
    ) -> dict[str, Any]:
        time, values, stderr, signal = channel.time, channel.values, channel.stderr, channel.signal
        parts = {"values": grid.thinned(time, values)}
        if stderr is not None:
            rows = grid.visible(time)
            width = BAND * np.minimum(stderr[rows], 1e30)
            parts["low"] = grid.thinned(time[rows], values[rows] - width, np.fmin, np.fmin)
            parts["high"] = grid.thinned(time[rows], values[rows] + width, np.fmax, np.fmax)
        if channel.truth is not None:
            parts["truth"] = grid.thinned(self.result.time, channel.truth)
        if earlier is not None:
            parts["earlier"] = grid.thinned(earlier.time, earlier.values)
        is_stepped = signal.kind == "boolean" or signal.period > 1
        about = {"caption": channel.caption, "colour": colour, "isStepped": is_stepped}
        return about | {name: _packed(part) for name, part in parts.items()}


class Grid:
    """The times at which all lines are given: every sample's, or two for each pixel."""

    def __init__(self, time: Floats, span: tuple[float, float] | None, pixels: int) -> None:
        self.is_zoomed, self._span = span is not None, span or (time[0], time[-1])
        self.times, self.edges = time[self.visible(time)], None
        if len(self.times) > 4 * pixels:
            self.edges = self.times[np.linspace(0, len(self.times) - 1, pixels).astype(int)]
            self.times = self.edges.repeat(2)

    def visible(self, time: Floats) -> slice:
        first, last = np.searchsorted(time, self._span)
        return slice(max(first - 1, 0), last + 1)

    def thinned(
        self, time: Floats, values: Floats, low: Any = np.fmin, high: Any = np.fmax
    ) -> Floats:
        """Give the latest value at each time, or the least and the greatest in each pixel."""
        rows = self.visible(time)
        time, values = time[rows], values[rows]
        if not len(time):
            return np.full(len(self.times), np.nan)
        latest = (
            np.searchsorted(time, self.times if self.edges is None else self.edges, "right") - 1
        )
        starts = latest.clip(0)
        if self.edges is None:
            found = values[starts]
        else:
            found = np.column_stack(
                [low.reduceat(values, starts), high.reduceat(values, starts)]
            ).ravel()
        end = 2 * time[-1] - time[max(len(time) - 2, 0)]  # as a slow signal holds its last value
        return np.where((self.times >= time[0]) & (self.times <= end), found, np.nan)


def _packed(values: Floats) -> str:
    return base64.b64encode(np.ascontiguousarray(values, dtype="<f8").tobytes()).decode()
