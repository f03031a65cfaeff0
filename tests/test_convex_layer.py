"""The CVXPY layer: its answers beside SCS's, its derivatives, and what it refuses."""

import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import torch
from convex_problems import CONIC, QPS, constant, minimize
from cvxpy.transforms.partial_optimize import partial_optimize
from numpy.testing import assert_allclose
from torch.autograd import gradcheck, gradgradcheck

import karush
from karush.torch import ConvexLayer

CASES = QPS | CONIC
pytestmark = pytest.mark.filterwarnings("ignore:You are solving a parameterized problem that is not DPP")


def layer_of(case, **options):
    return ConvexLayer(case.problem, case.parameters, case.variables, gp=case.gp, **options)


def tensors(values, grad=False):
    return [torch.tensor(value, requires_grad=grad) for value in values]


def flat_duals(solution):
    return [part for dual in solution.dual for part in (dual if isinstance(dual, tuple) else [dual])]


def everything(layer):
    def solve(*values):
        solution = layer.solve(*values)
        return *solution.variables, solution.value, *flat_duals(solution)

    return solve


@pytest.mark.parametrize("name", CASES)
def test_variables_value_and_multipliers_match_scs(name):
    case = CASES[name]()
    layer, values = layer_of(case), case.values((3,))
    solution, called = layer.solve(*tensors(values)), layer(*tensors(values))
    assert solution.ok.all() and all(map(torch.equal, called, solution.variables))
    for k in range(3):
        variables, value, duals = case.reference([value[k] for value in values])
        assert_allclose(solution.value[k], value, rtol=1e-7, atol=1e-7)
        for ours, theirs in zip([*called, *flat_duals(solution)], [*variables, *duals], strict=True):
            assert_allclose(ours[k], np.reshape(theirs, ours.shape[1:]), rtol=1e-6, atol=1e-6)
        assert [tuple(ours.shape[1:]) for ours in called] == [v.shape for v in case.variables]


@pytest.mark.parametrize("name", CASES)
def test_derivatives_match_finite_differences_with_shared_and_batched_parameters(name):
    case = CASES[name]()
    solve, batched, shared = everything(layer_of(case)), case.values((2,), seed=1), case.values(seed=2)
    for parity in (0, 1):
        mixed = [pair[(k + parity) % 2] for k, pair in enumerate(zip(batched, shared, strict=True))]
        assert gradcheck(solve, tensors(mixed, True), check_forward_ad=True, fast_mode=True)
    if name in QPS:
        assert gradgradcheck(solve, tensors(mixed, True), check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("projection", (4, 1, 3)),
        ("lasso", (6, 0, 6)),
        ("robust_regression", (4, 0, 7)),
        ("concave", (3, 0, 4)),
    ],
)
def test_a_qp_keeps_its_own_variables_and_its_bounds_are_bounds(name, sizes):
    data = layer_of(QPS[name]())._program.data
    assert tuple(part.shape[0] if part else 0 for part in (data[1], data[5], data[3])) == sizes


def test_an_ill_conditioned_square_is_not_multiplied_out():
    x, b = cp.Variable(8), cp.Parameter(30)
    powers, planted = np.vander(np.linspace(0, 1, 30), 8), constant(8)
    (found,) = layer_of(minimize(cp.sum_squares(powers @ x - b), [], x))(torch.tensor(powers @ planted))
    assert_allclose(found, planted, atol=1e-7)


