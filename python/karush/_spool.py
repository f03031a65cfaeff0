"""Arrays that may be larger than memory."""

import math
from typing import Any, Literal

import numpy as np

from karush._arrays import Array

IN_MEMORY = 1 << 28
"""The bytes past which an array lives in a temporary file."""


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], order: Literal["C", "F"] = "C") -> Array:
    """An array to fill. Its file, if it has one, has no name and goes when the array does."""
    if math.prod(shape) * dtype.itemsize <= IN_MEMORY:
        return np.empty(shape, dtype, order)
    import tempfile

    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape, order=order)
