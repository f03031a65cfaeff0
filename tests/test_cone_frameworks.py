"""The cone layer in PyTorch and JAX."""

import copy
from functools import partial

import jax
import numpy as np
import pytest
import torch
from cone_problems import MIXED, outputs, planted
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from torch import func
from torch.testing import assert_close

import karush
import karush.jax
import karush.torch
from karush import Cones

SMALL = Cones(zero=1, second_order=[3], psd=[2], exponential=1)


def tensors(cones=SMALL, **arguments):
    return [torch.tensor(value) for value in planted(cones, **arguments)[0].values()]


def loss(solution):
    return (solution.x**2).sum() + solution.value.sum() + (solution.slack**2).sum() + (solution.dual**2).sum()


def expected_gradients(inputs, cones):
    sol = karush.solve_cone(*map(np.asarray, inputs), cones)
    return sol.vjp(2 * sol.x, value=1.0, slack=2 * sol.slack, dual=2 * sol.dual)


@pytest.mark.parametrize("shared", ["", "Q A"])
def test_torch_derivatives_in_both_modes(shared):
    inputs = [tensor.requires_grad_() for tensor in tensors(batch=(2,), shared=shared)]

    def solve(*inputs):
        return outputs(karush.torch.solve_cone(*inputs, SMALL))

    assert torch.autograd.gradcheck(solve, inputs, check_forward_ad=True, fast_mode=True)
    (gradient,) = torch.autograd.grad(solve(*inputs)[0].sum(), inputs[1], create_graph=True)
    with pytest.raises(NotImplementedError, match="order 2"):
        gradient.sum().backward()


def test_torch_maps_and_takes_sparse_tensors_and_single_precision():
    Q, q, A, b = inputs = tensors(batch=(3,), shared="Q A")
    expected = expected_gradients(inputs, SMALL)
    gradient = func.grad(lambda A, q, b: loss(karush.torch.solve_cone(Q, q, A, b, SMALL)))
    assert_allclose(func.vmap(gradient, (None, 0, 0))(A, q, b).sum(0), expected["A"], atol=1e-8)
    rows = A.float().to_sparse().requires_grad_()
    solution = karush.torch.solve_cone(Q.float(), q.float(), rows, b.float(), SMALL)
    loss(solution).backward()
    assert solution.dual.dtype == torch.float32 and solution.method == "splitting"
    assert_allclose(rows.grad.to_dense(), expected["A"], rtol=1e-3, atol=1e-3)


def test_torch_compiles_with_a_warm_start_and_tells_cones_apart():
    def solve(Q, q, A, b, cones):
        first = karush.torch.solve_cone(Q, q + 0.01, A, b, cones)
        return loss(karush.torch.solve_cone(Q, q, A, b, cones, warm=first))

    compiled = torch.compile(solve, fullgraph=True, backend="aot_eager")
    for cones in (Cones(second_order=[2, 4]), Cones(second_order=[3, 3]), Cones(power=[0.3, 0.6])):
        Q, q, A, b = inputs = tensors(cones, batch=(2,))
        expected = expected_gradients(inputs, cones)["q"]
        (gradient,) = torch.autograd.grad(compiled(Q, q.requires_grad_(), A, b, cones), q)
        assert_close(gradient, torch.tensor(expected))


def test_a_layer_learns_its_parameters_and_keeps_its_constants():
    Q, q, A, b = inputs = tensors(batch=(3,), shared="Q A")
    expected = expected_gradients(inputs, SMALL)["b"]
    layer = copy.deepcopy(karush.torch.ConeLayer(SMALL, Q=Q, A=A.to_sparse(), b=torch.nn.Parameter(b)))
    assert set(layer.state_dict()) == set("QAb")
    for call in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        assert_allclose(torch.autograd.grad(loss(call(q=q)), layer.b)[0], expected, atol=1e-8)
    layer.load_state_dict(layer.state_dict() | {"Q": 2 * Q})
    assert_close(layer(q=q).x, karush.torch.solve_cone(2 * Q, q, A, b, SMALL).x)


def test_jax_derivatives_in_both_modes_under_jit_and_vmap():
    inputs = tuple(planted(MIXED, batch=(3,), shared="Q A")[0].values())
    solve = partial(karush.jax.solve_cone, cones=MIXED)
    with jax.enable_x64():
        check_grads(jax.jit(lambda *inputs: outputs(solve(*inputs))), inputs, order=1, eps=1e-6, rtol=1e-4)
        gradient = jax.grad(lambda Q, q, A, b: loss(solve(Q, q, A, b, warm=solve(Q, q + 0.01, A, b))), 2)
        each = jax.jit(jax.vmap(gradient, (None, 0, None, 0)))(*inputs)
        assert_allclose(each.sum(0), expected_gradients(inputs, MIXED)["A"], atol=1e-7)


def test_jax_reports_failures_and_gives_them_no_gradient():
    Q, q, A, b = planted(SMALL, batch=(2,))[0].values()
    q[1] = np.nan
    solve = jax.jit(partial(karush.jax.solve_cone, on_failure="zero"))
    solution = solve(Q, q, A, b, SMALL)
    assert list(solution.ok) == [True, False] and solution.certificate.dual.shape == b.shape
    gradient = jax.grad(lambda b: loss(solve(Q, q, A, b, SMALL)))(b)
    assert gradient.dtype == np.float32 and gradient[0].any() and not gradient[1].any()
    with pytest.raises(karush.SolveError, match="Instance 1 is invalid"):
        karush.jax.solve_cone(Q, q, A, b, SMALL)
