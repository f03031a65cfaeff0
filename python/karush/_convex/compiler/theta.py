"""From matrices that are affine in the parameters to the maps that a call applies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from karush._convex.affine import Affine, Block
from karush._convex.compiler.parametric import Parametric
from karush._sparse import Pattern
from karush._steps import Shape

MATRICES = ("M", "Q", "G", "A")
SPARSE, TINY = 4, 1024
"""A QP's matrix is passed as sparse if it has under one entry in this many, and is larger than this."""


class Theta:
    """The sources, end to end after the constant."""

    def __init__(self, sources: Sequence[Any]) -> None:
        self._sources = sources
        self._starts = np.cumsum([1, *(math.prod(source.shape) for source in sources)])

    def data(
        self, inputs: Mapping[str, Parametric | None], polyhedral: bool
    ) -> tuple[list[Affine | None], dict[str, Pattern]]:
        data: list[Affine | None] = []
        patterns: dict[str, Pattern] = {}
        for name, terms in inputs.items():
            if terms is None or name not in MATRICES:
                data.append(None if terms is None else self.vector(terms))
                continue
            terms = self._folded(terms) if name == "Q" else terms
            if name in ("M", "Q") and "M" in inputs:
                data.append(self._affine(terms.shape, terms, terms.row * terms.shape[1] + terms.column))
                continue
            values, pattern = self._matrix(terms, polyhedral)
            data.append(values)
            patterns |= {name: pattern} if pattern else {}
        return data, patterns

    def vector(self, terms: Parametric) -> Affine:
        terms = terms.merged()
        return self._affine(terms.shape[:1], terms, terms.row)

    def _matrix(self, terms: Parametric, polyhedral: bool) -> tuple[Affine, Pattern | None]:
        """The QP solvers find the zeros of a dense matrix, and the cone solver is told of them."""
        flat, size = terms.row * terms.shape[1] + terms.column, math.prod(terms.shape)
        entries, place = np.unique(flat, return_inverse=True)
        if size <= (max(TINY, SPARSE * len(entries)) if polyhedral else len(entries)):
            return self._affine(terms.shape, terms, flat), None
        rows, columns = np.divmod(entries.astype(np.uintp), np.uintp(terms.shape[1]))
        return self._affine(entries.shape, terms, place), Pattern(terms.shape, rows, columns)

    def _folded(self, cost: Parametric) -> Parametric:
        """The same symmetric part, with each triangle of a symmetric parameter in one triangle of the cost.

        So a cost that is such a parameter reads it as it is, and needs no map.
        """
        side = np.zeros(self._starts[-1], np.int8)
        for source, start in zip(self._sources, self._starts, strict=False):
            if source.symmetric:
                rows, columns = np.indices(source.shape)[-2:]
                side[start : start + rows.size] = np.sign(rows - columns).ravel()
        flip = side[cost.slot] * (cost.row - cost.column) < 0
        row, column = np.where(flip, cost.column, cost.row), np.where(flip, cost.row, cost.column)
        return replace(cost, row=row, column=column).merged()

    def _affine(self, shape: Shape, terms: Parametric, places: Any) -> Affine:
        """The array of this shape whose entries, at these flat places, are the terms."""
        owner, fixed = np.searchsorted(self._starts, terms.slot, side="right") - 1, terms.slot == 0
        constant = np.bincount(places[fixed], terms.weight[fixed], math.prod(shape)).astype(float)
        blocks = {}
        for k in np.unique(owner[~fixed]).tolist():
            mine = owner == k
            columns = terms.slot[mine] - self._starts[k]
            blocks[k] = Block(self._sources[k].shape, places[mine], columns, terms.weight[mine])
        return Affine(constant.reshape(shape), blocks)
