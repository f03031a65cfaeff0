"""Sparse matrices whose entries are affine in the parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from karush._arrays import Array


@dataclass(frozen=True, eq=False)
class Parametric:
    """A sum of terms, each of which adds `weight * theta[slot]` at `(row, column)`.

    `theta` is 1, and then every entry of every parameter. A vector is a matrix of one column.
    """

    shape: tuple[int, int]
    row: Array
    column: Array
    slot: Array
    weight: Array

    @staticmethod
    def of(matrix: Any) -> Parametric:
        """A constant."""
        entries = scipy.sparse.coo_array(matrix)
        row, column = (index.astype(np.int64, copy=False) for index in entries.coords)
        height, width = entries.shape
        return Parametric(
            (height, width),
            row,
            column,
            np.broadcast_to(0, row.shape),
            entries.data.astype(float, copy=False),
        )

    @staticmethod
    def stack(*parts: Parametric) -> Parametric:
        """One below the other."""
        tops = np.cumsum([0, *(part.shape[0] for part in parts)])
        shape = int(tops[-1]), parts[0].shape[1]
        moved = [
            replace(part, shape=shape, row=part.row + top) for part, top in zip(parts, tops, strict=False)
        ]
        return Parametric.sum(*moved)

    def sum(self, *others: Parametric) -> Parametric:
        names = "row", "column", "slot", "weight"
        return Parametric(
            self.shape, *(np.concatenate([getattr(p, k) for p in (self, *others)]) for k in names)
        )

    def __add__(self, other: Parametric) -> Parametric:
        return self.sum(other)

    def __mul__(self, factor: float | Array) -> Parametric:
        """By a number, or by one for each row."""
        return replace(self, weight=self.weight * np.broadcast_to(factor, self.shape[:1])[self.row])

    def __matmul__(self, other: Parametric) -> Parametric:
        """The product. No term of it may have a parameter from both sides."""
        product = other._after(self.constant())
        if self.slot.any():
            product += self.only(self.slot > 0).T._after(other.constant().T).T
        return product

    def _after(self, matrix: Any) -> Parametric:
        """`matrix @ self`, as one sparse product with a column for each pair of column and slot."""
        width = max(self.shape[1], 1)
        pairs, place = np.unique(self.slot * width + self.column, return_inverse=True)
        flat = scipy.sparse.csr_array((self.weight, (self.row, place)), shape=(self.shape[0], len(pairs)))
        product = Parametric.of(matrix @ flat)
        slot, column = np.divmod(pairs[product.column], width)
        return Parametric((matrix.shape[0], self.shape[1]), product.row, column, slot, product.weight)

    @property
    def T(self) -> Parametric:
        return replace(self, shape=(self.shape[1], self.shape[0]), row=self.column, column=self.row)

    def merged(self) -> Parametric:
        """With like terms added up, and those that come to zero left out."""
        return self._after(scipy.sparse.eye_array(self.shape[0], format="csr"))

    def only(self, terms: Array) -> Parametric:
        """The terms that a mask or some indices choose."""
        if terms.dtype == bool and terms.all():
            return self
        return Parametric(
            self.shape, self.row[terms], self.column[terms], self.slot[terms], self.weight[terms]
        )

    def constant(self) -> Any:
        """The terms without a parameter, as a SciPy matrix."""
        terms = self.only(self.slot == 0)
        return scipy.sparse.csr_array((terms.weight, (terms.row, terms.column)), shape=self.shape)

    def rows(self, chosen: Array) -> Parametric:
        """Those that a mask or some distinct indices choose."""
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        place = np.full(self.shape[0], -1)
        place[chosen] = np.arange(len(chosen))
        terms = self.only(place[self.row] >= 0)
        return replace(terms, shape=(len(chosen), self.shape[1]), row=place[terms.row])

    def columns(self, chosen: Array) -> Parametric:
        return self.T.rows(chosen).T

    def spread(self, places: Array, height: int) -> Parametric:
        """Its rows at these places among `height` rows."""
        return replace(self, shape=(height, self.shape[1]), row=places[self.row])

    def row_counts(self) -> Array:
        return np.bincount(self.row, minlength=self.shape[0])

    def varies(self) -> Array:
        """Whether each row has a parameter."""
        return self.only(self.slot > 0).row_counts() > 0

    def substituted(self, slots: Any) -> Parametric:
        """In terms of another `theta`, of which the old one is the CSR matrix `slots` times."""
        expanded = Parametric.of(slots[self.slot])
        terms = self.only(expanded.row)
        return replace(terms, slot=expanded.column, weight=terms.weight * expanded.weight)
