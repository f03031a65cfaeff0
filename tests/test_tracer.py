"""Traced functions against NumPy itself, and their gradients against finite differences."""

import copy
import math

import numpy as np
import pytest
import scipy.sparse
import scipy.special

import karush

rng = np.random.default_rng(0)
A, B, T = rng.normal(size=(4, 6)), rng.normal(size=(3, 2)), rng.normal(size=(2, 4, 2))
S = scipy.sparse.csr_array(A * (A > 0.3))
OLD = scipy.sparse.csr_matrix(S)


def with_views(y, M):
    z = np.zeros_like(y, dtype=float)
    view = z[::2]
    view += y[:3]
    z[1] = M[0, 0] * y[5]
    first = kept = y[0]
    first += 1
    M *= y[1]
    return np.hstack([z, first, kept, M[1]])


def with_copies(y, M):
    copy, rows = np.array(y), np.array([y[:3], M[0]])
    copy[0] = y[1] = np.asarray(y)[2] * 2
    return np.hstack([copy, rows[0], y])


def with_a_loop(y, M):
    state, cost = np.zeros(2), 0
    for control in y.reshape(3, 2):
        state = np.array([state[0] + np.cos(state[1]) * control[0], state[1] + control[1]])
        cost += np.sum(np.sin(state) ** 2) + state @ M[:, 0]
    return cost


