"""SATNet beside the original layer, MaxCut beside dwave-samplers' annealer, and MAXSAT beside RC2.

A search is timed to an answer at least as good as its peer's. A tiny one is simply called with the defaults.
"""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import karush
from cells import Cell, NotApplicable, Trial

Array = np.typing.NDArray[Any]
Random = np.random.Generator

# --- SATNet ---


@dataclass(frozen=True)
class Rules:
    n: int
    aux: int
    rank: int
    S: Array
    z: Array
    is_input: Array
    weights: Array
    """The gradient of the loss for the output."""
    exact: Array
    """The output of the first instances."""

    def error(self, result: tuple[Any, Any]) -> float:
        """With fewer clauses than free variables, only the clauses' sums of the outputs are determined."""
        (output, gradient), rows = map(np.asarray, result), self.S[1 : 1 + self.n]
        misses = (np.cos(np.pi * output[: len(self.exact)]) - np.cos(np.pi * self.exact)) @ rows
        share = 1 - self.is_input[: len(self.exact)].mean()
        size = np.linalg.norm(rows) * np.sqrt(share * len(misses))
        return float(np.linalg.norm(misses) / size) if np.isfinite(gradient).all() else np.inf

    def load(self, front: Any, convert: Callable[[Array], Any]) -> Any:
        layer = front.SATNet(self.n, self.S.shape[1], self.aux, rank=self.rank)
        layer.S = convert(self.S)
        return layer


def mixed(clauses: Array, z: Array, is_input: Array) -> Array:
    """One instance by the Mixing method in plain NumPy, at a rank that solves the relaxation exactly."""
    gram, given = clauses @ clauses.T, np.r_[0, 1 + np.flatnonzero(is_input)]
    vectors = np.random.default_rng(0).normal(size=(len(gram), 2 + int(np.sqrt(2 * len(gram)))))
    vectors[given] = np.outer(np.r_[1, 2 * z[is_input == 1] - 1], np.eye(vectors.shape[1])[0])
    np.fill_diagonal(gram, 0)
    for _, i in itertools.product(range(200), np.delete(np.arange(len(gram)), given)):
        field = gram[i] @ vectors
        vectors[i] = -field / np.sqrt(field @ field)
    return np.asarray(np.arccos(-vectors[1 : 1 + len(z), 0].clip(-1, 1)) / np.pi)


