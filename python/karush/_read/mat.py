"""MATLAB files in the layout of the Maros-Meszaros set: minimize `1/2 x'Px + q'x + r` with `l <= Ax <= u`."""

import io
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from karush._arrays import Array
from karush._read.problem import Problem
from karush._read.ranges import split_ranges
from karush._read.source import CHUNK, Allowance, open_bytes

REQUIRED, OPTIONAL = ("P", "q", "r", "A", "l", "u"), ("n", "m")
INFINITY = 9e19
"""The set writes infinity as 1e20, and some of its files hold that less a range."""

# From MathWorks' "MAT-File Format": the types of data element, and the classes of array.
HEADER_BYTES, MATRIX, COMPRESSED = 128, 14, 15
NUMERIC_TYPES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)
SPARSE_CLASS, DENSE_CLASSES, COMPLEX_FLAG = 5, range(6, 16), 0x800


def read_problem(path: Path) -> Problem:
    with open_bytes(path, ".mat") as file:
        return _problem(_variables(file.read(), Allowance(path)))


def _variables(content: bytes, allowance: Allowance) -> dict[str, Any]:
    """SciPy trusts the types and sizes in a file, and can crash on false ones, so they are checked first."""
    order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(content[HEADER_BYTES - 4 : HEADER_BYTES])
    if order is None:
        raise ValueError("it is not in MATLAB's format 5 to 7; save it with the option -v7")
    names: list[str] = []
    try:
        for kind, body in _elements(memoryview(content)[HEADER_BYTES:], order):
            if kind == COMPRESSED:
                kind, body = next(_elements(_inflate(body, allowance), order), (kind, body[:0]))
            _add_name(names, _check_array(kind, body, order))
        if missing := [name for name in REQUIRED if name not in names]:
            raise ValueError(f"it holds no {', '.join(missing)}")
        variables = scipy.io.loadmat(io.BytesIO(content))  # type: ignore[arg-type]
    except (zlib.error, struct.error, OSError, TypeError, IndexError, OverflowError) as error:
        raise ValueError(f"it is damaged ({error})") from None
    return {name: variables[name] for name in names}


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """The type and the bytes of each data element. One of up to four bytes shares a word with its tag."""
    while data:
        kind, size = struct.unpack_from(f"{order}II", data)
        start, end = 8, 8 + size + (0 if kind == COMPRESSED else -size % 8)
        if kind >> 16:
            kind, size, start, end = kind & 0xFFFF, kind >> 16, 4, 8
        if start + size > min(end, len(data)):
            raise ValueError(f"it is cut short of an element of {size} bytes")
        yield kind, data[start : start + size]
        data = data[end:]


def _inflate(packed: memoryview, allowance: Allowance) -> memoryview:
    """Measures the content before storing any. A slice this short unpacks to a few chunks at most."""
    stream, step = zlib.decompressobj(), CHUNK // 256
    for start in range(0, len(packed), step):
        allowance.spend(len(stream.decompress(packed[start : start + step])))
    return memoryview(zlib.decompress(packed))


def _check_array(kind: int, body: memoryview, order: str) -> str:
    """The name of a real array whose parts are all there."""
    parts = list(islice(_elements(body, order), 7))  # flags, shape, name, then the data in one or three
    if kind != MATRIX or len(parts) < 3 or len(parts[0][1]) != 8:
        raise ValueError("it is damaged (a variable has no header)")
    (flags,), name = struct.unpack_from(f"{order}I", parts[0][1]), str(parts[2][1][:63], "latin-1")
    sparse = flags & 0xFF == SPARSE_CLASS
    if flags & COMPLEX_FLAG or not (sparse or flags & 0xFF in DENSE_CLASSES):
        raise ValueError(f"{name!r} is not an array of real numbers")
    numeric = [part_kind in NUMERIC_TYPES for part_kind, _ in parts[3:]]
    if numeric != [True] * (3 if sparse else 1):
        raise ValueError(f"it is damaged (the data of {name!r} is not numeric)")
    return name


def _add_name(names: list[str], name: str) -> None:
    if name not in (known := REQUIRED + OPTIONAL):
        raise ValueError(f"it holds the unknown variable {name!r}; the names are {', '.join(known)}")
    if name in names:
        raise ValueError(f"it holds {name} twice")
    names.append(name)


def _problem(variables: dict[str, Any]) -> Problem:
    q, lower, upper, offset = (_vector(name, variables[name]) for name in ("q", "l", "u", "r"))
    n, m = len(q), len(lower)
    if len(upper) != m or len(offset) != 1:
        raise ValueError(f"l, u and r have {m}, {len(upper)} and {len(offset)} entries, not {m}, {m} and 1")
    for name, size in {"n": n, "m": m}.items():
        if name in variables and _vector(name, variables[name]).tolist() != [size]:
            raise ValueError(f"{name} is not {size}, as the vectors' lengths require")
    P, A = _matrix("P", variables["P"], (n, n)), _matrix("A", variables["A"], (m, n)).tocsr()
    if not all(np.isfinite(values).all() for values in (P.data, q, offset, A.data)):
        raise ValueError("P, q, r and A must be finite")
    if P.nnz and abs(P - P.T).max() > 1e-9 * abs(P).max():
        raise ValueError("P is not symmetric; it must hold both triangles")
    if (lower > INFINITY).any() or (upper < -INFINITY).any():
        raise ValueError("l holds plus infinity or u minus infinity, which nothing can meet")
    lower[lower < -INFINITY], upper[upper > INFINITY] = -np.inf, np.inf
    inputs = {"Q": P, "q": q}
    if m >= n and (A[m - n :] != scipy.sparse.eye_array(n)).nnz == 0:
        m -= n
        inputs |= {"lb": lower[m:], "ub": upper[m:]}
    return Problem(inputs | split_ranges(A[:m], lower[:m], upper[:m]), float(offset[0]))


def _vector(name: str, value: Any) -> Array:
    """MATLAB stores whole numbers in the smallest type that holds them, which may be unsigned."""
    if scipy.sparse.issparse(value) or sum(size > 1 for size in value.shape) > 1:
        raise ValueError(f"{name} must be a full vector, not a sparse one or a matrix")
    vector: Array = value.astype(np.float64).ravel()
    if np.isnan(vector).any():
        raise ValueError(f"{name} holds NaN")
    return vector


def _matrix(name: str, value: Any, shape: tuple[int, int]) -> Any:
    if value.shape == (0, 0) and (name == "P" or shape[0] == 0):  # MATLAB's []
        return scipy.sparse.csc_array(shape)
    if value.shape != shape:
        raise ValueError(f"{name} has shape {value.shape}, and the vectors' lengths require {shape}")
    if not isinstance(value, np.ndarray):
        rows, counts = value.indices, np.diff(value.indptr.astype(np.int64))
        if (counts < 0).any() or ((rows < 0) | (rows >= shape[0])).any():
            raise ValueError(f"it is damaged (the entries of {name} lie outside it)")
    return scipy.sparse.csc_array(value.astype(np.float64))