@pytest.mark.parametrize("curved", [False, True])
def test_a_parameter_matrix_is_squared_only_while_it_is_well_conditioned(curved):
    x, A, b = cp.Variable(8), cp.Parameter((30, 8)), cp.Parameter(30)
    limit = cp.norm(x) <= 100 if curved else x <= 100
    layer = ConvexLayer(
        cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b)), [limit]), [A, b], [x], on_failure="zero"
    )
    plain, powers, planted = constant(30, 8), np.vander(np.linspace(0, 1, 30), 8), constant(8)
    assert layer._program.fallback is not None
    for matrix in (plain, powers):
        values = tensors([matrix, matrix @ planted], True)
        solution = layer.solve(*values)
        assert solution.ok and solution.iterations.shape == () and abs(solution.value) < 1e-10
        assert_allclose(solution.variables[0].detach(), planted, atol=1e-4 if curved else 1e-7)
        gradient, inverse = (
            torch.autograd.grad(solution.variables[0][0], values[1])[0],
            np.linalg.pinv(matrix)[0],
        )
        assert_allclose(gradient, inverse, atol=1e-5 * abs(inverse).max())
    values = tensors([np.array([plain, plain * np.nan]), plain @ planted], True)
    solution = layer.solve(*values)
    gradient = torch.autograd.grad(solution.variables[0].sum(), values[0])[0]
    assert solution.ok.tolist() == [True, False] and gradient[0].any() and not gradient[1].any()


def test_batch_axes_broadcast_and_may_be_empty():
    case = QPS["least_squares"]()
    layer, (A, b) = layer_of(case), tensors(case.values((4,)))
    (grid,) = layer(A[:3, None], b)
    assert grid.shape == (3, 4, 3) and torch.allclose(grid[2, 1], layer(A[2], b[1])[0])
    assert layer.solve(A[:0], b[0]).value.shape == (0,)


def test_a_parameter_that_reaches_only_the_value_still_makes_a_batch():
    x, fixed = cp.Variable(), cp.Parameter()
    shift = torch.tensor([1.0, 2.0], requires_grad=True)
    solution = layer_of(minimize((x - 3) ** 2 + 2 * fixed, [], x)).solve(shift)
    assert solution.variables[0].tolist() == [3, 3] and solution.value.tolist() == [2, 4]
    assert torch.autograd.grad(solution.value.sum(), shift, retain_graph=True)[0].tolist() == [2, 2]
    assert torch.autograd.grad(solution.variables[0].sum(), shift)[0].tolist() == [0, 0]


def test_a_repeated_parameter_gets_a_gradient_for_each_repeat():
    case = QPS["robust_regression"]()
    layer, values = layer_of(case), tensors(case.values(), True)
    repeated = [value.expand(3, *value.shape) for value in values]
    each = torch.autograd.grad(layer(*repeated)[0].sum(), repeated)
    for gradients, alone in zip(each, torch.autograd.grad(layer(*values)[0].sum(), values), strict=True):
        assert torch.allclose(gradients, alone.expand_as(gradients))


def test_multipliers_can_be_listed_among_the_variables():
    case = CONIC["second_order"]()
    cone, values = case.problem.constraints[0], tensors(case.values())
    heads, x, tails = ConvexLayer(
        case.problem, case.parameters, [cone.dual_variables[0], case.variables[0], cone.dual_variables[1]]
    )(*values)
    solution = layer_of(case).solve(*values)
    assert all(map(torch.allclose, (x, heads, tails), (solution.variables[0], *solution.dual[0])))

    case = QPS["projection"]()
    layer = ConvexLayer(case.problem, case.parameters, [case.problem.constraints[1]])
    values = tensors(case.values())
    assert torch.equal(layer(*values)[0], layer.solve(*values).dual[1])


@pytest.mark.parametrize("kind", ["qp", "cone", "gp"])
@pytest.mark.parametrize("fill", ["nan", "zero"])
def test_a_failure_is_loud_and_local(kind, fill):
    x, target, limit = cp.Variable(2, pos=True), cp.Parameter(2, pos=True), cp.Parameter(pos=True)
    cost = {"qp": cp.sum_squares(x - target), "cone": cp.norm(x - target), "gp": cp.sum(target / x)}[kind]
    layer = layer_of(minimize(cost, [x >= 1, x <= limit], x, gp=kind == "gp"))
    values = tensors([[[3.0, 4], [3, 4], [np.nan, 4]], np.array([2, 0.5, 2])], True)
    with pytest.raises(karush.SolveError, match="Instance 1 is infeasible"):
        layer(*values)

    solution = layer.solve(*values, on_failure=fill)
    assert solution.status.tolist() == [karush.Status.SOLVED, karush.Status.INFEASIBLE, karush.Status.INVALID]
    outputs = [*solution.variables, solution.value, *solution.dual]
    for output in outputs:
        assert_allclose(output[1:].detach(), np.nan if fill == "nan" else 0)
    assert_allclose(outputs[0][0].detach(), 2, rtol=1e-6)
    for gradient in torch.autograd.grad(sum(output.sum() for output in outputs), values):
        assert gradient[0].isfinite().all() and not gradient[1:].any()


