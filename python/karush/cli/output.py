"""What commands print: one JSON object, or a table."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np


def print_json(fields: Mapping[str, Any]) -> None:
    """Strict JSON: a number that is not finite becomes `null`."""
    print(json.dumps(_plain(fields), allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return (
            np.where(np.isfinite(value), value, np.array(None)) if value.dtype.kind == "f" else value
        ).tolist()
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(title: str, rows: Mapping[str, str]) -> None:
    """Names beside their values."""
    width = max(map(len, rows))
    print(title, *(f"  {name:<{width}}  {value}" for name, value in rows.items()), sep="\n")
