"""Writing solutions and their statuses to a file."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np

from karush._arrays import Array
from karush._files import atomic_write
from karush._solution import Dual
from karush._status import Status


def status_names(status: Array) -> Array:
    return np.asarray(np.array([status.name.lower() for status in Status])[status])


def write_answers(path: Path, solution: Any, names: tuple[str, ...]) -> None:
    """A table if the name ends in `.csv`, and otherwise an `.npz` archive."""
    with atomic_write(path) as file:
        if path.suffix.lower() == ".csv":
            text = io.TextIOWrapper(file, encoding="utf-8", newline="")
            _write_table(text, solution, names)
            text.detach()
        else:
            named: dict[str, Any] = {"names": names} if names else {}
            outputs = {"x": solution.x, "value": solution.value, "status": solution.status}
            np.savez(file, **outputs, **named, **_multipliers(solution))


def _write_table(text: io.TextIOBase, solution: Any, names: tuple[str, ...]) -> None:
    """A row for each instance. Names stand in brackets, so no spreadsheet takes one for a formula."""
    variables, writer = solution.x.shape[-1], csv.writer(text)
    writer.writerow(["status", "objective", *(f"x[{name}]" for name in names or range(variables))])
    statuses, values = status_names(solution.status).ravel(), np.ravel(solution.value).tolist()
    for status, value, point in zip(statuses, values, solution.x.reshape(-1, variables), strict=True):
        writer.writerow(
            [status, *([value, *point.tolist()] if status == "solved" else [""] * (1 + variables))]
        )


def _multipliers(solution: Any) -> dict[str, Any]:
    if isinstance(solution.dual, Dual):
        return {f"dual_{name}": array for name, array in solution.dual._asdict().items()}
    return {"slack": solution.slack, "dual": solution.dual}
