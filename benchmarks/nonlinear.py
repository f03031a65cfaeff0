"""`family.solve` beside IPOPT and Fatrop, on one thread.

    python benchmarks/nonlinear.py speed [workload ...] [--seed N] [--count N]
    python benchmarks/nonlinear.py classic
    python benchmarks/nonlinear.py pglib

speed    Time per instance from the family's start: in a batch, one call at a time, and from the solution of
         an instance 5% of the way to another. The peers' times are medians, and Karush's are means.
classic  How often each solver reaches the known answer of a classic small problem.
pglib    Every PGLib case against its published objectives, and the time to trace and prepare it.

The power flow cases are read from the folder that KARUSH_DATA names.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import csv
import statistics
import time
import timeit
from collections import defaultdict

import numpy as np

import karush
from classic import PROBLEMS
from nonlinear_peers import Result, fatrop, ipopt
from nonlinear_workloads import CASES, WORKLOADS, instances, violation

TURN = 5
HEADINGS = ["AC", "published", "DC", "published", "prepare ms", "solve ms"]


def speed(name: str, seed: int, count: int, compiled: bool) -> None:
    workload = WORKLOADS[name](seed)
    family, batch = workload.traced(), workload.sample(np.random.default_rng(seed + 1), count)
    each, solution = instances(batch), family.solve(batch, on_failure="nan")
    nearby = {key: 0.95 * values + 0.05 * np.roll(values, 1, axis=0) for key, values in batch.items()}
    warm = family.solve(nearby, warm=solution, on_failure="nan")
    calls = {
        "batch": lambda: family.solve(batch, on_failure="nan"),
        "one by one": lambda: [family.solve(instance, on_failure="nan") for instance in each],
        "warm": lambda: family.solve(batch, warm=warm, tol=1e-6, on_failure="nan"),
    }
    peers = {"IPOPT": ipopt(workload)} | ({"Fatrop": fatrop(workload, compiled)} if "mpc" in name else {})
    # The solvers take turns, so that a change in the machine's speed affects them alike.
    times: dict[str, list[float]] = defaultdict(list)
    results: dict[str, list[Result]] = defaultdict(list)
    for first in range(0, count, TURN):
        for how, call in calls.items():
            times[how].append(timeit.timeit(call, number=1) / count)
        for label, peer in peers.items():
            results[label] += map(peer, each[first : first + TURN])
    ours = {how: statistics.median(seconds) for how, seconds in times.items()}
    worst = max(violation(workload, y, instance) for y, instance in zip(solution.x, each, strict=True))
    text = ", ".join(f"{how} {1e6 * seconds:.0f} us" for how, seconds in ours.items())
    print(f"{name}: {text}; {solution.iterations.mean():.1f} iterations, worst violation {worst:.0e}")
    for label, theirs in results.items():
        _compare(label, theirs, solution, ours)


def _compare(
    name: str, results: list[Result], solution: karush.FamilySolution, ours: dict[str, float]
) -> None:
    values, _, ok, seconds = map(np.array, zip(*results, strict=True))
    both, median = ok & solution.ok, np.median(seconds)
    excess = (solution.value[both].mean() - values[both].mean()) / abs(values[both].mean())
    gains = " / ".join(f"{median / own:.1f}x" for own in ours.values())
    print(
        f"  {name:<7}{1e6 * median:>7.0f} us  {gains:<27} solved {solution.ok.sum()} to its {ok.sum()}, "
        f"mean objective {excess:+.3%}",
        flush=True,
    )


def classic() -> None:
    missed: dict[str, list[str]] = {"Karush": [], "IPOPT": []}
    for name, problem in PROBLEMS.items():
        ours, theirs = problem.workload().traced().solve({}, on_failure="nan"), ipopt(problem.workload())({})
        outcomes = {
            "Karush": (ours.ok, ours.status == karush.Status.INFEASIBLE, float(ours.value)),
            "IPOPT": (theirs.ok, theirs.status == "Infeasible_Problem_Detected", theirs.value),
        }
        for solver, (ok, infeasible, value) in outcomes.items():
            if not (infeasible if problem.optimum is None else ok and problem.is_reached(value)):
                missed[solver].append(f"{name} ({f'stopped at {value:.6g}' if ok else 'failed'})")
    for solver, names in missed.items():
        print(f"{solver}: {len(PROBLEMS) - len(names)} of {len(PROBLEMS)}. Missed: {', '.join(names)}")


def pglib() -> None:
    print(f"{'case':<20}" + "".join(f"{name:>13}" for name in HEADINGS))
    for row in csv.DictReader((CASES / "reference.csv").read_text().splitlines()):
        began, path = time.perf_counter(), CASES / f"{row['name']}.m"
        family = karush.families.acopf(path)
        family.prepare()
        prepared, data = time.perf_counter(), {"load": np.ones(family.parameters["load"])}
        ac, solved = family.solve(data, on_failure="nan"), time.perf_counter()
        dc = karush.families.dcopf(path).solve(data, on_failure="nan")
        found = [f"{s.value:.4e}" if s.ok else karush.Status(int(s.status)).name.lower() for s in (ac, dc)]
        times = [f"{1e3 * seconds:.1f}" for seconds in (prepared - began, solved - prepared)]
        cells = [found[0], row["ac_published"], found[1], row["dc_published"], *times]
        print(f"{row['name'].removeprefix('pglib_opf_'):<20}" + "".join(f"{cell:>13}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "classic", "pglib"])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=" ".join(WORKLOADS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40, help="instances of each workload")
    parser.add_argument("--compiled", action="store_true", help="compile Fatrop's functions to machine code")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()!r}")
    needs_cases = args.measure == "pglib" or (args.measure == "speed" and "acopf" in "".join(args.workloads))
    if needs_cases and not CASES.is_dir():
        parser.error("KARUSH_DATA must name a folder that holds pglib_opf")
    if args.measure == "speed":
        for name in args.workloads:
            speed(name, args.seed, args.count, args.compiled)
    else:
        {"classic": classic, "pglib": pglib}[args.measure]()


if __name__ == "__main__":
    main()
