"""Restates the cones of a file in those of `karush.solve_cone`, with new variables where that takes them."""

import math
import os
from collections.abc import Sequence
from typing import IO, Any, TypeAlias

import numpy as np
import scipy.sparse

from karush._arrays import Array
from karush._cone.cones import Cones

MOST = 30_000_000
"""The most variables or rows of a file. A matrix counts for the entries of its triangle."""
MOST_IF_SMALL, MOST_PER_BYTE = 1_000_000, 1000
"""A few bytes may not claim gigabytes."""

Sum: TypeAlias = dict[int, float]
"""A weighted sum of slots. The slots are the file's affine expressions, and then the new variables."""

KINDS = ("zero", "nonnegative", "second_order", "psd", "exponential", "power")


def most_for(text: IO[str]) -> int:
    """The most variables or rows of a file of this size."""
    size, _ = text.seek(0, os.SEEK_END), text.seek(0)
    return min(max(MOST_IF_SMALL, MOST_PER_BYTE * size), MOST)


def triangle(order: Any) -> Any:
    return order * (order + 1) // 2


def packed(row: Array, column: Array) -> tuple[Array, Array]:
    """Where entries of a symmetric matrix lie in its cone's rows, and their weights there."""
    low, high = np.minimum(row, column), np.maximum(row, column)
    return triangle(high) + low, np.where(row == column, 1.0, math.sqrt(2))


class Membership:
    """Collects the statement that some sums of slots lie in cones."""

    def __init__(self, slots: int) -> None:
        self._given = self._slots = slots
        self._rows = dict.fromkeys(KINDS, 0)
        self._terms: dict[str, list[tuple[int, int, float]]] = {kind: [] for kind in KINDS}
        self._runs: dict[str, list[tuple[int, int, int, int]]] = {kind: [] for kind in KINDS}
        self.second_order: list[int] = []
        self.psd: list[int] = []
        self._power: list[float] = []

    def variable(self) -> int:
        self._slots += 1
        return self._slots - 1

    def sums(self, kind: str, *rows: Sum) -> None:
        """Adds a row of this kind for each sum."""
        for row, terms in enumerate(rows, self._rows[kind]):
            self._terms[kind] += [(row, slot, weight) for slot, weight in terms.items()]
        self._rows[kind] += len(rows)

    def run(self, kind: str, slots: range, sign: int = 1) -> None:
        """Adds a row of this kind for each slot."""
        self._runs[kind].append((self._rows[kind], slots.start, len(slots), sign))
        self._rows[kind] += len(slots)

    def power(self, bases: Sequence[Sum], weights: Sequence[float], below: Sum) -> None:
        """The weighted geometric mean of the bases is at least `|below|`: a chain of means of two."""
        if len(bases) == 1:
            self.absolute(bases[0], below)
        mean, total = bases[0], weights[0]
        for k in range(1, len(bases)):
            joined = below if k == len(bases) - 1 else {self.variable(): 1.0}
            self.sums("power", mean, bases[k], joined)
            self._power.append(total / (total + weights[k]))
            mean, total = joined, total + weights[k]

    def absolute(self, above: Sum, below: Sum) -> None:
        """`above >= |below|`, for sums with no slot in common."""
        self.sums("nonnegative", above | below, above | {slot: -weight for slot, weight in below.items()})

    def inputs(self, cost: Array, matrix: Any, constant: Array) -> dict[str, Any]:
        """The inputs of `solve_cone`, where the file's slots are `matrix @ x + constant`."""
        new = self._slots - self._given
        sums = scipy.sparse.vstack([self._matrix(kind) for kind in KINDS], format="csc")
        given = sums[:, : self._given]
        cones = Cones(
            zero=self._rows["zero"],
            nonnegative=self._rows["nonnegative"],
            second_order=tuple(self.second_order),
            psd=tuple(self.psd),
            exponential=self._rows["exponential"] // 3,
            power=tuple(self._power),
        )
        rows = -scipy.sparse.hstack([given @ matrix, sums[:, self._given :]], format="csc")
        rows.sort_indices()
        return {"q": np.pad(cost, (0, new)), "A": rows, "b": given @ constant, "cones": cones}

    def _matrix(self, kind: str) -> Any:
        row, slot, length, sign = np.array(self._runs[kind], np.int64).reshape(-1, 4).T
        step = np.arange(length.sum()) - np.repeat(np.cumsum(length) - length, length)
        terms = np.array(self._terms[kind], np.float64).reshape(-1, 3).T
        rows = np.concatenate([np.repeat(row, length) + step, terms[0].astype(np.int64)])
        slots = np.concatenate([np.repeat(slot, length) + step, terms[1].astype(np.int64)])
        weights = np.concatenate([np.repeat(sign, length), terms[2]])
        return scipy.sparse.coo_array((weights, (rows, slots)), shape=(self._rows[kind], self._slots))
