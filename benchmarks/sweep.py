"""Every feature through every interface, on inputs unlike the tuned ones, each beside its best peer.

    python benchmarks/sweep.py ['qp/*' 'cones/batch_7*' ...] [--only torch] [--reuse] [--verbose]

The cells are in `cells/`. Results are added to `--out`. The exit status is 1 if a cell is wrong or slower
than its peer, or if the geometric mean over the layers is under 10.
"""

import argparse
import importlib
import json
import math
import multiprocessing
import os
import pkgutil
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cells
from cells import Cell, NotApplicable, Setup, Trial
from scores import Result, Timing, describe, meets_targets
from timing import median_seconds

BUDGET = 0.25
"""Seconds of repeated calls. One that is slower than this is timed once, after its warm-up."""


# --- Measuring ---


def time_trial(trial: Trial) -> Timing:
    began = time.perf_counter()
    result = trial.run()
    calls = 1 if time.perf_counter() - began > BUDGET else 3
    error = float(trial.error(result))
    seconds = (
        trial.own_seconds(result) if trial.own_seconds else median_seconds(trial.run, BUDGET, calls=calls)
    )
    return Timing(seconds=seconds / trial.share, error=error, note="")


def failed(note: str) -> Timing:
    return Timing(seconds=math.inf, error=math.inf, note=note)


def report_trial(setup: Setup, case: Any, parent: Connection) -> None:
    warnings.simplefilter("ignore")
    try:
        parent.send(time_trial(setup(case)))
    except NotApplicable:
        parent.send(None)
    except Exception as error:
        parent.send(failed(f"{type(error).__name__}: {error}"[:200]))


def time_apart(setup: Setup, case: Any, limit: float) -> Timing | None:
    """Times a contender in a child, so that its threads, settings and crashes stay its own."""
    fork = multiprocessing.get_context("fork")
    reader, writer = fork.Pipe(duplex=False)
    child = fork.Process(target=report_trial, args=(setup, case, writer))
    child.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(limit) else failed(f"no answer in {limit:g} s")
    except EOFError:
        return failed("crashed")
    finally:
        child.kill()
        child.join()


def measure(cell: Cell, interfaces: list[str], known_peers: dict[str, Timing] | None) -> Result:
    case = cell.case()

    def time_all(setups: Mapping[str, Setup]) -> dict[str, Timing]:
        return {name: t for name, setup in setups.items() if (t := time_apart(setup, case, cell.limit))}

    ours = time_all({name: setup for name, setup in cell.ours.items() if matches(name, interfaces)})
    return Result(
        kind=cell.kind, accuracy=cell.accuracy, ours=ours, peers=known_peers or time_all(cell.peers)
    )


# --- The command ---


def matches(name: str, globs: list[str]) -> bool:
    return any(fnmatch(name, glob) for glob in globs)


def chosen_cells(globs: list[str]) -> Iterator[tuple[str, Cell]]:
    """Names a cell `area/case:kind`, and imports only the areas that are asked for."""
    for _, area, _ in pkgutil.iter_modules(cells.__path__):
        if matches(area, [glob.partition("/")[0] for glob in globs]):
            for cell in importlib.import_module(f"cells.{area}").CELLS:
                if matches(name := f"{area}/{cell.name}:{cell.kind}", globs):
                    yield name, cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cells", nargs="*", default=["*"], help="globs over area/case:kind")
    parser.add_argument("--only", nargs="+", default=["*"], help="interfaces")
    parser.add_argument(
        "--reuse", action="store_true", help="take the peers' times from --out, where it has them"
    )
    parser.add_argument("--verbose", action="store_true", help="show every contender")
    parser.add_argument("--out", type=Path, default=Path("out/sweep.json"))
    args = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = "cpu"
    for framework in ("torch", "jax"):  # once, and not in every child
        importlib.import_module(framework)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    saved: dict[str, Result] = json.loads(args.out.read_text()) if args.out.exists() else {}
    results = {}
    print(f"{'milliseconds':<44}{'best peer':>23}")
    for name, cell in chosen_cells(args.cells):
        known_peers = saved[name]["peers"] if args.reuse and name in saved else None
        saved[name] = results[name] = measure(cell, args.only, known_peers)
        args.out.write_text(json.dumps(saved))
        print(describe(name, results[name], args.verbose), flush=True)
    if not results:
        parser.error("no cell has such a name")
    sys.exit(0 if meets_targets(results) else 1)


if __name__ == "__main__":
    main()
