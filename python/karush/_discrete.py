"""MaxCut and MAXSAT: a near-best assignment, with a proven bound."""

import operator
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from karush import _native
from karush._arrays import Array, as_array
from karush._options import integer, number
from karush._sparse import is_scipy_sparse


@dataclass(frozen=True, eq=False)
class Relaxation:
    """A solution of the semidefinite relaxation, in which each variable is a unit vector."""

    vectors: Array = field(repr=False)
    """A row for each variable, after the direction of truth if there is one."""
    anchored: bool
    """Whether the first row is the direction of truth, as it is for a formula."""
    value: float
    """The relaxed objective at these vectors. It is no bound, since they may not be optimal."""

    def round(self, count: int = 1, seed: int = 0) -> Array:
        """`count` assignments, one in each row, each from a random hyperplane and no search."""
        sides = _native.round_vectors(
            self.vectors, self.anchored, integer("count", count), integer("seed", seed)
        )
        return sides.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Answer:
    """The best assignment that was found, and a limit on how good any can be."""

    assignment: Array
    """0 or 1 for each vertex or variable."""
    value: float
    """The weight of the cut, or of the falsified clauses. It is infinite if one of those is hard."""
    bound: float
    """Proven: no cut is heavier, or no assignment falsifies less."""
    optimal: bool
    """Whether no value is better, as the bound or an exhaustive search has proven."""
    violated: int
    """How many hard clauses the assignment falsifies."""
    relaxation: Relaxation
    """From which the search started."""

    @property
    def ok(self) -> bool:
        """Whether every hard clause holds. A cut has none."""
        return self.violated == 0


def maxcut(
    graph: Any,
    *,
    time_limit: float | None = None,
    sweeps: int | None = None,
    seed: int = 0,
    rank: int | None = None,
) -> Answer:
    """Splits the vertices in two so that the edges between the sides weigh the most.

    `graph` is a networkx graph, the path of a Gset file, or a dense or SciPy sparse matrix of weights that
    is symmetric or has only one triangle. The call ends after `time_limit` seconds (2 if neither limit is
    given), after `sweeps` passes of local search, or once the answer is proven optimal. With `sweeps` and
    no time limit, it repeats exactly. `rank` is the length of the relaxation's vectors.
    """
    return _solve(lambda: _graph(graph), time_limit, sweeps, seed, rank)


def maxsat(
    clauses: Any,
    weights: Any = None,
    *,
    hard: Iterable[Iterable[int]] = (),
    variables: int | None = None,
    time_limit: float | None = None,
    sweeps: int | None = None,
    seed: int = 0,
    rank: int | None = None,
) -> Answer:
    """Satisfies the hard clauses, and falsifies the least weight of the others.

    `clauses` is the path of a DIMACS CNF or WCNF file, or lists of literals: `3` for the third variable
    and `-3` for its negation. `weights` are 1 by default. Clauses in `hard`, and those of infinite weight,
    must hold: if the search cannot meet them, the answer is not `ok`. `variables` is by default the highest
    that is named. The other options are those of `maxcut`.
    """
    return _solve(lambda: _formula(clauses, weights, hard, variables), time_limit, sweeps, seed, rank)


def _solve(
    load: Callable[[], _native.Graph | _native.Formula], time_limit: Any, sweeps: Any, seed: Any, rank: Any
) -> Answer:
    """Loading counts against the time limit."""
    began = time.monotonic()
    if time_limit is None and sweeps is None:
        time_limit = _native.DEFAULT_SEARCH_SECONDS
    time_limit = None if time_limit is None else number("time_limit", time_limit)
    sweeps = None if sweeps is None else integer("sweeps", sweeps)
    seed, rank = integer("seed", seed), None if rank is None else integer("rank", rank, 1, _native.MAX_RANK)
    problem = load()
    left = None if time_limit is None else max(time_limit - (time.monotonic() - began), 0.0)
    assignment, value, bound, optimal, violated, relaxation = problem.solve((left, sweeps, seed, rank))
    return Answer(assignment.astype(np.int64), value, bound, optimal, violated, Relaxation(*relaxation))


def _graph(graph: Any) -> _native.Graph:
    if isinstance(graph, str | os.PathLike):
        return _native.Graph.read(graph)
    networkx = sys.modules.get("networkx")
    edges = _listed_edges if networkx and isinstance(graph, networkx.Graph) else _matrix_edges
    vertices, rows, columns, weights = edges(graph)
    return _native.Graph(
        vertices, np.array(rows, np.uintp), np.array(columns, np.uintp), np.array(weights, float)
    )


