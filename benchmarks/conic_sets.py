"""Karush beside Clarabel on the public cone programs in KARUSH_DATA, both with default settings.

    python benchmarks/conic_sets.py [--sets cblib sdplib] [--files 'mcp*'] [--alone]

Times are processor seconds for setup and solve, on one thread. The exit status is 1 if a target is missed.
"""

import argparse
import csv
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import karush
from timing import median_seconds

EXTENSIONS = {"cblib": ".cbf.gz", "sdplib": ".dat-s"}
MISSES_ALLOWED = {"cblib": 0, "sdplib": 2}
"""The files of each set that Karush may give up on. None may get a wrong answer."""
FAILURES = {"infeasible": "infeasible", "primal infeasible": "infeasible", "dual infeasible": "unbounded"}
PEER_SECONDS = 20.0
PEER_ORDER = 60
"""Clarabel is not given larger matrices. Its memory can grow with the fourth power of their order."""


@dataclass(frozen=True)
class Case:
    name: str
    problem: Any
    status: str
    objective: float = np.nan
    allowed: float = 0.0
    """The error allowed in the objective: 1e-5 of it for CBLIB, and one in its last digit for SDPLIB."""


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """`right`, `wrong`, `gave up` or `skipped`."""
    seconds: float = np.nan
    iterations: int = 0


def cases(folder: Path, globs: list[str]) -> Iterator[Case]:
    with (folder / "reference.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if any(fnmatch(row["name"], glob) for glob in globs)]
    for name, published in ((row["name"], row["objective"]) for row in rows):
        problem = karush.read(folder / (name + EXTENSIONS[folder.name]))
        if published in FAILURES:
            yield Case(name, problem, FAILURES[published])
            continue
        digit = 10.0 ** int(Decimal(published).as_tuple().exponent)
        allowed = digit if folder.name == "sdplib" else 1e-5 * abs(float(published))
        yield Case(name, problem, "solved", float(published), allowed)


def by_karush(inputs: dict[str, Any]) -> tuple[str, float, int]:
    """The status, the least value and the number of steps."""
    sol = karush.solve_cone(None, inputs["q"], inputs["A"], inputs["b"], inputs["cones"], on_failure="nan")
    return karush.Status(int(sol.status)).name.lower(), float(sol.value), int(sol.iterations)


def clarabel_solver(Q: Any, q: Any, A: Any, b: Any, cones: karush.Cones) -> Any:
    import clarabel

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.time_limit = False, 1, PEER_SECONDS
    product = [clarabel.ZeroConeT(cones.zero), clarabel.NonnegativeConeT(cones.nonnegative)]
    product += map(clarabel.SecondOrderConeT, cones.second_order)
    product += map(clarabel.PSDTriangleConeT, cones.psd)
    product += [*[clarabel.ExponentialConeT()] * cones.exponential, *map(clarabel.PowerConeT, cones.power)]
    return clarabel.DefaultSolver(Q, q, A, b, product, settings)


def by_clarabel(inputs: dict[str, Any]) -> tuple[str, float, int]:
    """Likewise. What it calls almost solved, or almost infeasible, is taken at its word if it is right."""
    q, A = inputs["q"], sp.csc_matrix(inputs["A"])
    result = clarabel_solver(sp.csc_matrix((len(q), len(q))), q, A, inputs["b"], inputs["cones"]).solve()
    names = {"Solved": "solved", "PrimalInfeasible": "infeasible", "DualInfeasible": "unbounded"}
    status = names.get(str(result.status).removeprefix("Almost"), "not_converged")
    return ("almost " if "Almost" in str(result.status) else "") + status, result.obj_val, result.iterations


def run(solve: Callable[[dict[str, Any]], tuple[str, float, int]], case: Case) -> Outcome:
    inputs = case.problem.inputs
    if solve is by_clarabel and max(inputs["cones"].psd, default=0) > PEER_ORDER:
        return Outcome("skipped")
    start = time.process_time()
    status, value, iterations = solve(inputs)
    seconds = time.process_time() - start
    if seconds < 0.1:
        seconds = median_seconds(lambda: solve(inputs), 0.02, time.process_time)
    objective = (-value if case.problem.maximize else value) + case.problem.offset
    close = case.status != "solved" or abs(objective - case.objective) <= case.allowed
    if status.removeprefix("almost ") == case.status and close:
        return Outcome("right", seconds, iterations)
    return Outcome("wrong" if status in {"solved", *FAILURES.values()} else "gave up", seconds, iterations)


def meets_targets(folder: Path, globs: list[str], alone: bool) -> bool:
    solvers = {"karush": by_karush} | ({} if alone else {"clarabel": by_clarabel})
    print(f"\n{folder.name:<20}" + "".join(f"{name:>12}{'ms':>11}{'steps':>6}" for name in solvers))
    table = []
    for case in cases(folder, globs):
        table.append([run(solve, case) for solve in solvers.values()])
        cells = (f"{o.verdict:>12}{1e3 * o.seconds:>11.2f}{o.iterations:>6}" for o in table[-1])
        print(f"{case.name:<20}" + "".join(cells), flush=True)
    shared = [[o.seconds for o in row] for row in table if all(o.verdict == "right" for o in row)]
    means = np.exp(np.log(shared).mean(axis=0)) if shared else np.full(len(solvers), np.nan)
    for k, name in enumerate(solvers):
        verdicts = [row[k].verdict for row in table]
        print(
            f"{name}: {verdicts.count('right')} of {len(table)} right, {verdicts.count('wrong')} wrong;",
            f"geometric mean {1e3 * means[k]:.2f} ms on the {len(shared)} that all have right",
        )
    ours = [row[0].verdict for row in table]
    is_right = "wrong" not in ours and ours.count("gave up") <= MISSES_ALLOWED[folder.name]
    return is_right and not means[0] > means[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=list(EXTENSIONS), default=list(EXTENSIONS))
    parser.add_argument("--files", nargs="+", default=["*"], help="names or globs, without the extension")
    parser.add_argument("--alone", action="store_true", help="leave Clarabel out")
    args = parser.parse_args()
    if "KARUSH_DATA" not in os.environ:
        parser.error("set KARUSH_DATA to the folder of public problem sets")
    karush.set_num_threads(1)
    folders = [Path(os.environ["KARUSH_DATA"]) / name for name in args.sets]
    sys.exit(int(sum(not meets_targets(folder, args.files, args.alone) for folder in folders) > 0))


if __name__ == "__main__":
    main()
