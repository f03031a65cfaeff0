"""Sparse matrices whose values may be batched, or belong to a framework."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the values of a sparse matrix go."""

    shape: tuple[int, int]
    rows: NDArray[np.uintp]
    columns: NDArray[np.uintp]

    @property
    def native(self) -> tuple[Any, ...]:
        """As Rust takes it."""
        return self.shape, self.rows, self.columns


def matrix_patterns(patterns: Mapping[str, Pattern], matrices: Sequence[str]) -> list[Pattern | None]:
    """The pattern of each matrix. Refuses one for any other input."""
    for name in patterns:
        if name not in matrices:
            raise TypeError(
                f"{name} must be dense: only {', '.join(matrices[:-1])} and {matrices[-1]} may be sparse"
            )
    return [patterns.get(name) for name in matrices]


def is_scipy_sparse(value: Any) -> bool:
    """Without importing SciPy: if it is not loaded, nothing can be one of its matrices."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(value))


class Sparse(Generic[T]):
    """A batch of sparse matrices on one pattern.

    `pattern` is a SciPy sparse matrix, of which only the positions count. `values` has shape
    `(..., nnz)`, in the order of `pattern.tocoo().data`, and gets a gradient of that shape.
    """

    __slots__ = ("pattern", "values")

    def __init__(self, pattern: Any, values: T) -> None:
        if not isinstance(pattern, Pattern):
            pattern, _ = _entries(pattern)
        self.pattern: Pattern = pattern
        self.values = values


def split_sparse(matrix: Any) -> tuple[Pattern | None, Any]:
    """The pattern of a matrix input, if it has one, and its values."""
    if isinstance(matrix, Sparse):
        return matrix.pattern, matrix.values
    return _entries(matrix) if is_scipy_sparse(matrix) else (None, matrix)


def _entries(matrix: Any) -> tuple[Pattern, Any]:
    """In the order of `tocoo`, which for a compressed matrix takes longer than a small solve."""
    if not is_scipy_sparse(matrix) or matrix.ndim != 2:
        raise TypeError("a sparse pattern must be a SciPy sparse matrix with two axes")
    if matrix.format not in ("csr", "csc"):
        entries = matrix.tocoo()
        return Pattern(
            entries.shape, entries.row.astype(np.uintp), entries.col.astype(np.uintp)
        ), entries.data
    starts = matrix.indptr
    major = np.arange(len(starts) - 1, dtype=np.uintp).repeat(starts[1:] - starts[:-1])
    minor = matrix.indices[: len(major)].astype(np.uintp)
    rows, columns = (major, minor) if matrix.format == "csr" else (minor, major)
    return Pattern(matrix.shape, rows, columns), matrix.data[: len(major)].copy()