def _listed_edges(graph: Any) -> tuple[int, Any, Any, Any]:
    """Of a networkx graph. Vertices keep the order of its nodes."""
    if graph.is_directed():
        raise ValueError("the graph is directed, but a cut ignores directions; pass graph.to_undirected()")
    place, edges = {node: k for k, node in enumerate(graph)}, list(graph.edges(data="weight", default=1))
    weights = as_array("the edges' weights", [edge[2] for edge in edges])
    if weights.ndim != 1:
        raise TypeError("the weight of an edge must be one number")
    return len(place), [place[edge[0]] for edge in edges], [place[edge[1]] for edge in edges], weights


def _matrix_edges(matrix: Any) -> tuple[int, Any, Any, Any]:
    """Of a matrix. An edge that is in both triangles counts once."""
    is_sparse = is_scipy_sparse(matrix)
    matrix = matrix if is_sparse else as_array("the graph", matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"the graph must be a square matrix, but has shape {matrix.shape}")
    vertices = integer("the number of vertices", matrix.shape[0], most=_native.MAX_DISCRETE_VARIABLES)
    if is_sparse:
        entries = matrix.tocoo()
        rows, columns, weights = entries.row, entries.col, as_array("the graph", entries.data)
    else:
        given = np.triu(matrix != 0) if (matrix == matrix.T).all() else matrix != 0
        (rows, columns), weights = np.nonzero(given), matrix[given]
    if not np.isfinite(weights).all():
        raise ValueError(f"a weight is {weights[~np.isfinite(weights)][0]}, but must be finite")
    if (rows < columns).any() and (rows > columns).any():
        return vertices, *_symmetric_part(vertices, rows, columns, weights)
    return vertices, rows, columns, weights


def _symmetric_part(vertices: int, rows: Array, columns: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The mean of both triangles, which must agree up to the rounding of both their vertices' weights."""
    from scipy import sparse

    upper, lower = (
        sparse.csr_array((weights[i < j].astype(float), (i[i < j], j[i < j])), (vertices, vertices))
        for i, j in ((rows, columns), (columns, rows))
    )
    if not upper.count_nonzero():
        upper = lower
    elif lower.count_nonzero() and (difference := upper - lower).count_nonzero():
        is_rounded = weights.dtype.kind == "f" and weights.itemsize > 2
        rounding = 64 * np.finfo(weights.dtype).eps if is_rounded else 0
        heaviest, gaps = (abs(upper) + abs(upper).T).max(axis=1).toarray().ravel(), difference.tocoo()
        beyond = abs(gaps.data) > rounding * np.minimum(heaviest[gaps.row], heaviest[gaps.col])
        if beyond.any():
            i, j = gaps.row[beyond][0], gaps.col[beyond][0]
            raise ValueError(
                f"the graph's entry ({i}, {j}) is {upper[i, j]}, but ({j}, {i}) is {lower[i, j]}; "
                "give a symmetric matrix such as A + A.T, or one triangle"
            )
        upper = upper - difference / 2
    edges = upper.tocoo()
    return edges.row, edges.col, edges.data


def _formula(clauses: Any, weights: Any, hard: Any, variables: Any) -> _native.Formula:
    if not isinstance(hard, Iterable):
        raise TypeError(f"hard must be a list of clauses, not {type(hard).__name__}")
    hard = list(hard)
    if isinstance(clauses, str | os.PathLike):
        if weights is not None or hard or variables is not None:
            raise TypeError("a file gives its own weights, hard clauses and variables")
        return _native.Formula.read(clauses)
    if isinstance(clauses, Mapping):
        raise TypeError("clauses is a mapping; pass its keys as the clauses and its values as the weights")
    try:
        every = [clause if isinstance(clause, list) else list(clause) for clause in chain(clauses, hard)]
        literals = np.fromiter(map(operator.index, chain.from_iterable(every)), np.int64)
    except (TypeError, OverflowError) as error:
        raise TypeError(f"clauses must be lists of non-zero integers: {error}") from None
    soft = len(every) - len(hard)
    weights = np.ones(soft) if weights is None else as_array("weights", weights)
    if weights.shape != (soft,):
        raise ValueError(f"weights must have shape ({soft},), one for each clause, not {weights.shape}")
    if variables is not None and (named := abs(literals).max(initial=0)) > integer("variables", variables):
        raise ValueError(f"a clause names variable {named}, but variables is {variables}")
    lengths = np.fromiter(map(len, every), np.uintp)
    return _native.Formula(
        variables or 0, literals, lengths, np.append(weights.astype(float), [np.inf] * len(hard))
    )
