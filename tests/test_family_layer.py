"""Derivatives of a family's solutions against finite differences and closed forms, in every front."""

import copy
import pickle

import numpy as np
import pytest

import karush
from karush import Family, families
from nonlinear_workloads import WORKLOADS, redrawn


def outputs(solution):
    return [solution.x, solution.value, *solution.dual]


def check_derivatives(family, data, step=1e-5, tolerance=1e-5):
    """Every output along a random change of each parameter, then the reverse mode against the forward."""
    rng, solution = np.random.default_rng(0), family.solve(data)
    weights = [rng.normal(size=output.shape) for output in outputs(solution)]
    gradients = solution.vjp(weights[0], value=weights[1], dual=karush.Dual(*weights[2:]))
    for name, array in data.items():
        change = rng.normal(size=np.shape(array))
        exact = outputs(solution.jvp(**{name: change}))
        above, below = (
            outputs(family.solve(data | {name: array + h * change}, warm=solution)) for h in (step, -step)
        )
        sizes = [
            abs(solution.x).max(),
            abs(solution.value).max(),
            *[abs(np.concatenate(solution.dual, -1)).max()] * 4,
        ]
        for found, up, down, size in zip(exact, above, below, sizes, strict=True):
            scale = 1e-3 * size + abs(found).max(initial=0)
            np.testing.assert_allclose(found, (up - down) / (2 * step), rtol=0, atol=tolerance * scale + 1e-9)
        terms = [np.sum(weight * found) for weight, found in zip(weights, exact, strict=True)]
        assert gradients[name].shape == np.shape(array)
        assert np.sum(gradients[name] * change) == pytest.approx(sum(terms), abs=1e-8 * np.abs(terms).sum())


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_benchmark_family_matches_finite_differences(name, request):
    if "acopf" in name:
        request.getfixturevalue("public_data")
    workload = WORKLOADS[name](2)
    check_derivatives(
        workload.traced(),
        workload.sample(np.random.default_rng(3), 3),
        tolerance=2e-4 if "acopf" in name else 1e-5,
    )


@pytest.mark.parametrize("build", [families.acopf, families.dcopf])
@pytest.mark.parametrize("case", ["case5_pjm", "case24_ieee_rts", "case30_ieee"])
def test_power_flow_matches_finite_differences(public_data, build, case):
    family = build(public_data / "pglib_opf" / f"pglib_opf_{case}.m")
    check_derivatives(family, families.sample(family, 2), step=1e-4, tolerance=2e-4)


def mixed():
    """At `DATA` a row, both kinds of bound and a fixed variable are active, with multipliers far from 1."""
    return Family(
        6,
        {"c": 6, "M": (2, 6), "r": ()},
        lambda y, c, M, r: 40 * np.sum(np.cosh(y - c)) + r * y[0] * y[1] + r**2,
        lambda y, c, M, r: [y[2:4] @ y[2:4] - r, y[0] - 9 * r, y[1] - np.inf],
        lambda y, c, M, r: M[0] @ np.sin(y) - 0.1 * M[1].sum(),
        lb=[-0.5, -3, -3, -3, 0.2, -np.inf],
        ub=[3, 0.4, 3, 3, 0.2, np.inf],
    )


_rng = np.random.default_rng(1)
DATA = {
    "c": np.array([-2, 2, 1.5, -1, 0.5, 0]) + 0.1 * _rng.normal(size=(2, 1, 6)),
    "M": 0.1 * _rng.normal(size=(3, 2, 6)) + [0, 0, 0, 0, 0, 1],
    "r": np.array(0.7),
}


def test_every_parameter_and_output_with_broadcasting():
    dual = mixed().solve(DATA).dual
    assert min(dual.lb[..., 0].min(), dual.ub[..., [1, 4]].min(), dual.ineq[..., 0].min()) > 5
    check_derivatives(mixed(), DATA, tolerance=1e-7)


def test_dense_matrices_that_are_parameters():
    workload = redrawn(0, 60, 30)
    data = workload.sample(np.random.default_rng(0), 2)
    check_derivatives(workload.traced(), data | {"A": data["A"][0]})


