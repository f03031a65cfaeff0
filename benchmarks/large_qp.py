"""Solving and differentiating one large sparse QP, with the peak memory of the whole process.

    python benchmarks/large_qp.py [control | obstacle ...] [--variables N]

Each problem runs in its own process. The exit status is 1 if a target is missed.
"""

import argparse
import math
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import scipy.sparse as sp

import karush

MOST_BYTES = 1e9
"""For 100,000 variables."""
ACCURACY = 1e-6


def control(rng: np.random.Generator, variables: int) -> dict[str, Any]:
    """Tracking over a long horizon, with 8 states and 2 limited inputs at each step."""
    steps, dynamics = variables // 10, 0.95 * np.linalg.qr(rng.normal(size=(8, 8)))[0]
    now, before = np.hstack([np.eye(8), rng.normal(size=(8, 2))]), np.hstack([dynamics, np.zeros((8, 2))])
    A = sp.kron(sp.eye_array(steps), now, "csc") - sp.kron(sp.eye_array(steps, k=-1), before, "csc")
    limit, q = np.tile([np.inf] * 8 + [0.2] * 2, steps), rng.normal(size=10 * steps)
    return {"Q": sp.eye_array(len(q)), "q": q, "A": A, "b": np.zeros(8 * steps), "lb": -limit, "ub": limit}


def obstacle(rng: np.random.Generator, variables: int) -> dict[str, Any]:
    """A loaded membrane on a square grid, resting on a rough floor."""
    side = math.isqrt(variables - 1) + 1
    line = 2 * sp.eye_array(side) - sp.eye_array(side, k=1) - sp.eye_array(side, k=-1)
    return {"Q": sp.kronsum(line, line), "q": rng.uniform(0, 0.1, side**2), "lb": -rng.uniform(1, 2, side**2)}


PROBLEMS = {"control": control, "obstacle": obstacle}


def meets_targets(name: str, variables: int) -> bool:
    rng = np.random.default_rng(0)
    inputs = PROBLEMS[name](rng, variables)
    weights, change = rng.normal(size=(2, len(inputs["q"])))
    start = time.perf_counter()
    sol = karush.solve_qp(**inputs)
    solved = time.perf_counter()
    gradients = sol.vjp(weights)
    seconds = (solved - start, time.perf_counter() - solved)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    # The solution is piecewise linear in q, so a difference within one piece is exact.
    moved = karush.solve_qp(**inputs | {"q": inputs["q"] + 1e-7 * change}, warm=sol)
    error = abs(weights @ (moved.x - sol.x) / 1e-7 / (gradients["q"] @ change) - 1)
    print(
        f"{name}: {len(weights)} variables, {sol.iterations} steps, forward {seconds[0]:.2f} s,",
        f"backward {seconds[1]:.2f} s, peak {peak / 1e6:.0f} MB, gradient error {error:.0e}",
    )
    return bool(peak < MOST_BYTES * max(1, variables / 1e5) and error <= ACCURACY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=" ".join(PROBLEMS))
    parser.add_argument("--variables", type=int, default=100_000)
    args = parser.parse_args()
    if unknown := set(args.problems) - set(PROBLEMS):
        parser.error(f"unknown problem: {', '.join(unknown)}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as process:
        results = [process.submit(meets_targets, name, args.variables).result() for name in args.problems]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
