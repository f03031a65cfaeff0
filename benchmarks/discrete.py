"""MaxCut and MAXSAT on public instances, and on one very large graph.

    python benchmarks/discrete.py gset [NAME ...]   # bounds in 2 s; cuts beside dwave-samplers' annealer
    python benchmarks/discrete.py maxsat            # proven optima in 2 s
    python benchmarks/discrete.py large             # a million vertices and five million edges in 60 s

The first two read the folders `gset` and `maxsat` in the one that KARUSH_DATA names.
"""

import argparse
import csv
import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from scipy import sparse

import karush


def references(folder: str) -> tuple[Path, list[dict[str, str]]]:
    if not os.environ.get("KARUSH_DATA"):
        raise SystemExit("set KARUSH_DATA to the folder of public problem sets")
    path = Path(os.environ["KARUSH_DATA"]) / folder
    with (path / "reference.csv").open() as table:
        return path, list(csv.DictReader(table))


def dwave_cut(path: Path, seconds: float, seed: int) -> float:
    """One anneal that fills the time. Loading the graph and measuring the pace are not counted."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    edges = np.loadtxt(path, skiprows=1)
    ends, weights = edges[:, :2].astype(int) - 1, edges[:, 2]
    model = dimod.BQM.from_numpy_vectors(np.zeros(ends.max() + 1), (*ends.T, weights), 0, "SPIN")

    def anneal(sweeps: int) -> tuple[float, float]:
        result = SimulatedAnnealingSampler().sample(model, num_reads=1, num_sweeps=sweeps, seed=seed)
        return (weights.sum() - result.first.energy) / 2, 1e-9 * result.info["timing"]["sampling_ns"] / sweeps

    return anneal(int(seconds / anneal(10**7 // model.num_variables)[1]))[0]


def gset(names: list[str], seconds: float, seed: int) -> None:
    folder, rows = references("gset")
    threads, shares = karush.get_num_threads(), []
    print("graph  vertices  bound's excess  seconds       cut  of best   annealer  of best")
    with ProcessPoolExecutor(threads, multiprocessing.get_context("spawn")) as pool:
        for row in (row for row in rows if not names or row["name"] in names):
            path, best = folder / f"{row['name']}.txt.gz", int(row["best_known_cut"])
            began = time.perf_counter()
            excess = (
                karush.maxcut(path, time_limit=2, sweeps=0, seed=seed).bound / float(row["sdp_lower"]) - 1
            )
            bounding = time.perf_counter() - began
            ours = karush.maxcut(path, time_limit=seconds, seed=seed).value
            seeds = range(seed * threads, (seed + 1) * threads)
            theirs = max(pool.map(dwave_cut, [path] * threads, [seconds] * threads, seeds))
            shares.append((ours / best, theirs / best))
            print(
                f"{row['name']:5} {row['vertices']:>9} {excess:15.1e} {bounding:8.2f}"
                f" {ours:9.0f} {ours / best:8.2%} {theirs:10.0f} {theirs / best:8.2%}",
                flush=True,
            )
    print("mean of best known: Karush {:.3%}, annealer {:.3%}".format(*np.mean(shares, axis=0)))


def maxsat(seconds: float, seed: int) -> None:
    folder, rows = references("maxsat")
    reached = []
    print(f"{'file':46} optimum    value      bound")
    for row in rows:
        answer = karush.maxsat(folder / row["file"], time_limit=seconds, seed=seed)
        reached.append(answer.bound <= answer.value == int(row["optimal_cost"]))
        print(
            f"{row['file']:46} {row['optimal_cost']:>7} {answer.value:8.0f} {answer.bound:10.1f}", flush=True
        )
    print(f"{statistics.mean(reached):.0%} of {len(rows)} reach their optimum with a valid bound")


def large(seconds: float, seed: int, vertices: int = 10**6, edges: int = 5 * 10**6) -> None:
    ends = np.sort(np.random.default_rng(seed).integers(vertices, size=(2, edges), dtype=np.int32), axis=0)
    graph = sparse.coo_array((np.ones(edges), (ends[0], ends[1])), (vertices, vertices))
    began = time.perf_counter()
    answer = karush.maxcut(graph, time_limit=seconds, seed=seed)
    elapsed, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"cut {answer.value:,.0f}, relaxation {answer.relaxation.value:,.0f}, bound {answer.bound:,.0f}")
    print(f"{elapsed:.1f} s, {peak:.2f} GiB at the peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("set", choices=["gset", "maxsat", "large"])
    parser.add_argument("names", nargs="*", help="only these graphs")
    parser.add_argument("--seconds", type=float, help="the time limit (default: 10, 2 or 60)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.set == "gset":
        gset(options.names, options.seconds or 10, options.seed)
    elif options.set == "maxsat":
        maxsat(options.seconds or 2, options.seed)
    else:
        large(options.seconds or 60, options.seed)


if __name__ == "__main__":
    main()
