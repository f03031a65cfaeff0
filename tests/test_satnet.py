import copy
import itertools
import pickle

import numpy as np
import pytest

import karush

CONVERGED = {"max_iter": 20_000, "eps": 1e-24}


def instances(n, *batch, seed=0):
    """`(z, is_input, evidence)`, with fractional inputs."""
    rng = np.random.default_rng(seed)
    is_input = rng.permuted(np.broadcast_to(np.arange(n) % 3 > 0, (*batch, n)), axis=-1)
    return rng.uniform(0.1, 0.9, (*batch, n)), is_input, 0.1 * rng.standard_normal((*batch, n))


def wide(layer):
    layer.S = layer.S.astype(float)
    return layer


def implications(n):
    """A layer with the clauses `x_i -> x_(i+1)`."""
    layer = karush.SATNet(n, n - 1, **CONVERGED)
    layer.S = np.vstack([-np.ones(n - 1), np.eye(n, n - 1, -1) - np.eye(n, n - 1)])
    return layer


@pytest.mark.parametrize(("n", "m", "aux", "rank"), [(6, 9, 0, 2), (7, 12, 3, 11), (30, 5, 1, 4)])
def test_gradients_match_finite_differences(n, m, aux, rank):
    layer, rng = wide(karush.SATNet(n, m, aux, rank=rank, **CONVERGED)), np.random.default_rng(1)
    (z, is_input, evidence), weights = instances(n, 3), rng.standard_normal((3, n))
    gradients = layer.vjp(z, is_input, evidence)[1](weights)
    assert layer.convergence.forward.converged.all() and layer.convergence.backward.converged.all()
    for array, gradient in zip((layer.S, z, evidence), gradients, strict=True):
        step, losses = 1e-6 * rng.standard_normal(array.shape), []
        for change in (step, -2 * step):
            array += change
            losses.append((weights * layer(z, is_input, evidence)).sum())
        array += step
        assert (gradient * step).sum() == pytest.approx((losses[0] - losses[1]) / 2, rel=1e-4)


def test_the_relaxation_is_solved_to_the_optimum_of_a_cone_solver():
    import clarabel
    from scipy import sparse

    layer, size = wide(karush.SATNet(6, 8, **CONVERGED)), 7
    evidence = np.linspace(-0.2, 0.3, 6)
    cost = layer.S @ layer.S.T
    cost[1:, 0] -= evidence
    rows, columns = np.tril_indices(size)
    scale, count = np.where(rows == columns, 1, np.sqrt(2)), len(rows)
    constraints = sparse.csc_matrix(np.vstack([np.eye(count)[rows == columns], -np.eye(count)]))
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cones = [clarabel.ZeroConeT(size), clarabel.PSDTriangleConeT(size)]
    right = np.r_[np.ones(size), np.zeros(count)]
    problem = (sparse.csc_matrix((count, count)), cost[rows, columns] * scale, constraints, right, cones)
    cosines = (np.array(clarabel.DefaultSolver(*problem, settings).solve().x) / scale)[columns == 0][1:]
    np.testing.assert_allclose(-np.cos(np.pi * layer(np.zeros(6), np.zeros(6), evidence)), cosines, atol=1e-3)


def test_evidence_is_overruled_where_an_input_is_not():
    layer, unsure = implications(2), np.array([1, 0])
    assert layer([1, 0], [1, 1])[1] == 0
    assert layer([1, 0], unsure, evidence=[0, -0.1])[1] > 0.9
    assert layer([1, 0], unsure, evidence=[0, -10])[1] < 0.1


def test_decoding_settles_what_one_solve_leaves_open():
    """Exactly two of six variables are true, which the relaxation meets with fractions."""
    layer = karush.SATNet(6, 1)
    layer.S = np.array([[2.0]] + 6 * [[1.0]])
    open_ = layer(np.zeros(6), np.zeros(6))
    assert np.abs(open_ - open_.round()).max() > 0.1
    np.testing.assert_allclose(np.sort(layer.decode(np.zeros(6), np.zeros(6))), [0, 0, 0, 0, 1, 1], atol=1e-2)
    np.testing.assert_array_equal(layer.decode(np.zeros(6), np.zeros(6), rounds=0), open_)


def test_convergence_of_both_passes_is_reported():
    layer = karush.SATNet(20, 30, max_iter=2)
    assert layer.convergence.forward is None
    layer.vjp(*instances(20, 2, 3))[1](np.ones((2, 3, 20)))
    for ending in (layer.convergence.forward, layer.convergence.backward):
        assert ending.iterations.shape == (2, 3) and (ending.iterations == 2).all()
        assert (ending.residual > 1e-4).all() and not ending.converged.any()


@pytest.mark.parametrize("seed", [0, 4, 5])
def test_more_sweeps_do_not_blow_up_the_gradient_of_a_rough_solution(seed):
    """At the default `eps` these stop short of a minimum, where the derivative's system is indefinite."""
    rng = np.random.default_rng(seed)
    z, is_input, weights = rng.random(60).round(), np.arange(60) % 3 == 0, rng.standard_normal(60)
    rough = karush.SATNet(60, 40, seed=seed, max_iter=1000)
    gradient, exact = (
        layer.vjp(z, is_input)[1](weights).S
        for layer in (rough, karush.SATNet(60, 40, seed=seed, **CONVERGED))
    )
    assert np.linalg.norm(gradient - exact) < 0.5 * np.linalg.norm(exact)
    assert rough.convergence.backward.iterations < 1000 and not rough.convergence.backward.converged


