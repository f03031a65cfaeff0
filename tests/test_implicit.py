"""Roots and fixed points of PyTorch functions."""

import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

import karush
from karush.torch import fixed_point, root


def randn(*shape, seed=0, dtype=torch.float64):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def contraction(n, norm, dtype=torch.float64):
    W = randn(n, n, seed=n, dtype=dtype)
    return norm * W / torch.linalg.matrix_norm(W, 2)


def cell(z, W, x):
    return torch.tanh(z @ W + x)


@pytest.mark.parametrize(("dtype", "atol"), [(torch.float32, 2e-3), (torch.float64, 1e-8)])
@pytest.mark.parametrize("n", [1, 6, 120])
def test_a_network_agrees_with_its_unrolling(dtype, atol, n):
    W, x = contraction(n, 0.9, dtype).requires_grad_(), randn(5, n, dtype=dtype).requires_grad_()
    unrolled = start = torch.zeros_like(x)
    for _ in range(300):
        unrolled = cell(unrolled, W, x)
    expected = torch.autograd.grad(unrolled.sin().sum(), (W, x))
    for z in (fixed_point(lambda z: cell(z, W, x), start), root(lambda z, x: cell(z, W, x) - z, start, x)):
        assert_close(z, unrolled, atol=atol / 10, rtol=0)
        assert_close(torch.autograd.grad(z.sin().sum(), (W, x)), expected, atol=atol, rtol=0)


def test_gradients_match_finite_differences():
    A, b = (randn(4, 4) + 3 * torch.eye(4)).requires_grad_(), randn(2, 3, 4, seed=1).requires_grad_()
    assert gradcheck(lambda A, b: root(lambda z: z @ A + z**3 - b, 0 * b, tol=1e-13), (A, b), fast_mode=True)


