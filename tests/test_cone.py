"""`karush.solve_cone`: answers, arrays, failures and warm starts."""

import copy
import pickle
from dataclasses import replace

import clarabel
import numpy as np
import pytest
import scipy.sparse as sp
from cone_problems import MIXED, PLACES, SINGLE, outputs, packed, planted
from numpy.testing import assert_allclose, assert_array_equal

import karush
from karush import Cones, Status, _native, solve_cone
from karush._cone.operation import make_operation

POLYHEDRAL = Cones(zero=2, nonnegative=5)
BALL = {"A": -np.eye(3, 2, -1), "b": [1.0, 0, 0], "cones": Cones(second_order=[3])}


def by_clarabel(Q, q, A, b, cones):
    kinds = [clarabel.ZeroConeT(cones.zero), clarabel.NonnegativeConeT(cones.nonnegative)]
    kinds += [*map(clarabel.SecondOrderConeT, cones.second_order), *map(clarabel.PSDTriangleConeT, cones.psd)]
    kinds += [*[clarabel.ExponentialConeT()] * cones.exponential, *map(clarabel.PowerConeT, cones.power)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cost = sp.csc_matrix((len(q), len(q)) if Q is None else np.triu(Q))
    return clarabel.DefaultSolver(cost, q, sp.csc_matrix(A), b, kinds, settings).solve()


@pytest.mark.parametrize("cones", [*SINGLE.values(), MIXED, POLYHEDRAL])
@pytest.mark.parametrize("place", [*PLACES, "any"])
def test_planted_solutions_are_found_to_rounding(cones, place):
    inputs, expected = planted(cones, batch=(20,), place=place)
    sol = solve_cone(**inputs, cones=cones)
    for found, planted_part in zip((sol.x, sol.slack, sol.dual), expected, strict=True):
        assert_allclose(found, planted_part, atol=1e-8)
    assert sol.ok.all() and sol.residual.max() < 1e-9


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_answers_match_clarabel(seed, linear):
    inputs, (_, _, dual) = planted(MIXED, seed, n=14)
    if linear:
        inputs |= {"Q": None, "q": -inputs["A"].T @ dual}
    inputs["b"] = inputs["b"] + 0.01 * np.random.default_rng(seed).normal(size=len(dual))
    sol, theirs = solve_cone(**inputs, cones=MIXED), by_clarabel(**inputs, cones=MIXED)
    assert sol.value == pytest.approx(theirs.obj_val, rel=1e-6)
    for found, expected in ((sol.x, theirs.x), (sol.slack, theirs.s), (sol.dual, theirs.z)):
        assert_allclose(found, expected, atol=2e-3)  # an interior point is only this near


@pytest.mark.parametrize("cost", [1e-10, 1e8])
def test_rescaling_changes_no_answer(cost):
    inputs, (x, _, dual) = planted(MIXED, batch=(10,), place="any")
    rows = np.ones(dual.shape[-1])
    rows[:12] = [1e8, 1e-6, 1, 1e3, *[1e8] * 3, *[1e-5] * 5]
    sol = solve_cone(
        cost * inputs["Q"], cost * inputs["q"], rows[:, None] * inputs["A"], rows * inputs["b"], MIXED
    )
    assert_allclose(sol.x, x, atol=1e-8)
    assert_allclose(sol.dual * rows / cost, dual, atol=1e-7)


@pytest.mark.parametrize("cones", [MIXED, POLYHEDRAL])
def test_batches_broadcast_and_matrices_may_be_sparse(cones):
    inputs, _ = planted(cones, batch=(3,), shared="Q A")
    inputs["q"], inputs["b"] = inputs["q"][:2, None], inputs["b"][:, ::-1].copy()[:, ::-1]
    sol, rows = solve_cone(**inputs, cones=cones), sp.csr_array(inputs["A"])
    one = solve_cone(**inputs | {"q": inputs["q"][1, 0], "b": inputs["b"][2]}, cones=cones)
    assert sol.status.shape == (2, 3) and one.status.shape == ()
    assert_allclose(sol.slack[1, 2], one.slack, atol=1e-9)
    for values in (rows.data, np.tile(rows.data, (3, 1)), np.broadcast_to(rows.data, (2, 1, rows.nnz))):
        sparse = solve_cone(
            **inputs | {"Q": sp.csc_array(inputs["Q"]), "A": karush.Sparse(rows, values)}, cones=cones
        )
        for left, right in zip(outputs(sparse), outputs(sol), strict=True):
            assert_allclose(left, right, atol=1e-8)
    empty = solve_cone(**inputs | {"q": inputs["q"][:0]}, cones=cones)
    assert empty.dual.shape == (0, 3, rows.shape[0]) and not empty.vjp(1.0)["A"].any()


def test_float32_gives_float32():
    inputs, (x, _, _) = planted(MIXED, batch=(5,))
    exact = solve_cone(**inputs, cones=MIXED).vjp(x)["A"]
    sol = solve_cone(**{name: value.astype(np.float32) for name, value in inputs.items()}, cones=MIXED)
    gradient = sol.vjp(x)["A"]
    assert {array.dtype.name for array in (*outputs(sol), gradient, *sol.jvp(q=x))} == {"float32"}
    assert_allclose(sol.x, x, atol=1e-4)
    assert_allclose(gradient, exact, atol=1e-3)


def test_a_polyhedral_problem_goes_to_the_qp_solvers():
    inputs, _ = planted(POLYHEDRAL)
    assert solve_cone(**inputs, cones=POLYHEDRAL).method == "active_set"
    assert_allclose(solve_cone([[2.0]], [2.0], np.zeros((0, 1)), np.zeros((2, 0)), Cones()).x, [[-1], [-1]])


@pytest.mark.parametrize("cones", [Cones(nonnegative=2, second_order=[2]), Cones(nonnegative=4)])
def test_failures_are_named_proved_and_local(cones):
    # -b[1] <= x <= b[0], and b[2] - y >= |x| or, with only inequalities, b[2] - y >= 0 and x >= 0.
    A = np.array([[1.0, 0], [-1, 0], [0, 1], [-1, 0]])
    q = np.array([[-1.0, -0.5], [-1, -0.5], [0, 1], [np.nan, 1], [-1, -0.5], [1, -0.5]])
    b = np.array([[1.0, 1, 2, 0]] * 6)
    b[1, 1], b[4, 0], b[5, 0] = -2, -np.inf, np.inf
    with pytest.raises(karush.SolveError, match=r"(?s)1, 4 are infeasible.*2 is unbounded.*3 is invalid"):
        solve_cone(None, q, A, b, cones)
    for on_failure, filler in (("nan", np.nan), ("zero", 0)):
        sol = solve_cone(None, q, A, b, cones, on_failure=on_failure)
        assert list(sol.status) == [
            0,
            Status.INFEASIBLE,
            Status.UNBOUNDED,
            Status.INVALID,
            Status.INFEASIBLE,
            0,
        ]
        for output in outputs(sol):
            assert_array_equal(output[1:5], filler)
        assert_allclose(sol.x[::5], solve_cone(None, q[::5], A, b[::5], cones).x)
        assert sol.slack[5, 0] == np.inf and sol.dual[5, 0] == 0
        proof, ray = sol.certificate.dual[1], sol.certificate.x[2]
        assert np.allclose(A.T @ proof, 0) and b[1] @ proof < 0 and q[2] @ ray < 0
        gradients = sol.vjp(np.ones(2), value=1.0, slack=sol.dual, dual=1.0)
        assert not gradients["q"][1:5].any() and not gradients["b"][1:5].any()
        assert all(np.isfinite(gradient).all() for gradient in gradients.values())
        assert not any(change[1:5].any() for change in sol.jvp(A=A, b=np.ones(4)))


def test_too_few_steps_are_a_failure():
    inputs, _ = planted(MIXED)
    sol = solve_cone(**inputs, cones=MIXED, max_iter=1, on_failure="nan")
    assert sol.status == Status.NOT_CONVERGED and sol.iterations <= 1


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"cones": Cones(second_order=[4])}, ValueError, "A has 3 rows, but the cones have 4"),
        ({"cones": {"q": [3]}}, TypeError, "must be a karush.Cones"),
        ({"cones": Cones(power=[1.5])}, ValueError, "exponent"),
        ({"cones": Cones(psd=[10**6])}, ValueError, "order"),
        ({"b": [1.0, 0]}, ValueError, "b has shape"),
        ({"b": None}, ValueError, "b are required"),
        ({"b": sp.eye(1, 3)}, TypeError, "b must be dense"),
        ({"Q": np.eye(3)}, ValueError, "Q is"),
        ({"tol": 2}, ValueError, "tol"),
        ({"on_failure": "skip"}, ValueError, "on_failure"),
        ({"warm": np.zeros(2)}, TypeError, "warm must be"),
        ({"warm": solve_cone(None, np.ones((4, 2)), **BALL)}, ValueError, "warm comes from another problem"),
    ],
)
def test_bad_input_is_named(change, error, cause):
    with pytest.raises(error, match=cause):
        solve_cone(**{"Q": None, "q": [1.0, 1], **BALL} | change)


