"""The QP layer as a JAX operation."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from problems import KINDS, outputs, random_qp

import karush
from karush import _native
from karush.jax import solve_qp


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


def assert_trees_close(left, right, atol=1e-8):
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=atol), left, right)


def loss(solution):
    return jnp.sin(solution.x).sum() + solution.value.sum() + (solution.dual.ineq**2).sum()


def of_cost_and_rows(kind="plain"):
    """One instance's solution as a function of `q` and `G`, and three values of each."""
    inputs, options = random_qp(shared="Q h A b lb ub soft", kind=kind)
    q, G = jnp.asarray(inputs.pop("q")), jnp.asarray(inputs.pop("G"))
    return (lambda q, G, **more: solve_qp(q=q, G=G, **inputs, **options, **more)), q, G


@pytest.mark.parametrize("kind", KINDS)
def test_first_and_second_derivatives_in_both_modes(x64, kind):
    inputs, options = random_qp(1, n=4, m=3, p=1, batch=(2,), shared="G lb", kind=kind)

    def solve(inputs):
        return outputs(solve_qp(**inputs, **options))

    check_grads(solve, (inputs,), order=2, eps=1e-6, atol=1e-4, rtol=1e-4)


def test_it_works_without_x64_and_leaves_it_off():
    inputs, _ = random_qp()
    expected = karush.solve_qp(**inputs)
    solve = jax.value_and_grad(lambda inputs: (solve_qp(**inputs).x ** 2).sum() / 2)
    for call in (solve, jax.jit(solve)):
        value, gradients = call(inputs)
        assert value.dtype == gradients["G"].dtype == jnp.float32
        assert_trees_close(gradients, expected.vjp(expected.x), 1e-4)
    assert not jax.config.jax_enable_x64


def test_precision_follows_the_arrays(x64):
    for dtype, expected in (("float32", "float32"), ("bfloat16", "float32"), ("float64", "float64")):
        Q, q = jnp.eye(2, dtype=dtype), jnp.array([1, -2], dtype)
        assert solve_qp(Q, q, ub=1.5).x.dtype == expected
        gradient = jax.jit(jax.grad(lambda q, Q=Q: solve_qp(Q, q, ub=1.5).x.sum()))(q)
        assert (gradient.dtype, gradient.tolist()) == (dtype, [-1, 0])


def test_results_are_pytrees_with_their_statuses(x64):
    inputs, _ = random_qp(kind="soft")
    inputs["ub"][1] = -5
    ours = jax.jit(lambda inputs: solve_qp(**inputs, on_failure="nan"))(inputs)
    theirs = karush.solve_qp(**inputs, on_failure="nan")
    for name in ("x", "value", "dual", "violation", "status", "ok", "residual", "iterations", "certificate"):
        assert_trees_close(getattr(ours, name), getattr(theirs, name))
    assert ours.method == theirs.method
    gradient = jax.grad(lambda q: loss(solve_qp(**inputs | {"q": q}, on_failure="nan")))(inputs["q"])
    assert np.isfinite(gradient).all()
    assert not gradient[1].any()


def test_failure_is_loud():
    def solve(ub):
        return solve_qp(jnp.eye(2), jnp.ones(2), lb=0.0, ub=ub).x.sum()

    for call in (solve, jax.grad(solve)):
        with pytest.raises(karush.SolveError, match="infeasible"):
            call(-1.0)
        with pytest.raises(jax.errors.JaxRuntimeError, match="infeasible"):
            jax.jit(call)(-1.0).block_until_ready()


def test_a_wrong_shape_is_named_while_tracing():
    for change, message in (
        ({"b": np.ones(7)}, r"b has shape \(7,\)"),
        ({"h": np.ones((2, 4))}, r"h has \(2,\)"),
    ):
        with pytest.raises(ValueError, match=message):
            jax.jit(lambda inputs: solve_qp(**inputs)).trace(random_qp()[0] | change)


