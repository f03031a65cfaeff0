"""The exact solver on classic hard problems, in any units, and on the benchmark's families."""

import dataclasses

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse

import karush
from classic import PROBLEMS
from karush import Family, Status
from nonlinear_workloads import WORKLOADS, dc3, instances, obstacle_mpc, redrawn, switch, violation

OTHER_MINIMA = {"hs108": -0.674981}


@pytest.mark.parametrize("name", PROBLEMS)
def test_classic_problems(name):
    problem = PROBLEMS[name]
    solution = problem.workload().traced().solve({}, on_failure="nan")
    if problem.optimum is None:
        assert solution.status == Status.INFEASIBLE
    elif name == "cusp":  # rounding hides its multipliers, which grow without limit
        assert solution.status == Status.NOT_CONVERGED
    else:
        assert problem.is_reached(solution.value) or solution.value == pytest.approx(OTHER_MINIMA[name])
        assert violation(problem.workload(), solution.x, {}) <= 1e-6


@pytest.mark.parametrize(
    "name", ["hs1", "hs15", "hs38", "hs65", "hs71", "hs78", "hs100", "hs106", "waechter_biegler"]
)
@pytest.mark.parametrize(("cost", "row"), [(1e-10, 1e8), (1e10, 1e-8)])
def test_scaling_the_cost_or_the_rows_changes_no_answer(name, cost, row):
    plain = PROBLEMS[name].workload()

    def scaled(function):
        return function and (lambda y: [row * entry for entry in function(y)])

    functions = {"inequalities": scaled(plain.inequalities), "equalities": scaled(plain.equalities)}
    other = dataclasses.replace(plain, objective=lambda y: cost * plain.objective(y), **functions)
    np.testing.assert_allclose(other.traced().solve({}).x, plain.traced().solve({}).x, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["hs5", "hs29", "hs38", "hs56", "hs71", "hs78", "waechter_biegler"])
@pytest.mark.parametrize("unit", [1e-3, 1e5])
def test_variables_in_other_units(name, unit):
    plain = PROBLEMS[name].workload()
    functions = [
        f and (lambda y, f=f: f(y / unit)) for f in (plain.objective, plain.inequalities, plain.equalities)
    ]
    family = Family(plain.variables, {}, *functions, unit * plain.lb, unit * plain.ub, unit * plain.start())
    assert PROBLEMS[name].is_reached(family.solve({}).value)


def kkt_error(workload, y, dual, instance):
    """The absolute error in the optimality conditions, from NumPy's own functions by a complex step."""

    def lagrangian(y):
        parts = [(workload.equalities, dual.eq), (workload.inequalities, dual.ineq)]
        return workload.objective(y, **instance) + sum(m @ f(y, **instance) for f, m in parts if f)

    directions = np.random.default_rng(0).normal(size=(5, len(y))) / np.sqrt(len(y))
    slopes = np.array([lagrangian(y + 1e-30j * direction).imag for direction in directions]) / 1e-30
    assert min(dual.ineq.min(), dual.lb.min(), dual.ub.min()) >= 0
    products = [dual.ineq * workload.inequalities(y, **instance)]
    if workload.lb is not None:
        products += [
            m[m > 0] * (y - bound)[m > 0] for m, bound in [(dual.lb, workload.lb), (dual.ub, workload.ub)]
        ]
    errors = np.concatenate([slopes + directions @ (dual.ub - dual.lb), *products])
    return max(abs(errors).max(), violation(workload, y, instance))


def check_optima(workload, batch, solution):
    for i, instance in enumerate(instances(batch)):
        dual = karush.Dual(*(part[i] for part in solution.dual))
        assert kkt_error(workload, solution.x[i], dual, instance) <= 1e-6
        assert solution.value[i] == pytest.approx(workload.objective(solution.x[i], **instance), rel=1e-12)


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_benchmarks_families_cold_and_warm(name, request):
    if "acopf" in name:
        request.getfixturevalue("public_data")
    workload = WORKLOADS[name](4)
    family, batch = workload.traced(), workload.sample(np.random.default_rng(5), 3)
    cold = family.solve(batch)
    check_optima(workload, batch, cold)
    nearby = {key: 0.99 * values + 0.01 * values[::-1] for key, values in batch.items()}
    for guess in ({"warm": cold}, {"warm": (cold.x, cold.dual), "tol": 1e-6}, {"start": cold.x}):
        warm = family.solve(nearby, **guess)
        check_optima(workload, nearby, warm)
        assert warm.iterations.mean() <= (3 if "warm" in guess else 10)