def test_a_saddle_of_the_lagrangian_has_the_eigenvalue_derivative():
    """The Hessian is indefinite, and convex only along the sphere."""
    S = np.random.default_rng(0).normal(size=(40, 40))
    family = Family(40, {"S": (40, 40)}, lambda y, S: y @ S @ y, equalities=lambda y, S: y @ y - 1)
    solution, (values, vectors) = family.solve({"S": S}), np.linalg.eigh((S + S.T) / 2)
    assert solution.value == pytest.approx(values[0])
    np.testing.assert_allclose(
        solution.vjp(dual={"eq": -1})["S"], np.outer(vectors[:, 0], vectors[:, 0]), atol=1e-9
    )
    check_derivatives(family, {"S": S})


@pytest.mark.parametrize("n", [3, 60])
def test_a_root_has_the_implicit_function_derivative(n):
    rng = np.random.default_rng(0)
    W, x, weight = rng.normal(size=(n, n)) / np.sqrt(4 * n), rng.normal(size=n), rng.normal(size=n)
    solution = Family(n, {"x": n}, equalities=lambda z, x: np.tanh(W @ z + x) - z).solve({"x": x})
    slopes = 1 - solution.x**2
    np.testing.assert_allclose(solution.x, np.tanh(W @ solution.x + x), atol=1e-13)
    expected = slopes * np.linalg.solve(np.eye(n) - W.T * slopes, weight)
    np.testing.assert_allclose(solution.vjp(weight)["x"], expected, atol=1e-11)


def test_repeated_rows_and_kinks_stay_finite():
    twice = Family(
        2, {"a": ()}, lambda y, a: np.exp(y).sum(), equalities=lambda y, a: [y.sum() - a, 2 * (y.sum() - a)]
    )
    np.testing.assert_allclose(twice.solve({"a": 0.3}).jvp(a=1.0).x, [0.5, 0.5])
    kink = Family(1, {"a": ()}, lambda y, a: np.cosh(y - a), lb=0).solve({"a": [-1.0, 0.0, 1.0]})
    below, on, above = kink.vjp(1.0)["a"]
    assert below == 0 and 0 <= on <= 1 + 1e-12 and above == pytest.approx(1)


def test_a_failed_instance_has_zero_gradient_and_spares_the_others():
    family = Family(
        2, {"low": (), "w": ()}, lambda y, low, w: w * np.cosh(y).sum(), lambda y, low, w: low - y.sum(), ub=1
    )
    solution = family.solve({"low": [1.0, 3.0, np.nan], "w": 2.0}, on_failure="nan")
    gradients = solution.vjp([[1, 1], [np.nan] * 2, [1, 1]], value=1.0)
    np.testing.assert_allclose(gradients["low"], [1 + 2 * np.sinh(0.5), 0, 0])
    assert gradients["w"] == pytest.approx(2 * np.cosh(0.5)) and not solution.jvp(w=1.0).value[1:].any()


def test_what_has_no_derivative_is_an_error():
    circle = Family(2, {"r": ()}, equalities=lambda y, r: y @ y - r).solve({"r": 1.0})
    with pytest.raises(ValueError, match="1 equalities do not determine 2 variables"):
        circle.vjp(1.0)
    steep = Family(1, {"a": ()}, lambda y, a: np.cosh(y - np.sqrt(a))).solve({"a": [1.0, 0.0]})
    with pytest.raises(ArithmeticError, match="instance 1"):
        steep.vjp(1.0)
    data = copy.deepcopy(DATA)
    solution = mixed().solve(data)
    with pytest.raises(ValueError, match="'q' is not an input"):
        solution.jvp(q=1.0)
    data["c"] += 1
    with pytest.raises(ValueError, match="modified in place"):
        solution.vjp(1.0)