def test_cones_are_checked_values():
    assert hash(Cones(second_order=np.array([3, 4]))) == hash(Cones(second_order=(3, 4)))
    for arguments, error in (
        ({"psd": 3}, TypeError),
        ({"zero": -1}, ValueError),
        ({"psd": [2.5]}, TypeError),
    ):
        with pytest.raises(error, match=next(iter(arguments))):
            Cones(**arguments)


def test_a_warm_start_saves_steps_and_changes_no_answer():
    inputs, _ = planted(MIXED, batch=(20,), shared="Q A", place="any")
    first = solve_cone(**inputs, cones=MIXED)
    nearby = inputs | {"q": inputs["q"] + 0.01}
    cold, warm = solve_cone(**nearby, cones=MIXED), solve_cone(**nearby, cones=MIXED, warm=first)
    assert (cold.method, warm.method) == ("splitting", "newton") and warm.iterations.max() <= 4
    assert_allclose(warm.dual, cold.dual, atol=1e-8)
    first.x[::2], first.dual[1::2] = np.nan, 1e30
    assert_allclose(solve_cone(**nearby, cones=MIXED, warm=first).x, cold.x, atol=1e-8)


def test_a_warm_start_does_not_hide_a_nonconvex_cost():
    saddle = solve_cone(np.eye(2), np.zeros(2), **BALL)
    sol = solve_cone([[1.0, 2], [2, 1]], np.zeros(2), **BALL, warm=saddle, on_failure="nan")
    assert sol.status == Status.INVALID


