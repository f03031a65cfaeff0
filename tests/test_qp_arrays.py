"""Shapes, precisions, options and failures of the NumPy front."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import KINDS, outputs, random_qp

import karush
from karush import Status


def assert_same(left, right, atol=1e-9):
    for ours, theirs in zip(outputs(left), outputs(right), strict=True):
        assert_allclose(ours, theirs, atol=atol)


@pytest.mark.parametrize("n", [4, 25])
def test_an_instance_does_not_depend_on_its_batch(n):
    inputs, _ = random_qp(n=n, batch=(3, 4), shared="Q")
    inputs["G"], inputs["h"] = inputs["G"][:, :1], inputs["h"][0]
    batch = karush.solve_qp(**inputs)
    for i, j in np.ndindex(3, 4):
        one = {k: v[i, j] for k, v in inputs.items() if k not in "QGh"}
        alone = karush.solve_qp(inputs["Q"], G=inputs["G"][i, 0], h=inputs["h"][j], **one)
        assert alone.value.shape == alone.status.shape == ()
        for ours, theirs in zip(outputs(batch), outputs(alone), strict=True):
            assert_allclose(ours[i, j], theirs, atol=1e-9)


def test_any_strides_work_and_inputs_are_untouched():
    inputs, _ = random_qp(batch=(6,))
    strided = {k: np.asfortranarray(np.repeat(v, 2, axis=-1))[..., ::2][::-1] for k, v in inputs.items()}
    for array in strided.values():
        array.flags.writeable = False
    assert_allclose(karush.solve_qp(**strided).x[::-1], karush.solve_qp(**inputs).x, atol=1e-12)
    assert all(np.array_equal(strided[k][::-1], v) for k, v in inputs.items())


def test_unaligned_and_byte_swapped_arrays_work():
    q = np.frombuffer(b"\0" + np.array([1.0, -2.0]).tobytes(), offset=1)
    assert_array_equal(karush.solve_qp(np.eye(2, dtype=">f8"), q).x, [-1, 2])


@pytest.mark.parametrize(
    ("Q", "q", "expected"),
    [("f4", "f4", "f4"), ("f4", "f8", "f8"), ("i8", "f4", "f4"), ("i4", "i4", "f8"), ("f2", "f2", "f4")],
)
def test_precision_follows_the_inputs(Q, q, expected):
    solution = karush.solve_qp(np.eye(2, dtype=Q), np.array([1, -2], q), ub=1.5, on_failure="nan")
    assert_array_equal(solution.x, [-1, 1.5])
    results = (*outputs(solution), solution.residual, solution.certificate.x, *outputs(solution.jvp(ub=1.0)))
    assert {array.dtype for array in results} == {np.dtype(expected)}
    assert solution.vjp(1.0)["q"].dtype == ("f4" if q in ("f2", "f4") else "f8")


def test_empty_batches_and_empty_constraints():
    solution = karush.solve_qp(np.eye(3), np.zeros((0, 3)), np.ones((2, 3)), np.ones(2))
    assert (solution.x.shape, solution.dual.ineq.shape, solution.method) == ((0, 3), (0, 2), "none")
    assert_array_equal(solution.vjp(1.0)["G"], np.zeros((2, 3)))
    assert solution.jvp(h=np.ones(2)).x.shape == (0, 3)
    none = np.zeros((0, 3)), np.zeros(0)
    assert_allclose(karush.solve_qp(np.eye(3), np.ones(3), *none, *none).x, -1)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"Q": np.ones((5, 4))}, ValueError, r"Q is \(5, 4\)"),
        ({"Q": np.ones(5)}, ValueError, "Q needs at least 2 axes"),
        ({"q": None}, ValueError, "q is required"),
        ({"h": None}, ValueError, "G and h must be given together"),
        ({"b": np.ones(3)}, ValueError, r"b has shape \(3,\)"),
        ({"lb": np.ones(4)}, ValueError, "lb must have shape"),
        ({"h": np.ones((2, 4))}, ValueError, r"h has \(2,\)"),
        ({"q": [[1, 2], [3]]}, ValueError, "q is not an array"),
        ({"q": np.ones(5) * 1j}, TypeError, "q must hold real numbers"),
        ({"h": sp.eye(1, 4)}, TypeError, "h must be dense"),
        ({"q": np.broadcast_to(0.0, (10**10, 5))}, ValueError, "limit|broadcast"),
        ({"tol": "tight"}, TypeError, "tol must be a number"),
        ({"tol": 0.0}, ValueError, "tol must be between"),
        ({"smooth": -1}, ValueError, "smooth must be"),
        ({"max_iter": 2.5}, TypeError, "max_iter must be an integer"),
        ({"on_failure": "ignore"}, ValueError, "on_failure must be"),
        ({"warm": np.ones(5)}, TypeError, "warm must be the result"),
        ({"warm": karush.solve_qp([[1]], [1], ub=0)}, ValueError, "warm comes from another problem"),
        ({"eps": 1e-3}, TypeError, "eps"),
    ],
)
def test_bad_input_is_named(change, error, message):
    for solve in (karush.solve_qp, karush.QP().solve):
        with pytest.raises(error, match=message):
            solve(**(random_qp()[0] | change))


def test_failure_is_loud_and_local():
    q, ub = np.array([[-1.0], [-1], [np.nan], [-1]]), np.array([[1], [-1], [1], [np.inf]])
    with pytest.raises(
        karush.SolveError, match=r"Instance 1 is infeasible(.|\n)*Instance 3 is unb"
    ) as raised:
        karush.solve_qp(None, q, lb=0, ub=ub)
    expected = [Status.SOLVED, Status.INFEASIBLE, Status.INVALID, Status.UNBOUNDED]
    assert list(pickle.loads(pickle.dumps(raised.value)).status) == expected
    for on_failure, filler in (("nan", np.nan), ("zero", 0)):
        solution = karush.solve_qp(None, q, lb=0, ub=ub, on_failure=on_failure)
        assert list(solution.status) == expected
        assert_allclose(solution.x[:, 0], [1, filler, filler, filler])
        assert solution.certificate.x[3, 0] > 0
        assert solution.certificate.dual.lb[1, 0] == solution.certificate.dual.ub[1, 0] > 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [4, 25])
def test_a_prepared_problem_agrees_and_keeps_its_own_constants(kind, n):
    inputs, options = random_qp(n=n, batch=(9,), shared="Q G A", kind=kind)
    expected = karush.solve_qp(**inputs, **options)
    constants = {k: inputs.pop(k).copy() for k in "QGA" if k in inputs}
    qp = karush.QP(**constants, **options)
    constants["G"][:] = 0
    for twin in (qp, qp, copy.deepcopy(qp), pickle.loads(pickle.dumps(qp))):
        assert_same(twin.solve(**inputs), expected, 1e-7)
    restored = pickle.loads(pickle.dumps(expected.jvp(q=inputs["q"])))
    assert_allclose(copy.deepcopy(qp.solve(**inputs)).jvp(q=inputs["q"]).x, restored.x, atol=1e-6)
    with pytest.raises(TypeError, match="G was given when the problem was built"):
        qp.solve(G=constants["G"], **inputs)


def test_a_matrix_changed_in_place_between_calls_is_read_again():
    inputs, _ = random_qp(n=25, shared="Q G A")
    qp = karush.QP(Q=inputs["Q"])
    for _ in range(2):
        inputs["G"] *= 2
        assert_same(qp.solve(**{k: v for k, v in inputs.items() if k != "Q"}), karush.solve_qp(**inputs))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [4, 25])
def test_any_warm_start_gives_the_same_answer(kind, n):
    inputs, options = random_qp(n=n, m=n, batch=(9,), kind=kind)
    qp = karush.QP(**options)
    cold, unrelated = qp.solve(**inputs), qp.solve(**random_qp(1, n=n, m=n, batch=(), kind=kind)[0])
    assert_same(qp.solve(**inputs, warm=unrelated), cold, 1e-7)
    warm = qp.solve(**inputs, warm=cold)
    assert_same(warm, cold, 1e-7)
    if "smooth" not in options:
        assert warm.iterations.sum() < cold.iterations.sum()


def test_soft_rows_equal_explicit_slack_variables():
    inputs, _ = random_qp(n=6, m=8, batch=(), kind="soft")
    inputs["soft"][0] = np.inf
    Q, q, G, h, A, b, lb, ub, soft = inputs.values()
    slack = -np.eye(8)[:, 1:]
    explicit = karush.solve_qp(
        np.pad(Q, (0, 7)), np.r_[q, soft[1:]], np.c_[G, slack], h, np.pad(A, ((0, 0), (0, 7))), b,
        np.r_[lb, np.zeros(7)], np.r_[ub, np.full(7, np.inf)],
    )  # fmt: skip
    solution = karush.solve_qp(**inputs)
    assert solution.violation.max() > 0.01
    assert_allclose(np.r_[solution.x, solution.violation], np.insert(explicit.x, 6, 0), atol=1e-9)
    assert solution.value == pytest.approx(explicit.value)


def test_a_smoothed_lp_is_the_centre_of_its_barrier():
    # On 0 <= x <= 1 the centre solves q - mu / x + mu / (1 - x) = 0.
    q, mu = np.array([-3.0, 0.5, 40.0]), 0.1
    x = karush.solve_qp(None, q, lb=0, ub=1, smooth=mu).x
    assert_allclose(x, (q + 2 * mu - np.sqrt(q * q + 4 * mu * mu)) / (2 * q), rtol=1e-8)


def test_a_solution_copies_with_its_derivatives_however_its_inputs_lie():
    rng = np.random.default_rng(0)
    rows, slopes = rng.normal(size=(3, 8)).T[::2], np.broadcast_to(rng.normal(size=3), (5, 3))
    solution = karush.solve_qp(np.eye(3), slopes, rows, np.full(4, 0.1))
    expected = solution.vjp(1.0)["G"]
    solution.x[:] = 0
    twin = pickle.loads(pickle.dumps(solution))
    assert np.allclose(twin.vjp(1.0)["G"], expected) and not twin.x.any()
    assert np.array_equal(twin.dual.ineq, solution.dual.ineq)
    rows[0, 0] += 1
    with pytest.raises(ValueError, match="modified in place"):
        pickle.loads(pickle.dumps(solution)).vjp(1.0)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda array: np.repeat(array, 2, 0)[::2]])
def test_a_change_anywhere_in_a_large_input_is_noticed(layout):
    slopes = layout(np.random.default_rng(0).normal(size=(30_001, 3)))
    for place in [(0, 0), (15_000, 1), (-1, -1)]:
        solution = karush.solve_qp(np.eye(3), slopes)
        slopes[place] *= -1
        with pytest.raises(ValueError, match="modified in place"):
            solution.vjp(1.0)


def test_a_sparse_gradient_keeps_its_places_if_scipy_sorts_the_matrix():
    G = sp.csr_array(([1.0, 2, 3, 1], [2, 0, 1, 0], [0, 2, 4]), shape=(2, 3))
    solution, dense = (karush.solve_qp(np.eye(3), [-3.0, -2, -1], rows, [1, 1]) for rows in (G, G.toarray()))
    G.sort_indices()
    assert np.allclose(solution.vjp(1.0)["G"].toarray(), dense.vjp(1.0)["G"] * (G.toarray() != 0))


def test_a_maximum_that_rounding_makes_of_a_singular_cost_is_not_solved():
    rng = np.random.default_rng(0)
    factors, q = rng.normal(size=(50, 3, 2)).astype(np.float32), rng.normal(size=(50, 3)).astype(np.float32)
    solution = karush.solve_qp(factors @ factors.mT, q, on_failure="zero")
    assert (solution.value <= 0).all()  # which is what x = 0 gives
