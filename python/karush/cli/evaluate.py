"""`karush evaluate`, and the report that it shares with `karush learn`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import karush
from karush._arrays import Array
from karush._read.instances import read_instances
from karush.cli import NOT_SOLVED
from karush.cli.options import DataOption, JsonOption, PlotOption, check_outputs
from karush.cli.output import print_json, print_table

UNSEEN = 100
"""The instances that a report is on, unless the user gives them."""


def evaluate(
    model: Annotated[Path, typer.Argument(help="A saved solver.")],
    data: DataOption = None,
    plot: PlotOption = None,
    seed: Annotated[
        int, typer.Option(min=0, help="Draws a built-in family's instances, without --data.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    check_outputs({"--plot": plot}, [model, data])
    solver = karush.load(model)
    present(solver.evaluate(instances(solver.family, data, seed)), plot, as_json, {})


def instances(family: karush.Family, data: Path | None, seed: int = 0) -> dict[str, Array]:
    """Those in `data`, or else a sample that `karush learn` does not train on."""
    return read_instances(data, family.parameters) if data else sampled(family, UNSEEN, [seed, 1])


def sampled(family: karush.Family, count: int, seed: list[int]) -> dict[str, Array]:
    if not family.parameters:
        return {}
    if family.name not in (*karush.families.NAMES, *karush.families.FROM_CASES):
        raise ValueError(f"--data is needed: an .npz or CSV file with {', '.join(family.parameters)}")
    return karush.families.sample(family, count, np.random.default_rng(seed))


def present(report: karush.Report, plot: Path | None, as_json: bool, rows: dict[str, str]) -> None:
    """Prints the report with further `rows` if it is a table."""
    if plot:
        report.plot(plot)
    if as_json:
        print_json(report.to_dict())
    else:
        print_table(report.title, report.rows() | rows)
    if report.unsolved:
        raise typer.Exit(NOT_SOLVED)
