"""Sparse matrices as files give them. SciPy is not used, as it takes longer to load than most files do."""

from typing import Any

import numpy as np

from karush._arrays import Array
from karush._sparse import Pattern, Sparse


def by_columns(shape: tuple[int, int], rows: Array, columns: Array, values: Array) -> Sparse[Array]:
    """These entries, in the order of a SciPy matrix that is stored by columns."""
    rows, columns = rows.astype(np.uintp, copy=False), columns.astype(np.uintp, copy=False)
    places = columns * shape[0] + rows
    order = slice(None) if (places[:-1] < places[1:]).all() else np.argsort(places, kind="stable")
    return Sparse(Pattern(shape, rows[order], columns[order]), values[order])


def as_scipy(matrix: Sparse[Array]) -> Any:
    import scipy.sparse

    pattern = matrix.pattern
    return scipy.sparse.csc_array((matrix.values, (pattern.rows, pattern.columns)), shape=pattern.shape)


def split_ranges(matrix: Sparse[Array], lower: Array, upper: Array) -> dict[str, Any]:
    """`lower <= matrix @ x <= upper`, in the form that `karush.solve_qp` takes.

    Rows with equal ends make `Ax = b`. Of the rest, upper ends and then lower ends make `Gx <= h`.
    """
    equal = lower == upper
    above, below = ~equal & (upper < np.inf), ~equal & (lower > -np.inf)
    inputs: dict[str, Any] = {}
    if above.any() or below.any():
        inputs["G"] = _stack(matrix, (above, 1.0), (below, -1.0))
        inputs["h"] = np.concatenate([upper[above], -lower[below]])
    if equal.any():
        inputs["A"], inputs["b"] = _stack(matrix, (equal, 1.0)), upper[equal]
    return inputs


def _stack(matrix: Sparse[Array], *groups: tuple[Array, float]) -> Sparse[Array]:
    """The chosen rows of each group times its sign, one group below another."""
    pattern, parts, height = matrix.pattern, [], 0
    rows = pattern.rows.view(np.intp)
    for chosen, sign in groups:
        kept, places = np.flatnonzero(chosen[rows]), height + np.cumsum(chosen) - 1
        parts.append((places[rows[kept]], pattern.columns[kept], sign * matrix.values[kept]))
        height += int(chosen.sum())
    return by_columns((height, pattern.shape[1]), *map(np.concatenate, zip(*parts, strict=True)))
