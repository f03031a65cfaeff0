"""Rows of text under their names, and the numbers in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from karush._arrays import Array
from karush._read.csv.cells import COMMA, MISSING, POINT, Kind, Notation, kind_of
from karush._read.source import quoted


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """Rows of text, each with a cell for every name."""

    names: list[str]
    kinds: list[Kind]
    """What most cells of each column hold."""
    rows: list[Row]
    separator: str

    def columns(self, kind: Kind) -> list[int]:
        return [column for column, found in enumerate(self.kinds) if found == kind]

    def cell(self, row: int, column: int) -> str:
        """A cell's text and place, for a message."""
        line, cells = self.rows[row]
        return f"{quoted(cells[column])} (line {line}, column {quoted(self.names[column])})"

    def numbers(self, columns: Sequence[int]) -> Array:
        """These columns, `(rows, columns)`, with NaN for missing values. All share one decimal mark."""
        given = self._given(columns)
        notation, values = self._notation(given, columns), np.full(len(self.rows) * len(columns), np.nan)
        values[list(given)] = [notation.value(cell) for cell in given.values()]
        return values.reshape(len(self.rows), len(columns))

    def decimal_mark(self, columns: Sequence[int]) -> str | None:
        """The one that these columns use, if they use one."""
        given = self._given(columns)
        mark = self._notation(given, columns).decimal
        return mark if any(mark in cell for cell in given.values()) else None

    def _given(self, columns: Sequence[int]) -> dict[int, str]:
        """The cells that are not missing, by their place in these columns."""
        cells = (row.cells[column] for row in self.rows for column in columns)
        return {k: cell for k, cell in enumerate(cells) if cell.lower() not in MISSING}

    def _notation(self, cells: dict[int, str], columns: Sequence[int]) -> Notation:
        def place(k: int) -> str:
            return self.cell(k // len(columns), columns[k % len(columns)])

        not_point, not_comma = (
            next((k for k, cell in cells.items() if not notation.fits(cell)), None)
            for notation in (POINT, COMMA)
        )
        if not_point is not None and not_comma is not None:
            for k, cell in cells.items():
                if kind_of(cell) != "number":
                    raise ValueError(f"{place(k)} is not a number")
            raise ValueError(
                f"{place(not_point)} has a decimal comma, but {place(not_comma)} a decimal point"
            )
        if not_point is None and not_comma is None:
            for k, cell in cells.items():
                if "," in cell or ("." in cell and self.separator != ","):
                    raise ValueError(
                        f"{place(k)} may be {POINT.value(cell):g} or {COMMA.value(cell):g}; "
                        "save the numbers without thousands separators, or with other than three decimals"
                    )
        return POINT if not_point is None else COMMA
