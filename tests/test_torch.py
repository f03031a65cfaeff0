"""The QP layer as a PyTorch operation."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from problems import KINDS, outputs, random_qp
from torch import func
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import karush
from karush.torch import QPLayer, solve_qp


def tensors(dtype=torch.float64, grad=False, **arguments):
    inputs, options = random_qp(**arguments)
    return {k: torch.tensor(v, dtype=dtype, requires_grad=grad) for k, v in inputs.items()}, options


def learned_layer(dtype=torch.float64):
    """A layer with a learned `G`, and costs to call it with."""
    inputs, _ = tensors(dtype, batch=(6,), shared="Q G h A b lb ub")
    q = inputs.pop("q")
    return QPLayer(**inputs | {"G": torch.nn.Parameter(inputs["G"])}), q


def loss(solution):
    return solution.x.sin().sum() + solution.value.sum() + solution.dual.ineq.square().sum()


def gradients(call, layer, q):
    q = q.clone().requires_grad_()
    return torch.autograd.grad(loss(call(q=q)), (q, layer.G))


def of_cost_and_rows(kind="plain"):
    """One instance's solution as a function of `q` and `G`, and three values of each."""
    inputs, options = tensors(shared="Q h A b lb ub soft", kind=kind)
    q, G = inputs.pop("q"), inputs.pop("G")
    return (lambda q, G: solve_qp(q=q, G=G, **inputs, **options)), q, G


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shared", ["", "Q G A h lb"])
def test_first_and_second_derivatives_in_both_modes(kind, shared):
    inputs, options = tensors(grad=True, seed=1, n=4, m=3, p=1, batch=(2,), shared=shared, kind=kind)

    def solve(*values):
        return outputs(solve_qp(**dict(zip(inputs, values, strict=True)), **options))

    assert gradcheck(solve, tuple(inputs.values()), check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(solve, tuple(inputs.values()), check_fwd_over_rev=True, fast_mode=True)


def test_the_result_is_numpys():
    inputs, _ = random_qp(kind="soft")
    inputs["ub"][1] = -5
    ours = solve_qp(**{k: torch.tensor(v) for k, v in inputs.items()}, on_failure="zero")
    theirs = karush.solve_qp(**inputs, on_failure="zero")
    for name in ("x", "value", "dual", "violation", "status", "ok", "residual", "iterations", "certificate"):
        for pair in zip(
            *(torch.utils._pytree.tree_leaves(getattr(s, name)) for s in (ours, theirs)), strict=True
        ):
            assert_close(pair[0], torch.as_tensor(pair[1]))
    assert ours.method == theirs.method == "active_set"
    with pytest.raises(karush.SolveError, match="Instance 1 is infeasible"):
        solve_qp(**inputs)


@pytest.mark.parametrize("kind", ["plain", "soft_smooth"])
def test_jacobians_and_hessians_agree_in_every_order_of_modes(kind):
    solve, q, G = of_cost_and_rows(kind)
    arguments, both = (q[:2], G[0]), (0, 1)
    jacobian = torch.autograd.functional.jacobian(lambda *a: solve(*a).x, arguments)
    hessian = torch.autograd.functional.hessian(lambda *a: loss(solve(*a)), arguments)
    for inner in (func.jacfwd, func.jacrev):
        assert_close(inner(lambda *a: solve(*a).x, both)(*arguments), jacobian)
        for outer in (func.jacfwd, func.jacrev):
            assert_close(outer(inner(lambda *a: loss(solve(*a)), both), both)(*arguments), hessian)


def test_a_third_derivative_raises():
    solve, q, G = of_cost_and_rows()
    for mode in (func.jacfwd, func.jacrev):
        with pytest.raises(NotImplementedError, match="order 3"):
            mode(mode(mode(lambda G: solve(q[0], G).x.sum())))(G[0])


def test_vmap_is_a_batch_axis():
    solve, q, G = of_cost_and_rows()
    mapped = func.vmap(solve, (1, None))(q.T, G[0])
    assert_close(outputs(mapped), outputs(solve(q, G[0])))
    assert mapped.ok.tolist() == [True] * 3
    assert mapped.method == "active_set"
    assert_close(func.vmap(solve, (None, 0))(q[:2], G).x, solve(q[:2], G[:, None]).x)
    assert_close(func.vmap(func.vmap(solve, (0, None)), (None, 0))(q, G).x, solve(q, G[:, None]).x)
    limits = torch.tensor([0.1, 0.2, 0.3], dtype=torch.float64)
    clipped = func.vmap(lambda ub: solve_qp(torch.eye(3), -torch.ones(3), ub=ub).x)(limits)
    assert_close(clipped, limits[:, None].expand(3, 3).float())


def test_vmap_and_grad_compose_both_ways():
    solve, q, G = of_cost_and_rows()
    gradient = func.grad(lambda G, q: loss(solve(q, G)))
    each = torch.stack([gradient(G[0], cost) for cost in q])
    assert_close(func.vmap(gradient, (None, 0))(G[0], q), each)
    assert_close(func.grad(lambda G: loss(func.vmap(solve, (0, None))(q, G)))(G[0]), each.sum(0))
    penalty = func.grad(lambda G: func.vmap(gradient, (None, 0))(G, q).square().sum())(G[0])
    assert_close(penalty, func.grad(lambda G: sum(gradient(G, cost).square().sum() for cost in q))(G[0]))


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
def test_linearize_does_not_freeze_its_tangent():
    solve, q, G = of_cost_and_rows()
    _, linear = func.linearize(lambda G: solve(q, G).x, G)
    assert_close(linear(G.cos()), func.jvp(lambda G: solve(q, G).x, (G,), (G.cos(),))[1])


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_layer_compiles_to_one_graph(backend):
    layer, q = learned_layer()
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    for costs in (q, q[:4], -q[:3]) if backend == "aot_eager" else (q,):
        assert_close(gradients(compiled, layer, costs), gradients(layer, layer, costs))
    assert compiled(q=q).method == "active_set"


def test_compiled_code_follows_options_warm_starts_and_failures():
    inputs, _ = tensors(torch.float32)

    def solve(inputs, smooth):
        first = solve_qp(**inputs | {"lb": -0.5}, smooth=smooth)
        return solve_qp(**inputs, smooth=smooth, warm=first).x

    compiled = torch.compile(solve, fullgraph=True, backend="aot_eager")
    for smooth in (0.0, 0.1, 0.2):
        assert_close(compiled(inputs, smooth), solve(inputs, smooth))
    with pytest.raises(karush.SolveError, match="invalid"):
        compiled(inputs | {"q": inputs["q"] * torch.nan}, 0.0)


def test_compiled_code_tells_layers_apart():
    rows = [sp.coo_array(([1.0], ([0], [column])), shape=(1, 2)) for column in (0, 1)]
    solve = torch.compile(lambda layer, q: layer(q=q).x, fullgraph=True, backend="aot_eager")
    answers = [solve(QPLayer(Q=np.eye(2), G=G, h=[0.0]), -torch.ones(2)).tolist() for G in rows]
    assert answers == [[0, 1], [1, 0]]


def test_transforms_compile():
    solve, q, G = of_cost_and_rows()
    per_sample = func.vmap(func.grad(lambda G, q: loss(solve(q, G))), (None, 0))
    assert_close(torch.compile(per_sample, fullgraph=True, backend="aot_eager")(G[0], q), per_sample(G[0], q))


def test_autocast_solves_in_single_precision():
    layer, q = learned_layer(torch.float32)
    network = torch.nn.Linear(5, 5)
    with torch.autocast("cpu", torch.bfloat16):
        cost = network(q)
        x = layer(q=cost).x
    assert (cost.dtype, x.dtype) == (torch.bfloat16, torch.float32)
    assert_close(x, layer(q=cost.float()).x)
    x.sum().backward()
    assert network.weight.grad.abs().sum() > 0


def test_tensors_decide_the_precision():
    layer = QPLayer(Q=np.eye(2) / 3, ub=0.1)
    assert layer(q=-torch.ones(2)).x.dtype == torch.float32
    assert layer(q=torch.tensor([1, -1], dtype=torch.float64)).x.tolist() == pytest.approx(
        [-3, 0.1], rel=1e-14
    )
    assert solve_qp(torch.eye(2, dtype=torch.float64), torch.ones(2)).x.dtype == torch.float64


def test_state_dict_and_to_reach_the_solver():
    (layer, q), other = learned_layer(), QPLayer(**tensors(seed=3, batch=())[0] | {"q": None})
    assert [name for name, _ in layer.named_parameters()] == ["G"]
    assert not torch.allclose(other(q=q).x, layer(q=q).x)
    torch.save(layer.state_dict(), file := io.BytesIO())
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_close(other(q=q).x, layer(q=q).x)
    assert_close(other.to(torch.float32)(q=q.float()).x, layer(q=q).x.float(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_are_equal_and_independent(used, clone):
    layer, q = learned_layer()
    if used:
        loss(layer(q=q)).backward()
    twin = clone(layer)
    expected = gradients(layer, layer, q)
    layer.h.mul_(2)
    assert_close(gradients(twin, twin, q), expected)


def test_calls_do_not_disturb_each_others_backward():
    inputs, _ = tensors(n=20, batch=(2, 3), shared="Q A b h lb ub")
    q, G = inputs.pop("q").requires_grad_(), inputs.pop("G")[:, 0].requires_grad_()
    layer = QPLayer(**inputs)
    total = loss(layer(q=q[0], G=G[0])) + loss(layer(q=q[1], G=G[1]))
    expected = torch.autograd.grad(loss(layer(q=q, G=G[:, None])), (q, G))
    for _ in range(2):
        assert_close(torch.autograd.grad(total, (q, G), retain_graph=True), expected)


def test_an_input_changed_before_backward_is_refused():
    layer, q = learned_layer()
    total = loss(layer(q=q))
    layer.Q.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_data_loader_workers_solve_after_a_fork():
    layer, q = learned_layer()
    layer.requires_grad_(False)
    costs = q.repeat(400, 1)
    expected = layer(q=costs).x
    loader = torch.utils.data.DataLoader(
        costs, 1200, num_workers=2, multiprocessing_context="fork", timeout=60,
        collate_fn=lambda rows: layer(q=torch.stack(rows)),
    )  # fmt: skip
    assert_close(torch.cat([solution.x for solution in loader]), expected)


def test_eight_threads_share_one_layer():
    layer, q = learned_layer()
    costs = [q.roll(shift, 1) * scale for shift in range(5) for scale in range(-8, 8)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda q: gradients(layer, layer, q), costs))
    assert_close(together, [gradients(layer, layer, q) for q in costs])


@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_matrices_get_gradients_on_their_pattern():
    solve, q, G = of_cost_and_rows()
    dense = G[0].relu().requires_grad_()
    (expected,) = torch.autograd.grad(loss(solve(q, dense)), dense)
    for sparse in (
        dense.detach().to_sparse().requires_grad_(),
        dense.detach().to_sparse_csr().requires_grad_(),
    ):
        assert_close(
            torch.autograd.grad(loss(solve(q, sparse)), sparse)[0].to_dense(), expected * (dense > 0)
        )
    pattern = sp.coo_array(dense.detach().numpy())
    gradient = func.grad(lambda values: loss(solve(q, karush.Sparse(pattern, values))))
    assert_close(gradient(torch.tensor(pattern.data)), expected[dense > 0])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q": torch.ones(5, dtype=torch.complex64)}, TypeError, "q must hold real"),
        ({"h": "tight"}, TypeError, "h must hold real"),
        ({"b": torch.ones(7)}, ValueError, r"b has shape \(7,\)"),
        ({"q": None}, ValueError, "q is required"),
        ({"eps": 1e-3}, TypeError, "eps"),
    ],
)
def test_bad_input_is_named(change, error, message):
    for solve in (solve_qp, QPLayer()):
        with pytest.raises(error, match=message):
            solve(**tensors()[0] | change)


def test_forward_mode_sees_through_an_inner_second_derivative():
    def curvature(weight):  # x = -1 / t, and the second derivative of (weight x)^2 at t = 1 is 6 weight^2
        def loss(t):
            return (weight * solve_qp(t.reshape(1, 1), torch.ones(1)).x).square().sum()

        return func.hessian(loss)(torch.tensor(1.0))

    for outer in (func.jacfwd, func.jacrev):
        assert_close(outer(curvature)(torch.tensor(2.0)), torch.tensor(24.0))


def test_a_derivative_that_nobody_reads_is_not_taken():
    def loss(t):
        return solve_qp(t.reshape(1, 1), torch.ones(1)).x.square().sum()

    one = torch.tensor(1.0)  # `hvp` runs backward three times, for a second derivative
    assert_close(torch.autograd.functional.hvp(loss, one, one)[1], 6 * one)


def test_a_list_of_tensors_is_refused():
    with pytest.raises(TypeError, match="q is a list that holds tensors"):
        solve_qp(torch.eye(2), [[torch.tensor(1.0), 2.0]])
