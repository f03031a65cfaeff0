"""The operations recorded so far, in the encoding that Rust reads.

Each node is a flat vector, and every entry of every node has a number of its own, its *id*. A traced
array is just an array of ids, so NumPy itself does all indexing, reshaping and joining, views included.
Ids become a node again only when arithmetic needs one.
"""

import struct
from bisect import bisect_right
from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from karush._native import MAX_GRAPH_ENTRIES

Ids: TypeAlias = NDArray[np.intp]

FEW = 256
"""Up to this many ids, the node that they make is remembered."""


def check_size(entries: int) -> None:
    """Refuses an array before anything is allocated for it."""
    if entries > MAX_GRAPH_ENTRIES:
        raise ValueError(f"the family is past the limit of {MAX_GRAPH_ENTRIES} entries for one instance")


class _Pool:
    """Arrays laid end to end, each distinct one once."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._dtype = np.dtype(dtype)
        self._spans: dict[bytes, tuple[int, int]] = {}
        self._size = 0

    def add(self, values: ArrayLike) -> tuple[int, int]:
        """The start and the length of `values` in the pool."""
        return self.add_bytes(np.asarray(values, self._dtype).tobytes())

    def add_bytes(self, key: bytes) -> tuple[int, int]:
        span = self._spans.get(key)
        if span is None:
            span = self._spans[key] = (self._size, len(key) // self._dtype.itemsize)
            self._size += span[1]
        return span

    def array(self) -> NDArray[Any]:
        return np.frombuffer(b"".join(self._spans), self._dtype)


class Tape:
    """A growing graph. Recording an operation twice records it once."""

    def __init__(self) -> None:
        self.ops: list[dict[str, Any]] = []
        self.numbers = _Pool(np.float64)
        self.indices = _Pool(np.uint32)
        self.squares: dict[int, int] = {}
        """For each node that is a Euclidean norm, the node of its square, which is smooth at zero."""
        self.lent: dict[int, Ids] = {}
        """The ids of each traced array for which the result of an `np.asarray` is alive."""
        self.first_ids = [0]
        """Of each node, and of the next one."""
        self._known: dict[tuple[str, Hashable], int] = {}
        self._entries: dict[int, int] = {}
        self._arranged: dict[bytes, int] = {}
        # Id 0 is the number zero, so whatever NumPy pads with zeros is padded correctly.
        self.number(0)

    def input(self, size: int) -> int:
        return self._append("input", size, size)

    def constant(self, values: NDArray[Any]) -> int:
        check_size(values.size)
        return self.record("constant", self.numbers.add(values), values.size)

    def number(self, value: float) -> int:
        return self.record("constant", self.numbers.add_bytes(struct.pack("d", float(value))), 1)

    def record(self, name: str, arguments: Hashable, size: int) -> int:
        """The node of an operation whose result has `size` entries."""
        node = self._known.get((name, arguments))
        if node is None:
            node = self._known[name, arguments] = self._append(name, arguments, size)
        return node

    def ids(self, node: int) -> Ids:
        ids = np.arange(self.first_ids[node], self.first_ids[node + 1])
        if ids.size <= FEW:
            self._arranged[ids.tobytes()] = node
        return ids

    def entry(self, id_: int) -> int:
        """A node whose one entry has this id."""
        node = self._entries.get(id_)
        if node is None:
            owner, first, _ = self._owner(id_)
            span = self.indices.add_bytes(struct.pack("I", id_ - first))
            node = self._entries[id_] = self.record("gather", (owner, span), 1)
        return node

    def node(self, ids: Ids) -> int:
        """A node whose entries are those of `ids`, in row-major order."""
        if ids.size == 1:
            return self.entry(ids.item())
        if ids.size > FEW:
            check_size(ids.size)
            return self._arrange(ids.ravel())
        node = self._arranged.get(key := ids.tobytes())
        if node is None:
            node = self._arranged[key] = self._arrange(ids.ravel())
        return node

    def _arrange(self, ids: Ids) -> int:
        if ids.size == 0:
            return self.constant(ids)
        owner, first, end = self._owner(int(ids.min()))
        if ids.max() < end:
            return self._gather(owner, ids - first, end - first)
        used, positions = np.unique(ids, return_inverse=True)
        parts, rest = [], used
        while rest.size:
            count = rest.searchsorted(self._owner(rest.item(0))[2])
            parts.append(self.node(rest[:count]))
            rest = rest[count:]
        return self._gather(self.record("concat", tuple(parts), used.size), positions, used.size)

    def _owner(self, id_: int) -> tuple[int, int, int]:
        """The node that an id belongs to, its first id, and the first id after it."""
        node = bisect_right(self.first_ids, id_) - 1
        return node, self.first_ids[node], self.first_ids[node + 1]

    def _gather(self, node: int, positions: Ids, size: int) -> int:
        if positions.size == size and (positions == np.arange(size)).all():
            return node
        return self.record("gather", (node, self.indices.add(positions)), positions.size)

    def _append(self, name: str, arguments: Hashable, size: int) -> int:
        node, first = len(self.ops), self.first_ids[-1]
        check_size(first + size)
        self.ops.append({name: arguments})
        self.first_ids.append(first + size)
        if size == 1:
            self._entries[first] = node
        return node
