"""The operations recorded so far, in the encoding that Rust reads.

Each node is a flat vector, and every entry of every node has a number of its own, its *id*. A traced
array is just an array of ids, so NumPy itself does all indexing, reshaping and joining, views included.
Ids become a node again only when arithmetic needs one.
"""

import json
from bisect import bisect_right
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from karush._native import MAX_GRAPH_ENTRIES

Ids: TypeAlias = NDArray[np.intp]


def check_size(entries: int) -> None:
    """Refuses an array before anything is allocated for it."""
    if entries > MAX_GRAPH_ENTRIES:
        raise ValueError(f"the family is past the limit of {MAX_GRAPH_ENTRIES} entries for one instance")


class _Pool:
    """Arrays laid end to end, each distinct one once."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._dtype = dtype
        self._spans: dict[bytes, tuple[int, int]] = {}
        self._size = 0

    def add(self, values: ArrayLike) -> tuple[int, int]:
        array = np.asarray(values, self._dtype)
        key = array.tobytes()
        if key not in self._spans:
            self._spans[key] = (self._size, array.size)
            self._size += array.size
        return self._spans[key]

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
        self._first_ids = [0]
        self._known: dict[str, int] = {}
        # Id 0 is the number zero, so whatever NumPy pads with zeros is padded correctly.
        self.constant(np.zeros(1))

    def input(self, size: int) -> int:
        return self._append({"input": size}, size)

    def constant(self, values: NDArray[Any]) -> int:
        check_size(values.size)
        return self.record("constant", self.numbers.add(values), values.size)

    def record(self, name: str, arguments: Any, size: int) -> int:
        """The node of an operation whose result has `size` entries."""
        op = {name: arguments}
        key = json.dumps(op)
        if key not in self._known:
            self._known[key] = self._append(op, size)
        return self._known[key]

    def ids(self, node: int) -> Ids:
        return np.arange(self._first_ids[node], self._first_ids[node + 1])

    def node(self, ids: Ids) -> int:
        """A node whose entries are those of `ids`, in row-major order."""
        check_size(ids.size)
        flat = ids.ravel()
        if flat.size == 0:
            return self.constant(flat)
        owner, first, end = self._owner(flat.min())
        if flat.max() < end:
            return self._gather(owner, flat - first, end - first)
        used, positions = np.unique(flat, return_inverse=True)
        parts, rest = [], used
        while rest.size:
            count = np.searchsorted(rest, self._owner(rest[0])[2])
            parts.append(self.node(rest[:count]))
            rest = rest[count:]
        return self._gather(self.record("concat", parts, used.size), positions, used.size)

    def _owner(self, entry: np.intp) -> tuple[int, int, int]:
        """The node that an id belongs to, its first id, and the first id after it."""
        node = bisect_right(self._first_ids, int(entry)) - 1
        return node, self._first_ids[node], self._first_ids[node + 1]

    def _gather(self, node: int, positions: Ids, size: int) -> int:
        if positions.size == size and np.array_equal(positions, np.arange(size)):
            return node
        return self.record("gather", [node, self.indices.add(positions)], positions.size)

    def _append(self, op: dict[str, Any], size: int) -> int:
        check_size(self._first_ids[-1] + size)
        self.ops.append(op)
        self._first_ids.append(self._first_ids[-1] + size)
        return len(self.ops) - 1
