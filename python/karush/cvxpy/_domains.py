"""Moves an answer just off the edge of an atom's domain.

CVXPY evaluates the objective again at the answer. Karush's lies on the cones' boundary to rounding, where the
power of -1e-12 is NaN and the inverse of a matrix is noise.
"""

import numpy as np

from karush._arrays import Array
from karush._cone.cones import Cones
from karush._cone.solution import ConeSolution
from karush._sparse import Pattern
from karush.cvxpy._kept import Kept

MARGIN = 1e-9
"""How far a slack moves, as a share of the largest."""
MOST_MOVE, MOST_STEPS = 1e-6, 5
"""A point that is farther than this share from the answer, or takes more steps to find, is not used."""


def within_domains(solution: ConeSolution[Array], kept: Kept, b: Array) -> Array:
    """The `x` of a solution to the problem that was last posed."""
    x, cones = solution.x, kept.cones
    if cones.zero + cones.nonnegative == len(b):
        return x
    if cones.psd:
        inside = kept.solve(b - _margins(solution.slack, cones), solution, max_iter=MOST_STEPS)
        if inside.ok and abs(inside.x - x).max() <= MOST_MOVE * abs(x).max():
            x = inside.x
    return _without_negative_noise(x, kept.patterns["A"], kept.values["A"], b)


def _margins(slack: Array, cones: Cones) -> Array:
    """A small multiple of the identity in each semidefinite cone."""
    margins, start = np.zeros(len(slack)), cones.zero + cones.nonnegative + sum(cones.second_order)
    for order in cones.psd:
        diagonal = start + np.cumsum(np.arange(1, order + 1)) - 1
        margins[diagonal], start = MARGIN * slack[diagonal].max(), diagonal[-1] + 1
    return margins


def _without_negative_noise(x: Array, pattern: Pattern, entries: Array, b: Array) -> Array:
    """`x` with zero for each negative entry that is too small to show in any row."""
    sizes = abs(x)
    tiny = (x < 0) & (sizes <= MARGIN * sizes.max())
    if not tiny.any():
        return x
    terms = abs(entries) * sizes[pattern.columns]
    rows = np.bincount(pattern.rows.view(np.intp), terms, len(b)) + np.where(np.isfinite(b), abs(b), 0)
    tiny[pattern.columns[terms > MARGIN * rows.max()]] = False
    return np.where(tiny, 0.0, x)
