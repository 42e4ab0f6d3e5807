"""The stages of a Hammerstein-Wiener fit, a panel each."""

import numpy as np
from matplotlib.axes import Axes

from blockident.analysis.fitting.fit import Fit
from blockident.arrays import Floats
from blockident.errors import refuse, shown
from blockident.views.pictures import COLOURS, Picture, picture

STAGED, POLISHED = COLOURS[:2]
MAX_POINTS = 2000


def plot_stages(fit: Fit, show: bool = False) -> Picture:
    """Plot what each stage of `fit_hammerstein_wiener` found, beside the polished model.

    fit: what `fit_hammerstein_wiener` returned.
    show: whether to show the picture at once, in a window or in the notebook.

    Example:
        >>> random = np.random.default_rng(0)
        >>> inputs = random.uniform(-1, 1, 500), random.choice([0, 1], 500)
        >>> experiments = [(u, np.convolve(u, [0.7, 0.3])[:-1]) for u in inputs]
        >>> len(bi.plot_stages(bi.fit_hammerstein_wiener(*experiments, 1, 1, 1)).axes)
        6
    """
    if not (isinstance(fit, Fit) and "staged" in fit.details):
        raise refuse("", f"expected what fit_hammerstein_wiener gives; got {shown(fit)}.")
    with picture(10, 5.6, show) as figure:
        panels = [_taps, _grid, _noise, _filter, _input_curve, _output_curve]
        for axes, draw in zip(figure.subplots(2, 3).flat, panels, strict=True):
            draw(axes, fit)
            if axes.get_legend_handles_labels()[0]:
                axes.legend()
    return figure


def _taps(axes: Axes, fit: Fit) -> None:
    taps, stderr, bandwidth, _ = fit.censored
    lags = np.arange(len(taps))
    axes.errorbar(lags, taps, 2 * stderr, fmt="o", color=STAGED, label="±2 standard errors")
    axes.plot(lags, fit.impulse_response, "x", color=POLISHED, label="polished", zorder=3)
    title = f"1. Impulse response, from |u| ≤ {bandwidth:.2g}"
    axes.set(title=title, xlabel="Lag", ylabel="Tap", xticks=lags, xmargin=0.1)


def _grid(axes: Axes, fit: Fit) -> None:
    grid = fit.grid
    x = np.linspace(grid.x.min(), grid.x.max())
    some = slice(None, None, len(grid.x) // MAX_POINTS + 1)
    axes.plot(grid.x[some], grid.means[some], "o", color=STAGED, label="mean of a binary pattern")
    axes.plot(x, grid.eta(x), color=STAGED, label="fitted")
    axes.set(title="2. Binary grid", xlabel="x", ylabel="y", xmargin=0.05)


def _noise(axes: Axes, fit: Fit) -> None:
    z = 1.2 * np.linspace(fit.grid.noise.min(), fit.grid.noise.max(), 200)
    axes.plot(z, fit.grid.noise_density(z), color=STAGED)
    axes.set(title="2. Noise density", xlabel="Deviation from the pattern's mean", ylabel="Density")


def _filter(axes: Axes, fit: Fit) -> None:
    axes.set(title="3. Output filter", xlabel="y", ylabel="r, whose mean is x")
    if fit.filtered:
        axes.plot(*fit.filtered.s.linspace(), color=STAGED)
    else:
        note = "Passed over: the output\nnonlinearity turns back"
        axes.text(0.5, 0.5, note, ha="center", va="center", transform=axes.transAxes)


def _input_range(fit: Fit) -> Floats:
    inputs = np.append(fit.record.u, fit.grid.levels)
    return np.linspace(np.nanmin(inputs), np.nanmax(inputs))


def _input_curve(axes: Axes, fit: Fit) -> None:
    u = _input_range(fit)
    axes.plot(u, fit.staged.mu(u), color=STAGED, label="stages")
    axes.plot(u, fit.mu(u), "--", color=POLISHED, label="polished")
    axes.set(title="4. Input nonlinearity", xlabel="u", ylabel="mu(u)")


def _output_curve(axes: Axes, fit: Fit) -> None:
    reach = fit.mu(_input_range(fit))
    x = np.linspace(reach.min(), reach.max())
    axes.plot(x, fit.staged.eta(x), color=STAGED, label="stages")
    axes.plot(x, fit.eta(x), "--", color=POLISHED, label="polished")
    axes.set(title="5. Output nonlinearity", xlabel="x", ylabel="eta(x)")