@pytest.mark.parametrize("seed", range(5))
def test_indefinite_linear_systems(seed):
    A, b = randn(30, 30, seed=seed), randn(3, 30, seed=seed + 9).requires_grad_()
    z, exact = root(lambda z: z @ A - b, torch.zeros_like(b)), torch.linalg.solve(A, b, left=False)
    assert_close(z, exact, atol=1e-6, rtol=1e-6)
    assert_close(*(torch.autograd.grad(y.sum(), b) for y in (z, exact)), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("scale", [[1e-12, 1e-12], [1e9, 1e9], [1e8, 1.0], [-1.0, 1e-6]])
@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_no_scale_matters(scale, unit):
    def circle_and_line(z):
        x, y = z / unit
        return torch.stack([x * x + y * y - 25, x - y + 1]) * z.new_tensor(scale)

    z = root(circle_and_line, unit * torch.tensor([2.0, 2.5], dtype=torch.float64))
    assert_close(z / unit, z.new_tensor([3.0, 4.0]))


@pytest.mark.parametrize(
    ("residual", "start", "expected"),
    [
        (lambda z: z.exp() - 1, [30.0], [0.0]),
        (lambda z: (z - 2).atan(), [9.0], [2.0]),
        (lambda z: z.log() - 1, [40.0], [torch.e]),
        (lambda z: torch.stack([10 * (z[1] - z[0] ** 2), 1 - z[0]]), [-1.2, 1.0], [1.0, 1.0]),
    ],
)
def test_starts_from_which_plain_steps_diverge(residual, start, expected):
    z = root(residual, torch.tensor(start, dtype=torch.float64))
    assert_close(z, z.new_tensor(expected))


def test_memory_does_not_grow_with_the_steps():
    def saved(norm):
        sizes, W = [], (norm * torch.linalg.qr(randn(40, 40)).Q).requires_grad_()
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
            fixed_point(cell, torch.zeros(3, 40), W, 0.1 * randn(3, 40))
        return sum(sizes)

    assert saved(0.1) == saved(0.99)


def test_failure_is_loud_and_local():
    def residual(z, x, w):
        return w * z * z - x * w**2

    x = torch.tensor([[4.0], [-1.0], [torch.nan], [9.0]], requires_grad=True)
    w, start = torch.tensor(1.0, requires_grad=True), torch.ones(4, 1)
    with pytest.raises(karush.SolveError, match="no root was found for 1, 2") as raised:
        root(residual, start, x, w)
    assert list(raised.value.status) == [0, karush.Status.NOT_CONVERGED, karush.Status.INVALID, 0]
    z = root(residual, start, x, w, on_failure="nan")
    assert_close(z[:, 0], torch.tensor([2, torch.nan, torch.nan, 3]), equal_nan=True, rtol=1e-4, atol=0)
    z.square().sum().backward()
    assert_close(
        (x.grad[:, 0], w.grad), (torch.tensor([1.0, 0, 0, 1]), torch.tensor(13.0)), rtol=1e-4, atol=0
    )


def test_a_gradient_that_does_not_exist_raises():
    x = torch.tensor([[1.0], [0.0]], requires_grad=True)
    z = root(lambda z: z**3 - x, x.detach())
    with pytest.raises(karush.SolveError, match="gradient did not converge for 1"):
        z.sum().backward()


def test_other_derivatives_raise():
    def solve(x):
        return root(lambda z: z**3 + z - x, torch.zeros(2)).sum()

    x = torch.ones(2, requires_grad=True)
    (slope,) = torch.autograd.grad(solve(x), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="order 2"):
        slope.sum().backward()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(solve, (x,), (x,))


def test_constants_need_no_graph_and_the_seed_is_untouched():
    before = torch.get_rng_state()
    assert not root(lambda z: z - 1, torch.zeros(2, 2)).requires_grad
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (torch.sum, {}, r"shape \(2, 3\), not \(\)"),
        (torch.cos, {"tol": 0.0}, "tol must be"),
        (torch.cos, {"max_iter": -1}, "max_iter must be"),
        (torch.cos, {"on_failure": "skip"}, "on_failure must be"),
    ],
)
def test_bad_input_is_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        fixed_point(function, torch.zeros(2, 3), **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("lift", [0.01, 0.1, 3.0])
def test_a_step_that_runs_away_has_no_fixed_point(dtype, lift):
    with pytest.raises(karush.SolveError, match="no root"):
        fixed_point(lambda z: torch.nn.functional.softplus(z) + lift, torch.zeros(3, 1, dtype=dtype))


@pytest.mark.parametrize("rate", [0.9, 0.99, 0.999])
def test_a_slow_contraction_is_solved(rate):
    z = fixed_point(lambda z: rate * z + (1 - rate), torch.zeros(2, 3))
    assert_close(z, torch.ones(2, 3), rtol=1e-3, atol=0)


def test_steady_but_slow_progress_leaves_steps_for_newtons_method():
    W, x = 0.97 * torch.linalg.qr(randn(65, 65)).Q, 0.05 * randn(4, 65)
    z = fixed_point(cell, 0 * x, W, x)
    assert_close(z, cell(z, W, x), atol=1e-9, rtol=0)


def test_the_function_may_work_in_place():
    start, x = torch.zeros(1, 1), torch.ones(1, 1, requires_grad=True)
    z = fixed_point(lambda z: z.mul_(0.5).add_(x), start)
    z.backward()
    assert_close((z.detach(), x.grad, start), (2 * x.detach(), 2 * x.detach(), 0 * start), rtol=1e-5, atol=0)


@pytest.mark.parametrize(("dtype", "atol"), [(torch.float32, 1e-4), (torch.float64, 1e-9)])
def test_the_gradient_ignores_each_equations_scale(dtype, atol):
    M, x = randn(4, 4, dtype=dtype) + 4 * torch.eye(4), randn(2, 4, dtype=dtype).requires_grad_()
    scale = x.new_tensor([1e9, 1, 1e-9, 1e4])
    root(lambda z: scale * (z @ M - x), torch.zeros_like(x)).sum().backward()
    assert_close(x.grad, M.inverse().sum(1).expand(2, 4), rtol=0, atol=atol)


@pytest.mark.parametrize("rate", [0.5, 0.97])
def test_a_large_gradient_does_not_hide_the_error_of_a_small_one(rate):
    W = torch.block_diag(0.01 * torch.eye(3), contraction(9, rate, torch.float32))
    x, weights = randn(2, 12, dtype=torch.float32).requires_grad_(), torch.tensor([1e7] * 3 + [1.0] * 9)
    expected = torch.linalg.solve(torch.eye(12) - W, weights).expand(2, 12)
    for z in (fixed_point(lambda z: z @ W + x, 0 * x), root(lambda z: z @ W + x - z, 0 * x)):
        assert_close(torch.autograd.grad((z * weights).sum(), x)[0], expected, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.vmap])
def test_torch_func_is_refused_by_name(transform):
    with pytest.raises(NotImplementedError, match="under torch"):
        transform(lambda x: root(lambda z: z - x, torch.zeros(2)).sum())(torch.ones(2, 2)[0])


@pytest.mark.parametrize("start", [[1e6, 2.5], [9e5, 1.0], [1.0, 1.0]])
def test_a_large_unknown_does_not_hide_the_error_of_a_small_one(start):
    x = torch.tensor([1e6, 4.0], requires_grad=True)
    found = root(lambda z: torch.stack([z[0], z[1] ** 2]) - x, torch.tensor(start))
    fixed = fixed_point(lambda z: torch.stack([x[0], (z[1] + x[1] / z[1]) / 2]), torch.tensor(start))
    for z in (found, fixed):
        assert_close(z.abs(), torch.tensor([1e6, 2]), rtol=1e-3, atol=0)
        assert_close(torch.autograd.grad(z.abs().sum(), x)[0], torch.tensor([1, 0.25]), rtol=1e-3, atol=0)
