"""`karush solve`."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from karush._read import FORMATS, read
from karush._read.source import suffix
from karush.cli.answers import status_names, write_answers
from karush.cli.output import print_json, print_table
from karush.cli.paths import check_outputs


def solve(
    file: Path,
    data: Path | None,
    case: Path | None,
    out: Path | None,
    tol: float | None,
    max_iter: int | None,
    ray: str | None,
    as_json: bool,
) -> bool:
    check_outputs({"--out": out}, [file, data, case])
    if out and out.suffix.lower() not in (".npz", ".csv"):
        raise ValueError(f"--out must end in .npz or .csv, not {out}")
    run, names, write_table = _prepare(file, data, case, ray)
    began = time.perf_counter()
    solution = run(tol=tol, max_iter=max_iter, on_failure="nan")
    summary = _summary(solution, time.perf_counter() - began)
    if out and write_table and out.suffix.lower() == ".csv":
        write_table(out, solution)
    elif out:
        write_answers(out, solution, names)
    if as_json:
        print_json(summary | {"x": solution.x} | ({"names": names} if names else {}))
    else:
        print_table(file.name, _rows(summary, solution))
    return bool(solution.ok.all())


class _Job(NamedTuple):
    run: Callable[..., Any]
    names: tuple[str, ...] = ()
    """Of the variables, if they have any."""
    write_table: Callable[[Path, Any], None] | None = None
    """In place of the usual one."""


def _prepare(file: Path, data: Path | None, case: Path | None, ray: str | None) -> _Job:
    """Reads the files."""
    if (data or case or ray) and suffix(file) in FORMATS:
        option = "--data" if data else "--case" if case else "--ray"
        raise ValueError(f"{option} goes with a saved solver, and {file} is a problem file")
    if not data and suffix(file) != ".safetensors":
        problem = read(file)
        return _Job(problem.solve, problem.names)
    from karush import families, load
    from karush.cli.data import instances, loads

    solver = load(file)
    if not case:
        return _Job(partial(solver.solve, instances(solver.family, data), ray=ray))
    table = loads(solver.family, data, case)
    return _Job(
        partial(solver.solve, table.data, ray=ray),
        write_table=lambda path, solution: families.Dispatch(case, solution).save(path, table.labels),
    )


def _summary(solution: Any, seconds: float) -> dict[str, Any]:
    """For a batch, `status` is the commonest failure if there is one, and the rest are per instance."""
    names = status_names(solution.status)
    failures = Counter(name for name in np.ravel(names).tolist() if name != "solved")
    summary = {
        "status": failures.most_common(1)[0][0] if failures else "solved",
        "objective": solution.value,
        "residual": solution.residual,
        "iterations": solution.iterations,
        "method": solution.method,
        "seconds": seconds,
    }
    return summary | {"statuses": names} if solution.status.ndim else summary


def _rows(summary: dict[str, Any], solution: Any) -> dict[str, str]:
    batched, solved = "statuses" in summary, solution.ok
    counts = Counter(np.ravel(summary.get("statuses", [])).tolist())
    rows = {"status": ", ".join(f"{count} {name}" for name, count in counts.items()) or summary["status"]}
    if solved.any():
        rows["mean objective" if batched else "objective"] = f"{solution.value[solved].mean():.10g}"
        rows["worst residual" if batched else "residual"] = f"{solution.residual[solved].max():.1e}"
    return rows | {
        "variables": str(solution.x.shape[-1]),
        "method": solution.method,
        "iterations": str(solution.iterations.sum()),
        "time": f"{summary['seconds']:.3g} s",
    }
