"""The command `blockident run`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from blockident.cli import common
from blockident.errors import Interrupted, RunError, refuse


def run(
    file: common.DiagramArgument,
    steps: common.StepsOption = None,
    seed: common.SeedOption = None,
    out: Annotated[Path | None, Option(help="Save the signals as .csv, .npz or .mat.")] = None,
    plot: Annotated[Path | None, Option(help="Save the scopes as .png, .svg or .pdf.")] = None,
    report: common.ReportOption = None,
    record: Annotated[list[str] | None, Option(help="Keep this signal. May be repeated.")] = None,
    decimation: Annotated[int, Option(help="Keep only every nth sample.")] = 1,
    changes: common.SetOption = None,
    plugins: common.PluginsOption = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let the diagram's ToFile blocks replace files.")
    ] = False,
) -> None:
    """Run a diagram, and print each estimator's final parameters."""
    import blockident as bi
    from blockident.analysis.validation.bias import signals_that_show_bias
    from blockident.data.writing import PAGES, PICTURES, TABLES
    from blockident.views.progress import progress_report

    def show(result: bi.Result) -> None:
        typer.echo(bi.summary(result))
        common.deliver(result, out, plot, report)

    diagram = common.load_diagram(file, plugins, changes, overwrite)
    protected = diagram.protected_files()
    common.check_destinations(protected, (out, TABLES), (plot, PICTURES), (report, PAGES))
    scoped = any(isinstance(block, bi.Scope) for block in diagram.blocks.values())
    if not (out or report or plot):
        for option in ["--record"] * bool(record) + ["--decimation"] * (decimation != 1):
            raise refuse(option, "has no effect, as nothing is saved. Add --out or --plot.")
    if not (record or out or report or (plot and not scoped)):
        # Nothing but the scopes and the summary would be seen.
        record = signals_that_show_bias(diagram, steps)
    try:
        with progress_report() as progress:
            live = bi.Simulation(
                diagram, seed=seed, record=record, decimation=decimation, all_finals=True
            )
            result = live.advance(steps=steps, progress=progress)
    except (RunError, Interrupted) as stop:
        if stop.result.steps:
            show(stop.result)
        raise
    show(result)
