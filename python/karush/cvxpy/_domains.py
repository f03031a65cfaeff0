"""Moves an answer just off the edge of an atom's domain.

CVXPY evaluates the objective again at the answer. Karush's lies on the cones' boundary to rounding, where the
power of -1e-12 is NaN and the inverse of a matrix is noise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from karush._arrays import Array
from karush._cone.cones import Cones
from karush._cone.solution import ConeSolution

MARGIN = 1e-9
"""How far a slack moves, as a share of the largest."""
MOST_MOVE, MOST_STEPS = 1e-6, 5
"""A point that is farther than this share from the answer, or takes more steps to find, is not used."""


def within_domains(
    solution: ConeSolution[Array], solve: Callable[..., Any], A: Any, b: Array, cones: Cones
) -> Array:
    """The `x` of a solution. `solve` takes a start, another `b` and options."""
    x = solution.x
    if cones.zero + cones.nonnegative == len(b):
        return x
    if cones.psd:
        tightened = b - _margins(solution.slack, cones)
        inside = solve(solution, tightened, max_iter=MOST_STEPS)
        if inside.ok and abs(inside.x - x).max() <= MOST_MOVE * abs(x).max():
            x = inside.x
    return _without_negative_noise(x, A, b)


def _margins(slack: Array, cones: Cones) -> Array:
    """A small multiple of the identity in each semidefinite cone."""
    margins, start = np.zeros(len(slack)), cones.zero + cones.nonnegative + sum(cones.second_order)
    for order in cones.psd:
        diagonal = start + np.cumsum(np.arange(1, order + 1)) - 1
        margins[diagonal], start = MARGIN * slack[diagonal].max(), diagonal[-1] + 1
    return margins


def _without_negative_noise(x: Array, A: Any, b: Array) -> Array:
    """`x` with zero for each negative entry that is too small to show in any row."""
    tiny = (x < 0) & (x >= -MARGIN * abs(x).max())
    if not tiny.any():
        return x
    A = A.tocsc()
    columns, sizes = np.repeat(np.arange(len(x)), np.diff(A.indptr)), abs(A.data)
    terms = sizes * abs(x)[columns]
    largest = (np.bincount(A.indices, terms, len(b)) + np.where(np.isfinite(b), abs(b), 0)).max()
    tiny[columns[terms > MARGIN * largest]] = False
    return np.where(tiny, 0.0, x)
