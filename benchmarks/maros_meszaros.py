"""Karush beside PIQP on the public problem sets in KARUSH_DATA, both with default settings.

    python benchmarks/maros_meszaros.py [--sets qps netlib] [--files 'Q*'] [--alone]

Times are processor seconds for setup and solve, on one thread. The exit status is 1 if a target is missed.
"""

import argparse
import csv
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import karush
from timing import median_seconds
from workloads import Array

MISSES_ALLOWED = {"maros_meszaros": 3, "qps": 0, "netlib": 0}
"""The files of each set that a solver may give up on. None may get a wrong answer."""
ACCURACY = 1e-6
SHIFTS = (10.0, 0.01)
"""Seconds added to each time in the geometric mean: qpbenchmark's, and one that lets small problems count."""


@dataclass(frozen=True)
class Case:
    """Minimize `1/2 x'Qx + q'x + constant` subject to `Gx <= h`, `Ax = b` and `lb <= x <= ub`."""

    name: str
    inputs: dict[str, Any]
    constant: float
    objective: float | None
    """The published optimum, or none if the problem is infeasible."""


@dataclass(frozen=True)
class Answer:
    status: str
    iterations: int
    x: Array
    dual: karush.Dual[Array]


@dataclass(frozen=True)
class Outcome:
    verdict: str
    """`right`, `wrong` or `gave up`."""
    seconds: float
    iterations: int
    absolute_error: float


def cases(folder: Path, globs: list[str]) -> Iterator[Case]:
    with (folder / "reference.csv").open() as table:
        for row in csv.DictReader(table):
            name = row.get("file") or f"{row['name']}.mat"
            if any(fnmatch(Path(name).stem, glob) for glob in globs):
                problem = karush.read(folder / name)
                objective = float(row["objective"]) if row["objective"] else None
                yield Case(Path(name).stem, completed(problem.inputs), problem.offset, objective)


def completed(inputs: dict[str, Any]) -> dict[str, Any]:
    """Every input present, with matrices in compressed columns."""
    n = len(inputs["q"])
    full: dict[str, Any] = {"Q": (n, n), "G": (0, n), "h": np.zeros(0), "A": (0, n), "b": np.zeros(0)}
    full |= {"lb": np.full(n, -np.inf), "ub": np.full(n, np.inf)}
    full |= {name: value for name, value in inputs.items() if value is not None}
    return full | {name: sp.csc_matrix(full[name]) for name in "QGA"}


def by_karush(inputs: dict[str, Any]) -> Answer:
    sol = karush.solve_qp(**inputs, on_failure="nan")
    return Answer(karush.Status(int(sol.status)).name.lower(), int(sol.iterations), sol.x, sol.dual)


def by_piqp(inputs: dict[str, Any]) -> Answer:
    import piqp

    Q, q, G, h, A, b, lb, ub = (inputs[name] for name in ("Q", "q", "G", "h", "A", "b", "lb", "ub"))
    solver = piqp.SparseSolver()
    solver.setup(Q, q, A, b, G, np.full(len(h), -np.inf), h, lb, ub)
    names = {"SOLVED": "solved", "PRIMAL_INFEASIBLE": "infeasible", "DUAL_INFEASIBLE": "unbounded"}
    status, r = names.get(solver.solve().name.removeprefix("PIQP_"), "not_converged"), solver.result
    dual = karush.Dual(*(array.copy() for array in (r.y, r.z_u, r.z_bl, r.z_bu)))
    return Answer(status, r.info.iter, r.x.copy(), dual)