@pytest.mark.parametrize("kind", ["plain", "soft_smooth"])
def test_jacobians_and_hessians_agree_in_every_order_of_modes(x64, kind):
    solve, q, G = of_cost_and_rows(kind)
    arguments, modes, both = (q[:2], G[0]), (jax.jacfwd, jax.jacrev), (0, 1)
    assert_trees_close(*(mode(lambda *a: solve(*a).x, both)(*arguments) for mode in modes))
    first, *others = (
        jax.jit(outer(inner(lambda *a: loss(solve(*a)), both), both))(*arguments)
        for outer in modes
        for inner in modes
    )
    assert_trees_close(others, [first] * 3)
    slope = jax.grad(lambda G: loss(solve(q[:2], G)))
    assert_allclose(
        jnp.tensordot(first[1][1], G[1]),
        (slope(G[0] + 1e-6 * G[1]) - slope(G[0] - 1e-6 * G[1])) / 2e-6,
        atol=1e-4,
    )
    with pytest.raises(NotImplementedError, match="order 3"):
        jax.jacfwd(jax.jacfwd(slope))(G[0])


def test_vmap_is_one_call_that_shares_what_is_not_mapped(x64, monkeypatch):
    solve, q, G = of_cost_and_rows()
    expected, seen, pull = jax.grad(lambda G: loss(solve(q, G)))(G[0]), [], _native.qp_vjp

    def spy(setup, inputs, *rest):
        seen.append((inputs[1].shape, inputs[2].shape))
        return pull(setup, inputs, *rest)

    monkeypatch.setattr(_native, "qp_vjp", spy)
    assert_allclose(jax.jit(jax.grad(lambda G: loss(jax.vmap(solve, (1, None))(q.T, G))))(G[0]), expected)
    assert seen == [((3, 5), (4, 5))]


def test_vmap_and_grad_compose(x64):
    solve, q, G = of_cost_and_rows()
    assert_allclose(jax.vmap(solve, (None, 0))(q[:2], G).x, solve(q[:2], G[:, None]).x)
    gradient = jax.grad(lambda G, q: loss(solve(q, G)))
    each = jax.jit(jax.vmap(jax.vmap(gradient, (None, 0)), (0, None)))(G, q)
    assert_trees_close(each, jnp.array([[gradient(rows, cost) for cost in q] for rows in G]))
    penalty = jax.grad(lambda G: (jax.vmap(gradient, (None, 0))(G, q) ** 2).sum())(G[0])
    assert_trees_close(penalty, jax.grad(lambda G: sum((gradient(G, cost) ** 2).sum() for cost in q))(G[0]))


def test_scan_carries_a_warm_start(x64):
    solve, q, G = of_cost_and_rows()
    costs = q[0] + 0.01 * jnp.arange(6)[:, None] * q[1]

    def rollout(G):
        def step(previous, cost):
            solution = solve(cost, G, warm=previous)
            return solution, solution

        solutions = jax.lax.scan(step, solve(q[0], G), costs)[1]
        return loss(solutions), solutions.iterations.sum()

    (value, iterations), gradient = jax.jit(jax.value_and_grad(rollout, has_aux=True))(G[0])
    assert_trees_close((value, gradient), jax.value_and_grad(lambda G: loss(solve(costs, G)))(G[0]))
    assert iterations < sum(solve(cost, G[0]).iterations for cost in costs)
    assert_allclose(jax.vmap(rollout)(G)[0][0], value)
    assert_allclose(jax.grad(lambda G: jax.checkpoint(rollout)(G)[0])(G[0]), gradient)


def test_a_sparse_matrix_is_a_pytree(x64):
    solve, q, G = of_cost_and_rows()
    dense, gradient = jax.nn.relu(G[0]), jax.jit(jax.grad(lambda G: loss(solve(q, G))))
    pattern = sp.coo_array(np.asarray(dense))
    assert_allclose(
        gradient(karush.Sparse(pattern, pattern.data)).values, gradient(dense)[dense > 0], atol=1e-9
    )


