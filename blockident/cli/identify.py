"""The command `blockident identify`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from blockident.cli import common

OrderOption = Annotated[int | None, Option(help="An order. Left out, it is chosen.")]
EACH = "For one for each input, repeat it or separate the numbers by commas."
OrdersOption = Annotated[list[str] | None, Option(help=f"An order. {EACH}", metavar="N")]
MODELS = (
    "auto for the best linear model, or any for the best of all. Or one kind: process, ss, fir, "
    "regularised-arx, narx, arx, armax, oe, bj, hammerstein, wiener or hammerstein-wiener. Or a "
    "diagram file with one Equations block, for a grey-box fit."
)
COLUMN = "It is a name or a number from 1, or NAME=COLUMN for Equations, and may be repeated."
TIME = "time to use: a number in the time column's unit, or a stamp."


def identify(
    logs: Annotated[
        list[Path],
        Argument(
            metavar="LOG...", help="A log, or one for each experiment: text, Excel, MAT or NPZ."
        ),
    ],
    y: Annotated[list[str], Option("-y", help=f"An output's column. {COLUMN}")],
    u: Annotated[list[str] | None, Option("-u", help="An input's column, likewise.")] = None,
    model: Annotated[str, Option(help=MODELS)] = "auto",
    start: Annotated[str | None, Option("--from", help=f"The first {TIME}")] = None,
    stop: Annotated[str | None, Option("--to", help=f"The last {TIME}")] = None,
    split: Annotated[float | None, Option(help="The share to fit to, 0.5 by default.")] = None,
    validation: Annotated[Path | None, Option(help="Validate on this log instead.")] = None,
    save: Annotated[Path | None, Option(help="Save the model: .json, or .mat for MATLAB.")] = None,
    report: common.ReportOption = None,
    diagram: Annotated[Path | None, Option(help="Save the online diagram: .json.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    before: Annotated[
        list[str] | None, Option(help=f"The input before a log that begins with its step. {EACH}")
    ] = None,
    keep_outliers: Annotated[bool, Option("--keep-outliers", help="Use wild samples too.")] = False,
    estimate: Annotated[
        list[str] | None, Option(help="The parameters of Equations to fit. The default is all.")
    ] = None,
    known_initial: Annotated[
        list[str] | None, Option(help="A state of Equations whose first value is not to be fitted.")
    ] = None,
    order: Annotated[int | None, Option(help="The lags of a process, or the states of ss.")] = None,
    zeros: Annotated[int | None, Option(help="Whether a process has a zero: 0 or 1.")] = None,
    integrators: Annotated[int | None, Option(help="The integrators of a process.")] = None,
    terms: Annotated[int | None, Option(help="The number of terms of narx.")] = None,
    na: OrderOption = None,
    nb: OrdersOption = None,
    nc: OrderOption = None,
    nd: OrderOption = None,
    nf: OrdersOption = None,
    nk: Annotated[
        list[str] | None, Option(help=f"The delay in samples. {EACH}", metavar="N")
    ] = None,
    degree: Annotated[int | None, Option(help="The degree of a nonlinear model.")] = None,
    intercept: Annotated[bool, Option(help="Estimate a constant term.")] = True,
    forgetting: Annotated[str, Option(help="Below 1, or auto, to track drift.")] = "1",
    dt: Annotated[float | None, Option(help="The sample time, if the log has none.")] = None,
    time: Annotated[str | None, Option(help="The time column, or 'none'.")] = None,
    resample: Annotated[float | None, Option(help="Interpolate to this sample time.")] = None,
    separator: Annotated[str | None, Option(help="The cell separator, if not found.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if not found.")] = None,
    header: Annotated[bool | None, Option(help="Whether columns have names.")] = None,
    dayfirst: Annotated[bool | None, Option(help="Whether 01/02 is in February.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
) -> None:
    """Find the best model for a log, and say how wrong its response may be."""
    import blockident as bi
    from blockident.analysis.model_file import SUFFIXES
    from blockident.data.writing import PAGES, used_by
    from blockident.views.progress import progress_report

    options: dict[str, Any] = {"na": na, "nc": nc, "nd": nd, "degree": degree, "terms": terms}
    options |= {"nb": _each(nb), "nf": _each(nf), "nk": _each(nk), "before": _each(before)}
    options |= {"order": order, "zeros": zeros, "integrators": integrators}
    options |= {"intercept": intercept, "forgetting": common.parsed(forgetting)}
    options |= {"split": split, "validation": validation, "start": start, "stop": stop}
    options |= {"dt": dt, "time": False if time in ("none", "None") else time, "resample": resample}
    options |= {"separator": separator, "decimal": decimal, "header": header}
    options |= {"dayfirst": dayfirst, "sheet": sheet, "keep_outliers": keep_outliers}
    used = dict.fromkeys(filter(None, [*logs, validation]), used_by("identify"))
    used |= {Path(model): used_by("identify")} if model.lower().endswith(".json") else {}
    common.check_destinations(used, (save, SUFFIXES), (diagram, [".json"]), (report, PAGES))
    chosen: list[Any] = [u, y, model]
    if model.lower().endswith(".json"):
        chosen = [_by_name(u or []), _by_name(y), _equations_in(model)]
        options = {name: value for name, value in options.items() if value is not None}
    for option, texts in ("estimate", estimate), ("known_initial", known_initial):
        if texts:
            options[option] = [name.strip() for text in texts for name in text.split(",")]
    with progress_report("Searching") as progress:
        found = bi.identify(logs, *chosen, progress=progress, **options)
    typer.echo(json.dumps(found.to_dict()) if as_json else str(found))
    if save:
        found.fit.save(save)
    if diagram:
        found.diagram.save(diagram)
    if report:
        bi.report(found, report)
    if not as_json:
        common.announce(save, diagram, report)


def _equations_in(path: str) -> Any:
    import blockident as bi
    from blockident.errors import refuse

    found = list(bi.Diagram.load(path).blocks_of(bi.Equations).values())
    if len(found) != 1:
        raise refuse(path, f"it has {len(found)} Equations blocks. Give a diagram file with one.")
    return found[0]


def _by_name(columns: list[str]) -> Any:
    """Read each column as NAME=COLUMN, if any is written so."""
    if not any("=" in column for column in columns):
        return columns
    return {column.partition("=")[0]: column.split("=", 1)[-1] for column in columns}


def _each(texts: list[str] | None) -> Any:
    """Return the one value of an option, or the list of its values."""
    values = [common.parsed(part) for text in texts or [] for part in text.split(",")]
    return values if values[1:] else next(iter(values), None)
