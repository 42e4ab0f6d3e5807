"""The command line. Each command imports what it needs, so that --help is instant."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blockident.errors import BlockidentError, InputError, Interrupted, RunError, counted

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


@app.command()
def run(
    file: DiagramFile,
    steps: Annotated[int | None, typer.Option(help="Samples to run.")] = None,
    seed: Annotated[int | None, typer.Option(help="Picks the noise.")] = None,
    out: Annotated[Path | None, typer.Option(help="Save the signals: .csv, .npz or .mat.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save the scopes: .png, .svg or .pdf.")] = None,
    record: Annotated[list[str] | None, typer.Option(help="Keep this signal; repeatable.")] = None,
    decimation: Annotated[int, typer.Option(help="Keep every nth sample.")] = 1,
) -> None:
    """Run a diagram, and print each estimator's final parameters."""
    import blockident as bi
    from blockident.views.progress import progress_report

    with _reported():
        diagram = bi.Diagram.load(file)
        _check_destinations(diagram, out, plot)
        scoped = any(isinstance(block, bi.Scope) for block in diagram.blocks.values())
        if not (record or out or (plot and not scoped)):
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
                _deliver(stop.result, out, plot)
            raise
        _deliver(result, out, plot)


@app.command()
def check(file: DiagramFile) -> None:
    """Check a diagram without running it, and list all its faults."""
    import blockident as bi

    with _reported():
        diagram = bi.Diagram.load(file)
        plan = diagram.check()
        plan.check_length(diagram.steps or 1)
        sizes = f"{counted(len(plan.blocks), 'block')} and {counted(len(plan.sources), 'wire')}"
        typer.echo(f"{file}: {sizes}, no faults.")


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


def _check_destinations(diagram: "Diagram", out: Path | None, plot: Path | None) -> None:
    from blockident.data.files import PICTURES, TABLES, check_destination

    for path, suffixes in [(out, TABLES), (plot, PICTURES)]:
        if path:
            check_destination(path, suffixes)
            diagram.protect_logs(path)


def _deliver(result: "Result", out: Path | None, plot: Path | None) -> None:
    import blockident as bi

    typer.echo(bi.summary(result))
    if out:
        result.save(out)
    if plot:
        bi.plot(result).save(plot)
    if written := [str(path) for path in (out, plot) if path]:
        typer.echo(f"\nWrote {' and '.join(written)}")