@pytest.mark.parametrize("name", ["lasso", "softmax"])
def test_a_warm_start_saves_steps_and_keeps_the_answer(name):
    case = CASES[name]()
    layer, values = layer_of(case), tensors(case.values((5,)))
    near = [value * 1.001 for value in values]
    cold, previous = layer.solve(*near), layer.solve(*values, warm_start=True)
    for warm in (layer.solve(*near, warm=previous), layer.solve(*near, warm_start=True)):
        assert warm.iterations.sum() < cold.iterations.sum()
        assert torch.allclose(warm.variables[0], cold.variables[0])
    assert layer(*(value[:2] for value in near), warm_start=True)[0].shape[0] == 2
    with pytest.raises(TypeError, match="warm must be"):
        layer(*near, warm=cold.variables)


def test_smoothing_gives_an_lp_a_gradient():
    x, cost = cp.Variable(3), cp.Parameter(3)
    layer, costs = layer_of(minimize(cost @ x, [x >= 0, cp.sum(x) == 1], x), smooth=0.05), [1.0, 1.1, 3.0]
    (gradient,) = torch.autograd.grad(layer(*(values := tensors([costs], True)))[0][0], values)
    expected = karush.solve_qp(None, costs, A=np.ones((1, 3)), b=[1.0], lb=0.0, smooth=0.05).vjp([1, 0, 0])
    assert_allclose(gradient, expected["q"], rtol=1e-4)
    with pytest.raises(ValueError, match="smooth"):
        layer_of(CONIC["ball"](), smooth=0.05)


def test_the_arguments_of_cvxpylayers_are_taken():
    case = QPS["lasso"]()
    values = tensors(case.values())
    layer = karush.torch.CvxpyLayer(
        case.problem, case.parameters, case.variables, "DIFFCP", False, False, "SCIPY", {"eps": 1e-12}
    )
    (x,) = layer(*values, solver_args={"solve_method": "SCS", "max_iters": 1, "n_jobs_forward": 1})
    assert torch.equal(x, layer_of(case)(*values)[0])
    with pytest.raises(karush.SolveError, match="not converged"):
        layer(*values, solver_args={"max_iter": 1})
    with pytest.raises(TypeError, match="'tolerance'"):
        layer(*values, solver_args={"tolerance": 1e-3})
    with pytest.raises(TypeError, match="tol must be a number"):
        layer_of(case, tol="tight")


def test_the_values_that_parameters_had_are_not_frozen():
    x, p = cp.Variable(2), cp.Parameter(2, value=[7, 7])
    layer = layer_of(minimize(cp.sum_squares(x - 1) + cp.sum(cp.square(p) + p**1), [], x))
    assert_allclose(layer.solve(torch.tensor([1.0, 2])).value, 5 + 3)


def test_building_leaves_the_problem_as_it_was():
    case = CONIC["semidefinite"]()
    layer_of(case)(*tensors(case.values()))
    assert all(leaf.value is None for leaf in (*case.parameters, *case.variables))
    assert all(constraint.dual_value is None for constraint in case.problem.constraints)


x, p, r = cp.Variable(2, name="x"), cp.Parameter(2, name="p"), cp.Parameter(name="r", nonneg=True)
whole, wave = cp.Variable(2, name="whole", integer=True), cp.Variable(2, name="wave", complex=True)
cone, P, half = cp.SOC(r, x), cp.Parameter((2, 2), PSD=True, value=np.eye(2)), cp.Parameter(value=0.5)
w = cp.Variable(2)
support = cp.suppfunc(w, [cp.norm(w) <= 1])


