"""What commands print: one JSON object, or a table."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import typer

NOT_SOLVED, BAD_INPUT = 1, 2

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]


def print_json(fields: Mapping[str, Any]) -> None:
    """Strict JSON: a number that is not finite becomes `null`."""
    print(json.dumps(_plain(fields), allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(title: str, rows: Mapping[str, str]) -> None:
    """Names beside their values. Nothing is read as markup."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=False)
    table.add_column(style="dim")
    table.add_column(overflow="fold")
    for name, value in rows.items():
        table.add_row(Text(name), Text(value))
    Console().print(Text(title, style="bold"), table, sep="\n")
