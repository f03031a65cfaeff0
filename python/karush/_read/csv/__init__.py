"""Tables as people and spreadsheets save them. What could be read in two ways is refused."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from karush import _native
from karush._arrays import Array
from karush._read.csv.cells import kind_of
from karush._read.csv.layout import TOTAL, any_table
from karush._read.csv.table import Table
from karush._read.source import open_text

__all__ = ["Table", "open_table"]

MAX_BYTES = 1 << 28
HEADS = (3, 12)
"""How many lines are tried as the pattern for all that follow."""


@dataclass(frozen=True)
class _RegularTable(Table):
    """A table whose rows are all laid out as the first ones are. Only those are kept as text."""

    cells: Array
    """Of every row, with NaN for what is no number."""

    def numbers(self, columns: Sequence[int]) -> Array:
        if labels := [column for column in columns if self.kinds[column] in ("text", "date")]:
            raise ValueError(f"{self.cell(0, labels[0])} begins a column that does not hold numbers")
        return self.cells if list(columns) == list(range(len(self.names))) else self.cells.take(columns, 1)


@contextmanager
def open_table(path: Path, records: bool = False) -> Iterator[Table]:
    """The table in a file, which may be gzipped. A `ValueError` from the block gains the file's name.

    With `records`, every row counts: one whose values are all missing or spoiled is kept. Such a table may
    also have spaces between its numbers, or no names, and then its columns are named by their numbers. Its
    `rows` may be only the first few.
    """
    with open_text(path, "CSV") as text:
        if text.seek(0, 2) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES} bytes")
        regular = (_regular_table(text, head) for head in HEADS if records)
        yield next(filter(None, regular), None) or any_table(text, records)


def _regular_table(text: IO[str], head: int) -> Table | None:
    """Finds the layout from `head` lines, and has Rust read the rest, if they keep to it."""
    text.seek(0)
    with suppress(ValueError):
        first = any_table(io.StringIO("".join(islice(text, head))), records=True)
        numeric = [kind in ("number", "missing") for kind in first.kinds]
        columns = np.flatnonzero(numeric).tolist()
        numbers = np.full((len(first.rows), len(numeric)), np.nan)
        numbers[:, columns] = first.numbers(columns)
        if _is_pattern(first, head):
            rest, mark = text.read().rstrip("\n"), first.decimal_mark(columns)
            more = _native.parse_rows(rest, first.separator, mark, numeric)
            if more is not None and not TOTAL.match(rest, rest.rfind("\n") + 1):
                cells = np.concatenate([numbers, more.reshape(-1, len(numeric))])
                if first.separator != " " or not np.isnan(cells[:, columns]).any():  # spaces mark no gap
                    return _RegularTable(first.names, first.kinds, first.rows, first.separator, cells)
    return None


def _is_pattern(first: Table, head: int) -> bool:
    """Whether it ends in rows of data with no number among their labels, which could have misled."""
    labels = (row.cells[k] for row in first.rows for k in first.columns("text") + first.columns("date"))
    return len(first.rows) > 1 and first.rows[-1].line == head and "number" not in map(kind_of, labels)
