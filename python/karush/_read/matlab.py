"""The real arrays in a file of MATLAB's formats 5 to 7 (MathWorks, "MAT-File Format").

SciPy's reader trusts the types and sizes in a file, and can crash on false ones.
"""

import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from karush._arrays import Array
from karush._read.matrices import by_columns
from karush._read.source import Allowance
from karush._sparse import Sparse

HEADER_BYTES = 128
BYTE_ORDERS = {b"\0\1IM": "<", b"\1\0MI": ">"}
AT_ONCE, STEP = 1 << 25, 1 << 12
"""What unpacks to more than the first is measured before it is kept, in packed slices of the second."""
# The types of data element, and the classes of array.
MATRIX, COMPRESSED = 14, 15
NUMERIC = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
SPARSE_CLASS, DENSE_CLASSES, COMPLEX_FLAG = 5, range(6, 16), 0x800


class _Element(NamedTuple):
    kind: int
    body: memoryview
    order: str

    def numbers(self) -> Array:
        if self.kind not in NUMERIC or len(self.body) % int(NUMERIC[self.kind][1]):
            raise _damaged("a part of a variable is not numeric")
        return np.frombuffer(self.body, self.order + NUMERIC[self.kind])

    def counts(self) -> Array:
        numbers = self.numbers()
        if numbers.dtype.kind == "f" or numbers.min(initial=0) < 0 or numbers.max(initial=0) >= 2**32:
            raise _damaged("a size or an index is out of range")
        return numbers.astype(np.int64)


def read_variables(content: bytes, allowance: Allowance) -> Iterator[tuple[str, Array | Sparse[Array]]]:
    """Each variable's name and its matrix, in float64."""
    if (order := BYTE_ORDERS.get(content[HEADER_BYTES - 4 : HEADER_BYTES])) is None:
        raise ValueError("it is not in MATLAB's format 5 to 7; save it with the option -v7")
    for element in _elements(memoryview(content)[HEADER_BYTES:], order):
        if element.kind == COMPRESSED:
            element = next(_elements(_inflate(element.body, allowance), order), element)
        yield _variable(element)


def _damaged(cause: str) -> ValueError:
    return ValueError(f"it is damaged or cut short ({cause})")


def _elements(data: memoryview, order: str) -> Iterator[_Element]:
    """An element of up to four bytes shares a word with its tag."""
    while data:
        if len(data) < 8:
            raise _damaged("an element has no whole tag")
        kind, size = struct.unpack_from(f"{order}II", data)
        start, end = 8, 8 + size + (0 if kind == COMPRESSED else -size % 8)
        if kind >> 16:
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        if start + size > min(end, len(data)):
            raise _damaged(f"an element lacks some of its {size} bytes")
        yield _Element(kind, data[start : start + size], order)
        data = data[end:]


def _inflate(packed: memoryview, allowance: Allowance) -> memoryview:
    stream = zlib.decompressobj()
    try:
        first = stream.decompress(packed, AT_ONCE)
        allowance.spend(len(first))
        if stream.eof:
            return memoryview(first)
        rest = memoryview(stream.unconsumed_tail)
        for start in range(0, len(rest), STEP):
            allowance.spend(len(stream.decompress(rest[start : start + STEP])))
        return memoryview(zlib.decompress(packed))
    except zlib.error as error:
        raise _damaged(str(error)) from None


def _variable(element: _Element) -> tuple[str, Array | Sparse[Array]]:
    parts = list(islice(_elements(element.body, element.order), 7)) if element.kind == MATRIX else []
    if len(parts) < 3 or len(parts[0].body) != 8:
        raise _damaged("a variable has no header")
    flags, shape, name = int(parts[0].counts()[0]), parts[1].counts(), str(parts[2].body[:63], "latin-1")
    is_sparse = flags & 0xFF == SPARSE_CLASS
    if flags & COMPLEX_FLAG or not (is_sparse or flags & 0xFF in DENSE_CLASSES):
        raise ValueError(f"{name!r} is not an array of real numbers")
    if len(shape) != 2:
        raise ValueError(f"{name!r} has {len(shape)} axes, not 2")
    if len(parts) != (6 if is_sparse else 4):
        raise _damaged(f"{name!r} has the wrong number of parts")
    height, width, values = int(shape[0]), int(shape[1]), parts[-1].numbers().astype(np.float64)
    if is_sparse:
        return name, _sparse((height, width), parts[3].counts(), parts[4].counts(), values)
    if height * width != len(values):
        raise _damaged(f"the entries of {name!r} do not fill it")
    return name, values.reshape(width, height).T if len(values) else np.empty((0, 0))


def _sparse(shape: tuple[int, int], rows: Array, starts: Array, values: Array) -> Sparse[Array]:
    """There may be room for more entries than the columns use."""
    lengths = np.diff(starts)
    if len(starts) != shape[1] + 1 or starts[0] or (lengths < 0).any():
        raise _damaged("the columns of a sparse matrix do not follow each other")
    count = starts[-1]
    if count > min(len(rows), len(values)) or rows[:count].max(initial=-1) >= shape[0]:
        raise _damaged("the entries of a sparse matrix lie outside it")
    return by_columns(shape, rows[:count], np.repeat(np.arange(shape[1]), lengths), values[:count])
