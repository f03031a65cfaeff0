"""Power flow in an operator's terms: tables of MW by bus in, and of MW by generator and prices by bus out."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from karush._arrays import Array
from karush._files import atomic_write
from karush._read.csv import open_table
from karush._read.matpower import Case
from karush._read.source import quoted
from karush._status import Status
from karush.families._power import Source, as_case

_BUS = re.compile(r"(?:(?:bus|node|load|demand|pd?)[\W_]*){0,2}(\d{1,9})[\W_]*(?:mw[\W_]*)?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Loads:
    """A table of loads, with a row for each instance."""

    data: dict[str, Array]
    """The instances of `acopf` or `dcopf` on the case. A gap in the table is NaN."""
    labels: dict[str, list[str]]
    """By title, the columns before the first bus's, such as a timestamp."""

    def complete(self) -> "Loads":
        """The rows that have no gap, which `karush.learn` needs."""
        kept = np.flatnonzero(~np.isnan(self.data["load"]).any(axis=1))
        labels = {title: [cells[row] for row in kept] for title, cells in self.labels.items()}
        return Loads({"load": self.data["load"][kept]}, labels)


def read_loads(path: str | os.PathLike[str], case: Source) -> Loads:
    """The loads in a CSV file, in MW. Each bus with demand in `case` has a column named like `bus 12`.

    The columns may come in any order, and others are ignored. Reactive demand keeps its ratio to the real.
    """
    case = as_case(case)
    numbers, nominal = case.bus["bus_i"], case.bus["Pd"]
    with open_table(Path(path)) as table:
        columns = _bus_columns(table.names, numbers)
        if missing := [f"{number:g}" for number in numbers[nominal != 0] if number not in columns]:
            raise ValueError(
                f"{len(missing)} of the case's loads have no column; the first needs one named "
                f"'bus {missing[0]}' or 'bus {missing[0]} (MW)'"
            )
        rows, megawatts = case.rows_of(np.array(list(columns))), table.numbers(list(columns.values()))
        if (stray := (nominal[rows] == 0) & (abs(megawatts) > 0).any(axis=0)).any():
            raise ValueError(f"bus {numbers[rows[stray][0]]:g} has load, but no Pd in the case to scale")
        labels = {table.names[k]: [row.cells[k] for row in table.rows] for k in range(min(columns.values()))}
    load = np.ones((len(megawatts), len(numbers)))
    loaded = nominal[rows] != 0
    load[:, rows[loaded]] = megawatts[:, loaded] / nominal[rows[loaded]]
    return Loads({"load": load}, labels)


def _bus_columns(titles: Sequence[str], numbers: Array) -> dict[int, int]:
    """For each bus number that a title names, its column."""
    columns: dict[int, int] = {}
    for column, title in enumerate(titles):
        if match := _BUS.fullmatch(title):
            if (number := int(match[1])) not in numbers:
                raise ValueError(f"column {quoted(title)} names a bus that the case does not have")
            if columns.setdefault(number, column) != column:
                raise ValueError(f"{quoted(titles[columns[number]])} and {quoted(title)} name one bus")
    if not columns:
        raise ValueError(f"no column is named for a bus, as in 'bus {numbers[-1]:g}'")
    return columns


class Dispatch:
    """A solution of `acopf` or `dcopf` on `case`. Where an instance is not solved, its figures are NaN."""

    def __init__(self, case: Source, solution: Any) -> None:
        self._case: Case = as_case(case)
        buses, generators, base = len(self._case.bus), len(self._case.gen), self._case.base
        kinds = solution.dual.eq.shape[-1] // buses  # real balances, and perhaps reactive ones
        if kinds not in (1, 2) or solution.x.shape[-1] != kinds * (buses + generators):
            raise ValueError(f"the solution is not that of a power flow on a case of {buses} buses")
        solved = np.where(solution.ok, 1, np.nan)[..., None]
        self.status: Array = solution.status
        """The values of `karush.Status`, `(...)`."""
        self.cost: Array = solved[..., 0] * solution.value
        """In $/h, `(...)`."""
        self.power: Array = solved * base * solution.x[..., kinds * buses :][..., :generators]
        """In MW, `(..., generators)`."""
        self.price: Array = solved / base * solution.dual.eq[..., :buses]
        """What one more MW would cost, at the same reactive load, in $/MWh, `(..., buses)`."""

    def save(self, path: str | os.PathLike[str], labels: Mapping[str, Sequence[str]] | None = None) -> None:
        """Writes a CSV file with a row for each instance, after its `labels`, such as those of its loads."""
        labels, statuses = labels or {}, np.ravel(self.status).tolist()
        if any(len(cells) != len(statuses) for cells in labels.values()):
            raise ValueError(f"labels must have a cell for each of the {len(statuses)} instances")
        sites, buses = self._case.gen["bus"].tolist(), self._case.bus["bus_i"].tolist()
        titles = [f"generator {k} at bus {bus:.0f} (MW)" for k, bus in enumerate(sites, 1)]
        titles = ["cost ($/h)", *titles, *(f"price at bus {bus:.0f} ($/MWh)" for bus in buses)]
        figures = np.concatenate([self.cost[..., None], self.power, self.price], axis=-1).round(6)
        with atomic_write(path) as file:
            text = io.TextIOWrapper(file, encoding="utf-8", newline="")
            writer = csv.writer(text)
            writer.writerow([*map(_as_text, labels), "status", *titles])
            for status, row, *cells in zip(
                statuses, figures.reshape(-1, len(titles)), *labels.values(), strict=True
            ):
                numbers = row.tolist() if status == Status.SOLVED else [""] * len(titles)
                writer.writerow([*map(_as_text, cells), Status(status).name.lower(), *numbers])
            text.detach()


def _as_text(cell: object) -> str:
    """No spreadsheet takes it for a formula."""
    return re.sub(r"^(?=[=+@-])(?![-+]?[\d.]+$)", "'", str(cell))
