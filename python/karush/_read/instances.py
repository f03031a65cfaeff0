"""Instances of a family, from an `.npz` archive or from a table with a row for each."""

import math
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from karush._arrays import Array
from karush._read.csv import Table, open_table
from karush._read.csv.cells import kind_of
from karush._read.npz import read_arrays
from karush._read.source import quoted, suffix

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
Index: TypeAlias = tuple[int, ...]

TABLES = (".csv", ".tsv", ".txt")
_INDEX = re.compile(r"([\s_.,;\[(]*\d{1,9}(?!\d)[\s\])]*+)*")


def read_instances(path: Path, shapes: Shapes) -> dict[str, Array]:
    """An array for each parameter in `shapes`. An archive's arrays are returned as they are."""
    if suffix(path) not in TABLES:
        return read_arrays(path)
    with open_table(path, records=True) as table:
        found = _by_name(table, shapes) or _in_order(table, shapes)
        numbers = table.numbers([column for columns in found.values() for column in columns])
    parts = np.split(numbers, np.cumsum([len(columns) for columns in found.values()])[:-1], axis=1)
    return {name: part.reshape(len(numbers), *shapes[name]) for name, part in zip(found, parts, strict=True)}


def _by_name(table: Table, shapes: Shapes) -> dict[str, list[int]]:
    """Each parameter's columns in row-major order, if their names say so: `x[0]`, `A_1_2`, `top`."""
    places: dict[str, dict[Index, int]] = {name: {} for name in shapes}
    entries = {column: entry for column, title in enumerate(table.names) if (entry := _entry(title, shapes))}
    spelled = {name for exact, name, _ in entries.values() if exact}
    for column, (exact, name, index) in entries.items():
        if exact or name not in spelled:
            title = table.names[column]
            if places[name].setdefault(index, column) != column:
                raise ValueError(
                    f"{quoted(table.names[places[name][index]])} and {quoted(title)} are one entry"
                )
    if not any(places.values()):
        return {}
    return {name: _row_major(name, shapes[name], places[name]) for name in shapes}


def _entry(title: str, shapes: Shapes) -> tuple[bool, str, Index] | None:
    """The parameter and the index that a column is named for, after whether the letter case is the same."""
    title, fits = title.lstrip("# "), []
    for name, shape in shapes.items():
        head, rest = title[: len(name)], title[len(name) :]
        if head.lower() == name.lower() and _INDEX.fullmatch(rest):
            index = tuple(map(int, re.findall(r"\d+", rest)))
            if len(index) == len(shape) or len(index) == (math.prod(shape) > 1) <= len(shape):
                fits.append((len(name), head == name, name, index))
    fits.sort(reverse=True)
    if len(fits) > 1 and fits[0][:2] == fits[1][:2]:
        raise ValueError(f"column {quoted(title)} may belong to {fits[0][2]} or to {fits[1][2]}")
    return fits[0][1:] if fits else None


def _row_major(name: str, shape: Index, columns: dict[Index, int]) -> list[int]:
    """Indices count from 0 or from 1, over each axis or over all entries. A vector's may be any labels."""
    if len(columns) != math.prod(shape):
        raise ValueError(
            f"parameter {name} of shape {shape} needs {math.prod(shape)} columns, not {len(columns)}"
        )
    for axes in (shape, (len(columns),)):
        for first in (0, 1):
            wanted = [tuple(first + i for i in index) for index in np.ndindex(axes)]
            if set(wanted) == set(columns):
                return [columns[index] for index in wanted]
    if len(columns) <= 1 or (len(shape) == 1 and list(columns) == sorted(columns)):
        return list(columns.values())
    raise ValueError(f"the columns of {name} do not count through its shape {shape} from 0 or from 1")


def _in_order(table: Table, shapes: Shapes) -> dict[str, list[int]]:
    """The columns of numbers, for a family with one parameter. A first column with no name is an index."""
    if len(shapes) != 1:
        wanted = ", ".join(name + ("[0]" * len(shape)) for name, shape in shapes.items())
        raise ValueError(f"its first row must name the parameters' entries, such as {wanted or 'none here'}")
    [(name, shape)], columns = shapes.items(), sorted(table.columns("number") + table.columns("missing"))
    for column in table.columns("text") if table.separator == "," else ():
        if re.fullmatch(r"\d+\s+[-+]?\d+", table.rows[0].cells[column]):
            raise ValueError(
                f"{table.cell(0, column)} suggests decimal commas between spaces; separate with semicolons"
            )
    if columns[:1] == [0] and not table.names[0]:
        columns = columns[1:]
    if len(columns) != math.prod(shape):
        raise ValueError(
            f"it has {len(columns)} columns of numbers, but parameter {name} has {math.prod(shape)} entries; "
            f"remove the others, or name those that count {name}[0], {name}[1] and so on"
        )
    numeric = [kind_of(unicodedata.normalize("NFKC", table.names[column])) == "number" for column in columns]
    if any(numeric) and not all(table.names[column].isdigit() for column in columns):
        odd = table.names[columns[numeric.index(False) if False in numeric else 0]]
        raise ValueError(
            f"its first row is neither names nor data: {quoted(odd)} is not a number as the others are"
        )
    return {name: columns}
