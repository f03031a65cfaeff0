"""`karush evaluate`, and the report that it shares with `karush learn`."""

from pathlib import Path
from typing import Annotated

import typer

import karush
from karush.cli import NOT_SOLVED
from karush.cli.data import instances
from karush.cli.options import CaseOption, DataOption, JsonOption, PlotOption, check_outputs
from karush.cli.output import print_json, print_table


def evaluate(
    model: Annotated[Path, typer.Argument(help="A saved solver.")],
    data: DataOption = None,
    case: CaseOption = None,
    plot: PlotOption = None,
    seed: Annotated[
        int, typer.Option(min=0, help="Draws a built-in family's instances, without --data.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    check_outputs({"--plot": plot}, [model, data, case])
    solver = karush.load(model)
    report = solver.evaluate(instances(solver.family, data, case, seed))
    present(report, plot, as_json, {})
    if report.unsolved:
        raise typer.Exit(NOT_SOLVED)


def present(report: karush.Report, plot: Path | None, as_json: bool, rows: dict[str, str]) -> None:
    """Prints the report with further `rows` if it is a table."""
    if plot:
        report.plot(plot)
    if as_json:
        print_json(report.to_dict())
    else:
        print_table(report.title, report.rows() | rows)