@pytest.mark.parametrize(
    ("cost", "constraints", "parameters", "variables", "message"),
    [
        (r * cp.sum_squares(x - p), [], [r, p], [x], "not DPP, because of minimize"),
        (p @ x, [r * r * x <= 1], [r, p], [x], r"not DPP, because of .*r \* r.* x <= 1"),
        (cp.exp(cp.quad_form(x, P)), [], [P], [x], "not DPP"),
        (p @ x, [cp.quad_form(x, P) <= 1], [p, P], [x], "not DPP"),
        (p @ x, [cp.PowCone3D(x[0], x[1], 1, half / 2)], [p, half], [x], "not DPP: the exponent"),
        (cp.quad_over_lin(x, r), [], [r], [x], "not DPP"),
        (p @ x, [cp.norm(x) >= 1], [p], [x], "not DCP"),
        (p @ whole, [whole >= 0], [p], [whole], "whole is an integer"),
        (p @ x, [cp.FiniteSet(x, [0, 1])], [p], [x], "integer"),
        (cp.norm(wave - p), [], [p], [wave], "wave is complex"),
        (p @ x, [x <= r], [p], [x], "problem's r once, not 0"),
        (p @ x, [], [p, p], [x], "p once, not 2"),
        (p @ x, [], [p, r], [x], "has r, which is not in the problem"),
        (p @ x, [], [p], [whole], "has whole, which is not in the problem"),
        (p @ x, [cone], [p, r], [cone], "several dual variables"),
        (cp.norm(x), [], [], [x], "variables and parameters"),
        (support(x - p) + r * cp.sum(x), [], [r], [x], "hides the parameter p"),
        (
            partial_optimize(cp.Problem(cp.Minimize(cp.norm(x - w - p))), [w]),
            [],
            [p],
            [x],
            "partial_optimize",
        ),
    ],
)
def test_a_problem_that_is_no_layer_is_refused(cost, constraints, parameters, variables, message):
    with pytest.raises(ValueError, match=message):
        ConvexLayer(cp.Problem(cp.Minimize(cost), constraints), parameters, variables)


def test_a_stack_of_symmetric_parameters_is_refused():
    X, P = cp.Variable((3, 3, 3)), cp.Parameter((3, 3, 3), PSD=True, name="P")
    with pytest.raises(ValueError, match="P is a stack of symmetric matrices"):
        ConvexLayer(cp.Problem(cp.Minimize(cp.sum_squares(X - P))), [P], [X])


def test_arguments_of_the_wrong_kind_are_named():
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - p)))
    for arguments, message in [
        ((p, [x]), "parameters must be a list"),
        (([p], [x + 1]), "variables must be"),
    ]:
        with pytest.raises(TypeError, match=message):
            ConvexLayer(problem, *arguments)
    layer = ConvexLayer(problem, [p], [x])
    with pytest.raises(
        ValueError, match=r"\(p\) must have shape \(2,\) after any batch axes, but has shape \(3,"
    ):
        layer(torch.ones(3))
    with pytest.raises(ValueError, match="was given 2"):
        layer(torch.ones(2), torch.ones(2))
    case = QPS["least_squares"]()
    with pytest.raises(
        ValueError, match=r"do not broadcast: parameter 0 .* has \(2,\), parameter 1 .* has \(3,\)"
    ):
        layer_of(case)(torch.ones(2, 5, 3), torch.ones(3, 5))