UNARY = (
    "negative positive abs fabs sign sqrt square reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan "
    "arcsin arccos arctan arctanh sinh cosh tanh radians degrees deg2rad rad2deg"
)
BINARY = "add subtract multiply divide power float_power maximum minimum hypot arctan2 logaddexp"
EXPRESSIONS = [
    *(f"np.{name}(y)" for name in UNARY.split()),
    *(f"np.{name}(y[:, None], y[:2] * M[0, 0])" for name in BINARY.split()),
    *(f"np.{name}(y.reshape(2, 3) * M{rest})" for name in ["sum", "mean", "prod", "max", "min", "var", "std"]
      for rest in ["", ", 0", ", axis=-1, keepdims=True"]),
    *(f"np.linalg.norm({arguments})" for arguments in ["y", "y, 1", "y, 3", "y, np.inf", "M * y[0], axis=1"]),
    "special.expit(y) + special.logit(y)",
    "2 ** y + y ** 3 + y ** -0.5 + y ** np.arange(6) + 1 / y - abs(0.5 - y)",
    "np.linalg.norm(M * y[:3], axis=0) ** 2",
    "np.logaddexp(np.array([-np.inf, -1e20, -1e9, 0, 1, 2]), y) + np.logaddexp(y, -np.inf)",
    "np.logaddexp(0, y) + np.logaddexp(y, 0) + np.logaddexp(y, y)",
    "np.logaddexp.reduce(y)",
    "np.logaddexp.reduce(y.reshape(2, 3) * M, axis=1, keepdims=True)",
    "np.block([[M.mT, y[:3, None]], [y[3:5], 1.0]])",
    "np.insert(y, [0, 2], M[0, :2])",
    "np.insert(np.ones((2, 2)), 1, y[:2], axis=1)",
    "np.pad(y, (1, 2), constant_values=(3, M[0, 0]))",
    "np.diff(y, prepend=M[0, 0], append=[1, 2])",
    "np.diff(y.reshape(2, 3), axis=0, prepend=0)",
    "np.take_along_axis(y.reshape(2, 3), np.array([[2], [0]]), 1)",
    "A @ np.sin(y)",
    "y[:4] @ A",
    "y @ y",
    "M @ y[:3]",
    "y[:2] @ M",
    "M @ y.reshape(3, 2)",
    "y.reshape(2, 3) @ B",
    "B @ y.reshape(2, 3)",
    "y.reshape(3, 2).T @ y.reshape(3, 2)",
    "T @ y.reshape(2, 3)",
    "y[:4] @ T",
    "y[:4].reshape(2, 1, 2) @ T.swapaxes(1, 2)",
    "A.dot(y) @ np.dot(A, y) + np.dot(2, y) + np.vdot(y, M) + np.inner(y, y) + np.vecdot(y, y)",
    "np.dot(y[:4], T)",
    "np.tensordot(T, y[:4].reshape(2, 2), ([0, 2], [1, 0]))",
    "np.linalg.multi_dot([y[:4], A, y])",
    "np.einsum('i,ij,j', y[:4], A, y)",
    "np.einsum('ij,kj->ki', M, y.reshape(2, 3))",
    "np.trace(np.outer(y, y), 1) + np.einsum('ii', np.outer(y, M))",
    "y[::-2] * y[[0, 0, 5]] + y[np.arange(6) % 2 == 0] + y[-1]",
    "y.reshape(2, 3)[..., None][1, 1:]",
    "y.reshape(2, 3, order='F').flatten()",
    "np.concatenate([y[4:], [1.5], M[0] * y[0], y[:0]])",
    "np.stack([y[:3], M[1], np.ones(3)], axis=1) * y[1]",
    "np.vstack([M, y[:3]]) @ np.column_stack([y[:3], y[3:]])",
    "np.roll(y, 2) * np.flip(y) + np.tile(y[:2], 3) + np.repeat(y[:2], 3)",
    "np.diag(y) @ np.triu(np.outer(y, y))",
    "np.pad(y, 1) * np.pad(y, 1, mode='edge')",
    "np.append(np.split(y, 2)[1], 4.0)",
    "np.diff(y ** 2, 2)",
    "np.cumsum(y) * y.reshape(3, 2).cumsum(0).ravel()",
    "np.clip(y, 0.4, 0.6) + y.clip(max=0.5)",
    "np.where(np.arange(6) < 2, y, -y[::-1]) + np.ones_like(y) + np.full_like(y, y[0])",
    "np.array([y[0] * y[1], 2.0, np.exp(y[2])])",
    "np.array([y[:3], M[0]]) * y[3:]",
    "sum(a * b for a, b in zip(y, y[1:])) + np.add.reduce(y) + len(y) * y.size",
    "np.atleast_2d(y).T * np.atleast_1d(y[0]) + np.zeros_like(y, shape=2)",
    "S @ np.sin(y) + S.tocoo() @ y + S.tocsc().dot(y) + OLD * y + OLD @ y + y @ S.T + y * OLD.T",
    "S @ np.outer(y, y[:2]) + (np.outer(y[:2], y) @ S.T).T + S.tocsc()[:, :2] + y[0]",
    "(S * 0) @ y + scipy.sparse.coo_array(np.arange(6.0)) @ y",
    "np.bincount([0, 2, 2, 0, 3, 2], y, minlength=5)",
    "np.polyval([2, 0, -1], y) + np.polyval(y, 0.5) + np.cumprod(y) + y.cumprod()",
    "np.cross(y.reshape(2, 3), M[0]) + np.subtract.outer(y[:2], y[3:])",
    "np.kron(y[:2], M) + np.kron([[1], [2]], y)",
    *(f"np.convolve({arguments}, '{mode}')" for mode in ["full", "same", "valid"]
      for arguments in ["y, y[:2]", "M[0], y"]),
    "np.trapezoid(y) + np.trapezoid(y.reshape(2, 3), M[0]) + np.trapezoid(y.reshape(3, 2), dx=y[0], axis=0)",
    "np.average(y) + np.average(M, weights=y.reshape(2, 3)) + np.average(M, 0, y[:2])",
    "np.arcsinh(-y) + np.arccosh(1 + y) + special.log_expit(y)",
    "with_views(y, M)",
    "with_copies(y, M)",
    "with_a_loop(y, M)",
    "(2 - y[0]) / (y[1] - 3) + 1 / y[2] * -y[3] ** 2.0 + y[4] ** 3 + M[0, 0] * y + np.float64(2) ** y[5]",
    "np.float64(3.0) * M.sum()",
]  # fmt: skip


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_and_gradients_match_numpy(expression):
    function = eval(f"lambda y, M: {expression}", globals() | {"special": scipy.special})
    rng = np.random.default_rng(1)
    Y, Ms = rng.uniform(0.1, 0.9, (3, 6)), rng.uniform(0.5, 1.5, (3, 2, 3))
    weights = rng.normal(size=np.shape(function(Y[0].copy(), Ms[0].copy())))

    def objective(y, M):
        return np.sum(weights * function(y.copy(), M.copy()))

    family = karush.Family(6, {"M": (2, 3)}, objective, inequalities=function)
    for given in (Ms, Ms[0]):
        values = family.evaluate(Y, {"M": given})
        for i, (y, M) in enumerate(zip(Y, np.broadcast_to(given, Ms.shape), strict=True)):
            expected = np.ravel(function(y.copy(), M.copy()))
            np.testing.assert_allclose(values.inequalities[i], expected, rtol=1e-12, atol=1e-13)
            slopes = [(objective(y + step, M) - objective(y - step, M)) / 2e-6 for step in 1e-6 * np.eye(6)]
            np.testing.assert_allclose(values.gradient[i], slopes, rtol=1e-6, atol=1e-7)


def stores_in_numbers(y):
    out = np.zeros(2)
    out[0] = y[0]
    return out.sum()


