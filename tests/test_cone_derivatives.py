"""The derivatives of `karush.solve_cone`, against finite differences and closed forms."""

import numpy as np
import pytest
import scipy.sparse as sp
from cone_problems import MIXED, PLACES, SINGLE, outputs, packed, planted
from numpy.testing import assert_allclose

from karush import Cones, Sparse, solve_cone
from karush._cone.operation import make_operation


def check(inputs, cones, fields=("x", "value", "slack", "dual"), step=1e-5, tolerance=1e-5):
    """Compares the JVP with a central difference, and the VJP with the JVP."""
    rng, sol = np.random.default_rng(1), solve_cone(**inputs, cones=cones)
    given = {name: value for name, value in inputs.items() if value is not None}
    tangents = {
        name: np.abs(value).mean() * rng.normal(size=value.shape) / len(inputs["q"].T)
        for name, value in given.items()
    }
    up, down = (
        solve_cone(
            **inputs | {name: given[name] + sign * step * d for name, d in tangents.items()}, cones=cones
        )
        for sign in (1, -1)
    )
    changes, weights = sol.jvp(**tangents), {}
    for field in fields:
        estimate, size = (
            (getattr(up, field) - getattr(down, field)) / (2 * step),
            np.abs(getattr(sol, field)).max(),
        )
        assert_allclose(
            getattr(changes, field), estimate, rtol=tolerance, atol=tolerance * (size or 1), err_msg=field
        )
        weights[field] = rng.normal(size=estimate.shape) / (size or 1)
    pulled = sum(np.vdot(gradient, tangents[name]) for name, gradient in sol.vjp(**weights).items())
    assert pulled == pytest.approx(
        sum(np.vdot(w, getattr(changes, field)) for field, w in weights.items()), rel=1e-7
    )


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", SINGLE)
def test_each_cone_inside_on_the_boundary_and_at_the_apex(kind, place):
    check(planted(SINGLE[kind], batch=(4,), place=place)[0], SINGLE[kind])


def test_repeated_eigenvalues():
    cones = Cones(psd=[5, 4])
    check(planted(cones, batch=(4,), place="repeated")[0], cones)


@pytest.mark.parametrize("cones", [MIXED, Cones(zero=2, nonnegative=5), Cones(zero=3), Cones(nonnegative=3)])
@pytest.mark.parametrize("shared", ["", "Q A"])
@pytest.mark.parametrize("price", [1e-6, 1.0, 1e6])
def test_all_cones_together_with_multipliers_of_any_size(cones, shared, price):
    check(planted(cones, batch=(2, 3), shared=shared, place="any", price=price)[0], cones)


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_cost(seed):
    inputs, (_, _, dual) = planted(MIXED, seed, n=15)
    check(inputs | {"Q": None, "q": -inputs["A"].T @ dual}, MIXED, step=1e-6)


def test_the_flat_faces_of_the_cones_of_three_rows():
    for cones, point in ((Cones(exponential=1), [-1.0, -2, 3]), (Cones(power=[0.5]), [2.0, -1, 0])):
        check({"Q": np.eye(3), "q": -np.array(point), "A": -np.eye(3), "b": np.zeros(3)}, cones)


@pytest.mark.parametrize("kind", SINGLE)
def test_a_kink_has_the_finite_derivative_of_a_projection(kind):
    # The origin is a kink, and so is a point of the boundary that nothing pushes against.
    _, (_, on_boundary, _) = planted(SINGLE[kind])
    eye = np.eye(len(on_boundary))
    for point in (0 * on_boundary, on_boundary):
        sol = solve_cone(eye, np.broadcast_to(-point, eye.shape), -eye, 0 * point, SINGLE[kind])
        assert_allclose(sol.x[0], point, atol=1e-6)
        jacobian = -sol.jvp(q=eye).x
        assert_allclose(jacobian, -sol.vjp(eye)["q"], atol=1e-6)
        assert np.all(np.abs(np.linalg.eigvalsh(jacobian) - 0.5) <= 0.5 + 1e-6)
        assert all(np.isfinite(gradient).all() for gradient in sol.vjp(1.0, slack=1.0, dual=1.0).values())


@pytest.mark.parametrize("kind", SINGLE)
@pytest.mark.parametrize("place", ["boundary", "apex"])
def test_a_cone_stated_twice_has_many_duals_and_one_gradient(kind, place):
    once = SINGLE[kind]
    twice = Cones(**{name: 2 * value for name, value in vars(once).items()})
    inputs, (x, _, _) = planted(once, batch=(5,), place=place)
    doubled = inputs | {
        "A": np.concatenate([inputs["A"], 3 * inputs["A"]], 1),
        "b": np.c_[inputs["b"], 3 * inputs["b"]],
    }
    expected, sol = solve_cone(**inputs, cones=once).vjp(x), solve_cone(**doubled, cones=twice)
    gradients = sol.vjp(x)
    first, second = np.split(gradients["b"], 2, axis=1)
    assert_allclose(gradients["q"], expected["q"], atol=1e-7)
    assert_allclose(first + 3 * second, expected["b"], atol=1e-7)
    assert all(np.abs(gradient).max() < 1e3 for gradient in sol.vjp(dual=1.0).values())


def test_many_minimizers_have_a_finite_gradient():
    # The second variable is free inside the ball of the third.
    A, b = np.array([[-1.0, 0, 0], [0, 0, 0], [0, -1, 0], [0, 0, -1]]), [0.0, 1, 0, 0]
    gradients = solve_cone(None, [1.0, 0, 0], A, b, Cones(nonnegative=1, second_order=[3])).vjp(np.ones(3))
    assert_allclose(gradients["b"], [-1, 0, 0, 0], atol=1e-9)
    assert_allclose(gradients["q"], 0, atol=1e-6)