def test_a_large_integer_does_not_wrap_without_x64():
    assert_allclose(solve_qp([[1]], [-1e10], ub=2**32 + 5).x, [2**32 + 5], rtol=1e-6)


SHARDED = """
import jax, jax.numpy as jnp, numpy as np, karush.jax
from jax.sharding import AxisType, PartitionSpec as P

def solve(ub, q):
    return karush.jax.solve_qp(jnp.eye(2), q, ub=ub).x

mesh = jax.make_mesh((2,), ("i",), axis_types=(AxisType.Auto,))
sharded = jax.shard_map(solve, mesh=mesh, in_specs=(P(), P("i")), out_specs=P("i"))
ub, q = jnp.ones(2), -jnp.arange(8.0).reshape(4, 2) - 0.5
for derive in (jax.grad, jax.hessian):
    got, expected = (jax.jit(derive(lambda ub: (f(ub, q) ** 3).sum()))(ub) for f in (sharded, solve))
    np.testing.assert_allclose(got, expected, rtol=1e-6)
"""


def test_shard_map_sums_a_shared_gradient_over_the_devices():
    two_devices = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", SHARDED], env=two_devices, check=True)


def test_large_results_arrive_whole(x64):
    q = jnp.linspace(-2, 2, 300_003).reshape(-1, 3)
    assert_allclose(jax.jit(lambda q: solve_qp(jnp.eye(3), q, ub=1.0).x)(q), jnp.minimum(-q, 1), atol=1e-12)


def test_prepared_layers_give_what_the_functions_do():
    G, points = np.random.default_rng(0).normal(size=(6, 3)), jnp.linspace(-3, 3, 12).reshape(4, 3)
    ball = {"A": -np.eye(4, 3, -1), "b": np.eye(4)[0], "cones": karush.Cones(second_order=[4])}
    for layer, function, constants in [
        (karush.jax.QPLayer, karush.jax.solve_qp, {"Q": np.eye(3), "G": sp.csr_array(G), "h": [1.0] * 6}),
        (karush.jax.ConeLayer, karush.jax.solve_cone, {"Q": np.eye(3), **ball}),
    ]:
        prepared, whole = (
            jax.jit(jax.jacrev(lambda q, solve=solve: solve(q=q).x))(points)
            for solve in (layer(**constants), partial(function, **constants))
        )
        assert np.allclose(prepared, whole, atol=1e-5) and np.any(whole)


def test_sparse_arrays_of_jax_are_taken_on_their_pattern():
    from jax.experimental.sparse import BCOO, BCSR

    dense, q = jnp.array([[2.0, 1, 0], [1, 2, 0], [0, 0, 4]]), jnp.array([1.0, 2, 3])
    expected = jax.grad(lambda Q: solve_qp(Q, q).x.sum())(dense) * (dense != 0)
    padded, rows = BCOO.fromdense(dense, nse=7), BCSR.fromdense(dense)
    for build, values in [
        (lambda values: BCOO((values, padded.indices), shape=(3, 3)), padded.data),
        (lambda values: BCSR((values, rows.indices, rows.indptr), shape=(3, 3)), rows.data),
    ]:
        gradient = jax.jit(jax.grad(lambda values, build=build: solve_qp(build(values), q).x.sum()))(values)
        assert_allclose(build(gradient).todense(), expected, atol=1e-5)
    with pytest.raises(TypeError, match="indices of Q are traced"):
        jax.jit(solve_qp)(padded, q)


def test_a_traced_array_in_the_numpy_call_points_to_this_front():
    with pytest.raises(TypeError, match=r"q has no values.*karush\.jax"):
        jax.jit(lambda q: karush.solve_qp(np.eye(2), q).x)(jnp.ones(2))