def rules(
    n: int, m: int, aux: int, batch: int, given: float, dtype: Any = np.float32, rank: int = 8
) -> Rules:
    rng = np.random.default_rng([n, m, batch])
    clauses = rng.normal(size=(1 + n + aux, m)) * np.sqrt(0.5 / (1 + n + aux + m))
    is_input = (rng.random((batch, n)).argsort(1) < int(given * n)).astype(np.int32)
    z = rng.integers(2, size=(batch, n)) * is_input
    exact = np.array([mixed(clauses, *pair) for pair in zip(z[: 1 + 30 // n], is_input, strict=False)])
    weights = rng.normal(size=z.shape).astype(dtype)
    return Rules(n, aux, rank, clauses.astype(dtype), z.astype(dtype), is_input, weights, exact)


def satnet_numpy(case: Rules) -> Trial:
    layer = case.load(karush, np.asarray)

    def run() -> tuple[Array, Array]:
        output, pull_back = layer.vjp(case.z, case.is_input)
        return output, pull_back(case.weights).S

    return Trial(run, case.error)


def through_torch(case: Rules, layer: Any, count: int) -> Trial:
    import torch

    z, weights = (torch.tensor(array[:count], dtype=layer.S.dtype) for array in (case.z, case.weights))
    is_input = torch.tensor(case.is_input[:count])

    def run() -> tuple[Any, Any]:
        output = layer(z, is_input)
        return output.detach(), *torch.autograd.grad(output, layer.S, weights)

    return Trial(run, case.error, share=len(z) / len(case.z))


def satnet_torch(case: Rules) -> Trial:
    import torch

    import karush.torch

    layer = case.load(karush.torch, lambda array: torch.nn.Parameter(torch.tensor(array)))
    return through_torch(case, layer, len(case.z))


def satnet_jax(case: Rules) -> Trial:
    import jax

    import karush.jax

    jax.config.update("jax_enable_x64", case.S.dtype == np.float64)

    @jax.jit
    def step(layer: Any, z: Any, is_input: Any, weights: Any) -> Any:
        output, pull_back = jax.vjp(lambda layer: layer(z, is_input), layer)
        return output, pull_back(weights)[0].S

    arguments = (
        case.load(karush.jax, jax.numpy.asarray),
        *jax.device_put((case.z, case.is_input, case.weights)),
    )
    return Trial(lambda: jax.block_until_ready(step(*arguments)), case.error)


def satnet_original(case: Rules) -> Trial:
    """It has only float32 and rank 32, and takes clauses in fours."""
    import torch

    try:
        import satnet
    except ImportError:
        raise NotApplicable from None
    clauses = np.pad(case.S, ((0, 0), (0, -case.S.shape[1] % 4)))
    layer = satnet.SATNet(case.n, clauses.shape[1], case.aux)
    layer.S = torch.nn.Parameter(torch.tensor(clauses).float())
    return through_torch(case, layer, max(8, min(5000, 2_000_000 // clauses.size)))


LAYERS: dict[str, Callable[[], Rules]] = {
    "xor_1": partial(rules, 3, 8, 4, 1, 0.7),
    "xor_7": partial(rules, 3, 8, 4, 7, 0.7),
    "xor_100000": partial(rules, 3, 8, 4, 100_000, 0.7),
    "odd_1": partial(rules, 67, 101, 13, 1, 0.4),
    "odd_7": partial(rules, 67, 101, 13, 7, 0.4),
    "odd_1001": partial(rules, 67, 101, 13, 1001, 0.4),
    "odd_1001_float64": partial(rules, 67, 101, 13, 1001, 0.4, np.float64),
    "odd_7_rank_32": partial(rules, 67, 101, 13, 7, 0.4, rank=32),
    "large_1": partial(rules, 701, 811, 0, 1, 0.5),
    "large_7_float64": partial(rules, 701, 811, 0, 7, 0.5, np.float64),
    "nearly_all_given_1": partial(rules, 1999, 303, 0, 1, 0.99),
    "nearly_all_given_129": partial(rules, 499, 303, 0, 129, 0.98),
    "none_given_7": partial(rules, 61, 250, 0, 7, 0),
    "few_clauses_33": partial(rules, 401, 13, 0, 33, 0.9),
}

# --- Searches ---


@dataclass(frozen=True)
class Search:
    """Karush's call, its peer's, and the loss of an assignment by plain NumPy."""

    ours: Callable[..., karush.Answer]
    peer: Callable[[], Array]
    loss: Callable[[Array], float]


@dataclass(frozen=True)
class Contest:
    search: Search
    target: float
    """The loss of the peer's answer."""
    seconds: float
    """The time that the peer took."""

    def error(self, assignment: Array) -> float:
        return max(0, self.search.loss(assignment) - self.target) / max(1, abs(self.target))


def contest(make: Callable[[Random], Search]) -> Contest:
    search, began = make(np.random.default_rng(31)), time.perf_counter()
    assignment, seconds = search.peer(), time.perf_counter() - began
    return Contest(search, search.loss(assignment), seconds)


def by_peer(case: Contest) -> Trial:
    if case.seconds < 1:
        return Trial(case.search.peer, case.error)
    return Trial(lambda: case.seconds, lambda _: 0, own_seconds=float)


def by_default(case: Contest) -> Trial:
    return Trial(lambda: case.search.ours().assignment, case.error)


def to_target(case: Contest) -> Trial:
    """Tries seed after seed until the answer is as good, and doubles the time limit after a few failures.
    Setup finds the limit to begin with."""
    seeds, tries = itertools.count(), 3 if case.seconds < 1 else 1

    def climb(limit: float) -> tuple[Array, float]:
        for seed in itertools.islice(seeds, tries):
            assignment = case.search.ours(time_limit=limit, seed=seed).assignment
            if case.error(assignment) <= 1e-12:
                return assignment, limit
        return climb(2 * limit)

    limit = climb(case.seconds / 64)[1]
    return Trial(lambda: climb(limit)[0], case.error)


def annealed(couplings: Any, fields: Array) -> Array:
    """The signs that dwave-samplers finds for `s'(couplings)s + fields's`, as 0 or 1."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler
    from scipy import sparse

    terms = sparse.coo_array(couplings)
    model = dimod.BQM.from_numpy_vectors(fields, (terms.row, terms.col, terms.data), 0, "SPIN")
    result = SimulatedAnnealingSampler().sample(model, seed=0)
    return np.asarray(result.record.sample[0, np.argsort(list(result.variables))] > 0, int)


WEIGHTS: dict[str, Callable[[Random, Any], Array]] = {
    "unit": lambda rng, shape: np.ones(shape),
    "signed": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
    "normal": lambda rng, shape: rng.normal(size=shape),
    "spread": lambda rng, shape: np.exp(2 * rng.normal(size=shape)),
    "tied": lambda rng, shape: np.where(rng.random(shape) < 0.02, -1e9, 1.0),
}


def graph(n: int, density: float, weights: str, rng: Random) -> Search:
    from scipy import sparse

    dense = np.triu(WEIGHTS[weights](rng, (n, n)) * (rng.random((n, n)) < density), 1)
    edges = sparse.coo_array(dense)
    matrix = dense if density >= 0.5 else edges
    return Search(
        partial(karush.maxcut, matrix),
        partial(annealed, matrix, np.zeros(n)),
        lambda sides: -float(edges.data @ (sides[edges.row] != sides[edges.col])),
    )


def formula(soft: list[list[int]], weights: Any, hard: list[list[int]]) -> Search:
    from pysat.examples.rc2 import RC2, RC2Stratified
    from pysat.formula import WCNF

    weights = np.broadcast_to(weights, len(soft)).tolist()

    def rc2() -> Array:
        clauses = WCNF()
        clauses.extend(hard)
        clauses.extend(soft, weights)
        kind = RC2 if len(set(weights)) == 1 else RC2Stratified
        with kind(clauses, adapt=True, exhaust=True, minz=True) as solver:
            return np.isin(1 + np.arange(clauses.nv), solver.compute()).astype(int)

    def loss(values: Array) -> float:
        true = set(np.where(values, 1, -1) * (1 + np.arange(len(values))))
        pairs = zip(soft + hard, weights + [np.inf] * len(hard), strict=True)
        return float(sum(weight for clause, weight in pairs if true.isdisjoint(clause)))

    return Search(partial(karush.maxsat, soft, weights, hard=hard), rc2, loss)


def random_formula(n: int, count: int, length: int, heavy: float, rng: Random) -> Search:
    """The clauses weigh 1, or else 1 to 9 with a `heavy` share of them at a billion."""
    variables = np.array([1 + rng.choice(n, length, replace=False) for _ in range(count)])
    weights = np.where(rng.random(count) < heavy, 10**9, rng.integers(1, 10, count)) if heavy else 1
    return formula((variables * rng.choice([-1, 1], variables.shape)).tolist(), weights, [])


def cover(n: int, count: int, length: int, rng: Random) -> Search:
    """The lightest variables that meet every one of some random sets."""
    sets = [(1 + rng.choice(n, length, replace=False)).tolist() for _ in range(count)]
    return formula([[-1 - k] for k in range(n)], rng.integers(1, 20, n), sets)


def colouring(n: int, count: int, rng: Random) -> Search:
    """Each vertex takes one of three colours, and an edge should not join equal ones."""
    colours, ends = (
        1 + np.arange(3 * n).reshape(n, 3),
        [rng.choice(n, 2, replace=False) for _ in range(count)],
    )
    return formula([(-colours[pair, k]).tolist() for pair in ends for k in range(3)], 1, colours.tolist())


def chain(n: int, rng: Random) -> Search:
    """Each variable implies the next, and has a preference of its own."""
    wishes = (1 + np.arange(n)) * rng.choice([-1, 1], n)
    return formula(wishes[:, None].tolist(), rng.integers(1, 20, n), [[-k, k + 1] for k in range(1, n)])


TINY: dict[str, Callable[[Random], Search]] = {
    "maxcut_2": partial(graph, 2, 1, "unit"),
    "maxcut_7": partial(graph, 7, 1, "normal"),
    "maxcut_19": partial(graph, 19, 0.5, "signed"),
    "maxsat_2": partial(random_formula, 2, 5, 2, 0),
    "maxsat_13": partial(random_formula, 13, 91, 3, 0),
}
LARGER: dict[str, Callable[[Random], Search]] = {
    "maxcut_101_dense": partial(graph, 101, 1, "normal"),
    "maxcut_301_spread": partial(graph, 301, 0.05, "spread"),
    "maxcut_401_tied": partial(graph, 401, 0.03, "tied"),
    "maxcut_503_dense": partial(graph, 503, 0.5, "unit"),
    "maxcut_2000_sparse": partial(graph, 2000, 0.002, "normal"),
    "maxcut_2000_dense": partial(graph, 2000, 1, "signed"),
    "maxsat_53": partial(random_formula, 53, 290, 3, 0),
    "maxsat_151_heavy": partial(random_formula, 151, 330, 2, 0.2),
    "maxsat_1001_satisfiable": partial(random_formula, 1001, 3000, 3, 0),
    "maxsat_vertex_cover": partial(cover, 120, 260, 2),
    "maxsat_set_cover": partial(cover, 67, 90, 5),
    "maxsat_colouring": partial(colouring, 41, 110),
    "maxsat_chain": partial(chain, 301),
}


def searching(name: str, make: Callable[[Random], Search]) -> Cell:
    ours, peer = by_default if name in TINY else to_target, "rc2" if "sat" in name else "annealer"
    return Cell(name, "solve", partial(contest, make), {"numpy": ours}, {peer: by_peer}, accuracy=1e-12)


_FRONTS = {"numpy": satnet_numpy, "torch": satnet_torch, "jax": satnet_jax}
CELLS = [
    *(
        Cell(f"satnet_{name}", "layer", case, _FRONTS, {"satnet": satnet_original}, accuracy=0.1)
        for name, case in LAYERS.items()
    ),
    *itertools.starmap(searching, (TINY | LARGER).items()),
]
