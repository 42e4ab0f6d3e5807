"""The command `blockident edit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from blockident.cli import common


def edit(
    file: Annotated[
        Path | None, Argument(metavar="[DIAGRAM.json]", help="The file, which need not exist yet.")
    ] = None,
    port: Annotated[int, Option(help="The port on 127.0.0.1. By default any that is free.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the browser.")] = True,
    folder: Annotated[
        Path | None, Option(help="The folder to keep to. By default it is the file's.")
    ] = None,
    plugins: common.PluginsOption = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let the diagram's ToFile blocks replace files.")
    ] = False,
) -> None:
    """Draw, run and tune a diagram in the browser."""
    import blockident as bi

    common.load_plugins(plugins)
    bi.edit(file, port=port, browser=browser, folder=folder, overwrite=overwrite)