@pytest.mark.parametrize(
    ("attributes", "good", "bad", "message"),
    [
        ({"nonneg": True}, [[0, 1], [1, 1]], [[1, 1], [-2, 1]], r"nonnegative, but entry \[1, 1, 0\] is -2"),
        ({"neg": True}, [[-1, -1], [-1, -1]], [[-1, 3], [-1, -1]], r"negative, but entry \[1, 0, 1\] is 3"),
        ({"bounds": [0, 0.1]}, [[0, 0.1], [0, 0]], [[0, 0.2], [0, 0]], "within its bounds"),
        ({"symmetric": True}, [[1, 2], [2, 1]], [[1, 2], [0, 1]], r"matrix \[1\] is not symmetric"),
        ({"PSD": True}, [[1, 1], [1, 1]], [[1, 2], [2, 1]], "positive semidefinite, but matrix"),
        ({"NSD": True}, [[0, 0], [0, 0]], [[1, 0], [0, -1]], "negative semidefinite, but matrix"),
        ({"diag": True}, [[1, 0], [0, 2]], [[1, 1], [0, 2]], "zero outside its pattern"),
        ({"sparsity": ([0, 1], [1, 1])}, [[0, 1], [0, 2]], [[1, 1], [0, 2]], "zero outside its pattern"),
    ],
)
@pytest.mark.filterwarnings("ignore:Reading from a sparse CVXPY")
def test_a_value_that_breaks_its_attribute_is_refused(attributes, good, bad, message):
    X, P = cp.Variable((2, 2)), cp.Parameter((2, 2), name="P", **attributes)
    layer = layer_of(minimize(cp.sum_squares(X - P), [], X))
    assert_allclose(layer(torch.tensor(good).float())[0], good, atol=1e-6)
    with pytest.raises(ValueError, match=r"parameter 0 \(P\) must be .*" + message):
        layer(torch.tensor([good, bad]).float(), on_failure="nan")


def test_a_geometric_program_needs_its_flag_and_positive_values():
    case = CONIC["geometric"]()
    with pytest.raises(ValueError, match="pass gp=True"):
        ConvexLayer(case.problem, case.parameters, case.variables)
    with pytest.raises(ValueError, match="must be positive, but"):
        layer_of(case)(*(value * 0 for value in tensors(case.values())))


LARGE = """
import resource, cvxpy as cp, torch, karush.torch
x, A, y = cp.Variable(1000), cp.Parameter((1000, 1000)), cp.Parameter(1000)
layer = karush.torch.ConvexLayer(cp.Problem(cp.Minimize(cp.sum_squares(x - y)), [A @ x <= 80]), [A, y], [x])
torch.manual_seed(0)
rows = torch.randn(1000, 1000, requires_grad=True)
layer(rows, torch.randn(2, 1000))[0].sum().backward()
print(int(rows.grad.any()), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of peak memory differs")
def test_a_million_parameters_fit_in_two_gigabytes():
    moved, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", LARGE]).split())
    assert moved and kilobytes < 2e6


def test_the_value_of_a_close_fit_keeps_its_digits():
    x, A, b, rng = cp.Variable(3), cp.Parameter((20, 3)), cp.Parameter(20), np.random.default_rng(0)
    layer = ConvexLayer(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b))), [A, b], [x])
    features, noise = np.c_[np.ones(20), rng.normal(size=(20, 2))], 0.01 * rng.normal(size=20)
    value = layer.solve(torch.tensor(features), torch.tensor(features @ [6.4e6, 1, 2] + noise)).value
    assert_allclose(value, np.linalg.lstsq(features, noise)[1][0], rtol=1e-4)


def test_a_weak_curvature_is_resolved_in_single_precision():
    x, A, b, rng = cp.Variable(3), cp.Parameter((8, 3)), cp.Parameter(8), np.random.default_rng(0)
    layer = ConvexLayer(cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b)), [cp.norm(x) <= 5]), [A, b], [x])
    for _ in range(60):
        features = rng.normal(size=(8, 3))
        features[:, 0] = features[:, 1] + 3e-3 * features[:, 0]
        matrix, target = (torch.tensor(array).float() for array in (features, features @ [1, 0.5, 0.3]))
        assert_allclose(layer(matrix, target)[0], matrix.double().pinverse() @ target.double(), atol=1e-3)
