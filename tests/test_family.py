"""Families, and their exact solver against known optima, the QP solver and SciPy."""

import copy
import pickle

import numpy as np
import pytest
import scipy.optimize

import karush
from karush import Family, Status, families


def switch_data(seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(size=100), rng.uniform(size=100), rng.normal(size=(50, 100))


@pytest.mark.parametrize(
    ("name", "bend", "bend_constraints"),
    [
        ("switch-qp", np.positive, np.positive),
        ("switch-sin", np.sin, np.positive),
        ("switch-sin-constraints", np.sin, np.sin),
    ],
)
def test_built_in_families_are_the_papers_and_their_optima_hold_up(name, bend, bend_constraints):
    (Q, p, A), family = switch_data(3), families.builtin(name, seed=3)
    X = families.sample(family, 40)["x"]
    solution = family.solve({"x": X})
    Y, multipliers = solution.x, solution.dual.ineq
    slack = X - bend_constraints(Y) @ A.T
    slopes = [np.cos(Y) if function is np.sin else 1 for function in (bend, bend_constraints)]
    np.testing.assert_allclose(solution.value, 0.5 * (Y * Y) @ Q + bend(Y) @ p, rtol=1e-12)
    np.testing.assert_allclose(Q * Y + p * slopes[0] + multipliers @ A * slopes[1], 0, atol=1e-7)
    assert slack.min() > -1e-7 and multipliers.min() >= 0 and abs(slack * multipliers).max() < 1e-7
    assert family.is_quadratic == (name == "switch-qp") == (solution.method == "active_set")


@pytest.mark.parametrize("shared", [True, False])
def test_a_quadratic_family_matches_the_qp_solver(shared):
    rng = np.random.default_rng(0)
    M, t = rng.normal(size=(8, 5) if shared else (7, 8, 5)), rng.normal(size=(7, 8))
    G = rng.normal(size=(3, 5))
    family = Family(
        5,
        {"M": (8, 5), "t": 8},
        lambda y, M, t: np.linalg.norm(M @ y - t) ** 2 / 2,
        inequalities=lambda y, M, t: [G @ y - 0.3, y[0] - np.inf],
        equalities=lambda y, M, t: y.sum() - 0.5,
        lb=-0.1,
        ub=[0.3, np.inf, 0.3, 0.3, 1],
    )
    Q, q = M.mT @ M, -(t[:, None] @ M)[:, 0]
    expected = karush.solve_qp(Q, q, G, [0.3] * 3, np.ones((1, 5)), [0.5], -0.1, [0.3, np.inf, 0.3, 0.3, 1])
    for start in (None, rng.normal(size=5)):
        solution = family.solve({"M": M, "t": t}, start=start)
        assert solution.method == expected.method
        np.testing.assert_allclose(solution.x, expected.x, atol=1e-9)
        np.testing.assert_allclose(solution.value, expected.value + (t * t).sum(1) / 2)
        for ours, theirs in zip(solution.dual, expected.dual, strict=True):
            np.testing.assert_allclose(ours[:, : theirs.shape[1]], theirs, atol=1e-8)


def hock_schittkowski_71(objective_scale=1.0, row_scale=1.0):
    return Family(
        4,
        {},
        lambda y: objective_scale * (y[0] * y[3] * y[:3].sum() + y[2]),
        inequalities=lambda y: row_scale * (25 - y.prod()),
        equalities=lambda y: y @ y - 40,
        lb=1,
        ub=5,
        start=[1, 5, 5, 1],
    )


KNOWN = {
    "rosenbrock": (
        Family(2, {}, lambda y: 100 * (y[1] - y[0] ** 2) ** 2 + (1 - y[0]) ** 2, start=[-1.2, 1]),
        [1, 1],
    ),
    "hs71": (hock_schittkowski_71(), [1, 4.742999637, 3.821149984, 1.379408293]),
    "hs71, rescaled": (hock_schittkowski_71(1e-10, 1e8), [1, 4.742999637, 3.821149984, 1.379408293]),
    "maratos": (
        Family(2, {}, lambda y: 2 * (y @ y - 1) - y[0], equalities=lambda y: y @ y - 1, start=[0.6, 0.8]),
        [1, 0],
    ),
    "a zero Jacobian at the start": (Family(2, {}, np.sum, equalities=lambda y: y @ y - 2), [-1, -1]),
    "a maximum at the start": (Family(1, {}, lambda y: (y @ y - 1) ** 2 + np.maximum(-y, 0) ** 4), [1]),
    "an inflection at the start": (Family(1, {}, lambda y: y**3, lb=-1), [-1]),
    "an infinite slope at the start": (
        Family(2, {}, lambda y: -np.sqrt(y).sum(), lambda y: y.sum() - 1, lb=0),
        [0.5, 0.5],
    ),
    "a concave QP": (Family(2, {}, lambda y: -(y @ y) - y.sum(), lb=-1, ub=2), [2, 2]),
    "a step out of the domain": (Family(1, {}, lambda y: 50 * y - np.log(y), start=3), [0.02]),
    "no objective": (Family(1, {}, lambda y: 0, equalities=lambda y: np.exp(y) - 2), [np.log(2)]),
    "an optimum at zero": (Family(2, {}, lambda y: np.cosh(y).sum(), start=[1, -2]), [0, 0]),
    "a distant optimum": (Family(1, {}, lambda y: np.sqrt(1e8 + (y - 1e5) ** 2)), [1e5]),
    "repeated equalities": (
        Family(2, {}, lambda y: np.exp(y).sum(), equalities=lambda y: [y.sum() - 0.2, 3 * y.sum() - 0.6]),
        [0.1, 0.1],
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_optima(name):
    family, optimum = KNOWN[name]
    np.testing.assert_allclose(family.solve({}).x, optimum, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_random_convex_problems_match_scipy(seed):
    rng = np.random.default_rng(seed)
    M, c, a = rng.normal(size=(7, 5)), rng.normal(size=5), rng.normal(size=5)
    f, g, h = (
        (lambda y: np.logaddexp(0, M @ y).sum() + c @ y),
        (lambda y: (y**4).sum() - 1),
        (lambda y: a @ y - 0.1),
    )
    constraints = [{"type": "ineq", "fun": lambda y: -g(y)}, {"type": "eq", "fun": h}]
    peer = scipy.optimize.minimize(
        f, np.zeros(5), bounds=[(-0.5, 0.9)] * 5, constraints=constraints, tol=1e-12
    )
    solution = Family(5, {}, f, g, h, lb=-0.5, ub=0.9).solve({})
    np.testing.assert_allclose(solution.x, peer.x, atol=1e-5)
    y, dual = solution.x, solution.dual
    gradient = M.T @ (1 / (1 + np.exp(-M @ y))) + c
    np.testing.assert_allclose(
        gradient + dual.ineq * 4 * y**3 + dual.eq * a + dual.ub - dual.lb, 0, atol=1e-7
    )


@pytest.mark.parametrize(
    ("family", "status"),
    [
        (Family(2, {}, lambda y: y @ y, lambda y: 3 - y.sum(), ub=1), Status.INFEASIBLE),
        (Family(2, {}, lambda y: np.sin(y).sum(), lambda y: 3 - y.sum(), ub=1), Status.INFEASIBLE),
        (
            Family(2, {}, lambda y: np.cos(y[0]) + y[1], equalities=lambda y: y.sum() - [1, 2]),
            Status.INFEASIBLE,
        ),
        (Family(2, {}, np.sum), Status.UNBOUNDED),
        (Family(2, {}, lambda y: np.sin(y[0]) - y[1] ** 3, lb=0), Status.UNBOUNDED),
        (Family(2, {}, np.sum, lambda y: y @ y + 1), Status.INFEASIBLE),
        (Family(2, {}, lambda y: -np.exp(y).sum()), Status.NOT_CONVERGED),
        (Family(1, {}, np.exp), Status.NOT_CONVERGED),
        (Family(1, {}, lambda y: np.log(y - 5)), Status.INVALID),
    ],
)
def test_what_has_no_optimum_is_never_solved(family, status):
    assert family.solve({}, on_failure="nan").status == status


@pytest.mark.parametrize("bend", [np.square, np.cosh])
def test_failure_is_loud_and_local(bend):
    family = Family(2, {"low": ()}, lambda y, low: bend(y).sum(), lambda y, low: low - y.sum(), ub=1)
    low = np.array([1.0, 3.0, np.nan, 0.5])
    with pytest.raises(karush.SolveError, match="Instance 1 is infeasible"):
        family.solve({"low": low})
    solution = family.solve({"low": low}, on_failure="zero")
    assert solution.status.tolist() == [Status.SOLVED, Status.INFEASIBLE, Status.INVALID, Status.SOLVED]
    np.testing.assert_allclose(solution.x, [[0.5, 0.5], [0, 0], [0, 0], [0.25, 0.25]], atol=1e-8)


def test_a_start_picks_the_basin_and_a_useless_one_falls_back():
    family = Family(1, {}, lambda y: np.cos(y) + 1e-12 * np.log(20 - y), lb=2, ub=30, start=2)
    solution = family.solve({}, start=[[9.0], [25.0], [np.nan]])
    np.testing.assert_allclose(solution.x[:, 0], [3 * np.pi, np.pi, np.pi])


def test_batches_broadcast_and_keep_their_precision():
    family = Family(2, {"a": 2, "b": ()}, lambda y, a, b: np.cosh(y - a * b).sum())
    a, b = np.arange(12, dtype=np.float32).reshape(3, 1, 4)[..., ::2] / 8, np.array([1, -1], np.float32)
    solution = family.solve({"a": a, "b": b})
    assert solution.x.dtype == np.float32
    np.testing.assert_allclose(solution.x, a * b[:, None], atol=1e-6)
    assert family.solve({"a": np.zeros((0, 2)), "b": 1}).x.shape == (0, 2)


def test_a_family_is_copied_whole_and_ignores_later_changes():
    target = np.array([1.0, 2.0])
    family = Family(2, {}, lambda y: np.cosh(y - target).sum(), ub=[np.inf, 1.5], name="mine")
    target[:] = 0
    for twin in (family, copy.deepcopy(family), pickle.loads(pickle.dumps(family))):
        assert twin.name == "mine"
        np.testing.assert_allclose(twin.solve({}).x, [1, 1.5])


@pytest.mark.parametrize("scale", [1, 1e-10])
def test_a_point_that_has_run_far_does_not_pass_for_rounding(scale):
    family = Family(2, {}, lambda y: scale * (np.cosh(y[0] - y[1]) + y[0]))
    assert not family.solve({}, on_failure="nan").ok


def test_ctrl_c_stops_one_long_solve(ctrl_c):
    A = np.random.default_rng(0).normal(size=(3000, 1500))
    family = Family(1500, {"b": ()}, lambda y, b: np.cos(A @ y + b).sum() + y @ y)
    ctrl_c(0.3)
    with pytest.raises(KeyboardInterrupt):
        family.solve({"b": np.ones(100)})


SMALL = Family(2, {"x": 3}, lambda y, x: y @ y)


@pytest.mark.parametrize(
    ("call", "error", "named"),
    [
        (lambda: Family(2, {}, lambda y: y), ValueError, "objective must be one number"),
        (lambda: Family(0, {}, np.sum), ValueError, "at least one variable"),
        (lambda: Family(2.0, {}, np.sum), TypeError, "variables"),
        (lambda: Family(2, {"x": (-1,)}, np.sum), ValueError, "'x'"),
        (lambda: Family(2, ["x"], np.sum), TypeError, "parameters"),
        (lambda: Family(2, {}, 3.0), TypeError, "objective must be a function"),
        (lambda: Family(2, {}, np.sum, lb=[0, 0, 0]), ValueError, "lb"),
        (lambda: Family(2, {}, np.sum, lb=[0, 2], ub=1), ValueError, "variable 1"),
        (lambda: Family(2, {}, np.sum, ub=np.nan), ValueError, "NaN"),
        (lambda: Family(2, {}, np.sum, start=lambda: np.ones(3)), ValueError, "start"),
        (lambda: Family(2, {}, lambda y: np.ones(3) @ y), ValueError, r"\(3,\) and \(2,\)"),
        (lambda: Family(40_000, {}, np.linalg.norm).solve({}), ValueError, "past the exact solver's limits"),
        (lambda: Family(2, {}), ValueError, "needs an objective"),
        (lambda: SMALL.solve({"x": np.ones(3)}, warm=np.ones(2)), TypeError, "warm must be"),
        (lambda: SMALL.solve({"x": np.ones(3)}, warm=([0, 0], ([], [1], 0, 0))), ValueError, "dual.ineq"),
        (lambda: SMALL.solve({"x": np.ones(3)}, start=[0, 0], warm=([0, 0],) * 2), ValueError, "not both"),
        (lambda: SMALL.solve({}), ValueError, '"x" is missing'),
        (lambda: SMALL.solve({"x": np.ones(3), "z": 1}), ValueError, 'unknown parameter "z"'),
        (lambda: SMALL.solve({"x": np.ones((3, 4))}), ValueError, r"x must have shape \(3,\)"),
        (lambda: SMALL.solve(np.ones(3)), TypeError, "data must map"),
        (lambda: SMALL.solve({"x": np.ones(3)}, tol=0), ValueError, "tol"),
        (lambda: families.builtin("switch"), ValueError, "switch-qp"),
    ],
)
def test_bad_input_is_named(call, error, named):
    with pytest.raises(error, match=named):
        call()
