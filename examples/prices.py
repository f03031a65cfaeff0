"""Prices for the portfolio example: read from a CSV file, or generated."""

import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from karush._arrays import Array
from karush._read.csv import Table, open_table

DAYS = ("%Y %m %d", "%Y %m", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")
NAMED_DAYS = ("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %Y")
FORMATS = [
    day + time
    for day in (*DAYS, *NAMED_DAYS, *(day.replace("%b", "%B") for day in NAMED_DAYS))
    for time in ("", " %H:%M", " %H:%M:%S")
]


class Prices(NamedTuple):
    names: list[str]
    times: Array
    """Dates or row numbers, oldest first."""
    values: Array
    """`(times, names)`, all positive."""
    notes: list[str]
    """What was assumed or left out."""


def generate(rng: np.random.Generator, days: int = 5000, assets: int = 12) -> Prices:
    """A market factor, noise of each asset's own, and slow trends that the past helps to predict."""
    trends = np.zeros((days, assets))
    for day in range(1, days):
        trends[day] = 0.98 * trends[day - 1] + rng.normal(0, 3e-4, assets)
    market = rng.normal(3e-4, 0.008, (days, 1)) * rng.uniform(0.5, 1.5, assets)
    noise = rng.normal(size=(days, assets)) * rng.uniform(0.008, 0.025, assets)
    values = 100 * np.cumprod(1 + trends + market + noise, axis=0)
    return Prices([f"asset {k + 1}" for k in range(assets)], np.arange(days), values, [])


def read(path: Path, least: int = 2) -> Prices:
    """A column for each asset and a row for each date, of which `least` must have every price."""
    with open_table(path) as table:
        if {"open", "high", "low"} <= {name.lower() for name in table.names}:
            raise ValueError("it holds the open, high and low of one asset; give a column for each asset")
        columns = table.columns("number")
        numbers = dict(zip(columns, table.numbers(columns).T, strict=True))
        counters = {column: numbers.pop(column) for column in columns if _counts(numbers[column])}
        if len(numbers) < 2:
            raise ValueError(f"a portfolio needs two columns of prices, and it has {len(numbers)}")
        _check_positive(table, numbers)
        times, notes = _times(table, counters)
        names, values = [table.names[column] for column in numbers], np.column_stack(list(numbers.values()))
        unused = sorted([*table.columns("text"), *table.columns("missing"), *counters])
        notes += [f"the column {table.names[column]!r} holds no prices" for column in unused]

        order = np.argsort(times)
        kept = order[~np.isnan(values[order]).any(axis=1)]
        gaps = ""
        if len(kept) < len(order):
            worst = names[np.isnan(values).sum(axis=0).argmax()]
            notes.append(f"rows left out for a missing price: {len(order) - len(kept)}, most for {worst!r}")
            gaps = f" ({notes[-1]})"
        if len(kept) < least:
            raise ValueError(f"{least} rows of prices are needed, and it has {len(kept)}{gaps}")
        return Prices(names, times[kept], values[kept], notes)


def _counts(column: Array) -> bool:
    """Whole numbers that only rise or only fall are no prices: row numbers, or dates such as 20240131."""
    steps = np.diff(column)
    return bool((column == column.round()).all() and ((steps > 0).all() or (steps < 0).all()))


def _check_positive(table: Table, numbers: dict[int, Array]) -> None:
    for column, values in numbers.items():
        for row in np.flatnonzero((values <= 0) | np.isinf(values)):
            raise ValueError(f"{table.cell(int(row), column)} is not a positive price")


def _times(table: Table, counters: dict[int, Array]) -> tuple[Array, list[str]]:
    """What orders the rows, and a note if that is not a date."""
    if dated := table.columns("date"):
        dates, seen = _dates(table, dated[0]), set()
        for row, date in enumerate(dates):
            if date in seen:
                raise ValueError(f"{table.cell(row, dated[0])} repeats a date; give each date one row")
            seen.add(date)
        return np.array(dates, "datetime64[s]"), []
    if counters:
        column = max(counters, key=lambda column: counters[column].max())  # a date rather than a row number
        return counters[column], [f"the rows are ordered by {table.names[column]!r}"]
    if table.kinds[0] == "text":
        raise ValueError(f"{table.cell(0, 0)} is not a date; write dates like 2024-01-31")
    return np.arange(len(table.rows)), ["there are no dates, so the first row is taken as the oldest"]


def _dates(table: Table, column: int) -> list[datetime]:
    """In the one format that fits every row."""
    readings = [_leading_dates(table, column, form) for form in (None, *FORMATS)]
    dates = max(readings, key=len)
    if len(dates) < len(table.rows):
        raise ValueError(
            f"{table.cell(len(dates), column)} is not a date, or not written like those above it"
        )
    for other in (other for other in readings if len(other) == len(dates) and other != dates):
        row = next(row for row, date in enumerate(dates) if date != other[row])
        raise ValueError(
            f"{table.cell(row, column)} may be {dates[row]:%d %B} or {other[row]:%d %B}; "
            "write dates like 2024-01-31"
        )
    return dates


def _leading_dates(table: Table, column: int, form: str | None) -> list[datetime]:
    """The dates down to the first that is not in this format, or without one, in ISO 8601."""
    dates = []
    for text in (row.cells[column] for row in table.rows):
        try:
            date = (
                datetime.strptime(re.sub("[-/., ]+", " ", text), form)
                if form
                else datetime.fromisoformat(text)
            )
        except ValueError:
            break
        dates.append(date.replace(tzinfo=None))
    return dates
