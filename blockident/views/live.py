"""Scopes that move while the diagram runs."""

import dataclasses
import time

import numpy as np
from pydantic import Field

from blockident.data.time.sample_time import tick_length
from blockident.diagrams.graph import Steps
from blockident.engine.result import Result
from blockident.engine.simulation import Simulation
from blockident.errors import Interrupted, RunError, refuse, shown
from blockident.settings import Settings
from blockident.views.legends import make_room
from blockident.views.pictures import make_printable, picture
from blockident.views.scopes import draw_panels, panels_of

FRAME_SECONDS = 0.1
UNPACED_FRAMES = 50
SHARED_HEIGHT = 5.5  # inches, of all the axes. Only their legends make the window taller
MAX_AXES = 5  # that dividing the panels may lead to, so that the window fits on a screen


class WatchOptions(Settings):
    steps: Steps
    speed: float | None = Field(gt=0)


def concatenated(earlier: Result | None, later: Result) -> Result:
    if earlier is None:
        return later
    recorded = {name: np.concatenate([earlier[name], later[name]]) for name in later}
    return dataclasses.replace(
        later, recorded=recorded, first=earlier.first, steps=earlier.steps + later.steps
    )


def watch(simulation: Simulation, steps: int, speed: float | None = 1.0) -> Result:
    """Run a simulation with its scopes moving in a window, and return the Result.

    simulation: the Simulation to advance. It goes on from where it stands.
    steps: the number of samples to run.
    speed: the simulated seconds to each second of the wall clock or, without a sample time, the
        samples to each second. None runs as fast as the scopes can be drawn.

    Example:
        >>> d = bi.Diagram(dt=0.1)
        >>> scope = d.add("Input", bi.Scope(), u=d.add("noise", bi.WhiteNoise()))
        >>> bi.watch(bi.Simulation(d), steps=20, speed=100).steps
        20
    """
    from matplotlib import pyplot

    if not isinstance(simulation, Simulation):
        wanted = "a Simulation, such as Simulation(diagram)"
        raise refuse("", f"expected {wanted}; got {shown(simulation)}.")
    options = WatchOptions(steps=steps, speed=speed)
    dt = tick_length(simulation.dt)
    end = np.array([(simulation.tick + options.steps - 1) * dt])
    so_far = None
    # Loading a notebook's backend turns on interactive mode, which leaving `ion` must not undo.
    pyplot.switch_backend(pyplot.get_backend())
    with pyplot.ion(), picture(8, 6, show=False, window=True) as figure:
        began, done = time.monotonic(), 0
        while done < options.steps:
            if options.speed:  # up to where the clock will be at the next frame, however late it is
                due = round((time.monotonic() - began + FRAME_SECONDS) * options.speed / dt)
            else:
                due = done + options.steps // UNPACED_FRAMES
            count = min(max(due - done, 1), options.steps - done)
            try:
                so_far = concatenated(so_far, simulation.advance(steps=count))
                done += count
                figure.clear()
                heights = draw_panels(figure, so_far, panels_of(so_far, []), end, MAX_AXES)
                make_room(figure, [SHARED_HEIGHT * own / sum(heights) for own in heights])
                make_printable(figure)
                figure.canvas.draw_idle()
                wait = began + done * dt / options.speed - time.monotonic() if options.speed else 0
                figure.canvas.start_event_loop(max(wait, 1e-3))
            except (RunError, Interrupted) as stop:
                stop.result = concatenated(so_far, stop.result)
                raise
            except KeyboardInterrupt:
                if so_far is None:  # there is no result to keep
                    raise
                raise Interrupted(so_far) from None
    assert so_far is not None
    return so_far
