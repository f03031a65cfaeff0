"""Cone programs whose parts are in very different units."""

from dataclasses import replace

import numpy as np
import pytest
from cone_problems import packed, planted
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from karush import Cones, Status, solve_cone

DOUBLED = {
    Cones(second_order=[4]): Cones(second_order=[4, 4]),
    Cones(exponential=1): Cones(exponential=2),
    Cones(psd=[3]): Cones(psd=[3, 3]),
}


@pytest.mark.parametrize("cones", DOUBLED)
@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(("price", "size"), [(1e-6, 1), (1e-10, 1), (1, 1e-8), (1e-4, 1e-4)])
def test_a_part_that_is_worth_little_is_solved_and_differentiated(cones, linear, price, size):
    n = (2 if cones.exponential else 3) if linear else 8
    inputs, (x, _, dual) = planted(cones, batch=(8, 2), n=n)
    if linear:
        inputs |= {"Q": 0 * inputs["Q"], "q": -(inputs["A"].mT @ dual[..., None])[..., 0]}

    def solve(price, size):
        prices, sizes = np.array([[1], [price]]), np.array([[1], [size]])
        Q, A = (
            [block_diag(*pair) for pair in M]
            for M in (inputs["Q"] * (prices / sizes)[..., None], inputs["A"])
        )
        q, b = (inputs["q"] * prices).reshape(8, -1), (inputs["b"] * sizes).reshape(8, -1)
        sol = solve_cone(Q, q, A, b, DOUBLED[cones])
        return sol.x[:, n:] / size, sol.vjp(np.repeat([0, 1 / size], n))["q"][:, n:] * price

    (found, gradient), (_, expected) = solve(price, size), solve(1, 1)
    assert_allclose(found, x[:, 1], atol=1e-4)
    assert_allclose(gradient, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("spread", [30, 1e3, 1e4])
@pytest.mark.parametrize("seed", range(4))
def test_a_matrix_inequality_may_be_in_mixed_units(seed, spread):
    cones, units = Cones(psd=[3]), np.array([spread, 1, 1 / spread])
    inputs, (x, _, _) = planted(cones, seed, n=3)
    factors = packed(np.outer(units, units)) / packed(np.ones((3, 3)))
    sol = solve_cone(
        **inputs | {"A": factors[:, None] * inputs["A"], "b": factors * inputs["b"]}, cones=cones
    )
    gradients, expected = sol.vjp(x), solve_cone(**inputs, cones=cones).vjp(x)
    assert_allclose(sol.x, x, atol=1e-7)
    assert_allclose(gradients["q"], expected["q"], atol=1e-6)
    assert_allclose(gradients["b"] * factors, expected["b"], atol=1e-6)


@pytest.mark.parametrize("spread", [30, 1e3])
@pytest.mark.parametrize("seed", range(4))
def test_a_matrix_variable_may_be_in_mixed_units(seed, spread):
    """The greatest `<C, X>` with a given diagonal. Only the vectors show the units."""
    rng, diagonal = np.random.default_rng(seed), packed(np.eye(4)) > 0
    A, cones = np.r_[np.eye(10)[diagonal], -np.eye(10)], Cones(zero=4, psd=[4])
    q, weights = rng.normal(size=(2, 10))

    def solve(units):
        factors = packed(np.outer(units, units)) / packed(np.ones((4, 4)))
        sol = solve_cone(None, q / factors, A, np.r_[units**2, np.zeros(10)], cones)
        return sol.x / factors, sol.vjp(weights / factors)["q"] / factors

    assert_allclose(solve(np.array([spread, 1, 1, 1 / spread])), solve(np.ones(4)), atol=1e-5)


@pytest.mark.parametrize("limit", [1e-3, 1e-7, 1e-8, 1e-12])
def test_a_distant_solution_is_never_denied(limit):
    cones, options = Cones(nonnegative=1, second_order=[3]), {"on_failure": "nan"}
    # The least 1 / x with x <= limit, and the least limit * x - sqrt(x).
    inverse = solve_cone(
        None, [0, 1], [[1, 0], [-1, -1], [-1, 1], [0, 0]], [limit, 0, 0, 2], cones, **options
    )
    root = solve_cone(
        None, [limit, -1], [[-1, 0], [-1, 0], [0, -2]], [1, -1, 0], replace(cones, nonnegative=0), **options
    )
    for sol, value in ((inverse, 1 / limit), (root, -0.25 / limit)):
        assert sol.value == pytest.approx(value, rel=1e-4) or (
            limit < 1e-3 and sol.status == Status.NOT_CONVERGED
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_price_that_is_never_paid_does_not_drown_the_rest(dtype):
    """The nearest point of a simplex and a ball, where huge costs mask some entries."""
    scores, weights = np.random.default_rng(0).normal(size=(2, 20, 8))
    A, b = np.r_[np.ones((1, 8)), -np.eye(8), -np.eye(9, 8, -1)], np.r_[1, np.zeros(8), 0.7, np.zeros(8)]
    cones = Cones(zero=1, nonnegative=8, second_order=[9])

    def solve(price, **options):
        q = np.where(np.arange(8) < 5, -scores, price)
        return solve_cone(*(array.astype(dtype) for array in (np.eye(8), q, A, b)), cones, **options)

    expected = solve(100.0)
    for price in (1e4, 1e6, 1e9):
        sol = solve(price)
        assert_allclose(sol.x, expected.x, atol=1e-5)
        assert_allclose(sol.vjp(weights)["q"], expected.vjp(weights)["q"], atol=1e-4)
    assert (solve(np.finfo(np.float32).max, on_failure="nan").status == Status.NOT_CONVERGED).all()
