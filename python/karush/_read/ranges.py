"""Constraints `lower <= Mx <= upper`, as files give them, in the form that `karush.solve_qp` takes."""

from typing import Any

import numpy as np
import scipy.sparse

from karush._arrays import Array


def split_ranges(matrix: Any, lower: Array, upper: Array) -> dict[str, Any]:
    """Rows with equal ends make `Ax = b`. Of the rest, upper ends and then lower ends make `Gx <= h`."""
    rows = scipy.sparse.csr_array(matrix)
    equal = lower == upper
    above, below = ~equal & (upper < np.inf), ~equal & (lower > -np.inf)
    inputs: dict[str, Any] = {}
    if above.any() or below.any():
        inputs["G"] = scipy.sparse.vstack([rows[above], -rows[below]], format="csc")
        inputs["h"] = np.concatenate([upper[above], -lower[below]])
    if equal.any():
        inputs["A"], inputs["b"] = rows[equal].tocsc(), upper[equal]
    return inputs
