"""No status and no answer is wrong on planted problems. KARUSH_PLANTED=100000 makes the long run."""

import os
from collections import Counter

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from planted import disguise, large, plant, small, solvable, tall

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


def fault(seed, sizes=small):
    """What is wrong with the outcome for this seed, if anything."""
    rng = np.random.default_rng(seed)
    problem = plant(rng, sizes)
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


@pytest.mark.parametrize(("sizes", "count"), [(small, COUNT), (tall, COUNT // 10), (large, COUNT // 150)])
def test_planted_problems_get_the_right_answer_or_an_honest_failure(sizes, count):
    faults = {seed: found for seed in range(count) if (found := fault(seed, sizes))}
    print(f"{count} {sizes.__name__} problems: {dict(Counter(faults.values()))}")
    assert {seed: found for seed, found in faults.items() if found != "gave up"} == {}
    assert len(faults) <= COUNT // 2000


@pytest.mark.parametrize(("n", "m", "pull"), [(4, 900, 3.0), (40, 80, 0.25), (150, 300, 3.0)])
@pytest.mark.parametrize("shared", [False, True])
def test_many_soft_and_hard_rows_meet_the_optimality_conditions(n, m, pull, shared):
    """The sizes take a pool of rows, a pool by choice, and leaps."""
    rng = np.random.default_rng(n)
    G, q = rng.normal(size=(m, n) if shared else (9, m, n)), pull * rng.normal(size=(9, n))
    h, soft = np.full(m, np.sqrt(n) / 2), np.where(rng.random(m) < 0.3, 0.01, np.inf)
    sol = karush.solve_qp(np.eye(n), q, G, h, soft=soft)
    excess, y = np.vecdot(G, sol.x[:, None]) - h, sol.dual.ineq
    assert sol.method == "active_set"
    np.testing.assert_allclose(sol.x + q + (y[..., None] * G).sum(1), 0, atol=1e-10)
    np.testing.assert_allclose(y, np.clip(y + excess, 0, soft), atol=1e-10)
    weights, change = rng.normal(size=(2, 9, n))
    moved = karush.solve_qp(np.eye(n), q + 1e-7 * change, G, h, soft=soft, warm=sol)
    slopes = np.vecdot(sol.vjp(weights, wrt="q")["q"], change)
    np.testing.assert_allclose(np.vecdot(weights, moved.x - sol.x) / 1e-7, slopes, atol=1e-4)


@pytest.mark.parametrize("seed", [3174, 3339, 8795, 13207, 25538, 35334, 47257])
def test_unboundedness_shows_beside_slight_curvature(seed):
    assert plant(np.random.default_rng(seed)).status == Status.UNBOUNDED
    assert fault(seed) is None


def test_a_step_that_overflows_is_left_to_the_second_method():
    assert fault(21038) is None


@pytest.mark.parametrize("seed", [478, 2808, 4559, 6724, *range(8)])
def test_a_smoothed_solution_minimizes_the_barrier(seed):
    rng = np.random.default_rng(seed)
    inputs, mu = solvable(rng).inputs, 10 ** rng.uniform(-6, 1)
    inputs["h"] += 0.1
    inputs["lb"], inputs["ub"] = np.maximum(inputs["lb"] - 0.1, -10), np.minimum(inputs["ub"] + 0.1, 10)
    scaled, unit, factor = disguise(rng, inputs)
    x = karush.solve_qp(**scaled, smooth=mu * factor).x * unit
    Q, q, G, h, A, _, lb, ub = inputs.values()
    sides, slack = np.vstack([G, -np.eye(len(x)), np.eye(len(x))]), np.r_[h - G @ x, x - lb, ub - x]
    free = scipy.linalg.null_space(A) if len(A) else np.eye(len(x))
    gradient, hessian = Q @ x + q + sides.T @ (mu / slack), Q + sides.T * (mu / slack**2) @ sides
    newton_step = np.linalg.solve(free.T @ hessian @ free, free.T @ gradient)
    assert slack.min() > 0
    assert np.abs(newton_step).max(initial=0) < 1e-7


@pytest.mark.parametrize("strength", [1e-8, 1e8, 1e12])
def test_multipliers_may_be_of_any_size_beside_the_curvature(strength):
    for seed in range(150):
        rng = np.random.default_rng(seed)
        problem = solvable(rng)
        pull = problem.inputs["Q"] @ problem.x
        problem.inputs["q"] = strength * (problem.inputs["q"] + pull) - pull
        inputs, unit, _ = disguise(rng, problem.inputs)
        x = through_any_route(rng, inputs).x.reshape(-1, len(unit))[0] * unit
        scale = 1 + np.abs(problem.inputs["q"]) @ np.abs(problem.x)
        assert problem.violation(x) < 1e-7, seed
        assert abs(problem.value(x) - problem.value(problem.x)) < 1e-7 * scale, seed


@pytest.mark.parametrize("n", [3, 30, 3000])
def test_a_tiny_solution_beside_a_unit_cost_keeps_its_digits(n):
    rng = np.random.default_rng(n)
    q, limit = rng.normal(size=n), 1e-8 * rng.uniform(0.5, 2, n)
    for curvature in (1.0, 1e8):
        sol = karush.solve_qp(curvature * scipy.sparse.eye_array(n), q, lb=-limit, ub=limit)
        np.testing.assert_allclose(sol.x, np.clip(-q / curvature, -limit, limit), rtol=1e-10)


@pytest.mark.parametrize("side", [4, 10, 16])
def test_the_gradient_of_a_degenerate_flow_matches_the_projection(side):
    """The sizes take each pairing of a forward and a backward method."""
    rng, step = np.random.default_rng(side), np.eye(side, side - 1) - np.eye(side, side - 1, k=-1)
    A = np.hstack([np.kron(np.eye(side), step), np.kron(step, np.eye(side))])[:-1]
    q, weights = rng.uniform(0.1, 1, (2, 16, A.shape[1]))
    sol = karush.solve_qp(0.1 * np.eye(A.shape[1]), q, A=A, b=np.eye(len(A))[0], lb=0)
    for x, w, gradient in zip(sol.x, weights, sol.vjp(weights, wrt="q")["q"], strict=True):
        cycles, exact = scipy.linalg.null_space(A[:, x > 1e-9]), np.zeros(len(x))
        exact[x > 1e-9] = -10 * cycles @ (cycles.T @ w[x > 1e-9])
        np.testing.assert_allclose(gradient, exact, atol=1e-9)