def updates_numbers(y):
    out = np.zeros(3)
    out += y
    return out.sum()


def writes_through_asarray(y):
    np.asarray(y)[0] = 0
    return y.sum()


def writes_behind_asarray(y):
    alias = np.asarray(y)[:2]
    y[0] = 0
    return alias.sum()


@pytest.mark.parametrize(
    ("objective", "named"),
    [
        (lambda y: y[0] if y[1] > 0 else y[2], "comparison numpy.greater.*control flow"),
        (lambda y: y[0] if y[1] else y[2], "control flow"),
        (lambda y: max(y[0], 0), "control flow"),
        (lambda y: np.where(y, y, 0).sum(), "numpy.where"),
        (lambda y: math.sin(y[0]), "math module"),
        (lambda y: np.asarray(y, float).sum(), "cannot become a Python number"),
        (stores_in_numbers, "storing it in an array of numbers"),
        (updates_numbers, "in place"),
        (writes_through_asarray, "np.asarray"),
        (writes_behind_asarray, "np.asarray"),
        (lambda y: np.sort(y)[0], "numpy.sort"),
        (lambda y: y.argmax(), "argmax"),
        (lambda y: np.floor(y).sum(), "numpy.floor"),
        (lambda y: (y % 2).sum(), "numpy.remainder"),
        (lambda y: np.linalg.det(np.diag(y)), "numpy.linalg.det"),
        (lambda y: np.linalg.norm(np.diag(y), 2), "numpy.linalg.norm"),
        (lambda y: np.add.accumulate(y).sum(), "numpy.add.accumulate"),
        (lambda y: np.sum(y, where=[True, False, True]), "numpy.sum.*where"),
        (lambda y: y[y[0]], "indexing"),
        (lambda y: (1j * y).sum(), "complex"),
        (lambda y: scipy.sparse.diags_array(y).sum(), "scipy.sparse"),
        (scipy.special.logsumexp, "logsumexp"),
        (lambda y: y.astype(int).sum(), "astype"),
        (lambda y: None, "returned None"),
    ],
)
def test_what_cannot_be_traced_is_named(objective, named):
    with pytest.raises(karush.TraceError, match=f"objective.*{named}"):
        karush.Family(3, {}, objective)


@pytest.mark.parametrize("framework", ["torch", "jax.numpy"])
def test_a_function_written_in_a_framework_is_told_to_use_numpy(framework):
    with pytest.raises(TypeError, match="written with NumPy"):
        karush.Family(1, {}, pytest.importorskip(framework).sin)


def test_logaddexp_keeps_its_digits_and_its_curvature_at_a_tie():
    tail = karush.Family(2, {}, lambda y: np.logaddexp(y[0], y[1])).evaluate([-50, 0], {})
    np.testing.assert_allclose([tail.objective, tail.gradient[0]], np.exp(-50), rtol=1e-12)
    for soft_max in (np.logaddexp, lambda a, b: np.logaddexp.reduce(np.stack([a, b]))):
        family = karush.Family(1, {"p": ()}, lambda y, p, f=soft_max: f(y[0], -y[0]) - p * y[0])
        np.testing.assert_allclose(family.solve({"p": 0.0}).jvp(p=1.0).x, 1)  # y = arctanh(p)


def test_a_value_from_another_trace_is_refused():
    kept = []
    karush.Family(2, {}, lambda y: kept.append(y) or y.sum())
    with pytest.raises(karush.TraceError, match="another family"):
        karush.Family(2, {}, lambda y: y @ kept[0])


def test_a_loop_over_many_entries_fits_the_limits():
    family = karush.Family(9000, {}, lambda y: sum(entry * entry for entry in y))
    np.testing.assert_allclose(family.evaluate(np.arange(9000), {}).gradient, 2 * np.arange(9000))


def test_a_sparse_constant_stays_sparse():
    n = 200_000
    laplacian = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    y = np.linspace(0, 1, n) ** 2
    values = karush.Family(n, {}, lambda y: y @ laplacian @ y / 2).evaluate(y, {})
    np.testing.assert_allclose(values.gradient, laplacian @ y, atol=1e-14)


def test_a_huge_array_is_refused_before_it_is_made():
    with pytest.raises(ValueError, match="past the limit"):
        karush.Family(10**12, {}, np.sum)
    with pytest.raises(ValueError, match="past the limit"):
        karush.Family(10**5, {}, lambda y: np.outer(y, y).sum())


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_write_to_a_copy_leaves_the_original(duplicate):
    def objective(y):
        twin = duplicate(y)
        twin[0] = 5.0
        return y @ twin

    assert karush.Family(2, {}, objective).evaluate([1.0, 2.0], {}).objective == 9
