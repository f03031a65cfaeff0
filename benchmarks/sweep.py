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
import statistics
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypedDict

import cells
from cells import Cell, NotApplicable, Setup, Trial
from timing import median_seconds

LAYER_TARGET = 10
BUDGET = 0.25
"""Seconds of repeated calls. One that is slower than this is timed once, after its warm-up."""


class Timing(TypedDict):
    seconds: float
    error: float
    note: str


class Result(TypedDict):
    kind: str
    accuracy: float
    ours: dict[str, Timing]
    peers: dict[str, Timing]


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


# --- Judging ---


def best_peer(result: Result) -> str | None:
    """The fastest peer that is right or, if none is, the fastest that finished."""
    finished = {name: t for name, t in result["peers"].items() if math.isfinite(t["seconds"])}
    right = {name: t for name, t in finished.items() if t["error"] <= result["accuracy"]}
    return min(right or finished, key=lambda name: finished[name]["seconds"], default=None)


def gains(result: Result) -> dict[str, float]:
    """How many times faster than the best peer each interface that gave the right answer is."""
    if (peer := best_peer(result)) is None:
        return {}
    seconds = result["peers"][peer]["seconds"]
    return {name: seconds / t["seconds"] for name, t in result["ours"].items() if name not in wrong(result)}


def wrong(result: Result) -> list[str]:
    return [name for name, t in result["ours"].items() if not t["error"] <= result["accuracy"]]


def describe(name: str, result: Result, verbose: bool) -> str:
    peer, gain = best_peer(result), gains(result)
    line = f"{name:<36}"
    if peer is None:
        line += f"{'no peer finished':>34}"
    else:
        inexact = "" if result["peers"][peer]["error"] <= result["accuracy"] else " (off)"
        line += f"{peer + inexact:>23}{1e3 * result['peers'][peer]['seconds']:>11.4g}"
    for interface, timing in result["ours"].items():
        line += f" | {interface} {1e3 * timing['seconds']:.3g}"
        if interface in gain:
            line += f" {gain[interface]:.2f}x SLOWER" if gain[interface] < 1 else f" {gain[interface]:.1f}x"
        elif interface in wrong(result):
            line += f" WRONG {timing['note'] or format(timing['error'], '.0e')}"
    for who, t in (result["ours"] | result["peers"]).items() if verbose else ():
        line += f"\n    {who:<24}{1e3 * t['seconds']:>11.4g} ms  error {t['error']:.0e}  {t['note']}"
    return line


def meets_targets(results: Mapping[str, Result]) -> bool:
    """Prints the geometric means by area and kind, and the cells that lose."""
    groups: dict[str, list[float]] = {}
    for name, result in results.items():
        for group in (f"{name.partition('/')[0]} {result['kind']}s", f"all {result['kind']}s"):
            groups.setdefault(group, []).extend(gains(result).values())
    for group, values in sorted(groups.items()):
        if values:
            mean = statistics.geometric_mean(values)
            print(f"{group:<20}{len(values):>4} timings: mean {mean:.1f}x, worst {min(values):.2f}x")
    slower = [f"{name} ({k})" for name, r in results.items() for k, gain in gains(r).items() if gain < 1]
    mistaken = [f"{name} ({k})" for name, r in results.items() for k in wrong(r)]
    print(f"Slower: {', '.join(slower) or 'none'}\nWrong: {', '.join(mistaken) or 'none'}")
    layers = groups.get("all layers")
    return not (slower or mistaken or (layers and statistics.geometric_mean(layers) < LAYER_TARGET))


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
    print(f"{'milliseconds':<36}{'best peer':>23}")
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
