"""The command line. Each command imports what it needs, so that --help is instant."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer
from typer import Option

from blockident.cli import edit, export, identify, inspection, run, study
from blockident.cli.common import Command

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

commands: list[Callable[..., None]] = [edit.edit, run.run, identify.identify, study.study]
commands += [export.export, inspection.check, inspection.draw, inspection.blocks, inspection.schema]
for command in commands:
    app.command(cls=Command)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"blockident {version('blockident')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Block diagrams for online system identification."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of a column's name
        sys.stdout.reconfigure(errors="backslashreplace")
