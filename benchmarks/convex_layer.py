"""The CVXPY layer beside cvxpylayers, and beside Karush's own QP layer, with its targets.

    python benchmarks/convex_layer.py [workload ...] [--peers 'moreau*'] [--seed N]

Times are for the forward and the backward pass through PyTorch, in float64. Building a layer is not timed,
and no call starts from its own answer. The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from typing import Any, NamedTuple, TypeVar

import cvxpy as cp
import numpy as np
import torch

import karush.torch
from contenders import THREADS, karush_torch, nudged, tensors, torch_layer, varying
from convex_workloads import CONIC, PEERS, Reference, in_cvxpy, reference, through_torch
from timing import median_seconds
from workloads import WORKLOADS

T = TypeVar("T")

TARGETS = {"socp_robust": 5, "entropy": 5, "lasso": 8, "sdp_small": 3}
"""As a multiple of the speed of cvxpylayers on its fastest back end."""
X_ERROR, GRADIENT_ERROR = 1e-4, 1e-3
QP_RATIO = 2
"""A QP written in CVXPY may take this multiple of `QPLayer`'s time."""
LARGE_ORDER, LARGE_BYTES = 1000, 2e9


class Cell(NamedTuple):
    milliseconds: float
    x_error: float
    gradient_error: float


def run_cell(name: str, workload: str, seed: int, answers: Reference) -> Cell:
    warnings.simplefilter("ignore")
    both = through_torch(CONIC[workload](seed), answers.weights, name)
    x, gradients = both()
    return Cell(1e3 * median_seconds(both), answers.x_error(x), answers.gradient_error(gradients))


def answers_of(workload: str, seed: int) -> Reference:
    return reference(CONIC[workload](seed))


def beats_cvxpylayers(workload: str, peers: list[str], seed: int) -> bool:
    answers, cells = isolated(answers_of, workload, seed), {}
    print(f"\n{workload:<20}{'ms':>12}{'x error':>12}{'grad error':>12}")
    for name in ["karush", *peers]:
        cells[name] = cell = isolated(run_cell, name, workload, seed, answers)
        print(
            f"{name:<20}{cell.milliseconds:>12.2f}{cell.x_error:>12.0e}{cell.gradient_error:>12.0e}",
            flush=True,
        )
    ours = cells.pop("karush")
    met = ours.x_error <= X_ERROR and ours.gradient_error <= GRADIENT_ERROR
    if cells:
        fastest = min(cells, key=cells.__getitem__)
        gain = cells[fastest].milliseconds / ours.milliseconds
        met &= gain >= TARGETS[workload]
        print(f"  {gain:.1f}x {fastest} (target {TARGETS[workload]}x){'' if met else '  MISSED'}")
    return met


def near_qp_layer(workload: str, seed: int) -> bool:
    w = WORKLOADS[workload](seed)
    names, data, named = list(varying(w)), tensors(w), nudged(w)
    layer = karush.torch.ConvexLayer(*in_cvxpy(w, names))
    ours = torch_layer(w, data, [data[k] for k in names], lambda *v: layer(*named(v).values())[0])
    plain = karush_torch(w)
    assert ours.backward and plain.backward
    pairs = zip([ours.forward(), *ours.backward()], [plain.forward(), *plain.backward()], strict=True)
    error = max(float((a - b).norm() / b.norm().clamp(min=1)) for a, b in pairs)
    turns = [[1e3 * median_seconds(call, 0.1) for call in (ours.backward, plain.backward)] for _ in range(3)]
    slow, fast = map(statistics.median, zip(*turns, strict=True))
    met = slow <= QP_RATIO * fast and error <= X_ERROR
    row = f"{slow:.3g} ms, {slow / fast:.2f} of QPLayer's {fast:.3g} (target {QP_RATIO})"
    print(f"{workload:<16}{row}; differs by {error:.0e}{'' if met else '  MISSED'}", flush=True)
    return met


def fits_in_memory(seed: int) -> bool:
    """Nonnegative ridge regression, with its square matrix as a parameter."""
    began, n = time.perf_counter(), LARGE_ORDER
    x, A, b = cp.Variable(n), cp.Parameter((n, n)), cp.Parameter(n)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + cp.sum_squares(x)), [x >= 0])
    layer, built = karush.torch.ConvexLayer(problem, [A, b], [x]), time.perf_counter()
    rng = np.random.default_rng(seed)
    values = [torch.tensor(rng.normal(size=p.shape) / n**0.5, requires_grad=True) for p in (A, b)]
    layer(*values)[0].sum().backward()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"\nA {n} x {n} parameter: built in {built - began:.1f} s, both passes in"
        f" {time.perf_counter() - built:.1f} s, peak memory {peak / 1e9:.2f} GB"
        f" (target {LARGE_BYTES / 1e9:g}){'' if peak < LARGE_BYTES else '  MISSED'}"
    )
    return peak < LARGE_BYTES


def isolated(function: Callable[..., T], *arguments: Any) -> T:
    """Runs it in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    known = [*CONIC, *WORKLOADS, "large"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=known, help=" ".join(known))
    parser.add_argument("--peers", nargs="*", default=["*"], help="names or globs: " + " ".join(PEERS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(known):
        parser.error(f"unknown workload: {', '.join(unknown)}")
    peers = [name for name in PEERS if any(fnmatch(name, glob) for glob in args.peers)]
    os.environ.update({f"{name}_NUM_THREADS": str(THREADS) for name in ("OMP", "MKL", "OPENBLAS", "RAYON")})
    multiprocessing.set_forkserver_preload(["cvxpy", "torch", "karush.torch"])
    results = [beats_cvxpylayers(name, peers, args.seed) for name in args.workloads if name in CONIC]
    results += [isolated(near_qp_layer, name, args.seed) for name in args.workloads if name in WORKLOADS]
    results += [isolated(fits_in_memory, args.seed)] if "large" in args.workloads else []
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
