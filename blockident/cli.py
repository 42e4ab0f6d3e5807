"""The command line. Each command imports what it needs, so that --help is instant."""

import functools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blockident.errors import BlockidentError, InputError, Interrupted, RunError, counted, refuse

if TYPE_CHECKING:
    from blockident.diagrams.diagram import Diagram
    from blockident.engine.result import Result

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Report = Annotated[Path | None, typer.Option(help="Save the verdict and its evidence: .html.")]
Order = Annotated[int | None, typer.Option(help="An order. Left out, it is chosen.")]
Plugins = Annotated[
    list[str] | None, typer.Option("--plugin", help="A module or .py file that registers blocks.")
]
DiagramFile = Annotated[Path, typer.Argument(metavar="DIAGRAM.json", help="A diagram file.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"blockident {version('blockident')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Block diagrams for online system identification."""


def _load_plugins(plugins: list[str] | None) -> None:
    """Register other people's blocks. A diagram file never says which code to load."""
    import importlib.metadata
    import runpy

    loaders = {
        entry.name: entry.load
        for entry in importlib.metadata.entry_points(group="blockident.blocks")
    }
    for name in plugins or []:
        load = runpy.run_path if name.endswith(".py") else importlib.import_module
        loaders[name] = functools.partial(load, name)
    for name, loader in loaders.items():
        try:
            loaded = loader()
        except Exception as error:
            raise refuse(
                name, f"this plugin failed to load: {type(error).__name__}: {error}"
            ) from None
        if isinstance(loaded, type):
            from blockident.blocks.catalogue import register

            register(loaded)


@app.command()
def run(
    file: DiagramFile,
    steps: Annotated[int | None, typer.Option(help="Samples to run.")] = None,
    seed: Annotated[int | None, typer.Option(help="Picks the noise.")] = None,
    out: Annotated[Path | None, typer.Option(help="Save the signals: .csv, .npz or .mat.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save the scopes: .png, .svg or .pdf.")] = None,
    report: Report = None,
    record: Annotated[list[str] | None, typer.Option(help="Keep this signal; repeatable.")] = None,
    decimation: Annotated[int, typer.Option(help="Keep every nth sample.")] = 1,
    plugins: Plugins = None,
) -> None:
    """Run a diagram, and print each estimator's final parameters."""
    import blockident as bi
    from blockident.views.progress import progress_report

    with _reported():
        _load_plugins(plugins)
        diagram = bi.Diagram.load(file)
        _check_destinations(diagram, out, plot, report)
        scoped = any(isinstance(block, bi.Scope) for block in diagram.blocks.values())
        if not (record or out or report or (plot and not scoped)):
            record = []  # nothing but the scopes and the final values would be seen
        try:
            with progress_report() as progress:
                result = bi.simulate(
                    diagram,
                    steps,
                    seed=seed,
                    record=record,
                    decimation=decimation,
                    progress=progress,
                )
        except (RunError, Interrupted) as stop:
            if stop.result.steps:
                _deliver(stop.result, out, plot, report)
            raise
        _deliver(result, out, plot, report)


@app.command()
def identify(
    log: Annotated[Path, typer.Argument(help="A measured log: text, Excel, MAT or NPZ.")],
    u: Annotated[
        list[str], typer.Option("-u", help="An input's column: a name, or a number from 1.")
    ],
    y: Annotated[str, typer.Option("-y", help="The output's column.")],
    model: Annotated[
        str, typer.Option(help="arx, armax, oe, bj, hammerstein, wiener or hammerstein-wiener.")
    ] = "arx",
    na: Order = None,
    nb: Order = None,
    nc: Order = None,
    nd: Order = None,
    nf: Order = None,
    nk: Annotated[int | None, typer.Option(help="The delay. Left out, it is chosen.")] = None,
    degree: Annotated[int, typer.Option(help="Of the nonlinearities.")] = 3,
    intercept: Annotated[bool, typer.Option(help="Estimate a constant term.")] = True,
    forgetting: Annotated[float, typer.Option(help="Below 1, track drift.")] = 1.0,
    split: Annotated[float | None, typer.Option(help="The share to estimate from; 0.5.")] = None,
    validation: Annotated[Path | None, typer.Option(help="Validate on this log instead.")] = None,
    dt: Annotated[float | None, typer.Option(help="The sample time, if the log has none.")] = None,
    time: Annotated[str | None, typer.Option(help="The time column, or 'none'.")] = None,
    resample: Annotated[float | None, typer.Option(help="Interpolate to this sample time.")] = None,
    separator: Annotated[str | None, typer.Option(help="Between cells, if not found.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, if not found.")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether columns have names.")] = None,
    dayfirst: Annotated[bool | None, typer.Option(help="Whether 01/02 is in February.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    diagram: Annotated[Path | None, typer.Option(help="Save the diagram: .json.")] = None,
    report: Report = None,
) -> None:
    """Find a model for a log, and say whether it can be trusted."""
    import blockident as bi
    from blockident.data.files import PAGES, check_destination

    options: dict[str, Any] = {
        **{"na": na, "nb": nb, "nc": nc, "nd": nd, "nf": nf, "nk": nk, "degree": degree},
        **{
            "intercept": intercept,
            "forgetting": forgetting,
            "split": split,
            "validation": validation,
        },
        **{
            "dt": dt,
            "time": False if time == "none" else time,
            "resample": resample,
            "sheet": sheet,
        },
        **{"separator": separator, "decimal": decimal, "header": header, "dayfirst": dayfirst},
    }
    with _reported():
        for path, suffixes in [(diagram, (".json",)), (report, PAGES)]:
            if path:
                check_destination(path, suffixes)
        found = bi.identify(log, u, y, model, **options)
        typer.echo(json.dumps(found.to_dict()) if as_json else str(found))
        if diagram:
            found.diagram.save(diagram)
        if report:
            bi.report(found, report)
        if not as_json:
            _announce(diagram, report)


@app.command()
def check(file: DiagramFile, plugins: Plugins = None) -> None:
    """Check a diagram without running it, and list all its faults."""
    import blockident as bi

    with _reported():
        _load_plugins(plugins)
        diagram = bi.Diagram.load(file)
        plan = diagram.check()
        plan.check_length(diagram.steps or 1)
        sizes = f"{counted(len(plan.blocks), 'block')} and {counted(len(plan.sources), 'wire')}"
        typer.echo(f"{file}: {sizes}, no faults.")


@app.command()
def draw(
    file: DiagramFile,
    out: Annotated[
        Path | None, typer.Option(help="A .svg, .png or .pdf; beside the diagram.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Draw a diagram."""
    import blockident as bi

    with _reported():
        _load_plugins(plugins)
        bi.draw(bi.Diagram.load(file)).save(out := out or file.with_suffix(".svg"))
        typer.echo(f"Wrote {out}")


@app.command()
def blocks(
    name: Annotated[str | None, typer.Argument(help="A block type.")] = None,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the whole reference.")
    ] = False,
) -> None:
    """List the block types, or describe one."""
    from blockident.views import reference

    with _reported():
        _load_plugins([])
        whole = reference.markdown if markdown else reference.overview
        typer.echo(reference.describe(name) if name else whole())


@app.command()
def schema() -> None:
    """Print the JSON Schema of diagram files."""
    from blockident.diagrams.schema import diagram_schema

    typer.echo(json.dumps(diagram_schema(), indent=2))


@contextmanager
def _reported() -> Iterator[None]:
    """Turn the errors that a user can cause into a message and an exit status."""
    try:
        yield
    except BlockidentError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None
    except KeyboardInterrupt as stop:
        typer.echo(f"Interrupted: {stop}" if str(stop) else "Interrupted.", err=True)
        raise typer.Exit(INTERRUPTED) from None


def _check_destinations(
    diagram: "Diagram", out: Path | None, plot: Path | None, report: Path | None
) -> None:
    from blockident.data.files import PAGES, PICTURES, TABLES, check_destination

    for path, suffixes in [(out, TABLES), (plot, PICTURES), (report, PAGES)]:
        if path:
            check_destination(path, suffixes)
            diagram.protect_logs(path)


def _deliver(result: "Result", out: Path | None, plot: Path | None, report: Path | None) -> None:
    import blockident as bi

    typer.echo(bi.summary(result))
    if out:
        result.save(out)
    if plot:
        bi.plot(result).save(plot)
    if report:
        bi.report(result, report)
    _announce(out, plot, report)


def _announce(*paths: Path | None) -> None:
    if written := [str(path) for path in paths if path]:
        typer.echo(f"\nWrote {' and '.join(written)}")
