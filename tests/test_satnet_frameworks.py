import copy
import pickle

import numpy as np
import pytest

import karush

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
karush_torch, karush_jax = pytest.importorskip("karush.torch"), pytest.importorskip("karush.jax")

OPTIONS = {"n": 5, "m": 8, "aux": 2, "max_iter": 20_000, "eps": 1e-24, "seed": 1}
RNG = np.random.default_rng(0)
Z, EVIDENCE = RNG.uniform(0.1, 0.9, (2, 5)), 0.1 * RNG.standard_normal((2, 5))
IS_INPUT = np.array([[1, 1, 0, 1, 0], [0, 1, 1, 1, 0]], np.int32)


def reference():
    """The output and the gradients of its sum, from NumPy."""
    output, pull_back = karush.SATNet(**OPTIONS).vjp(Z, IS_INPUT, EVIDENCE)
    return output, pull_back(np.ones_like(Z))


def test_torch_takes_the_original_call_and_state():
    layer = karush_torch.SATNet(3, 4, 2, 40, 1e-4, 1e-2, True)
    layer.load_state_dict({"S": torch.randn(6, 4)})
    z = torch.tensor([[1.0, 0.25, 0.0]])
    output = layer(z, torch.IntTensor([[1, 1, 0]]))
    assert list(layer.state_dict()) == ["S"] and output.dtype == torch.float32
    assert output[0, :2].tolist() == [1.0, 0.25]
    assert torch.equal(pickle.loads(pickle.dumps(copy.deepcopy(layer)))(z, [True, True, False]), output)
    assert not layer.decode(z, [1, 1, 0]).requires_grad
    assert "n=3, m=4, aux=2" in repr(layer)


def test_torch_repeats_from_its_generator_or_a_seed():
    drawn = []
    for seed in (None, None, 7):
        torch.manual_seed(0)
        drawn.append(karush_torch.SATNet(3, 4, seed=seed).S.detach().numpy())
    np.testing.assert_array_equal(drawn[0], drawn[1])
    np.testing.assert_array_equal(drawn[2], karush.SATNet(3, 4, seed=7).S)


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_torch_derivatives_match_finite_differences_in_both_modes():
    layer = karush_torch.SATNet(**OPTIONS).double()

    def call(clauses, z, evidence):
        return torch.func.functional_call(layer, {"S": clauses}, (z, IS_INPUT, evidence))

    inputs = [torch.tensor(array, requires_grad=True) for array in (layer.S.detach().numpy(), Z, EVIDENCE)]
    assert torch.autograd.gradcheck(call, inputs, atol=1e-4, check_forward_ad=True)
    assert layer.convergence.backward.converged.all()
    forward, reverse = (
        jacobian(call, (0, 1, 2))(*inputs) for jacobian in (torch.func.jacfwd, torch.func.jacrev)
    )
    torch.testing.assert_close(forward, reverse, atol=1e-7, rtol=0)
    with pytest.raises(NotImplementedError, match="order 2"):
        torch.autograd.gradgradcheck(call, inputs)


def test_torch_compiles():
    layer, (expected, gradients) = karush_torch.SATNet(**OPTIONS).double(), reference()
    output = torch.compile(layer, fullgraph=True, backend="aot_eager")(
        *map(torch.tensor, (Z, IS_INPUT, EVIDENCE))
    )
    output.sum().backward()
    np.testing.assert_allclose(output.detach(), expected, atol=1e-9)
    np.testing.assert_allclose(layer.S.grad, gradients.S, atol=1e-5)


def test_torch_learns_exclusive_or():
    layer = karush_torch.SATNet(3, 8, aux=4, seed=0)
    table, optimizer = (
        torch.tensor([[0.0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]),
        torch.optim.Adam([layer.S], 0.05),
    )
    for _ in range(200):
        optimizer.zero_grad()
        output = layer(table * torch.tensor([1, 1, 0]), [1, 1, 0])
        torch.nn.functional.binary_cross_entropy(output, table).backward()
        optimizer.step()
    assert torch.equal(output.round(), table)


def test_jax_layers_are_pytrees_under_jit_grad_and_vmap():
    expected, gradients = reference()
    with jax.enable_x64():
        layer = karush_jax.SATNet(**OPTIONS)

        def loss(layer, z, is_input, evidence):
            return layer(z, is_input, evidence).sum()

        for_layer, for_z = jax.jit(jax.grad(loss, (0, 1)))(layer, Z, IS_INPUT, EVIDENCE)
        each = jax.vmap(jax.grad(loss), (None, 0, 0, 0))(layer, Z, IS_INPUT, EVIDENCE)
        np.testing.assert_allclose(layer(Z, IS_INPUT, EVIDENCE), expected, atol=1e-9)
        np.testing.assert_allclose(for_layer.S, gradients.S, atol=1e-5)
        np.testing.assert_allclose(for_z, gradients.z, atol=1e-9)
        np.testing.assert_allclose(each.S.sum(0), for_layer.S, atol=1e-9)
        decoded = jax.jit(layer.decode)(Z, IS_INPUT)
        np.testing.assert_allclose(decoded, karush.SATNet(**OPTIONS).decode(Z, IS_INPUT), atol=1e-9)
    assert layer.convergence.backward.converged.all()
    assert karush_jax.SATNet(**OPTIONS)(Z, IS_INPUT).dtype == np.float32


def test_jax_layers_with_the_same_options_are_one_kind_of_pytree():
    first, second = karush_jax.SATNet(3, 4), pickle.loads(pickle.dumps(karush_jax.SATNet(3, 4)))
    second.S = 2 * second.S
    np.testing.assert_allclose(jax.tree.map(lambda a, b: b - a, first, second).S, first.S)
    call = jax.jit(lambda layer, z: layer(z, [1, 0, 0]))
    for layer, count in ((first, 2), (first, 5), (second, 2)):
        call(layer, np.ones((count, 3))).block_until_ready()
        assert layer.convergence.forward.iterations.shape == (count,)
