import csv
import itertools
import pickle
import signal

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import karush


def random_graph(seed, n, density=0.5, draw=lambda rng, shape: np.ones(shape)):
    rng = np.random.default_rng(seed)
    upper = np.triu(draw(rng, (n, n)) * (rng.random((n, n)) < density), 1)
    return upper + upper.T


def cuts(weights, assignments):
    return np.einsum("...i,ij,...j->...", assignments, weights, 1 - assignments)


def torus(seed, *shape):
    index = np.arange(np.prod(shape)).reshape(shape)
    ends = np.concatenate([np.roll(index, 1, axis).ravel() for axis in range(len(shape))])
    weights = np.random.default_rng(seed).choice([-1.0, 1.0], len(ends))
    matrix = sparse.coo_array((weights, (np.tile(index.ravel(), len(shape)), ends)))
    return matrix + matrix.T


DRAWS = {
    "unit": lambda rng, shape: np.ones(shape),
    "signed": lambda rng, shape: rng.integers(-5, 6, shape),
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "spread": lambda rng, shape: np.exp(8 * rng.standard_normal(shape)),
    "negative": lambda rng, shape: -rng.random(shape),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_small_graphs_against_enumeration(draw):
    for seed in range(12):
        n = 1 + seed
        weights = random_graph(seed, n, draw=draw)
        best = cuts(weights, np.array(list(itertools.product([0, 1], repeat=n)))).max()
        answer = karush.maxcut(weights, sweeps=200, seed=seed)
        assert answer.value == pytest.approx(cuts(weights, answer.assignment), rel=1e-12)
        assert answer.value == pytest.approx(best, rel=1e-9)
        assert answer.value <= answer.bound and answer.ok
        assert answer.bound == pytest.approx(answer.relaxation.value, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("n", [5, 7, 101])
def test_the_bound_of_an_odd_cycle_is_its_known_relaxation(n):
    answer, exact = karush.maxcut(nx.cycle_graph(n)), n * np.cos(np.pi / (2 * n)) ** 2
    assert exact <= answer.bound <= exact * (1 + 1e-5)
    assert answer.value == n - 1 and answer.optimal


@pytest.mark.parametrize("options", [{"rank": 1}, {"rank": 2}, {"time_limit": 0}, {"time_limit": 0.003}])
def test_the_bound_holds_when_the_relaxation_is_not_solved(options):
    weights = random_graph(0, 200, 0.1, DRAWS["signed"])
    solved = karush.maxcut(weights, sweeps=0).relaxation.value
    answer = karush.maxcut(weights, sweeps=5, **options)
    assert solved <= answer.bound <= np.maximum(weights, 0).sum() / 2
    assert answer.value == cuts(weights, answer.assignment)


def test_plain_rounding_keeps_the_guarantee_of_goemans_and_williamson():
    graphs = [random_graph(seed, 60, 0.2, DRAWS[name]) for seed, name in enumerate(["unit", "spread"])]
    for weights in [*graphs, nx.to_numpy_array(nx.cycle_graph(5)), nx.to_numpy_array(nx.petersen_graph())]:
        relaxation = karush.maxcut(weights, sweeps=0).relaxation
        cosines = (relaxation.vectors @ relaxation.vectors.T).clip(-1, 1)
        np.testing.assert_allclose(np.diag(cosines), 1, atol=1e-5)
        assert relaxation.value == pytest.approx((weights * (1 - cosines)).sum() / 4, rel=1e-5)
        mean = cuts(weights, relaxation.round(4000, seed=1)).mean()
        assert mean >= 0.878 * relaxation.value
        assert mean == pytest.approx((weights * np.arccos(cosines)).sum() / (2 * np.pi), rel=0.01)


@pytest.mark.parametrize("scale", [1e-60, 1e-10, 3.0, 1e60])
def test_the_scale_of_the_weights_changes_no_answer(scale):
    weights = random_graph(1, 40, draw=DRAWS["normal"])
    plain, scaled = karush.maxcut(weights, sweeps=300), karush.maxcut(scale * weights, sweeps=300)
    assert scaled.value / scale == pytest.approx(plain.value)
    assert scaled.bound / scale == pytest.approx(plain.bound, rel=1e-5)


@pytest.mark.parametrize("graph", [torus(0, 20, 20), nx.cycle_graph(301)], ids=["open", "proven"])
def test_fixed_work_repeats_on_any_number_of_threads(graph):
    before, answers = karush.get_num_threads(), []
    try:
        for threads in (1, 3, 8):
            karush.set_num_threads(threads)
            answers.append(karush.maxcut(graph, sweeps=100, seed=5))
    finally:
        karush.set_num_threads(before)
    assert len({(a.assignment.tobytes(), a.value, a.bound) for a in answers}) == 1
    assert (karush.maxcut(graph, sweeps=100, seed=6).assignment != answers[0].assignment).any()


def test_a_proof_ends_the_search():
    answer = karush.maxcut(nx.grid_2d_graph(20, 20), time_limit=1e6)
    assert answer.optimal and answer.value == answer.bound == 760


def test_every_form_of_a_graph_gives_the_same_answer():
    weights = random_graph(2, 30, draw=DRAWS["signed"])
    repeated = nx.MultiGraph(nx.from_numpy_array(weights - 1))
    repeated.add_edges_from(itertools.combinations(range(30), 2))
    forms = [
        weights.tolist(),
        weights.astype(np.int8),
        np.asfortranarray(weights, np.float32) + 7 * np.eye(30),
        np.triu(weights),
        sparse.csr_matrix(weights),
        sparse.coo_array(np.tril(weights)),
        nx.relabel_nodes(nx.from_numpy_array(weights), lambda node: f"v{99 - node}"),
        repeated,
    ]
    expected = karush.maxcut(weights, sweeps=200)
    for form in forms:
        answer = karush.maxcut(form, sweeps=200)
        assert answer.value == cuts(weights, answer.assignment) == expected.value
        assert answer.bound == pytest.approx(expected.bound)


@pytest.mark.parametrize("n", [0, 1, 4])
def test_a_graph_without_edges(n):
    answer = pickle.loads(pickle.dumps(karush.maxcut(np.eye(n), time_limit=1e6)))
    assert (answer.value, answer.bound, answer.optimal, answer.assignment.shape) == (0, 0, True, (n,))


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (np.ones((2, 3)), {}, "square"),
        ([[0, 1], [2, 0]], {}, r"entry \(0, 1\) is 1.0, but \(1, 0\) is 2.0"),
        ([[0, np.nan], [np.nan, 0]], {}, "nan"),
        ([[0, 1e200], [0, 0]], {}, "1e200"),
        (np.ones((2, 2), complex), {}, "real numbers"),
        (nx.DiGraph([(0, 1)]), {}, "directed"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), {}, "weights"),
        (sparse.coo_array((10**12, 10**12)), {}, "number of vertices"),
        (np.eye(2), {"time_limit": -1}, "time_limit"),
        (np.eye(2), {"sweeps": 1.5}, "sweeps"),
        (np.eye(2), {"seed": -1}, "seed"),
        (np.eye(2), {"rank": 0}, "rank"),
    ],
)
def test_bad_input_is_named(graph, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        karush.maxcut(graph, **options)


def test_a_signal_stops_a_long_search():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            karush.maxcut(torus(0, 20, 20), time_limit=1e6)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_gset(public_data):
    with (public_data / "gset" / "reference.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if int(row["vertices"]) <= 3000]
    for row in rows:
        answer = karush.maxcut(public_data / "gset" / f"{row['name']}.txt.gz", sweeps=3000)
        assert float(row["sdp_lower"]) <= answer.bound <= float(row["sdp_lower"]) * (1 + 1e-5), row["name"]
        assert answer.value >= 0.99 * int(row["best_known_cut"]), row["name"]


def test_a_heavy_edge_does_not_excuse_asymmetry_elsewhere():
    matrix = np.zeros((4, 4), np.float32)
    matrix[0, 1], matrix[1, 0], matrix[2, 3] = 1e6, 1e6, 5
    for graph in (matrix, [[0, -1e15, 0], [-1e15, 0, 5], [0, -5, 0]]):
        with pytest.raises(ValueError, match="give a symmetric matrix"):
            karush.maxcut(graph)


def test_the_bound_is_rounded_outward():
    assert karush.maxcut([[0, 1e16, 1, 1], *[[0] * 4] * 3], sweeps=5).bound >= 1e16 + 2


def every_assignment(n):
    return (np.arange(2**n)[:, None] >> np.arange(n)) & 1


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_small_graph_is_proven_optimal_long_before_its_limit(draw):
    for seed, density in enumerate([0.2, 0.5, 1]):
        weights = random_graph(seed, 15, density, draw)
        answer = karush.maxcut(weights, time_limit=1e6)
        assert answer.optimal and answer.value == pytest.approx(
            cuts(weights, every_assignment(15)).max(), 1e-12
        )


@pytest.mark.parametrize("heavy", [3, 30, 1e9])
def test_heavy_edges_against_enumeration(heavy):
    """They may or may not conflict, or outweigh what is around them."""
    for seed in range(40):
        light = random_graph(seed, 9, 0.5, DRAWS["signed"])
        weights = light + heavy * random_graph(seed + 99, 9, 0.2, DRAWS["signed"])
        answer, best = karush.maxcut(weights, sweeps=200), cuts(weights, every_assignment(9)).max()
        assert answer.value == cuts(weights, answer.assignment) == best <= answer.bound


@pytest.mark.parametrize("heavy", [-12, -1e9, -1e15, 1e9])
def test_tied_vertices_spoil_neither_the_search_nor_the_bound(heavy):
    """Each vertex is split in two, which a heavy edge ties together."""
    whole = random_graph(0, 120, 0.3)
    ends, turn = np.array(np.triu(whole).nonzero()), 1 if heavy > 0 else 0
    halves = np.random.default_rng(0).integers(2, size=ends.shape)
    signs = (-1.0) ** (turn * halves.sum(0))
    weights = np.kron(np.eye(120), [[0, heavy], [0, 0]])
    weights[tuple(2 * ends + halves)] = signs
    offset = turn * 120 * heavy - (signs < 0).sum()
    plain, tied = karush.maxcut(whole, sweeps=300), karush.maxcut(weights, sweeps=300)
    assert tied.value - offset >= 0.999 * plain.value
    assert abs(heavy) < 100 or tied.bound - offset == pytest.approx(plain.bound, rel=1e-5)


def test_the_bound_holds_among_subnormal_weights():
    for seed in range(20):
        weights = random_graph(seed, 7, draw=DRAWS["signed"])
        answer = karush.maxcut(5e-324 * weights, sweeps=50)
        assert answer.value == 5e-324 * cuts(weights, every_assignment(7)).max() <= answer.bound