@pytest.mark.parametrize(
    "workload",
    [
        switch(10, 1, 12, 9),
        switch(9, 1, 150, 40),
        redrawn(0, 40, 20),
        dc3(False, 1, 30, 120, 6),
        obstacle_mpc(1, 7, 0.5),
    ],
)
def test_other_sizes_and_any_number_of_threads(workload):
    family, batch = workload.traced(), workload.sample(np.random.default_rng(0), 6)
    threads, solutions = karush.get_num_threads(), []
    for count in (1, 3):
        karush.set_num_threads(count)
        solutions.append(family.solve(batch))
    karush.set_num_threads(threads)
    check_optima(workload, batch, solutions[0])
    np.testing.assert_array_equal(solutions[0].x, solutions[1].x)
    np.testing.assert_array_equal(family.solve(instances(batch)[-1]).x, solutions[0].x[-1])


@pytest.mark.parametrize("seed", range(12))
def test_planted_optima_with_dense_curvature(seed):
    """Convex, with rows that are slack, active, and on odd seeds repeated or active with no multiplier."""
    rng = np.random.default_rng(seed)
    n, rows, equalities = rng.integers(3, 70), rng.integers(2, 150), rng.integers(0, 3)
    M, G, A = (
        rng.normal(size=(2 * n, n)) / np.sqrt(n),
        rng.normal(size=(rows, n)),
        rng.normal(size=(equalities, n)),
    )
    x, active = rng.uniform(-1, 1, n), rng.permutation(rows) < n // 3
    multipliers = active * rng.uniform(0.1, 3, rows)
    if seed % 2:
        G[1], active[:2], multipliers[np.argmax(active[2:]) + 1] = G[0], True, 0
    bounds = rng.choice([-1, 0, 0, 0, 0, 1], n)
    q = -(M.T @ np.sinh(M @ x) + G.T @ multipliers + A.T @ rng.normal(size=equalities) + bounds)
    family = Family(
        n,
        {},
        lambda y: np.cosh(M @ y).sum() + q @ y,
        lambda y: G @ (y - x) + 0.1 * (y - x) @ (y - x) - ~active,
        lambda y: A @ (y - x),
        lb=np.where(bounds < 0, x, -3),
        ub=np.where(bounds > 0, x, np.inf),
    )
    np.testing.assert_allclose(family.solve({}).x, x, atol=1e-6)


def test_a_guess_of_any_quality_ends_certified():
    workload = obstacle_mpc(0, 10, 0.4)
    family, rng = workload.traced(), np.random.default_rng(0)
    batch = workload.sample(rng, 8)
    cold, noise = family.solve(batch), np.array([[0], [1e-6], [1e-2], [0.3], [10], [1e6], [1e200], [np.nan]])
    x, *dual = (part + noise * rng.normal(size=part.shape) for part in (cold.x, *cold.dual))
    check_optima(workload, batch, family.solve(batch, warm=(x, karush.Dual(*dual))))


def test_an_objective_that_vanishes_leaves_a_feasible_point():
    family = Family(
        3,
        {"w": ()},
        lambda y, w: w * np.cosh(y).sum(),
        lambda y, w: y @ y - 4,
        lambda y, w: y[0] ** 2 + y[1] - 1,
    )
    solution = family.solve({"w": 0.0})
    assert abs(family.evaluate(solution.x, {"w": 0.0}).equalities) < 1e-9 and not solution.dual.eq.any()