def test_solutions_pickle_and_notice_changed_inputs():
    inputs, (x, _, _) = planted(MIXED)
    sol = solve_cone(**inputs, cones=MIXED)
    for twin in (pickle.loads(pickle.dumps(sol)), copy.deepcopy(sol)):
        assert_array_equal(twin.vjp(x)["A"], sol.vjp(x)["A"])
    inputs["A"][0, 0] += 1
    with pytest.raises(ValueError, match="modified in place"):
        sol.vjp(x)


def test_the_thread_count_changes_no_bit():
    inputs, (x, _, _) = planted(MIXED, batch=(40,), place="any")
    before, answers = karush.get_num_threads(), []
    for count in (1, 3, before):
        karush.set_num_threads(count)
        sol = solve_cone(**inputs, cones=MIXED)
        answers.append(np.c_[sol.x, sol.dual, sol.vjp(x)["b"]])
    assert_array_equal(answers[1:], answers[:-1])


def test_ctrl_c_stops_a_batch_that_would_take_minutes(ctrl_c):
    cones = Cones(psd=[20])
    inputs, _ = planted(cones)
    ctrl_c(0.2)
    with pytest.raises(KeyboardInterrupt):
        solve_cone(**inputs | {"q": np.broadcast_to(inputs["q"], (20_000, 212))}, cones=cones)


def test_a_long_second_order_cone_stays_sparse():
    n = 20_000
    point, weights = np.random.default_rng(0).normal(size=(2, n))
    sol = solve_cone(
        sp.eye(n), -point, -sp.eye(n + 1, n, -1), np.eye(1, n + 1)[0], Cones(second_order=[n + 1])
    )
    unit = point / np.linalg.norm(point)
    assert_allclose(sol.x, unit, atol=1e-11)
    assert_allclose(
        -sol.vjp(weights, wrt="q")["q"],
        (weights - unit * (unit @ weights)) / np.linalg.norm(point),
        atol=1e-11,
    )


def test_a_large_semidefinite_cone_is_solved_and_differentiated():
    order = 60
    matrices = np.random.default_rng(0).normal(size=(2, order, order))
    matrix, change = matrices + matrices.swapaxes(1, 2)
    values, vectors = np.linalg.eigh(matrix)
    sol = solve_cone(None, [-1.0], packed(np.eye(order))[:, None], packed(matrix), Cones(psd=[order]))
    assert sol.x == pytest.approx(values[0], rel=1e-10)
    assert sol.jvp(b=packed(change)).x == pytest.approx(vectors[:, 0] @ change @ vectors[:, 0], rel=1e-8)


def test_a_distant_warm_start_does_not_hide_infeasibility():
    # 2 <= x - y <= 1 holds to nine digits of a point that is far enough along the cone.
    A = np.array([[1.0, -1, 0], [-1, 1, 0], [0, 0, -1], [-1, 0, 0], [0, -1, 0]])
    cones = Cones(nonnegative=2, second_order=[3])
    far = solve_cone(np.eye(3), np.full(3, -1e9), A, [1.0, 1, 0, 0, 0], cones)
    far.dual[:] = 0
    sol = solve_cone(None, np.zeros(3), A, [1.0, -2, 0, 0, 0], cones, warm=far, on_failure="nan")
    assert sol.status == Status.INFEASIBLE