class TestTorch:
    @pytest.fixture(autouse=True)
    def framework(self):
        self.torch = pytest.importorskip("torch")
        self.layer = pytest.importorskip("karush.torch").FamilyLayer(mixed())
        self.inputs = [self.torch.tensor(array, requires_grad=True) for array in DATA.values()]

    def solve(self, *inputs, **guess):
        return self.layer(dict(zip(DATA, inputs, strict=True)), **guess)

    def test_gradcheck_in_both_modes(self):
        function = lambda *inputs: tuple(outputs(self.solve(*inputs)))  # noqa: E731
        assert self.torch.autograd.gradcheck(function, self.inputs, check_forward_ad=True, fast_mode=True)

    def test_transforms_compilation_and_copies(self):
        torch, (c, M, r) = self.torch, (tensor.detach() for tensor in self.inputs)
        expected = mixed().solve(DATA | {"M": DATA["M"][0]}).vjp(1.0)["c"]
        total = lambda c: self.solve(c, M[0], r).x.sum()  # noqa: E731
        np.testing.assert_allclose(torch.vmap(torch.func.grad(total))(c), expected, atol=1e-10)
        np.testing.assert_allclose(torch.func.jacfwd(total)(c), expected, atol=1e-10)
        self.layer = pickle.loads(pickle.dumps(copy.deepcopy(self.layer)))
        torch.compile(total, fullgraph=True, backend="aot_eager")(self.inputs[0]).backward()
        np.testing.assert_allclose(self.inputs[0].grad, expected, atol=1e-10)

    def test_single_precision_and_a_warm_start_from_an_old_graph(self):
        inputs = [tensor.detach().float().requires_grad_() for tensor in self.inputs]
        first = self.solve(*inputs)
        first.x.sum().backward()
        second = self.solve(*inputs, warm=first)
        second.x.sum().backward()
        assert second.x.dtype == self.torch.float32 and (first.method, second.method) == (
            "interior_point",
            "active_set",
        )
        np.testing.assert_allclose(inputs[1].grad, 2 * mixed().solve(DATA).vjp(1.0)["M"], atol=1e-4)

    def test_a_single_precision_derivative_is_taken_at_the_exact_solution(self):
        family = Family(1, {"p": ()}, lambda y, p: np.exp(y - 1e6) - p * (y - 1e6), start=1e6)
        p = self.torch.tensor([1.1, 1.5], requires_grad=True)
        karush.torch.FamilyLayer(family)({"p": p}).x.sum().backward()
        np.testing.assert_allclose(p.grad, 1 / p.detach(), rtol=1e-6)  # y = 1e6 + log(p)

    def test_errors(self):
        (gradient,) = self.torch.autograd.grad(
            self.solve(*self.inputs).x.sum(), self.inputs[0], create_graph=True
        )
        with pytest.raises(NotImplementedError, match="order 2"):
            gradient.sum().backward()
        with pytest.raises(karush.SolveError, match="infeasible"):
            self.solve(*self.inputs[:2], -1.0)
        with pytest.raises(ValueError, match='"M" is missing'):
            self.layer({"c": self.inputs[0]})


def test_jax_in_both_modes_under_jit_and_vmap():
    jax, layer = pytest.importorskip("jax"), pytest.importorskip("karush.jax").FamilyLayer(mixed())
    reference = mixed().solve(DATA)
    expected = reference.vjp(1.0, value=2.0, dual={"ineq": 3.0})

    def loss(data, warm=None):
        solution = layer(data, warm=warm)
        return solution.x.sum() + 2 * solution.value.sum() + 3 * solution.dual.ineq.sum()

    with jax.enable_x64():
        for transform in (jax.grad, jax.jacfwd):
            for name, gradient in jax.jit(transform(loss))(DATA, layer(DATA)).items():
                np.testing.assert_allclose(gradient, expected[name], rtol=1e-7, atol=1e-9)
        mapped = jax.jit(jax.vmap(lambda c: layer(DATA | {"c": c})))(DATA["c"])
        np.testing.assert_allclose(mapped.x, reference.x, atol=1e-12)
    assert layer(DATA).x.dtype == np.float32
