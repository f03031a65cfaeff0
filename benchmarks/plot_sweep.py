"""Draws the results of `sweep.py`, and prints them as the tables of docs/benchmarks.md.

python benchmarks/plot_sweep.py [out/sweep.json] [out/sweep.png]
"""

import argparse
import json
import statistics
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from scores import Result, best_peer, gains

ROWS = {
    ("qp", "layer"): "QP layers",
    ("cones", "layer"): "Cone and CVXPY layers",
    ("families", "layer"): "Nonlinear layers",
    ("implicit", "layer"): "Roots and fixed points",
    ("discrete", "layer"): "SATNet layers",
    ("qp", "solve"): "QP solves",
    ("cones", "solve"): "Cone solves",
    ("families", "solve"): "Nonlinear solves and tracing",
    ("learned", "solve"): "Learned solvers",
    ("discrete", "solve"): "MaxCut and MAXSAT",
    ("files", "solve"): "Files and start-up",
}
INTERFACES = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "jax": "JAX",
    "cvxpy": "CVXPY",
    "rust": "Rust",
    "cli": "Command line",
}

Row = list[tuple[str, float]]
"""The interface and the gain of each timing."""


def rows_of(results: Mapping[str, Result]) -> dict[str, Row]:
    rows: dict[str, Row] = {label: [] for label in ROWS.values()}
    for name, result in results.items():
        if "cold" not in result["peers"]:  # that one is Karush's own solver
            rows[ROWS[name.partition("/")[0], result["kind"]]] += gains(result).items()
    return {label: row for label, row in rows.items() if row}


def mean(row: Row) -> float:
    return statistics.geometric_mean(gain for _, gain in row)


def draw(rows: Mapping[str, Row]) -> Figure:
    figure = Figure(figsize=(9, 1.3 + 0.36 * len(rows)), layout="constrained")
    axes, rng = figure.subplots(), np.random.default_rng(0)
    for interface, name in INTERFACES.items():
        points = [(gain, k) for k, row in enumerate(rows.values()) for by, gain in row if by == interface]
        x, y = np.reshape(points, (-1, 2)).T
        axes.plot(x, y + rng.uniform(-0.25, 0.25, len(y)), "o", markersize=3.5, alpha=0.6, label=name)
    means = [mean(row) for row in rows.values()]
    axes.plot(means, range(len(rows)), "k|", markersize=18, markeredgewidth=2, label="Geometric mean")
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set(xscale="log", xlabel="Times faster than the best peer", ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), [f"{label}: {m:.3g}x" for label, m in zip(rows, means, strict=True)])
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.grid(axis="x", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=7, frameon=False, handletextpad=0.1, columnspacing=1)
    return figure


def print_tables(results: Mapping[str, Result], rows: Mapping[str, Row]) -> None:
    print("| | Timings | Geometric mean | Least | Most |\n| --- | ---: | ---: | ---: | ---: |")
    for label, row in rows.items():
        least, *_, most = sorted(2 * [gain for _, gain in row])
        print(f"| {label} | {len(row)} | {mean(row):.3g} | {least:.3g} | {most:,.0f} |")
    print("\n| Cell | Best peer | Its ms | Karush's ms |\n| --- | --- | ---: | --- |")
    for name, result in results.items():
        slower = [interface for interface, gain in gains(result).items() if gain < 1]
        if slower and (peer := best_peer(result)):
            ours = ", ".join(f"{1e3 * result['ours'][k]['seconds']:.3g} ({INTERFACES[k]})" for k in slower)
            print(f"| `{name}` | {peer} | {1e3 * result['peers'][peer]['seconds']:.3g} | {ours} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", nargs="?", type=Path, default=Path("out/sweep.json"))
    parser.add_argument("picture", nargs="?", type=Path, default=Path("out/sweep.png"))
    args = parser.parse_args()
    results = json.loads(args.results.read_text())
    rows = rows_of(results)
    draw(rows).savefig(args.picture, dpi=110)
    print_tables(results, rows)


if __name__ == "__main__":
    main()