def test_a_separable_family_finds_a_deeper_well():
    family = Family(3, {}, lambda y: np.sum(0.02 * (y - [4, 0, 0]) ** 2 + np.sin(y)))
    np.testing.assert_allclose(family.solve({}).x, [4.685, -1.510, -1.510], atol=1e-3)
    np.testing.assert_allclose(family.solve({}, start=[-1, -1, -1]).x, [-1.355, -1.510, -1.510], atol=1e-3)


def test_a_root_of_a_large_sparse_system():
    """Bratu's problem u'' + rate exp(u) = 0 has a closed form up to a rate of 3.51, and no root beyond."""
    n = 5000
    second = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(n, n))
    family = Family(
        n, {"rate": ()}, equalities=lambda u, rate: (n + 1) ** 2 * (second @ u) + rate * np.exp(u)
    )
    theta, t = 2.0, np.arange(1, n + 1) / (n + 1)
    solution = family.solve({"rate": [theta**2 / 2 / np.cosh(theta / 4) ** 2, 5]}, on_failure="nan")
    exact = -2 * np.log(np.cosh((t - 0.5) * theta / 2) / np.cosh(theta / 4))
    np.testing.assert_allclose(solution.x[0], exact, atol=1e-6)
    assert solution.ok.tolist() == [True, False] and solution.method == "newton"
    assert family.solve({"rate": 3.0}, max_iter=1, on_failure="nan").status == Status.NOT_CONVERGED


def test_a_large_sparse_quadratic_family_goes_to_the_qp_solver():
    n = 3000
    signal = np.cumsum(np.random.default_rng(0).normal(size=(2, n)), axis=1)
    family = Family(n, {"s": n}, lambda y, s: np.sum((y - s) ** 2), lambda y, s: -np.diff(y))
    expected = [scipy.optimize.isotonic_regression(row).x for row in signal]
    np.testing.assert_allclose(family.solve({"s": signal}).x, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        ({"objective": lambda y: y @ y, "inequalities": lambda y: 1e6 - np.exp(y)}, [np.log(1e6)]),
        ({"equalities": lambda y: np.exp(y) - 1e6}, [np.log(1e6)]),
        *(({"equalities": lambda y, c=c: np.tanh(y - c) - 0.5}, [c + np.arctanh(0.5)]) for c in (3, 8, 30)),
        ({"objective": np.sum, "inequalities": lambda y: 1e6 - y[0] * y[1], "lb": 0}, [1e3, 1e3]),
        ({"objective": np.sum, "equalities": lambda y: y @ y - 2e12}, [-1e6, -1e6]),
        ({"equalities": lambda y: y + np.sin(y) / 2 - (3e7 + np.sin(3e7) / 2)}, [3e7]),
    ],
)
def test_a_start_that_is_far_from_feasible(problem, expected):
    family = karush.Family(len(expected), {}, **{"objective": None} | problem)
    np.testing.assert_allclose(family.solve({}).x, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "problem",
    [
        {"objective": None, "equalities": lambda y, p: y**3 - p},
        {"objective": lambda y, p: (y**4 - p * y).sum()},
    ],
)
def test_a_singular_solution_has_no_derivative(problem):
    solution = karush.Family(1, {"p": (1,)}, **problem).solve({"p": [0.0]})
    for derivative in (lambda: solution.vjp(1.0), lambda: solution.jvp(p=[1.0])):
        with pytest.raises(ArithmeticError, match="singular"):
            derivative()


def test_a_plateau_is_not_called_infeasible_but_a_constant_row_is():
    far = Family(1, {}, equalities=lambda y: np.exp(-((y - 500) ** 2)) - 0.5)
    assert far.solve({}, on_failure="nan").status == Status.NOT_CONVERGED
    constant = Family(1, {"p": ()}, lambda y, p: np.cosh(y), lambda y, p: [y * y - 1, p])
    assert constant.solve({"p": 1.0}, on_failure="nan").status == Status.INFEASIBLE