def test_softmax_has_its_closed_form_jacobian():
    n = 8
    logits, weights = np.random.default_rng(0).normal(size=(2, 6, n)) * [[[3]], [[1]]]
    # The variables are z and t, with sum(z) = 1 and (t, z, 1) in the cone: t <= -z log z.
    A = np.zeros((1 + 3 * n, 2 * n))
    A[0, :n], A[1::3, n:], A[2::3, :n] = 1, -np.eye(n), -np.eye(n)
    b = np.r_[1.0, np.tile([0, 0, 1], n)]
    sol = solve_cone(None, -np.c_[logits, np.ones((6, n))], sp.csc_array(A), b, Cones(zero=1, exponential=n))
    z = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    assert_allclose(sol.x[:, :n], z, atol=1e-11)
    gradient = -sol.vjp(np.c_[weights, 0 * weights], wrt="q")["q"][:, :n]
    assert_allclose(gradient, z * (weights - (z * weights).sum(1, keepdims=True)), atol=1e-10)


def test_a_loose_tolerance_does_not_loosen_the_gradient():
    inputs, (x, _, _) = planted(MIXED, batch=(10,), place="any")
    rough, exact = (solve_cone(**inputs, cones=MIXED, tol=tol).vjp(x)["q"] for tol in (1e-2, 1e-8))
    assert_allclose(rough, exact, atol=1e-7)


def test_a_sparse_gradient_is_the_dense_one_on_the_pattern():
    inputs, (x, slack, _) = planted(MIXED, batch=(3,), shared="Q A")
    inputs["A"][np.random.default_rng(0).random(inputs["A"].shape) < 0.6] = 0
    dense = solve_cone(**inputs, cones=MIXED)
    sparse = solve_cone(**inputs | {"A": sp.csr_array(inputs["A"])}, cones=MIXED)
    gradient = sparse.vjp(x, slack=slack, value=2.0)["A"]
    assert gradient.format == "csr"
    assert_allclose(
        gradient.toarray(), dense.vjp(x, slack=slack, value=2.0)["A"] * (inputs["A"] != 0), atol=1e-7
    )
    for left, right in zip(
        outputs(sparse.jvp(A=inputs["A"][inputs["A"] != 0])), dense.jvp(A=inputs["A"]), strict=True
    ):
        assert_allclose(left, right, atol=1e-7)


def test_a_derivative_past_the_limit_is_refused_but_that_of_the_value_is_not():
    cones = Cones(psd=[128])
    point = packed(np.eye(128))
    rows = Sparse(sp.eye(len(point)), -np.ones(len(point)))
    operation = make_operation(cones, {"A": rows.pattern}, "float64")
    inputs, solution = (
        [None, point, rows.values, 0 * point],
        [0 * point, None, 0 * point, point, np.zeros((), "i1")],
    )
    assert_allclose(operation.vjp(inputs, solution, [None, np.ones(()), None, None], [True] * 4)[3], -point)
    with pytest.raises(ValueError, match="the limit is"):
        operation.vjp(inputs, solution, [point, None, None, None], [True] * 4)


@pytest.mark.parametrize("tol", [1e-8, 1e-6])
def test_a_tower_of_cones_without_strict_complementarity(tol):
    # Minimize (x - p)^2 / 2 + t with x <= u, u^2 <= r and r^2 <= t u. So t is max(x, 0)^3, flat at zero.
    points = np.random.default_rng(0).normal(size=200)
    x, u, r, t = np.eye(4)
    A = -np.array([u - x, r, r, 2 * u, t + u, t - u, 2 * r])
    cones = Cones(nonnegative=1, second_order=[3, 3])
    sol = solve_cone(np.diag(x), t - points[:, None] * x, A, [0.0, 1, -1, 0, 0, 0, 0], cones, tol=tol)
    slopes = 1 / np.sqrt(1 + 12 * np.maximum(points, 0))
    assert_allclose(-sol.vjp(x, wrt="q")["q"][:, 0], slopes, atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_semidefinite_cone_in_mixed_units_gives_the_same_gradient(seed):
    """D S D is semidefinite exactly when S is."""
    rng, (columns, rows) = np.random.default_rng(seed), np.tril_indices(3)
    identity, A = (rows == columns).astype(float), rng.normal(size=(6, 3))
    q, b = -A.T @ identity, A @ rng.normal(size=3) + identity

    def gradient(unit):
        d = np.array([unit, 1, 1 / unit])
        factors = d[rows] * d[columns]
        return solve_cone(None, q, A * factors[:, None], b * factors, Cones(psd=(3,))).vjp([1, 0, 0])["q"]

    for unit in (10, 1e2, 3e2, 1e3):
        assert_allclose(gradient(unit), gradient(1), atol=1e-6)


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize(("far", "tol"), [(1e3, 1e-6), (1e4, None), (1e6, None)])
def test_a_disc_far_from_the_origin_is_solved_and_differentiated_as_one_at_it(far, tol, curved):
    Q = np.eye(2) * curved
    solution = solve_cone(
        Q, -Q @ [far, far] - [3, 4], -np.eye(3, 2, k=-1), [1, -far, -far], Cones(second_order=(3,)), tol=tol
    )
    assert_allclose(solution.x - far, [0.6, 0.8], atol=1e-6)
    assert_allclose(solution.vjp([1, 0])["q"], [-0.128, 0.096], atol=1e-6)
