"""`karush maxcut` and `karush maxsat`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import karush
from karush.cli.output import print_json, print_table

SHOWN = 400
"""The longest assignment that a table shows."""


def maxcut(file: Path, as_json: bool, **options: Any) -> bool:
    return _run(karush.maxcut, file, options, ("cut", "upper bound"), as_json)


def maxsat(file: Path, as_json: bool, **options: Any) -> bool:
    return _run(karush.maxsat, file, options, ("falsified weight", "lower bound"), as_json)


def _run(
    solver: Callable[..., karush.Answer],
    file: Path,
    options: dict[str, Any],
    names: tuple[str, str],
    as_json: bool,
) -> bool:
    began = time.perf_counter()
    answer = solver(file, **options)
    seconds = time.perf_counter() - began
    status = "optimal" if answer.optimal else "feasible" if answer.ok else "violated"
    if as_json:
        numbers = {
            "value": answer.value,
            "bound": answer.bound,
            "violated": answer.violated,
            "seconds": seconds,
        }
        print_json({"status": status, **numbers, "assignment": answer.assignment})
    else:
        outcome = (
            {names[0]: f"{answer.value:.15g}"}
            if answer.ok
            else {"falsified hard clauses": str(answer.violated)}
        )
        size = len(answer.assignment)
        assignment = (
            "".join(map(str, answer.assignment)) if size <= SHOWN else f"{size} values; --json prints them"
        )
        rest = {names[1]: f"{answer.bound:.15g}", "assignment": assignment, "time": f"{seconds:.3g} s"}
        print_table(file.name, {"status": status} | outcome | rest)
    return answer.ok