def absolute_error(inputs: dict[str, Any], x: Array, y: karush.Dual[Array]) -> float:
    """qpbenchmark's test: the largest of the primal residual, the dual residual and the duality gap."""
    Q, q, G, h, A, b, lb, ub = (inputs[name] for name in ("Q", "q", "G", "h", "A", "b", "lb", "ub"))
    primal = np.concatenate([G @ x - h, np.abs(A @ x - b), lb - x, x - ub]).max()
    dual = np.abs(Q @ x + q + G.T @ y.ineq + A.T @ y.eq - y.lb + y.ub).max()
    limits, prices = np.concatenate([b, h, -lb, ub]), np.concatenate(y)
    gap = x @ (Q @ x) + q @ x + limits[np.isfinite(limits)] @ prices[np.isfinite(limits)]
    return float(max(primal, dual, abs(gap)))


def run(solve: Callable[[dict[str, Any]], Answer], case: Case) -> Outcome:
    start = time.process_time()
    answer = solve(case.inputs)
    seconds, error = time.process_time() - start, np.inf
    if seconds < 0.05:
        seconds = median_seconds(lambda: solve(case.inputs), 0.02, time.process_time)
    right = answer.status == "infeasible" and case.objective is None
    if answer.status == "solved" and case.objective is not None:
        x, error = answer.x, absolute_error(case.inputs, answer.x, answer.dual)
        objective = 0.5 * x @ (case.inputs["Q"] @ x) + case.inputs["q"] @ x + case.constant
        right = abs(objective - case.objective) <= ACCURACY * max(1, abs(case.objective))
    verdict = "right" if right else "gave up" if answer.status == "not_converged" else "wrong"
    return Outcome(verdict, seconds, answer.iterations, error)


def summarize(solver: str, outcomes: list[Outcome]) -> list[float]:
    """Prints the counts, and returns the mean times. A failure costs just the time that it took."""
    verdicts, seconds = [o.verdict for o in outcomes], np.array([o.seconds for o in outcomes])
    means = [float(np.exp(np.log(seconds + shift).mean()) - shift) for shift in SHIFTS]
    print(
        f"{solver}: {verdicts.count('right')} of {len(outcomes)} right, {verdicts.count('wrong')} wrong,",
        f"{sum(o.absolute_error <= ACCURACY for o in outcomes)} within {ACCURACY} absolute; mean time",
        ", ".join(f"{1e3 * mean:.2f} ms (shift {s:g} s)" for mean, s in zip(means, SHIFTS, strict=True)),
    )
    return means


def meets_targets(folder: Path, globs: list[str], alone: bool) -> bool:
    solvers = {"karush": by_karush} | ({} if alone else {"piqp": by_piqp})
    outcomes: dict[str, list[Outcome]] = {solver: [] for solver in solvers}
    print(
        f"\n{folder.name:<14}" + "".join(f"{s:>12}{'ms':>11}{'steps':>6}{'abs error':>10}" for s in solvers)
    )
    for case in cases(folder, globs):
        line = f"{case.name:<14}"
        for solver, solve in solvers.items():
            outcomes[solver].append(o := run(solve, case))
            line += f"{o.verdict:>12}{1e3 * o.seconds:>11.2f}{o.iterations:>6}{o.absolute_error:>10.0e}"
        print(line, flush=True)
    if not outcomes["karush"]:
        return True
    means = np.array([summarize(*item) for item in outcomes.items()])
    verdicts = [outcome.verdict for outcome in outcomes["karush"]]
    fast = folder.name != "maros_meszaros" or bool((means[0] <= means).all())
    return fast and "wrong" not in verdicts and verdicts.count("gave up") <= MISSES_ALLOWED[folder.name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=list(MISSES_ALLOWED), default=list(MISSES_ALLOWED))
    parser.add_argument("--files", nargs="+", default=["*"], help="names or globs, without the extension")
    parser.add_argument("--alone", action="store_true", help="leave PIQP out")
    args = parser.parse_args()
    if not (data := os.environ.get("KARUSH_DATA")):
        parser.error("set KARUSH_DATA to the folder of public problem sets")
    karush.set_num_threads(1)
    results = [meets_targets(Path(data) / name, args.files, args.alone) for name in args.sets]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
