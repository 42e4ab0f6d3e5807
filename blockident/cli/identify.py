"""The command `blockident identify`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from blockident.cli import common

OrderOption = Annotated[int | None, Option(help="An order. Left out, it is chosen.")]


def identify(
    log: Annotated[Path, Argument(help="A measured log: text, Excel, MAT or NPZ.")],
    u: Annotated[list[str], Option("-u", help="An input's column: a name, or a number from 1.")],
    y: Annotated[str, Option("-y", help="The output's column.")],
    model: Annotated[
        str, Option(help="arx, armax, oe, bj, hammerstein, wiener or hammerstein-wiener.")
    ] = "arx",
    na: OrderOption = None,
    nb: OrderOption = None,
    nc: OrderOption = None,
    nd: OrderOption = None,
    nf: OrderOption = None,
    nk: Annotated[int | None, Option(help="The delay. Left out, it is chosen.")] = None,
    degree: Annotated[int | None, Option(help="The nonlinearities' degree, 3 by default.")] = None,
    intercept: Annotated[bool, Option(help="Estimate a constant term.")] = True,
    forgetting: Annotated[float, Option(help="Below 1, track drift.")] = 1.0,
    split: Annotated[float | None, Option(help="The share to fit to, 0.5 by default.")] = None,
    validation: Annotated[Path | None, Option(help="Validate on this log instead.")] = None,
    dt: Annotated[float | None, Option(help="The sample time, if the log has none.")] = None,
    time: Annotated[str | None, Option(help="The time column, or 'none'.")] = None,
    resample: Annotated[float | None, Option(help="Interpolate to this sample time.")] = None,
    separator: Annotated[str | None, Option(help="The cell separator, if not found.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if not found.")] = None,
    header: Annotated[bool | None, Option(help="Whether columns have names.")] = None,
    dayfirst: Annotated[bool | None, Option(help="Whether 01/02 is in February.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    diagram: Annotated[Path | None, Option(help="Save the diagram: .json.")] = None,
    report: common.ReportOption = None,
) -> None:
    """Find a model for a log, and say how wrong its response may be."""
    import blockident as bi
    from blockident.data.writing import PAGES, used_by

    options: dict[str, Any] = {"na": na, "nb": nb, "nc": nc, "nd": nd, "nf": nf, "nk": nk}
    options |= {"degree": degree, "intercept": intercept, "forgetting": forgetting}
    options |= {"split": split, "validation": validation}
    options |= {"dt": dt, "time": False if time in ("none", "None") else time, "resample": resample}
    options |= {"separator": separator, "decimal": decimal, "header": header}
    options |= {"dayfirst": dayfirst, "sheet": sheet}
    logs = dict.fromkeys(filter(None, [log, validation]), used_by("identify"))
    common.check_destinations(logs, (diagram, [".json"]), (report, PAGES))
    found = bi.identify(log, u, y, model, **options)
    typer.echo(json.dumps(found.to_dict()) if as_json else str(found))
    if diagram:
        found.diagram.save(diagram)
    if report:
        bi.report(found, report)
    if not as_json:
        common.announce(diagram, report)