def test_an_answer_depends_on_the_seed_but_not_on_threads_or_batch():
    layer, inputs, before = (
        wide(karush.SATNet(70, 50, 5, seed=3)),
        instances(70, 50),
        karush.get_num_threads(),
    )
    results = []
    try:
        for threads in (1, 3):
            karush.set_num_threads(threads)
            z, pull_back = layer.vjp(*inputs)
            results.append(b"".join(array.tobytes() for array in (z, *pull_back(z))))
    finally:
        karush.set_num_threads(before)
    assert results[0] == results[1]
    np.testing.assert_allclose(layer(*(array[17] for array in inputs)), z[17], atol=1e-9)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(copy.deepcopy(layer)))(*inputs), z)
    layer.seed = 4
    assert not np.allclose(layer(*inputs), z)


def test_every_input_broadcasts():
    layer, (z, is_input, evidence) = wide(karush.SATNet(5, 7)), instances(5, 3)
    clauses = np.stack([layer.S, layer.S[::-1]])
    layer.S = clauses[:, None]
    output, pull_back = layer.vjp(z[0], is_input[::-1], evidence)
    gradients = pull_back(np.ones((2, 3, 5)))
    assert [gradient.shape for gradient in gradients] == [(2, 1, 6, 7), (5,), (3, 5)]
    for k in range(2):
        layer.S = clauses[k]
        alone = [layer.vjp(z[0], is_input[2 - i], evidence[i]) for i in range(3)]
        np.testing.assert_allclose(output[k], [output for output, _ in alone], atol=1e-9)
        np.testing.assert_allclose(gradients.S[k, 0], sum(pull(np.ones(5)).S for _, pull in alone), atol=1e-7)


def test_single_precision_is_kept_and_agrees():
    layer, (z, is_input, _) = karush.SATNet(40, 60), instances(40, 4)
    single = layer(z.astype(np.float32), is_input)
    assert single.dtype == np.float32 and layer(z, is_input).dtype == np.float64
    np.testing.assert_allclose(single, layer(z, is_input), atol=1e-3)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_gradient_is_linear_in_the_cotangent_at_any_scale(scale):
    z, is_input, _ = instances(40, 2)
    output, pull_back = karush.SATNet(40, 60).vjp(z.astype(np.float32), is_input)
    np.testing.assert_allclose(pull_back(scale * output).S / scale, pull_back(output).S, atol=1e-3)


def test_degenerate_shapes_and_kinks_stay_finite():
    for n, m, aux, rank, batch, given in itertools.product(
        [0, 1, 33], [0, 2], [0, 1], [1, 3], [0, 2], [0, 1]
    ):
        layer, z = karush.SATNet(n, m, aux, rank=rank, prox_lam=0), np.ones((batch, n))
        output, pull_back = layer.vjp(z, given * z)
        assert output.shape == layer.decode(z, given * z).shape == z.shape
        assert ((output >= 0) & (output <= 1)).all()
        assert all(np.isfinite(gradient).all() for gradient in pull_back(z)[:2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": [0.5, 1.5, 0]}, r"z\[0, 1\] is 1.5, but must be a probability"),
        ({"z": [-1e-9, 0, 0]}, "must be a probability"),
        ({"z": [0, 0, np.nan]}, "is NaN"),
        ({"z": [0, 0]}, r"z must have shape \(..., 3\)"),
        ({"is_input": [1]}, r"is_input must have shape \(..., 3\), not \(1,\)"),
        ({"is_input": [0, 0.5, 1]}, "only 0 and 1, not 0.5"),
        ({"is_input": np.ones((4, 3)), "z": np.ones((2, 3))}, r"z has \(2,\), is_input has \(4,\)"),
        ({"evidence": [0, np.inf, 0]}, "evidence.* must be finite"),
    ],
)
def test_bad_inputs_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        karush.SATNet(3, 4)(**({"z": [0, 1, 0], "is_input": [1, 1, 0]} | change))


@pytest.mark.parametrize(
    ("scale", "message"), [(np.nan, "finite"), (1e15, "too large"), (1e-15, "too small")]
)
def test_clauses_that_single_precision_cannot_hold_are_refused(scale, message):
    layer = karush.SATNet(3, 4)
    layer.S *= scale
    with pytest.raises(ValueError, match=message):
        layer([0, 1, 0], [1, 1, 0])


@pytest.mark.parametrize(
    "option", [{"n": -1}, {"m": 2.5}, {"rank": 0}, {"max_iter": 0}, {"eps": -1}, {"seed": "a"}], ids=str
)
def test_bad_options_are_named(option):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(option))} must"):
        karush.SATNet(**({"n": 3, "m": 4} | option))


def test_a_huge_layer_is_refused():
    with pytest.raises(ValueError, match="past the limit"):
        karush.SATNet(10**6, 10**6)


def test_nearly_all_inputs_given_changes_no_gradient():
    """Alone, the first instance has few free variables, and takes other paths than beside one with many."""
    rng, layer = np.random.default_rng(0), karush.SATNet(90, 7, max_iter=5)
    z, weights = rng.integers(2, size=(2, 90)).astype(float), rng.normal(size=(2, 90)) * [[1], [0]]
    is_input = np.arange(90) >= [[3], [80]]
    alone, beside = (layer.vjp(z[:k], is_input[:k])[1](weights[:k]) for k in (1, 2))
    np.testing.assert_allclose(alone.S, beside.S, atol=1e-5)
    np.testing.assert_allclose(alone.z[0], beside.z[0], atol=1e-9)
    assert abs(alone.S).max() > 0.1
