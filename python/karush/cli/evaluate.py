"""`karush evaluate`, and the report that it shares with `karush learn`."""

from pathlib import Path

import karush
from karush.cli.data import instances
from karush.cli.output import print_json, print_table
from karush.cli.paths import check_outputs


def evaluate(
    model: Path, data: Path | None, case: Path | None, plot: Path | None, seed: int, as_json: bool
) -> bool:
    check_outputs({"--plot": plot}, [model, data, case])
    solver = karush.load(model)
    report = solver.evaluate(instances(solver.family, data, case, seed))
    present(report, plot, as_json, {})
    return not report.unsolved


def present(report: karush.Report, plot: Path | None, as_json: bool, rows: dict[str, str]) -> None:
    """Prints the report with further `rows` if it is a table."""
    if plot:
        report.plot(plot)
    if as_json:
        print_json(report.to_dict())
    else:
        print_table(report.title, report.rows() | rows)
