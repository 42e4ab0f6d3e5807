"""The options, the error handling and the loading and saving that the commands share."""

import functools
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from blockident.errors import BlockidentError, InputError, printable, refuse, shown

if TYPE_CHECKING:
    from blockident.diagrams.diagram import Diagram

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

ReportOption = Annotated[Path | None, Option(help="Save a report to this .html file.")]
PluginsOption = Annotated[
    list[str] | None,
    Option("--plugin", help="Load this module or .py file of blocks. May be repeated."),
]
DiagramArgument = Annotated[
    Path, Argument(metavar="DIAGRAM.json", help="The file that holds the diagram.")
]
StepsOption = Annotated[int | None, Option(help="Run this many samples, not the diagram's number.")]
SeedOption = Annotated[int | None, Option(help="Draw the noise from this seed, not the diagram's.")]
SetOption = Annotated[
    list[str] | None, Option("--set", help="Change a parameter, as in est.na=3. May be repeated.")
]


class Command(TyperCommand):
    """A command that reports a user's errors plainly, and refuses an option given twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:  # its first value would be ignored
                with reported():
                    names = "/".join([*option.opts, *option.secondary_opts])
                    raise refuse(names, f"is given {count} times, and takes one value. Keep one.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with reported():
            return super().invoke(ctx)


@contextmanager
def reported() -> Iterator[None]:
    """Turn the errors that a user can cause into a message and an exit status."""
    try:
        yield
    except BlockidentError as error:
        typer.echo(printable(f"Error: {error}"), err=True)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None
    except KeyboardInterrupt as stop:
        typer.echo(f"Interrupted: {stop}" if str(stop) else "Interrupted.", err=True)
        raise typer.Exit(INTERRUPTED) from None


def load_plugins(plugins: list[str] | None) -> None:
    """Register other people's blocks. A diagram file never says which code to load."""
    import importlib.metadata
    import runpy

    installed = importlib.metadata.entry_points(group="blockident.blocks")
    loaders = {entry.name: entry.load for entry in installed}
    for name in plugins or []:
        load = runpy.run_path if name.endswith(".py") else importlib.import_module
        loaders[name] = functools.partial(load, name)
    for name, loader in loaders.items():
        try:
            loaded = loader()
        except Exception as error:
            problem = f"this plugin failed to load: {type(error).__name__}: {error}"
            raise refuse(name, problem) from None
        if isinstance(loaded, type):
            from blockident.blocks.catalogue import register

            register(loaded)


def load_diagram(
    file: Path, plugins: list[str] | None, changes: list[str] | None = None, overwrite: bool = False
) -> "Diagram":
    """Load the plugins and then a diagram file, and apply the changes from --set."""
    from blockident.diagrams.diagram import Diagram
    from blockident.diagrams.edits import with_settings

    load_plugins(plugins)
    settings = assignments("--set", changes, "est.forgetting=0.99")
    values = {name: listed[0] if len(listed) == 1 else listed for name, listed in settings.items()}
    return with_settings(Diagram.load(file, overwrite=overwrite), values)


def assignments(option: str, texts: list[str] | None, example: str) -> dict[str, list[Any]]:
    """Parse each NAME=VALUE,VALUE,... of an option. A value is JSON, or a bare word."""
    values: dict[str, list[Any]] = {}
    for text in texts or []:
        name, _, listed = (part.strip() for part in text.partition("="))
        if not (name and listed):
            raise refuse(option, f"must be like {example}; got {shown(text)}.")
        if name in values:
            raise refuse(option, f"{name} is given twice. Give it once.")
        whole = parsed(f"[{listed}]")
        values[name] = whole if isinstance(whole, list) else [*map(parsed, listed.split(","))]
    return values


def parsed(text: str) -> Any:
    """Read a value as JSON, or else as a bare word."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.strip()


def check_destinations(
    protected: Mapping[Path, str], *destinations: tuple[Path | None, Collection[str]]
) -> None:
    """Refuse any file that cannot be written, before work is spent on it.

    Each destination is a path, if one was given, and the suffixes that it may have.
    """
    from blockident.data.writing import Destination

    paths = [path.resolve() for path, _ in destinations if path]
    for path, suffixes in destinations:
        if path:
            if paths.count(path.resolve()) > 1:
                raise refuse(str(path), "is given for two things to write. Choose another name.")
            Destination(path, suffixes, protected)


def deliver(outcome: Any, out: Path | None, plot: Path | None, report: Path | None) -> None:
    """Write a result or a study to the files that were asked for."""
    import blockident as bi

    if out:
        outcome.save(out)
    if plot:
        bi.plot(outcome).save(plot)
    if report:
        bi.report(outcome, report)
    announce(out, plot, report)


def announce(*paths: Path | None) -> None:
    """Say which files were written."""
    if written := [str(path) for path in paths if path]:
        typer.echo(f"\nWrote {' and '.join(written)}")
