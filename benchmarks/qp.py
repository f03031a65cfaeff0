"""Karush's QP layer beside the fastest layers and solvers, with its targets.

    python benchmarks/qp.py [workload ...] [--only 'karush*' 'daqp*'] [--seed N]

Each cell runs in its own process. The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np

from cells import NotApplicable
from contenders import CONTENDERS, THREADS
from reference import gradient_error, reference
from timing import median_seconds
from workloads import WORKLOADS, Array

TARGETS = {
    "safety_filter": 10,
    "dense_10": 5,
    "dense_50": 8,
    "dense_100": 6,
    "dense_500": 2,
    "family_100": 50,
    "polytope": 20,
    "portfolio": 50,
    "mpc": 50,
    "sudoku4": 15,
    "lp_flow": 4,
}
"""Forward and backward through PyTorch, as a multiple of the fastest peer's speed."""
FORWARD_TARGET = 1.5
JAX_RATIO, JAX_MARGIN = 1.25, 0.1
"""JAX may take this multiple of PyTorch's time, or this many more milliseconds."""
ACCURACY = 1e-6
ONLY_ON = {
    "moreau-qdldl": ("mpc", "lp_flow"),
    "moreau-direct": ("lp_flow",),
    "moreau-jax-active": set(WORKLOADS) - {"mpc"},
    "piqp-[sm]*": ("portfolio", "mpc", "sudoku4", "lp_flow"),
    "piqp-dense": (),
    "moreau-active": (),
    "qp*": (),
}
"""The workloads on which a peer is worth its long runs. Some win only in `sweep.py`."""


@dataclass(frozen=True)
class Cell:
    """Milliseconds per batch, and errors. A forward-only solver has NaN for its backward pass."""

    forward: float
    x_error: float
    both: float = np.nan
    gradient_error: float = np.nan


def run_cell(name: str, workload: str, seed: int, answers: dict[str, Array]) -> Cell | None:
    warnings.simplefilter("ignore")
    w = WORKLOADS[workload](seed)
    try:
        layer = CONTENDERS[name](w)
    except NotApplicable:
        return None
    x_error = float(np.abs(np.asarray(layer.forward()) - answers["x"]).max())
    forward = 1e3 * median_seconds(layer.forward)
    if layer.backward is None:
        return Cell(forward, x_error)
    error = gradient_error(w, layer.gradients(layer.backward()), answers)
    return Cell(forward, x_error, 1e3 * median_seconds(layer.backward), error)


def run_workload(workload: str, names: list[str], seed: int) -> dict[str, Cell]:
    answers, cells = reference(WORKLOADS[workload](seed)), {}
    print(f"\n{workload:<20}{'forward ms':>12}{'both ms':>12}{'x error':>12}{'grad error':>12}")
    for name in names:
        if any(fnmatch(name, glob) and workload not in worth for glob, worth in ONLY_ON.items()):
            continue
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
            cell = process.submit(run_cell, name, workload, seed, answers).result()
        if cell:
            cells[name] = cell
            row = f"{cell.forward:>12.3f}{cell.both:>12.3f}{cell.x_error:>12.0e}{cell.gradient_error:>12.0e}"
            print(f"{name:<20}{row.replace('nan', '  -')}", flush=True)
    return cells


def meets_targets(workload: str, cells: dict[str, Cell]) -> bool:
    """Prints the speed-ups over the fastest peers that ran."""
    ours, peers = cells["karush-torch"], {k: v for k, v in cells.items() if not k.startswith("karush")}
    met = max(ours.x_error, ours.gradient_error) <= ACCURACY
    for field, target in (("forward", FORWARD_TARGET), ("both", TARGETS[workload])):
        times = {name: getattr(cell, field) for name, cell in peers.items() if getattr(cell, field) > 0}
        if times:
            fastest = min(times, key=times.__getitem__)
            gain = times[fastest] / getattr(ours, field)
            print(
                f"  {field}: {gain:.1f}x {fastest} (target {target}x){'' if gain >= target else '  MISSED'}"
            )
            met &= gain >= target
    if jax := cells.get("karush-jax"):
        close = jax.both <= max(JAX_RATIO * ours.both, ours.both + JAX_MARGIN)
        print(f"  JAX: {jax.both / ours.both:.2f} of PyTorch's time{'' if close else '  MISSED'}")
        met &= close and max(jax.x_error, jax.gradient_error) <= ACCURACY
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=" ".join(WORKLOADS))
    parser.add_argument("--only", nargs="+", default=["*"], help="names or globs: " + " ".join(CONTENDERS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload: {', '.join(unknown)}")
    names = [n for n in CONTENDERS if n == "karush-torch" or any(fnmatch(n, glob) for glob in args.only)]
    os.environ.update(
        {f"{library}_NUM_THREADS": str(THREADS) for library in ("OMP", "MKL", "OPENBLAS", "RAYON")}
    )
    os.environ["JAX_PLATFORMS"] = "cpu"
    multiprocessing.set_forkserver_preload(["scipy.linalg", "scipy.sparse", "torch", "jax"])
    results = [meets_targets(w, run_workload(w, names, args.seed)) for w in args.workloads]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