@pytest.mark.parametrize("seed", range(5))
def test_equalities_that_float32_makes_independent_stay_dependent(seed):
    cones = Cones(zero=3, second_order=[4], exponential=1)
    inputs, (x, _, _) = planted(cones, seed)
    mixing = np.random.default_rng(seed).normal(size=(2, 3))
    longer = inputs | {name: np.r_[mixing @ inputs[name][:3], inputs[name]] for name in "Ab"}
    sol = solve_cone(**{k: v.astype(np.float32) for k, v in longer.items()}, cones=replace(cones, zero=5))
    assert_allclose(sol.x, x, atol=1e-4)
    assert_allclose(sol.vjp(x)["q"], solve_cone(**inputs, cones=cones).vjp(x)["q"], atol=1e-3)


def test_a_part_that_is_far_smaller_than_the_rest_is_polished_too():
    cones, sizes = SINGLE["second_order"], (1, 1e-9)
    inputs, (x, _, _) = planted(cones, batch=(2,))
    Q, A = (sp.block_diag(list(inputs[name])) for name in "QA")
    q, b = (np.concatenate(inputs[name] * np.c_[list(sizes)]) for name in "qb")
    assert_allclose(solve_cone(Q, q, A, b, Cones(second_order=[4, 4])).x[6:] / sizes[1], x[1], atol=1e-3)


def test_a_cache_tells_cones_apart():
    cache, inputs = _native.Cache("constant"), [np.eye(3), np.array([1.0, -2, -3]), -np.eye(3), np.zeros(3)]
    for cones in (Cones(second_order=[3]), Cones(nonnegative=3), Cones(psd=[2]), Cones(exponential=1)):
        cached = make_operation(cones, {}, "float64", cache).solve([*inputs, None, None, None])
        assert_allclose(cached[0], solve_cone(*inputs, cones).x, atol=1e-12)


def test_a_program_keeps_its_constants():
    inputs, (x, _, _) = planted(MIXED, batch=(3,), shared="Q A")
    expected = solve_cone(**inputs, cones=MIXED).vjp(x)
    program = karush.ConeProgram(MIXED, Q=inputs["Q"], A=sp.csr_array(inputs["A"]), max_iter=1)
    inputs["Q"][:] = np.nan
    for twin in (program, program, pickle.loads(pickle.dumps(program))):
        sol = twin.solve(q=inputs["q"], b=inputs["b"], max_iter=None)
        assert_allclose(sol.x, x, atol=1e-8)
        assert_allclose(sol.vjp(x)["A"].toarray(), expected["A"], atol=1e-8)
    with pytest.raises(karush.SolveError, match="not converged"):
        program.solve(q=inputs["q"], b=inputs["b"])
    with pytest.raises(TypeError, match="A was given when the problem was built"):
        program.solve(**{name: inputs[name] for name in "qAb"})
    with pytest.raises(TypeError, match="unknown input or option 'smooth'"):
        karush.ConeProgram(MIXED, smooth=0.1)


def test_splitting_takes_a_cost_with_curvature_and_passes_over_rows_without_a_limit():
    inputs, (x, slack, _) = planted(MIXED, batch=(6,), shared="Q A")
    inputs["b"][::2, 2] = np.inf  # an inequality that is slack
    sol = solve_cone(**inputs, cones=MIXED)
    assert sol.method == "splitting" and np.isinf(sol.slack[::2, 2]).all()
    assert_allclose(sol.x, x, atol=1e-9)
    assert_allclose(sol.slack[1::2], slack[1::2], atol=1e-9)


def test_a_large_matrix_variable_is_differentiated_without_its_hessian():
    order, rng = 130, np.random.default_rng(0)
    matrix, change = (half + half.T for half in rng.normal(size=(2, order, order)))
    n = len(packed(matrix))
    sol = solve_cone(sp.eye(n), -packed(matrix), -sp.eye(n), np.zeros(n), Cones(psd=[order]))

    def projected(step):
        values, vectors = np.linalg.eigh(matrix + step * change)
        return packed(vectors * values.clip(0) @ vectors.T)

    assert_allclose(sol.x, projected(0), atol=1e-9)
    assert_allclose(sol.jvp(q=-packed(change)).x, (projected(1e-5) - projected(-1e-5)) / 2e-5, atol=1e-6)
