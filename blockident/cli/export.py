"""The command `blockident export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from blockident.cli import common
from blockident.errors import InputError, listing, printable, refuse, unknown

if TYPE_CHECKING:
    from blockident.diagrams.diagram import Diagram


def export(
    file: common.DiagramArgument,
    out: Annotated[Path, Option(help="A folder for the C files, or a file that ends in .fmu.")],
    name: Annotated[
        str | None, Option(help="Begin the names in C with this, not the file's.")
    ] = None,
    float32: Annotated[bool, Option("--float32", help="Compute in float, not in double.")] = False,
    log: Annotated[Path | None, Option(help="Take the test inputs from this log.")] = None,
    columns: Annotated[
        list[str] | None,
        Option("--input", help="The log's columns for an Inport, as in u=power. May be repeated."),
    ] = None,
    steps: Annotated[
        int | None, Option(help="Run only so many samples of the test inputs.")
    ] = None,
    changes: common.SetOption = None,
    plugins: common.PluginsOption = None,
) -> None:
    """Write a diagram as C with a test program, or as an FMU."""
    import blockident as bi

    diagram = common.load_diagram(file, plugins, changes)
    chosen = common.assignments("--input", columns, "u=power")
    if chosen and not log:
        raise refuse("--input", "names the columns of a log. Give that with --log.")
    inputs = _read_inputs(diagram, log, chosen) if log else None
    done = bi.export(diagram, out, name=name, float32=float32, inputs=inputs, steps=steps)
    typer.echo(printable(str(done)))


def _read_inputs(diagram: "Diagram", log: Path, chosen: dict[str, list[Any]]) -> dict[str, Any]:
    """Read each Inport's columns. By default they are those of its labels, or of its own name."""
    from blockident.blocks.contract.boundary import Inport
    from blockident.data.sampling import read_sampled
    from blockident.data.time.sample_time import agreed, stated

    inports = diagram.blocks_of(Inport)
    for name in chosen.keys() - inports.keys():
        raise unknown("--input", "Inport", name, inports)
    columns = {name: chosen.get(name, port.labels or [name]) for name, port in inports.items()}
    for name, port in inports.items():
        if port.labels and len(columns[name]) != len(port.labels):
            raise refuse("--input", f"{name} needs a column for each of {listing(port.labels)}.")
    try:
        read = read_sampled(log, [c for own in columns.values() for c in own], expected=diagram.dt)
    except InputError as error:
        cure = " Name an Inport's columns with --input, as in --input u=power."
        raise refuse("", f"{error}{cure * ('no column' in str(error))}") from None
    cure = "Use a log of the diagram's rate, or change dt in the diagram's file."
    agreed([stated(diagram.dt, "the diagram's dt"), read.dt], cure)
    diagram.logs += (log,)
    inputs, first = {}, 0
    for name, own in columns.items():
        values, first = read.values[:, first : first + len(own)], first + len(own)
        inputs[name] = values[:, 0] if len(own) == 1 else values
    return inputs
