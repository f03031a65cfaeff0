"""No status and no answer is wrong on planted problems. KARUSH_PLANTED=100000 makes the long run."""

import os
from collections import Counter

import numpy as np
import scipy.linalg
import scipy.sparse
from planted import disguise, plant

import karush
from karush import Status

COUNT = int(os.environ.get("KARUSH_PLANTED", "3000"))


def through_any_route(rng, inputs):
    """One problem alone, with sparse matrices, or repeated with shared or with batched matrices."""
    route = rng.integers(4)
    if route == 1:
        inputs = inputs | {name: scipy.sparse.csc_array(inputs[name]) for name in "QGA"}
    for name in ("", "", "q", "qQGA")[route]:
        inputs = inputs | {name: np.repeat(inputs[name][None], 8, axis=0)}
    return karush.solve_qp(**inputs, on_failure="nan")


def fault(seed):
    """What is wrong with the outcome for this seed, if anything."""
    rng = np.random.default_rng(seed)
    problem = plant(rng)
    inputs, unit, factor = disguise(rng, problem.inputs)
    sol = through_any_route(rng, inputs)
    status, n = Status(sol.status.flat[0]), len(unit)
    if status == Status.NOT_CONVERGED:
        return "gave up"
    if status != problem.status:
        return f"{problem.status.name} called {status.name}"
    if status != Status.SOLVED:
        return None

    x = sol.x.reshape(-1, n)[0] * unit
    scale = 1 + np.abs(problem.inputs["q"]) @ np.abs(problem.x)
    if problem.violation(x) > 1e-7 * max(1, np.abs(x).max()):
        return "infeasible answer"
    if (
        max(abs(value - problem.value(problem.x)) for value in (problem.value(x), sol.value.flat[0] / factor))
        > 1e-7 * scale
    ):
        return "wrong objective"
    # Rounding the planted data alone moves the solution by about eps times the condition number.
    tolerance = 1e-7 + 1e-12 * problem.condition
    if problem.regular and np.abs(x - problem.x).max() > tolerance:
        return "wrong solution"

    weights = rng.normal(size=n)
    try:
        gradient = sol.vjp(weights * unit, wrt="q")["q"].reshape(-1, n)[0] * factor * unit
    except ArithmeticError:
        return "gave up"
    if not np.isfinite(gradient).all():
        return "gradient not finite"
    if problem.regular and np.isfinite(tolerance):
        free = scipy.linalg.null_space(problem.active) if len(problem.active) else np.eye(n)
        exact = -free @ np.linalg.solve(free.T @ problem.inputs["Q"] @ free, free.T @ weights)
        if np.abs(gradient - exact).max() > tolerance * (1 + np.abs(exact).max()):
            return "wrong gradient"
    return None


def test_planted_problems_get_the_right_answer_or_an_honest_failure():
    faults = {seed: found for seed in range(COUNT) if (found := fault(seed))}
    print(f"{COUNT} planted problems: {dict(Counter(faults.values()))}")
    assert {seed: found for seed, found in faults.items() if found != "gave up"} == {}
    assert len(faults) <= COUNT // 500