@pytest.mark.parametrize(
    ("problem", "value"),
    [
        ({"objective": lambda y: y[0] ** 2 + y[1] ** 3}, -1),
        ({"objective": lambda y: y[0] ** 2 + y[1] ** 3, "start": 0.5}, -1),
        ({"objective": lambda y: y[0] ** 2 + y[1:].prod()}, -1),
        ({"objective": lambda y: y[0] ** 2 + y[2], "equalities": lambda y: y[2] - y[1] ** 3}, -1),
        ({"objective": lambda y: y[0] ** 2 - 1e-9 * y[1] ** 2}, -1e-9),
        ({"objective": lambda y: y @ y - abs(y[0])}, -0.25),
        ({"objective": lambda y: y @ y + abs(y[0])}, 0),
        ({"objective": lambda y: y[0] ** 2 + y[1] ** 4}, 0),
    ],
)
def test_a_flat_point_or_a_kink_stands_only_if_it_is_a_minimum(problem, value):
    family = Family(4, {}, lb=-1, ub=1, **problem)
    zeros = np.zeros(4)
    dual = karush.Dual([-1] if "equalities" in problem else [], [], zeros, zeros)
    for guess in ({}, {"start": zeros}, {"warm": (zeros, dual)}):
        assert family.solve({}, **guess).value == pytest.approx(value, rel=1e-6, abs=1e-15)


def test_a_cold_solve_finds_a_fall_that_a_steeper_rise_hides():
    family = Family(3, {}, lambda y: y[0] ** 2 + 50 * y[2] ** 4 - y[1] ** 4, lb=-1, ub=1)
    assert family.solve({}).value == pytest.approx(-1)


def test_a_kink_that_cannot_be_settled_is_loud():
    mixed = Family(2, {}, lambda y: y @ y - abs(y[0]) + 5 * abs(y[1]))
    assert mixed.solve({}, on_failure="nan").status == Status.NOT_CONVERGED
    with pytest.raises(ArithmeticError, match="not twice differentiable"):
        Family(1, {"p": ()}, lambda y, p: (y - p) ** 2 + abs(y)).solve({"p": 0.0}).vjp(1.0)


@pytest.mark.parametrize("s", [1e-6, 1e-12])
def test_tiny_solutions_keep_their_digits(s):
    for problem, expected in [
        ({"equalities": lambda y: y * y - s * s * np.array([2, 3]), "start": 1}, np.sqrt([2, 3])),
        ({"objective": np.sum, "inequalities": lambda y: y @ y - 2 * s * s}, [-1, -1]),
        ({"objective": lambda y: y @ (np.log(y / s) - [1, 2]), "lb": 0}, [1, np.e]),
    ]:
        np.testing.assert_allclose(Family(2, {}, **problem).solve({}).x / s, expected, rtol=1e-7)


@pytest.mark.parametrize("start", [20.0, 40.0, 100.0])
def test_a_row_with_enormous_slack_holds_no_point_in_place(start):
    solution = Family(1, {}, lambda y: y @ y, lambda y: 1e6 - np.exp(y)).solve({}, start=[start])
    np.testing.assert_allclose(solution.x, np.log(1e6), rtol=1e-6)


def test_a_function_that_underflows_far_away_has_no_root_there():
    damped = Family(1, {}, equalities=lambda y: (y - 3) * np.exp(y)).solve({}, on_failure="nan")
    assert not damped.ok or np.allclose(damped.x, 3)
    assert not Family(1, {}, lambda y: np.cos(y[0]), np.exp).solve({}, on_failure="nan").ok


def test_a_warm_start_leaves_a_kink_on_a_bound_if_the_objective_falls_inward():
    family = Family(1, {"p": ()}, lambda y, p: (y + p) ** 2 - abs(y), lb=0)
    np.testing.assert_allclose(family.solve({"p": 0.3}, warm=family.solve({"p": 1.0})).x, 0.2)


@pytest.mark.parametrize("held", [{"inequalities": lambda y, p: -y}, {"equalities": lambda y, p: y[0]}])
def test_a_kink_that_a_constraint_holds_has_a_derivative(held):
    family = Family(2, {"p": (2,)}, lambda y, p: np.sum((y - p) ** 2 + abs(y)), **held)
    np.testing.assert_allclose(family.solve({"p": [-1.0, 2.0]}).vjp([1, 2])["p"], [0, 2], atol=1e-8)
