"""Finds the separator, the row of names, and the rows of data among titles and notes."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO

from karush._read.csv.cells import POINT, Kind, kind_of
from karush._read.csv.table import Row, Table
from karush._read.source import quoted

SAMPLE = 100
"""The rows that decide the separator, and the cells that decide a column's kind."""
SEPARATORS = "\t;|,"
"""The comma is last, since it also stands inside numbers."""
TOTAL = re.compile(r"[\s\"]*(grand total|totals?|sum|mean|average):?[\s\"]*([\t;|,]|$)", re.IGNORECASE)


def any_table(text: IO[str], records: bool) -> Table:
    separator = _separator(text) or (" " if records and _is_spaced(text) else ",")
    return _table(list(_rows(text, separator, strict=True)), separator, records)


def _rows(text: IO[str], separator: str, strict: bool) -> Iterator[Row]:
    """The rows that are not blank."""
    text.seek(0)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {reader.line_num}: a quotation mark is out of place ({error})") from None


def _separator(text: IO[str]) -> str | None:
    """The first that splits most rows."""
    for separator in SEPARATORS:
        split = [len(row.cells) > 1 for row in islice(_rows(text, separator, strict=False), SAMPLE)]
        if 2 * sum(split) > len(split):
            return separator
    return None


def _is_spaced(text: IO[str]) -> bool:
    """Whether most rows are several numbers between spaces, as `np.savetxt` writes them."""
    rows = [row.cells for row in islice(_rows(text, " ", strict=False), SAMPLE)]
    spaced = [
        len(cells) > 1 and kind_of(" ".join(cells)) == "text" and all(map(POINT.fits, filter(None, cells)))
        for cells in rows
    ]
    return 2 * sum(spaced) > len(spaced)


def _column_kinds(rows: list[Row]) -> list[Kind]:
    """A tie goes to the kind that is lowest in the table, which should not be the header's."""
    found: list[list[Kind]] = [[] for _ in range(max(len(row.cells) for row in rows))]
    for row in reversed(rows):
        if min(map(len, found)) == SAMPLE:
            break
        for kinds, cell in zip(found, row.cells, strict=False):
            if len(kinds) < SAMPLE and (kind := kind_of(cell)) != "missing":
                kinds.append(kind)
    return [max(dict.fromkeys(kinds), key=kinds.count) if kinds else "missing" for kinds in found]


def _has_values(row: Row) -> bool:
    return any(kind_of(cell) in ("number", "date") for cell in row.cells)


def _is_spoiled(row: Row, kinds: list[Kind]) -> bool:
    """Whether each place for a number is empty, or holds what may have been one: `n/a`, `5%`, `#DIV/0!`."""
    columns = [column for column, kind in enumerate(kinds) if kind == "number"]
    cells = [row.cells[column] for column in columns if column < len(row.cells)]
    spoiled = (kind_of(cell) == "missing" or re.match(r"[-+.(]*\d|#[A-Z]{3}", cell) for cell in cells)
    is_note = (
        kinds[0] != "text" and kind_of(row.cells[0]) == "text" and not any(row.cells[1:]) and len(kinds) > 1
    )
    is_undated = any(kind == "date" and not cell for kind, cell in zip(kinds, row.cells, strict=False))
    return len(cells) == len(columns) and all(spoiled) and not is_note and not is_undated


def _header(rows: list[Row], records: bool) -> tuple[int, list[str]]:
    """Of the rows above the data, the one that names each column of values. Titles and units do not."""
    [(width, _)] = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    kinds = _column_kinds(rows)[:width]
    valued = [column for column, kind in enumerate(kinds) if kind in ("number", "date")]
    if not valued:
        raise ValueError("no column holds numbers")
    found: list[int] = []
    for index, row in enumerate(rows):
        if len(row.cells) <= valued[-1]:
            continue
        if records and _is_spoiled(row, kinds):
            break
        # Some names may be numbers, but after a row of names a number is data, whatever stands beside it.
        if _has_values(row) and (found or all(kind_of(row.cells[column]) != "text" for column in valued)):
            break
        names = [
            row.cells[column] for column in valued if column or row.cells[0]
        ]  # an index may have no name
        if all(names) and len(set(names)) == len(names):
            found.append(index)
    if not found and records:
        return _numbered(rows, index)
    if not found:
        raise ValueError(f"no row above line {row.line} gives each column a name of its own")
    if len(found) > 1:
        first, second = (rows[index] for index in found[:2])
        raise ValueError(
            f"both line {first.line} and line {second.line} ({quoted(', '.join(second.cells))}) "
            "hold words where the numbers go; keep one row of names"
        )
    return found[0], rows[found[0]].cells


def _numbered(rows: list[Row], first: int) -> tuple[int, list[str]]:
    """The header of a table whose numbers begin in row `first`.

    That row is the header if it counts the columns, as pandas' does, or has a word or a gap above the dates
    or the index. If it holds data, the columns are named by their numbers.
    """
    (line, cells), below = rows[first], rows[first + 1 : first + SAMPLE]
    kinds = _column_kinds(below) if below else []
    pairs = list(zip(cells, kinds, strict=False))
    labels = [int(cell) for cell, kind in pairs if kind == "number" and re.fullmatch(r"\d{1,9}", cell)]
    if (
        len(labels) + (not cells[0]) == kinds.count("number")
        and len(labels) > 1
        and labels == sorted(set(labels))
    ):
        counts = labels[0] <= 1 and labels[-1] - labels[0] == len(labels) - 1
        whole = not any(re.search(r"\d[.,]\d+$|\de", cell) for row in below for cell in row.cells)
        if (counts and labels[0] == 0 and len(labels) > 2 and not whole) or (counts and not cells[0]):
            return first, cells
        if any(kind == "date" and kind_of(cell) != "date" for cell, kind in pairs):
            return first, cells
        if counts or not whole:
            raise ValueError(
                f"line {line} may number the columns or hold data; put a row of names there or above it"
            )
    width = max(column + 1 for row in (rows[first], *below) for column, cell in enumerate(row.cells) if cell)
    return first - 1, [str(column + 1) for column in range(width)]


def _table(rows: list[Row], separator: str, records: bool) -> Table:
    if not rows:
        raise ValueError("it is empty")
    header, names = _header(rows, records)
    width = max((column + 1 for column, name in enumerate(names) if name), default=1)
    kinds = _column_kinds(list(islice(filter(_has_values, rows[header + 1 :]), SAMPLE)) or rows)[:width]

    def is_data(row: Row) -> bool:
        return _has_values(row) or (records and _is_spoiled(row, kinds))

    filled = (index for index in range(header + 1, len(rows)) if is_data(rows[index]))
    if (first := next(filled, None)) is None:
        raise ValueError(f"no data follows the names on line {rows[header].line}")
    while width > 1 and not is_data(rows[-1]) and not any(rows[-1].cells[1:]):
        rows.pop()  # a footnote
    body = rows[first:]
    if TOTAL.match(label := body[-1].cells[0]):
        raise ValueError(
            f"line {body[-1].line}, {quoted(label)}, seems to sum up the rows above it; remove it"
        )
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise ValueError(f"line {line} has {len(cells)} cells under {width} names")
        del cells[width:]
    return Table(names[:width], _column_kinds(body), body, separator)
