"""Both modes of the NumPy front, against finite differences."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import KINDS, outputs, random_qp

import karush

STEP = 1e-6


def solve(inputs, **options):
    return karush.QP(**options).solve(**inputs)


def like(rng, arrays):
    return [rng.normal(size=np.shape(array)) for array in arrays]


def pull(solution, weights):
    x, value, *dual, violation = weights
    return solution.vjp(x, value=value, dual=karush.Dual(*dual), violation=violation)


def inner(lefts, rights):
    return sum(np.vdot(left, right) for left, right in zip(lefts, rights, strict=True))


def check_both_modes(inputs, options, seed=0, wrap=lambda inputs: inputs):
    rng, solution = np.random.default_rng(seed), solve(wrap(inputs), **options)
    weights = like(rng, outputs(solution))
    gradients = pull(solution, weights)
    for name, change in zip(inputs, like(rng, inputs.values()), strict=True):
        ends = [
            solve(wrap(inputs | {name: inputs[name] + step * change}), **options) for step in (STEP, -STEP)
        ]
        slopes = [(after - before) / (2 * STEP) for after, before in zip(*map(outputs, ends), strict=True)]
        exact = outputs(solution.jvp(**{name: change}))
        for ours, slope in zip(exact, slopes, strict=True):
            assert_allclose(ours, slope, rtol=1e-5, atol=1e-5, err_msg=name)
        assert gradients[name].shape == np.shape(inputs[name])
        assert np.vdot(gradients[name], change) == pytest.approx(inner(weights, exact), rel=1e-8, abs=1e-8), (
            name
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shared", ["", "Q G A", "Q A h lb soft", "G b ub"])
@pytest.mark.parametrize(("n", "m", "batch"), [(4, 4, (9,)), (5, 7, ()), (21, 30, (2, 2))])
def test_every_output_by_every_input(kind, shared, n, m, batch):
    check_both_modes(*random_qp(n + len(shared), n, m, 2, batch, shared, kind))


@pytest.mark.parametrize("kind", KINDS)
def test_scalars_and_partly_broadcast_inputs(kind):
    inputs, options = random_qp(1, batch=(2, 3), kind=kind)
    inputs |= {"G": inputs["G"][:, :1], "b": inputs["b"][0], "lb": -0.5, "ub": np.array(0.6)}
    check_both_modes(inputs | ({"soft": 1.5} if "soft" in kind else {}), options)


@pytest.mark.parametrize("kind", ["plain", "soft", "smooth"])
@pytest.mark.parametrize("n", [30, 1200])
def test_sparse_values_get_gradients_on_their_pattern(kind, n):
    rng, bands = np.random.default_rng(n), [-1, 0, 1]
    patterns = {
        "Q": sp.diags([-1.0, 3.0, -1.0], bands, shape=(n, n)).tocoo(),
        "G": sp.vstack([sp.diags([1.0, -1.0], [0, 1], shape=(n - 1, n)), sp.eye(3, n, 5)]).tocoo(),
        "A": sp.diags([1.0, 2.0], [0, 7], shape=(2, n)).tocoo(),
    }
    inputs = {name: m.data * rng.uniform(0.9, 1.1, (2, m.nnz)) for name, m in patterns.items()}
    inputs |= {"q": rng.normal(size=n), "h": rng.uniform(0.1, 0.3, n + 2), "b": np.full(2, 0.1)}
    inputs |= {"soft": rng.uniform(0.1, 1, n + 2)} if kind == "soft" else {}

    def sparse(inputs):
        return inputs | {name: karush.Sparse(pattern, inputs[name]) for name, pattern in patterns.items()}

    check_both_modes(inputs, {"smooth": 0.1} if kind == "smooth" else {}, wrap=sparse)


def test_a_scipy_matrix_gets_a_gradient_in_its_own_format():
    inputs, _ = random_qp(2, shared="G")
    inputs["G"][inputs["G"] < -0.5] = 0
    dense = solve(inputs).vjp(1.0)["G"]
    sparse = solve(inputs | {"G": sp.csr_array(inputs["G"])}).vjp(1.0)["G"]
    assert sparse.format == "csr"
    assert_allclose(sparse.toarray(), dense * (inputs["G"] != 0), atol=1e-9)


def test_bounds_written_as_rows_have_gradients_off_their_diagonal():
    inputs, options = random_qp(3, n=20, batch=(2,))
    del inputs["lb"], inputs["ub"]
    rows = np.vstack([2 * np.eye(20), -0.5 * np.eye(20)])
    check_both_modes(inputs | {"G": rows, "h": np.linspace(0.2, 0.6, 40)}, options)


@pytest.mark.parametrize("n", [4, 30])
@pytest.mark.parametrize("quadratic", [True, False])
def test_repeated_rows_leave_the_derivative_of_x_alone(n, quadratic):
    inputs, _ = random_qp(4, n=n, m=n, batch=(8,))
    inputs = inputs if quadratic else inputs | {"Q": None}
    repeated = inputs | {k: np.concatenate([inputs[k]] * 2, axis=1) for k in "GhAb"}
    once, twice = solve(inputs), solve(repeated)
    assert_allclose(twice.vjp(1.0)["q"], once.vjp(1.0)["q"], atol=1e-7)
    assert_allclose(twice.jvp(q=np.ones(n)).x, once.jvp(q=np.ones(n)).x, atol=1e-7)
    assert_allclose(
        twice.jvp(b=np.ones(4), h=np.ones(2 * n)).x, once.jvp(b=np.ones(2), h=np.ones(n)).x, atol=1e-7
    )
    # Moving one copy of a row alone is a kink.
    assert np.isfinite(twice.jvp(b=np.eye(4)[0], h=np.eye(2 * n)[0]).x).all()
    assert all(
        np.isfinite(g).all() for g in pull(twice, like(np.random.default_rng(0), outputs(twice))).values()
    )


@pytest.mark.parametrize("on_failure", ["nan", "zero"])
@pytest.mark.parametrize("kind", ["plain", "soft_smooth"])
def test_a_failed_instance_has_zero_derivatives(on_failure, kind):
    inputs, options = random_qp(5, batch=(9,), shared="Q G", kind=kind)
    inputs["q"][1, 0], inputs["lb"][4] = np.nan, 9.0
    good = np.array([0, 2, 3, 5, 6, 7, 8])
    solution = solve(inputs, on_failure=on_failure, **options)
    alone = solve({k: v if k in "QG" else v[good] for k, v in inputs.items()}, **options)
    # A loss on NaN outputs sends NaN back.
    gradients = solution.vjp(solution.x, value=solution.value)
    for name, expected in alone.vjp(alone.x, value=alone.value).items():
        assert_allclose(gradients[name] if name in "QG" else gradients[name][good], expected, atol=1e-9)
    assert_array_equal(gradients["q"][[1, 4]], 0)
    assert all((change[[1, 4]] == 0).all() for change in outputs(solution.jvp(q=inputs["q"], G=inputs["G"])))


def test_a_changed_input_is_refused():
    inputs, _ = random_qp()
    solution = solve(inputs)
    inputs["G"][0, 0, 0] += 1
    with pytest.raises(ValueError, match="modified in place"):
        solution.vjp(1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.vjp(np.ones(7)), "weight on x"),
        (lambda s: s.vjp(1.0, wrt=["soft"]), "'soft'"),
        (lambda s: s.jvp(P=1.0), "'P'"),
        (lambda s: s.jvp(q=np.ones(7)), "q must have shape"),
        (lambda s: s.jvp(q=np.ones((2, 3, 5))), "batch axes"),
    ],
)
def test_a_wrong_direction_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(solve(random_qp()[0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_changed_in_place_leave_the_derivatives_alone(dtype):
    solution = solve({name: array.astype(dtype) for name, array in random_qp()[0].items()})
    before = solution.vjp(1.0, value=1.0)
    for result in (solution.x, *solution.dual, solution.contact, solution.status):
        result[...] = 1
    np.testing.assert_equal(solution.vjp(1.0, value=1.0), before)


def test_a_place_stored_twice_gets_its_gradient_once():
    G = sp.csr_array((np.ones(3), [0, 0, 1], [0, 3]), shape=(1, 2))
    sparse, dense = (karush.solve_qp(np.eye(2), [-3, -3], M, [1]).vjp(1.0)["G"] for M in (G, G.toarray()))
    np.testing.assert_allclose(sparse.toarray(), dense)


@pytest.mark.parametrize(
    ("n", "batch", "shared"), [(8, (), ""), (8, (20,), ""), (8, (20,), "Q G A"), (40, (20,), "")]
)
@pytest.mark.parametrize("kind", ["plain", "singular", "smooth", "smooth_lp"])
def test_a_row_that_is_dependent_but_for_float32_rounding_changes_nothing(n, batch, shared, kind):
    inputs, options = random_qp(n, n, n, 3, batch, shared, kind)
    inputs = {k: v.astype("f") for k, v in inputs.items()}
    mix = np.r_[np.eye(3), np.random.default_rng(n).normal(size=(1, 3))].astype("f")
    plain = solve(inputs, tol=1e-6, **options)
    redundant = solve(inputs | {"A": mix @ inputs["A"], "b": inputs["b"] @ mix.T}, tol=1e-6, **options)
    assert_allclose(redundant.x, plain.x, atol=1e-4)
    expected, gradients = plain.vjp(1.0), redundant.vjp(1.0)
    assert_allclose(gradients["q"], expected["q"], atol=1e-3)
    assert_allclose(gradients["b"] @ mix, expected["b"], rtol=1e-3, atol=1e-3)
